"""Checks the images for a prompt, which Codex reads outside its sandbox and does not check."""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from cic.base.paths import holds, project_root, real, shown
from cic.config import Settings
from cic.contract.errors import Failure
from cic.sandbox.denials import private_paths
from cic.scratch.ignored import is_secret_folder
from cic.scratch.secret_search import is_secret
from cic.scratch.withheld import denied_paths

MAX_IMAGE_BYTES = 20 * 2**20
_FORMATS = re.compile(
    rb"(?s)(?P<png>\x89PNG\r\n)|(?P<jpg>\xff\xd8\xff)|(?P<gif>GIF8)|(?P<webp>RIFF....WEBP)"
)
_PNG_END = b"IEND\xaeB`\x82"  # Some programs write more after it.


def check_images(names: Sequence[str], cwd: Path, settings: Settings) -> list[tuple[Path, str]]:
    """Give each image's real path and format, or refuse the run."""
    paths = [real(cwd / os.path.expanduser(name)) for name in names]
    if not paths:
        return []
    root = project_root(cwd)
    denied = denied_paths(settings, root, [path.parent for path in paths])
    hidden = [*denied, *private_paths([root]), settings.state_dir / "cic"]
    inside = (at for path in paths for at in path.parents if at != root and holds(root, at))
    hidden += [at for at in inside if is_secret_folder(bytes(at))]
    images = []
    for path in paths:
        if is_secret(str(path)) or any(holds(folder, path) for folder in hidden):
            raise _refusal(path, "is hidden from Codex, so it is not sent")
        if not (os.path.isfile(path) and os.access(path, os.R_OK)):
            raise _refusal(path, "is no readable file")
        if path.stat().st_size > MAX_IMAGE_BYTES:
            raise _refusal(path, f"is larger than {MAX_IMAGE_BYTES // 2**20} MiB")
        if not (found := _FORMATS.match(data := path.read_bytes())):
            raise _refusal(path, "is not a PNG, JPEG, GIF or WebP image")
        if found["png"] and _PNG_END not in data:
            raise _refusal(path, "is cut short, so Codex would drop it")
        images.append((path, str(found.lastgroup)))
    return images


def copy_images(names: Sequence[str], cwd: Path, settings: Settings, folder: Path) -> list[str]:
    """Copy the images under plain names, since Codex splits a path at each comma."""
    copies = []
    for number, (path, suffix) in enumerate(check_images(names, cwd, settings), 1):
        copies.append(f"image-{number}.{suffix}")
        shutil.copyfile(path, folder / copies[-1])
    return copies


def _refusal(path: Path, complaint: str) -> Failure:
    return Failure("invalid_arguments", f"{shown(bytes(path))} {complaint}.", field="images")
