"""A run with a proxy: reads every case, has the judge answer some, and settles the rest."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from ...engine.caller import Caller
from ...engine.runner import BURST, Indexed
from ...engine.usage import Progress, Totals, UsageMeter
from ...records import Case, CaseFailed, Problem, Result, RunStopped, Unproved, UsageError
from .allowance import Allowance
from .cheap_judge import CheapJudge
from .goal import Goal
from .model import Proxy
from .promise import DROPPED, UNKNOWN, Agreement, PrecisionAndRecall, Promise, Rows
from .purchases import CHUNK, Purchases
from .settling import BATCHES, DIRECT, Settling
from .summary import summary
from .table import Table
from .targets import Answers, Fates, unjudged

T = TypeVar("T")
Chunks = AsyncIterator[list[Result]]

UNPAID = Problem("budget", "The budget ran out before the judge or the proxy had an answer.")
RULED_OUT = "ruled out"  # The stratum of the rows that a filter drops for their own columns.


class ProxyRun:
    """The caller's first scorer is the judge, and any second one is the cheap judge.

    A *row* is a case's index. Its *place* is its number among the rows that the proxy may settle.
    """

    def __init__(self, caller: Caller, goal: Goal, ordered: bool) -> None:
        self._caller, self._goal, self._ordered = caller, goal, ordered
        shares, risk = [*goal.shares.values()], goal.options.risk
        self._promise: Promise = Agreement(shares[0], risk)
        if len(shares) == 2:
            self._promise = PrecisionAndRecall(shares[0], shares[1], risk)
        self._scorer = caller.scorers[0]
        self._target = Fates(goal.conditions) if goal.conditions else Answers()
        self._table, self._allowance = Table(goal.options.proxy_feature), Allowance(caller)
        self._cheap: CheapJudge | None = None
        self._settling: Settling | None = None
        self._audited_costs: list[float] = []  # These rows are like those that are settled.
        self._stage = "reading"
        self._thread: asyncio.Future[Any] | None = None
        self.purchases: list[Purchases] = []
        self.is_called_off = False
        self.conclusions: list[str] = []

    async def aclose(self) -> None:
        for purchases in self.purchases:
            await purchases.aclose()
        if self._thread:  # It may be reading the table.
            await asyncio.gather(self._thread, return_exceptions=True)
        self._table.close()

    def describe(self, progress: Progress) -> None:
        progress.stage = self._stage
        if self._settling:
            progress.stage, progress.saving = self._settling.stage, self._settling.saving
        elif self._stage == "reading":
            progress.stage = f"{len(self._table):,} rows read"

    async def results(self, cases: AsyncIterable[Indexed]) -> Chunks:
        await self._read(cases)
        self._rows, others, self._ruled_out = self._table.divide()
        self._places = np.full(len(self._table), -1)
        self._places[self._rows] = np.arange(len(self._rows))
        self._is_final = np.zeros(len(self._table), bool)  # Whether a row's result is ready.
        self._next_row = 0
        await self._prepare()
        self._judge = self._purchases(0, self._caller.totals)
        async for chunk in self._buy(others):
            yield chunk
        if self._has_stopped() and not self._is_out_of_budget():
            for start in range(self._next_row, len(self._table) if self._ordered else 0, CHUNK):
                finished = start + np.flatnonzero(self._is_final[start : start + CHUNK])
                yield [*map(self._result, finished.tolist())]
            self._raise_any_error()
            return
        async for chunk in self._settle():
            yield chunk

    # Before any call to the judge

    async def _read(self, cases: AsyncIterable[Indexed]) -> None:
        async for index, case in cases:
            self._table.add(case, self._target.known(case))
            if index % BURST == 0:
                await asyncio.sleep(0)

    async def _prepare(self) -> None:
        """Refuse what cannot work, and work out the features."""
        if not len(self._rows):
            return
        case = self._table.case(self._rows[0])
        if len(case.outputs) > 2:
            count = len(case.outputs)
            raise UsageError(f"A proxy takes one output or a pair, and these rows have {count}.")
        try:
            self._target.check(unjudged(self._scorer, case))
        except CaseFailed as error:
            raise UsageError(f"The row with id {case.id} cannot be judged: {error}") from None
        await self._allowance.guess_from(self._scorer, case)
        if len(self._caller.scorers) > 1:
            self._stage = "asking the cheap judge"
            await self._allowance.check_room(self._caller.scorers[1], case, len(self._rows))
            self._cheap = CheapJudge(self._purchases(1, Totals()))
            await self._cheap.ask(self._rows, self._allowance.set_aside)
        self._stage = "features of 0 rows"
        steps = self._table.featurise(self._rows, self._cheap.verdict if self._cheap else None)
        while not self._has_stopped() and (done := await self._in_thread(next, steps, None)):
            self._stage = f"features of {done:,} rows"
        self._raise_any_error()
        pace = BATCHES if self._caller.options.batch else DIRECT
        proxy = Proxy(self._table.features)
        self._settling = Settling(proxy, self._promise, pace, self._goal.seed, self._say)

    # Buying

    def _purchases(self, place: int, totals: Totals) -> Purchases:
        self.purchases.append(Purchases(self._caller, place, self._table, totals))
        return self.purchases[-1]

    async def _buy(self, others: Rows) -> Chunks:
        """Judge the `others`, which the proxy cannot settle, and then the rows that it chooses."""
        self._judge.ask(others)
        async for results in self._judge.answered(others):
            for result in results:
                self._allowance.set_aside(result)
            for chunk in self._finished(results):
                yield chunk
        if not (settling := self._settling):
            return
        rounds = settling.rounds()
        while not self._has_stopped():
            settling.budget = self._allowance.rows
            if not (round := await self._in_thread(next, rounds, None)):
                break
            self._judge.ask(self._rows[round.rows])
            async for chunk in self._recorded(settling, round.awaited):
                yield chunk
        async for chunk in self._recorded(settling, settling.under_way):
            yield chunk

    async def _recorded(self, settling: Settling, places: Rows) -> Chunks:
        async for results in self._judge.answered(self._rows[places]):
            for result in results:
                place = self._places[result.index]
                settling.labels[place] = self._target.label(result)
                self._allowance.count(result)
                if settling.is_audited[place]:
                    self._audited_costs.append(result.usage.full_cost or 0)
            for chunk in self._finished(results):
                yield chunk

    def _has_stopped(self) -> bool:
        return self.is_called_off or any(purchases.error for purchases in self.purchases)

    def _is_out_of_budget(self) -> bool:
        error = self._judge.error
        return isinstance(error, RunStopped) and error.kind == "budget" and not self.is_called_off

    def _raise_any_error(self) -> None:
        for purchases in self.purchases:
            if purchases.error:
                raise purchases.error

    # Results

    async def _settle(self) -> Chunks:
        settling = self._settling
        if settling:
            await self._in_thread(settling.end)
            if UNKNOWN in settling.labels and not settling.is_trained:
                raise RunStopped(
                    "budget", "The budget paid for no verdict to learn from. Raise it."
                )
        rest = np.flatnonzero(~self._is_final)
        for start in range(0, len(rest), CHUNK):
            if self.is_called_off:
                return
            self._is_final[rest[start : start + CHUNK]] = True
            if self._ordered:
                for chunk in self._in_order():
                    yield chunk
            else:
                yield [*map(self._result, rest[start : start + CHUNK].tolist())]
            await asyncio.sleep(0)
        if settling:
            self.conclusions = summary(settling, self._target.name, self._audited_costs)
            if not settling.is_kept():
                raise Unproved("budget", self.conclusions.pop())

    def _finished(self, results: list[Result]) -> Iterator[list[Result]]:
        """What may be given out, now that these results of the judge are in."""
        self._is_final[[result.index or 0 for result in results]] = True
        return self._in_order() if self._ordered else iter([[*map(self._marked, results)]])

    def _in_order(self) -> Iterator[list[Result]]:
        while (ready := self._is_final[self._next_row : self._next_row + CHUNK])[:1].any():
            start = self._next_row
            self._next_row += len(ready) if ready.all() else int(ready.argmin())
            yield [*map(self._result, range(start, self._next_row))]

    def _result(self, row: int) -> Result:
        if paid := self._judge.read([row]):
            return self._marked(paid[0])
        case, place, settling = self._table.case(row), self._places[row], self._settling
        if self._ruled_out[row]:
            result = self._settled(case, DROPPED)
            result.stratum = RULED_OUT
        elif place >= 0 and settling:
            result = self._settled(case, settling.frozen[place])
        else:
            result = self._scorer.failed(case, UNPAID)
        result.index = row
        self._caller.totals.count(self._caller.finish(result, UsageMeter()))
        return self._marked(result)

    def _settled(self, case: Case, label: int) -> Result:
        try:
            result = unjudged(self._scorer, case)
        except CaseFailed as error:  # The judge would not have been asked either.
            return self._scorer.failed(case, Problem(error.kind, error.message))
        self._target.fill(result, label)
        result.proxy = True
        return result

    def _marked(self, result: Result) -> Result:
        """With how its row was chosen, and what the cheap judge cost."""
        place, settling = self._places[result.index], self._settling
        is_audited = False
        if settling and place >= 0 and settling.frozen[place] != UNKNOWN:
            result.stratum = self._target.name(settling.frozen[place])
            is_audited = settling.is_audited[place]
        if not (result.proxy or (settling and settling.asks_all)):
            result.picked = "audit" if is_audited else "doubt"
        if self._cheap:
            self._cheap.add_usage(result)
        return result

    # The fits run on a thread, so that calls go on meanwhile.

    async def _in_thread(self, work: Callable[..., T], *arguments: Any) -> T:
        self._loop = asyncio.get_running_loop()
        self._thread = thread = self._loop.run_in_executor(None, work, *arguments)
        return await asyncio.shield(thread)

    def _say(self, line: str) -> None:
        self._loop.call_soon_threadsafe(self._caller.say, line)
