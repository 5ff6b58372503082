"""The judge and strategy to use: the cheapest that is not measurably worse than the best.

A judge that gives no verdict on the hard cases looks accurate on the rest. So when a judge is put
to the test, the labelled cases that it left unjudged count as wrong.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..stats.intervals import Array
from ..stats.rows import ReportRow
from .across import Entry, varying
from .cautions import unfit
from .columns import Table
from .figures import measures
from .paired import MIN_OVERLAP, Measure, paired
from .wording import counted, gap, shown, with_interval

_TITLES = {"benchmark_score": "a score", "accuracy": "an accuracy", "mean_error": "a mean error"}
"""The figures that judges are chosen by, with the most telling first."""


class _Judge(NamedTuple):
    """`strict` is its `measure` with the worst value for the cases that it left unjudged."""

    row: ReportRow
    measure: Measure
    strict: Measure


def _size(measure: Measure) -> int:
    return int((~np.isnan(measure.values)).sum())


def _strict(table: Table, measure: Measure, measured: Array, worst: float) -> Measure:
    """`measured` has the cases that any judge has a value for, which therefore have labels."""
    failed = table.cases["cluster"][table.cases["status"] > 0]
    unjudged = np.isnan(measure.values) & np.isin(measure.cases["cluster"], failed)
    unjudged[unjudged] = np.isin(measure.cases["case"][unjudged], measured)
    return measure._replace(values=np.where(unjudged, worst, measure.values))


def _judges(every: Sequence[tuple[Entry, Measure]], name: str) -> list[_Judge]:
    measured = np.concatenate([one.cases["case"][~np.isnan(one.values)] for _, one in every])
    worst = 0.0
    if name == "mean_error":  # With no scale, the largest error that was seen stands in.
        worst = max(
            one.width if math.isfinite(one.width) else np.nanmax(one.values) for _, one in every
        )
    return [_Judge(row, one, _strict(table, one, measured, worst)) for (table, row), one in every]


def _flaw(judge: _Judge, most: int) -> str | None:
    """Why a row is passed over. One that lacks most cases can look best and not be."""
    if not judge.row["ok"]:
        return "no case scored"
    if (size := _size(judge.measure)) < MIN_OVERLAP * most:
        return f"measured on {size:,} cases, where another has {most:,}"
    return "not shown to beat chance" if unfit(judge.row) else None


class _Choice:
    """Chooses among the judges by the figure `name`, and says why."""

    def __init__(
        self, judges: Sequence[_Judge], name: str, called: Callable[[ReportRow], str]
    ) -> None:
        self.name, self.called = name, called
        self.sign = -1 if name == "mean_error" else 1
        most = max(_size(judge.measure) for judge in judges)
        flaws = [(judge, _flaw(judge, most)) for judge in judges]
        self.flawed = [f"{called(judge.row)} ({flaw})" for judge, flaw in flaws if flaw]
        fit = [judge for judge, flaw in flaws if not flaw]
        priced = all(judge.row["cost_alone"] is not None for judge in fit)
        self.unit = "cost_alone" if priced else "tokens_alone"
        self.by_cost = sorted(fit, key=lambda one: (self.cost(one), -self.merit(one)))

    def cost(self, judge: _Judge) -> float:
        return float(judge.row[self.unit] / judge.row["n"])

    def merit(self, judge: _Judge) -> float:
        """Its figure, less what its unjudged cases cost it."""
        loss = np.nanmean(judge.strict.values) - np.nanmean(judge.measure.values)
        return float(self.sign * (judge.row[self.name] + loss))

    def lag(self, judge: _Judge, standard: _Judge) -> float | None:
        """How much worse it could be on the cases that `standard` judged. None if it is worse."""
        if judge is standard:
            return 0.0
        both, known = paired(standard.measure, judge.strict), ~np.isnan(standard.measure.values)
        labelled = len(np.unique(standard.measure.cases["cluster"][known]))
        enough = len(np.unique(both.clusters)) / labelled >= MIN_OVERLAP**2
        if not (found := enough and both.difference()):
            return None
        low, high = sorted(self.sign * end for end in found.interval)
        return max(-low, 0.0) if high >= 0 else None

    def figure_and_cost(self, judge: _Judge) -> str:
        row = judge.row
        cost = shown(self.unit, row[self.unit]) + (" tokens" if self.unit == "tokens_alone" else "")
        text = f"{_TITLES[self.name]} of {with_interval(row, self.name)}"
        if unjudged := _size(judge.strict) - _size(judge.measure):
            strict = shown(self.name, self.sign * self.merit(judge))
            text += f", or {strict} if the {unjudged:,} unjudged count as wrong"
        return f"{text}, at {cost} for {counted(row['n'], 'case')}"

    def described(self, judge: _Judge) -> str:
        return f"{self.called(judge.row)}, with {self.figure_and_cost(judge)}"

    def next_cheaper(self, judge: _Judge) -> _Judge | None:
        cheaper = [one for one in self.by_cost if self.cost(one) < self.cost(judge)]
        return max(cheaper, key=self.cost, default=None)

    def sentences(self) -> Iterator[str]:
        if len(self.by_cost) > 1:
            yield from self.recommendation()
        elif self.by_cost:
            (only,) = self.by_cost
            yield f"No judge is recommended, as only {self.called(only.row)} is left to compare."
        else:
            yield "No judge is recommended."
        if self.flawed:
            yield f"Passed over: {'; '.join(self.flawed)}."
        if len(self.by_cost) == 1:
            yield f"The one that is left has {self.figure_and_cost(self.by_cost[0])}."
        if self.unit == "tokens_alone":
            yield "A price is unknown, so tokens stand in for cost."

    def recommendation(self) -> Iterator[str]:
        """A judge must also keep up with one that leads only on the cases which it judged."""
        best = max(self.by_cost, key=self.merit)
        leader = max(self.by_cost, key=lambda one: self.sign * one.row[self.name])
        keeping_up = (
            one for one in self.by_cost if None not in (self.lag(one, best), self.lag(one, leader))
        )
        choice = next(keeping_up, best)
        if self.cost(choice) > self.cost(best):  # The best fell behind where the leader judged.
            best = choice
        choice.row["recommended"] = True
        the_best = "the best of those compared" if self.flawed else "the best"
        yield f"Recommended: {self.described(choice)}."
        if choice is best:
            yield f"It is {the_best}, and nothing cheaper was shown to keep up with it."
        else:
            yield (
                f"It is the cheapest that is not measurably worse than {the_best}, "
                f"{self.called(best.row)} ({shown(self.name, best.row[self.name])}), though it "
                f"could be worse by {gap(self.name, self.lag(choice, best) or 0)}."
            )
            yield f"The best has {self.figure_and_cost(best)}."
        below = self.next_cheaper(choice)
        between = self.next_cheaper(best)
        if between and between is not choice and between is not below:
            yield f"Between them in cost is {self.described(between)}."
        if below:
            yield f"The next cheaper is {self.described(below)}."
        elif choice is best:
            second = max((one for one in self.by_cost if one is not best), key=self.merit)
            yield f"The next best is {self.described(second)}."


def _rivals(entries: Sequence[Entry]) -> list[list[Entry]]:
    """Rows that differ in their judge or strategy. Those of one run may differ in setup too."""
    first: dict[str, str | None] = {}
    alike = []
    for table, row in entries:
        setups = [first.setdefault(run, table.key.setup) for run in sorted(table.runs)]
        key = table.key._replace(setup=setups[0]) if setups else table.key
        alike.append((replace(table, key=key), row))
    return varying(alike, "judge", "strategy")


def recommend(entries: Sequence[Entry], called: Callable[[ReportRow], str]) -> Iterator[str]:
    """Mark the row to use among each set of rivals, and say why."""
    for found in _rivals(entries):
        # Pooled votes on pass or fail are shares, which have an error but no accuracy.
        sides = [(one, measures(one[0])) for one in found if _TITLES.keys() & one[1].keys()]
        if not found[0][0].suite.tests_judges:  # Its score is the candidate's.
            for _, own in sides:
                own.pop("benchmark_score", None)
        having = {
            name: [(one, own[name]) for one, own in sides if name in one[1] and name in own]
            for name in _TITLES
        }
        name = max(having, key=lambda one: len(having[one]))
        if len(having[name]) > 1:
            for (_, row), _ in having[name]:
                row["recommended"] = False
            yield " ".join(_Choice(_judges(having[name], name), name, called).sentences())
