"""Tool calls and their results, in any provider's words. A key that is not known is shown too."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from ..records import Image, Part, ToolCall, ToolResult, scrub
from .bookkeeping import Keys, snake_case
from .canonical import canonical, canonical_text
from .images import IMAGE_TYPES, Origin, image_in_text, image_of, is_placeholder
from .limits import RowError, cannot_show
from .values import as_list, as_text, unpacked

CALL_TYPES = ("_call", "-call", "tool_use", "dynamic-tool", "tool-invocation")
RESULT_TYPES = ("_call_output", "tool_result", "tool-result", "tool_call_response")
"""How the `type` of a call, and of a result, ends."""
CALL_HOLDERS = ("function_call", "tool_use", "tool_call", "tool_invocation")
RESULT_HOLDERS = ("function_response", "tool_result")
"""Gemini and Bedrock give a part no type, and put a call or a result under one of these keys."""

_NAMES = ("name", "function", "tool_name", "tool", "function_name")
_ARGUMENTS = ("arguments", "args", "kwargs", "input_parameters")
_MORE_ARGUMENTS = ("input", "parameters", "params", "tool_input", "partial_json")
_IDS = ("tool_call_id", "tool_use_id", "call_id", "id")
_OUTCOMES = ("output", "result", "results", "outputs")
_ERRORS = ("error", "error_text")
_FAILED = ("failed", "error", "output-error")
_USUAL_STATES = (
    "completed", "success", "in_progress", "call", "result", "input-available", "output-available",
)  # fmt: skip
_TEXT_TYPES = ("text", "input_text", "output_text")
_UNSHOWABLE_TYPES = ("audio", "input_audio", "video", "input_file")
_VERCEL_OUTPUTS = ("text", "json", "content", "error-text", "error-json")


def is_call(item: Mapping[Any, Any]) -> bool:
    kind = str(item.get("type"))
    if kind.endswith(CALL_TYPES) or (kind.startswith("tool-") and kind != "tool-result"):
        return True
    named = "name" in item and any(snake_case(key) in _ARGUMENTS for key in item)
    return named or isinstance(item.get("function"), Mapping)


def is_result(part: Any) -> bool:
    return isinstance(part, Mapping) and bool(
        str(part.get("type")).endswith(RESULT_TYPES) or Keys(part).peek(*RESULT_HOLDERS)
    )


def calls_in(calls: Any, origin: Origin) -> list[Part]:
    """A tool that the provider or a framework ran itself has its result in the same object."""
    parts: list[Part] = []
    for call in map(unpacked, as_list(unpacked(calls))):
        if not isinstance(call, Mapping):
            raise RowError("a tool call must be an object with a name and arguments.")
        parts += _usual_call(call) or _call_and_result(_flattened(call), origin)
    return parts


def _usual_call(call: Mapping[Any, Any]) -> list[Part]:
    """A shortcut for a call just as OpenAI's chat format has it. Otherwise []."""
    match call:
        case {"type": "function", "id": str(), "function": {"name": str(), "arguments": str()}}:
            name, arguments = call["function"]["name"], call["function"]["arguments"]
            if len(call) == 3 and len(call["function"]) == 2 and arguments.startswith("{"):
                return [ToolCall(scrub(name), scrub(arguments), scrub(call["id"]))]
    return []


def _flattened(call: Mapping[Any, Any]) -> Mapping[Any, Any]:
    """The keys of a call that are one level down, as under OpenAI's `function`, with the others."""
    for key, value in call.items():
        inner = (
            unpacked(value) if snake_case(key) in ("function", "custom", *CALL_HOLDERS) else None
        )
        if isinstance(inner, Mapping):
            outer = {name: held for name, held in call.items() if name != key and held is not None}
            clashes = {
                f"other {name}": outer[name]
                for name, held in inner.items()
                if held is not None and outer.get(name, held) != held and name not in _IDS
            }
            return outer | {k: v for k, v in inner.items() if v is not None} | clashes
    return call


def _call_and_result(call: Mapping[Any, Any], origin: Origin) -> list[Part]:
    keys = Keys(call, origin.ignored)
    kind = str(keys.peek("type") or "")
    if kind.endswith(("function", "custom", *CALL_TYPES)) or kind.startswith("tool-"):
        keys.take("type")
    name, identity = keys.take(*_NAMES), as_text(keys.take(*_IDS) or "")
    if name is None and kind.startswith("tool-") and not kind.endswith(CALL_TYPES):
        name = kind.removeprefix("tool-")  # As Vercel's UI messages name it.
    elif name is None and kind.endswith("_call") and kind not in ("tool_call", "function_call"):
        name = kind.removesuffix("_call")  # A provider's own tool, such as web_search_call.
    if not isinstance(name, str):
        raise RowError("a tool call has no name.")
    result: list[Part] = []
    outcome = keys.take(*_OUTCOMES)
    if outcome is not None or keys.peek(*_ERRORS) or keys.peek("status", "state") in _FAILED:
        errors, failed = _failure(keys)
        result = _result([*_shown(outcome, origin), *errors], name, identity, failed)
    return [ToolCall(scrub(name), _arguments(keys), identity), *result]


def _arguments(keys: Keys) -> str:
    """The arguments, and then any keys that are left. If there are only those, they are it."""
    if keys.peek("status", "state") in _USUAL_STATES:
        keys.take("status", "state")
    arguments = keys.take(*_ARGUMENTS, *_MORE_ARGUMENTS)
    if arguments is None:
        return canonical_text(keys.left("call"))
    if isinstance(arguments, str) and arguments.startswith('"'):  # It may be encoded twice.
        arguments = unpacked(arguments)
    keys.take_each("description", "reasoning")  # deepeval's notes, on the tool and on its choice.
    rest = keys.rest("call")
    return ", ".join(map(canonical_text, [arguments, rest] if rest else [arguments]))


def result_in(keys: Keys, content: Any, origin: Origin) -> list[Part]:
    """The result that an object holds, and then its images. `content` has been taken from it."""
    name, identity = as_text(keys.take(*_NAMES) or ""), as_text(keys.take(*_IDS) or "")
    errors, failed = _failure(keys)
    if _is_vercel_output(content):
        content, failed = content["value"], failed or content["type"].startswith("error")
    pieces = [*_shown(content, origin), *errors]
    if keys.peek("status") in _USUAL_STATES:
        keys.take("status")
    rest = {"status": status} if (status := keys.peek("status")) else {}
    if rest := rest | keys.rest("call", "message"):
        pieces.append(canonical_text(rest))
    return _result(pieces, name, identity, failed)


def _is_vercel_output(content: Any) -> bool:
    wraps = isinstance(content, Mapping) and content.keys() == {"type", "value"}
    return wraps and content["type"] in _VERCEL_OUTPUTS


def _failure(keys: Keys) -> tuple[list[str], bool]:
    """The texts of a call's errors, and whether it failed."""
    errors = [error for error in keys.take_each(*_ERRORS) if error]
    failed = bool(errors) | any(keys.take_each("is_error", "failed"))
    if keys.peek("status", "state") in _FAILED:
        failed = bool(keys.take("status", "state"))
    return [_error_text(error) for error in errors if error is not True], failed


def _error_text(error: Any) -> str:
    """An error's message is enough, unless it has more than that and its type."""
    if isinstance(error, Mapping) and Keys(error).rest().keys() - {"type"} == {"message"}:
        error = error["message"]
    return canonical_text(error)


def _result(pieces: list[str | Image], name: str, identity: str, failed: bool) -> list[Part]:
    text = "\n".join(piece for piece in pieces if piece and isinstance(piece, str))
    images = [piece for piece in pieces if isinstance(piece, Image)]
    return [ToolResult(scrub(text), scrub(name), identity, failed), *images]


def _shown(content: Any, origin: Origin) -> list[str | Image]:
    """A tool may return any JSON, which is kept whole unless it is a list of text and images."""
    if content is None:
        return []
    if isinstance(content, str):
        return [image_in_text(content) or content]
    items = content if isinstance(content, list) else [content]
    media = [_media(item, origin) for item in items]
    if all(piece is None for piece in media):
        return [canonical_text(content)]
    pairs = zip(items, media, strict=True)
    return [canonical_text(item) if piece is None else piece for item, piece in pairs]


def _media(part: Any, origin: Origin) -> str | Image | None:
    """The text or the image of a part that holds nothing else."""
    if not isinstance(part, Mapping) or not ("type" in part or "image" in part):
        return None
    kind, keys = part.get("type"), Keys(part, origin.ignored)
    if kind in _UNSHOWABLE_TYPES:
        raise cannot_show(f"the part {kind!r}")
    if kind in _TEXT_TYPES and isinstance(text := keys.take("text"), str):
        return None if keys.rest("message") else text
    image = keys.peek("image")
    in_bedrock = kind is None and isinstance(image, Mapping) and {"format", "source"} <= {*image}
    if in_bedrock or (kind in IMAGE_TYPES and not is_placeholder(part)):
        return image_of(part, origin)
    return None


def without_repeats(earlier: Iterable[object], parts: list[Part]) -> list[Part]:
    """Frameworks often keep a message's calls in two places. Each is shown once."""
    seen: defaultdict[object, Counter[str]] = defaultdict(Counter)
    for part in earlier:
        if isinstance(part, ToolCall | ToolResult):
            seen[_meaning(part)][part.id] += 1
    if not seen:
        return parts
    return [
        part
        for part in parts
        if isinstance(part, Image) or not _take_match(seen[_meaning(part)], part.id)
    ]


def _take_match(ids: Counter[str], wanted: str) -> bool:
    """Remove one of the ids that matches, if there is one. An empty id matches any other."""
    for match in (wanted, "") if wanted else ("", *itertools.islice(ids, 1)):
        if match in ids:
            ids[match] -= 1
            if not ids[match]:
                del ids[match]
            return True
    return False


def _meaning(part: ToolCall | ToolResult) -> tuple[object, ...]:
    written = part.arguments if isinstance(part, ToolCall) else part.content
    return type(part), part.name, as_text(canonical(unpacked(written)))
