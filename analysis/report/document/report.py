"""The document of a report: failed gates, the conclusion, and then the figures behind it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...stats.rows import ReportRow
from ..build import Report
from ..catalogue import Figure, Topic, count, declared, dollars, figures_in
from ..names import judge_name
from ..wording import listed
from .blocks import Block, Callout, Chart, Document, Figures, Line, Opening, Plot, Section
from .breakdowns import breakdown_charts
from .groups import groups_section
from .leaderboards import head_to_head, leaderboard_chart
from .lines import failures, lines_of, main_figures, rows_of, varying, warnings_of, whose_win_rate
from .verdicts import CountAnswers, confusion_chart, verdict_chart

_REPEAT_PROMPT_STRICT = ("mean_score", "score_sd", "pass_rate", "passed")


class Medium(NamedTuple):
    """How much a document may hold, and what is known of its cases. The defaults suit text."""

    most_rows: int = 200
    most_pairings: int = 15
    count_answers: CountAnswers = lambda line, criterion: Counter()


def _basis(rows: Sequence[ReportRow]) -> str:
    """What the conclusion rests on. Coverage allows for the cases that a run never reached."""
    results, scored = (sum(row[key] for row in rows) for key in ("n", "ok"))
    planned = round(sum(row["ok"] / row["coverage"] if row["ok"] else row["n"] for row in rows))
    unit = "planned cases" if planned > results else "results"
    judges = listed(list(dict.fromkeys(map(judge_name, rows))), most=3)
    if settled := sum(row.get("proxy", 0) for row in rows):
        scored, judges = scored - settled, f"{judges}, and {settled:,} settled by a proxy"
    return f"{scored:,} of {planned:,} {unit} scored by {judges}"


def _compared(title: str, lines: Sequence[Line], figures: Sequence[Figure]) -> Chart:
    """Several lines side by side on each figure, from the highest down."""
    found = []
    for figure in figures:
        if len(lines) > 1 and not figure.minor:
            having = [line for line in lines if figure.is_in(line.row)]
            having.sort(key=lambda line: -line.row[figure.key])
            found.append(Plot(figure.title, "intervals", having, [figure]))
    return Chart(title, found)


def _benchmarks(report: Report, lines: Sequence[Line]) -> Iterator[Section]:
    """Each benchmark's score and its other figures, and the tables that it lays out itself."""
    by_suite: dict[str, list[Line]] = {}
    for line in lines:
        if "benchmark_score" in line.row:
            by_suite.setdefault(line.row["suite"], []).append(line)
    for name, own in by_suite.items():
        score, *others = figures_in(rows_of(own), "benchmark")
        if len(metrics := {line.row["benchmark_metric"] for line in own}) == 1:
            metric = declared(metrics.pop())
            score = score._replace(title=f"{score.title} ({metric.title})")
            others = [figure for figure in others if figure != metric]
        figures = [score, *others]
        blocks = _compared("Benchmark scores", own, figures), Figures("Scores", own, figures)
        yield Section(f"Benchmark: {name}", [*blocks, *report.suites(name).tables(own)])


def _breakdowns(report: Report, lines: Sequence[Line], topics: Sequence[Topic]) -> Iterator[Chart]:
    """Text leaves them out where benchmarks have shown them in tables of their own."""
    shown = all(
        "benchmark_score" in line.row and list(report.suites(line.row["suite"]).tables([line]))
        for line in lines
    )
    for chart in breakdown_charts(lines, topics, report.suites):
        yield chart._replace(text=()) if shown else chart


def _without_repeats(row: ReportRow) -> ReportRow:
    if "prompt_strict" not in row:
        return row
    return {key: value for key, value in row.items() if key not in _REPEAT_PROMPT_STRICT}


def _outputs(
    report: Report, every: Sequence[Line], topics: Sequence[Topic], medium: Medium
) -> Section:
    """A pooled row holds the pairings of many models, so it says nothing of any one output."""
    unpooled = [line for line in every if "pooled" not in line.row]
    lines = [line._replace(row=_without_repeats(line.row)) for line in unpooled]
    figures = figures_in(rows_of(lines), "outputs")
    shares, *breakdowns = _breakdowns(report, lines, topics)
    blocks: list[Block] = [
        _compared("Scores", lines, figures),
        shares,
        Figures("The outputs' figures", lines, figures, whose_win_rate(rows_of(lines))),
        verdict_chart(lines, medium.count_answers),
        *breakdowns,
    ]
    pooled = len(lines) < len(every)  # Or else the pairings are the lines above.
    pairings = report.pairings(medium.most_pairings)
    blocks.append(head_to_head(pairings, report.leaderboards, in_text=pooled))
    return Section("The outputs", blocks)


def _cost_chart(every: Sequence[Line]) -> Chart:
    """Judges by the figure that one is recommended on, and by the cost of a case."""

    def having(figure: Figure) -> list[Line]:
        return [line for line in every if figure.is_in(line.row)]

    merit = max(declared("accuracy"), declared("mean_error"), key=lambda one: len(having(one)))
    lines = having(merit)
    rows, fields = rows_of(lines), varying(rows_of(lines))
    costs = [row["cost_alone"] for row in rows]
    if None not in costs and any(costs):
        price, cases = Figure("cost_alone", "cost", dollars), 1000
        caption = "Dollars for 1,000 cases, as if run alone."
    else:
        price, cases = Figure("tokens_alone", "tokens", count), 1
        caption = "Tokens a case, as if run alone."
    points = []
    for line, row in zip(lines, rows, strict=True):
        name = row["strategy"] if fields == ["judge", "strategy"] else line.name
        priced = row | {price.key: row[price.key] / row["n"] * cases}
        points.append(line._replace(name=name, row=priced, column=row["judge"]))
    title = f"{merit.title} against {price.title}"
    if not ({"judge", "strategy", "setup"} & set(fields) and any(row[price.key] for row in rows)):
        return Chart(title, [])
    if any(point.badge for point in points):
        caption += " A ring marks the cheapest that is not measurably worse than the best."
    return Chart(title, [Plot("", "scatter", points, [merit, price], caption)])


def _judges(
    report: Report, every: Sequence[Line], topics: Sequence[Topic], medium: Medium
) -> Section:
    lines = [
        line._replace(badge="recommended") if line.row.get("recommended") else line
        for line in every
    ]
    rows, note = rows_of(lines), ""
    if any("accuracy" in row and row.get("agreement", 1) < 1 for row in rows):
        note = "Accuracy counts each order's vote, so a pair whose orders disagree is half right."
    blocks: list[Block] = [
        _cost_chart(lines),
        _compared("Judges compared", lines, main_figures(lines, ["judge"])),
        Figures("The judge's figures", lines, figures_in(rows, "judge"), note),
        confusion_chart(lines, medium.count_answers),
        *_breakdowns(report, lines, topics),
    ]
    name, *others = dict.fromkeys(map(judge_name, rows))
    return Section("The judges" if others else f"The judge: {name}", blocks)


def report_document(report: Report, medium: Medium | None = None) -> Document:
    medium = medium or Medium()
    lines = lines_of(report.overall)[: medium.most_rows]
    # A benchmark's figures are those of whatever it tests.
    of_outputs: list[Topic] = ["outputs"]
    of_judge: list[Topic] = ["judge"]
    tests_judges = any(report.suites(line.row.get("suite")).tests_judges for line in lines)
    (of_judge if tests_judges else of_outputs).insert(0, "benchmark")
    sections = [
        _outputs(report, lines, of_outputs, medium),
        _judges(report, lines, of_judge, medium),
    ]
    if report.opening and report.opening[0].about == "judge":
        sections.reverse()
    if report.by:
        sections.append(groups_section(report, lines, of_outputs, of_judge, medium.most_rows))
    costs = Figures("", lines, figures_in(rows_of(lines), "run"))
    whole_run = [board for board in report.leaderboards if not board.judged["group"]]
    blocks: list[Block] = [
        failures(report.failures),
        Opening(report.opening, _basis(report.overall)),
        *_benchmarks(report, lines),
        leaderboard_chart(report.leaderboards, whole_run, varying(report.overall)),
        Callout("warning", "Take care", [*warnings_of(lines), *report.notes]),
        *sections,
        Section("Cases and cost", [costs]),
    ]
    if len(lines) < len(report.overall):
        rows = f"{len(lines):,} of {len(report.overall):,} rows"
        blocks.append(f"These are the first {rows}. --json gives all.")
    return blocks
