"""The plain sentences that a report opens with: those on the models and those on the judge."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..stats.rows import ReportRow
from .across import Entry, board_of
from .columns import Table
from .document.blocks import Sentence
from .extremes import of_benchmark, of_groups
from .figures import measures
from .judges import of_judges
from .kinds import figures_of
from .leaderboard import Leaderboard
from .names import namer
from .paired import paired
from .wording import MOST, counted, gap, listed, main_figure, shown, to_settle, with_interval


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


def _of_models(entries: Sequence[Entry], boards: Sequence[Leaderboard]) -> Iterator[str]:
    """For the rows of one judge, which differ in their models alone."""
    tables, rows = zip(*entries, strict=True)
    board, kind = board_of(rows[0], boards), figures_of(rows[0]["kind"])
    if scored := [row for row in rows if "benchmark_score" in row]:
        yield of_benchmark(scored, [row.get("candidate", "The candidate") for row in scored])
    elif board and len(board.models) > 2:
        yield leader(board)
        if len(rows) == 1:
            yield from kind.weakest(rows[0])
    else:
        if len(rows) == 2 and kind.outputs == 1 and all(row["ok"] for row in rows):
            yield from _duel(tables, [row.get("candidate", "The rest") for row in rows], rows[0])
        for table, row in entries[:MOST]:
            yield from _of_row(table, row)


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
        said += of_groups(overall[0][1], groups)
    models = [Sentence("outputs", text) for text in said]
    judge = [Sentence("judge", text) for text in of_judges(overall, recommendations)]
    # A sweep of judges over outputs that have no authors is there to choose a judge.
    unnamed = not boards and not any("candidate" in row for _, row in overall)
    return [*judge, *models] if (recommendations and unnamed) or not by_judge else [*models, *judge]
