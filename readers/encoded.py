"""Finds the conversation that a text holds as JSON, as Langfuse, verifiers and CSV files store it.

Any other JSON stays the text that it is, since it may be a model's answer. So only the shapes that
a log has, and an answer hardly ever, are decoded.
"""

import re
from collections.abc import Mapping
from typing import Any

from ..records import Text
from .content import is_part
from .messages import ROLES, is_message, reply_in, role_of
from .values import as_text, unpacked

FIRST_CHARACTERS = frozenset('d[{"\\ \t\r\n')
"""A text that starts with any other is neither JSON nor a data URL."""
_OPENING = re.compile(r"""data:|\s*+["\\]*+(?:\[[\s"'\\nr]*+)?\{""")
_TELLING_KEY = re.compile(r"""["'](?:role|from|speaker|type|parts)\\*+["']""")
_EVERYDAY_KEYS = {"text", "value", "prompt", "speaker"}  # As in {"type": "ai", "value": 0.9}.
_LOGGED_CALLS = ("function", "function_call", "tool_use", "tool_call", "tool-call")
_LOGGED_PARTS = ("thinking", "redacted_thinking", "input_text", "output_text", "image_url")


def may_be_encoded(text: str) -> bool:
    """A quick test that every conversation in JSON, and every data URL, passes."""
    opening = text[:1] in FIRST_CHARACTERS and _OPENING.match(text)
    return bool(opening and (opening[0] == "data:" or _TELLING_KEY.search(text)))


def decoded_chat(value: Any, instruction: Text = "") -> Any:
    """The messages, or the provider's response, in a text or a list of texts. Otherwise None.

    If the value is an output or a reference, `instruction` is what it answers.
    """
    if isinstance(value, str):
        value = unpacked(value) if may_be_encoded(value) else None
    elif not (isinstance(value, list | tuple) and value and isinstance(value[0], str)):
        return None
    if isinstance(value, list | tuple):
        value = [unpacked(item) for item in value]
    held = value.get("messages") if isinstance(value, Mapping) else None
    log = unpacked(held) or reply_in(value)
    if isinstance(log, Mapping):
        is_log = _is_logged_call(log) or (is_message(log) and not log.keys() & _EVERYDAY_KEYS)
        log = [log]
    else:
        is_log = isinstance(log, list) and _is_log(log)
    return value if is_log and not (instruction and _is_an_answer(log, instruction)) else None


def _is_log(items: list[Any]) -> bool:
    if not all(isinstance(item, Mapping) and (is_part(item) or role_of(item)) for item in items):
        return False
    return any(
        is_message(item) or _is_logged_call(item) or item.get("type") in _LOGGED_PARTS
        for item in items
    )


def _is_logged_call(part: Mapping[Any, Any]) -> bool:
    """A call counts only with an id, since a model that writes one as text makes none up."""
    has_id = bool(part.keys() & {"id", "call_id", "toolCallId"})
    return has_id and part.get("type") in _LOGGED_CALLS and is_part(part)


def _is_an_answer(items: list[Any], instruction: Text) -> bool:
    """Whether a model wrote this chat when asked for one, so that it is no log of the reply.

    A log has a turn of the assistant. If the user speaks first, or it names speakers as a script
    does, it also has the instruction.
    """
    if not isinstance(instruction, str):
        asked = (said.content for said in reversed(instruction) if said.role == "user")
        instruction = next(filter(None, asked), "")
    roles = [ROLES.get(str(role_of(item)).strip().lower()) for item in items]
    if {*roles} <= {"system", "user", "tool"}:
        return True
    opener = next(role for role in roles if role != "system")
    if opener != "user" and not any("speaker" in item for item in items):
        return False
    return as_text([instruction.strip()])[2:-2] not in as_text(items)
