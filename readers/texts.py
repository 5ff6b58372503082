"""The input and the outputs of a row, as text or chat messages, wherever its layout has them."""

import functools
import math
import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from ..records import Message, Text, scrub
from ..strategies.choosing import MOST_OUTPUTS
from .advice import MissingPart, flag, suggest_field
from .bookkeeping import Keys
from .canonical import canonical
from .encoded import FIRST_CHARACTERS, decoded_chat, may_be_encoded
from .fields import PAIR, Layout
from .images import Origin, image_of, is_data_url
from .limits import RowError, check_count
from .messages import ROLES, is_chat, messages_of, plain_messages, reply_in
from .turns import as_text_if_plain, split_turns
from .values import Row, as_text, is_blank, unpacked


def text_of(value: Any, field: str, part: str, origin: Origin) -> Text:
    """Text or chat messages. A number, true or false is the text that it prints as."""
    if isinstance(value, str) and not may_be_encoded(value):
        return scrub(value)  # type: ignore[no-any-return]
    if plain := plain_messages(value):
        return plain
    speaker = "user" if part == "input" else "assistant"
    if isinstance(value, str) and is_data_url(value):
        try:
            return (Message(speaker, "", (image_of(value, origin),)),)
        except RowError as error:
            raise RowError(f"{field}: {error}") from None
    if (decoded := decoded_chat(value, origin.instruction)) is not None:
        value = decoded
    if isinstance(value, Mapping) and Keys(value, origin.ignored).rest().keys() == {"messages"}:
        value = unpacked(value["messages"])  # As LangGraph's state and Langfuse's traces hold them.
    if isinstance(value, str):
        return scrub(value)  # type: ignore[no-any-return]
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        state = "missing or null" if value is None else value
        raise RowError(f"{field} is {state}. It must be text.")
    if isinstance(value, int | float):
        return as_text(value) if isinstance(value, bool) else str(canonical(value))
    if isinstance(value, Decimal):
        return as_text(value)
    said = reply_in(value)
    if not is_chat(said):
        advice = suggest_field(part, [(field, value)])
        if part in PAIR and isinstance(value, list):
            advice += " To judge all the items of two lists, use --field outputs=NAME+NAME."
        raise RowError(f"{field} must be text or chat messages. {advice}")
    items = said if isinstance(said, list | tuple) else [said]
    messages = tuple(messages_of(items, field, speaker, origin))
    return messages if _has_roles(items) else as_text_if_plain(messages, speaker)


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
            if text[0] in FIRST_CHARACTERS and may_be_encoded(text):
                break
            if not text.isascii() and scrub(text) != text:
                break
        else:  # Most rows have nothing to convert or to refuse.
            return texts[0], texts[1:]
    inputs = _inputs(row, layout, origin)
    asked = (functools.reduce(_join_inputs, inputs) or "") if inputs else None
    outputs = []
    if layout.sides or "outputs" in layout.parts:
        answering = origin._replace(instruction=inputs[-1] or asked) if asked else origin
        outputs = _outputs(row, layout, answering)
    if asked is None:
        outputs = list(map(_transcript, outputs))
    unanswered = "output" in layout.optional  # A candidate will reply to the user's last turn.
    asked, outputs = split_turns(asked, outputs, origin.trajectories, unanswered)
    if asked is None and "input" not in layout.optional:
        raise MissingPart("input", row, layout)
    if not outputs and not unanswered:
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
            output = _join_outputs(optional_text(_calls(value), name, part, origin), output)
        outputs.append(output)
    return outputs


def _calls(value: Any) -> Any:
    """A field in front of the output often has its tool calls, each of which may be JSON text."""
    value = unpacked(value)
    items = list(map(unpacked, value)) if isinstance(value, list | tuple) else None
    return items if is_chat(items) else value


def _join_outputs(first: Text | None, second: Text) -> Text:
    """Two fields as one output, such as the tool calls and then the answer."""
    if not first or (isinstance(first, str) and isinstance(second, str)):
        return _join_inputs(first, second) or ""
    turns = ([Message("assistant", t)] if isinstance(t, str) else t for t in (first, second))
    return tuple(message for turn in turns for message in turn)


def _inputs(row: Row, layout: Layout, origin: Origin) -> list[Text | None]:
    """One for each field of the input. Of several, some may be blank."""
    fields = layout.fields(row, "input")
    read = text_of if len(fields) == 1 else optional_text
    return [read(value, name, "input", origin) for name, value in fields]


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
