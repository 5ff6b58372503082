"""What a mean would be if a covariate, such as the gap in length, were zero.

A judge may follow the gap in characters, the ratio of the lengths, or only which output is longer.
Where one model usually writes more, the wrong shape gives the wrong answer, so each is fitted.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .clusters import clustered
from .intervals import Array, Interval, Z

CLEARLY_BETTER = 4.0
"""The deviance by which another shape must beat the usual one, to take its place."""

OVERLAP, ENOUGH = 0.1, 50
"""The share, or else the number, of cases that must lie on a covariate's rarer side."""


def log_ratio(first: Array, second: Array) -> Array:
    return np.asarray(np.log((second + 1.0) / (first + 1.0)))


def length_shapes(first: Array, second: Array) -> list[Array]:
    """The ways in which a judge may follow length. The usual one, AlpacaEval's, comes first."""
    gaps = second.astype(float) - first
    return [np.tanh(gaps / (gaps.std(ddof=1) or 1)), log_ratio(first, second), np.sign(gaps)]


def overlaps(covariate: Array) -> bool:
    """Whether cases lie on both sides of zero, without which a figure at zero is only a guess."""
    rarer = len(covariate) - int(max((covariate > 0).sum(), (covariate < 0).sum()))
    return rarer >= min(OVERLAP * len(covariate), ENOUGH)


def z_score(terms: Array, clusters: Array) -> float:
    """How many standard errors the mean of `terms` lies from zero."""
    value = float(terms.mean())
    interval = clustered((terms - value) / len(terms), clusters).interval(value)
    if interval is None or abs(value) < 1e-12:
        return 0.0
    margin = (interval[1] - interval[0]) / 2
    return Z * value / margin if margin else math.copysign(math.inf, value)


def trend(values: Array, covariate: Array, clusters: Array) -> float:
    """The z-score of the values' slope on the covariate."""
    return z_score((values - values.mean()) * (covariate - covariate.mean()), clusters)


class Adjusted(NamedTuple):
    """A figure at a covariate of zero, and how badly the shape that gave it fits."""

    value: float
    interval: Interval | None
    deviance: float


def best_shape(fits: Sequence[Adjusted]) -> Adjusted:
    """The first, unless another fits clearly better. The interval covers each that fits as well."""
    best = min(fits, key=lambda one: one.deviance)
    chosen = best if best.deviance < fits[0].deviance - CLEARLY_BETTER else fits[0]
    intervals = [one.interval for one in fits if one.deviance <= chosen.deviance and one.interval]
    if not intervals:
        return chosen
    lows, highs = zip(*intervals, strict=True)
    return chosen._replace(interval=(min(lows), max(highs)))


def adjusted_mean(values: Array, covariate: Array, clusters: Array) -> Adjusted:
    """The intercept of the least-squares line."""
    size, centred = len(values), covariate - covariate.mean()
    weights = centred / (float(centred @ centred) or math.inf)
    slope = float(weights @ values)
    value = float(values.mean() - slope * covariate.mean())
    residuals = values - value - slope * covariate
    influence = (1 / size - covariate.mean() * weights) * residuals
    deviance = size * math.log(max(float(residuals @ residuals), 1e-18))
    return Adjusted(value, clustered(influence, clusters).interval(value), deviance)
