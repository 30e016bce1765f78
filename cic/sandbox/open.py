"""Opens one run's sandbox: fills the copy, lays it out, and proves that it holds."""

import contextlib
import logging
import os
import re
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

import trio

from cic.base import processes
from cic.base.files import remove
from cic.base.paths import holds
from cic.base.tasks import in_thread, together
from cic.codex.build import Build
from cic.codex.environment import codex_home
from cic.codex.launch import Command, Launch
from cic.codex.pins import GLOB_SYNTAX, Access, Sandbox
from cic.codex.policy import policy_denials
from cic.codex.setup import Setup
from cic.config import Settings, variable
from cic.contract.common import Model, ScratchMode
from cic.contract.errors import Failure
from cic.sandbox import reach as platform
from cic.sandbox.allow_list import AllowList, allow_list
from cic.sandbox.brief import write_brief
from cic.sandbox.bwrap import find_bubblewraps
from cic.sandbox.checks import Checks
from cic.sandbox.denials import as_denials
from cic.sandbox.images import copy_images
from cic.sandbox.layout import Layout
from cic.sandbox.mounted import mounted_layout, refuse_unmountable
from cic.sandbox.namespace import CannotMount, Mounter
from cic.sandbox.network import Network, plan_network
from cic.sandbox.plain import plain_layout
from cic.sandbox.proof import NetworkIsOpen, Trial, prove_sandbox
from cic.sandbox.reach import Reach, plan_reach
from cic.sandbox.request import SandboxRequest
from cic.sandbox.shell import host_paths, make_shell
from cic.scratch.checkout import Scratch
from cic.scratch.fill import Copy, fill
from cic.scratch.start import FolderStart, Start
from cic.scratch.withheld import withheld_paths

log = logging.getLogger(__name__)
_UNNAMEABLE = re.compile("[\x00-\x1f\ud800-\udfff]").search
_MOUNTED = "each run's copy lies at the project's own path"


class SandboxReport(Model):
    scratch_mode: ScratchMode
    scratch_detail: str
    sockets: bool
    sockets_detail: str


class _Reason(Model):
    """Why mounts, or sockets, were found not to work. With no text, they do."""

    text: str | None = None


async def describe_sandbox(checks: Checks) -> SandboxReport:
    """Open a sandbox on an empty folder, and say what it is like."""
    settings, empty = checks.settings, checks.store.cache / "empty"

    async def compute() -> SandboxReport:
        empty.mkdir(exist_ok=True)
        folder, lock = checks.store.draft()
        scratch = Scratch(folder.path)
        with lock:
            try:
                request = SandboxRequest(scratch, FolderStart(empty, empty, []), settings.isolation)
                launch, report = await open_in_best_mode(request, checks)
                await launch.aclose()
                return report
            finally:
                with trio.CancelScope(shield=True):
                    await in_thread(scratch.clear_run)
                    await in_thread(remove, folder.path)

    config = checks.config_key(await checks.build(), empty, settings.isolation)
    return await checks.remembered(SandboxReport, (config, settings), compute)


async def open_in_best_mode(
    request: SandboxRequest, checks: Checks
) -> tuple[Launch, SandboxReport]:
    wanted, root = checks.settings.scratch_mode, request.start.root
    key = ("mounted", checks.settings.codex_bin, root)
    if not platform.HAS_ALLOW_LIST:
        why: str | None = "only Linux can mount a copy at the project's own path"
    elif wanted == "plain":
        why = f"{variable('scratch_mode')} asks for it"
    else:
        why = (checks.recall(_Reason, key) or _Reason()).text if wanted == "auto" else None
    is_news = not why
    if not why:
        try:
            refuse_unmountable(request)
            return await _open_mounted(request, checks)
        except CannotMount as reason:
            why = str(reason)
        except Failure as failure:
            if failure.error.code != "sandbox_unavailable":
                raise
            why = f"Codex's sandbox cannot start inside cic's mounts ({str(failure).strip()})"
    if wanted == "mounted":
        raise Failure("sandbox_unavailable", f"{variable('scratch_mode')} is mounted, but {why}.")
    opened = await _open(request, checks, "plain", why)
    if is_news:
        checks.remember(key, _Reason(text=why))
    return opened


async def _open_mounted(request: SandboxRequest, checks: Checks) -> tuple[Launch, SandboxReport]:
    """Confine sockets with cic's wrapper, or with Codex's proxy if the wrapper fails its proof."""
    key = ("wrapper", await checks.build())
    if _hosts(request, checks.settings) or checks.recall(_Reason, key):
        return await _open(request, checks, "mounted", _MOUNTED)
    try:
        return await _open(request, checks, "mounted", _MOUNTED, wraps=True)
    except NetworkIsOpen:
        why = "Codex runs a bubblewrap that cic cannot find"
    except Failure as failure:
        if failure.error.code != "sandbox_unavailable":
            raise
        why = str(failure)
    opened = await _open(request, checks, "mounted", _MOUNTED)
    log.info("using Codex's proxy in place of the wrapper: %s", why)
    checks.remember(key, _Reason(text=why))
    return opened


def _hosts(request: SandboxRequest, settings: Settings) -> tuple[str, ...]:
    return settings.allow_hosts if request.may_reach_hosts else ()


async def _open(
    request: SandboxRequest, checks: Checks, mode: ScratchMode, why: str, *, wraps: bool = False
) -> tuple[Launch, SandboxReport]:
    scratch, start, settings = request.scratch, request.start, checks.settings

    async def survey() -> tuple[Build, Setup, dict[str, str], AllowList]:
        build = await checks.build()
        setup = await checks.setup(build, start.cwd, request.isolation)
        env = checks.env | {name: value for name, value in setup.variables.items() if value}
        return build, setup, env, await in_thread(allow_list, settings, request, env)

    async with AsyncExitStack() as cleanup:
        if mounter := await Mounter.start() if mode == "mounted" else None:
            cleanup.push_async_callback(mounter.aclose)
        copy, (build, setup, env, listed) = await together(
            partial(
                fill,
                scratch,
                start,
                mode,
                request.commit,
                request.tree,
                request.text,
                can_edit=request.can_edit,
            ),
            survey,
        )
        scratch.inputs.mkdir()
        blank = (
            None if request.isolation == "inherit" else Path(checks.without_config()["CODEX_HOME"])
        )
        # With bubblewrap before 0.9, each command starts from a link in codex's `tmp`.
        homes = filter(None, (codex_home(), blank))
        for_codex = [Path(build.package), scratch.inputs, *(home / "tmp" for home in homes)]
        reach = await plan_reach(
            request, copy, mode, settings, listed, checks.store.root, for_codex
        )

        if mounter:
            package, folders = Path(build.package), map(Path, os.get_exec_path(checks.env))
            wrapped = find_bubblewraps(package, folders) if wraps else []
            files = (Path(value) for value in _files_in(setup).values())
            paths = [*host_paths(checks.env), Path(build.program), checks.store.root, *files]
            layout = await mounted_layout(
                mounter, request, copy, reach, package, paths, wrapped, cleanup
            )
        else:
            layout = await in_thread(plain_layout, request, copy, reach, env)
            if not platform.HAS_ALLOW_LIST:
                cleanup.push_async_callback(_kill_daemons, layout.temp)
        hosts = _hosts(request, settings)
        network = plan_network(setup, hosts, has_unix_sockets=layout.has_unix_sockets)

        def launch_with(network: Network) -> Launch:
            return _launch(request, checks, mode, build, setup, copy, reach, layout, network, blank)

        launch = await in_thread(launch_with, network)

        async def prove() -> _Reason:
            store, seen = checks.store, layout.for_codex
            target = store.root / f"written-from-{scratch.path.name}"
            hidden = [seen(store.ignore_file), *filter(_is_nameable_file, reach.hidden)]
            read_only = [] if request.can_edit else [layout.root]
            trial = Trial(read_only, hidden, (seen(target), target), layout.wrapper)
            try:
                await prove_sandbox(launch, setup, request.isolation, trial)
            except NetworkIsOpen:
                if layout.wrapper:
                    raise
                shut = replace(launch, sandbox=replace(launch.sandbox, proxy=None))
                await prove_sandbox(shut, setup, request.isolation, trial)
                return _Reason(text="with sockets on, Codex let a test command reach this machine")
            return _Reason()

        config = checks.config_key(build, start.cwd, request.isolation)
        shape = _shape(launch.sandbox, scratch, layout)
        if why_off := (await checks.remembered(_Reason, (config, mode, shape), prove)).text:
            launch = await in_thread(launch_with, network := Network(why_off))
        await in_thread(_refuse_if_policy_is_new, start, settings)
        scratch.ready.touch()
        launch.cleanup = cleanup.pop_all()
    return launch, SandboxReport(
        scratch_mode=mode,
        scratch_detail=why,
        sockets=not network.why_off,
        sockets_detail=network.describe(),
    )


def _is_nameable_file(path: Path) -> bool:
    return os.path.isfile(path) and not _UNNAMEABLE(str(path))


def _refuse_if_policy_is_new(start: FolderStart, settings: Settings) -> None:
    """Refuse a snapshot or a prompt that was made before Codex fetched a denial that covers it."""
    if policy_denials(codex_home()) and {*withheld_paths(settings, start.root)} - {*start.withheld}:
        message = "Your company's Codex policy now hides more of this project. Nothing was sent."
        raise Failure("codex_unavailable", message, retry_after_ms=0)


def _files_in(setup: Setup) -> dict[str, str]:
    """Pick the project's settings that name a file, which codex reads outside its sandbox."""
    return {k: v for k, v in setup.project_config.items() if k.endswith(("_file", "_json"))}


def _launch(
    request: SandboxRequest,
    checks: Checks,
    mode: ScratchMode,
    build: Build,
    setup: Setup,
    copy: Copy,
    reach: Reach,
    layout: Layout,
    network: Network,
    blank_home: Path | None,
) -> Launch:
    scratch, start, settings, seen = (
        request.scratch,
        request.start,
        checks.settings,
        layout.for_codex,
    )
    shell = make_shell(request, layout, reach, setup, checks.env, settings.pass_env, network.hosts)
    kept = {name.casefold() for name in settings.mcp_servers}
    on = [name for name, is_on in setup.mcp_servers.items() if is_on and name.casefold() in kept]
    files = {key: str(seen(Path(value))) for key, value in _files_in(setup).items()}
    sandbox = Sandbox(
        layout.cwd,
        layout.root,
        layout.temp,
        _entries(layout, scratch),
        as_denials(layout.hidden, reach.needed),
        network.proxy,
        bool(layout.wrapper),
        shell.variables,
        shell.passed,
        setup.project_config | files,
        [name for name in setup.mcp_servers if name not in on],
        checks.profile(request.isolation),
    )
    warnings = [
        f"Codex's MCP server {name!r} is on (MCP_SERVERS) and runs outside the sandbox."
        for name in on
    ]
    remarks = [*filter(None, [build.version_warning(settings.supported_versions)])]
    if network.hosts:
        warnings.append(f"Commands could reach {', '.join(network.hosts)} (ALLOW_HOSTS).")
    elif _hosts(request, settings):
        remarks.append(f"ALLOW_HOSTS had no effect: {network.why_off}.")
    if copy.is_live:
        remarks.append("The folder was not copied, so Codex read it as it changed.")
    if request.can_edit:
        remarks += [
            f"Codex could not edit {name}: its sandbox keeps that folder read-only here."
            for name in (".agents", ".codex")
            if os.path.lexists(start.root / name) and layout.root / name not in layout.access
        ]
    known = start.left_out if isinstance(start, Start) else []
    return Launch(
        build,
        sandbox,
        mode,
        start.root,
        Command([*layout.enter, str(seen(Path(build.program)))], shell.codex_env, layout.start_in),
        (scratch.inputs, seen(scratch.inputs)),
        helper_env={"CODEX_HOME": str(seen(blank_home))} if blank_home else {},
        brief=write_brief(request, copy, mode, layout, network, setup, [*known, *copy.omissions]),
        left_out=copy.omissions,
        security_warnings=warnings,
        compat_warnings=remarks,
        images=copy_images(request.images, start.cwd, settings, scratch.inputs),
        review_model=setup.review_model,
    )


def _entries(layout: Layout, scratch: Scratch) -> dict[str, Access]:
    """Write the profile's entries, by names that Codex can take."""
    entries: dict[str, Access] = {":root": "read"}
    if platform.HAS_ALLOW_LIST:
        entries = {":minimal": "read", "/sys": "read"}
    # Codex takes a readable name with glob characters only along with its working folder.
    writable = [path for path, how in layout.access.items() if how == "write"]
    is_cwd_at_risk = any(holds(path, layout.cwd) and path != layout.cwd for path in writable)
    for number, (path, how) in enumerate(layout.access.items()):
        is_odd = _UNNAMEABLE(str(path)) or (
            GLOB_SYNTAX.search(str(path)) and (how == "write" or is_cwd_at_risk)
        )
        if not is_odd:
            entries[str(path)] = how
        elif how == "write":  # Codex follows a link to a writable folder.
            remove(link := scratch.inputs / f"link-{number}")
            link.symlink_to(path)
            entries[str(layout.for_codex(scratch.inputs) / link.name)] = how
    return entries | dict.fromkeys(policy_denials(codex_home()), "deny")


def _shape(sandbox: Sandbox, scratch: Scratch, layout: Layout) -> str:
    """Describe a sandbox without what differs from run to run, to tell when a proof still holds."""
    # Codex's own files come and go.
    denied = [path for path in sandbox.denied if not holds(codex_home(), path)]
    text = repr((sorted(sandbox.access.items()), denied, sandbox.proxy, sandbox.skips_proxy))
    return text.replace(scratch.path.name, "").replace(layout.temp.name, "")


async def _kill_daemons(temp: Path) -> None:
    """Kill what a run's commands left running, where no PID namespace does. Each has its TMPDIR."""
    with contextlib.suppress(OSError):
        env = {"PATH": os.defpath}
        listing = await processes.run(
            ["ps", "axeww", "-o", "pid=,command="], env=env, cwd=Path("/")
        )
        for line in listing.stdout.splitlines():
            if re.search(rb" TMPDIR=%s( |$)" % re.escape(bytes(temp)), line):
                with contextlib.suppress(OSError):
                    os.kill(int(line.split()[0]), 9)
