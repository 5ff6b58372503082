"""The budget step, --max-cost: a call is sent only if the worst that it can cost still fits."""

import asyncio
from collections.abc import Callable, Hashable

from msgspec.structs import replace

from ...records import CaseFailed, Failure, Reply, RunStopped
from ..limits.sizing import LARGEST_THINKING_CAP
from .step import Handler, Request

POLL = 0.25  # Seconds between checks of whether cheaper calls are still using the budget.


class Budget:
    """A cap on spending. A job's budget lies `within` its session's, and both hold."""

    def __init__(self, limit: float, within: "Budget | None" = None) -> None:
        self.limit = limit
        self.spent = 0.0
        self._all: list[Budget] = [self, within] if within else [self]
        self._reserved = 0.0
        self._holders = 0
        self._pledged: dict[Hashable, float] = {}

    def reserve(self, amount: float) -> bool:
        """False if it must wait for a call in flight to settle. With none in flight, it raises."""
        for budget in self._all:
            if not budget._fits(amount):
                return budget._refuse(amount)
        for budget in self._all:
            budget._reserved += amount
            budget._holders += 1
        return True

    def settle(self, reserved: float, cost: float) -> None:
        for budget in self._all:
            budget._holders -= 1
            budget._reserved = budget._reserved - reserved if budget._holders else 0.0
            budget.spent += cost

    def charge(self, cost: float) -> None:
        for budget in self._all:
            budget.spent += cost

    def pledge(self, owner: Hashable, amount: float) -> None:
        """Set aside the most that a job's open batches can cost, in place of its last pledge."""
        for budget in self._all:
            budget._pledged.pop(owner, None)
            if amount:
                budget._pledged[owner] = amount

    def affords(self, amount: float) -> bool:
        return all(budget._fits(amount) for budget in self._all)

    def _fits(self, amount: float) -> bool:
        return self.spent + self._reserved + sum(self._pledged.values()) + amount <= self.limit

    def _refuse(self, amount: float) -> bool:
        worst = f"may cost ${amount:.4f}"
        if amount > self.limit and (self._holders or self.spent):
            raise CaseFailed("too_large", f"One call of this case {worst}, over --max-cost.")
        if self._holders:
            return False
        if amount > self.limit:
            raise RunStopped("budget", f"The next call {worst}. Raise --max-cost above that.")
        spent = self.spent + sum(self._pledged.values())
        raise RunStopped(
            "budget",
            f"Of --max-cost {self.limit:g}, ${spent:.4f} is spent or may have been billed, "
            f"and the next call {worst}. Each run or session gets the whole cap again.",
        )


class BudgetStep:
    """Reserves an attempt's worst cost at the moment of sending, and settles when it ends.

    A reservation made any earlier would tie up the budget in calls that only wait in the queue.
    `on_settled` tells the queues of all models, since what one call did not spend may free another.
    """

    def __init__(self, budget: Budget, on_settled: Callable[[], None]) -> None:
        self._budget, self._on_settled = budget, on_settled

    async def reserve(self, inner: Handler[Request], request: Request) -> Reply:
        try:
            return await self._attempt(inner, request)
        except RunStopped as reason:
            if reason.kind != "budget":
                raise
        # There is no room for this call. Let cheaper ones use what is left before the job stops.
        job = request.job
        await job.pause(POLL)
        while not job.stopped and any(job.waiting()):
            await job.pause(POLL)
        return await self._attempt(inner, request)

    async def _attempt(self, inner: Handler[Request], request: Request) -> Reply:
        budget, price = self._budget, request.route.price
        reserved: float | None = None

        def gate(request: Request, size: int, cap: int) -> str | None:
            nonlocal reserved
            # Some providers let thinking run past the cap, and only a reply tells which.
            if not price.tried and (in_flight := request.job.waiting()[0]):
                worst = price.at_most(size, LARGEST_THINKING_CAP)
                if (in_flight + 1) * worst > budget.limit:
                    return "budget"
            if not budget.reserve(worst := price.at_most(size, cap)):
                return "budget"
            reserved = worst
            return None

        cost: float | None = 0.0
        try:
            reply = await inner(replace(request, gates=(*request.gates, gate)))
            cost = reply.cost
            return reply
        except (Failure, asyncio.CancelledError) as error:
            # The provider may bill a call whose reply was lost, or could not be stored.
            if not isinstance(error, Failure) or error.kind in ("timeout", "connection", "cache"):
                cost = reserved
            raise
        finally:
            if reserved is not None:
                budget.settle(reserved, cost or 0.0)
                self._on_settled()
