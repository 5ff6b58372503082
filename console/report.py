"""What people read of a report or a comparison: failed gates, the answer, and then the figures."""

import itertools
import math
import sys
from collections.abc import Iterable, Iterator, Sequence

from ..analysis.report.build import Report
from ..analysis.report.catalogue import declared
from ..analysis.report.compare import Comparison
from ..analysis.report.leaderboard import Leaderboard
from ..analysis.report.names import group_name, group_value, judge_name, namer, whose_win_rate
from ..analysis.report.opening import leader
from ..analysis.report.suite import Listing, Suite
from ..analysis.report.wording import as_pass_rate, counted, listed, shown, span
from ..analysis.stats.rows import Row
from ..config.analysis import CompareOptions, ReportOptions
from . import figures
from .figures import Named
from .output import Output, write_text
from .progress import say
from .tables import Block, Bullets, Heading, markdown, terminal

MOST_ROWS = 200
MOST_STEPS = 25
MOST_PAIRINGS = 15
MOST_TESTED = 4
MOST_FAILURES = 20
MOST_WARNINGS = 5  # On standard error, beside --json, whose rows hold them all.


def _failures(failures: Sequence[str]) -> Iterator[Block]:
    if failures:
        yield Heading("FAILED: a requirement is not met")
        more = len(failures) - MOST_FAILURES
        yield Bullets([*failures[:MOST_FAILURES], *[f"And {more:,} more."] * (more > 0)])


def _named(rows: Sequence[Row]) -> Named:
    name = namer(rows)
    return [(name(row), row) for row in rows[:MOST_ROWS]]


def _judges(rows: Sequence[Row]) -> str:
    name, *others = dict.fromkeys(map(judge_name, rows))
    return "The judges" if others else f"The judge: {name}"


def _boards(boards: Sequence[Leaderboard]) -> Iterator[Block]:
    grouped = any(board.judged["group"] for board in boards)
    name = namer([board.judged for board in boards]) if boards[1:] or grouped else judge_name
    for board in boards[:MOST_STEPS]:
        judged = board.judged
        prompts = counted(max(row["prompts"] for row in board.models), "prompt")
        yield Heading(f"Leaderboard: {name(judged)}, {prompts}")
        yield figures.leaderboard_table(board)
        if board.effects:
            worth = [f"{feature} {points:+z.0f}" for feature, points in board.effects.items()]
            yield f"The judge gave an output with twice as much so many points: {listed(worth)}."
        yield Bullets(board.warnings)
    if boards:
        yield (
            "A lead of 100 points wins 64% of comparisons. All the possible ranks hold together "
            "with 95% confidence."
        )
    if boards[MOST_STEPS:]:
        yield f"These are {MOST_STEPS} of {len(boards):,}. --leaderboard --json gives all."


def leaderboard_blocks(
    boards: Sequence[Leaderboard], failures: Sequence[str] = ()
) -> Iterator[Block]:
    yield from _failures(failures)
    boards = [board for board in boards if board.models]
    whole = [board for board in boards if not board.judged["group"]]
    name = namer([board.judged for board in whole])
    for board in whole:
        yield f"By {name(board.judged)}: {leader(board)}" if whole[1:] else leader(board)
    yield from _boards(boards)


def _benchmarks(made: Report, named: Named) -> Iterator[Block]:
    """Each benchmark's headline and its other figures, and the tables that it draws itself."""
    by_suite: dict[Suite, list[tuple[str, Row]]] = {}
    for label, row in named:
        if "benchmark_score" in row:
            by_suite.setdefault(made.suites(row["suite"]), []).append((label, row))
    for suite, its in by_suite.items():
        titles = {"benchmark_score": "benchmark score", **suite.titles}
        if len(metrics := {row["benchmark_metric"] for _, row in its}) == 1:
            metric = metrics.pop()
            titles["benchmark_score"] += f" ({titles.pop(metric, figures.title(metric))})"
        yield Heading(f"Benchmark: {its[0][1]['suite']}")
        yield figures.figure_table(its, list(titles), titles)
        yield from suite.tables(its)


def _section(heading: str, blocks: Sequence[Block]) -> Iterator[Block]:
    """Nothing, if no table has a figure in it."""
    cells = (
        cell
        for one in blocks
        if isinstance(one, Listing)
        for line in one.lines
        for cell in line[1:]
    )
    if any(map(any, cells)):
        yield Heading(heading)
        yield from filter(None, blocks)


def _models(made: Report, named: Named) -> Iterator[Block]:
    named = [
        (label, as_pass_rate(row) if "passed" in row else row)
        for label, row in named
        if "pooled" not in row
    ]
    rows = [row for _, row in named]
    suites = [made.suites(row.get("suite")) for row in rows]
    # A benchmark that draws tables of its own has shown its breakdowns there.
    usual = [one for one, suite in zip(named, suites, strict=True) if not [*suite.tables([one])]]
    blocks: list[Block] = [whose_win_rate(rows), figures.share_table(usual)]
    if rows:
        blocks.append(figures.figure_table(named, figures.names_in(rows, figures.OF_MODELS)))
    blocks += figures.breakdown_tables(usual, [key for suite in suites for key in suite.titles])
    if len(rows) < len(made.overall) and not made.by and made.size <= MOST_PAIRINGS:
        blocks.append(figures.pairing_table(_named(made.rows)))
    yield from _section("The outputs", blocks)


def _groups(made: Report) -> Iterator[Block]:
    """The groups of each row of the whole run. Many numbered groups share lines."""
    yield from _boards([board for board in made.leaderboards if board.judged["group"]])
    wholes = _named(made.overall) if made.by else ()
    for (label, whole), rows in zip(wholes, made.groups, strict=False):
        named = [(", ".join(map(group_value, row["group"].values())), row) for row in rows]
        numbered = all(
            isinstance(one, int | float) for row in rows for one in row["group"].values()
        )
        step = math.ceil(len(rows) / MOST_STEPS) if numbered and len(made.by) == 1 else 1
        kept = named[: step * MOST_ROWS]
        blocks: list[Block] = [figures.group_table(", ".join(made.by), kept, whole, step)]
        if step > 1 or len(kept) < len(rows):
            blocks.append(f"--json gives each of the {len(rows):,} groups, with its intervals.")
        if len(rows) <= MOST_TESTED:
            blocks.append(figures.welch_table([(group_name(row["group"]), row) for row in rows]))
        yield from _section(f"By {listed(made.by)}" + f": {label}" * (len(wholes) > 1), blocks)


def _warnings(named: Named) -> Iterator[str]:
    """Each warning once, after the rows that it concerns unless that is all of them."""
    concerned: dict[str, list[str]] = {}
    for label, row in named:
        for warning in row["warnings"]:
            concerned.setdefault(warning, []).append(label)
    for warning, labels in concerned.items():
        yield warning if len(labels) == len(named) else f"{listed(labels)}: {warning}"


def report_blocks(made: Report) -> Iterator[Block]:
    named = _named(made.overall)
    rows = [row for _, row in named]
    yield from _failures(made.failures)
    yield from (answer.text for answer in made.opening)
    yield from _benchmarks(made, named)
    yield from _boards([board for board in made.leaderboards if not board.judged["group"]])
    if notes := [*_warnings(named), *made.notes]:
        yield Heading("Take care")
        yield Bullets(notes)
    if len(rows) > 1:
        yield "With each figure: [95% interval], then its range with any unscored cases."
    yield from _models(made, named)
    table = figures.figure_table(named, figures.names_in(rows, figures.OF_JUDGE))
    yield from _section(_judges(rows), [table, *figures.judge_tables(named)])
    yield from _groups(made)
    table = figures.figure_table(named, figures.names_in(rows, figures.OF_RUN))
    yield from _section("Cases and cost", [table])
    if len(made.overall) > MOST_ROWS:
        yield f"These are the first {MOST_ROWS} of {len(made.overall):,} rows. --json gives all."


def comparison_blocks(made: Comparison) -> Iterator[Block]:
    yield from _failures(made.failures)
    yield made.opening
    sides = {side: made.rows[0][side] for side in ("first", "second")}
    called = namer(list(sides.values()), full=True)
    yield Bullets([f"{side}: {called(row)}" for side, row in sides.items()])
    star = "*" if made.rows[0].get("sequential") else ""
    lines = [
        (
            declared(name := row["figure"]).title,
            *(shown(name, row[key]) for key in ("first_value", "second_value", "difference")),
            span(name, row["difference_ci"]) + star,
            f"{row['p']:.2g}",
            f"{row['n']:,}",
        )
        for row in made.rows
    ]
    yield Listing("", ("first", "second", "difference", "95% interval", "p", "paired"), lines)
    yield Bullets([*filter(None, [whose_win_rate(list(sides.values()))]), *made.notes])


def _print_json(rows: Sequence[Row], remarks: Iterable[str], failures: Sequence[str]) -> None:
    Output(None).write_now(rows)
    say(*failures, *remarks)


def _print(blocks: Iterable[Block], as_markdown: bool, failures: Sequence[str]) -> None:
    """Where the text goes to a file or a pipe, a log still shows why the command failed."""
    write_text(None, (markdown if as_markdown else terminal)(blocks) + "\n")
    if not sys.stdout.isatty():
        say(*failures)


def print_leaderboards(
    boards: Sequence[Leaderboard], options: ReportOptions, failures: Sequence[str] = ()
) -> None:
    if not options.json:
        return _print(leaderboard_blocks(boards, failures), options.markdown, failures)
    warnings = dict.fromkeys(warning for board in boards for warning in board.warnings)
    rows = [row for board in boards for row in board.rows()]
    _print_json(rows, itertools.islice(warnings, MOST_WARNINGS), failures)


def print_report(made: Report, options: ReportOptions) -> None:
    if options.leaderboard:
        return print_leaderboards(made.leaderboards, options, made.failures)
    if not options.json:
        return _print(report_blocks(made), options.markdown, made.failures)
    warnings = dict.fromkeys(warning for row in made.rows for warning in row["warnings"])
    remarks = [answer.text for answer in made.opening] + made.notes
    _print_json(made.rows, [*remarks, *itertools.islice(warnings, MOST_WARNINGS)], made.failures)


def say_report(made: Report) -> None:
    """On standard error, after a run whose results went to standard output."""
    print(terminal(report_blocks(made)), file=sys.stderr)


def print_comparison(made: Comparison, options: CompareOptions) -> None:
    if not options.json:
        return _print(comparison_blocks(made), options.markdown, made.failures)
    _print_json(made.rows, [made.opening, *made.notes], made.failures)
