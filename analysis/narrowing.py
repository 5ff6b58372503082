"""Follows one judge's interval on its way to `--stop-width`."""

import math
from array import array

import numpy as np

from ..records import StopRule
from .judgment import Judgment
from .report.columns import cluster_number
from .stats.fixed_width import Sample
from .stats.intervals import Interval

ENOUGH_TO_GIVE_UP, OUT_OF_REACH = 100, 10
"""After so many cases, a run gives up on a width that so many times the cases would not reach."""


class Narrowing:
    """`needed` is a number of cases that the run is all but sure to need, as of the last look."""

    def __init__(self, rule: StopRule) -> None:
        self._rule, self._shares, self._clusters = rule, array("d"), array("q")
        self.needed = 0
        self.is_out_of_reach = False

    def add(self, share: float | None, judgment: Judgment) -> None:
        result = judgment.result
        case = f"{len(self._shares)}th" if result.id is None else result.id
        self._shares.append(math.nan if share is None else share)
        self._clusters.append(cluster_number(f"{result.cluster or case}{judgment.tests or ''}"))

    def sample(self, scale: Interval) -> Sample:
        return Sample(np.array(self._shares), np.array(self._clusters), scale)

    def look(self, scale: Interval) -> bool:
        """Whether the interval is narrow enough."""
        sample, wanted, risk = self.sample(scale), self._rule.width, self._rule.risk
        count, scored = len(self._shares), sample.scored()
        self.is_out_of_reach = False
        if not len(scored.shares):
            self.is_out_of_reach = count >= ENOUGH_TO_GIVE_UP
            return False
        # Failures and clusters only widen it. Until they are all that is in the way, the run goes
        # on, so one that gives up still has the sample that a textbook would plan.
        width = scored.width(risk)
        if width <= wanted and (width := sample.width(risk)) > wanted:
            too_wide = sample.width_with(OUT_OF_REACH, risk) > wanted
            self.is_out_of_reach = too_wide and count >= ENOUGH_TO_GIVE_UP
        # An interval narrows fastest on a run of equal answers, as 1 / count.
        self.needed = count if self.is_out_of_reach else int(count * width / wanted)
        return width <= wanted
