"""What a delegate takes over from the review that it follows."""

from cic.jobs.baseline import Baseline
from cic.jobs.env import JobEnv
from cic.runs.review.history import PastReview, followed_jobs
from cic.runs.review.prompts import findings_for_delegate


def _followed_review(env: JobEnv, follow_up: str | None) -> PastReview | None:
    """Find the thread's last review, unless a delegate has already worked on its findings."""
    for folder in followed_jobs(env, follow_up):
        if past := PastReview.load(folder):
            return past
        if (baseline := Baseline.load(folder)) and baseline.has_patch:
            break
    return None


def findings_to_fix(env: JobEnv, follow_up: str | None) -> list[str]:
    """Give the findings and their scripts, which the review's own thread has never seen."""
    past = _followed_review(env, follow_up)
    if not (past and past.outstanding):
        return []
    return [findings_for_delegate(past.outstanding, env.settings.max_input_bytes // 2)]
