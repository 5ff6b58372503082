"""Takes the runner's place in a job with a proxy."""

import asyncio
from collections.abc import AsyncIterable

from ...engine.caller import Caller
from ...engine.runner import Indexed
from ...records import Result, RunStopped
from .goal import Goal
from .run import ProxyRun


class ProxyRunner:
    """Gives out the results of a `run`, and stops it."""

    def __init__(
        self, caller: Caller, cases: AsyncIterable[Indexed], goal: Goal, ordered: bool
    ) -> None:
        self._caller, self.run = caller, ProxyRun(caller, goal, ordered)
        self._chunks = self.run.results(cases)
        self._next: asyncio.Task[list[Result]] | None = None
        self._taking, self._is_closed = asyncio.Lock(), False
        self._error: Exception | None = None

    async def take(self, most: int) -> dict[int, Result]:
        """The next results, by index. It is empty at the end. A cancelled wait loses none."""
        async with self._taking:
            self._next = done = self._next or asyncio.create_task(self._next_chunk())
            await asyncio.wait([done])
            self._next = None
        results = [] if done.cancelled() else done.result()
        if self._error and not results:
            raise self._error
        return {result.index or 0: result for result in results}

    async def _next_chunk(self) -> list[Result]:
        while not self._is_closed and (chunk := await anext(self._chunks, None)) is not None:
            if chunk:
                return chunk
        return []

    def stop(self, error: Exception | None = None, grace: float | None = None) -> None:
        """The results of the calls in flight still come. The proxy settles no further row."""
        self._error, self.run.is_called_off = self._error or error, True
        for purchases in self.run.purchases:
            purchases.stop(error, grace)
        self._caller.stop(RunStopped("closed", "The job was stopped."))
        if self._next and not self.run.purchases:  # It may be waiting for a pipe.
            self._next.cancel()

    async def wind_down(self, grace: float | None = None) -> None:
        self.stop()
        await asyncio.gather(*(purchases.wind_down(grace) for purchases in self.run.purchases))

    async def aclose(self) -> None:
        self._is_closed = True
        if self._next:
            self._next.cancel()
            await asyncio.gather(self._next, return_exceptions=True)
        await self.run.aclose()
