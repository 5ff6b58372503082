"""Fixed-width intervals: sample until the interval is narrow enough, and then read it once.

This is Chow and Robbins's rule. The time of stopping follows the spread of the values, and not
which side of some line their mean is on, so it needs about the sample that a textbook would plan.
Values are shares of their scale, from 0 to 1, and NaN is a failed case.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr, ndtri

from .intervals import Array, Interval, Z, mean

ALLOWANCE = 1.05
"""A sample that shows too little spread stops too soon, so intervals are this much wider.

It costs a tenth more cases. benchmarks/width.py tests it.
"""


def _margin(shares: Array, side: int, z: float) -> float:
    """How far the interval reaches below the mean (`side` -1) or above it (1).

    This is Wilson's interval, extended from yes or no to any score: the variance is that which
    the values would have if their mean were at the end of the interval. Their skew says how it
    changes on the way. One unseen case at the end of the scale counts in that skew, so a run of
    equal answers is not taken for certainty.
    """
    count, centre = len(shares), float(shares.mean())
    reach, gaps = 1 - centre if side > 0 else centre, side * (shares - centre)
    if reach < 1e-12:
        return 0.0
    squares = gaps * gaps
    spread = float(squares.sum())
    slope = (float((squares * gaps).sum()) + reach**3) / (spread + reach**2)
    variance = spread / max(count - 1, 1)
    # The margin m solves count * m² = z² * (variance + slope * m - m²).
    size, pull = count + z**2, z**2 * slope / 2
    return min((pull + math.sqrt(pull**2 + size * z**2 * variance)) / size, reach)


def _clustered_margin(shares: Array, clusters: Array, scale: Interval, side: int) -> float:
    """That of a report's usual 95% interval, which depends on the scale."""
    low, high = scale
    row = mean("mean", low + shares * (high - low), clusters, scale=scale, bounds=False)
    if "mean_ci" not in row:
        return 0.0
    return float(abs(row["mean_ci"][side > 0] - row["mean"]) / ((high - low) or 1))


def _quantile(shares: Array, risk: float) -> float:
    """The normal quantile for both ends, by Imbens and Manski's rule.

    Failures set the ends apart. The truth can be near only one of them, so the further apart they
    are, the more of the risk each may take.
    """
    both_sides, failed = float(ndtri(1 - risk / 2)), np.isnan(shares)
    if not failed.any():
        return both_sides
    deviation = max(np.where(failed, worst, shares).std() for worst in (0, 1))
    apart = failed.sum() / math.sqrt(len(shares)) / max(deviation, 1e-9)
    return float(brentq(lambda z: ndtr(-z) + ndtr(-z - apart) - risk, -1, both_sides + 1))


class Sample(NamedTuple):
    """Cases that were drawn at random. Without `clusters`, they count as independent."""

    shares: Array
    clusters: Array | None = None
    scale: Interval = (0, 1)

    def interval(self, risk: float = 0.05) -> Interval:
        """A failed case counts as the worst for each end."""
        z, clusters = ALLOWANCE * _quantile(self.shares, risk), self.clusters
        repeats = clusters is not None and len(np.unique(clusters)) < len(clusters)
        ends = []
        for side, worst in (-1, 0), (1, 1):
            shares = np.where(np.isnan(self.shares), worst, self.shares)
            margin = _margin(shares, side, z)
            if repeats and clusters is not None:
                margin = max(margin, _clustered_margin(shares, clusters, self.scale, side) * z / Z)
            ends.append(float(shares.mean()) + side * margin)
        return max(ends[0], 0.0), min(ends[1], 1.0)

    def width(self, risk: float) -> float:
        """In the points of the scale."""
        low, high = self.interval(risk)
        return (high - low) * (self.scale[1] - self.scale[0])

    def independent(self) -> "Sample":
        """The sample as one of its own file, whose instructions are given."""
        return self._replace(clusters=None)

    def scored(self) -> "Sample":
        """The cases that did not fail, as independent ones."""
        return Sample(self.shares[~np.isnan(self.shares)], None, self.scale)

    def lasting_widths(self, risk: float) -> tuple[float, float]:
        """The parts of the width that no number of cases removes: by failures, and by clusters."""
        failures = float(np.isnan(self.shares).mean()) * (self.scale[1] - self.scale[0])
        whole, independent = self.width(risk) - failures, self.independent().width(risk) - failures
        return failures, math.sqrt(max(whole**2 - independent**2, 0))

    def width_with(self, times: float, risk: float) -> float:
        """What the width would be with so many times the cases, from the same file."""
        failures, clusters = self.lasting_widths(risk)
        shrinking = (self.independent().width(risk) - failures) / math.sqrt(times)
        return failures + math.hypot(clusters, shrinking)
