"""What was asked, for results that do not say: those of earlier releases, and other tools'."""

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
