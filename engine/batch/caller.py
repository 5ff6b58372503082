"""A run through batches: passes over the cases find each stage's calls, and batches answer them."""

import asyncio
import contextlib
import itertools
import sqlite3
from collections.abc import AsyncIterable, AsyncIterator, Iterator, Sequence

from ...common.spool import Spool
from ...config.engine import EngineOptions
from ...config.file import Config
from ...providers.batches import APIS, BatchApi
from ...providers.remote import Remote
from ...records import (
    Call,
    Case,
    CaseFailed,
    Failure,
    Reply,
    RunStopped,
    Scorer,
    UsageError,
)
from ..cache.batches import OPEN
from ..cache.store import key_of
from ..caller import Caller
from ..calls.budget import Spend
from ..calls.cache import fall_back, look_up
from ..calls.step import Handler, Request
from ..client import Client
from ..routes import Route
from ..simulation import raise_if_fatal, simulate
from .journal import Journal
from .submitter import BatchSubmitter

AT_ONCE = 32  # Cases tried together, in case a user's layer waits for something of its own.
UNSTABLE = (
    "The strategy asked for other calls each time that it met this case. With --batch, a layer "
    "must write the same prompt from the same case and replies."
)

Awaited = dict[int, bytes]
"""The places of the scorers that have yet to finish a case, and the key that each waits for."""


class Deferred(Exception):
    """The reply will come with a batch, and the case is then judged again from its start."""


class BatchCaller(Caller):
    """Gets every reply first. The results then come from an ordinary run over the cache."""

    turnaround = (86_400.0, "the batch API, which may take this long for each stage")

    def __init__(
        self, client: Client, scorers: Sequence[Scorer], options: EngineOptions, config: Config
    ) -> None:
        super().__init__(client, scorers, options, config)
        if options.detach and self.budget:
            flag = "--max-cost" if self.budget.needs_prices else "--max-calls"
            raise UsageError(
                f"{flag} holds for one run, and --detach takes many. Leave out one of them."
            )
        self._submitters: dict[str, BatchSubmitter] = {}
        self._cases: Spool[tuple[int, Case, Awaited]] = Spool("the cases")
        with self.on_disk():
            self.journal = Journal(self.cache)

    async def aclose(self) -> None:
        self.journal.db.close()
        self._cases.close()
        if self.budget:
            self.budget.pledge(self, Spend())
        await super().aclose()

    @contextlib.contextmanager
    def on_disk(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            said = f"{self.cache.fault(error)} Waiting calls also need room in $TMPDIR."
            raise RunStopped("cache", said) from error

    def _check(self, route: Route) -> None:
        super()._check(route)
        if route.kind not in APIS or hasattr(route.supplied, "complete"):
            raise UsageError(f"--batch works with {', '.join(APIS)}, and not with {route.model}.")

    def api(self, route: Route) -> BatchApi:
        """A batch belongs to the key that made it, so a pool uses its first endpoint only."""
        remote = route.connect(route.sites[0], self.client.transport)
        assert isinstance(remote, Remote)
        return APIS[route.kind](remote, self.options.timeout)

    def waiting(self) -> tuple[int, dict[str, str]]:
        calls, held_by = 0, {}
        for model, submitter in self._submitters.items():
            if batches := submitter.open.values():
                sent = sum(batch.calls for batch, _ in batches)
                done = sum(status.done for _, status in batches if status)
                calls += sent
                held_by[model] = f"{len(batches)} batch(es), with {done:,} of {sent:,} calls done"
        return calls, held_by

    def in_open_batch(self, key: bytes) -> bool:
        """Whether the call is in a batch that the provider is known to have taken."""
        query = "SELECT id FROM batch_calls JOIN batches ON batch = name WHERE key = ? AND id > ''"
        with self.on_disk():
            return bool(self.journal.one(query, key))

    def affords(self, amount: Spend) -> bool:
        """Whether the budget has room, if every open batch costs its worst.

        That room is then set aside, so that no other job takes it, until this is called again.
        """
        if not self.budget:
            return True
        worst = sum((one.worst_of(one.open) for one in self._submitters.values()), Spend())
        self.budget.pledge(self, worst)
        if fits := self.budget.affords(amount):
            self.budget.pledge(self, worst + amount)
        return fits

    def prepared(
        self, cases: AsyncIterable[tuple[int, Case]], places: Sequence[int]
    ) -> AsyncIterable[tuple[int, Case]]:
        return (super().prepared if self.options.offline else self._answered)(cases, places)

    def _build_stack(self, route: Route) -> Handler[Request]:
        """Batches take the place of every step below the cache."""
        return super()._build_stack(route) if self.options.offline else self._answer

    async def _answer(self, request: Request) -> Reply:
        with self.on_disk():
            for receipt in self.journal.take_receipts(request.key):
                request.meter.paid(request.key, receipt)
            if reply := self._stored(request.call, request.key):
                return reply
        raise CaseFailed("strategy", UNSTABLE)

    def _stored(self, call: Call, key: bytes) -> Reply | None:
        """The reply, or None if the call needs a batch. Raises if batches have failed it."""
        reply, cap = look_up(self.cache, self.route(call.model), call, key)
        if not cap:
            return reply
        failure = self.journal.failure(key)
        return fall_back(reply, failure) if failure else None

    async def _answered(
        self, cases: AsyncIterable[tuple[int, Case]], places: Sequence[int]
    ) -> AsyncIterator[tuple[int, Case]]:
        """The cases, once the cache can answer them. A run that stops gives those that it can."""
        awaited = {place: b"" for place in places if not self.scorers[place].offline}
        self._cases.close()  # A job may bring its cases in rounds.
        self._cases = Spool("the cases")
        async for index, case in cases:
            self._cases.append((index, case, {} if case.problem else awaited))
            await asyncio.sleep(0)
        stop = None
        with self.on_disk():
            while ((deferred := await self._pass()) or self._left_half_done()) and not stop:
                try:
                    await self._stage()
                except RunStopped as reason:
                    stop = reason
            if not stop:
                await self._collect_others()
                async with self.journal.locked():
                    self.journal.clear_failures()
        for index, case, awaited in self._cases:
            if not awaited:
                yield index, case
        if stop and deferred:
            self.stop(stop)

    def _left_half_done(self) -> bool:
        """Whether a run that had stored its last reply died before it deleted its upload."""
        return any(self.journal.needed(route.identity) for route in self.routes.values())

    async def _collect_others(self) -> None:
        """Collect the models' other batches that have ended, as far as the budget has room."""
        for route in self.routes.values():
            try:
                async with self.journal.locked():
                    for batch in self.journal.batches(f"identity = ? AND {OPEN}", route.identity):
                        await BatchSubmitter(self, route, self.api(route)).collect_if_ended(batch)
            except (Failure, UsageError) as error:  # The results do not depend on it.
                self.say(f"Could not collect another run's batch of {route.model}. {error}")

    async def _pass(self) -> bool:
        """Judge each deferred case as far as the cache allows. True if any is still deferred."""
        deferred = False
        with self._cases as earlier:
            self._cases, untried = Spool("the cases"), iter(earlier)
            while group := list(itertools.islice(untried, AT_ONCE)):
                tries = (self._try_case(case, awaited) for _, case, awaited in group)
                endings = await asyncio.gather(*tries, return_exceptions=True)
                for (index, case, _), awaited in zip(group, endings, strict=True):
                    if isinstance(awaited, BaseException):
                        raise awaited
                    self._cases.append((index, case, awaited))
                    deferred |= bool(awaited)
        return deferred

    async def _try_case(self, case: Case, awaited: Awaited) -> Awaited:
        return {
            place: missing
            for place, key in awaited.items()
            if (missing := await self._try(self.scorers[place], case, key))
        }

    async def _try(self, scorer: Scorer, case: Case, awaited: bytes) -> bytes | None:
        """Note the calls that the cache lacks, and return the key of the first."""
        missing: dict[bytes, Call] = {}
        stable = not awaited

        def reply_to(call: Call) -> Reply:
            nonlocal stable
            key = key_of(self.route(call.model).identity, call)
            stable |= key == awaited
            if reply := self._stored(call, key):
                return reply
            missing[key] = call
            raise Deferred

        _, error = await simulate(scorer, case, reply_to)
        raise_if_fatal(error)
        if isinstance(error, sqlite3.Error):
            raise error
        if not stable:  # It did not ask again for the reply that it got, and would never end.
            return None
        for key, call in missing.items():
            self.journal.want(key, call)
        return next(iter(missing), None)

    async def _stage(self) -> None:
        """Get every wanted call answered, or failed for good."""
        for model, route in self.routes.items():
            busy = self.journal.wants(model) or self.journal.needed(route.identity)
            if busy and model not in self._submitters:
                self._submitters[model] = BatchSubmitter(self, route, self.api(route))
        submitters = self._submitters.values()
        while True:
            async with self.journal.locked():
                # The budget's room is known only once every model has found its open batches.
                if all([await submitter.review() for submitter in submitters]):
                    for submitter in submitters:
                        await submitter.submit()
            self.affords(Spend())
            if not self.journal.one("SELECT 1 FROM wanted"):
                return
            if not any(submitter.open for submitter in submitters):
                for amount in (submitter.unaffordable for submitter in submitters):
                    if self.budget and amount and not self.affords(amount):
                        self.budget.has_room(amount)  # Stops the run, and says why.
            elif self.options.detach and all(submitter.settled for submitter in submitters):
                raise RunStopped(
                    "detached",
                    f"{self.waiting()[0]:,} calls are with the provider. "
                    "`judgeline batch list` shows how far they are.",
                )
            await asyncio.sleep(min(submitter.pause for submitter in submitters))
