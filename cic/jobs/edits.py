"""A delegate's edits, from the scratch tree to a stored patch.

Everything here works from the job's folder alone, so that any process can finish for one that
died.
"""

import contextlib
import hashlib
import os
from dataclasses import dataclass, field
from pathlib import Path

from cic.base.paths import shown
from cic.base.tasks import in_thread, together
from cic.config import Settings
from cic.contract.common import ContextSummary, Meta, NotInPatch, Patch
from cic.contract.errors import Failure
from cic.contract.results import Delegate
from cic.git.apply import is_untouched
from cic.git.index import tree_changes
from cic.jobs.apply_command import apply_command
from cic.jobs.baseline import Baseline
from cic.jobs.preview import Preview, make_preview
from cic.jobs.saving import notes_on, save
from cic.scratch.checkout import Scratch
from cic.store.folder import JobFolder


@dataclass(frozen=True)
class Edits:
    patch: Patch | None
    preview: Preview
    summary: ContextSummary
    not_in_patch: list[NotInPatch]
    notes: list[str] = field(default_factory=list)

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
            notes=[*result.notes, *self.notes],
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
    diff, uncarried = await save(folder, scratch, baseline, shadow, final=final)
    if not diff:
        return Edits(None, Preview(), ContextSummary(), uncarried, notes_on(baseline))

    path = folder.patch_path
    applies, preview, digest = await together(
        lambda: is_untouched(shadow, [file.change for file in diff.files]),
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
        apply_command=apply_command(folder.job_id, baseline.root, settings),
    )
    return Edits(patch, preview, diff.summary, uncarried, notes_on(baseline))


def reopen(folder: JobFolder) -> None:
    """Let the next capture replace a final one, since Codex is about to edit on."""
    if baseline := Baseline.load(folder):
        baseline.replace(result_is_final=False).save(folder)


def _flush_and_digest(path: Path) -> str:
    with path.open("rb") as file:
        os.fsync(file.fileno())
        return hashlib.file_digest(file, "sha256").hexdigest()


async def is_untouched_since(folder: JobFolder, baseline: Baseline, settings: Settings) -> bool:
    """Say whether the user's copies of the patch's files are as Codex was given them."""
    with contextlib.suppress(Failure):  # The repository may be gone.
        shadow = baseline.shadow(folder, settings)
        changes = await tree_changes(shadow.git, baseline.tree, baseline.result or baseline.tree)
        return await is_untouched(shadow, changes)
    return False
