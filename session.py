"""Sessions and jobs: where the engine, the strategies and the cases meet."""

import asyncio
import contextlib
import functools
import logging
import os
import threading
import weakref
from collections import deque
from collections.abc import (
    AsyncIterable,
    AsyncIterator,
    Callable,
    Hashable,
    Iterable,
    Mapping,
)
from typing import Any, Self, Unpack

from msgspec.structs import replace

from . import engine
from .analysis.stopping import Stopper
from .config.engine import EngineOptions
from .config.inputs import InputOptions
from .config.keywords import Options
from .config.run import StopOptions
from .config.settings import KEYWORDS, Settings
from .console.progress import ProgressBar
from .engine import prices
from .engine.caller import Caller
from .engine.client import Client
from .engine.estimate import DryRun
from .engine.portal import Portal, running_loop
from .engine.runner import Runner
from .engine.source import inline, threaded
from .engine.usage import Progress, Totals
from .records import Case, Notice, Result, RunStopped, Scorer, UsageError
from .suites import benchmarks
from .tasks import plan
from .tasks.plan import Plan

Cases = Iterable[Any] | AsyncIterable[Any] | str | os.PathLike[str]
"""Dicts or `Case` objects, a data frame, or the paths of files."""

OnProgress = Callable[[Progress], object] | bool
"""A function to call as a job goes on, or True for the command's progress bar."""

TICK = 0.1  # Seconds between reports of progress.
CHUNK = 128
NOTICES_KEPT = 1000

log = logging.getLogger("judgeline")
_inherited: list[object] = []  # What a fork copied. It is the parent's to close, so it is kept.


class _Core:
    """The part of a session that lives on its loop, in one process."""

    def __init__(self, portal: Portal, connect: Callable[[], Client]) -> None:
        self.portal, self.pid, self._connect = portal, os.getpid(), connect
        self.jobs: set[Job] = set()
        self.totals = Totals()
        self.closed = False
        self._client: Client | None = None

    def client(self) -> Client:
        if self.closed:
            raise UsageError("The session is closed.")
        self._client = self._client or self._connect()
        return self._client

    async def aclose(self) -> None:
        if self.closed:
            return
        self.closed = True
        reason = RunStopped("closed", "The session was closed before the job had ended.")
        await asyncio.gather(*(job._close(reason) for job in self.jobs))
        if self._client:
            await self._client.aclose()

    def close(self) -> None:
        if self.pid == os.getpid() and not self.closed:
            self.portal.close(self.aclose)


class Session:
    """Keeps connections, learned limits, the cache and one budget for any number of jobs.

    Jobs run at once, from any thread or event loop, and take turns at each model. A job's options
    override the session's, and its `max_cost` holds within the session's. Under `async with`, the
    session works on the running loop. Otherwise it has a thread of its own.
    """

    def __init__(self, **options: Unpack[Options]) -> None:
        self._setup(Settings(options), log.warning, shared=True, eager=True)

    @classmethod
    def of(
        cls, settings: Settings, notice: Notice, *, shared: bool = True, eager: bool = False
    ) -> Self:
        """A session for a command. One that is not `shared` runs one job at a time.

        An `eager` one sends a small first job without waiting for the reply to a trial call.
        """
        session = cls.__new__(cls)
        session._setup(settings, notice, shared=shared, eager=eager)
        return session

    def _setup(self, settings: Settings, notice: Notice, *, shared: bool, eager: bool) -> None:
        for shape in KEYWORDS:
            settings.of(shape)  # Checks the options.
        if shared and "price" not in settings.values:
            prices.preload()
        self.settings, self.shared, self._eager = settings, shared, eager
        self.say = functools.lru_cache(NOTICES_KEPT)(notice)  # Each notice is given once.
        self._lock = threading.Lock()
        self._core: _Core | None = None

    def _open(self, loop: asyncio.AbstractEventLoop | None = None) -> _Core:
        if self._core and self._core.pid != os.getpid():
            _inherited.append(self._core)
            self._core, self._lock = None, threading.Lock()
        with self._lock:
            if self._core is None:
                options = self.settings.of(EngineOptions)
                connect = functools.partial(
                    Client, options, self.say, shared=self.shared, eager=self._eager
                )
                self._core = _Core(Portal(loop), connect)
                weakref.finalize(self, self._core.close)
            return self._core

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        self._open(asyncio.get_running_loop())
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    def close(self) -> None:
        """Cancel any jobs that are left, and close the connections and the cache."""
        self._open().close()

    async def aclose(self) -> None:
        core = self._open(asyncio.get_running_loop())
        if core.portal.loop is not asyncio.get_running_loop():
            await asyncio.to_thread(core.close)
        else:
            await core.aclose()

    @functools.cached_property
    def scorers(self) -> list[Scorer]:
        """Each of the session's judges under each of its strategies."""
        return plan.scorers(self.settings)

    @property
    def portal(self) -> Portal:
        """The way to the loop that the session works on."""
        return self._open().portal

    @property
    def progress(self) -> Progress:
        """The totals of all its jobs so far, such as `calls` and `cost`."""
        progress = Progress()
        if core := self._core:
            progress.add(core.totals)
            for job in core.jobs.copy():
                progress.add(own := job.progress)
                progress.in_flight += own.in_flight
                progress.held_by |= own.held_by
        return progress

    def stream(
        self, cases: Cases | Plan, *, progress: OnProgress = False, **options: Unpack[Options]
    ) -> "Job":
        """A job that gives its results as they come. Enter it with `with` or `async with`."""
        return Job(self, cases, options, progress)

    def run(
        self, cases: Cases | Plan, *, progress: OnProgress = False, **options: Unpack[Options]
    ) -> list[Result]:
        """Judge the cases, and return the results in the order of cases, judges and strategies."""
        job = Job(self, cases, options, progress)
        return job.portal.block_on(job._gather())

    async def arun(
        self, cases: Cases | Plan, *, progress: OnProgress = False, **options: Unpack[Options]
    ) -> list[Result]:
        """As `run`. Cancelling it cancels the job's calls, except those that others wait for."""
        job = Job(self, cases, options, progress)
        job._read_here()
        return await job.portal.wait_for(job._gather())

    def estimate(self, cases: Cases | Plan, **options: Unpack[Options]) -> dict[str, Any]:
        """The calls, tokens, cost and time that `run` would take, as ranges. Calls nothing."""
        job = Job(self, cases, options)
        return job.portal.block_on(job._estimate())

    async def aestimate(self, cases: Cases | Plan, **options: Unpack[Options]) -> dict[str, Any]:
        job = Job(self, cases, options)
        job._read_here()
        return await job.portal.wait_for(job._estimate())


class Job:
    """One set of cases under some judges and strategies: an iterator of results, blocking or async.

    Cases are read only as results are taken, and leaving the block cancels the calls. Jobs with
    the same `party`, set before the block, count as one when jobs take turns.
    """

    runner: Runner

    def __init__(
        self,
        session: Session,
        cases: Cases | Plan,
        options: Mapping[str, Any],
        progress: OnProgress = False,
    ) -> None:
        self._session, self._settings = session, session.settings.overridden(options)
        settings = self._settings
        if not isinstance(cases, Plan):
            scorers = plan.scorers(settings) if options else session.scorers
            cases = plan.of_values(settings, cases, scorers, session.say)
        self.plan = cases
        self.party: Hashable = None
        self.size = functools.cache(cases.size)
        own_cap = settings.values.get("max_cost") if "max_cost" in options else None
        self._options = replace(settings.of(EngineOptions), max_cost=own_cap)
        stopping = settings.of(StopOptions)
        self._stopper = Stopper(stopping, benchmarks.suites()) if stopping.wanted() else None
        self._cases = cases.cases(session.say)
        self._bar = ProgressBar() if progress is True else None
        self._report = progress if callable(progress) else self._bar and self._bar.update
        self._core = session._open()
        self.portal = self._core.portal
        self._caller: Caller | None = None
        self._totals = Totals()
        self._ready: deque[tuple[int, Result]] = deque()
        self._opened = contextlib.AsyncExitStack()
        self._closing: asyncio.Task[None] | None = None

    def __enter__(self) -> Self:
        self.portal.block_on(self._start())
        return self

    def __exit__(self, *exception: object) -> None:
        if not self._core.closed:
            self.portal.block_on(self._close())

    async def __aenter__(self) -> Self:
        self._read_here()
        try:
            await self.portal.wait_for(self._start())
        except asyncio.CancelledError:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *exception: object) -> None:
        if not self._core.closed:
            await self.portal.wait_for(self._close())

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Result:
        if not self._ready and not self.portal.block_on(self._fill()):
            raise StopIteration
        return self._ready.popleft()[1]

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Result:
        if not await self._has_next():
            raise StopAsyncIteration
        return self._ready.popleft()[1]

    async def indexed(self) -> AsyncIterator[tuple[int, Result]]:
        """Each result after the index of its case, from 0, among the cases judged."""
        while await self._has_next():
            rank, result = self._ready.popleft()
            yield rank // len(self.plan.scorers), result

    async def _has_next(self) -> bool:
        """Results cross from another loop in chunks, since each crossing costs a wake-up."""
        most = 1 if running_loop() is self.portal.loop else CHUNK
        return bool(self._ready) or await self.portal.wait_for(self._fill(most))

    def stop(self) -> None:
        """Start no more calls. The results of those in flight still come, and then the job ends."""
        if hasattr(self, "runner") and not self._closing:
            self.portal.loop.call_soon_threadsafe(self.runner.halt)

    @property
    def progress(self) -> Progress:
        progress = Progress()
        progress.add(self._totals)
        if self._caller:
            progress.in_flight, progress.held_by = self._caller.waiting()
        if self._report:  # Counting a file's cases means reading it.
            progress.total = (size := self.size()) and size * len(self.plan.scorers)
        return progress

    @property
    def conclusions(self) -> list[str]:
        """What a job that may stop early has shown, in a sentence for each judge and strategy."""
        return self._stopper.summary() if self._stopper else []

    def _read_here(self) -> None:
        """An async iterable belongs to its caller's loop."""
        loop = asyncio.get_running_loop()
        if isinstance(self._cases, AsyncIterable) and loop is not self.portal.loop:
            self._cases = Portal(loop).pull(self._cases)

    async def _source(self, caller: Caller) -> AsyncIterator[Case]:
        cases = self._cases
        if not isinstance(cases, AsyncIterable):
            cases = (threaded if self.plan.may_block else inline)(cases)
        async for case in cases:
            if not caller.run:
                caller.run = plan.run_name(self.plan, self._settings.of(InputOptions), case)
                if self._stopper:
                    self._stopper.check(case)
            yield case

    def _call(self) -> Caller:
        if self._caller:
            raise UsageError("A job runs once. Start another with session.stream().")
        client, config = self._core.client(), self._settings.config
        self._caller = caller = engine.new_caller(client, self.plan.scorers, self._options, config)
        caller.party = caller.party if self.party is None else self.party
        self._core.jobs.add(self)
        caller.totals = self._totals
        self._opened.callback(self._leave, caller)
        self._opened.push_async_callback(caller.aclose)
        caller.open()
        return caller

    def _leave(self, caller: Caller) -> None:
        self._core.jobs.remove(self)
        self._core.totals.add(self._totals)
        caller.totals = self._core.totals  # For a call that goes on because another job needs it.

    async def _start(self) -> None:
        try:
            if self._stopper and self._options.batch and not self._options.offline:
                raise UsageError(
                    "--batch buys every call before any result, so it cannot stop early."
                )
            caller = self._call()
            self.runner = Runner(caller, self._source(caller), self._stopper, self.plan.observe)
            if self._report:
                self._opened.callback(self._report_last)
                self._opened.callback(asyncio.create_task(self._watch(self._report)).cancel)
            self._opened.push_async_callback(self.runner.aclose)
        except BaseException:
            await self._close()
            raise

    async def _watch(self, report: Callable[[Progress], object]) -> None:
        try:
            while True:
                report(self.progress)
                await asyncio.sleep(TICK)
        except Exception as error:
            self.runner.halt(error)

    def _report_last(self) -> None:
        if report := self._bar.summary if self._bar else self._report:
            report(self.progress)

    async def _close(self, reason: RunStopped | None = None) -> None:
        if reason and hasattr(self, "runner"):
            self.runner.halt(reason)
        # In a task of its own, so that a second cancellation leaves nothing half closed.
        self._closing = self._closing or asyncio.create_task(self._opened.aclose())
        await asyncio.shield(self._closing)

    async def _fill(self, most: int = CHUNK) -> bool:
        if not hasattr(self, "runner"):
            raise UsageError("Enter the job first: `with session.stream(cases) as job`.")
        self._ready += (taken := await self.runner.take(most))
        return bool(taken)

    async def _gather(self) -> list[Result]:
        """All results, sorted at the end, so that no slow case holds up the others."""
        await self._start()
        try:
            while await self._fill():
                pass
        except RunStopped as stop:
            stop.results = [result for _, result in sorted(self._ready)]
            for result in stop.results:
                result.planned = self.size()
            raise
        finally:
            await self._close()
        totals = self._totals
        if totals.problem:
            unsound, count = len(self._ready) - totals.statuses["ok"], len(self._ready)
            first = totals.problem.message
            log.warning("%s", f"{unsound:,} of {count:,} results are not ok. First: {first}")
        for line in self.conclusions:
            log.warning("%s", line)
        return [result for _, result in sorted(self._ready)]

    async def _estimate(self) -> dict[str, Any]:
        try:
            caller = self._call()
            return await DryRun(caller).over(self._source(caller))
        finally:
            await self._close()
