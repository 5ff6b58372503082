"""How well a judge agrees with the labels, where each class of label counts equally.

Otherwise a rubric could gain by making the judge give the commonest label to every case.
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...analysis.conclusion import Estimate
from ...analysis.judgment import Judgment
from ...analysis.stats.intervals import Array, mean
from ...records import Case, Result, Value

FULL_CLASS = 30
"""A class with fewer labels counts in proportion, unless it is one of the two largest."""

SMALLEST_BAND = 0.2
"""Neighbouring scores are joined into one class until it has this share of the labels."""


def agreement(result: Result) -> float:
    """From 0 to 1, and NaN for a call that got no reply.

    A reply with no verdict agrees with nothing, or a rubric could gain by confusing the judge. On
    a scale of several points the search needs to tell a near miss from a far one, so there it is
    one less the error, as a share of the scale.
    """
    if result.status == "error":
        return math.nan
    judgment = Judgment.of(result)
    label, score = judgment.known, judgment.score
    passes_or_fails = judgment.kind.ends == (0, 1) and label in (0, 1)
    if score is None or not isinstance(label, int | float) or passes_or_fails:
        return judgment.agreement(label)
    low, high = judgment.scale or (0, 1)
    return max(0.0, 1 - abs(score - label) / (high - low))


def _bands(scores: Sequence[float]) -> dict[Value, Value]:
    """Each score's class, named by its lowest score. Scores that differ give at least two."""
    counts = Counter(scores)
    bands: list[list[float]] = [[]]
    for score in sorted(counts):
        full = sum(counts[one] for one in bands[-1]) >= SMALLEST_BAND * len(scores)
        if bands[-1] and (full or counts[score] > len(scores) / 2):
            bands.append([])
        bands[-1].append(score)
    return {score: band[0] for band in bands for score in band}


class Classes:
    """The classes of the labels: each category, each winner, pass and fail, or bands of scores."""

    def __init__(self, cases: Sequence[Case]) -> None:
        scores = [
            case.label
            for case in cases
            if len(case.outputs) == 1 and isinstance(case.label, int | float)
        ]
        self._bands = _bands(scores)
        self.sizes = Counter(map(self.of, cases))
        second = sorted(self.sizes.values())[-2:][0] if self.sizes else 1
        # A tie lies between the other labels, and is a class of its own only if it is as common.
        self._shares = {
            name: min(1, size / (second if name == "tie" else min(second, FULL_CLASS)))
            for name, size in self.sizes.items()
        }

    def of(self, case: Case) -> str:
        if len(case.outputs) > 1:
            return "tie" if case.label == "tie" else f"output {case.label}"
        label = self._bands.get(case.label, case.label)
        return f"{label:g}" if isinstance(label, int | float) else f"'{str(label).casefold()}'"

    def weights(self, cases: Sequence[Case]) -> Array:
        """One for each of these cases, so that each class among them has its share of the sum."""
        names = list(map(self.of, cases))
        sizes = Counter(names)
        return np.array([self._shares[name] / sizes[name] for name in names])

    def merit(self, cases: Sequence[Case], results: Sequence[Result]) -> float:
        """For the search, where a failed call agrees with nothing, so no rubric gains by one."""
        values = np.nan_to_num([*map(agreement, results)])
        return float(np.average(values, weights=self.weights(cases)))


def tested(
    classes: Classes, cases: Sequence[Case], before: Sequence[Result], after: Sequence[Result]
) -> tuple[dict[str, Any], Estimate]:
    """The figures over the cases that got their replies under both rubrics, and the gain.

    At least one case must have. Each missing reply could have agreed with the label, or not.
    """
    old, new = (np.array([*map(agreement, results)]) for results in (before, after))
    both = ~np.isnan(old + new)
    scored = classes.weights([case for case, kept in zip(cases, both, strict=True) if kept])
    instructions = [one.cluster or str(place) for place, one in enumerate(before)]
    clusters = np.unique(instructions, return_inverse=True)[1][both]
    gain = mean("gain", (new - old)[both], clusters, scale=(-1, 1), weights=scored, bounds=False)
    estimate = Estimate(gain["gain"], *gain.setdefault("gain_ci", [-1.0, 1.0]))
    if failed := int((~both).sum()):
        worst, best = (
            np.nan_to_num(new, nan=end) - np.nan_to_num(old, nan=1 - end) for end in (0, 1)
        )
        bounds = [float(np.average(one, weights=classes.weights(cases))) for one in (worst, best)]
        estimate, gain["gain_bounds"] = estimate.within(bounds, failed), bounds
    figures = {
        "before": float(np.average(old[both], weights=scored)),
        "after": float(np.average(new[both], weights=scored)),
        **gain,
        "test_cases": int(both.sum()),
        "failed": failed,
    }
    return figures, estimate
