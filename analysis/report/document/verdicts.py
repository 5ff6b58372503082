"""Charts that count the judge's verdicts, alone and against the labels."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from ...stats.rows import ReportRow
from ..catalogue import Filter, declared
from ..kinds import figures_of
from .blocks import Chart, Line, Listing, Plot

MOST_CLASSES = 12
ANY_CRITERION = "*"

Verdicts = Counter[tuple[str | None, str | None]]
"""How often each label met each verdict, in words."""

CountAnswers = Callable[[Filter, str], Verdicts]
"""Counts them among the cases that pass a filter: on a criterion, or for "" on the whole case."""


def _in_natural_order(name: str) -> list[str]:
    """Puts "score 9" before "score 10"."""
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


def _with_author(verdict: str, row: ReportRow) -> str:
    authors = {"output 1": row.get("baseline"), "output 2": row.get("candidate")}
    return f"{verdict} ({author})" if (author := authors.get(verdict)) else verdict


def _recommended_first(lines: Sequence[Line]) -> list[Line]:
    return sorted(lines, key=lambda line: not line.row.get("recommended"))


def verdict_chart(lines: Sequence[Line], count: CountAnswers) -> Chart:
    """Rows of categories and of several models have their shares instead."""
    found = []
    for line in _recommended_first(lines):
        counts: Counter[str] = Counter()
        for (_, verdict), size in count(line.cases, "").items():
            counts[verdict or ""] += size
        bars = [
            Line(
                _with_author(verdict, line.row),
                {"n": counts[verdict], "shares": counts[verdict] / counts.total()},
                {**line.cases, "verdict": verdict},
            )
            for verdict in sorted(filter(None, counts), key=_in_natural_order)
        ]
        if bars and "shares" not in line.row:
            found.append(Plot(line.name, "counts", bars, [declared("n")]))
    return Chart("Verdicts", found)


def _matrix(line: Line, criterion: str, count: CountAnswers) -> Iterator[Line]:
    """Its cells, or none if there are no labels or too many different answers to show."""
    row, every = line.row, count(line.cases, criterion)
    counts = {(label, said): n for (label, said), n in every.items() if label and said}
    names = sorted({name for both in counts for name in both}, key=_in_natural_order)
    if len(names) > MOST_CLASSES:
        return
    for label in names:
        if total := sum(counts.get((label, verdict), 0) for verdict in names):
            for verdict in names:
                size = counts.get((label, verdict), 0)
                cell = {**line.cases, "criterion": criterion, "label": label, "verdict": verdict}
                figures = {"n": size, "shares": size / total}
                yield Line(_with_author(label, row), figures, cell, _with_author(verdict, row))


def _confusion_listing(matrix: dict[str, dict[str, int]]) -> Listing:
    lines = [
        (f"label {label}", *(f"{count:,}" for count in counts.values()))
        for label, counts in matrix.items()
        if any(counts.values())
    ]
    return Listing("", [f"judged {answer}" for answer in matrix], lines)


def confusion_chart(lines: Sequence[Line], count: CountAnswers) -> Chart:
    """A matrix for each line and each of its criteria. Text has that of a single row."""
    caption = "How often the judge gave each verdict, for each label."
    found = []
    for line in _recommended_first(lines):
        scopes = {f"{line.name}: {name}": name for name in line.row.get("criteria", ())}
        scopes[line.name] = ""
        if figures_of(line.row["kind"]).has_own_criteria:
            scopes = {f"{line.name}: all criteria": ANY_CRITERION}
        for name, criterion in scopes.items():
            if cells := list(_matrix(line, criterion, count)):
                found.append(Plot(name, "confusion", cells, [declared("n")], caption))
    text = [_confusion_listing(lines[0].row.get("confusion", {}))] if len(lines) == 1 else []
    return Chart("Confusion matrix", found, text)
