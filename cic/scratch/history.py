"""What Codex did with git in its copy: where it moved HEAD, and the work it left elsewhere.

Its git directory is untrusted input. Git is never run in it, no link in it is followed, and its
config and alternates are not read.
"""

import contextlib
import logging
import os
import re
import shutil
import stat
import tempfile
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from cic.base.paths import shown
from cic.base.tasks import in_thread
from cic.contract.common import Model
from cic.contract.errors import Failure
from cic.git import index
from cic.git.files import is_file, is_folder
from cic.git.shadow import Shadow, quoted
from cic.git.snapshot import MAX_UNTRACKED_BYTES
from cic.scratch.checkout import Scratch

log = logging.getLogger(__name__)

_OID = rb"[0-9a-f]{40}(?:[0-9a-f]{24})?"
_LOG_ENTRY = re.compile(rb"(?m)^(%s) (%s) [^\t\n]*\t?(.*)" % (_OID, _OID))
_PACKED = re.compile(rb"(?m)^(%s) (refs/(?:heads/.+|stash))$" % _OID)
_OBJECT_FILE = re.compile(r"[0-9a-f]{2}/[0-9a-f]{38,62}|pack/pack-[0-9a-f]+\.(pack|idx)")
_MOST_BYTES = 64 * 2**20
_MOST_COMMITS = 10_000
_MOST_SAVED = 50


class SideWork(Model):
    """Changes that Codex left outside its working tree, as two tree ids."""

    kind: Literal["stash", "branch", "conflict"]
    name: str
    before: str
    after: str


@dataclass
class History:
    # The commit of the user's that Codex moved to and worked on, if it is not the starting one.
    moved_to: str | None = None
    has_checked_out: bool = False
    side_work: list[SideWork] = field(default_factory=list)
    # Stashes, branches and files of theirs that could not be saved, each with its reason.
    unsaved: dict[str, str] = field(default_factory=dict)


@dataclass
class _Refs:
    head: str | None
    has_head: bool
    branches: dict[str, str]
    stashes: list[str]  # Newest first.
    moves: list[tuple[str, str, bytes]]  # HEAD's reflog: from, to and why.


async def read_history(
    scratch: Scratch, shadow: Shadow, start: str, recreated: Collection[str]
) -> History:
    """Read what happened since the commit `start`, and copy side work's objects into `shadow`.

    `recreated` are the commits that cic made of an earlier job's side work.
    """
    refs = await in_thread(_read_refs, scratch.git_dir)
    if refs.head == start and not (refs.moves or refs.stashes or recreated):
        loose = await in_thread(lambda: [*_files(scratch.git_dir / "refs/heads")])
        if len(loose) == 1:
            return History()
    with tempfile.TemporaryDirectory(dir=shadow.path) as name:
        await in_thread(_link_objects, scratch.git_dir / "objects", Path(name), shadow.objects)
        return await _Reader(shadow, Path(name), refs, start, recreated).read()


class _Reader:
    def __init__(
        self, shadow: Shadow, objects: Path, refs: _Refs, start: str, recreated: Collection[str]
    ) -> None:
        self._shadow, self._objects, self._refs = shadow, objects, refs
        self._git = shadow.git.with_env(GIT_OBJECT_DIRECTORY=objects)
        self._start, self._recreated = start, set(recreated)
        # For each commit, the user's commit whose files Codex began it from.
        self._bases: dict[str, str | None] = dict.fromkeys([start, *recreated], start)

    async def read(self) -> History:
        refs, history = self._refs, History()
        for old, new, why in refs.moves:
            history.has_checked_out |= old != new and why.startswith(b"checkout:")
            # A commit, amend, merge or rebase goes on from the files that were there.
            if old in self._bases and not why.startswith((b"checkout:", b"reset:")):
                self._bases.setdefault(new, self._bases[old])
            elif int(new, 16):
                await self._base_of(new)
        base = await self._base_of(refs.head) if refs.head else None
        if refs.has_head and base != self._start:
            history.moved_to = base or await index.edited_tree(self._shadow.git, None, [])
        tips = {f"stash@{{{number}}}": oid for number, oid in enumerate(refs.stashes)}
        stashes = set(tips)
        tips |= refs.branches
        for old, _, why in refs.moves:
            if why.startswith(b"checkout: moving from %s " % old.encode()):
                tips |= {} if old in tips.values() else {f"detached-{old[:8]}": old}
        own = await self._made_by_codex(tips.values())
        for number, name in enumerate(name for name, oid in tips.items() if oid in own):
            kind: Literal["stash", "branch"] = "stash" if name in stashes else "branch"
            try:
                if number >= _MOST_SAVED:
                    history.unsaved[name] = kind
                elif span := await (self._stash if kind == "stash" else self._branch)(tips[name]):
                    before, after = await self._copy(*await self._less_large(name, *span, history))
                    history.side_work += [
                        SideWork(kind=kind, name=name, before=before, after=after)
                    ]
            except Failure as failure:
                if failure.error.code == "store_unavailable":
                    raise
                log.warning("cannot read Codex's %s: %s", name, failure)
                history.unsaved[name] = kind
        return history

    async def _made_by_codex(self, commits: Collection[str]) -> set[str]:
        """No commit of Codex's is ever copied into the shadow, so one found there is the user's."""
        return set(commits) - (await index.present(self._shadow.git, commits) - self._recreated)

    async def _base_of(self, commit: str) -> str | None:
        if commit not in self._bases:
            walk = ("rev-list", "--first-parent", f"-{_MOST_COMMITS}", commit, "--")
            line = (await self._git.attempt(*walk)).stdout.decode().split()
            own = await self._made_by_codex(line)
            known = (self._bases.get(c, c) for c in line if c in self._bases or c not in own)
            # With its objects gone, nothing says that Codex left the starting commit.
            self._bases[commit] = next(known, None) if line else self._start
        return self._bases[commit]

    async def _tree(self, revision: str) -> str:
        return await self._git.line("rev-parse", "--verify", f"{revision}^{{tree}}")

    async def _stash(self, commit: str) -> tuple[str, str]:
        after = await self._tree(commit)
        if not (await self._git.attempt("rev-parse", "--verify", f"{commit}^3")).returncode:
            untracked = await index.tree_files(self._git, f"{commit}^3")
            after = await index.edited_tree(self._git, after, [*untracked.values()])
        return await self._tree(f"{commit}^"), after

    async def _branch(self, tip: str) -> tuple[str, str] | None:
        """Give the trees around the commits that HEAD lacks, if there are any."""
        fork = await self._base_of(tip)
        if head := self._refs.head:
            shared = (await self._git.attempt("merge-base", tip, head)).stdout.decode().strip()
            if shared == tip:
                return None
            if shared and await self._made_by_codex([shared]):
                fork = shared
        before = await self._tree(fork) if fork else await index.edited_tree(self._git, None, [])
        return before, await self._tree(tip)

    async def _less_large(
        self, name: str, before: str, after: str, history: History
    ) -> tuple[str, str]:
        """Leave out, and name, each file that is too large for a patch or whose object is gone."""
        changes = [c for c in await index.tree_changes(self._git, before, after) if c.new.or_none()]
        request = b"".join(change.new.oid + b"\n" for change in changes)
        rows = await self._git("cat-file", "--batch-check=%(objectsize)", stdin=request)
        dropped = []
        for change, size in zip(changes, rows.splitlines(), strict=True):
            if not size.isdigit() or int(size) > MAX_UNTRACKED_BYTES:
                reason = "too_large" if size.isdigit() else "not_representable"
                history.unsaved[f"{name}:{shown(change.path)}"] = reason
                dropped.append(change.old)
        return before, await index.edited_tree(self._git, after, dropped)

    async def _copy(self, *trees: str) -> tuple[str, ...]:
        """Copy trees into the shadow. Unpacking hashes each object anew, so none is forged."""
        listed = await self._git.line(
            "rev-list", "--objects", "--no-object-names", "--missing=allow-any", *trees
        )
        new = set(listed.split()) - await index.present(self._shadow.git, listed.split())
        if request := "".join(f"{oid}\n" for oid in new).encode():
            pack = await self._git("pack-objects", "-q", "--window=0", "--stdout", stdin=request)
            await self._shadow.git("unpack-objects", "-q", stdin=pack)
        # Through an index, which refuses paths such as `..` and `.git`.
        for tree in trees:
            await self._shadow.git.with_env(GIT_INDEX_FILE=self._objects / "index")(
                "read-tree", tree
            )
        return trees


def _read(path: Path) -> bytes:
    with contextlib.suppress(OSError):
        if is_file(path) and not path.is_symlink():
            with path.open("rb") as file:
                return file.read(_MOST_BYTES)
    return b""


def _files(top: Path) -> Iterator[Path]:
    """Yield the regular files below `top`."""
    folders = [top] if is_folder(top) else []
    for folder in folders:
        with contextlib.suppress(OSError):
            for path in folder.iterdir():
                mode = path.lstat().st_mode
                if stat.S_ISREG(mode):
                    yield path
                folders += [path] if stat.S_ISDIR(mode) else []


def _read_refs(git_dir: Path) -> _Refs:
    refs = {name: oid for oid, name in _PACKED.findall(_read(git_dir / "packed-refs"))}
    for path in (*_files(git_dir / "refs/heads"), git_dir / "refs/stash"):
        if found := re.match(_OID, _read(path)):
            refs[os.fsencode(path.relative_to(git_dir))] = found[0]
    head = _read(git_dir / "HEAD").strip()
    is_detached = bool(re.fullmatch(_OID, head))
    tip = head if is_detached else refs.get(head.removeprefix(b"ref: "))
    stashes = [new for _, new, _ in _LOG_ENTRY.findall(_read(git_dir / "logs/refs/stash"))]
    if newest := refs.pop(b"refs/stash", None):
        stashes.append(newest)
    moves = _LOG_ENTRY.findall(_read(git_dir / "logs/HEAD"))
    return _Refs(
        head=tip.decode() if tip else None,
        has_head=is_detached or head.startswith(b"ref: "),
        branches={shown(n.removeprefix(b"refs/heads/")): oid.decode() for n, oid in refs.items()},
        stashes=[oid.decode() for oid in dict.fromkeys(reversed(stashes))],
        moves=[(old.decode(), new.decode(), why) for old, new, why in moves],
    )


def _link_objects(source: Path, target: Path, borrowed: Path) -> None:
    """Make an object folder of Codex's object files alone, which borrows from the job's."""
    (target / "info").mkdir()
    (target / "info/alternates").write_bytes(os.fsencode(f"{quoted(str(borrowed))}\n"))
    for path in _files(source):
        if _OBJECT_FILE.fullmatch(name := str(path.relative_to(source))):
            (target / name).parent.mkdir(exist_ok=True)
            try:
                os.link(path, target / name, follow_symlinks=False)
            except OSError:
                with contextlib.suppress(PermissionError):
                    shutil.copyfile(path, target / name)
