"""What commands may read on Linux, beside their copy: the system, toolchains and tool caches."""

import contextlib
import functools
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from cic.base.files import read_or_empty
from cic.base.paths import expand, holds, home, is_checkout, real, under
from cic.codex.environment import CACHE_VARIABLES, TOOLCHAIN_VARIABLES, codex_home
from cic.config import Settings
from cic.sandbox.request import SandboxRequest
from cic.sandbox.tool_settings import ToolSettings, tool_settings
from cic.scratch.start import Start
from cic.scratch.withheld import CODEX_RECORDS, in_home

# What Codex mounts as `:minimal`.
SYSTEM = tuple(map(Path, ("/bin", "/sbin", "/usr", "/etc", "/lib", "/lib64", "/nix/store")))
_MORE_SYSTEM = ("/opt", "/snap", "/gnu/store", "/lib32", "/run/current-system")

# In the home folder.
_TOOLCHAINS = (
    *(".pyenv", ".rye", ".pixi/envs", ".local/lib", ".local/pipx", ".local/share/pipx"),
    *(".local/share/uv/python", ".local/share/uv/tools", ".local/share/pypoetry"),
    *(".conda/envs", "miniconda3", "anaconda3", "miniforge3", "micromamba", ".local/share/mamba"),
    *(".nvm", ".volta", ".fnm", ".local/share/fnm", ".bun", ".deno", ".rustup", ".rbenv", ".rvm"),
    *(".asdf", ".tool-versions", ".local/share/mise", ".local/state/mise", ".config/mise"),
    *(".sdkman", ".jdks", "Android/Sdk", ".dotnet", ".ghcup", ".opam", ".juliaup", ".elan"),
    *(".nix-profile", ".config/go/env", ".config/git/ignore", ".config/git/attributes"),
    *(".cache/ms-playwright", ".cache/puppeteer", ".cache/Cypress", ".cache/node-gyp"),
)
# Tools find these through $HOME alone, and record their path nowhere.
_MOVABLE_CACHES = (
    *(".cache/uv", ".cache/pip", ".cache/huggingface/hub", ".npm/_cacache", ".npm/_npx"),
    *(".cache/node", ".cache/yarn", ".cache/pnpm", ".cache/deno", ".cache/composer"),
    *(".cache/go-build", ".cache/ccache", ".ccache", ".cache/zig"),
)
_CACHES = (
    *(".cache/pypoetry", ".cache/hatch", ".local/share/hatch", ".cache/pre-commit"),
    *(".virtualenvs", ".local/share/virtualenvs", ".yarn", ".local/share/pnpm", ".pnpm-store"),
    *(".bun/install/cache", ".cargo", "go/pkg", ".m2/repository", ".m2/wrapper", ".gradle"),
    *(".ivy2/cache", ".sbt/boot", ".cache/coursier", ".gem", ".local/share/gem", ".pub-cache"),
    *(".nuget/packages", ".cabal/store", ".local/state/cabal", ".stack", ".hex/packages", ".mix"),
    *(".julia", ".conan2/p", *_MOVABLE_CACHES),
)
_PROGRAM_FOLDERS = ("bin", "sbin", "shims", "condabin")
_ENVIRONMENT_FOLDERS = ("venv", "venvs", "envs", "virtualenvs")
_ENVIRONMENT_SIGNS = ("pyvenv.cfg", "conda-meta")
# These mark an installation even inside a checkout, as pyenv's and nvm's are.
_RUNTIME_SIGNS = (*_ENVIRONMENT_SIGNS, "lib/python*/os.py", "include/node/node.h")
_PREFIX_SIGNS = ("lib", "lib64", "libexec", "versions", "installs")
_MOST_LINK_HOPS = 8
_NOT_NOTES = {*CODEX_RECORDS, "memories", "worktrees"}


@dataclass
class AllowList:
    """Paths as they are written in PATH, a variable or a link, so not always real ones."""

    toolchains: set[Path] = field(default_factory=set)
    caches: set[Path] = field(default_factory=set)
    # The client's other roots, and ALLOW_READ's folders. These are searched for secrets in full.
    projects: set[Path] = field(default_factory=set)
    # The files that ALLOW_READ names, which are readable even if they are secret.
    named: set[Path] = field(default_factory=set)
    # Skills and notes. Codex names these to the model by its own paths.
    for_codex: set[Path] = field(default_factory=set)
    # Where those that a variable has moved belong in a home folder.
    usual_names: dict[Path, str] = field(default_factory=dict)
    # The caches that need not lie at their own path.
    movable: set[Path] = field(default_factory=set)
    # What commands get of tools' global config files.
    settings: list[ToolSettings] = field(default_factory=list)


def allow_list(settings: Settings, request: SandboxRequest, env: Mapping[str, str]) -> AllowList:
    start, roots = request.start, request.roots
    _catch_alls.cache_clear()  # A link may have changed since the last run.
    found = AllowList(toolchains={*map(Path, _MORE_SYSTEM)}, for_codex={*_skills_and_notes()})
    for names, paths in ((_TOOLCHAINS, found.toolchains), (_CACHES, found.caches)):
        for name in names:
            paths.add(place := in_home(name)[0])
            found.usual_names[place] = name

    def named_by(*variables: str) -> list[Path]:
        parts = (part for name in variables for part in env.get(name, "").split(os.pathsep))
        return [Path(os.path.normpath(part)) for part in parts if os.path.isabs(part)]

    found.caches |= {*named_by(*CACHE_VARIABLES), *(at / "pkg" for at in named_by("GOPATH"))}
    found.settings = tool_settings()
    configured = {at for each in found.settings for at in each.folders}
    found.caches |= {at for at in configured if not (_is_in_a_project(at) or _holds_projects(at))}
    found.toolchains |= {*named_by(*TOOLCHAIN_VARIABLES), *_programs(named_by("CC", "CXX"))}
    program_folders = [*named_by("PATH"), *(at / "bin" for at in named_by("VIRTUAL_ENV"))]
    known = found.toolchains | found.caches
    environments = [*_named_environments(request.text, start.cwd)]
    environments += [at for at in _usual_environments() if known.isdisjoint(at.parents)]
    found.caches |= {*environments}
    program_folders += [path / "bin" for path in environments]
    # Node looks for packages in every folder above: a nested worktree uses its checkout's.
    found.caches |= {folder / "node_modules" for folder in start.root.parents}
    if isinstance(start, Start):
        dependencies = [under(start.root, path) for path in start.dependencies]
        found.caches |= {at for path in dependencies for at in _hops(path)}
        program_folders += [path / "bin" for path in dependencies]
        files = map(start.repository.config.get, ("core.excludesfile", "core.attributesfile"))
        found.toolchains |= {start.root / os.path.expanduser(file) for file in files if file}
    for folder in dict.fromkeys(program_folders):
        if not holds(start.root, real(folder)):
            found.toolchains.add(_prefix(folder) or folder)
        if real(folder) not in (Path("/usr/bin"), Path("/usr/sbin"), Path("/bin"), Path("/sbin")):
            found.toolchains |= {*_programs(_links_in(folder))}
    for paths in (found.toolchains, found.caches):
        paths -= {path for path in paths if not os.path.exists(path) or _holds_home(path)}
    found.movable = {at for at in found.caches if found.usual_names.get(at) in _MOVABLE_CACHES}
    found.movable -= {*named_by(*CACHE_VARIABLES), *configured}

    allowed = [Path(os.path.normpath(path)) for path in expand(settings.allow_read, start.root)]
    found.named = {path for path in allowed if os.path.isfile(path)}
    found.projects = {path for path in allowed if os.path.isdir(path)}
    found.projects |= {root for root in roots if os.path.isdir(root) and not _holds_home(root)}
    return found


def _is_environment(path: Path) -> bool:
    return any(os.path.exists(path / sign) for sign in _ENVIRONMENT_SIGNS)


def _named_environments(text: str, cwd: Path) -> Iterator[Path]:
    """Find the Python environments that `text` names by path."""
    for word in {*re.findall(r"(?:~|\$HOME|\.\.|(?<![\w/]))(?:/[\w.@+-]+)+", text)[:100]}:
        path = Path(os.path.normpath(cwd / os.path.expanduser(word.replace("$HOME", "~"))))
        yield from filter(_is_environment, (path, *path.parents))


def _usual_environments() -> Iterator[Path]:
    """Find the folders of nothing but Python environments, in the home folder or a tool's own."""
    folders = [home() / f"{dot}{name}" for name in _ENVIRONMENT_FOLDERS for dot in ("", ".")]
    for top in (in_home(".local/share")[0], in_home(".cache")[0]):
        # Not a lone `venv`: there, that is an application's own.
        folders += [at / name for at in top.glob("*") for name in _ENVIRONMENT_FOLDERS[1:]]
    for folder in filter(os.path.isdir, folders):
        inside = [*folder.glob("*")]
        if _is_environment(folder) or (inside and all(map(_is_environment, inside))):
            yield folder


def _holds_home(path: Path) -> bool:
    """Say whether a folder is the home folder, lies above it, or is one of its catch-alls."""
    place = real(path)
    return any(holds(place, top) for top in _catch_alls())


@functools.cache
def _catch_alls() -> list[Path]:
    tops = (home(), home() / ".local/share", home() / ".config", home() / ".cache", codex_home())
    return [*map(real, tops)]


def _links_in(folder: Path) -> list[Path]:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        return [Path(entry.path) for entry in entries if entry.is_symlink()]
    return []


def _hops(link: Path) -> Iterator[Path]:
    """Give each path that a chain of links leads through."""
    for _ in range(_MOST_LINK_HOPS):
        if not os.path.islink(link):
            return
        link = Path(os.path.normpath(real(link.parent) / os.readlink(link)))
        yield link


def _programs(files: Iterable[Path]) -> Iterator[Path]:
    """Give what these programs need: their toolchain, or in another project, themselves alone."""
    places: dict[Path, Path | None] = {}
    for file in files:
        for hop in (file, *_hops(file)):
            if hop.parent not in places:
                folder = hop.parent
                is_own = not (_is_in_a_project(folder) or _holds_home(folder))
                places[folder] = _prefix(folder) or (folder if is_own else None)
            yield places[hop.parent] or hop


def _prefix(folder: Path) -> Path | None:
    """Find the installation that a folder of programs belongs to, if it is no one's project."""
    parent = folder.parent
    if folder.name not in _PROGRAM_FOLDERS or _holds_home(parent):
        return None
    with contextlib.suppress(OSError):
        if any(any(parent.glob(sign)) for sign in _RUNTIME_SIGNS):
            return parent
    is_installation = any(os.path.isdir(parent / sign) for sign in _PREFIX_SIGNS)
    return parent if is_installation and not _is_in_a_project(parent) else None


def _is_in_a_project(folder: Path) -> bool:
    """Look for a checkout at or above `folder`. The home folder as a repository does not count."""
    return any(is_checkout(at) and not holds(at, home()) for at in (folder, *folder.parents))


def _holds_projects(folder: Path) -> bool:
    return any(map(is_checkout, folder.glob("*/")))


def _skills_and_notes() -> Iterator[Path]:
    own = codex_home()
    for skills in (own / "skills", home() / ".agents/skills"):
        if skills.parent == own or skills.is_dir():  # Codex makes its own when it starts.
            yield skills
            yield from (real(link) for link in _links_in(skills) if not _holds_home(link))
    instructions = [own / name for name in ("AGENTS.override.md", "AGENTS.md")]
    text = b"\n".join(map(read_or_empty, instructions)).decode(errors="replace")
    for folder in {own, *(real(file).parent for file in instructions)}:
        mentioned = {*re.findall(r"(?<![\w.-])([\w-]+)/[\w./-]*\.md\b", text)}
        yield from (at for at in folder.glob("*.md") if folder == own or at.name in text)
        yield from (folder / n for n in mentioned - _NOT_NOTES if (folder / n).is_dir())
