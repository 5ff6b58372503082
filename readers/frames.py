"""The rows of a pandas or Polars data frame."""

from typing import Any

from .values import builtin


def is_frame(given: Any) -> bool:
    return hasattr(given, "to_dict") and hasattr(given, "columns")


def records(frame: Any) -> list[dict[Any, Any]]:
    """The rows, as they were before Arrow made them fit one schema.

    All of Polars' columns are Arrow's. In pandas, those that came from Parquet or from `datasets`
    hold their lists, such as chat messages, as arrays.
    """
    rows: list[dict[Any, Any]]
    if hasattr(frame, "to_dicts"):
        rows, from_arrow = frame.to_dicts(), set(frame.columns)
    else:
        given = frame.to_dict("records")
        from_arrow = {name for row in given for name, cell in row.items() if _has_array(cell)}
        rows = [{name: builtin(cell) for name, cell in row.items()} for row in given]
    for name in from_arrow:
        _drop_filled_nulls([row[name] for row in rows])
    return rows


def _has_array(cell: Any) -> bool:
    if isinstance(cell, dict):
        return any(map(_has_array, cell.values()))
    return bool(getattr(cell, "ndim", 0))


def _drop_filled_nulls(values: list[Any]) -> None:
    """The rule of `arrow._struct_restorer`, for all the values at one place of a column."""
    if items := [item for value in values if isinstance(value, list) for item in value]:
        _drop_filled_nulls(items)
    objects = [value for value in values if isinstance(value, dict)]
    if not objects or any(one.keys() != objects[0].keys() for one in objects):
        return
    used = [key for key in objects[0] if any(one[key] is not None for one in objects)]
    for key in used:
        _drop_filled_nulls([one[key] for one in objects])
    for one in objects:
        if any(one[key] is None for key in used):
            for key in [key for key, value in one.items() if value is None]:
                del one[key]
