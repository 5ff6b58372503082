"""Length control: a logistic model of a win rate, with soft outcomes."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit, logit

from .clusters import clustered
from .intervals import Array
from .logistic import RIDGE, chance_figure, fit_logistic
from .rows import ReportRow

GAMED_WEIGHT = 0.1
MIN_PAIRS = 10


def length_controlled(
    name: str,
    pairs: Array,
    wins: Array,
    difficulty: Array | None = None,
    gamed: Sequence[tuple[float, float, float]] = (),
) -> ReportRow:
    """The win rate that the fit predicts for outputs of equal length (arXiv 2404.04475).

    With each pair's `difficulty`, the `gamed` rows join the fit at a low weight. Each has a length
    term, a difficulty and a preference.
    """
    usable = ~np.isnan(wins) & (pairs["length_1"] + pairs["length_2"] > 0)
    wins, clusters, size = wins[usable], pairs["cluster"][usable], int(usable.sum())
    gaps = pairs["length_1"][usable].astype(float) - pairs["length_2"][usable]
    if size < MIN_PAIRS or (gaps.any() and not np.ptp(gaps)):
        return {}
    design = np.column_stack([np.ones(size), np.tanh(gaps / (gaps.std(ddof=1) or 1))])
    extra = np.empty((0, 3))
    if difficulty is not None:
        if np.isnan(difficulty[usable]).any():
            return {}
        design = np.column_stack([design, difficulty[usable]])
        # The baseline against itself has no length effect to anchor, and must come out at 50%.
        anchors = np.array(gamed if gaps.any() else []).reshape(-1, 3)
        extra = np.column_stack([np.zeros(len(anchors)), anchors])
    rows, outcomes, weights = design, wins, np.broadcast_to(1.0, size)
    if len(extra):
        rows, outcomes = np.vstack([design, extra[:, :-1]]), np.concatenate([wins, extra[:, -1]])
        weights = np.repeat([1.0, GAMED_WEIGHT], [size, len(extra)])
    theta, inverse = fit_logistic(lambda: [(rows, outcomes, weights)], rows.shape[1])
    level = np.arange(len(theta)) != 1  # Every term but that of length.
    chances = expit(design @ (theta * level))
    value = chances.mean()
    lever = inverse @ (level * (design.T @ (chances * (1 - chances))) / size)
    influence = (chances - value) / size + (design @ lever) * (wins - expit(design @ theta))
    slope = value * (1 - value)  # Of the chance against its logit.
    spread = clustered(influence / slope, clusters).plus(RIDGE * lever @ lever / slope**2)
    return chance_figure(name, logit(value), spread)
