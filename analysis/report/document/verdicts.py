"""Charts that count the judge's verdicts, alone and against the labels."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from ...stats.rows import ReportRow
from ..catalogue import declared
from ..kinds import figures_of
from .blocks import Chart, Line, Listing, Plot, authors_of, by_author

MOST_CLASSES = 12
ANY_CRITERION = "*"

Verdicts = Counter[tuple[str | None, str | None]]
"""How often each label met each verdict, in words."""

CountAnswers = Callable[[Line, str], Verdicts]
"""Counts them among a line's cases: on a criterion, or for "" on the whole case.

In a row on two models, "output 2" stands for the candidate, whichever side it had.
"""


def _in_natural_order(name: str) -> tuple[float, list[str]]:
    """Puts "score -9" before "score -1", and "score 9" before "score 10"."""
    negative = re.fullmatch(r"score (-\d+(?:\.\d+)?)", name)
    parts = [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]
    return float(negative[1]) if negative else 0, parts


def _with_author(verdict: str, row: ReportRow) -> str:
    author = authors_of(row).get(verdict)
    return f"{author} wins" if author else verdict


def _recommended_first(lines: Sequence[Line]) -> list[Line]:
    return sorted(lines, key=lambda line: not line.row.get("recommended"))


def _shares(counts: Counter[str]) -> dict[str, float]:
    """In tenths of a per cent that add up to 100%: the largest remainders are rounded up."""
    tenths = {name: divmod(1000 * size, counts.total()) for name, size in counts.items()}
    spare = 1000 - sum(whole for whole, _ in tenths.values())
    raised = sorted(tenths, key=lambda name: (-tenths[name][1], name))[:spare]
    return {name: (whole + (name in raised)) / 1000 for name, (whole, _) in tenths.items()}


def verdict_chart(lines: Sequence[Line], count: CountAnswers) -> Chart:
    """Rows of categories and of several models have their shares instead.

    Where a proxy chose the cases, the counts would be biased.
    """
    found = []
    for line in _recommended_first(lines):
        counts: Counter[str] = Counter()
        for (_, verdict), size in count(line, "").items():
            if verdict:
                counts[verdict] += size
        shares = _shares(counts)
        bars = [
            Line(
                _with_author(verdict, line.row),
                {"n": counts[verdict], "share": shares[verdict]},
                by_author({**line.cases, "verdict": verdict}, line.row),
            )
            for verdict in sorted(counts, key=_in_natural_order)
        ]
        if not bars or "shares" in line.row or "proxy" in line.row:
            continue
        caption = ""
        if unjudged := line.row["n"] - line.row["ok"]:
            bars.append(Line("unjudged", {"n": unjudged}, {**line.cases, "kind": "failed"}))
            caption = "The shares are of the cases that have a verdict."
        found.append(Plot(line.name, "counts", bars, [declared("n")], caption))
    return Chart("Verdicts", found)


def _matrix(line: Line, criterion: str, count: CountAnswers) -> Iterator[Line]:
    """Its cells, or none if there are no labels or too many different answers to show."""
    row, every = line.row, count(line, criterion)
    counts = {(label, said): n for (label, said), n in every.items() if label and said}
    names = sorted({name for both in counts for name in both}, key=_in_natural_order)
    if len(names) > MOST_CLASSES:
        return
    for label in names:
        if total := sum(counts.get((label, verdict), 0) for verdict in names):
            for verdict in names:
                size = counts.get((label, verdict), 0)
                cell = {**line.cases, "criterion": criterion, "label": label, "verdict": verdict}
                figures = {"n": size, "share": size / total}
                name, column = _with_author(label, row), _with_author(verdict, row)
                yield Line(name, figures, by_author(cell, row), column)


def _confusion_listing(row: ReportRow) -> Listing:
    matrix, authors = row.get("confusion", {}), authors_of(row)
    names = {answer: authors.get(f"output {answer}", answer) for answer in matrix}
    lines = [
        (f"label {names[label]}", *(f"{count:,}" for count in counts.values()))
        for label, counts in matrix.items()
        if any(counts.values())
    ]
    return Listing("", [f"judged {names[answer]}" for answer in matrix], lines)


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
    text = [_confusion_listing(lines[0].row)] if len(lines) == 1 else []
    return Chart("Confusion matrix", found, text)
