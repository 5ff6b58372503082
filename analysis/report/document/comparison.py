"""The document of `compare`."""

from collections.abc import Sequence

from ...stats.rows import ReportRow
from ..catalogue import declared
from ..compare import Comparison
from ..flipped_cases import FlippedCase
from ..names import namer
from .blocks import Bullets, Document, Listing, Opening, Sentence
from .flips import counts_sentence, flipped_sections
from .lines import failures, whose_win_rate

_HEADERS = ("first", "second", "difference", "95% interval", "p", "paired")


def _line(row: ReportRow) -> list[str]:
    figure = declared(row["figure"])
    values = [figure.shown(row[key]) for key in ("first_value", "second_value", "difference")]
    interval = figure._replace(key="difference").interval(row)
    return [figure.title, *values, interval, f"{row['p']:.2g}", f"{row['n']:,}"]


def _flips_by_figure(rows: Sequence[ReportRow]) -> Listing:
    """The opening has the counts of a single figure."""
    lines = [
        (declared(one["figure"]).title, f"{one['broke']:,}", f"{one['fixed']:,}") for one in rows
    ]
    return Listing("", ("broke", "fixed"), lines if len(lines) > 1 else [])


def comparison_document(
    comparison: Comparison, on_noise: str = "", examples: Sequence[FlippedCase] = ()
) -> Document:
    sides = [comparison.rows[0][side] for side in ("first", "second")]
    first, second = map(namer(sides, full=True), sides)
    if first == second and comparison.files:
        first, second = (f"{file} ({first})" for file in comparison.files)
    flips = comparison.flips
    opening = [Sentence("outputs", text) for text in (comparison.opening, counts_sentence(flips))]
    return [
        failures(comparison.failures),
        Opening([*opening, Sentence("judge", on_noise)] if on_noise else opening),
        Bullets([f"first: {first}", f"second: {second}"]),
        Listing("", _HEADERS, [_line(row) for row in comparison.rows]),
        _flips_by_figure(comparison.rows),
        Bullets([note for note in (whose_win_rate(sides), *comparison.notes) if note]),
        *flipped_sections(flips, examples),
    ]
