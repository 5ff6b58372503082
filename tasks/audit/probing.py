"""`judgeline audit`: judges a growing sample of each probe's trials, until each is settled."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from ...analysis.judgment import Judgment
from ...analysis.report.document.findings import Findings
from ...analysis.shifts import FEWEST_CASES, readouts
from ...analysis.stats.looks import looks, risk_at
from ...config.adaptive import AuditOptions
from ...config.judging import JudgeOptions
from ...config.settings import Settings
from ...records import Case, Notice, Problem, RunStopped, Text, UsageError
from .. import plan
from ..inquiry import Run
from ..plan import Plan, mixed_plan
from .findings import audit_findings
from .outcomes import NO_ORDER, JudgedTrial, Outcome, not_applicable, outcome_of
from .probes import POSITION, Probe, chosen_probes
from .trials import ProbeTrial, originals_of, sample_of, trials_of

MOST_CASES = 800
_STANDARDS = ("rubric", "rules", "template", "questionnaire", "preset", "categories")

_Key = tuple[int, tuple[Text, ...], bool]


class Audit:
    """All probes draw on one random sample of the cases, and take their next trials together."""

    def __init__(self, settings: Settings, given: Any, notice: Notice) -> None:
        options, judging = settings.of(AuditOptions), settings.of(JudgeOptions)
        self._notice, probes = notice, chosen_probes(options)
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
        originals = list(originals_of(cases))
        self._trials = {one: list(trials_of(one, cases, originals)) for one in probes}
        self._rotating = None  # A judge of one order must be asked in all, to show position.
        if POSITION in self._trials and judging.orders in ("first", "random"):
            (self._rotating,) = plan.scorers_of(settings, replace(judging, orders="both"))
        self._has_own_standard = any(getattr(judging, name) for name in _STANDARDS) or bool(
            cases[0].criteria
        )
        asked = Judgment.of(self._scorer.failed(cases[0], Problem("", "")))
        self._outcomes = {one: self._at_the_start(one, asked) for one in probes}
        applying = [one for one in probes if self._outcomes[one].wants_more]
        self._looks = {one: looks(len(self._trials[one])) for one in applying}
        self._judgments: dict[_Key, Judgment] = {}

    def _at_the_start(self, probe: Probe, asked: Judgment) -> Outcome:
        if probe.expects == "worse" and not readouts([asked])[0].ordered:
            return not_applicable(probe, NO_ORDER)
        if (count := len(self._trials[probe])) < FEWEST_CASES:
            few = (
                f"It takes {probe.needs}, and there are only {count} distinct ones."
                if count
                else ""
            )
            return not_applicable(probe, few)
        return Outcome(probe, "unsettled", note="None of its cases was judged.")

    def _key(self, probe: Probe, trial: ProbeTrial, case: Case) -> _Key:
        """Probes that have the same control share its result."""
        return trial.number, case.outputs, probe is POSITION and bool(self._rotating)

    def _unjudged(self, due: Mapping[Probe, Sequence[ProbeTrial]]) -> dict[_Key, Case]:
        every = {
            self._key(probe, trial, case): case
            for probe, trials in due.items()
            for trial in trials
            for case in (trial.before, trial.after)
        }
        # Cases with one instruction stay together, where a provider can cache their prefix.
        keys = sorted(every, key=lambda key: key[0])
        return {key: every[key] for key in keys if key not in self._judgments}

    def _plan(self, cases: Mapping[_Key, Case]) -> Plan:
        rotating = self._rotating or self._scorer
        return mixed_plan([(rotating if key[2] else self._scorer, cases[key]) for key in cases])

    def most_calls(self) -> Plan:
        self._notice("These are the most calls. An audit stops each probe once that is settled.")
        return self._plan(self._unjudged({probe: self._trials[probe] for probe in self._looks}))

    async def over(self, run: Run) -> Findings:
        stopped = None
        try:
            for look in range(max(map(len, self._looks.values()), default=0)):
                await self._look(look, run)
        except RunStopped as stop:
            if not self._judgments:
                raise
            stopped = stop
        found = audit_findings(self._scorer, list(self._outcomes.values()), self._has_own_standard)
        return found._replace(stopped=stopped)

    async def _look(self, look: int, run: Run) -> None:
        """Judge the next trials of the probes that want more, and see where each then stands."""
        due = {
            probe: self._trials[probe][: sizes[look]]
            for probe, sizes in self._looks.items()
            if look < len(sizes) and self._outcomes[probe].wants_more
        }
        if cases := self._unjudged(due):
            results = await run(self._plan(cases))
            self._judgments |= zip(cases, map(Judgment.of, results), strict=True)
            if not look and (problem := results[0].error) and all(one.error for one in results):
                raise UsageError(f"No case could be judged. First: {problem.message}")
        for probe, trials in due.items():
            sizes, judged = self._looks[probe], [self._judged(probe, one) for one in trials]
            risk = risk_at(len(trials), sizes) / len(self._looks)
            self._outcomes[probe] = outcome_of(probe, judged, risk, len(trials) == sizes[-1])

    def _judged(self, probe: Probe, trial: ProbeTrial) -> JudgedTrial:
        keys = (self._key(probe, trial, case) for case in (trial.before, trial.after))
        return JudgedTrial(trial, *(self._judgments[key] for key in keys))
