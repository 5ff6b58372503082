"""From a result to a mark for each of its completions: a reward, or the reason for none."""

import math
from collections.abc import Sequence
from statistics import fmean

from msgspec import Struct
from msgspec.structs import replace

from ..analysis.judgment import Judgment
from ..common.scores import with_exact_ties
from ..config.judging import JudgeOptions
from ..records import Problem, Result, StoredQuestion, UsageError, Vote
from ..strategies.choosing import QuestionChooser
from ..strategies.kinds.categories import Categories
from ..strategies.kinds.claims import Supported
from ..strategies.kinds.unscaled import Unscaled
from .faults import Cause, Fault, faults_in

NEUTRAL = 0.5
UNSCORED = Problem("unscored", "The judge's answer has no score.")


class Mark(Struct):
    """How one completion fared: its `reward`, or the `problem` and its `cause`.

    It is `unscaled` if its judge's rewards are raw scores, and do not run from 0 to 1.
    """

    reward: float | None = None
    cause: Cause | None = None
    problem: Problem | None = None
    unscaled: bool = False


def failed(fault: Fault) -> Mark:
    return Mark(None, fault.cause, fault.problem)


def check_scored(judging: JudgeOptions) -> None:
    """Refuse, before any call, questions that the judge could answer without giving a score."""
    chooser = QuestionChooser(judging)
    if all(
        isinstance(kind := question.kind, Categories)
        and any(category.value is None for category in kind.members)
        for question in chooser.questionnaire or [chooser.single]
    ):
        raise UsageError(
            "Categories give a reward only if they have values. Give each one a value, in the file "
            "for categories."
        )


def mark_of(result: Result) -> Mark:
    """For a completion that was judged alone."""
    judgment = Judgment.of(result)
    return replace(_mark(judgment), unscaled=isinstance(judgment.kind, Unscaled))


def _mark(judgment: Judgment) -> Mark:
    result = judgment.result
    if faults := faults_in(result, 1):
        return failed(faults[0])
    if _counts_claims(judgment.question):
        return Mark(_with_claims(judgment.question, result.votes))
    reward = judgment.reward()
    return Mark(None, "completion", UNSCORED) if reward is None else Mark(reward)


def scores_in(result: Result, count: int) -> list[float | None]:
    """The score of each of `count` completions that were compared, as the outputs of one case."""
    judgment = Judgment.of(result)
    scores = list(judgment.output_scores or [None] * count)
    rated_by = judgment.question.parts
    if rated_by and _counts_claims(rated_by[0]):
        for rating in judgment.ratings or result.votes:
            score = None if rating.error else _with_claims(rated_by[0], rating.members)
            scores[rating.order[0] - 1] = score
        if count == 2:  # A pair's scores say only who won.
            return list(spread(scores))
    return scores


def spread(scores: Sequence[float | None]) -> list[float | None]:
    """The scores from 0 for the lowest to 1 for the highest."""
    scores = with_exact_ties(scores)
    known = [score for score in scores if score is not None]
    low, high = min(known, default=0), max(known, default=0)
    scaled = {score: (score - low) / (high - low) if high > low else NEUTRAL for score in known}
    return [None if score is None else scaled[score] for score in scores]


def _counts_claims(question: StoredQuestion) -> bool:
    return any(part.kind == Supported.name for part in question.parts)


def _with_claims(questionnaire: StoredQuestion, answers: Sequence[Vote]) -> float:
    """The questionnaire's score from 0 to 1, where an output with no claim has none supported.

    A result leaves that question out of its score, which a policy would learn by saying nothing.
    """
    earned, possible = [], 0.0
    for part, vote in zip(questionnaire.parts, answers, strict=True):
        if part.scale:
            low, high = part.scale
            score = _supported(vote) if part.kind == Supported.name else vote.score
            earned.append(0 if score is None else part.weight * (score - low) / (high - low))
            possible += max(part.weight, 0)
    return min(1.0, max(0.0, math.fsum(earned) / possible))


def _supported(vote: Vote) -> float:
    """The share of claims, in which each juror or sample counts, also one that found none."""
    if vote.members and all(member.criterion == vote.criterion for member in vote.members):
        return fmean(map(_supported, vote.members))
    return vote.score or 0.0
