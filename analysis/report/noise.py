"""How many cases the judge's own noise would flip, from cases that it judged twice."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from ...records import Result
from ..conclusion import Estimate, Evidence, weigh
from ..judgment import Judgment
from ..stats.counts import predicted_count
from ..stats.intervals import Array
from ..stats.rows import ReportRow
from .collect import collect
from .columns import FINGERPRINT
from .differences import have_one_judge
from .figures import measures
from .flips import Flips, Members, by_result, moved
from .suite import Suites

Fetch = Callable[[int, Iterable[int]], Iterator[Result]]
"""Reads again the results of the first side (0) or the second (1), at these ascending places."""

Trial = tuple[Sequence[Result], Sequence[Result]]
"""The results of one unit, and the same again with nothing changed but the judge's luck."""

Source = Literal["repeats", "samples", "fresh"]


class Exposure(NamedTuple):
    """Masks of the units that noise `could_flip`, and of those that were really `judged_twice`."""

    could_flip: Array
    judged_twice: Array


class Noise(NamedTuple):
    """Noise `flipped` so many of so many `trials`. It could have flipped the `exposed` units."""

    source: Source
    flipped: int
    trials: int
    exposed: int

    def estimate(self) -> Estimate:
        """The flips among the exposed. Repeats are all of those, so theirs are known."""
        if self.source == "repeats":
            return Estimate(self.flipped, self.flipped, self.flipped)
        return Estimate(*predicted_count(self.flipped, self.trials, self.exposed))

    def is_exceeded_by(self, flips: Flips) -> bool:
        excess = Estimate(*[flips.broke + flips.fixed] * 3).minus(self.estimate())
        return bool(weigh(Evidence(excess)).side > 0)


def noise_fields(noise: Noise | None, flips: Flips) -> ReportRow:
    """What is not known is null. So is a count that only the cache has kept at zero."""
    row: ReportRow = dict.fromkeys(("noise_flips", "noise_flips_ci", "beyond_noise", "noise"))
    if noise:
        row["noise"] = noise._asdict()
    if noise and noise.exposed:
        value, low, high, *_ = noise.estimate()
        row |= {"noise_flips": value, "noise_flips_ci": [low, high]}
        row["beyond_noise"] = noise.is_exceeded_by(flips)
    return row


def _digests(side: Members, values: Array) -> Array:
    """A number that is equal for units whose results have equal values, in any order."""
    digests = np.zeros(side.size, np.int64)
    np.add.at(digests, side.units, values.astype(np.int64))
    return digests


def exposure(flips: Flips) -> Exposure:
    """Where both sides have the same texts, the cache may have given them one reply.

    A result does not say whose reply it got, and a copy of a file looks as if it was paid for
    again. So such units are sorted by which sides paid for them, and a sort is taken to share its
    replies unless some answer in it differs. Only what both sides paid for is evidence of noise.
    """
    scored = flips.scored
    if not have_one_judge(*(side.table for side in flips.sides)):
        return Exposure(scored, np.zeros_like(scored))
    marks = [side.table.parts(FINGERPRINT) for side in flips.sides]
    has_texts = all(one["texts"].any() for one in marks)
    contents = [
        np.where(side.table.cases["flipped"], one["turned"], one["texts"])
        for side, one in zip(flips.sides, marks, strict=True)
    ]
    if not has_texts:
        cases = (side.table.cases for side in flips.sides)
        contents = [one["length_1"].astype(np.int64) << 32 | one["length_2"] for one in cases]
    ours, theirs = map(_digests, flips.sides, contents)
    same = scored & (ours == theirs)
    unpaid = [side.sums(~one["paid"]) > 0 for side, one in zip(flips.sides, marks, strict=True)]
    sorts = unpaid[0] + 2 * unpaid[1]
    differ = moved(*flips.means, least=0) != 0
    apart = np.isin(sorts, sorts[same & differ])
    return Exposure(scored & (~same | apart), same & apart & (sorts == 0) & has_texts)


def of_repeats(flips: Flips, exposed: Exposure) -> Noise | None:
    """Outputs that stayed the same tend to be the easy ones, and say nothing of any others."""
    twice = exposed.judged_twice
    if not twice.any() or (twice != exposed.could_flip).any():
        return None
    count = int(twice.sum())
    return Noise("repeats", int(np.count_nonzero(flips.ways[twice])), count, count)


def sampled(flips: Flips, among: Array, most: int, fetch: Fetch, seed: int = 0) -> list[Trial]:
    """Each side's results for random units of a mask. Neither side has more than `most`."""
    sizes = np.maximum(*(side.sums(np.ones(len(side.units))) for side in flips.sides))
    units = np.random.default_rng(seed).permutation(flips.in_order(among & (sizes <= most)))
    units = units[np.cumsum(sizes[units]) <= most]

    def results_of(side: int) -> Iterator[list[Result]]:
        members = flips.sides[side]
        groups = [members.places[rows].tolist() for rows in members.grouped(units)]
        places = sorted(place for group in groups for place in group)
        found = dict(zip(places, fetch(side, places), strict=True))
        return ([found[place] for place in group] for group in groups)

    return list(zip(results_of(0), results_of(1), strict=True))


def _values(results: Sequence[Result], figure: str, suites: Suites) -> Array:
    """The figure in each result, by the same rules as in the comparison. NaN where one failed."""
    values = np.full(len(results), math.nan)
    for table in collect(map(Judgment.of, results), suites=suites, fingerprints=True):
        if measure := measures(table).get(figure):
            own = np.where(table.cases["status"] == 0, by_result(table, measure), math.nan)
            values[table.parts(FINGERPRINT)["place"]] = own
    return values


def of_trials(
    source: Source, trials: Sequence[Trial], flips: Flips, exposed: Exposure, suites: Suites
) -> Noise | None:
    """A trial in which a result failed does not count."""
    if not (groups := [group for trial in trials for group in trial]):
        return None
    values = _values([result for group in groups for result in group], flips.figure, suites)
    ends = np.cumsum([len(group) for group in groups])[:-1]
    first, second = np.reshape([one.mean() for one in np.split(values, ends)], (-1, 2)).T
    if not (count := int((~np.isnan(first + second)).sum())):
        return None
    flipped = int(np.count_nonzero(moved(first, second, flips.least)))
    return Noise(source, flipped, count, int(exposed.could_flip.sum()))
