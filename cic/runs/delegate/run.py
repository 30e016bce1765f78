"""A task done in a scratch tree and returned as a patch."""

import trio

from cic.base.lines import Tail
from cic.base.paths import shown
from cic.codex.launch import Launch
from cic.codex.run import run_command
from cic.contract.errors import Failure
from cic.contract.requests import DelegateRequest
from cic.contract.results import Delegate as DelegateResult
from cic.contract.results import Verification
from cic.git.merge import Merge
from cic.runs.delegate.carry import carry, stays_applied
from cic.runs.delegate.edits import Baseline, Edits, store_edits
from cic.runs.delegate.plan import plan_start
from cic.runs.prompts import delegate_prompt
from cic.runs.work import Site, Stage, Work
from cic.scratch.checkout import starting_commit
from cic.scratch.start import Start

_OUTPUT_BYTES = 64 * 2**10
_TAIL_CHARS = 4000


class Delegate(Work[DelegateRequest]):
    tool = "codex_delegate"
    tier = "propose"
    sandbox = "workspace-write"
    _start: Start
    _commit: str

    def __init__(self, request: DelegateRequest, site: Site) -> None:
        super().__init__(request, site)
        self._facts: list[str] = []
        self._notes: list[str] = []
        self._edits: Edits | None = None
        self._output: Tail | None = None
        self._exit_code: int | None = None

    @property
    def title(self) -> str:
        return self.request.task

    async def prepare(self) -> None:
        start = self._start = await plan_start(self.request, self.site)
        repository, shadow, snapshot = start.repository, start.shadow, start.snapshot
        alternates = (shadow.objects / "info/alternates").read_bytes()
        tree = await self._with_earlier_edits()
        if repository.head and [tree] == snapshot.committed:
            self._commit = repository.head
        else:
            self._commit = await starting_commit(repository, shadow, tree)
        if self._commit != repository.head or tree != snapshot.tree:
            kept_by_user = filter(None, [repository.head, *snapshot.committed])
            await shadow.pack([self._commit, snapshot.tree], list(kept_by_user))
        # With the pack made, the earlier job is no longer needed and may be evicted.
        (shadow.objects / "info/alternates").write_bytes(alternates)
        baseline = Baseline(
            root=str(repository.root),
            tree=snapshot.tree,
            revises=tree if tree != snapshot.tree else None,
            filters=[*shadow.filters, *snapshot.submodule_filters],
            dependencies=[path.hex() for path in start.extras],
        )
        baseline.save(self.site.folder)

    async def _with_earlier_edits(self) -> str:
        start, earlier = self._start, self.site.follows
        shadow, snapshot = start.shadow, start.snapshot
        if self.meta.session_id:
            self._facts.append("This copy is new: use it, not paths from earlier in this thread.")
        baseline = Baseline.load(earlier) if earlier else None
        if not (earlier and baseline) or baseline.result in (None, baseline.tree):
            return snapshot.tree
        if baseline.root != str(start.repository.root):
            message = f"That job worked in {baseline.root}; pass it as workspace_root."
            raise Failure("invalid_arguments", message, field="follow_up")
        merged = await carry(shadow, snapshot, earlier, baseline, to_send=True)
        is_all_there = merged == Merge(snapshot.tree, [])
        if is_all_there or await stays_applied(shadow, snapshot.tree, earlier, baseline):
            self._facts.append("The user has applied your earlier edits.")
            self._notes.append("The earlier patch is already applied; this one goes on top of it.")
            return snapshot.tree
        if merged.conflicts:
            names = ", ".join(map(shown, merged.conflicts[:50]))
            lost = f"edits to these files clash with the user's, whose version was kept: {names}."
            self._facts.append(f"Your earlier {lost} Redo them there if they are still needed.")
            self._notes.append(f"The earlier job's {lost}")
        self._facts.append("Your earlier edits are in it, on top of the user's current files.")
        self._notes.append("This patch includes the earlier job's edits: apply this one alone.")
        return merged.tree

    async def perform(self, stage: Stage) -> None:
        start, request = self._start, self.request
        launch = self.launch = await stage.open_sandbox(start, self._commit)
        await stage.run(launch, [delegate_prompt(request.task, self._facts, request.verify)])
        if request.verify and stage.runs[0].transcript.completed:
            # Stored first, so that what the command writes stays out of the patch.
            with trio.CancelScope(shield=True):
                await self._store(stage)
            await self._verify(stage, launch, request.verify)

    async def _verify(self, stage: Stage, launch: Launch, command: str) -> None:
        stage.enter("verifying", command)
        self._output = Tail(_OUTPUT_BYTES)
        self._exit_code = await run_command(launch, command, self._output.feed)

    async def _store(self, stage: Stage) -> None:
        if stage.scratch and not self._edits:
            stage.enter("saving")
            is_partial = not (stage.runs and stage.runs[0].transcript.completed)
            folder, settings = self.site.folder, self.site.settings
            self._edits = await store_edits(folder, stage.scratch, settings, partial=is_partial)

    def is_whole(self, stage: Stage) -> bool:
        return super().is_whole(stage) and (not self.request.verify or self._exit_code is not None)

    def files_changed(self, stage: Stage) -> int:
        return self._edits.summary.files_changed if self._edits else super().files_changed(stage)

    async def conclude(self, stage: Stage) -> DelegateResult:
        await self._store(stage)
        reading = await self.read(next(iter(stage.runs), None))
        result = DelegateResult(
            **self.answer_fields(reading),
            untracked_included=self._start.untracked,
            left_out=[*self._start.left_out, *(self.launch.left_out if self.launch else ())],
        )
        result.notes += self._notes
        if self._edits:
            self._edits.describe_in(result)
        if self.request.verify:
            tail = self.clean(self._output.text)[-_TAIL_CHARS:] if self._output else ""
            result.verification = Verification(
                command=self.request.verify, exit_code=self._exit_code, output_tail=tail
            )
            if self._exit_code is None:
                result.notes.append("verify did not finish, so the patch is unverified.")
        return result
