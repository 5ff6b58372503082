"""Reads results so that each case counts once, at next to no cost where none repeats.

Results go straight to whoever uses them, and leave only a hash behind. If the hashes show at the
end that a case may have come twice, that work is thrown away and done again on merged results. So
it is if a run takes back its labels.
"""

import array
import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Protocol, TypeVar, runtime_checkable

from ...common.hashes import HashedValues
from ...common.spool import Spool
from ...records import Notice, Result
from ..wrong_labels import disowns_labels
from .merging import has_place, merged, results_spool

T = TypeVar("T")
Files = Sequence[Iterable[Result]]

_RUN, _PLACE = 2**31 - 1, 2**32 - 1  # Masks that fit a result's origin into 64 bits.


class _NeedsMerging(Exception):
    """Ends the first reading."""


@runtime_checkable
class _Skipping(Protocol):
    """A file that has been read once, and can now pass over results without decoding them."""

    def at(self, places: Iterable[int]) -> Iterator[Result]: ...


class Reading:
    """The results of one input, in which a case counts once. With a `spool`, they are merged."""

    def __init__(self, files: Files, notice: Notice, spool: Spool[Result] | None = None) -> None:
        self._files, self._notice, self._spool = files, notice, spool
        self._positions = array.array("q")

    def __iter__(self) -> Iterator[Result]:
        return merged(self._files, self._notice) if self._spool else _watched(self._files)

    def kept(self) -> Iterator[Result]:
        """The results, of which `at` can give any again once all have been read."""
        return self._spooled(self._spool) if self._spool else iter(self)

    def _spooled(self, spool: Spool[Result]) -> Iterator[Result]:
        for result in self:
            self._positions.append(spool.append(result))
            yield result

    def at(self, places: Iterable[int]) -> Iterator[Result]:
        """The results at these places, which ascend."""
        if spool := self._spool:
            return (spool.read(self._positions[place])[0] for place in places)
        if len(self._files) == 1 and isinstance(file := self._files[0], _Skipping):
            return file.at(places)
        wanted = set(places)
        return (one for at, one in enumerate(itertools.chain(*self._files)) if at in wanted)


def with_readings(use: Callable[..., T], notice: Notice, *inputs: Files) -> T:
    """What `use` gives for a `Reading` of each input.

    `use` may be called twice, so it must read all results before it does what cannot be undone.
    """
    if not any(isinstance(file, Iterator) for files in inputs for file in files):
        with contextlib.suppress(_NeedsMerging):
            return use(*(Reading(files, notice) for files in inputs))
    with results_spool() as spool:
        return use(*(Reading(files, notice, spool) for files in inputs))


def _watched(files: Files) -> Iterator[Result]:
    """The results as they are. Raises at their end unless `merged` would leave them so too."""
    seen = HashedValues()
    for file, results in enumerate(files):
        for line, result in enumerate(results):
            if result.error and disowns_labels(result):
                raise _NeedsMerging
            yield result
            if has_place(result):
                run, place = hash(result.run), hash(result.index)
            elif result.planned or result.sequential:
                run, place = hash(result.run), hash(result.lengths)
            else:  # Every line of a file is a case of its own.
                run, place = 0, line
            case = (
                result.judge, result.strategy, result.setup, f"{result.id}", result.cluster,
                result.candidate, result.baseline,
            )  # fmt: skip
            seen.add(hash(case), ((run + file) & _RUN) << 32 | (place & _PLACE))
    if any(_repeat(cases, origins) for cases, origins in seen.with_repeats()):
        raise _NeedsMerging


def _repeat(cases: Sequence[int], origins: Sequence[int]) -> bool:
    """Whether two results that look alike come from different runs, or from one place in a run."""
    if len(set(zip(cases, origins, strict=True))) < len(cases):
        return True
    runs = (origin >> 32 for origin in origins)
    return len(set(zip(cases, runs, strict=True))) > len(set(cases))
