"""Whether a judge may have gone by position or length, and the figure without that.

A control costs precision, so it counts only where there is reason for it. Otherwise an honest judge
would be silenced whenever the better model happened to write a little more.
"""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from ..conclusion import CONFOUNDED, Bias, Control, Estimate, Numbers
from ..stats.covariates import (
    Adjusted,
    adjusted_mean,
    best_shape,
    length_shapes,
    log_ratio,
    overlaps,
    trend,
    z_score,
)
from ..stats.intervals import Array
from ..stats.length_control import MIN_PAIRS

FOLLOWS = 1.9
"""The z-score from which the judge is taken to follow length. An honest one reaches it in 3%."""

UNEVEN = 3.5
"""The z-score from which the positions were not dealt out evenly or at random."""

WORDIER = math.log(1.2)
"""A side that is nearly always the longer, by this `wordiness`, is presumed to gain by it."""

SHORT = 200
"""Characters added to each length, so that one word against three does not count as wordy."""


def wordiness(first: Numbers, second: Numbers) -> Numbers:
    return np.log((second + float(SHORT)) / (first + float(SHORT)))


class Contrasts(NamedTuple):
    """How far the second side led in each scored case, with the sides' lengths and its `lean`.

    The judge saw the outputs `together`, gave each a `score` alone, or gave each a `grade` such as
    pass or correct, which is about facts and not about taste.
    """

    values: Array
    clusters: Array
    first_lengths: Array
    second_lengths: Array
    lean: Array
    judged: Literal["together", "score", "grade"] = "together"
    follows: float | None = None
    """The z-score of the judge's liking for length, where other cases show it better than these."""

    def length_trend(self) -> float:
        if self.follows is not None:
            return self.follows
        ratio = log_ratio(self.first_lengths, self.second_lengths)
        return trend(self.values, ratio, self.clusters)


def _estimate(found: Adjusted) -> Estimate:
    return Estimate(found.value, *found.interval) if found.interval else CONFOUNDED


def _position(cases: Contrasts) -> Control | None:
    """Position cancels out where both orders were judged, or the order was drawn at random."""
    lean = cases.lean.astype(float)
    if not lean.any() or abs(z_score(lean, np.arange(len(lean)))) < UNEVEN:
        return None
    if not overlaps(lean):
        return Control(CONFOUNDED, presumed=True)
    return Control(_estimate(adjusted_mean(cases.values, lean, cases.clusters)))


def _presumed(cases: Contrasts, ratio: Array) -> Control | None:
    """Where lengths do not overlap, a judge may go by length without the results showing it.

    One that compares outputs could be picking the longer. One that scores them alone can follow
    length only gradually, so a line shows how much that could come to.
    """
    wordier = float(wordiness(cases.first_lengths, cases.second_lengths).mean())
    if overlaps(ratio) or abs(wordier) < WORDIER or cases.judged == "grade":
        return None
    estimate = CONFOUNDED
    if cases.judged == "score" and np.ptp(ratio) and np.ptp(cases.values):
        estimate = _estimate(adjusted_mean(cases.values, ratio, cases.clusters))
    return Control(estimate, wordier > 0, wordier < 0, presumed=True)


def _length(cases: Contrasts, fitted: Callable[[], Estimate]) -> Control | None:
    ratio = log_ratio(cases.first_lengths, cases.second_lengths)
    if len(ratio) < MIN_PAIRS or abs(z_score(ratio, cases.clusters)) < 1:
        return None
    slope, presumed = cases.length_trend(), _presumed(cases, ratio)
    if abs(slope) < FOLLOWS or (presumed and slope < 0):
        return presumed
    inflates = bool(slope * ratio.mean() > 0)
    return Control(fitted() if overlaps(ratio) else CONFOUNDED, inflates, not inflates)


def controls(cases: Contrasts, at_equal_length: Estimate | None = None) -> dict[Bias, Control]:
    """Those that count. Pairs have a figure `at_equal_length`, and anything else gets a line."""

    def fitted() -> Estimate:
        if at_equal_length:
            return at_equal_length
        shapes = length_shapes(cases.first_lengths, cases.second_lengths)
        fits = [adjusted_mean(cases.values, shape, cases.clusters) for shape in shapes]
        return _estimate(best_shape(fits))

    found: dict[Bias, Control | None] = {
        "position": _position(cases),
        "length": _length(cases, fitted),
    }
    return {name: control for name, control in found.items() if control}
