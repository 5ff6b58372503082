"""The parts of a case that are lists, and are read on request: criteria, context, images, tools."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ..config.judging import MOST_CRITERIA
from ..records import Criterion, Image
from .criteria import criterion_of
from .images import Origin, image_of
from .limits import MOST_IMAGES, RowError, check_count
from .passages import passage_of, split_at_bars
from .values import as_text, first_of, is_blank, items_of, looks_structured, portable, unpacked

_BULLET = re.compile(r"^(?:[-*•]|\d{1,3}[.)])\s+")
_SCHEMA = (
    "parameters", "input_schema", "inputSchema", "parametersJsonSchema", "parameters_json_schema",
)  # fmt: skip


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


def tools_of(value: Any, field: str, origin: Origin) -> tuple[dict[str, Any], ...]:
    """Each as its `name`, `description` and `parameters`, whichever provider it was written for."""
    return tuple(tool for tools in _each(items_of(value), field, _tools) for tool in tools)


def _tools(item: Any) -> list[dict[str, Any]]:
    item = portable(unpacked(item))
    if isinstance(item, str):
        return [{"name": item}]
    if not isinstance(item, dict):
        raise RowError("a tool must be an object with a name.")
    if declared := first_of(item, "functionDeclarations", "function_declarations"):
        return [tool for one in items_of(declared) for tool in _tools(one)]
    inner = first_of(item, "function", "custom")
    tool = {k: v for k, v in (inner if isinstance(inner, dict) else item).items() if v is not None}
    if "name" not in tool:
        # A provider's own tool has only a type, or with Gemini a single key.
        name = tool.get("type") or (next(iter(tool)) if len(tool) == 1 else None)
        if name in (None, "function"):
            raise RowError("a tool has no name.")
        return [{"name": as_text(name)}]
    described = {"description": tool.get("description"), "parameters": first_of(tool, *_SCHEMA)}
    return [{"name": as_text(tool["name"])} | {k: v for k, v in described.items() if v is not None}]


LISTS: dict[str, tuple[str, Callable[[Any, str, Origin], tuple[Any, ...]]]] = {
    "criteria": ("criteria", criteria_of),
    "context": ("context", context_of),
    "image": ("images", images_of),
    "tools": ("tools", tools_of),
}
"""For each part, the field of `Case` that takes it, and its reader."""
