"""Finds the conversation that a text holds as JSON, as Langfuse, verifiers and CSV files store it.

Any other JSON stays the text that it is, since it may be a model's answer. So only the shapes that
a log has, and an answer hardly ever, are decoded.
"""

import re
from collections.abc import Mapping
from typing import Any

from .content import is_part
from .messages import ROLES, is_message, reply_in, role_of
from .values import as_text, unpacked

_OPENING = re.compile(r"""data:|\s*+["\\]*+(?:\[[\s"'\\nr]*+)?\{""")
_TELLING_KEY = re.compile(r"""["'](?:role|from|speaker|type|parts)\\*+["']""")
_LOGGED_CALLS = ("function", "function_call", "tool_use", "tool_call", "tool-call")
_LOGGED_PARTS = ("thinking", "redacted_thinking", "input_text", "output_text", "image_url")


def may_be_encoded(text: str) -> bool:
    """A quick test that every conversation in JSON, and every data URL, passes."""
    opening = _OPENING.match(text)
    return bool(opening and (opening[0] == "data:" or _TELLING_KEY.search(text)))


def decoded_chat(value: Any, instruction: str = "") -> Any:
    """The messages, or the provider's response, in a text or a list of texts. Otherwise None.

    If the value is an output, `instruction` is what it answers.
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
        is_log = _is_logged_call(log) or (is_message(log) and not log.keys() & {"text", "speaker"})
        log = [log]
    else:
        is_log = isinstance(log, list) and _is_log(log)
    return value if is_log and not _is_other_chat(log, instruction) else None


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


def _is_other_chat(items: list[Any], instruction: str) -> bool:
    """Whether the user opens this chat and never gives the instruction. Then a model wrote it."""
    roles = [ROLES.get(str(role_of(item)).lower()) for item in items]
    if next((role for role in roles if role != "system"), None) != "user":
        return False
    return as_text([instruction])[2:-2] not in as_text(items)
