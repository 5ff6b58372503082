"""A session: what any number of jobs share."""

import functools
import logging
import os
from collections.abc import AsyncIterable, Iterable
from typing import TYPE_CHECKING, Any, Self, Unpack

from msgspec.structs import replace

from .config.engine import EngineOptions
from .config.keywords import Options
from .config.settings import KEYWORDS, Settings
from .console.progress import ProgressBar
from .engine import Engine, prices
from .engine.portal import PerProcess, Portal
from .engine.usage import Progress
from .job import Job, ReportProgress
from .records import Notice, Result, Scorer
from .tasks import plan
from .tasks.inquiry import Inquiry
from .tasks.plan import Plan

if TYPE_CHECKING:
    from .analysis.report.document.findings import Findings

Cases = Iterable[Any] | AsyncIterable[Any] | str | os.PathLike[str]
"""Dicts or `Case` objects, a data frame, or the paths of files."""

OnProgress = ReportProgress | bool
"""A function to call as a job goes on, or True for the command's progress bar."""

NOTICES_KEPT = 1000

log = logging.getLogger("judgeline")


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
        self.settings = settings
        self.say = functools.lru_cache(NOTICES_KEPT)(notice)  # Each notice is given once.
        self._engines: PerProcess[Engine] = PerProcess()
        self._new_engine = functools.partial(
            Engine, settings.of(EngineOptions), self.say, shared=shared, eager=eager
        )

    def _engine(self, *, here: bool = False) -> Engine:
        """If it has yet to start, it starts `here` on the running loop, or else on a thread."""
        return self._engines.get(lambda: self._new_engine(here=here))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        self._engine(here=True)
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    def close(self) -> None:
        """Cancel any jobs that are left, and close the connections and the cache."""
        self.portal.close()

    async def aclose(self) -> None:
        await self._engine(here=True).portal.aclose()

    @functools.cached_property
    def scorers(self) -> list[Scorer]:
        """Each of the session's judges under each of its strategies."""
        return plan.scorers(self.settings)

    @property
    def portal(self) -> Portal:
        """The way to the loop that the session works on."""
        return self._engine().portal

    @property
    def progress(self) -> Progress:
        """The totals of all its jobs so far, such as `calls` and `cost`."""
        engine = self._engines.current
        return engine.progress if engine else Progress()

    def stream(
        self, cases: Cases | Plan, *, progress: OnProgress = False, **options: Unpack[Options]
    ) -> Job:
        """A job that gives its results as they come. Enter it with `with` or `async with`."""
        settings = self.settings.overridden(options)
        if not isinstance(cases, Plan):
            scorers = plan.scorers(settings) if options else self.scorers
            cases = plan.with_proxy(settings, plan.of_values(settings, cases, scorers, self.say))
        inherited = {"max_cost", "max_calls"} - options.keys()  # The session's budget holds those.
        calling = replace(settings.of(EngineOptions), **dict.fromkeys(inherited))
        on_progress = on_end = progress if callable(progress) else None
        if progress is True:
            bar = ProgressBar()
            on_progress, on_end = bar.update, bar.summary
        return Job(self, self._engine(), cases, settings, calling, on_progress, on_end)

    def run(
        self, cases: Cases | Plan, *, progress: OnProgress = False, **options: Unpack[Options]
    ) -> list[Result]:
        """Judge the cases, and return the results in the order of cases, judges and strategies."""
        return self.stream(cases, progress=progress, **options).block_on(_results_of)

    async def arun(
        self, cases: Cases | Plan, *, progress: OnProgress = False, **options: Unpack[Options]
    ) -> list[Result]:
        """As `run`. Cancelling it cancels the job's calls, except those that others wait for."""
        return await _results_of(self.stream(cases, progress=progress, **options))

    def estimate(self, cases: Cases | Plan, **options: Unpack[Options]) -> dict[str, Any]:
        """The calls, tokens, cost and time that `run` would take, as ranges. Calls nothing."""
        return self.stream(cases, **options).block_on(Job.estimate)

    async def aestimate(self, cases: Cases | Plan, **options: Unpack[Options]) -> dict[str, Any]:
        return await self.stream(cases, **options).estimate()

    async def inquire(self, inquiry: Inquiry, progress: OnProgress = False) -> "Findings":
        """Run each plan that the inquiry asks for. `progress` has the totals of them all."""
        bar = ProgressBar() if progress is True else None
        on_progress = bar.update if bar else progress

        def on_tick(_: Progress) -> None:
            if callable(on_progress):
                on_progress(self.progress)

        try:
            return await inquiry.over(lambda plan: self.stream(plan, progress=on_tick).collect())
        finally:
            if bar:
                bar.summary(self.progress)


async def _results_of(job: Job) -> list[Result]:
    """Run the job whole, and log what failed and what it has shown."""
    results = await job.collect()
    totals = job.progress
    if totals.problem:
        failed = f"{totals.done - totals.statuses['ok']:,} of {totals.done:,} results"
        log.warning("%s", f"{failed} are not ok. First: {totals.problem.message}")
    for line in job.conclusions:
        log.warning("%s", line)
    return results
