"""How the hidden paths are kept from commands.

On Linux, Codex hides a path by mounting over it. The kernel drops that mount when the file is
replaced by rename, as editors and Claude Code do, and a running command can then read it. So a
folder that holds a hidden file is rebuilt from its other entries, and so is each folder above it,
because nothing can be made readable inside a denial.
"""

import contextlib
import os
import re
import stat
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from cic.codex.denials import outermost
from cic.codex.environment import codex_home

# What Codex's `:minimal` mounts whole. Of the links in `/`, it keeps only these.
_SYSTEM = ("/bin", "/sbin", "/usr", "/etc", "/lib", "/lib64", "/nix/store", "/run/current-system")
_WHOLE = (*(f"{folder}/" for folder in _SYSTEM), "/dev/")
# Each entry is a mount, made anew for every command.
_MOST_IN_A_FOLDER = 150
_MOST_IN_ALL = 300
# A command fails to start if a file vanishes just as it is being mounted over.
_FLEETING = re.compile(r"^\.tmp.|-(shm|journal)$")


@dataclass(frozen=True)
class Mounts:
    # With none named, the whole disk.
    readable: Sequence[Path] = ()
    denied: Sequence[Path] = ()


def plan_mounts(
    hidden: Sequence[Path], *, own: Sequence[Path], needed: Sequence[Path], workspace: Path | None
) -> Mounts:
    """Hide the user's `hidden` paths and our `own`, which are never replaced.

    Commands run in `workspace`, if in any folder of the user's. They cannot do without `needed`.
    """
    plan = _Plan([*hidden, *own], needed, workspace)
    if sys.platform == "linux" and not any(map(_starts_with_lost_link, needed)):
        # The workspace's last: its secrets are replaced by hand, the others at any moment.
        for file in sorted(hidden, key=lambda path: (plan.is_in_workspace(path), len(path.parts))):
            if file.parent not in plan.rebuilt and not file.is_dir():
                plan.rebuild(file.parent)
    denied = [
        path
        for path in outermost([*hidden, *own])
        # A secret that seemed absent would mislead the model.
        if path.parent not in plan.rebuilt or plan.is_in_workspace(path)
    ]
    return Mounts(plan.readable(), [path for path in denied if not _FLEETING.search(path.name)])


def _starts_with_lost_link(path: Path) -> bool:
    top = Path(*path.parts[:2])
    return str(top) not in _SYSTEM and top.is_symlink()


class _Plan:
    def __init__(
        self, hidden: Sequence[Path], needed: Sequence[Path], workspace: Path | None
    ) -> None:
        self._hidden = set(hidden)
        self._above_hidden = {folder for path in hidden for folder in path.parents}
        ends = {*needed, *(Path(os.path.realpath(path)) for path in needed)}
        self._needed = {at for path in ends for at in (path, *path.parents)}
        self._home = Path(os.path.realpath(os.path.expanduser("~")))
        homes = (self._home, codex_home())
        self._personal = {at for home in homes for at in (home, *home.parents)}
        # Around a home folder, safety comes before an exact likeness.
        self._workspace = None if workspace in self._personal else workspace
        self.rebuilt: dict[Path, list[Path]] = {}

    def is_in_workspace(self, path: Path) -> bool:
        return bool(self._workspace and path.is_relative_to(self._workspace))

    def rebuild(self, folder: Path) -> None:
        """Add `folder` and those above it, unless commands would miss something of theirs."""
        if f"{folder}/".startswith(_WHOLE):
            return
        added = {}
        for at in (at for at in (folder, *folder.parents) if at not in self.rebuilt):
            added[at], is_complete = self._choose(at)
            is_nameable = all(map(_is_nameable, (at, *added[at])))
            if not (is_nameable and (is_complete or at in self._personal)):
                return
        count = sum(map(len, (self.rebuilt | added).values()))
        if folder in self._personal or count <= _MOST_IN_ALL:
            self.rebuilt |= added

    def _choose(self, folder: Path) -> tuple[list[Path], bool]:
        """The entries to mount, and whether they are all that commands would otherwise see."""
        # Codex makes some of what is needed only when it starts.
        needed = {path for path in self._needed if path.parent == folder != path}
        needed |= {path for path in self._above_hidden if path.parent == folder != path}
        needed -= self._hidden
        try:
            others = set(folder.iterdir()) - self._hidden - needed
            # What lies in a shared temp folder is other programs', and comes and goes.
            is_shared = folder.stat().st_mode & stat.S_ISVTX
        except OSError:
            return sorted(needed), False
        if is_shared:
            return sorted(needed), False
        if self.is_in_workspace(folder):
            # Git would report a link as changed, since it is mounted as what it points to.
            is_exact = len(others) <= _MOST_IN_A_FOLDER and not any(map(os.path.islink, others))
            return sorted(needed | others), is_exact
        ranked = sorted(filter(_is_worth_a_mount, others), key=_importance)
        kept = list(filter(_is_nameable, ranked[:_MOST_IN_A_FOLDER]))
        return sorted({*needed, *kept}), kept == ranked

    def readable(self) -> list[Path]:
        found = list(self._entries(Path("/"), Path("/"))) if self.rebuilt else []
        direct = [path for path in found if path.parent in self.rebuilt]
        linked = [p for p in found if p.parent not in self.rebuilt and _is_nameable(p)]
        return direct + linked[:_MOST_IN_A_FOLDER]

    def _entries(self, folder: Path, seen_at: Path) -> Iterator[Path]:
        for entry in self.rebuilt.get(folder) or self._choose(folder)[0]:
            target, name = Path(os.path.realpath(entry)), seen_at / entry.name
            is_hidden = not self._hidden.isdisjoint((target, *target.parents))
            if is_hidden or f"{entry}/".startswith(_WHOLE):
                continue
            # Mounted whole through a link, a folder would lack its denials.
            if target not in (self.rebuilt if target == name else self._above_hidden):
                yield name
            elif target == entry or (seen_at == folder and self._is_worth_following(entry, target)):
                yield from self._entries(target, name)

    def _is_worth_following(self, link: Path, target: Path) -> bool:
        is_wanted = link in self._needed or link.is_relative_to(self._home)
        return is_wanted and not link.is_relative_to(target)


def _is_nameable(path: Path) -> bool:
    """Codex takes some characters for a glob, and cannot pass others on."""
    return not re.search("[*?\\[\\]\x00-\x1f\ud800-\udfff]", str(path))


def _importance(path: Path) -> tuple[bool, bool, Path]:
    """Toolchains and their settings first, then folders."""
    return not path.name.startswith("."), not os.path.isdir(path), path


def _is_worth_a_mount(path: Path) -> bool:
    if len(path.parts) == 2 and path.is_symlink():
        return False
    with contextlib.suppress(OSError), os.scandir(path) as entries:
        return any(entries)
    return os.path.isfile(path) or os.path.isdir(path)
