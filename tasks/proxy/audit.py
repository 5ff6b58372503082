"""The proof of a promise. Nothing else that the proxy does bears on whether it holds.

The proxy's answers on a pool of rows are frozen, and so is their order, from the most doubtful to
the surest. Then a uniform sample of the pool is judged. Going back from the sure end, the proxy
settles the rows up to the first sampled error beyond a `tolerance`, and the judge gets the rest.

Suppose that the settled rows hold more than the `allowed` errors. Then of the `allowed + tolerance
+ 1` errors nearest to the sure end, the sample has caught at most `tolerance`. (If there are fewer
errors, any other rows make up the number.) Those rows owe nothing to the sample, so the chance of
that is a hypergeometric tail, and the tolerance is the largest that keeps it within the risk. This
assumes nothing of the proxy or the table, and since it is one event, it does not matter when the
run stops.
"""

import bisect
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.stats import hypergeom

from .forecast import Chances
from .promise import UNKNOWN, Rows


class Audit:
    """Of a pool of `rows`. The frozen `answers` and `is_sampled` cover the whole table."""

    def __init__(
        self, rows: Rows, answers: Rows, is_sampled: NDArray[np.bool_], allowed: int, risk: float
    ) -> None:
        self.rows, self._answers, self._is_sampled = rows, answers, is_sampled
        self._risk = risk
        self._sampled = int(is_sampled[rows].sum())
        self._taken = 0  # The rows before this place are for the judge, and keep their order.
        self.allow(allowed)

    def allow(self, allowed: int) -> None:
        def is_too_many(caught: int) -> bool:
            return not self._rules_out(allowed + 1, caught)

        self._allowed = allowed
        self._tolerance = bisect.bisect_left(range(self._sampled), True, key=is_too_many) - 1

    def _rules_out(self, missed: int, caught: int) -> bool:
        """Whether a sample that has `caught` so few errors shows that it has not `missed` these."""
        if missed > len(self.rows) - self._sampled:
            return True
        chance = hypergeom.cdf(caught, len(self.rows), missed + caught, self._sampled)
        return bool(chance <= self._risk)

    def _caught(self, labels: Rows) -> Rows:
        """The places of the sampled errors. A row that failed, or got no answer, is one."""
        return np.flatnonzero((self._is_sampled & (labels != self._answers))[self.rows])

    def _cut(self, labels: Rows) -> int:
        """The place from which the proxy may settle the rows."""
        if self._tolerance < 0:
            return max(0, len(self.rows) - self._allowed)
        caught = self._caught(labels)
        return int(caught[-self._tolerance - 1]) + 1 if len(caught) > self._tolerance else 0

    def is_passed(self, labels: Rows) -> bool:
        """Whether the rows that have not been taken may be settled."""
        return self._cut(labels) <= self._taken

    def take(self, most: int, doubts: Callable[[Rows, Rows], Chances], labels: Rows) -> Rows:
        """The next rows for the judge: those with the most doubt, and none beyond the cut."""
        start, rest = self._taken, self.rows[self._taken :]
        rest[:] = rest[np.argsort(-doubts(rest, self._answers[rest]), kind="stable")]
        self._taken = max(start, min(start + most, self._cut(labels)))
        return self.rows[start : self._taken]

    def errors_left(self, labels: Rows) -> int:
        """The most errors that the unjudged rows can hold.

        Where a budget ran out before the cut, the same tail gives a larger bound at that place.
        """
        own = labels[self.rows]
        unjudged, cut = np.flatnonzero(own == UNKNOWN), self._cut(labels)
        if not len(unjudged):
            return 0
        missed = self._allowed
        if unjudged[0] < cut:
            cut = int(unjudged[0])
            caught = int(np.count_nonzero(self._caught(labels) >= cut))

            def is_enough(errors: int) -> bool:
                return self._rules_out(errors + 1, caught)

            missed = bisect.bisect_left(range(len(self.rows)), True, key=is_enough)
        is_corrected = (labels != UNKNOWN) & (labels != self._answers) & ~self._is_sampled
        left = max(0, missed - int(is_corrected[self.rows[cut:]].sum()))
        return min(len(unjudged), left + int(self._is_sampled[self.rows[unjudged]].sum()))
