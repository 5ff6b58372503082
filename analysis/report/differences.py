"""The difference between two tables on one figure, with the conclusion that it allows."""

import math
from typing import Literal, NamedTuple, Protocol

import numpy as np

from ..conclusion import (
    Bias,
    Conclusion,
    Control,
    Estimate,
    Evidence,
    Sample,
    conclude,
    spread_evenly,
)
from ..served import Served, changes
from ..stats.intervals import Array, Difference, Interval
from .columns import FINGERPRINT, PAIR, Table
from .controls import Contrasts, controls
from .evidence import mean_by_labels, sample_of
from .kinds import figures_of
from .paired import Measure, Paired, paired
from .random_labels import labels_all
from .reasons import Terms

OF_JUDGES = ("accuracy", "mean_error", "agreement")
"""The figures that describe the judge. All others describe the outputs."""


class Side(NamedTuple):
    """A table, and one figure's value in each of its cases."""

    table: Table
    measure: Measure

    def column(self, values: Array) -> Measure:
        """Something else about the same cases, as far as they were scored."""
        scored = ~np.isnan(self.measure.values)
        return self.measure._replace(values=np.where(scored, values, math.nan))

    @property
    def is_by_case(self) -> bool:
        """Whether the values are those of whole cases, and not of their checks or criteria."""
        return self.measure.cases is self.table.cases


class Compared(NamedTuple):
    """The second side less the first, on the cases that `both` scored."""

    both: Paired
    difference: Difference
    conclusion: Conclusion
    terms: Terms
    width: float
    """That of the figure's scale, or 1 if it is a share of all the points."""
    sides: tuple[Side, Side]

    def evidence_on_side(self, place: int) -> Evidence:
        """On the value of the first side (0) or the second (1), which has no interval here."""
        side, value = (
            self.sides[place],
            float((self.both.second if place else self.both.first).mean()),
        )
        labels = _side_by_labels(side, self.both, _ends(self.terms.figure, *self.sides))
        complete = labels is not None and labels_all(side.measure.cases)
        return Evidence(Estimate(value, value, value), labels=labels, all_labelled=complete)


class JudgedSet(Protocol):
    """A set of results, whose `key` has their judge, strategy and setup."""

    @property
    def key(self) -> object: ...

    @property
    def served(self) -> Served: ...


def judged_alike(one: JudgedSet, other: JudgedSet) -> bool:
    return all(
        getattr(one.key, name) == getattr(other.key, name)
        for name in ("judge", "strategy", "setup")
    )


def have_one_judge(one: JudgedSet, other: JudgedSet) -> bool:
    """Whether they were judged alike, and the same models answered for the judge throughout."""
    return judged_alike(one, other) and not changes(one.served, other.served)


def _share_of_new_outputs(first: Side, second: Side) -> float:
    """The share of the second side's cases whose outputs the first side does not have."""
    ours, theirs = (side.table.parts(FINGERPRINT)["value"] for side in (first, second))
    if not len(theirs):
        return 1
    old = np.isin(theirs + second.table.cases["cluster"], ours + first.table.cases["cluster"])
    return float(1 - (old & (theirs != 0)).mean())


def _ends(name: str, first: Side, second: Side) -> Interval:
    """The range of the figure. With no known scale, that of the values seen stands in."""
    if name == "mean_score" and first.table.scale:
        return first.table.scale
    values = np.concatenate([first.measure.values, second.measure.values])
    width = max(first.measure.width, second.measure.width)
    if math.isinf(width):
        return np.nanmin(values), np.nanmax(values)
    return (1 - width, 1) if name == "mean_score" else (0, width)


def _unscored(name: str, side: Side) -> Array:
    """The cases that lack a value because the judge gave none, and not because none applies."""
    cases, absent = side.measure.cases, np.isnan(side.measure.values)
    if "status" not in (cases.dtype.names or ()):
        return absent
    failed = absent & (cases["status"] > 0)
    return np.asarray(failed & cases["labelled"] if name in OF_JUDGES[:2] else failed)


def _missing_share(first: Side, second: Side) -> float:
    return max(side.table.missing_share() for side in (first, second))


def _with_missing(found: Estimate, size: int, share: float, ends: Interval) -> Estimate:
    """A case that a run never reached could have differed by the whole scale."""
    if not share:
        return found
    found = found._replace(spread_evenly=False)
    reach, low, high = ends[1] - ends[0], found.value - found.fall, found.value + found.rise
    bounds = low - share * (low + reach), high + share * (reach - high)
    return found.within(bounds, found.unscored + round(size * share / (1 - share)))


def _with_unscored(name: str, first: Side, second: Side, found: Estimate, size: int) -> Estimate:
    failed = [_unscored(name, side) for side in (first, second)]
    ends = _ends(name, first, second)

    def filled(ours: float, theirs: float) -> Paired:
        return paired(*(
            side.measure._replace(values=np.where(among, value, side.measure.values))
            for side, among, value in zip((first, second), failed, (ours, theirs), strict=True)
        ))  # fmt: skip

    counts = [int(among.sum()) for among in failed]
    if count := sum(counts):
        worst, best = filled(*ends[::-1]), filled(*ends)
        found = found.within([(one.second - one.first).mean() for one in (worst, best)], count)
        sizes = [int((~np.isnan(side.measure.values)).sum()) for side in (first, second)]
        found = found._replace(spread_evenly=spread_evenly(counts, sizes))
    return _with_missing(found, size, _missing_share(first, second), ends)


def _side_by_labels(side: Side, both: Paired, ends: Interval) -> Estimate | None:
    """One side's figure by random labels, on the instructions that are compared."""
    return mean_by_labels(side.measure, ends, np.isin(side.measure.cases["cluster"], both.clusters))


def _by_labels(name: str, first: Side, second: Side, both: Paired) -> tuple[Estimate | None, bool]:
    """The difference by random labels, and whether every case on both sides has one."""
    ours, theirs = first.measure.truth, second.measure.truth
    if ours is None or theirs is None or np.isnan(ours).all() or np.isnan(theirs).all():
        return None, False
    if labels_all(first.measure.cases) and labels_all(second.measure.cases):
        labels = first.measure._replace(values=ours), second.measure._replace(values=theirs)
        found = paired(*labels).difference()
        return found and Estimate(found.value, *found.interval), found is not None
    # The sides' samples need not share a case, so each side is corrected by itself.
    ends = _ends(name, first, second)
    one, other = (_side_by_labels(side, both, ends) for side in (first, second))
    if not (one and other):
        return None, False
    return other.minus(one), False


def _judged(table: Table) -> Literal["together", "score", "grade"]:
    if table.key.kind == PAIR:
        return "together"
    return "grade" if table.key.categories or table.scale == (0, 1) else "score"


def _controls(first: Side, second: Side, both: Paired) -> dict[Bias, Control]:
    def matched(column: str) -> Paired:
        return paired(*(side.column(side.table.cases[column]) for side in (first, second)))

    lengths = matched("length_2")
    lean = np.zeros(len(both.clusters))
    if first.table.cases["lean"].any() or second.table.cases["lean"].any():
        leans = matched("lean")
        lean = leans.second - leans.first
    gaps = both.second - both.first
    cases = Contrasts(gaps, both.clusters, lengths.first, lengths.second, lean)
    # Pairs show a liking for length against their own baselines, more clearly than in a difference.
    tables = [side.table for side in (first, second) if side.table.key.kind == PAIR]
    own = (figures_of(PAIR).contrasts(table, "win_rate") for table in tables)
    trends = [one.length_trend() for one in own if one]
    follows = sum(trends) / math.sqrt(len(trends)) if trends else None
    return controls(cases._replace(judged=_judged(first.table), follows=follows))


def _together(one: Sample, other: Sample) -> Sample:
    """A case is judged, and labelled, on both sides."""
    return one._replace(
        labelled=min(one.labelled, other.labelled),
        cost=None if one.cost is None or other.cost is None else one.cost + other.cost,
        calls=one.calls + other.calls,
        sides=2,
        failed=one.failed + other.failed,
        missing=one.missing + other.missing,
        abstained=one.abstained + other.abstained,
    )


def compared(name: str, first: Side, second: Side) -> Compared | None:
    """None if the sides have fewer than two scored instructions in common."""
    both = paired(first.measure, second.measure)
    alike, new = judged_alike(first.table, second.table), _share_of_new_outputs(first, second)
    # If one judge gives equal outputs the same verdict, only the others could hide a difference.
    is_steady = alike and (both.first != both.second).sum() <= new * len(both.first)
    if not (found := both.difference(new if is_steady else 1)):
        return None
    size = len(both.clusters)
    judge = _with_unscored(name, first, second, Estimate(found.value, *found.interval), size)
    evidence = Evidence(judge, changed_judge=bool(changes(first.table.served, second.table.served)))
    # Labels and controls speak of the outputs, which two judges of the same ones do not differ in.
    if name not in OF_JUDGES and (alike or new > 0.5):
        labels, complete = _by_labels(name, first, second, both)
        if labels:
            share = _missing_share(first, second)
            labels = _with_missing(labels, size, share, _ends(name, first, second))
        evidence = evidence._replace(labels=labels, all_labelled=complete)
        if first.is_by_case and second.is_by_case and first.table.key.kind != "best_of_n":
            evidence = evidence._replace(controls=_controls(first, second, both))
    sample = _together(*(sample_of(side.table, size, both.width) for side in (first, second)))
    width = 1 if first.table.key.kind == "rubrics" else both.width
    terms = Terms(name, both.unit, both.width, difference=True, two_sides=True)
    return Compared(both, found, conclude(evidence, sample), terms, width, (first, second))
