"""Gathers what a row's results say about one of its figures, for the conclusion to weigh."""

import math
import re
from collections.abc import Sequence

import numpy as np

from ...config.conditions import figure_at
from ..conclusion import Conclusion, Estimate, Evidence, Sample, conclude
from ..stats.correction import corrected
from ..stats.intervals import Array, Interval, mean
from ..stats.rows import ReportRow
from .columns import Table
from .controls import Contrasts, controls
from .kinds import figures_of
from .kinds.pairs import wins
from .paired import Measure
from .random_labels import answers_of, labels_all

_CORRECTABLE = re.compile(r"(?:^|(?<=\.))(?:lc_|weighted_)?(?=win_rate$|mean_score$|shares\.)")
"""Matches in front of a figure that labels can correct, in a path such as `shares.correct`."""


def unscored_in(row: ReportRow) -> int:
    """The cases that failed, and the row's share of those that its run never reached."""
    planned = row["ok"] / row["coverage"] if row["ok"] else row["n"]
    return int(round(planned) - row["ok"])


def scale_at(row: ReportRow, path: str) -> Sequence[float] | None:
    """That of the criterion which the figure at `path` belongs to, or else the row's."""
    scale: Sequence[float] | None = figure_at(row, f"{path.rpartition('.')[0]}.scale")
    return scale or row.get("scale")


def estimate_at(row: ReportRow, path: str) -> Estimate | None:
    """A figure with its interval and its bounds. One with no interval could be anything."""
    if not isinstance(value := figure_at(row, path), int | float):
        return None
    found = Estimate(value, *(figure_at(row, path, "_ci") or (-math.inf, math.inf)))
    bounds = figure_at(row, path, "_bounds")
    return found.within(bounds, unscored_in(row)) if bounds else found


def mean_by_labels(
    measure: Measure, ends: Interval, among: Array | slice = slice(None)
) -> Estimate | None:
    """A figure by the random labels of its cases, or of those that the mask `among` selects."""
    if measure.truth is None:
        return None
    cases = np.empty(len(measure.truth), [("truth", "d"), ("cluster", "q")])
    cases["truth"], cases["cluster"] = measure.truth, measure.cases["cluster"]
    cases, values = cases[among], measure.values[among].astype(float)
    if np.isnan(cases["truth"]).any():
        row = corrected("mean", cases, values, ends)
    else:
        row = mean("mean", cases["truth"], cases["cluster"], scale=ends, bounds=False)
    return Estimate(row["mean"], *row["mean_ci"]) if "mean_ci" in row else None


def _answers_behind(table: Table, path: str) -> list[Array]:
    """The answers to the question that the figure is about: a criterion's, or the whole case's."""
    cases, *parts = answers_of(table)
    if not path.startswith("criteria."):
        return [cases]
    asked = (own for one in parts for own in table.by_name(one).items())
    return [answers for (name, _), answers in asked if path.startswith(f"criteria.{name}.")]


def _ends(table: Table, row: ReportRow, path: str) -> Interval:
    if not path.endswith("mean_score"):
        return 0, 1
    low, high = scale_at(row, path) or figures_of(table.key.kind).ends(table)
    return low, high


def by_labels(table: Table, row: ReportRow, path: str) -> tuple[Estimate | None, bool]:
    """The figure by random labels if there are enough, and whether every case has one."""
    if not _CORRECTABLE.search(path):
        return None, False
    complete, ends = all(map(labels_all, _answers_behind(table, path))), _ends(table, row, path)
    found = estimate_at(row, _CORRECTABLE.sub("corrected_", path, count=1))
    if found is None and complete:
        found = estimate_at(row, _CORRECTABLE.sub("label_", path, count=1))
    if found is None and not np.isnan(table.cases["truth"]).all():
        # The row has no such figures for first places, or for the scores of categories.
        measure = figures_of(table.key.kind).measures(table).get(path)
        found = measure and mean_by_labels(measure, ends)
    if not found:
        return None, False
    # Labels stand in for the cases that the judge failed on, but not for those that are missing.
    if (missing := unscored_in(row) - (row["n"] - row["ok"])) > 0:
        share = missing / (row["n"] + missing)
        found = found.within([found.value + share * (end - found.value) for end in ends], missing)
    return found, complete


def _contrasts(table: Table) -> Contrasts:
    values = wins(table)
    scored = ~np.isnan(values)
    columns = (table.cases[name][scored] for name in ("cluster", "length_1", "length_2", "lean"))
    return Contrasts(values[scored], *columns)


def evidence_on(table: Table, row: ReportRow, path: str, even: float = 0) -> Evidence | None:
    """For the figure at `path` in the row, if it has one."""
    if (judge := estimate_at(row, path)) is None:
        return None
    labels, complete = by_labels(table, row, path)
    changed = "judge_changed" in row and not path.startswith(("label", "corrected_", "rater_"))
    found = Evidence(judge, even, labels, complete, changed_judge=changed)
    if path not in ("win_rate", "weighted_win_rate", "lc_win_rate"):
        return found
    at_equal_length = estimate_at(row, "lc_win_rate")
    return found._replace(controls=controls(_contrasts(table), at_equal_length))


def price_of(table: Table, scored: int, width: float = 1) -> Sample:
    """A sample of so many cases, each of which costs what one of the table's does."""
    cases, usage = table.cases, table.usage
    judged = max(int((cases["status"] < 2).sum()), 1)
    cost = float(cases["full_cost"].sum()) / judged
    labelled = int((~np.isnan(cases["truth"])).sum())
    calls = (usage.calls + usage.cache_hits) / judged
    return Sample(scored, min(labelled, scored), width, None if math.isnan(cost) else cost, calls)


def pairing_conclusion(table: Table, row: ReportRow) -> Conclusion | None:
    """Whether the candidate is better than the baseline, for a row that has a win rate."""
    evidence = evidence_on(table, row, "win_rate", 0.5)
    return evidence and conclude(evidence, price_of(table, row["ok"]))
