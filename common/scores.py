"""The one comparison of scores, in which a rounding error is no difference.

Scores are sums and means of floats, so 0.1 + 0.2 is not 0.3 until it is compared here.
"""

from collections.abc import Sequence
from typing import Any

RELATIVE_TOLERANCE = 1e-9
ABSOLUTE_TOLERANCE = 1e-12
"""For scores near zero, as where points and faults cancel."""


def compare_scores(first: Any, second: Any) -> Any:
    """1 if the first is higher, -1 if it is lower, and 0 for a tie. It takes numpy arrays too."""
    gap = first - second
    tolerance = ABSOLUTE_TOLERANCE + RELATIVE_TOLERANCE * (abs(first) + abs(second)) / 2
    return 1 * (gap > tolerance) - 1 * (gap < -tolerance)


def with_exact_ties(scores: Sequence[float | None]) -> list[float | None]:
    """The scores, where those that tie have become equal, so that `max` and `==` can be used."""
    equal: dict[float | None, float | None] = {None: None}
    previous = None
    for score in sorted({score for score in scores if score is not None}):
        if previous is None or compare_scores(score, previous):
            previous = score
        equal[score] = previous
    return [equal[score] for score in scores]
