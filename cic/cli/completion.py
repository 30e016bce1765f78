"""Completes a job's id or a path in the shell."""

import os
from pathlib import Path

import click
from click.shell_completion import CompletionItem

_MOST = 30


def complete_job(_context: object, _parameter: object, typed: str) -> list[CompletionItem]:
    """List this repository's jobs, newest first. It only reads, so it starts no supervisor."""
    from cic.base.paths import project_root
    from cic.config import Configuration
    from cic.store.store import Store

    store, here = Store(Configuration(os.environ).settings.state_dir), str(project_root(Path.cwd()))
    newest = [
        r for r in store.records() if r.project == here and r.job_id.startswith(typed.lower())
    ]
    newest.sort(key=lambda record: -record.started_at)
    length = max(8, len(typed))
    return [CompletionItem(r.job_id[:length], help=r.title) for r in newest[:_MOST]]


def complete_first_job(context: click.Context, _: object, typed: str) -> list[CompletionItem]:
    return [] if context.params.get("words") else complete_job(context, None, typed)


def complete_job_or_file(context: click.Context, _: object, typed: str) -> list[CompletionItem]:
    return complete_first_job(context, None, typed) or complete_file(context, None, typed)


def complete_file(_context: object, _parameter: object, typed: str) -> list[CompletionItem]:
    return [CompletionItem(typed, type="file")]


def complete_folder(_context: object, _parameter: object, typed: str) -> list[CompletionItem]:
    return [CompletionItem(typed, type="dir")]
