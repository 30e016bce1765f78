"""Where a job, a dry run or an apply does its work."""

from dataclasses import dataclass
from pathlib import Path

from cic.config import Settings
from cic.contract.errors import Failure
from cic.store.folder import JobFolder


@dataclass(frozen=True)
class JobEnv:
    settings: Settings
    folder: JobFolder
    cwd: Path
    # The job whose edits a follow-up starts from.
    edits_from: JobFolder | None = None


def refuse_oversized(settings: Settings, **texts: str | None) -> None:
    size = sum(len(text.encode()) for text in texts.values() if text)
    limit = settings.max_input_bytes
    if size > limit:
        names = [name for name, text in texts.items() if text]
        message = f"{' and '.join(names)}: {size} bytes, past MAX_INPUT_BYTES ({limit})."
        raise Failure(
            "input_too_large", message, field=names[-1], limit_bytes=limit, actual_bytes=size
        )
