"""Completes a job's id in the shell."""

import contextlib
import os
from pathlib import Path

from click.shell_completion import CompletionItem

_MOST = 30


def complete_job(_context: object, _parameter: object, typed: str) -> list[CompletionItem]:
    """List this repository's jobs, newest first. It only reads, so it starts no supervisor."""
    from cic.base.paths import project_root
    from cic.config import Configuration
    from cic.contract.errors import Failure
    from cic.store.store import Store

    here, records = str(project_root(Path.cwd())), []
    for folder in Store(Configuration(os.environ).settings.state_dir).folders():
        with contextlib.suppress(Failure):
            if folder.job_id.startswith(typed.lower()):
                records.append(folder.read_record())
    newest = sorted((r for r in records if r.project == here), key=lambda r: -r.started_at)
    length = max(8, len(typed))
    return [CompletionItem(r.job_id[:length], help=r.title) for r in newest[:_MOST]]
