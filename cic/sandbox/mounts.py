"""How the hidden paths are kept from commands.

On Linux, Codex hides a path by mounting over it. The kernel drops that mount when the file is
replaced by rename, as editors and Claude Code do, and a running command can then read it. So a
folder that holds a hidden file is rebuilt from its other entries, and so is each folder above it,
because nothing can be made readable inside a denial.
"""

import contextlib
import functools
import os
import re
import stat
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from os.path import basename, dirname, islink, realpath
from pathlib import Path

from cic.codex.environment import codex_home
from cic.codex.pins import Mounts
from cic.sandbox.denials import outermost

# What Codex mounts whole, as `:minimal`. Of the links in `/`, it keeps only these.
_SYSTEM = ("/bin/", "/sbin/", "/usr/", "/etc/", "/lib/", "/lib64/", "/nix/store/", "/dev/")
# Each entry is a mount, made anew for every command.
_MOST_IN_A_FOLDER = 150
_MOST_IN_ALL = 300
# Codex takes these for a glob, or cannot pass them on.
_UNNAMEABLE = re.compile("[*?\\[\\]\x00-\x1f\ud800-\udfff]").search
# A command fails to start if a file vanishes just as it is being mounted, or mounted over.
_LOCK = re.compile(r"(?i)\..*\.(lock|sw[a-p]|tmp|new)\b").match
_FLEETING = re.compile(r"^\.tmp.|-(shm|journal)$").search


def plan_mounts(
    hidden: Sequence[Path], *, own: Sequence[Path], needed: Sequence[Path], workspace: Path | None
) -> Mounts:
    """Hide the user's `hidden` paths and our `own`, which are never replaced.

    Commands run in `workspace`, if in any folder of the user's. They cannot do without `needed`.
    """
    plan = _Plan([*map(str, (*hidden, *own))], [*map(str, needed)], workspace)
    if sys.platform == "linux" and not _would_lose_home():
        folders = {dirname(path) for path in hidden if not os.path.isdir(path)}
        # The workspace's last: its secrets are replaced by hand, the others at any moment.
        for folder in sorted(folders, key=lambda at: (plan.is_in_workspace(at), at.count("/"), at)):
            plan.rebuild(folder)
    lasting = [path for path in hidden if not plan.is_fleeting(path)]
    return Mounts(plan.readable(), outermost(filter(plan.needs_denial, (*lasting, *own))), lasting)


def command_variables(mounts: Mounts, path: str) -> dict[str, str]:
    """What makes tools work among rebuilt folders, given the value of PATH."""
    if not mounts.readable:
        return {}
    # From a link that is mounted as a folder, `..` leads elsewhere.
    folders = (realpath(at) if os.path.isabs(at) else at for at in path.split(os.pathsep))
    # Git would stop at the first mount as it looks for the repository.
    return {"PATH": os.pathsep.join(folders), "GIT_DISCOVERY_ACROSS_FILESYSTEM": "1"}


def _would_lose_home() -> bool:
    """Where /home is a link, every toolchain's path would lead nowhere."""
    top = "".join(Path(os.path.expanduser("~")).parts[:2])
    return islink(top)


def _lineage(paths: Iterable[str]) -> set[str]:
    """These paths and every folder above them."""
    found: set[str] = set()
    pending = list(paths)
    for path in pending:
        if path not in found:
            found.add(path)
            pending.append(dirname(path))
    return found


class _Plan:
    """Paths are text here: on a crowded home folder, pathlib takes three times as long."""

    def __init__(self, hidden: list[str], needed: list[str], workspace: Path | None) -> None:
        self._hidden = set(hidden)
        self._above_hidden = _lineage(map(dirname, hidden))
        self._needed = _lineage([*needed, *map(realpath, needed)])
        self._musts = defaultdict[str, set[str]](set)
        for path in (self._needed | self._above_hidden) - self._hidden - {"/"}:
            self._musts[dirname(path)].add(path)
        self._home, self._codex_home = realpath(os.path.expanduser("~")), str(codex_home())
        self._personal = _lineage([self._home, self._codex_home])
        # Around a home folder, safety comes before an exact likeness.
        self._workspace = workspace if str(workspace) not in self._personal else None
        # Another codex may have added a file since the hidden ones were listed.
        self._musts_only = {self._codex_home} - {str(workspace)}
        self._rebuilt: set[str] = set()
        self._choose = functools.cache(self._survey)

    def is_in_workspace(self, path: str) -> bool:
        return bool(self._workspace) and f"{path}/".startswith(f"{self._workspace}/")

    def is_fleeting(self, path: Path) -> bool:
        return dirname(path) == self._codex_home and bool(_FLEETING(path.name))

    def needs_denial(self, path: Path) -> bool:
        folder = dirname(path)
        # In the workspace, a secret that seemed absent would mislead the model.
        return folder not in self._rebuilt or self.is_in_workspace(folder)

    def rebuild(self, folder: str) -> None:
        """Add `folder` and those above it, unless commands would miss something of theirs."""
        if f"{folder}/".startswith(_SYSTEM) or _UNNAMEABLE(folder):
            return
        added = _lineage([folder]) - self._rebuilt
        for at in added:
            entries, is_complete = self._choose(at)
            if any(map(_UNNAMEABLE, entries)) or not (is_complete or at in self._personal):
                return
        count = sum(len(self._choose(at)[0]) for at in self._rebuilt | added)
        if folder in self._personal or count <= _MOST_IN_ALL:
            self._rebuilt |= added

    def _survey(self, folder: str) -> tuple[list[str], bool]:
        """The entries to mount, and whether they are all that commands would otherwise see."""
        musts = self._musts[folder]  # Present or not: Codex makes some only when it starts.
        if folder in self._musts_only:
            return sorted(musts), True
        try:
            listed = {os.path.join(folder, name) for name in os.listdir(folder)}
            # What lies in a shared temp folder is other programs', and comes and goes.
            is_shared = os.stat(folder).st_mode & stat.S_ISVTX
        except OSError:
            return sorted(musts), False
        if is_shared:
            return sorted(musts), False
        if self.is_in_workspace(folder):
            # Git would report a link as changed, since it is mounted as what it points to.
            is_exact = len(listed) <= _MOST_IN_A_FOLDER and not any(map(islink, listed))
            return sorted(listed - self._hidden), is_exact
        ranked = sorted(filter(_is_worth_a_mount, listed - self._hidden - musts), key=_importance)
        kept = [path for path in ranked[:_MOST_IN_A_FOLDER] if not _UNNAMEABLE(path)]
        return sorted({*musts, *kept}), kept == ranked

    def readable(self) -> list[str]:
        found = list(self._entries("/", "/")) if self._rebuilt else []
        direct = [path for path in found if dirname(path) in self._rebuilt]
        linked = [p for p in found if dirname(p) not in self._rebuilt and not _UNNAMEABLE(p)]
        linked.sort(key=lambda path: path not in self._needed)
        return direct + linked[:_MOST_IN_ALL]

    def _entries(self, folder: str, seen_at: str) -> Iterator[str]:
        for entry in self._choose(folder)[0]:
            name = os.path.join(seen_at, basename(entry))
            target = realpath(entry) if islink(entry) else entry
            is_hidden = target != entry and not self._hidden.isdisjoint(_lineage([target]))
            if is_hidden or f"{entry}/".startswith(_SYSTEM):
                continue
            # Mounted whole through a link, a folder would lack its denials.
            if target not in (self._rebuilt if target == name else self._above_hidden):
                yield name
            elif target == entry or (seen_at == folder and self._is_worth_following(entry, target)):
                yield from self._entries(target, name)

    def _is_worth_following(self, link: str, target: str) -> bool:
        above = _lineage([link])
        return (link in self._needed or self._home in above) and target not in above


def _importance(path: str) -> tuple[bool, bool, str]:
    """Folders before files, and toolchains and their settings before the rest."""
    return not os.path.isdir(path), not basename(path).startswith("."), path


def _is_worth_a_mount(path: str) -> bool:
    if _LOCK(basename(path)) or (dirname(path) == "/" and (islink(path) or os.path.isfile(path))):
        return False
    with contextlib.suppress(OSError), os.scandir(path) as entries:
        return any(entries)
    return os.path.isfile(path) or os.path.isdir(path)
