"""Answers requests through a session in this process."""

import functools
from collections.abc import Hashable

from msgspec.structs import replace

from ..config.engine import EngineOptions
from ..config.inputs import InputOptions
from ..config.judging import JudgeOptions
from ..config.run import StopOptions
from ..config.service import RewardOptions
from ..engine.portal import Portal
from ..job import OnResults
from ..readers.fields import parse_mapping
from ..readers.reader import Reader
from ..records import Case, Image, Problem, Result, Scorer, UsageError
from ..session import Session
from ..strategies.build import check_template_has_scale
from ..tasks.plan import Plan
from .grading import ONE_JUDGE
from .marks import check_scored
from .protocol import JudgeRequest

REMOTE_IMAGE = Problem("input", "The server takes images as data URLs, and not by their address.")


class LocalJudges:
    """Unless requests are `trusted`, their cases can name no file and no address."""

    def __init__(self, session: Session, *, trusted: bool) -> None:
        self.session, self._trusted = session, trusted
        settings = session.settings
        reading = settings.of(InputOptions)
        chooses = reading.selects() or reading.group or reading.baseline or reading.all_pairs
        if settings.values.get("candidate"):
            raise UsageError("Cases bring their own outputs here, so leave out candidate.")
        if chooses or settings.of(StopOptions).wanted() or settings.of(EngineOptions).batch:
            raise UsageError(
                "Every case that is sent gets its result at once, so leave out --batch, early "
                "stopping, and the options that select or join cases, also in judgeline.toml."
            )
        check_template_has_scale(settings.of(JudgeOptions))
        names = (one for one in settings.of(JudgeOptions).model if isinstance(one, str))
        if settings.values.get("relative") or not any(map(settings.config.is_reward_model, names)):
            settings.of(RewardOptions).check_from_0_to_1()
        # No method is cached: that cycle would keep a dropped reward's thread and sockets open.
        self._reader = functools.lru_cache(64)(functools.partial(_reader, session, trusted))
        self._reader(())

    @property
    def portal(self) -> Portal:
        return self.session.portal

    def check_gives_rewards(self) -> None:
        check_scored(self.session.settings.of(JudgeOptions))
        if len(self.session.scorers) > 1:
            raise UsageError(ONE_JUDGE)

    def _scorers(self, judge: str | None, strategy: str | None) -> list[Scorer]:
        known = self.session.scorers
        chosen = [s for s in known if judge in (None, s.judge) and strategy in (None, s.strategy)]
        if not chosen:
            names = "; ".join(f"{one.judge} with {one.strategy}" for one in known)
            raise UsageError(f"There is no such judge and strategy here. There is {names}.")
        return chosen

    def _cases(self, request: JudgeRequest) -> list[Case]:
        cases = self._reader(tuple(request.fields.items())).values(request.cases)
        if request.for_rewards:  # Whoever gives them knows the policy, and has cut its thinking.
            cases = (replace(case, thought_opened="never") for case in cases)
        return list(cases if self._trusted else map(_self_contained, cases))

    async def judge(
        self, request: JudgeRequest, party: Hashable = None, on_results: OnResults | None = None
    ) -> list[Result]:
        """Every result, in order. Requests of one `party` count as one when jobs take turns."""
        scorers, cases = self._scorers(request.judge, request.strategy), self._cases(request)
        job = self.session.stream(Plan(scorers, lambda _: cases, rows=cases))
        job.party, job.for_rewards = party, request.for_rewards
        return await job.collect(request.deadline, on_results)


def _reader(session: Session, trusted: bool, fields: tuple[tuple[str, str], ...]) -> Reader:
    """One that takes a request's `fields` before the session's own."""
    reading, judging = session.settings.of(InputOptions), session.settings.of(JudgeOptions)
    mapping = parse_mapping(reading.field) | parse_mapping(dict(fields))
    reading = replace(reading, field=[f"{part}={name}" for part, name in mapping.items()])
    return Reader(reading, judging, session.say, paths=trusted)


def _self_contained(case: Case) -> Case:
    texts = (case.input, case.reference or "", *case.outputs)
    parts = [p for text in texts if not isinstance(text, str) for said in text for p in said.parts]
    for part in (*case.images, *parts):
        if isinstance(part, Image) and not part.url.startswith("data:"):
            return replace(case, problem=REMOTE_IMAGE)
    return case
