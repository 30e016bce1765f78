"""Finds a project's installed dependencies, and lends them to a scratch tree in `plain` mode.

Each folder is rebuilt as a few real folders full of links into the user's copy, which the
sandbox cannot write. Whatever pointed at the user's source is made to point at the scratch
tree, or the tests would pass on the unedited code. That takes a real copy of some Node packages.
"""

import contextlib
import os
import re
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from cic.base.files import read_or_empty
from cic.base.paths import enclosing, is_within, relocate, under
from cic.git.files import can_be_folder
from cic.git.snapshot import Snapshot
from cic.scratch.node_packages import workspace_dependents
from cic.scratch.secret_search import is_secret

_USUAL = ("node_modules", ".venv", "venv", "vendor")
# Folders, relative to the lent one, whose own entries can point back at the source.
_OPENED = re.compile(r"\.bin|@[^/]+|bin|lib(64)?(/[^/]+(/site-packages)?)?|composer")
_POINTERS = re.compile(r"bin/.*|.*\.(pth|egg-link)|.*/_[^/]*editable[^/]*\.py|\.bin/.*")
_PRIVATE_CACHES = re.compile(r"\.(cache|te?mp|vite.*|lock)|.*/__pycache__")
_LARGEST_POINTER = 2**20


def find_dependencies(root: Path, snapshot: Snapshot, more: Sequence[str]) -> list[bytes]:
    """Ignored folders with a usual name or a name in `more`, and the paths in `more`."""
    extra = [os.fsencode(os.path.normpath(name)) for name in more]
    names = {*map(os.fsencode, _USUAL), *extra}
    unlisted = [path for path, reason in snapshot.left_out.items() if reason == "dependencies"]
    outside = [path.rstrip(b"/") for path in snapshot.ignored + unlisted]
    found = {
        path
        for path in outside
        if os.path.basename(path) in names or os.path.isfile(under(root, path) / "pyvenv.cfg")
    }
    found |= set(filter(is_within(outside), extra))
    found = {path for path in found if os.path.exists(under(root, path))}
    return sorted(path for path in found if enclosing(path, found) == path)


def lend(root: Path, tree: Path, dependencies: Sequence[bytes]) -> list[bytes]:
    """Link each of the user's `dependencies` into `tree`, and list those whose place was free."""
    # Outermost first: pnpm links a workspace package's needs into the root's folder.
    sources = {p: under(root, p).resolve() for p in sorted(dependencies, key=_depth)}
    modules = [sources[path] for path in sources if os.path.basename(path) == b"node_modules"]
    copied = workspace_dependents(root, modules)
    lent = []
    for path, source in sources.items():
        target = under(tree, path)
        # A follow-up's earlier edits may have put anything there, a link included.
        if os.path.lexists(target) or not can_be_folder(target.parent):
            continue
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.is_dir():
            _Loan(root, tree, source, target, copied).rebuild("")
        else:
            target.symlink_to(source)
        lent.append(path)
    return lent


def _depth(path: bytes) -> int:
    return path.count(b"/")


class _Loan:
    def __init__(
        self, root: Path, tree: Path, source: Path, target: Path, copied: set[str]
    ) -> None:
        self._root, self._tree, self._source, self._target = root, tree, source, target
        self._copied, self._holders = copied, {os.path.dirname(path) for path in copied}

    def rebuild(self, folder: str, *, as_copy: bool = False) -> None:
        (self._target / folder).mkdir()
        with contextlib.suppress(PermissionError), os.scandir(self._source / folder) as entries:
            for entry in entries:
                name = os.path.join(folder, entry.name)
                target = f"{self._target}/{name}"
                if _PRIVATE_CACHES.fullmatch(name):
                    continue
                if is_secret(f"{self._source.name}/{name}"):
                    continue
                if entry.is_symlink():
                    os.symlink(self._redirect(entry.path), target)
                elif entry.is_dir() and (as_copy or entry.path in self._copied):
                    self.rebuild(name, as_copy=True)
                elif entry.is_dir() and (_OPENED.fullmatch(name) or entry.path in self._holders):
                    self.rebuild(name)
                elif as_copy and entry.is_file() and os.access(entry, os.R_OK):
                    shutil.copy(entry, target)
                elif not (entry.is_file() and self._copy_pointer(entry, name)):
                    os.symlink(entry.path, target)

    def _redirect(self, link: str) -> Path:
        aim = Path(os.path.normpath(os.path.join(os.path.dirname(link), os.readlink(link))))
        if aim.is_relative_to(self._source):
            return self._target / aim.relative_to(self._source)
        if aim.is_relative_to(self._root):
            twin = self._tree / aim.relative_to(self._root)
            return twin if twin.exists() else aim
        return aim

    def _copy_pointer(self, entry: os.DirEntry[str], name: str) -> bool:
        """Copy a small file that may name the user's tree, naming the scratch tree instead."""
        is_pointer = _POINTERS.fullmatch(name) or name in ("pyvenv.cfg", ".gitignore")
        # PHP resolves links before it derives the project's folder from its autoloader's.
        is_loader = name.startswith("composer/") or name == "autoload.php"
        if not (is_loader or (is_pointer and entry.stat().st_size <= _LARGEST_POINTER)):
            return False
        content = read_or_empty(Path(entry.path))
        if b"\0" in content:
            return False
        text = os.fsdecode(content)
        if name != "pyvenv.cfg":  # Its `home` is the interpreter, which is not lent.
            moves = {self._source: self._target, self._root: self._tree}
            text = _with_safe_shebang(relocate(text, moves), self._tree)
        target = self._target / name
        target.write_bytes(os.fsencode(text))
        target.chmod(entry.stat().st_mode)
        return True


def _with_safe_shebang(script: str, tree: Path) -> str:
    """A `#!` line breaks on a long path or a space; this form is both sh and Python."""
    first, _, rest = script.partition("\n")
    if not (first.startswith(f"#!{tree}") and re.search(r"/python[\d.]*$", first)):
        return script
    return f"#!/bin/sh\n'''exec' {shlex.quote(first[2:])} \"$0\" \"$@\"\n' '''\n{rest}"
