"""Rewords what cic says to a model, in tools and arguments, as commands and options."""

import re

from cic.contract.budget import Envelope
from cic.project_file import NAME as PROJECT_FILE

_OPTIONS = {
    "workspace_root": "-C",
    "extra_context": "--context",
    "reasoning_effort": "--effort",
    "timeout_seconds": "--timeout",
    "all_workspaces": "--all",
    "images": "--image",
    "job_id": "JOB",
    "paths": "PATHS",
    "question": "QUESTION",
    "task": "TASK",
}
_ARGUMENTS = (
    *("follow_up", "max_passes", "max_repairs", "wait_for_quota", "patch_of"),
    *(name for name in _OPTIONS if "_" in name),
)
# These are ordinary words too, so they count only with a value, or as what a message is about.
_WORDS = ("scope", "base", "commit", "isolation", "untracked", "model", "verify", "attempts")
_COMMANDS = {
    "codex_job_result": "cic watch",
    "codex_job_list": "cic jobs",
    "codex_job_log": "cic log",
    "codex_job_cancel": "cic cancel",
    "codex_job_steer": "cic steer",
    "codex_apply": "cic apply",
    "codex_status": "cic status",
}
_VALUE = r'=(?:"([^"]*)"|(\d+))'
_ARGUMENT = re.compile(
    rf"(?<![\w./-])(?:({'|'.join(_ARGUMENTS)})\b(?![/.]\w)|({'|'.join(_WORDS)})(?==))(?:{_VALUE})?"
)


def option_for(argument: str) -> str:
    return _OPTIONS.get(argument) or "--" + argument.replace("_", "-")


def message_of(error: Envelope) -> str:
    """Reword an error's message, which may start with the argument that it is about."""
    text: str = error["message"]
    if (error.get("details") or {}).get("field") == PROJECT_FILE:  # Its keys are no options.
        return text
    problems = error.get("invalid_arguments") or filter(None, [error.get("details")])
    for field in (problem["field"] for problem in problems):
        if field.islower() and field.isidentifier():
            start = rf"(^|; ){field}\b(?!=)(?:: Input(?= should )|:(?= is | must ))?"
            text = re.sub(start, rf"\1{option_for(field)}", text)
    return for_people(text)


def for_people(text: str) -> str:
    def as_option(found: re.Match[str]) -> str:
        value = found[3] or found[4]
        return option_for(found[1] or found[2]) + (f" {value}" if value else "")

    text = _ARGUMENT.sub(as_option, text)
    text = re.sub(rf"\b({'|'.join(_COMMANDS)})\b", lambda found: f"`{_COMMANDS[found[0]]}`", text)
    return re.sub(r"(?<![\w/])([0-9a-f]{8})[0-9a-f]{24}(?![\w/])", r"\1", text)
