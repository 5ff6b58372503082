"""The figures of scores on a scale, alone and against labels."""

import math

import numpy as np

from .agreement import panels, pass_or_fail, ranks
from .correction import corrected
from .intervals import ANY, Array, Interval, figure, mean
from .rows import ReportRow


def scale_of(scores: Array, known: Interval | None) -> Interval:
    """For a judge whose scale is not recorded, the scores' range stands in."""
    if known:
        return known
    low, high = np.fmin.reduce(scores, initial=math.inf), np.fmax.reduce(scores, initial=-math.inf)
    return (0, 1) if low >= 0 and high <= 1 else (low, high)


def mean_score(scores: Array, clusters: Array, known: Interval | None) -> ReportRow:
    return mean("mean_score", scores, clusters, scale=scale_of(scores, known), guessed=not known)


def passes_or_fails(known: Interval | None, *columns: Array) -> bool:
    given = np.concatenate(columns)
    return known in (None, (0, 1)) and bool(np.isin(given[~np.isnan(given)], (0, 1)).all())


def labelled_pass_or_fail(ratings: Array, known: Interval | None) -> bool:
    """Whether accuracy applies: scores run from 0 to 1, and each label is a pass or a fail.

    A score may be a probability or a share of votes, and a label the share of raters who passed.
    """
    if known != (0, 1):
        return passes_or_fails(known, ratings["value"], ratings["label"])
    raters, total, squares = ratings["raters"].T
    by_votes = (raters > 1) & (total == squares)  # Only 0 and 1 are their own squares.
    return passes_or_fails(known, ratings["label"][~by_votes])


def off_scale(ratings: Array, known: Interval | None) -> int:
    """How many labels the judge could not have given."""
    low, high = known or ANY
    return int(((ratings["label"] < low - 1e-9) | (ratings["label"] > high + 1e-9)).sum())


def _against_labels(ratings: Array, known: Interval | None, ends: Interval) -> ReportRow:
    clusters, scores, labels = ratings["cluster"], ratings["value"], ratings["label"]
    if off := off_scale(ratings, known):
        return {"labels_off_scale": off} | ranks(scores, labels, clusters)
    low, high = ends
    row = corrected("corrected_mean_score", ratings, scores, ends)
    row |= mean("label_mean_score", ratings["truth"], clusters, scale=ends, bounds=False)
    errors = abs(scores - labels)
    row |= mean("mean_error", errors, clusters, scale=(0, high - low), bounds=False)
    if labelled_pass_or_fail(ratings, known):
        row |= pass_or_fail(scores, labels, clusters)
    return row if passes_or_fails(known, scores, labels) else row | ranks(scores, labels, clusters)


def rating_figures(ratings: Array, known: Interval | None, lowest: float = 0) -> ReportRow:
    """`lowest` is below zero for a rubric with faults, whose scores lie from there to 1."""
    clusters, scores, labels = ratings["cluster"], ratings["value"], ratings["label"]
    scale = scale_of(np.concatenate([scores, labels]), known)
    row = mean("mean_score", scores, clusters, scale=scale, guessed=not known)
    # The spread is that of single ratings: each sample or juror, where there are several.
    alone = scores[(ratings["panel"][:, 0] == 0) & ~np.isnan(scores)]
    count, total, square = np.add(ratings["panel"].sum(0), (len(alone), alone.sum(), alone @ alone))
    if count > 1:
        row |= figure("score_sd", math.sqrt(max(square - total**2 / count, 0) / (count - 1)))
    if not np.isnan(labels).all():
        ends = scale if known or scale == (0, 1) else ANY
        if lowest < 0:
            ends = min(lowest, scale[0]), max(1, scale[1])
        row |= _against_labels(ratings, known, ends)
    return row | panels(ratings, counted=False)
