"""The paths that Codex must not be given: not to its commands, in a copy or in a prompt."""

import contextlib
import glob
import os
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path

from cic.base.paths import expand, holds, home, real
from cic.codex.environment import codex_home
from cic.codex.pins import GLOB_SYNTAX
from cic.codex.policy import policy_denials, profile_denials
from cic.config import Settings
from cic.project_file import read_project_file
from cic.secrets.files import HOME_STORES

# Where a variable moves a part of the home folder to.
MOVED_FOLDERS = {
    ".config": "XDG_CONFIG_HOME",
    ".cache": "XDG_CACHE_HOME",
    ".local/share": "XDG_DATA_HOME",
    ".cargo": "CARGO_HOME",
    ".gradle": "GRADLE_USER_HOME",
    ".claude": "CLAUDE_CONFIG_DIR",
}
# In CODEX_HOME.
CODEX_RECORDS = ("auth.json", "history.jsonl", "sessions", "archived_sessions", "log")
_CODEX_SECRETS = (*CODEX_RECORDS, "config.toml", ".credentials.json", ".env", "shell_snapshots")
# On macOS, even looking in here makes the system ask the user for permission.
GUARDED = "Library/Group Containers/"


def withheld_paths(settings: Settings, root: Path) -> list[str]:
    """List what lies in the project `root` and is denied, or is a store of credentials or jobs."""
    stores = [
        at for at in (*credential_stores(), settings.state_dir / "cic") if not holds(at, root)
    ]
    paths = [*denied_paths(settings, root), *stores]
    return [str(path) for path in paths if holds(root, path) or holds(path, root)]


def denied_paths(settings: Settings, root: Path, others: Sequence[Path] = ()) -> list[Path]:
    """List what DENY_READ, the project, the user's Codex profile and their company's policy deny.

    All globs but DENY_READ's are matched in `root` and `others` alone: `/**/*.env` would walk the
    whole disk.
    """
    own = read_project_file(root).deny_read
    # As in .gitignore, a first slash may also mean the root.
    patterns = [*own, *(f".{at}" for at in own if at[:1] == "/"), *policy_denials(codex_home())]
    patterns += profile_denials(codex_home(), root, settings.profile)
    anchored = [each for pattern in patterns for each in _anchored(pattern, [root, *others])]
    return [*map(real, expand([*settings.deny_read, *anchored], root))]


def _anchored(pattern: str, folders: Sequence[Path]) -> Iterator[str]:
    parts = Path(os.path.expanduser(pattern)).parts
    fixed = Path(*takewhile(lambda part: not GLOB_SYNTAX.search(part), parts))
    rest = parts[len(fixed.parts) :]
    if not fixed.is_absolute() or rest[:1] != ("**",):
        yield pattern
        return
    for folder in folders:
        if holds(real(fixed), folder):
            yield os.path.join(glob.escape(str(folder)), *rest)
        elif holds(folder, real(fixed)):
            yield pattern


def in_home(name: str) -> list[Path]:
    """Give the places of a path in the home folder: where a variable moves it, then as usual."""
    places = [home() / name]
    for usual, variable in MOVED_FOLDERS.items():
        if f"{name}/".startswith(f"{usual}/") and os.path.isabs(os.environ.get(variable, "")):
            places.insert(0, Path(os.environ[variable] + name[len(usual) :]))
    return places


def credential_stores() -> list[Path]:
    """List the stores in the home folder by real path, so a dotfiles repository's copies too."""
    names = [name for name in HOME_STORES if not name.startswith(GUARDED)]
    places = [place for name in names for place in in_home(name)]
    places += [place.with_name(".claude.json") for place in in_home(".claude/x")]
    places += [codex_home() / name for name in _CODEX_SECRETS]
    places += codex_home().glob("*.sqlite*")
    present = [str(place) for place in places if os.path.exists(place)]
    return [*{real(path) for store in present for path in (store, *_kin(store))}]


def _kin(store: str) -> list[str]:
    """List a file's backups and drafts, or a folder's links, as dotfile managers make them."""
    if not os.path.isdir(store):
        return glob.glob(f"{glob.escape(store)}[.~]*")
    with contextlib.suppress(OSError), os.scandir(store) as entries:
        return [entry.path for entry in entries if entry.is_symlink()]
    return []
