"""The environment that commands start in: their home folder, variables and start-up file."""

import os
import shlex
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from cic.base.files import remove
from cic.base.paths import holds, home, outermost
from cic.codex.environment import FOR_COMMANDS, LOADER_VARIABLES, codex_home
from cic.codex.setup import Setup
from cic.git.shadow import config_text
from cic.project_file import read_project_file
from cic.sandbox import reach as platform
from cic.sandbox.bwrap import SECOND_PLACE
from cic.sandbox.layout import HOME_NAME, Layout
from cic.sandbox.reach import Reach
from cic.sandbox.request import SandboxRequest
from cic.scratch.git_dir import identity
from cic.scratch.start import Start

# Builds record these folders' paths, so through a link their caches would start cold.
_REAL_PATHS = {
    "CARGO_HOME": ".cargo",
    "RUSTUP_HOME": ".rustup",
    "GOPATH": "go",
    "NUGET_PACKAGES": ".nuget/packages/",  # NuGet records the last slash too.
}
_PROXY_VARIABLES = r"""$(env | sed -n 's/^\([A-Za-z_]*_[Pp][Rr][Oo][Xx][Yy]\)=.*/\1/p')"""
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_XCRUN_GIT = ("/Library/Developer/CommandLineTools", "/Applications/Xcode.app/Contents/Developer")


@dataclass(frozen=True)
class Shell:
    codex_env: dict[str, str]
    # What Codex sets for commands, and the names that it lets through beside those.
    variables: dict[str, str]
    passed: list[str]


def host_paths(env: Mapping[str, str]) -> list[Path]:
    """List the paths that these variables name."""
    parts = (part for value in env.values() for part in value.split(os.pathsep))
    return [home(), codex_home(), *(Path(part) for part in parts if _is_path(part))]


def _is_path(text: str) -> bool:
    """Count an absent one too: a command could make it, for codex to run what is in it."""
    return text.startswith("/") and not text.startswith("//")


def make_shell(
    request: SandboxRequest,
    layout: Layout,
    reach: Reach,
    setup: Setup,
    env: Mapping[str, str],
    pass_env: tuple[str, ...],
    hosts: tuple[str, ...],
) -> Shell:
    """Write the home folder and the start-up file, and work out both sets of variables."""
    scratch = request.scratch
    inputs = layout.for_codex(scratch.inputs)
    passed = [*pass_env, *setup.variables]

    def for_codex(value: str) -> str:
        parts = value.split(os.pathsep)
        return os.pathsep.join(str(layout.for_codex(Path(p))) if _is_path(p) else p for p in parts)

    def is_for_commands(name: str) -> bool:
        patterns = (*FOR_COMMANDS, *pass_env)
        return any(fnmatchcase(name.upper(), each.upper()) for each in patterns)

    codex_env = {name: for_codex(value) for name, value in env.items()}
    moved = {n: v for n, v in env.items() if codex_env[n] != v and is_for_commands(n)}
    codex_env |= {"CODEX_HOME": str(layout.for_codex(codex_home())), "TMPDIR": str(layout.temp)}
    # Codex runs git outside its sandbox, and commands can write any config in their git directory.
    codex_env["GIT_DIR"] = os.devnull

    own = {name: value for name, value in moved.items() if name not in setup.variables}
    own |= _make_home(request, layout, reach, env) | layout.variables
    own |= {"TMPDIR": str(layout.temp), "TMPPREFIX": f"{layout.temp}/zsh"}
    # Bytecode can mask a quick second edit, and would land in the patch where it is not ignored.
    own["PYTHONDONTWRITEBYTECODE"] = "1"
    own |= {} if hosts else {"UV_NO_SYNC": "1"}
    own |= {"BASH_ENV": f"{inputs}/.zshenv", "ZDOTDIR": str(inputs)}

    # Codex starts each sandbox with the command's variables, and looks for bwrap on that PATH.
    # So paths that commands can write join these only inside, from the start-up file.
    lines = ["unset BASH_ENV ZDOTDIR", *([] if "GIT_DIR" in own else ["unset GIT_DIR"])]
    for name in LOADER_VARIABLES:
        configured = setup.variables.get(name)
        wanted = own.pop(name, None)
        if value := configured or wanted or (is_for_commands(name) and env.get(name)):
            rest = ':"$PATH"' if name == "PATH" else ""
            lines.append(f"export {name}={shlex.quote(value)}{rest}")
        if name in env:
            absolute = filter(os.path.isabs, codex_env[name].split(os.pathsep))
            codex_env[name] = os.pathsep.join(absolute)
        if name == "PATH" and layout.wrapper:
            usual = codex_env.get(name, os.defpath)
            codex_env[name] = f"{layout.wrapper}:{SECOND_PLACE}:{usual}"
        if configured:
            own[name] = codex_env.get(name, "")
    if not platform.HAS_ALLOW_LIST:
        lines += _without_xcrun(scratch.inputs, env)
    if not hosts:  # One refused request would fail the whole command, and drop its output.
        lines.append(f"unset NODE_USE_ENV_PROXY npm_config_proxy {_PROXY_VARIABLES}")
    else:
        direct = ",".join(name for name in _LOOPBACK if name not in hosts)
        lines.append(f"export no_proxy={direct} NO_PROXY={direct} npm_config_noproxy={direct}")
    # Here and not through Codex, where LD_PRELOAD would take effect outside the sandbox.
    lines += read_project_file(request.start.root).exports(layout.root)
    (scratch.inputs / ".zshenv").write_bytes(os.fsencode("\n".join(lines) + "\n"))
    return Shell(codex_env, own, passed)


def _make_home(
    request: SandboxRequest, layout: Layout, reach: Reach, env: Mapping[str, str]
) -> dict[str, str]:
    """Make a writable home of links to what is allowed. Returns the variables that select it."""
    start, folder, seen_at = (
        request.start,
        request.scratch.temp / HOME_NAME,
        layout.temp / HOME_NAME,
    )
    folder.mkdir(exist_ok=True)
    config = start.repository.config if isinstance(start, Start) else {}
    sections = {"user": identity(config)}
    if branch := config.get("init.defaultbranch"):
        sections["init"] = {"defaultbranch": branch}
    (folder / ".gitconfig").write_bytes(config_text(sections))
    if not platform.HAS_ALLOW_LIST:  # The real home is readable, but its git config may be denied.
        return {"GIT_CONFIG_GLOBAL": f"{seen_at}/.gitconfig"}

    listed = reach.listed
    targets = {at: at for at in listed.toolchains | listed.caches | listed.projects | listed.named}
    targets |= {at: layout.for_codex(at) for at in listed.for_codex}
    links = {
        Path(listed.usual_names[at]): to for at, to in targets.items() if at in listed.usual_names
    }
    links |= {at.relative_to(home()): to for at, to in targets.items() if holds(home(), at.parent)}
    for each in listed.settings:
        if not any(holds(name, Path(each.name)) for name in links):  # Or it is readable whole.
            (folder / each.name).parent.mkdir(parents=True, exist_ok=True)
            (folder / each.name).write_bytes(os.fsencode(each.text))
    for name in outermost(links):
        if (folder / name).is_dir() and not (folder / name).is_symlink():
            continue  # A cache is mounted there, or inside it.
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).unlink(missing_ok=True)
        (folder / name).symlink_to(links[name])
    variables = {"HOME": str(seen_at)}
    for kind, usual in (("CACHE", ".cache"), ("CONFIG", ".config"), ("DATA", ".local/share")):
        if f"XDG_{kind}_HOME" in env:
            variables[f"XDG_{kind}_HOME"] = f"{seen_at}/{usual}"
    real_paths = {name: f"{home()}/{at}" for name, at in _REAL_PATHS.items() if name not in env}
    return variables | {
        name: path
        for name, path in real_paths.items()
        if any(holds(Path(path), at) for at in targets)
    }


def _without_xcrun(inputs: Path, env: Mapping[str, str]) -> list[str]:
    """Put the real git first on PATH. A Mac's /usr/bin/git is a shim that writes in /tmp."""
    developer = [*filter(None, [env.get("DEVELOPER_DIR")]), *_XCRUN_GIT]
    programs = [path for at in developer if os.path.exists(path := f"{at}/usr/bin/git")]
    if not programs or shutil.which("git", path=env.get("PATH")) != "/usr/bin/git":
        return []
    remove(inputs / "bin")
    (inputs / "bin").mkdir()
    (inputs / "bin/git").symlink_to(programs[0])
    return [f'export PATH={shlex.quote(f"{inputs}/bin")}:"$PATH"']
