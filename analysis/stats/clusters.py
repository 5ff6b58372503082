"""The sampling error of an estimate whose cases come in clusters, one for each instruction.

A case's *influence* is its first-order share of an estimate's error. Summed within each cluster and
squared, influences give the cluster-robust variance, so repeating a case adds no certainty.
"""

import functools
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

Array = NDArray[Any]
Interval = tuple[float, float]

UNSEEN = 2
"""How many extreme cases a sample with little spread is assumed to have missed."""

# These four say how far skew stretches an interval. benchmarks/coverage.py tests them.
HARMLESS_SKEW = 0.2
"""Towards a known end of the scale, Student's interval holds up to this skew: that of 25 events."""

BOUNDED_SKEW = 0.8
"""The share of any further skew that counts there."""

SHORT_SAMPLE = 80
"""Samples understate the skew of an open-ended tail. In one of this size it counts twice."""

MOST_SKEW = 0.7
"""A sample that is more skewed than this has caught an extreme case, and is wide already."""


def cluster_codes(clusters: Array) -> Array:
    """Number the clusters from zero. This takes half the memory of `np.unique`'s inverse."""
    order = np.argsort(clusters)
    ordered = clusters[order]
    new = np.concatenate([[False], ordered[1:] != ordered[:-1]])[: len(order)]
    codes = np.empty(len(order), np.int32)
    codes[order] = np.cumsum(new, dtype=np.int32)
    return codes


@functools.lru_cache(maxsize=1024)
def quantile(degrees: float) -> float:
    """Student's t for a 95% interval."""
    return float(stdtrit(degrees, 0.975))


def effective_count(sizes: Array) -> float:
    """Kish's count: how many equal clusters would be worth as much as clusters of these sizes."""
    return float(sizes.sum() ** 2 / (sizes**2).sum())


@dataclass(slots=True)
class Spread:
    """The variance of an estimate from `count` clusters, which are worth `effective` equal ones.

    `skew` is the estimate's skewness, less what chance would give a symmetric sample.
    `pooled` is what `pooled_variance` predicts, which rests on all of the clusters alike.
    """

    variance: float
    count: int
    effective: float
    skew: float = 0.0
    pooled: float = 0.0

    @property
    def degrees(self) -> float:
        """The degrees of freedom."""
        return max(self.effective - 1, 1)

    def plus(self, variance: float) -> "Spread":
        return replace(self, variance=self.variance + variance, pooled=self.pooled + variance)

    def _of_all(self, variance: float) -> float:
        """The standard error for a variance that rests on all clusters, and so needs a lower t."""
        return math.sqrt(variance) * quantile(self.count - 1) / quantile(self.degrees)

    def standard_error(self) -> float:
        """To be multiplied by Student's t at `degrees`."""
        return max(math.sqrt(self.variance), self._of_all(self.pooled))

    def floor(self, reach: float) -> float:
        """The least variance, where a case that the sample missed could lie `reach` away."""
        if not math.isfinite(reach):
            return 0.0
        return UNSEEN * reach**2 / (self.count * (self.count - 1))

    def tail_error(self, side: int, reach: float, skewed: bool = False) -> float:
        """The standard error that rare cases call for below the estimate (`side` -1) or above (1).

        A sample that missed some of a long tail understates both the mean and the variance. So on
        that side the variance is taken to grow with the mean, as in Wilson's interval. The tail is
        open-ended if its `reach` is infinite, or if the values are known to be `skewed`.
        """
        least = self._of_all(self.floor(reach))
        if side * self.skew <= 0:
            return least
        if skewed or not math.isfinite(reach):
            shift = abs(self.skew) * (1 + SHORT_SAMPLE / self.count)
        else:
            shift = max(abs(self.skew) - HARMLESS_SKEW, 0) * BOUNDED_SKEW
        shift = min(shift, MOST_SKEW)
        return max(least, self.standard_error() * (shift + math.hypot(1, shift)))

    def error(self, side: int, reach: float, skewed: bool = False) -> float:
        """The standard error on one side of the estimate."""
        return max(self.standard_error(), self.tail_error(side, reach, skewed))

    def interval(
        self, value: float, reach: Interval = (math.inf, math.inf), skewed: bool = False
    ) -> Interval | None:
        """Student's interval, with room for rare cases that lie up to `reach` below and above."""
        if self.count < 2:
            return None
        below, above = self.error(-1, reach[0], skewed), self.error(1, reach[1], skewed)
        return value - quantile(self.degrees) * below, value + quantile(self.degrees) * above


def _skew(means: Array) -> float:
    """The skewness of the mean of these values, less the most that normal data would show."""
    count, gaps = len(means), means - means.mean()
    squares = gaps * gaps
    if count < 3 or (total := squares.sum()) < 1e-18:
        return 0.0
    skew = float(np.einsum("i,i", squares, gaps) / total**1.5)
    error = math.sqrt(6 * (count - 2) / ((count + 1) * (count + 3) * count))
    return math.copysign(max(abs(skew) - 2.5 * error, 0), skew)


def pooled_variance(squares: Any, between: Any, cases: Any, count: Any, effective: Any) -> Any:
    """The variance of a sum over cases that the one-way analysis of variance predicts.

    A few large clusters that happen to agree show no error of their own. The small ones then still
    tell how much clusters differ. The variance between clusters is taken one standard error low,
    and the result is 0 if none is left. `squares` is the cases' sum of squares, and `between` is
    the part of it that lies between clusters. The arguments may be arrays.
    """
    outer, inner = np.maximum(count - 1, 1), np.maximum(cases - count, 1)
    within = np.maximum(squares - between, 0) / inner
    across = between / outer
    excess = across - within - np.sqrt(2 * across**2 / outer + 2 * within**2 / inner)
    variance = cases * (within + excess * outer / np.maximum(effective - 1, 1e-9))
    return np.where((excess > 0) & (count > 1), variance, 0)


def clustered(influence: Array, clusters: Array, weights: Array | None = None) -> Spread:
    """The bias-reduced cluster-robust variance (CR2), with Kish's degrees of freedom.

    A large cluster pulls the estimate towards itself, which hides part of its own error. Dividing
    by the share of the weight that is left without it gives that part back. Equal clusters get the
    usual variance of their means.
    """
    if weights is not None and not weights.all():
        influence, clusters, weights = (one[weights > 0] for one in (influence, clusters, weights))
    sums, sizes = influence, weights
    ordered = np.sort(clusters)  # Much faster than numbering them, which distinct ones do not need.
    if repeated := (ordered[1:] == ordered[:-1]).any():
        codes = cluster_codes(clusters)
        sums, sizes = np.bincount(codes, influence), np.bincount(codes, weights)
    if (count := len(sums)) < 2:
        return Spread(0.0, count, count)
    shares = 1 / count if sizes is None else sizes / sizes.sum()
    effective = count if sizes is None else effective_count(sizes)
    spread = Spread(float((sums**2 / (1 - shares)).sum()), count, effective, _skew(sums / shares))
    if repeated and effective < count:
        cases = len(influence)
        own = 1 / cases if weights is None else weights / weights.sum()
        squares, between = (influence**2 / own).sum() / cases, (sums**2 / shares).sum() / cases
        spread.pooled = float(pooled_variance(squares, between, cases, count, effective))
    return spread
