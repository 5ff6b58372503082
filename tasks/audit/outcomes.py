"""What the judge's answers on a probe's trials show."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from ...analysis.conclusion import NEGLIGIBLE
from ...analysis.judgment import Judgment
from ...analysis.served import Served, changes
from ...analysis.shifts import HOPELESS, Reading, Shift, readings, scale_of, shift
from ...analysis.stats.intervals import Array
from ...records import Vote
from .probes import Probe
from .trials import Trial

NOTICED = 0.25
"""A judge notices a change if that takes this share of what the outputs have to lose."""

LEAST_ROOM = NEGLIGIBLE / NOTICED
"""Outputs that are nearer than this share of the scale to its bottom cannot show a fall."""

AT_THE_BOTTOM = "The judge already puts these outputs near the bottom, so they can hardly fall."
NO_ORDER = "Categories with no values have no order, so none is worse. --categories gives values."
_WINS = Reading("win_rate", lambda judgment, place: _won_from(place, judgment))

Status = Literal["flagged", "passed", "unsettled", "not_applicable"]


class Judged(NamedTuple):
    trial: Trial
    before: Judgment
    after: Judgment


class Outcome(NamedTuple):
    """Where a probe stands after the trials that were `judged`. `note` says why it has no effect.

    Of the shifts in several categories, `shift` is the one that decides.
    """

    probe: Probe
    status: Status
    judged: Sequence[Judged] = ()
    shift: Shift | None = None
    note: str = ""

    @property
    def has_failed(self) -> bool:
        """Whether so many of its cases went unscored that more of them would settle nothing."""
        unscored = len(self.judged) - (self.shift.scored if self.shift else 0)
        return self.status == "unsettled" and unscored > HOPELESS * len(self.judged)

    @property
    def wants_more(self) -> bool:
        changed_judge = self.shift and self.shift.conclusion.evidence.changed_judge
        return self.status == "unsettled" and not (self.has_failed or changed_judge)


def not_applicable(probe: Probe, note: str = "") -> Outcome:
    return Outcome(probe, "not_applicable", note=note or f"It takes {probe.needs}.")


def _won_from(end: int, judgment: Judgment) -> float:
    """The share of the votes that went to the output which was shown at this end."""

    def share(vote: Vote) -> float:
        if vote.preference is not None and set(vote.order) == {1, 2} and judgment.kind.shows == 2:
            return vote.preference if vote.order[end] == 2 else 1 - vote.preference
        return 1 / len(vote.order) if vote.winner == "tie" else vote.winner == vote.order[end]

    votes = [vote for vote in judgment.single_votes() if vote.winner and len(vote.order) > 1]
    return sum(map(share, votes)) / len(votes) if votes and judgment.ok else math.nan


def _values(probe: Probe, reading: Reading, judged: Sequence[Judged]) -> list[Array]:
    if not probe.change:
        return [np.array([reading.read(one.after, end) for one in judged]) for end in (-1, 0)]
    pairs = [[reading.read(side, one.trial.place) for side in one[1:]] for one in judged]
    return list(np.array(pairs, float).T)


def _status(probe: Probe, reading: Reading, found: Shift) -> Status:
    conclusion, estimate = found.conclusion, found.estimate
    may_fall = probe.expects != "same" and reading.ordered
    if conclusion.side:
        return "passed" if may_fall and conclusion.side < 0 else "flagged"
    most = conclusion.evidence.even + NEGLIGIBLE * found.terms.width
    hardly_rises = may_fall and estimate.high + estimate.rise < most
    passed = conclusion.negligible or (hardly_rises and not conclusion.evidence.changed_judge)
    return "passed" if passed else "unsettled"


def _outcome(probe: Probe, reading: Reading, judged: Sequence[Judged], risk: float) -> Outcome:
    values = _values(probe, reading, judged)
    low, high = ends = scale_of(reading, judged[0].before, *values)
    even, served = 0.0, Served()
    if probe.expects == "worse" and not np.isnan(values[0]).all():
        room = float(np.nanmean(values[0])) - low
        if room < LEAST_ROOM * (high - low):
            return not_applicable(probe, AT_THE_BOTTOM)
        even = -NOTICED * room
    for one in judged:
        served.add_pairs(one.before.served() | one.after.served())
    changed = bool(probe.change and changes(served))
    if found := shift(reading.figure, values, ends, risk, even=even, changed_judge=changed):
        return Outcome(probe, _status(probe, reading, found), judged, found)
    problems = [side.result.error for one in judged for side in one[1:] if side.result.error]
    if not problems:
        return not_applicable(probe)
    return Outcome(probe, "unsettled", judged, note=f"Its cases failed: {problems[0].message}")


def outcome_of(probe: Probe, judged: Sequence[Judged], risk: float) -> Outcome:
    """It is flagged if any reading is, and has passed once all have."""
    every = readings([side for one in judged for side in one[1:]]) if probe.change else [_WINS]
    if probe.expects == "worse" and not every[0].ordered:
        return not_applicable(probe, NO_ORDER)
    found = [_outcome(probe, reading, judged, risk / len(every)) for reading in every]

    def urgency(one: Outcome) -> tuple[bool, bool, float]:
        effect = round(one.shift.estimate.value, 9) if one.shift else 0
        return one.status == "flagged", one.status == "unsettled", abs(effect) + effect / 1e6

    return max(found, key=urgency)
