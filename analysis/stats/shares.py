"""The figures of answers that are categories, alone and against labels."""

from collections.abc import Mapping, Sequence
from math import nan

import numpy as np

from .agreement import confusion, exact_match, precision_and_recall
from .correction import corrected_shares
from .intervals import Array, Interval, mean
from .rows import ReportRow


def chosen(answers: Array, number: float) -> Array:
    """1 where the answer is this one, 0 where it is another, and NaN where there is none."""
    return np.where(np.isnan(answers), nan, answers == number)


def scores_of(
    answers: Array, seen: Mapping[float, float], count: int, scale: Interval | None
) -> Array | None:
    """The scores that answers among `count` categories stand for, or None if one cannot be told.

    Results hold only the scores of the categories that the judge chose, which are `seen`. If it
    chose all but one, and one end of the scale is left over, that end is the last one's score.
    """
    left_over = set(scale or ()) - set(seen.values())
    last = left_over.pop() if len(left_over) == 1 and len(seen) == count - 1 else nan
    labelled, scores = ~np.isnan(answers), np.full(len(answers), nan)
    by_place = np.array([seen.get(place, last) for place in range(count)])
    scores[labelled] = by_place[answers[labelled].astype(int)]
    return None if np.isnan(scores[labelled]).any() else scores


def by_figure(rows: Mapping[str, ReportRow]) -> ReportRow:
    """Turn each name's figures into one object by name for each figure."""
    found: ReportRow = {}
    for name, row in rows.items():
        for key, value in row.items():
            found.setdefault(key, {})[name] = value
    return found


def shares(cases: Array, categories: Sequence[str]) -> ReportRow:
    """An answer is the place of its category."""
    values, clusters = cases["value"], cases["cluster"]
    return by_figure(
        {name: mean("shares", chosen(values, at), clusters) for at, name in enumerate(categories)}
    )


def _corrected(cases: Array, answers: Mapping[str, float]) -> ReportRow:
    sides = {
        name: (chosen(cases["truth"], number), chosen(cases["value"], number))
        for name, number in answers.items()
    }
    rows = corrected_shares(sides, cases["cluster"])
    # The labels are the same for all, so their counts are those of the share that needs most.
    neediest = max(rows.values(), key=lambda row: row.get("labels_needed", 0), default={})
    counts = {key: value for key, value in neediest.items() if key.startswith("labels_")}
    return {key: one for key, one in by_figure(rows).items() if key not in counts} | counts


def category_figures(cases: Array, categories: Sequence[str]) -> ReportRow:
    answers = {name: place for place, name in enumerate(categories)}
    values, labels, clusters = cases["value"], cases["label"], cases["cluster"]
    row = shares(cases, categories)
    if np.isnan(labels).all():
        return row
    each = {
        name: mean("label_shares", chosen(cases["truth"], number), clusters, bounds=False)
        | precision_and_recall(values, labels, clusters, number)
        for name, number in answers.items()
    }
    row |= _corrected(cases, answers) | exact_match(values, labels, clusters)
    return row | by_figure(each) | confusion(values, labels, answers)
