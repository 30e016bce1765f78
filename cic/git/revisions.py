"""From a review's arguments to object ids, resolved once."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from cic.base.paths import EXCLUDE, holds, real
from cic.contract.common import Scope
from cic.contract.errors import Failure
from cic.git.repository import Repository

_DEFAULT_BRANCHES = ("main", "master", "trunk", "develop")
_MOST_PATHS = 1000


@dataclass(frozen=True)
class Span:
    """A change between two commits. `old` is the empty tree for a root commit."""

    old: str
    new: str
    base_name: str | None = None


def infer_scope(scope: Scope | None, base: str | None, commit: str | None) -> Scope:
    inferred: Scope = "branch" if base else "commit" if commit else "working_tree"
    scope = scope or inferred
    if base and scope not in ("branch", "since_base"):
        message = f'base contradicts scope="{scope}"; drop one of them.'
        raise Failure("invalid_arguments", message, field="base")
    if commit and scope not in ("commit", "branch"):
        message = f'commit contradicts scope="{scope}"; drop one of them.'
        raise Failure("invalid_arguments", message, field="commit")
    if scope == "commit" and not commit:
        message = 'commit must be given with scope="commit", e.g. HEAD.'
        raise Failure("invalid_commit", message, field="commit")
    return scope


def pathspecs(paths: list[str], root: Path) -> list[str]:
    """Turn `paths` into git pathspecs that start at `root` and carry no other magic."""
    specs = []
    for position, path in enumerate(paths, 1):
        exclude = EXCLUDE.match(path)
        name = path[exclude.end() :] if exclude else path
        name = _from_root(name, root) if name.startswith("/") else name
        if not name.strip() or name.startswith(("/", ":")) or ".." in name.split("/"):
            message = f"paths item {position} must lie in the repository, without `..`."
            raise Failure("invalid_paths", message, field="paths")
        specs.append(f":(exclude){name}" if exclude else name)
    if len(specs) > _MOST_PATHS:
        message = f"paths takes at most {_MOST_PATHS} items; name folders instead."
        raise Failure("invalid_paths", message, field="paths")
    return specs


def _from_root(absolute: str, root: Path) -> str:
    """Drop the root, by whichever link it is reached. A link inside it is a file of its own."""
    path = Path(os.path.normpath(absolute))
    for folder in reversed((path, *path.parents)):
        if holds(root, real(folder)):
            return f"./{real(folder).relative_to(root) / path.relative_to(folder)}"
    return absolute


async def commit_id(repository: Repository, revision: str) -> str | None:
    # In two steps, because `:/text` would take a `^{commit}` suffix for part of its text.
    for suffix in ("", "^{commit}"):
        arguments = ("rev-parse", "--verify", "--quiet", "--end-of-options", revision + suffix)
        revision = (
            (await repository.git.attempt(*arguments)).stdout.decode(errors="replace").strip()
        )
        if not re.fullmatch("[0-9a-f]{40,64}", revision):
            return None
    return revision


async def _resolve(repository: Repository, field: str, revision: str) -> str:
    if found := await commit_id(repository, revision):
        return found
    for remote in _remotes(repository):
        if await commit_id(repository, tracking := f"{remote}/{revision}"):
            message = f"{field} names no commit in this repository, but {tracking} does."
            raise Failure(f"invalid_{field}", message, field=field, arguments={field: tracking})
    advice = " For a range, give base and commit separately." if ".." in revision else ""
    message = f"{field} names no commit in this repository.{advice}"
    raise Failure(f"invalid_{field}", message, field=field)


def _remotes(repository: Repository) -> list[str]:
    named = re.findall(r"^remote\.(.+)\.url$", "\n".join(repository.config), re.MULTILINE)
    return list(dict.fromkeys(("origin", "upstream", *named)))


async def _default_base(repository: Repository) -> str:
    own = repository.config.get("init.defaultbranch")
    names = [*([own] if own else []), *_DEFAULT_BRANCHES]
    refs = [f"refs/remotes/{remote}/HEAD" for remote in _remotes(repository)]
    refs += [f"refs/{kind}/{name}" for name in names for kind in ("remotes/origin", "heads")]
    shape = "--format=%(refname) %(if)%(symref)%(then)%(symref:short)%(else)%(refname:short)%(end)"
    listed = await repository.git.line("for-each-ref", shape, *refs)
    existing = dict(line.split(" ") for line in listed.splitlines())
    for ref in refs:
        if ref in existing:
            return existing[ref]
    raise Failure("invalid_base", "No default branch was found; give base.", field="base")


async def branch_span(repository: Repository, base: str | None, commit: str | None) -> Span:
    if not commit and not repository.head:
        message = "The repository has no commits, so no branch; review the working tree."
        raise Failure("invalid_base", message, field="base")
    name = base or await _default_base(repository)
    start = await _resolve(repository, "base", name)
    tip = await _resolve(repository, "commit", commit or str(repository.head))
    fork = (await repository.git.attempt("merge-base", start, tip)).stdout.decode().strip()
    if fork:
        return Span(fork, tip, name)
    if (repository.common_dir / "shallow").exists():
        raise Failure("missing_objects", "This shallow clone ends before the branch's fork point.")
    raise Failure("invalid_base", "base shares no history with the reviewed commit.", field="base")


async def commit_span(repository: Repository, commit: str) -> Span:
    tip = await _resolve(repository, "commit", commit)
    # The raw object, since at a shallow boundary git pretends that there is no parent.
    git = repository.git.with_env(GIT_NO_REPLACE_OBJECTS="1")
    header = (await git.line("cat-file", "commit", tip)).split("\n", 2)[1]
    is_root = not header.startswith("parent ")
    return Span(repository.empty_tree if is_root else header.removeprefix("parent "), tip)


async def commit_messages(repository: Repository, span: Span) -> str:
    limit = () if span.old == repository.empty_tree else (f"^{span.old}",)
    count = "--max-count=100" if span.base_name else "--max-count=1"
    options = ("--encoding=UTF-8", "--reverse", "--format=%B", count)
    return await repository.git.line("rev-list", *options, span.new, *limit, "--")
