"""Keeping a mask from swallowing the command that follows an unquoted secret."""

from collections.abc import Iterable, Iterator

from cic.secrets.redact.scanning import Span, compiled
from cic.secrets.redact.shapes import is_random

# The first group always ends a shell's word. The others occur in generated passwords too.
_OPERATOR = r"(;+|\|+|&&|[$<>]\()|[&<>]+"
_COMMAND = r"[.~]{0,2}/|\$|(?:[a-z]{2,}(?:[_.-][a-z]+)*\d?)?$"


def short_of_commands(text: str, spans: Iterable[Span]) -> Iterator[Span]:
    """Split each unquoted span at shell operators. What follows one is masked only if random."""
    for start, end in spans:
        if text[start - 1 : start] in ("'", '"') and text[end : end + 1] == text[start - 1]:
            yield start, end
            continue
        operators = list(compiled(_OPERATOR).finditer(text, start + 1, end))
        stops = [*(operator.start() for operator in operators[1:]), end]
        at, is_secret = start, True
        for operator, stop in zip(operators, stops, strict=False):
            word = text[operator.end() : stop]
            is_command = bool(word and compiled(_COMMAND).match(word))
            if operator[1] or is_command:
                if is_secret:
                    yield at, operator.start()
                at, is_secret = operator.end(), not is_command and is_random(word)
        if is_secret:
            yield at, end
