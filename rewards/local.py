"""Answers requests through a session in this process."""

import asyncio
import contextlib
import functools
from collections.abc import Awaitable, Callable, Hashable

from msgspec.structs import replace

from ..config.engine import EngineOptions
from ..config.inputs import InputOptions
from ..config.judging import JudgeOptions
from ..config.run import StopOptions
from ..readers.fields import parse_mapping
from ..readers.reader import Reader
from ..records import Case, Image, Problem, Result, Scorer, UsageError
from ..session import CHUNK, Session
from ..tasks.plan import Plan
from .protocol import JudgeRequest

OnResults = Callable[[list[tuple[int, Result]]], Awaitable[None]]
"""Takes results as they finish, each after the index of its case."""

REMOTE_IMAGE = Problem("input", "The server takes images as data URLs, and not by their address.")


class LocalJudges:
    """Unless requests are `trusted`, their cases can name no file and no address."""

    def __init__(self, session: Session, *, trusted: bool) -> None:
        self.session, self._trusted = session, trusted
        settings = session.settings
        self._reading = reading = settings.of(InputOptions)
        chooses = reading.selects() or reading.group or reading.baseline or reading.all_pairs
        if settings.values.get("candidate"):
            raise UsageError("Cases bring their own outputs here, so leave out candidate.")
        if chooses or settings.of(StopOptions).wanted() or settings.of(EngineOptions).batch:
            raise UsageError(
                "Every case that is sent gets its result at once, so leave out --batch, early "
                "stopping, and the options that select or join cases, also in judgeline.toml."
            )
        self._reader = functools.lru_cache(64)(self._new_reader)
        self._reader(())

    def _new_reader(self, fields: tuple[tuple[str, str], ...]) -> Reader:
        mapping = parse_mapping(self._reading.field) | parse_mapping(dict(fields))
        reading = replace(self._reading, field=[f"{part}={name}" for part, name in mapping.items()])
        judging = self.session.settings.of(JudgeOptions)
        return Reader(reading, judging, self.session.say, paths=self._trusted)

    def scorers(self, judge: str | None = None, strategy: str | None = None) -> list[Scorer]:
        known = self.session.scorers
        chosen = [s for s in known if judge in (None, s.judge) and strategy in (None, s.strategy)]
        if not chosen:
            names = "; ".join(f"{one.judge} with {one.strategy}" for one in known)
            raise UsageError(f"There is no such judge and strategy here. There is {names}.")
        return chosen

    def _cases(self, request: JudgeRequest) -> list[Case]:
        cases = self._reader(tuple(request.fields.items())).values(request.cases)
        return list(cases if self._trusted else map(_self_contained, cases))

    async def judge(
        self, request: JudgeRequest, party: Hashable = None, on_results: OnResults | None = None
    ) -> list[Result]:
        """Every result, in order. Await it on the session's loop."""
        scorers, cases = self.scorers(request.judge, request.strategy), self._cases(request)
        job = self.session.stream(Plan(scorers, lambda _: cases, rows=cases))
        job.party = party
        results: dict[int, Result] = {}

        end = request.deadline and asyncio.get_running_loop().time() + request.deadline

        async def take() -> list[tuple[int, Result]]:
            async with asyncio.timeout_at(end):
                return await job.runner.take(CHUNK)

        async def keep(taken: list[tuple[int, Result]]) -> None:
            results.update(taken)
            if on_results and taken:
                await on_results([(rank // len(scorers), result) for rank, result in taken])

        async with job:
            with contextlib.suppress(TimeoutError):
                while taken := await take():
                    await keep(taken)
        ranks = range(len(cases) * len(scorers))
        if len(results) < len(ranks):
            problem = overdue(request.deadline or 0)
            late = []
            for rank in (rank for rank in ranks if rank not in results):
                index, scorer = divmod(rank, len(scorers))
                case = replace(cases[index], problem=problem)
                late.append((rank, await job.runner.caller.judge(scorers[scorer], case, rank)))
                job.runner.caller.totals.count(late[-1][1])
            await keep(late)
        return [results[rank] for rank in ranks]


def overdue(seconds: float) -> Problem:
    return Problem("deadline", f"The case was not judged within the deadline of {seconds:.3g} s.")


def _self_contained(case: Case) -> Case:
    texts = (case.input, case.reference or "", *case.outputs)
    parts = [p for text in texts if not isinstance(text, str) for said in text for p in said.parts]
    for part in (*case.images, *parts):
        if isinstance(part, Image) and not part.url.startswith("data:"):
            return replace(case, problem=REMOTE_IMAGE)
    return case
