"""The delegate tier with a Python function in Codex's place, so that a run costs only its git."""

import contextlib
import os
import uuid
from unittest import mock

import trio

from cic.config import Configuration
from cic.contract.common import Meta
from cic.contract.requests import DelegateRequest
from cic.runs.delegate.carry import apply_job
from cic.runs.delegate.plan import delegate_dry_run
from cic.runs.delegate.run import Delegate
from cic.runs.work import Site
from cic.scratch.pool import Pool
from cic.store.folder import JobFolder
from tests.support.plain_copy import plain_copy
from tests.support.trees import contents, everything


class _Stage:
    def __init__(self, pool, job, edit):
        self.runs, self.held = [], None
        self._pool, self._job, self._edit = pool, job, edit

    def enter(self, *_):
        pass

    @property
    def scratch(self):
        return self.held and self.held.scratch

    async def open_sandbox(self, start, commit, tree=None):
        self.held = self._pool.lease(start.root, self._job)
        return await plain_copy(self.scratch, start, commit, tree)

    async def run(self, launch, prompts):
        sandbox = launch.sandbox
        self.sandbox, [self.prompt], self.seen = sandbox, prompts, contents(sandbox.root)
        # Codex takes longer than one tick of the file system's clock to start.
        tick, ready = sandbox.temp / "tick", self.held.scratch.ready.stat().st_ctime_ns
        while not tick.exists() or tick.stat().st_ctime_ns <= ready:
            tick.touch()
        self._edit(sandbox)
        with contextlib.suppress(PermissionError):
            self.left = contents(sandbox.root)


class Workbench:
    """A run has `.result`, `.folder`, `.prompt`, and the scratch files as `.seen` and `.left`."""

    def __init__(self, world):
        self.world, self.pool = world, Pool(world.top / "pool")
        self.pool.path.mkdir()

    @contextlib.contextmanager
    def _site(self, cwd=None, follows=None, env=None, **settings):
        folder = JobFolder(self.world.top / "bench jobs" / uuid.uuid4().hex)
        folder.path.mkdir(parents=True)
        meta = Meta(cwd=str(cwd or self.world.repo), isolation="inherit", timeout_seconds=60)
        with mock.patch.dict(os.environ, self.world.environment(env, **settings), clear=True):
            yield Site(Configuration(os.environ).settings, folder, meta, follows and follows.folder)

    def delegate(self, edit="", *, writes_repo=False, **options):
        """`edit` is sh text, or a function of the scratch tree. The user's bytes must stay."""

        def act(sandbox):
            if callable(edit):
                edit(sandbox.root)
            elif edit:
                env = self.world.env | dict(sandbox.variables)
                stage.output = self.world.run("sh", "-ec", edit, cwd=sandbox.cwd, env=env).stdout

        async def run(work):
            await work.prepare()
            await work.perform(stage)
            return await work.conclude(stage)

        before = everything(self.world.repo)
        with self._site(**options) as site:
            stage = _Stage(self.pool, site.folder.path, act)
            stage.folder = site.folder
            try:
                stage.result = trio.run(run, Delegate(DelegateRequest(task="Edit."), site))
            finally:
                if stage.held:
                    self.pool.let_go(stage.held.scratch)
                    self.pool.take_back(stage.held)
        assert writes_repo or everything(self.world.repo) == before
        stage.left_out = {entry.path: entry.reason for entry in stage.result.left_out}
        stage.uncarried = {entry.path: entry.reason for entry in stage.result.not_in_patch}
        return stage

    def dry_run(self, **options):
        with self._site(**options) as site:
            return trio.run(delegate_dry_run, DelegateRequest(task="Edit."), site)

    def apply(self, run):
        with self._site() as site:
            return trio.run(apply_job, run.folder, site)

    def apply_by_hand(self, run):
        if patch := run.result.patch:
            assert patch.applies_cleanly
            self.sh(patch.apply_command, cwd=self.world.top)

    def sh(self, text, cwd=None):
        return self.world.run("sh", "-ec", text, cwd=cwd).stdout.decode(errors="replace")
