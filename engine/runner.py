"""The streaming run: every case under every scorer, with a bounded number under way."""

import asyncio
from collections import deque
from collections.abc import (
    AsyncIterable,
    AsyncIterator,
    Callable,
    Container,
    Coroutine,
    Iterable,
    Sequence,
)
from typing import Any

from msgspec.structs import replace

from ..common.spool import Spool
from ..records import Case, Image, Message, Part, Problem, Result, RunStopped, Scorer, ToolCall
from .caller import Caller
from .simulation import preflight
from .source import tee

HEAVY = 16_384  # Each so many characters in a case take one more place in the window.
IMAGE_DISCOUNT = 32
BURST = 128  # Cases started before replies and output get a turn.

Indexed = tuple[int, Case]
"""A case after its index, which is its place in the run."""


class _AskedToStop(RunStopped):
    """A stop that was asked for, and so is no error."""


class _Lane:
    """The scorers that share their models, and so their pace. Each lane has its own window."""

    def __init__(self) -> None:
        self.scorers: list[tuple[int, Scorer]] = []  # Each after its place among the job's.
        self.places_taken = 0
        self.room = asyncio.Event()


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


class Runner:
    """Judges the cases of one job, from its making until `aclose`.

    A result's *rank* is its place in the order of cases and scorers. A case keeps its place in the
    window until its result is taken, so that a slow reader, or a stalled case under `ordered`,
    pauses the input. `enough` is asked after each result, in order, whether the job may end. The
    window then stays a small part of what has been taken. `observe` sees each result that is taken.

    The tasks here are asyncio's own. anyio's take nine times as long to start, and its cancellation
    would also cancel the `await` in the `finally` of a user's provider, layer or generator.
    """

    def __init__(
        self,
        caller: Caller,
        cases: AsyncIterable[Indexed],
        enough: Callable[[Result], bool] | None = None,
        observe: Callable[[Result], None] | None = None,
    ) -> None:
        self._caller, self._enough, self._observe = caller, enough, observe
        self._ordered = caller.options.ordered or enough is not None
        lanes: dict[tuple[str, ...], _Lane] = {}
        for place, scorer in enumerate(caller.scorers):
            models = () if self._ordered else scorer.models
            lanes.setdefault(models, _Lane()).scorers.append((place, scorer))
        self._lanes = list(lanes.values())
        self._window = max(64, 2 * caller.client.concurrency // len(lanes))

        # A case moves from `_waiting` to `_done`, through `_early` if it is ahead of its turn.
        self._waiting: deque[tuple[Scorer, int, Case, int, _Lane, int]] = deque()
        self._early: dict[int, tuple[Result, int, _Lane, int]] = {}
        self._done: deque[tuple[Result, int, _Lane, int]] = deque()
        self._next_rank = self._taken = 0
        self._changed = asyncio.Event()
        self._has_spare_worker = self._has_enough = False
        self._error: Exception | None = None
        self._end_of_grace: asyncio.TimerHandle | None = None
        self._tasks: set[asyncio.Task[None]] = set()

        self._spool: Spool[Indexed] | None = None
        inputs = [caller.prepared(cases)]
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
        error = self._error or self._caller.stopped
        if not self._done and error and not isinstance(error, _AskedToStop):
            raise error
        taken: dict[int, Result] = {}
        while self._done and len(taken) < most and not self._has_enough:
            result, rank, lane, weight = self._done.popleft()
            lane.places_taken -= weight
            self._caller.totals.count(result)
            taken[rank] = result
            if self._observe:
                self._observe(result)
            if self._enough:
                result.sequential, self._has_enough = True, self._enough(result)
        for lane in self._lanes:
            lane.room.set()
        self._taken += len(taken)
        if self._has_enough:
            self.stop()
        return taken

    def stop(self, error: Exception | None = None, grace: float | None = None) -> None:
        """Start nothing more, and raise any `error` after the results that calls in flight give.

        Those calls are cancelled after `grace` seconds, or else once they should have timed out.
        """
        error = error or _AskedToStop("closed", "The job was stopped.")
        self._error = self._error or self._caller.stopped or error
        reason = error if isinstance(error, RunStopped) else RunStopped("error", str(error))
        self._caller.stop(reason)
        for feeder in self._feeders:
            feeder.cancel()
        if grace or not self._end_of_grace:
            grace = grace or self._caller.options.timeout + 1
            self._end_of_grace = asyncio.get_running_loop().call_later(grace, self._cancel)

    async def wind_down(self, grace: float | None = None) -> None:
        """Start nothing more, and wait for the calls in flight, which are paid for."""
        self.stop()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=grace)

    async def give_up(
        self, cases: Iterable[Case], taken: Container[int], problem: Problem
    ) -> dict[int, Result]:
        """Cancel all that is under way, and fail each result of `cases` that was not `taken`."""
        await self.aclose()
        failed, scorers = {}, self._caller.scorers
        for index, case in enumerate(cases):
            for rank, scorer in enumerate(scorers, index * len(scorers)):
                if rank not in taken:
                    result = await self._caller.judge(scorer, replace(case, problem=problem), rank)
                    result.index, failed[rank] = index, result
                    self._caller.totals.count(result)
        return failed

    async def aclose(self) -> None:
        """Cancel all that is under way."""
        self._cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        if self._end_of_grace:
            self._end_of_grace.cancel()
        if self._spool:
            self._spool.close()

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._reap)
        return task

    def _reap(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        self._changed.set()
        if not task.cancelled() and isinstance(error := task.exception(), Exception):
            if task in self._feeders and not isinstance(error, RunStopped):
                self._error = self._error or error  # What was read before it is still judged.
            else:
                self.stop(error)

    def _cancel(self) -> None:
        for task in self._tasks:
            task.cancel()

    async def _feed(self, lane: _Lane, cases: AsyncIterable[Indexed]) -> None:
        first_rank = started = 0
        async for index, case in cases:
            weight = _weight(case)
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
            first_rank += len(self._caller.scorers)

    def _places(self) -> int:
        return min(self._window, max(8, self._taken // 4)) if self._enough else self._window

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
