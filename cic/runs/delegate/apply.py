"""Applying a job's patch to a checkout or to a new branch, and taking that back."""

import contextlib
import time
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import trio

from cic.base.paths import shown
from cic.base.tasks import in_thread
from cic.contract.errors import Failure
from cic.git import branch, index
from cic.git.apply import back_up, conflict, obstructed, sole_use_of, write_changes
from cic.git.index import Change, Entry
from cic.git.keep import copy_to
from cic.git.merge import merge_trees
from cic.git.repository import Repository, discover
from cic.git.shadow import Shadow
from cic.git.snapshot import Selection, Snapshot, take_snapshot
from cic.jobs.baseline import Baseline
from cic.jobs.env import JobEnv
from cic.jobs.ledger import Application, from_hex, read_ledger, read_unfinished, to_hex
from cic.runs.delegate.killed import take_back
from cic.runs.delegate.paths import choose
from cic.runs.delegate.rebase import rebase_edits, stays_applied, take_in
from cic.store.folder import JobFolder


@dataclass
class Done:
    files: set[bytes] = field(default_factory=set)
    branch: str | None = None
    commit: str | None = None
    notes: list[str] = field(default_factory=list)

    @contextlib.contextmanager
    def named_in_errors(self) -> Iterator[None]:
        """Add the notes to a failure, which would otherwise say that nothing was changed."""
        try:
            yield
        except Failure as failure:
            if not self.files:
                raise
            names = ", ".join(map(shown, sorted(self.files)[:20]))
            raise failure.adding(f"{' '.join(self.notes)} That alone changed: {names}.") from None


@dataclass(frozen=True)
class Applier:
    """A job's patch and one checkout, which is locked while this exists."""

    job: JobFolder
    baseline: Baseline
    result: str
    repository: Repository
    shadow: Shadow
    # Where relative paths start, from the root.
    prefix: str

    async def apply(self, patterns: Sequence[str] = ()) -> Done:
        chosen = await self._choose(self.baseline.tree, self.result, patterns)
        killed = await self._take_back_killed()
        with killed.named_in_errors():
            done = await self._apply_files(chosen, is_partial=bool(patterns))
        return Done(done.files, notes=killed.notes + done.notes)

    async def _apply_files(self, chosen: set[bytes], *, is_partial: bool) -> Done:
        job, shadow, baseline = self.job, self.shadow, self.baseline
        seen_at, now = await self._snapshot()
        only = chosen if is_partial else None
        merged = await rebase_edits(shadow, now, job, baseline, to_send=False, only=only)
        if merged.conflicts:
            here = [one for one in read_ledger(job) if one.is_in(shadow.root)]
            was_applied = chosen <= {path for one in here for path in from_hex(one.paths)}
            if was_applied and await stays_applied(shadow, now.tree, job, baseline):
                return Done(notes=["You have edited its lines since."])
            raise conflict(merged.conflicts, "The patch conflicts with later edits to")
        changes = await index.tree_changes(shadow.git, now.tree, merged.tree)
        written = {change.path for change in changes}
        with self._recording(now.tree, merged.tree, chosen, written) as entry:
            await self._write(entry, changes, seen_at, {})
        entry.finish()
        return Done(written)

    async def would_apply(self) -> bool:
        _, now = await self._snapshot()
        merged = await rebase_edits(self.shadow, now, self.job, self.baseline, to_send=False)
        changes = await index.tree_changes(self.shadow.git, now.tree, merged.tree)
        return not (merged.conflicts or await in_thread(obstructed, self.shadow.root, changes))

    async def commit(self, name: str, message: str, patterns: Sequence[str] = ()) -> Done:
        """Commit the edits on HEAD, which leaves out the user's uncommitted work."""
        repository, shadow, baseline = self.repository, self.shadow, self.baseline
        await branch.require_new(repository, name)
        chosen = await self._choose(baseline.tree, self.result, patterns)
        parent = repository.head
        head = await shadow.git.line("rev-parse", f"{parent or repository.empty_tree}^{{tree}}")
        merged = await rebase_edits(
            shadow,
            Snapshot(head),
            self.job,
            baseline,
            to_send=True,
            only=chosen if patterns else None,
        )
        if merged.conflicts:
            raise conflict(
                merged.conflicts,
                "The edits cannot be committed on HEAD, which differs from what Codex was given in",
                "Commit your own changes to those files first, or apply the patch with no branch.",
            )
        written = {c.path for c in await index.tree_changes(shadow.git, head, merged.tree)}
        done = Done(
            written, notes=[] if written else ["HEAD has the edits, so no branch was made."]
        )
        with (
            self._recording(head, merged.tree, chosen, set()) as entry,
            trio.CancelScope(shield=True),
        ):
            if written:
                made = await branch.commit_as_user(repository, shadow, merged.tree, parent, message)
                entry.branch, entry.commit = done.branch, done.commit = name, made
            entry.save()
            if done.commit:
                await branch.create(repository, shadow, name, done.commit, parent)
        return done

    async def undo(self, patterns: Sequence[str] = (), name: str | None = None) -> Done:
        """Take back the applies to this checkout. With none, or with `name`, delete a branch."""
        killed = Done() if name else await self._take_back_killed()
        ledger = read_ledger(self.job) or await self._unrecorded()
        here = [] if name else [one for one in ledger if one.is_in(self.shadow.root)]
        branches = [one for one in ledger if one.branch and name in (None, one.branch)]
        if here:
            with killed.named_in_errors():
                return Done(await self._undo_files(here, patterns), notes=killed.notes)
        if killed.notes:
            return killed
        if branches and not patterns:
            entry = branches[-1]
            assert entry.branch
            assert entry.commit
            await branch.delete(self.repository, entry.branch, entry.commit)
            entry.delete()
            return Done(from_hex(entry.paths), entry.branch, entry.commit)
        places = sorted({f"branch {one.branch}" if one.branch else one.root for one in ledger})
        elsewhere = f" It was applied to {', '.join(places)}." if places else ""
        raise Failure("no_patch", f"cic has not applied that patch here.{elsewhere}", field="undo")

    async def _unrecorded(self) -> list[Application]:
        """Describe the apply of a job that has only its mark."""
        if not self.job.has("applied"):
            return []
        tree, root = self.baseline.tree, self.baseline.root
        paths = to_hex(await self._choose(tree, self.result, ()))
        entry = Application(root=root, before=tree, after=self.result, paths=paths, written=paths)
        return [entry.replace(folder=self.job.applies / "0")]

    async def _undo_files(self, entries: list[Application], patterns: Sequence[str]) -> set[bytes]:
        shadow = self.shadow
        for entry in entries:
            if (entry.folder / "objects").is_dir():
                shadow.borrow(entry.folder / "objects")
        written = {path for entry in entries for path in from_hex(entry.written)}
        chosen = None
        if patterns:
            chosen = await self._choose(self.baseline.tree, self.result, patterns)
            # A file that the user had renamed was written under its new name.
            for entry in entries:
                if from_hex(entry.paths) <= chosen:
                    chosen |= from_hex(entry.written)
        seen_at, now = await self._snapshot()
        occupied = await take_in(shadow, now, written, to_send=False)
        tree, originals = now.tree, dict[Entry, Path]()
        for entry in reversed([entry for entry in entries if entry.written]):
            only = {path for path in from_hex(entry.written) if chosen is None or path in chosen}
            merged = await merge_trees(shadow, entry.after, tree, entry.before, occupied, only)
            if merged.conflicts:
                raise conflict(
                    merged.conflicts,
                    "Undoing would lose your later edits to",
                    "Take those edits back first, or name the other files as paths.",
                )
            tree = merged.tree
            made = await index.tree_changes(shadow.git, entry.before, entry.after)
            originals |= entry.originals(made)
        changes = await index.tree_changes(shadow.git, now.tree, tree)
        undone = {change.path for change in changes}
        with self._recording(now.tree, tree, set(), undone) as undoing:
            await self._write(undoing, changes, seen_at, originals)
        undoing.delete()
        for entry in entries:
            entry.paths = [] if chosen is None else to_hex(from_hex(entry.paths) - chosen)
            entry.written = to_hex(from_hex(entry.written) - (chosen or set()))
            if entry.paths:
                entry.folder.mkdir(parents=True, exist_ok=True)
                entry.save()
            else:
                entry.delete()
        return undone

    async def _write(
        self,
        entry: Application,
        changes: Sequence[Change],
        seen_at: int,
        originals: Mapping[Entry, Path],
    ) -> None:
        """Record first, so that a full store stops the write and a killed one can be taken back."""
        if changes:
            await copy_to(self.shadow, [(entry.after, entry.before)], entry.folder / "objects")
            await in_thread(back_up, self.shadow.root, changes, entry.folder / "files")
        entry.save(is_finished=False)
        if changes:
            await write_changes(self.shadow, changes, seen_at, originals)

    async def _take_back_killed(self) -> Done:
        done = Done()
        for entry in reversed(read_unfinished(self.job)):
            if entry.is_in(self.shadow.root):
                work = self.shadow.path.with_name(entry.folder.name)
                restored, kept = await take_back(entry, self.repository, work)
                note = "An earlier apply or undo was killed, so its changes were taken back."
                if names := ", ".join(map(shown, kept[:20])):
                    note += f" Left as they are, for your later edits: {names}."
                done.files |= restored
                done.notes.append(note)
        return done

    async def update_marks(self) -> set[bytes]:
        """Mark the job by what the ledger holds, and return the paths that are still pending."""
        applied = {path for one in read_ledger(self.job) for path in from_hex(one.paths)}
        pending = await self._choose(self.baseline.tree, self.result, ()) - applied
        if applied:
            self.job.try_mark("partly_applied" if pending else "applied")
        if pending:
            self.job.unmark("applied")
        if not (applied and pending):
            self.job.unmark("partly_applied")
        return pending

    async def _choose(self, old: str, new: str, patterns: Sequence[str]) -> set[bytes]:
        return await choose(self.shadow.git, old, new, patterns, self.shadow.root, self.prefix)

    async def _snapshot(self) -> tuple[int, Snapshot]:
        started = time.time_ns()
        return started, await take_snapshot(self.repository, self.shadow, Selection(as_seen=True))

    @contextlib.contextmanager
    def _recording(
        self, before: str, after: str, paths: set[bytes], written: set[bytes]
    ) -> Iterator[Application]:
        """Start a ledger entry, and drop it if the apply fails."""
        entry = Application(
            folder=self.job.applies / f"{time.time_ns():020}",
            root=str(self.shadow.root),
            before=before,
            after=after,
            paths=to_hex(paths),
            written=to_hex(written),
        )
        try:
            entry.folder.mkdir(parents=True)
            yield entry
        except BaseException:
            entry.delete()
            raise


@contextlib.asynccontextmanager
async def applier(
    job: JobFolder, baseline: Baseline, env: JobEnv, root: Path, prefix: str = ""
) -> AsyncIterator[Applier]:
    assert baseline.result
    async with sole_use_of(root):
        repository = await discover(root, env.settings.git_timeout_seconds)
        shadow = await in_thread(Shadow.create, env.folder.shadow, repository)
        shadow.borrow(job.shadow / "objects")
        shadow.take_edit_order(job.shadow)
        yield Applier(job, baseline, baseline.result, repository, shadow, prefix)
