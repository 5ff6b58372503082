"""Hashes of what the judge read of a case, by which `compare` tells the cases that changed."""

import functools
from typing import Any

import msgspec

from ...records import StoredQuestion
from ...strategies.prompts.placeholders import PLACEHOLDER, key_of
from ...strategies.setup import OWN_CODE
from ..judgment import Judgment

_encode = msgspec.json.Encoder(enc_hook=repr, order="sorted").encode


@functools.lru_cache(1024)
def _placeholders(question: StoredQuestion, custom_prompt: bool) -> frozenset[str] | None:
    """None if the result does not hold its prompt, as one of an earlier release may not."""
    is_lost = question.id and question == question.abridged()
    if is_lost or (custom_prompt and not question.template):
        return None
    matches = PLACEHOLDER.finditer(f"{question.task}\n{question.template}\n{question.rubric}")
    return frozenset(key_of(name) for match in matches if (name := match[1] or match[3]))


def _fields_shown(judgment: Judgment) -> dict[str, Any]:
    """The user's fields that a template or rubric names. An unknown prompt may show any."""
    result = judgment.result
    if not result.meta or OWN_CODE in (result.judged_with or ()):
        return result.meta
    if (names := _placeholders(judgment.question, result.custom_prompt)) is None:
        return result.meta
    fields = result.meta.items() if names else ()
    return {name: one for name, one in fields if {key_of(name), key_of(f"meta.{name}")} & names}


def fingerprint(judgment: Judgment) -> tuple[int, int, int, bool]:
    """The `value`, `texts`, `turned` and `paid` of a `FINGERPRINT`.

    Without their texts, outputs are known to be the same only if they come from the same run.
    """
    result = judgment.result
    paid = result.usage.calls > 0 and not result.usage.cache_hits
    if not (outputs := judgment.outputs):
        return hash((result.run, result.lengths)) if result.run else 0, 0, 0, paid
    read, fields = judgment.outputs_as_read(), _fields_shown(judgment)
    more = _encode((result.tools, fields)) if result.tools or fields else None
    rest = result.input, result.reference, result.context, result.criteria, result.images, more
    lean = judgment.lean if len(read) == 2 else 0
    texts = hash((read, lean, rest))
    turned = hash((read[::-1], -lean, rest)) if len(read) == 2 else texts
    return hash(outputs), texts, turned, paid
