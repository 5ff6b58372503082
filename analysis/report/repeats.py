"""Reads results so that each case counts once, at next to no cost where none repeats.

Results go straight to whoever uses them, and leave only a hash behind. If the hashes show at the
end that a case may have come twice, that work is thrown away and done again on merged results.
"""

import array
import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from ...records import Notice, Result
from .merging import has_place, merged

T = TypeVar("T")
Files = Sequence[Iterable[Result]]


class _MayRepeat(Exception):
    """Ends the first reading."""


def counting_once(use: Callable[..., T], notice: Notice, *inputs: Files) -> T:
    """What `use` gives for a stream of each input's results, in which a case counts once.

    `use` may be called twice, so it must read all results before it does what cannot be undone.
    """
    if not any(isinstance(file, Iterator) for files in inputs for file in files):
        with contextlib.suppress(_MayRepeat):
            return use(*map(_watched, inputs))
    return use(*(merged(files, notice) for files in inputs))


def _watched(files: Files) -> Iterator[Result]:
    """The results as they are. Raises at their end unless `merged` would leave them so too."""
    cases, runs, places = array.array("q"), array.array("I"), array.array("I")
    for file, results in enumerate(files):
        for result in results:
            yield result
            if has_place(result):
                run, place = hash(result.run), hash(result.index)
            elif result.planned or result.sequential:
                run, place = hash(result.run), hash(result.lengths)
            else:  # Every line of a file is a case of its own.
                run, place = 0, len(cases)
            case = (
                result.judge, result.strategy, result.setup, f"{result.id}", result.cluster,
                result.candidate, result.baseline,
            )  # fmt: skip
            cases.append(hash(case))
            runs.append((run + file) & 0xFFFFFFFF)
            places.append(place & 0xFFFFFFFF)
    if _repeat(cases, runs, places):
        raise _MayRepeat


def _repeat(cases: Sequence[int], runs: Sequence[int], places: Sequence[int]) -> bool:
    """Whether two results that look alike come from different runs, or from one place in a run."""
    import numpy as np

    ordered = np.sort(cases)
    if not (alike := ordered[1:] == ordered[:-1]).any():
        return False
    order = np.lexsort((places, cases))
    run, place = np.asarray(runs)[order], np.asarray(places)[order]
    return bool((alike & ((run[1:] != run[:-1]) | (place[1:] == place[:-1]))).any())
