"""Fills a scratch tree for one run: the snapshot, the user's ignored files, and a git directory."""

import contextlib
import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from cic.base.files import remove, touch_in_order
from cic.base.paths import folders_of, holds, inside_any, is_checkout, is_within, real, shown, under
from cic.base.tasks import in_thread, together
from cic.contract.common import Omission, ScratchMode
from cic.git import index
from cic.git.command import join
from cic.git.files import can_be_folder, is_file, is_folder
from cic.scratch import start as limits
from cic.scratch.capture import CACHES, CODEX_FOLDERS
from cic.scratch.carry_over import carry_over
from cic.scratch.checkout import Scratch, check_out, empty_out
from cic.scratch.dependencies import lend
from cic.scratch.empty_folders import add_empty_folders
from cic.scratch.git_dir import list_refs, make_git_dir
from cic.scratch.ignored import Sorted, copy_small, is_output
from cic.scratch.mtimes import changed_since_matched, match_folders, match_mtimes
from cic.scratch.start import FolderStart, Start
from cic.scratch.submodules import add_submodules

# Each is a mount, made anew for every command.
_MOST_LARGE = 64
_MOST_WRITABLE = 16
# Made where git ignores them, since a build cannot make them in a read-only source.
_USUAL_OUTPUT = (b"build", b"dist", b"out", b"target")
_FOLDER_SCALE = 5  # A folder that is no repository is copied whole, or not at all.
_BLOB_SIZE = re.compile(rb" (\d+)\t[^\0]*\0")


@dataclass
class Copy:
    """What the sandbox must add to a filled tree. Paths start at the project's root."""

    # Too large to copy: commands are shown the user's own folder.
    is_live: bool = False
    # Too large to copy: the tree has an empty mount point, or with `plain`, links.
    large: list[bytes] = field(default_factory=list)
    # Ignored folders that stay writable where the source is not.
    writable: list[bytes] = field(default_factory=list)
    # Folders that Codex would make read-only, and that are safe to open up.
    codex_folders: list[str] = field(default_factory=list)
    left_out: dict[bytes, str] = field(default_factory=dict)

    @property
    def omissions(self) -> list[Omission]:
        reasons = sorted(self.left_out.items())
        return [
            Omission(path=shown(p), reason=why) for p, why in reasons if not CACHES.search(p + b"/")
        ]


async def fill(
    scratch: Scratch,
    start: FolderStart,
    mode: ScratchMode,
    commit: str | None,
    tree: str | None,
    text: str = "",
    *,
    can_edit: bool,
) -> Copy:
    """Check out `tree`, or else `commit`, or else the snapshot.

    `text` is the request. One of Codex's own folders is made, and so writable, if it names that.
    """
    if not isinstance(start, Start):
        return await in_thread(_fill_from_folder, scratch, start)
    files = tree or commit or start.snapshot.tree
    if not can_edit and await _is_too_large(scratch, start, files):
        await in_thread(empty_out, scratch)
        refs = await list_refs(start.repository)
        await make_git_dir(
            scratch, start, refs, commit=None, checked_out=None, stand_ins=(), excluded=()
        )
        return Copy(is_live=True)

    checkout, changed, refs, outputs = await together(
        lambda: check_out(scratch, start.repository, start.shadow, files),
        lambda: changed_since_matched(scratch, start),
        lambda: list_refs(start.repository),
        lambda: _ignored_outputs(start, () if can_edit else _USUAL_OUTPUT),
    )
    unmatched = await match_mtimes(scratch, start, files, checkout, changed)
    scratch.manifest.write_bytes(join(checkout.paths))
    copy, stand_ins, excluded = await in_thread(
        _add_extras, scratch, start, mode, can_edit, text, outputs
    )
    folders = await in_thread(folders_of, checkout.paths)
    await in_thread(add_empty_folders, start, scratch.tree, folders | folders_of(unmatched.paths))
    folders |= folders_of(path + b"/" for path in copy.large)
    folders |= folders_of(_ignore_files(start, copy.large) if mode == "mounted" else ())
    await in_thread(match_folders, start.root, scratch.tree, folders, unmatched)
    if start.changes_from:
        layers = copy.large if mode == "mounted" else ()
        await carry_over(start, scratch, layers)
    # Last, so that these are newer than every folder that was written in.
    await in_thread(touch_in_order, (under(scratch.tree, path) for path in unmatched.files))
    await make_git_dir(
        scratch,
        start,
        refs,
        commit=commit,
        checked_out=files,
        stand_ins=stand_ins,
        excluded=[*start.extras, *excluded],
    )
    git_dir = start.root / ".git" if mode == "mounted" else scratch.git_dir
    await add_submodules(scratch, start, git_dir, commit)
    if mode == "mounted":
        (scratch.tree / ".git").mkdir()
    else:
        (scratch.tree / ".git").write_bytes(b"gitdir: %s\n" % os.fsencode(scratch.git_dir))
    return copy


async def _ignored_outputs(start: Start, names: Sequence[bytes]) -> list[bytes]:
    """List the folders of these names that git would ignore, at the root and where the user is."""
    folders = {b"", os.fsencode(start.repository.prefix)}
    paths = (b"%s%s/" % (at, name) for at in folders for name in names)
    return [path[:-1] for path in await index.ignored_among(start.shadow.git, paths)]


async def _is_too_large(scratch: Scratch, start: Start, tree: str) -> bool:
    if scratch.swept.exists():  # A copy has been made, and kept.
        return False
    listing = await start.shadow.git("ls-tree", "-r", "-l", "-z", tree)
    sizes = await in_thread(lambda: [int(found[1]) for found in _BLOB_SIZE.finditer(listing)])
    return len(sizes) > limits.MAX_COPIED_FILES or sum(sizes) > limits.MAX_COPIED_BYTES


def _fill_from_folder(scratch: Scratch, start: FolderStart) -> Copy:
    empty_out(scratch)
    if is_checkout(start.root) or holds(start.root, scratch.path):
        return Copy(is_live=True)
    done = copy_small(start.root, scratch.tree, [b""], start.withheld, scale=_FOLDER_SCALE)
    return Copy(is_live=bool(done.large), left_out=done.left_out)


def _add_extras(
    scratch: Scratch,
    start: Start,
    mode: ScratchMode,
    can_edit: bool,
    text: str,
    outputs: list[bytes],
) -> tuple[Copy, list[bytes], list[bytes]]:
    """Add what git does not hold. Also returns the stand-ins, and the names for git to ignore."""
    root, tree = start.root, scratch.tree
    withheld = start.withheld
    is_withheld = inside_any(withheld, root)
    lent = [p for p in start.dependencies if not is_withheld(p)] if mode == "plain" else []
    is_lent = is_within(lent)
    # Git lists each of their other entries too.
    holders = {folder + b"/" for folder in folders_of(lent) if folder in start.holders}
    wanted = [path for path in (*start.snapshot.ignored, *start.extras) if not is_lent(path)]
    wanted = [path for path in wanted if path not in holders]
    if mode == "plain":  # Bytecode records the path of its source.
        wanted = [path for path in wanted if not path.endswith((b"__pycache__/", b".pyc"))]
    lent = lend(root, tree, lent)
    lfs = [p for p in start.lfs_files if is_file(under(root, p)) and not is_withheld(p)]
    pointers = {p: under(tree, p).read_bytes() for p in lfs if is_file(under(tree, p))}
    for path in pointers:
        under(tree, path).unlink()
    done = copy_small(
        root, tree, [*wanted, *lfs], withheld, with_output=mode == "mounted" and can_edit
    )
    large = _hold_places(root, tree, done, mode, can_edit)
    inner = []
    if mode == "mounted":
        inner = _copy_inner_output(start, tree, large)
        copy_small(root, tree, _ignore_files(start, large), withheld)
    for path in filter(lambda at: not is_within(large)(at), start.allowed):
        if can_be_folder((target := under(tree, path)).parent) and not os.path.lexists(target):
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(under(root, path), target)
            done.left_out.pop(path, None)
            done.copied.append(path)
    for path, pointer in pointers.items():
        if not os.path.lexists(under(tree, path)):
            under(tree, path).write_bytes(pointer)
            done.left_out[path] = "filtered"

    named = {entry.path for entry in start.left_out}
    left_out = {path: why for path, why in done.left_out.items() if shown(path) not in named}
    copy = Copy(large=[*lent, *large], left_out=left_out)
    stand_ins, added = [*pointers], []
    if can_edit:
        linked = [name for name in CODEX_FOLDERS if _replace_link(start, tree, name)]
        stand_ins += linked
        added = [name for name in CODEX_FOLDERS if not os.path.lexists(under(tree, name))]
        for name in (name for name in added if os.fsdecode(name) in text):
            under(tree, name).mkdir()
        real_folders = (n for n in CODEX_FOLDERS if n not in linked and is_folder(under(tree, n)))
        copy.codex_folders = [*map(os.fsdecode, real_folders)]
        added += linked
    placed = [*done.copied, *copy.large]
    for path in outputs:
        if is_folder(under(tree, path).parent) and not os.path.lexists(under(tree, path)):
            under(tree, path).mkdir()
            placed.append(path)
    folders = [p for p in placed if is_folder(under(tree, p)) and not p.endswith(b"__pycache__")]
    copy.writable = sorted(folders, key=partial(_distance, start))[:_MOST_WRITABLE]
    gitfiles = [path + b"/.git" for path in start.snapshot.submodules]
    scratch.placed.write_bytes(join([*placed, *inner, *stand_ins, *gitfiles]))
    return copy, stand_ins, added


def _distance(start: Start, path: bytes) -> tuple[bool, int]:
    """Put first what lies under or above the user's current folder, and then the shallowest."""
    parent = under(start.root, path).parent
    return not (holds(parent, start.cwd) or holds(start.cwd, parent)), path.count(b"/")


def _hold_places(
    root: Path, tree: Path, done: Sorted, mode: ScratchMode, can_edit: bool
) -> list[bytes]:
    """Give each large path a mount point or a link, or else name it as left out."""
    held: list[bytes] = []
    for path in sorted(done.large, key=lambda at: (bool(CACHES.search(at + b"/")), at.count(b"/"))):
        source, target = under(root, path), under(tree, path)
        # Linked, a build folder could be neither rebuilt nor trusted to hold the edited code.
        is_unfit = mode == "plain" and can_edit and source.is_dir()
        # A folder that a patch has added files to is the upper layer as it is.
        is_layer = mode == "mounted" and source.is_dir() and is_folder(target)
        is_blocked = (os.path.lexists(target) and not is_layer) or not can_be_folder(target.parent)
        if is_unfit or is_blocked or len(held) == _MOST_LARGE:
            done.left_out[path] = "ignored"
            continue
        target.parent.mkdir(parents=True, exist_ok=True)
        if mode == "plain":
            target.symlink_to(source)
        elif source.is_dir():
            target.mkdir(exist_ok=True)
        else:
            target.touch()
        held.append(path)
    return held


def _ignore_files(start: Start, large: list[bytes]) -> list[bytes]:
    """List the rules by which a large folder ignores itself. Capture sees only its upper layer."""
    rules = (path for path in start.snapshot.ignored if path.endswith(b"/.gitignore"))
    return [*filter(is_within(large), rules)]


def _copy_inner_output(start: Start, tree: Path, large: list[bytes]) -> list[bytes]:
    """Copy the hidden build output at the top of each large folder into its upper layer.

    An overlay cannot rename a folder of the user's, as a tool does to replace its cache.
    """
    inner = (
        b"%s/%s" % (path, os.fsencode(entry.name))
        for path in large
        for entry in under(start.root, path).glob(".*")
    )
    wanted = [p for p in inner if is_folder(under(start.root, p)) and is_output(start.root, p)]
    copied = copy_small(start.root, tree, wanted, start.withheld, with_output=True).copied
    for path in copied:
        with contextlib.suppress(OSError):  # Then this file system holds no overlay either.
            os.setxattr(under(tree, path), "user.overlay.opaque", b"y")
    return copied


def _replace_link(start: Start, tree: Path, name: bytes) -> bool:
    """Put a read-only folder in the place of a link that would stop Codex's sandbox."""
    link = under(tree, name)
    if not link.is_symlink():
        return False
    target = real(link)
    if not holds(tree, target):
        target = real(under(start.root, name))
    remove(link)
    link.mkdir()
    # Anything more could be any file of the user's, since a clone decides where its links point.
    with contextlib.suppress(OSError):
        if is_folder(target / "skills"):
            copy_small(target, link, [b"skills"], start.withheld)
    return True
