"""Means and 95% intervals, clustered by instruction.

A case's *influence* is its first-order share of an estimate's error. Summed within each cluster and
squared, influences give the cluster-robust variance, so repeating a case adds no certainty.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtr, stdtrit

from .rows import ReportRow

Array = NDArray[Any]
Interval = tuple[float, float]

ANY = (-math.inf, math.inf)
Z = float(ndtri(0.975))

FEW = 30
"""Intervals from fewer instructions than this are rough."""

UNSEEN = 2
"""How many extreme cases a sample with little spread is assumed to have missed."""


def _codes(clusters: Array) -> Array:
    """Number the clusters from zero. This takes half the memory of `np.unique`'s inverse."""
    order = np.argsort(clusters)
    ordered = clusters[order]
    new = np.concatenate([[False], ordered[1:] != ordered[:-1]])[: len(order)]
    codes = np.empty(len(order), np.int32)
    codes[order] = np.cumsum(new, dtype=np.int32)
    return codes


def by_cluster(values: Array, clusters: Array) -> Array:
    """The sum of `values` in each cluster, in the order of the clusters' numbers."""
    return np.bincount(_codes(clusters), values)


def cluster_means(values: Array, clusters: Array) -> tuple[Array, Array]:
    """Each cluster that has a value, and its mean."""
    known = ~np.isnan(values)
    names, codes = np.unique(clusters[known], return_inverse=True)
    return names, np.bincount(codes, values[known]) / np.bincount(codes)


def student(value: float, variance: float, count: int) -> Interval | None:
    """Student's interval for an estimate from `count` clusters."""
    if count < 2:
        return None
    half = stdtrit(count - 1, 0.975) * math.sqrt(variance * count / (count - 1))
    return value - half, value + half


def _stretched(value: float, interval: Interval, sums: Array) -> Interval:
    """Stretch Student's interval on the side of a long tail, by Hall's (1992) transformation.

    `sums` has each cluster's influence.
    """
    variance = (sums**2).sum()
    if variance < 1e-18 or abs(skew := (sums**3).sum() / variance**1.5) < 1e-6:
        return interval
    quantile = stdtrit(len(sums) - 1, 0.975)
    error = (interval[1] - value) / quantile
    low, high = (
        value - error * (np.cbrt(1 + skew * (side * quantile - skew / 6)) - 1) * 3 / skew
        for side in (1, -1)
    )
    return min(low, interval[0]), max(high, interval[1])


def unseen(count: int, reach: float) -> float:
    """The least variance of a mean of `count` clusters, where a case could lie `reach` from it."""
    return UNSEEN * (reach / count) ** 2 if math.isfinite(reach) else 0.0


def clipped(value: float, interval: Interval | None, scale: Interval) -> Interval | None:
    if interval is None:
        return None
    return min(max(interval[0], scale[0]), value), max(min(interval[1], scale[1]), value)


def wilson(share: float, influence: Array, weights: Array, clusters: Array) -> Interval:
    """Wilson's interval at the effective sample size. For independent yes or no it is Wilson's."""
    codes = _codes(clusters)
    sizes = np.bincount(codes, weights)
    count = sizes.sum() ** 2 / (sizes**2).sum()
    widest = share * (1 - share) / count
    spread = (np.bincount(codes, influence) ** 2).sum() / widest if widest > 1e-18 else 1.0
    pull = Z**2 / count * (spread * count + UNSEEN) / (count + UNSEEN)
    half = math.sqrt(max(pull * share * (1 - share), 0) + pull**2 / 4)
    low, high = ((share + pull / 2 + side * half) / (1 + pull) for side in (-1, 1))
    return min(max(low, 0.0), share), max(min(high, 1.0), share)


def figure(name: str, value: float, interval: Interval | None = None) -> ReportRow:
    """A figure's keys. One that is undefined is left out."""
    if not math.isfinite(value):
        return {}
    if interval is None or not np.isfinite(interval).all():
        return {name: float(value)}
    return {name: float(value), f"{name}_ci": [float(end) for end in interval]}


def mean(
    name: str,
    values: Array,
    clusters: Array,
    *,
    scale: Interval = (0, 1),
    weights: Array | None = None,
    bounds: bool = True,
    guessed: bool = False,
    skewed: bool = False,
) -> ReportRow:
    """The mean of the known values, and the bounds that the NaNs among them could move it to.

    On the scale from 0 to 1 it is a share, with Wilson's interval. On others it has Student's,
    with a floor and within the scale, unless that is only `guessed`. Values with a long tail are
    `skewed`.
    """
    known = ~np.isnan(values)
    if not known.any():
        return {}
    weights = np.ones(len(values)) if weights is None else weights.astype(float)
    missing = weights[~known].sum()
    values, clusters, weights = values[known].astype(float), clusters[known], weights[known]
    total, size = (values * weights).sum(), weights.sum()
    value = total / size
    influence = (values - value) * weights / size
    if scale == (0, 1):
        row = figure(name, value, wilson(value, influence, weights, clusters))
    else:
        sums = by_cluster(influence, clusters)
        low, high = ends = ANY if guessed else scale
        variance = max((sums**2).sum(), unseen(len(sums), max(value - low, high - value)))
        interval = student(value, variance, len(sums))
        if skewed and interval:
            interval = _stretched(value, interval, sums)
        row = figure(name, value, clipped(value, interval, ends))
    if bounds and row:
        row[f"{name}_bounds"] = [float((total + missing * end) / (size + missing)) for end in scale]
    return row


def correlation(name: str, statistic: Callable[[Array], float], clusters: Array) -> ReportRow:
    """A statistic from -1 to 1 of the cases that a mask selects, with a jackknife interval.

    Blocks of whole clusters are left out in turn, and the interval is built on Fisher's scale.
    """
    value = statistic(np.ones(len(clusters), bool))
    names, codes = np.unique(clusters, return_inverse=True)
    count = min(len(names), 50 if len(clusters) < 20_000 else 10)
    if count < 4 or not abs(value) < 1 - 1e-9:
        return figure(name, value)
    blocks = codes % count
    others = np.array([statistic(blocks != block) for block in range(count)])
    variance = others.var() * (count - 1) ** 2 / count / (1 - value**2) ** 2
    interval = student(math.atanh(value), variance, count)
    return figure(name, value, interval and (math.tanh(interval[0]), math.tanh(interval[1])))


def cases_needed(size: int, gap: float, error: float) -> int | None:
    """How many cases would show a gap 4 times in 5, if `size` of them give it this error."""
    return math.ceil(size * ((Z + ndtri(0.8)) * error / gap) ** 2) if abs(gap) > 1e-12 else None


class Difference(NamedTuple):
    """The mean of paired differences. `needed` cases would show one this large 4 times in 5."""

    value: float
    interval: Interval
    p: float
    needed: int | None


def difference(differences: Array, clusters: Array, width: float) -> Difference | None:
    """`width` is that of the scale, and infinite if it is not known."""
    size, value = len(differences), float(differences.mean())
    sums = by_cluster(differences - value, clusters) / size
    count, variance = len(sums), float((sums**2).sum())
    variance = max(variance, unseen(count, width))
    if not (interval := clipped(value, student(value, variance, count), (-width, width))):
        return None
    error = math.sqrt(variance * count / (count - 1))
    p = 2 * stdtr(count - 1, -abs(value) / error) if error else float(value == 0)
    needed = cases_needed(size, value, error)
    if needed is not None and p > 0.05:  # The formula is for large samples, and flatters tiny ones.
        needed = max(needed, size + 1)
    return Difference(value, interval, float(p), needed)
