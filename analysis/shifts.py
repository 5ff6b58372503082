"""How far a judge's answers on the same cases move, when one thing about them is changed."""

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..strategies.kinds.base import Ends
from ..strategies.kinds.categories import PassFail
from ..strategies.kinds.rubric import Rubric
from ..strategies.kinds.unscaled import Unscaled
from .conclusion import Conclusion, Estimate, Evidence, Sample, conclude, spread_evenly
from .judgment import Answer, Judgment
from .report.catalogue import declare, score
from .report.reasons import Terms
from .stats.intervals import Array, difference
from .stats.looks import widening
from .stats.rows import ReportRow

FEWEST_CASES = 5

HOPELESS = 0.3
"""Once this share of a sample has gone unscored, it is not worth enlarging."""

declare("score_on.", "score on {}", score, None)


class Readout(NamedTuple):
    """A number that can be read from an answer, and whose mean is the declared `figure`.

    `read` takes the place of an output too, from 0, and gives NaN if there is no answer. More is
    better if it is `ordered`. Without `ends`, the values that are seen stand in for the scale.
    """

    figure: str
    read: Callable[[Judgment, int], float]
    ends: Ends | None = (0, 1)
    ordered: bool = True


def _score(judgment: Judgment, place: int) -> float:
    found = judgment.output_scores[place] if judgment.ok else None
    return math.nan if found is None else found


def _part(criterion: str | None, judgment: Judgment) -> Answer:
    return next(one for one in judgment.parts() or [judgment] if one.criterion == criterion)


def _score_on(criterion: str, judgment: Judgment, place: int) -> float:
    found = _part(criterion, judgment).score
    return math.nan if found is None else found


def _is_in(category: str, criterion: str | None, judgment: Judgment, place: int) -> float:
    value = _part(criterion, judgment).value
    return math.nan if value is None else float(value == category)


def _of_answers(answers: Sequence[Answer]) -> list[Readout]:
    """For the answers to one question: their score or, if some have none, each category's share."""
    kind, criterion, scale = answers[0].kind, answers[0].criterion, answers[0].scale
    lacks_score = not scale or any(one.value and one.score is None for one in answers)
    if kind.categories and lacks_score:
        return [
            Readout(
                "shares." + ": ".join(filter(None, (criterion, name))),
                functools.partial(_is_in, name, criterion),
                ordered=False,
            )
            for name in kind.categories
        ]
    if criterion:
        return [Readout(f"score_on.{criterion}", functools.partial(_score_on, criterion), scale)]
    return [Readout("pass_rate" if isinstance(kind, PassFail) else "mean_score", _score, scale)]


def readouts(judgments: Sequence[Judgment]) -> list[Readout]:
    """What to read from these answers. Any figure of the whole comes first.

    Each question of a questionnaire has its own too, since the whole would dilute a move in one.
    """
    first = judgments[0]
    if first.kind.shows > 1:
        is_pair = first.kind.shows == 2
        return [Readout("win_rate", _score) if is_pair else Readout("mean_score", _score, None)]
    if isinstance(first.kind, Rubric) or not first.parts():
        return _of_answers(judgments)
    by_question = defaultdict(list)
    for part in (part for one in judgments for part in one.parts()):
        by_question[part.criterion].append(part)
    of_all = [answers for answers in by_question.values() if len(answers) == len(judgments)]
    parts = [readout for answers in of_all for readout in _of_answers(answers)]
    return _of_answers(judgments) + parts if first.scale or not parts else parts


def scale_of(readout: Readout, judgment: Judgment, *values: Array) -> Ends:
    """The readout's ends, or the range of its values. Points and shares span at least 0 to 1."""
    if readout.ends:
        return readout.ends
    seen = np.concatenate(values)
    seen = seen[~np.isnan(seen)]
    is_unscaled = isinstance(judgment.kind, Unscaled) or judgment.by_reward_models
    if not (is_unscaled and len(seen) and seen.min() < seen.max()):
        seen = np.append(seen, (0, 1))
    return float(seen.min()), float(seen.max())


class Shift(NamedTuple):
    """The values of one figure `before` and `after`, case by case, and the claim on their gap."""

    before: Array
    after: Array
    ends: Ends
    conclusion: Conclusion
    terms: Terms

    @property
    def estimate(self) -> Estimate:
        return self.conclusion.evidence.judge

    @property
    def scored(self) -> int:
        return int((~np.isnan(self.after - self.before)).sum())

    def fields(self, name: str) -> ReportRow:
        """As `--json` prints it, with the mean gap under this `name`."""
        found = self.estimate
        return {
            name: found.value,
            f"{name}_ci": [found.low, found.high],
            f"{name}_bounds": [found.value - found.fall, found.value + found.rise],
            "figure": self.terms.figure,
            "n": self.scored,
            "unscored": len(self.before) - self.scored,
        }


def _with_unscored(found: Estimate, before: Array, after: Array, ends: Ends) -> Estimate:
    """A case with no answer on either side has none that could have moved."""
    answered = ~(np.isnan(before) & np.isnan(after))
    before, after = before[answered], after[answered]
    if not (unscored := int(np.isnan(after - before).sum())):
        return found
    worst, best = (
        float((np.nan_to_num(after, nan=ours) - np.nan_to_num(before, nan=theirs)).mean())
        for ours, theirs in (ends, ends[::-1])
    )
    failed = [int(np.isnan(side).sum()) for side in (before, after)]
    evenly = spread_evenly(failed, [len(before) - count for count in failed])
    return found.within((worst, best), unscored)._replace(spread_evenly=evenly)


def shift(
    figure: str,
    values: Sequence[Array],
    ends: Ends,
    risk: float,
    *,
    even: float = 0,
    changed_judge: bool = False,
) -> Shift | None:
    """The mean of the second `values` less the first, or None if under two cases have both.

    The cases are a random sample of a file and the claim is about that file, so each counts by
    itself, also where they share an instruction.
    """
    before, after = values
    moves, width = after - before, ends[1] - ends[0]
    moves = moves[~np.isnan(moves)]
    if len(moves) < 2 or not (found := difference(moves, np.arange(len(moves)), width)):
        return None
    wide = Estimate(found.value, *found.interval).stretched(widening(len(moves), risk))
    estimate = Estimate(wide.value, max(wide.low, -width), min(wide.high, width))
    estimate = _with_unscored(estimate, before, after, ends)
    evidence = Evidence(estimate, even, changed_judge=changed_judge)
    sample = Sample(len(moves), width=width, failed=int(estimate.unscored))
    terms = Terms(figure, width=width, difference=True, of="the effect")
    return Shift(before, after, ends, conclude(evidence, sample), terms)
