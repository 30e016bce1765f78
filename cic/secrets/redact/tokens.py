"""Secrets known by their prefix, or by where they stand."""

from collections.abc import Iterator

from cic.secrets.redact import patterns
from cic.secrets.redact.scanning import WINDOW, Span, compiled, runs, search, skip
from cic.secrets.redact.shapes import is_generated, is_mixed, is_random, is_varied


def vendor_tokens(text: str) -> Iterator[Span]:
    vendors, done = compiled("|".join(patterns.VENDORS)), 0
    for start, end in runs(text, "_.:-", 20):
        if vendors.search(text, start, min(end, start + WINDOW)) is None and end - start < WINDOW:
            continue
        for found in search(vendors, text, start, end):
            at, token = found.start(), found[0]
            if at < done:
                continue
            if token[0] == ":":
                at += 1
            elif text[at - 1 : at].isalnum() and text[at - 3 : at - 2] != "%":
                continue
            # CSS classes start with sk- too; the other prefixes need only not be filler.
            if is_random(token[3:]) if token[:3] == "sk-" else is_varied(token):
                done = skip(
                    patterns.JWT_REST if token[:3] == "eyJ" else patterns.TOKEN_REST,
                    text,
                    found.end(),
                )
                yield at, done


def prefixed_tokens(text: str) -> Iterator[Span]:
    """Find tokens by their shape alone, whoever issued them."""
    for at, end in runs(text, "_-", 31):
        start = skip(r"[_-]{0,2}", text, at)  # A diff's prefix, or an option's dashes.
        found = compiled(patterns.PREFIXED).match(text, start, min(end, start + 200))
        if not found or compiled(patterns.PUBLIC_PREFIX).search(found["prefix"]):
            continue
        # Beside these, it is a part of a file's name or of a longer encoding.
        is_part = compiled(r"\.[A-Za-z]{1,5}\d?\b|[/+]\w").match(text, end)
        if not is_part and is_generated(found["body"], found["prefix"][-1]):
            yield start, end


def credentials(text: str, lower: str) -> Iterator[Span]:
    for pattern in patterns.CREDENTIALS:
        done = 0
        for found in search(compiled(pattern), lower):
            start, end = found.span(1)
            value = text[start:end]
            if start < done or compiled(patterns.PLACEHOLDER).search(value):
                continue
            if found.lastgroup == "token":
                if is_random(value):
                    done = skip(r"[\w.~+/=-]*+", text, end)
                    yield start, done
            elif found.lastgroup == "word":
                if is_mixed(value):
                    yield start, end
            elif not compiled(r"(?i)(?:my)?(?:pass(?:word|wd)?|pwd?|secret|token)|\W+").fullmatch(
                value
            ):
                yield start, end
