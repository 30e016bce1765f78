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


def is_generated(body: str, separator: str) -> bool:
    """Whether a value is random enough to be masked with no name to vouch for it."""
    if len(compiled("[_-]").findall(body)) > 2 + len(body) // 10 or not is_random(body):
        return False
    if compiled(r"[0-9a-f]+|[0-9A-F]+").fullmatch(body):
        # After a hyphen it is mostly a commit or a checksum.
        return separator == "_" and len(body) >= 32 and is_mixed(body) and len(set(body)) > 9
    # Words make long pieces, and random text changes its case or turns to digits all the time.
    pieces = compiled(patterns.PIECES).findall(body)
    if compiled(r"[a-z\d]{32,}").fullmatch(body):  # In one case, only the digits break it up.
        return len(pieces) >= 6 and len(set(body)) >= 16
    is_hex = compiled(r"[0-9a-fA-F_-]+").fullmatch(body)
    return not is_hex and len(pieces) * 3.6 > len(body) and len(set(body)) >= 16


def is_mixed(value: str) -> bool:
    return compiled(r"(?=.*[A-Za-z])(?=.*\d)").match(value) is not None


def is_varied(token: str) -> bool:
    """Whether this is neither filler, like xxxx, nor a snake_case name."""
    return len(set(token[-16:])) > 5 and not compiled(r"[a-z_-]+").fullmatch(token)
