"""Mask secrets in text and leave the code around them alone.

Bounded patterns find candidates in the original text; the shape of each value then decides
whether it is a secret or a name, an expression or a placeholder.
"""

from cic.secrets.redact.commands import short_of_commands
from cic.secrets.redact.keys import key_blocks
from cic.secrets.redact.named import named_values
from cic.secrets.redact.patterns import MARKER
from cic.secrets.redact.scanning import OVERLAP, WINDOW, compiled
from cic.secrets.redact.tokens import credentials, prefixed_tokens, vendor_tokens

__all__ = ["MARKER", "printable", "redact", "redact_diff", "sanitize"]

_CONTROLS = (
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069](?:"
    r"(?:(?<=\x1b)\[|(?<=\x9b))[0-?]*+[ -/]*+[@-~]"
    r"|(?:(?<=\x1b)[\]PX^_]|(?<=[\x90\x98\x9d-\x9f]))[^\x07\x1b\x90-\x9f\n]*+(?:\x07|\x1b\\|\x9c)"
    r"|(?<=\x1b)[ -/]*+[0-~])?"
)


def _mask(text: str) -> str:
    # Every view keeps the offsets. `lower` hides the word "secret" in earlier markers, and
    # `flat` blanks escaped newlines.
    view = text if text.isascii() else text.encode("ascii", "replace").decode()
    lower = view.lower().replace(MARKER, MARKER.upper())
    flat = view
    if "\\" in view:
        flat = view.replace("\\/", "//").replace("\\n", "\\\\").replace("\\r", "\\\\")
    spans = [
        *vendor_tokens(flat),
        *key_blocks(flat),
        *prefixed_tokens(flat),
        *short_of_commands(text, [*credentials(text, lower), *named_values(text, lower)]),
    ]
    parts, done = [], -1
    for start, end in sorted(spans):
        if start > done:
            parts += [text[max(done, 0) : start], MARKER]
        done = max(done, end)
    return "".join([*parts, text[done:]]) if parts else text


def redact(text: str) -> str:
    """Replace each secret with MARKER. Lines and their diff prefixes stay where they are."""
    plain = text.replace("\r\n", "\n") if "\r" in text else text
    masked = _mask(plain)
    if masked == plain:
        return text
    # A marker can give its neighbour the boundary that it lacked.
    for _ in range(4):
        masked, before = _mask(masked), masked
        if masked == before:
            break
    if len(plain) == len(text):
        return masked
    *lines, last = masked.split("\n")
    pairs = zip(lines, text.split("\n"), strict=False)
    return "".join(new + ("\r\n" if old.endswith("\r") else "\n") for new, old in pairs) + last


def redact_diff(text: str) -> str:
    """Control characters stay, for a reviewer to see, except on a line where they hid a secret."""
    lines = _redact_sides(text)
    masked = "\n".join(lines).replace("\r\n", "\n")
    if (plain := printable(masked)) != masked:
        versions = zip(lines, plain.split("\n"), _redact_sides(plain), strict=True)
        lines = [line if before == after else after for line, before, after in versions]
    return "\n".join(lines)


def _redact_sides(text: str) -> list[str]:
    """The lines, masked for each side alone too: a removed line may part a value from its name."""
    lines = redact(text).split("\n")
    for other in "-+" if "\n-" in text and "\n+" in text else "":
        side = [number for number, line in enumerate(lines) if not line.startswith(other)]
        masked = redact("\n".join(lines[number] for number in side)).split("\n")
        for number, line in zip(side, masked, strict=True):
            lines[number] = line
    return lines


def printable(text: str) -> str:
    """Drop escape sequences and control characters, so a terminal or JSON can take the text."""
    # With a function as the replacement, other threads get to run between matches.
    text = compiled(_CONTROLS).sub(lambda _: "", text)
    return text if text.isascii() else compiled(r"[\ud800-\udfff]").sub(lambda _: "\ufffd", text)


def sanitize(text: str, limit: int | None = None) -> str:
    """Strip, mask, then cut to at most `limit` characters, the closing "…" included."""
    if limit is None:
        return redact(printable(text))
    if limit <= 0:
        return ""
    reach = 4 * limit + 2 * WINDOW
    clean = redact(printable(text[:reach]))
    if len(text) > reach:
        # Reading stopped somewhere, perhaps in a secret that is now too short to recognise.
        marker = clean.rfind(MARKER)
        safe = max(clean.rfind("\n"), len(clean) - OVERLAP, marker + len(MARKER) * (marker >= 0))
        clean = clean[: max(safe, 0)]
    elif len(clean) <= limit:
        return clean
    return clean[: limit - 1] + "…"
