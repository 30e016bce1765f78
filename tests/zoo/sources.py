"""Holds the zoo's own files: added tests, two made-up projects and the longer installs."""

import json

VITE = {
    "src/App.test.tsx": """\
import { renderToStaticMarkup } from 'react-dom/server'
import { expect, test } from 'vitest'
import App from './App'

test('the count starts at zero', () => {
  expect(renderToStaticMarkup(<App />)).toMatch(/count is 0/i)
})
"""
}

EXPRESS = {
    "test/app.js": """\
const request = require('supertest');
const app = require('../app');

it('serves the home page', () => request(app).get('/').expect(200, /Express/));
it('lists users', () => request(app).get('/users').expect(200, /a resource/));
it('knows no other path', () => request(app).get('/other').expect(404));
"""
}

PNPM = {
    "package.json": json.dumps({"private": True}),
    "pnpm-workspace.yaml": "packages: [packages/*]\n",
    "packages/words/package.json": json.dumps({"name": "@zoo/words", "type": "module"}),
    "packages/words/index.js": "export const shout = (text) => text.toUpperCase()\n",
    "packages/app/package.json": json.dumps(
        {
            "name": "@zoo/app",
            "type": "module",
            "scripts": {"test": "vitest run"},
            "dependencies": {"@zoo/words": "workspace:*"},
            "devDependencies": {"vitest": "^4"},
        }
    ),
    "packages/app/app.test.js": """\
import { shout } from '@zoo/words'
import { expect, test } from 'vitest'

test('shouts', () => expect(shout('hi')).toBe('HI'))
""",
}

CARGO_INSTALL = """
conda ~/.rustup/toolchains/stable rust
mkdir -p ~/.cargo/bin
ln -sf ~/.rustup/toolchains/stable/bin/{cargo,rustc,rustdoc} ~/.cargo/bin
deb librust-unicode-segmentation-dev usr/share/cargo/registry ~/.cargo/registry/debian
cat > ~/.cargo/config.toml <<END
source.crates-io.replace-with = "debian"
source.debian.directory = "$HOME/.cargo/registry/debian"
END
"""

MAVEN_INSTALL = """
system maven junit4 libcommons-cli-java libsurefire-java libmaven-{compiler,resources}-plugin-java
mkdir -p ~/.m2 .mvn
cp -rLT /usr/share/maven-repo ~/.m2/repository
# Java takes its home from the password file, which knows nothing of the made-up one.
echo "-Duser.home=$HOME" > .mvn/jvm.config
"""


def _artifact(tag, coordinates):
    group, name, version = coordinates.split(":")
    return (
        f"<{tag}><groupId>{group}</groupId><artifactId>{name}</artifactId>"
        f"<version>{version}</version></{tag}>"
    )


# The versions are Debian 12's.
MAVEN = {
    "pom.xml": f"""\
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>zoo</groupId><artifactId>greeter</artifactId><version>1</version>
  <properties>
    <maven.compiler.source>17</maven.compiler.source>
    <maven.compiler.target>17</maven.compiler.target>
  </properties>
  <dependencies>
    {_artifact("dependency", "commons-cli:commons-cli:debian")}
    {_artifact("dependency", "junit:junit:4.x")}
  </dependencies>
  <build><plugins>
    {_artifact("plugin", "org.apache.maven.plugins:maven-resources-plugin:3.3.0")}
    {_artifact("plugin", "org.apache.maven.plugins:maven-compiler-plugin:3.10.1")}
    {_artifact("plugin", "org.apache.maven.plugins:maven-surefire-plugin:2.22.3")}
  </plugins></build>
</project>
""",
    "src/main/java/Greeter.java": """\
import org.apache.commons.cli.*;

class Greeter {
    static String greet(String... arguments) throws ParseException {
        Options options = new Options().addOption("n", true, "name");
        return "Hello, " + new DefaultParser().parse(options, arguments).getOptionValue("n");
    }
}
""",
    "src/test/java/GreeterTest.java": """\
import org.junit.*;

public class GreeterTest {
    @Test
    public void greetsByName() throws Exception {
        Assert.assertEquals("Hello, zoo", Greeter.greet("-n", "zoo"));
    }
}
""",
}

DJANGO = {
    "site_/test_live.py": """\
from urllib.request import urlopen

from django.test import LiveServerTestCase, TestCase


class Live(LiveServerTestCase):
    def test_login_page(self):
        assert urlopen(f"{self.live_server_url}/admin/login/").status == 200


class Client(TestCase):
    def test_redirect(self):
        assert self.client.get("/admin/").status_code == 302
""",
}

YARN = {
    "package.json": '{"name": "app", "private": true, "scripts": {"test": "jest"}}\n',
    "slug.js": "module.exports = (text) => require('lodash').kebabCase(text)\n",
    "slug.test.js": "test('slug', () => expect(require('./slug')('A b')).toBe('a-b'))\n",
}

NOTEBOOK = {
    "model.py": "def answer():\n    return 6 * 7\n",
    "test_kernel.py": """\
import nbclient
from nbformat.v4 import new_code_cell, new_notebook


def test_notebook():
    cells = [new_code_cell("import model; assert model.answer() == 42")]
    nbclient.execute(new_notebook(cells=cells), timeout=30)
""",
}
