"""Keeping a mask from swallowing the command that follows an unquoted secret."""

from collections.abc import Iterable, Iterator

from cic.secrets.redact.scanning import Span, compiled
from cic.secrets.redact.shapes import is_mixed, is_random

# The first group always ends a shell's word. The others occur in generated passwords too.
_OPERATOR = r"(;+|\|+|&&|[$<>]\()|[&<>]+"
_PATH = r"[.~]{0,2}/|\$[{(]"
_COMMAND = r"[a-z]{2,}(?:[_.-][a-z]+)*\d?|[\w/-]+\.(?:sh|py|js|rb|pl)"


def short_of_commands(text: str, spans: Iterable[Span]) -> Iterator[Span]:
    """Split each unquoted span at shell operators. What reads as a command is not masked."""
    for start, end in spans:
        quote = text[start - 1 : start]
        if quote in ("'", '"') and text.startswith((quote, f"\\{quote}"), end):
            yield start, end
            continue
        operators = list(compiled(_OPERATOR).finditer(text, start + 1, end))
        stops = [*(operator.start() for operator in operators[1:]), end]
        at, is_secret = start, True
        for operator, stop in zip(operators, stops, strict=False):
            word = text[operator.end() : stop]
            is_path = compiled(_PATH).match(text, operator.end())  # The span may end at its slash.
            is_command = bool(is_path or compiled(_COMMAND).fullmatch(word))
            if operator[1] or is_command:
                if is_secret:
                    yield at, operator.start()
                at, is_secret = (
                    operator.end(),
                    not is_command and (is_mixed(word) or is_random(word)),
                )
        if is_secret:
            yield at, end
