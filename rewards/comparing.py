"""Relative rewards: the completions of a group are judged against each other.

A comparison that breaks shows several completions, and does not say which of them broke it. So the
suspects are each compared with themselves. Those that break that too are the *breakers*, and the
rest are judged again without them. What is broken even then counts as lost for both sides.
"""

import math
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from statistics import fmean
from typing import Any

from ..analysis.judgment import Judgment
from ..records import Result
from ..strategies.concurrency import together
from .completions import is_empty
from .faults import Fault, faults_in, meetings_in
from .marks import NEUTRAL, UNSCORED, Mark, failed, scores_in, spread

Members = list[int]
"""Completions, by their indices in the step. As a case, they are its outputs."""

Judge = Callable[[list[Members]], Awaitable[list[Result]]]
Marks = dict[int, Mark]

RIVALS = 8  # Those that each completion meets on either side, where a group is judged in pairs.


class Comparison:
    """Of one step, whose completions the judge is shown as `answers`."""

    def __init__(self, judge: Judge, answers: Sequence[Any]) -> None:
        self._judge, self._answers = judge, answers

    async def marks(self, groups: Sequence[Sequence[int]]) -> list[Mark]:
        """Equal completions are judged once."""
        twin: dict[int, int] = {}
        for group in groups:
            first: dict[str, int] = {}
            twin |= {index: first.setdefault(repr(self._answers[index]), index) for index in group}
        distinct = [[index for index in group if twin[index] == index] for group in groups]
        cases = [case for case in distinct if len(case) > 1]
        found: Marks = {}
        for marks in await together(list(map(self._settle, cases, await self._judge(cases)))):
            found |= marks
        return [found.get(twin[index], Mark(NEUTRAL)) for index in range(len(self._answers))]

    async def _settle(self, group: Members, result: Result) -> Marks:
        """The marks of a group, given the `result` of comparing all of it."""
        faults = faults_in(result, len(group))
        if not faults:
            scores = scores_in(result, len(group))
            return _marked(group, spread(scores) if len(group) > 2 else scores, faults)
        left_out = await self._left_out(group, result, faults)
        if not left_out:
            if faults[0].cause == "provider":
                return _marked(group, spread(scores_in(result, len(group))), faults)
            if len(group) == 2:
                return dict.fromkeys(group, failed(faults[0]))
            return await self._in_pairs(group, len(meetings_in(result)))
        rest = [index for index in group if index not in left_out]
        breakers = sum(mark.cause == "completion" for mark in left_out.values())
        if len(rest) < 2:
            return left_out | dict.fromkeys(rest, Mark(1.0 if breakers else NEUTRAL))
        scores = scores_in(result, len(group))
        scores = [score for index, score in zip(group, scores, strict=True) if index in rest]
        touched = {group[number - 1] for fault in faults for number in fault.meeting}
        if touched.isdisjoint(rest) and None not in scores:  # Each was rated alone.
            marks = _marked(rest, spread(scores), faults)
        else:
            marks = await self._settle(rest, *await self._judge([rest]))
        return left_out | _above(breakers, marks)

    async def _left_out(self, group: Members, result: Result, faults: list[Fault]) -> Marks:
        """The breakers, and those that the provider's trouble kept from meeting anyone."""
        sound = meetings_in(result) - {fault.meeting for fault in faults}
        has_met = frozenset[int]().union(*sound)
        alone: Marks = {}
        suspects: dict[int, list[Fault]] = defaultdict(list)
        for fault in faults:
            if len(fault.meeting) == 1:
                alone.setdefault(group[min(fault.meeting) - 1], failed(fault))
            else:
                for number in fault.meeting - has_met:
                    suspects[group[number - 1]].append(fault)
        if alone:
            return alone
        tested = [
            index
            for index, own in suspects.items()
            if own[0].cause == "completion" and not is_empty(self._answers[index])
        ]
        results = await self._judge([[index, index] for index in tested])
        breakers = {
            index: failed(own[0])
            for index, result in zip(tested, results, strict=True)
            if (own := faults_in(result, 2)) and own[0].cause == "completion"
        }
        if len(suspects) == 1 and has_met and results:
            # It broke every match that it had. That decides if the provider fails its own test.
            ((index, own),) = suspects.items()
            if any(fault.cause == "provider" for fault in faults_in(results[0], 2)):
                breakers[index] = failed(own[0])
        return breakers or {
            index: failed(own[0]) for index, own in suspects.items() if own[0].cause == "provider"
        }

    async def _in_pairs(self, group: Members, meetings: int) -> Marks:
        """Each gets the least that it could have had, however its broken matches would have ended.

        The comparison that broke had so many `meetings`. If they were not all the pairs, as in a
        list or a knockout, any but the best might have had 0 there, and so gets that here.
        """
        was_in_pairs = meetings == math.comb(len(group), 2)
        pairs = _ring(group, len(group) if was_in_pairs else RIVALS)
        points: dict[int, list[float | None]] = defaultdict(list)
        faults: dict[int, list[Fault]] = defaultdict(list)
        for pair, result in zip(pairs, await self._judge(pairs), strict=True):
            found = faults_in(result, 2)
            best = Judgment.of(result).best
            for number, index in enumerate(pair, 1):
                faults[index] += found
                points[index].append(None if found else float(number in best) if best else 0.5)
        # Where a match has no outcome, the bottom and the top of the group may both be higher.
        most = [fmean(1 if point is None else point for point in own) for own in points.values()]
        low, high = min(most), max(most)
        marks = {}
        for index, own in points.items():
            broke = [fault for fault in faults[index] if fault.cause == "completion"]
            if faults[index] and (not broke or all(point is None for point in own)):
                marks[index] = failed((broke or faults[index])[0])
            elif high > low:
                least = max(0.0, (fmean(point or 0 for point in own) - low) / (high - low))
                marks[index] = Mark(least if was_in_pairs or not meetings or least == 1 else 0.0)
            else:
                marks[index] = Mark(0.0 if broke else NEUTRAL)
        return marks


def _marked(group: Members, scores: Sequence[float | None], faults: list[Fault]) -> Marks:
    missing = failed(faults[0]) if faults else Mark(None, "completion", UNSCORED)
    return {
        index: missing if score is None else Mark(score)
        for index, score in zip(group, scores, strict=True)
    }


def _above(breakers: int, marks: Marks) -> Marks:
    """The marks of the rest, each of which has beaten every breaker."""
    floor = breakers / (breakers + len(marks) - 1)
    return {
        index: mark if mark.reward is None else Mark(1 - (1 - floor) * (1 - mark.reward))
        for index, mark in marks.items()
    }


def _ring(group: Members, rivals: int) -> list[Members]:
    """Pairs in which each meets so many `rivals` on either side, as if they sat in a circle."""
    size = len(group)
    steps = range(1, min(rivals, size - 1) + 1)
    pairs = {tuple(sorted((at, (at + step) % size))) for at in range(size) for step in steps}
    return [[group[first], group[second]] for first, second in sorted(pairs)]
