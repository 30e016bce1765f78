"""`.cic.toml`: a project's own defaults. A clone brings it along, so no key widens the sandbox."""

import json
import os
import re
import shlex
from pathlib import Path
from typing import Annotated, Any

import tomli
from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, ValidationError

from cic.base.paths import project_root
from cic.contract.common import Model
from cic.contract.errors import Failure, reason_of
from cic.secrets.redact import printable

NAME = ".cic.toml"
_MOST_BYTES = 64 * 2**10
_TO_THE_ROOT = 'cd "$(git rev-parse --show-toplevel)"'


def _no_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("must hold no NUL")
    return text


def _as_list(value: Any) -> Any:
    """Take "a, b" as one name and as two, since a setting's list is written so."""
    if not isinstance(value, str):
        return value
    return [*dict.fromkeys([value, *filter(None, map(str.strip, value.split(",")))])]


def _as_lines(value: Any) -> Any:
    is_list = isinstance(value, list) and all(isinstance(item, str) for item in value)
    return "\n".join(f"- {item}" for item in value) if is_list else value


def _as_text(value: Any) -> Any:
    return str(value).lower() if isinstance(value, int | float) else value


Value = Annotated[str, AfterValidator(_no_nul)]
Text = Annotated[Value, AfterValidator(lambda text: text.strip() or None)]
Variable = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]


class ProjectFile(Model):
    model_config = ConfigDict(extra="forbid", frozen=True)

    verify: Text | None = None
    max_repairs: Annotated[int, Field(ge=0, le=5)] | None = None
    base: Text | None = None
    model: Text | None = None
    reasoning_effort: Annotated[Text, BeforeValidator(lambda text: str(text).lower())] | None = None
    review_rules: Annotated[Text, BeforeValidator(_as_lines)] | None = None
    deny_read: Annotated[list[Value], BeforeValidator(_as_list)] = Field(default_factory=list)
    env: dict[Variable, Annotated[Value, BeforeValidator(_as_text)]] = Field(default_factory=dict)

    def verify_in(self, cwd: Path) -> str | None:
        """Give `verify` as a command for `cwd`. It was written for the root, and must run there."""
        is_below = self.verify and project_root(cwd) != cwd
        return f"{_TO_THE_ROOT}; {self.verify}" if is_below else self.verify

    def exports(self, root: Path) -> list[str]:
        """Give `env` as shell lines. Only $HOME, $PWD and a variable's own name are expanded."""
        lines = []
        for name, value in self.env.items():
            known = {name: f'"${name}"', "HOME": '"$HOME"', "PWD": shlex.quote(str(root))}
            names = "|".join(known)
            parts = re.split(rf"(\$(?:{names})\b|\$\{{(?:{names})\}})", value)
            words = (
                known[p.strip("${}")] if n % 2 else shlex.quote(p) for n, p in enumerate(parts)
            )
            lines.append(f"export {name}={''.join(words)}")
        return lines


def read_project_file(root: Path) -> ProjectFile:
    """Read the file at a project's root. With none, every default is unset."""
    if not os.path.isfile(root / NAME):
        return ProjectFile.model_construct()
    try:
        with (root / NAME).open("rb") as file:
            return parse_project_file(file.read(_MOST_BYTES + 1))
    except OSError as error:
        raise _mistake(f"{NAME} cannot be read: {error.strerror}.") from None


def parse_project_file(data: bytes) -> ProjectFile:
    """Parse the file's content. A mistake is reported by its key and line, never its value."""
    if len(data) > _MOST_BYTES:
        raise _mistake(f"{NAME} is larger than {_MOST_BYTES} bytes.")
    try:
        text = data.decode(json.detect_encoding(data))
        written = tomli.loads(text)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise _mistake(f"{NAME}, line {line}: the file must be saved as UTF-8.") from None
    except tomli.TOMLDecodeError as error:
        key = re.match(r"\s*([\w.-]+)\s*=", text.split("\n")[error.lineno - 1])
        where = f"{NAME}, line {error.lineno}{f', {key[1]}' if key else ''}"
        advice = " Put text in straight quotes." * (error.msg == "Invalid value")
        raise _mistake(f"{where}: {error.msg}.{advice}") from None
    spellings: dict[str, str] = {}
    for name in written:
        if spellings.setdefault(_as_key(name), name) != name:
            raise _at(text, name, "is set twice")
    env = written.get(spellings.get("env", ""))
    for name in env if isinstance(env, dict) else ():
        if _as_key(name) in ProjectFile.model_fields and not name.isupper():
            raise _at(text, name, "is under [env], so it would be a variable. Move it above that")
    try:
        return ProjectFile.model_validate({key: written[as_is] for key, as_is in spellings.items()})
    except ValidationError as rejection:
        problem = rejection.errors()[0]
    top, *inner = problem["loc"]
    name = str(inner[0]) if top == "env" and inner else spellings[str(top)]
    if problem["type"] == "extra_forbidden":
        raise _at(text, name, f"is not a key. There are: {', '.join(ProjectFile.model_fields)}")
    raise _at(text, name, f"is wrong: {reason_of(problem)}")


def _as_key(name: str) -> str:
    return name.lower().replace("-", "_")


def _at(text: str, key: str, complaint: str) -> Failure:
    start = r"(?m)^(?:[^#\n]*?[{,.\[])?[ \t]*"
    found = re.search(rf"""{start}["']?{re.escape(key)}["']?\s*[=.\]]""", text)
    line = f", line {text.count(chr(10), 0, found.start()) + 1}" if found else ""
    return _mistake(f"{NAME}{line}: {printable(key)[:60]} {complaint}.")


def _mistake(message: str) -> Failure:
    failure = Failure("invalid_config", message, field=NAME)
    failure.error.repair.alternative = f"Correct {NAME}, at the project's root."
    return failure
