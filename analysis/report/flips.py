"""The cases that broke or were fixed between the two sides of a comparison."""

import functools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ...common.scores import compare_scores
from ..conclusion import NEGLIGIBLE
from ..stats.intervals import Array
from .catalogue import declared
from .columns import FINGERPRINT, Table
from .differences import OF_JUDGES, Compared
from .paired import Measure

BROKE, FIXED = -1, 1


class Members(NamedTuple):
    """One side's results. `units` has, for each, the number of what it is paired as.

    That is a case with any repeats of it, or an instruction where the sides' ids differ. There are
    `size` such units on the two sides together.
    """

    table: Table
    units: Array
    size: int

    @property
    def places(self) -> Array:
        """Where each result stands in its input."""
        return self.table.parts(FINGERPRINT)["place"]

    def sums(self, values: Array) -> Array:
        return np.bincount(self.units, values, self.size)

    def means(self, values: Array) -> Array:
        """NaN for a unit with no value, and for one with a result that failed."""
        known = ~np.isnan(values)
        sizes = self.sums(known) * (self.sums(self.table.cases["status"]) == 0)
        return self.sums(np.where(known, values, 0)) / np.where(sizes, sizes, math.nan)

    def grouped(self, units: Array) -> list[Array]:
        """The rows of the table that each of these units has, in the order of the input."""
        rows = np.flatnonzero(np.isin(self.units, units))
        rows = rows[np.lexsort((self.places[rows], self.units[rows]))]
        starts, ends = (np.searchsorted(self.units[rows], units, end) for end in ("left", "right"))
        return [rows[start:end] for start, end in zip(starts, ends, strict=True)]


class Flips(NamedTuple):
    """How each unit went on one figure. A move of `least` or more is a flip.

    `values` has each side's value in each of its results, and `means` in each unit. `ways` holds
    `BROKE`, `FIXED` or 0 for each unit, and `noun` is what a unit is called.
    """

    figure: str
    noun: str
    least: float
    sides: tuple[Members, ...]
    values: tuple[Array, ...]
    means: tuple[Array, Array]
    ways: Array

    @property
    def broke(self) -> int:
        return int((self.ways == BROKE).sum())

    @property
    def fixed(self) -> int:
        return int((self.ways == FIXED).sum())

    @property
    def scored(self) -> Array:
        """A mask of the units that have a value on both sides."""
        return np.asarray(~np.isnan(self.means[0] + self.means[1]))

    @property
    def unscored(self) -> int:
        """How many more units could have flipped: a result failed, or a run never reached them."""
        failed = np.zeros(len(self.ways), bool)
        for side in self.sides:
            cases = side.table.cases
            counts = cases["labelled"] if self.figure in OF_JUDGES[:2] else True
            failed |= side.sums((cases["status"] > 0) & counts) > 0
        return int(failed.sum()) + round(sum(side.table.missing for side in self.sides))

    def in_order(self, among: Array) -> Array:
        """The units of a mask, as the second side has them. Their numbers follow no order."""
        second, starts = self.sides[1], np.full(len(among), np.iinfo(np.int64).max)
        np.minimum.at(starts, second.units, second.places.astype(np.int64))
        units = np.flatnonzero(among)
        return units[np.argsort(starts[units])]

    def worst_first(self, way: int) -> Array:
        """The units that went this way, from the one that moved the furthest."""
        units = self.in_order(self.ways == way)
        moves = abs(self.means[1] - self.means[0])[units].round(9)
        return units[np.argsort(-moves, kind="stable")]

    def telling_places(self, side: int) -> Array:
        """For each unit, the place of the side's result that lies furthest from the other side."""
        members, values = self.sides[side], self.values[side]
        away = np.sign(self.means[side] - self.means[1 - side])[members.units]
        order = np.lexsort((members.places, -away * values, members.units))
        units, firsts = np.unique(members.units[order], return_index=True)
        places = np.zeros(members.size, np.int64)
        places[units] = members.places[order[firsts]]
        return places


def moved(first: Any, second: Any, least: float) -> Any:
    """1 for a rise of `least` or more, -1 for such a fall, and 0 for less or for no value."""
    return compare_scores(second, first) * (compare_scores(abs(second - first), least) >= 0)


def by_result(table: Table, measure: Measure) -> Array:
    """A figure's value in each result. For one on checks or criteria, that is their mean."""
    if measure.of is None:
        return measure.values.astype(float)
    known, size = ~np.isnan(measure.values), len(table.cases)
    counts = np.bincount(measure.of[known], minlength=size)
    sums = np.bincount(measure.of[known], measure.values[known], size)
    return sums / np.where(counts, counts, math.nan)


def _members(one: Table, other: Table, column: str) -> tuple[Members, ...]:
    both = np.concatenate([one.cases[column], other.cases[column]])
    names, units = np.unique(both, return_inverse=True)
    size = len(one.cases)
    return Members(one, units[:size], len(names)), Members(other, units[size:], len(names))


def _flips(made: Compared, sides: tuple[Members, ...], noun: str) -> Flips:
    values = tuple(by_result(*side) for side in made.sides)
    first, second = (side.means(own) for side, own in zip(sides, values, strict=True))
    width = made.width
    if math.isinf(width):  # With no scale, the range of the values stands in for it.
        width = float(np.ptp([made.both.first, made.both.second]))
    figure, least = made.terms.figure, NEGLIGIBLE * width
    ways = moved(first, second, least) * (-1 if declared(figure).lower_is_better else 1)
    return Flips(figure, noun, least, sides, values, (first, second), ways.astype(np.int8))


def _ordering(found: Mapping[str, Flips], shares: list[str]) -> Flips:
    """Categories go by their values. With none, the first is the one that the user looks for."""
    first, by_value = found[shares[0]], found.get("mean_score")
    return by_value if by_value and by_value.scored.sum() == first.scored.sum() else first


def flips_of(every: Mapping[str, Compared], leading: str) -> tuple[dict[str, Flips], Flips]:
    """The flips on each figure, and those that the comparison lists: the leading figure's.

    A category's share is neither good nor bad. So a case that entered or left it counts as broken
    or fixed only if its category got worse or better.
    """
    one, other = (side.table for side in every[leading].sides)
    members = functools.cache(functools.partial(_members, one, other))
    found = {
        name: _flips(made, members("cluster"), "instruction")
        if made.both.unit == "instructions"
        else _flips(made, members("case"), "case")
        for name, made in every.items()
    }
    if not (shares := [name for name in found if one.key.categories and "shares." in name]):
        return found, found[leading]
    ordering = _ordering(found, shares)
    for name in shares:
        found[name] = found[name]._replace(ways=ordering.ways * abs(found[name].ways))
    return found, ordering if leading in shares else found[leading]
