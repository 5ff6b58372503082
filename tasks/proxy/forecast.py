"""Forecasts the cheapest way to a proof. A wrong forecast costs calls, and never the promise."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv, gammaincinv

Chances = NDArray[np.float64]

TOLERANCES = np.unique(np.geomspace(1, 2000, 60).astype(int)) - 1
"""The numbers of sampled errors that an audit may be sized to pass with."""
QUANTILES = np.linspace(0.05, 0.95, 10)
LOOSENINGS = np.geomspace(1, 1e7, 340)

# For each tolerance, how many errors a sampling rate of 1 would pass before the next sampled one.
_LUCK = gammaincinv(TOLERANCES[:, None] + 1, QUANTILES)


class Finish(NamedTuple):
    """Audit so many of a pool's rows. Its most `doubtful` ones will probably be judged as well.

    `cost` is the rows that both take together, and `corrected` the errors that they will find.
    It proves that no more than the `allowed` errors are left.
    """

    audited: int
    doubtful: float
    cost: float
    corrected: float
    allowed: int


class Forecast:
    """What it would take to prove a bound on one pool, if its rows' `doubts` are right."""

    def __init__(self, doubts: Chances, risk: float) -> None:
        self._errors, self._risk = np.append(0, np.cumsum(np.sort(doubts))), risk

    def cheapest(self, allowed: int) -> Finish:
        """A larger audit costs more, and lets more of the allowed errors stay."""
        size, total = len(self._errors) - 1, self._errors[-1]
        rates = betaincinv(TOLERANCES + 1, allowed + 1, 1 - self._risk)[:, None]
        settled = np.searchsorted(self._errors, _LUCK / rates, "right") - 1
        costs = (size - (1 - rates) * settled).mean(axis=1)
        best, unaudited = costs.argmin(), max(0, size - allowed)
        if unaudited <= costs[best]:
            corrected = total - self._errors[size - unaudited]
            return Finish(0, unaudited, unaudited, corrected, allowed)
        rate, left = rates[best, 0], self._errors[settled[best]].mean()
        doubtful = size - np.median(settled[best])
        return Finish(
            math.ceil(rate * size), doubtful, costs[best], total - (1 - rate) * left, allowed
        )


def cheapest_within(
    forecasts: Sequence[Forecast], allowed: Sequence[int], budget: float
) -> list[Finish]:
    """A finish for each pool. Under too small a budget of rows, for the best that it proves."""
    for times in LOOSENINGS:
        finishes = [
            forecast.cheapest(round((errors + 1) * times) - 1)
            for forecast, errors in zip(forecasts, allowed, strict=True)
        ]
        if sum(finish.cost for finish in finishes) <= budget:
            break
    return finishes
