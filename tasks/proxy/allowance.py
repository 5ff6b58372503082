"""How many rows a budget pays for."""

import math

from ...engine.caller import Caller
from ...engine.simulation import simulate, stand_in
from ...records import Case, Result, Scorer, UsageError


class Allowance:
    """A cached reply counts as if it were bought.

    A run that resumes then chooses the same rows, and spends the budget once in all.
    """

    def __init__(self, caller: Caller) -> None:
        self._caller, budget = caller, caller.budget
        self._calls = budget.max_calls if budget else math.inf
        self._cost = budget.max_cost if budget else math.inf
        self._rows, self._calls_of_rows, self._cost_of_rows = 0, 0.0, 0.0
        self._guess = 1.0, 0.0

    async def _simulated(self, scorer: Scorer, case: Case) -> tuple[float, float]:
        """The calls and the cost of one case."""
        calls, _ = await simulate(scorer, case, stand_in)
        costs = (self._caller.route(call.model).price.of(stand_in(call)) for call in calls)
        return len(calls), sum(cost or 0 for cost in costs)

    async def guess_from(self, scorer: Scorer, case: Case) -> None:
        """Until a row has been judged, go by a simulated one."""
        self._guess = await self._simulated(scorer, case)

    async def check_room(self, cheap: Scorer, case: Case, rows: int) -> None:
        """Refuse a cheap judge that would leave no call for the judge."""
        calls, _ = await self._simulated(cheap, case)
        if rows * calls >= self._calls:
            raise UsageError(
                f"--proxy-judge takes {rows * calls:,} calls, which count towards --max-calls. "
                "Raise that, or use --max-cost."
            )

    def count(self, result: Result) -> None:
        self._rows += 1
        self._calls_of_rows += result.usage.calls + result.usage.cache_hits
        self._cost_of_rows += result.usage.full_cost or 0

    def set_aside(self, result: Result) -> None:
        """For a result that is not one of the proxy's rows."""
        self._calls -= result.usage.calls + result.usage.cache_hits
        self._cost -= result.usage.full_cost or 0

    @property
    def rows(self) -> float:
        calls, cost = self._guess
        if self._rows:
            calls, cost = self._calls_of_rows / self._rows, self._cost_of_rows / self._rows
        limits = (self._calls, calls), (self._cost, cost)
        return min(max(0, left) / each if each else math.inf for left, each in limits)
