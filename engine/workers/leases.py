"""A worker's side of calls: it asks the coordinator for leave to make each attempt."""

import asyncio
import itertools
import math
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ...config.file import EndpointTable
from ...providers import Transport
from ...records import Failure, Quota, Reply
from ..cache.rows import ReplyRow
from ..cache.store import Cache, reply_of
from ..calls.cache import look_up, row_to_store
from ..calls.control import is_control
from ..calls.endpoint import Attempt, Endpoint
from ..calls.step import Handler, LookAgain, Request, Resend
from ..client import ModelSteps
from ..limits.controller import Stamp
from ..limits.token_bucket import Amounts
from .channel import Channel, Handlers, portable
from .recipes import OnDemand, Recipe

LOOKAHEAD = 64
FIRST_REPLY = 2.5  # Seconds for which it is waited for.

Row = tuple[bytes, int]
"""A stored reply and its checksum."""

Asked = tuple[int, bytes, int, int, int, Amounts]
"""A lease's number, and its call's key, rank, size, output cap and expected use of the quota."""

Report = tuple[int, ReplyRow | None, Amounts, Quota | None, float]
"""A lease's number, the row to store, the quota used, the limits in the headers and the cost."""


class Lookahead(Endpoint):
    """In a worker's queue, this stands for all of a model's endpoints. It says when to ask.

    A call's output cap is chosen when its lease is asked for, from what replies have shown. So only
    one call goes before the first reply, and later a bounded number wait at the coordinator.
    """

    def __init__(self) -> None:
        super().__init__("the coordinator", EndpointTable(), 1, 1, pooled=False, eager=False)
        self.granted = 0  # Of those in flight. The rest are being asked for.
        self.has_reply, self.healthy = False, True
        self.replies_of_all = 0  # Of all workers, at the last failure here.
        self._first_at = math.inf

    def wait(self, amounts: Amounts, waiting: int, now: float) -> float:
        if self.in_flight and not self.has_reply and now < self._first_at + FIRST_REPLY:
            return self._first_at + FIRST_REPLY - now
        asking = self.in_flight - self.granted
        self.held_by = "leases"
        return math.inf if asking >= LOOKAHEAD + self.granted else 0.0

    def take(self, now: float, amounts: Amounts) -> Stamp | None:
        if not self.in_flight:
            self._first_at = now
        self.in_flight += 1
        return None

    def release(self, now: float, calls: int) -> None:
        self.in_flight -= calls


class WorkerCache:
    """The replies that the coordinator has just handed over and, on its machine, its cache.

    A `handed` reply stays until the next packet, since several cases may be waiting for it.
    """

    def __init__(self, folder: Path | None) -> None:
        self.near = Cache(folder, reading=True) if folder else None
        self.handed: dict[bytes, Row] = {}

    def get_in_run(self, key: bytes) -> Reply | None:
        if self.handed and (row := self.handed.get(key)):
            return reply_of(key, *row)
        return self.near.get_in_run(key) if self.near else None


class Leases:
    """Stands in for the steps that the coordinator keeps. `desk.py` is the other end."""

    def __init__(self, coordinator: Channel, cache: WorkerCache, transport: Transport) -> None:
        self._send, self._cache, self._transport = coordinator.send, cache, transport
        self._gather = coordinator.gather
        self._loop = asyncio.get_running_loop()
        self._numbers = itertools.count()
        self._awaited: dict[int, asyncio.Future[Any]] = {}
        self._endpoints: dict[int, tuple[Endpoint, OnDemand]] = {}
        self._numbers_of: dict[object, int] = {}
        self.handlers: Handlers = {
            "answer": self._answer,
            "answers": self._answers,
            "granted": self._were_granted,
            "endpoint": self._endpoint,
        }

    def ask(self, kind: str, *arguments: Any, number: int | None = None) -> asyncio.Future[Any]:
        number = next(self._numbers) if number is None else number
        self._send(kind, number, *arguments)
        return self._answer_to(number)

    async def fetch(self, inner: Handler[Request], request: Request) -> Reply:
        """The step before the cache, where that cannot be read directly."""
        number = next(self._numbers)
        self._gather(("look up",), (number, request.key))
        if row := await self._answer_to(number):
            self._cache.handed[request.key] = row
        return await inner(request)

    async def hold(
        self, model: ModelSteps, has_budget: bool, inner: Handler[Attempt], attempt: Attempt
    ) -> Reply:
        """Make the attempt under a lease, and report how it went."""
        request, lookahead = attempt.request, attempt.endpoint
        assert isinstance(lookahead, Lookahead)
        number, costs = next(self._numbers), list[float]()
        try:
            endpoint, provider = await self._granted(number, attempt)
        except asyncio.CancelledError:
            self._send("dropped", number, costs)
            raise
        lookahead.granted += 1
        model.rate_limit.admit_soon()
        try:
            if (
                request.route.sizing.cap(request.call, request.min_cap, request.max_cap)
                > attempt.cap
            ):
                raise Resend  # Replies have shown meanwhile that this cap would cut it off.
            endpoint.provider = endpoint.provider or await provider.made()
            start = self._loop.time()
            charged = replace(request, charge=costs.append) if has_budget else request
            reply = await inner(replace(attempt, request=charged, endpoint=endpoint))
        except Failure as error:
            report = self.ask("failed", portable(error), costs, number=number)
            instead, replies, others_busy = await report
            if replies > lookahead.replies_of_all:
                model.outages.answered()
            elif others_busy:
                model.outages.reset()
            lookahead.replies_of_all = replies
            raise instead from None
        except BaseException:
            self._send("dropped", number, costs)
            raise
        finally:
            lookahead.granted -= 1
        lookahead.has_reply = True
        lookahead.latency = endpoint.latency = self._loop.time() - start
        quota, reply.quota = reply.quota, None
        used = request.route.sizing.used(reply)
        way, at = (request.job.number, request.route.model), self._numbers_of[endpoint]
        answered: Report = number, row_to_store(request, reply), used, quota, sum(costs)
        self._gather(("answered", *way, at, request.setback), answered)
        return reply

    async def aclose(self) -> None:
        for _, provider in self._endpoints.values():
            await provider.aclose()

    async def _granted(self, number: int, attempt: Attempt) -> tuple[Endpoint, OnDemand]:
        """Raises `LookAgain` if a reply has been stored meanwhile, but a control must be sent."""
        request, seen = attempt.request, None
        key, home = request.key, self._numbers_of.get(request.home)
        is_runaway = request.route.sizing.is_runaway(request.call, request.min_cap)
        asked: Asked = number, key, request.rank, attempt.size, attempt.cap, attempt.amounts
        way = request.job.number, request.route.model
        while True:
            terms = request.faults, home, seen, request.setback, is_runaway
            self._gather(("lease", *way, *terms), asked)
            answer = await self._answer_to(number)
            if isinstance(answer, int):
                return self._endpoints[answer]
            self._cache.handed[key] = answer
            _, needed = look_up(self._cache, request.route, request.call, key)
            if not (0 < needed <= request.min_cap or is_control(request.call)):
                raise LookAgain
            seen = answer[1]

    def _answer_to(self, number: int) -> asyncio.Future[Any]:
        answer = self._awaited[number] = self._loop.create_future()
        return answer

    def _were_granted(self, endpoint: int, numbers: list[int]) -> None:
        for number in numbers:
            self._answer(number, endpoint)

    def _answers(self, numbers: list[int], answers: list[Any]) -> None:
        for number, answer in zip(numbers, answers, strict=True):
            self._answer(number, answer)

    def _answer(self, number: int, answer: Any) -> None:
        awaited = self._awaited.pop(number, None)
        if awaited is None or awaited.done():
            return
        if isinstance(answer, Exception):
            awaited.set_exception(answer)
        else:
            awaited.set_result(answer)

    def _endpoint(self, number: int, recipe: Recipe) -> None:
        """Here an endpoint is only a provider and its latency. The coordinator has its limits."""
        endpoint = Lookahead()
        self._endpoints[number] = endpoint, OnDemand(recipe, self._transport)
        self._numbers_of[endpoint] = number
