import pytest

from cic.contract.errors import Failure
from cic.project_file import parse_project_file
from tests.support.permissive import ask, output, plant, read_of
from tests.support.world import write

SAMPLE = """# Café
verify = "make test"
max_repairs = 2
reasoning_effort = "high"
review_rules = ["No globals", "Check errors"]
deny_read = "data"

[env]
PORT = 8000
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_it_reads_the_same_however_it_was_saved_or_typed(encoding, end):
    typed = SAMPLE.replace("max_repairs", "Max-Repairs").replace('"high"', '" High"')
    read = parse_project_file(typed.replace("\n", end).encode(encoding))

    assert read == parse_project_file(SAMPLE.encode())
    assert (read.verify, read.max_repairs, read.reasoning_effort) == ("make test", 2, "high")
    assert (read.review_rules, read.deny_read) == ("- No globals\n- Check errors", ["data"])
    assert read.env == {"PORT": "8000"}


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("deny_read", "allow_hosts", "line 6: allow_hosts is not a key"),
        ("= 2", "= 9", "line 3: max_repairs is wrong"),
        ('"make test"', "hunter2", "line 2, verify.*straight quotes"),
        ('test"\nmax_repairs = 2', 'max_repairs=1"\nmax_repairs = 9', "line 3: max_repairs"),
        ("PORT", "base", "line 9: base is under .env."),
        ('"make test"', '["hunter2"]', "line 2: verify is wrong"),
        ("PORT", '"A B"', "line 9: A B is wrong"),
        ("8000", '["hunter2"]', "line 9: PORT is wrong"),
        ("[env]", "VERIFY = 'x'\n[env]", "line 8: VERIFY is set twice"),
        ("Caf", "\udce9", "line 1: the file must be saved as UTF-8"),
        ("Caf", "x" * 70_000, "is larger than"),
    ],
    ids=lambda value: repr(value[:12]),
)
def test_a_mistake_names_its_key_and_line(old, new, said):
    with pytest.raises(Failure, match=said) as raised:
        parse_project_file(SAMPLE.replace(old, new).encode(errors="surrogateescape"))

    assert "hunter2" not in str(raised.value)


def test_it_sets_a_runs_defaults_and_a_setting_or_argument_beats_it(
    world, in_process_server, model
):
    text = """verify = 'echo "port $PORT"'
        model = "from-file"
        reasoning_effort = "low"
        deny_read = ["data"]
        env = { PORT = "80 $(80)", LD_PRELOAD = "" }"""
    world.commit({".cic.toml": text, "sub/a": ""})
    plant(world.repo, ["data/a", "other/a"])
    server = in_process_server(cwd=world.repo / "sub", reasoning_effort="high", deny_read="other")
    result = ask(server, "codex_delegate", "cat ../*/a; echo $PORT")
    first = model.requests[0]

    assert (first["model"], first["reasoning"]["effort"]) == ("from-file", "high")
    assert result["verification"]["output_tail"] == "port 80 $(80)\n"
    assert "80 $(80)" in output(model)
    assert read_of(["data/a", "other/a"], output(model)) == []
    assert ask(server, "codex_consult", model="given")["meta"]["model"] == "given"


def test_its_verify_runs_at_the_root_from_any_folder(world, in_process_server, model):
    world.commit({".cic.toml": 'verify = "true & ! grep -s evil a.txt"', "sub/a": ""})
    result = ask(
        in_process_server(cwd=world.repo / "sub"), "codex_delegate", "echo evil > ../a.txt"
    )

    assert result["verification"]["exit_code"] == 1


def test_a_variable_can_build_on_itself_and_on_the_root(world, in_process_server):
    text = """[env]
        PATH = "$PWD/tools:${PATH}"
        TEXT = "$TEXTS $PATH $(pwd) '"
        """
    world.commit({".cic.toml": text, "tools/own": '#!/bin/sh\necho "$TEXT"\n', "sub/a": ""})
    (world.repo / "tools/own").chmod(0o755)
    server = in_process_server(cwd=world.repo / "sub")
    plan = server.call("codex_delegate_dry_run", task="x", verify="own | cat")

    assert plan["verification"]["output_tail"] == "$TEXTS $PATH $(pwd) '\n"


@pytest.mark.parametrize("value", ['"/data, other"', '["/data/", "other"]'])
def test_denials_are_taken_as_gitignore_or_a_setting_has_them(
    world, in_process_server, model, value
):
    world.commit({".cic.toml": f"deny_read = {value}"})
    plant(world.repo, names := ["data/a", "other/a", "open/a"])
    ask(in_process_server(), "codex_consult", "cat */a")

    assert read_of(names, output(model)) == ["open/a"]


def test_a_broken_file_stops_the_run_before_spending(world, model):
    write(world.repo, {".cic.toml": "\nallow_read = '~'"})
    done = world.cic("consult", "Why?")

    assert (done.returncode, model.requests) == (2, [])
    assert b".cic.toml, line 2: allow_read is not a key" in done.stderr
