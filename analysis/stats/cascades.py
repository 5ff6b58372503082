"""Tries cascades on labelled cases, and lines them up from the safest to the most useful."""

import itertools
import math
import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import betainc, betaincinv

UNUSED, ALWAYS = math.inf, -1.0  # Thresholds that no answer reaches, and that each one does.
NO_ANSWER, FAILED = -2.0, -3.0  # In place of a confidence: a reply with no verdict, and no reply.
ABSTENTION = 4  # In choosing among cascades, no answer counts as so many calls of the last tier.
COMMON = 0.02  # An instruction with a larger share of the cases may decide the agreement alone.


class Seen(NamedTuple):
    """`right` says how far the answer matches the label, from 0 to 1."""

    confidence: float
    right: float
    cost: float | None
    cluster: str


Judged = dict[str, dict[str, Seen]]
"""By judge, then by case."""


def is_priced(table: Judged, tiers: Sequence[str]) -> bool:
    return all(seen.cost is not None for tier in tiers for seen in table[tier].values())


def split(cases: Mapping[str, Seen]) -> tuple[list[str], list[str]]:
    """A third of the cases to plan with, and the rest to test on, each in random order.

    An instruction goes to one part whole, and the parts get large and small ones alike. A very
    common one is shared out, since a test without it would miss much of what is to come.
    """
    keys = sorted(cases)
    random.Random(0).shuffle(keys)
    clusters = defaultdict(list)
    for key in keys:
        clusters[cases[key].cluster].append(key)
    largest = max(COMMON * len(keys), 3 * len(keys) / len(clusters))
    units: list[list[str]] = []
    for cluster in sorted(clusters.values(), key=len):
        units += [cluster] if len(cluster) <= largest else ([key] for key in cluster)
    planned = [key for unit in units[2::3] for key in unit]
    tested = [key for place, unit in enumerate(units) if place % 3 != 2 for key in unit]
    return planned, tested


class Count(NamedTuple):
    """Independent answers, and the cases that a failed call left with none."""

    right: float
    answered: float
    failed: float

    def chance(self, target: float) -> float:
        """That of so many right answers from a cascade that just misses the target.

        This is the exact binomial test. The failed cases count as wrong answers.
        """
        wrong = self.answered + self.failed - self.right
        return float(betainc(self.right, wrong + 1, target)) if self.right else 1.0

    def interval(self, risk: float) -> tuple[float, float]:
        """Clopper and Pearson's for the answers, with this risk at each end."""
        right, wrong = self.right, self.answered - self.right
        low = betaincinv(right, wrong + 1, risk) if right else 0
        return float(low), float(betaincinv(right + 1, wrong, 1 - risk) if wrong > 0 else 1)


class Trial(NamedTuple):
    """How a cascade did on the sample, under one set of thresholds.

    `cases` counts them all. Those that share an instruction are not independent, so `effective`
    is that count as far as it is evidence, and `instructions` counts one case of each.
    """

    by_tier: list[int]
    cost: float
    cases: Count
    effective: Count
    instructions: Count

    def weakest(self, target: float) -> Count:
        """A cascade must reach the target by both counts, so the less convincing one decides."""
        return max((self.effective, self.instructions), key=lambda count: count.chance(target))


class Sample:
    """Labelled cases as every tier saw them. With no prices, each tier costs ten times the last."""

    def __init__(self, table: Judged, tiers: Sequence[str], keys: Sequence[str]) -> None:
        rows = [[table[tier][key][:3] for key in keys] for tier in tiers]
        self.confidence, self.right, self.cost = np.array(rows, float).transpose(2, 0, 1)
        if not is_priced(table, tiers):
            self.cost[:] = 10.0 ** np.arange(len(tiers))[:, None]
        names = [table[tiers[0]][key].cluster for key in keys]
        _, self._firsts, self._clusters = np.unique(names, return_index=True, return_inverse=True)

    def run(self, thresholds: Sequence[float]) -> Trial:
        waiting = np.ones(self.right.shape[1], bool)
        right, failed = np.zeros(len(waiting)), ~waiting
        by_tier, cost = [0] * len(thresholds), 0.0
        for tier, threshold in enumerate(thresholds):
            if threshold != UNUSED:
                cost += self.cost[tier] @ waiting
                answers = waiting & (self.confidence[tier] >= threshold)
                by_tier[tier] = int(np.count_nonzero(answers))
                right += self.right[tier] * answers
                failed |= self.confidence[tier] == FAILED
                waiting &= ~answers
        columns = right, ~waiting, failed & waiting
        effective = instructions = cases = Count(*(float(one.sum()) for one in columns))
        if len(self._firsts) < len(waiting):
            instructions = Count(*(float(one[self._firsts].sum()) for one in columns))
            effect = self._design_effect(right, ~waiting | failed)
            effective = Count(*(number / effect for number in cases))
        return Trial(by_tier, float(cost) / len(waiting), cases, effective, instructions)

    def _design_effect(self, right: NDArray[Any], counted: NDArray[Any]) -> float:
        """How many cases are worth one independent case, as in Korn and Graubard's interval."""
        size = counted.sum()
        share = right.sum() / max(size, 1)
        if not 0 < share < 1:
            return 1.0
        residuals = np.bincount(self._clusters, (right - share) * counted)
        return max(1.0, float(residuals @ residuals / (size * share * (1 - share))))

    def cascades(self) -> list[tuple[float, ...]]:
        """A few thousand at most: thresholds at quantiles of each tier's confidence."""
        shares = np.linspace(0, 1, min(12, int(1000 ** (1 / len(self.right)))))
        levels = []
        for confidence in self.confidence:
            known = confidence[confidence >= 0]
            found = np.quantile(known, shares, method="lower") if len(known) else ()
            levels.append([UNUSED, ALWAYS, *sorted({math.floor(x * 1e6) / 1e6 for x in found})])
        return [
            thresholds
            for thresholds in itertools.product(*levels)
            if (used := [each for each in thresholds if each != UNUSED]) and ALWAYS not in used[:-1]
        ]


def line_up(sample: Sample, target: float) -> list[tuple[float, ...]]:
    """Each is less safe than the last, and better in cost and abstentions taken together."""
    cascades = sample.cascades()
    trials = [sample.run(thresholds) for thresholds in cascades]
    chances = [each.weakest(target).chance(target) for each in trials]
    worth = ABSTENTION * sample.cost[-1].mean() / sample.cost.shape[1]
    drawbacks = [(each.cost - worth * each.cases.answered, -each.cases.answered) for each in trials]
    line: list[int] = []
    for index in sorted(range(len(cascades)), key=lambda i: (chances[i], drawbacks[i])):
        if not line or drawbacks[index] < drawbacks[line[-1]]:
            line.append(index)
    return [cascades[index] for index in line]
