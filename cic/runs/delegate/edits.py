"""A delegate's edits, from the scratch tree to a stored patch.

Everything here works from the job's folder alone, so that any process can finish for one that
died.
"""

import contextlib
import hashlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import orjson

from cic.base.files import write_atomically
from cic.base.paths import shown
from cic.base.tasks import in_thread, together
from cic.config import Settings
from cic.contract.common import ContextSummary, Model, Patch, Uncarried
from cic.contract.errors import Failure
from cic.contract.results import Delegate
from cic.git.apply import applies_cleanly, apply_command
from cic.git.index import tree_changes
from cic.git.patch import write_patch
from cic.git.shadow import Shadow
from cic.runs.delegate.preview import Preview, make_preview
from cic.scratch.capture import capture
from cic.scratch.checkout import Scratch
from cic.store.folder import JobFolder


class Baseline(Model):
    """What a delegate started from, and once captured, what it ended with."""

    root: str
    tree: str
    filters: list[str]
    dependencies: list[str]  # Hex: a name need not be UTF-8.
    # In a follow-up: `tree` with the earlier job's edits, which is what Codex was given.
    revises: str | None = None
    result: str | None = None

    @classmethod
    def load(cls, folder: JobFolder) -> Self | None:
        try:
            return cls.model_validate(orjson.loads((folder.path / "baseline.json").read_bytes()))
        except (OSError, ValueError):
            return None

    def save(self, folder: JobFolder) -> None:
        write_atomically(folder.path / "baseline.json", self.model_dump_json().encode())

    def shadow(self, folder: JobFolder, settings: Settings) -> Shadow:
        timeout = settings.git_timeout_seconds
        return Shadow.open(folder.path / "git", Path(self.root), timeout, self.filters)


@dataclass(frozen=True)
class Edits:
    patch: Patch | None
    preview: Preview
    summary: ContextSummary
    uncarried: list[Uncarried]

    def describe_in(self, result: Delegate) -> None:
        result.patch, result.diff, result.not_in_patch = (
            self.patch,
            self.preview.text,
            self.uncarried,
        )
        meta = result.meta
        meta.context_summary, meta.redacted_paths = self.summary, self.preview.redacted_paths
        if self.preview.was_cut:
            meta.truncated = True
            meta.truncation_hint = "diff is cut at MAX_DELEGATE_DIFF_BYTES; patch.path has it all."


async def store_edits(
    folder: JobFolder, scratch: Scratch, settings: Settings, *, partial: bool
) -> Edits | None:
    """None if Codex never got to start."""
    baseline = Baseline.load(folder)
    if not baseline or not scratch.ready.exists():
        return None
    shadow = baseline.shadow(folder, settings)
    in_scratch = scratch.view(shadow)  # The user's folder may be gone by now.
    uncarried_file = folder.path / "uncarried.json"
    if baseline.result is None:
        dependencies = [bytes.fromhex(name) for name in baseline.dependencies]
        captured = await capture(scratch, shadow, dependencies, folder.path / "files")
        await in_scratch.keep(captured.tree, baseline.tree)
        write_atomically(uncarried_file, orjson.dumps([dict(u) for u in captured.uncarried]))
        # Saved at once: from here on the tree may also hold what `verify` wrote.
        baseline.result = captured.tree
        baseline.save(folder)
    uncarried = [Uncarried(**entry) for entry in orjson.loads(uncarried_file.read_bytes())]
    if baseline.result == baseline.tree:
        return Edits(None, Preview(), ContextSummary(), uncarried)

    path = folder.path / "changes.patch"
    diff = await write_patch(in_scratch, baseline.tree, baseline.result, path)
    applies, preview, digest = await together(
        lambda: applies_cleanly(shadow, path, [file.change for file in diff.files]),
        lambda: in_thread(make_preview, diff, settings.max_delegate_diff_bytes),
        lambda: in_thread(_flush_and_digest, path),
    )
    patch = Patch(
        path=str(path),
        bytes=path.stat().st_size,
        sha256=digest,
        files=[shown(name) for name in diff.paths],
        partial=partial,
        applies_cleanly=applies,
        diff_is_exact=preview.is_exact,
        apply_command=apply_command(shadow.root, path),
    )
    return Edits(patch, preview, diff.summary, uncarried)


def _flush_and_digest(path: Path) -> str:
    with path.open("rb") as file:
        os.fsync(file.fileno())
        return hashlib.file_digest(file, "sha256").hexdigest()


async def still_applies(folder: JobFolder, settings: Settings) -> bool:
    baseline = Baseline.load(folder)
    with contextlib.suppress(Failure):  # The repository may be gone.
        if baseline and baseline.result:
            shadow = baseline.shadow(folder, settings)
            changes = await tree_changes(shadow.git, baseline.tree, baseline.result)
            return await applies_cleanly(shadow, folder.path / "changes.patch", changes)
    return False
