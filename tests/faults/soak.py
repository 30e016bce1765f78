"""Jobs on two servers, with random corrections, waits, cancels and kills.

Run it with `python -m tests.faults.soak --jobs 1000`.

Both servers start, cancel and read each other's jobs. One is killed and replaced again and
again; the other stays, so that its memory and descriptors can be watched.
"""

import argparse
import contextlib
import json
import os
import queue
import random
import re
import signal
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

from cic.codex import scripted_model as scripted
from cic.codex.scripted_model import ScriptedModel, script
from cic.scratch.pool import MAX_IDLE_TREES
from tests.support.faults import descriptors, memory_mib, supervisor_of
from tests.support.turns import OUTAGE, recover_after, throttle
from tests.support.world import World, until

KEPT = 20
GROWTH_MIB = 15
_DISCONNECTED = (OSError, ValueError, queue.Empty)


class Receipts(set):
    """Stands in for the model's request log: the files whose command is known to have run."""

    def append(self, request):
        self.update(re.findall(r"wrote (job-\d+\w*)", json.dumps(request)))


class Soak:
    def __init__(self, world, seed, kill_every):
        self.world, self.seed, self.kill_every = world, seed, kill_every
        self.edited = world.model.requests = Receipts()
        self.servers = [self._serve(), self._serve()]
        self.steady = supervisor_of(self.servers[0])
        self.killed, self.tally, self.memory = set(), Counter(), []
        self._replacing = threading.Lock()

    def _serve(self):
        return self.world.serve(job_max_count=KEPT, max_parallel=3)

    def call(self, side, tool, **arguments):
        """Returns the server that answered, and its answer."""
        while True:
            server = self.servers[side]
            with contextlib.suppress(*_DISCONNECTED):
                if "rpc_error" not in (reply := server.call(tool, **arguments)):
                    return server, reply
            assert server is not self.servers[side], "a server went down by itself"

    def replace(self, kill_supervisor):
        with self._replacing:
            doomed, self.servers[1] = self.servers[1], self._serve()
            if kill_supervisor:
                self.killed.add(doomed)
            os.kill(
                supervisor_of(doomed) if kill_supervisor else doomed.process.pid, signal.SIGKILL
            )
            doomed.close()
            self.tally["supervisors killed" if kill_supervisor else "fronts killed"] += 1

    def kill_between_turns(self, owner, job):
        def is_between():
            status = self.call(0, "codex_job_status", **job)[1]
            return status["activity"]["phase"] in ("waiting", "finished")

        until(is_between, 100)
        if owner is self.servers[1]:
            self.replace(kill_supervisor=True)
            self.tally["kills between turns"] += 1

    def job(self, number):
        dice, name = random.Random(f"{self.seed}/{number}"), f"job-{number}"
        if number % self.kill_every == self.kill_every // 2:
            self.replace(kill_supervisor=number // self.kill_every % 2 == 0)
        tool, argument = dice.choice(
            [("codex_consult_async", "question"), ("codex_delegate_async", "task")]
        )
        # Every kind of twist comes once in any eight jobs.
        twist = {1: "steer", 3: "outage", 4: "limit", 5: "steer", 7: "kill"}.get(number % 8)
        if twist == "kill" and number % self.kill_every >= 8:
            twist = "limit"

        def steps(file, failure=None):
            answer = {"say": {"summary": file}, "sleep": dice.choice([0, 0, 1, 2])}
            # Quoted, so that the command's own text does not pass for its output.
            edit = {"sh": f"echo {file} > {file}.txt && echo wrote '{file}'"}
            last = failure | {"then": answer} if failure else answer
            return script(edit, last) if argument == "task" else script(last)

        failure = {"outage": OUTAGE, "limit": throttle(1), "kill": throttle(30)}.get(twist)
        side = 1 if twist == "kill" else dice.randrange(2)
        prompt = {argument: steps(name, failure)}
        owner, started = self.call(side, tool, wait_for_quota=True, **prompt)
        assert started["ok"], started
        job, allowed, summary = {"job_id": started["job_id"]}, {"done"}, name
        if twist == "steer":
            time.sleep(dice.random() * 2)
            message = steps(f"{name}_fix")
            if self.call(dice.randrange(2), "codex_job_steer", message=message, **job)[1]["ok"]:
                summary = f"{name}_fix"
                self.tally["corrections"] += 1
        if twist == "kill":
            self.kill_between_turns(owner, job)
        elif dice.random() < 0.3:
            time.sleep(dice.random() * 2)
            allowed.add("cancelled")
            assert self.call(dice.randrange(2), "codex_job_cancel", **job)[1]["ok"]
        _, status = self.call(dice.randrange(2), "codex_job_status", wait_seconds=100, **job)
        _, log = self.call(dice.randrange(2), "codex_job_log", **job)
        _, result = self.call(dice.randrange(2), "codex_job_result", **job)

        state = status.get("status")
        assert state in allowed | ({"failed"} if owner in self.killed else set()), (status, result)
        assert result["meta"]["job_id"] == job["job_id"], result
        is_unsent = "did not reach Codex" in str(result.get("notes")) and "cancelled" in allowed
        if state == "done":
            assert result["ok"], result
            assert result["summary"] == (name if is_unsent else summary), result
        for file in self.edited & {name, f"{name}_fix"}:
            assert f"{file}.txt" in result.get("patch", {}).get("files", ()), result
            assert f"+{file}\n" in Path(result["patch"]["path"]).read_text()
        assert {*(result.get("patch") or {}).get("files", ())} <= {f"{name}.txt", f"{name}_fix.txt"}
        self.tally["waits"] += sum(step["text"].startswith("Waiting") for step in log["steps"])
        self.tally[state] += 1
        self.memory.append(memory_mib(self.steady))

    def run(self, jobs):
        world, server, began = self.world, self.servers[0], time.monotonic()
        idle_descriptors = descriptors(self.steady)
        with (
            ThreadPoolExecutor(6) as workers,
            mock.patch.object(scripted, "_next_step", recover_after()),
        ):
            list(workers.map(self.job, range(jobs)))
        self.servers[1].close()
        until(lambda: set(world.processes()) == {self.steady, server.process.pid}, 60)
        until(lambda: descriptors(self.steady) == idle_descriptors)

        store = world.state / "cic"
        for litter in (store / "drafts").iterdir():  # Left by a kill, and cleared after a minute.
            with contextlib.suppress(OSError):
                os.utime(litter, (0, 0))
        listed = server.call("codex_job_list")
        records = [json.loads(path.read_text()) for path in world.jobs.glob("*/record.json")]
        assert listed["ok"]
        assert len(records) == len(os.listdir(world.jobs))
        assert not [r for r in records if r["state"] == "running" or r["edits_stranded"]]
        assert sum(not record["has_edits"] for record in records) <= KEPT
        assert len(os.listdir(world.trees)) <= MAX_IDLE_TREES
        for litter in ("drafts/*", "threads/*", "trees/*/owner", "jobs/*/tmp", "jobs/*/reserve"):
            assert not list(store.glob(litter))
        server.close()
        until(lambda: not world.processes())

        memory = [self.memory[(jobs - 1) * tenths // 10] for tenths in (2, 5, 10)]
        assert memory[-1] - memory[0] < GROWTH_MIB, memory
        return {
            **self.tally,
            "seconds": round(time.monotonic() - began),
            "MiB at 20%, 50% and 100%": memory,
            "descriptors before and after": idle_descriptors,
            "jobs kept": len(records),
            "trees kept": len(os.listdir(world.trees)),
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as top,
        ScriptedModel() as model,
        contextlib.closing(World(Path(top), model)) as world,
    ):
        try:
            print(json.dumps(Soak(world, options.seed, kill_every=25).run(options.jobs), indent=2))
        finally:
            for pid, command in world.processes().items():
                print("still running:", pid, command[:200])


if __name__ == "__main__":
    main()
