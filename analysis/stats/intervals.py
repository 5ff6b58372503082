"""Means, shares and differences with 95% intervals, clustered by instruction."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtr

from .clusters import UNSEEN, Spread, cluster_codes, clustered, effective_count
from .clusters import Array as Array
from .clusters import Interval as Interval
from .rows import ReportRow

ANY = (-math.inf, math.inf)
Z = float(ndtri(0.975))

FEW = 30
"""Intervals from fewer instructions than this are rough."""


def by_cluster(values: Array, clusters: Array) -> Array:
    """The sum of `values` in each cluster, in the order of the clusters' numbers."""
    return np.bincount(cluster_codes(clusters), values)


def cluster_means(values: Array, clusters: Array) -> tuple[Array, Array]:
    """Each cluster that has a value, and its mean."""
    known = ~np.isnan(values)
    names, codes = np.unique(clusters[known], return_inverse=True)
    return names, np.bincount(codes, values[known]) / np.bincount(codes)


def clipped(value: float, interval: Interval | None, scale: Interval) -> Interval | None:
    if interval is None:
        return None
    return min(max(interval[0], scale[0]), value), max(min(interval[1], scale[1]), value)


def _wilson(share: float, size: float) -> Interval:
    """Wilson's interval for `size` independent answers of yes or no."""
    pull = Z**2 / size
    half = math.sqrt(max(pull * share * (1 - share), 0) + pull**2 / 4)
    return (share + pull / 2 - half) / (1 + pull), (share + pull / 2 + half) / (1 + pull)


def wilson(share: float, spread: Spread) -> Interval:
    """Wilson's interval at the effective sample size. For independent yes or no it is Wilson's.

    The variance is greatest if each cluster is all yes or all no. `ratio` is the part of that which
    the sample shows, and it is moved towards 1 as if a few such clusters had been missed.
    """
    count, size = spread.count, spread.effective
    # Wilson's interval has no t to widen it, so the pooled variance gets its standard error back.
    pooled = spread.pooled * (1 + math.sqrt(2 / count))
    variance = max(spread.variance, pooled) * (count - 1) / count
    greatest = share * (1 - share) / size
    ratio = variance / greatest if greatest > 1e-18 else 1.0
    low, high = _wilson(share, size * (size + UNSEEN) / (ratio * size + UNSEEN))
    if count > 1:
        # Probabilities that mostly agree can hide rare cases at the far end, as any score can.
        lowest, highest = _wilson(share, size)
        low = min(low, max(share - Z * spread.tail_error(-1, share), lowest))
        high = max(high, min(share + Z * spread.tail_error(1, 1 - share), highest))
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
    with a floor and within the scale, unless that is only `guessed`. Values are `skewed` if one
    end of their scale is that of a long tail, and each side then has a floor of its own.
    """
    values, missing = values.astype(float), 0.0
    if (unknown := np.isnan(values)).all():
        return {}
    if unknown.any():
        known = ~unknown
        missing = unknown.sum() if weights is None else weights[unknown].sum(dtype=float)
        values, clusters = values[known], clusters[known]
        weights = None if weights is None else weights[known]
    if weights is None:
        total, size = values.sum(), len(values)
        influence = (values - total / size) / size
    else:
        weights = weights.astype(float)
        total, size = (values * weights).sum(), weights.sum()
        influence = (values - total / size) * weights / size
    value, spread = total / size, clustered(influence, clusters, weights)
    if scale == (0, 1):
        row = figure(name, value, wilson(value, spread))
    else:
        low, high = ends = ANY if guessed else scale
        below, above = value - low, high - value
        if not skewed:
            below = above = max(below, above)
        interval = spread.interval(value, (below, above), skewed)
        row = figure(name, value, clipped(value, interval, ends))
    if bounds and row:
        row[f"{name}_bounds"] = [float((total + missing * end) / (size + missing)) for end in scale]
    return row


def correlation(name: str, statistic: Callable[[Array], float], clusters: Array) -> ReportRow:
    """A statistic from -1 to 1 of the cases that a mask selects, with a jackknife interval.

    Blocks of whole clusters are left out in turn, and the interval is built on Fisher's scale.
    """
    value = statistic(np.ones(len(clusters), bool))
    codes = cluster_codes(clusters)
    count = min(int(codes.max()) + 1, 50 if len(clusters) < 20_000 else 10)
    if count < 4 or not abs(value) < 1 - 1e-9:
        return figure(name, value)
    blocks = codes % count
    others = np.array([statistic(blocks != block) for block in range(count)])
    variance = others.var() * (count - 1) / (1 - value**2) ** 2
    spread = Spread(variance, count, effective_count(np.bincount(blocks)))
    interval = spread.interval(math.atanh(value))
    return figure(name, value, interval and (math.tanh(interval[0]), math.tanh(interval[1])))


def cases_needed(size: int, gap: float, error: float) -> int | None:
    """How many cases would show a gap 4 times in 5, if `size` of them give it this error."""
    return math.ceil(size * ((Z + ndtri(0.8)) * error / gap) ** 2) if abs(gap) > 1e-12 else None


class Difference(NamedTuple):
    """The mean of paired differences."""

    value: float
    interval: Interval
    p: float


def difference(
    differences: Array, clusters: Array, width: float, can_differ: float = 1
) -> Difference | None:
    """`width` is that of the scale, and infinite if it is not known.

    A difference that the sample missed can lie only in the share of cases that `can_differ`.
    """
    reach = width * math.sqrt(can_differ) if math.isfinite(width) else width
    size, value = len(differences), float(differences.mean())
    spread = clustered((differences - value) / size, clusters)
    if not (interval := clipped(value, spread.interval(value, (reach, reach)), (-width, width))):
        return None
    error = spread.error(-1 if value > 0 else 1, reach)  # On the side that faces zero.
    p = 2 * stdtr(spread.degrees, -abs(value) / error) if error else float(value == 0)
    return Difference(value, interval, float(p))
