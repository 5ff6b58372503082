"""The charts of the parts of rows: their categories, criteria, subsets and so on."""

from collections.abc import Iterator, Sequence

from ...stats.rows import ReportRow
from ..catalogue import BREAKDOWNS, Breakdown, Filter, Topic, declared
from ..kinds import figures_of
from ..suite import Suites
from ..wording import as_rate, of_name
from .blocks import Chart, Line
from .lines import listing, main_figures, plots

MOST_INTERVALS = 3
"""A table of more figures than this has no room for their intervals."""


def _part(whole: Line, name: str, figures: ReportRow, cases: Filter) -> Line:
    inherited = {key: whole.row[key] for key in ("kind", "sequential", "scale") if key in whole.row}
    return Line(name, inherited | figures, {**whole.cases, **cases}, whole.column, whole.colour)


def _parts(wholes: Sequence[Line], breakdown: Breakdown, suites: Suites) -> Iterator[Line]:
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
            if breakdown.key == "criteria" and figures_of(whole.row["kind"]).has_own_criteria:
                figures = as_rate(figures, "met_rate")
            yield _part(whole, title, figures, {facet: name})


def _shares(wholes: Sequence[Line], named_after_whole: bool = False) -> Iterator[Line]:
    """A line for each category or model that a whole has a share for, in the whole's column."""
    for whole in wholes:
        stopping = {key: whole.row.get(key) for key in ("anytime_valid", "fixed_width")}
        for name in whole.row.get("shares", ()):
            figures = of_name(whole.row, name) | stopping
            title = f"{whole.name}: {name}" if named_after_whole else name
            yield _part(whole, title, figures, figures_of(whole.row["kind"]).cases_of_share(name))


def breakdown_charts(
    wholes: Sequence[Line], topics: Sequence[Topic], suites: Suites
) -> Iterator[Chart]:
    """A chart of the wholes' shares, and one for each breakdown. Each whole has a column."""
    wholes = [whole._replace(column=whole.name if wholes[1:] else "") for whole in wholes]

    def chart(title: str, heading: str, parts: Sequence[Line]) -> Chart:
        figures = main_figures(parts, topics)
        having = [part for part in parts if any(figure.is_in(part.row) for figure in figures)]
        with_intervals = figures if len(figures) <= MOST_INTERVALS else ()
        table = listing(heading, having, [declared("n"), *figures], with_intervals)
        return Chart(title, plots(parts, figures), [table])

    titles = {figures_of(whole.row["kind"]).shares_title for whole in wholes}
    yield chart(titles.pop() if len(titles) == 1 else "Categories", "", list(_shares(wholes)))
    for breakdown in BREAKDOWNS.values():
        parts, title = list(_parts(wholes, breakdown, suites)), breakdown.key.capitalize()
        yield chart(title, breakdown.title, parts)
        shares = list(_shares(parts, named_after_whole=True))
        yield chart(f"{title}, by category", breakdown.title, shares)
