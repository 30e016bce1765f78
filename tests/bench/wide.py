"""Large inputs, through MCP and `cic`. Each yields (name, unit, figures, None)."""

import shutil
import threading
import time
import uuid

import orjson

from cic.codex.scripted_model import script
from tests.bench.arena import in_turn, module, must, seconds, timed_call
from tests.bench.core import EDIT
from tests.support.world import until, write


def _command(arena, *arguments, cwd=None, **settings):
    def run():
        done = arena.world.cic(*arguments, cwd=cwd or arena.project, **settings)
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
    yield from _first_and_warm(
        arena, "consult, 100,000 files", root, "codex_consult", question="Hi"
    )
    yield from _reviews(arena, "100,000 files", root)


def node_modules(arena):
    root = arena.repository("node", 500)
    packages = (f"node_modules/p{n // 60}/lib/d{n // 15}/f{n}.js" for n in range(60_000))
    write(root, dict.fromkeys(packages, "1\n" * 9000) | {"a.txt": "two\n"})
    label = "1 GB and 60,000 files in `node_modules`"
    yield from _first_and_warm(arena, f"delegate, {label}", root, "codex_delegate", task=EDIT)
    yield from _reviews(arena, label, root)
    shutil.rmtree(root)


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


def _first_and_warm(arena, label, root, tool, **arguments):
    words = [tool.removeprefix("codex_"), next(iter(arguments.values()))]
    with arena.both(root) as servers:
        calls = {n: timed_call(server, tool, **arguments) for n, server in servers.items()}
        yield f"{label}, first", "s", in_turn(1, **calls), None
        command = _command(arena, *words, cwd=root)
        command()
        yield f"{label}, warm", "s", in_turn(3, **calls, cli=command), None


def skills(arena):
    root = arena.repository("skills", 500)
    text = "---\nname: s{}\ndescription: A skill.\n---\n"
    write(root, {f".agents/skills/s{n}/SKILL.md": text.format(n) for n in range(3)})
    yield from _first_and_warm(
        arena, "consult, three skills in the project", root, "codex_consult", question="Hi"
    )


def ignored_folders(arena):
    root = arena.repository("ignored", 8000)
    write(root, {f"src/p{n // 50}/m{n}/out/{k}.o": "x" for n in range(200) for k in range(5)})
    yield from _first_and_warm(
        arena, "delegate, 200 ignored folders", root, "codex_delegate", task=EDIT
    )


def attempts(arena):
    with arena.start("ours") as server:
        call = timed_call(server, "codex_delegate", task=EDIT, attempts=4, verify="true")
        command = _command(arena, "delegate", "--attempts=4", "--verify=true", EDIT)
        in_turn(1, ours=call, cli=command)
        yield "delegate, four attempts with `verify`", "s", in_turn(3, ours=call, cli=command), None


def long_log(arena):
    world = arena.world
    with arena.start("ours", state_dir=world.state) as server:
        job = must(server.call("codex_delegate", task=EDIT))["meta"]["job_id"]
        steps = world.jobs / job / "steps.jsonl"
        step = orjson.loads(steps.read_bytes().splitlines()[0]) | {"output_tail": "line\n" * 200}
        steps.write_bytes(
            b"".join(orjson.dumps(step | {"number": n + 1}) + b"\n" for n in range(5000))
        )
        page = timed_call(server, "codex_job_log", job_id=job, after=4900)
        figures = in_turn(3, ours=page, cli=_command(arena, "log", job))
    yield "log of 5,000 steps: the last page; all of it", "s", figures, None


def steering(arena):
    model = arena.world.model
    with arena.start("ours", state_dir=arena.world.state) as server:

        def delay(steer):
            model.requests.clear()
            job = must(server.call("codex_consult_async", question=script({"sleep": 30})))["job_id"]
            until(lambda: model.requests)
            taken = seconds(lambda: (steer(job), until(lambda: len(model.requests) > 1)))
            server.call("codex_job_cancel", job_id=job)
            return taken

        figures = in_turn(
            5,
            ours=lambda: delay(
                lambda job: server.call("codex_job_steer", job_id=job, message="No.")
            ),
            cli=lambda: delay(lambda job: arena.world.cic("steer", job, "No.")),
        )
    yield "a steer, until the model has it", "s", figures, None


SUITES = (
    *(many_files, node_modules, large_diff, skills, ignored_folders),
    *(attempts, long_log, steering, many_records, small_things),
)
