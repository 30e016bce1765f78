"""The session of docs/walkthrough.md. `pytest -s -n0` on this file prints its output."""

import re
import shlex
from pathlib import Path

from cic.codex import scripted_model
from tests.support.world import until

PAGE = (Path(__file__).parents[2] / "docs/walkthrough.md").read_text()
PROJECT = {
    ".cic.toml": 'verify = "python3 -m unittest -q"\nmax_repairs = 1\n',
    "pages.py": "def page_count(items, size):\n    return items // size\n",
    "test_pages.py": """import unittest
from pages import page_count

class Pages(unittest.TestCase):
    def test_full(self):
        self.assertEqual(page_count(20, 10), 2)

    def test_partial(self):
        self.assertEqual(page_count(21, 10), 3)
""",
}
FINDING = {
    "severity": "medium",
    "title": "An empty list now has a page",
    "file": "pages.py",
    "line": 2,
    "evidence": "page_count(0, 10) was 0, and is 1.",
    "risk": "Callers fetch a page that does not exist.",
    "recommendation": "Round up by negating twice.",
}
CHECK = "python3 -c 'import pages; exit(pages.page_count(0, 10))'"


def returning(expression):
    return {"sh": f"perl -pi -e 's|return .*|return {expression}|' pages.py"}


def test_the_walkthrough_is_what_happens(world, monkeypatch):
    steps = [
        {"sh": "cat pages.py"},
        {"sleep": 60},  # The correction cuts this request.
        returning("items // size + 1"),
        {"say": "page_count now counts the last page."},
        returning("max(items - 1, 0) // size + 1"),
        {"say": "page_count rounds up, with no new import."},
        {"say": {"verdict": "concerns", "summary": "One regression.", "findings": [FINDING]}},
        {"say": {"checks": [{"id": "F1", "script": CHECK}]}},
        returning("-(-items // size)"),
        {"say": "An empty list has no pages again."},
    ]
    monkeypatch.setattr(scripted_model, "_next_step", lambda _: steps.pop(0))
    world.commit(PROJECT)
    printed, newest = {}, ""

    for line in re.findall(r"(?m)^\$ (cic .*)", PAGE):
        if line.startswith("cic steer"):
            until(lambda: len(world.model.requests) == 2)
        done = world.cic(*shlex.split(re.sub(r"\b[0-9a-f]{8}\b", newest, line))[1:])
        printed[line] = (done.stdout + done.stderr).decode()
        newest = max(world.jobs.iterdir(), key=lambda job: (job / "spec.json").stat().st_mtime).name
        print(f"$ {line}\n{printed[line]}")

    assert steps == []
    assert "-(-items // size)" in (world.repo / "pages.py").read_text()
    headlines = re.findall(r"(?m)^(?:verify|verdict) .*;.*", PAGE)
    assert len(headlines) == 3
    assert [line for line in headlines if line not in "".join(printed.values())] == []
