"""The measures that have a target. Each yields (name, unit, figures, target ratio)."""

import json
import subprocess

from cic.codex.scripted_model import script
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
    yield "spawn to `tools/list`", "s", figures, 0.55
    del sizes["floor"]
    yield "tool names, descriptions and input schemas", "KB", sizes, 0.22


def bare_codex(arena, prompt, sandbox):
    """`codex exec` in the project itself, with nothing hidden and no sockets."""
    argv = [CODEX, "exec", "--json", f"--sandbox={sandbox}", "-"]
    options = {"cwd": arena.project, "env": arena.world.env, "capture_output": True}

    def measure():
        taken = seconds(lambda: subprocess.run(argv, input=prompt.encode(), check=True, **options))
        arena.world.git("checkout", "-q", ".", cwd=arena.project)
        return taken

    return measure


def runs(arena):
    many = script(*[{"sh": "echo two >> a.txt"}] * 20)
    with arena.both() as servers:
        for name, tool, text, rounds, target in (
            ("consult", "codex_consult", {"question": "Hello?"}, 15, 0.65),
            ("delegate, one command", "codex_delegate", {"task": EDIT}, 15, 1.0),
            ("delegate, 20 commands", "codex_delegate", {"task": many}, 3, 2.5),
        ):
            calls = {n: timed_call(server, tool, **text) for n, server in servers.items()}
            first = in_turn(1, **calls)
            sandbox = "workspace-write" if "task" in text else "read-only"
            floor = bare_codex(arena, *text.values(), sandbox)
            yield name, "s", in_turn(rounds, **calls, floor=floor), target
            if name == "consult":
                yield "consult, the first in an hour", "s", first, None


def large_delegate(arena):
    root = arena.repository("20k", 20_000)

    def first(name):
        with arena.start(name, root) as server:
            must(server.call("codex_status"))
            return timed_call(server, "codex_delegate", task=EDIT)()

    figures = in_turn(3, ours=lambda: first("ours"), peer=lambda: first("peer"))
    yield "delegate, 20,000 files, the first", "s", figures, None
    with arena.both(root) as servers:
        calls = {n: timed_call(s, "codex_delegate", task=EDIT) for n, s in servers.items()}
        in_turn(1, **calls)
        yield "delegate, 20,000 files, after the first", "s", in_turn(9, **calls), 0.4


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
            yield f"`{name}` to job id", "ms", in_turn(9, **calls), None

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
        yield "`codex_job_status` with 12 jobs running", "ms", latency, 0.4
        yield "memory with 12 jobs, codex's own apart (PSS)", "MB", memory, 0.25


SUITES = (start_up, runs, large_delegate, background)
