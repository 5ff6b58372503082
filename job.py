"""A job: one set of cases on its way through a session's engine."""

import asyncio
import contextlib
import functools
from collections import deque
from collections.abc import (
    AsyncIterable,
    AsyncIterator,
    Awaitable,
    Callable,
    Coroutine,
    Hashable,
)
from typing import TYPE_CHECKING, Any, Self, TypeVar

from msgspec.structs import replace

from .config.engine import EngineOptions
from .config.inputs import InputOptions
from .config.run import StopOptions
from .config.settings import Settings
from .engine import Engine
from .engine.caller import Caller
from .engine.estimate import DryRun
from .engine.portal import Errands
from .engine.runner import Indexed, InputCount, Runner, as_async, checked
from .engine.source import RunOn, from_loop, threaded
from .engine.task_owner import TaskOwner
from .engine.usage import Progress, Totals
from .records import Case, Problem, Result, RunStopped, UsageError
from .tasks.extent import Extent, encoding
from .tasks.plan import Plan, run_name, shard_of

if TYPE_CHECKING:
    from .engine.workers.dealer import Dealer
    from .tasks.proxy.run import ProxyRun
    from .tasks.proxy.runner import ProxyRunner

    AnyRunner = Runner | Dealer | ProxyRunner

T = TypeVar("T")
ReportProgress = Callable[[Progress], object]
OnResults = Callable[[list[Result]], Awaitable[None]]

TICK = 0.1  # Seconds between reports of progress.
WIND_UP = 0.5  # Seconds in which a reward's cases conclude, once their late calls have failed.
CHUNK = 256  # The most results that are taken at once.
EVERY_ROW = "These are the figures of every row. What a proxy saves depends on the judge's answers."


def overdue(seconds: float) -> Problem:
    return Problem("deadline", f"The case was not judged within the deadline of {seconds:.3g} s.")


class Job:
    """One set of cases under some judges and strategies: an iterator of results, blocking or async.

    Cases are read only as results are taken, and leaving the block cancels the calls. Jobs with
    the same `party`, set before the block, count as one when jobs take turns. One that is set to be
    `for_rewards` makes further calls to tell who is to blame for a failure. One that is set to be
    `for_a_file` is read with `take_for_file` alone. A `Session` makes it.
    """

    def __init__(
        self,
        session: object,
        engine: Engine,
        plan: Plan,
        settings: Settings,
        options: EngineOptions,
        on_progress: ReportProgress | None = None,
        on_end: ReportProgress | None = None,
    ) -> None:
        self.party: Hashable = None
        self.for_rewards = self.for_a_file = False
        self.size = functools.cache(plan.size)
        self._session = session  # Kept alive, since a session closes when it is dropped.
        self._engine, self._portal = engine, engine.portal
        self._plan, self._settings, self._options = plan, settings, options
        self._on_progress, self._on_end = on_progress, on_end
        stopping = settings.of(StopOptions)
        self._stopper = None
        if stopping.wanted():
            from .analysis.stopping import Stopper
            from .suites.benchmarks import suites

            self._stopper = Stopper(stopping, suites())
        self._cases = plan.cases(engine.notice)
        self._totals, self._count = Totals(), InputCount()
        self._caller: Caller | None = None
        self._runner: AnyRunner | None = None
        self._proxy: ProxyRun | None = None
        self._ready: deque[Result] = deque()
        self._opened = contextlib.AsyncExitStack()
        self._closing: asyncio.Task[None] | None = None
        self._errands = Errands()  # For a thread that blocks on this job.
        self._read_on: RunOn | None = None

    def __enter__(self) -> Self:
        if self._plan.thread_bound:
            self._read_on = self._errands.add
        self._portal.call(self._start)
        return self

    def __exit__(self, *exception: object) -> None:
        if not self._portal.closed:
            self._portal.call(self._close)

    async def __aenter__(self) -> Self:
        try:
            await self._from_this_loop(self._start)
        except asyncio.CancelledError:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *exception: object) -> None:
        if not self._portal.closed:
            await self._portal.acall(self._close)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Result:
        if not self._ready:
            self._portal.call(self._fill, CHUNK, meanwhile=self._errands)
        if not self._ready:
            raise StopIteration
        return self._ready.popleft()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Result:
        if not self._ready:
            # Results cross from another loop in chunks, since each crossing costs a wake-up.
            await self._portal.acall(self._fill, 1 if self._portal.is_here else CHUNK)
        if not self._ready:
            raise StopAsyncIteration
        return self._ready.popleft()

    async def indexed(self) -> AsyncIterator[tuple[int | None, Result]]:
        """Each result after its `index`."""
        async for result in self:
            yield result.index, result

    async def take(self) -> list[Result]:
        """All the results that are ready. Waits for at least one, and is empty at the end."""
        if not self._ready:
            await self._portal.acall(self._fill, CHUNK)
        taken = list(self._ready)
        self._ready.clear()
        return taken

    async def take_for_file(self) -> list[Any]:
        """As `take`, but what workers have judged comes encoded, as `Lines`."""
        runner = self._started()
        if not (self._encodes_ahead() and hasattr(runner, "take_packed")):
            return await self.take()
        return await self._portal.acall(runner.take_packed, CHUNK)

    def stop(self, error: Exception | None = None, grace: float | None = None) -> None:
        """Start no more calls. The results of those in flight still come, and then the job ends.

        It ends by raising `error`, if one is given. Calls get at most `grace` seconds to finish.
        """
        if self._runner and not self._closing:
            self._portal.loop.call_soon_threadsafe(self._runner.stop, error, grace)

    async def wind_down(self, grace: float) -> None:
        """Stop, and wait up to `grace` seconds for the calls in flight, which are paid for."""
        await self._portal.acall(self._started().wind_down, grace)

    @property
    def progress(self) -> Progress:
        progress = Progress()
        progress.add(self._totals)
        if self._caller:
            progress.in_flight, progress.held_by = self._caller.waiting()
        if self._proxy:
            self._proxy.describe(progress)
        if self._on_progress:  # Counting a file's cases means reading it.
            size = self.size()
            progress.total = size and size * len(self._plan.scorers)
        return progress

    @property
    def conclusions(self) -> list[str]:
        """What a job has shown, in sentences, if it may stop early or has a proxy."""
        if self._proxy:
            return self._proxy.conclusions
        return self._stopper.summary() if self._stopper else []

    # In place of entering a job, a session may run it whole in one of these two ways.

    async def collect(
        self, deadline: float | None = None, on_results: OnResults | None = None
    ) -> list[Result]:
        """All the results, in order. `on_results` is also given them as they finish.

        What is not judged within `deadline` seconds gets an error result. For that, the plan's
        cases must be a list.
        """
        return await self._from_this_loop(functools.partial(self._collect, deadline, on_results))

    async def estimate(self) -> dict[str, Any]:
        """The figures of a dry run."""
        return await self._from_this_loop(self._estimate)

    def block_on(self, whole: Callable[[Self], Coroutine[Any, Any, T]]) -> T:
        """Wait for one of those two. This thread is idle then, so it reads any iterator itself."""
        self._read_on = self._errands.add
        return self._portal.call(whole, self, meanwhile=self._errands)

    async def _from_this_loop(self, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """An async iterable of cases belongs to the loop that starts the job, and is read there."""
        if isinstance(self._cases, AsyncIterable) and not self._portal.is_here:
            self._cases = from_loop(self._cases, asyncio.get_running_loop())
        if self._plan.thread_bound and not self._read_on:
            self._read_on = asyncio.get_running_loop().call_soon_threadsafe
        return await self._portal.acall(work)

    # All that follows runs on the session's loop.

    def _open(self) -> Caller:
        if self._caller:
            raise UsageError("A job runs once. Start another with session.stream().")
        plan, options, config = self._plan, self._options, self._settings.config
        scorers = [*plan.scorers, plan.cheap] if plan.cheap else plan.scorers
        if plan.goal:  # It asks in an order of its own, and puts the results back in order itself.
            options = replace(options, ordered=False)
        self._caller = caller = self._engine.new_caller(scorers, options, config, self._close)
        self._opened.push_async_callback(self._engine.close_caller, caller)
        caller.totals, caller.for_rewards = self._totals, self.for_rewards
        if self.party is not None:
            caller.party = self.party
        caller.open()
        return caller

    def _on_first(self, case: Case) -> None:
        assert self._caller
        self._caller.run = run_name(self._plan, self._settings.of(InputOptions), case)
        self._caller.shard = shard_of(self._plan, self._settings.of(InputOptions), case)
        if self._stopper:
            self._stopper.check(case, self._plan.scorers)

    def _checked_cases(self) -> AsyncIterator[Indexed]:
        assert self._caller
        cases = self._cases
        if not isinstance(cases, AsyncIterable):
            cases = threaded(cases, self._read_on) if self._plan.may_block else as_async(cases)
        return checked(cases, self._caller.scorers, self._on_first, self._count)

    def _encodes_ahead(self) -> bool:
        """Where the size is unknown, each result says how far the input was read when it left."""
        return self.for_a_file and self.size() is not None

    def _new_runner(self, caller: Caller) -> "AnyRunner":
        plan, fleet = self._plan, self._engine.fleet
        if fleet and (self._stopper or plan.goal):
            run = "with a proxy" if plan.goal else "that may stop early"
            caller.say(f"A run {run} is judged in this process, and not by workers.")
        elif fleet and not self._options.batch:
            from .engine.workers import chunking, dealer

            if scorers := dealer.sendable(caller, fleet.size):
                chunks: chunking.Chunks
                if plan.chunks:
                    read = functools.partial(plan.chunks, self._engine.notice)
                    checks = plan.scorers, self._on_first, self._count
                    chunks = functools.partial(chunking.checked_chunks, read, *checks)
                else:
                    chunks = functools.partial(chunking.gathered, self._checked_cases())
                new_pack = (lambda: encoding(self._extent())) if self._encodes_ahead() else None
                return dealer.Dealer(caller, fleet, scorers, chunks, plan.observe, new_pack)
        if plan.goal:
            from .tasks.proxy.runner import ProxyRunner

            ordered = self._options.ordered or bool(plan.goal.conditions)
            runner = ProxyRunner(caller, self._checked_cases(), plan.goal, ordered)
            self._proxy = runner.run
            return runner
        return Runner(caller, self._checked_cases(), self._stopper, plan.observe)

    async def _start(self) -> None:
        try:
            if self._stopper and self._options.batch and not self._options.offline:
                raise UsageError(
                    "--batch buys every call before any result, so it cannot stop early."
                )
            self._runner = runner = self._new_runner(self._open())
            if on_end := self._on_end:
                self._opened.callback(lambda: on_end(self.progress))
            if self._on_progress:
                self._opened.callback(asyncio.create_task(self._watch(self._on_progress)).cancel)
            self._opened.push_async_callback(runner.aclose)
        except BaseException:
            await self._close()
            raise

    def _started(self) -> "AnyRunner":
        if not self._runner:
            raise UsageError("Enter the job first: `with session.stream(cases) as job`.")
        return self._runner

    async def _watch(self, report: ReportProgress) -> None:
        try:
            while True:
                report(self.progress)
                await asyncio.sleep(TICK)
        except Exception as error:
            self._started().stop(error)

    async def _fill(self, most: int) -> None:
        taken = await self._started().take(most)
        self._extent().note_in(taken.values())
        self._ready.extend(taken.values())

    def _extent(self) -> Extent:
        judges = len({(one.judge, one.strategy, one.setup) for one in self._plan.scorers})
        return Extent(self.size(), judges, self._count.read, self._count.has_ended)

    async def _collect(self, deadline: float | None, on_results: OnResults | None) -> list[Result]:
        """The results are sorted at the end, so that no slow case holds up the others."""
        await self._start()
        runner, by_rank = self._started(), dict[int, Result]()
        end = deadline and asyncio.get_running_loop().time() + deadline
        if self.for_rewards and self._caller and end and deadline:
            self._caller.deadline = end, overdue(deadline)
            end += WIND_UP
        try:
            while True:
                try:
                    async with asyncio.timeout_at(end) as waiting:
                        taken = await runner.take(CHUNK)
                except TimeoutError:
                    if not (deadline and waiting.expired()):
                        raise
                    assert isinstance(self._cases, list)
                    assert isinstance(runner, TaskOwner)
                    taken = await runner.give_up(self._cases, by_rank, overdue(deadline))
                by_rank |= taken
                if on_results and taken:
                    await on_results(list(taken.values()))
                if waiting.expired() or not taken:
                    if self._proxy:  # A report must know if the settled rows are taken out.
                        self._extent().note_in(by_rank.values())
                    return _in_order(by_rank)
        except RunStopped as stop:
            stop.results = _in_order(by_rank)
            self._extent().note_in(stop.results)
            raise
        finally:
            await self._close()

    async def _estimate(self) -> dict[str, Any]:
        try:
            caller = self._open()
            cases = self._checked_cases()
            if self._plan.goal:
                from .tasks.proxy.run import ProxyRun

                run = ProxyRun(caller, self._plan.goal, ordered=False)
                self._opened.push_async_callback(run.aclose)
                cases = run.checked(cases)
                caller.say(EVERY_ROW)
            return await DryRun(caller).over(cases)
        finally:
            await self._close()

    async def _close(self, reason: RunStopped | None = None) -> None:
        if reason and self._runner:
            self._runner.stop(reason)
        # In a task of its own, so that a second cancellation leaves nothing half closed.
        self._closing = self._closing or asyncio.create_task(self._opened.aclose())
        await asyncio.shield(self._closing)


def _in_order(by_rank: dict[int, Result]) -> list[Result]:
    return [by_rank[rank] for rank in sorted(by_rank)]
