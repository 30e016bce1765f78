"""A scratch tree, and checking a snapshot out into it."""

import hashlib
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from cic.base.files import read_or_empty, remove
from cic.base.tasks import in_thread, together
from cic.git.command import join, split
from cic.git.repository import Repository
from cic.git.shadow import Shadow, config_text, lay_out

_BRANCH = "refs/heads/cic-scratch"
_IDENTITY = {"name": "cic", "email": "cic@localhost"}
_FOR_CODEX = {
    "core": {"filemode": "true", "hookspath": os.devnull, "fsmonitor": "false"},
    "user": _IDENTITY,
    "commit": {"gpgsign": "false"},
    "gc": {"auto": "0"},
}


@dataclass(frozen=True)
class Scratch:
    """One slot of the pool. Codex can write `tree`, `git_dir` and `temp`, and nothing else."""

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
        return self.path / "tmp"

    @property
    def index(self) -> Path:
        return self.path / "index"

    @property
    def manifest(self) -> Path:
        """The paths checked out. Its ctime is when the checkout ended."""
        return self.path / "manifest"

    @property
    def swept(self) -> Path:
        """Exists while the tree is idle and fit for reuse; holds its size."""
        return self.path / "swept"

    @property
    def ready(self) -> Path:
        """Exists from the moment Codex may write; its ctime is that moment."""
        return self.path / "ready"

    def view(self, shadow: Shadow, index: Path | None = None) -> Shadow:
        viewed = shadow.over(self.tree, index or self.index)
        # A chmod by Codex counts even where the user's own disk has no modes.
        # So does a change of case, wherever this disk can tell.
        folds_case = (self.path / "LOCK").exists()
        settings = f"'core.filemode=true' 'core.ignorecase={folds_case}'"
        git = viewed.git.with_env(GIT_CONFIG_PARAMETERS=settings)
        return Shadow(viewed.path, viewed.objects, git, viewed.filters)


async def starting_commit(repository: Repository, shadow: Shadow, tree: str) -> str:
    """HEAD plus the uncommitted work, so that Codex's `git checkout` cannot discard it."""
    people = {
        f"GIT_{role}_{key.upper()}": value
        for role in ("AUTHOR", "COMMITTER")
        for key, value in _IDENTITY.items()
    }
    parent = ("-p", repository.head) if repository.head else ()
    message = "Uncommitted work at the start of this task"
    return await shadow.git.with_env(**people).line("commit-tree", tree, *parent, "-m", message)


async def check_out(
    scratch: Scratch, repository: Repository, shadow: Shadow, head: str, tree: str | None = None
) -> None:
    """Make the tree hold exactly `tree`, rewriting only what differs from its last use."""
    commit = tree or head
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

    manifest, refs, touched, outdated = await together(
        lambda: shadow.git("ls-tree", "-r", "-z", "--name-only", commit),
        lambda: repository.git(
            *("for-each-ref", "--format=%(objectname) %(refname)"),
            *("refs/heads", "refs/tags", "refs/remotes"),
        ),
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
        await git("checkout-index", "--index", "--force", "-z", "--stdin", stdin=restored)
    scratch.manifest.write_bytes(manifest)
    await in_thread(_give_git_dir, scratch, repository, shadow, head, refs)
    if tree:
        await git.with_env(GIT_INDEX_FILE=scratch.git_dir / "index")(
            "read-tree", "--reset", "-i", head
        )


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
    for name in () if is_kept else ("tree", "git", "tmp", "index", "index.lock"):
        remove(scratch.path / name)
    for stale in (scratch.swept, scratch.manifest, scratch.ready):
        remove(stale)
    (scratch.path / "rules").write_bytes(digest)
    scratch.tree.mkdir(exist_ok=True)
    scratch.temp.mkdir()
    return is_kept


def _give_git_dir(
    scratch: Scratch, repository: Repository, shadow: Shadow, commit: str, refs: bytes
) -> None:
    path = scratch.git_dir
    lay_out(path, repository)
    with (path / "config").open("ab") as config:
        config.write(config_text(_FOR_CODEX))
    with (path / "info/attributes").open("ab") as attributes:
        attributes.write(b"* -filter\n")
    # Copied, because the job's own objects are hidden from the sandbox.
    for name in ("pack", "info"):
        shutil.copytree(shadow.objects / name, path / "objects" / name, dirs_exist_ok=True)
    shutil.copy2(scratch.index, path / "index")
    (path / "packed-refs").write_bytes(refs)
    (path / _BRANCH).write_text(f"{commit}\n")
    (path / "HEAD").write_text(f"ref: {_BRANCH}\n")
    (scratch.tree / ".git").write_bytes(b"gitdir: %s\n" % os.fsencode(path))
