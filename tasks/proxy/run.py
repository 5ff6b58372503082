"""A run with a proxy: reads every case, has the judge answer some, and settles the rest."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Callable
from typing import Any, TypeVar

import numpy as np

from ...engine.caller import Caller
from ...engine.runner import BURST, Indexed
from ...engine.usage import Progress, Totals
from ...records import Result, RunStopped, Unproved, UsageError
from ...strategies.kinds.base import mean_of
from .allowance import Allowance
from .cached import cached
from .cheap_judge import CheapJudge
from .delivery import Delivery
from .goal import Goal
from .model import Proxy
from .promise import FAILED, UNKNOWN, Agreement, PrecisionAndRecall, Promise, Rows
from .purchases import Purchases
from .screening import Screening
from .settling import BATCHES, DIRECT, Settling, is_too_small
from .summary import on_the_promise, on_the_saving
from .table import Division, Table
from .targets import Answers, Fates, unjudged

T = TypeVar("T")
Chunks = AsyncIterator[list[Result]]

SIMULATED = 100  # Cases from which the cost of a row is guessed.
NO_BUDGET = "budget", "The budget paid for no verdict, so the proxy has nothing to learn from."
NO_VERDICT = "proxy", "Every row so far has failed, so the proxy has nothing to learn from."


class ProxyRun:
    """The caller's first scorer is the judge, and any second one is the cheap judge."""

    def __init__(self, caller: Caller, goal: Goal, ordered: bool) -> None:
        self._caller, self._goal, self._ordered = caller, goal, ordered
        self._loop = asyncio.get_running_loop()
        shares, risk = [*goal.shares.values()], goal.options.risk
        self._promise: Promise = Agreement(shares[0], risk)
        if len(shares) == 2:
            self._promise = PrecisionAndRecall(shares[0], shares[1], risk)
        self._scorer = caller.scorers[0]
        self._target = Fates(goal.conditions) if goal.conditions else Answers()
        self._table, self._allowance = Table(goal.options.proxy_feature), Allowance(caller)
        self._settling: Settling | None = None
        self._audited_costs: list[float] = []  # These rows are like those that are settled.
        self._stage = ""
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
        progress.stage = self._stage or f"{len(self._table):,} rows read"
        if self._settling:
            progress.stage, progress.saving = self._settling.stage, self._settling.saving

    async def results(self, cases: AsyncIterable[Indexed]) -> Chunks:
        async for _ in self.checked(cases):
            pass
        if self.is_called_off:
            return
        division = self._table.divide()
        cheap = await self._prepare(division.rows) if len(division.rows) else None
        if self._has_stopped():
            self._raise_any_error()
            return
        pace = BATCHES if self._caller.options.batch else DIRECT
        proxy = Proxy(self._table.features)
        self._settling = settling = Settling(proxy, self._promise, pace, self._goal.seed, self._say)
        judge = self._purchases(0, self._caller.totals)
        delivery = Delivery(
            self._caller, self._table, division, self._target, settling, judge, cheap, self._ordered
        )
        async for results in self._bought(judge, division, settling):
            for chunk in delivery.judged(results):
                yield chunk
        if self._may_settle(judge, settling):
            for chunk in delivery.settled():
                yield chunk
                await asyncio.sleep(0)
                if self.is_called_off:
                    break
            else:
                self._conclude(settling, division)
                if not delivery.unanswered:
                    return
        for chunk in delivery.held_back():
            yield chunk
        self._raise_any_error()

    # Before any call to the judge

    async def checked(self, cases: AsyncIterable[Indexed]) -> AsyncIterator[Indexed]:
        """The cases, as they are read into the table. At their end it refuses what cannot work."""
        screening = Screening(self._scorer)
        async for index, case in cases:
            if self.is_called_off:
                return
            self._table.add(case, self._target.known(case), await screening.passes(case))
            yield index, case
            if index % BURST == 0:
                await asyncio.sleep(0)
        division = self._table.divide()
        if len(division.rows):
            await self._check(division.rows, division.odd)

    async def _check(self, rows: Rows, odd: int) -> None:
        some = [*map(self._table.case, np.random.default_rng(0).permutation(rows)[:SIMULATED])]
        if (count := len(some[0].outputs)) > 2:
            raise UsageError(f"A proxy takes one output or a pair, and these rows have {count}.")
        self._target.check(unjudged(self._scorer, some[0]))
        await self._allowance.guess_from(self._scorer, some)
        if odd:
            unlike = f"{odd:,} of the rows have other numbers of outputs or criteria than most"
            if odd > self._allowance.rows / 2:
                raise UsageError(f"{unlike}, and would use up the budget. Run those by themselves.")
            self._caller.say(f"{unlike}, so the judge is asked about all of those.")
        if self._needs_cheap_judge(rows):
            await self._allowance.check_room(self._caller.scorers[1], some, len(rows))

    def _needs_cheap_judge(self, rows: Rows) -> bool:
        if len(self._caller.scorers) == 1:
            return False
        return not is_too_small(len(rows), self._promise) or self._allowance.rows < len(rows)

    async def _prepare(self, rows: Rows) -> CheapJudge | None:
        """Ask any cheap judge, and work out the features."""
        cheap = None
        if self._needs_cheap_judge(rows):
            self._stage = "asking the cheap judge"
            cheap = CheapJudge(self._purchases(1, Totals()))
            await cheap.ask(rows, self._allowance.set_aside)
        self._stage = "features of 0 rows"
        steps = self._table.featurise(rows, cheap.verdict if cheap else None)
        while not self._has_stopped() and (done := await self._in_thread(next, steps, None)):
            self._stage = f"features of {done:,} rows"
        return cheap

    # Buying

    def _purchases(self, place: int, totals: Totals) -> Purchases:
        self.purchases.append(Purchases(self._caller, place, self._table, totals))
        return self.purchases[-1]

    async def _bought(self, judge: Purchases, division: Division, settling: Settling) -> Chunks:
        """The results of the rows that the proxy cannot settle, and of those that it chooses."""
        judge.ask(division.others)
        async for results in judge.answered(division.others):
            for result in results:
                self._allowance.set_aside(result)
            yield results
        async for awaited in self._rounds(judge, division.rows, settling):
            async for results in judge.answered(division.rows[awaited]):
                for result in results:
                    place = division.places[result.index]
                    settling.labels[place] = self._target.label(result)
                    self._allowance.count(result)
                    if settling.is_audited[place]:
                        self._audited_costs.append(result.usage.full_cost or 0)
                yield results

    async def _rounds(
        self, judge: Purchases, rows: Rows, settling: Settling
    ) -> AsyncIterator[Rows]:
        """Send each round, and give the places to wait for before the next is chosen."""
        rounds = settling.rounds()
        while len(rows) and not self._has_stopped():
            settling.budget = self._allowance.rows
            if not (round := await self._in_thread(next, rounds, None)):
                break
            if not self._has_stopped():
                judge.ask(rows[round.rows])
            yield round.awaited
        yield settling.under_way
        if not self._is_cut_short(judge):
            await self._in_thread(settling.end)
            # The judge's answers in place of the proxy's can only remove errors.
            unpaid = rows[settling.labels == UNKNOWN]
            free = await cached(self._caller, self._table, unpaid, lambda: self.is_called_off)
            judge.ask(free)
            yield np.searchsorted(rows, free)

    # The end

    def _has_stopped(self) -> bool:
        return self.is_called_off or any(purchases.error for purchases in self.purchases)

    def _raise_any_error(self) -> None:
        for purchases in self.purchases:
            if purchases.error:
                raise purchases.error

    def _is_cut_short(self, judge: Purchases) -> bool:
        """Of all that can stop a run, only the budget leaves the other rows to the proxy."""
        is_out_of_budget = isinstance(judge.error, RunStopped) and judge.error.kind == "budget"
        return self.is_called_off or bool(judge.error and not is_out_of_budget)

    def _may_settle(self, judge: Purchases, settling: Settling) -> bool:
        if self._is_cut_short(judge):
            return False
        if UNKNOWN in settling.labels and not settling.is_trained:
            has_failed = FAILED in settling.labels
            judge.error = RunStopped(*NO_VERDICT if has_failed else NO_BUDGET)
            return False
        return True

    def _conclude(self, settling: Settling, division: Division) -> None:
        ruled_out = int(division.is_ruled_out.sum())
        spared = self._table.distinct(division.rows[settling.labels == UNKNOWN])
        saved = spared * (mean_of(self._audited_costs) or 0)
        self.conclusions = on_the_saving(settling, self._target, saved, ruled_out)
        if not settling.is_kept():
            raise Unproved("budget", on_the_promise(settling))
        if UNKNOWN in settling.labels:
            self.conclusions.append(on_the_promise(settling))

    # The fits run on a thread, so that calls go on meanwhile.

    async def _in_thread(self, work: Callable[..., T], *arguments: Any) -> T:
        self._thread = thread = self._loop.run_in_executor(None, work, *arguments)
        return await asyncio.shield(thread)

    def _say(self, line: str) -> None:
        self._loop.call_soon_threadsafe(self._caller.say, line)
