"""`judgeline audit --drift`: whether a judge still answers as it did in stored results.

Each sampled case is judged twice afresh. If the judge has not changed, the stored answer is just a
third draw: it has the same mean, and differs from a fresh one as often as the two fresh ones differ
from each other. The second claim catches a judge whose changes cancel out in the mean.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from ...analysis.conclusion import NEGLIGIBLE
from ...analysis.judgment import Answer, Judgment
from ...analysis.report.document.findings import Findings
from ...analysis.report.names import is_picked
from ...analysis.served import Served
from ...analysis.shifts import FEWEST_CASES, HOPELESS, Readout, Shift, readouts, scale_of, shift
from ...analysis.stats.looks import looks, risk_at
from ...common.sampling import Reservoir
from ...common.standing_in import standing_in
from ...config.adaptive import AuditOptions
from ...config.judging import JudgeOptions
from ...config.settings import Settings
from ...engine.cache.store import key_of
from ...engine.simulation import simulate, stand_in
from ...records import Notice, Problem, Result, RunStopped, UsageError
from ...strategies.layers.claims import LIST_OF_CLAIMS
from ..inquiry import Run
from ..plan import Plan
from ..rejudging import (
    afresh,
    case_as_judged,
    check_may_ask_afresh,
    content_of,
    differences,
    scorer_that_judged,
)
from ..results import Results, with_results
from .drift_findings import Drifted, Redrawn, drift_findings

MOST_CASES, DRAWS = 300, 2
_LAST_OUTPUT = -1  # Of a pair, the one whose win rate a report gives.


class _Stored(NamedTuple):
    """A sample of one judge's results, and who served all of them."""

    sample: Reservoir[Judgment]
    served: Served


def _by_judge(results: Iterable[Result], size: int, seed: int) -> dict[tuple[str, ...], _Stored]:
    """A reply that held no verdict counts, since that too is how the judge behaved."""
    found = defaultdict[tuple[str, ...], _Stored](lambda: _Stored(Reservoir(size, seed), Served()))
    for result in results:
        if result.status != "error" and not result.proxy:
            judgment = Judgment.of(result)
            kind = judgment.kind.reported_as
            sample, served = found[result.judge, result.strategy, result.setup, kind]
            sample.add(judgment, content_of(judgment.case()))
            served.add(result)
    return found


def _picked(stored: dict[tuple[str, ...], _Stored], settings: Settings) -> _Stored:
    """The one that --pick names. -m and -s choose too, where they name one of the results'."""
    if not stored:
        raise UsageError("The results hold no answer of a judge. Give those of a run that worked.")
    wanted = settings.of(AuditOptions).pick or ""
    keys = [key for key in stored if not wanted or is_picked(wanted, key)]
    for option in settings.given.keys() & {"model", "strategy"}:
        keys = [key for key in keys if settings.values[option][0] in key] or keys
    if len(keys) == 1:
        return stored[keys[0]]
    names = (" ".join(filter(None, key)) for key in list(keys or stored)[:20])
    problem = f"{wanted!r} matches {len(keys)} of the" if wanted else f"There are {len(keys)}"
    raise UsageError(
        f"{problem} judges, strategies or questions in the results. Use --pick with: "
        f"{', '.join(map(repr, names))}."
    )


def _differ(one: Answer, other: Answer, width: float) -> bool:
    if one.score is None or other.score is None or one.kind.categories:
        return one.value != other.value
    low, high = one.scale or (0, width)
    return abs(one.score - other.score) >= NEGLIGIBLE * (high - low)


def _disagreement(one: Judgment, other: Judgment, width: float) -> float:
    """The share of a case's answers that differ. It is unknown if a call failed."""
    if "error" in (one.result.status, other.result.status):
        return math.nan
    pairs = zip(one.parts() or [one], other.parts() or [other], strict=False)
    return fmean(_differ(ours, theirs, width) for ours, theirs in pairs)


def _mean_shift(readout: Readout, redrawn: Sequence[Redrawn], risk: float) -> Shift | None:
    values = np.array([[readout.read(one, _LAST_OUTPUT) for one in case] for case in redrawn]).T
    old, first, second = values
    new = np.where(np.isnan(first + second), np.fmax(first, second), (first + second) / 2)
    return shift(readout.figure, (old, new), scale_of(readout, redrawn[0].old, *values), risk)


def _drifted(redrawn: Sequence[Redrawn], risk: float) -> tuple[list[Shift], Shift | None]:
    """The shifts in the means, any that is shown first, and in how often answers differ."""
    every = readouts([one for case in redrawn for one in case])
    means = filter(None, (_mean_shift(one, redrawn, risk / 2 / len(every)) for one in every))
    ranked = sorted(means, key=lambda one: not one.conclusion.side)
    width = ranked[0].terms.width if ranked else 1
    noise = [_disagreement(first, second, width) for _, first, second in redrawn]
    across = [fmean(_disagreement(old, new, width) for new in fresh) for old, *fresh in redrawn]
    return ranked, shift("disagreement", (np.array(noise), np.array(across)), (0, 1), risk / 2)


class Drift:
    """The results say how they were judged, and options that are given go before that."""

    def __init__(self, settings: Settings, given: Results, notice: Notice) -> None:
        check_may_ask_afresh(settings)
        size = settings.of(AuditOptions).max_cases or MOST_CASES
        seed = settings.of(JudgeOptions).seed
        stored = with_results(lambda read: _by_judge(read, size, seed), notice, given)
        sample, self._served = _picked(stored, settings)
        self._old, self._notice = sample.drawn(), notice
        first = self._old[0]
        scorer = scorer_that_judged(first, settings)
        now = Judgment.of(scorer.failed(case_as_judged(first), Problem("", "")))
        if (now.kind.name, now.kind.categories) != (first.kind.name, first.kind.categories) or (
            now.scale != first.question.scale
        ):
            raise UsageError(
                "These options ask another question than the results answer. Give the scale, "
                "categories or questionnaire that the run had."
            )
        self._differences = differences(scorer, first.result)
        self._scorers = [afresh(scorer, draw) for draw in range(DRAWS)]

    def _plan(self, old: Sequence[Judgment]) -> Plan:
        return Plan(self._scorers, lambda notice: list(map(case_as_judged, old)))

    def most_calls(self) -> Plan:
        self._notice("These are the most calls. The check stops once it is settled.")
        return self._plan(self._old)

    async def _independent(self) -> list[Judgment]:
        """Cases that share a call, such as the rating of a baseline, share its luck too."""
        found, seen = [], set[bytes]()
        for one in self._old:
            with standing_in(consistent=True, counts_calls=False):
                calls, _ = await simulate(self._scorers[0], case_as_judged(one), stand_in)
            # The claims that a simulation goes on to check are made up.
            listing = (at for at, call in enumerate(calls, 1) if call.purpose == LIST_OF_CLAIMS)
            keys = {key_of(call.model, call) for call in calls[: next(listing, None)]}
            if seen.isdisjoint(keys):
                found.append(one)
                seen |= keys
        if len(found) < FEWEST_CASES:
            raise UsageError(
                f"It takes at least {FEWEST_CASES} distinct cases to tell drift from noise, and "
                f"the results hold {len(found)}. Cases that share a call count as one, as those "
                "of one instruction can under the layers metrics, reference and rate, and equal "
                "outputs under a question that hides the input."
            )
        return found

    async def over(self, run: Run) -> Findings:
        old, redrawn = await self._independent(), list[Redrawn]()
        sizes, found = looks(len(old)), None
        for size in sizes:
            due = old[len(redrawn) : size]
            try:
                fresh = map(Judgment.of, await run(self._plan(due)))
            except RunStopped as stop:
                stop.resumes = False
                if not found:
                    raise
                return drift_findings(found._replace(stopped=stop))
            redrawn += map(Redrawn, due, fresh, fresh)
            means, disagreement = _drifted(redrawn, risk_at(size, sizes))
            found = Drifted(redrawn, means, disagreement, self._served, self._differences)
            if found.changed or found.is_negligible or found.failed > HOPELESS * size:
                break
        assert found
        return drift_findings(found)
