"""How many rows a budget pays for."""

import math
import statistics
from collections.abc import Sequence

from msgspec.structs import replace

from ...common.standing_in import standing_in
from ...engine.caller import Caller
from ...engine.simulation import simulate, stand_in
from ...records import Call, Case, Result, Scorer, UsageError

SHORTEST_REPLY = 1  # Tokens.


class Allowance:
    """A cached reply counts as if it were bought.

    A run that resumes then chooses the same rows, and spends the budget once in all.
    """

    def __init__(self, caller: Caller) -> None:
        self._caller = caller
        self._cost, self._calls = caller.budget.left() if caller.budget else (math.inf, math.inf)
        self._rows, self._calls_of_rows, self._cost_of_rows = 0, 0.0, 0.0
        self._guess = 0.0, 0.0

    def _least_cost(self, call: Call) -> float:
        reply = replace(stand_in(call), output_tokens=SHORTEST_REPLY)
        return self._caller.route(call.model).price.of(reply) or 0

    async def _simulated(self, scorer: Scorer, cases: Sequence[Case]) -> tuple[float, float]:
        """The calls and the cost of a case, on average, if the replies are short."""
        with standing_in(consistent=True, counts_calls=True):
            each = [(await simulate(scorer, case, stand_in)).calls for case in cases]
        costs = (sum(map(self._least_cost, calls)) for calls in each)
        return statistics.fmean(map(len, each)), statistics.fmean(costs)

    async def guess_from(self, scorer: Scorer, cases: Sequence[Case]) -> None:
        """Until a row has been judged, go by simulated ones."""
        self._guess = await self._simulated(scorer, cases)

    async def check_room(self, cheap: Scorer, cases: Sequence[Case], rows: int) -> None:
        """Refuse a cheap judge that would leave nothing for the judge."""
        calls, cost = (rows * each for each in await self._simulated(cheap, cases))
        if calls >= self._calls:
            needs, flag = f"{calls:,.0f} calls", "--max-calls"
        elif cost >= self._cost:
            needs, flag = f"${cost:,.2f} or more", "--max-cost"
        else:
            return
        raise UsageError(
            f"--proxy-judge takes {needs}, which would use up {flag}. Raise that, or leave out "
            "the cheap judge."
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
