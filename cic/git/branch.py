"""Making and deleting a branch in the user's repository, without touching files or index."""

import os

from cic.contract.errors import Failure
from cic.git.repository import Repository
from cic.git.shadow import Shadow

# Who commits where the user has not said, and in cic's own commits.
IDENTITY = {"name": "cic", "email": "cic@localhost"}


def _refusal(name: str, why: str) -> Failure:
    message = f"Nothing was changed. The branch {name} {why}."
    return Failure("invalid_arguments", message, field="branch")


async def tip_of(repository: Repository, name: str) -> str | None:
    done = await repository.git.attempt("show-ref", "--verify", "--hash", f"refs/heads/{name}")
    return None if done.returncode else done.stdout.decode().strip()


async def _is_checked_out(repository: Repository, name: str) -> bool:
    listing = await repository.git("worktree", "list", "--porcelain")
    return os.fsencode(f"branch refs/heads/{name}") in listing.split(b"\n")


async def require_new(repository: Repository, name: str) -> None:
    checked = await repository.git.attempt("check-ref-format", f"refs/heads/{name}")
    if checked.returncode or name in ("HEAD", "@") or name.startswith("-"):
        raise _refusal(name, "has a name that git does not allow")
    if await tip_of(repository, name) or await _is_checked_out(repository, name):
        raise _refusal(name, "exists already; choose another name")


async def commit_as_user(
    repository: Repository, shadow: Shadow, tree: str, parent: str | None, message: str
) -> str:
    """Commit `tree` in the shadow, by the user. No hook runs, and nothing is signed."""
    config, people = repository.config, {}
    for role in ("author", "committer"):
        for key, fallback in IDENTITY.items():
            variable = f"GIT_{role}_{key}".upper()
            configured = config.get(f"{role}.{key}") or config.get(f"user.{key}")
            people[variable] = os.environ.get(variable) or configured or fallback
    parents = ("-p", parent) if parent else ()
    git = shadow.git.with_env(**people)
    return await git.line("commit-tree", tree, *parents, stdin=message.encode())


async def create(
    repository: Repository, shadow: Shadow, name: str, commit: str, parent: str | None
) -> None:
    """Copy the shadow's `commit` into the repository, then point a new branch at it."""
    revisions = f"{commit}\n" + (f"^{parent}\n" if parent else "")
    pack = await shadow.git("pack-objects", "-q", "--revs", "--stdout", stdin=revisions.encode())
    update = ("update-ref", "-m", "cic apply", f"refs/heads/{name}", commit, "")
    for arguments, stdin in ((("unpack-objects", "-q"), pack), (update, b"")):
        done = await repository.git.attempt(*arguments, stdin=stdin)
        if done.returncode:
            said = done.stderr.decode(errors="replace").strip()
            raise Failure("worktree_error", f"git cannot make the branch {name}: {said}")


async def delete(repository: Repository, name: str, commit: str) -> None:
    """Delete a branch that is still at `commit`. One that has gone already is no error."""
    if tip := await tip_of(repository, name):
        if tip != commit:
            raise _refusal(name, "has moved since cic made it")
        if await _is_checked_out(repository, name):
            raise _refusal(name, "is checked out")
        await repository.git("update-ref", "-d", f"refs/heads/{name}", commit)
