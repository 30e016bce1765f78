"""Envelopes, drawn for people."""

import re
import sys
from collections.abc import Iterable, Iterator

from cic.cli.render_apply import applied_lines
from cic.cli.render_jobs import job_list_lines, job_state
from cic.cli.render_log import edit_lines, log_lines
from cic.cli.render_run import answer_lines, plan_lines
from cic.cli.text import Line, duration, line, verbatim
from cic.cli.wording import for_people, message_of
from cic.contract.budget import Envelope
from cic.contract.errors import REMEDIES

_BAR_CELLS = 24
# In place of the repairs that speak of tools, arguments or the host.
_ADVICE = {
    "job_not_found": "`cic jobs --all` lists the jobs.",
    "timeout": "Raise --timeout, or leave it out.",
    "invalid_config": "Correct or remove that setting.",
    "unexpanded_env_placeholder": "Give the variable a value, or unset it.",
    "invalid_codex_config": "Correct Codex's config.toml, or pass --isolation ignore-config.",
    "not_a_git_repo": "Point -C at a repository, or run `git init`.",
    "follow_up_unavailable": "Run it again without --follow-up.",
    "no_patch": "`cic jobs` shows what has become of each patch.",
    "apply_conflict": "`cic delegate --follow-up JOB` redoes the work on the current files.",
}


def show(envelope: Envelope) -> None:
    if "stat" in envelope and envelope["diff"] and not sys.stdout.isatty():
        sys.stdout.buffer.write(envelope["diff"].encode())  # As it is, for `git apply`.
        sys.stdout.flush()
    elif {"deadline_seconds", "meta"} <= envelope.keys():  # Just started: for `J=$(cic …)`.
        draw([verbatim(envelope["job_id"])])
        draw([*envelope_lines(envelope)][1:], to_stderr=True)
    else:
        draw(envelope_lines(envelope), to_stderr=not envelope["ok"], may_page=sys.stdout.isatty())


def show_correction(job: Envelope) -> None:
    short = job["job_id"][:8]
    accepted = (f"Correction accepted for job {short}.", "green")
    draw([line(accepted, " Codex gets it at its next step."), _following(short)])


def draw(lines: Iterable[Line], *, to_stderr: bool = False, may_page: bool = False) -> None:
    stream = sys.stderr if to_stderr else sys.stdout
    if stream.isatty():
        from cic.cli.terminal import draw_on_terminal

        draw_on_terminal(lines, stream, may_page=may_page)
    else:  # Rich would turn tabs into spaces, and takes seconds over a large diff.
        plain = "".join("".join(text for text, _ in parts) + "\n" for parts in lines)
        stream.write(plain.encode(stream.encoding, "replace").decode(stream.encoding))
        stream.flush()


def envelope_lines(envelope: Envelope) -> Iterator[Line]:
    if not envelope["ok"]:
        return _error(envelope)
    drawers = {
        "summary": answer_lines,
        "prompt_bytes": plan_lines,
        "codex_found": _status,
        "jobs": job_list_lines,
        "already_applied": applied_lines,
        "steps": log_lines,
        "stat": edit_lines,
        "job_id": _job,
    }
    return next(drawer for key, drawer in drawers.items() if key in envelope)(envelope)


def _error(envelope: Envelope) -> Iterator[Line]:
    error = envelope["error"]
    yield line((f"{error['code']}: ", "bold red"), message_of(error))
    repair = error["repair"]
    # Then the message has said what to do.
    is_continued = repair["next_step"] == "start_new_job" and repair.get("arguments")
    if error["code"] == "job_running":
        yield line(f"`cic watch {repair['arguments']['job_id'][:8]}` waits for it.")
    elif error["retry_after_ms"]:
        yield line(f"Try again in {duration(error['retry_after_ms'] / 1000)}.")
    elif repair["next_step"] != "correct_arguments" and not is_continued:
        advice = repair["alternative"]
        if advice == REMEDIES[error["code"]].advice:
            advice = _ADVICE.get(error["code"], advice)
        job = envelope["meta"].get("job_id", "JOB")[:8]
        yield line(re.sub(r"\bJOB\b", job, for_people(advice)))
    if envelope.keys() & {"patch", "summary", "not_in_patch", "notes"}:
        yield from answer_lines(envelope)


def _status(status: Envelope) -> Iterator[Line]:
    verdict = ("Ready", "bold green") if status["ready"] else ("Not ready: ", "bold red")
    detail = status["readiness_detail"]
    for code, advice in _ADVICE.items():
        detail = detail.replace(REMEDIES[code].advice, advice)
    yield line(verdict, "" if status["ready"] else detail)
    sandbox = {True: "starts, and hides what it should", False: "cannot start", None: "not checked"}
    if status["codex_found"]:
        yield line(("codex    ", "dim"), f"{status['codex_version']}  {status['codex_path']}")
        yield line(("login    ", "dim"), status["auth_detail"])
        yield line(("sandbox  ", "dim"), sandbox[status["sandbox_ok"]])
    if mode := status["scratch_mode"]:
        yield line(("copy     ", "dim"), f"{mode}: {status['scratch_detail']}")
    if status["sockets"] is not None:
        state = "on" if status["sockets"] else "off"
        yield line(("sockets  ", "dim"), f"{state}: {status['sockets_detail']}")
    quota = status["rate_limit"]
    age = f", as of {duration(quota['age_seconds'])} ago" if quota["as_of"] else ""
    yield line(("quota    ", "dim"), f"{quota['status']}{age}. {quota['note'] or ''}".strip())
    for window in filter(None, (quota["primary"], quota["secondary"])):
        yield _window(window)
    for warning in filter(None, (status["version_warning"], *status["config_warnings"])):
        yield line((warning, "yellow"))


def _window(window: Envelope) -> Line:
    span = duration(window["window_minutes"] * 60) if window["window_minutes"] else "window"
    left = window["remaining_percent"]
    if left is None:
        return line(f"  {span:<7}", ("no current reading", "dim"))
    cells = round(min(left, 100) / 100 * _BAR_CELLS)
    until = window["seconds_until_reset"]
    return line(
        f"  {span:<7}",
        ("█" * cells, "green" if left >= 25 else "red"),
        ("░" * (_BAR_CELLS - cells), "dim"),
        f" {left:3.0f}% left" + (f", resets in {duration(until)}" if until else ""),
    )


def _following(short: str) -> Line:
    return line((f"`cic watch {short}` follows it; `cic cancel {short}` stops it.", "dim"))


def _job(job: Envelope) -> Iterator[Line]:
    short = job["job_id"][:8]
    yield line(f"{job['job_id']} ", job_state(job))
    for warning in job.get("meta", {}).get("compat_warnings", ()):
        yield line((warning, "yellow"))
    if job["status"] == "running":
        yield _following(short)
    elif job.get("detail"):
        yield line((f"`cic result {short}` shows the edits made so far.", "dim"))
