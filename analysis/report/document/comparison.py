"""The document of `compare`."""

from ...stats.rows import ReportRow
from ..catalogue import declared
from ..compare import Comparison
from ..names import namer
from .blocks import Bullets, Document, Listing
from .lines import failures, whose_win_rate

_HEADERS = ("first", "second", "difference", "95% interval", "p", "paired")


def _line(row: ReportRow) -> list[str]:
    figure = declared(row["figure"])
    values = [figure.shown(row[key]) for key in ("first_value", "second_value", "difference")]
    interval = figure._replace(key="difference").interval(row)
    return [figure.title, *values, interval, f"{row['p']:.2g}", f"{row['n']:,}"]


def comparison_document(comparison: Comparison) -> Document:
    sides = [comparison.rows[0][side] for side in ("first", "second")]
    first, second = map(namer(sides, full=True), sides)
    if first == second and comparison.files:
        first, second = (f"{file} ({first})" for file in comparison.files)
    return [
        failures(comparison.failures),
        comparison.opening,
        Bullets([f"first: {first}", f"second: {second}"]),
        Listing("", _HEADERS, [_line(row) for row in comparison.rows]),
        Bullets([note for note in (whose_win_rate(sides), *comparison.notes) if note]),
    ]
