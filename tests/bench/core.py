"""The measures that have a target. Each yields (name, unit, figures, target ratio)."""

import json
import os
import subprocess
import tempfile
from pathlib import Path
from unittest import mock

import trio
from cic.codex.context import in_context
from cic.sandbox.mounts import plan_mounts

from cic.codex.build import probe
from cic.codex.pins import Sandbox, Turn, exec_argv
from cic.codex.scripted_model import script
from cic.runs.prompts import answer_schema, consult_prompt
from cic.sandbox.denials import denied_paths, needed_paths
from tests.bench.arena import in_turn, must, seconds, timed_call
from tests.support.world import CODEX, until

EDIT = script({"sh": "echo two >> a.txt"})
NAMES = ("ours", "peer", "floor")


def start_up(arena):
    sizes = {}

    def spawn(name):
        with arena.start(name) as server:
            shown = [[t["name"], t["description"], t["inputSchema"]] for t in server.tools]
            sizes[name] = len(json.dumps(shown, separators=(",", ":"))) / 1000
            return server.startup_seconds

    figures = in_turn(7, **{name: lambda name=name: spawn(name) for name in NAMES})
    yield "spawn to `tools/list`", "s", figures, 0.6
    del sizes["floor"]
    yield "tool names, descriptions and input schemas", "KB", sizes, 0.22


def bare_codex(arena, root, prompt, *, writable=False):
    """`codex exec` with cic's pins, and nothing around it."""
    world = arena.world
    temp = Path(tempfile.mkdtemp(dir=world.top))
    (temp / "schema.json").write_text(json.dumps(answer_schema(with_verdict=False)))
    build = trio.run(probe, CODEX, "", world.env)
    roots = (root, temp) if writable else ()
    with mock.patch.dict(os.environ, world.env, clear=True):
        secrets = list(root.glob(".env"))
        hidden = denied_paths(secrets=secrets, root=root, program=CODEX, deny_read=[])
        needed = needed_paths(CODEX, world.env)
        mounts = plan_mounts(hidden, own=[], needed=needed, workspace=None if writable else root)
        sandbox = Sandbox(root, root, temp, roots, mounts)
        turn = in_context(Turn(prompt, temp / "schema.json", "inherit"), build, sandbox)
    argv = exec_argv(build, sandbox, turn, [])
    env = world.env | {"TMPDIR": str(temp)}

    def run():
        subprocess.run(argv, input=prompt.encode(), env=env, capture_output=True, check=True)

    def measure():
        taken = seconds(run)
        world.git("checkout", "-q", ".", cwd=root)
        return taken

    return measure


def consult_and_delegate(arena, root, rounds):
    """The figures of each, beside its floor."""
    with arena.both(root) as servers:
        calls = {n: timed_call(s, "codex_consult", question="Hello?") for n, s in servers.items()}
        in_turn(1, **calls)  # Codex makes the files that are then hidden from it.
        floor = bare_codex(arena, root, consult_prompt("Hello?", None))
        consult = in_turn(rounds, **calls, floor=floor)
        calls = {n: timed_call(s, "codex_delegate", task=EDIT) for n, s in servers.items()}
        floor = bare_codex(arena, root, EDIT, writable=True)
        return consult, in_turn(rounds, **calls, floor=floor)


def runs(arena):
    consult, delegate = consult_and_delegate(arena, arena.world.repo, 21)
    yield "consult, whole call", "s", consult, 0.45
    yield "delegate, small repository", "s", delegate, 0.5


def large_delegate(arena):
    root = arena.repository("20k", 20_000)

    def first(name):
        with arena.start(name, root) as server:
            must(server.call("codex_status"))
            return timed_call(server, "codex_delegate", task=EDIT)()

    figures = in_turn(3, ours=lambda: first("ours"), peer=lambda: first("peer"))
    yield "delegate, 20,000 files, the first", "s", figures, 0.8
    with arena.both(root) as servers:
        calls = {n: timed_call(s, "codex_delegate", task=EDIT) for n, s in servers.items()}
        in_turn(1, **calls)
        yield "delegate, 20,000 files, after the first", "s", in_turn(15, **calls), 0.3


def _to_job_id(server, tool, **arguments):
    def measure():
        reply = {}
        taken = seconds(lambda: reply.update(must(server.call(tool, **arguments))))
        job = reply.get("job_id")
        until(lambda: server.call("codex_job_status", job_id=job).get("status") != "running")
        return taken * 1000

    return measure


def background(arena):
    with arena.both() as servers, arena.start("floor") as floor:
        everyone = servers | {"floor": floor}
        for tool, arguments in (("consult", {"question": "Hi"}), ("delegate", {"task": EDIT})):
            name = f"codex_{tool}_async"
            calls = {n: _to_job_id(s, name, **arguments) for n, s in everyone.items()}
            yield f"`{name}` to job id", "ms", in_turn(9, **calls), 0.5

        jobs, memory = {}, {}
        # The peer's last: its workers would take a share of the others' Python libraries.
        for name in ("floor", "ours", "peer"):
            server, slow = everyone[name], script({"sleep": 120})
            seen = len(arena.world.model.requests)
            started = [must(server.call("codex_consult_async", question=slow)) for _ in range(12)]
            jobs[name] = [job.get("job_id") for job in started]
            if name != "floor":
                until(lambda seen=seen: len(arena.world.model.requests) >= seen + 12, 90)
            memory[name] = arena.pss_megabytes(server)
        polls = {
            n: timed_call(s, "codex_job_status", job_id=jobs[n][0]) for n, s in everyone.items()
        }
        latency = {name: taken * 1000 for name, taken in in_turn(40, **polls).items()}
        for name, server in everyone.items():
            for job in jobs[name]:
                must(server.call("codex_job_cancel", job_id=job))
        yield "`codex_job_status` with 12 jobs running", "ms", latency, 0.5
        yield "memory with 12 jobs, codex's own apart (PSS)", "MB", memory, 0.25


SUITES = (start_up, runs, large_delegate, background)
