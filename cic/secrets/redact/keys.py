"""The base64 lines of private keys, even where a hunk shows no label."""

from collections.abc import Iterator
from itertools import pairwise

from cic.secrets.redact import patterns
from cic.secrets.redact.scanning import Span, compiled, runs, search
from cic.secrets.redact.shapes import is_random


def key_blocks(text: str) -> Iterator[Span]:
    block: list[Span] = []
    for start, end in runs(text, "+/=", 32):
        if block and (start - block[-1][1] > 160 or "----" in text[block[-1][1] : start]):
            yield from _key_block(text, block)
            block = []
        sample = text[start : min(end, start + 128)]
        if _is_base64(sample):
            # A leading + may be a diff's prefix.
            block.append((start + (sample[0] == "+" and text[start - 1 : start] in "\n"), end))
    if block:
        yield from _key_block(text, block)
    for label in search(compiled("PRIVATE KEY-----"), text):
        if block := _narrow_lines(text, label.end()):
            yield from _key_block(text, block)


def _is_base64(sample: str) -> bool:
    return sample.lower() != sample != sample.upper() and ("AAAA" in sample or is_random(sample))


def _narrow_lines(text: str, end: int) -> list[Span]:
    """A body that is wrapped or cut too short to be found without its label."""
    lines: list[Span] = []
    line = compiled(rf"(?>{patterns.GLUE})([A-Za-z0-9+/]{{12,31}}+)(?![\w+/(=])")
    while (found := line.match(text, end)) and "----" not in found[0]:
        if not (lines or _is_base64(found[1])):
            break
        lines.append(found.span(1))
        end = found.end()
    return lines


def _key_block(text: str, lines: list[Span]) -> Iterator[Span]:
    """Mask these neighbouring base64 lines if they are, or may be, part of a private key."""
    start, end = lines[0][0], lines[-1][1]
    above = list(compiled(patterns.LABEL).finditer(text, max(0, start - 300), start))
    below = compiled(patterns.LABEL).search(text, end, end + 300)
    labels = [found[1] for found in above[-1:] if found[0][0] == "B"]
    labels += [below[1]] if below and below[0][0] == "E" else []
    if labels:
        if not any("PRIVATE KEY" in label for label in labels):
            return
    elif not any(
        a_end - a_start in (63, 64, 69, 70)
        and (b_end - b_start in (63, 64, 69, 70) or text[b_end - 1] == "=")
        and compiled(patterns.GLUE).fullmatch(text, a_end, b_start)
        for (a_start, a_end), (b_start, b_end) in pairwise(lines)
    ):
        return

    last = lines[0]
    for line in [*lines[1:], *_short_lines(text, end)]:
        # Escaped newlines are not lines, so a key in a JSON string takes one marker.
        if not text[last[1] : line[0]].strip("\\"):
            last = last[0], line[1]
        else:
            yield last
            last = line
    yield last


def _short_lines(text: str, end: int) -> list[Span]:
    """The last line of a body: twice in a diff that changes it, and PGP adds a checksum."""
    spans: list[Span] = []
    sure = 0
    while len(spans) < 4 and (
        found := compiled(rf"(?>{patterns.GLUE}?(?=[\w/=]))([A-Za-z0-9+/=]{{1,32}}+)").match(
            text, end
        )
    ):
        if "----" in found[0]:
            return spans
        if not compiled(r"[\n\\]| $").search(text, end, found.start(1)):
            break
        spans.append(found.span(1))
        end = found.end()
        if compiled(r"(?:[\w+/]{2,}=|.*\d)").match(found[1]) and compiled(r"[\\\"'\n]|$").match(
            text, end
        ):
            sure = len(spans)
    return spans[:sure]
