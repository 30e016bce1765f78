"""A delegate with a Python function in Codex's place, so that a run costs only its git."""

import contextlib
import os
import uuid
from types import SimpleNamespace
from unittest import mock

import trio

from cic.base.paths import shown
from cic.config import Configuration
from cic.contract.common import Meta
from cic.contract.requests import DelegateRequest
from cic.jobs.baseline import Baseline
from cic.jobs.context import JobContext
from cic.jobs.env import JobEnv
from cic.jobs.spec import JobSpec
from cic.jobs.thread import Copy
from cic.runs.delegate.apply import applier
from cic.runs.delegate.plan import delegate_dry_run
from cic.runs.delegate.run import Delegate
from cic.scratch.pool import Pool
from cic.store.folder import JobFolder
from tests.support.plain_copy import plain_copy
from tests.support.trees import contents, everything


class _Job(JobContext):
    def __init__(self, request, env, meta, pool, edit):
        super().__init__(JobSpec(request, meta, False, {}), env, None, self)
        self.folder, self.held = env.folder, None
        self._pool, self._edit = pool, edit

    def now(self):
        return 0

    def on_change(self):
        pass

    async def open_copy(self, start, commit, tree):
        self.held = self._pool.lease(start.root, self.folder.path)
        return Copy(self.held.scratch, await plain_copy(self.held.scratch, start, commit, tree))

    async def run_turn(self, thread, prompt, checkpoint):
        sandbox = thread.copy.launch.sandbox
        self.sandbox, self.prompt, self.seen = sandbox, prompt, contents(sandbox.root)
        # Codex takes longer than one tick of the file system's clock to start.
        tick, ready = sandbox.temp / "tick", self.held.scratch.ready.stat().st_ctime_ns
        while not tick.exists() or tick.stat().st_ctime_ns <= ready:
            tick.touch()
        self._edit(sandbox)
        with contextlib.suppress(PermissionError):
            self.left = contents(sandbox.root)


def _meta(job_env):
    return Meta(cwd=str(job_env.cwd), isolation="inherit", timeout_seconds=60)


class Workbench:
    """A run has `.result`, `.folder`, `.prompt`, and the scratch files as `.seen` and `.left`."""

    def __init__(self, world):
        self.world, self.pool = world, Pool(world.top / "pool")
        self.pool.path.mkdir()

    @contextlib.contextmanager
    def _job_env(self, cwd=None, follows=None, env=None, **settings):
        folder = JobFolder(self.world.top / "bench jobs" / uuid.uuid4().hex)
        folder.path.mkdir(parents=True)
        with mock.patch.dict(os.environ, self.world.environment(env, **settings), clear=True):
            settings = Configuration(os.environ).settings
            yield JobEnv(settings, folder, cwd or self.world.repo, follows and follows.folder)

    def delegate(self, edit="", *, writes_repo=False, **options):
        """`edit` is sh text, or a function of the scratch tree. The user's bytes must stay."""

        def act(sandbox):
            if callable(edit):
                edit(sandbox.root)
            elif edit:
                env = self.world.env | dict(sandbox.variables)
                job.output = self.world.run("sh", "-ec", edit, cwd=sandbox.cwd, env=env).stdout

        async def run(work):
            await work.prepare()
            await work.perform(job)
            return await work.conclude(job)

        before = everything(self.world.repo)
        with self._job_env(**options) as job_env:
            request = DelegateRequest(task="Edit.")
            job = _Job(request, job_env, _meta(job_env), self.pool, act)
            try:
                job.result = trio.run(run, Delegate(request, job_env))
            finally:
                if job.held:
                    self.pool.let_go(job.held.scratch)
                    self.pool.take_back(job.held)
        assert writes_repo or everything(self.world.repo) == before
        job.left_out = {entry.path: entry.reason for entry in job.result.left_out}
        job.uncarried = {entry.path: entry.reason for entry in job.result.not_in_patch}
        return job

    def dry_run(self, **options):
        with self._job_env(**options) as job_env:
            return trio.run(
                delegate_dry_run, DelegateRequest(task="Edit."), job_env, _meta(job_env)
            )

    def apply(self, run, *paths, undo=False):
        async def act(job_env):
            baseline = Baseline.load(run.folder)
            async with applier(run.folder, baseline, job_env, self.world.repo) as patch:
                done = await (patch.undo if undo else patch.apply)(paths)
                await patch.update_marks()
            files = [shown(path) for path in sorted(done.files)]
            return SimpleNamespace(files=files, already_applied=not files)

        with self._job_env() as job_env:
            return trio.run(act, job_env)

    def apply_by_hand(self, run):
        if patch := run.result.patch:
            assert patch.applies_cleanly
            self.world.git("apply", "--whitespace=nowarn", patch.path)

    def sh(self, text, cwd=None):
        return self.world.run("sh", "-ec", text, cwd=cwd).stdout.decode(errors="replace")
