"""The reasoning effort that a model was really sent. Codex logs only what it was asked for."""

import contextlib

import orjson

from cic.base.files import read_or_empty
from cic.base.tasks import in_thread
from cic.codex.build import Build, identity, query
from cic.codex.environment import codex_home
from cic.contract.common import Model
from cic.contract.errors import Failure
from cic.sandbox.checks import Checks

_DEFAULT, _ULTRA = "", "ultra"


class _Efforts(Model):
    # By model, and then by what was asked for.
    sent: dict[str, dict[str, str | None]]


async def sent_effort(
    checks: Checks, build: Build, model: str | None, asked: str | None
) -> str | None:
    """Look up what Codex's catalogue makes of no effort, or of `ultra`, which is no API value."""

    async def compute() -> _Efforts:
        env = checks.without_config()
        bundled = await query(build.program, "debug", "models", "--bundled", env=env)
        fetched = read_or_empty(codex_home() / "models_cache.json")
        return await in_thread(lambda: _Efforts(sent=_read(bundled.stdout) | _read(fetched)))

    if model and asked in (None, _ULTRA):
        with contextlib.suppress(Failure, OSError):
            efforts = await checks.remembered(_Efforts, identity(build.program), compute)
            return efforts.sent.get(model, {}).get(asked or _DEFAULT) or asked
    return asked


def _read(catalogue: bytes) -> dict[str, dict[str, str | None]]:
    sent = {}
    with contextlib.suppress(ValueError, TypeError, KeyError, AttributeError):
        for model in orjson.loads(catalogue)["models"]:
            levels = [level["effort"] for level in model.get("supported_reasoning_levels", ())]
            highest = next((level for level in reversed(levels) if level != _ULTRA), None)
            sent[str(model["slug"])] = {
                _DEFAULT: model.get("default_reasoning_level"),
                _ULTRA: model.get("multi_agent_reasoning_effort") or highest,
            }
    return sent
