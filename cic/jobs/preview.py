"""The readable copy of a patch. One that differs by a byte is marked so that git refuses it."""

from dataclasses import dataclass, field

from cic.base.paths import shown
from cic.contract.budget import DELETED, file_listing, unappliable
from cic.contract.common import FileChange
from cic.git.diff import Diff, FileDiff
from cic.secrets.redact import printable, redact_diff

_KINDS = {"A": "added", "D": "deleted", "R": "renamed"}


@dataclass
class Preview:
    text: str | None = None
    is_exact: bool = True
    was_cut: bool = False
    redacted_paths: list[str] = field(default_factory=list)
    changes: list[FileChange] = field(default_factory=list)


def make_preview(diff: Diff, limit: int) -> Preview:
    """Render up to `limit` bytes. A patch that is past them starts with its file list."""
    preview, parts, room = Preview(changes=[*map(_describe, diff.files)]), [], limit
    is_large = (
        sum(len(file.header) if _stand_in(file) else file.end - file.start for file in diff.files)
        > limit
    )
    if is_large:
        listing = file_listing(map(dict, preview.changes)).encode()
        parts.append(listing[: listing.rfind(b"\n", 0, limit) + 1].decode())
        room, preview.is_exact = max(0, limit - len(listing)), False
    with diff.path.open("rb") as source:
        for file in diff.files:
            if stand_in := _stand_in(file, is_large=is_large):
                raw, preview.is_exact = file.header + stand_in, False
            else:
                source.seek(file.start)
                raw = source.read(min(file.end - file.start, room + 1))
            if len(raw) > room:
                raw, preview.was_cut = raw[: raw.rfind(b"\n", 0, room) + 1], True
            lines = raw.decode(errors="replace").split("\r\n")
            plain = "\r\n".join(map(printable, lines))
            parts.append(redact_diff(plain))
            if parts[-1] != plain or file.is_secret:
                preview.redacted_paths.append(shown(file.change.path))
            preview.is_exact &= parts[-1].encode() == raw and not preview.was_cut
            room -= len(raw)
            if preview.was_cut:
                break
    text = "".join(parts)
    preview.was_cut |= is_large
    preview.text = text if preview.is_exact else unappliable(text)
    return preview


def _describe(file: FileDiff) -> FileChange:
    change = file.change
    return FileChange(
        path=shown(change.path),
        kind=_KINDS.get(change.status, "modified"),
        renamed_from=shown(change.old.path) if change.status == "R" else None,
        added=file.added,
        removed=file.removed,
        binary=file.is_binary,
    )


def _stand_in(file: FileDiff, *, is_large: bool = False) -> bytes | None:
    if is_large and file.change.status == "D":
        return DELETED.encode()
    if file.is_secret:
        return b"(secret file: in the patch, not shown)\n"
    return b"(binary file: in the patch, not shown)\n" if file.is_binary else None
