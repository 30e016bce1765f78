"""Helpers for tests of jobs that take several turns."""

import json
import re
import threading

from cic.codex import scripted_model as scripted
from tests.support.world import until

LIMIT = {"http": 429, "body": {"error": {"type": "usage_limit_reached"}}}
OUTAGE = {"http": 503}


def throttle(seconds):
    """A usage limit that says when to come back."""
    error = {"type": "usage_limit_reached", "message": "Limit."}
    promo = {"x-codex-promo-message": f"Try again in {seconds}s"}
    return {"http": 429, "body": {"error": error}, "headers": promo}


def recover_after(count=1):
    """A script's failing step stops failing once this many prompts have asked to continue.

    Returns a replacement for the scripted model's `_next_step`.
    """
    next_step = scripted._next_step

    def step(request):
        found = next_step(request)
        asked = sum("Continue where you left off" in text for text in prompts(request))
        return found.get("then", {}) if "http" in found and asked >= count else found

    return step


def prompts(request):
    """The user messages of a request to the model."""
    messages = (item for item in request["input"] if item.get("role") == "user")
    return ["".join(part.get("text", "") for part in item["content"]) for item in messages]


def outputs(request):
    """All tool output in a request to the model, as one text."""
    return json.dumps(
        [item for item in request["input"] if re.search("_output$", item.get("type", ""))]
    )


def await_activity(server, job_id, **wanted):
    def is_there():
        status = server.call("codex_job_status", job_id=job_id)
        assert status["status"] == "running", server.call("codex_job_result", job_id=job_id)
        return all(text in str(status["activity"][name]) for name, text in wanted.items())

    until(is_there)


def result_of(server, job_id):
    return server.call("codex_job_result", job_id=job_id, wait_seconds=60)


def steps_of(server, job_id):
    return server.call("codex_job_log", job_id=job_id)["steps"]


class Gate:
    """Holds back the model's answer to a step marked {"gate": True} until `open` is called."""

    def __init__(self, monkeypatch):
        self._reached, self._opened = threading.Event(), threading.Event()
        next_step = scripted._next_step

        def step(request):
            if (found := next_step(request)).get("gate"):
                self._reached.set()
                self._opened.wait(120)
            return found

        monkeypatch.setattr(scripted, "_next_step", step)

    def await_arrival(self):
        until(self._reached.is_set)

    def open(self):
        self._opened.set()
