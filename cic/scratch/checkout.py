"""A scratch tree, and checking a snapshot out into it."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cic.base.digest import short_digest
from cic.base.files import read_or_empty, remove
from cic.base.paths import under
from cic.base.tasks import in_thread, together
from cic.git.branch import IDENTITY
from cic.git.command import join, split
from cic.git.repository import Repository
from cic.git.shadow import Shadow


@dataclass(frozen=True)
class Scratch:
    """One slot of the pool. Commands can write `tree`, `git_dir`, `temp` and `cache` at most."""

    path: Path

    @property
    def tree(self) -> Path:
        return self.path / "tree"

    @property
    def git_dir(self) -> Path:
        """Codex's own. Our commands never use it, since it could hold any config."""
        return self.path / "git"

    @property
    def temp(self) -> Path:
        """A folder, or a link to one that has a shorter path."""
        return self.path / "tmp"

    @property
    def cache(self) -> Path:
        """Tools' caches in `plain` mode. Alone of what commands write, it outlasts the run."""
        return self.path / "cache"

    @property
    def layers(self) -> Path:
        """What commands wrote over copy-on-write folders outside the tree."""
        return self.path / "layers"

    @property
    def inputs(self) -> Path:
        """Files that cic writes for codex and its commands, which can only read them."""
        return self.path / "inputs"

    @property
    def placed(self) -> Path:
        """The paths that were put in the tree after the checkout."""
        return self.path / "placed"

    @property
    def mount_points(self) -> Path:
        """The paths at which an empty file is the sandbox's, and no command's work."""
        return self.path / "mount-points"

    @property
    def index(self) -> Path:
        return self.path / "index"

    @property
    def manifest(self) -> Path:
        """The paths checked out. Its ctime is when the checkout ended."""
        return self.path / "manifest"

    @property
    def matched(self) -> Path:
        """The user's index, as it was when the files were given the user's modification times."""
        return self.path / "matched"

    @property
    def unmatched(self) -> Path:
        """The paths that were given the time of that run instead."""
        return self.path / "unmatched"

    @property
    def swept(self) -> Path:
        """Exists while the tree is idle and fit for reuse; holds its size."""
        return self.path / "swept"

    @property
    def ready(self) -> Path:
        """Exists from the moment Codex may write; its ctime is that moment."""
        return self.path / "ready"

    def written_over(self, path: bytes) -> Path:
        """Where a large mounted file's new version lies, once a command has written to it."""
        return under(self.layers / f"file-{short_digest(path.hex())}", os.path.basename(path))

    def clear_run(self) -> None:
        """Delete what belonged to the last run alone, but for its files in the tree."""
        if self.temp.is_symlink():
            remove(self.temp.readlink())
        for leftover in (
            self.git_dir,
            self.temp,
            self.layers,
            self.inputs,
            self.placed,
            self.mount_points,
            self.ready,
        ):
            remove(leftover)

    def view(self, shadow: Shadow, index: Path | None = None) -> Shadow:
        viewed = shadow.over(self.tree, index or self.index)
        # A chmod by Codex counts even where the user's own disk has no modes.
        # So does a change of case, wherever this disk can tell.
        folds_case = (self.path / "LOCK").exists()
        settings = f"'core.filemode=true' 'core.ignorecase={folds_case}'"
        git = viewed.git.with_env(GIT_CONFIG_PARAMETERS=settings)
        return Shadow(viewed.path, viewed.objects, git, viewed.filters)


@dataclass(frozen=True)
class Checkout:
    paths: list[bytes]
    # Those that may have been written just now. None if all were.
    rewritten: set[bytes] | None


async def commit_as_cic(shadow: Shadow, tree: str, parents: Sequence[str], message: str) -> str:
    people = {
        f"GIT_{role}_{key.upper()}": value
        for role in ("AUTHOR", "COMMITTER")
        for key, value in IDENTITY.items()
    }
    options = [word for parent in parents for word in ("-p", parent)]
    return await shadow.git.with_env(**people).line("commit-tree", tree, *options, "-m", message)


async def starting_commit(repository: Repository, shadow: Shadow, tree: str) -> str:
    """Commit the uncommitted work on HEAD, so that Codex's `git checkout` cannot discard it."""
    parents = [repository.head] if repository.head else []
    return await commit_as_cic(shadow, tree, parents, "Uncommitted work at the start of this task")


async def check_out(
    scratch: Scratch, repository: Repository, shadow: Shadow, commit: str
) -> Checkout:
    """Make the tree hold exactly `commit`, rewriting only what differs from its last use.

    The caller writes its paths as the manifest, once it has done with them.
    """
    git = scratch.view(shadow).git.with_env(
        GIT_CONFIG_COUNT="1", GIT_CONFIG_KEY_0="checkout.workers", GIT_CONFIG_VALUE_0="0"
    )
    # A cache cleaner may have taken any of these.
    is_fit = all(path.exists() for path in (scratch.swept, scratch.tree, scratch.index))

    async def differing(*command: str) -> set[bytes]:
        nonlocal is_fit
        if not is_fit:
            return set()
        done = await git.attempt(*command, "--name-only", "-z", "--")
        is_fit &= not done.returncode  # A power cut can damage the index.
        return set(split(done.stdout))

    manifest, touched, outdated = await together(
        lambda: shadow.git("ls-tree", "-r", "-z", "--name-only", commit),
        lambda: differing("diff-files"),
        lambda: differing("diff-index", "--cached", commit),
    )
    is_fit &= not any(path.endswith(b".gitattributes") for path in outdated)
    is_kept = await in_thread(_begin, scratch, repository, shadow, is_fit)
    # A reset would look at every file again. A merge refuses where an outdated one was touched.
    if not is_kept or (
        outdated and (await git.attempt("read-tree", "-m", "-u", commit)).returncode
    ):
        await git("read-tree", "--reset", "-u", commit)
    elif restored := join(touched - outdated):
        # The index is refreshed once they have their times.
        await git("checkout-index", "--force", "-z", "--stdin", stdin=restored)
    return Checkout(split(manifest), touched | outdated if is_kept else None)


def empty_out(scratch: Scratch) -> None:
    """Make the tree hold nothing."""
    scratch.clear_run()
    for stale in (scratch.swept, scratch.tree, scratch.index, scratch.path / "index.lock"):
        remove(stale)
    scratch.tree.mkdir()
    scratch.manifest.write_bytes(b"")


def _begin(scratch: Scratch, repository: Repository, shadow: Shadow, is_fit: bool) -> bool:
    """Empty the tree unless its files can be trusted, and say whether they were kept."""
    # Unchanged files are kept, so whatever decides their bytes must be unchanged too.
    rules = [read_or_empty(shadow.path / name) for name in ("config", "info/attributes")]
    own = repository.config.get("core.attributesfile") or os.path.join(
        os.environ.get("XDG_CONFIG_HOME") or "~/.config", "git/attributes"
    )
    rules.append(read_or_empty(repository.root / os.path.expanduser(own)))
    digest = hashlib.sha256(b"\0".join(rules)).digest()
    is_kept = is_fit and read_or_empty(scratch.path / "rules") == digest
    if is_kept:
        scratch.clear_run()
    else:
        empty_out(scratch)
    for stale in (scratch.swept, scratch.manifest):
        remove(stale)
    (scratch.path / "rules").write_bytes(digest)
    return is_kept
