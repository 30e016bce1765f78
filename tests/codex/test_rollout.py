import json
from dataclasses import replace

import orjson
import pytest

from cic.codex.rollout import Rollout, read_rollout

THREAD = "018bcfe5-6800-7000-8000-000000000000"  # Made on 2023-11-14, UTC.


def entry(kind, **payload):
    return orjson.dumps({"timestamp": "2023-11-14T22:13:20Z", "type": kind, "payload": payload})


def tokens(count, used=None):
    limits = used and {"primary": {"used_percent": used, "window_minutes": 300}}
    info = count and {"total_token_usage": {"input_tokens": count}}
    return entry("event_msg", type="token_count", info=info, rate_limits=limits)


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.setenv("CODEX_HOME", str(tmp_path))
    folder = tmp_path / "sessions/2023/11/15"  # Local time, east of Greenwich.
    folder.mkdir(parents=True)
    return folder / f"rollout-2023-11-15T07-13-20-{THREAD}.jsonl"


def test_the_newest_of_each_reading_is_taken(log):
    lines = [
        *(entry("turn_context", model="old"), tokens(1, used=10)),
        *(entry("turn_context", model="new"), tokens(2, used=20), tokens(3), tokens(None)),
        entry("response_item", output=json.dumps(json.loads(tokens(8, 80)), separators=",:")),
        tokens(9, used=90)[:-9],
    ]
    log.write_bytes(b"\n".join(lines))

    rollout = read_rollout(THREAD)

    assert (rollout.model, rollout.usage.total_tokens) == ("new", 3)
    assert (rollout.quota.windows["primary"].used_percent, rollout.quota.as_of) == (20, 1.7e9)


@pytest.mark.parametrize("content", [None, b"", b'{"type":"token_count"}\n'])
@pytest.mark.parametrize("thread", [THREAD, None, "*", "f" * 8 + THREAD[8:]])
def test_what_cannot_be_read_is_absent(log, content, thread):
    if content is not None:
        log.write_bytes(content)

    assert replace(read_rollout(thread), size=0) == Rollout()
