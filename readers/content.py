"""The parts of a chat message, in any provider's words: text, thinking, images and tool calls."""

from collections.abc import Iterator, Mapping
from typing import Any

from ..common.thinking import in_tags
from ..records import Part, ToolCall, ToolResult
from .bookkeeping import Keys
from .calls import (
    CALL_HOLDERS,
    RESULT_HOLDERS,
    RESULT_TYPES,
    calls_in,
    is_call,
    result_in,
)
from .canonical import canonical_text
from .images import IMAGE_TYPES, Origin, image_in_text, image_of, is_placeholder
from .limits import DEEPEST, TOO_DEEP, RowError, cannot_show
from .values import as_list

THINKING = ("thinking", "redacted_thinking", "reasoning")
_UNSHOWABLE = ("audio", "video", "file", "document")
_IMAGE_HOLDERS = ("inline_data", "file_data", "image")
_MAY_SAY_NOTHING = ("thought", "thought_signature", "reasoning_content", "cache_point")
Piece = str | Part


def is_part(item: Mapping[Any, Any]) -> bool:
    """Whether this is meant as a part of a message, even one that cannot be shown."""
    kinds = ("text", "refusal", *RESULT_TYPES, *IMAGE_TYPES, *THINKING, *_UNSHOWABLE)
    return str(item.get("type")).endswith(kinds) or is_call(item)


def pieces_of(content: Any, origin: Origin, depth: int = 0) -> Iterator[Piece]:
    if depth > DEEPEST:
        raise RowError(TOO_DEEP)
    if isinstance(content, list | tuple):
        for part in content:
            yield from pieces_of(part, origin, depth + 1)
    elif isinstance(content, Mapping):
        kind = content.get("type")
        if kind:
            yield from _by_type(str(kind)[:200], content, origin, depth)
        else:
            yield from _by_keys(content, origin, depth)
    elif isinstance(content, str):
        yield image_in_text(content) or content
    elif content is not None:
        yield canonical_text(content)


def thought(said: Any, origin: Origin, depth: int = 0) -> list[Piece]:
    """In the tags of open models, so that one rule decides whether the judge sees thinking."""
    text = "".join(piece for piece in pieces_of(said, origin, depth + 1) if isinstance(piece, str))
    return [in_tags(text)] if text else []


def _by_type(kind: str, part: Mapping[Any, Any], origin: Origin, depth: int) -> list[Piece]:
    keys = Keys(part, origin.ignored)
    if kind in IMAGE_TYPES or str(keys.peek("media_type", "mime_type")).startswith("image/"):
        if not is_placeholder(part):
            return [image_of(part, origin)]
        if not origin.with_images:
            raise RowError("its image is in another field. Name that with --field image=NAME.")
        keys.refuse_rest("image")
        return []
    if kind.endswith(RESULT_TYPES):
        content = keys.take("output", "content", "result", "response")
        return [*result_in(keys, content, origin)]
    if is_call(part):
        return [*calls_in(part, origin)]
    pieces: list[Piece] = []
    if kind in THINKING:
        said = keys.take_each(*THINKING, "text", "content", "summary")
        if kind == "redacted_thinking" or part.get("redacted"):
            keys.take("data")
        else:
            pieces = thought(next(filter(None, said), None), origin, depth)
    elif any(word in kind for word in _UNSHOWABLE):
        raise cannot_show(f"the part {kind[:40]!r}")
    elif kind != "step-start":  # Vercel marks where each call to the model began.
        pieces = [_text(kind, keys)]
    keys.refuse_rest("message")
    return pieces


def _text(kind: str, keys: Keys) -> str:
    names = ("value", "content", "refusal") if kind.endswith("text") or kind == "refusal" else ()
    text = keys.take("text", *names)
    if isinstance(text, Mapping):  # As OpenAI's Assistants API had it.
        inner = Keys(text)
        text = inner.take("value")
        inner.refuse_rest("message")
    if not isinstance(text, str):
        raise cannot_show(f"the unknown part {kind[:40]!r}")
    if isinstance(keys.peek("refusal"), bool):  # Inspect flags whether a text refuses.
        keys.take("refusal")
    return text


def _by_keys(part: Mapping[Any, Any], origin: Origin, depth: int) -> list[Piece]:
    """Gemini's and Bedrock's parts, and Arena-Hard's answers, are told by their keys."""
    if is_call(part):
        return [*calls_in(part, origin)]
    keys = Keys(part, origin.ignored)
    if keys.peek(*_IMAGE_HOLDERS):
        return [image_of(part, origin)]
    pieces: list[Piece] = []
    text, thinking = keys.take("text", "answer"), keys.take("thought", "reasoning_content")
    if isinstance(thinking, Mapping):  # Bedrock's, unless it is redacted.
        thinking = Keys(thinking).peek("reasoning_text")
    if thinking is True:
        pieces += thought(text, origin, depth)
    else:
        pieces += thought(thinking or None, origin, depth)
        pieces += pieces_of(text, origin, depth + 1)
    for call in keys.take_each(*CALL_HOLDERS):
        pieces += calls_in(call, origin)
    if isinstance(keys.peek(*RESULT_HOLDERS), Mapping):
        pieces += _held_result(Keys(keys.take(*RESULT_HOLDERS), origin.ignored), origin, depth)
    if code := keys.take("executable_code"):
        pieces.append(ToolCall("code_execution", canonical_text(code)))
    if outcome := keys.take("code_execution_result"):
        pieces.append(ToolResult(canonical_text(outcome), "code_execution"))
    if not pieces and Keys(part).peek(*_MAY_SAY_NOTHING) is None:
        names = ", ".join(str(key)[:40] for key in Keys(part).left())
        raise cannot_show(f"an unknown part with {names[:200] or 'no fields'}")
    keys.refuse_rest("message")
    return pieces


def _held_result(keys: Keys, origin: Origin, depth: int) -> list[Piece]:
    """Gemini's has a `response`, and images in `parts`. Bedrock's has blocks in `content`."""
    images = list(pieces_of(keys.take("parts"), origin, depth + 1))
    if (response := keys.take("response")) is not None:
        return [*result_in(keys, canonical_text(response), origin), *images]
    blocks = [_bedrock_block(block) for block in as_list(keys.take("content"))]
    return [*result_in(keys, blocks or None, origin), *images]


def _bedrock_block(block: Any) -> Any:
    if isinstance(block, Mapping) and block.keys() in ({"text"}, {"json"}):
        return {"type": "text", "text": canonical_text(*block.values())}
    if isinstance(block, Mapping) and (kinds := block.keys() & {"document", "video"}):
        raise cannot_show(f"the part {kinds.pop()!r}")
    return block
