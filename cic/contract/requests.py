"""Tool arguments. The descriptions are paid for in Claude's context, so they are terse."""

import contextlib
from typing import Annotated, Any, Self

import orjson
from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
)

from cic.contract.common import Detail, Isolation, Model, Scope, Untracked
from cic.contract.errors import Failure, Problem, reason_of
from cic.secrets.redact import sanitize

MAX_WAIT_SECONDS = 1800
MOST_PASSES = 16


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be blank")
    return text


def _fits_argv(text: str) -> str:
    if "\0" in text or len(text) > 16_384:
        raise ValueError("must be at most 16,384 characters, with no NUL")
    return text


def _unless_continuing(text: str | None, info: ValidationInfo) -> str | None:
    if text is None and not info.data.get("follow_up"):
        raise ValueError("is required, unless follow_up is given")
    return text


def _as_list(value: Any) -> Any:
    """Take one path, or a JSON list inside a string, as models send them."""
    if not isinstance(value, str):
        return value
    with contextlib.suppress(ValueError):
        if value.lstrip().startswith("[") and all(isinstance(x, str) for x in orjson.loads(value)):
            return orjson.loads(value)
    return [value]


Text = Annotated[str, AfterValidator(_not_blank)]
Prompt = Annotated[Text | None, AfterValidator(_unless_continuing)]
Argument = Annotated[str, AfterValidator(_fits_argv)]
Name = Annotated[Argument, AfterValidator(str.strip)]
Paths = Annotated[list[Argument], BeforeValidator(_as_list)]
Keyword = Annotated[Name, AfterValidator(str.lower)]
JobId = Annotated[Text, AfterValidator(lambda text: text.strip().lower())]


class Request(Model):
    # Any length bound also makes pydantic refuse text that is not valid Unicode.
    model_config = ConfigDict(extra="forbid", frozen=True, str_max_length=2**30)

    @classmethod
    def parse(cls, arguments: dict[str, Any]) -> Self:
        """Validate, reporting which argument is wrong but never its value."""
        fields = cls.model_fields
        optional = {name for name, field in fields.items() if not field.is_required()}
        given = {k: v for k, v in arguments.items() if not (k in optional and v in (None, ""))}
        try:
            return cls.model_validate(given)
        except ValidationError as rejection:
            problems = [cls._problem(error) for error in rejection.errors()[:10]]
        message = "; ".join(f"{problem.field}: {problem.reason}" for problem in problems)
        raise Failure("invalid_arguments", message, details=problems[0], invalid_arguments=problems)

    @classmethod
    def _problem(cls, error: Any) -> Problem:
        name = str(error["loc"][0]) if error["loc"] else "arguments"
        if error["type"] == "extra_forbidden":
            known = list(cls.model_fields)
            return Problem(
                field=sanitize(name, 60), reason="unknown argument", allowed_values=known
            )
        allowed = cls.input_schema()["properties"].get(name, {}).get("enum")
        return Problem(field=name, reason=reason_of(error), allowed_values=allowed)

    @classmethod
    def input_schema(cls) -> dict[str, Any]:
        """Build the JSON Schema, less what tells a caller nothing and would double its size."""

        def lean(field: dict[str, Any]) -> dict[str, Any]:
            merged = field.pop("anyOf", [{}])[0] | field
            return {
                key: lean(value) if key == "items" else value
                for key, value in merged.items()
                if key not in ("title", "maxLength") and value is not None and value is not False
            }

        generated = cls.model_json_schema()
        required, fields = generated.get("required", []), generated["properties"]
        first = [name for name in ("question", "task", *required) if name in fields]
        properties = {name: lean(fields[name]) for name in dict.fromkeys([*first, *fields])}
        schema = {"type": "object", "properties": properties, "additionalProperties": False}
        return schema | ({"required": required} if required else {})


class InWorkspace(Request):
    workspace_root: Argument | None = Field(None, description="Absolute")


class Isolated(InWorkspace):
    isolation: Isolation | None = None


class WithModel(Request):
    model: Name | None = None


class WithContext(Request):
    extra_context: str | None = None


class RunRequest(WithModel, Isolated):
    reasoning_effort: Keyword | None = None
    follow_up: JobId | None = Field(None, description="Job id to continue")
    images: Paths | None = None
    timeout_seconds: int | None = None
    wait_for_quota: bool = False
    detail: Detail = "summary"


class FromSnapshot(Isolated):
    untracked: Untracked | None = None


class ConsultRequest(RunRequest, WithContext):
    question: Prompt = Field(None, validate_default=True)


class ReviewTarget(FromSnapshot, WithContext):
    scope: Scope | None = None
    base: Name | None = Field(None, description="Reviews base...HEAD")
    commit: Name | None = None
    patch_of: JobId | None = Field(None, description="Delegate job id")
    paths: Paths | None = Field(None, description="Repo-relative; :!path excludes")
    max_passes: int = Field(
        1, ge=1, le=MOST_PASSES, description="Paid runs to split a large diff over"
    )


class ReviewRequest(RunRequest, ReviewTarget):
    confirm: bool = Field(False, description="Paid run to reproduce findings")


class DelegatePlan(WithModel, FromSnapshot):
    task: Text
    verify: Argument | None = Field(None, description="Run on the unedited copy")


class DelegateRequest(RunRequest, FromSnapshot):
    task: Prompt = Field(None, validate_default=True)
    verify: Argument | None = Field(None, description="Shell command that tests the patch")
    max_repairs: int = Field(0, ge=0, le=5, description="Paid turns to fix a failed verify")
    attempts: int = Field(1, ge=1, le=4, description="Paid rival runs; the best is returned")


class StatusRequest(Request):
    refresh: bool = Field(False, description="Fetch the quota now if stale (free)")


class JobRequest(Request):
    job_id: JobId
    # Accepted and unused: a job id works from any workspace.
    workspace_root: Argument | None = None


class SteerRequest(Request):
    job_id: JobId
    message: Text


class LogRequest(Request):
    job_id: JobId
    after: int = Field(0, ge=0, lt=2**31, description="Step number")


class ApplyOptions(InWorkspace):
    branch: Name | None = Field(None, description="Commit on this new branch instead")
    undo: bool = False


class ApplyRequest(ApplyOptions):
    job_id: JobId
    paths: Paths | None = None
    discard: bool = False


class ApplyWords(ApplyOptions):
    """`cic apply`, whose first word may be a job or a path."""

    words: list[Argument]


class JobStatusRequest(JobRequest):
    wait_seconds: float = Field(0, ge=0, le=MAX_WAIT_SECONDS)


class ConsumeRequest(JobRequest):
    detail: Detail | None = None


class JobResultRequest(ConsumeRequest, JobStatusRequest):
    pass


class JobListRequest(InWorkspace):
    all_workspaces: bool = False
    limit: int = Field(20, ge=1)
