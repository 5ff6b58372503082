"""The rate limit step: the queue in front of one model, and who leaves it next."""

import asyncio
import heapq
import itertools
import math
from collections import OrderedDict
from collections.abc import Hashable

from msgspec import Struct

from ...records import CaseFailed, Failure, Reply, RunStopped
from ..limits.sizing import FIRST_THINKING_CAP, size_of
from .endpoint import Attempt, Endpoint
from .prefix import Prefixes
from .step import Handler, Job, LookAgain, Request, Resend


class _Queued(Struct, eq=False):
    request: Request
    size: int
    home: Hashable
    admitted: asyncio.Future[None]
    cap: int = 0  # Chosen only when the call may go, from all that replies have shown by then.
    attempt: Attempt | None = None


_Queue = list[tuple[tuple[int, int], int, _Queued]]


class RateLimit:
    """Holds each call until an endpoint's limits have room for it, and picks the emptiest one.

    Parties take turns, call by call, so that a large job starves no small one. Within a party old
    cases go first, so that a budget or a quota buys whole results, and not first stages. In a pool,
    calls that have a `home` wait in a queue for that endpoint, and the others go elsewhere.
    """

    def __init__(self, endpoints: list[Endpoint], prefixes: Prefixes, ceiling: int) -> None:
        self.endpoints, self._prefixes, self._ceiling = endpoints, prefixes, ceiling
        self._in_flight: set[_Queued] = set()
        self._newest = (0, 0)  # The job's number and the rank of the newest call so far.
        self._held_by = ""
        self._loop = asyncio.get_running_loop()
        self._queues: OrderedDict[Hashable, _Queue] = OrderedDict()
        self._arrivals = itertools.count()
        self._timer: asyncio.TimerHandle | None = None
        self._due = math.inf

    async def limit(self, inner: Handler[Attempt], request: Request) -> Reply:
        queued = self._enqueue(request)
        try:
            await queued.admitted
            assert queued.attempt
            return await inner(queued.attempt)
        except CaseFailed as error:
            # A cap that other cases have raised must not be what makes this one too large.
            raised = queued.cap > max(request.min_cap, FIRST_THINKING_CAP)
            if raised and error.kind in ("too_large", "context_length"):
                raise Resend(max_cap=queued.cap // 4) from None
            raise
        finally:
            if queued.attempt:
                queued.attempt.endpoint.release(self._loop.time())
                self._in_flight.remove(queued)
                # The steps above go first: they settle the budget, and may stop the job.
                self.admit_soon()

    def in_flight(self, job: Job) -> int:
        return sum(queued.request.job is job for queued in self._in_flight.copy())

    def held_by(self, job: Job) -> str:
        """The limit that the job's calls are waiting for, if any are."""
        waits = any(party in self._queues for party in (job.party, *self.endpoints))
        return self._held_by if waits else ""

    def set_ceiling(self, calls: int) -> None:
        self._ceiling = calls
        self._admit()

    def admit_soon(self) -> None:
        self._admit_at(self._loop.time())

    def dismiss(self, job: Job, reason: RunStopped) -> None:
        """Turn away the waiting calls of a job that has stopped."""
        for party, queue in list(self._queues.items()):
            for _, _, queued in queue:
                if queued.request.job is job and not queued.admitted.done():
                    queued.admitted.set_exception(reason)
            queue[:] = sorted(entry for entry in queue if entry[2].request.job is not job)
            if not queue:
                del self._queues[party]
        self._admit()

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _enqueue(self, request: Request) -> _Queued:
        job = request.job
        if job.stopped:
            raise job.stopped.with_traceback(None)
        age = job.number, request.rank
        if age > self._newest:
            self._newest = age
        elif request.faults and not any(endpoint.healthy for endpoint in self.endpoints):
            age = self._newest  # In an outage calls take turns, so none uses up its retries.
        home = request.home if len(self.endpoints) > 1 and not request.faults else None
        queued = _Queued(request, size_of(request.call), home, self._loop.create_future())
        queue = self._queues.setdefault(home or job.party, [])
        heapq.heappush(queue, (age, next(self._arrivals), queued))
        if queue[0][2] is queued:
            self._admit()
        return queued

    def _admit(self) -> None:
        """Let through every call that may go now, and set a timer for the next."""
        now, queues, passed_over = self._loop.time(), self._queues, 0
        while passed_over < len(queues):
            party = next(iter(queues))
            queue = queues[party]
            queued = queue[0][2]
            try:
                wait = 0.0 if queued.admitted.done() else self._try_to_admit(queued, queue, now)
            except (Failure, LookAgain) as failure:
                wait = 0.0
                queued.admitted.set_exception(failure)
            if wait:
                self._admit_at(now + max(wait, 0.001))
                if len(self.endpoints) == 1:
                    return
            if queued.admitted.done():
                heapq.heappop(queue)
                passed_over = 0
            else:
                passed_over += 1
            if queue:
                queues.move_to_end(party)
            else:
                del queues[party]

    def _admit_at(self, due: float) -> None:
        if due < self._due:
            self.close()
            self._due, self._timer = due, self._loop.call_at(due, self._wake)

    def _wake(self) -> None:
        self._due, self._timer = math.inf, None
        self._admit()

    def _try_to_admit(self, queued: _Queued, queue: _Queue, now: float) -> float:
        """Admit the call, or return the seconds until an endpoint may have room.

        If only a gate holds the call, that is 0, so one job's budget holds up no other job.
        """
        in_flight = len(self._in_flight)
        if in_flight >= self._ceiling or in_flight >= self._prefixes.slots:
            self._held_by = "concurrency"
            return math.inf
        request, size = queued.request, queued.size
        call, sizing = request.call, request.route.sizing
        cap = queued.cap = sizing.cap(call, request.min_cap, request.max_cap)
        amounts = sizing.expected(call, size, cap)
        shortest, excess, fits = math.inf, None, False
        for endpoint in self.endpoints if len(self.endpoints) == 1 else self._candidates(queued):
            if endpoint.quota.buckets and (excess := endpoint.quota.exceeded(amounts)):
                continue
            fits = True
            if endpoint in self._queues and not queued.home:
                continue
            if wait := endpoint.wait(amounts, len(queue), now):
                if wait <= shortest:
                    shortest, self._held_by = wait, endpoint.held_by
                continue
            for gate in request.gates:
                if held_by := gate(request, size, cap):
                    self._held_by = held_by
                    return 0.0
            stamp = endpoint.take(now, amounts)
            queued.attempt = Attempt(request, call, size, cap, endpoint, amounts, stamp)
            queued.admitted.set_result(None)
            self._in_flight.add(queued)
            return 0.0
        if not fits:
            raise CaseFailed(
                "too_large", f"This call needs {excess}. Shorten the case, or raise the limit."
            )
        return shortest

    def _candidates(self, queued: _Queued) -> list[Endpoint]:
        healthy = [endpoint for endpoint in self.endpoints if endpoint.healthy]
        if queued.home in healthy:
            return [endpoint for endpoint in healthy if endpoint is queued.home]
        # A call that has failed once is not spent on the trial of an unhealthy endpoint.
        usable = healthy if healthy and queued.request.faults else self.endpoints
        return sorted(usable, key=Endpoint.load)
