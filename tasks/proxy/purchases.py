"""Has rounds of rows judged, and keeps the results on disk until their turn comes."""

import asyncio
from collections.abc import AsyncIterator, Iterable

import numpy as np

from ...common.spool import Spool
from ...engine.caller import Caller
from ...engine.runner import Indexed, Runner
from ...engine.usage import Totals
from ...records import Result
from .promise import Rows
from .table import Table

CHUNK = 256


class Purchases:
    """The results of the caller's scorer at one `place`. Rounds go on while the proxy is fitted."""

    def __init__(self, caller: Caller, place: int, table: Table, totals: Totals) -> None:
        self._caller, self._place, self._table, self._totals = caller, place, table, totals
        self._results: Spool[Result] = Spool("the results")
        self._positions = np.full(len(table), -1)
        self._asked = 0  # The engine serves the lowest index first, so rows go in the order asked.
        self._rounds: dict[asyncio.Task[None], Runner] = {}
        self._changed = asyncio.Event()
        self.error: Exception | None = None
        """What ended a round early."""

    def ask(self, rows: Rows) -> None:
        if not len(rows):
            return
        first, self._asked = self._asked, self._asked + len(rows)

        async def cases() -> AsyncIterator[Indexed]:
            for index, row in enumerate(rows, first):
                yield index, self._table.case(row)

        runner = Runner(self._caller, cases(), places=[self._place], totals=self._totals)
        task = asyncio.create_task(self._collect(runner, rows, first))
        self._rounds[task] = runner
        task.add_done_callback(self._ended)

    async def _collect(self, runner: Runner, rows: Rows, first: int) -> None:
        try:
            while taken := await runner.take(CHUNK):
                for result in taken.values():
                    result.index = row = int(rows[(result.index or 0) - first])
                    self._positions[row] = self._results.append(result)
                self._changed.set()
        except Exception as error:
            self.error = self.error or error
            self.stop(error)
        finally:
            await runner.aclose()

    def _ended(self, task: asyncio.Task[None]) -> None:
        del self._rounds[task]
        self._changed.set()

    async def answered(self, rows: Rows) -> AsyncIterator[list[Result]]:
        """The rows' results in their order, in chunks. A run that has stopped may lack some."""
        start = 0
        while start < len(rows):
            chunk = rows[start : start + CHUNK]
            missing = np.flatnonzero(self._positions[chunk] < 0)
            if len(missing) and self._rounds:
                if not missing[0]:
                    self._changed.clear()
                    await self._changed.wait()
                    continue
                chunk = chunk[: missing[0]]
            start += len(chunk)
            yield self.read(chunk)

    def read(self, rows: Iterable[int]) -> list[Result]:
        positions = (int(self._positions[row]) for row in rows)
        return [self._results.read(position)[0] for position in positions if position >= 0]

    def stop(self, error: Exception | None = None, grace: float | None = None) -> None:
        for runner in self._rounds.values():
            runner.stop(error, grace)

    async def wind_down(self, grace: float | None) -> None:
        await asyncio.gather(*(runner.wind_down(grace) for runner in self._rounds.values()))

    async def aclose(self) -> None:
        rounds = self._rounds.copy()
        for task in rounds:
            task.cancel()
        closing = (runner.aclose() for runner in rounds.values())
        await asyncio.gather(*rounds, *closing, return_exceptions=True)
        self._results.close()
