"""The readable copy of a patch. One that differs by a byte is marked so that git refuses it."""

from dataclasses import dataclass, field

from cic.base.paths import shown
from cic.contract.budget import unappliable
from cic.git.diff import Diff, FileDiff
from cic.secrets.redact import printable, redact_diff


@dataclass
class Preview:
    text: str | None = None
    is_exact: bool = True
    was_cut: bool = False
    redacted_paths: list[str] = field(default_factory=list)


def make_preview(diff: Diff, limit: int) -> Preview:
    preview, parts, room = Preview(), [], limit
    with diff.path.open("rb") as source:
        for file in diff.files:
            if stand_in := _stand_in(file):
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
    preview.text = text if preview.is_exact else unappliable(text)
    return preview


def _stand_in(file: FileDiff) -> bytes | None:
    if file.is_secret:
        return b"(secret file: in the patch, not shown)\n"
    return b"(binary file: in the patch, not shown)\n" if file.is_binary else None
