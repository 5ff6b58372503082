"""A document as Markdown that fits in a comment on a pull request."""

import re

from ..analysis.report.document.blocks import Cell, Document, Heading, Listing, TextBlock, as_text
from .terminal import printable

MOST_LINES = 30
MOST_CHARACTERS = 60_000
"""A comment takes at most 65,536."""

_MARKUP = re.compile(r"[\\`*_\[\]<>|#~&$]|:(?=\S)|(?<=www)\.", re.I)
_LIST_MARK = re.compile(r"^(\d*)([-+=.)])(?=\s|$|\2)")
_MENTION = re.compile(r"(?<=[@#])(?=\w)")


def _escaped(cell: Cell) -> str:
    """A space of no width also keeps @name and #12 from calling on a person or an issue."""
    text = _MARKUP.sub(r"\\\g<0>", printable(cell, between=" ").strip())
    return _MENTION.sub("&#8203;", _LIST_MARK.sub(r"\1\\\2", text))


def _table(listing: Listing) -> str:
    shown = [(listing.title, *listing.headers), *listing.lines[:MOST_LINES]]
    lines = [[_escaped(cell) for cell in line] for line in shown]
    lines.insert(1, ["---", *("---:" for _ in listing.headers)])
    table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    more = len(listing.lines) - MOST_LINES
    return f"{table}\n\nThe full report has {more:,} more lines." if more > 0 else table


def _marked_up(block: TextBlock) -> str:
    if isinstance(block, Listing):
        return _table(block)
    if isinstance(block, Heading):
        return f"### {_escaped(block.text)}"
    if isinstance(block, str):
        return _escaped(block)
    return "\n".join(f"- {_escaped(item)}" for item in block.items)


def markdown(document: Document) -> str:
    text = ""
    for part in map(_marked_up, as_text(document)):
        if len(text) + len(part) > MOST_CHARACTERS:
            return f"{text}The rest is left out, to fit in a comment."
        text += f"{part}\n\n"
    return text.rstrip()
