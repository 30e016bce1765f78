"""Time, peak memory and sizes of very large reviews. No model is called.

uv run python -m tests.bench.review
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import trio

from cic.codex.scripted_model import ScriptedModel
from cic.contract.budget import fit
from cic.contract.common import Finding
from cic.contract.results import Review
from cic.runs.review.locations import locate, unlocated
from tests.support.reviews import Planned, finding
from tests.support.world import World, write

LINE = "    value = compute(first, second) + offset  # ok\n"  # 50 bytes.


def lines(count, edit_every=0):
    for number in range(count):
        yield f"{number:08}{LINE[8:]}" + "edit\n" * bool(edit_every and not number % edit_every)


# Each case: the committed files, then those on disk, as (name, pieces of text).
CASES = {
    "50 MB, one file": ([], [("big.py", lines(10**6))]),
    "50 MB, 10,000 files": (
        [],
        ((f"d{n % 99}/f{n}.py", [f"{n}\n", LINE * 100]) for n in range(10**4)),
    ),
    "50 MB, one line": ([], [("big.js", ["a = b + c;" * 1000] * 5000)]),
    "50 MB, blank lines": ([], [("big.txt", ["\n" * 5000] * 5000)]),
    "50 MB, 125,000 hunks": ([("big.py", lines(10**6))], [("big.py", lines(10**6, 8))]),
    "5,000 new files": ([], ((f"d{n % 99}/f{n}.py", [f"x = {n}\n"]) for n in range(5000))),
}


def create(root, files):
    for name, pieces in files:
        write(root, {name: ""})
        with (root / name).open("w") as file:
            file.writelines(pieces)


def measure(name, world):
    committed, on_disk = CASES[name]
    create(world.repo, committed)
    world.commit({})
    create(world.repo, on_disk)
    started = time.perf_counter()
    planned = Planned(world)
    planning = time.perf_counter() - started

    paths = [file.change.path.decode() for file in planned.plan.diff.files]
    places = ({"file": paths[n % len(paths)], "line": n * 997 % 10**6 + 1} for n in range(1000))
    findings = unlocated([Finding(**finding(**place)) for place in places])
    started = time.perf_counter()
    trio.run(locate, findings, planned.plan, planned.cwd)
    locating = time.perf_counter() - started

    result = Review(
        tool="", summary="", findings=findings, coverage=planned.coverage, meta=planned.meta
    )
    answer = json.dumps(fit(result.envelope(), "summary", ""), separators=(",", ":"))
    own, git = (
        resource.getrusage(who).ru_maxrss // 1024
        for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    )
    print(
        f"{name:21} plan {planning:4.1f} s, 1,000 findings {locating:4.1f} s, cic {own:3} MB, "
        f"git {git:3} MB, prompt {len(planned.text.encode()):6} B, answer {len(answer):5} B"
    )


def main():
    if len(sys.argv) == 1:  # A process for each case, so that each has its own peak.
        for name in CASES:
            subprocess.run([sys.executable, "-m", __spec__.name, name], check=True)
        return
    with tempfile.TemporaryDirectory() as top, ScriptedModel() as model:
        measure(sys.argv[1], World(Path(top), model))


if __name__ == "__main__":
    main()
