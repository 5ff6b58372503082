"""`judgeline audit`: judges a growing sample of each probe's trials, until each is settled."""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from ...analysis.judgment import Judgment
from ...analysis.report.document.findings import Findings
from ...analysis.shifts import readings
from ...analysis.stats.looks import looks, risk_at
from ...config.adaptive import AuditOptions
from ...config.engine import EngineOptions
from ...config.judging import JudgeOptions
from ...config.settings import Settings
from ...records import Ask, Case, Notice, Problem, Result, RunStopped, Scorer, Text, UsageError
from .. import plan
from ..inquiry import Run
from ..plan import Plan, plan_of
from .findings import audit_findings
from .outcomes import NO_ORDER, Judged, Outcome, not_applicable, outcome_of
from .probes import POSITION, Probe, chosen_probes
from .trials import Trial, sample_of, subjects_of, trials_of

MOST_CASES, FEWEST_CASES = 800, 5
_IN_EVERY_ORDER = "in every order"  # As a case's source.

_Key = tuple[int, tuple[Text, ...], str | None]


def _able_to_rotate(scorer: Scorer, settings: Settings) -> Scorer:
    """A judge that is asked in one order must be asked in all to show what position does."""
    options = replace(settings.of(JudgeOptions), orders="both")
    (rotating,) = plan.scorers_of(settings, options)

    async def decide(case: Case, ask: Ask) -> Result:
        return await (rotating if case.source == _IN_EVERY_ORDER else scorer).decide(case, ask)

    return replace(scorer, decide=decide)


def _in_every_order(trial: Trial) -> Trial:
    case = replace(trial.before, source=_IN_EVERY_ORDER)
    return trial._replace(before=case, after=case)


def _key(trial: Trial, case: Case) -> _Key:
    """Probes that have the same control share its result."""
    return trial.number, case.outputs, case.source


class Audit:
    """All probes draw on one random sample of the cases, and take their next trials together."""

    def __init__(self, settings: Settings, given: Any, notice: Notice) -> None:
        options, judging = settings.of(AuditOptions), settings.of(JudgeOptions)
        self._notice, self._probes = notice, chosen_probes(options)
        self._scorer, *others = plan.scorers(settings)
        if others:
            raise UsageError("An audit takes one judge, one strategy and one rubric.")
        read = plan.of_values(settings, given, [self._scorer], notice).cases(notice)
        if not isinstance(read, Iterable):
            raise UsageError("An audit samples all of its cases first, so give no async iterable.")
        cases = sample_of(read, options.max_cases or MOST_CASES, judging, notice)
        if len(cases) < FEWEST_CASES:
            raise UsageError(
                f"An audit takes at least {FEWEST_CASES} distinct cases, and there are "
                f"{len(cases)}. A few hundred show a bias of half a point."
            )
        subjects = list(subjects_of(cases))
        self._trials = {one: list(trials_of(one, cases, subjects)) for one in self._probes}
        if POSITION in self._trials and judging.orders in ("first", "random"):
            self._scorer = _able_to_rotate(self._scorer, settings)
            self._trials[POSITION] = list(map(_in_every_order, self._trials[POSITION]))
        asked = Judgment.of(self._scorer.failed(cases[0], Problem("", "")))
        self._outcomes = {one: self._at_the_start(one, asked) for one in self._probes}
        self._open = [one for one in self._probes if self._outcomes[one].wants_more]
        at_once = settings.of(EngineOptions).batch  # Each look could take a day.
        sizes = {one: len(self._trials[one]) for one in self._open}
        self._looks = {one: [size] if at_once else looks(size) for one, size in sizes.items()}
        self._judgments: dict[_Key, Judgment] = {}

    def _at_the_start(self, probe: Probe, asked: Judgment) -> Outcome:
        if probe.expects == "worse" and not readings([asked])[0].ordered:
            return not_applicable(probe, NO_ORDER)
        if (count := len(self._trials[probe])) < FEWEST_CASES:
            few = f"Only {count} of the cases have {probe.needs}." if count else ""
            return not_applicable(probe, few)
        return Outcome(probe, "unsettled", note="None of its cases was judged.")

    def _unjudged(self, trials: Iterable[Trial]) -> dict[_Key, Case]:
        """In the order of the sample, so that a budget buys whole trials."""
        ordered = sorted(trials, key=lambda trial: trial.number)
        every = {_key(one, case): case for one in ordered for case in (one.before, one.after)}
        return {key: case for key, case in every.items() if key not in self._judgments}

    def most_calls(self) -> Plan:
        self._notice("These are the most calls. An audit stops each probe once that is settled.")
        cases = self._unjudged(trial for probe in self._open for trial in self._trials[probe])
        return plan_of(self._scorer, list(cases.values()))

    async def over(self, run: Run) -> Findings:
        stopped = None
        try:
            for look in range(max(map(len, self._looks.values()), default=0)):
                await self._look(look, run)
        except RunStopped as stop:
            if not self._judgments:
                raise
            stopped = stop
        return audit_findings(self._scorer, list(self._outcomes.values()))._replace(stopped=stopped)

    async def _look(self, look: int, run: Run) -> None:
        """Judge the next trials of the probes that want more, and see where each then stands."""
        due = {
            probe: self._trials[probe][: sizes[look]]
            for probe, sizes in self._looks.items()
            if look < len(sizes) and self._outcomes[probe].wants_more
        }
        if cases := self._unjudged(trial for trials in due.values() for trial in trials):
            results = await run(plan_of(self._scorer, list(cases.values())))
            self._judgments |= zip(cases, map(Judgment.of, results), strict=True)
            if not look and (problem := results[0].error) and all(one.error for one in results):
                raise UsageError(f"No case could be judged. First: {problem.message}")
        for probe, trials in due.items():
            risk = risk_at(len(trials), self._looks[probe]) / len(self._looks)
            self._outcomes[probe] = outcome_of(probe, list(map(self._judged, trials)), risk)

    def _judged(self, trial: Trial) -> Judged:
        before, after = (self._judgments[_key(trial, case)] for case in (trial.before, trial.after))
        return Judged(trial, before, after)
