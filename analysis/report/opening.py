"""The plain sentences that a report opens with: those on the models and those on the judge."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..stats.rows import ReportRow
from .across import Entry, board_of
from .cautions import unfit
from .columns import Table
from .document.blocks import Sentence
from .figures import measures
from .kinds import figures_of
from .leaderboard import Leaderboard
from .names import group_name, judge_name, namer
from .paired import paired
from .wording import counted, gap, listed, main_figure, shown, to_settle, with_interval

MOST = 4
"""So many judges or candidates get sentences of their own. The tables have the rest."""


def leader(board: Leaderboard) -> str:
    top, size = board.models[0], len(board.models)
    rating = f"a rating of {with_interval(top, 'rating')}"
    if board.control:
        rating += f" at equal {listed(board.control)}"
    if "island" in top:
        return (
            f"None of the {size:,} models can be called the best, as they fall into groups that "
            f"never met. {top['model']} leads the largest group, with {rating}."
        )
    if top["tied_with"]:
        return (
            f"The best of {size:,} models is too close to call. {top['model']} leads with "
            f"{rating}, but cannot be told apart from {listed(top['tied_with'])}."
        )
    second = board.models[1]
    return (
        f"{top['model']} is the best of {size:,} models, with {rating}. It is clearly ahead of "
        f"the next, {second['model']}, at {shown('rating', second['rating'])}."
    )


def _duel(tables: Sequence[Table], names: Sequence[str], row: ReportRow) -> Iterator[str]:
    """Which of two sets of rated outputs is better, on the instructions that both answered."""
    name, title, _ = main_figure(row)
    key = f"shares.{next(iter(row['shares']))}" if name == "shares" else "mean_score"
    first, second = (measures(table).get(key) for table in tables)
    both = paired(first, second) if first and second else None
    if not both or not (found := both.difference()):
        return
    answered = min(len(np.unique(table.cases["cluster"])) for table in tables)
    if 2 * len(np.unique(both.clusters)) < answered:
        return  # They are parts of one set, which happen to share a few.
    sign = 1 if found.value >= 0 else -1
    behind, ahead = names[::sign]
    low, high = sorted(sign * end for end in found.interval)
    lead = (
        f"by {gap(name, abs(found.value))} (95% interval {shown(name, low, '')} to "
        f"{shown(name, high, '')}) on the {len(both.clusters):,} {both.unit} that both have"
    )
    if low > 0:
        yield f"{ahead} has a higher {title} than {behind}, {lead}."
    else:
        yield (
            f"{ahead} against {behind} is too close to call: its {title} is higher {lead}. "
            + to_settle(len(both.clusters), found.needed, both.unit)
        )


def _of_row(table: Table, row: ReportRow) -> Iterator[str]:
    kind = figures_of(table.key.kind)
    if len(sources := table.sources()) == 2 and kind.outputs == 1:
        files = [table.where(table.cases["source"] == code) for _, code in sources]
        yield from _duel(files, [name for name, _ in sources], row)
    if not row["ok"]:
        yield f"None of the {counted(row['n'], 'case')} could be scored."
    elif "mean_reward" in row:
        rewarded = counted(row["completions"], "completion")
        yield f"The mean reward is {with_interval(row, 'mean_reward')} over {rewarded}."
        yield from kind.weakest(row)
    elif kind.headline in row:
        yield kind.summary(row)
        yield from kind.weakest(row)


def _benchmark(rows: Sequence[ReportRow], names: Sequence[str]) -> str:
    name, row = max(zip(names, rows, strict=True), key=lambda one: one[1]["benchmark_score"])
    text = f"{name} scores {with_interval(row, 'benchmark_score')} on {row['suite']}"
    return f"{text}, the highest of the {len(rows):,}." if len(rows) > 1 else f"{text}."


def _of_models(entries: Sequence[Entry], boards: Sequence[Leaderboard]) -> Iterator[str]:
    """For the rows of one judge, which differ in their models alone."""
    tables, rows = zip(*entries, strict=True)
    board, kind = board_of(rows[0], boards), figures_of(rows[0]["kind"])
    if scored := [row for row in rows if "benchmark_score" in row]:
        yield _benchmark(scored, [row.get("candidate", "The candidate") for row in scored])
    elif board and len(board.models) > 2:
        yield leader(board)
        if len(rows) == 1:
            yield from kind.weakest(rows[0])
    else:
        if len(rows) == 2 and kind.outputs == 1 and all(row["ok"] for row in rows):
            yield from _duel(tables, [row.get("candidate", "The rest") for row in rows], rows[0])
        for table, row in entries[:MOST]:
            yield from _of_row(table, row)


def _of_groups(whole: ReportRow, rows: Sequence[ReportRow]) -> Iterator[str]:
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


def _against_labels(row: ReportRow) -> str | None:
    if "accuracy" in row:
        return f"matches {with_interval(row, 'accuracy')} of the labels"
    if "mean_error" in row:
        return f"is off the labels by {with_interval(row, 'mean_error')} on average"
    if "kendall_tau" in row:
        return f"has a rank correlation of {with_interval(row, 'kendall_tau')} with the labels"
    own = row.get("criteria", {})
    if errors := {name: own[name]["mean_error"] for name in own if "mean_error" in own[name]}:
        worst = max(errors, key=errors.__getitem__)
        error = with_interval(own[worst], "mean_error")
        return f'is furthest from the labels on "{worst}", where it is off by {error} on average'
    return None


def _of_judges(entries: Sequence[Entry], recommendations: Sequence[str]) -> Iterator[str]:
    rows = [row for _, row in entries]
    yield from recommendations[:MOST]
    tested = [r for table, r in entries if table.suite.tests_judges and "benchmark_score" in r]
    name = namer(rows) if len(rows) > 1 else judge_name
    if tested:
        yield _benchmark(tested, [name(row) for row in tested])
    labelled = [(row, said) for row in rows if (said := _against_labels(row))]
    if not (recommendations or tested):
        for row, said in labelled[:MOST]:
            named = len(rows) > 1 and "candidate" in row
            where = f" on the outputs of {row['candidate']}" if named else ""
            doubt = " It is not shown to be better than chance." if unfit(row) else ""
            yield f"The judge {judge_name(row)} {said}{where}.{doubt}"
    if not labelled and any(row["ok"] and "suite" not in row for row in rows):
        yield (
            "No label checks the judge, so these figures include any bias that it has. "
            "`judgeline review` writes a sample to label."
        )


def opening(
    overall: Sequence[Entry],
    groups: Sequence[ReportRow],
    boards: Sequence[Leaderboard],
    recommendations: Sequence[str],
) -> list[Sentence]:
    """The most important come first. Where a judge is recommended, the models go by that one."""
    by_judge: defaultdict[Any, list[Entry]] = defaultdict(list)
    trusted = [entry for entry in overall if entry[1].get("recommended")] or overall
    for table, row in [entry for entry in trusted if entry[1]["ok"]] or trusted:
        if not table.suite.tests_judges:
            by_judge[table.key.without_models()].append((table, row))
    judges = {table.key.without_models() for table, row in overall if row["ok"]}
    name = namer([key.row() for key in judges] or [overall[0][1]])
    said = []
    for key, entries in list(by_judge.items())[:MOST]:
        prefix = f"By {name(key.row())}: " if len(judges) > 1 else ""
        said += [prefix + text for text in _of_models(entries, boards)]
    if len(overall) == 1:
        said += _of_groups(overall[0][1], groups)
    models = [Sentence("outputs", text) for text in said]
    judge = [Sentence("judge", text) for text in _of_judges(overall, recommendations)]
    # A sweep of judges over outputs that have no authors is there to choose a judge.
    unnamed = not boards and not any("candidate" in row for _, row in overall)
    return [*judge, *models] if (recommendations and unnamed) or not by_judge else [*models, *judge]
