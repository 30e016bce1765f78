import trio

from cic.git.command import Git
from cic.runs.delegate.altered_tests import altered_tests
from tests.support.world import write

TOML = '[project]\nversion = "1"\n\n[tool.pytest.ini_options]\ntestpaths = ["a", "b"]\n'
JSON = '{\n  "version": "1",\n  "scripts": {\n    "test": "jest"\n  }\n}\n'
RUST = "fn f() -> u8 { 1 }\n\n#[cfg(test)]\nmod tests {\n    fn a() {}\n\n    fn b() {}\n}\n"
MAKE = "all:\n\tcc a.c\n\ntest: all\n\t./run\n"
# Each file before and after. None is no file.
ALTERED = {
    "tests/helper.py": ("a\nb\n", "a\n"),
    "pkg/a_test.go": ("a\n", "b\n"),
    "src/App.spec.tsx": ("it('a')\n", None),
    "src/ParserTest.java": ("void a()\n", "@Disabled\nvoid a()\n"),
    "test_skipped.py": ("def test(): ...\n", "@pytest.mark.skip\ndef test(): ...\n"),
    "tests/test_hidden.py": ("renamed out of sight\n", None),
    "ui/__snapshots__/a.bin": (b"\0a", b"\0b"),
    "a/pyproject.toml": (TOML, TOML.replace(', "b"', "")),
    "a/package.json": (JSON, JSON.replace("jest", "true")),
    "a/lib.rs": (RUST, RUST.replace("    fn b() {}\n", "")),
    "a/Makefile": (MAKE, MAKE.replace("./run", "-./run")),
    "check.sh": ("exit 1\n", "exit 0\n"),
}
UNALTERED = {
    "tests/test_new.py": (None, "new\n"),
    "tests/hidden.py": (None, "renamed out of sight\n"),
    "tests/test_longer.py": ("first\r\nsecond", "first\r\nsecond\r\nthird\r\n"),
    "tests/test_old_name.py": ("only renamed\n", None),
    "tests/test_new_name.py": (None, "only renamed\n"),
    "src/latest.py": ("x\n", "y\n"),
    "src/contest/Attest.java": ("x\n", "y\n"),
    "app.py": ("x\n", "y\n"),
    "b/pyproject.toml": (TOML, TOML.replace('"1"', '"2"')),
    "b/package.json": (JSON, JSON.replace('"jest"', '"jest",\n    "build": "tsc"')),
    "b/lib.rs": (RUST, RUST.replace("{ 1 }", "{ 2 }")),
    "b/Makefile": (MAKE, MAKE.replace("cc a.c", "cc b.c")),
}


def test_only_a_change_to_what_an_existing_test_checks_counts(world):
    files = ALTERED | UNALTERED
    old = world.commit({name: both[0] for name, both in files.items() if both[0]})
    world.git("rm", "-rq", ".")
    write(world.repo, {name: both[1] for name, both in files.items() if both[1]})
    new = world.commit({})

    found = trio.run(altered_tests, Git.at(world.repo, 30), old, new, "./check.sh && python app.py")

    assert sorted(found) == sorted(ALTERED)
