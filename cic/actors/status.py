"""The actor that knows the installed codex: its build, login, models and sandbox."""

from dataclasses import dataclass

from cic.actors.mailbox import Message
from cic.actors.services import Services
from cic.base.memo import Memo
from cic.base.tasks import together
from cic.codex import account, models
from cic.codex.build import Build, find_codex, identity
from cic.codex.launch import Launch
from cic.contract.errors import Failure
from cic.contract.results import Models, Readiness
from cic.jobs.effort import sent_effort
from cic.sandbox.checks import Checks
from cic.sandbox.open import describe_sandbox, open_in_best_mode
from cic.sandbox.request import SandboxRequest


@dataclass(frozen=True)
class GetBuild(Message[Build]):
    pass


@dataclass(frozen=True)
class OpenSandbox(Message[Launch]):
    request: SandboxRequest


@dataclass(frozen=True)
class CheckReadiness(Message[Readiness]):
    pass


@dataclass(frozen=True)
class ListModels(Message[Models]):
    pass


@dataclass(frozen=True)
class GetSentEffort(Message[str | None]):
    """The reasoning effort that this codex sends to `model` when it is `asked` for that one."""

    build: Build
    model: str | None
    asked: str | None


async def open_sandbox(services: Services, request: SandboxRequest) -> Launch:
    """Fill the scratch tree, plan what commands can reach, and prove that it holds."""
    return await services.status.ask(OpenSandbox(request))


class StatusActor:
    def __init__(self, services: Services) -> None:
        self._settings = services.settings
        self._checks = Checks(services.settings, services.store)
        self._models = Memo[Models]()

    async def handle(self, message: Message[object]) -> object:
        match message:
            case GetBuild():
                return await self._checks.build()
            case OpenSandbox(request):
                launch, _ = await open_in_best_mode(request, self._checks)
                return launch
            case CheckReadiness():
                return await self._readiness()
            case ListModels():
                return models.cached_models() or await self._bundled_models()
            case GetSentEffort(build, model, asked):
                return await sent_effort(self._checks, build, model, asked)
        raise TypeError(message)

    async def _readiness(self) -> Readiness:
        report, supported = Readiness(codex_found=False), self._settings.supported_versions
        problem = None

        async def check_login(program: str) -> None:
            state = await account.login_state(program, self._checks.env)
            report.codex_authenticated, report.auth_detail = state

        async def check_sandbox() -> None:
            nonlocal problem
            self._checks.store.prepare()
            try:
                build = await self._checks.build()
                report.codex_version = build.version
                report.version_warning = build.version_warning(supported)
                report.version_supported = not report.version_warning
                for name, value in await describe_sandbox(self._checks):
                    setattr(report, name, value)
                report.sandbox_ok = True
            except Failure as failure:
                problem = failure.error

        try:
            program = report.codex_path = find_codex(self._settings.codex_bin)
            await together(lambda: check_login(program), check_sandbox)
        except Failure as failure:
            problem = failure.error
        report.codex_found = not (problem and problem.code == "codex_not_found")
        report.ready = not problem and report.codex_authenticated is not False
        if problem:
            report.readiness_detail = f"{problem.message} {problem.repair.alternative}"
            report.flags_warning = (
                problem.message if problem.code == "cli_contract_changed" else None
            )
            report.sandbox_ok = False if problem.code == "sandbox_unavailable" else None
        else:
            report.readiness_detail = "Ready." if report.ready else str(report.auth_detail)
        return report

    async def _bundled_models(self) -> Models:
        try:
            program, env = find_codex(self._settings.codex_bin), self._checks.without_config()
            return await self._models.get(
                identity(program), lambda: models.bundled_models(program, env)
            )
        except Failure as failure:
            return Models(source="none", unavailable_reason=failure.error.message)
