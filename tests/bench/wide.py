"""Large inputs, through MCP and `cic`. Each yields (name, unit, figures, None)."""

import shutil
import threading
import time
import uuid

from cic.codex.scripted_model import script
from tests.bench.arena import in_turn, module, must, seconds, timed_call
from tests.bench.core import EDIT, consult_and_delegate
from tests.support.world import write


def _command(arena, *arguments, cwd=None, **settings):
    def run():
        done = arena.world.cic(*arguments, cwd=cwd, **settings)
        assert done.returncode in (0, 1), done.stderr

    return lambda: seconds(run)


def _stalls(name, server, action):
    """How long `codex_job_status` takes while `action` runs."""
    job = must(server.call("codex_consult_async", question=script({"sleep": 120})))["job_id"]
    time.sleep(2)
    busy, samples = threading.Thread(target=action), []
    busy.start()
    while busy.is_alive():
        samples.append(timed_call(server, "codex_job_status", job_id=job)() * 1000)
        time.sleep(0.005)
    must(server.call("codex_job_cancel", job_id=job))
    yield f"{name} (p99)", "ms", {"ours": sorted(samples)[int(len(samples) * 0.99)]}, None
    yield f"{name} (slowest)", "ms", {"ours": max(samples)}, None


def _reviews(arena, label, root):
    with arena.both(root) as servers:
        for name, tool, words in (
            ("review", "codex_review_changes", ["review"]),
            ("review dry run", "codex_dry_run", ["review", "--dry-run"]),
        ):
            calls = {n: timed_call(server, tool) for n, server in servers.items()}
            figures = in_turn(3, **calls, cli=_command(arena, *words, cwd=root))
            yield f"{name}, {label}", "s", figures, None
        calls = {n: timed_call(s, "codex_delegate_dry_run", task="x") for n, s in servers.items()}
        figures = in_turn(3, **calls, cli=_command(arena, "delegate", "--dry-run", "x", cwd=root))
        yield f"delegate dry run, {label}", "s", figures, None

        def work():
            must(servers["ours"].call("codex_review_changes"))
            must(servers["ours"].call("codex_delegate", task=EDIT))

        yield from _stalls(f"status during a review and a delegate, {label}", servers["ours"], work)


def many_files(arena):
    root = arena.repository("100k", 100_000)
    write(root, {f"src/p0/m0/f{n}.py": module(n, 14) for n in range(20)})
    yield from _reviews(arena, "100,000 files", root)


def node_modules(arena):
    root = arena.repository("node", 500)
    packages = {f"node_modules/p{n // 60}/lib/d{n // 15}/f{n}.js": "1\n" for n in range(60_000)}
    write(root, packages | {"a.txt": "two\n"})
    yield from _reviews(arena, "60,000 files in `node_modules`", root)


def large_diff(arena):
    root = arena.repository("diff", 500)
    write(root, {f"src/p0/m{n // 40}/f{n}.py": module(n, 230) for n in range(500)})
    yield from _reviews(arena, "5 MB diff", root)


def many_records(arena):
    world = arena.world
    settings = {"state_dir": world.state, "job_max_count": 1000}
    with arena.start("ours", **settings) as server:
        first = must(server.call("codex_consult", question="Hello?"))["meta"]["job_id"]
        while len(list(world.jobs.iterdir())) < 1000:
            copy = shutil.copytree(world.jobs / first, world.jobs / uuid.uuid4().hex)
            record = copy / "record.json"
            record.write_text(record.read_text().replace(first, copy.name))
        listing = timed_call(server, "codex_job_list")
        figures = in_turn(5, ours=listing, cli=_command(arena, "jobs", **settings))
        yield "job list, 1,000 records", "s", figures, None
        yield from _stalls(
            "status during those lists", server, lambda: [listing() for _ in range(10)]
        )
    shutil.rmtree(world.jobs)


def small_things(arena):
    def cold(name):
        with arena.start(name) as server:
            return timed_call(server, "codex_status")()

    figures = in_turn(3, ours=lambda: cold("ours"), peer=lambda: cold("peer"))
    yield "status, cold", "s", figures, None
    with arena.both() as servers:
        calls = {name: timed_call(server, "codex_status") for name, server in servers.items()}
        yield "status, warm", "s", in_turn(7, **calls, cli=_command(arena, "status")), None
    for words in (["--help"], ["jobs"], ["consult", "Hello?"], ["delegate", EDIT]):
        yield f"`cic {words[0]}`", "s", in_turn(7, cli=_command(arena, *words)), None


def crowded_home(arena):
    """Last, since it changes the home folder for good."""
    world = arena.world
    stores = [".claude.json", ".claude/settings.json", ".ssh/id", ".bashrc", ".cargo/credentials"]
    others = [f".tool{n}/file" for n in range(30)] + [f".tool{n}rc" for n in range(15)]
    others += [f"folder{n}/file" for n in range(10)] + [f".claude/{n}/file" for n in range(8)]
    write(world.home, dict.fromkeys(stores + others, "\n"))
    root = arena.repository(world.home / "folder0/project", 500)
    world.commit({"AGENTS.md": "Be brief.\n"} | {f"file{n}": "\n" for n in range(20)}, cwd=root)
    write(root, {".env": "\n"})
    consult, delegate = consult_and_delegate(arena, root, 7)
    yield "consult, crowded home, `.env` and `AGENTS.md`", "s", consult, None
    yield "delegate, crowded home, `.env` and `AGENTS.md`", "s", delegate, None


SUITES = (many_files, node_modules, large_diff, many_records, small_things, crowded_home)
