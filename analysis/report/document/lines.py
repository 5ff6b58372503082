"""Rows and their parts as named lines, and the tables and plots that any lines can make."""

from collections.abc import Collection, Iterator, Sequence

from ...stats.rows import ReportRow
from ..catalogue import Figure, Filter, Topic, figures_in
from ..kinds import figures_of
from ..names import NONE, group_value, namer, row_fields
from ..wording import as_rate, listed
from .blocks import Callout, Line, Listing, Plot

MOST_FAILURES = 20

_OF_ONE_ROW = ("candidate", "baseline", "scale")
"""A leaderboard lacks these because it spans many, as a pooled row lacks the models."""


def failures(unmet: Sequence[str]) -> Callout:
    items = list(unmet[:MOST_FAILURES])
    if len(unmet) > MOST_FAILURES:
        items.append(f"And {len(unmet) - MOST_FAILURES:,} more.")
    return Callout("failure", "FAILED: a requirement is not met", items)


def varying(rows: Sequence[ReportRow]) -> list[str]:
    """The fields that say what was judged and how, as far as these rows differ in them."""
    every = [row_fields(row) for row in rows]
    fields = every[0] if every else {}
    return [field for field in fields if len({own[field] for own in every}) > 1]


def cases_of(row: ReportRow, fields: Collection[str]) -> Filter:
    """The filter for a row's cases, among rows that differ in `fields` and their groups."""
    given, spans_many = row_fields(row), "pooled" in row or "n" not in row
    cases = {
        field: given[field] or NONE
        for field in fields
        if given[field] or not (spans_many and field in _OF_ONE_ROW)
    }
    return cases | {f"by.{name}": group_value(value) for name, value in row["group"].items()}


def lines_of(rows: Sequence[ReportRow]) -> list[Line]:
    """Each row under the name that sets it apart from the others, in the colour of its judge."""
    name, fields = namer(rows), varying(rows)
    colours = {judge: at for at, judge in enumerate(dict.fromkeys(row["judge"] for row in rows))}
    return [
        Line(name(row), with_pass_rate(row), cases_of(row, fields), colour=colours[row["judge"]])
        for row in rows
    ]


def with_pass_rate(row: ReportRow) -> ReportRow:
    return as_rate(row, "pass_rate") if "passed" in row else row


def rows_of(lines: Sequence[Line]) -> list[ReportRow]:
    return [line.row for line in lines]


def main_figures(lines: Sequence[Line], topics: Sequence[Topic]) -> list[Figure]:
    """Those that are worth a plot, or a column in a table of parts."""
    return [figure for figure in figures_in(rows_of(lines), *topics) if not figure.minor]


def listing(
    title: str, lines: Sequence[Line], figures: Sequence[Figure], with_intervals: Collection[Figure]
) -> Listing:
    """A table with a column for each figure, and beside some of them one for their intervals."""
    headers = []
    cells = [[f"{line.column}: {line.name}" if line.column else line.name] for line in lines]
    for figure in figures:
        titles = [figure.title, "95% interval"] if figure in with_intervals else [figure.title]
        headers += titles
        for own, line in zip(cells, lines, strict=True):
            own += line.texts(figure)[: len(titles)]
    return Listing(title, headers, cells)


def plots(lines: Sequence[Line], figures: Sequence[Figure]) -> list[Plot]:
    """One for each figure: a heat map of names against columns, or intervals if either is alone.

    Figures that every line has come first.
    """
    names, columns = {line.name for line in lines}, {line.column for line in lines}
    if len(names) == 1 and len(columns) > 1:
        lines = [line._replace(name=line.column, column=line.name) for line in lines]
    found = []
    for figure in figures:
        having = [line for line in lines if figure.is_in(line.row)]
        if len(names) > 1 and len(columns) > 1:
            found.append(Plot(figure.title, "heat map", having, [figure]))
        elif having:
            shared = f"{having[0].column}." if having[0].column else ""
            found.append(Plot(figure.title, "intervals", having, [figure], shared))
    return sorted(found, key=lambda plot: len(plot.lines) < len(lines))


def warnings_of(lines: Sequence[Line]) -> Iterator[str]:
    """Each warning once, after the lines that it concerns unless that is all of them."""
    concerned: dict[str, list[str]] = {}
    for line in lines:
        for warning in line.row["warnings"]:
            concerned.setdefault(warning, []).append(line.name)
    for warning, names in concerned.items():
        yield warning if len(names) == len(lines) else f"{listed(names)}: {warning}"


def whose_win_rate(rows: Sequence[ReportRow]) -> str:
    """A sentence that says whose win rate the rows give, or nothing if they hold no pairs."""
    sides = {
        (row.get("candidate", "output 2"), row.get("baseline", "output 1"))
        for row in rows
        if figures_of(row["kind"]).outputs == 2
    }
    if len(sides) > 1:
        return "A win rate is that of the row's candidate against its baseline."
    return "".join(f"The win rate is that of {ours} against {theirs}." for ours, theirs in sides)
