"""The project's own rules for a review. A change does not get to write those that judge it."""

import os
from collections.abc import Collection, Iterable
from pathlib import Path

from cic.base.paths import holds, inside_any, real, shown, under
from cic.base.tasks import in_thread
from cic.project_file import NAME, parse_project_file, read_project_file
from cic.runs.review.target import Target
from cic.secrets.files import is_secret_file

INSTRUCTION_FILES = (b"AGENTS.override.md", b"AGENTS.md")


async def project_rules(target: Target, changed: Collection[bytes], most_bytes: int) -> str:
    """Give `review_rules`, then the AGENTS.md files above the changed paths, outermost first.

    Each is read from the user's checkout, or from the base where the change edits it. Those from
    the root down to the working folder are left out: every run's brief has them.
    """
    rules = await _review_rules(target, changed)
    parts = [f"[review_rules]\n{rules}"] if rules else []
    for name, source in await in_thread(_instruction_files, target, changed):
        if sum(map(len, parts)) > most_bytes:
            break
        if source in changed:
            text = await _on_base(target, source)
        else:
            text = await in_thread(_head_of, under(target.repository.root, source), most_bytes)
        if text.strip():
            parts.append(f"[{shown(name)}]\n{text[:most_bytes].decode(errors='replace')}")
    return "\n".join(parts)


async def _review_rules(target: Target, changed: Collection[bytes]) -> str | None:
    # What is not committed yet is the user's own, and a new rule should work at once.
    if NAME.encode() in changed and target.scope not in ("working_tree", "staged"):
        return parse_project_file(await _on_base(target, NAME.encode())).review_rules
    return (await in_thread(read_project_file, target.repository.root)).review_rules


async def _on_base(target: Target, path: bytes) -> bytes:
    """Read a file from before the change. It is empty if it was absent, or a link."""
    git = target.shadow.git
    entry = (await git("ls-tree", "-z", target.old, "--", b":(literal)" + path)).split()
    return await git("cat-file", "blob", entry[2]) if entry and entry[0][:3] == b"100" else b""


def _head_of(file: Path, size: int) -> bytes:
    with file.open("rb") as source:
        return source.read(size)


def _instruction_files(target: Target, changed: Collection[bytes]) -> list[tuple[bytes, bytes]]:
    """List each folder's file by its name, and by the path that holds its text."""
    root = target.repository.root
    is_denied = inside_any(target.denied, root)

    def source_of(name: bytes) -> bytes | None:
        if name in changed:
            return None if is_denied(name) else name
        # A clone decides where its links point, and cic reads this outside the sandbox.
        link = under(root, name)
        if not (os.path.isfile(link) and holds(root, file := real(link))):
            return None
        source = os.fsencode(file.relative_to(root))
        is_hidden = is_secret_file(str(file)) or is_denied(source) or b".git" in source.split(b"/")
        return source if os.access(file, os.R_OK) and not is_hidden else None

    found = []
    briefed = _folders([os.fsencode(target.repository.prefix)])
    for folder in sorted(_folders(changed) - briefed, key=lambda at: (at.count(b"/"), at)):
        names = (os.path.join(folder, name) for name in INSTRUCTION_FILES)
        here = [(name, source) for name in names if (source := source_of(name))]
        # An override that the change itself adds must not displace the file beside it.
        found += here if here and here[0][1] in changed else here[:1]
    return found


def _folders(paths: Iterable[bytes]) -> set[bytes]:
    folders: set[bytes] = set()
    for path in paths:
        folder = os.path.dirname(path)
        while folder and folder not in folders:
            folders.add(folder)
            folder = os.path.dirname(folder)
    return folders
