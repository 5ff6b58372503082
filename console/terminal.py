"""A document as plain text, with its tables fitted to the terminal's width."""

import io
import re
import shutil
import sys
from collections.abc import Iterator
from typing import NamedTuple

from rich import box
from rich.cells import cell_len
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from ..analysis.report.document.blocks import Cell, Document, Heading, Listing, TextBlock, as_text

PIPED_WIDTH = 80
MIN_WIDTH = 70
_GAP = 2

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def terminal_width() -> int:
    """A pipe or a file gets the same text wherever it is written."""
    if not (sys.stdout and sys.stdout.isatty()):
        return PIPED_WIDTH
    return max(shutil.get_terminal_size().columns, MIN_WIDTH)


def printable(cell: Cell, between: str = "\n") -> str:
    """Show control characters as escapes, so that users' text cannot drive the terminal."""
    if not isinstance(cell, str):
        return between.join(printable(text) for text in cell if text)
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), cell)


class _Column(NamedTuple):
    header: str
    cells: list[str]

    def width(self, wrap_header: bool = False) -> int:
        header = self.header.split() if wrap_header else [self.header]
        return max(map(cell_len, [*header, *"\n".join(self.cells).split("\n")]))


def _tables(listing: Listing, width: int) -> Iterator[Table]:
    """The columns, in as many tables as the width takes. A long name wraps and is never cut."""
    names, *columns = (
        _Column(printable(header), [printable(line[at]) for line in listing.lines])
        for at, header in enumerate((listing.title, *listing.headers))
    )
    room = width - min(names.width(), width * 3 // 10)
    too_wide = names.width() + sum(_GAP + column.width() for column in columns) > width
    parts: list[list[tuple[_Column, int]]] = []
    left = 0
    for column in columns:
        needed = min(column.width(wrap_header=too_wide), width // 2)
        if needed + _GAP > left:
            parts.append([])
            left = room
        parts[-1].append((column, needed))
        left -= needed + _GAP
    for part in parts:
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
        table.add_column(Text(names.header), overflow="fold")
        for column, needed in part:
            table.add_column(Text(column.header), justify="right", overflow="fold", width=needed)
        for line in zip(names.cells, *(column.cells for column, _ in part), strict=True):
            table.add_row(*map(Text, line))
        yield table


def _renderables(block: TextBlock, width: int) -> Iterator[RenderableType]:
    if isinstance(block, Listing):
        yield from _tables(block, width)
    elif isinstance(block, Heading):
        title = printable(block.text)
        yield Text(f"{title}\n{'=' * min(cell_len(title), width)}", overflow="fold")
    elif isinstance(block, str):
        yield Text(printable(block), overflow="fold")
    else:
        bullets = Table.grid(padding=(0, 1))
        bullets.add_column()
        bullets.add_column(overflow="fold")
        for item in block.items:
            bullets.add_row("-", Text(printable(item)))
        yield bullets


def terminal(document: Document) -> str:
    out, width = io.StringIO(), terminal_width()
    console = Console(
        file=out, width=width, color_system=None, force_jupyter=False, legacy_windows=False
    )
    for block in as_text(document):
        for renderable in _renderables(block, width):
            console.print(renderable)
            console.print()
    return "\n".join(line.rstrip() for line in out.getvalue().split("\n")).strip("\n")
