"""The paths that Codex must not be given, in a copy or in a prompt."""

from pathlib import Path

from cic.base.paths import expand
from cic.config import Settings


def withheld_paths(settings: Settings, root: Path) -> list[str]:
    """List the absolute paths that are hidden from commands, so cic must not send them either."""
    return expand(settings.deny_read, root)
