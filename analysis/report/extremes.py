"""Sentences on the highest and the lowest of several parts."""

from collections.abc import Iterator, Sequence

from ..stats.rows import ReportRow
from .names import group_name
from .wording import main_figure, with_interval


def of_benchmark(rows: Sequence[ReportRow], names: Sequence[str]) -> str:
    name, row = max(zip(names, rows, strict=True), key=lambda one: one[1]["benchmark_score"])
    text = f"{name} scores {with_interval(row, 'benchmark_score')} on {row['suite']}"
    return f"{text}, the highest of the {len(rows):,}." if len(rows) > 1 else f"{text}."


def of_groups(whole: ReportRow, rows: Sequence[ReportRow]) -> Iterator[str]:
    """Groups that are numbers, such as steps, make a trend. Others have a highest and a lowest."""
    name, title, _ = main_figure(whole)
    rows = [own for row in rows if name in (own := main_figure(row, whole)[2])]
    if len(rows) < 2:
        return

    def at(row: ReportRow) -> str:
        return f"{with_interval(row, name)} at {group_name(row['group'])}"

    values = [value for row in rows for value in row["group"].values()]
    if len(values) == len(rows) and all(type(value) in (int, float) for value in values):
        yield f"The {title} goes from {at(rows[0])} to {at(rows[-1])}."
    else:
        low, *_, high = sorted(rows, key=lambda row: row[name])
        yield f"Among the groups, the {title} runs from {at(low)} to {at(high)}."
