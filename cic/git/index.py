"""Reading and editing a shadow's index."""

import re
import tempfile
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cic.base.tasks import in_thread
from cic.git.command import Git, git_failure, join, split

GITLINK = b"160000"
SYMLINK = b"120000"
_MOST_REJECTS = 32


class Entry(NamedTuple):
    path: bytes
    mode: bytes
    oid: bytes

    def removed(self) -> Entry:
        return Entry(self.path, b"0", b"0" * len(self.oid))

    def or_none(self) -> Entry | None:
        """None for the absent side of a creation or a deletion."""
        return self if int(self.mode) else None


class Change(NamedTuple):
    """One line of `--raw` output. The two paths differ only in a rename."""

    status: str
    old: Entry
    new: Entry

    @property
    def path(self) -> bytes:
        return self.new.path


def parse_changes(output: bytes) -> list[Change]:
    fields = iter(split(output))
    changes = []
    for header in fields:
        old_mode, new_mode, old_oid, new_oid, status = header[1:].split(b" ")
        old_path = next(fields)
        new_path = next(fields) if status[:1] in b"RC" else old_path
        old, new = Entry(old_path, old_mode, old_oid), Entry(new_path, new_mode, new_oid)
        changes.append(Change(status[:1].decode(), old, new))
    return changes


def parse_stages(output: bytes) -> dict[bytes, dict[int, Entry]]:
    """`ls-files --stage -z` output, by path and then by stage."""
    stages: dict[bytes, dict[int, Entry]] = {}
    for line in split(output):
        fields, _, path = line.partition(b"\t")
        mode, oid, stage = fields.split(b" ")
        stages.setdefault(path, {})[int(stage)] = Entry(path, mode, oid)
    return stages


async def tree_changes(git: Git, old: str, new: str, *options: str) -> list[Change]:
    arguments = ("diff-tree", "-r", "--raw", "-z", *options, old, new)
    return parse_changes(await git.without_index()(*arguments))


async def tree_files(git: Git, tree: str) -> dict[bytes, Entry]:
    def parse(listing: bytes) -> dict[bytes, Entry]:
        lines = (line.split(b"\t", 1) for line in split(listing))
        return {path: Entry(path, *fields.split(b" ")[::2]) for fields, path in lines}

    return await in_thread(parse, await git("ls-tree", "-r", "-z", tree))


async def changed_on_disk(git: Git, pathspecs: Sequence[str] = ()) -> list[Change]:
    """Index entries whose file may differ. Submodules are skipped: git would run inside them."""
    arguments = ("diff-files", "--raw", "-z", "--ignore-submodules=all", "--", *pathspecs)
    return parse_changes(await git(*arguments))


async def untracked(git: Git, *options: str | bytes) -> list[bytes]:
    """Files that are neither in the index nor ignored; a nested repository ends in a slash."""
    return split(await git("ls-files", "-z", "--others", "--exclude-standard", *options))


async def set_entries(git: Git, entries: Iterable[Entry]) -> None:
    if lines := join(b"%s %s\t%s" % (entry.mode, entry.oid, entry.path) for entry in entries):
        await git("update-index", "-z", "--index-info", stdin=lines)


async def add(git: Git, paths: Sequence[bytes]) -> list[bytes]:
    """Hash these files into the index. Returns those that git cannot read or represent."""
    rejected: list[bytes] = []
    batches = [paths] if paths else []
    while batches:
        batch = batches.pop()
        arguments = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
        done = await git.attempt(*arguments, stdin=join(batch))
        if not done.returncode:
            if re.search(b"^Ignoring path ", done.stderr, re.MULTILINE):
                rejected += [path for path in batch if b"Ignoring path %s\n" % path in done.stderr]
            continue
        failure = git_failure("update-index", done.stderr)
        blames_a_file = re.search(b"Unable to process path|BOM is|failed to encode", done.stderr)
        is_ours = (
            b"insufficient permission" in done.stderr or failure.error.code != "worktree_error"
        )
        if is_ours or not blames_a_file or len(rejected) > _MOST_REJECTS:
            raise failure
        # Git stops at the first bad file, so halve the batch until it stands alone.
        if len(batch) == 1:
            rejected += batch
        else:
            batches += [batch[: len(batch) // 2], batch[len(batch) // 2 :]]
    return rejected


async def write_tree(git: Git) -> str:
    # A partial clone may lack blobs that nothing here is going to read.
    return await git.line("write-tree", "--missing-ok")


async def edited_tree(git: Git, tree: str | None, entries: Sequence[Entry]) -> str:
    """Give `tree`, or the empty tree, with these entries set or removed."""
    if tree and not entries:
        return tree
    with tempfile.TemporaryDirectory(dir=git.env["GIT_DIR"]) as work:
        git = git.with_env(GIT_INDEX_FILE=f"{work}/index")
        if tree:
            await git("read-tree", tree)
        await set_entries(git, sorted(entries, key=lambda entry: bool(entry.or_none())))
        return await write_tree(git)


async def present(git: Git, oids: Iterable[str]) -> set[str]:
    """Pick the objects that this git directory has, or borrows."""
    if not (request := "".join(f"{oid}\n" for oid in set(oids))):
        return set()
    listing = await git.line("cat-file", "--batch-check=%(objectname)", stdin=request.encode())
    return {line for line in listing.splitlines() if " " not in line}


async def ignored_among(git: Git, paths: Iterable[bytes]) -> list[bytes]:
    """Pick the paths that a rule ignores, whether they exist or not."""
    if not (request := join(b"./" + path for path in paths)):
        return []
    done = await git.attempt("check-ignore", "--no-index", "-z", "--stdin", stdin=request)
    return [path[2:] for path in split(done.stdout)]
