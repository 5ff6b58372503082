"""Reads results so that each case counts once, at next to no cost where none repeats.

Results go straight to whoever uses them, and leave only a hash behind. If the hashes show at the
end that a case may have come twice, that work is thrown away and done again on merged results. So
it is if a run takes back its labels.
"""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from ...common.hashes import HashedValues
from ...records import Notice, Result
from ..wrong_labels import disowns_labels
from .merging import has_place, merged

T = TypeVar("T")
Files = Sequence[Iterable[Result]]

_RUN, _PLACE = 2**31 - 1, 2**32 - 1  # Masks that fit a result's origin into 64 bits.


class _NeedsMerging(Exception):
    """Ends the first reading."""


def counting_once(use: Callable[..., T], notice: Notice, *inputs: Files) -> T:
    """What `use` gives for a stream of each input's results, in which a case counts once.

    `use` may be called twice, so it must read all results before it does what cannot be undone.
    """
    if not any(isinstance(file, Iterator) for files in inputs for file in files):
        with contextlib.suppress(_NeedsMerging):
            return use(*map(_watched, inputs))
    return use(*(merged(files, notice) for files in inputs))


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
