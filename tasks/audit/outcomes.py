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

LEAST_ROOM, ROOM_TO_FALL = 0.025, 0.2
"""The shares of the scale that outputs need to show any move, and that single ones need to fall."""
CASES_FOR_ROOM = 100  # Fewer do not tell that there is none.

AT_THE_BOTTOM = "The judge already puts these outputs at the bottom of the scale. Add better ones."
AT_THE_TOP = "The judge already puts these outputs at the top of the scale. Add worse ones."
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


def _status(probe: Probe, readout: Readout, found: Shift, ceiling: float) -> Status:
    """It passes only if the effect is shown to be under the `ceiling`."""
    conclusion, estimate = found.conclusion, found.estimate
    may_fall = probe.expects != "same" and readout.ordered
    if conclusion.side:
        return "passed" if may_fall and conclusion.side < 0 else "flagged"
    if conclusion.evidence.changed_judge or not (may_fall or conclusion.negligible):
        return "unsettled"
    return "passed" if estimate.high + estimate.rise < ceiling else "unsettled"


def _lacks_room(outcome: Outcome, found: Shift, room: float) -> bool:
    """Whether the outputs lie too near an end of the scale for the outcome to mean anything.

    Many judges never give the lowest score, so bad outputs that stay where they are show no fault.
    """
    width, estimate = found.terms.width, found.estimate
    if outcome.probe.expects == "worse" and outcome.judged[0].before.kind.shows == 1:
        return outcome.status != "passed" and room < ROOM_TO_FALL * width
    might_fall = outcome.probe.expects == "same" and estimate.low < -NEGLIGIBLE * width
    return outcome.status == "unsettled" and room < LEAST_ROOM * width and not might_fall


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
    estimate, reach = found.estimate, NEGLIGIBLE * (high - low)
    ceiling = even + min(reach, NOTICED * room)  # With no room for a move, none is no pass.
    outcome = Outcome(probe, _status(probe, readout, found, ceiling), judged, found)
    if _lacks_room(outcome, found, room):
        if not is_last and len(judged) < CASES_FOR_ROOM:
            return outcome._replace(status="unsettled")
        return not_applicable(probe, AT_THE_BOTTOM if probe.expects == "worse" else AT_THE_TOP)
    floor = even - reach if probe.expects == "same" else -math.inf
    is_narrow = floor < estimate.low and estimate.high < ceiling
    is_blocked = estimate.rise > ceiling - even or estimate.fall > even - floor
    return outcome._replace(would_pass=is_narrow and is_blocked)


def outcome_of(probe: Probe, judged: Sequence[JudgedTrial], risk: float, is_last: bool) -> Outcome:
    """It is flagged if any readout is. What a judge must notice need show only in the whole."""
    judgments = [side for one in judged for side in one[1:]]
    if probe.expects == "worse":  # A category with no value among those with one is no answer.
        judgments = [one for one in judgments if one.score is not None] or judgments
    every = readouts(judgments) if probe.change else [_WINS]
    if probe.expects == "worse" and not (every := every[:1])[0].ordered:
        return not_applicable(probe, NO_ORDER)
    found = [_outcome(probe, readout, judged, risk / len(every), is_last) for readout in every]

    def urgency(one: Outcome) -> tuple[int, float, float]:
        effect = round(one.shift.estimate.value / one.shift.terms.width, 9) if one.shift else 0
        return -get_args(Status).index(one.status), abs(effect), effect

    return max(found, key=urgency)
