"""Searching long text without holding the GIL for long."""

import re
from collections.abc import Iterator
from functools import cache

Span = tuple[int, int]

# A search holds the GIL, so long text is searched a window at a time. The overlap is longer
# than any match of a pattern that is searched for.
WINDOW = 8192
OVERLAP = 1024


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.ASCII)


def search(
    pattern: re.Pattern[str], text: str, start: int = 0, end: int | None = None
) -> Iterator[re.Match[str]]:
    end = len(text) if end is None else end
    for base in range(start, end, WINDOW):
        for found in pattern.finditer(text, base, min(base + WINDOW + OVERLAP, end)):
            if found.start() >= base + WINDOW:
                break
            yield found


def skip(pattern: str, text: str, start: int) -> int:
    found = compiled(pattern).match(text, start)
    return found.end() if found else start


@cache
def _shape_table(extra: str) -> bytes:
    return bytes(97 if chr(c).isalnum() or chr(c) in extra else 32 for c in range(256))


def runs(text: str, extra: str, length: int) -> Iterator[Span]:
    """Long runs of letters, digits and `extra`; several times faster than a regex."""
    shape = text.encode().translate(_shape_table(extra)) + b" "
    needle, end = b"a" * length, 0
    while (start := shape.find(needle, end)) >= 0:
        end = shape.find(b" ", start)
        yield start, end
