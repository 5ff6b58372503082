"""What a run promises, in terms of the errors that its unjudged rows may keep."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.intp]
"""Places in the table, or a class for each of some rows."""

UNKNOWN, FAILED = -1, -2
"""In place of a class: the judge has not answered yet, or gave no verdict."""
DROPPED, KEPT = 0, 1
"""The classes of a filter."""
SPENT = 0.75
"""The audits take this share of the risk. They are exact, so against the worst proxy they use all
that they get. The rest is a margin for the lesser bound of a run whose budget ends early, which
is exact only if the place where it ends owes nothing to the audit's sample."""


def _whole(errors: float) -> int:
    return math.floor(errors + 1e-9)  # (1 - 0.9) * 1000 is just under 100 in floating point.


class Agreement(NamedTuple):
    """At least this `share` of the rows get what the judge would give."""

    share: float
    risk: float

    @property
    def asked(self) -> dict[str, float]:
        return {"agreement": self.share}

    @property
    def risk_of_a_pool(self) -> float:
        return SPENT * self.risk

    def pools(self, rows: Rows, answers: Rows) -> list[Rows]:
        """The sets of rows whose errors are bounded apart, and in this order."""
        return [rows]

    def allowed(self, answers: Rows, corrected: float = 0, bound: int | None = None) -> list[int]:
        """The errors that each pool may keep."""
        return [_whole((1 - self.share) * len(answers))]

    def proved(self, answers: Rows, bounds: Sequence[int]) -> dict[str, float]:
        return {"agreement": 1 - bounds[0] / max(1, len(answers))}


class PrecisionAndRecall(NamedTuple):
    """Of the kept rows, and of those that the judge would keep. Each pool takes half the risk.

    The misses that are allowed may grow with the rows that are found. Say that the judge would keep
    T rows. If recall falls short of R, fewer than R T were found, so at most (1 - R) T misses were
    allowed, which is a fixed number. Precision has no such bound, so its errors are fixed first.
    """

    precision: float
    recall: float
    risk: float

    @property
    def asked(self) -> dict[str, float]:
        return {"precision": self.precision, "recall": self.recall}

    @property
    def risk_of_a_pool(self) -> float:
        return SPENT * self.risk / 2

    def pools(self, rows: Rows, answers: Rows) -> list[Rows]:
        return [rows[answers[rows] == KEPT], rows[answers[rows] != KEPT]]

    def allowed(self, answers: Rows, corrected: float = 0, bound: int | None = None) -> list[int]:
        """Of the kept rows, so many are yet to be `corrected`, or this `bound` is proved."""
        kept = np.count_nonzero(answers == KEPT) - corrected
        wrongly_kept = _whole((1 - self.precision) * kept)
        rightly_kept = kept - (wrongly_kept if bound is None else bound)
        return [wrongly_kept, _whole((1 - self.recall) / self.recall * rightly_kept)]

    def proved(self, answers: Rows, bounds: Sequence[int]) -> dict[str, float]:
        kept, (wrongly_kept, missed) = np.count_nonzero(answers == KEPT), bounds
        rightly_kept = kept - wrongly_kept
        return {
            "precision": rightly_kept / kept if wrongly_kept else 1.0,
            "recall": rightly_kept / (rightly_kept + missed) if missed else 1.0,
        }


Promise = Agreement | PrecisionAndRecall
