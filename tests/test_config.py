import stat
from pathlib import Path

import pytest

from cic.config import Configuration


def configure(**settings):
    return Configuration({f"CODEX_IN_CLAUDE_{name.upper()}": v for name, v in settings.items()})


def test_settings_are_read_as_people_type_them():
    settings = configure(
        isolation=" Ignore-Config\r",
        untracked="EXCLUDE",
        log_level="debug",
        timeout_seconds=" 300 ",
        allow_apply="True",
        model="",
        state_dir="~/some where",
        pass_env="A, B_* ,,",
        supported_versions="0.150, 0.151",
    ).settings

    assert (settings.isolation, settings.untracked) == ("ignore-config", "exclude")
    assert (settings.log_level, settings.timeout_seconds) == ("DEBUG", 300)
    assert (settings.allow_apply, settings.model) == (True, None)
    assert settings.state_dir == Path.home().resolve() / "some where"
    assert settings.pass_env == ("A", "B_*")
    assert settings.supported_versions == ("0.150", "0.151")


@pytest.mark.parametrize(
    ("name", "value", "code"),
    [
        ("timeout_seconds", "soon-ish", "invalid_config"),
        ("isolation", "paranoid", "invalid_config"),
        ("allow_apply", "perhaps", "invalid_config"),
        ("supported_versions", "newest", "invalid_config"),
        ("pass_env", "A=hunter2", "invalid_config"),
        ("model", "${user_config.model}", "unexpanded_env_placeholder"),
        ("state_dir", "$HOME/jobs", "unexpanded_env_placeholder"),
    ],
)
def test_an_unreadable_setting_is_named_by_every_call_and_not_echoed(
    in_process_server, model, name, value, code
):
    error = in_process_server(**{name: value}).call("codex_consult", question="Hello?")["error"]

    assert error["code"] == code
    assert error["details"]["field"] == f"CODEX_IN_CLAUDE_{name.upper()}"
    assert value not in str(error)
    assert not model.requests


@pytest.mark.parametrize(
    "value", ["~/a:~/b", "/a;/b", "~/a ~/b", '["~/a"]', "a, '~/b'", "*.{db,pem}", "a, $HOME/b"]
)
def test_a_list_that_would_hide_nothing_is_refused(value):
    assert configure(deny_read=value).problem.error.details.field == "CODEX_IN_CLAUDE_DENY_READ"


def test_a_list_may_span_lines_and_hold_odd_names():
    names = ("~/My Files", "[ab]*.db", "app/$id/{x}.json", "it's:here")

    assert configure(deny_read="\r\n".join(names)).settings.deny_read == names


def test_a_misspelt_setting_is_pointed_out():
    assert configure(deny_reads="a", model="m").warnings == [
        "CODEX_IN_CLAUDE_DENY_READS is not a setting."
    ]


def test_a_number_out_of_range_is_clamped_and_status_says_so(in_process_server):
    status = in_process_server(timeout_seconds=5000, job_ttl=1).call("codex_status")

    assert status["raw_defaults"]["timeout_seconds"] == 5000
    assert status["resolved_defaults"]["timeout_seconds"] == 600
    assert [warning.split()[0] for warning in status["config_warnings"]] == [
        "CODEX_IN_CLAUDE_TIMEOUT_SECONDS",
        "CODEX_IN_CLAUDE_JOB_TTL",
    ]


@pytest.mark.parametrize(
    ("cache", "parent"), [("/var/cache/me", "/var/cache/me"), ("x", "~/.cache")]
)
def test_the_store_follows_an_absolute_xdg_cache_home(monkeypatch, cache, parent):
    monkeypatch.setenv("XDG_CACHE_HOME", cache)

    expected = Path(parent).expanduser().resolve() / "codex-in-claude/jobs"
    assert configure().settings.state_dir == expected


def test_the_log_goes_to_stderr_and_a_private_file(world):
    log = world.top / "logs/cic.log"

    done = world.cic("jobs", log_file=log, job_ttl=1)

    assert b"JOB_TTL is outside" in done.stderr
    assert b"JOB_TTL" not in done.stdout
    assert "JOB_TTL is outside" in log.read_text()
    assert stat.S_IMODE(log.stat().st_mode) == 0o600


def test_a_log_file_that_cannot_be_written_is_reported(world):
    done = world.cic("jobs", log_file=world.repo / "a.txt/log")

    assert done.returncode == 2
    assert b"invalid_config: CODEX_IN_CLAUDE_LOG_FILE" in done.stderr
