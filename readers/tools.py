"""Tool definitions, whichever provider they were written for. A key that is not known is kept."""

from collections.abc import Mapping
from typing import Any

from .bookkeeping import Keys, is_empty
from .canonical import canonical
from .images import Origin
from .limits import DEEPEST, TOO_DEEP, RowError
from .values import as_list, as_text, portable, unpacked

_LISTS = ("function_declarations", "tools")
_HOLDERS = ("function", "custom", "tool_spec")
_SCHEMAS = ("parameters", "input_schema", "parameters_json_schema")
# The order in which people write these, which the judge then reads them in.
_USUAL_ORDER = (
    "name", "type", "description", "enum", "items", "parameters", "properties", "required",
)  # fmt: skip


def definitions_in(item: Any, origin: Origin, depth: int = 0) -> list[dict[str, Any]]:
    """Each as its `name`, `description` and `parameters`, and whatever else it has."""
    if depth > DEEPEST:
        raise RowError(TOO_DEEP)
    item = unpacked(item)
    if is_empty(item) or (isinstance(item, str) and item.strip() in ("{}", "null")):
        return []
    if isinstance(item, str):
        return [{"name": as_text(item)}]
    if not isinstance(item, Mapping):
        raise RowError("a tool must be an object with a name.")
    keys = Keys(item, origin.ignored)
    if keys.peek("name", "type", *_HOLDERS) is not None:
        return [_definition(item, origin)]
    if isinstance(keys.peek("description"), str) or keys.peek(*_SCHEMAS) is not None:
        raise RowError("a tool has no name.")
    listed = [one for held in keys.take_each(*_LISTS) for one in as_list(unpacked(held))]
    tools = [tool for one in listed for tool in definitions_in(one, origin, depth + 1)]
    # Vercel keeps each tool under its name, and so does Gemini for its own tools.
    for name, spec in sorted(keys.left("tool").items(), key=lambda pair: str(pair[0])):
        described = spec if isinstance(spec, Mapping) else {"description": spec}
        tools.append(_definition({"name": name, **described}, origin))
    return tools


def _definition(item: Mapping[Any, Any], origin: Origin) -> dict[str, Any]:
    outer = Keys(item, origin.ignored)
    inner = unpacked(outer.take(*_HOLDERS))
    if inner is not None and not isinstance(inner, Mapping):
        raise RowError("a tool's function must be an object with a name.")
    keys = outer if inner is None else Keys(inner, origin.ignored)
    name = keys.take("name") or outer.take("name", "type")  # A provider's own has only a type.
    if name in (None, "function"):
        raise RowError("a tool has no name.")
    schema = unpacked(keys.take(*_SCHEMAS))
    if isinstance(schema, Mapping) and schema.keys() == {"json"}:  # As Bedrock wraps it.
        schema = unpacked(schema["json"])
    known = {"name": as_text(name), "description": keys.take("description"), "parameters": schema}
    tool = {key: value for key, value in known.items() if value is not None}
    for rest in (keys.rest("tool"), {} if keys is outer else outer.rest("tool")):
        tool |= {f"other {key}" if key in tool else key: value for key, value in rest.items()}
    return portable(canonical(tool, _USUAL_ORDER))  # type: ignore[no-any-return]
