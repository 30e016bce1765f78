"""The paths that Codex's commands cannot read."""

import glob
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from cic.codex.environment import codex_home
from cic.contract.errors import Failure
from cic.secret_files import HOME_STORES

# Each denial is one mount, made anew for every command, and they share one 128 KiB argument.
_CROWDED_FOLDER = 50
_MOST_BYTES = 100_000


def denied_paths(
    *, secrets: Sequence[Path], root: Path, store: Path, program: str, deny_read: Sequence[str]
) -> list[Path]:
    home = Path.home()
    config = Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config")
    claude = Path(os.environ.get("CLAUDE_CONFIG_DIR") or home / ".claude")
    stores = [home / name for name in HOME_STORES]
    for usual, actual in ((".config/", config), (".claude/", claude)):
        stores += [actual / n.removeprefix(usual) for n in HOME_STORES if n.startswith(usual)]
    stores += [claude / ".claude.json", home / ".codex", codex_home()]
    if databases := os.environ.get("CODEX_SQLITE_HOME"):
        stores += Path(databases).glob("*.sqlite*")

    needed = [root, Path(program).resolve().parent, *_own_skills()]
    paths = [part for store_path in _existing(stores) for part in _around(store_path, needed)]
    for pattern in deny_read:
        named = str(root / os.path.expanduser(pattern))
        paths += map(Path, [named, *glob.glob(named, recursive=True, include_hidden=True)])
    denied = _outermost(_existing([store, *paths, *_thinned(secrets, root)]))
    if sum(len(str(path)) + 12 for path in denied) > _MOST_BYTES:
        message = (
            f"{len(denied)} secret files are too many to hide; name their folder in DENY_READ."
        )
        raise Failure("invalid_workspace_root", message, field="workspace_root")
    return denied


def _existing(paths: Iterable[Path]) -> set[Path]:
    """Real paths only: the sandbox fails to start when told to hide a link."""
    real = {Path(os.path.realpath(path)) for path in paths if os.path.exists(path)}
    return {path for path in real if os.path.isdir(path) or os.path.isfile(path)}


def _own_skills() -> list[Path]:
    skills = codex_home() / "skills"
    return [skills] if glob.glob(f"{glob.escape(str(skills))}/*") else []


def _around(path: Path, needed: Sequence[Path]) -> list[Path]:
    """All of `path` but what is needed: nothing can be made readable inside a denial."""
    if path in needed:
        return []
    if not any(inner.is_relative_to(path) for inner in needed):
        return [path]
    children = (child for child in path.iterdir() if not child.is_symlink())
    return [part for child in children for part in _around(child, needed)]


def _thinned(secrets: Sequence[Path], root: Path) -> list[Path]:
    counts = Counter(path.parent for path in secrets)
    crowded = [folder for folder, count in counts.items() if count > _CROWDED_FOLDER]
    return [*secrets, *(folder for folder in crowded if folder != root)]


def _outermost(paths: set[Path]) -> list[Path]:
    """The sandbox also fails to start on a denial inside another."""
    return sorted(path for path in paths if paths.isdisjoint(path.parents))
