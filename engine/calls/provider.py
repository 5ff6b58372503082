"""The last step: one attempt at the provider, within its timeout, and what the reply cost."""

import asyncio

from ...records import Call, Notice, ParameterRefused, Reply, RunStopped, TryAgain
from ..limits.sizing import Sizing
from .adapting import Adapter
from .endpoint import Attempt, Endpoint

TIMEOUT_CAP = 4096  # The output tokens that --timeout is meant for.


class _Deadline:
    """Ends `scope` at the time `due` plus the time that the endpoint's last reply took.

    So no call times out in a queue that is moving.
    """

    def __init__(self, scope: asyncio.Timeout, due: float, endpoint: Endpoint) -> None:
        self._scope, self._due, self._endpoint = scope, due, endpoint
        self.timer = asyncio.get_running_loop().call_at(due, self._check, due)

    def _check(self, now: float) -> None:
        if (later := self._due + self._endpoint.latency) > now:
            self.timer = asyncio.get_running_loop().call_at(later, self._check, later)
        else:
            self._scope.reschedule(now)


class ProviderStep:
    """Serves one model. `slots` limits the calls in flight to all models together."""

    def __init__(self, sizing: Sizing, slots: asyncio.Semaphore, say: Notice) -> None:
        self._sizing, self._slots, self._say = sizing, slots, say
        self._adapter = Adapter(sizing)
        self._loop = asyncio.get_running_loop()
        self._quick_retries = 0  # Replies that were quick after a timeout, less the slow ones.

    async def send(self, attempt: Attempt) -> Reply:
        request, call, cap = attempt.request, attempt.call, attempt.cap
        changes: tuple[str, ...] = ()
        if self._adapter.dropped or cap != call.cap:
            call, changes = self._adapter.adapt(call, cap)
        async with self._slots:
            try:
                reply = await self._complete_in_time(attempt, call)
            except ParameterRefused as error:
                self._adapter.learn(request.call, cap, error)
                raise
            except (TryAgain, asyncio.CancelledError) as error:
                if not isinstance(error, TryAgain) or error.kind in ("timeout", "connection"):
                    request.job.totals.lost += 1
                raise
        if not isinstance(reply, Reply):
            message = f"The provider of {call.model} gave a {type(reply).__name__}, not a Reply."
            raise RunStopped("provider", message)
        reply.cap, reply.adjusted = cap, reply.adjusted + changes
        for change in reply.adjusted:
            self._say(f"{call.model} refused one of the defaults: {change}.")
        self._sizing.learn(request.call, attempt.size, reply)
        reply.cost = request.route.price.of(reply)
        request.job.totals.paid(reply, request.route.price)
        request.meter.paid(request.key, reply)
        return reply

    async def _complete_in_time(self, attempt: Attempt, call: Call) -> Reply:
        """The time allowed grows with the output cap, and doubles after each timeout.

        Where timeouts have been chance, waiting longer only holds up the retry, so the doubling
        begins later.
        """
        loop, endpoint, request = self._loop, attempt.endpoint, attempt.request
        assert endpoint.provider
        start, timeout = loop.time(), request.job.options.timeout
        allowed = timeout * max(1, attempt.cap / TIMEOUT_CAP)
        doublings = max(0, request.timeouts - 2) if self._quick_retries > 2 else request.timeouts
        due = start + allowed * 2 ** min(doublings, 3)
        scope = asyncio.timeout(None)
        deadline = _Deadline(scope, due, endpoint)
        try:
            async with scope:
                reply = await endpoint.provider.complete(call)
        except TimeoutError:
            waited = f"{round(loop.time() - start, 1):g} s, under --timeout {timeout:g}"
            raise TryAgain("timeout", f"{call.model} gave no whole reply in {waited}.") from None
        finally:
            deadline.timer.cancel()
        if request.timeouts:
            self._quick_retries += 1 if loop.time() - start < allowed / 2 else -1
        return reply
