"""Holds the files of the made-up projects, each of which does what a sandbox may break."""

import json

SERVERS = {
    "store.py": 'TOTAL = "SELECT sum(n) FROM generate_series(1, 4) AS n"\n',
    "test_store.py": """\
import subprocess
import time

import redis

import store


def test_postgres(postgresql):
    assert postgresql.execute(store.TOTAL).fetchone() == (10,)


def test_redis(tmp_path):
    socket = tmp_path / "redis.sock"
    with subprocess.Popen(["redis-server", "--port", "0", "--unixsocket", socket], cwd=tmp_path):
        while not socket.exists():
            time.sleep(0.01)
        client = redis.Redis(unix_socket_path=str(socket))
        count = client.incr("visits")
        client.shutdown(save=True)
    assert count == 1
""",
}

PLAYWRIGHT = {
    "package.json": json.dumps({"private": True, "scripts": {"test": "playwright test"}}),
    "index.html": "<button onclick=\"this.textContent = 'Thanks'\">Buy</button>\n",
    "server.js": """\
const page = require('fs').readFileSync('index.html')
require('http').createServer((_, r) => r.setHeader('content-type', 'text/html').end(page))
  .listen(4173, '127.0.0.1')
""",
    "playwright.config.js": """\
const executablePath = require('child_process').execSync('command -v chromium').toString().trim()
module.exports = {
  expect: { timeout: 1000 },
  webServer: { command: 'node server.js', url: 'http://127.0.0.1:4173' },
  use: { baseURL: 'http://127.0.0.1:4173', launchOptions: { executablePath } },
}
""",
    "shop.spec.js": """\
const { expect, test } = require('@playwright/test')

test('buys', async ({ page }, info) => {
  await page.goto('/')
  await page.getByRole('button').click()
  await page.screenshot({ path: info.outputPath('page.png') })
  await expect(page.getByRole('button')).toHaveText('Thanks')
})
""",
}

# Only LeakSanitizer, which traces its own process, notices a missing `free`.
_C = {
    "copy.c": """\
#include <stdlib.h>
#include <string.h>

int copied_length(const char *text) {
  char *copy = strdup(text);
  int length = strlen(copy);
  free(copy);
  return length;
}
""",
    "check.c": """\
int copied_length(const char *);

int main(void) {
  int sum = 0;
  for (int i = 0; i < 9; i++) sum += copied_length("zoo");
  return sum != 27;
}
""",
}

MESON = _C | {
    "meson.build": """\
project('copy', 'c', default_options: ['b_sanitize=address,undefined', 'b_lundef=false'])
test('copy', executable('check', 'check.c', link_with: shared_library('copy', 'copy.c')))
"""
}

AUTOTOOLS = _C | {
    "configure.ac": """\
AC_INIT([copy], [1])
AC_CONFIG_AUX_DIR([build-aux])
AM_INIT_AUTOMAKE([foreign])
LT_INIT
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
""",
    "Makefile.am": """\
lib_LTLIBRARIES = libcopy.la
libcopy_la_SOURCES = copy.c
check_PROGRAMS = checker
checker_SOURCES = check.c
checker_LDADD = libcopy.la
TESTS = checker
""",
}

RUBY = {
    "Gemfile": 'gem "minitest"\ngem "zoo_words"\n',
    "lib/greeter.rb": 'require "zoo_words"\ndef greet(name) = shout("hello, #{name}")\n',
    "test/test_greeter.rb": """\
require "minitest/autorun"
require "greeter"

class TestGreeter < Minitest::Test
  def test_greets = assert_equal("HELLO, ZOO", greet("zoo"))
end
""",
}

# Without root, people point Bundler at a folder in their home, in its global config.
RUBY_INSTALL = """
system ruby ruby-bundler
mkdir -p "$downloads/lib" vendor/cache
echo 'def shout(text) = text.upcase' > "$downloads/lib/zoo_words.rb"
echo 'Gem::Specification.new("zoo_words", "1") { |s|
  s.summary = s.author = "zoo"; s.files = ["lib/zoo_words.rb"] }' > "$downloads/words.gemspec"
gem build -C "$downloads" words.gemspec --output "$PWD/vendor/cache/zoo_words-1.gem"
bundle config set --global path ~/.bundle/gems
gems=~/.bundle/gems/ruby/$(ruby -e 'print RbConfig::CONFIG["ruby_version"]')
mkdir -p "$gems"
(cd /usr/lib/ruby/gems/* && cp -r --parents {gems,specifications}/minitest-* "$gems")
bundle install --local --no-cache
rm -r vendor
"""

PHP = {
    "composer.json": json.dumps(
        {
            "autoload": {"psr-4": {"Zoo\\": "src/"}},
            "repositories": [{"packagist.org": False}],
            "scripts": {"test": "phpunit --bootstrap vendor/autoload.php --cache-result tests"},
        }
    ),
    "src/Greeter.php": """\
<?php
namespace Zoo;

class Greeter {
    static function greet($name) { return "Hello, $name"; }
}
""",
    "tests/GreeterTest.php": """\
<?php
class GreeterTest extends PHPUnit\\Framework\\TestCase {
    function testGreets() { $this->assertSame('Hello, zoo', Zoo\\Greeter::greet('zoo')); }
}
""",
}

GRADLE = {
    "settings.gradle": "rootProject.name = 'greeter'\n",
    "build.gradle": """\
plugins { id 'java' }
repositories { maven { url = uri('/usr/share/maven-repo') } }
dependencies {
    implementation 'commons-cli:commons-cli:debian'
    testImplementation 'junit:junit:4.x'
}
test {
    outputs.upToDateWhen { false }
    testLogging.events 'passed', 'failed'
}
""",
}

BUN = {
    "package.json": json.dumps({"name": "app", "private": True, "type": "module"}),
    "app.ts": "import { Hono } from 'hono'\n"
    "export default new Hono().get('/', (c) => c.text('Hello'))\n",
    "app.test.ts": """\
import { expect, test } from 'bun:test'
import app from './app'

test('serves', async () => {
  using server = Bun.serve({ port: 0, fetch: app.fetch })
  expect(await (await fetch(server.url)).text()).toBe('Hello')
})
""",
}

DENO = {
    "deno.json": json.dumps({"imports": {"hono": "npm:hono@4"}}),
    "app.ts": BUN["app.ts"],
    "app_test.ts": """\
import app from './app.ts'

Deno.test('serves', async () => {
  await using server = Deno.serve({ port: 0, hostname: '127.0.0.1' }, app.fetch)
  const text = await (await fetch(`http://127.0.0.1:${server.addr.port}`)).text()
  if (text !== 'Hello') throw new Error(text)
})
""",
}


def _package(name, scripts, **more):
    return json.dumps({"name": name, "version": "1.0.0", "scripts": scripts, **more})


TURBO = {
    "package.json": _package("zoo", {}, workspaces=["packages/*"], packageManager="npm@10.0.0"),
    "turbo.json": json.dumps(
        {
            "tasks": {
                "build": {"outputs": ["dist/**"]},
                "test": {"dependsOn": ["^build"], "cache": False},
            }
        }
    ),
    "packages/icons/package.json": _package("icons", {"build": "rm -rf dist && node build.js"}),
    "packages/icons/build.js": """\
const fs = require('fs')
fs.mkdirSync('dist')
for (let n = 0; n < 3000; n++) fs.writeFileSync(`dist/${n}.js`, `module.exports = 'icon ${n}'`)
""",
    "packages/app/package.json": _package(
        "app", {"test": "node --test"}, dependencies={"icons": "*"}
    ),
    "packages/app/app.test.js": """\
require('node:test')('icons', () => require('assert').equal(require('icons/dist/7'), 'icon 7'))
""",
}

RUST = {
    "Cargo.toml": '[package]\nname = "answer"\nversion = "1.0.0"\nedition = "2021"\n',
    "build.rs": """\
fn main() {
    let out = std::path::PathBuf::from(std::env::var("OUT_DIR").unwrap());
    std::fs::write(out.join("answer.rs"), "6 * 7").unwrap();
    std::fs::write(out.join("table.bin"), vec![1; 100 << 20]).unwrap();
}
""",
    "src/lib.rs": """\
#[test]
fn answers() {
    assert_eq!(include!(concat!(env!("OUT_DIR"), "/answer.rs")), 42);
}
""",
}

_ANSWER = {
    "src/answer/__init__.py": "def answer():\n    return 6 * 7\n",
    "test_answer.py": "import answer\n\n\ndef test_answer():\n    assert answer.answer() == 42\n",
}

PIXI = _ANSWER | {
    "pixi.toml": """\
[workspace]
channels = ["conda-forge"]
platforms = ["PLATFORM"]

[dependencies]
python = "3.12.*"
pytest = "*"

[tasks]
test = { cmd = "pytest -q", env = { PYTHONPATH = "src" } }
"""
}

PDM = _ANSWER | {
    "pyproject.toml": """\
[project]
name = "answer"
version = "1"
requires-python = ">=3.11"
dependencies = ["pytest"]

[build-system]
requires = ["pdm-backend"]
build-backend = "pdm.backend"
"""
}

HOOKS = _ANSWER | {
    "pyproject.toml": """\
[project]
name = "answer"
dynamic = ["version"]

[build-system]
requires = ["setuptools", "setuptools-scm"]
build-backend = "setuptools.build_meta"

[tool.setuptools_scm]
""",
    ".pre-commit-config.yaml": """\
repos:
  - repo: local
    hooks:
      - id: pyflakes
        name: pyflakes
        entry: pyflakes
        language: python
        types: [python]
        additional_dependencies: [pyflakes]
""",
}

SUBMODULE = {
    "check.c": _C["check.c"],
    "Makefile": """\
test: checker
\t./checker && echo "1 passed, with copy $$(git -C third_party/copy describe --tags)"

checker: check.c third_party/copy/copy.c
\tgit submodule update --init
\t$(CC) -fsanitize=address -o $@ $^
""",
}

SUBMODULE_FETCH = f"""
git init "$downloads/copy"
cat > "$downloads/copy/copy.c" <<'END'
{_C["copy.c"]}END
(cd "$downloads/copy" && git add -A && git commit -m Copy && git tag v2.0)
git init
git -c protocol.file.allow=always submodule add "$downloads/copy" third_party/copy
"""

TORCH = {
    "data.py": """\
import torch


class Squares(torch.utils.data.Dataset):
    def __len__(self):
        return 8

    def __getitem__(self, index):
        return torch.full((512, 512), index**2)
""",
    "test_data.py": """\
import pytest
import torch

from data import Squares


@pytest.mark.parametrize("sharing", ["file_descriptor", "file_system"])
def test_workers(sharing):
    torch.multiprocessing.set_sharing_strategy(sharing)
    loader = torch.utils.data.DataLoader(Squares(), batch_size=2, num_workers=2, timeout=10)
    assert sum(batch[:, 0, 0].sum() for batch in loader) == 140
""",
}

DOTNET = {
    "nuget.config": "<configuration><packageSources><clear/></packageSources></configuration>\n",
    "app.csproj": """\
<Project Sdk="Microsoft.NET.Sdk">
  <PropertyGroup>
    <OutputType>Exe</OutputType>
    <TargetFramework>net10.0</TargetFramework>
    <UseAppHost>false</UseAppHost>
  </PropertyGroup>
</Project>
""",
    "Program.cs": """\
var answer = 6 * 7;
System.Console.WriteLine(answer == 42 ? "1 passed" : "1 failed");
return answer == 42 ? 0 : 1;
""",
}

VITE_DEV = {
    "package.json": json.dumps({"private": True, "type": "module"}),
    # Each run imports a module that the cache lacks, as a change that adds an import does.
    "check.js": """\
import fs from 'node:fs'
import { createServer } from 'vite'

const cached = (name) => fs.existsSync(`node_modules/.vite/deps/lodash-es_${name}`)
const name = fs.readdirSync('node_modules/lodash-es').find((n) => /^[a-z]+.js$/.test(n)
  && !cached(n.replace('.js', '__js.js')))
const page = {
  resolveId: (id) => (id === '/page.js' ? id : null),
  load: (id) => (id === '/page.js' ? `export * from 'lodash-es/${name}'` : null),
}
const server = await (await createServer({ plugins: [page] })).listen()
const get = (path) => fetch(new URL(path, server.resolvedUrls.local[0]))
const { status } = await get(/"(.node_modules.*?)"/.exec(await (await get('/page.js')).text())[1])
console.log(status === 200 ? '1 passed' : (process.exitCode = 1, '1 failed'))
await server.close()
""",
}
