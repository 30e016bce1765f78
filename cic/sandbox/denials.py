"""What must stay hidden inside the folders that commands can read."""

import contextlib
import os
import re
import stat
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from cic.base.files import read_or_empty
from cic.base.paths import holds, home, outermost, real, shown
from cic.codex.config_files import user_config
from cic.codex.environment import codex_home
from cic.config import variable
from cic.contract.errors import Failure
from cic.scratch.withheld import CODEX_RECORDS, credential_stores

# Each denial is one mount, made anew for every command, and they share one 128 KiB argument.
_CROWDED_FOLDER = 50
_MOST_BYTES = 100_000

# What commands need in CODEX_HOME. With bubblewrap before 0.9 each starts from a link in tmp.
_CODEX_TOOLS = ("tmp", "skills", "packages", "bin")


def private_paths(needed: Sequence[Path]) -> list[Path]:
    """List the user's credential stores, and Codex's login, config and history."""
    return [*around(credential_stores(), needed), *_codex_files(needed)]


def around(paths: Iterable[Path], needed: Sequence[Path]) -> list[Path]:
    """Split each of `paths` into the parts that neither hold nor are anything `needed`.

    Nothing can be made readable inside a denial. On macOS, a denied folder also refuses `stat`
    to whatever lies in it.
    """
    kept, above = {*needed}, {parent for path in needed for parent in path.parents}
    parts, pending = [], list(paths)
    for path in pending:
        if path in above and path not in kept:
            pending += [entry for entry in _entries(path) if not os.path.islink(entry)]
        elif path not in kept and _can_be_hidden(path):
            parts.append(path)
    return parts


def _entries(folder: Path) -> list[Path]:
    with contextlib.suppress(OSError):
        return list(folder.iterdir())
    return []


def _can_be_hidden(path: Path) -> bool:
    """People link a history to /dev/null. Password managers serve .env through a pipe."""
    with contextlib.suppress(OSError, ValueError):
        return stat.S_IFMT(os.stat(path).st_mode) in (stat.S_IFDIR, stat.S_IFREG, stat.S_IFIFO)
    return False


def _codex_files(needed: Sequence[Path]) -> set[Path]:
    found: set[Path] = set()
    for folder in {codex_home(), *filter(os.path.isdir, [real(home() / ".codex")])}:
        tools = [real(folder / name) for name in _CODEX_TOOLS]
        entries = [] if folder in needed else [*map(real, _entries(folder))]
        # The records are named even while absent, because a run makes them.
        found |= {*around(entries, [*needed, *tools]), *(real(folder / n) for n in CODEX_RECORDS)}
        elsewhere = (user_config(folder).get("sqlite_home"), os.environ.get("CODEX_SQLITE_HOME"))
        for place in (folder, *(folder / os.path.expanduser(str(at)) for at in elsewhere if at)):
            # The journals exist only while some codex has the database open.
            databases = map(real, place.glob("*.sqlite"))
            found |= {Path(f"{file}{end}") for file in databases for end in ("", "-wal", "-shm")}
    return found


def host_sockets(kind: int | None = None) -> list[Path]:
    """List the unix sockets that this machine's programs have bound, of one kind or of all."""
    listing = os.fsdecode(read_or_empty(Path("/proc/net/unix")))
    rows = re.findall(r"(?m)^(?:\S+ +){4}(\S+) +\S+ +\S+ (/.*)$", listing)
    return [Path(path) for number, path in rows if kind in (None, int(number, 16))]


def refuse_if_hidden(root: Path, denied: Iterable[Path]) -> None:
    for path in denied:
        if holds(path, root):
            source = f"{variable('deny_read')}, or your Codex profile or policy"
            raise _refusal(f"The workspace lies in {path}, which is hidden from Codex ({source}).")


def as_denials(hidden: Sequence[Path], needed: Sequence[Path]) -> list[Path]:
    """Turn hidden paths into a list that Codex can enforce, or refuse the run."""
    counts = Counter(path.parent for path in hidden)
    crowded = [folder for folder, count in counts.items() if count > _CROWDED_FOLDER]
    whole = [folder for folder in crowded if not any(holds(folder, path) for path in needed)]
    # The sandbox fails to start on a denial inside another.
    denied = outermost([*hidden, *whole])
    for path in denied:
        if os.fsencode(path).decode(errors="replace") != str(path):
            name = shown(os.fsencode(path))
            raise _refusal(f"Codex cannot hide {name}, whose path is not UTF-8: rename it.")
    if sum(len(os.fsencode(path)) + 12 for path in denied) > _MOST_BYTES:
        setting = variable("deny_read")
        raise _refusal(f"{len(denied)} files are too many to hide; name their folder in {setting}.")
    return denied


def _refusal(message: str) -> Failure:
    return Failure("invalid_workspace_root", message, field="workspace_root")
