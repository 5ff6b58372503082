"""One way to write JSON data for the judge, so that a prompt does not depend on the file's format.

Parquet keeps one order of keys and one type of number for a whole column. So keys are sorted here,
and 5.0 is written as 5.
"""

from collections.abc import Mapping
from typing import Any

from .limits import DEEPEST, TOO_DEEP, RowError
from .values import as_text

_LARGEST_EXACT = 2**53  # Above it, a float does not hold every whole number.


def canonical(value: Any, first: tuple[str, ...] = (), depth: int = 1) -> Any:
    """The same data, in a fixed form. The keys in `first` come before all others, in that order."""
    if isinstance(value, str):
        return value
    if isinstance(value, float):
        return int(value) if value.is_integer() and abs(value) <= _LARGEST_EXACT else value
    is_list = isinstance(value, list | tuple)
    if not (is_list or isinstance(value, Mapping)):
        return value
    if depth > DEEPEST:
        raise RowError(TOO_DEEP)
    if is_list:
        return [canonical(item, first, depth + 1) for item in value]
    keys = sorted(value, key=str)
    if first:
        keys = [*(key for key in first if key in value), *(key for key in keys if key not in first)]
    return {key: canonical(value[key], first, depth + 1) for key in keys}


def canonical_text(value: Any) -> str:
    """A text as it is, and anything else as canonical JSON."""
    return as_text(canonical(value))
