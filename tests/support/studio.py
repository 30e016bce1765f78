"""The real actors and store on trio's mock clock, around a tier that only pretends to work."""

import sys

import trio

from cic.actors.dispatch import Close
from cic.actors.services import Services
from cic.actors.supervisor import supervise
from cic.config import Configuration, variable
from cic.contract.requests import ConsultRequest
from cic.contract.results import Answer
from cic.runs.work import Work
from cic.store.store import Store
from cic.tools.call import Call
from cic.tools.runs import run_and_wait, run_in_background
from cic.tools.table import TOOLS, call_tool

EPOCH = 2_000_000_000


def pretend(seconds=0, *, prepare=None, perform=None, conclude=None):
    """A tier that takes `seconds`. The hooks are async functions of the work and its stage."""

    class Pretence(Work):
        tool = "codex_consult"
        title = "pretence"

        async def prepare(self):
            if prepare:
                await prepare(self, None)

        async def perform(self, stage):
            stage.enter("working")
            if perform:
                await perform(self, stage)
            await trio.sleep(seconds)

        async def conclude(self, stage):
            if conclude:
                await conclude(self, stage)
            return Answer(tool=self.tool, summary=self.request.question, meta=self.meta)

    return Pretence


def raising(error):
    async def hook(*_):
        raise error

    return hook


class Studio:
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
            await self.services.jobs.ask(Close(everything=True))
            self.front_ends.set()
            await self.exited.wait()

    def new_call(self, progress=None):
        return Call(self.services, self.configuration, [self.top], progress)

    async def call(self, tool, progress=None, **arguments):
        return await call_tool(TOOLS[f"codex_{tool}"], self.new_call(progress), arguments)

    async def start(self, tier, question="q", **arguments):
        request = ConsultRequest(question=question, **arguments)
        return (await run_in_background(tier, self.new_call(), request)).job_id

    async def finish(self, question="q", **arguments):
        job_id = await self.start(pretend(1), question, **arguments)
        await self.status(job_id, wait_seconds=60)
        return job_id

    async def foreground(self, tier, **arguments):
        return await run_and_wait(tier, self.new_call(), ConsultRequest(question="q", **arguments))

    async def status(self, job_id, **arguments):
        return await self.call("job_status", job_id=job_id, **arguments)

    async def result(self, job_id, **arguments):
        return await self.call("job_result", job_id=job_id, **arguments)

    async def states(self):
        listed = await self.call("job_list", all_workspaces=True)
        return {job["job_id"]: job["status"] for job in listed["jobs"]}
