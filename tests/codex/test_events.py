import json
import random

import pytest

from cic.codex.events import Transcript, clip

DONE = {"type": "turn.completed", "usage": {"input_tokens": 7, "output_tokens": 3}}


def item(kind, **fields):
    return {"type": "item.completed", "item": {"type": kind, **fields}}


def stream(*events):
    return b"".join((e if isinstance(e, bytes) else json.dumps(e).encode()) + b"\n" for e in events)


def fold(*events, limit=1000):
    transcript = Transcript(limit)
    transcript.feed(stream(*events))
    return transcript


def test_the_last_message_before_the_end_is_the_answer_however_the_stream_is_chunked():
    data = stream(
        {"type": "thread.started", "thread_id": "t"},
        item("agent_message", text="Looking."),
        {"type": "error", "message": "Reconnecting... 1/5"},
        *(b"noise", b'{"cut', b"{}", b'{"type": "item.completed", "item": 3}', {"type": "new"}),
        item("agent_message", text="naïve"),
        DONE,
        item("agent_message", text="Too late."),
    )
    dice = random.Random(1)
    for _ in range(50):
        counts, at = [], 0
        transcript = Transcript(1000)
        while at < len(data):
            counts.append(transcript.feed(data[at : (at := at + dice.randint(1, 90))])[0])

        assert (transcript.answer, transcript.thread_id) == ("naïve", "t")
        assert (transcript.completed, transcript.turn_error, sum(counts)) == (True, None, 6)
        assert transcript.thread_usage.total_tokens == 10


def test_what_a_command_prints_is_not_an_event():
    fixture = stream({"type": "turn.failed", "error": {"message": "401"}}).decode()

    transcript = fold(item("command_execution", command="cat", aggregated_output=fixture))

    assert not transcript.has_ended


def test_warnings_are_kept_and_bounded():
    remarks = [item("error", message=text) for text in (*"abcdefg", "see [features]")]

    assert [*fold(*remarks).warnings] == [*"cdefg"]


@pytest.mark.parametrize(
    ("reported", "shown"),
    [
        ("/bin/bash -c 'echo o; exit 3'", "echo o; exit 3"),
        ("/bin/zsh -lc ls", "ls"),
        ("""/bin/sh -c "echo 'a' \\"b\\" "'$HOME'""", """echo 'a' "b" $HOME"""),
        ("python -c 'print(1)'", "python -c 'print(1)'"),
    ],
)
def test_a_command_is_shown_as_the_model_wrote_it(reported, shown):
    started = item("command_execution", command=reported) | {"type": "item.started"}

    assert fold(started).current == shown


def test_cuts_never_halve_a_word():
    transcript = fold(item("agent_message", text=" ".join(["abcdefg"] * 1000)), limit=100)
    head, _, tail = transcript.answer.split("\n")

    assert transcript.answer_was_cut
    assert {*head.split(), *tail.split(), *clip("abcdefg " * 7 + "x" * 9000).split()} == {
        "abcdefg",
        "…",
    }
