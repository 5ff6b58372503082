"""The input and the outputs of a row, as text or chat messages, wherever its layout has them."""

import functools
import math
import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from ..records import Message, Text, ToolCall, ToolResult, final, scrub
from ..strategies.choosing import MOST_OUTPUTS
from .advice import MissingPart, flag, suggest_field
from .fields import PAIR, Layout
from .images import Origin
from .limits import RowError, check_count
from .messages import ROLES, is_chat, messages_of, plain_messages, reply_in
from .values import Row, as_text, from_cell, is_blank, unpacked

_CHAT_IN_A_CELL = re.compile(r"""\s*\[\s*\{\s*["'](?:role|content|from|value|parts|type)["']""")


def text_of(value: Any, field: str, part: str, origin: Origin) -> Text:
    """Text or chat messages. A number, true or false is the text that it prints as."""
    if isinstance(value, str):
        if not (origin.cells and _CHAT_IN_A_CELL.match(value) and _has_roles(unpacked(value))):
            return scrub(value)  # type: ignore[no-any-return]
        value = from_cell(value)
    if plain := plain_messages(value):
        return plain
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        state = "missing or null" if value is None else value
        raise RowError(f"{field} is {state}. It must be text.")
    if isinstance(value, int | float):
        return as_text(value) if isinstance(value, bool) else str(value)
    if isinstance(value, Decimal):
        return as_text(value)
    said = reply_in(value)
    if not is_chat(said):
        advice = suggest_field(part, [(field, value)])
        if part in PAIR and isinstance(value, list):
            advice += " To judge all the items of two lists, use --field outputs=NAME+NAME."
        raise RowError(f"{field} must be text or chat messages. {advice}")
    items = said if isinstance(said, list | tuple) else [said]
    speaker = "user" if part == "input" else "assistant"
    messages = tuple(messages_of(items, field, speaker, origin))
    return messages if _has_roles(items) else _as_text_if_plain(messages, speaker)


def _has_roles(items: Any) -> bool:
    return isinstance(items, list | tuple) and any(
        isinstance(item, Message)
        or (isinstance(item, Mapping) and {"role", "from", "speaker"} & item.keys())
        or (isinstance(item, Mapping) and item.get("type") in ("human", "ai"))
        for item in items
    )


def optional_text(value: Any, field: str, part: str, origin: Origin) -> Text | None:
    """None for a blank. A list of passages is one text."""
    if value is None or value != value:
        return None
    if isinstance(value, list | tuple) and all(isinstance(item, str) for item in value):
        value = "\n\n".join(value)
    return text_of(value, field, part, origin) or None


def outputs_in(outputs: Any, field: str, origin: Origin) -> list[Text]:
    """A list of outputs, or an object that has each under its model's name."""
    outputs = unpacked(outputs)
    if isinstance(outputs, Mapping):
        named = [(f"{field}.{model}", output) for model, output in outputs.items()]
    elif isinstance(outputs, list | tuple):
        named = [(f"{field}.{place}", output) for place, output in enumerate(outputs)]
    else:
        raise RowError(f"{field} must be a list of texts. For one, use --field output={field}.")
    if not named:
        raise RowError(f"{field} is empty. It must be a list of texts.")
    check_count(len(named), MOST_OUTPUTS, f"outputs in {field}")
    for _, output in named:
        if isinstance(output, Mapping | list) and not is_chat(reply_in(output)):
            advice = suggest_field("outputs", [(field, outputs)])
            raise RowError(f"{field} must hold texts. {advice}")
    return [text_of(output, name, "output", origin) for name, output in named]


def texts_of(row: Row, layout: Layout, origin: Origin) -> tuple[Text, tuple[Text, ...]]:
    """The input and the outputs. Either is empty if it is optional and the row lacks it."""
    if layout.plain:
        for text in (texts := layout.plain(row)):
            if type(text) is not str or not text or text.isspace():
                break
            if origin.cells and _CHAT_IN_A_CELL.match(text):
                break
            if not text.isascii() and scrub(text) != text:
                break
        else:  # Most rows have nothing to convert or to refuse.
            return texts[0], texts[1:]
    outputs, asked = _outputs(row, layout, origin), _input(row, layout, origin)
    if asked is None:
        outputs = list(map(_transcript, outputs))
    asked, outputs = _split_turns(asked, outputs)
    if asked is None and "input" not in layout.optional:
        raise MissingPart("input", row, layout)
    if not outputs and "output" not in layout.optional:
        if isinstance(asked, tuple) and any(map(_uses_tools, asked)):
            name = layout.name("input")
            raise RowError(
                f"{name} ends with the user's turn, and no field holds an output. To judge what "
                f"came before, use {flag('input', name + '[:-1]')}."
            )
        raise MissingPart("output", row, layout)
    if isinstance(asked, str) and is_blank(asked) and not origin.with_images:
        raise RowError(f"{layout.name('input')} is empty.")
    if len(outputs) > 1 and not any(outputs):
        both = "output_1 and output_2 are both" if len(outputs) == 2 else "The outputs are all"
        raise RowError(f"{both} empty.")
    return asked or "", tuple(outputs)


def _outputs(row: Row, layout: Layout, origin: Origin) -> list[Text]:
    outputs: list[Text] = []
    if "outputs" in layout.parts:
        fields = layout.fields(row, "outputs")
        for name, value in fields:
            if isinstance(unpacked(value), Mapping) and "outputs" not in layout.named:
                advice = suggest_field("output", [(name, value)])
                raise RowError(
                    f"{name} is an object. {advice} If it has each model's output under its name, "
                    f"use {flag('outputs', name)}."
                )
            many = isinstance(value, list | tuple) and not is_chat(value)
            if many or len(fields) == 1:
                outputs += outputs_in(value, name, origin)
            else:
                outputs.append(text_of(value, name, "output", origin))
        check_count(len(outputs), MOST_OUTPUTS, f"outputs in {layout.name('outputs')}")
    for part in layout.sides:
        if part not in layout.parts:
            raise MissingPart(part, row, layout)
        *earlier, (name, value) = layout.fields(row, part)
        output = text_of(value, name, part, origin)
        for name, value in reversed(earlier):
            output = _join_outputs(optional_text(unpacked(value), name, part, origin), output)
        outputs.append(output)
    return outputs


def _join_outputs(first: Text | None, second: Text) -> Text:
    """Two fields as one output, such as the tool calls and then the answer."""
    if not first or (isinstance(first, str) and isinstance(second, str)):
        return _join_inputs(first, second) or ""
    turns = ([Message("assistant", t)] if isinstance(t, str) else t for t in (first, second))
    return tuple(message for turn in turns for message in turn)


def _input(row: Row, layout: Layout, origin: Origin) -> Text | None:
    if not (fields := layout.fields(row, "input")):
        return None
    if len(fields) == 1:
        return text_of(fields[0][1], fields[0][0], "input", origin)
    texts = (optional_text(value, name, "input", origin) for name, value in fields)
    return functools.reduce(_join_inputs, texts) or ""


def _join_inputs(first: Text | None, second: Text | None) -> Text | None:
    """Two fields as one input. A text in front of a conversation is its system message."""
    if not first or not second or first == second:
        return first or second
    if isinstance(first, str):
        if isinstance(second, str):
            return f"{first}\n\n{second}"
        return (Message("system", first), *second)
    return (*first, Message("user", second)) if isinstance(second, str) else first + second


def _transcript(text: Text) -> Text:
    """Chat messages, if the text is a dialogue as Anthropic's HH-RLHF data writes it."""
    if not (isinstance(text, str) and text.startswith("\n\nHuman: ")):
        return text
    parts = re.split(r"\n\n(Human|Assistant): ?", text)
    return tuple(map(Message, (ROLES[role.lower()] for role in parts[1::2]), parts[2::2]))


def _as_text_if_plain(messages: tuple[Message, ...], role: str) -> Text:
    plain = len(messages) == 1 and messages[0].role == role and not messages[0].parts
    return messages[0].content if plain else messages


def _uses_tools(message: Message) -> bool:
    parts = message.parts
    return bool(parts) and any(isinstance(part, ToolCall | ToolResult) for part in parts)


def _last_turn(chat: tuple[Message, ...]) -> int:
    """Where the last reply starts. The tool calls that led up to it are part of it."""
    start = len(chat)
    while start and chat[start - 1].role in ("assistant", "tool"):
        start -= 1
    return start if any(map(_uses_tools, chat[start:])) else len(chat) - 1


def _is_answered(chat: Text | None) -> bool:
    return isinstance(chat, tuple) and (chat[-1].role == "assistant" or _uses_tools(chat[-1]))


def _split_turns(asked: Text | None, outputs: list[Text]) -> tuple[Text | None, list[Text]]:
    """Move the turns that all outputs begin with into the input, so that each is shown once."""
    if isinstance(asked, tuple) and _is_answered(asked):
        chat = asked
        # A log often repeats the last message of its conversation as the output.
        repeated = len(outputs) == 1 and asked[-1].role == "assistant"
        if not outputs or (repeated and outputs[0] in (final(asked), asked[-1:])):
            asked, outputs = None, [chat]
    chats = [output for output in outputs if isinstance(output, tuple)]
    if not all(map(_is_answered, chats)):
        raise RowError("An output that is a conversation must end with the assistant's turn.")
    if chats and len(chats) == len(outputs):
        shared, most = 0, min(map(_last_turn, chats))
        while shared < most and all(chat[shared] == chats[0][shared] for chat in chats):
            shared += 1
        opening = chats[0][:shared]
        before = (Message("user", asked),) if isinstance(asked, str) else asked or ()
        if opening:
            asked = opening if set(before) <= set(opening) else before + opening
        outputs = [_as_text_if_plain(chat[shared:], "assistant") for chat in chats]
    return _as_text_if_plain(asked, "user") if isinstance(asked, tuple) else asked, outputs
