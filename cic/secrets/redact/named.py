"""Literal values of secret-named keys, told apart from code."""

import re
from collections.abc import Iterator

from cic.secrets.redact import patterns
from cic.secrets.redact.patterns import MARKER
from cic.secrets.redact.scanning import Span, compiled, search, skip
from cic.secrets.redact.shapes import is_mixed, is_random


def named_values(text: str, lower: str) -> Iterator[Span]:
    for word in patterns.WORDS:
        done = 0
        for found in search(compiled(word + patterns.LINK), lower):
            if found.end() > done and (span := _named_value(text, found, word)):
                done = span[1]
                yield span


def _named_value(text: str, link: re.Match[str], word: str) -> Span | None:
    found = compiled(patterns.VALUE).match(text, link.end())
    if found is None:
        return None
    quote = found["quote"]
    start, end = found.span("quoted" if quote else "bare")
    if end - start < 6:
        return None

    at, name_end = link.start(), link.start("link")
    tail = compiled(r"(?i)(?:word|wd|(?<=pw)d|phrase|code|orization|ential|nature)?s?").match(
        text, at + len(word)
    )
    assert tail is not None
    if compiled(r"(?<=[a-z])[a-z]|(?<=[A-Z])[A-Za-z]").match(text, tail.end()):
        return None  # keyword, tokenizer, author
    before = text[max(0, at - 60) : at]
    head = before.rstrip("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-")
    name = text[at - len(before) + len(head) : name_end]
    folded = compiled(r"(?<=[a-z])(?=[A-Z])").sub("_", name).lower()
    if compiled(patterns.PUBLIC_NAME).search(folded) or (
        word == "sig" and head[-1:] not in ("?", "&")
    ):
        return None

    assigned = link["assign"] is not None
    if not assigned and (link["link"][0] == "," or folded in ("pass", "bypass")):
        return None  # the next argument, or prose
    if quote:
        literal = True
        if end - start < 256 and not text.startswith(quote, end) and " " in found["quoted"]:
            return None  # the quote closed a string: "password: " + name
        if compiled(r"[,)\]}]\s|\s|[+.]\w++(?:[+.]|\(\w*\))[+.]?$").match(found["quoted"]):
            return None
    else:
        end = _bare_end(text, start, end, head[-1:], link["link"])
        # NAME=value is the shell's form, where a bare word is no variable.
        literal = (
            link["link"] == ">"
            or bool(found["bare_scheme"])
            or (
                link["link"] == "="
                and (name.isupper() or name[:2] == "--" or head[-1:] in ("?", "&"))
                and text[end : end + 1] not in (",", ")")
                and not compiled(r"[A-Za-z][a-z_.]{2,}[(\[]").match(text, start, end)
            )
        )
        if not literal and _is_code(text, start, end):
            return None
    value = text[start:end]
    if len(value) < 6 or MARKER[:10] in value or compiled(patterns.PLACEHOLDER).search(value):
        return None

    password = compiled(patterns.PASSWORD_NAME).search(folded) is not None
    scheme = found["scheme"] or found["bare_scheme"]
    mixed = is_mixed(value)
    if " " in value:
        secret = assigned and password and _is_phrase(folded, value)
    elif password and assigned and literal:
        secret = mixed or not compiled(r"(?i)pass|secret|pwd|^\W+$|^[A-Z]+(?-i:_[A-Z_]+)$").search(
            value
        )
        secret &= value.isascii() or mixed
    elif password or (folded in ("pwd", "pass") and assigned and literal):
        secret = (mixed and (assigned or literal or name[0] == "-" or name.isupper())) or (
            len(value) >= 10 and is_random(value)
        )
    elif scheme or compiled(patterns.SECRET_NAME).search(folded):
        secret = len(value) >= 8 and (
            (mixed and (bool(scheme) or (assigned and literal and len(value) >= 12)))
            or ((mixed or len(value) >= 16 or bool(scheme)) and is_random(value))
        )
    else:
        secret = (
            assigned
            and compiled(r"[\w+/=-]{20,}").fullmatch(value) is not None
            and is_random(value)
        )
    if not secret:
        return None
    if end - start >= 256:
        end = skip(r"(?:[^\s\"'`\\]++|\\/)*+", text, end)
    return start, end


def _bare_end(text: str, start: int, end: int, opener: str, link: str) -> int:
    """Where an unquoted value stops, which depends on what it stands in."""
    value = text[start:end]
    if link == ">":
        value = value.partition("<")[0]
    elif opener in ("?", "&"):
        value = compiled(r"[&#)<>]").split(value, 1)[0]
    elif stop := compiled(patterns.NEXT_STATEMENT).search(value):
        value = value[: stop.start()]
    return start + len(value.rstrip(",;)}]") if len(value) < 256 else value)


def _is_code(text: str, start: int, end: int) -> bool:
    found = compiled(patterns.EXPRESSION).match(text, start, end)
    if found is None:
        return text[start] in "([{\"'" and not is_random(text[start:end])
    name, rest = found["name"], text[found.end() : end]
    if rest and rest[0] not in "([<,):|":
        return False
    if compiled(r"(?:\w+\.)*[A-Za-z][a-z]+(?:[A-Z][a-z]{2,})+").fullmatch(name):
        return True  # Short words in camelCase look random too.
    if compiled(r"\([^\n]{0,200}?\)[;,]?(?:\s|$)").match(text, found.end()):
        return True  # A call, whatever its name.
    # Ed25519PrivateKey and password2 are names, however random they look.
    if compiled(r"(?<![a-z])(?:key|token|secret|pass|pwd)|Key|Token|Secret|Pass|_KEY").search(name):
        return len(name) < 32 or "." in name or not is_random(name)
    if rest:
        # A generated password may hold brackets too, but seldom starts with a word.
        word = compiled(r"[a-z_.]{3,}|[A-Z_]{3,}").fullmatch(name) or len(name) > 5
        return bool(word and not is_random(name)) or not is_random(text[start:end])
    if len(name) >= 10 and is_random(name):
        return False
    # hunter2 alone on a line is a value; sha256_digest and value_b64 are variables.
    if compiled(r"(?i)(?:b|base|int|float|utf|sha|aes)(?:16|32|64|128|256|512)$").search(name):
        return True
    is_alone = compiled(r"[;&]\w|[\"'`]|\s|$").match(text, end)
    return not compiled(r"(?i)[a-z]+\d[a-z\d]*" if is_alone else r"(?i)[a-z]{3,}\d{2,}").fullmatch(
        name
    )


def _is_phrase(name: str, value: str) -> bool:
    """Tell a password with spaces from a prompt or a description."""
    if compiled(r"(?i)pass|secret").search(value):
        return False
    return "phrase" in name and compiled(r"[a-z]+(?: [a-z]+){2,}").fullmatch(value) is not None
