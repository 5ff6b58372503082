"""Figures case by case, and the cases that two tables have in common."""

from typing import NamedTuple

import numpy as np

from ..stats.intervals import Array, Difference, cluster_means, difference

MIN_OVERLAP = 0.9


class Measure(NamedTuple):
    """A figure's value for each case, NaN where there is none. `width` is that of its scale."""

    cases: Array
    values: Array
    width: float = 1
    unit: str = "cases"
    truth: Array | None = None  # The same figure by the labels that may correct it.
    of: Array | None = None  # The case of each value, unless there is just one for each case.


class Paired(NamedTuple):
    """Values that two sides have for the same cases. `unit` says what was matched."""

    first: Array
    second: Array
    clusters: Array
    width: float
    unit: str

    def difference(self, can_differ: float = 1) -> Difference | None:
        """`can_differ` is the share of the cases in which the sides could differ at all."""
        if not len(self.clusters):
            return None
        return difference(self.second - self.first, self.clusters, self.width, can_differ)


def paired(first: Measure, second: Measure) -> Paired:
    """Match by case. Where the ids differ, as two candidates' may, match instructions' means."""

    def match(column: str, unit: str) -> Paired:
        (left, ours), (right, theirs) = (
            cluster_means(side.values, side.cases[column]) for side in (first, second)
        )
        common, here, there = np.intersect1d(left, right, assume_unique=True, return_indices=True)
        keys, starts = np.unique(first.cases[column], return_index=True)
        clusters = first.cases["cluster"][starts[np.searchsorted(keys, common)]]
        return Paired(ours[here], theirs[there], clusters, max(first.width, second.width), unit)

    cases, instructions = match("case", first.unit), match("cluster", "instructions")
    enough = len(np.unique(cases.clusters)) >= MIN_OVERLAP * len(instructions.clusters)
    return cases if enough else instructions
