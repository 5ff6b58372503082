"""Rows that stand somewhere inside a JSON document, as in the exports of other tools."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ..records import Problem, UsageError
from .advice import nesting
from .limits import Numbered, bad
from .tables import Wanted
from .values import dig, steps_of

ROOT = "."


class Within(NamedTuple):
    """`named` is --rows. The `usual` paths are tried in a document that is not itself a row."""

    named: str | None = None
    usual: tuple[str, ...] = ()


def nested_rows(path: str, documents: Numbered, wanted: Wanted, within: Within) -> Numbered:
    for number, (line, document) in enumerate(documents):
        place = None if isinstance(document, Problem) else _place(document, wanted, within)
        if place is None:
            yield line, document
            continue
        held = document if place == ROOT else dig(document, steps_of(place))
        if not isinstance(held, list | dict):
            message = f"There are no rows at {place!r}. {nesting(document)}".strip()
            if not number:
                raise UsageError(f"{path}: {message}")
            yield line, bad(message)
            continue
        prefix = f"{line}:" * bool(number) + f"{place}." * (place != ROOT)
        for key, row in _items(held, wanted, place.count("*")):
            problem = None if isinstance(row, dict) else bad("A row must be a JSON object.")
            yield f"{prefix}{key}", problem or row


def _place(document: Mapping[str, Any], wanted: Wanted, within: Within) -> str | None:
    if within.named or any(map(wanted, document)):
        return within.named
    return next((place for place in within.usual if dig(document, steps_of(place))), None)


def _items(held: list[Any] | dict[str, Any], wanted: Wanted, depth: int) -> Iterable[Any]:
    """The rows of a list, of an object that has each under its id, or of a table from pandas."""
    if isinstance(held, list):
        for _ in range(depth):
            held = [row for rows in held for row in (rows if isinstance(rows, list) else [rows])]
        return enumerate(held)
    if isinstance(names := held.get("columns"), list) and isinstance(held.get("data"), list):
        lists = (row if isinstance(row, list) else [] for row in held["data"])
        return enumerate(dict(zip(map(str, names), row, strict=False)) for row in lists)
    if not any(map(wanted, held)):
        return ((key, _identified(row, key)) for key, row in held.items())
    columns = {
        name: column if isinstance(column, dict) else dict(enumerate(column))
        for name, column in held.items()
        if isinstance(column, list | dict)
    }
    keys = dict.fromkeys(key for column in columns.values() for key in column)
    return ((key, {name: column.get(key) for name, column in columns.items()}) for key in keys)


def _identified(row: Any, key: str) -> Any:
    return {"id": key} | row if isinstance(row, dict) else row
