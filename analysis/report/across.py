"""Figures that set rows against each other: tests between groups, and ratings."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import permutations
from typing import Any

import numpy as np

from ..stats.intervals import Array, cluster_means
from ..stats.rows import ReportRow
from .columns import PAIR, Table
from .kinds.ratings import questions
from .leaderboard import Leaderboard

MAX_GROUPS = 12

Entry = tuple[Table, ReportRow]


def varying(entries: Sequence[Entry], *fields: str) -> list[list[Entry]]:
    """The sets of two or more rows that differ in `fields` alone."""
    sets: defaultdict[Any, list[Entry]] = defaultdict(list)
    for table, row in entries:
        rest = tuple(value for name, value in table.key._asdict().items() if name not in fields)
        sets[rest].append((table, row))
    return [found for found in sets.values() if len(found) > 1]


def _welch(sides: list[tuple[ReportRow, ReportRow, Array, Array]]) -> None:
    """Test each of (group, figures, scores, clusters) against the others.

    `p` takes cases as independent. `p_clustered` is the same test on the instructions' means.
    """
    if len(sides) < 2:
        return
    from scipy.stats import ttest_ind_from_stats

    summaries = []
    for group, row, scores, clusters in sides:
        samples = scores[~np.isnan(scores)], cluster_means(scores, clusters)[1]
        if len(samples[1]) > 1:
            summaries.append((group, row, [(s.mean(), s.std(ddof=1), len(s)) for s in samples]))
    for (_, row, ours), (group, _, theirs) in permutations(summaries, 2):
        if max(ours[1][1], theirs[1][1]) > 1e-12:
            (t, p), (_, clustered) = (
                map(float, ttest_ind_from_stats(*one, *other, equal_var=False))
                for one, other in zip(ours, theirs, strict=True)
            )
            test = {"against": group, "difference": float(ours[0][0] - theirs[0][0]), "t": t}
            row.setdefault("welch", []).append(test | {"p": p, "p_clustered": clustered})


def between_groups(entries: Sequence[Entry]) -> None:
    """Give Welch's test to the rows of ratings that differ in their group alone."""
    for found in varying(entries, "group"):
        rated = [(table, row) for table, row in found if "score_sd" in row]
        sides = defaultdict(list)
        for table, row in rated if len(rated) <= MAX_GROUPS else ():
            sides[""].append((row["group"], row, table.cases["value"], table.cases["cluster"]))
            for name, (scores, _) in questions(table).items():
                home = row["criteria"][name]
                sides[name].append((row["group"], home, scores["value"], scores["cluster"]))
        for one in sides.values():
            _welch(one)


def board_of(row: ReportRow, boards: Sequence[Leaderboard]) -> Leaderboard | None:
    """The leaderboard that a row's results went into."""
    fields = ("judge", "strategy", "suite", "setup", "kind", "group")
    same = (one for one in boards if all(one.judged.get(key) == row.get(key) for key in fields))
    return next(same, None)


def with_ratings(entries: Sequence[Entry], boards: Sequence[Leaderboard]) -> None:
    """Give the rows of several pairings their two models' ratings, if those share one scale."""
    for found in varying(entries, "candidate", "baseline"):
        board = board_of(found[0][1], boards) if found[0][0].key.kind == PAIR else None
        rated = {one["model"]: one for one in board.models if "island" not in one} if board else {}
        for table, row in found:
            sides = {"": table.key.candidate, "baseline_": table.key.baseline}
            if "win_rate" in row and set(sides.values()) <= rated.keys():
                for prefix, model in sides.items():
                    own = rated[model]
                    row |= {prefix + key: own[key] for key in ("rating", "rating_ci") if own[key]}
