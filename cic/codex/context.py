"""What Codex would tell the model about the project, were it not for the pins."""

import os
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from cic.base.files import read_or_empty
from cic.codex.build import Build
from cic.codex.config_files import config_texts
from cic.codex.environment import codex_home
from cic.codex.pins import Sandbox, Turn, trust_pins

_INSTRUCTIONS_BYTES = 32 * 2**10  # Codex's own default limit.


def in_context(turn: Turn, build: Build, sandbox: Sandbox) -> Turn:
    prompt = f"Working directory: {sandbox.cwd}\nDate: {time.strftime('%F')}\n\n{turn.prompt}"
    files = list(_instruction_files(sandbox.cwd))
    # Some builds drop AGENTS.md in a project that is pinned as untrusted.
    own = [file for file in files if file.resolve().is_relative_to(sandbox.root)]
    if own and trust_pins(build, sandbox):
        text = b"\n".join(map(read_or_empty, own))[:_INSTRUCTIONS_BYTES]
        prompt += f"\n\nThe project's AGENTS.md:\n{text.decode(errors='replace')}\n"
    # A config can name other files.
    configs = config_texts(codex_home(), sandbox.cwd)
    has_instructions = bool(files) or any(b"project_doc_" in text for text in configs)
    return replace(turn, prompt=prompt, has_instructions=has_instructions)


def _instruction_files(cwd: Path) -> Iterator[Path]:
    for folder in reversed([cwd, *cwd.parents]):
        names = (folder / "AGENTS.override.md", folder / "AGENTS.md")
        yield from list(filter(os.path.isfile, names))[:1]
