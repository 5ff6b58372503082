"""Files of results for the tasks that start from them, with the benchmarks' own formats."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from ..readers.results import read_results
from ..records import Notice, Result
from ..suites.benchmarks import recorded


def load_results(paths: Iterable[str | Path], notice: Notice) -> Iterator[Result]:
    return read_results(paths, notice, recorded)


def load_merged(paths: Sequence[str], notice: Notice) -> Iterator[Result]:
    """The results of several files, in which a case that they share counts once."""
    from ..analysis.report.merging import merged

    return merged([load_results([path], notice) for path in paths], notice)
