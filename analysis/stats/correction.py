"""Prediction-powered inference: labels on a random part of the cases remove the judge's bias.

This is the PPI++ mean (Angelopoulos, Duchi and Zrnic, arXiv 2311.01453), with clustered variance.
"""

import math
from collections.abc import Iterable, Mapping

import numpy as np

from .clusters import Spread, cluster_codes, clustered
from .intervals import Array, Interval, Z, clipped, figure
from .rows import ReportRow

MIN_LABELS = 10
GOAL = 0.05
"""The margin that advice on labelling aims for, as a share of the scale."""


def _filled(values: Array) -> Array:
    """Any constant may stand in for a failure's prediction. Its label counts like the others."""
    return np.where(np.isnan(values), np.nanmean(values), values)


def _enough(truth: Array, values: Array, clusters: Array) -> bool:
    labelled = ~np.isnan(truth)
    if labelled.all() or not labelled.any() or np.isnan(values).all():
        return False
    return int(cluster_codes(clusters[labelled]).max()) + 1 >= MIN_LABELS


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


def _limited(whole: Spread, of_labels: Spread, reach: float) -> Spread:
    """The labels are the smaller sample, so they set the floor, the skew and the count."""
    variance = whole.variance + max(of_labels.floor(reach) - of_labels.variance, 0)
    share = min(of_labels.variance / variance, 1) if variance else 0
    effective = min(whole.effective, of_labels.effective)
    return Spread(variance, of_labels.count, effective, of_labels.skew * share**1.5, whole.pooled)


def _corrected(
    name: str, truth: Array, values: Array, clusters: Array, scale: Interval, trust: float
) -> ReportRow:
    labelled, values = ~np.isnan(truth), _filled(values)
    truth, seen, rest = truth[labelled], values[labelled], values[~labelled]
    misses = truth - trust * seen
    value = trust * rest.mean() + misses.mean()
    influence = np.empty(len(values))
    influence[labelled] = (misses - misses.mean()) / len(seen)
    influence[~labelled] = trust * (rest - rest.mean()) / len(rest)
    weights = np.where(labelled, 1 / len(seen), trust / len(rest))
    reach = 1 if scale == (0, 1) else max(value - scale[0], scale[1] - value)
    of_labels = clustered(influence[labelled], clusters[labelled])
    spread = _limited(clustered(influence, clusters, weights), of_labels, reach)
    interval = spread.interval(value, (reach, reach))
    together = spread.variance
    alone = clustered((truth - truth.mean()) / len(seen), clusters[labelled]).variance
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
