"""Settings, read once from the environment."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, ValidationError

from cic.contract.common import Isolation, Model, Untracked
from cic.contract.errors import Failure, reason_of
from cic.secrets.redact import printable

PREFIX = "CODEX_IN_CLAUDE_"
# A number, so that a 0.2.0 which shares the store keeps such a job too.
NO_TTL = 10 * 365 * 86_400

# A number outside its range is clamped, and codex_status says so.
BOUNDS = {
    "timeout_seconds": (10, 600),
    "max_input_bytes": (1000, 1_000_000),  # Codex refuses prompts past 2**20 characters.
    "max_delegate_diff_bytes": (1000, 2**30),
    "max_output_bytes": (65_536, 2**30),
    "git_timeout_seconds": (1, 7200),
    "job_ttl": (60, NO_TTL),
    "job_max_seconds": (60, 7200),
    "job_max_count": (1, 1000),
    "max_parallel": (1, 128),
}

# `$HOME/x` too: nothing expands it in Claude Code's settings.json.
_PLACEHOLDER = re.compile(r"\$\{[^}]*\}|(^|[,\s])\$[A-Z_]+(/|,|$)")
# Taken for a name, such an item would match nothing, and DENY_READ would hide nothing.
_OTHER_LIST_SYNTAX = re.compile(r"""^\[?\s*["']|[:;\s]~?/|\{[^}]*$""")


def clamp(value: int, low: int, high: int) -> int:
    return max(low, min(value, high))


def _split(value: str) -> list[str]:
    items = [part.strip() for part in re.split("[,\n]", value) if part.strip()]
    if any(map(_OTHER_LIST_SYNTAX.search, items)):
        raise ValueError("separate items by commas alone, with no quotes, [] or {a,b}")
    return items


def _split_hosts(value: str) -> list[str]:
    return _split(re.sub(r"\w+://", "", value))  # People paste URLs.


def _host(value: str) -> str:
    """Reduce an address to the host, which is all that Codex's proxy matches."""
    host = urlsplit(f"//{value}").hostname or ""
    if not re.fullmatch(r"(\*\*?\.)?[a-z0-9_-]+(\.[a-z0-9_-]+)*\.?|[0-9a-f:]+", host):
        raise ValueError("each item must be a host, such as pypi.org or *.npmjs.org")
    return host


def _absolute(path: Path) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))


def _default_state_dir() -> Path:
    cache = os.environ.get("XDG_CACHE_HOME", "")
    return _absolute(Path(cache if os.path.isabs(cache) else "~/.cache", "codex-in-claude/jobs"))


Location = Annotated[Path, AfterValidator(_absolute)]
Names = Annotated[tuple[str, ...], BeforeValidator(_split)]
Version = Annotated[str, Field(pattern=r"^\d+\.\d+(\.\d+)?$")]
Variable = Annotated[str, Field(pattern=r"^[\w*?]+$")]
Host = Annotated[str, AfterValidator(_host)]
Level = Literal["DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL"]
_lower = BeforeValidator(str.lower)


class Settings(Model):
    """Each field is the variable PREFIX + its name in capitals."""

    model_config = ConfigDict(frozen=True)

    model: str | None = None
    profile: Annotated[str, Field(pattern=r"^[\w-]+$")] | None = None
    reasoning_effort: Annotated[str, _lower] | None = None
    timeout_seconds: int = 180
    isolation: Annotated[Isolation, _lower] = "inherit"
    untracked: Annotated[Untracked, _lower] = "include"
    max_input_bytes: int = 200_000
    max_delegate_diff_bytes: int = 200_000
    max_output_bytes: int = 10_485_760
    git_timeout_seconds: int = 60
    state_dir: Location = Field(default_factory=_default_state_dir)
    job_ttl: int = NO_TTL
    job_max_seconds: int = 1800
    job_max_count: int = 50
    max_parallel: int = 16
    codex_bin: str | None = None
    supported_versions: Annotated[tuple[Version, ...], BeforeValidator(_split)] = ()
    allow_apply: bool = False
    scratch_mode: Annotated[Literal["auto", "mounted", "plain"], _lower] = "auto"
    dependency_dirs: Names = ()
    allow_read: Names = ()
    allow_hosts: Annotated[tuple[Host, ...], BeforeValidator(_split_hosts)] = ()
    deny_read: Names = ()
    pass_env: Annotated[tuple[Variable, ...], BeforeValidator(_split)] = ()
    mcp_servers: Names = ()
    log_level: Annotated[Level, BeforeValidator(str.upper)] = "WARNING"
    log_file: Location | None = None

    @classmethod
    def read(cls, environ: Mapping[str, str]) -> Self:
        """The settings as written, before `clamped`."""
        given = {}
        for name in cls.model_fields:
            value = environ.get(variable(name), "").strip()
            if _PLACEHOLDER.search(value):
                message = f"{variable(name)} still holds a $NAME placeholder."
                raise Failure("unexpanded_env_placeholder", message, field=variable(name))
            if value:
                given[name] = value
        try:
            return cls.model_validate(given)
        except ValidationError as rejection:
            error = rejection.errors()[0]
        name = variable(str(error["loc"][0]))
        raise Failure("invalid_config", f"{name} cannot be read: {reason_of(error)}.", field=name)

    def clamped(self) -> Self:
        inside = {name: clamp(getattr(self, name), *bounds) for name, bounds in BOUNDS.items()}
        return self.model_copy(update=inside)


def variable(name: str) -> str:
    return PREFIX + name.upper()


class Configuration:
    """The settings in force. An unreadable one is kept as `problem`, for every call to report."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self.problem: Failure | None = None
        try:
            self.written = Settings.read(environ)
        except Failure as problem:
            self.written, self.problem = Settings(), problem
        self.settings = self.written.clamped()
        self.warnings = [
            f"{variable(name)} is outside {low}..{high}; using {getattr(self.settings, name)}."
            for name, (low, high) in BOUNDS.items()
            if getattr(self.written, name) != getattr(self.settings, name)
        ]
        known = set(map(variable, Settings.model_fields))
        unknown = (name for name in environ if name.startswith(PREFIX) and name not in known)
        self.warnings += [f"{printable(name)} is not a setting." for name in sorted(unknown)]
