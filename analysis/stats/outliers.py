"""Does any of several parts differ from the rest by more than chance?

The lowest and the highest of 20 equal parts often have intervals that do not meet. So each part is
tested against the rest, and the caller allows for the number of parts.

It is the likelihood ratio test of two shares (the G-test), on values rescaled to run from 0 to 1.
Unlike a t-test, that holds for small parts and rare events. The statistic is divided by the design
effect, which is the clustered variance of the gap over that of independent yes or no answers. That
allows for scores between the ends, for repeated prompts, and for prompts that parts share.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import rel_entr, stdtr

from .clusters import UNSEEN, Array, cluster_codes

CONTINUITY = 0.25
"""Each gap is narrowed by this share of one case, since counts come in whole steps."""


class Part(NamedTuple):
    """Values, none of which is NaN, and the cluster of each."""

    values: Array
    clusters: Array


class _Cells(NamedTuple):
    """For each part in each cluster: the two's numbers, and the size and the sum of its values."""

    part: Array
    cluster: Array
    size: Array
    total: Array


def _cells(parts: Sequence[Part], low: float, high: float) -> _Cells:
    found = []
    for number, (values, clusters) in enumerate(parts):
        names, codes = np.unique(clusters, return_inverse=True)
        totals = np.bincount(codes, (values - low) / (high - low))
        found.append((np.full(len(names), number, np.int32), names, np.bincount(codes), totals))
    part, names, size, total = map(np.concatenate, zip(*found, strict=True))
    return _Cells(part, cluster_codes(names), size.astype(float), total)


def _gap_variances(cells: _Cells, means: Array, sizes: Array, counts: Array) -> Array:
    """The clustered variance of each part's mean less that of the rest."""
    errors = cells.total - cells.size * means[cells.part]
    errors *= np.sqrt(counts / np.maximum(counts - 1, 1))[cells.part]
    shared = np.bincount(cells.cluster, errors)
    # A cluster's influence on the gap is `own * its error in the part - rest * its error in all`.
    rest = 1 / (sizes.sum() - sizes)
    own = 1 / sizes + rest
    squares = np.bincount(cells.part, errors**2)
    products = np.bincount(cells.part, errors * shared[cells.cluster])
    return np.asarray(own**2 * squares - 2 * own * rest * products + rest**2 * (shared**2).sum())


def _deviance(share: Array, expected: Array, count: Array) -> Array:
    return np.asarray(2 * count * (rel_entr(share, expected) + rel_entr(1 - share, 1 - expected)))


def against_the_rest(parts: Sequence[Part]) -> tuple[Array, Array]:
    """Each part's side of the rest, as 1 or -1, and the two-sided p-value of that gap alone."""
    low = float(min(part.values.min() for part in parts))
    high = float(max(part.values.max() for part in parts))
    nothing = np.zeros(len(parts)), np.ones(len(parts))
    if np.isclose(low, high, rtol=1e-9, atol=1e-12):  # Rescaling would magnify a rounding error.
        return nothing
    cells = _cells(parts, low, high)
    counts, sizes = np.bincount(cells.part), np.bincount(cells.part, cells.size)
    totals, squares = np.bincount(cells.part, cells.total), np.bincount(cells.part, cells.size**2)
    others = sizes.sum() - sizes
    means, rest = (totals / sizes).clip(0, 1), ((totals.sum() - totals) / others).clip(0, 1)
    # Kish's counts: how many equal clusters each part, and the rest, are worth.
    ours, theirs = sizes**2 / squares, others**2 / (squares.sum() - squares)
    degrees = min((ours - 1).sum(), cells.cluster.max())
    if degrees < 1:
        return nothing

    variances = _gap_variances(cells, means, sizes, counts)
    binomial = means * (1 - means) / ours + rest * (1 - rest) / theirs
    # A small part can vary little by luck, so its design effect is at least that of all together.
    weights = ours * (counts - 1)
    common = weights @ variances / total if (total := weights @ binomial) > 1e-18 else 1.0
    own = np.divide(variances, binomial, out=np.zeros(len(parts)), where=binomial > 1e-18)
    effects = (np.maximum(own, common) * degrees + UNSEEN) / (degrees + UNSEEN)

    sides, joint = np.sign(means - rest), (means * ours + rest * theirs) / (ours + theirs)
    step = CONTINUITY * effects * (1 / ours + 1 / theirs)
    gaps = sides * np.maximum(abs(means - rest) - step, 0) / (ours + theirs)
    deviances = _deviance((joint + gaps * theirs).clip(0, 1), joint, ours)
    deviances += _deviance((joint - gaps * ours).clip(0, 1), joint, theirs)
    return sides, 2 * stdtr(degrees, -np.sqrt(deviances.clip(0) / effects))
