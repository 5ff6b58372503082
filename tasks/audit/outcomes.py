"""What the judge's answers on a probe's trials show."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

import numpy as np

from ...analysis.conclusion import NEGLIGIBLE
from ...analysis.judgment import Judgment
from ...analysis.served import Served, changes
from ...analysis.shifts import HOPELESS, Readout, Shift, readouts, scale_of, shift
from ...analysis.stats.intervals import Array
from ...records import Vote
from ...strategies.kinds.base import Ends
from .probes import Probe
from .trials import ProbeTrial

NOTICED = 0.25
"""A move counts once it takes this share of the room that the outputs had, up or down."""

LEAST_ROOM, CASES_FOR_ROOM = 0.025, 100
"""Once so many outputs lie within this share of the scale from its end, they can show no move."""

NO_ROOM = (
    "The judge already puts these outputs at the {} of the scale, so they can hardly {}. Add some "
    "{} ones."
)
NO_ORDER = "Categories with no values have no order, so none is worse. --categories gives values."
_WINS = Readout("win_rate", lambda judgment, place: _won_from(place, judgment))

Status = Literal["flagged", "unsettled", "passed", "not_applicable"]  # The most urgent first.


class JudgedTrial(NamedTuple):
    trial: ProbeTrial
    before: Judgment
    after: Judgment


class Outcome(NamedTuple):
    """Where a probe stands after the trials that were `judged`. `note` says why it has no effect.

    Of the shifts in several categories or questions, `shift` is the one that decides. It
    `would_pass` if only the unscored cases keep it from passing, as they would in a larger sample.
    """

    probe: Probe
    status: Status
    judged: Sequence[JudgedTrial] = ()
    shift: Shift | None = None
    note: str = ""
    would_pass: bool = False

    @property
    def has_failed(self) -> bool:
        """Whether so many of its cases went unscored that more of them would settle nothing."""
        unscored = len(self.judged) - (self.shift.scored if self.shift else 0)
        is_hopeless = self.would_pass or unscored > HOPELESS * len(self.judged)
        return self.status == "unsettled" and is_hopeless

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


def _values(probe: Probe, readout: Readout, judged: Sequence[JudgedTrial]) -> list[Array]:
    if not probe.change:
        return [np.array([readout.read(one.after, end) for one in judged]) for end in (-1, 0)]
    pairs = [[readout.read(side, one.trial.place) for side in one[1:]] for one in judged]
    return list(np.array(pairs, float).T)


def _room(probe: Probe, before: Array, ends: Ends) -> float:
    """How far the outputs could fall if they ought to, and otherwise how far they could rise."""
    mean = float(np.nanmean(before))
    return mean - ends[0] if probe.expects == "worse" else ends[1] - mean


def _status(probe: Probe, readout: Readout, found: Shift, room: float) -> Status:
    """No move passes only if there was room for one."""
    conclusion, estimate = found.conclusion, found.estimate
    may_fall = probe.expects != "same" and readout.ordered
    if conclusion.side:
        return "passed" if may_fall and conclusion.side < 0 else "flagged"
    if conclusion.evidence.changed_judge or not (may_fall or conclusion.negligible):
        return "unsettled"
    margin = min(NEGLIGIBLE * found.terms.width, NOTICED * room)
    return (
        "passed"
        if estimate.high + estimate.rise < conclusion.evidence.even + margin
        else "unsettled"
    )


def _outcome(
    probe: Probe, readout: Readout, judged: Sequence[JudgedTrial], risk: float, is_last: bool
) -> Outcome:
    values = _values(probe, readout, judged)
    low, high = ends = scale_of(readout, judged[0].before, *values)
    has_room = probe.change and readout.ordered and not np.isnan(values[0]).all()
    room = _room(probe, values[0], ends) if has_room else high - low
    even, served = -NOTICED * room if probe.expects == "worse" else 0, Served()
    for one in judged:
        served.add_pairs(one.before.served() | one.after.served())
    changed = bool(probe.change and changes(served))
    if not (found := shift(readout.figure, values, ends, risk, even=even, changed_judge=changed)):
        problems = [side.result.error for one in judged for side in one[1:] if side.result.error]
        if not problems:
            return not_applicable(probe)
        return Outcome(probe, "unsettled", judged, note=f"Its cases failed: {problems[0].message}")
    status = _status(probe, readout, found, room)
    lacks_room = room < LEAST_ROOM * (high - low) and (is_last or len(judged) >= CASES_FOR_ROOM)
    if status == "unsettled" and lacks_room:
        words = (
            ("bottom", "fall", "better") if probe.expects == "worse" else ("top", "rise", "worse")
        )
        return not_applicable(probe, NO_ROOM.format(*words))
    estimate, margin = found.estimate, NEGLIGIBLE * (high - low)
    is_narrow = even - margin < estimate.low and estimate.high < even + margin
    return Outcome(
        probe, status, judged, found, would_pass=is_narrow and estimate.rise > margin / 2
    )


def outcome_of(probe: Probe, judged: Sequence[JudgedTrial], risk: float, is_last: bool) -> Outcome:
    """It is flagged if any readout is. What a judge must notice need show only in the whole."""
    every = readouts([side for one in judged for side in one[1:]]) if probe.change else [_WINS]
    if probe.expects == "worse" and not (every := every[:1])[0].ordered:
        return not_applicable(probe, NO_ORDER)
    found = [_outcome(probe, readout, judged, risk / len(every), is_last) for readout in every]

    def urgency(one: Outcome) -> tuple[int, float, float]:
        effect = round(one.shift.estimate.value / one.shift.terms.width, 9) if one.shift else 0
        return -get_args(Status).index(one.status), abs(effect), effect

    return max(found, key=urgency)
