"""Chat messages, in any of the formats that people log them in.

These are OpenAI's chat and Responses formats, Anthropic's, Gemini's, Bedrock's, LangChain's,
Vercel's, ShareGPT's, Inspect's and ragas's. They differ in their words and hardly in their shape,
so one reader takes them all.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from ..common.thinking import is_only_thought
from ..records import Image, Message, ToolCall, ToolResult, scrub
from .bookkeeping import Keys
from .calls import calls_in, is_result, result_in, without_repeats
from .canonical import canonical_text
from .content import THINKING, Piece, is_part, pieces_of, thought
from .images import Origin, image_in_text, image_of
from .limits import RowError, cannot_show
from .values import as_list, dig, first_of

ROLES = {
    **dict.fromkeys(("user", "human", "prompter"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "model", "bot", "ai", "agent"), "assistant"),
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("tool", "function", "observation", "ipython", "tool_response"), "tool"),
    **dict.fromkeys(("function_call", "tool_call"), "call"),
}
_ROLE_KEYS = ("role", "from", "speaker")
_CONTENTS = ("content", "value", "text", "prompt")
THOUGHTS = ("reasoning_content", "reasoning", "thinking", "thinking_blocks")
_CALL_LISTS = (
    "tool_calls", "toolcalls", "function_call", "function_calls", "tools_called",
    "tool_invocations", "invalid_tool_calls",
)  # fmt: skip
_LANGCHAIN_ROLES = ("human", "ai", "system", "tool")
_RESPONSES = (("choices", "message"), ("candidates", "content"))


class _Draft(NamedTuple):
    """A message that may still get more pieces."""

    role: str
    pieces: list[Piece]


def is_chat(value: Any) -> bool:
    """Whether this is meant as a message or a part of one, or a list of either."""
    if isinstance(value, list | tuple):
        return bool(value) and not isinstance(value[0], list | tuple) and is_chat(value[0])
    if not isinstance(value, Mapping):
        return isinstance(value, Message)
    return is_part(value) or role_of(value) is not None or "parts" in value


def is_message(item: Mapping[Any, Any]) -> bool:
    """Whether this is surely a message: it has a role that we know, and something to say."""
    item = _unwrapped(item)
    said = Keys(item).peek(*_CONTENTS, "parts", "refusal", *_CALL_LISTS)
    return said is not None and str(role_of(item)).strip().lower() in ROLES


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
    if "stopReason" in value and (said_by_bedrock := dig(value, ("output", "message"))):
        return said_by_bedrock
    return value.get("output") if value.get("object") == "response" else value


def plain_messages(items: Any) -> tuple[Message, ...]:
    """Quickly, the usual list in which each has a role, a text and nothing else. Otherwise ()."""
    if type(items) is not list:
        return ()
    messages = []
    for item in items:
        if not (message := _plain(item)):
            return ()
        messages.append(message)
    return tuple(messages)


def _plain(item: Any) -> Message | None:
    """A shortcut for a role and a text alone, in OpenAI's words or in ShareGPT's."""
    if type(item) is not dict or len(item) != 2:
        return None
    if "role" in item:
        named, text = item["role"], item.get("content")
    else:
        named, text = item.get("from"), item.get("value")
    if type(named) is not str or type(text) is not str or text.startswith("data:"):
        return None
    role = ROLES.get(named)
    return Message(role, scrub(text)) if role in ("user", "assistant", "system") else None


def messages_of(items: Sequence[Any], field: str, speaker: str, origin: Origin) -> list[Message]:
    """`speaker` is the role of parts that stand in the list with no message around them."""
    drafts: list[_Draft] = []
    called: dict[str, str] = {}
    open_turn = False
    for number, item in enumerate(items, 1):
        if not open_turn and (plain := _plain(item)):
            drafts.append(_Draft(plain.role, [plain.content]))
            continue
        try:
            role, pieces = _turn(item, speaker, origin, bool(called))
        except RowError as error:
            raise RowError(f"{field}, message {number}: {error}") from None
        called |= {piece.id: piece.name for piece in pieces if isinstance(piece, ToolCall)}
        # The Responses format spreads one turn over items, of which only the text has a role.
        loose = isinstance(item, Mapping) and role_of(item) is None and "parts" not in item
        for draft in _drafts(role, pieces, called):
            if (loose or open_turn) and drafts and drafts[-1].role == draft.role != "tool":
                drafts[-1].pieces.extend(draft.pieces)
            else:
                drafts.append(draft)
        open_turn = loose
    return list(map(_message, drafts))


def role_of(item: Mapping[Any, Any]) -> Any:
    if "type" not in item:
        return first_of(item, *_ROLE_KEYS)
    item = _unwrapped(item)
    named = first_of(item, *_ROLE_KEYS)
    if named is None and item.get("type") in _LANGCHAIN_ROLES:
        return item["type"]
    return named


def _unwrapped(item: Mapping[Any, Any]) -> Mapping[Any, Any]:
    """LangChain saves a message under `data`, or under `kwargs` with the path of its class."""
    kind = item.get("type")
    if kind == "constructor" and isinstance(item.get("kwargs"), Mapping):
        class_name = str(dig(item, ("id", "-1")))
        holder, kind = "kwargs", class_name.partition("Message")[0].lower()
    elif kind in _LANGCHAIN_ROLES and isinstance(item.get("data"), Mapping):
        holder = "data"
    else:
        return item
    outer = {key: value for key, value in item.items() if key not in (holder, "lc")}
    return {**outer, **item[holder], "type": kind}


def _turn(item: Any, speaker: str, origin: Origin, after_call: bool) -> tuple[str, list[Piece]]:
    if isinstance(item, Message):
        parts = (image_of(part, origin) if isinstance(part, Image) else part for part in item.parts)
        return item.role, [item.content, *parts]
    if not isinstance(item, Mapping):
        raise RowError("this is not an object with a role and content.")
    if usual := _usual_tool_use(item, origin):
        return item["role"], usual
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
    keys = Keys(_unwrapped(item), origin.ignored)
    keys.take(*_ROLE_KEYS)
    if role == "tool":
        return role, _tool_turn(keys, origin, after_call)
    if role == "call":
        pieces = [*calls_in(keys.take(*_CONTENTS, "parts"), origin)]
        _refuse_rest(keys)
        return "assistant", pieces
    return role, _said(keys, origin)


def _usual_tool_use(item: Mapping[Any, Any], origin: Origin) -> list[Piece]:
    """A shortcut for calls and results just as OpenAI's chat format has them. Otherwise []."""
    text, role = item.get("content"), item.get("role")
    is_text = type(text) is str and not text.startswith("data:")
    if len(item) != 3 or "content" not in item or not (is_text or text is None):
        return []
    if role == "assistant" and item.get("tool_calls") and type(item["tool_calls"]) is list:
        return [text or "", *calls_in(item["tool_calls"], origin)]
    if role == "tool" and text and (called := item.get("tool_call_id")) and type(called) is str:
        return [ToolResult(scrub(text), "", scrub(called))]
    return []


def _said(keys: Keys, origin: Origin) -> list[Piece]:
    """All that a message of the user, the system or the assistant holds."""
    content, parts = keys.take(*_CONTENTS), keys.take("parts")
    if isinstance(content, str) and parts is None and not keys:  # As most messages are.
        return [image_in_text(content) or content]
    pieces = _with_parts([*pieces_of(content, origin)], [*pieces_of(parts, origin)])
    holders = [keys]
    if isinstance(keys.peek("additional_kwargs"), Mapping):  # LangChain keeps more one level down.
        holders.append(Keys(keys.take("additional_kwargs"), origin.ignored))
    thoughts = []
    for holder in holders:
        thoughts += holder.take_each(*THOUGHTS)
        _add_what_stands_beside(pieces, holder, origin)
        _refuse_rest(holder)
    if content is None and parts is None and not pieces and not thoughts:
        raise RowError("it has no content and no tool call.")
    if origin.keep_thinking:
        return [*thought(next(filter(None, thoughts), None), origin), *pieces]
    return pieces


def _refuse_rest(keys: Keys) -> None:
    """Logs note much about a message that is no part of it. Any other key may be."""
    keys.drop_flags()
    keys.refuse_rest("message", "turn")


def _add_what_stands_beside(pieces: list[Piece], keys: Keys, origin: Origin) -> None:
    """A message's refusal, images and tool calls have keys of their own."""
    if unshowable := next((kind for kind in ("audio", "video") if keys.peek(kind)), None):
        raise cannot_show(unshowable)
    given = keys.take("refusal")
    refusal = canonical_text(given) if given and given is not True else ""
    if refusal not in _text_in(pieces):
        pieces.append(f"\n\n{refusal}" if _text_in(pieces) else refusal)
    for images in keys.take_each("images", "image"):
        pieces += [image_of(image, origin) for image in as_list(images)]
    for calls in keys.take_each(*_CALL_LISTS):
        pieces += without_repeats(pieces, calls_in(calls, origin))


def _text_in(pieces: list[Piece]) -> str:
    return "".join(piece for piece in pieces if isinstance(piece, str))


def _with_parts(content: list[Piece], parts: list[Piece]) -> list[Piece]:
    """Where a message has both, its parts may repeat its content, and add to it."""
    if not content or not parts:
        return content or parts
    words = ["".join(_text_in(pieces).split()) for pieces in (content, parts)]
    others = without_repeats(content, [piece for piece in parts if not isinstance(piece, str)])
    if words[1] in words[0]:
        return [*content, *others]
    if words[0] in words[1]:
        content = [piece for piece in content if not isinstance(piece, str)]
    return [*content, *(piece for piece in parts if isinstance(piece, str)), *others]


def _tool_turn(keys: Keys, origin: Origin, after_call: bool) -> list[Piece]:
    content = keys.take(*_CONTENTS, "parts", "output", "result")
    if isinstance(content, list) and any(map(is_result, content)):
        pieces = list(pieces_of(content, origin))
        _refuse_rest(keys)
        return pieces
    pieces = [*result_in(keys, content, origin)]
    if isinstance(content, str) and not after_call and pieces == [ToolResult(scrub(content))]:
        return [content]  # A chat that writes its calls into the text keeps its results there too.
    return pieces


def _drafts(role: str, pieces: list[Piece], called: Mapping[str, str]) -> list[_Draft]:
    """Each result gets a message of its own, with its tool's name and the images that follow it."""
    drafts: list[_Draft] = []
    for piece in pieces:
        if isinstance(piece, ToolResult):
            name = piece.name or (called.get(piece.id, "") if piece.id else "")
            drafts.append(_Draft("tool", [replace(piece, name=name)]))
        elif drafts and (isinstance(piece, Image) or drafts[-1].role == role):
            drafts[-1].pieces.append(piece)
        elif piece:
            drafts.append(_Draft(role, [piece]))
    return drafts or [_Draft(role, [])]


def _message(draft: _Draft) -> Message:
    """Thoughts go first, since only a thought that opens a text counts as one."""
    if len(draft.pieces) == 1:
        (only,) = draft.pieces
        if isinstance(only, str):
            return Message(draft.role, scrub(only))
        return Message(draft.role, "", (only,))
    texts = [piece for piece in draft.pieces if isinstance(piece, str)]
    texts.sort(key=is_only_thought, reverse=True)
    parts = tuple(piece for piece in draft.pieces if not isinstance(piece, str))
    return Message(draft.role, scrub("".join(texts)), parts)
