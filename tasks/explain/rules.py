"""What counts as a failure where the user has not said, for each kind of answer."""

from typing import NamedTuple

from ...analysis.judgment import Answer, Judgment
from ...common.scores import compare_scores
from ...strategies.kinds.categories import PassFail
from ...strategies.kinds.claims import Supported
from ...strategies.kinds.rubric import Rubric


class Ruling(NamedTuple):
    """`rule` completes the sentence "A failure is ..."."""

    failed: bool
    rule: str


def falls_short(answer: Answer) -> bool:
    """Whether a criterion lost points, a claim is unsupported, or a score is below the middle."""
    if answer.score is None or not answer.scale:
        return False
    if line := answer.rubric_line:
        return line.points * (answer.score - 0.5) < 0
    low, high = answer.scale
    enough = high if isinstance(answer.kind, Supported) else (low + high) / 2
    return bool(compare_scores(answer.score, enough) < 0)


def authors(judgment: Judgment) -> tuple[str, ...]:
    """The model of each output, or nothing if their names do not tell the outputs apart."""
    return judgment.models if len(set(judgment.models)) > 1 else ()


def usual_ruling(judgment: Judgment, place: int) -> Ruling | None:
    """On the output at `place`. None if nothing says which answers are the bad ones."""
    kind, best = judgment.kind, judgment.best
    if kind.shows > 1:
        lost = bool(best) and place + 1 not in best
        if models := authors(judgment):
            return Ruling(lost, f"a case that {models[place]} lost")
        if kind.shows == 2:
            return Ruling(lost, "a pair that output 2 lost")
        return Ruling(lost, "the output that was ranked last in its case")
    if parts := [part for part in judgment.parts() if part.scale]:
        failed = any(map(falls_short, parts))
        if isinstance(kind, Rubric):
            return Ruling(failed, "an output that loses points on any criterion")
        return Ruling(
            failed, "an answer below the middle of any question's scale, or an unsupported claim"
        )
    if not judgment.scale:
        return None
    if isinstance(kind, PassFail):
        return Ruling(falls_short(judgment), "a fail, or a score below 0.5")
    number = "a category with a value" if kind.categories else "a score"
    middle = sum(judgment.scale) / 2
    return Ruling(falls_short(judgment), f"{number} below {middle:g}, the middle of the scale")
