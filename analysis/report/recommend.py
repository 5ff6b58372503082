"""The judge and strategy to use: the cheapest that is not measurably worse than the best."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..stats.rows import ReportRow
from .across import Entry, varying
from .cautions import unfit
from .figures import measures
from .paired import MIN_OVERLAP, Measure, paired
from .wording import gap, shown, with_interval

_TITLES = {"benchmark_score": "a score", "accuracy": "an accuracy", "mean_error": "a mean error"}
"""The figures that judges are chosen by, with the most telling first."""


def _flaw(row: ReportRow, size: int, most: int) -> str | None:
    """Why a row is passed over. One that lacks most cases can look best and not be."""
    if not row["ok"]:
        return "no case scored"
    if size < MIN_OVERLAP * most:
        return f"measured on {size:,} cases, where another has {most:,}"
    return "not shown to beat chance" if unfit(row) else None


def _choose(
    every: list[tuple[ReportRow, Measure]], name: str, called: Callable[[ReportRow], str]
) -> str:
    """Mark the cheapest row that is not measurably worse than the best, and say why."""
    sign = -1 if name == "mean_error" else 1
    sizes = [int((~np.isnan(measure.values)).sum()) for _, measure in every]
    sides, flaws = [], []
    for (row, measure), size in zip(every, sizes, strict=True):
        row["recommended"] = False
        if flaw := _flaw(row, size, max(sizes)):
            flaws.append(f"{called(row)} ({flaw})")
        else:
            sides.append((row, measure))
    passed_over = f" Passed over: {'; '.join(flaws)}." if flaws else ""
    if len(sides) < 2:
        left = f", as only {called(sides[0][0])} is left to compare" if sides else ""
        return f"No judge is recommended{left}.{passed_over}"
    the_best = "the best of those compared" if flaws else "the best"
    priced = all(row["cost_alone"] is not None for row, _ in sides)
    unit = "cost_alone" if priced else "tokens_alone"
    sides.sort(key=lambda side: (side[0][unit] / side[0]["n"], -sign * side[0][name]))
    best, standard = max(sides, key=lambda side: sign * side[0][name])
    labelled = len(np.unique(standard.cases["cluster"][~np.isnan(standard.values)]))
    choice, reason = best, ""
    for row, measure in sides:
        if row is best:
            break
        both = paired(standard, measure)
        overlap = len(np.unique(both.clusters)) / labelled
        lag = both.difference() if overlap >= MIN_OVERLAP**2 else None
        if lag and max(sign * end for end in lag.interval) >= 0:
            worst = max(-min(sign * end for end in lag.interval), 0.0)
            choice = row
            reason = (
                f" It is the cheapest that is not measurably worse than {the_best}, "
                f"{called(best)} ({shown(name, best[name])}), though it could be worse "
                f"by {gap(name, worst)}."
            )
            break
    choice["recommended"] = True
    text = f"Recommended: {called(choice)}, with {_TITLES[name]} of {with_interval(choice, name)}."
    text += reason or f" It is {the_best}, and nothing cheaper was shown to keep up with it."
    text += passed_over
    return text if priced else f"{text} A price is unknown, so tokens stand in for cost."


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
    for found in _rivals(entries):
        # Pooled votes on pass or fail are shares, which have an error but no accuracy.
        sides = [(row, measures(table)) for table, row in found if _TITLES.keys() & row.keys()]
        if not found[0][0].suite.tests_judges:  # Its score is the candidate's.
            for _, own in sides:
                own.pop("benchmark_score", None)
        name = max(_TITLES, key=lambda one: sum(one in row and one in own for row, own in sides))
        measured = [(row, own[name]) for row, own in sides if name in row and name in own]
        if len(measured) > 1:
            yield _choose(measured, name, called)
