"""How far a judge's answers on the same cases move, when one thing about them is changed."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..strategies.kinds.base import Ends
from ..strategies.kinds.categories import PassFail
from ..strategies.kinds.rubric import Rubric
from ..strategies.kinds.unscaled import Unscaled
from .conclusion import Conclusion, Estimate, Evidence, Sample, conclude, spread_evenly
from .judgment import Judgment
from .report.reasons import Terms
from .stats.intervals import Array, difference
from .stats.looks import widening
from .stats.rows import ReportRow

HOPELESS = 0.3
"""Once this share of a sample has gone unscored, it is not worth enlarging."""


class Reading(NamedTuple):
    """A number that can be read from an answer, and whose mean is the declared `figure`.

    `read` takes the place of an output too, from 0, and gives NaN if there is no answer. More is
    better if it is `ordered`. Without `ends`, the values that are seen stand in for the scale.
    """

    figure: str
    read: Callable[[Judgment, int], float]
    ends: Ends | None = (0, 1)
    ordered: bool = True


def _score(judgment: Judgment, place: int) -> float:
    score = judgment.output_scores[place] if judgment.ok else None
    return math.nan if score is None else score


def _is_in(category: str, criterion: str | None, judgment: Judgment, place: int) -> float:
    answers = (one for one in judgment.parts() or [judgment] if one.criterion == criterion)
    value = next((answer.value for answer in answers), None)
    return math.nan if value is None else float(value == category)


def readings(judgments: Sequence[Judgment]) -> list[Reading]:
    """What to read from answers to one question: a score or, if some have none, each share."""
    judgment = judgments[0]
    kind = judgment.kind
    if kind.shows == 2:
        return [Reading("win_rate", _score)]
    if isinstance(kind, PassFail):
        return [Reading("pass_rate", _score)]
    shares = [
        Reading(
            "shares." + ": ".join(filter(None, (answer.criterion, name))),
            functools.partial(_is_in, name, answer.criterion),
            ordered=False,
        )
        for answer in judgment.parts() or [judgment]
        for name in answer.kind.categories
    ]
    has_scores = judgment.scale or isinstance(kind, Rubric)
    if shares and (not has_scores or any(one.ok and one.score is None for one in judgments)):
        return shares
    return [Reading("mean_score", _score, judgment.scale if kind.shows == 1 else None)]


def scale_of(reading: Reading, judgment: Judgment, *values: Array) -> Ends:
    """The reading's ends, or the range of its values. Points and shares span at least 0 to 1."""
    if reading.ends:
        return reading.ends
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
        return len(self.before) - int(self.estimate.unscored)

    def fields(self, name: str) -> ReportRow:
        """As `--json` prints it, with the mean gap under this `name`."""
        found = self.estimate
        return {
            name: found.value,
            f"{name}_ci": [found.low, found.high],
            f"{name}_bounds": [found.value - found.fall, found.value + found.rise],
            "figure": self.terms.figure,
            "n": self.scored,
            "unscored": found.unscored,
        }


def _with_unscored(found: Estimate, before: Array, after: Array, ends: Ends) -> Estimate:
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
