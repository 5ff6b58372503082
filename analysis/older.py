"""What was asked or rewarded, for results that do not say: earlier releases' and other tools'."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from ..records import Result, StoredQuestion
from ..strategies.kinds.base import Ends

_BEST, _RUBRIC, _UNASKED = map(StoredQuestion, ("best", "rubric", "unasked"))


def inferred_question(result: Result, outputs: int) -> StoredQuestion:
    """Other tools' recorded results hold no outputs, so their answers tell how many there were."""
    if outputs > 1:
        return _BEST
    if not outputs:
        shown_two = any(len(vote.order) == 2 for vote in result.votes)
        if result.winner or result.baseline or shown_two:
            return _BEST
    if result.categories:
        return StoredQuestion("categories", result.scale, result.categories)
    if result.criteria and (result.scores or result.status != "ok"):
        return _RUBRIC
    if result.scores or result.categories_of:
        return StoredQuestion("questionnaire", result.scale)
    if outputs or result.status == "ok" or result.votes:
        return _scored(result.scale)
    return _UNASKED


def inferred_parts(result: Result) -> list[StoredQuestion]:
    """The questions of a questionnaire. This also serves where a file has lost their wording."""
    scores, scales, categories = (
        result.scores or {},
        result.scales or {},
        result.categories_of or {},
    )
    parts = []
    for name in {**scores, **categories}:
        scale = scales.get(name, result.scale) if name in scores else None
        if name in categories:
            parts.append(StoredQuestion("categories", scale, categories[name], name))
        elif name == "faithfulness" and scale == (0, 1):
            parts.append(StoredQuestion("claims", scale, criterion=name))
        else:
            parts.append(_scored(scale, name))
    return parts


def _scored(scale: Ends | None, criterion: str | None = None) -> StoredQuestion:
    return StoredQuestion("pass_fail" if scale == (0, 1) else "scale", scale, criterion=criterion)


def noted_rewards(result: Result) -> Sequence[float | None]:
    """What may be rewards in `meta`, where earlier releases' training logs had them.

    Such a result has a numbered `step`, and for each output a number, or None if the step was
    stopped. It never has what only a run over files leaves.
    """
    meta = result.meta
    if result.index is not None or type(meta.get("step")) not in (int, float):
        return ()
    if result.question or result.planned or result.source:
        return ()
    given = meta.get("rewards") if len(result.lengths) > 1 else [meta.get("reward", "")]
    if not isinstance(given, list) or len(given) != len(result.lengths):
        return ()
    return given if all(one is None or type(one) in (int, float) for one in given) else ()


def possible_options(result: Result, question: StoredQuestion) -> Iterator[dict[str, Any]]:
    """Each way to set the options that have only a few values, starting with none given.

    A result that does not record its options has their hash, which tells which way it was.
    """
    scales = ["pass/fail", "pass-fail", "/".join(question.categories)]
    if ends := result.scale or question.scale:
        scales.append("{:g}-{:g}".format(*ends))
    values: dict[str, list[Any]] = {
        "samples": list(range(1, 21)) if "samples" in result.strategy.split("+") else [],
        "temperature": [0.0, 1.0],
        "preset": ["stories", "rag", "agent"] if result.scores else [],
        "turns": ["last", "all"],
        "choices": ["two", "ties", "five"],
        "orders": ["both", "first", "random"],
        "scale": list(filter(None, scales)),
    }
    values |= {name: [True] for name in ("no_follow_up", "structured", "keep_thinking", "logprobs")}
    for chosen in itertools.product(*([None, *each] for each in values.values())):
        yield {name: one for name, one in zip(values, chosen, strict=True) if one is not None}
