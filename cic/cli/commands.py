"""The commands and their options. Each imports what it needs when it runs, so help is instant."""

import contextlib
import fcntl
import os
import re
import select
import stat
import sys
import termios
from collections.abc import Callable
from typing import Any, NoReturn

import click

from cic import __version__
from cic.cli.completion import (
    complete_file,
    complete_first_job,
    complete_folder,
    complete_job,
    complete_job_or_file,
)
from cic.cli.front import INTERRUPTED, fork_front
from cic.cli.review_arguments import review_target

_PIPE_SECONDS = 0.01  # For a caller that only closes the pipe.

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def _choice(*values: str) -> click.Choice[str]:
    return click.Choice(values, case_sensitive=False)


def _stack(*decorators: Decorator) -> Decorator:
    def apply(function: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


_json = click.option("--json", "as_json", is_flag=True, help="Print the envelope as JSON.")
_folder = click.option(
    "-C",
    "--workspace",
    "workspace_root",
    metavar="DIR",
    shell_complete=complete_folder,
    help="Work here, not in this folder.",
)
_optional_job = _stack(
    click.argument("job_id", metavar="[JOB]", required=False, shell_complete=complete_job), _json
)
_context = click.option(
    "--context", "extra_context", metavar="TEXT", help="More for Codex to know. `-` reads stdin."
)
_snapshot = _stack(
    click.option("--untracked", type=_choice("include", "exclude"), help="New files [include]."),
    click.option("--dry-run", is_flag=True, help="Show what would be sent, and spend nothing."),
)
_report = _stack(
    click.option(
        "--fail-on",
        type=_choice("critical", "high", "medium", "low", "nit"),
        help="Fail a review only for such a finding or worse, or for what went unread.",
    ),
    click.option(
        "--format",
        "form",
        type=_choice("text", "github", "sarif", "markdown"),
        help="How to print a review [text].",
    ),
)
_run = _stack(
    _folder,
    click.option("-m", "--model", metavar="NAME", help="Default: your Codex config's."),
    click.option("--effort", "reasoning_effort", metavar="NAME", help="E.g. low, medium, high."),
    click.option("--isolation", type=_choice("inherit", "ignore-config", "ignore-rules")),
    click.option(
        "--follow-up",
        metavar="JOB",
        shell_complete=complete_job,
        help="Continue that job, with its options.",
    ),
    click.option(
        "--image",
        "images",
        metavar="FILE",
        multiple=True,
        shell_complete=complete_file,
        help="Attach it. Repeatable.",
    ),
    click.option("--timeout", "timeout_seconds", type=int, metavar="SECONDS", help="Deadline."),
    click.option("--wait-for-quota", is_flag=True, help="At a usage limit, wait for the reset."),
    click.option("--background", is_flag=True, help="Print the job's id and return."),
    _json,
)


def _call(tool: str, **options: Any) -> NoReturn:
    if options.get("extra_context") == "-":
        options["extra_context"] = _stdin()
    elif "model" in options or "extra_context" in options:
        _mention_unread_stdin("`--context -`" if "extra_context" in options else "`-` as the task")
    if options.get("as_json") and options.get("form"):
        raise click.UsageError("--json contradicts --format; drop one of them.")
    front = None
    if options.pop("background", False):
        tool, front = f"{tool}_async", fork_front()
    if options.get("workspace_root"):
        options["workspace_root"] = os.path.abspath(os.path.expanduser(options["workspace_root"]))
    if "images" in options:
        paths = map(os.path.expanduser, options["images"])
        options["images"] = [*map(os.path.abspath, paths)] or None
    from cic.cli.invoke import invoke

    # All output is flushed. Python's own exit would turn a closed pipe into status 120.
    os._exit(invoke(tool, front, **options))


def _run_or_plan(tool: str, planner: str, unused: tuple[str, ...], **options: Any) -> NoReturn:
    if not options.pop("dry_run"):
        _call(tool, **options)
    if options["follow_up"]:
        raise click.UsageError("--dry-run cannot show a follow-up; drop one of the two options.")
    unused += ("reasoning_effort", "follow_up", "images", "timeout_seconds", "wait_for_quota")
    unused += ("background",)
    _call(planner, **{name: value for name, value in options.items() if name not in unused})


def _stdin() -> str:
    if not sys.stdin or sys.stdin.closed:
        raise click.UsageError("`-` needs an open stdin, and can read it only once.")
    # Other encodings and oversized input are refused where all arguments are checked.
    with sys.stdin:
        return sys.stdin.buffer.read(2**26).decode("utf-8-sig", "surrogateescape")


def _mention_unread_stdin(remedy: str) -> None:
    """Say so where something is piped in, since it is read only when asked for."""
    with contextlib.suppress(OSError, ValueError, AttributeError):
        found = os.fstat(sys.stdin.fileno())
        is_pipe = stat.S_ISFIFO(found.st_mode)
        if is_pipe and select.select([sys.stdin], [], [], _PIPE_SECONDS)[0]:
            is_pipe = any(fcntl.ioctl(sys.stdin, termios.FIONREAD, bytes(4)))
        if is_pipe or (stat.S_ISREG(found.st_mode) and found.st_size):
            click.echo(f"Not reading stdin: {remedy} would send it to Codex.", err=True)


def _text(words: tuple[str, ...]) -> str:
    return _stdin() if words == ("-",) else " ".join(words)


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:  # Click would exit with 1, which is a verdict here.
            sys.exit(INTERRUPTED)


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__)
def cic() -> None:
    """Second opinions, reviews and delegated patches from OpenAI's Codex.

    JOB is a job id or a unique prefix of one. Exit status: 0 success, 1 a review that did not
    pass, a check that failed or a Codex that is not ready, 2 an error, 70 a crash, 130 interrupted.
    """


@cic.command()
def serve() -> None:
    """Run the MCP server on stdio."""
    from cic.cli import entry

    entry.serve()


@cic.command()
@_json
def status(**options: Any) -> None:
    """Show whether Codex is ready, and the quota left."""
    _call("codex_status", refresh=True, **options)


@cic.command()
@click.argument("question", nargs=-1)
@_context
@_run
def consult(question: tuple[str, ...], **options: Any) -> None:
    """Ask for a read-only second opinion. `-` reads stdin."""
    _call("codex_consult", question=_text(question), **options)


@cic.command()
@click.argument(
    "words", metavar="[BASE...COMMIT] [PATHS]...", nargs=-1, shell_complete=complete_file
)
@click.option("--staged", "--cached", "staged", is_flag=True, help="Review what is staged.")
@click.option("--scope", type=_choice("working_tree", "staged", "branch", "commit", "since_base"))
@click.option("--base", metavar="REV", help="Review BASE...HEAD, or BASE...COMMIT.")
@click.option("--commit", metavar="REV", help="Review one commit.")
@click.option(
    "--patch-of", metavar="JOB", shell_complete=complete_job, help="Review that delegate's patch."
)
@click.option("--confirm", is_flag=True, help="One more run, to reproduce the findings.")
@click.option("--max-passes", type=int, metavar="N", help="Split a large diff over up to N runs.")
@_report
@_context
@_snapshot
@_run
def review(**options: Any) -> None:
    """Review git changes; exit 0 only on a pass, or as --fail-on says.

    By default all uncommitted work. PATHS start here or else at the root; :!PATH excludes.
    """
    if (options["fail_on"] or options["form"]) and (options["dry_run"] or options["background"]):
        raise click.UsageError("--fail-on and --format need a result: give them to `cic watch`.")
    unused = ("model", "confirm")
    _run_or_plan("codex_review_changes", "codex_dry_run", unused, **review_target(**options))


@cic.command(hidden=True)
def gate() -> None:
    """Answer a Claude Code hook for the plugin's review gate."""
    from cic.cli.gate import gate

    gate()


@cic.command()
@click.argument("task", nargs=-1)
@click.option("--verify", metavar="COMMAND", help="Run this in the sandbox afterwards.")
@click.option("--max-repairs", type=int, metavar="N", help="Turns to fix a failed --verify [0].")
@click.option("--attempts", type=int, metavar="N", help="Independent runs; the best is shown [1].")
@_snapshot
@_run
def delegate(task: tuple[str, ...], **options: Any) -> None:
    """Have a task done in a scratch copy, as a patch. `-` reads stdin."""
    _run_or_plan(
        "codex_delegate",
        "codex_delegate_dry_run",
        ("max_repairs", "attempts"),
        task=_text(task),
        **options,
    )


@cic.command()
@click.option("--all", "all_workspaces", is_flag=True, help="Of every workspace.")
@click.option("--limit", type=int, metavar="N", help="At most this many [20].")
@_folder
@_json
def jobs(**options: Any) -> None:
    """List this workspace's jobs."""
    _call("codex_job_list", **options)


@cic.command()
@_report
@_optional_job
def watch(**options: Any) -> None:
    """Show a job's steps as they come, then its result. Ctrl-C leaves it running.

    JOB defaults to this repository's newest job.
    """
    _call("codex_job_result", watch=True, **options)


@cic.command()
@_report
@_optional_job
def result(**options: Any) -> None:
    """Show a job's result. By default, the newest job's."""
    _call("codex_job_result", **options)


@cic.command()
@click.option("--after", type=int, metavar="N", help="Only the steps after this one.")
@_optional_job
def log(**options: Any) -> None:
    """Show a job's steps. By default, the newest job's."""
    _call("codex_job_log", **options)


@cic.command()
@click.option("--stat", is_flag=True, help="Only the files, with their counts.")
@_optional_job
def diff(**options: Any) -> None:
    """Show a delegate's edits so far. By default, the newest delegate's."""
    _call("cic diff", **options)


@cic.command()
@click.argument(
    "words", metavar="[JOB] MESSAGE", nargs=-1, required=True, shell_complete=complete_first_job
)
@_json
def steer(words: tuple[str, ...], **options: Any) -> None:
    """Give a running job a correction. `-` reads stdin.

    Without JOB, it goes to the one job that is running here.
    """
    *job, message = words
    if len(job) > 1 or (not job and re.fullmatch("(?i)(?=.*[0-9])[0-9a-f]{4,32}", message)):
        raise click.UsageError("Give the message as one quoted argument, after any JOB.")
    _call("codex_job_steer", job_id=job[0] if job else None, message=_text((message,)), **options)


@cic.command()
@_optional_job
def cancel(**options: Any) -> None:
    """Stop a job, keeping its edits so far. By default, the one that is running here."""
    _call("codex_job_cancel", **options)


@cic.command()
@click.argument("words", metavar="[JOB] [PATHS]...", nargs=-1, shell_complete=complete_job_or_file)
@click.option("--branch", metavar="NAME", help="Commit on a new branch, and change no file.")
@click.option("--undo", is_flag=True, help="Take an apply back, keeping later edits.")
@_folder
@_json
def apply(words: tuple[str, ...], **options: Any) -> None:
    """Put a job's patch into the working tree, all or nothing.

    By default, this repository's newest pending patch, unless it failed verify. With PATHS, the
    other files stay pending.
    """
    _call("cic apply", words=[*words], **options)


@cic.command()
@click.argument("job_id", metavar="JOB", shell_complete=complete_job)
@_json
def discard(**options: Any) -> None:
    """Delete a job, with its patch."""
    _call("codex_apply", discard=True, **options)


@cic.command()
def selftest() -> None:
    """Test your codex and its sandbox against a scripted model. Free."""
    from cic.cli.selftest import selftest

    sys.exit(selftest())
