"""Sentences on the highest and the lowest of several rows: groups, or a benchmark's entries."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ..conclusion import spread_evenly
from ..served import changes
from ..stats.intervals import ANY, mean
from ..stats.rows import ReportRow
from . import links
from .across import Entry
from .catalogue import percent
from .columns import Table
from .document.blocks import Sentence
from .evidence import estimate_at
from .figures import measures
from .kinds import figures_of
from .names import group_name
from .paired import Measure
from .rewards import reward_measure
from .spread import (
    HIGHEST,
    LOWEST,
    RISK,
    Finding,
    by_chance,
    extreme,
    together,
    weighed,
    with_source,
)
from .wording import between, main_figure, shown, with_interval


def _benchmark_measure(table: Table, row: ReportRow) -> Measure | None:
    """A benchmark's score, case by case.

    Many scores are no plain mean, as after length control. The nearest figure that is one then
    stands in, moved and stretched to have the score's value and interval. It still tells which
    prompts the entries do well on together.
    """
    found = measures(table)
    own = ("benchmark_score", row["benchmark_metric"])
    judge = ("accuracy",) if table.suite.tests_judges else ()
    nearest = (*own, *judge, figures_of(table.key.kind).headline, *found)
    if not (name := next((name for name in nearest if name in found), None)):
        return None
    measure, score = found[name], row["benchmark_score"]
    centre = float(np.nanmean(measure.values))
    if math.isclose(centre, score):
        return measure
    plain = mean(name, measure.values, measure.cases["cluster"], scale=ANY, bounds=False)
    theirs, ours = np.ptp(plain.get(f"{name}_ci", 0)), np.ptp(row.get("benchmark_score_ci", 0))
    stretch = ours / theirs if ours and theirs else 1
    return Measure(measure.cases, score + (measure.values - centre) * stretch)


def of_benchmark(entries: Sequence[Entry], names: Sequence[str]) -> str:
    """The entry with the highest score, and whether it is shown to be ahead."""
    rows = {str(place): row for place, (_, row) in enumerate(entries)}
    found = extreme(
        {
            place: measure
            for place, (table, row) in zip(rows, entries, strict=True)
            if (measure := _benchmark_measure(table, row))
        },
        HIGHEST,
    )
    top = found.get("name") or max(rows, key=lambda place: rows[place]["benchmark_score"])
    row = rows[top]
    text = f"{names[int(top)]} scores {with_interval(row, 'benchmark_score')} on {row['suite']}"
    if not found:
        return f"{text}.{_unscored(row)}"
    if not found["beyond_chance"]:
        spread = with_source(found["by_labels"], by_chance(len(rows), "scores"))
        return f"{text}.{_unscored(row)} {spread}, so none is shown to be ahead."
    text += f", the highest of the {len(rows):,}{' by the labels' if found['by_labels'] else ''}"
    if found["level_with"] is not None:
        return f"{text}, but cannot be told apart from {names[int(found['level_with'])]}."
    if not found["by_labels"] and changes(*(table.served for table, _ in entries)):
        return f"{text}, but the change of judge alone could make such a gap."
    worst = _bounds(row)[0]
    rivals = (_bounds(other)[1] for other in rows.values() if other is not row)
    if not found["by_labels"] and max(rivals) > worst:
        return f"{text}, but the unjudged cases could overturn that."
    return f"{text}."


def _unscored(row: ReportRow) -> str:
    """A sentence on the cases with no score, if they could move it beyond its interval."""
    (low, high), interval = _bounds(row), row.get("benchmark_score_ci")
    if row["coverage"] >= 1 or (interval and interval[0] <= low and high <= interval[1]):
        return ""
    text = f" Only {percent(row['coverage'])} of the cases were scored"
    if low == high:
        return f"{text}."
    return f"{text}, and with the rest it lies from {between('benchmark_score', (low, high))}."


def _bounds(row: ReportRow) -> Sequence[float]:
    return row.get("benchmark_score_bounds") or [row["benchmark_score"]] * 2


def _measure(table: Table, row: ReportRow, whole: ReportRow) -> Measure | None:
    """The figure that stands for the `whole`, case by case in one of its groups."""
    name = main_figure(whole)[0]
    if name == "benchmark_score":
        return _benchmark_measure(table, row)
    if name == "mean_reward":
        return reward_measure(table)
    if name == "shares":
        name = f"shares.{next(iter(whole['shares']))}"
    found = figures_of(table.key.kind).measures(table)
    return found.get("mean_score" if name == "pass_rate" else name)


class _Groups:
    """The groups that have the whole run's main figure, in order and under their places."""

    def __init__(self, whole: ReportRow, groups: Sequence[Entry]) -> None:
        self.figure, self.title, _ = main_figure(whole)
        low, high = whole.get("scale", ANY) if self.figure == "mean_score" else (0, 1)
        self.scale = low, high
        self.rows: dict[str, ReportRow] = {}
        self.measures: dict[str, Measure] = {}
        self._changed_judge = bool(changes(*(table.served for table, _ in groups)))
        for place, (table, row) in enumerate(groups):
            own = main_figure(row, whole)[2]
            if self.figure in own and (measure := _measure(table, row, whole)):
                self.rows[str(place)], self.measures[str(place)] = own, measure

    def are_numbered(self) -> bool:
        values = [value for row in self.rows.values() for value in row["group"].values()]
        return len(values) == len(self.rows) and all(type(one) in (int, float) for one in values)

    def name(self, place: str) -> str:
        return group_name(self.rows[place]["group"])

    def at(self, place: str, found: Finding | None = None) -> str:
        """A group's figure, by the labels if those were weighed."""
        row = self.rows[place]
        if found and found.by_labels:
            row = mean(self.figure, *found.parts[place], scale=self.scale)
        return f"{with_interval(row, self.figure)} at {self.name(place)}"

    def doubt(self, one: str, other: str) -> str:
        """A sentence on what could account for the judge's gap between two groups, if anything."""
        if self._changed_judge:
            return " The change of judge alone could make such a gap."
        ours, theirs = (self.rows[place] for place in (one, other))
        first, second = estimate_at(ours, self.figure), estimate_at(theirs, self.figure)
        if not (first and second and first.unscored + second.unscored):
            return ""
        gap = second.minus(first)
        even = spread_evenly((first.unscored, second.unscored), (ours["ok"], theirs["ok"]))
        if gap._replace(spread_evenly=even).withstands_unscored(np.sign(gap.value), 0):
            return ""
        return " The cases that were not scored could account for that."

    def spread(self, found: Finding) -> str:
        low, *_, high = found.ordered(LOWEST)
        ends = f"runs from {self.at(low, found)} to {self.at(high, found)}"
        if found.outlier is None:
            spread = with_source(found.by_labels, by_chance(len(self.rows), "groups"))
            return f"{spread}: the {self.title} {ends}."
        text = with_source(found.by_labels, f"among the groups, the {self.title} {ends}.")
        if not found.by_labels and (doubt := self.doubt(low, high)):
            return text + doubt
        if found.outlier not in (low, high):
            return f"{text} What stands out most clearly is {self.at(found.outlier, found)}."
        if found.has_one_outlier():
            return f"{text} Only {self.name(found.outlier)} stands out from the rest."
        return text

    def trend(self) -> str:
        """The first third of the groups against the last. Failing that, any one may stand out."""
        places, third = list(self.rows), max(round(len(self.rows) / 3), 1)
        risk = RISK / 2 if len(places) > 2 else RISK
        thirds = {"first": places[:third], "last": places[-third:]}
        pooled = {end: together([self.measures[one] for one in thirds[end]]) for end in thirds}
        trend = weighed(pooled, risk=risk)
        if trend.outlier is None:
            found = weighed(self.measures, risk=risk)
            if found.outlier is not None:
                return f"The {self.title} has no steady trend. {self.spread(found)}"
            if found.by_labels or trend.by_labels:
                return f"By the labels, {by_chance(len(places), 'groups')}."
        first, last = (self.rows[place][self.figure] for place in (places[0], places[-1]))
        early, late = (float(part.values.mean()) for part in trend.parts.values())
        ends = f"from {self.at(places[0])} to {self.at(places[-1])}"
        if trend.outlier is None:
            return f"The {self.title} goes {ends}, but {by_chance(len(places), 'groups')}."
        if not trend.by_labels and (last - first) * (late - early) > 0:
            return f"The {self.title} goes {ends}.{self.doubt(places[0], places[-1])}"
        # The first and the last group alone would give the wrong idea.
        early_names, late_names = (
            " to ".join(dict.fromkeys(map(self.name, (own[0], own[-1])))) for own in thirds.values()
        )
        return with_source(
            trend.by_labels,
            f"the {self.title} goes from {shown(self.figure, early)} over {early_names}, "
            f"to {shown(self.figure, late)} over {late_names}.",
        )


def of_groups(whole: ReportRow, entries: Sequence[Entry]) -> Iterator[Sentence]:
    """Groups that are numbers, such as steps, make a trend. Others have a highest and a lowest."""
    groups = _Groups(whole, entries)
    if len(groups.rows) < 2:
        return
    if groups.are_numbered():
        yield links.to_group(groups.trend(), [*groups.rows.values()][-1])
    else:
        found = weighed(groups.measures)
        shown_first = found.outlier or found.ordered(LOWEST)[0]
        yield links.to_group(groups.spread(found), groups.rows[shown_first])
