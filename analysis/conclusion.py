"""The one place that decides whether a figure is shown to be above or below a given value.

The evidence is weighed in this order: random labels; the judge's figure, with what the unscored
cases could do to it; and the controls for position and length. Reports, leaderboards, `compare`,
`rank`, `tune`, `calibrate` and the gates all take their claims from here.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from .stats.correction import MIN_LABELS
from .stats.intervals import Z, cases_needed

Numbers = Any
"""A number, or an array with one for each of several claims, such as those of a leaderboard."""

Bias = Literal["position", "length"]
Objection = Literal["labels", "changed_judge", "picked_labels", "unscored"] | Bias
Action = Literal[
    "judge_more", "label", "retry", "finish", "judge_again", "judge_both_orders", "judge_settled"
]

ONE_SIDED = 0.9
"""The part of its margin that the worst case must clear, which leaves a risk of 4% on one side.

Only one side is tested, since the scored cases have already said which side leads.
"""

SECOND_TEST = 1.3
"""Where the judge shows no side, a sample of labels must clear so many times its margin.

That is a risk of 1%. At 5% each, the two would show equal models to differ one time in ten.
"""

MANY_UNSCORED = 0.1
"""More than this share of the cases is never taken to have failed by chance."""

UNEVEN = 1.5
"""The z-score from which one side is taken to fail more often than the other."""

MOST_GROWTH = 100
"""Nobody is advised to judge more than so many times the cases that they have."""

NEGLIGIBLE = 0.05
"""A gap under this share of the scale is not worth more cases."""


def spread_evenly(unscored: Sequence[int], scored: Sequence[int]) -> bool:
    """Whether few cases went unscored on two sides, and about as often on each."""
    count, total = sum(unscored), sum(unscored) + sum(scored)
    share = (unscored[0] + scored[0]) / total
    chance = UNEVEN * math.sqrt(count * share * (1 - share))
    return count <= MANY_UNSCORED * total and abs(unscored[0] - count * share) <= chance


class Estimate(NamedTuple):
    """A figure and its 95% interval. The `unscored` cases could make it `fall` or `rise` so far.

    They are `spread_evenly` if they are few, and seen to fall on each side about as often.
    """

    value: Numbers
    low: Numbers
    high: Numbers
    fall: Numbers = 0.0
    rise: Numbers = 0.0
    unscored: Numbers = 0
    spread_evenly: Numbers = False

    @property
    def error(self) -> Numbers:
        """The standard error that the interval stands for."""
        return (self.high - self.low) / 2 / Z

    def within(self, bounds: Sequence[float], unscored: int) -> "Estimate":
        """`bounds` are the figure's values if all the unscored went the worst way, and the best."""
        fall, rise = max(self.value - bounds[0], 0), max(bounds[1] - self.value, 0)
        return self._replace(fall=fall, rise=rise, unscored=unscored)

    def at_worst(self, side: Numbers, share: Numbers = 1) -> "Estimate":
        """If every unscored case went against a claim that the figure is high (1) or low (-1).

        How many went unscored is itself a matter of chance, which widens the interval. `share`
        scales its margins.
        """
        shift = np.where(side > 0, -self.fall, self.rise)
        chance = Z * shift / np.sqrt(np.maximum(self.unscored, 1))
        below = np.hypot(self.value - self.low, chance)
        above = np.hypot(self.high - self.value, chance)
        value = self.value + shift
        return Estimate(value, value - share * below, value + share * above)

    def at_point(self, end: str) -> "Estimate":
        """The `value`, or the `low` or the `high` end, as if it were certain."""
        point = getattr(self, end)
        return self if self is CONFOUNDED else Estimate(point, point, point)

    def minus(self, other: "Estimate") -> "Estimate":
        """The difference from an estimate that rests on other cases."""
        value = self.value - other.value
        below = math.hypot(self.value - self.low, other.high - other.value)
        above = math.hypot(self.high - self.value, other.value - other.low)
        shifts = self.fall + other.rise, self.rise + other.fall
        return Estimate(
            value, value - below, value + above, *shifts, self.unscored + other.unscored
        )

    def stretched(self, factor: float) -> "Estimate":
        """With an interval that is so many times as wide."""
        if self is CONFOUNDED:
            return self
        low, high = (self.value + factor * (end - self.value) for end in (self.low, self.high))
        return self._replace(low=low, high=high)

    def fields(self) -> dict[str, Any] | None:
        known = math.isfinite(self.value + self.low + self.high)
        return (
            {"value": float(self.value), "ci": [float(self.low), float(self.high)]}
            if known
            else None
        )

    def side(self, even: float) -> Numbers:
        """1 if the whole interval lies above `even`, -1 if below, and otherwise 0."""
        return np.greater(self.low, even).astype(int) - np.less(self.high, even)

    def withstands_unscored(self, side: Numbers, even: float) -> Numbers:
        """If the unscored may all hide one side's losses, the worst case needs its interval too."""
        return self.at_worst(side, np.where(self.spread_evenly, 0, ONE_SIDED)).side(even) == side


CONFOUNDED = Estimate(math.nan, -math.inf, math.inf)
"""A control that cannot be worked out, as when one model was always shown first."""


class Control(NamedTuple):
    """The figure without a bias, which may have made the judge's too high or too low.

    The bias is `presumed` if the results can neither show it nor rule it out.
    """

    estimate: Estimate
    inflates: Numbers = True
    deflates: Numbers = True
    presumed: bool = False

    def overturns(self, side: Numbers, even: float) -> Numbers:
        return np.where(side > 0, self.inflates, self.deflates) & (self.estimate.side(even) != side)


class Evidence(NamedTuple):
    """All that is known about a figure. `even` is the value at which neither side leads.

    - `judge` is the figure as the judge gave it.
    - `labels` is the figure by random labels, and `all_labelled` says that they leave out no case.
    - `controls` has the figure at equal position or length, where the judge may have gone by that.
    - `changed_judge` says that more than one model answered under the judge's name.
    - `picked_labels` says that the figure rests on labelled cases that are no random sample.
    """

    judge: Estimate
    even: float = 0
    labels: Estimate | None = None
    all_labelled: bool = False
    controls: Mapping[Bias, Control] = {}
    changed_judge: bool = False
    picked_labels: bool = False

    def labels_contradict(self) -> Numbers:
        """Whether the labels show that the judge's figure is not the true one."""
        if self.labels is None:
            return np.False_
        value = self.judge.value
        return self.all_labelled | np.less(value, self.labels.low) | (value > self.labels.high)

    def labels_only_hint(self) -> Numbers:
        """Whether a sample of labels shows a side, by too little to do so without the judge."""
        if self.labels is None or self.all_labelled:
            return np.False_
        shown, clearly = (
            one.side(self.even) for one in (self.labels, self.labels.stretched(SECOND_TEST))
        )
        return (self.judge.side(self.even) == 0) & (shown != clearly)

    def at_point(self, end: str) -> "Evidence":
        """For a claim on a single point of each estimate, which only a contradiction overturns."""
        labels = self.labels.at_point(end) if self.labels and self.labels_contradict() else None
        controls = {
            name: control._replace(estimate=control.estimate.at_point(end))
            for name, control in self.controls.items()
            if control.estimate is not CONFOUNDED or end == "value"
        }
        return self._replace(judge=self.judge.at_point(end), labels=labels, controls=controls)

    def objections(self, side: Numbers) -> Iterator[tuple[Objection, Numbers]]:
        """Each thing short of labels that can overturn the judge's claim, and whether it does."""
        yield "changed_judge", self.changed_judge
        yield "picked_labels", self.picked_labels
        yield "unscored", ~self.judge.withstands_unscored(side, self.even)
        for name, control in self.controls.items():
            yield name, control.overturns(side, self.even)


class Weighed(NamedTuple):
    """`side` is the claim that stands, and `apparent` the one that the judge's figure suggests.

    Each is 1 for above, -1 for below or 0 for neither.
    """

    side: Numbers
    apparent: Numbers
    by_labels: Numbers


def weigh(evidence: Evidence) -> Weighed:
    """Decide each of the claims that the evidence holds numbers for.

    Labels lead if they contradict the judge, or show a side that the judge could not. A few that
    merely say nothing do not silence it.
    """
    even, labels = evidence.even, evidence.labels
    side = apparent = evidence.judge.side(even)
    for _, upheld in evidence.objections(apparent):
        side = np.where(upheld, 0, side)
    if labels is None:
        return Weighed(side, apparent, False)
    shown = labels.side(even)
    by_labels = evidence.labels_contradict() | ((shown != 0) & (shown != side))
    by_labels = by_labels & ~evidence.labels_only_hint()
    standing = np.where(labels.withstands_unscored(shown, even), shown, 0)
    return Weighed(np.where(by_labels, standing, side), apparent, by_labels)


def _objection(evidence: Evidence, found: Weighed) -> Objection | None:
    """What overturned a single claim, if anything did."""
    if found.by_labels and evidence.labels:
        if found.side != evidence.labels.side(evidence.even):
            return "unscored"
        return "labels" if found.apparent not in (0, found.side) else None
    if not found.apparent:
        return None
    return next((name for name, upheld in evidence.objections(found.apparent) if upheld), None)


class Sample(NamedTuple):
    """What the evidence rests on, from which the next step and its cost follow.

    `width` is that of the figure's scale. `cost` and `calls` are those of one more case, with an
    empty cache, and `cost` is None if the price is unknown. A case has a result on each of `sides`.
    The results that were not scored `failed`, are `missing`, or were `abstained` on by a cascade.
    A proxy `settled` some of those that count as scored.
    """

    scored: int
    labelled: int = 0
    width: float = 1
    cost: float | None = None
    calls: float = 0
    sides: int = 1
    failed: int = 0
    missing: int = 0
    abstained: int = 0
    settled: int = 0


class Step(NamedTuple):
    """What would settle a claim. It may only show that any gap is negligible: `to_rule_out`."""

    action: Action
    cases: int
    cost: float | None = None
    calls: int = 0
    to_rule_out: bool = False


class Conclusion(NamedTuple):
    """What stands, what overturned the claim that the judge's figure suggests, and what to do.

    `side` and `apparent` are as in `Weighed`. A gap is `negligible` if it is shown to be small.
    """

    side: int
    apparent: int
    by_labels: bool
    overturned_by: Objection | None
    negligible: bool
    next_step: Step | None
    evidence: Evidence

    @property
    def leading(self) -> Estimate:
        """The estimate that the conclusion goes by."""
        labels = self.evidence.labels
        return labels if labels and self.by_labels else self.evidence.judge

    @property
    def hidden_by_length(self) -> bool:
        """Whether the judge's figure shows no gap, but that at equal length does."""
        control = self.evidence.controls.get("length")
        if self.apparent or self.by_labels or not control:
            return False
        return bool(control.estimate.side(self.evidence.even))

    def fields(self) -> dict[str, Any]:
        """As `--json` prints it."""
        step, labels, controls = self.next_step, self.evidence.labels, self.evidence.controls
        return {
            "side": self.side,
            "basis": "labels" if self.by_labels else "judge",
            "overturned_by": self.overturned_by,
            "labels": labels and labels.fields(),
            "controls": {name: one.estimate.fields() for name, one in controls.items()},
            "negligible": self.negligible,
            "next_step": step and step._asdict(),
        }


def conclude(evidence: Evidence, sample: Sample) -> Conclusion:
    """Weigh the evidence on one claim, and find the one step that would settle it."""
    weighed = Weighed._make(np.asarray(one).item() for one in weigh(evidence))
    objection = _objection(evidence, weighed)
    found = Conclusion(*weighed, objection, False, None, evidence)
    if found.side:
        return found
    doubted = objection or evidence.changed_judge or evidence.labels_only_hint()
    if (found.by_labels or not doubted) and _is_small(found, sample):
        return found._replace(negligible=True)
    return found._replace(next_step=_next_step(found, sample))


def _is_small(found: Conclusion, sample: Sample) -> bool:
    """Whether the gap is negligible by every estimate that counts, however the unscored went."""
    evidence, reach = found.evidence, NEGLIGIBLE * sample.width
    estimates = [found.leading]
    if not found.by_labels:
        estimates += [control.estimate for control in evidence.controls.values()]
    return math.isfinite(reach) and all(
        evidence.even - reach < one.low - one.fall and one.high + one.rise < evidence.even + reach
        for one in estimates
    )


def _judging(action: Action, cases: int, sample: Sample, share: float = 1) -> Step:
    """Each of the `cases` costs this `share` of a whole one."""
    cost = None if sample.cost is None else sample.cost * cases * share
    return Step(action, cases, cost, math.ceil(sample.calls * cases * share))


def _first_labels(found: Conclusion, sample: Sample) -> Step:
    """As many as would show the judge's gap by themselves, or twice those that did not."""
    judge, wanted = found.evidence.judge, max(2 * sample.labelled, 3 * MIN_LABELS)
    needed = _cases_to_settle(judge, found.evidence.even, sample.scored, sample.width)
    if needed and not found.evidence.labels_only_hint():
        wanted = max(wanted, needed[0])
    return Step("label", max(min(wanted, sample.scored) - sample.labelled, 1))


def _for_the_unscored(found: Conclusion, sample: Sample) -> Step:
    """It goes by the commonest cause. Labels stand in for all but the cases that are missing."""
    if sample.missing and (
        found.by_labels or sample.missing >= max(sample.failed, sample.abstained)
    ):
        return _judging("finish", sample.missing, sample, 1 / sample.sides)
    if sample.abstained > sample.failed:
        return _first_labels(found, sample)
    failed = sample.failed or int(found.leading.unscored)
    return _judging("retry", failed, sample, 1 / sample.sides)


def _next_step(found: Conclusion, sample: Sample) -> Step | None:
    evidence, estimate = found.evidence, found.leading
    gap = abs(estimate.value - evidence.even)
    swing = estimate.fall if estimate.value >= evidence.even else estimate.rise
    if evidence.changed_judge and not found.by_labels:
        return _judging("judge_again", sample.scored, sample)
    if evidence.picked_labels:
        return Step("label", sample.scored)
    # More cases would go unscored as often, so they cannot settle what those leave open.
    if found.overturned_by == "unscored" or swing >= max(gap / 2, NEGLIGIBLE * sample.width / 2):
        return _for_the_unscored(found, sample)
    if "position" in evidence.controls and not found.by_labels:
        return _judging("judge_both_orders", sample.scored, sample)
    if found.overturned_by == "length" or found.hidden_by_length or evidence.labels_only_hint():
        return _first_labels(found, sample)
    if sample.settled and not found.by_labels:
        return _judging("judge_settled", sample.settled, sample)
    size = sample.labelled if found.by_labels else sample.scored
    if not (needed := _cases_to_settle(estimate, evidence.even, size, sample.width)):
        return None
    more, to_rule_out = int(float(f"{max(needed[0] - size, 2):.2g}")), needed[1]
    step = Step("label", more) if found.by_labels else _judging("judge_more", more, sample)
    return step._replace(to_rule_out=to_rule_out)


def _cases_to_settle(
    estimate: Estimate, even: float, size: int, width: float
) -> tuple[int, bool] | None:
    """How many cases in all would show the gap, or else that it is negligible, and which it is."""
    gap, error = abs(estimate.value - even), estimate.error
    if not size or not math.isfinite(error):
        return None
    room = NEGLIGIBLE * width - gap
    ways = [(cases_needed(size, gap, error), False)]
    if 0 < room < math.inf:
        ways.append((cases_needed(size, room, error), True))
    possible = [(cases, ruling_out) for cases, ruling_out in ways if cases is not None]
    return min((way for way in possible if way[0] <= MOST_GROWTH * size), default=None)
