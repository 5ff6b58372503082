"""How many of some further cases will do what a share of a sample did."""

import numpy as np
from scipy.special import betaln


def predicted_count(hits: int, trials: int, size: int) -> tuple[float, int, int]:
    """The count to expect among `size` cases, and its 95% prediction interval.

    It allows for chance both in the sample and in those cases: their count is beta-binomial, under
    Jeffreys' prior.
    """
    counts = np.arange(size + 1)
    logs = betaln(counts + hits + 0.5, size - counts + trials - hits + 0.5)
    logs -= betaln(counts + 1, size - counts + 1)
    cumulative = np.cumsum(np.exp(logs - logs.max()))
    low, high = np.searchsorted(cumulative / cumulative[-1], (0.025, 0.975)).tolist()
    expected = size * hits / trials
    return expected, min(low, int(expected)), max(high, int(np.ceil(expected)))
