"""How much of what their runs were to judge is absent from a set of results.

Feed it results in which each case counts once, as `merging.py` gives them.
"""

import itertools
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from ...records import Result

MOST_NAMED = 6


@dataclass(slots=True)
class _RunSize:
    """What any result of a run says of its size. A pipe's is `planned` only once it has ended."""

    planned: int = 0
    cases_read: int = 0


@dataclass(eq=False, slots=True)
class Plan:
    """The cases that one judge and strategy were to judge, in one run or in all shards of one.

    `held` of them are in the input. `planned` is their number, if the results state it.
    """

    held: int = 0
    planned: int = 0
    runs: dict[str, _RunSize] = field(default_factory=dict)
    shards: set[tuple[int, int]] = field(default_factory=set)

    @property
    def _read(self) -> int:
        return sum(run.planned or run.cases_read for run in self.runs.values())

    @property
    def size(self) -> int:
        """Of a pipe this is the least that it held, and an absent shard is taken to be average."""
        if self.planned:
            return self.planned
        size = max(self.held, self._read)
        if not self.shards:
            return size
        return round(size / min(1, sum(1 / count for _, count in self.shards)))

    @property
    def missing(self) -> int:
        return max(self.size - self.held, 0)

    @property
    def is_open_ended(self) -> bool:
        """Whether the run was cut short before its input had ended, so that more may be missing."""
        ended = self.planned or all(run.planned for run in self.runs.values())
        return not ended and self.held < self._read

    def missing_shards(self) -> list[str]:
        """The first few, as --shard names them. A shard that got no case is not missed."""
        if not (self.shards and self.missing):
            return []
        count = max(count for _, count in self.shards)
        absent = (n for n in range(1, count + 1) if (n, count) not in self.shards)
        return [f"{number}/{count}" for number in itertools.islice(absent, MOST_NAMED + 1)]


class Coverage:
    """Counts a stream of results against the plans of their runs, in memory that does not grow.

    `settled` has each judge, strategy and setup that had a proxy, with the cases that it took.
    """

    def __init__(self) -> None:
        self.settled: Counter[tuple[str, str, str]] = Counter()
        self._plans: dict[tuple[Any, ...], Plan] = {}
        self._by_stamp: dict[tuple[Any, ...], Plan] = {}
        self._sizes: dict[str, _RunSize] = {}
        self._judges: set[tuple[str, str, str]] = set()
        self._most_judges = 0

    def add(self, result: Result) -> Plan | None:
        """Returns the result's plan. A run that was free to stop, or has no size, has none."""
        if result.proxy or result.picked:
            self.settled[result.judge, result.strategy, result.setup] += result.proxy
        if result.sequential or not (result.planned or result.cases_read or result.shard):
            self._judges.add((result.judge, result.strategy, result.setup))
            return None
        stamp = (
            result.run, result.judge, result.strategy, result.setup, result.planned, result.shard,
            result.index is None,
        )  # fmt: skip
        if not (plan := self._by_stamp.get(stamp)):
            plan = self._by_stamp[stamp] = self._plan_of(result)
        if result.cases_read:
            size = self._sizes[result.run]
            size.cases_read = max(size.cases_read, result.cases_read)
        plan.held += 1
        return plan

    def _plan_of(self, result: Result) -> Plan:
        judge, shard = (result.judge, result.strategy, result.setup), result.shard
        self._judges.add(judge)
        size = None
        if result.index is None:
            size = result.planned  # In older results, runs of different sizes could get one name.
        else:
            self._most_judges = max(self._most_judges, result.judges)
        plan = self._plans.setdefault((shard.whole if shard else result.run, judge, size), Plan())
        run = plan.runs[result.run] = self._sizes.setdefault(result.run, _RunSize())
        run.planned = max(run.planned, result.planned or 0)
        plan.planned = max(plan.planned, (shard or result).planned or 0)
        if shard:
            plan.shards.add((shard.number, shard.count))
        return plan

    @property
    def missing_judges(self) -> int:
        """How many of a run's judges and strategies have no result at all."""
        return max(self._most_judges - len(self._judges), 0)

    def absent(self, judge: str, strategy: str, setup: str) -> float:
        """The share of this judge's planned cases that have no result."""
        plans = [plan for key, plan in self._plans.items() if key[1] == (judge, strategy, setup)]
        missing = sum(plan.missing for plan in plans)
        return missing and missing / (missing + sum(plan.held for plan in plans))

    def is_biased(self, judge: str, strategy: str, setup: str) -> bool:
        """Whether this judge's results are on only some of the cases, which a proxy chose."""
        scorer = judge, strategy, setup
        return scorer in self.settled and bool(self.settled[scorer] or self.absent(*scorer))

    def warnings(self) -> list[str]:
        return [*shortfall(self._plans.values()), *self.absent_judges()]

    def absent_judges(self) -> Iterator[str]:
        if count := self.missing_judges:
            yield (
                f"The input has no result from {count:,} of the run's {self._most_judges:,} judges "
                "and strategies. Unless you filtered the results yourself, run it again."
            )

    def unmet(self, least: float | None) -> list[str]:
        """Why --min-coverage fails, where the coverage of the rows does not say it all."""
        if not least:
            return []
        failing = [
            plan
            for plan in self._plans.values()
            if plan.is_open_ended or (plan.missing_shards() and plan.held < least * plan.size)
        ]
        return [*shortfall(failing), *self.absent_judges()]


def missing_shards(plans: Collection[Plan]) -> list[str]:
    return list(dict.fromkeys(name for plan in plans for name in plan.missing_shards()))


def shortfall(plans: Collection[Plan]) -> Iterator[str]:
    """What these plans lack and what to do about it, if they lack anything."""
    if not (short := [plan for plan in plans if plan.missing]):
        return
    held, size = sum(plan.held for plan in short), sum(plan.size for plan in short)
    if any(plan.is_open_ended for plan in short):
        yield (
            f"The input holds {held:,} of at least {size:,} cases: the run ended before its pipe "
            "did, so the coverage may be far lower. Run it again to finish it."
        )
    elif shards := missing_shards(short):
        names = ", ".join(shards[:MOST_NAMED]) + (" and more" if shards[MOST_NAMED:] else "")
        about = "the" if all(plan.planned for plan in short) else "about"
        yield (
            f"The input holds {held:,} of {about} {size:,} cases that the shards were to judge, "
            f"and lacks shard{'s' if shards[1:] else ''} {names}. Give the results of every shard."
        )
    else:
        yield (
            f"The input holds {held:,} of the {size:,} cases that the run was to judge, and they "
            "are no random sample. Unless you filtered the results yourself, run it again to "
            "finish it."
        )
