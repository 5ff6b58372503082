"""The limits on a row of input, and the errors of a row that cannot be read."""

from collections.abc import Iterator
from typing import Any

from ..records import Problem

LARGEST_ROW = 32 << 20
LARGEST_EXPORT = 1 << 30
LARGEST_IMAGE = 20 << 20
DEEPEST = 64
MOST_IMAGES = 20

TOO_LARGE = f"The row is larger than the limit of {LARGEST_ROW >> 20} MB. Shorten or split it."
TOO_DEEP = f"The row is nested deeper than the limit of {DEEPEST} levels. Flatten it."
NOT_AN_OBJECT = "A row must be a JSON object, with a name for each field."
NOT_UTF8 = 'The row is not UTF-8. Save the file as UTF-8 (in Excel, "CSV UTF-8").'

NumberedRows = Iterator[tuple[int | str, Any]]
"""Rows, each with its line or its place in a document. A row that cannot be read is a `Problem`."""


class RowError(Exception):
    """A row is no case. The message names the field."""


def input_problem(message: str) -> Problem:
    return Problem("input", message)


def cannot_show(kind: str) -> RowError:
    return RowError(f"{kind} cannot be shown to a judge. Only text, images and tool calls can.")


def check_count(count: int, most: int, what: str) -> None:
    if count > most:
        raise RowError(f"There are {count:,} {what}, and the limit for one case is {most}.")
