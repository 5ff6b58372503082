"""A sample that grows until it settles a claim, with intervals that allow for each look at it.

The risk is split among the claims and the looks (Bonferroni), so all intervals hold together
wherever the sample stops. As in Haybittle and Peto's rule, the last look gets most of it: a clear
effect shows early anyway, and a small one needs the power at the end.
"""

from scipy.special import stdtrit

from .clusters import quantile

FIRST, LONGEST_STEP = 25, 200

EARLY_RISK, LAST_RISK = 0.01, 0.03
"""They leave a fifth of the 5% unspent, since Student's interval is not exact for scores."""


def looks(most: int) -> list[int]:
    """The sizes at which a sample of at most so many cases is looked at."""
    sizes, size = [], FIRST
    while size < 0.8 * most:
        sizes.append(size)
        size += min(size, max(LONGEST_STEP, size // 4))
    return [*sizes, most]


def risk_at(size: int, sizes: list[int]) -> float:
    """The risk for all claims together at one of the looks."""
    return LAST_RISK if size == sizes[-1] else EARLY_RISK / (len(sizes) - 1)


def widening(size: int, risk: float) -> float:
    """How many times as wide as a 95% interval one with this risk is."""
    return float(stdtrit(size - 1, 1 - risk / 2)) / quantile(size - 1)
