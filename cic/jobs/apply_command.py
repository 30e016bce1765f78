"""The shell command that applies a job's patch."""

import re
import shlex
import sys

from cic.config import Settings, variable


def apply_command(job_id: str, root: str, settings: Settings) -> str:
    """Name this Python and this store, since a plugin puts neither in the user's shell."""
    store = f"{variable('state_dir')}={settings.state_dir}"
    words = ("env", store, sys.executable, "-I", "-m", "cic", "apply", "-C", root, job_id)
    return " ".join(map(_quoted, words))


def _quoted(word: str) -> str:
    """Quote for the shell, without the characters that Claude Code escapes as HTML."""
    pieces = filter(None, re.split("([&<>])", word))
    return "".join(
        f"\"$(printf '\\{ord(piece):03o}')\"" if piece in ("&", "<", ">") else shlex.quote(piece)
        for piece in pieces
    )
