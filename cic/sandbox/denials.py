"""The paths that Codex's commands cannot read."""

import contextlib
import glob
import os
import stat
import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from cic.base.paths import expand, shown
from cic.codex.config_files import user_config
from cic.codex.environment import FOR_COMMANDS, codex_home
from cic.config import variable
from cic.contract.errors import Failure
from cic.secrets.files import HOME_STORES

# Each denial is one mount, made anew for every command, and they share one 128 KiB argument.
_CROWDED_FOLDER = 50
_MOST_BYTES = 100_000

# What commands need in CODEX_HOME. With bubblewrap before 0.9 each starts from a link in tmp.
_MADE_AT_START = ("tmp", "skills")
_CODEX_TOOLS = (*_MADE_AT_START, "packages", "bin")
# Named even while absent, because a run makes them.
_CODEX_RECORDS = ("auth.json", "history.jsonl", "sessions", "archived_sessions", "log")


def denied_paths(
    *, secrets: Sequence[Path], root: Path | None, program: str, deny_read: Sequence[str]
) -> list[Path]:
    """What to hide from a run in the user's folder `root`, or in none."""
    needed = [Path(program).resolve(), *filter(None, [root])]
    stores = [part for store in _existing(_home_stores()) for part in _around(store, needed)]
    present = _existing([*stores, *expand(deny_read, root), *_thinned(secrets, root)])
    denied = outermost([*present, *_codex_files(needed)])
    _refuse_impossible(denied, root)
    return denied


def needed_paths(program: str, env: Mapping[str, str]) -> list[Path]:
    """Codex's tools, the toolchains that variables name, and the Python that the selftest runs."""
    values = (part for name in FOR_COMMANDS for part in env.get(name, "").split(os.pathsep))
    named = filter(os.path.isabs, (program, sys.executable, *values))
    home = codex_home()
    paths = [*map(Path, named), *(home / name for name in _CODEX_TOOLS)]
    return [*filter(os.path.exists, paths), *(home / name for name in _MADE_AT_START)]


def outermost(paths: Iterable[Path]) -> list[Path]:
    """The sandbox fails to start on a denial inside another."""
    kept: list[Path] = []
    for path in sorted(paths, key=lambda path: path.parts):
        if not kept or path.parts[: len(kept[-1].parts)] != kept[-1].parts:
            kept.append(path)
    return kept


def _home_stores() -> list[str]:
    home = os.path.expanduser("~")
    stores = [f"{home}/{name}" for name in HOME_STORES]
    for usual, setting in (
        (".config/", "XDG_CONFIG_HOME"),
        (".local/share/", "XDG_DATA_HOME"),
        (".cargo/", "CARGO_HOME"),
        (".claude/", "CLAUDE_CONFIG_DIR"),
    ):
        if moved := os.environ.get(setting):
            names = [name.removeprefix(usual) for name in HOME_STORES if name.startswith(usual)]
            names += [".claude.json"] if usual == ".claude/" else []
            stores += [f"{moved}/{name}" for name in names]
    return [path for store in filter(os.path.exists, stores) for path in (store, *_kin(store))]


def _kin(store: str) -> list[str]:
    """A file's backups and drafts, or a folder's links, as dotfile managers make them."""
    if not os.path.isdir(store):
        return glob.glob(f"{glob.escape(store)}[.~]*")
    with contextlib.suppress(OSError), os.scandir(store) as entries:
        return [entry.path for entry in entries if entry.is_symlink()]
    return []


def _codex_files(needed: Sequence[Path]) -> set[Path]:
    """Codex's login, config and history."""
    found: set[Path] = set()
    for home in {codex_home(), *_existing([os.path.expanduser("~/.codex")])}:
        tools = [_followed(home / name) for name in _CODEX_TOOLS]
        entries = [] if home in needed else _entries(home, [*needed, *tools])
        found |= {*entries, *(_followed(home / name) for name in _CODEX_RECORDS)}
        config = user_config(home)
        elsewhere = (config.get("sqlite_home"), os.environ.get("CODEX_SQLITE_HOME"))
        for folder in (
            home,
            *_existing(home / os.path.expanduser(str(at)) for at in elsewhere if at),
        ):
            # The journals exist only while some codex has the database open.
            databases = map(_followed, folder.glob("*.sqlite"))
            found |= {Path(f"{file}{end}") for file in databases for end in ("", "-wal", "-shm")}
    return found


def _existing(paths: Iterable[str | Path]) -> set[Path]:
    """Real paths only: the sandbox fails to start when told to hide a link."""
    return {Path(os.path.realpath(path)) for path in paths if _can_be_hidden(path)}


def _can_be_hidden(path: str | Path) -> bool:
    """People link a history to /dev/null. Password managers serve .env through a pipe."""
    with contextlib.suppress(OSError, ValueError):
        return stat.S_IFMT(os.stat(path).st_mode) in (stat.S_IFDIR, stat.S_IFREG, stat.S_IFIFO)
    return False


def _around(store: Path, needed: Sequence[Path]) -> list[Path]:
    """All of `store` but what is needed: nothing can be made readable inside a denial."""
    if store in needed:
        return []
    return _entries(store, needed) if _holds(store, needed) else [store]


def _entries(folder: Path, needed: Sequence[Path]) -> list[Path]:
    with contextlib.suppress(OSError):
        found = (_followed(entry) for entry in folder.iterdir())
        return [entry for entry in found if _can_be_hidden(entry) and not _holds(entry, needed)]
    return []


def _followed(entry: Path) -> Path:
    """The real path of an entry in a real folder."""
    return Path(os.path.realpath(entry)) if os.path.islink(entry) else entry


def _holds(folder: Path, paths: Sequence[Path]) -> bool:
    return any(path.parts[: len(folder.parts)] == folder.parts for path in paths)


def _thinned(secrets: Sequence[Path], root: Path | None) -> list[Path]:
    counts = Counter(path.parent for path in secrets)
    crowded = [folder for folder, count in counts.items() if count > _CROWDED_FOLDER]
    return [*secrets, *(folder for folder in crowded if folder != root)]


def _refuse_impossible(denied: Sequence[Path], root: Path | None) -> None:
    def refusal(message: str) -> Failure:
        return Failure("invalid_workspace_root", message, field="workspace_root")

    setting = variable("deny_read")
    for path in denied:
        if root and _holds(path, [root]):
            raise refusal(f"The workspace lies in {path}, which is hidden from Codex ({setting}).")
        if os.fsencode(path).decode(errors="replace") != str(path):
            name = shown(os.fsencode(path))
            raise refusal(f"Codex cannot hide {name}, whose path is not UTF-8: rename it.")
    if sum(len(os.fsencode(path)) + 12 for path in denied) > _MOST_BYTES:
        raise refusal(f"{len(denied)} files are too many to hide; name their folder in {setting}.")
