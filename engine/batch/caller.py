"""A run through batches: passes over the cases find each stage's calls, and batches answer them."""

import asyncio
import contextlib
import pickle
import sqlite3
from collections.abc import AsyncIterable, AsyncIterator, Iterator, Sequence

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
from ..cache.store import OPEN, key_of
from ..caller import Caller
from ..calls.cache import CacheStep, fall_back, look_up
from ..calls.step import Handler, Request, compose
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
            raise UsageError(
                "--max-cost holds for one run, and --detach takes many. Leave out one of them."
            )
        self._submitters: dict[str, BatchSubmitter] = {}
        with self.on_disk():
            self.journal = Journal(self.cache.path)

    async def aclose(self) -> None:
        self.journal.db.close()
        if self.budget:
            self.budget.pledge(self, 0)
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

    def affords(self, cost: float) -> bool:
        """Whether the budget has room, if every open batch costs its worst.

        That room is then set aside, so that no other job takes it, until this is called again.
        """
        if not self.budget:
            return True
        batches = (batch for one in self._submitters.values() for batch, _ in one.open.values())
        self.budget.pledge(self, worst := sum(batch.worst_cost for batch in batches))
        if fits := self.budget.affords(cost):
            self.budget.pledge(self, worst + cost)
        return fits

    def prepared(self, cases: AsyncIterable[tuple[int, Case]]) -> AsyncIterable[tuple[int, Case]]:
        return super().prepared(cases) if self.options.offline else self._answered(cases)

    def _build_stack(self, route: Route) -> Handler[Request]:
        """Batches take the place of every step below the cache."""
        if self.options.offline:
            return super()._build_stack(route)
        return compose(self._charge_case, CacheStep(self.cache).read, last=self._fail)

    async def _charge_case(self, inner: Handler[Request], request: Request) -> Reply:
        with self.on_disk():
            for receipt in self.journal.take_receipts(request.key):
                request.meter.paid(request.key, receipt)
            return await inner(request)

    async def _fail(self, request: Request) -> Reply:
        raise self._failure(request.key)

    def _failure(self, key: bytes) -> CaseFailed:
        """Why the batches have left a call with no reply."""
        return self.journal.failure(key) or CaseFailed("strategy", UNSTABLE)

    async def _answered(
        self, cases: AsyncIterable[tuple[int, Case]]
    ) -> AsyncIterator[tuple[int, Case]]:
        """The cases, once the cache can answer them. A run that stops gives those that it can."""
        journal, stop = self.journal, None
        await self._store_cases(cases)
        with self.on_disk():
            while (await self._pass() or self._left_half_done()) and not stop:
                try:
                    await self._stage()
                except RunStopped as reason:
                    stop = reason
            if not stop:
                await self._collect_others()
                journal.clear_failures()
            query = "SELECT * FROM cases WHERE number NOT IN (SELECT number FROM deferred)"
            for rows in journal.pages(f"{query} AND number > ?"):
                for number, content in rows:
                    yield number, pickle.loads(content)
            if stop and journal.one("SELECT 1 FROM deferred"):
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

    async def _store_cases(self, cases: AsyncIterable[tuple[int, Case]]) -> None:
        """Put the cases on disk, and defer each under every scorer that may ask a model."""
        db = self.journal.db
        awaited = {index: b"" for index, scorer in enumerate(self.scorers) if not scorer.offline}
        for table in ("cases", "deferred", "wanted", "failed"):
            db.execute(f"DELETE FROM temp.{table}")
        async for number, case in cases:
            with self.on_disk():
                db.execute("INSERT INTO cases VALUES (?, ?)", (number, pickle.dumps(case)))
                if case.problem is None:
                    row = (number, pickle.dumps(awaited))
                    db.execute("INSERT INTO deferred VALUES (?, ?)", row)
            await asyncio.sleep(0)

    async def _pass(self) -> bool:
        """Judge each deferred case as far as the cache allows. True if any is still deferred."""
        query = "SELECT number, awaited, content FROM deferred JOIN cases USING (number)"
        for rows in self.journal.pages(f"{query} WHERE number > ?"):
            for start in range(0, len(rows), AT_ONCE):
                tries = (self._try_case(*row) for row in rows[start : start + AT_ONCE])
                for error in await asyncio.gather(*tries, return_exceptions=True):
                    if error:
                        raise error
        return bool(self.journal.one("SELECT 1 FROM deferred"))

    async def _try_case(self, number: int, awaited: bytes, content: bytes) -> None:
        case, db = pickle.loads(content), self.journal.db
        still = {
            index: missing
            for index, key in pickle.loads(awaited).items()
            if (missing := await self._try(self.scorers[index], case, key))
        }
        if still:
            db.execute("REPLACE INTO deferred VALUES (?, ?)", (number, pickle.dumps(still)))
        else:
            db.execute("DELETE FROM deferred WHERE number = ?", (number,))

    async def _try(self, scorer: Scorer, case: Case, awaited: bytes) -> bytes | None:
        """Note the calls that the cache lacks, and return the key of the first."""
        missing: dict[bytes, Call] = {}
        stable = not awaited

        def reply_to(call: Call) -> Reply:
            nonlocal stable
            route = self.route(call.model)
            key = key_of(route.identity, call)
            stable |= key == awaited
            reply, cap = look_up(self.cache, route, call, key)
            if reply and not cap:
                return reply
            if self.journal.given_up(key):
                return fall_back(reply, self._failure(key))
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
            self.affords(0)
            if not self.journal.one("SELECT 1 FROM wanted"):
                return
            if not any(submitter.open for submitter in submitters):
                for submitter in submitters:
                    if (
                        self.budget
                        and submitter.unaffordable
                        and not self.affords(submitter.unaffordable)
                    ):
                        self.budget.reserve(submitter.unaffordable)  # Stops the run, and says why.
            elif self.options.detach and all(submitter.settled for submitter in submitters):
                raise RunStopped(
                    "detached",
                    f"{self.waiting()[0]:,} calls are with the provider. "
                    "`judgeline batch list` shows how far they are.",
                )
            await asyncio.sleep(min(submitter.pause for submitter in submitters))
