"""The section on the groups that --by divides a run into."""

import math
from collections.abc import Iterator, Sequence
from statistics import fmean

from ...stats.rows import ReportRow
from ..build import Report
from ..catalogue import Figure, Topic, declared
from ..names import group_name, group_values
from ..wording import listed, main_figure
from .blocks import Block, Callout, Chart, Line, Listing, Section, TextBlock
from .breakdowns import breakdown_charts
from .leaderboards import ratings_by_group
from .lines import cases_of, listing, main_figures, plots, varying, warnings_of, with_pass_rate

MOST_STEPS = 25
MOST_LINES = 200
MOST_TESTED = 4


def _pooled(lines: Sequence[Line], figures: Sequence[Figure]) -> Line:
    """Several numbered groups in a line. Their means can be pooled, but not their intervals."""
    rows = [line.row for line in lines]
    pooled: ReportRow = {key: sum(row[key] for row in rows) for key in ("n", "unjudged")}
    for figure in figures:
        key, size = figure.key, figure.mean_over
        if any("proxy" in row and key not in row for row in rows):
            continue  # The groups that have it are those that the proxy doubted.
        if known := [row for row in rows if key in row and row.get(size)]:
            pooled[key] = fmean([row[key] for row in known], [row[size] for row in known])
    return Line(" to ".join(dict.fromkeys([lines[0].name, lines[-1].name])), pooled)


def _as_text(by: Sequence[str], whole: ReportRow, rows: Sequence[ReportRow]) -> Iterator[TextBlock]:
    """The figure that stands for the `whole` in each group. Many numbered groups share lines."""
    key, title, _ = main_figure(whole)
    main = declared(key)._replace(title=title)
    against_labels = declared("accuracy" if "accuracy" in whole else "mean_error")
    means = [main, declared("mean_length"), against_labels]
    values = [value for row in rows for value in row["group"].values()]
    numbered = len(by) == 1 and all(isinstance(value, int | float) for value in values)
    step = math.ceil(len(rows) / MOST_STEPS) if numbered else 1
    lines = []
    for row in rows[: step * MOST_LINES]:
        _, _, figures = main_figure(row, whole)
        lines.append(Line(group_values(row["group"]), figures | {"unjudged": row["n"] - row["ok"]}))
    if step > 1:
        lines = [_pooled(lines[at : at + step], means) for at in range(0, len(lines), step)]
    counts = [declared("n"), declared("unjudged")]
    yield listing(", ".join(by), lines, [*counts, *means], [main])
    if len(lines) < len(rows):
        yield f"--json gives each of the {len(rows):,} groups, with its intervals."


def _welch_tests(name: str, row: ReportRow) -> Iterator[list[str]]:
    """Each pair of groups once, with the higher first."""
    ours = group_name(row["group"])
    for criterion, figures in {"": row, **row.get("criteria", {})}.items():
        for test in figures.get("welch", ()):
            theirs = group_name(test["against"])
            if (test["t"], ours) > (0, theirs):
                title = " ".join(filter(None, (name, ours, criterion, "against", theirs)))
                chances = f"{test['p']:.2g}", f"{test['p_clustered']:.2g}"
                yield [title, f"{test['difference']:+.2f}", f"{test['t']:.2f}", *chances]


def groups_section(
    report: Report,
    wholes: Sequence[Line],
    of_outputs: Sequence[Topic],
    of_judge: Sequence[Topic],
    most_rows: int,
) -> Section:
    """`wholes` are the lines of the whole run. The charts take the first `most_rows` groups."""
    by, fields = listed(report.by), varying(report.overall)
    lines: list[Line] = []
    text: list[TextBlock] = []
    tests: list[list[str]] = []
    for whole, rows in zip(wholes, report.groups, strict=False):
        if not rows:
            continue
        name = whole.name if len(wholes) > 1 else ""
        text += [f"{name}:" if name else "", *_as_text(report.by, whole.row, rows)]
        if len(rows) <= MOST_TESTED:
            tests += [test for row in rows for test in _welch_tests(name, row)]
        for row in rows[: most_rows - len(lines)]:
            cases, group = {**whole.cases, **cases_of(row, ())}, group_values(row["group"])
            lines.append(Line(name, with_pass_rate(row), cases, group, whole.colour))
    blocks: list[Block] = [
        ratings_by_group(f"Ratings by {by}", report.leaderboards, fields),
        Chart(f"The outputs by {by}", plots(lines, main_figures(lines, of_outputs)), text),
        Chart(f"The judge by {by}", plots(lines, main_figures(lines, of_judge))),
    ]
    groups = [line._replace(name=f"{line.name} {line.column}".strip()) for line in lines]
    for chart in breakdown_charts(groups, [*of_outputs, *of_judge], report.suites):
        blocks.append(Chart(f"{chart.title} by {by}", chart.plots))
    blocks += [
        Listing("Welch's test of mean scores", ("difference", "t", "p", "p clustered"), tests),
        Callout("aside", "Warnings on single groups", list(warnings_of(groups))),
    ]
    return Section(f"By {by}", blocks)
