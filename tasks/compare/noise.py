"""`compare --noise`: a sample of the compared cases judged again, to see how many flip."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ...analysis.judgment import Judgment
from ...analysis.report.document.findings import Findings
from ...analysis.report.noise import Trial, of_trials, sampled
from ...analysis.served import Served, change_sentence, changes
from ...config.judging import JudgeOptions
from ...config.settings import Settings
from ...records import Result, RunStopped, Scorer, UsageError
from .. import rejudging
from ..inquiry import Run
from ..plan import Plan, mixed_plan
from .comparing import Comparing


class _Unit(NamedTuple):
    """The stored results of one case, or one instruction, on one side."""

    side: int
    stored: Sequence[Judgment]


def _in_turns(both: Sequence[Trial], most: int) -> list[_Unit]:
    """Each side's noise flips cases, so they take turns. With room left, a unit has both."""
    units: list[_Unit] = []
    for turn in (0, 1):
        for number, sides in enumerate(both):
            side = (number + turn) % 2
            if (most := most - len(sides[side])) < 0:
                return units
            units.append(_Unit(side, [*map(Judgment.of, sides[side])]))
    return units


def _scorer(judgment: Judgment, settings: Settings) -> Scorer:
    scorer = rejudging.scorer_that_judged(judgment, settings)
    if found := rejudging.differences(scorer, judgment.result):
        raise UsageError(
            f"--noise needs the judge that gave the results, and this one has {found[0]}. Leave "
            "out the judge's options, or give them as the run did."
        )
    return scorer


class NoiseInquiry:
    """Sets each fresh answer against the stored one."""

    def __init__(self, comparing: Comparing, size: int, settings: Settings) -> None:
        rejudging.check_may_ask_afresh(settings)
        flips, could_flip = comparing.flips, comparing.exposed.could_flip
        among = could_flip if could_flip.any() else flips.scored
        both = sampled(flips, among, size, comparing.fetch, settings.of(JudgeOptions).seed)
        if not both:
            raise UsageError(
                f"No {flips.noun} has at most {size:,} results, all of them scored, so --noise has "
                "none to judge again. Raise --noise-sample, or run the failed cases again."
            )
        self._comparing, self._units = comparing, _in_turns(both, size)
        scorers = [
            rejudging.afresh(_scorer(Judgment.of(results[0]), settings), draw=side)
            for side, results in enumerate(both[0])
        ]
        self._steps = [
            (scorers[unit.side], rejudging.case_as_judged(judgment))
            for unit in self._units
            for judgment in unit.stored
        ]

    def most_calls(self) -> Plan:
        return mixed_plan(self._steps)

    def _trials(self, fresh: Sequence[Result]) -> list[Trial]:
        """Those that were finished. Accuracy needs the labels, which the judge was not given."""
        again: list[list[Result]] = [[] for _ in self._units]
        unit_of_step = [number for number, unit in enumerate(self._units) for _ in unit.stored]
        for result in fresh:
            again[unit_of_step[int(result.source or 0)]].append(result)
        return [
            (
                [one.result for one in unit.stored],
                [
                    replace(new, label=old.known, labels=old.result.labels)
                    for old, new in zip(unit.stored, results, strict=True)
                ],
            )
            for unit, results in zip(self._units, again, strict=True)
            if len(results) == len(unit.stored)
        ]

    def _findings(self, fresh: Sequence[Result]) -> Findings:
        comparing, trials, served = self._comparing, self._trials(fresh), Served()
        for stored, again in trials:
            for result in (*stored, *again):
                served.add(result)
        if changed := changes(served):
            return comparing.findings(None, f"{change_sentence(changed)} That is more than noise.")
        noise = of_trials("fresh", trials, comparing.flips, comparing.exposed, comparing.suites)
        problem = next((f" First: {one.error.message}" for one in fresh if one.error), "")
        return comparing.findings(noise, f"No case could be judged again.{problem}")

    async def over(self, run: Run) -> Findings:
        try:
            return self._findings(await run(self.most_calls()))
        except RunStopped as stopped:
            stopped.resumes = False
            return self._findings(stopped.results)._replace(stopped=stopped)
