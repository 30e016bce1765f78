"""Lays lines out for a terminal: wraps prose at words, renders Markdown, and pages long output."""

import os
import re
from collections.abc import Iterable
from typing import TextIO

import click
from markdown_it import MarkdownIt
from markdown_it.token import Token
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import Markdown, TableElement
from rich.table import Column, Table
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
                console.print(_beside_its_label(line))
            elif isinstance(line, VerbatimLine):
                pending.append(text)
            else:
                for paragraph in text.split("\n", allow_blank=True):
                    pending += _wrapped(paragraph, console)
        _print(console, pending)
    drawn = captured.get()
    if may_page and drawn.count("\n") >= console.height:
        # Colour, and unless the user has options of their own, the text stays on exit.
        os.environ["LESS"] = f"-R {os.environ.get('LESS', '-FX')}"
        click.echo_via_pager(drawn.removesuffix("\n"), color=True)
    else:
        stream.write(drawn)
        stream.flush()


class _WholeTable(TableElement):
    """A table that breaks a long word, where rich would cut it."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            assert isinstance(table, Table)
            for column in table.columns:
                column.overflow = "fold"
            yield table


class _Markdown(Markdown):
    elements = Markdown.elements | {"table_open": _WholeTable}


def _beside_its_label(line: MarkdownLine) -> Table:
    (label, style), (text, _) = line
    grid = Table.grid(Column(no_wrap=True), Column(overflow="fold", ratio=1), expand=True)
    prose = _markdown(text.replace("\n" + " " * len(label), "\n"))
    grid.add_row(Text(label, style), prose)
    return grid


def _markdown(text: str) -> Markdown:
    # A link's address is shown, since Codex chose its text.
    rendered = _Markdown(text, hyperlinks=False, code_theme="ansi_dark")
    # Parsed again with HTML off: rich drops whatever looks like a tag, such as `List<int>`.
    rendered.parsed = MarkdownIt("commonmark", {"html": False}).enable("table").parse(text)
    for tokens in filter(None, (block.children for block in rendered.parsed)):
        _keep_code_as_typed(tokens)
        for token in tokens:
            token.type = "hardbreak" if token.type == "softbreak" else token.type
    return rendered


def _keep_code_as_typed(tokens: list[Token]) -> None:
    """Turn back into text what only looks like emphasis: `__init__`, `2*3*4`, `**/*.py`."""
    opened: list[tuple[Token, bool]] = []
    texts = ["", *(token.content for token in tokens), ""]
    for token, before, after in zip(tokens, texts, texts[2:], strict=False):
        if token.type in ("em_open", "strong_open"):
            is_code = "_" in token.markup or re.match(r"[\w/.]", before[-1:]) or after[:1] == "/"
            opened.append((token, bool(is_code)))
        elif token.type in ("em_close", "strong_close"):
            first, is_text = opened.pop()
            for mark in (first, token) if is_text else ():
                mark.type, mark.tag, mark.nesting, mark.content = "text", "", 0, mark.markup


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
