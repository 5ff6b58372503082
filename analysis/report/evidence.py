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
from .controls import controls
from .kinds import figures_of
from .paired import Measure
from .proxied import with_pseudo_outcomes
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


def _even(row: ReportRow, path: str) -> float:
    """The value at which no model leads."""
    if path.startswith("shares."):
        return 1 / len(row["shares"])
    return 0.5 if path.endswith("win_rate") else 0


def _for_stopping(table: Table, found: Evidence) -> Evidence:
    """A run that stopped on its win rate widened that interval, and the others must follow."""
    low, high = figures_of(table.key.kind).main(table)["win_rate_ci"]
    factor = max((found.judge.high - found.judge.low) / (high - low), 1)
    wider = {
        name: control._replace(estimate=control.estimate.stretched(factor))
        for name, control in found.controls.items()
    }
    return found._replace(labels=found.labels and found.labels.stretched(factor), controls=wider)


def evidence_on(table: Table, row: ReportRow, path: str) -> Evidence | None:
    """For the figure at `path` in the row, if it has one."""
    if (judge := estimate_at(row, path)) is None:
        return None
    labels, complete = by_labels(table, row, path)
    is_the_judges = not path.startswith(("label", "corrected_", "rater_"))
    changed = is_the_judges and row.get("judge_changed", False)
    found = Evidence(judge, _even(row, path), labels, complete, changed_judge=changed)
    controlled = with_pseudo_outcomes(table) if table.is_biased else table
    if contrasts := figures_of(table.key.kind).contrasts(controlled, path):
        found = found._replace(controls=controls(contrasts, estimate_at(row, "lc_win_rate")))
    stopped_on_it = path == row.get("anytime_valid") == "win_rate"
    return _for_stopping(table, found) if stopped_on_it else found


def sample_of(table: Table, scored: int, width: float = 1) -> Sample:
    """A sample of so many cases, each of which costs what one of the table's does."""
    cases, usage, abstained = table.cases, table.usage, table.errors["abstained"]
    settled = table.settled
    judged = max(int((cases["status"] < 2).sum() - settled.sum()), 1)
    cost = float(cases["full_cost"][~settled].sum()) / judged
    return Sample(
        scored,
        labelled=min(int((~np.isnan(cases["truth"])).sum()), scored),
        width=width,
        cost=None if math.isnan(cost) else cost,
        calls=(usage.calls + usage.cache_hits) / judged,
        failed=max(int((cases["status"] > 0).sum()) - abstained, 0),
        missing=round(table.missing),
        abstained=abstained,
        settled=int(settled.sum()),
    )


def conclusion_on(table: Table, row: ReportRow, path: str) -> Conclusion | None:
    """Whether a win rate, or a share of the first places, shows a lead."""
    evidence = evidence_on(table, row, path)
    return evidence and conclude(evidence, sample_of(table, row["ok"]))
