"""The charts of the parts of rows: their categories, criteria, subsets and so on."""

from collections.abc import Iterator, Sequence

from ..catalogue import BREAKDOWNS, Topic
from ..suite import Suites
from .blocks import Chart, Line
from .lines import main_figures, parts_listing, parts_of, plots, shares_of


def breakdown_charts(
    wholes: Sequence[Line], topics: Sequence[Topic], suites: Suites
) -> Iterator[Chart]:
    """A chart of the wholes' shares, and one for each breakdown that they have."""

    def chart(title: str, heading: str, parts: Sequence[Line]) -> Chart:
        figures = main_figures(parts, topics)
        return Chart(title, plots(parts, figures), [parts_listing(heading, parts, figures)])

    best_of_n = all(whole.row["kind"] == "best_of_n" for whole in wholes)
    yield chart("First places" if best_of_n else "Categories", "", list(shares_of(wholes)))
    for breakdown in BREAKDOWNS.values():
        parts = list(parts_of(wholes, breakdown, suites))
        title = breakdown.key.capitalize()
        yield chart(title, breakdown.title, parts)
        shares = list(shares_of(parts, named_after_whole=True))
        yield chart(f"{title}, by category", breakdown.title, shares)
