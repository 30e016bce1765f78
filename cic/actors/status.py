"""The actor that knows the installed codex: its build, login, models and sandbox."""

import contextlib
import os
from dataclasses import dataclass, replace
from pathlib import Path

from cic.actors.hiding import survey
from cic.actors.mailbox import Message
from cic.actors.services import Services
from cic.base.digest import short_digest
from cic.base.files import read_or_empty, write_atomically
from cic.base.memo import Memo
from cic.base.paths import project_root
from cic.base.tasks import in_thread, together
from cic.codex import account, models
from cic.codex.build import Build, find_codex, identity, probe, read_version
from cic.codex.config_files import config_digest
from cic.codex.environment import codex_environment, codex_home
from cic.codex.launch import Launch
from cic.codex.pins import Sandbox
from cic.contract.common import Isolation
from cic.contract.errors import Failure
from cic.contract.results import Models, Readiness
from cic.git.files import can_be_folder
from cic.sandbox import proof
from cic.sandbox.mounts import command_variables
from cic.sandbox.request import SandboxRequest
from cic.scratch.checkout import check_out
from cic.scratch.dependencies import lend
from cic.scratch.start import Start
from cic.scratch.variables import scratch_variables

# A version manager's shim stays the same file when the codex behind it changes.
_VERSION_SECONDS = 60


@dataclass(frozen=True)
class GetBuild(Message[Build]):
    pass


@dataclass(frozen=True)
class ClearLaunch(Message[Launch]):
    """Check that the sandbox holds, and switch Codex's MCP servers off."""

    sandbox: Sandbox
    isolation: Isolation


@dataclass(frozen=True)
class CheckReadiness(Message[Readiness]):
    pass


@dataclass(frozen=True)
class ListModels(Message[Models]):
    pass


async def open_sandbox(services: Services, request: SandboxRequest) -> Launch:
    """Fill the scratch tree, plan what commands can reach, and prove that it holds."""
    scratch, start, commit = request.scratch, request.start, request.commit
    root, tree, temp = project_root(start.cwd), scratch.tree, scratch.temp
    mounts = await survey(services, root, request.isolation, runs_there=not commit)
    sandbox = Sandbox(start.cwd, root, temp, mounts=mounts)
    if commit:
        assert isinstance(start, Start)
        await check_out(scratch, start.repository, start.shadow, commit, request.tree)
        await in_thread(lend, root, tree, start.extras)
        cwd = tree / start.cwd.relative_to(root)
        cwd = cwd if can_be_folder(cwd) else tree
        cwd.mkdir(parents=True, exist_ok=True)
        env = codex_environment(services.settings.pass_env)
        variables = scratch_variables(env, root, tree, temp)
        sandbox = Sandbox(cwd, tree, temp, (tree, scratch.git_dir, temp), mounts, variables)
    launch = await services.status.ask(ClearLaunch(sandbox, request.isolation))
    scratch.ready.touch()
    return replace(launch, project=root)


class StatusActor:
    def __init__(self, services: Services) -> None:
        self._services, self._settings, self._store = services, services.settings, services.store
        self._env = codex_environment(self._settings.pass_env)
        self._versions = Memo[str](_VERSION_SECONDS)
        self._builds = Memo[Build]()
        self._mcp_servers = Memo[dict[str, bool]]()
        self._proofs = Memo[None]()
        self._models = Memo[Models]()

    async def handle(self, message: Message[object]) -> object:
        match message:
            case GetBuild():
                return await self._build()
            case ClearLaunch(sandbox, isolation):
                return await self._clear(sandbox, isolation)
            case CheckReadiness():
                return await self._readiness()
            case ListModels():
                return models.cached_models() or await self._bundled_models()
        raise TypeError(message)

    def _without_config(self) -> dict[str, str]:
        """Only `exec` can be told to ignore the user's config; the rest get a blank home."""
        self._store.prepare()
        home = self._store.cache / "blank-codex-home"
        home.mkdir(exist_ok=True)
        return self._env | {"CODEX_HOME": str(home)}

    async def _build(self) -> Build:
        program = find_codex(self._settings.codex_bin)
        key = identity(program)
        version = await self._versions.get(key, lambda: read_version(program, self._env))
        return await self._builds.get((key, version), lambda: self._probe(program, key, version))

    async def _probe(self, program: str, key: str, version: str) -> Build:
        remembered = self._store.cache / f"build-{short_digest(key + version)}.json"
        with contextlib.suppress(ValueError):
            return Build.model_validate_json(read_or_empty(remembered))
        build = await probe(program, version, self._without_config())
        if refusal := build.refusal():
            raise refusal
        write_atomically(remembered, build.model_dump_json().encode())
        return build

    async def _clear(self, sandbox: Sandbox, isolation: Isolation) -> Launch:
        settings, build = self._settings, await self._build()
        sandbox.temp.mkdir(exist_ok=True)
        path = sandbox.variables.get("PATH") or self._env.get("PATH", os.defpath)
        variables = {**sandbox.variables, **command_variables(sandbox.mounts, path)}
        sandbox = replace(sandbox, variables=variables, pass_env=settings.pass_env)
        own = variables | {"TMPDIR": str(sandbox.temp)}
        helper_env = (self._env if isolation == "inherit" else self._without_config()) | own
        home = Path(helper_env.get("CODEX_HOME") or codex_home())
        config = config_digest(home, sandbox.cwd)
        key = (identity(build.program), build.version, config, bool(sandbox.writable))
        # Codex's own files come and go, which is no reason for a new proof.
        changing, mounts = f"{codex_home()}/", sandbox.mounts
        named = [p for p in (*map(str, mounts.hidden), *mounts.readable) if changing not in p]
        servers, _ = await together(
            lambda: self._mcp_servers.get(
                (key, sandbox.cwd),
                lambda: proof.list_mcp_servers(build, sandbox, helper_env, home),
            ),
            lambda: self._proofs.get(
                (key, *named),
                lambda: proof.prove_sandbox(build, sandbox, helper_env, self._store.ignore_file),
            ),
        )
        kept = {name.casefold() for name in settings.mcp_servers}
        on = [name for name, enabled in servers.items() if enabled and name.casefold() in kept]
        off = [name for name in servers if name not in on]
        warning = build.version_warning(settings.supported_versions)
        said = [
            f"Codex's MCP server {n!r} is on (MCP_SERVERS) and runs outside the sandbox."
            for n in on
        ]
        return Launch(
            build,
            sandbox,
            self._env | own,
            helper_env,
            off,
            sandbox.root,
            "plain",
            (),
            said,
            [*filter(None, [warning])],
        )

    async def _readiness(self) -> Readiness:
        report = Readiness(codex_found=False)
        problem = None

        async def check_login(program: str) -> None:
            state = await account.login_state(program, self._env)
            report.codex_authenticated, report.auth_detail = state

        async def check_sandbox() -> None:
            nonlocal problem
            self._store.prepare()
            isolation, temp = self._settings.isolation, self._store.cache / "tmp"
            try:
                build = await self._build()
                report.codex_version = build.version
                report.version_warning = build.version_warning(self._settings.supported_versions)
                report.version_supported = not report.version_warning
                mounts = await survey(self._services, None, isolation, runs_there=False)
                await self._clear(Sandbox(Path("/"), Path("/"), temp, mounts=mounts), isolation)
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
            program = find_codex(self._settings.codex_bin)
            return await self._models.get(
                identity(program), lambda: models.bundled_models(program, self._without_config())
            )
        except Failure as failure:
            return Models(source="none", unavailable_reason=failure.error.message)
