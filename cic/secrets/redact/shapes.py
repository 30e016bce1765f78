"""Whether a value looks generated, or like words."""

from cic.secrets.redact import patterns
from cic.secrets.redact.scanning import compiled


def is_random(value: str) -> bool:
    """Whether this reads as generated, and not as words."""
    value = value[:128]
    if len(set(value)) < 6 or not value.strip("0123456789."):
        return False
    if compiled(r"[0-9a-fA-F-]{16,}").fullmatch(value):
        return True
    pieces = compiled(patterns.PIECES).findall(value)
    unspeakable = compiled(patterns.UNSPEAKABLE).search
    words = sum(len(piece) for piece in pieces if len(piece) > 3 and not unspeakable(piece))
    short = sum(1 < len(part) < 5 and len(part) for part in compiled("[_.-]").split(value))
    total = sum(map(len, pieces))
    return total >= 6 and words + short < 0.6 * total


def is_mixed(value: str) -> bool:
    return compiled(r"(?=.*[A-Za-z])(?=.*\d)").match(value) is not None


def is_varied(token: str) -> bool:
    """Whether this is neither filler, like xxxx, nor a snake_case name."""
    return len(set(token[-16:])) > 5 and not compiled(r"[a-z_-]+").fullmatch(token)
