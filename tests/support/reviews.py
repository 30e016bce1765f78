"""Planning a review without a supervisor, and reading a prompt as a model would."""

import os
import re
import tempfile
from pathlib import Path
from unittest import mock

import trio

from cic.codex.scripted_model import script
from cic.config import Settings
from cic.contract.common import Meta
from cic.contract.requests import ReviewTarget
from cic.jobs.env import JobEnv
from cic.runs.review.plan import plan_review
from cic.store.folder import JobFolder
from tests.support.turns import prompts

PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256))


class Planned:
    """The plan for these arguments, with `cap` as MAX_INPUT_BYTES."""

    def __init__(self, world, *, cwd=None, cap=200_000, env=None, deny_read="", **arguments):
        self.cwd = cwd or world.repo
        meta = Meta(cwd=str(self.cwd), isolation="inherit", timeout_seconds=10)
        folder = JobFolder(Path(tempfile.mkdtemp(dir=world.top / "tmp")))
        with mock.patch.dict(os.environ, world.environment(env), clear=True):
            job_env = JobEnv(Settings(max_input_bytes=cap, deny_read=deny_read), folder, self.cwd)
            self.plan = trio.run(plan_review, ReviewTarget.parse(arguments), job_env)
        self.meta = self.plan.describe(meta)
        self.prompts = self.plan.prompts
        self.text = "".join(self.prompts)
        self.coverage = self.plan.division.coverage()
        self.omitted = {entry.path: entry.reason for entry in self.coverage.omitted}

    @property
    def files(self):
        """The paths that some prompt shows."""
        return {os.fsdecode(path) for one in self.plan.division.passes for path in one.files}


def block(prompt, label):
    found = re.search(rf"<({label}-[0-9a-f]{{16}})>\n(.*)\n</\1>", prompt, re.DOTALL)
    return found[2] if found else ""


def numbered_lines(diff):
    """(path, sign, line number, text) of each line, by the hunk headers alone. Plain names only."""
    lines = iter(diff.split("\n")[:-1])
    for line in lines:
        if line.startswith("diff --git "):
            path = line.rpartition(" b/")[2]
        elif found := re.match(r"@@ -(\d+),(\d+) \+(\d+),(\d+) @@", line):
            old, old_left, new, new_left = map(int, found.groups())
            while old_left or new_left:
                body = next(lines)
                if body[0] in "- ":
                    yield path, "-" if body[0] == "-" else "old", old, body[1:]
                    old, old_left = old + 1, old_left - 1
                if body[0] in "+ ":
                    yield path, "+" if body[0] == "+" else "new", new, body[1:]
                    new, new_left = new + 1, new_left - 1


def source(count, word="line"):
    return "".join(f"{word} {number} of some ordinary source\n" for number in range(1, count + 1))


def finding(**fields):
    return {"severity": "medium", "title": "A defect", "evidence": "e"} | fields


def answering(*findings, **answer):
    """A script whose review has these findings. With any, its verdict is `fail` by default."""
    return script(
        {"say": {"verdict": "fail" if findings else "pass", "findings": findings} | answer}
    )


def last_prompt(model):
    return prompts(model.requests[-1])[-1]
