"""Handlers of the tools that describe Codex."""

from pathlib import Path
from typing import Any

from cic.actors.rate_limit import GetRateLimit
from cic.actors.status import CheckReadiness, ListModels
from cic.base.paths import project_root
from cic.base.tasks import together
from cic.codex.build import TESTED_VERSIONS
from cic.config import BOUNDS, Settings
from cic.contract.errors import Failure
from cic.contract.requests import Request, StatusRequest
from cic.contract.results import Defaults, Models, ResolvedDefaults, Status
from cic.project_file import read_project_file
from cic.tools.call import Call

_CAVEAT = (
    "Runs spend your Codex quota, and send the prompt and the files that Codex reads to its "
    "model provider. The quota shown is advice and never blocks a run."
)


def _defaults(settings: Settings) -> dict[str, Any]:
    return settings.model_dump(include=set(Defaults.model_fields))


def _project_warnings(call: Call) -> list[str]:
    """Check `.cic.toml` for the command line. A server's folder need not be the project."""
    try:
        if call.roots is None:
            read_project_file(project_root(Path(call.meta.cwd)))
    except Failure as failure:
        return [failure.error.message]
    return []


async def status(call: Call, request: StatusRequest) -> Status:
    services, configuration = call.services, call.configuration
    readiness, rate_limit = await together(
        lambda: services.status.ask(CheckReadiness()),
        lambda: services.rate_limit.ask(GetRateLimit(request.refresh)),
    )
    bounds = list(BOUNDS["timeout_seconds"])
    return Status(
        **dict(readiness),
        tested_versions=list(TESTED_VERSIONS),
        config_warnings=[*configuration.warnings, *_project_warnings(call)],
        raw_defaults=Defaults(**_defaults(configuration.written)),
        resolved_defaults=ResolvedDefaults(**_defaults(services.settings), timeout_bounds=bounds),
        rate_limit=rate_limit,
        caveat=_CAVEAT,
    )


async def models(call: Call, _: Request) -> Models:
    return await call.services.status.ask(ListModels())
