"""One model's calls on their way into a batch, and what becomes of each."""

import asyncio
import base64
import itertools
import re
import time
from typing import Protocol

import msgspec
from msgspec.structs import replace

from ...providers.batches import BatchApi, Item
from ...providers.wire import Body
from ...records import Call, Failure, Notice, ParameterRefused, Reply, RunStopped, TryAgain
from ..cache.rows import ReplyRow
from ..cache.store import Cache, row_of
from ..calls.adapting import Adapter, as_sent
from ..calls.billing import may_be_billed
from ..calls.budget import Budget, Spend, worst_case
from ..calls.cache import look_up
from ..calls.step import Job
from ..limits.sizing import size_of
from ..prices import Price
from ..routes import Route
from .journal import Journal, Sent

RESUBMISSIONS = 3  # Each may take a day, so --retries can only lower this.
TRIAL_ATTEMPTS = 8
# These take a temperature and do not think unless asked, so a trial has nothing to show.
PLAIN_MODEL = re.compile(r"^gpt-[34]|^claude-(3|\w+-4-[0-6])|^gemini-(1|2\.0)")


class BatchJob(Job, Protocol):
    """The job that batches are sent for."""

    journal: Journal
    cache: Cache
    budget: Budget | None
    say: Notice

    def affords(self, amount: Spend) -> bool: ...


def key_in(id: str) -> bytes:
    try:
        return base64.urlsafe_b64decode(id[-43:] + "=")
    except ValueError:
        return b""


class Calls:
    """`stop` is the reason to send no more, kept until all that was paid for is stored."""

    def __init__(self, job: BatchJob, route: Route, api: BatchApi) -> None:
        self._job, self._journal, self._route, self._api = job, job.journal, route, api
        self._adapter = Adapter(route.sizing)
        self._tried: set[int] = set()  # Each kind of call starts from a cap of its own.
        self.stop: RunStopped | None = None

    def line(self, batch: str, key: bytes, call: Call) -> tuple[bytes, Sent] | None:
        """The call as a line of input, or None if it no longer needs sending."""
        cap = self._cap_needed(key, call)
        if not cap or self._journal.failure(key):
            self._journal.unwant(key)
            return None
        cap = self._route.sizing.cap(call, cap)
        asked, body, changes = self._request(call, cap)
        wire = self._api.remote.wire
        # 63 characters, of those that Anthropic allows.
        id = f"{batch}-{base64.urlsafe_b64encode(key).decode()[:43]}"
        sent = Sent(key, batch, cap, size_of(call), "\n".join([*wire.adjustments(asked), *changes]))
        return msgspec.json.encode(self._api.line(id, body)) + b"\n", sent

    async def trial(self) -> None:
        """Send one call directly, since a batch takes a day to show what the model refuses.

        Only a refusal of the user's own parameters is raised. The batch reports any other fault.
        """
        route = self._route
        waiting = list(itertools.islice(self._journal.unsent(route.model), 2))
        if (
            len(waiting) < 2
            or waiting[0][1].cap in self._tried
            or PLAIN_MODEL.search(route.model_id)
        ):
            return
        key, call = waiting[0]
        self._tried.add(call.cap)
        for _ in range(TRIAL_ATTEMPTS):
            if not (cap := self._cap_needed(key, call)):
                return
            if not await self._send_directly(key, call, route.sizing.cap(call, cap)):
                return

    def _cap_needed(self, key: bytes, call: Call) -> int:
        """0 if the cache already has a reply that will do."""
        return look_up(self._job.cache, self._route, call, key)[1]

    async def _send_directly(self, key: bytes, call: Call, cap: int) -> bool:
        """One direct attempt. False if another would be of no use."""
        job, route, size = self._job, self._route, size_of(call)
        price = self._route.direct_price
        worst = worst_case(price, size, cap)
        if not job.affords(worst):
            return False
        start = time.monotonic()
        try:
            asked, _, changes = self._request(call, cap)
            async with asyncio.timeout(job.options.timeout):
                reply = await self._api.remote.complete(asked)
        except ParameterRefused as error:
            self._adapter.learn(call, cap, error)
            return True
        except (Failure, TimeoutError) as error:
            if may_be_billed(error, time.monotonic() - start, latency=0):
                self.count_lost(worst)
            return False
        reply.cap, reply.adjusted, reply.quota = cap, (*reply.adjusted, *changes), None
        route.sizing.learn(call, size, reply, key)
        with self._journal.transaction():
            self._charge(key, reply, price)
            self._journal.keep([row_of(key, route.model, reply)])
        return True

    def _request(self, call: Call, cap: int) -> tuple[Call, Body, tuple[str, ...]]:
        """The call as it can be sent, its body, and the defaults that it goes without."""
        if self._job.options.no_prompt_cache:
            call = replace(call, marks=())
        while True:
            asked, changes = self._adapter.adapt(call, cap)
            try:
                return asked, self._api.remote.wire.body(asked), changes
            except ParameterRefused as error:
                self._adapter.learn(asked, cap, error)

    def take(self, sent: Sent, item: Item) -> ReplyRow | None:
        """Take in one result. Returns the row to store, unless the cache has one as good."""
        remote, content = self._api.remote, msgspec.json.encode(item.body)
        wanted = self._journal.wanted(sent.key)
        # A batch may also hold calls of another command. Their replies are paid for all the same.
        call = wanted or Call(self._route.model, (), cap=sent.cap)
        changes = sent.adjusted.splitlines()
        asked = as_sent(call, sent.cap, changes)
        try:
            reply = remote.read(item.status, content, asked if wanted else None)
        except Failure as failure:
            if item.status == 200:  # The model has answered, though it cannot be read.
                self.count_lost(worst_case(self._route.price, sent.size, sent.cap))
            if wanted and not remote.adapt(item.status, content, asked) - set(changes):
                self.failed(sent, failure, asked)
            return None
        reply.cap, reply.adjusted, reply.quota = sent.cap, tuple(changes), None
        self._route.sizing.learn(call, sent.size, reply, sent.key)
        self._charge(sent.key, reply, self._route.price)
        if not self._route.sizing.larger_cap(call, reply):
            self._journal.unwant(sent.key)
        self._journal.db.execute("DELETE FROM batch_faults WHERE key = ?", (sent.key,))
        needed = self._cap_needed(sent.key, call)
        return row_of(sent.key, self._route.model, reply) if needed else None

    def failed(self, sent: Sent, failure: Failure, asked: Call | None = None) -> None:
        try:
            if asked and isinstance(failure, ParameterRefused):
                return self._adapter.learn(asked, asked.cap, failure)
            if isinstance(failure, RunStopped):
                raise failure
        except RunStopped as reason:
            self.stop = self.stop or reason
            return
        most = min(RESUBMISSIONS, self._job.options.retries)
        retries = most if isinstance(failure, TryAgain) else 0
        if self._journal.fault(sent.key, failure.kind, failure.message, retries):
            self._job.totals.retries += 1

    def count_lost(self, worst: Spend) -> None:
        """Count calls that got no reply and may have been billed, at their worst case."""
        self._job.totals.lost += worst.calls
        if self._job.budget:
            self._job.budget.charge(worst)

    def _charge(self, key: bytes, reply: Reply, price: Price) -> None:
        """Charge this price, and leave the direct one in the reply for direct runs to read."""
        job, direct = self._job, self._route.direct_price
        for change in reply.adjusted:
            job.say(f"{self._route.model} refused one of the defaults: {change}.")
        charged = replace(reply, cost=price.of(reply))
        reply.cost = None if price.stated else direct.of(reply)
        job.totals.paid(charged, price)
        self._journal.paid(key, charged)
        if job.budget:
            job.budget.charge(Spend(charged.cost or 0.0, 1))
