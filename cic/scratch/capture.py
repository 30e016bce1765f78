"""What Codex left in a scratch tree, as a tree id. The tree is untrusted input."""

import contextlib
import hashlib
import os
import re
import shutil
import stat
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import filterfalse
from pathlib import Path

from cic.base.files import open_up, read_or_empty, remove, touch_in_order, write_atomically
from cic.base.paths import is_within, under
from cic.base.tasks import in_thread, together
from cic.contract.common import NotInPatch
from cic.git import index
from cic.git.command import join, split
from cic.git.index import Change
from cic.git.shadow import Shadow
from cic.git.snapshot import MAX_UNTRACKED_BYTES
from cic.scratch.aside import save_aside
from cic.scratch.checkout import Scratch
from cic.scratch.mtimes import oldest_first

_LONGEST_PATH = os.pathconf("/", "PC_PATH_MAX") - 256  # Leaves room for a file's name.
_MOST_NAMED = 100  # Git compares every file with every name.
_ALWAYS_FITS, _MOST_NEW_BYTES, _MOST_TRACKED_BYTES = 2**20, 256 * 2**20, 512 * 2**20

# Left behind by running tools; nobody's work.
CACHES = re.compile(
    rb"(?:^|/)(?:__pycache__/|\.(?:pytest|mypy|ruff)_cache/|\.DS_Store$"
    rb"|node_modules/\.(?:cache|vite)[^/]*/)"
)
# Codex's sandbox makes these read-only, unless it is told otherwise.
CODEX_FOLDERS = (b".codex", b".agents", b".aws")


@dataclass
class Capture:
    tree: str = ""
    uncarried: list[NotInPatch] = field(default_factory=list)


async def capture(
    scratch: Scratch, shadow: Shadow, dependencies: Sequence[bytes], beside: Path
) -> Capture:
    """Files that a patch cannot carry are named, and copied whole under `beside`."""
    work = shadow.path / "capture"
    is_as_placed = as_placed(scratch)
    aside, unknown = await in_thread(_make_readable, scratch, work, is_as_placed)
    view = scratch.view(shadow, work / "index")

    async def untracked() -> list[bytes]:
        """Told where to look, git need not walk the whole tree again."""
        where = [b":(literal)" + path for path in unknown] if len(unknown) <= _MOST_NAMED else []
        return await index.untracked(view.git, "--", *where) if unknown else []

    changes, new = await together(lambda: index.changed_on_disk(view.git), untracked)
    changes, new = await in_thread(
        lambda: (
            [change for change in changes if not is_as_placed(change.path)],
            [path for path in new if not (path.endswith(b"/") or is_as_placed(path))],
        )
    )
    deleted = [change.old.removed() for change in changes if change.status == "D"]
    written = await in_thread(_sort_out, scratch, changes, new, unknown, dependencies, aside)
    await in_thread(_record_order, scratch, shadow, written)
    oversized = await in_thread(too_large, scratch, written, changes)
    aside |= dict.fromkeys(oversized, "too_large")
    written = [path for path in written if path not in oversized]

    # Line ends convert by the rules that the user's tree has now, not by any that Codex wrote.
    touched = [*written, *(entry.path for entry in deleted)]
    original = view
    if any(map(_is_rules, touched)):
        original = await _under_original_rules(view, work, written)
    filtered = await original.filtered(touched)
    aside |= dict.fromkeys(filtered, "filtered")
    # Within each step deletions come first, as a file may replace a folder.
    rejected = []
    for rules, seen_by in ((False, original), (True, view)):
        chosen = {path for path in touched if _is_rules(path) == rules} - filtered
        await index.set_entries(view.git, [entry for entry in deleted if entry.path in chosen])
        rejected += await index.add(seen_by.git, [path for path in written if path in chosen])
    aside |= dict.fromkeys(rejected, "not_representable")

    tree = await index.write_tree(view.git)
    uncarried = await in_thread(save_aside, scratch, aside, beside)
    await in_thread(remove, work)
    return Capture(tree, uncarried)


def too_large(scratch: Scratch, written: Sequence[bytes], changes: Sequence[Change]) -> set[bytes]:
    """Pick the files that would cost the patch: past git's limits, its time or the disk's space.

    A tracked file may be larger than a new one, and one that was only moved adds nothing.
    """
    tracked, sizes = {change.path for change in changes}, {}
    for path in written:
        with contextlib.suppress(OSError):
            if (size := under(scratch.tree, path).lstat().st_size) > _ALWAYS_FITS:
                sizes[path] = size
    deleted = {change.old.oid for change in changes if change.status == "D"}
    # A file takes space twice more: as an object, and in the patch.
    room, oversized = min(_MOST_NEW_BYTES, shutil.disk_usage(scratch.tree).free // 3), set()
    for path, size in sorted(sizes.items(), key=lambda item: item[1]):
        if path in tracked:
            oversized |= {path} if size > _MOST_TRACKED_BYTES else set()
        elif size <= min(room, MAX_UNTRACKED_BYTES):
            room -= size
        elif not (deleted and _blob_id(scratch.tree, path, len(min(deleted))) in deleted):
            oversized.add(path)
    return oversized


def _is_rules(path: bytes) -> bool:
    return os.path.basename(path) == b".gitattributes"


def as_placed(scratch: Scratch) -> Callable[[bytes], bool]:
    """Make a test for whether cic or the sandbox put a path in the tree, as it still is."""
    is_placed = is_within(split(read_or_empty(scratch.placed)))
    mount_points = {*split(read_or_empty(scratch.mount_points))}
    started = scratch.ready.stat().st_ctime_ns

    def test(path: bytes) -> bool:
        with contextlib.suppress(OSError):
            if path in mount_points and not os.lstat(under(scratch.tree, path)).st_size:
                return True
            return is_placed(path) and os.lstat(under(scratch.tree, path)).st_ctime_ns <= started
        return False

    return test


def _make_readable(
    scratch: Scratch,
    work: Path,
    is_as_placed: Callable[[bytes], bool],
) -> tuple[dict[bytes, str], list[bytes]]:
    """Let git see every file. Returns what it never could, and the paths that are new.

    Git must not start sooner: it skips a locked folder, and waits for ever on a FIFO.
    """
    remove(work)
    work.mkdir()
    shutil.copy2(scratch.index, work / "index")
    top = os.fsencode(scratch.tree)
    started = scratch.ready.stat().st_ctime_ns
    known = set(split(scratch.manifest.read_bytes()))
    is_placed = is_within(split(read_or_empty(scratch.placed)))
    mount_points = {*split(read_or_empty(scratch.mount_points))}
    aside, unknown = {}, []
    folders = [top]
    for folder in folders:
        name = folder[len(top) + 1 :]
        if len(folder) > _LONGEST_PATH:
            remove(under(scratch.tree, name))
            aside[name + b"/"] = "not_representable"
            continue
        open_up(folder)
        with os.scandir(folder) as found:
            entries = list(found)
        is_codexs = os.path.basename(name) in CODEX_FOLDERS or name in mount_points
        if not (entries or is_codexs or is_placed(name) or os.stat(folder).st_ctime_ns <= started):
            aside[name + b"/"] = "empty_folder"
        for entry in entries:
            path = entry.path[len(top) + 1 :]
            if entry.name == b".git":
                if folder != top and not is_placed(path):
                    # With its repository gone, a nested project's files are ordinary files.
                    remove(under(scratch.tree, path))
                    aside[path] = "nested_repository"
            elif entry.is_file(follow_symlinks=False) or entry.is_symlink():
                if path not in known and not is_as_placed(path):
                    unknown.append(path)
            elif entry.is_dir():
                folders.append(entry.path)
            # In a copy-on-write folder, a device marks a deleted file.
            elif not stat.S_ISCHR(entry.stat().st_mode):
                os.unlink(entry.path)
                aside[path] = "special_file"
    return aside, unknown


def _sort_out(
    scratch: Scratch,
    changes: list[Change],
    new: list[bytes],
    unknown: list[bytes],
    dependencies: Sequence[bytes],
    aside: dict[bytes, str],
) -> list[bytes]:
    """The files to hash. Ignored ones that Codex wrote go into `aside`."""
    is_lent = is_within(dependencies)
    started = scratch.ready.stat().st_ctime_ns
    written, ignored = [], set(unknown).difference(new)
    for path in [*new, *ignored]:
        file = under(scratch.tree, path)
        is_borrowed = is_lent(path)
        if is_borrowed and (file.is_symlink() or file.lstat().st_ctime_ns <= started):
            continue
        if not (is_borrowed or path in ignored):
            written.append(path)
        elif not CACHES.search(path):
            aside[path] = "ignored"
    edited = [change for change in changes if change.status != "D"]
    for path in [*written, *aside, *(change.path for change in edited)]:
        file = under(scratch.tree, path)
        if not file.is_symlink() and file.is_file() and not os.access(file, os.R_OK):
            file.chmod(file.stat().st_mode | stat.S_IRUSR)
    written += [change.path for change in edited if not _is_as_stored(scratch.tree, change)]
    return written


def _record_order(scratch: Scratch, shadow: Shadow, written: list[bytes]) -> None:
    ordered, is_written = oldest_first(scratch.tree, written), {*written}.__contains__
    earlier = filterfalse(is_written, split(read_or_empty(shadow.edit_order)))
    write_atomically(shadow.edit_order, join([*earlier, *ordered]))
    if scratch.layers.exists() and read_or_empty(scratch.placed):
        # The user may have built since these were written. Their output must not pass for fresh.
        touch_in_order(under(scratch.tree, path) for path in ordered)


def _is_as_stored(tree: Path, change: Change) -> bool:
    """A blob committed with the wrong line ends looks edited to git when it is only touched."""
    if change.old.mode != change.new.mode or change.old.mode == index.SYMLINK:
        return False
    return _blob_id(tree, change.path, len(change.old.oid)) == change.old.oid


def _blob_id(tree: Path, path: bytes, length: int) -> bytes:
    with under(tree, path).open("rb") as file:
        prefix = b"blob %d\0" % os.fstat(file.fileno()).st_size
        algorithm = "sha1" if length == 40 else "sha256"
        digest = hashlib.file_digest(file, lambda: hashlib.new(algorithm, prefix))
    return digest.hexdigest().encode()


async def _under_original_rules(view: Shadow, work: Path, written: list[bytes]) -> Shadow:
    """A view of only the written files, where git takes .gitattributes from the index."""

    def copy() -> None:
        (work / "tree").mkdir()
        for path in written:
            if not _is_rules(path):
                target = under(work / "tree", path)
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(under(view.root, path), target, follow_symlinks=False)

    await in_thread(copy)
    return view.over(work / "tree", work / "index")
