"""How well a judge agrees with labels, and samples, jurors or raters with each other."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from .clusters import clustered
from .intervals import FEW, Array, correlation, figure, mean, wilson
from .rows import ReportRow


def kappa(values: Array, labels: Array, clusters: Array) -> ReportRow:
    """Cohen's kappa for answers that are categories, with an interval by the delta method."""
    known = ~np.isnan(values + labels)
    if not (size := int(known.sum())):
        return {}
    kinds, codes = np.unique(np.concatenate([values[known], labels[known]]), return_inverse=True)
    said, right = codes[:size], codes[size:]
    said_shares, right_shares = (np.bincount(one, None, len(kinds)) / size for one in (said, right))
    chance, same = said_shares @ right_shares, said == right
    if chance == 1:
        return {}
    value = (same.mean() - chance) / (1 - chance)
    terms = same - (1 - value) * (right_shares[said] + said_shares[right])
    ends = wilson(same.mean(), clustered((terms - terms.mean()) / size, clusters[known]))
    low, high = (max(float((end - chance) / (1 - chance)), -1.0) for end in ends)
    return figure("kappa", value, (low, high))


def confusion(values: Array, labels: Array, answers: Mapping[str, float]) -> ReportRow:
    """How often each label, by name, met each answer. `answers` gives the number of each name."""
    known = ~np.isnan(values + labels)
    if not known.any():
        return {}
    said, right = (given[known, None] == list(answers.values()) for given in (values, labels))
    counts = (right.T.astype(int) @ said).tolist()
    lines = (dict(zip(answers, line, strict=True)) for line in counts)
    return {"confusion": dict(zip(answers, lines, strict=True))}


def exact_match(values: Array, labels: Array, clusters: Array) -> ReportRow:
    """Accuracy and kappa. A labelled case with no answer widens the bounds."""
    labelled = ~np.isnan(labels)
    right = np.where(np.isnan(values), math.nan, values == labels)[labelled]
    return mean("accuracy", right, clusters[labelled]) | kappa(values, labels, clusters)


def precision_and_recall(values: Array, labels: Array, clusters: Array, answer: float) -> ReportRow:
    """For one answer, among the cases that have both an answer and a label."""
    known = ~np.isnan(values + labels)
    row: ReportRow = {}
    for name, given in (("precision", values), ("recall", labels)):
        among = known & (given == answer)
        row |= mean(name, 1.0 * (values == labels)[among], clusters[among], bounds=False)
    return row


def yes_or_no(values: Array, labels: Array, clusters: Array, names: tuple[str, str]) -> ReportRow:
    """All the figures for answers of 1 and 0, which are called `names`."""
    row = exact_match(values, labels, clusters) | precision_and_recall(values, labels, clusters, 1)
    return row | confusion(values, labels, dict(zip(names, (1, 0), strict=True)))


def sides(shares: Array) -> Array:
    """1 above a half and 0 below it. A half stays undecided, as in `Kind.agreement`."""
    return np.asarray((np.sign(shares.astype(float).round(9) - 0.5) + 1) / 2)


def pass_or_fail(scores: Array, labels: Array, clusters: Array) -> ReportRow:
    """The figures of `yes_or_no` for scores from 0 to 1. An undecided one is half right."""
    scores, labels = sides(scores), sides(labels)
    right, labelled = 1 - abs(scores - labels), ~np.isnan(labels)
    row = mean("accuracy", right[labelled], clusters[labelled]) | kappa(scores, labels, clusters)
    known = ~np.isnan(right)
    for name, given in (("precision", scores), ("recall", labels)):
        among = known & (given == 1)
        row |= mean(name, right[among], clusters[among], bounds=False)
    answers = {"pass": 1.0, "fail": 0.0}
    if (known & ((scores == 0.5) | (labels == 0.5))).any():
        answers["undecided"] = 0.5
    return row | confusion(scores, labels, answers)


def ranks(values: Array, labels: Array, clusters: Array) -> ReportRow:
    """Kendall's tau-b and Spearman's rho."""
    known = ~np.isnan(values + labels)
    if not known.any():
        return {}
    from scipy.stats import kendalltau, spearmanr  # Takes a second, and most reports need neither.

    # Means of the same ratings in another order can differ in the last bit, yet are ties.
    values, labels = values[known].round(10), labels[known].round(10)
    row: ReportRow = {}
    for name, method in (("kendall_tau", kendalltau), ("spearman", spearmanr)):

        def statistic(mask: Array, method: Any = method) -> float:
            said, right = values[mask], labels[mask]
            return method(said, right).statistic if np.ptp(said) and np.ptp(right) else math.nan

        row |= correlation(name, statistic, clusters[known])
    return row


def _ranked(values: Array) -> Array:
    """Equal values share the mean of their ranks."""
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - (counts - 1) / 2)[codes])


def with_length(name: str, values: Array, lengths: Array, clusters: Array) -> ReportRow:
    """The rank correlation of scores with their outputs' lengths."""
    known = ~np.isnan(values) & (lengths > 0)
    if known.sum() < FEW or not (np.ptp(values[known]) and np.ptp(lengths[known])):
        return {}
    ours, theirs = _ranked(values[known]), _ranked(lengths[known])

    def statistic(mask: Array) -> float:
        one, other = (side - side.mean() for side in (ours[mask], theirs[mask]))
        return float(one @ other / (math.sqrt((one @ one) * (other @ other)) or math.nan))

    return correlation(name, statistic, clusters[known])


def _alpha(prefix: str, panels: Array, clusters: Array, counted: bool, *, whole: bool) -> ReportRow:
    """Krippendorff's alpha, nominal if votes are `counted` or else interval, and unanimity.

    It works on the sums that `columns` keeps. Nominal alpha is interval alpha on one-hot vectors.
    If panels should be `whole`, one that lacks a vote is not unanimous. People may share out cases.
    """
    counts = panels.sum(axis=1) if counted else panels[:, 0]
    usable = counts >= 2
    if not usable.any():
        return {}
    panels, counts, clusters = panels[usable], counts[usable], clusters[usable]
    sums, squares = (panels, counts) if counted else (panels[:, 1:2], panels[:, 2])
    within = counts * squares - (sums**2).sum(axis=1)

    def statistic(mask: Array) -> float:
        total, square = counts[mask].sum(), squares[mask].sum()
        expected = total * square - (sums[mask].sum(axis=0) ** 2).sum()
        if expected <= 1e-12 * total * square:
            return math.nan
        return float(1 - (total - 1) * (within[mask] / (counts[mask] - 1)).sum() / expected)

    unanimous = within <= 1e-12 * counts * squares
    if whole:
        unanimous &= counts == counts.max()
    return correlation(f"{prefix}alpha", statistic, clusters) | mean(
        f"{prefix}unanimous", unanimous.astype(float), clusters, bounds=False
    )


def panels(cases: Array, *, counted: bool) -> ReportRow:
    """Agreement among a judge's samples or jurors, and among the raters."""
    row = _alpha("", cases["panel"], cases["cluster"], counted, whole=True)
    return row | _alpha("rater_", cases["raters"], cases["cluster"], counted, whole=False)
