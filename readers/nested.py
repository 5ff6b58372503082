"""Rows that stand somewhere inside a JSON document, as in the exports of other tools."""

from collections.abc import Iterable, Sequence
from typing import Any

from ..records import Problem, UsageError
from .advice import suggest_rows
from .limits import NOT_AN_OBJECT, NumberedRows, input_problem
from .tables import IsFieldName
from .values import dig, steps_of

ROOT = "."


def nested_rows(
    path: str,
    documents: NumberedRows,
    is_field: IsFieldName,
    named: str | None,
    usual: Sequence[str],
) -> NumberedRows:
    """`named` is --rows. The `usual` places are tried in a document that is not itself a row."""
    for number, (line, document) in enumerate(documents):
        readable, place = not isinstance(document, Problem), named
        if readable and not named and not any(map(is_field, document)):
            place = next((each for each in usual if dig(document, steps_of(each))), None)
        if not readable or place is None:
            yield line, document
            continue
        held = document if place == ROOT else dig(document, steps_of(place))
        if not isinstance(held, list | dict):
            message = f"There are no rows at {place!r}. {suggest_rows(document)}".strip()
            if not number:
                raise UsageError(f"{path}: {message}")
            yield line, input_problem(message)
            continue
        prefix = f"{line}:" if number else ""
        if place != ROOT:
            prefix += f"{place}."
        for key, row in _items(held, is_field, place.count("*")):
            yield f"{prefix}{key}", row if isinstance(row, dict) else input_problem(NOT_AN_OBJECT)


def _items(held: list[Any] | dict[str, Any], is_field: IsFieldName, depth: int) -> Iterable[Any]:
    """The rows of a list, of an object that has each under its id, or of a table from pandas."""
    if isinstance(held, list):
        for _ in range(depth):
            held = [row for rows in held for row in (rows if isinstance(rows, list) else [rows])]
        return enumerate(held)
    if isinstance(names := held.get("columns"), list) and isinstance(held.get("data"), list):
        lists = (row if isinstance(row, list) else [] for row in held["data"])
        return enumerate(dict(zip(map(str, names), row, strict=False)) for row in lists)
    if not any(map(is_field, held)):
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
