"""The parts of a case that are lists, and are read on request: criteria, context, images, tools."""

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import msgspec

from ..config.judging import MOST_CRITERIA
from ..records import Criterion, Image
from .criteria import criterion_of
from .images import Origin, image_of
from .limits import MOST_IMAGES, RowError, check_count
from .numbers import exact_json
from .passages import passage_of, split_at_bars
from .tools import definitions_in
from .values import is_blank, items_of, looks_structured, unpacked

_BULLET = re.compile(r"^(?:[-*•]|\d{1,3}[.)])\s+")
_encode = msgspec.json.Encoder(decimal_format="number").encode
Tools = tuple[dict[str, Any], ...]


def _each(items: Sequence[Any], field: str, read: Callable[[Any], Any]) -> Iterator[Any]:
    for number, item in enumerate(items, 1):
        try:
            yield read(item)
        except RowError as error:
            where = f"{field}, item {number}" if len(items) > 1 else field
            raise RowError(f"{where}: {error}") from None


def criteria_of(value: Any, field: str, origin: Origin) -> tuple[Criterion, ...]:
    """From texts, objects with `criterion`, `points` and `tags`, or one text with one a line."""
    if isinstance(value, str) and not looks_structured(value):
        value = [_BULLET.sub("", line.strip()) for line in value.split("\n") if line.strip()]
    items = items_of(value)
    if not items:
        raise RowError(f"{field} holds no criteria.")
    check_count(len(items), MOST_CRITERIA, f"criteria in {field}")
    return tuple(_each(items, field, criterion_of))


def context_of(value: Any, field: str, origin: Origin) -> tuple[str, ...]:
    """An empty list is a search that found nothing. A null is an error."""
    if value is None or value != value:
        raise RowError(f"{field} is missing or null. It must be a passage or a list of them.")
    if isinstance(value, str) and not value.lstrip().startswith(("['", '["', "[{")):
        value = unpacked(value)
        if isinstance(value, str):  # deepeval joins the passages with bars in CSV and JSONL.
            value = split_at_bars(value) if field.endswith("retrieval_context") else [value]
    return tuple(passage_of(item) for item in items_of(value) if not is_blank(item))


def images_of(value: Any, field: str, origin: Origin) -> tuple[Image, ...]:
    items = [item for item in items_of(value) if not is_blank(item)]
    check_count(len(items), MOST_IMAGES, f"images in {field}")
    return tuple(_each(items, field, lambda item: image_of(item, origin)))


def tools_of(value: Any, field: str, origin: Origin) -> Tools:
    """Rows mostly have the same tools, so the last few sets are remembered by their JSON."""
    try:
        written = _encode(value)
    except (TypeError, ValueError, RecursionError):
        return _tools(value, field, origin.ignored)
    return _tools_in_json(written, field, origin.ignored)


@functools.lru_cache(16)
def _tools_in_json(written: bytes, field: str, ignored: frozenset[str]) -> Tools:
    return _tools(exact_json(written), field, ignored)


def _tools(value: Any, field: str, ignored: frozenset[str]) -> Tools:
    origin = Origin(ignored=ignored)
    listed = _each(items_of(value), field, lambda item: definitions_in(item, origin))
    return tuple(tool for tools in listed for tool in tools)


LISTS: dict[str, tuple[str, Callable[[Any, str, Origin], tuple[Any, ...]]]] = {
    "criteria": ("criteria", criteria_of),
    "context": ("context", context_of),
    "image": ("images", images_of),
    "tools": ("tools", tools_of),
}
"""For each part, the field of `Case` that takes it, and its reader."""
