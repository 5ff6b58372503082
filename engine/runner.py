"""The streaming run: every case under every scorer, with a bounded number under way."""

import asyncio
from collections import deque
from collections.abc import (
    AsyncIterable,
    AsyncIterator,
    Callable,
    Iterable,
    Sequence,
)
from typing import Protocol

from ..common.spool import Spool
from ..records import Case, Image, Message, Part, Result, Scorer, ToolCall
from .caller import Caller
from .simulation import preflight
from .source import tee
from .task_owner import TaskOwner
from .usage import Totals

HEAVY = 16_384  # Each so many characters in a case take one more place in the window.
IMAGE_DISCOUNT = 32
BURST = 128  # Cases started before replies and output get a turn.

Indexed = tuple[int, Case]
"""A case after its index, which is its place in the run."""


class Enough(Protocol):
    """The rule by which a job may end before its input does."""

    def __call__(self, result: Result) -> bool:
        """Is given each result, in order. True ends the job."""

    def ahead(self) -> int:
        """How many results may be under way. Those that are at the end are paid for in vain."""


class _Lane:
    """The scorers that share their models, and so their pace. Each lane has its own window."""

    def __init__(self, scorers: list[tuple[int, Scorer]]) -> None:
        self.scorers = scorers  # Each after its place among the job's.
        self.places_taken = 0
        self.room = asyncio.Event()


def places_by_lane(scorers: Sequence[Scorer], ordered: bool) -> list[list[int]]:
    """The places of the scorers in each lane. Results that must come in order share one."""
    lanes: dict[tuple[str, ...], list[int]] = {}
    for place, scorer in enumerate(scorers):
        lanes.setdefault(() if ordered else scorer.models, []).append(place)
    return list(lanes.values())


class InputCount:
    """How many cases have been read, and whether they were all."""

    read = 0
    has_ended = False


async def checked(
    cases: AsyncIterable[Case],
    scorers: Sequence[Scorer],
    on_first: Callable[[Case], None],
    count: InputCount,
) -> AsyncIterator[Indexed]:
    """The cases, once the first sound one has shown that every strategy makes sense.

    The very first, sound or not, is shown to `on_first`.
    """
    index, tried = 0, False
    async for case in cases:
        if index == 0:
            on_first(case)
        if not tried and case.problem is None:
            tried = True
            await preflight(scorers, case)
        count.read = index + 1
        yield index, case
        index += 1
    count.has_ended = True


async def as_async(cases: Iterable[Case]) -> AsyncIterator[Case]:
    for case in cases:
        yield case


def _weight(case: Case) -> int:
    size = 0
    for text in (case.input, *case.outputs):
        size += len(text) if isinstance(text, str) else sum(map(_size, text))
    if case.context or case.images:
        size += sum(map(len, case.context)) + sum(map(_size, case.images))
    return 1 + size // HEAVY


def _size(held: Message | Part) -> int:
    """An image counts for less than its bytes, or a few photographs would fill the window."""
    if isinstance(held, Message):
        return len(held.content) + sum(map(_size, held.parts))
    if isinstance(held, Image):
        return len(held.url) // IMAGE_DISCOUNT
    return len(held.arguments if isinstance(held, ToolCall) else held.content)


class Runner(TaskOwner):
    """Judges the cases of one job, from its making until `aclose`.

    A result's *rank* is its place in the order of cases and scorers. A case keeps its place in the
    window until its result is taken, so that a slow reader, or a stalled case under `ordered`,
    pauses the input. `enough` is asked after each result, in order, whether the job may end, and
    may narrow the window. `observe` sees each result that is taken.

    A worker has a runner for each chunk. It judges with the scorers at some `places`, and counts
    the results in `totals` of its own.
    """

    def __init__(
        self,
        caller: Caller,
        cases: AsyncIterable[Indexed],
        enough: Enough | None = None,
        observe: Callable[[Result], None] | None = None,
        *,
        places: list[int] | None = None,
        totals: Totals | None = None,
    ) -> None:
        super().__init__(caller)
        self._enough, self._observe = enough, observe
        self._ordered = caller.options.ordered or enough is not None
        self._totals = totals or caller.totals
        lanes = [places] if places else places_by_lane(caller.scorers, self._ordered)
        self._lanes = [_Lane([(at, caller.scorers[at]) for at in lane]) for lane in lanes]
        self._window = max(64, 2 * caller.client.concurrency // len(lanes))

        # A case moves from `_waiting` to `_done`, through `_early` if it is ahead of its turn.
        self._waiting: deque[tuple[Scorer, int, Case, int, _Lane, int]] = deque()
        self._early: dict[int, tuple[Result, int, _Lane, int]] = {}
        self._done: deque[tuple[Result, int, _Lane, int]] = deque()
        self._next_rank = 0
        self._has_spare_worker = self._has_enough = False

        inputs = [caller.prepared(cases, places or range(len(caller.scorers)))]
        if len(lanes) > 1:
            self._spool = Spool("waiting cases")
            inputs = [*tee(inputs[0], len(lanes), self._spool)]
        self._feeders = [self._spawn(feed) for feed in map(self._feed, self._lanes, inputs)]

    async def take(self, most: int) -> dict[int, Result]:
        """The results that are ready, by rank. Waits for at least one, and is empty at the end."""
        if self._has_enough:
            await self.wind_down()
            return {}
        while not self._done and self._tasks:
            self._changed.clear()
            await self._changed.wait()
        if not self._done and not self._enough:
            # A job that stopped leaves gaps. What was finished behind them still counts.
            self._done.extend(self._early.pop(rank) for rank in sorted(self._early))
        if not self._done:
            self._raise_any_error()
        taken: dict[int, Result] = {}
        while self._done and len(taken) < most and not self._has_enough:
            result, rank, lane, weight = self._done.popleft()
            lane.places_taken -= weight
            self._totals.count(result)
            taken[rank] = result
            if self._observe:
                self._observe(result)
            if self._enough:
                result.sequential, self._has_enough = True, self._enough(result)
        for lane in self._lanes:
            lane.room.set()
        if self._has_enough:
            self.stop()
        return taken

    async def _feed(self, lane: _Lane, cases: AsyncIterable[Indexed]) -> None:
        started, scorers = 0, len(self._caller.scorers)
        async for index, case in cases:
            weight, first_rank = _weight(case), index * scorers
            if not started:
                self._next_rank = first_rank
            for place, scorer in lane.scorers:
                while lane.places_taken >= self._places():
                    lane.room.clear()
                    await lane.room.wait()
                lane.places_taken += weight
                self._waiting.append((scorer, index, case, first_rank + place, lane, weight))
                if not self._has_spare_worker:
                    self._add_worker()
                started += 1
                if started % BURST == 0:
                    await asyncio.sleep(0)

    def _places(self) -> int:
        return min(self._window, self._enough.ahead()) if self._enough else self._window

    def _add_worker(self) -> None:
        self._has_spare_worker = True
        self._spawn(self._work())

    async def _work(self) -> None:
        """Judge case after case, so that one which the cache answers costs no task of its own.

        A spare worker is always about to start, and takes over when this one has to wait.
        """
        self._has_spare_worker = False
        while self._waiting:
            scorer, index, case, rank, lane, weight = self._waiting.popleft()
            if self._waiting and not self._has_spare_worker:
                self._add_worker()
            result = await self._caller.judge(scorer, case, rank)
            result.index = index
            if not self._done:
                self._changed.set()
            if not self._ordered:
                self._done.append((result, rank, lane, weight))
                continue
            self._early[rank] = result, rank, lane, weight
            while self._next_rank in self._early:
                self._done.append(self._early.pop(self._next_rank))
                self._next_rank += 1
