"""Tries cascades on labelled cases, and lines them up from the safest to the most useful."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

UNUSED, ALWAYS = math.inf, -1.0  # Thresholds that no answer reaches, and that each one does.
NO_ANSWER = -2.0
ABSTENTION = 4  # In choosing among cascades, no answer counts as so many calls of the last tier.


class Seen(NamedTuple):
    confidence: float
    right: bool
    cost: float | None
    cluster: str
    settings: frozenset[tuple[str, Any]]


Judged = dict[str, dict[str, Seen]]
"""By judge, then by case."""


def is_priced(table: Judged, tiers: Sequence[str]) -> bool:
    return all(seen.cost is not None for tier in tiers for seen in table[tier].values())


class Trial(NamedTuple):
    """How a cascade did on the sample, under one set of thresholds."""

    by_tier: list[int]
    answered: int
    right: int
    cost: float


class Sample:
    """Labelled cases as every tier saw them. With no prices, each tier costs ten times the last."""

    def __init__(self, table: Judged, tiers: Sequence[str], keys: Sequence[str]) -> None:
        rows = [[table[tier][key][:3] for key in keys] for tier in tiers]
        self.confidence, self.right, self.cost = np.array(rows, float).transpose(2, 0, 1)
        if not is_priced(table, tiers):
            self.cost[:] = 10.0 ** np.arange(len(tiers))[:, None]

    def run(self, thresholds: Sequence[float]) -> Trial:
        waiting = np.ones(self.right.shape[1], bool)
        by_tier, right, cost = [0] * len(thresholds), 0, 0.0
        for tier, threshold in enumerate(thresholds):
            if threshold != UNUSED:
                cost += self.cost[tier] @ waiting
                answers = waiting & (self.confidence[tier] >= threshold)
                by_tier[tier] = int(np.count_nonzero(answers))
                right += int(self.right[tier] @ answers)
                waiting &= ~answers
        return Trial(by_tier, sum(by_tier), right, float(cost) / len(waiting))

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


def chances_of(trials: Sequence[Trial], target: float) -> list[float]:
    """For each, the chance of so many right answers from a cascade that just misses the target."""
    from scipy.stats import binom

    right, answered = [each.right - 1 for each in trials], [each.answered for each in trials]
    return list(binom.sf(right, answered, target))


def line_up(sample: Sample, target: float) -> list[tuple[float, ...]]:
    """Each is less safe than the last, and better in cost and abstentions taken together."""
    cascades = sample.cascades()
    trials = [sample.run(thresholds) for thresholds in cascades]
    chances = chances_of(trials, target)
    worth = ABSTENTION * sample.cost[-1].mean() / sample.cost.shape[1]
    drawbacks = [(each.cost - worth * each.answered, -each.answered) for each in trials]
    line: list[int] = []
    for index in sorted(range(len(cascades)), key=lambda i: (chances[i], drawbacks[i])):
        if not line or drawbacks[index] < drawbacks[line[-1]]:
            line.append(index)
    return [cascades[index] for index in line]
