"""Files of results for the tasks that start from them, with the benchmarks' own formats."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from ..common.files import paths_in
from ..readers.pipes import Recording, open_unbuffered
from ..readers.results import ResultFile, read_results
from ..readers.rows import typed
from ..records import Notice, Result
from ..suites.benchmarks import recorded

T = TypeVar("T")
_Path = str | os.PathLike[str]
Results = Iterable[Result | dict[str, Any]] | Sequence[_Path] | _Path
"""A program's results or their dicts, or the paths of files that hold some."""


def load_results(paths: Iterable[str | Path], notice: Notice) -> Iterator[Result]:
    """Every line's result, also where a case repeats."""
    return read_results(paths, notice, recorded)


def _as_results(rows: Iterable[Result | dict[str, Any]]) -> Iterable[Result]:
    """A program's results, or their dicts. A list stays one, so that it can be read again."""
    results = (
        typed(row, Result, "A row", "the result") if isinstance(row, dict) else row for row in rows
    )
    return list(results) if isinstance(rows, Sequence) else results


@contextlib.contextmanager
def _opened(path: str, notice: Notice) -> Iterator[ResultFile]:
    """Results that can be read more than once, even from a pipe."""
    is_stored = path != "-" and (os.path.isfile(path) or os.path.isdir(path))
    with contextlib.closing(Recording()) as recording:
        open_bytes = open_unbuffered if is_stored else recording.open
        yield ResultFile(path, functools.cache(notice), recorded, open_bytes)


def with_results(use: Callable[..., T], notice: Notice, *inputs: Results) -> T:
    """What `use` gives for the results of each input, in which a case counts once.

    It is called again if a case turns out to repeat, so it must read all before it writes.
    """
    return with_readings(lambda *readings: use(*map(iter, readings)), notice, *inputs)


def with_readings(use: Callable[..., T], notice: Notice, *inputs: Results) -> T:
    """As `with_results`, with a `Reading` of each input, which can give some results again."""
    from ..analysis.report import repeats

    with contextlib.ExitStack() as stack:

        def files_of(given: Any) -> Sequence[Iterable[Result]]:
            files = [_opened(path, notice) for path in paths_in(given)]
            return list(map(stack.enter_context, files)) or [_as_results(given)]

        return repeats.with_readings(use, notice, *map(files_of, inputs))
