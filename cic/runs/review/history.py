"""What a finished review leaves for later: for a follow-up, and to tell whether it is stale."""

from collections.abc import Iterator
from pathlib import Path
from typing import Self

from cic.base.files import read_or_empty, write_atomically
from cic.base.paths import inside_any, project_root, shown
from cic.base.tasks import in_thread
from cic.contract.common import Model, ReviewFinding
from cic.contract.errors import Failure
from cic.contract.requests import ReviewTarget
from cic.contract.review import Reviewed
from cic.git.diff import write_diff
from cic.jobs.env import JobEnv
from cic.runs.review.coverage import divide, hunk_limit
from cic.runs.review.target import Target, borrowing, resolve_target
from cic.runs.review.triage import triage
from cic.store.folder import JobFolder
from cic.store.store import Store


class PastReview(Model):
    job_id: str
    cwd: str
    request: ReviewTarget
    reviewed: Reviewed
    # Whether every pass gave an answer.
    is_whole: bool
    # Its findings, and the earlier ones that it did not call fixed.
    outstanding: list[ReviewFinding]
    ids_used: int

    @classmethod
    def load(cls, folder: JobFolder) -> Self | None:
        try:
            return cls.model_validate_json(read_or_empty(folder.review_path))
        except ValueError:
            return None

    def save(self, folder: JobFolder) -> None:
        write_atomically(folder.review_path, self.model_dump_json(exclude_none=True).encode())


def followed_jobs(env: JobEnv, job_id: str | None) -> Iterator[JobFolder]:
    """Yield the job that a run follows, then the one which that followed, and so on."""
    store, seen = Store(env.settings.state_dir), set()
    while job_id and job_id not in seen:
        seen.add(job_id)
        yield (folder := store.folder(job_id))
        job_id = (folder.read_spec() or {}).get("follow_up")


def last_review(env: JobEnv, follow_up: str | None) -> PastReview | None:
    return next(filter(None, map(PastReview.load, followed_jobs(env, follow_up))), None)


async def changes_since(past: PastReview, target: Target, env: JobEnv, budget: int) -> str:
    """Show the difference from what `past` reviewed, withheld and masked as a review's is."""
    shadow, old = target.shadow, past.reviewed.target
    path = shadow.path / "since.diff"
    if project_root(Path(past.cwd)) != shadow.root:  # What is denied there is not known here.
        return "This cannot be shown: the last review was of another checkout."
    try:
        with borrowing(shadow, _objects(past, env)):
            diff = await write_diff(
                shadow,
                old,
                target.new,
                path,
                hunk_bytes=hunk_limit(budget),
                pathspecs=target.pathspecs,
            )
            files = await triage(shadow, old, diff, {}, inside_any(target.denied, shadow.root))
        part = await in_thread(lambda: divide(diff, files, (), budget=budget, max_passes=1))
    except Failure:
        return "This cannot be shown: the earlier version is gone."
    finally:
        path.unlink(missing_ok=True)
    names = ", ".join(map(shown, sorted(part.omitted)[:30]))[:500]
    rest = f"Also changed: {names}" if names else ""
    return "".join(one.text for one in part.passes) + rest or "Nothing."


async def is_stale(past: PastReview, env: JobEnv) -> bool:
    """Say whether the same request now names other content. `env.folder` is a spare one."""
    if past.request.patch_of:
        return False
    try:
        now = await resolve_target(past.request, JobEnv(env.settings, env.folder, Path(past.cwd)))
        if now.new == past.reviewed.target:
            return False
        now.shadow.borrow(_objects(past, env))
        trees = (past.reviewed.target, now.new, "--", *now.pathspecs)
        return bool((await now.shadow.git.attempt("diff-tree", "-r", "--quiet", *trees)).returncode)
    except Failure as failure:
        if failure.error.code == "store_unavailable":
            raise
        return True  # The branch, the path or the repository is gone.


def _objects(past: PastReview, env: JobEnv) -> Path:
    return Store(env.settings.state_dir).folder(past.job_id).shadow / "objects"
