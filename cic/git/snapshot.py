"""The user's files, uncommitted work included, as a git tree id."""

import os
import re
import stat
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from cic.base.paths import inside_any, under
from cic.base.tasks import in_thread, together
from cic.contract.errors import Failure
from cic.git import index
from cic.git.command import split
from cic.git.environments import is_installed_in
from cic.git.index import GITLINK, Entry
from cic.git.repository import Repository, discover
from cic.git.shadow import Shadow
from cic.secrets.files import is_secret_file

MAX_UNTRACKED_BYTES = 64 * 2**20

_DEPENDENCIES = re.compile(rb"(?:.*?/)??(?:node_modules|\.venv)(?:/|\Z)", re.DOTALL)
_UNUSUAL = re.compile(rb"\0(?!H 100)(.) ((\d+) (\w+) \d\t([^\0]+))")
_STAT_DATA = re.compile(rb"([^\0]*)\0  ctime: (\d+):(\d+)\n(?:  .*\n){4}")


@dataclass(frozen=True)
class Selection:
    untracked: bool = True
    pathspecs: Sequence[str] = ()
    # As the folder looks, for working in: submodules become plain folders, what a sparse
    # checkout hides is dropped, and edits that git was told to overlook are included.
    as_seen: bool = False
    # Absolute paths that Codex must not see. Tracked ones are dropped only `as_seen`.
    denied: Sequence[str] = ()
    # For Codex's copy: a tracked secret file is taken as committed, not with its local values.
    to_send: bool = False
    # The most untracked files, and bytes of them, that are worth hashing.
    most_untracked: tuple[int, int] | None = None


@dataclass
class Snapshot:
    tree: str = ""
    untracked: list[bytes] = field(default_factory=list)
    left_out: dict[bytes, str] = field(default_factory=dict)
    # Trees that the user's HEADs reach, which their gc will therefore keep.
    committed: list[str] = field(default_factory=list)
    # Ignored files and folders; listed only `as_seen`.
    ignored: list[bytes] = field(default_factory=list)
    # Submodules and sparse paths, where an `as_seen` tree differs from HEAD with no edit made.
    reshaped: list[bytes] = field(default_factory=list)
    # The submodules that an `as_seen` tree holds as plain folders, and their own snapshots.
    submodules: dict[bytes, tuple[Repository, Snapshot]] = field(default_factory=dict)
    # Clean/smudge drivers that only a submodule's own config may define.
    submodule_filters: list[str] = field(default_factory=list)
    # The rest is listed only `to_send`. Secret files whose local edits were left out:
    local_values: list[bytes] = field(default_factory=list)
    # Where the user's index differs from HEAD, but for what Codex must not see.
    staged: list[Entry] = field(default_factory=list)
    lfs: list[bytes] = field(default_factory=list)
    # What else the user's `git status` goes by: files added with -N, the sides of each conflict as
    # `ls-files --stage` lines, files that it overlooks, and edited files under a filter.
    intended: list[bytes] = field(default_factory=list)
    conflicts: list[bytes] = field(default_factory=list)
    overlooked: list[bytes] = field(default_factory=list)
    edited_under_filter: set[bytes] = field(default_factory=set)

    def absorb(self, prefix: bytes, inner: Snapshot) -> None:
        self.untracked += [prefix + path for path in inner.untracked]
        self.ignored += [prefix + path for path in inner.ignored]
        self.left_out |= {prefix + path: reason for path, reason in inner.left_out.items()}
        self.local_values += [prefix + path for path in inner.local_values]
        self.lfs += [prefix + path for path in inner.lfs]
        self.submodules |= {prefix + path: each for path, each in inner.submodules.items()}
        self.committed += inner.committed
        self.submodule_filters += inner.submodule_filters


async def take_snapshot(repository: Repository, shadow: Shadow, selection: Selection) -> Snapshot:
    git, limits = shadow.git, ("--", *selection.pathspecs)
    snapshot = Snapshot()

    async def list_ignored() -> None:
        if selection.as_seen:
            snapshot.ignored += await index.untracked(git, "--ignored", "--directory")

    async def find_head_tree() -> None:
        if repository.head:
            snapshot.committed.append(await git.line("rev-parse", f"{repository.head}^{{tree}}"))

    async def list_staged() -> list[index.Change]:
        options = ("--cached", "--raw", "-z", "--ita-invisible-in-index", "--diff-filter=u")
        head = repository.head or repository.empty_tree
        return index.parse_changes(
            await git("diff-index", *options, head, "--") if selection.to_send else b""
        )

    listing, changes, new, staged, *_ = await together(
        lambda: git("ls-files", "-z", "--stage", "-v", *limits),
        lambda: index.changed_on_disk(git, selection.pathspecs),
        lambda: index.untracked(git, *limits),
        list_staged,
        list_ignored,
        find_head_tree,
    )
    submodules, overlooked, snapshot.conflicts = await in_thread(_special_entries, listing)
    snapshot.intended = [change.path for change in changes if change.status == "A"]
    snapshot.overlooked = [entry.path for entry in overlooked]
    deleted = [change.old.removed() for change in changes if change.status == "D"]
    edited = list(dict.fromkeys(change.path for change in changes if change.status != "D"))
    edits: list[Entry] = []
    if selection.as_seen and overlooked:
        present, absent = await in_thread(_sort_overlooked, shadow.root, overlooked, snapshot)
        edits += present + absent  # Setting an entry again clears its flags.
        edited += [entry.path for entry in present]
    if selection.to_send:
        edited, restored = _keep_secrets_as_committed(edited, staged, snapshot)
        edits += restored
    if selection.denied:
        tracked = listing if selection.as_seen else b""
        dropped, denied = await in_thread(_sort_denied, shadow.root, selection.denied, tracked, new)
        snapshot.left_out |= dict.fromkeys(sorted(denied), "denied")
        edits += dropped
        edited, new = ([path for path in paths if path not in denied] for paths in (edited, new))
        submodules = [entry for entry in submodules if entry.path not in denied]
    new = await in_thread(_admit, shadow.root, new, selection, snapshot)
    snapshot.staged = [entry for entry in snapshot.staged if entry.path not in snapshot.left_out]

    filtered = await shadow.drivers([*edited, *new, *(entry.path for entry in deleted)])
    edits += [entry for entry in deleted if entry.path not in filtered]
    if filtered:
        touched = filtered.keys() - await _untouched(shadow, {*filtered})
        snapshot.left_out |= dict.fromkeys(sorted(touched), "filtered")
        snapshot.edited_under_filter = touched
    await index.set_entries(git, edits)
    unreadable = await index.add(git, [path for path in edited + new if path not in filtered])
    snapshot.left_out |= dict.fromkeys(unreadable, "unreadable")
    snapshot.untracked += [path for path in new if path not in snapshot.left_out]
    if selection.as_seen and shadow.filters:
        # Edited or not, these hold what git stores (a pointer, ciphertext), not what the user sees.
        stored = await shadow.drivers(split(await git("ls-files", "-z")))
        snapshot.left_out |= dict.fromkeys(sorted(stored), "filtered")
        snapshot.lfs += [
            path
            for path, driver in (filtered | stored).items()
            if driver == "lfs" and path in snapshot.left_out
        ]

    # Adding a file settles its conflict; these are the ways for one not to have been added.
    if selection.pathspecs or unreadable or filtered or submodules:
        await index.set_entries(git, await _our_side_of_conflicts(shadow))
    for entry in submodules:
        await _add_submodule(shadow, entry, selection, snapshot)
    snapshot.reshaped = [entry.path for entry in submodules]
    snapshot.reshaped += [path for path, why in snapshot.left_out.items() if why == "sparse"]
    snapshot.tree = await index.write_tree(git)
    return snapshot


async def adopt(shadow: Shadow, snapshot: Snapshot, paths: list[bytes]) -> None:
    """Take untracked files that were left out into the snapshot after all."""
    paths = sorted({*paths} - await shadow.filtered(paths))
    if paths:
        for path in sorted({*paths} - {*await index.add(shadow.git, paths)}):
            del snapshot.left_out[path]
            snapshot.untracked.append(path)
        snapshot.tree = await index.write_tree(shadow.git)


async def snapshot_index(shadow: Shadow, pathspecs: Sequence[str]) -> Snapshot:
    """What is staged. A path in conflict has no staged content, so it is left out."""
    unmerged = await shadow.git("ls-files", "-z", "--unmerged", "--", *pathspecs)
    await index.set_entries(shadow.git, await _our_side_of_conflicts(shadow))
    left_out = dict.fromkeys(index.parse_stages(unmerged), "unmerged")
    return Snapshot(await index.write_tree(shadow.git), left_out=left_out)


def _special_entries(listing: bytes) -> tuple[list[Entry], list[Entry], list[bytes]]:
    """Submodules, entries flagged skip-worktree or assume-unchanged, and those in conflict."""
    submodules, overlooked, conflicts = {}, [], []
    for tag, line, mode, oid, path in _UNUSUAL.findall(b"\0" + listing):
        if mode == GITLINK:
            submodules[path] = Entry(path, mode, oid)
        elif tag in (b"S", b"s", b"h"):
            overlooked.append(Entry(path, mode, oid))
        elif tag == b"M":
            conflicts.append(line)
    return list(submodules.values()), overlooked, conflicts


def _keep_secrets_as_committed(
    edited: list[bytes], staged: list[index.Change], snapshot: Snapshot
) -> tuple[list[bytes], list[Entry]]:
    """Give the edited files that may be hashed, and the entries that undo a staged secret."""
    local = {path for path in edited if is_secret_file(os.fsdecode(path))}
    restored = []
    for change in staged:
        if change.status != "D" and is_secret_file(os.fsdecode(change.path)):
            restored.append(change.old)
            local.add(change.path)
        else:
            snapshot.staged.append(change.new)
    new = {entry.path for entry in restored if not entry.or_none()}
    snapshot.left_out |= dict.fromkeys(sorted(new), "secret")
    snapshot.local_values += sorted(local - new)
    return [path for path in edited if path not in local], restored


def _sort_denied(
    root: Path, denied: Sequence[str], listing: bytes, new: list[bytes]
) -> tuple[list[Entry], set[bytes]]:
    """The index entries to drop, and every denied name."""
    is_denied = inside_any(denied, root)
    lines = (line.partition(b"\t") for line in split(listing))
    dropped = [
        Entry(path, *tags.split()[1:3]).removed() for tags, _, path in lines if is_denied(path)
    ]
    return dropped, {*(entry.path for entry in dropped), *filter(is_denied, new)}


def _sort_overlooked(
    root: Path, entries: list[Entry], snapshot: Snapshot
) -> tuple[list[Entry], list[Entry]]:
    present, absent = [], []
    hidden = b"\0"
    for entry in entries:
        if not entry.path.startswith(hidden):
            if os.path.lexists(under(root, entry.path)):
                present.append(entry)
                continue
            # Name the topmost missing folder, not each of its files.
            name = entry.path
            while (parent := os.path.dirname(name)) and not under(root, parent).exists():
                name, hidden = parent, parent + b"/"
            snapshot.left_out[name if name == entry.path else hidden] = "sparse"
        absent.append(entry.removed())
    return present, absent


def _admit(root: Path, new: list[bytes], selection: Selection, snapshot: Snapshot) -> list[bytes]:
    """Choose the untracked files that belong in a snapshot. The rest go into `left_out`."""
    admitted, left_out, total = [], snapshot.left_out, 0
    secrets = {path for path in (*new, *snapshot.ignored) if is_secret_file(os.fsdecode(path))}
    # A link with a secret's name points at the secret.
    links = filter(os.path.islink, [under(root, path) for path in secrets])
    secrets |= {os.fsencode(os.path.relpath(os.path.realpath(link), root)) for link in links}
    markers = (path for path in new if path.endswith(b"/pyvenv.cfg"))
    folders = (os.path.dirname(path) + b"/" for path in markers)
    environments = tuple(f for f in folders if os.path.lexists(under(root, f + b"bin/python")))
    # A copy takes such a folder whole. A review must still see the source that is kept in it.
    installed = {f: is_installed_in(under(root, f)) for f in environments if not selection.as_seen}

    def dependency_folder(path: bytes) -> bytes | None:
        named = _DEPENDENCIES.match(path)
        folder = named[0] if named else next(filter(path.startswith, environments), None)
        is_source = folder and folder in installed and not installed[folder](path[len(folder) :])
        return None if is_source else folder

    for path in new:
        if folder := dependency_folder(path):
            left_out[folder] = "dependencies"
        elif path.endswith(b"/"):
            left_out[path] = "nested_repository"
        elif path in secrets:
            left_out[path] = "secret"
        elif not selection.untracked:
            left_out[path] = "untracked"
        elif (size := _size(under(root, path))) > MAX_UNTRACKED_BYTES:
            left_out[path] = "too_large"
        else:
            admitted.append(path)
            total += size
    if (most := selection.most_untracked) and (len(admitted) > most[0] or total > most[1]):
        raise Failure("invalid_workspace_root", "The untracked files are too many to copy.")
    return admitted


def _size(path: Path) -> int:
    try:
        found = path.lstat()
    except OSError:
        return 0
    return found.st_size if stat.S_ISREG(found.st_mode) else 0


async def _untouched(shadow: Shadow, paths: set[bytes]) -> set[bytes]:
    """Files not written since they were staged.

    Git rereads a file staged a moment ago, and without its filter it never matches.
    """
    listing = await shadow.git("ls-files", "-z", "--debug")

    def compare() -> set[bytes]:
        staged_at = {
            found[1]: int(found[2]) * 10**9 + int(found[3])
            for found in _STAT_DATA.finditer(listing)
            if found[1] in paths and os.path.lexists(under(shadow.root, found[1]))
        }
        return {p for p, at in staged_at.items() if under(shadow.root, p).lstat().st_ctime_ns == at}

    return await in_thread(compare)


async def _our_side_of_conflicts(shadow: Shadow) -> list[Entry]:
    conflicts = index.parse_stages(await shadow.git("ls-files", "-z", "--unmerged"))
    return [sides.get(2) or next(iter(sides.values())).removed() for sides in conflicts.values()]


async def _add_submodule(
    shadow: Shadow, entry: Entry, selection: Selection, snapshot: Snapshot
) -> None:
    folder, prefix = under(shadow.root, entry.path), entry.path + b"/"
    is_readable = os.access(folder, os.R_OK | os.X_OK)
    if folder.is_symlink() or not folder.is_dir():
        await index.set_entries(shadow.git, [entry.removed()])
        await index.add(shadow.git, [entry.path])
    elif not (is_readable and (folder / ".git").exists()):
        await index.set_entries(shadow.git, [entry.removed() if selection.as_seen else entry])
        if not is_readable:
            snapshot.left_out[prefix] = "unreadable"
        elif selection.as_seen:
            snapshot.left_out[prefix] = "submodule_not_checked_out"
    else:
        repository = await discover(folder, shadow.git.timeout)
        path = shadow.path / "modules" / uuid.uuid4().hex
        inner_shadow = await in_thread(Shadow.create, path, repository, shadow.objects)
        whole = replace(selection, pathspecs=())
        inner = await take_snapshot(repository, inner_shadow, whole)
        if selection.as_seen:
            await index.set_entries(shadow.git, [entry.removed()])
            await shadow.git("read-tree", b"--prefix=" + prefix, inner.tree)
            snapshot.absorb(prefix, inner)
            snapshot.submodules[entry.path] = repository, inner
            snapshot.submodule_filters += repository.filters
        else:
            checked_out = repository.head.encode() if repository.head else entry.oid
            await index.set_entries(shadow.git, [entry._replace(oid=checked_out)])
            if inner.left_out or inner.committed != [inner.tree]:
                snapshot.left_out[entry.path] = "submodule"
