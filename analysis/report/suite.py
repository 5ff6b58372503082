"""What a benchmark may add to a report. The report is handed these, and knows none by name."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar

from ..judgment import Judgment
from ..stats.rows import ReportRow
from .document.blocks import Line, Listing

if TYPE_CHECKING:
    from .columns import Table

Detail = tuple[str, Sequence[float]]
"""A name, and one number for each of the suite's `columns`."""


class Suite:
    """How the results that share a `Result.suite` are scored. This one adds nothing.

    A suite's own figures are shown to people once its module declares them: see `catalogue.py`.
    """

    breakdowns: ClassVar[Mapping[str, str]] = {}
    """Keys of a row, each with a field of `meta`. The key holds figures for each of its values."""

    columns: ClassVar[tuple[str, ...]] = ()
    """The names of the numbers that `details` gives. Runs are compared on one called `credit`."""

    scale: ClassVar[tuple[float, float] | None] = None
    """The scale of ratings that do not record theirs."""

    weighted: ClassVar[bool] = False
    """Whether the win rate is the mean of the judge's probabilities, not of its verdicts."""

    checked: ClassVar[bool] = False
    """Whether every case has `strict` and `loose` checks, so that a failed one lacks them."""

    tests_judges: ClassVar[bool] = False
    """Whether the outputs come with the benchmark, so that its score is the judge's."""

    headlines: ClassVar[tuple[str, ...]] = ()
    """The first of these figures that a row has is its `benchmark_score`."""

    def facet(self, breakdown: str) -> str | None:
        """The page's filter for the cases of a part, if the breakdown is the suite's own."""
        return f"meta.{self.breakdowns[breakdown]}" if breakdown in self.breakdowns else None

    def details(self, judgment: Judgment) -> Iterable[Detail]:
        """The numbers to keep in `Table.details`, since the result itself is not kept."""
        return ()

    def figures(self, table: Table, row: ReportRow) -> ReportRow:
        """`row`, which holds the general figures, with the suite's own."""
        return row

    def part_figures(self, part: Table) -> ReportRow | None:
        """The figures of one part of a breakdown. None stands for its kind's headline."""
        return None

    def pooled(self, entries: Sequence[tuple[Table, ReportRow]]) -> None:
        """Add to the suite's rows any figures that are fitted to several rows at once."""

    def cautions(self, table: Table, row: ReportRow) -> Iterable[str]:
        return ()

    def tables(self, lines: Sequence[Line]) -> Iterable[Listing]:
        """Tables for people, which take the place of the usual ones of breakdowns."""
        return ()

    def headline(self, row: ReportRow) -> ReportRow:
        """`benchmark_score` as a share, and in `benchmark_metric` the figure that it repeats."""
        name = next((name for name in self.headlines if name in row), None)
        if name is None:
            return {}
        top = row.get("scale", (0, 1))[1] if name == "mean_score" else 1
        found: ReportRow = {"benchmark_metric": name, "benchmark_score": row[name] / top}
        for suffix in ("_ci", "_bounds"):
            if ends := row.get(name + suffix):
                found[f"benchmark_score{suffix}"] = [end / top for end in ends]
        return found


Suites = Callable[[str | None], Suite]
"""Finds the suite that `Result.suite` names."""


_NONE = Suite()


def no_suites(name: str | None) -> Suite:
    return _NONE
