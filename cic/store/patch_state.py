"""What has become of a job's patch. The marks in its folder tell, so any process can ask."""

import contextlib

from cic.contract.common import PatchState
from cic.store.folder import JobFolder, PatchMark

# Applying a patch counts for more than anything that had taken its place.
_MARKS: tuple[PatchMark, ...] = ("discarded", "applied", "partly_applied", "settled", "replaced")
_WORDS: dict[PatchState, str] = {
    "none": "no patch",
    "pending": "not applied",
    "partly_applied": "partly applied",
    "applied": "applied",
    "discarded": "discarded",
    "replaced": "replaced by a follow-up",
    "settled": "another attempt was applied",
}


def patch_state(folder: JobFolder) -> PatchState:
    if not folder.patch_path.exists():
        return "none"
    return next((mark for mark in _MARKS if folder.has(mark)), "pending")


def is_pending(folder: JobFolder) -> bool:
    """Say whether the patch, or a part of it, still waits for the user."""
    return patch_state(folder) in ("pending", "partly_applied")


def in_words(state: PatchState) -> str:
    return _WORDS[state]


def mark_settled(folder: JobFolder, by: str) -> None:
    """Record that the patch of the rival job `by` was applied in place of this job's."""
    with contextlib.suppress(OSError):  # The job may be gone.
        folder.mark("settled", by)
