"""Lays lines out for a terminal: wraps prose at words, renders Markdown, and pages long output."""

import os
import re
from collections.abc import Iterable
from typing import TextIO

import click
from markdown_it import MarkdownIt
from rich.cells import cell_len
from rich.console import Console
from rich.markdown import Markdown
from rich.text import Text

from cic.cli.text import Line, MarkdownLine, VerbatimLine

_MOST_MARKDOWN_CHARS = 100_000  # Past this, parsing would take seconds.
# What a wrapped line hangs under: its indent, and a step's time or a label before two spaces.
_HANGING = re.compile(r" *(?:\d+ \d\d:\d\d:\d\d |\S{1,10}  +|[-*] |evidence )?")


def draw_on_terminal(lines: Iterable[Line], stream: TextIO, *, may_page: bool) -> None:
    console = Console(file=stream, highlight=False, markup=False, emoji=False)
    with console.capture() as captured:
        pending: list[Text] = []
        for line in lines:
            text = Text.assemble(*line)
            if isinstance(line, MarkdownLine) and len(text) <= _MOST_MARKDOWN_CHARS:
                _print(console, pending)
                # A link's address is shown, since Codex chose its text. Tags are text too.
                console.print(_markdown(text.plain))
            elif isinstance(line, VerbatimLine):
                pending.append(text)
            else:
                for paragraph in text.split("\n", allow_blank=True):
                    pending += _wrapped(paragraph, console)
        _print(console, pending)
    drawn = captured.get()
    if may_page and drawn.count("\n") >= console.height:
        os.environ.setdefault("LESS", "FRX")  # As git does: colour, and the text stays on exit.
        click.echo_via_pager(drawn.removesuffix("\n"), color=True)
    else:
        stream.write(drawn)
        stream.flush()


def _markdown(text: str) -> Markdown:
    rendered = Markdown(text, hyperlinks=False, code_theme="ansi_dark")
    # Parsed again with HTML off: rich drops whatever looks like a tag, such as `List<int>`.
    rendered.parsed = MarkdownIt("commonmark", {"html": False}).enable("table").parse(text)
    for token in (child for block in rendered.parsed for child in block.children or ()):
        token.type = "hardbreak" if token.type == "softbreak" else token.type
    return rendered


def _print(console: Console, texts: list[Text]) -> None:
    if texts:
        console.print(Text("\n").join(texts), soft_wrap=True)
        texts.clear()


def _wrapped(text: Text, console: Console) -> list[Text]:
    """Break a line between words. A word that is too long, such as a path, stays whole."""
    if text.cell_len <= console.width:
        return [text]
    hanging = _HANGING.match(text.plain)
    indent = min(hanging.end() if hanging else 0, console.width // 3)
    breaks, start = [], indent
    for word in re.compile(r"\S+").finditer(text.plain, indent):
        if (
            word.start() > start
            and cell_len(text.plain[start : word.end()]) > console.width - indent
        ):
            breaks.append(start := word.start())
    first, *rest = text.divide(breaks)
    rows = [first, *(Text(" " * indent) + row for row in rest)]
    for row in rows:
        row.rstrip()
    return rows
