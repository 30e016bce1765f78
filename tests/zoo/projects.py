"""Lists the projects. They come only from PyPI, npm, Debian and conda-forge."""

from tests.zoo import sources
from tests.zoo.project import Edit, Project

PYTHON = "__pycache__/ *.egg-info/ .venv/ build/"
VITEST_COUNTS = "Tests +[0-9]+ [a-z]+( . [0-9]+ [a-z]+)*"

PROJECTS = [
    Project(
        name="starlette",
        about="Starlette 1.11.2, `uv run`; 4 test files",
        fetch="sdist starlette 1.11.2 && rm uv.lock",  # A mirror may lack the locked versions.
        install="uv sync",
        test="uv run pytest -q tests/test_{applications,responses,testclient,websockets}.py",
        edit=Edit("starlette/responses.py", "status_code: int = 307", "status_code: int = 200"),
    ),
    Project(
        name="httpx",
        about="httpx 0.29.0, `.venv`; `tests/client`, less those that need the network",
        fetch="sdist httpx 0.29.0",
        ignore=PYTHON,
        install="uv venv && uv pip install -e '.[brotli,cli,http2,socks,zstd]'"
        " pytest trio trustme uvicorn 'chardet<6'",
        test=".venv/bin/pytest -q -m 'not network' tests/client",
        edit=Edit("httpx/_client.py", 'b"Accept": b"*/*"', 'b"Accept": b"text/*"'),
    ),
    Project(
        name="pluggy",
        about="pluggy 1.7.0, `uv run`, an ignored `_version.py`",
        fetch="sdist pluggy 1.7.0",
        install="uv sync",
        test="uv run pytest -q",
        edit=Edit("src/pluggy/_execution.py", "reversed(teardowns)", "teardowns"),
    ),
    Project(
        name="markupsafe",
        about="MarkupSafe 3.0.4, `.venv`, an ignored C extension",
        fetch="sdist markupsafe 3.0.4",
        ignore=f"{PYTHON} *.so",
        install="uv venv && uv pip install -e . pytest && ls src/markupsafe/*.so",
        test=".venv/bin/pytest -q",
        edit=Edit("src/markupsafe/_native.py", "&gt;", "&broken;"),
    ),
    Project(
        name="poetry",
        about="tomlkit 0.15.3, `poetry run`; 3 test files",
        fetch="sdist tomlkit 0.15.3",
        ignore=PYTHON,
        install="uv tool install poetry && poetry install",
        test="poetry run pytest -q tests/test_{api,items,toml_document}.py",
        edit=Edit("tomlkit/items.py", "str(self._value).lower()", "str(self._value).upper()"),
    ),
    Project(
        name="hatch",
        about="humanize 4.17.0, `hatch run`; 3 test files",
        fetch="sdist humanize 4.17.0",
        files={"hatch.toml": '[envs.default]\ndependencies = ["freezegun", "pytest"]\n'},
        install="uv tool install hatch && hatch run true",
        test="hatch run pytest -q tests/test_{filesize,number,time}.py",
        edit=Edit("src/humanize/number.py", '"0 (male)", "th"', '"0 (male)", "broken"'),
    ),
    Project(
        name="conda",
        about="toolz 1.2.0, flat layout, editable in a conda environment outside the repository",
        fetch="sdist toolz 1.2.0",
        ignore=PYTHON,
        install="conda ~/micromamba/envs/toolz python=3.12 pip pytest"
        " && micromamba run -n toolz pip install -e .",
        test="micromamba run -n toolz pytest -q toolz",
        edit=Edit("toolz/itertoolz.py", "sum(1 for i in seq)", "sum(2 for i in seq)"),
    ),
    Project(
        name="venv",
        about="ItsDangerous 2.2.0, editable in a venv outside the repository",
        fetch="sdist itsdangerous 2.2.0",
        ignore=PYTHON,
        install="uv venv --clear ~/envs/itsdangerous"
        " && uv pip install -p ~/envs/itsdangerous -e . pytest freezegun",
        test="~/envs/itsdangerous/bin/pytest -q",
        edit=Edit("src/itsdangerous/encoding.py", "bytestr.rjust", "bytestr.ljust"),
    ),
    Project(
        name="vite",
        about="Vite's React template with one added test; build, then Vitest",
        fetch="npx --yes create-vite@9.4.1 . --template react-ts --no-interactive",
        files=sources.VITE,
        install="npm install --save-dev vitest@4",
        test="npm run build && npx vitest run",
        counts=f"[0-9]+ modules transformed|{VITEST_COUNTS}",
        edit=Edit("src/App.tsx", "useState(0)", "useState(1)"),
    ),
    Project(
        name="next",
        about="Next's empty template; build with type check",
        fetch="npx --yes create-next-app@16.4.3 . --yes --empty --ts --app --no-tailwind"
        " --no-linter --use-npm --skip-install --disable-git",
        install="npm install",
        test="npm run build",
        counts="Compiled successfully|Cannot find name|○ /[a-z_-]*",
        edit=Edit("app/page.tsx", "Hello world!", "{missing}"),
    ),
    Project(
        name="express",
        about="Express's generated app with three added tests; Mocha and supertest",
        fetch="npx --yes express-generator@4.16.1 --no-view --git .",
        files=sources.EXPRESS,
        install="npm install --save-dev mocha@11 supertest@7",
        test="npx mocha",
        counts="[0-9]+ (passing|failing|pending)",
        edit=Edit("routes/users.js", "respond with a resource", "broken"),
    ),
    Project(
        name="pnpm",
        about="a made-up pnpm workspace, where one package tests another; Vitest",
        files=sources.PNPM,
        ignore="node_modules/",
        install="npm install --global pnpm@10 && pnpm install",
        test="pnpm --recursive test",
        counts=VITEST_COUNTS,
        edit=Edit("packages/words/index.js", "toUpperCase", "toLowerCase"),
    ),
    Project(
        name="go",
        about="gorilla/mux from Debian, Go in `~/sdk`",
        fetch="deb golang-github-gorilla-mux-dev usr/share/gocode/src/github.com/gorilla/mux",
        install="conda ~/sdk/go go-nocgo",
        test="go test -count=1 -vet=off -v ./...",
        counts="--- (PASS|FAIL|SKIP)",
        edit=Edit("mux.go", "(http.StatusMethodNotAllowed)", "(http.StatusTeapot)"),
    ),
    Project(
        name="cargo",
        about="heck from Debian, its dependency in `~/.cargo`, Rust in `~/.rustup`",
        fetch="deb librust-heck-dev 'usr/share/cargo/registry/heck-*'",
        ignore="/target",
        install=sources.CARGO_INSTALL,
        test="cargo test --features unicode",
        counts="[0-9]+ passed; [0-9]+ failed; [0-9]+ ignored",
        edit=Edit("src/snake.rs", 'write!(f, "_")', 'write!(f, "+")'),
    ),
    Project(
        name="maven",
        about="a made-up Maven project; Debian's plugins, JUnit and Commons CLI in `~/.m2`"
        " (Surefire idles for 10 s)",
        files=sources.MAVEN,
        ignore="target/",
        install=sources.MAVEN_INSTALL,
        test="mvn --batch-mode --offline test",
        counts="Tests run: [0-9]+, Failures: [0-9]+, Errors: [0-9]+, Skipped: [0-9]+$",
        edit=Edit("src/main/java/Greeter.java", "Hello", "Broken"),
    ),
    Project(
        name="cmake",
        about="GoogleTest from Debian, a configured and ignored `build`; its first sample",
        fetch="deb googletest usr/src/googletest",
        ignore="build/",
        install="system cmake g++ make"
        " && cmake -B build -DBUILD_GMOCK=OFF -Dgtest_build_samples=ON",
        test="cmake --build build --target sample1_unittest && build/googletest/sample1_unittest",
        counts=r"\[ +(PASSED|FAILED) +] [0-9]+ tests?",
        edit=Edit("googletest/samples/sample1.cc", "result *= i", "result += i"),
    ),
    Project(
        name="django",
        about="Django's template with two added tests; a live server, in two processes",
        fetch="uv tool run --from 'django<6' django-admin startproject site_ .",
        files=sources.DJANGO,
        ignore=f"{PYTHON} db.sqlite3",
        install="uv venv && uv pip install 'django<6' tblib && .venv/bin/python manage.py migrate",
        test=".venv/bin/python manage.py test --parallel 2",
        counts="Ran [0-9]+ tests|^OK|^FAILED",
        edit=Edit("site_/urls.py", "'admin/'", "'other/'"),
    ),
    Project(
        name="yarn",
        about="a made-up project on Yarn Plug'n'Play, its cache in `~/.yarn`; Jest",
        files=sources.YARN,
        ignore=".pnp.* .yarn/",
        install="npm install --global @yarnpkg/cli-dist@4"
        ' && yarn config set npmRegistryServer "$(npm config get registry)"'
        " && yarn add lodash@4 jest@29",
        test="yarn test",
        counts="Tests: +[0-9]+ [a-z]+",
        edit=Edit("slug.js", "kebabCase", "snakeCase"),
    ),
    Project(
        name="tox",
        about="cachetools 5.5.2, `tox`, which builds and installs the package on each run",
        fetch="sdist cachetools 5.5.2",
        ignore=f"{PYTHON} .tox/ .coverage",
        install="uv tool install tox && tox -e py -x testenv.package=wheel",
        test="tox -e py -x testenv.package=wheel",
        edit=Edit("src/cachetools/keys.py", "_HashedTuple(args)", "_HashedTuple()"),
    ),
    Project(
        name="jupyter",
        about="a made-up notebook test, which starts a Jupyter kernel",
        files=sources.NOTEBOOK,
        ignore=PYTHON,
        install="uv venv && uv pip install pytest nbclient ipykernel",
        test=".venv/bin/pytest -q",
        edit=Edit("model.py", "6 * 7", "6 * 9"),
    ),
    Project(
        name="flask",
        about="Flask 3.1.2, `.venv`, under pytest-xdist",
        fetch="sdist flask 3.1.2; rm -f uv.lock",
        ignore=PYTHON,
        install="uv venv && uv pip install -e '.[async,dotenv]' 'pytest<9' pytest-xdist"
        " 'click<8.3'",
        test=".venv/bin/pytest -q -n2 tests/test_{basic,cli,config,helpers,instance_config}.py",
        edit=Edit(
            "src/flask/helpers.py", "bool(val and val.lower() not in", "bool(val and val.lower() in"
        ),
    ),
]
