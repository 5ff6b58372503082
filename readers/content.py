"""What a chat message holds, in any provider's words: text, thinking, images and tool calls."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..common.thinking import in_tags
from ..records import Image, Part, ToolCall, ToolResult, scrub
from .images import Origin, image_of, is_placeholder
from .limits import DEEPEST, TOO_DEEP, RowError, cannot_show
from .values import as_text, first_of, unpacked

THINKING = ("thinking", "redacted_thinking", "reasoning")
_IMAGES = ("image", "image_url", "input_image", "computer_screenshot")
UNSHOWABLE = ("audio", "video", "file", "document")
_CALLS = ("_call", "tool_use")
_RESULTS = ("_call_output", "tool_result")
_BOOKKEEPING = ("type", "id", "call_id", "status", "caller", "cache_control")
_ARGUMENTS = ("arguments", "args", "input_parameters", "inputParameters")
Piece = str | Part


def is_part(item: Mapping[Any, Any]) -> bool:
    """Whether this is meant as a part of a message, even one that cannot be shown."""
    kinds = ("text", "refusal", *_CALLS, *_RESULTS, *_IMAGES, *THINKING, *UNSHOWABLE)
    return str(item.get("type")).endswith(kinds) or _is_call(item)


def _is_call(item: Mapping[Any, Any]) -> bool:
    named = "name" in item and any(key in item for key in _ARGUMENTS)
    return named or isinstance(item.get("function"), Mapping)


def calls_in(calls: Any, origin: Origin) -> list[Piece]:
    """A tool that the provider or a framework ran itself has its result in the same object."""
    pieces: list[Piece] = []
    for call in as_list(unpacked(calls)):
        pieces.append(_call(call))
        outcome = first_of(call, "output", "result", "results", "outputs")
        if outcome is not None or call.get("error"):
            pieces += result_in(call, outcome, origin)
    return pieces


def holds_result(part: Any) -> bool:
    return isinstance(part, Mapping) and bool(
        first_of(part, "functionResponse", "function_response")
        or str(part.get("type")).endswith(_RESULTS)
    )


def as_list(value: Any) -> Sequence[Any]:
    if isinstance(value, list | tuple):
        return value
    return [value] if value else []


def pieces_of(content: Any, origin: Origin, depth: int = 0) -> Iterator[Piece]:
    if depth > DEEPEST:
        raise RowError(TOO_DEEP)
    if isinstance(content, list | tuple):
        for part in content:
            yield from pieces_of(part, origin, depth + 1)
    elif isinstance(content, Mapping):
        kind = content.get("type")
        yield from _by_type(kind, content, origin) if kind else _by_keys(content, origin)
    elif content is not None:
        yield as_text(content)


def _by_type(kind: Any, part: Mapping[Any, Any], origin: Origin) -> list[Piece]:
    kind = str(kind)[:40]
    if kind in _IMAGES:
        if not is_placeholder(part):
            return [image_of(part, origin)]
        if origin.with_images:
            return []
        raise RowError("its image is in another field. Name that with --field image=NAME.")
    if kind in THINKING:
        said = None if part.get("redacted") else first_of(part, *THINKING, "content", "summary")
        return _thought("".join(p for p in pieces_of(said, origin) if isinstance(p, str)))
    if kind.endswith(_RESULTS):
        return result_in(part, first_of(part, "output", "content", "result"), origin)
    if kind.endswith(_CALLS) or _is_call(part):
        return calls_in(part, origin)
    if any(word in kind for word in UNSHOWABLE):
        raise cannot_show(f"the part {kind!r}")
    text = part.get("text")
    if text is None and (kind.endswith("text") or kind == "refusal"):
        text = first_of(part, "value", "content", "refusal")
    text = text.get("value") if isinstance(text, Mapping) else text
    if not isinstance(text, str):
        raise cannot_show(f"the unknown part {kind!r}")
    return [text]


def _by_keys(part: Mapping[Any, Any], origin: Origin) -> list[Piece]:
    """Gemini's parts, and Arena-Hard's answers, are told by their keys."""
    if call := part if _is_call(part) else first_of(part, "functionCall", "function_call"):
        return calls_in(call, origin)
    if isinstance(result := first_of(part, "functionResponse", "function_response"), Mapping):
        images = pieces_of(result.get("parts"), origin)
        return [*result_in(result, as_text(result.get("response")), origin), *images]
    if code := first_of(part, "executableCode", "executable_code"):
        return [ToolCall("code_execution", as_text(code))]
    if outcome := first_of(part, "codeExecutionResult", "code_execution_result"):
        return [ToolResult(as_text(outcome), "code_execution")]
    if first_of(part, "inlineData", "inline_data", "fileData", "file_data", "image"):
        return [image_of(part, origin)]
    text, thought = first_of(part, "text", "answer"), part.get("thought")
    if not isinstance(text, str):
        keys = ", ".join(str(key)[:40] for key, value in part.items() if value is not None)
        raise cannot_show(f"an unknown part with {keys[:200] or 'no fields'}")
    if thought is True:
        return _thought(text)
    return [*_thought(thought if isinstance(thought, str) else ""), text]


def _thought(text: str) -> list[Piece]:
    """In the tags of open models, so that one rule decides whether the judge sees thinking."""
    return [in_tags(text)] if text else []


def _call(call: Any) -> ToolCall:
    if not isinstance(call, Mapping):
        raise RowError("a tool call must be an object with a name and arguments.")
    inner = first_of(call, "function", "custom")
    spec = inner if isinstance(inner, Mapping) else call
    name = first_of(spec, "name", "function", "toolName")
    arguments = first_of(spec, *_ARGUMENTS, "input", "parameters")
    if name is None and str(call.get("type")).endswith("_call"):
        name = call["type"].removesuffix("_call")
        arguments = {key: value for key, value in call.items() if key not in _BOOKKEEPING}
    if not isinstance(name, str):
        raise RowError("a tool call has no name.")
    identity = first_of(call, "call_id", "id") or ""
    return ToolCall(scrub(name), as_text({} if arguments is None else arguments), as_text(identity))


def result_in(holder: Mapping[Any, Any], content: Any, origin: Origin) -> list[Piece]:
    """A tool may return any JSON, which is kept whole unless it is a list of text and images."""
    pieces: list[Piece] = []
    parts = content if isinstance(content, list) and any(map(_is_media, content)) else [content]
    for part in parts:
        if _is_media(part):
            pieces += _by_type(part["type"], part, origin)
        elif part is not None:
            pieces.append(as_text(part))
    error = holder.get("error")
    if error:
        pieces.append(as_text(error.get("message", error) if isinstance(error, Mapping) else error))
    text = "\n".join(piece for piece in pieces if piece and isinstance(piece, str))
    name = as_text(first_of(holder, "name", "function") or "")
    identity = as_text(first_of(holder, "tool_call_id", "tool_use_id", "call_id", "id") or "")
    marked = first_of(holder, "is_error", "failed") or holder.get("status") in ("failed", "error")
    images = [piece for piece in pieces if isinstance(piece, Image)]
    return [ToolResult(scrub(text), name, identity, bool(error or marked)), *images]


def _is_media(part: Any) -> bool:
    kind = part.get("type") if isinstance(part, Mapping) else None
    if kind in ("text", "input_text", "output_text"):
        return isinstance(part.get("text"), str)
    if kind in _IMAGES:
        return not is_placeholder(part)
    return kind in ("audio", "input_audio", "video", "input_file")
