"""`mounted` mode: the copy lies at the project's own path, in a mount namespace around codex.

Codex runs in that namespace too, outside its sandbox. So whatever it loads or starts is reached
through PRIVATE, which commands never see, and not through a folder that they can write.
"""

import os
import pwd
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import AsyncExitStack
from itertools import filterfalse
from pathlib import Path

from cic.base.files import read_or_empty
from cic.base.paths import folders_of, holds, home, is_within, outermost, real, under
from cic.base.tasks import in_thread
from cic.codex.environment import codex_home
from cic.codex.pins import GLOB_SYNTAX, Access
from cic.codex.policy import policy_denials
from cic.git.command import join
from cic.git.files import can_be_folder
from cic.sandbox import bwrap
from cic.sandbox.allow_list import SYSTEM
from cic.sandbox.denials import host_sockets
from cic.sandbox.layout import HOME_NAME, Layout
from cic.sandbox.namespace import CannotMount, Mount, Mounter
from cic.sandbox.plain import working_folder
from cic.sandbox.reach import Reach
from cic.sandbox.request import SandboxRequest
from cic.scratch.carry_over import upper_layer
from cic.scratch.checkout import Scratch
from cic.scratch.fill import Copy
from cic.scratch.git_dir import borrow
from cic.scratch.start import Start

# A mount needs a folder that exists. Every Linux has this one, and no project lies in it.
PRIVATE = Path("/var/log")
_WRAPPER = PRIVATE / "bwrap"
_TEMP, _SHARED_MEMORY = Path("/tmp"), Path("/dev/shm")
# For every command, Codex makes and removes a folder in here for each of its mount points.
_MOUNT_RECORDS = _TEMP / f"codex-bwrap-synthetic-mount-targets-{os.geteuid()}"
# Hidden in a live project even while absent, since the user may make one at any moment.
_LIKELY_SECRETS = (".env", ".env.local", ".envrc")


def refuse_unmountable(request: SandboxRequest) -> None:
    """Raise where the copy would cover something that codex itself needs."""
    root, own = request.start.root, (PRIVATE, _TEMP, _SHARED_MEMORY)
    # Codex would look in the copy for the folder behind /tmp, to hide its daemon's socket there.
    if isinstance(request.start, Start) and holds(root, request.scratch.path):
        raise CannotMount("cic's store lies inside the repository")
    if not all(real(folder) == folder and folder.is_dir() for folder in own):
        raise CannotMount(f"{', '.join(map(str, own))} are not all real folders")
    if any(holds(root, folder) for folder in (*own, *SYSTEM)):
        raise CannotMount("the project holds a folder of the system's")
    for name in ("auth.json", "config.toml", "AGENTS.md", ".env", "skills"):
        link = codex_home() / name
        if link.is_symlink() and (holds(root, real(link)) or holds(_TEMP, real(link))):
            raise CannotMount(f"Codex's {name} is a link into the project, or into /tmp")


async def mounted_layout(
    mounter: Mounter,
    request: SandboxRequest,
    copy: Copy,
    reach: Reach,
    package: Path,
    codex_paths: Sequence[Path],
    bubblewraps: Sequence[Path],
    cleanup: AsyncExitStack,
) -> Layout:
    """Make the namespace. `codex_paths` names what else codex needs of the host's.

    Each of `bubblewraps` is covered by a wrapper that runs the first.
    """
    plan = await in_thread(_Plan, request, copy, reach, package, codex_paths)
    wrapper = plan.wrap(bubblewraps, package) if bubblewraps else None
    namespace = await mounter.make(plan.mounts())
    cleanup.push_async_callback(namespace.aclose)
    await mounter.aclose()
    failed = {mount.target for mount in namespace.failed}
    if failed & {plan.trial}:
        raise CannotMount("the store's file system cannot hold an overlay, or Linux is before 5.11")

    root, access = request.start.root, plan.access
    for path in copy.large:
        if under(root, path) in failed:
            copy.left_out[path] = "ignored"
    # Without its overlay, a folder is the host's own: never writable, and with no whiteouts.
    direct = [at for at in failed if at in access and (copy.is_live or not holds(root, at))]
    access |= dict.fromkeys(direct, "read")
    bare = [*SYSTEM, *direct, *reach.listed.for_codex]
    masked = {
        path for mount in plan.overlays if mount.target not in failed for path in mount.hidden
    }
    hidden = [p for p in reach.hidden if p not in masked and any(holds(at, p) for at in bare)]
    # A socket of the host's cannot be reached through an overlay.
    prefixes = tuple(f"{folder}/" for folder in bare)
    has_unix_sockets = not (direct or any(str(at).startswith(prefixes) for at in host_sockets()))
    if wrapper:
        bwrap.write_wrapper(wrapper, _linked_paths_to(root), has_unix_sockets=has_unix_sockets)
    return Layout(
        root,
        plan.cwd,
        _TEMP,
        access,
        hidden,
        plan.variables,
        has_unix_sockets=has_unix_sockets,
        wrapper=_WRAPPER if wrapper else None,
        enter=namespace.enter(plan.cwd),
        for_codex=plan.for_codex,
    )


def _linked_paths_to(root: Path) -> set[Path]:
    """Find the links by which the user reaches `root`. CMake and others record such a path."""
    here = Path(os.environ.get("PWD") or "/")
    paths = [here, *here.parents, home() / os.path.relpath(root, real(home()))]
    normal = (at for at in paths if at.is_absolute() and ".." not in at.parts)
    return {*outermost(at for at in normal if not holds(root, at) and real(at) == root)}


def _prepare_denied_paths(root: Path, scratch: Scratch, copy: Copy) -> None:
    """Record where Codex may make an empty file, to mount over what a policy denies.

    It makes one at the path's first missing name, and a sandbox that is killed leaves it there.
    A path that the user has gets a folder instead, so that its parents stay usable.
    """
    paths = map(real, filterfalse(GLOB_SYNTAX.search, policy_denials(codex_home())))
    names = {os.fsencode(path.relative_to(root)) for path in paths if holds(root, path)}
    scratch.mount_points.write_bytes(join(names | folders_of(names)))
    for name in filterfalse(is_within(copy.large), names):
        if os.path.lexists(under(root, name)) and can_be_folder(under(scratch.tree, name)):
            under(scratch.tree, name).mkdir(parents=True, exist_ok=True)


class _Plan:
    """The mounts to make, and the profile's entries over them."""

    def __init__(
        self,
        request: SandboxRequest,
        copy: Copy,
        reach: Reach,
        package: Path,
        codex_paths: Sequence[Path],
    ) -> None:
        scratch, start, root = request.scratch, request.start, request.start.root
        self._layers, self._hidden = scratch.layers, reach.hidden
        self._binds: list[Mount] = []
        self.overlays: list[Mount] = []
        self.access: dict[Path, Access] = dict.fromkeys((_TEMP, _SHARED_MEMORY), "write")
        self.variables: dict[str, str] = {}
        self.trial = PRIVATE / "trial"
        scratch.layers.mkdir(exist_ok=True)
        scratch.temp.mkdir()
        scratch.temp.chmod(0o1777)
        self._bind(scratch.temp, _TEMP)
        self._overlay(self._new_folder(), self._new_folder(), target=self.trial)

        def is_mountable(path: Path) -> bool:
            return not any(holds(path, own) for own in (PRIVATE, _TEMP, _SHARED_MEMORY))

        projects = {*map(real, reach.listed.projects)}
        for path in filter(is_mountable, reach.readable):
            self.access[path] = "read"
            if path.is_dir():
                self._overlay(path, None, is_project=path in projects)
        # Each writable entry costs every command five mounts. In the private home, a cache is none.
        movable = {real(at): reach.listed.usual_names[at] for at in reach.listed.movable}
        for path in filter(Path.is_dir, movable.keys() & {*reach.caches}):
            self._overlay(
                path, upper_layer(scratch, path), target=_TEMP / HOME_NAME / movable[path]
            )
        caches = [at for at in reach.caches if is_mountable(at) and at not in movable]
        for path in caches:
            self.access[path] = "write" if path.is_dir() else "read"
            if path.is_dir():
                self._overlay(path, upper_layer(scratch, path))

        own = (real(home()), codex_home(), scratch.path)
        covering = [at for at in reach.readable if any(holds(at, path) for path in own)]
        self._covered = outermost([_TEMP, _SHARED_MEMORY, PRIVATE, root, *caches, *covering])
        self._reached: set[Path] = set()
        for path in [at for at in self.access if holds(_TEMP, at) and at != _TEMP]:
            self._bind(path, path)  # A file, or a folder whose overlay may fail.
        self.access |= {
            at: "read" for at in reach.aliases if not holds(_TEMP, at) and real(at) not in movable
        }

        self.cwd = (
            start.cwd
            if copy.is_live
            else root / working_folder(scratch, start).relative_to(scratch.tree)
        )
        self._add_project(request, copy, reach)
        self._add_codex(reach, package, codex_paths)

    def _add_project(self, request: SandboxRequest, copy: Copy, reach: Reach) -> None:
        scratch, root = request.scratch, request.start.root
        self.access[root] = "write" if request.can_edit else "read"
        self._bind(root if copy.is_live else scratch.tree, root)
        if copy.is_live:
            self._overlay(root, None, is_project=True)
        for path in copy.large:
            # What commands write there lands in the tree, where the patch is taken from.
            upper = under(scratch.tree, path)
            if not upper.is_dir():
                (upper := scratch.written_over(path).parent).mkdir()
            self._overlay(under(root, path), upper, is_project=True)
        if request.can_edit:
            _prepare_denied_paths(root, scratch, copy)
        opened = copy.codex_folders if request.can_edit else map(os.fsdecode, copy.writable)
        self.access |= {root / name: "write" for name in opened}
        if isinstance(request.start, Start):
            git_dir = self.for_codex(scratch.git_dir) if copy.is_live else root / ".git"
            self.access[git_dir] = "write"
            if copy.is_live:
                self.variables = {"GIT_DIR": str(git_dir), "GIT_WORK_TREE": str(root)}
            else:
                self._bind(scratch.git_dir, git_dir)
            self.access |= dict.fromkeys(map(self.for_codex, reach.objects), "read")
            borrow(scratch, reach.objects, self.for_codex)

    def _add_codex(self, reach: Reach, package: Path, codex_paths: Sequence[Path]) -> None:
        for path in codex_paths:
            self.for_codex(path)
        entries = [*map(self.for_codex, reach.listed.for_codex)]
        self.access |= {at: "read" for at in entries if not any(holds(s, at) for s in SYSTEM)}
        # A private one, since it holds the sockets of other codex processes' proxies.
        (codex_home() / "tmp").mkdir(parents=True, exist_ok=True)
        self._bind(self._new_folder(), self.for_codex(codex_home() / "tmp"))
        if self.for_codex(package) != package:  # A launcher may start it by its own path.
            self.access[package] = "read"
            self._bind(package, package)
        if passwd := _with_bash_as_shell():
            (file := self._layers / "passwd").write_bytes(passwd)
            self._bind(file, real("/etc/passwd"))

    def wrap(self, bubblewraps: Sequence[Path], package: Path) -> Path:
        """Mount an empty wrapper over each of these. Returns the folder to write it in."""
        folder = self._new_folder()
        (wrapper := folder / "bwrap").touch(0o700)
        # Codex runs this slow script twice as it starts. Without it, it reads /etc/os-release.
        (folder / "lsb_release").symlink_to("/bin/false")
        for place in (_WRAPPER, bwrap.SECOND_PLACE):
            self._bind(folder, place)
        self._bind(bubblewraps[0], bwrap.SECOND_PLACE / "real")
        bundled = (program for program in bubblewraps if holds(package, program))
        for place in {*map(self.for_codex, bubblewraps), *bundled}:
            self._bind(wrapper, place)
        return folder

    def for_codex(self, path: Path) -> Path:
        """Give the path by which codex reaches the host's `path`."""
        place = real(path)
        for number, folder in enumerate(self._covered):
            if holds(folder, place):
                self._reached.add(folder)
                return PRIVATE / f"host/{number}" / place.relative_to(folder)
        return place if any(holds(folder, path) for folder in self._covered) else path

    def mounts(self) -> list[Mount]:
        """List the mounts, each after those that it lies in."""
        host = [Mount("bind", self.for_codex(folder), folder) for folder in [*self._reached]]
        pins = [Mount("pin", folder) for folder in self._to_pin()]
        in_memory = [Mount("tmpfs", folder) for folder in (_SHARED_MEMORY, _MOUNT_RECORDS)]
        rest = [*in_memory, *self._binds, *self.overlays, *pins]
        # The host's folders first: bound later, they would bring along what covers them.
        return [Mount("tmpfs", PRIVATE), *host, *sorted(rest, key=lambda at: len(at.target.parts))]

    def _to_pin(self) -> set[Path]:
        """List the folders between a writable entry and an entry inside it."""
        pinned: set[Path] = set()
        for path in self.access:
            above = next((at for at in path.parents if at in self.access), None)
            if above and self.access[above] == "write":
                pinned |= {at for at in path.parents if at != above and holds(above, at)}
        return pinned

    def _bind(self, source: Path, target: Path) -> None:
        self._binds.append(Mount("bind", target, source))

    def _overlay(
        self,
        source: Path,
        upper: Path | None,
        *,
        target: Path | None = None,
        is_project: bool = False,
    ) -> None:
        hidden: Iterable[Path] = (path for path in self._hidden if holds(source, path))
        if is_project:
            likely = (source / name for name in _LIKELY_SECRETS)
            hidden = outermost([*hidden, *(at for at in likely if not os.path.lexists(at))])
        layers = (upper, self._new_folder()) if upper else None
        self.overlays.append(Mount("overlay", target or source, source, [*hidden], layers))

    def _new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._layers))


def _with_bash_as_shell() -> bytes | None:
    """Rewrite /etc/passwd for a user whose shell is `sh`, which reads no start-up file."""
    try:
        user = pwd.getpwuid(os.getuid())
    except KeyError:
        return None
    bash = shutil.which("bash", path=os.defpath)
    if not bash or os.path.basename(user.pw_shell) != "sh":
        return None
    own = ":".join(map(str, (*user[:-1], bash)))
    return os.fsencode(f"{own}\n") + read_or_empty(Path("/etc/passwd"))
