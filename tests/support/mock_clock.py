"""The real actors and store on trio's mock clock, around a run kind with no codex."""

import sys
from dataclasses import replace
from functools import partial

import trio

from cic.actors.job import Shutdown
from cic.actors.services import Services
from cic.actors.supervisor import supervise
from cic.codex.run import Run
from cic.config import Configuration, variable
from cic.contract.requests import ConsultRequest
from cic.contract.results import Answer
from cic.runs.kind import RunKind
from cic.store.store import Store
from cic.tools.call import Call
from cic.tools.runs import run_and_wait, run_in_background
from cic.tools.table import TOOLS, call_tool

EPOCH = 2_000_000_000
THREAD = "01234567-89ab-cdef-0123-456789abcdef"


def fake_run(seconds=0, *, prepare=None, perform=None, conclude=None):
    """Make a run kind that takes `seconds`. Hooks are async functions of the run and its job."""

    class FakeRun(RunKind):
        tool = "codex_consult"
        title = "fake"

        async def prepare(self):
            if prepare:
                await prepare(self, None)

        async def perform(self, job):
            job.progress.enter("working")
            if perform:
                await perform(self, job)
            await trio.sleep(seconds)

        async def conclude(self, job):
            if conclude:
                await conclude(self, job)
            return Answer(tool=self.tool, summary=self.request.question or "", meta=job.meta())

    return FakeRun


async def with_thread(_, job):
    """A `perform` hook, after which the job has a thread to follow up."""
    thread = job.new_thread(None, None)
    thread.id = THREAD
    thread.runs.append(run := Run.start(1000))
    run.has_prompt = True
    job.progress.on_change()


def raising(error):
    async def hook(*_):
        raise error

    return hook


class MockClockServer:
    """One server. Several on one folder share a store."""

    def __init__(self, top, **settings):
        self.top = top
        settings = {"state_dir": top / "state", "codex_bin": sys.executable} | settings
        self.configuration = Configuration({variable(n): str(v) for n, v in settings.items()})
        self.store = Store(top / "state", lambda: EPOCH + trio.current_time())
        self.services = Services(self.configuration.settings, self.store)
        self.front_ends, self.exited = trio.Event(), trio.Event()

    async def run(self):
        await supervise(self.services, self.front_ends.wait)
        self.exited.set()

    async def close(self):
        if not self.exited.is_set():
            await self.services.jobs.ask(Shutdown(everything=True))
            self.front_ends.set()
            await self.exited.wait()

    def new_call(self, progress=None):
        return Call(self.services, self.configuration, [self.top], progress)

    async def call(self, tool, progress=None, **arguments):
        return await call_tool(TOOLS[f"codex_{tool}"], self.new_call(progress), arguments)

    async def start(self, kind, question="q", **arguments):
        request = ConsultRequest(question=question, **arguments)
        return (await run_in_background(kind, self.new_call(), request)).job_id

    async def finish(self, question="q", **arguments):
        job_id = await self.start(fake_run(1), question, **arguments)
        await self.status(job_id, wait_seconds=60)
        return job_id

    async def foreground(self, kind, **arguments):
        tool = replace(TOOLS["codex_consult"], handler=partial(run_and_wait, kind))
        return await call_tool(tool, self.new_call(), {"question": "q"} | arguments)

    async def status(self, job_id, **arguments):
        return await self.call("job_status", job_id=job_id, **arguments)

    async def result(self, job_id, **arguments):
        return await self.call("job_result", job_id=job_id, **arguments)

    async def states(self):
        listed = await self.call("job_list", all_workspaces=True, limit=1000)
        return {job["job_id"]: job["status"] for job in listed["jobs"]}
