"""Runs a project's suite on the host and in a delegate, measuring both in the same way."""

import json
import re
import shlex
import subprocess
import time
from dataclasses import dataclass, replace

from cic.codex.scripted_model import script

_HOST_LIMIT = 600
# Counts and time are taken where the suite runs, since a result holds only the output's end.
_MEASURE = """\
began=$(date +%s%N)
output=$(NO_COLOR=1 timeout -k 2 {limit} bash -c {test} 2>&1)
code=$?
ended=$(date +%s%N)
printf '%s\\n' "$output" | tail -c 2500
printf '%s\\n' "$output" | grep -aoE -e {counts} | LC_ALL=C sort | uniq -c | sed 's/^ */zoo-count /'
echo "zoo-ms $(((ended - began) / 1000000))"
exit $code"""


@dataclass(frozen=True)
class Run:
    exit_code: int | None
    """None where the suite did not run to an end."""
    output: str
    counts: str = ""
    seconds: float | None = None
    delegate_seconds: float | None = None

    def agrees_with(self, other):
        return (self.exit_code, self.counts) == (other.exit_code, other.counts)


def _measured(project, limit):
    test, counts = shlex.quote(project.test), shlex.quote(project.counts)
    return _MEASURE.format(limit=limit, test=test, counts=counts)


def _read(exit_code, output):
    counts = [
        " ".join(text.split()) + ("" if times == "1" else f" ({times} times)")
        for times, text in re.findall(r"^zoo-count (\d+) (.*)", output, re.MULTILINE)
    ]
    took = re.search(r"^zoo-ms (\d+)", output, re.MULTILINE)
    return Run(exit_code, output, ", ".join(counts), int(took[1]) / 1000 if took else None)


def _run(home, project, *argv, env=None):
    return subprocess.run(
        argv,
        cwd=home.root(project),
        env=home.env | (env or {}),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )


def _on_host(home, project):
    done = _run(home, project, "sh", "-c", _measured(project, _HOST_LIMIT))
    return _read(done.returncode, done.stdout + done.stderr)


def on_host(home, project):
    """Returns the runs on intact and on broken code, and leaves the project intact and warm."""
    _run(home, project, "git", "checkout", "--", project.edit.path)  # A killed zoo leaves its edit.
    path = home.root(project) / project.edit.path
    text = path.read_text()
    try:
        path.write_text(project.edit.applied_to(text))
        broken = _on_host(home, project)
        time.sleep(1)  # Python tells a changed source by its size and whole seconds.
    finally:
        path.write_text(text)
    _on_host(home, project)
    return _on_host(home, project), broken


def in_delegate(home, project, mode, *, limit, broken):
    """Runs the suite as a new delegate's `verify`, so it is only as warm as the user's caches."""
    text = (home.root(project) / project.edit.path).read_text()
    steps = [{"patch": project.edit.as_patch(text)}] if broken else []
    options = ["--json", "--timeout", str(limit + 120), "--verify", _measured(project, limit)]
    env = {"CODEX_IN_CLAUDE_SCRATCH_MODE": mode}
    began = time.monotonic()
    done = _run(home, project, home.cic, "delegate", *options, script(*steps), env=env)
    took = time.monotonic() - began
    try:
        result = json.loads(done.stdout)
        verification = result["verification"]
        run = _read(verification["exit_code"], verification["output_tail"])
    except ValueError, KeyError, TypeError:
        return Run(None, f"cic gave no verification:\n{done.stdout}{done.stderr}")
    if (used := result["meta"].get("scratch_mode") or mode) != mode:
        return Run(None, f"cic ran in {used} mode.")
    diff = result.get("diff") or ""
    if not (project.edit.new in diff if broken else not diff):
        return Run(None, f"The patch is not what the model wrote:\n{done.stdout}")
    return replace(run, delegate_seconds=took)
