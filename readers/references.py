"""A row's reference answer as the judge reads it, whatever kind of value the row holds."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from ..records import Text, scrub
from .canonical import canonical_text
from .content import is_part
from .encoded import may_be_encoded
from .images import Origin
from .messages import is_chat, is_message, reply_in, role_of
from .texts import text_of
from .values import builtin, is_blank, unpacked

ANY_OF = "Any one of these will do, unless the instruction asks for a list of them all:"
"""Files keep aliases of one answer in a list, but also an answer that is itself a list."""


def reference_of(value: Any, asked: Text, origin: Origin) -> Text | None:
    """None for a blank. A list holds alternatives, and an object that is no message is JSON."""
    if isinstance(value, str):
        return _in_text(value, asked, origin)
    value = builtin(value)
    if _is_flat_list(value):
        return _alternatives([canonical_text(item) for item in value if not is_blank(item)])
    if is_blank(value) or value == {}:
        return None
    if isinstance(value, dict | list) and not _is_said(value):
        return canonical_text(value)
    return text_of(value, "reference", "reference", origin) or None


def _in_text(text: str, asked: Text, origin: Origin) -> Text | None:
    """A cell that lists several texts holds alternatives. `[]` or `['a']` may be the answer."""
    listed = unpacked(text) if origin.cells else None
    if isinstance(listed, list) and listed[1:] and all(isinstance(one, str) for one in listed):
        return reference_of(listed, asked, origin)
    if may_be_encoded(text):
        return text_of(text, "reference", "reference", origin._replace(instruction=asked))
    return None if is_blank(text) else scrub(text)


def _is_flat_list(value: Any) -> bool:
    return isinstance(value, list) and all(
        item is None or isinstance(item, str | int | float | Decimal) for item in value
    )


def _is_said(value: Any) -> bool:
    """Whether this is chat messages or a provider's response. {"from": "Oslo"} is neither."""
    if not is_chat(said := reply_in(value)):
        return False
    first = said[0] if isinstance(said, list) else said
    if not isinstance(first, dict):
        return True
    if role_of(first) is None:
        return is_part(first) or isinstance(first["parts"], list)
    return is_message(first)


def _alternatives(answers: Sequence[str]) -> str | None:
    if len(answers) < 2:
        return answers[0] if answers else None
    if any("\n" in answer for answer in answers):  # Their own lines could pass for other answers.
        numbered = (f"Reference {number}:\n{answer}" for number, answer in enumerate(answers, 1))
        return "\n\n".join([ANY_OF, *numbered])
    return "\n- ".join([ANY_OF, *answers])
