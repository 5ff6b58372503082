"""The coordinator's side of workers' calls: single flight, the quota, the budget and the cache.

A lease lets one attempt go. It waits in the same queue as a call of this process would, so the
limits hold as they do there, and it keeps its slot until its reply is committed. No prompt comes
here. Leases are asked for, granted and ended in runs, and the cache is read and written once for
a run.
"""

import asyncio
from collections.abc import Coroutine, Sequence
from typing import Any, Protocol

from ...records import Reply, RunStopped
from ..cache.rows import ReplyRow
from ..caller import Caller
from ..calls.budget import Quote, Spend, quote_for
from ..calls.rate_limit import Ticket
from ..calls.step import Handler, LookAgain, Request
from ..client import Client
from ..limits.controller import Stamp
from ..limits.signatures import Setback
from ..limits.token_bucket import Amounts


class Way:
    """The way of one job's calls to one model."""

    def __init__(self, caller: Caller, model: str) -> None:
        self.caller, self.budget = caller, caller.budget
        self.route = caller.route(model)
        steps = caller.client.steps_for(self.route)
        self.rate_limit, self.pool, self.outages = steps.rate_limit, steps.pool, steps.outages


class Holder(Protocol):
    """The worker that a lease is for, as its desk stands for it."""

    admission: "Admission"
    client: Client
    leases: dict[int, "Lease"]

    def grant(self, lease: "Lease") -> None: ...
    def answer(self, lease: "Lease", answer: Any) -> None: ...
    def refuse(self, lease: "Lease", error: Exception) -> None: ...
    async def connect(self, lease: "Lease") -> None: ...
    async def wait_for_peer(self, lease: "Lease") -> None: ...


class Lease(Ticket):
    """`seen` is the checksum of a stored reply that the worker has found to be of no use."""

    desk: Holder
    way: Way
    seen: int | None
    setback: Setback | None
    runaway: bool
    number: int
    key: bytes
    size: int
    cap: int
    amounts: Amounts
    cache_version: int = 0
    is_queued: bool = False
    reserved: Quote | None = None
    stamp: Stamp | None = None

    def is_waiting(self) -> bool:
        return self.is_queued

    def is_runaway(self) -> bool:
        return self.runaway

    def expected(self) -> Amounts:
        return self.amounts

    def may_join(self, holders: list["Lease"]) -> bool:
        """Whether it is for a hedged copy: its own worker has the call, and no reply yet."""
        return all(self.desk.leases.get(holder.number) is holder for holder in holders)

    def pass_gates(self) -> str | None:
        client, way = self.desk.client, self.way
        if client.claims.take(self.key, self.cache_version):
            row = client.cache.find([self.key]).get(self.key)
            if row and row[1] != self.seen:
                raise LookAgain
        if way.budget:
            quote = quote_for(way.route.price, self.size, self.cap)
            if not way.budget.admit(quote):
                return "budget"
            self.reserved = quote
        return None

    def admit(self, amounts: Amounts, stamp: Stamp | None) -> None:
        self.is_queued, self.stamp = False, stamp
        if stamp:
            self.desk.grant(self)
        else:
            self.desk.admission.spawn(self.desk.connect(self))

    def refuse(self, error: Exception) -> None:
        self.is_queued = False
        if isinstance(error, LookAgain):
            self.desk.admission.spawn(self.desk.wait_for_peer(self))
        else:
            # Not at once, since ending it may put other leases in the queue that is being served.
            asyncio.get_running_loop().call_soon(self.desk.refuse, self, error)


class Admission:
    """What all workers share. Of leases for one call, only one worker's are in the queue."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self.callers: dict[int, Caller] = {}
        self.ways: dict[int, dict[str, Way]] = {}
        self.last_commit: asyncio.Future[None] | None = None
        self._last_closed: Caller | None = None
        self._holders: dict[bytes, list[Lease]] = {}  # There are two while a call is hedged.
        self._followers: dict[bytes, list[Lease]] = {}
        # Calls of jobs that are judged in this process: those under way, and those that wait.
        self._own_calls: set[bytes] = set()
        self._own_followers: dict[bytes, asyncio.Event] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def open(self, caller: Caller) -> None:
        self.callers[caller.number], self.ways[caller.number] = caller, {}

    def close(self, caller: Caller) -> None:
        del self.callers[caller.number], self.ways[caller.number]
        self._last_closed = caller

    def billed_to(self, job: int) -> Caller:
        """A call may outlive its job, if another needs it. Closed jobs all share one total."""
        caller = self.callers.get(job) or self._last_closed
        assert caller
        return caller

    def submit(self, way: Way, leases: list[Lease]) -> None:
        """Queue each lease, unless its reply is stored or another worker is getting it."""
        version, queued = self._client.claims.cache_version, []
        try:
            rows = self._client.cache.find([lease.key for lease in leases])
        except RunStopped as fault:
            for lease in leases:
                lease.refuse(fault)
            return
        for lease in leases:
            key = lease.key
            if lease.number not in lease.desk.leases:  # It was dropped while it waited.
                continue
            holders = self._holders.get(key)
            if key in self._own_calls or (holders and not lease.may_join(holders)):
                self._followers.setdefault(key, []).append(lease)
            elif key in rows and rows[key][1] != lease.seen:
                lease.desk.answer(lease, rows[key])
            else:
                self._holders[key] = [*holders, lease] if holders else [lease]
                lease.is_queued, lease.cache_version = True, version
                queued.append(lease)
        try:
            way.rate_limit.enqueue(way.caller, queued)
        except RunStopped as reason:
            for lease in queued:
                lease.refuse(reason)

    def end(self, leases: Sequence[Lease], costs: Sequence[float] = ()) -> None:
        """End a run of leases, of one way and one endpoint. Each that may be billed has a cost."""
        way, freed = leases[0].way, []
        if way.budget and (quotes := [lease.reserved for lease in leases if lease.reserved]):
            way.budget.settle(quotes, Spend.of(costs))
            self._client.admit_soon()
        way.rate_limit.release(leases)
        for lease in leases:
            lease.is_queued, lease.reserved = False, None
            holders = self._holders.get(lease.key)
            if holders and lease in holders:
                holders.remove(lease)
                if not holders:
                    del self._holders[lease.key]
                    freed.append(lease.key)
        self._client.claims.drop(freed)
        self._wake_followers(freed)

    def _wake_followers(self, keys: list[bytes]) -> None:
        """Let those that waited for these calls look at the cache again."""
        for key in self._own_followers.keys() & keys:
            self._own_followers.pop(key).set()
        by_way: dict[Way, list[Lease]] = {}
        for key in filter(self._followers.__contains__, keys):
            for lease in self._followers.pop(key):
                by_way.setdefault(lease.way, []).append(lease)
        for way, leases in by_way.items():
            self.submit(way, leases)

    async def merge(self, inner: Handler[Request], request: Request) -> Reply:
        """The step that keeps single flight between workers and a job that is judged here."""
        key = request.key
        if key in self._holders:
            await self._own_followers.setdefault(key, asyncio.Event()).wait()
            raise LookAgain
        self._own_calls.add(key)
        try:
            return await inner(request)
        finally:
            self._own_calls.remove(key)
            self._wake_followers([key])

    def store(self, rows: list[ReplyRow], leases: list[Lease], costs: Sequence[float]) -> None:
        """Commit the replies to a run of leases, and then end it."""

        def committed(commit: asyncio.Future[None]) -> None:
            if isinstance(fault := commit.exception(), RunStopped):
                leases[0].job.stop(fault)
            self.end(leases, costs)

        self.last_commit = self._client.cache.put_rows(rows)
        self.last_commit.add_done_callback(committed)

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)

    async def aclose(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(
            *self._tasks, *filter(None, [self.last_commit]), return_exceptions=True
        )
