"""Rows and their parts as named lines, and the tables and plots that any lines can make."""

from collections.abc import Callable, Collection, Iterator, Sequence

from ...stats.rows import Row
from ..catalogue import Breakdown, Figure, Filter, Topic, declared, figures_in
from ..names import DEFAULT_SETUP, group_value, namer
from ..suite import Suites
from ..wording import as_rate, listed, of_name
from .blocks import Line, Listing, Notice, Plot

MOST_FAILURES = 20
MOST_INTERVALS = 3
"""A table of more figures than this has no room for their intervals."""

_RUN_FIELDS = ("judge", "strategy", "candidate", "baseline", "suite", "setup")


def failures(unmet: Sequence[str]) -> Notice:
    items = list(unmet[:MOST_FAILURES])
    if len(unmet) > MOST_FAILURES:
        items.append(f"And {len(unmet) - MOST_FAILURES:,} more.")
    return Notice("failure", "FAILED: a requirement is not met", items)


def varying(rows: Sequence[Row]) -> list[str]:
    """The fields that say what was judged and how, as far as these rows differ in them."""
    return [field for field in _RUN_FIELDS if len({row.get(field) for row in rows}) > 1]


def cases_of(row: Row, fields: Collection[str]) -> Filter:
    """The filter for a row's cases, among rows that differ in `fields` and their groups."""
    given = {"setup": DEFAULT_SETUP} | row
    cases = {field: given[field] for field in fields if field in given}
    return cases | {f"by.{name}": group_value(value) for name, value in row["group"].items()}


def lines_of(rows: Sequence[Row]) -> list[Line]:
    """Each row under the name that sets it apart from the others, in the colour of its judge."""
    name, fields = namer(rows), varying(rows)
    colours = {judge: at for at, judge in enumerate(dict.fromkeys(row["judge"] for row in rows))}
    return [
        Line(name(row), with_pass_rate(row), cases_of(row, fields), colour=colours[row["judge"]])
        for row in rows
    ]


def with_pass_rate(row: Row) -> Row:
    return as_rate(row, "pass_rate") if "passed" in row else row


def rows_of(lines: Sequence[Line]) -> list[Row]:
    return [line.row for line in lines]


def _part(whole: Line, name: str, figures: Row, cases: Filter) -> Line:
    inherited = {key: whole.row[key] for key in ("sequential", "scale") if key in whole.row}
    return Line(name, inherited | figures, {**whole.cases, **cases}, whole.column, whole.colour)


def as_columns(lines: Sequence[Line]) -> list[Line]:
    """Lines whose parts will stand side by side, if there are several."""
    return [line._replace(column=line.name if len(lines) > 1 else "") for line in lines]


def parts_of(wholes: Sequence[Line], breakdown: Breakdown, suites: Suites) -> Iterator[Line]:
    """A line for each part of each whole, such as its criteria, in the whole's column."""
    for whole in wholes:
        parts = whole.row.get(breakdown.key, {})
        facet = suites(whole.row.get("suite")).facet(breakdown.key) or breakdown.facet
        scales_differ = any("scale" in figures for figures in parts.values())
        for name, figures in parts.items():
            title, scale = name, figures.get("scale", whole.row.get("scale"))
            if figures.get("fault"):
                title = f"{name} (a fault)"
            elif scales_differ and scale and "mean_score" in figures:
                title = "{} ({:g}-{:g})".format(name, *scale)
            if whole.row["kind"] == "rubrics" and breakdown.key == "criteria":
                figures = as_rate(figures, "met_rate")
            yield _part(whole, title, figures, {facet: name})


def shares_of(wholes: Sequence[Line], named_after_whole: bool = False) -> Iterator[Line]:
    """A line for each category or model that a whole has a share for, in the whole's column."""
    for whole in wholes:
        for name in whole.row.get("shares", ()):
            figures = of_name(whole.row, name) | {"anytime_valid": whole.row.get("anytime_valid")}
            is_model = whole.row.get("kind") == "best_of_n" and not name.startswith("output ")
            cases = {"model": name, "outcome": "won"} if is_model else {"verdict": name}
            title = f"{whole.name}: {name}" if named_after_whole else name
            yield _part(whole, title, figures, cases)


def main_figures(lines: Sequence[Line], topics: Sequence[Topic]) -> list[Figure]:
    """Those that are worth a plot, or a column in a table of parts."""
    return [figure for figure in figures_in(rows_of(lines), *topics) if not figure.minor]


def listing(
    title: str,
    lines: Sequence[Line],
    figures: Sequence[Figure],
    with_interval: Callable[[Figure], bool],
) -> Listing:
    """A table with a column for each figure, and beside some of them one for their intervals."""
    headers = []
    cells = [[f"{line.column}: {line.name}" if line.column else line.name] for line in lines]
    for figure in figures:
        titles = [figure.title, "95% interval"] if with_interval(figure) else [figure.title]
        headers += titles
        for own, line in zip(cells, lines, strict=True):
            own += line.texts(figure)[: len(titles)]
    return Listing(title, headers, cells)


def parts_listing(title: str, parts: Sequence[Line], figures: Sequence[Figure]) -> Listing:
    """The parts that have any of the figures, each with its number of cases."""
    parts = [part for part in parts if any(figure.is_in(part.row) for figure in figures)]
    return listing(
        title, parts, [declared("n"), *figures], lambda _: len(figures) <= MOST_INTERVALS
    )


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
