"""Styled text that is never parsed as markup and carries no terminal escapes."""

from cic.secrets.redact import printable

Line = list[tuple[str, str]]


class VerbatimLine(Line):
    """Code or a command, which a terminal must not rewrap."""


class MarkdownLine(Line):
    """A label, then Codex's prose, which a terminal renders."""


_UNITS = (("d", 86_400), ("h", 3600), ("m", 60), ("s", 1))


def line(*parts: str | tuple[str, str]) -> Line:
    styled = ((part, "") if isinstance(part, str) else part for part in parts)
    return [(printable(text), style) for text, style in styled]


def verbatim(*parts: str | tuple[str, str]) -> Line:
    return VerbatimLine(line(*parts))


def labelled(label: str, text: str) -> Line:
    """Hang `text` under the end of its label."""
    return line((label, "dim"), text.replace("\n", "\n" + " " * len(label)))


def markdown(text: str, label: str = "") -> Line:
    return MarkdownLine(labelled(label, text))


def duration(seconds: float) -> str:
    """The two largest units: 45s, 3m 5s, 2h, 6d 4h."""
    left = max(0, round(seconds))
    parts: list[str] = []
    for unit, size in _UNITS:
        count, left = divmod(left, size)
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return " ".join(parts[:2]).strip() or "0s"
