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
from pydantic import Field

from cic.base.files import remove, write_atomically
from cic.base.paths import shown
from cic.base.tasks import in_thread, together
from cic.config import Settings
from cic.contract.common import ContextSummary, Meta, Model, NotInPatch, Patch
from cic.contract.errors import Failure
from cic.contract.results import Delegate
from cic.git.apply import applies_cleanly, apply_command
from cic.git.index import tree_changes
from cic.git.patch import write_patch
from cic.git.shadow import Shadow
from cic.jobs.preview import Preview, make_preview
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
    # False while Codex may have edited on since `result`. Once true, it is not captured again.
    result_is_final: bool = True
    notes: list[str] = Field(default_factory=list)

    @property
    def is_captured(self) -> bool:
        return self.result is not None and self.result_is_final

    @property
    def extras(self) -> list[bytes]:
        return [bytes.fromhex(name) for name in self.dependencies]

    @classmethod
    def load(cls, folder: JobFolder) -> Self | None:
        try:
            return cls.model_validate(orjson.loads(folder.baseline_path.read_bytes()))
        except (OSError, ValueError):
            return None

    def save(self, folder: JobFolder) -> None:
        write_atomically(folder.baseline_path, self.model_dump_json().encode())

    def shadow(self, folder: JobFolder, settings: Settings) -> Shadow:
        timeout = settings.git_timeout_seconds
        return Shadow.open(folder.shadow, Path(self.root), timeout, self.filters)


@dataclass(frozen=True)
class Edits:
    patch: Patch | None
    preview: Preview
    summary: ContextSummary
    not_in_patch: list[NotInPatch]

    def describe(self, meta: Meta) -> Meta:
        meta = meta.replace(
            context_summary=self.summary, redacted_paths=self.preview.redacted_paths
        )
        hint = "diff is cut at MAX_DELEGATE_DIFF_BYTES; patch.path has it all."
        return meta.replace(truncated=True, truncation_hint=hint) if self.preview.was_cut else meta

    def added_to(self, result: Delegate) -> Delegate:
        return result.replace(
            patch=self.patch,
            changes=self.preview.changes,
            diff=self.preview.text,
            not_in_patch=self.not_in_patch,
            meta=self.describe(result.meta),
        )


async def store_edits(
    folder: JobFolder, scratch: Scratch, settings: Settings, *, partial: bool, final: bool = True
) -> Edits | None:
    """Capture the scratch tree and write the patch. None if Codex never got to start.

    A capture that is not `final` is replaced by the next. A final one stands until `reopen`.
    """
    baseline = Baseline.load(folder)
    if not baseline or not scratch.ready.exists():
        return None
    shadow = baseline.shadow(folder, settings)
    in_scratch = scratch.view(shadow)  # The user's folder may be gone by now.
    if not baseline.is_captured:
        captured = await capture(scratch, shadow, baseline.extras, folder.saved_files)
        await in_scratch.keep(captured.tree, baseline.tree)
        listing = orjson.dumps([dict(entry) for entry in captured.uncarried])
        write_atomically(folder.not_in_patch_path, listing)
        baseline.result, baseline.result_is_final = captured.tree, final
        baseline.save(folder)
    assert baseline.result
    uncarried = [NotInPatch(**one) for one in orjson.loads(folder.not_in_patch_path.read_bytes())]
    if baseline.result == baseline.tree:
        remove(folder.patch_path)
        return Edits(None, Preview(), ContextSummary(), uncarried)

    path = folder.patch_path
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


def reopen(folder: JobFolder) -> None:
    """Let the next capture replace a final one, since Codex is about to edit on."""
    if baseline := Baseline.load(folder):
        baseline.replace(result_is_final=False).save(folder)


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
            return await applies_cleanly(shadow, folder.patch_path, changes)
    return False
