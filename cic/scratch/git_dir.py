"""The disposable git directory that Codex's commands use: the user's history, and no remotes."""

import os
import re
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from cic.base.files import read_or_empty
from cic.base.paths import is_within, real, under
from cic.base.tasks import in_thread
from cic.git import index
from cic.git.branch import IDENTITY
from cic.git.command import Git, join, split
from cic.git.files import is_file
from cic.git.repository import Repository
from cic.git.shadow import config_text, lay_out, quoted
from cic.git.snapshot import Snapshot
from cic.scratch.checkout import Scratch
from cic.scratch.start import Start

SCRATCH_BRANCH = "cic-scratch"
_BRANCH = f"refs/heads/{SCRATCH_BRANCH}".encode()
_FOR_CODEX = {
    "core": {"filemode": "true", "hookspath": os.devnull, "fsmonitor": "false"},
    "commit": {"gpgsign": "false"},
    "gc": {"auto": "0"},
}
_MOST_LISTED_BYTES = 100_000  # Past this, reading a whole tree is quicker than editing an index.
_ABSENT = ("denied", "sparse", "submodule_not_checked_out")
_PACKED_HEADER = b"# pack-refs with: \n"  # Git does without it, but .NET's own reader does not.
_LISTING = "--format=%(HEAD)%(objectname) %(refname)"


def identity(config: dict[str, str]) -> dict[str, str]:
    return {key: config.get(f"user.{key}") or value for key, value in IDENTITY.items()}


async def list_refs(repository: Repository) -> bytes:
    kinds = ("refs/heads", "refs/tags", "refs/remotes")
    return await repository.git("for-each-ref", _LISTING, *kinds)


async def make_git_dir(
    scratch: Scratch,
    start: Start,
    refs: bytes,
    *,
    commit: str | None,
    checked_out: str | None,
    stand_ins: Sequence[bytes],
    excluded: Sequence[bytes],
) -> None:
    """Make git in the copy show HEAD at `commit`, or with none, all as the user's git shows it.

    `checked_out` is the tree that the files are. Git is told to overlook `stand_ins`, which take a
    tracked path's place, and the untracked paths in `excluded`.
    """
    repository, snapshot = start.repository, start.snapshot
    await in_thread(_lay_out, scratch, start, refs, commit, excluded)
    git = start.shadow.git.with_env(GIT_INDEX_FILE=scratch.git_dir / "index")
    head = commit or (snapshot.committed[0] if repository.head else repository.empty_tree)
    edits = await _reset_index(git, checked_out, head)
    await index.set_entries(git, [*edits, *([] if commit else snapshot.staged)])
    overlooked = {*stand_ins}
    if not commit:
        if checked_out:
            view = scratch.view(start.shadow, scratch.git_dir / "index")
            await add_unfinished(view.git, snapshot)
        overlooked -= snapshot.edited_under_filter
        overlooked |= {path for path, why in snapshot.left_out.items() if why in _ABSENT}
        overlooked |= {*snapshot.overlooked}
    if overlooked:
        is_overlooked, entries = is_within(overlooked), split(await git("ls-files", "-z", "-t"))
        paths = (line[2:] for line in entries if line[:1] != b"M" and is_overlooked(line[2:]))
        await git("update-index", "--skip-worktree", "-z", "--stdin", stdin=join(paths))


async def add_unfinished(git: Git, snapshot: Snapshot) -> None:
    """Repeat the user's conflicts and their `git add -N`, where the copy has those files."""
    is_changed = is_within([*snapshot.left_out, *snapshot.local_values])
    lines = []
    for path, sides in index.parse_stages(join(snapshot.conflicts)).items():
        if not is_changed(path):
            lines.append(b"0 %s 0\t%s" % (b"0" * len(snapshot.tree), path))
            lines += [b"%s %s %d\t%s" % (e.mode, e.oid, n, path) for n, e in sides.items()]
    if lines:
        await git("update-index", "-z", "--index-info", stdin=join(lines))
    present = (path for path in snapshot.intended if is_file(under(git.cwd, path)))
    if new := join(b":(literal)" + path for path in present if not is_changed(path)):
        await git("add", "-Nf", "--pathspec-from-file=-", "--pathspec-file-nul", stdin=new)


async def _reset_index(git: Git, tree: str | None, head: str) -> list[index.Entry]:
    """Turn an index of `tree` into one of `head`, or give the few entries that will do that."""
    if tree == head:
        return []
    if tree:
        options = ("-r", "--raw", "-z", "--ignore-submodules=none")
        listing = await git.without_index()("diff-tree", *options, tree, head)
        if len(listing) < _MOST_LISTED_BYTES:
            entries = (change.new for change in index.parse_changes(listing))
            return sorted(entries, key=lambda entry: bool(entry.or_none()))
    await git("read-tree", "--reset", "-i", head)
    return []


def lay_out_for_codex(path: Path, repository: Repository, refs: bytes) -> None:
    """Write a git directory with the user's refs and HEAD, and no objects or index yet."""
    lay_out(path, repository)
    with (path / "config").open("ab") as config:
        config.write(config_text(_FOR_CODEX | {"user": identity(repository.config)}))
        config.write(config_text(_upstreams_and_submodules(repository.config)))
    with (path / "info/attributes").open("ab") as attributes:
        attributes.write(b"* -filter\n")
    (path / "packed-refs").write_bytes(_PACKED_HEADER + re.sub(rb"(?m)^.", b"", refs))
    # The user may have committed since the snapshot. HEAD then stays where it was, detached.
    if current := re.search(rb"(?m)^\*%s (.*)" % (repository.head or "").encode(), refs):
        (path / "HEAD").write_bytes(b"ref: %s\n" % current[1])


def _upstreams_and_submodules(config: dict[str, str]) -> dict[str, dict[str, str]]:
    """Give each branch's upstream, and say which submodules are in use, with no URL."""
    sections = {}
    for key, value in config.items():
        if found := re.fullmatch(r"submodule\.(.+)\.url", key):
            sections[f"submodule {quoted(found[1])}"] = {"active": "true"}
        elif found := re.fullmatch(r"branch\.(.+)\.merge", key):
            remote = config.get(f"branch.{found[1]}.remote", ".")
            if re.fullmatch(r"[\w.-]+", remote):  # It can also be a URL.
                kind = "heads" if remote == "." else f"remotes/{remote}"
                merge = value.replace("refs/heads/", f"refs/{kind}/", 1)
                sections[f"branch {quoted(found[1])}"] = {"remote": ".", "merge": merge}
    return sections


def _lay_out(
    scratch: Scratch, start: Start, refs: bytes, commit: str | None, excluded: Sequence[bytes]
) -> None:
    lay_out_for_codex(path := scratch.git_dir, start.repository, refs)
    with (path / "info/exclude").open("ab") as exclude:
        patterns = (re.sub(rb"[*?\[\\ ]", rb"\\\g<0>", name) for name in excluded)
        exclude.write(b"".join(b"\n/%s\n" % name.replace(b"\n", b"?") for name in patterns))
    # Copied, because the job's own objects are hidden from the sandbox.
    shutil.copytree(start.shadow.objects / "pack", path / "objects/pack", dirs_exist_ok=True)
    if scratch.index.exists():
        shutil.copy2(scratch.index, path / "index")
    if commit:
        # In a follow-up, the shadow has refs for the earlier job's stashes and branches.
        for name in ("refs", "logs/refs"):
            if (start.shadow.path / name).is_dir():
                shutil.copytree(start.shadow.path / name, path / name, dirs_exist_ok=True)
        (path / os.fsdecode(_BRANCH)).write_text(f"{commit}\n")
        (path / "HEAD").write_bytes(b"ref: %s\n" % _BRANCH)


def borrowed_objects(start: Start) -> list[Path]:
    """List the user's object folders that the copy's history lies in, with their own lenders."""
    return lenders(start.shadow.objects)


def lenders(objects: Path, *, indirect: bool = True) -> list[Path]:
    """List the object folders that `objects` borrows from, and that still exist."""
    folders = [objects]
    for folder in folders if indirect else [objects]:
        for line in os.fsdecode(read_or_empty(folder / "info/alternates")).splitlines():
            name = re.sub(r"\\(.)", r"\1", line[1:-1]) if line.startswith('"') else line
            if os.path.isdir(folder / name) and real(folder / name) not in folders:
                folders.append(real(folder / name))
    return folders[1:]


def borrow(scratch: Scratch, objects: Sequence[Path], seen_at: Callable[[Path], Path]) -> None:
    """Point the git directory at the user's objects, by the paths that commands see."""
    lines = "".join(f"{quoted(str(seen_at(folder)))}\n" for folder in objects)
    (scratch.git_dir / "objects/info/alternates").write_bytes(os.fsencode(lines))
