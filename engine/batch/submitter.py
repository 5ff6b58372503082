"""Submits and collects one model's batches. A run may die anywhere: the next reads the journal."""

import asyncio
import contextlib
import math
import secrets
import tempfile
import time
from collections.abc import Awaitable, Iterable
from typing import IO

from ...providers.batches import BatchApi, Item, Missing, Status, Unread
from ...records import CaseFailed, Failure, RunStopped, TryAgain
from ..backoff import backoff
from ..calls.budget import Spend, worst_case
from ..routes import Route
from .calls import BatchJob, Calls, key_in
from .journal import PAGE, Batch, Journal, Sent

REFUSALS = 24  # Enough to halve the largest batch down to one call.
UNSURE = Status("", "running")  # A batch is running that may be the one whose id was lost.

OpenBatches = dict[str, tuple[Batch, Status | None]]


async def locate(api: BatchApi, journal: Journal, batch: Batch) -> Status | None:
    """The batch's status. If its id was lost it is looked for, and may be `UNSURE` or None."""
    if batch.id:
        return await api.status(batch.id)
    if batch.state == "uploading":
        return None
    others = {other.id for other in journal.batches() if other.id}
    found = await api.find(batch.name, batch.calls, batch.created, others)
    if found == "unsure":
        return UNSURE
    if found:
        batch.id = found.id
        journal.advance(batch, "submitted")
    return found


async def delete_upload(api: BatchApi, batch: Batch) -> None:
    # It may be gone already, which Gemini answers with a 403.
    with contextlib.suppress(RunStopped, CaseFailed):
        await api.delete(batch.name, batch.file)


def _how_to_give_up(batch: Batch) -> str:
    return f"To give it up and pay again, run `judgeline batch cancel {batch.id or batch.name}`."


class BatchSubmitter:
    """`open` holds the batches that the run waits for, with their status where that is known."""

    def __init__(self, job: BatchJob, route: Route, api: BatchApi) -> None:
        self.job, self.journal, self.route, self.api = job, job.journal, route, api
        self.calls = Calls(job, route, api)
        self.open: OpenBatches = {}
        self.unaffordable = Spend()  # The worst case of a call that the budget had no room for.
        self.pause = job.options.poll  # The seconds to the next review.
        self._size = self._most = api.most_calls  # What the queue, and what one request, takes.
        self._worst: dict[str, Spend] = {}  # The most that each batch can spend, by its name.
        self._missed: dict[str, float] = {}
        self._watched: set[str] = set()
        self._counted: set[str] = set()
        self._faults = self._refusals = 0
        self._queue_full = self._reached = False

    async def review(self) -> bool:
        """Collect what has ended. False means that a fault left unknown which batches are open."""
        self.pause = self.job.options.poll
        return await self._attempt(self._review())

    async def submit(self) -> None:
        """Send what can go."""
        if await self._attempt(self._submit()) and all(status for _, status in self.open.values()):
            self._faults = 0

    async def collect_if_ended(self, batch: Batch) -> None:
        """Collect a batch that this run does not wait for, if it has ended and is affordable."""
        self._price(batch)
        if not self.job.affords(self.worst_of([batch.name])):
            return
        found = await locate(self.api, self.journal, batch)
        if found and found.ended:
            await self._collect(batch, found)
            self.job.say(f"Collected the batch {batch.id}, which another run had sent.")

    def worst_of(self, names: Iterable[str]) -> Spend:
        """The most that these batches can spend of the budget."""
        return sum((self._worst.get(name, Spend()) for name in names), Spend())

    async def _attempt(self, step: Awaitable[None]) -> bool:
        try:
            await step
        except TryAgain as error:
            self._faults += 1
            hopeless = error.kind == "unreachable" and not self._reached
            if hopeless or self._faults > self.job.options.retries:
                raise RunStopped(error.kind, str(error)) from None
            self.pause = backoff(self._faults, 1.0, self.job.options.poll, error.wait)
            return False
        except CaseFailed as error:
            raise RunStopped(error.kind, error.message) from None
        return True

    @property
    def settled(self) -> bool:
        """Nothing more can be sent until a batch ends."""
        if self._faults or not all(status for _, status in self.open.values()):
            return False
        return bool(
            self._queue_full or self.unaffordable or not any(self.journal.unsent(self.route.model))
        )

    async def _review(self) -> None:
        still_open: OpenBatches = {}
        for batch in self.journal.needed(self.route.identity):
            self._price(batch)
            try:
                found = await locate(self.api, self.journal, batch)
                self._reached |= batch.state != "uploading"
                if found and found.ended:
                    await self._collect(batch, found)
                elif found:
                    still_open[batch.name] = batch, found
                    if found is UNSURE:
                        self.job.say("A batch's id was lost. Waiting for one that may be it.")
                    elif found.state != "cancelling":
                        self._watched.add(batch.name)
                elif batch.state == "creating" and self._may_yet_appear(batch):
                    still_open[batch.name] = batch, None
                else:
                    await self._clear(batch, "lost")
            except Missing as error:
                raise RunStopped(
                    "batch",
                    f"Cannot find the batch {batch.id or batch.name} or its results. "
                    f"Use the key that made it. {_how_to_give_up(batch)}",
                ) from error
        # The journal knows, also if another process has collected the batch or closed it.
        for batch in self.journal.batches("state = 'cancelled'"):
            if batch.name in self._watched:
                said = f"The batch {batch.id} was cancelled."
                self.calls.stop = RunStopped("cancelled", said)
        if budget := self.job.budget:
            # Only the process that collected a batch knows its cost, so any other takes the worst.
            gone = self.open.keys() - still_open.keys() - self._counted
            budget.charge(self.worst_of(gone))
        self._queue_full &= self.open.keys() == still_open.keys()
        self.open = still_open
        if self.calls.stop:
            raise self.calls.stop

    def _price(self, batch: Batch) -> None:
        """Work out a batch's worst case at this run's price. Its sender may have had none."""
        if self.job.budget and batch.name not in self.open:
            pages = self.journal.unanswered(batch)
            self._worst[batch.name] = sum(map(self._at_most, pages), Spend())

    def _at_most(self, calls: list[Sent]) -> Spend:
        return Spend.of([self.route.price.at_most(sent.size, sent.cap) for sent in calls])

    def _may_yet_appear(self, batch: Batch) -> bool:
        """The provider may still be at work on a request whose answer was lost.

        The wait starts at the first miss, since the request itself may have taken minutes.
        """
        now, longest_wait = time.monotonic(), min(60.0, 10 * self.job.options.poll)
        return now - self._missed.setdefault(batch.name, now) < longest_wait

    async def _collect(self, batch: Batch, status: Status) -> None:
        self.journal.advance(batch, "collecting")
        items: list[Item] = []
        try:
            async with contextlib.aclosing(self.api.results(status)) as results:
                async for item in results:
                    if len(items) == PAGE:
                        self._store(batch, items)
                        items = []
                    items.append(item)
            if not items and status.done and (status.results or status.state == "completed"):
                raise Unread
        except Unread:
            # They are paid for, so a proxy's page in their place must not have them sent again.
            message = f"Cannot read the results of {batch.id}. {_how_to_give_up(batch)}"
            raise TryAgain("batch", message) from None
        self._store(batch, items)

        error = status.error
        if error and error.kind == "rate_limit":
            self._refused(batch, error)
        elif error and not isinstance(error, TryAgain):
            self.calls.stop = RunStopped(error.kind, f"The batch {batch.id} failed. {error}")
        elif status.state != "cancelled":
            self._refusals = 0
            kind = "expired" if status.state == "expired" else "server"
            error = error or TryAgain(kind, f"The batch {status.state} with no reply to this call.")
            for page in self.journal.unanswered(batch):
                if status.state == "completed":  # So these were run, and may have been billed.
                    self.calls.count_lost(self._at_most(page))
                with self.journal.transaction():
                    for sent in page:
                        self.calls.failed(sent, error)
                    self.journal.settle(page)
                await asyncio.sleep(0)
        await self._clear(batch, status.state)

    def _store(self, batch: Batch, items: list[Item]) -> None:
        by_key = {key_in(item.id): item for item in items}
        calls = [sent for key in by_key if (sent := self.journal.sent(batch, key))]
        with self.journal.transaction():
            rows = [self.calls.take(sent, by_key[sent.key]) for sent in calls]
            self.journal.keep(filter(None, rows))
            self.journal.settle(calls)

    async def _clear(self, batch: Batch, state: str) -> None:
        await delete_upload(self.api, batch)
        self.journal.close(batch, state)
        self._counted.add(batch.name)

    def _refused(self, batch: Batch, error: Failure) -> None:
        """The queue is full. Wait for a batch of ours to leave it, or with none, ask for less."""
        self.job.totals.refusals += 1
        self._refusals += 1
        if self._refusals > REFUSALS:
            self.calls.stop = RunStopped("quota", f"{error} Wait until its queue has room.")
        # Until the queue has been found full, one 429 may be only a rate limit.
        elif batch.id or self._refusals > 1 or self._size < self._most:
            self._queue_full = bool(self.open.keys() - {batch.name})
            if not self._queue_full:
                self._size = max(1, batch.calls // 2)
        self.open.pop(batch.name, None)

    async def _submit(self) -> None:
        self.unaffordable = Spend()
        await self.calls.trial()
        # OpenAI checks the queue's cap as it validates, so the next batch waits to hear of that.
        while not self._queue_full and all(
            status and status.state not in ("validating", "failed")
            for _, status in self.open.values()
        ):
            # The queue has shown that it takes this many at once.
            queued = sum(batch.calls for batch, _ in self.open.values())
            self._size = min(self._most, max(self._size, queued))
            with tempfile.TemporaryFile() as lines:
                batch = await self._write(lines)
                if not batch or not await self._send(batch, lines):
                    return

    async def _write(self, lines: IO[bytes]) -> Batch | None:
        """Fill a batch with unsent calls, and record it."""
        route, name = self.route, f"jl-{secrets.token_hex(8)}"
        calls: list[Sent] = []
        worst = Spend()
        for count, (key, call) in enumerate(self.journal.unsent(route.model)):
            if count % PAGE == 0:
                await asyncio.sleep(0)
            if not (written := self.calls.line(name, key, call)):
                continue
            line, sent = written
            amount = worst_case(route.price, sent.size, sent.cap)
            try:
                self._check_size(line, amount.cost)
            except CaseFailed as failure:
                self.journal.refuse(key, failure)
                continue
            if len(calls) == self._size or lines.tell() + len(line) > self.api.most_bytes:
                break
            if not self.job.affords(worst + amount):
                self.unaffordable = amount
                break
            lines.write(line)
            calls.append(sent)
            worst += amount
        if not calls:
            return None
        lines.flush()
        self._worst[name] = worst
        cost = worst.cost if route.price.rates() else math.inf
        batch = Batch(name, route.model, route.identity, len(calls), cost, time.time())
        self.journal.begin(batch, calls)
        return batch

    def _check_size(self, line: bytes, cost: float) -> None:
        """Raise if no batch of this run could hold the call."""
        if len(line) > self.api.most_bytes:
            message = f"The call is larger than a whole batch of {self.route.model} may be."
            raise CaseFailed("too_large", message)
        if (budget := self.job.budget) and cost > budget.max_cost:
            message = f"One call of this case may cost ${cost:.4f}, over --max-cost."
            raise CaseFailed("too_large", message)

    async def _send(self, batch: Batch, lines: IO[bytes]) -> bool:
        try:
            batch.file = await self.api.upload(batch.name, lines)
            self.journal.advance(batch, "creating")
            status = await self.api.create(batch.name, batch.file, lines)
        except Failure as error:
            if error.kind not in ("rate_limit", "too_large") and isinstance(error, TryAgain):
                if error.kind in ("unreachable", "key"):  # So it was certainly not made.
                    self.journal.advance(batch, "uploading")
                self.open[batch.name] = batch, None
                raise
            await self._clear(batch, "refused")
            if error.kind == "too_large" and batch.calls > 1:
                self._size = self._most = batch.calls // 2
            elif isinstance(error, TryAgain):
                self._refused(batch, error)
                await self.job.pause(min(error.wait or 0, 600))
            else:
                raise
            return False
        batch.id, self._reached = status.id, True
        self.journal.advance(batch, "submitted")
        self.open[batch.name] = batch, status
        self._watched.add(batch.name)
        self.job.say(f"Sent {batch.calls:,} calls to {batch.model} as the batch {batch.id}.")
        return True
