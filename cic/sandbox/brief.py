"""What the model is told about its sandbox and the project, ahead of its task."""

import os
import platform
import pwd
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from cic.base.paths import holds, inside_any, real, shown
from cic.codex.setup import Setup
from cic.contract.common import Omission, ScratchMode
from cic.sandbox import reach
from cic.sandbox.layout import Layout
from cic.sandbox.network import Network
from cic.sandbox.request import SandboxRequest
from cic.scratch.capture import CODEX_FOLDERS
from cic.scratch.fill import Copy
from cic.scratch.start import FolderStart
from cic.secrets.files import is_secret_file

_MOST_NAMED = 30


def write_brief(
    request: SandboxRequest,
    copy: Copy,
    mode: ScratchMode,
    layout: Layout,
    network: Network,
    setup: Setup,
    left_out: Sequence[Omission],
) -> str:
    system = "macOS" if platform.system() == "Darwin" else platform.system()
    facts = [
        f"Working directory: {layout.cwd}",
        f"Date: {time.strftime('%F')}",
        f"System: {system} {platform.machine()}. Shell: {_shell(mode)}.",
        " ".join(_files(request, copy, mode, layout)),
        _sockets(network),
    ]
    if left_out:
        names = [f"{entry.path} ({entry.reason})" for entry in left_out[:_MOST_NAMED]]
        more = f" and {len(left_out) - len(names)} more" if len(left_out) > len(names) else ""
        facts.append(f"Left out, or not as the user has them: {', '.join(names)}{more}.")
    if instructions := _instructions(request.start, setup):
        facts.append(f"\nThe project's instructions for agents:\n{instructions}")
    return "\n".join(facts) + "\n\n"


def _shell(mode: ScratchMode) -> str:
    """Name the shell that Codex picks: the user's own where it knows it."""
    try:
        name = os.path.basename(pwd.getpwuid(os.getuid()).pw_shell)
    except KeyError:
        name = ""
    if name == "sh" and mode == "plain":
        return "sh, which lacks part of the user's PATH, so ask for bash"
    return name if name in ("bash", "zsh") else "bash" if reach.HAS_ALLOW_LIST else "zsh"


def _files(request: SandboxRequest, copy: Copy, mode: ScratchMode, layout: Layout) -> Iterator[str]:
    if copy.is_live:
        yield "This is the user's own folder, less its secrets. It is read-only."
    elif request.can_edit:
        yield "This is a private copy of the project, with its ignored files, less its secrets."
    else:
        yield "This is a frozen copy of the project. Its source is read-only, but tests can run:"
        yield "you can copy it to $TMPDIR to build there."
        if names := ", ".join(map(shown, copy.writable)):
            # Codex makes its mount points in each, for every command.
            yield f"These ignored folders are writable, and `make` takes them for new: {names}."
    if layout.root != request.start.root:
        yield f"For {request.start.root}, which is unreadable, use {layout.root}."
    if copy.large and mode == "plain":
        yield "Installed dependencies are read-only."
    elif copy.large:
        yield "Large ignored folders can be emptied, but not removed or renamed."
    shut = [n for n in map(os.fsdecode, CODEX_FOLDERS) if layout.root / n not in layout.access]
    if request.can_edit and shut:
        yield f"At the top level, these cannot be written: {', '.join(shut)}."
    yield "$TMPDIR is private and writable. The user's other projects and credentials are hidden."


def _sockets(network: Network) -> str:
    if network.why_off:
        return (
            "There is no network, and no socket works, even on loopback: skip tests that need one."
        )
    hosts = f"Through the proxy you can reach {', '.join(network.hosts)}, and no other host."
    own = (
        " A command can start servers and connect to them, but each command has a network of its "
        "own: start a server and its client in one command."
    )
    return (hosts if network.hosts else "There is no network.") + own * reach.HAS_ALLOW_LIST


def _instructions(start: FolderStart, setup: Setup) -> str:
    """Read the AGENTS.md files from the root down to the working folder, as Codex would."""
    names = ("AGENTS.override.md", "AGENTS.md", *setup.instruction_names)
    is_withheld = inside_any(start.withheld, start.root)
    room, parts = setup.instruction_bytes, []

    def is_sendable(file: Path) -> bool:
        # A clone decides where its links point, and cic reads this outside the sandbox.
        target = real(file)
        if not os.path.isfile(target) or not os.access(target, os.R_OK):
            return False
        if not holds(start.root, target):
            return target.name in (*names, "CLAUDE.md")
        name = os.fsencode(target.relative_to(start.root))
        return not (is_secret_file(str(target)) or is_withheld(name) or ".git" in target.parts)

    for folder in reversed([at for at in (start.cwd, *start.cwd.parents) if holds(start.root, at)]):
        if (
            file := next(filter(is_sendable, (folder / name for name in names)), None)
        ) and room > 0:
            with file.open("rb") as source:
                text = source.read(room)
            room -= len(text)
            parts.append(f"[{file.relative_to(start.root)}]\n{text.decode(errors='replace')}")
    return "\n".join(parts)
