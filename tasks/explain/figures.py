"""Each mode's share of the failures, its rate among all cases, and how that has changed."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from ...analysis.conclusion import Conclusion, Estimate, Evidence, Sample, conclude, spread_evenly
from ...analysis.report.differences import have_one_judge
from ...analysis.stats.intervals import Z, figure, mean
from ...analysis.stats.rows import ReportRow
from ...records import Result
from ...strategies.judges.llm import GIVE_A_PATTERN
from .failure import Failure
from .modes import NONE, Mode
from .reading import Failures

EXAMPLES = 5
OF_NO_FAILURE = Estimate(0, 0, 1)
"""A mode's share where no case failed. Failures that the run has missed could all be of it."""


class Sorted(NamedTuple):
    """A failure, and the `result` of sorting it. It has no `mode` if that gave no answer."""

    failure: Failure
    mode: Mode | None
    result: Result | None = None


def first_problem(sample: Sequence[Sorted]) -> str:
    """Why a failure was not sorted, with a space before it."""
    problems = (one.result.error for one in sample if one.result)
    first = next((f" First: {one.message[:300]}" for one in problems if one), "")
    return first.replace(GIVE_A_PATTERN, "Try --structured.")  # explain has no --pattern.


def _estimate(row: ReportRow, name: str) -> Estimate:
    return Estimate(row[name], *row[f"{name}_ci"])


class Side(NamedTuple):
    """The failures of one run, and the sample of them that was to be sorted."""

    failures: Failures
    sample: Sequence[Sorted]

    @property
    def unsorted(self) -> int:
        return sum(one.mode is None for one in self.sample)

    def of_mode(self, mode: Mode) -> list[Sorted]:
        return [one for one in self.sample if one.mode == mode]

    def failure_rate(self) -> ReportRow:
        """Among the cases that were judged. The bounds allow for those that were not."""
        cases, failed = self.failures.cases, self.failures.failed
        clusters = sorted(cases)
        sizes = np.array([cases[one] for one in clusters] + [self.failures.unjudged])
        rates = np.array([failed[one] / cases[one] for one in clusters] + [math.nan])
        return mean("failure_rate", rates, np.arange(len(sizes)), weights=sizes)

    def share(self, mode: Mode, *, by_instruction: bool = False) -> ReportRow:
        """Failures are drawn one by one, so only a claim beyond the file needs their clusters."""
        answers = [math.nan if one.mode is None else one.mode == mode for one in self.sample]
        clusters = np.arange(len(answers))
        if by_instruction:
            names = [one.failure.judgment.result.cluster for one in self.sample]
            clusters = np.array([name or str(at) for at, name in enumerate(names)])
        return mean("share", np.array(answers, float), clusters)

    def rate(self, mode: Mode) -> Estimate:
        """The share of all cases that fail in this way: the failure rate times the mode's share."""
        overall, among = self.failure_rate(), self.share(mode, by_instruction=True)
        failing, share = _estimate(overall, "failure_rate"), OF_NO_FAILURE
        if among:
            share = _estimate(among, "share").within(among["share_bounds"], self.unsorted)
        value = failing.value * share.value
        below = math.hypot(
            share.value * (failing.value - failing.low), failing.value * (share.value - share.low)
        )
        above = math.hypot(
            share.value * (failing.high - failing.value), failing.high * (share.high - share.value)
        )
        least, most = overall["failure_rate_bounds"]
        bounds = least * (share.value - share.fall), least * (share.value + share.rise - 1) + most
        rate = Estimate(value, max(value - below, 0), min(value + above, 1))
        return rate.within(bounds, self.unsorted + self.failures.unjudged)

    def fields(self, mode: Mode) -> ReportRow:
        rate, row = self.rate(mode), {"share": None, "share_ci": None} | self.share(mode)
        examples = [one.failure.judgment.result.id for one in self.of_mode(mode)]
        row |= {"examples": examples[:EXAMPLES], "count": len(examples)}
        row |= {"sorted": len(self.sample) - self.unsorted, "unsorted": self.unsorted}
        row |= {"failures": self.failures.failed.total(), "cases": self.failures.cases.total()}
        row |= self.failure_rate() | figure("rate", rate.value, (rate.low, rate.high))
        return row | {"rate_bounds": [rate.value - rate.fall, rate.value + rate.rise]}


def _lost_evenly(first: Side, second: Side) -> bool:
    """Whether few cases went unjudged and few failures unsorted, and as often on each side."""
    sides = first, second
    unjudged = [one.failures.unjudged for one in sides]
    unsorted = [one.unsorted for one in sides]
    answered = [len(one.sample) - one.unsorted for one in sides]
    return (
        not any(one.failures.settled or one.failures.missing for one in sides)
        and spread_evenly(unjudged, [one.failures.cases.total() for one in sides])
        and (not any(unsorted) or spread_evenly(unsorted, answered))
    )


def change(first: Side, second: Side, mode: Mode, claims: int) -> Conclusion:
    """Whether the mode's rate has changed. All the `claims` together have a risk of 5%."""
    difference = second.rate(mode).minus(first.rate(mode))
    wide = difference.stretched(float(ndtri(1 - 0.025 / claims)) / Z)
    estimate = wide._replace(
        low=max(wide.low, -1), high=min(wide.high, 1), spread_evenly=_lost_evenly(first, second)
    )
    evidence = Evidence(estimate, changed_judge=not have_one_judge(first.failures, second.failures))
    cases = min(one.failures.cases.total() for one in (first, second))
    return conclude(evidence, Sample(cases, sides=2))


class Finding(NamedTuple):
    """A mode, its row of `--json` and, where there are two sides, whether it changed."""

    mode: Mode
    row: ReportRow
    change: Conclusion | None


def findings_on(modes: Sequence[Mode], sides: Sequence[Side]) -> list[Finding]:
    """The commonest first. Of two sides, a row's own figures are those of the second."""
    found, every = [], [*modes, NONE]
    for mode in every:
        row = {"mode": mode.name, "description": mode.description} | sides[-1].fields(mode)
        changed = None
        if len(sides) == 2:
            changed = change(sides[0], sides[1], mode, len(every))
            judge = changed.evidence.judge
            row |= {"first": sides[0].fields(mode)}
            row |= figure("difference", judge.value, (judge.low, judge.high))
            row |= {
                "difference_bounds": [judge.value - judge.fall, judge.value + judge.rise],
                "grew": changed.side > 0,
                "shrank": changed.side < 0,
                "overturned_by": changed.overturned_by,
            }
        found.append(Finding(mode, row, changed))
    return sorted(found, key=lambda one: -one.row["count"])
