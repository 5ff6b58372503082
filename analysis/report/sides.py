"""Pairs whose models change sides from row to row, as in a file of `model_a` and `model_b`.

Two models make one pairing, whichever of them wrote output 1. So the pairs that stand the other way
round are flipped, and all of them count in one row.
"""

import math
from collections import Counter
from dataclasses import replace

from ...records import Result
from ..stats.intervals import Array
from .columns import Table

Pairing = tuple[str | None, str | None]
"""The candidate, which wrote output 2, and the baseline, which wrote output 1."""


class Sides:
    """Chooses the candidate of each pairing, in a way that the order of the results cannot change.

    The pair that came first in its run decides, as it would if the sides were fixed. Where that
    leaves a choice, the commoner way round wins, and then the baseline whose name sorts first.
    A benchmark sets its own baseline, so its pairs keep their sides.
    """

    def __init__(self) -> None:
        self._counts: Counter[Pairing] = Counter()
        self._lowest_index: dict[Pairing, float] = {}

    def add(self, pairing: Pairing, result: Result) -> None:
        if result.suite:
            return
        self._counts[pairing] += 1
        if result.index is not None and result.index < self._lowest_index.get(pairing, math.inf):
            self._lowest_index[pairing] = result.index

    def must_flip(self, pairing: Pairing, suite: str | None) -> bool:
        """Whether pairs that stand this way round belong in the row of the other way round."""
        other = pairing[1], pairing[0]
        if suite or not all(pairing) or other not in self._counts:
            return False
        return self._precedence(other) < self._precedence(pairing)

    def _precedence(self, pairing: Pairing) -> tuple[float, int, str]:
        return self._lowest_index.get(pairing, math.inf), -self._counts[pairing], pairing[1] or ""


def _flipped_cases(cases: Array) -> Array:
    """Whether a vote was right, or went to the output shown first, is the same from both sides."""
    other = cases.copy()
    for share in ("value", "label", "truth", "drawn", "preference"):
        other[share] = 1 - cases[share]
    for votes in ("panel", "raters"):
        other[votes] = cases[votes][:, ::-1]
    other["length_1"], other["length_2"] = cases["length_2"], cases["length_1"]
    other["lean"] = -cases["lean"]
    other["flipped"] = ~cases["flipped"]
    return other


def flipped(table: Table) -> Table:
    """The same pairs seen from the other side: the candidate becomes the baseline.

    A benchmark's own `details` are left as they are, since only it knows what they mean.
    """
    key = table.key._replace(candidate=table.key.baseline, baseline=table.key.candidate)
    members = [*table.members, table.key]
    return replace(table, key=key, cases=_flipped_cases(table.cases), members=members)


def changes_sides(table: Table) -> bool:
    """Whether the table's models stood one way round in some results, and the other in others."""
    return bool(table.cases["flipped"].any())


def as_judged(table: Table) -> Table:
    """The pairs with the sides that they had in the results, for a row that names no models."""
    if not (among := table.cases["flipped"]).any():
        return table
    cases = table.cases.copy()
    cases[among] = _flipped_cases(cases[among])
    return replace(table, cases=cases)
