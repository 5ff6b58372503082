"""The cases that flipped, with their texts and the judge's reasons, read again from the results."""

from collections.abc import Iterator
from typing import Any, Literal

import msgspec
import numpy as np
from msgspec import Struct

from ...common.spool import Spool
from ...records import Text, Value
from ..judgment import Judgment
from ..stats.intervals import Array
from .flips import BROKE, FIXED, Flips
from .noise import Fetch


class Judged(Struct, omit_defaults=True):
    """A case on one side. Where `results` are averaged, this is the one that tells the flip best.

    `parts` has the answers on criteria or questions.
    """

    id: str | int | None
    answer: str
    label: Value = None
    parts: dict[str, str] = {}
    models: tuple[str, ...] = ()
    input: Text | None = None
    outputs: tuple[Text, ...] = ()
    reasons: list[str] = []
    results: int = 1


class FlippedCase(Struct):
    """A line of `--flips`."""

    id: str | int | None
    flip: Literal["broke", "fixed"]
    figure: str
    first_value: float
    second_value: float
    first: Judged
    second: Judged


def _judged(judgment: Judgment, results: int) -> Judged:
    result = judgment.result
    return Judged(
        result.id,
        judgment.in_exact_words(judgment.value),
        judgment.label(),
        {part.criterion or "": part.in_exact_words(part.value) for part in judgment.parts()},
        judgment.models,
        result.input,
        judgment.outputs,
        judgment.each_reason(),
        results,
    )


def _spooled(flips: Flips, units: Array, side: int, fetch: Fetch, spool: Spool[Any]) -> Array:
    """Keep the side's part of each unit on disk, and return where each is."""
    members, places = flips.sides[side], flips.telling_places(side)[units]
    sizes = np.bincount(members.units, minlength=members.size)[units]
    order, positions = np.argsort(places), np.zeros(len(units), np.int64)
    for at, result in zip(order, fetch(side, places[order]), strict=True):
        positions[at] = spool.append(_judged(Judgment.of(result), int(sizes[at])))
    return positions


def flipped_cases(
    flips: Flips, fetch: Fetch, broke: int | None = None, fixed: int | None = None
) -> Iterator[FlippedCase]:
    """All that broke and then all that were fixed, or so many of each, the largest move first."""
    units = np.concatenate([flips.worst_first(BROKE)[:broke], flips.worst_first(FIXED)[:fixed]])
    if not len(units):
        return
    decode = msgspec.json.Decoder(Judged).decode
    with Spool("the cases that flipped", msgspec.json.encode, decode) as spool:
        positions = [_spooled(flips, units, side, fetch, spool) for side in (0, 1)]
        for unit, *both in zip(units, *positions, strict=True):
            first, second = (spool.read(int(position))[0] for position in both)
            before, after = (float(means[unit]) for means in flips.means)
            way: Any = "broke" if flips.ways[unit] == BROKE else "fixed"
            yield FlippedCase(second.id, way, flips.figure, before, after, first, second)
