"""The budget step, --max-cost and --max-calls: a call is sent only if its worst case still fits."""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from ...config.engine import EngineOptions
from ...records import CaseFailed, Reply, RunStopped
from ..limits.sizing import LARGEST_THINKING_CAP
from ..prices import Price
from .step import Handler, Request

POLL = 0.25  # Seconds between checks of whether cheaper calls are still using the budget.
# Of the calls that --max-calls has left, only this share is in flight, or this many if that is
# more. The rest is for the later stages of the cases under way, which then finish.
SHARE_IN_FLIGHT, FEWEST_IN_FLIGHT = 1 / 3, 4
AFRESH = "Each run or session gets the whole cap again."


class Spend(Struct, frozen=True):
    """What a budget counts: US dollars, and attempts that are or may be billed."""

    cost: float = 0.0
    calls: int = 0

    @classmethod
    def of(cls, costs: Sequence[float]) -> "Spend":
        """That of some attempts, from what each has cost."""
        return cls(sum(costs), len(costs))

    def __add__(self, other: "Spend") -> "Spend":
        return Spend(self.cost + other.cost, self.calls + other.calls)

    def __bool__(self) -> bool:
        return bool(self.cost or self.calls)


def worst_case(price: Price, size: int, cap: int) -> Spend:
    return Spend(price.at_most(size, cap), 1)


class Quote(NamedTuple):
    """The most that an attempt can cost, and what it might if thinking runs past the output cap.

    Some providers let it, and only a reply tells which. After that, `uncapped` is 0.
    """

    worst: float
    uncapped: float

    @property
    def most(self) -> float:
        return max(self.worst, self.uncapped)


def quote_for(price: Price, size: int, cap: int) -> Quote:
    uncapped = 0.0 if price.tried else price.at_most(size, LARGEST_THINKING_CAP)
    return Quote(price.at_most(size, cap), uncapped)


def budget_for(options: EngineOptions, within: "Budget | None" = None) -> "Budget | None":
    """The budget that holds under these options, if any does."""
    if not (options.max_cost or options.max_calls):
        return within
    return Budget(options.max_cost or math.inf, options.max_calls or math.inf, within)


class Budget:
    """A cap on dollars and on calls. A job's budget lies `within` its session's, and both hold."""

    def __init__(self, max_cost: float, max_calls: float, within: "Budget | None" = None) -> None:
        self.max_cost: float = min(max_cost, within.max_cost) if within else max_cost
        self.max_calls: float = min(max_calls, within.max_calls) if within else max_calls
        self.spent = Spend()
        self._all: list[Budget] = [self, within] if within else [self]
        self._reserved = 0.0
        self._holders = self._uncapped_holders = 0
        self._pledged: dict[Hashable, Spend] = {}

    @property
    def needs_prices(self) -> bool:
        return self.max_cost < math.inf

    def admit(self, quote: Quote) -> bool:
        """Reserve the quote, or say that it must wait, as `has_room` does.

        Of the attempts that may run past their cap, one may always be out, or a small budget could
        never learn what a model costs. Others wait unless there is room for all of them.
        """
        for budget in self._all:
            if budget._is_crowded():
                return False
            may_overrun = quote.uncapped and budget._uncapped_holders
            if may_overrun and not budget._fits(Spend(quote.most, 1)):
                return False
        if not self.has_room(Spend(quote.worst, 1)):
            return False
        for budget in self._all:
            budget._reserved += quote.most
            budget._holders += 1
            budget._uncapped_holders += bool(quote.uncapped)
        return True

    def has_room(self, amount: Spend) -> bool:
        """False if it must wait for a call in flight to settle. With none in flight, it raises."""
        for budget in self._all:
            if not budget._fits(amount):
                return budget._refuse(amount)
        return True

    def settle(self, quotes: Sequence[Quote], spent: Spend) -> None:
        """Give back what was reserved for these attempts, which have spent so much in all."""
        for budget in self._all:
            for quote in quotes:
                budget._uncapped_holders -= bool(quote.uncapped)
                budget._reserved -= quote.most
            budget._holders -= len(quotes)
            if not budget._holders:
                budget._reserved = 0.0
        self.charge(spent)

    def charge(self, spent: Spend) -> None:
        for budget in self._all:
            budget.spent += spent

    def pledge(self, owner: Hashable, amount: Spend) -> None:
        """Set aside the most that a job's open batches can spend, in place of its last pledge."""
        for budget in self._all:
            budget._pledged.pop(owner, None)
            if amount:
                budget._pledged[owner] = amount

    def affords(self, amount: Spend) -> bool:
        return all(budget._fits(amount) for budget in self._all)

    def left(self) -> tuple[float, float]:
        """The dollars and the calls that are neither spent nor pledged."""
        committed = [(budget, budget._committed()) for budget in self._all]
        return (
            min(budget.max_cost - spent.cost for budget, spent in committed),
            min(budget.max_calls - spent.calls for budget, spent in committed),
        )

    def _committed(self) -> Spend:
        return sum(self._pledged.values(), self.spent)

    def _fits(self, amount: Spend) -> bool:
        committed = self._committed()
        return (
            committed.cost + self._reserved + amount.cost <= self.max_cost
            and committed.calls + self._holders + amount.calls <= self.max_calls
        )

    def _is_crowded(self) -> bool:
        calls_left = self.max_calls - self.spent.calls
        return self._holders >= max(FEWEST_IN_FLIGHT, calls_left * SHARE_IN_FLIGHT)

    def _refuse(self, amount: Spend) -> bool:
        worst, committed = f"may cost ${amount.cost:.4f}", self._committed()
        if amount.cost > self.max_cost and (self._holders or self.spent.cost):
            raise CaseFailed("too_large", f"One call of this case {worst}, over --max-cost.")
        if self._holders:
            return False
        if committed.calls + amount.calls > self.max_calls:
            raise RunStopped(
                "budget",
                f"--max-calls {self.max_calls} is spent on calls that were or may have been "
                f"billed, and more are needed. {AFRESH}",
            )
        if amount.cost > self.max_cost:
            raise RunStopped("budget", f"The next call {worst}. Raise --max-cost above that.")
        raise RunStopped(
            "budget",
            f"Of --max-cost {self.max_cost:g}, ${committed.cost:.4f} is spent or may have been "
            f"billed, and the next call {worst}. {AFRESH}",
        )


async def yield_to_cheaper(inner: Handler[Request], request: Request) -> Reply:
    """If a call has no room in the budget, let cheaper ones use the rest before the job stops."""
    try:
        return await inner(request)
    except RunStopped as reason:
        if reason.kind != "budget":
            raise
    job = request.job
    await job.pause(POLL)
    while not job.stopped and any(job.waiting()):
        await job.pause(POLL)
    return await inner(request)


class BudgetStep:
    """Reserves an attempt's worst case at the moment of sending, and settles when it ends.

    A reservation made any earlier would tie up the budget in calls that only wait in the queue.
    `on_settled` tells the queues of all models, since what one call did not spend may free another.
    """

    def __init__(self, budget: Budget, on_settled: Callable[[], None]) -> None:
        self._budget, self._on_settled = budget, on_settled

    async def reserve(self, inner: Handler[Request], request: Request) -> Reply:
        reserved: Quote | None = None
        costs: list[float] = []  # It stays empty if the attempt cannot have been billed.

        def gate(request: Request, size: int, cap: int) -> str | None:
            nonlocal reserved
            quote = quote_for(request.route.price, size, cap)
            if not self._budget.admit(quote):
                return "budget"
            reserved = quote
            return None

        try:
            return await inner(replace(request, gates=(*request.gates, gate), charge=costs.append))
        finally:
            if reserved is not None:
                self._budget.settle([reserved], Spend.of(costs))
                self._on_settled()
