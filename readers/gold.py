"""Keeps a gold answer from being judged, and the right verdict from being shown to the judge.

A field's name raises the doubt, and its values often settle it.
"""

import re
from collections.abc import Sequence
from typing import Any

from ..common.thinking import split_thinking
from ..records import Text, UsageError, final
from .advice import content_kind, flag, output_flag
from .fields import Layout
from .names import may_be_a_tag
from .values import Row, as_text, is_blank, simple

TELLING_ROWS = 10  # So many references that are all A or B are hardly the answers to questions.
_TAG = re.compile(
    r"[\d.:TZ +-]+|[A-Z][A-Z\d_-]+|"
    r"(?i:yes|no|true|false|pass|fail|(in)?correct|(un)?safe|good|bad|refusal|tie)"
)
_SIDES = ("1", "2", "a", "b")
_PAIR_VERDICTS = (
    "tie", "tiebothbad", "ab", "ba",
    *(name + side for name in ("", "model", "output", "response") for side in _SIDES),
)  # fmt: skip


def real_rivals(rows: Sequence[Row], layout: Layout) -> list[Any]:
    """The layout's rivals, without those that hold only tags where the outputs are sentences."""
    judged = "output" if "output" in layout.parts else "input"
    sentences = sum(bool(content_kind(layout.fields(row, judged)[-1][1])) for row in rows)
    if 2 * sentences <= len(rows) or simple(layout.name(judged)) == "answer":
        return layout.rivals
    return [
        rival
        for rival in layout.rivals
        if not (may_be_a_tag(rival) and _are_tags([row[rival] for row in rows]))
    ]


def _are_tags(values: Sequence[Any]) -> bool:
    """Numbers, dates, constants and verdicts, or a few short texts that come again and again."""
    texts = [as_text(value) for value in values if not is_blank(value)]
    if any(map(content_kind, values)) or not texts:
        return False
    repeated = len(texts) >= TELLING_ROWS and 3 * len(set(texts)) <= len(texts)
    words = all(len(text) > 1 for text in texts)  # Letters answer multiple-choice questions.
    return (repeated and words) or all(map(_TAG.fullmatch, texts))


def check_output_is_the_models(row: Row, layout: Layout, output: Text) -> None:
    """Stop where a gold answer may be about to be judged in place of the model's."""
    for rival in layout.rivals:
        value = row[rival]
        is_flag = isinstance(value, bool) and output not in ("true", "false")
        if is_flag or _comes_from(as_text(value), final(output), layout):
            continue
        if "output" in layout.parts:
            judged = layout.fields(row, "output")[-1][0]
            gold = "" if "reference" in layout.parts else f" {flag('reference', judged)}"
            both = f"Both {judged!r} and {rival!r}"
        else:
            chat = layout.name("input")
            judged, gold = "none", f" {flag('input', chat + '[:-1]')}"
            both = f"Both the last turn of {chat!r} and {rival!r}"
        raise UsageError(
            f"{both} could be the model's output. If the first is the gold answer, use "
            f"{output_flag(str(rival), value)}{gold}. To judge the first, use "
            f"{flag('output', judged)}."
        )


def _comes_from(other: str, output: str, layout: Layout) -> bool:
    """Whether a text is the output again, with its thinking or as a harness extracted it.

    Only a row that keeps its gold answer in a third field is taken to hold an extract.
    """
    other, output = (split_thinking(text, "likely").answer.strip() for text in (other, output))
    has_gold = "reference" in layout.parts or "answer" in map(simple, layout.meta)
    if other == output or not has_gold:
        return other == output
    return bool(other) and _spaced(other) in _spaced(output)


def _spaced(text: str) -> str:
    """Each word and sign between spaces, so that `4` is not found in `42`."""
    return " ".join(["", *re.findall(r"\w+|\S", text), ""])


def may_be_verdicts(rows: Sequence[Row], layout: Layout) -> set[str]:
    """The references, if the user did not name them and each could be the judge's right answer."""
    if "reference" in layout.named or "label" in layout.parts or "reference" not in layout.parts:
        return set()
    given = (layout.value(row, "reference") for row in rows)
    references = {simple(value) for value in given if not is_blank(value)}
    verdicts = _PAIR_VERDICTS if "output_1" in layout.parts else ("pass", "fail")
    return references if references.issubset(verdicts) else set()


def are_verdicts(rows: Sequence[Row], layout: Layout) -> bool:
    """Whether the references surely are verdicts. A lone `2` or `B` may answer the question."""
    references = may_be_verdicts(rows, layout)
    spelt_out = not references.issubset(_SIDES)
    return spelt_out or (len(references) > 1 and len(rows) >= TELLING_ROWS)
