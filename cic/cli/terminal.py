"""Lays lines out for a terminal: wraps prose at words, renders Markdown, and pages long output."""

import os
import re
from collections import Counter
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
# Links, escapes, tags and the like stay as typed: in talk about code, they usually are code.
_PARSER = MarkdownIt("zero").enable(
    ["heading", "list", "code", "fence", "table", "backticks", "emphasis"]
)
_WORD = re.compile(r"\w+")
# What a wrapped line hangs under: its indent, and a step's time or a label before two spaces.
_HANGING = re.compile(r" *(?:\d+ \d\d:\d\d:\d\d |\S{1,10}  +|[-*] |evidence )?")


def draw_on_terminal(lines: Iterable[Line], stream: TextIO, *, may_page: bool) -> None:
    console = Console(file=stream, highlight=False, markup=False, emoji=False)
    with console.capture() as captured:
        pending: list[Text] = []
        for line in lines:
            text = Text.assemble(*line)
            if prose := _rendered(line):
                _print(console, pending)
                console.print(prose)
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


def _rendered(line: Line) -> Table | None:
    """Render Codex's prose beside its label, unless that would lose a part of it."""
    if not isinstance(line, MarkdownLine) or len(line[1][0]) > _MOST_MARKDOWN_CHARS:
        return None
    (label, style), (indented, _) = line
    text = indented.replace("\n" + " " * len(label), "\n")
    prose = _Markdown("", code_theme="ansi_dark")
    prose.parsed = _PARSER.parse(text)
    if not _is_whole(text, prose.parsed):
        return None
    for tokens in filter(None, (block.children for block in prose.parsed)):
        _keep_code_as_typed(tokens)
    grid = Table.grid(Column(no_wrap=True), Column(overflow="fold", ratio=1), expand=True)
    grid.add_row(Text(label, style), prose)
    return grid


def _is_whole(text: str, blocks: list[Token]) -> bool:
    """Say whether every word survived parsing, and each list will be drawn as it was written."""
    # The first word of `info` is a fence's language, or a list item's number.
    kept = " ".join(f"{block.content} {block.info.strip().partition(' ')[0]}" for block in blocks)
    lost = Counter(_WORD.findall(text)) - Counter(_WORD.findall(kept))
    return not (lost or any(block.markup == "+" for block in blocks) or _skips_a_number(blocks))


def _skips_a_number(blocks: list[Token]) -> bool:
    """Rich counts a list's items itself."""
    last: dict[int, int] = {}
    for block in blocks:
        if block.type == "ordered_list_open":
            last.pop(block.level + 1, None)
        elif block.type == "list_item_open" and block.info:
            if last.get(block.level, int(block.info) - 1) != int(block.info) - 1:
                return True
            last[block.level] = int(block.info)
    return False


def _keep_code_as_typed(tokens: list[Token]) -> None:
    """Turn back into text what only looks like emphasis: `__init__`, `2*3*4`, `**/*.py`."""
    opened: list[tuple[Token, bool]] = []
    texts = ["", *(token.content for token in tokens), ""]
    for token, before, after in zip(tokens, texts, texts[2:], strict=False):
        if token.type in ("em_open", "strong_open"):
            is_code = "_" in token.markup or before[-1:].strip() or re.match(r"/|\.\w+ ", after)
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
