"""Length control: a logistic model of a win rate, with soft outcomes."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit, logit

from .clusters import clustered
from .covariates import Adjusted, best_shape, length_shapes, overlaps
from .intervals import Array, figure
from .logistic import RIDGE, chance_figure, fit_logistic, log_losses
from .rows import ReportRow

GAMED_WEIGHT = 0.1
MIN_PAIRS = 10


Gamed = Sequence[tuple[float, float, float]]


def _usable(pairs: Array, wins: Array) -> Array:
    return np.asarray(~np.isnan(wins) & (pairs["length_1"] + pairs["length_2"] > 0))


def _fitted(design: Array, wins: Array, clusters: Array, gamed: Gamed = ()) -> Adjusted:
    """The mean chance without the design's second column, which is that of length."""
    size = len(wins)
    rows, outcomes, weights = design, wins, np.broadcast_to(1.0, size)
    if len(gamed):
        extra = np.column_stack([np.zeros(len(gamed)), gamed])
        rows, outcomes = np.vstack([design, extra[:, :-1]]), np.concatenate([wins, extra[:, -1]])
        weights = np.repeat([1.0, GAMED_WEIGHT], [size, len(extra)])
    theta, inverse = fit_logistic(lambda: [(rows, outcomes, weights)], rows.shape[1])
    level = np.arange(len(theta)) != 1
    chances, logits = expit(design @ (theta * level)), design @ theta
    value = chances.mean()
    lever = inverse @ (level * (design.T @ (chances * (1 - chances))) / size)
    influence = (chances - value) / size + (design @ lever) * (wins - expit(logits))
    slope = value * (1 - value)  # Of the chance against its logit.
    spread = clustered(influence / slope, clusters).plus(RIDGE * lever @ lever / slope**2)
    found = chance_figure("chance", logit(value), spread)
    deviance = 2 * float(log_losses(logits, wins).sum())
    return Adjusted(found["chance"], found.get("chance_ci"), deviance)


def at_equal_length(name: str, pairs: Array, wins: Array) -> ReportRow:
    """The win rate that outputs of equal length would have. Their lengths must overlap."""
    usable = _usable(pairs, wins)
    if usable.sum() < MIN_PAIRS:
        return {}
    wins, clusters = wins[usable], pairs["cluster"][usable]
    shapes = length_shapes(pairs["length_1"][usable], pairs["length_2"][usable])
    if not overlaps(shapes[0]):
        return {}
    designs = (np.column_stack([np.ones(len(wins)), shape]) for shape in shapes)
    found = best_shape([_fitted(design, wins, clusters) for design in designs])
    return figure(name, found.value, found.interval)


def length_controlled(
    name: str, pairs: Array, wins: Array, difficulty: Array | None = None, gamed: Gamed = ()
) -> ReportRow:
    """The same as AlpacaEval defines it (arXiv 2404.04475), whether or not the lengths overlap.

    With each pair's `difficulty`, the `gamed` rows join the fit at a low weight. Each has a length
    term, a difficulty and a preference.
    """
    usable = _usable(pairs, wins)
    gaps = pairs["length_1"][usable].astype(float) - pairs["length_2"][usable]
    if len(gaps) < MIN_PAIRS or (gaps.any() and not np.ptp(gaps)):
        return {}
    columns = [np.ones(len(gaps)), np.tanh(gaps / (gaps.std(ddof=1) or 1))]
    if difficulty is not None:
        if np.isnan(difficulty[usable]).any():
            return {}
        columns.append(difficulty[usable])
    # The baseline against itself has no length effect to anchor, and must come out at 50%.
    anchors = gamed if gaps.any() else ()
    found = _fitted(np.column_stack(columns), wins[usable], pairs["cluster"][usable], anchors)
    return figure(name, found.value, found.interval)
