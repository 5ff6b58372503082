"""Logistic regression with soft outcomes, which fits both ratings and length control."""

import math
from collections.abc import Callable, Iterable

import numpy as np
from scipy import sparse
from scipy.special import expit

from .clusters import Spread, quantile
from .intervals import Array, clipped, figure
from .rows import ReportRow

RIDGE = 0.01
"""A faint penalty, which keeps a fit finite, and its interval wide, if one side always wins."""

MOST_STEPS = 200

Observations = tuple[Array | sparse.csr_array, Array, Array]
"""A design matrix, and for each of its rows an outcome from 0 to 1 and a weight."""


def log_losses(logits: Array, outcomes: Array) -> Array:
    """Written out, as `np.logaddexp` takes several times as long."""
    return np.asarray(np.log1p(np.exp(-abs(logits))) + np.maximum(logits, 0) - outcomes * logits)


def fit_logistic(
    chunks: Callable[[], Iterable[Observations]], width: int, ridge: float = RIDGE
) -> tuple[Array, Array]:
    """The `width` coefficients of the greatest likelihood, and the inverse of its curvature there.

    This is Newton's method. It calls `chunks` once a step, so the data need not fit in memory.
    """
    theta: Array = np.zeros(width)
    step: Array = np.zeros(width)
    least = math.inf
    for _ in range(MOST_STEPS):
        loss = ridge * float(theta @ theta) / 2
        slope, curvature = ridge * theta, ridge * np.eye(width)
        for design, outcomes, weights in chunks():
            logits = design @ theta
            chances = expit(logits)
            loss += weights @ log_losses(logits, outcomes)
            slope += design.T @ (weights * (chances - outcomes))
            curvature += (design.T * (weights * chances * (1 - chances))) @ design
        if loss > least * (1 + 1e-12):  # The last step went too far, so take half of it back.
            step = step / 2
            theta = theta + step
            continue
        least, step = loss, np.linalg.solve(curvature, slope)
        if abs(step).max() < 1e-7:
            break
        theta = theta - step
    return theta, np.linalg.inv(curvature)


def chance_figure(name: str, logit: float, spread: Spread) -> ReportRow:
    """A fitted chance, with Student's interval built on the logit scale, as `spread` is.

    That scale already stretches the interval away from 0 and 1. The floor is set on the chance
    itself, so that it holds where one side hardly won and the logit has no useful variance. There
    it is up to three times as high, since a covariate can explain away the few wins that were seen.
    """
    chance = float(expit(logit))
    if spread.count < 2:
        return figure(name, chance)
    errors = quantile(spread.degrees)
    margin = errors * spread.standard_error()
    rarity = abs(2 * chance - 1)
    least = errors * math.sqrt((1 + 2 * rarity) * spread.floor(1))
    low = min(expit(logit - margin), chance - least * chance)
    high = max(expit(logit + margin), chance + least * (1 - chance))
    return figure(name, chance, clipped(chance, (low, high), (0, 1)))
