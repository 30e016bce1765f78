"""Where things lie for one run's commands and for its codex. Each scratch mode makes one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cic.codex.pins import Access

# Commands' home folder, in their temp folder.
HOME_NAME = "cic-home"


@dataclass
class Layout:
    """Paths are as commands see them, unless a comment says otherwise."""

    root: Path
    cwd: Path
    temp: Path
    access: dict[Path, Access]
    # What the profile must deny, since no mount hides it.
    hidden: list[Path]
    # Variables that commands need, beside the user's own.
    variables: dict[str, str] = field(default_factory=dict)
    # Whether commands may open unix sockets: only if they can reach none of the host's.
    has_unix_sockets: bool = False
    # The folder of a `bwrap` that gives each command its own network, in place of Codex's proxy.
    wrapper: Path | None = None
    # The start of codex's command line, and the folder to run that in.
    enter: Sequence[str] = ()
    start_in: Path = Path("/")
    # Gives the path by which codex reaches one of the host's, in a place no command can write.
    for_codex: Callable[[Path], Path] = Path
