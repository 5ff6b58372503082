"""Prediction-powered inference: labels on a random part of the cases remove the judge's bias.

This is the PPI++ mean (Angelopoulos, Duchi and Zrnic, arXiv 2311.01453), with clustered variance.
"""

import math
from collections.abc import Iterable, Mapping

import numpy as np

from .intervals import Array, Interval, Z, by_cluster, clipped, figure, student, unseen
from .rows import ReportRow

MIN_LABELS = 10
GOAL = 0.05
"""The margin that advice on labelling aims for, as a share of the scale."""


def _filled(values: Array) -> Array:
    """Any constant may stand in for a failure's prediction. Its label counts like the others."""
    return np.where(np.isnan(values), np.nanmean(values), values)


def _enough(truth: Array, values: Array, clusters: Array) -> bool:
    labelled = ~np.isnan(truth)
    if labelled.all() or np.isnan(values).all():
        return False
    return len(np.unique(clusters[labelled])) >= MIN_LABELS


def _trust(figures: Iterable[tuple[Array, Array]]) -> float:
    """The weight on the judge that gives the least variance, for (labels, values) together."""
    together = spread = 0.0
    for truth, values in figures:
        labelled, values = ~np.isnan(truth), _filled(values)
        together += np.cov(truth[labelled], values[labelled], ddof=0)[0, 1]
        spread += values.var(ddof=1) * len(values) / (~labelled).sum()
    return float(np.clip(together / spread, 0, 1)) if spread > 1e-18 else 0.0


def corrected(name: str, cases: Array, values: Array, scale: Interval) -> ReportRow:
    """The mean that labels on every case would give, and how many labels that saved."""
    truth, clusters = cases["truth"], cases["cluster"]
    if not _enough(truth, values, clusters):
        return {}
    return _corrected(name, truth, values, clusters, scale, _trust([(truth, values)]))


def corrected_shares(
    shares: Mapping[str, tuple[Array, Array]], clusters: Array
) -> dict[str, ReportRow]:
    """The same for each name's (labels, values). One weight for all keeps their sum at 1."""
    if not all(_enough(truth, values, clusters) for truth, values in shares.values()):
        return {}
    trust = _trust(shares.values())
    return {
        name: _corrected("corrected_shares", truth, values, clusters, (0, 1), trust)
        for name, (truth, values) in shares.items()
    }


def _corrected(
    name: str, truth: Array, values: Array, clusters: Array, scale: Interval, trust: float
) -> ReportRow:
    labelled, values = ~np.isnan(truth), _filled(values)
    count = len(np.unique(clusters[labelled]))
    truth, seen, rest = truth[labelled], values[labelled], values[~labelled]
    misses = truth - trust * seen
    value = trust * rest.mean() + misses.mean()

    def variance(influence: Array, among: Array) -> float:
        return float((by_cluster(influence, among) ** 2).sum())

    influence = np.empty(len(values))
    influence[labelled] = (misses - misses.mean()) / len(seen)
    influence[~labelled] = trust * (rest - rest.mean()) / len(rest)
    floor = unseen(count, 1 if scale == (0, 1) else max(value - scale[0], scale[1] - value))
    short = max(floor - variance(influence[labelled], clusters[labelled]), 0.0)
    together = variance(influence, clusters) + short
    alone = variance((truth - truth.mean()) / len(seen), clusters[labelled])
    interval = student(value, together, count)
    value = np.clip(value, *scale)
    interval = clipped(value, interval, scale)
    saved = min(max(len(seen) * (alone / together - 1), 0), len(rest)) if together else 0
    row = figure(name, value, interval) | {"labels_used": len(seen), "labels_saved": round(saved)}
    return row | _labels_needed(misses, trust * values, scale)


def _labels_needed(misses: Array, predictions: Array, scale: Interval) -> ReportRow:
    """How many labels would bring the margin down to `GOAL`, or near the least that it can be."""
    if not math.isfinite(width := scale[1] - scale[0]):
        return {}
    # A few labels that all match the judge understate its misses, so one bad miss is added.
    each = (misses.var() * len(misses) + width**2 / 2) / (len(misses) + 1)
    judged = predictions.var() / len(predictions)
    margin = max(GOAL * width, 1.25 * Z * math.sqrt(judged + each / len(predictions)))
    needed = int(float(f"{each / ((margin / Z) ** 2 - judged):.2g}"))
    if needed < 1.25 * len(misses):
        return {}
    return {"labels_needed": needed, "labels_needed_margin": margin}
