"""Decides what one run's commands can read outside their copy, and what is hidden in there."""

import os
import socket
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cic.base.paths import holds, home, is_checkout, outermost, real, under
from cic.base.tasks import in_thread
from cic.config import Settings
from cic.contract.common import ScratchMode
from cic.sandbox.allow_list import SYSTEM, AllowList
from cic.sandbox.denials import around, host_sockets, private_paths, refuse_if_hidden
from cic.sandbox.request import SandboxRequest
from cic.scratch.fill import Copy
from cic.scratch.git_dir import borrowed_objects
from cic.scratch.secret_search import encrypted_files, find_secrets
from cic.scratch.start import Start
from cic.scratch.withheld import GUARDED, denied_paths
from cic.secrets.files import HOME_STORES

# Elsewhere, Codex's `:minimal` lacks Homebrew and Xcode and opens the host's /tmp for writing.
# So commands read the whole disk, less what is denied.
HAS_ALLOW_LIST = sys.platform == "linux"
_TOOLCHAIN_DEPTH = 2  # How far down a toolchain is searched for a stray secret.


@dataclass(frozen=True)
class Reach:
    listed: AllowList
    # Real paths, none of them the system's. Only a cache can lie inside another of these.
    readable: list[Path]
    caches: list[Path]
    # Paths that lead to one of those through a link.
    aliases: list[Path]
    # The user's object folders, for the copy's history.
    objects: list[Path]
    hidden: list[Path]
    # What no denial may cover.
    needed: list[Path]


async def plan_reach(
    request: SandboxRequest,
    copy: Copy,
    mode: ScratchMode,
    settings: Settings,
    listed: AllowList,
    store: Path,
    for_codex: Sequence[Path],
) -> Reach:
    """`for_codex` names what codex's own sandbox needs in order to start a command."""
    start = request.start
    listed.for_codex |= {*for_codex}
    projects = outermost(at for at in map(real, listed.projects) if not holds(start.root, at))
    searched = [*projects, *[start.root] * copy.is_live]
    timeout = settings.git_timeout_seconds
    encrypted = [file for folder in searched for file in await encrypted_files(folder, timeout)]
    return await in_thread(_plan, request, copy, mode, settings, store, listed, searched, encrypted)


def _plan(
    request: SandboxRequest,
    copy: Copy,
    mode: ScratchMode,
    settings: Settings,
    store: Path,
    listed: AllowList,
    searched: list[Path],
    encrypted: list[Path],
) -> Reach:
    start, root = request.start, request.start.root
    denied = denied_paths(settings, root, searched)
    refuse_if_hidden(root, denied)
    objects = borrowed_objects(start) if isinstance(start, Start) else []
    large = [real(under(root, path)) for path in copy.large]
    named = [*map(real, listed.named)]
    for_codex = [*map(real, listed.for_codex)]
    # Of the user's own folder, commands see no more than this.
    shown_of_root = [root] if copy.is_live else large
    needed = [request.scratch.path, root, *objects, *named, *for_codex]

    private = [*private_paths(needed), *around([store], needed), *around(denied, for_codex)]
    is_private = {*private}

    listed.settings = [
        each for each in listed.settings if not any(holds(at, real(each.source)) for at in denied)
    ]

    def usable(paths: set[Path]) -> dict[Path, Path]:
        resolved = {path: real(path) for path in paths}
        return {
            path: place
            for path, place in resolved.items()
            if not holds(root, place) and is_private.isdisjoint((place, *place.parents))
        }

    caches = usable(listed.caches)
    others = usable(listed.toolchains | listed.projects | listed.named)
    cache_places = outermost(caches.values())
    outside_caches = (at for at in others.values() if not any(holds(c, at) for c in cache_places))
    readable = [at for at in outermost([*SYSTEM, *outside_caches]) if at not in SYSTEM]
    linked = [path for path, place in (caches | others).items() if path != place]
    places = [*SYSTEM, *readable, *cache_places, root]
    aliases = [at for at in outermost(linked) if not any(holds(place, at) for place in places)]

    secrets = [*encrypted]
    for folder in (*searched, *large):
        secrets += find_secrets(folder, skip=[root, store])
    for folder in (*readable, *cache_places) if HAS_ALLOW_LIST else ():
        secrets += find_secrets(
            folder, skip=[root], depth=_TOOLCHAIN_DEPTH if folder in readable else 1
        )
    secrets += _other_projects([*others.values(), *caches.values(), *needed])
    # Where Codex forbids unix sockets, one end of a pair can still send to these.
    secrets += map(real, filter(os.path.exists, host_sockets(socket.SOCK_DGRAM)))
    if copy.is_live and isinstance(start, Start):  # Commands have a git directory of their own.
        secrets += around([root / ".git"], objects)
    if mode == "plain" and not copy.is_live:
        # So that a stray reference to the unedited source fails loudly.
        secrets += around([root], [*(at for at in needed if at != root), *large, *places[:-1]])
    if not HAS_ALLOW_LIST and isinstance(start, Start):
        secrets += _main_checkout(start, [*needed, *caches.values()])

    if not HAS_ALLOW_LIST:
        secrets += [real(home()) / name for name in HOME_STORES if name.startswith(GUARDED)]

    hidden = outermost({*private, *secrets} - {*named})
    if HAS_ALLOW_LIST:
        visible = {*SYSTEM, *readable, *cache_places, *shown_of_root, *for_codex}
        hidden = [path for path in hidden if not visible.isdisjoint((path, *path.parents))]
    if mode == "mounted":  # The copy covers the rest of the user's folder.
        hidden = [
            p for p in hidden if not holds(root, p) or any(holds(s, p) for s in shown_of_root)
        ]
    needed += [*shown_of_root, home()]
    return Reach(listed, readable, cache_places, aliases, objects, hidden, needed)


def _other_projects(needed: list[Path]) -> list[Path]:
    """List the checkouts in /opt, unless commands need something in them."""
    checkouts = filter(is_checkout, Path("/opt").glob("*/")) if HAS_ALLOW_LIST else ()
    return [at for at in checkouts if not any(holds(at, path) for path in needed)]


def _main_checkout(start: Start, needed: list[Path]) -> list[Path]:
    """List what a linked worktree's main checkout holds: unedited source, and its own secrets."""
    common = real(start.repository.common_dir)
    top = common.parent if common.name == ".git" else common
    return [] if top == start.root or os.path.samefile(top, home()) else around([top], needed)
