"""Chat messages, in any of the formats that people log them in.

These are OpenAI's chat and Responses formats, Anthropic's, Gemini's, ShareGPT's, Inspect's and
ragas's. They differ in their words and hardly in their shape, so one reader takes them all.
"""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from ..records import Image, Message, ToolCall, ToolResult, scrub
from .content import (
    THINKING,
    UNSHOWABLE,
    Piece,
    as_list,
    calls_in,
    holds_result,
    is_part,
    pieces_of,
    result_in,
)
from .images import Origin, image_of
from .limits import RowError, cannot_show
from .values import dig, first_of, simple

ROLES = {
    **dict.fromkeys(("user", "human", "prompter"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "model", "bot", "ai", "agent"), "assistant"),
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("tool", "function", "observation", "ipython", "tool_response"), "tool"),
    **dict.fromkeys(("function_call", "tool_call"), "call"),
}
_CALL_LISTS = ("toolcalls", "functioncall", "functioncalls", "toolscalled", "toolinvocations")
_RESPONSES = (("choices", "message"), ("candidates", "content"))


def is_chat(value: Any) -> bool:
    """Whether this is meant as a message or a part of one, or a list of either."""
    if isinstance(value, list | tuple):
        return bool(value) and not isinstance(value[0], list | tuple) and is_chat(value[0])
    if not isinstance(value, Mapping):
        return isinstance(value, Message)
    return is_part(value) or role_of(value) is not None or "parts" in value


def is_reply(chat: Any) -> bool:
    """Whether this is a list of messages that ends with the assistant's."""
    last = chat[-1] if isinstance(chat, list) and chat else None
    return isinstance(last, Mapping) and ROLES.get(str(role_of(last)).lower()) == "assistant"


def reply_in(value: Any) -> Any:
    """What the model said, if this is a provider's whole response. Any other value as it is."""
    if not isinstance(value, Mapping):
        return value
    for many, said in _RESPONSES:
        replies = dig(value, (many, "*", said))
        if replies and len(replies) == 1 and replies[0]:
            return replies[0]
    return value.get("output") if value.get("object") == "response" else value


def plain_messages(items: Any) -> tuple[Message, ...]:
    """Quickly, the usual list in which each has a role, a text and nothing else. Otherwise ()."""
    if type(items) is not list:
        return ()
    messages = []
    for item in items:
        if type(item) is not dict or len(item) != 2 or type(text := item.get("content")) is not str:
            return ()
        if item.get("role") not in ("user", "assistant", "system"):
            return ()
        messages.append(Message(item["role"], scrub(text)))
    return tuple(messages)


def messages_of(items: Sequence[Any], field: str, speaker: str, origin: Origin) -> list[Message]:
    """`speaker` is the role of parts that stand in the list with no message around them."""
    messages: list[Message] = []
    called: dict[str, str] = {}
    open_turn = False
    for number, item in enumerate(items, 1):
        try:
            role, pieces = _turn(item, speaker, origin, bool(called))
        except RowError as error:
            raise RowError(f"{field}, message {number}: {error}") from None
        called |= {piece.id: piece.name for piece in pieces if isinstance(piece, ToolCall)}
        # The Responses format spreads one turn over items, of which only the text has a role.
        loose = isinstance(item, Mapping) and role_of(item) is None and "parts" not in item
        for message in _messages(role, pieces, called):
            if (loose or open_turn) and message.role != "tool":
                _extend(messages, message)
            else:
                messages.append(message)
        open_turn = loose
    return messages


def role_of(item: Mapping[Any, Any]) -> Any:
    named = first_of(item, "role", "from", "speaker")
    if named is None and item.get("type") in ("human", "ai", "system", "tool"):
        return item["type"]
    return named


def _turn(item: Any, speaker: str, origin: Origin, after_call: bool) -> tuple[str, list[Piece]]:
    if isinstance(item, Message):
        parts = (image_of(part, origin) if isinstance(part, Image) else part for part in item.parts)
        return item.role, [item.content, *parts]
    if not isinstance(item, Mapping):
        raise RowError("this is not an object with a role and content.")
    named = role_of(item)
    if named is None and "parts" not in item:
        thinking = item.get("type") in THINKING
        pieces = list(pieces_of(item, origin))
        acts = thinking or any(isinstance(piece, ToolCall) for piece in pieces)
        return "assistant" if acts else speaker, pieces
    role = ROLES.get(str(named or speaker).strip().lower())
    if role is None:
        raise RowError(
            f"the role {str(named)[:40]!r} is unknown. Rename it user, assistant, system or tool."
        )
    content = first_of(item, "content", "value", "parts", "text", "prompt", "refusal")
    if unshowable := next((kind for kind in ("audio", "video") if item.get(kind)), None):
        raise cannot_show(unshowable)
    if item.get("parts") and item["parts"] is not content:
        content = _with_parts(content, as_list(item["parts"]))
    if role == "call":
        return "assistant", calls_in(content, origin)
    if role == "tool":
        return role, _tool_turn(item, content, origin, after_call)
    calls = calls_in(_calls_beside(item), origin) if len(item) > 2 or content is None else []
    images = [image_of(image, origin) for image in as_list(first_of(item, "images", "image"))]
    if content is None and not calls and not images:
        raise RowError("it has no content and no tool call.")
    return role, [*pieces_of(content, origin), *images, *calls]


def _with_parts(content: Any, parts: Sequence[Any]) -> list[Any]:
    """Where a message has both, its parts may repeat its text, and add what is not text."""
    if not content:
        return list(parts)
    kinds = (str(part.get("type")) if isinstance(part, Mapping) else "" for part in parts)
    added = [any(word in kind for word in ("tool", "image", *UNSHOWABLE)) for kind in kinds]
    return [content, *itertools.compress(parts, added)]


def _calls_beside(message: Mapping[Any, Any]) -> Any:
    """LangChain may keep them one level down."""
    for holder in (message, message.get("additional_kwargs")):
        for key, calls in holder.items() if isinstance(holder, Mapping) else ():
            if calls and simple(key) in _CALL_LISTS:
                return calls
    return None


def _tool_turn(
    item: Mapping[Any, Any], content: Any, origin: Origin, after_call: bool
) -> list[Piece]:
    if isinstance(content, list) and any(map(holds_result, content)):
        return list(pieces_of(content, origin))
    pieces = result_in(item, content, origin)
    if isinstance(content, str) and not after_call and pieces == [ToolResult(scrub(content))]:
        return [content]  # A chat that writes its calls into the text keeps its results there too.
    return pieces


def _messages(role: str, pieces: list[Piece], called: Mapping[str, str]) -> list[Message]:
    """Each result gets a message of its own, with its tool's name and the images that follow it."""
    messages: list[Message] = []
    for piece in pieces:
        if isinstance(piece, ToolResult):
            name = piece.name or (called.get(piece.id, "") if piece.id else "")
            messages.append(Message("tool", "", (replace(piece, name=name),)))
        elif isinstance(piece, Image) and messages:
            _extend(messages, Message(messages[-1].role, "", (piece,)))
        elif isinstance(piece, str) and piece:
            _extend(messages, Message(role, scrub(piece)))
        elif not isinstance(piece, str):
            _extend(messages, Message(role, "", (piece,)))
    return messages or [Message(role, "")]


def _extend(messages: list[Message], more: Message) -> None:
    """Add to the last message, if that is by the same speaker."""
    if messages and messages[-1].role == more.role:
        last = messages.pop()
        more = Message(last.role, last.content + more.content, last.parts + more.parts)
    messages.append(more)
