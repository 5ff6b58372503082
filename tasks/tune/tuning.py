"""`judgeline tune`: searches for a rubric under which a judge agrees better with the labels."""

import math
import random
from collections.abc import Awaitable, Callable, Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from ...analysis.judgment import Judgment
from ...analysis.stats.intervals import mean
from ...analysis.texts import digest
from ...config.adaptive import TuneOptions
from ...config.judging import JudgeOptions
from ...config.run import StopOptions
from ...config.settings import Settings
from ...records import Ask, Case, Notice, Result, Scorer, UsageError, cluster_of, result_of
from ...strategies.build import Convention
from ...strategies.concurrency import together
from ...strategies.layers.notes import cot
from .. import plan
from ..plan import Plan
from .labelled import labelled_cases
from .writer import Mistake, writer

FEWEST_INSTRUCTIONS = 50
TRAINING, VALIDATION = 0.3, 0.3  # The rest is for the test.
PROPOSALS, MISTAKES_SHOWN = 3, 8

Run = Callable[[Plan], Awaitable[list[Result]]]


class _Trial(NamedTuple):
    """A rubric, its agreement on the validation and training parts, and its results on the last."""

    rubric: str | None
    merit: tuple[float, float]
    results: list[Result]


def agreement(result: Result) -> float:
    """How far a verdict is the label's, from 0 to 1. It is NaN for a call that got no reply.

    A reply with no verdict agrees with nothing, or a rubric could gain by confusing the judge.
    """
    judgment = Judgment.of(result)
    return math.nan if result.status == "error" else judgment.agreement(judgment.known)


def _mean(results: Sequence[Result]) -> float:
    return fmean([value for value in map(agreement, results) if not math.isnan(value)] or [0.0])


def split(cases: Sequence[Case], seed: int) -> tuple[list[Case], list[Case], list[Case]]:
    """The parts for training, validation and the test. No instruction is in two of them."""
    groups: dict[str, list[Case]] = {}
    for case in cases:
        groups.setdefault(cluster_of(case.input) or digest(case.outputs), []).append(case)
    if len(groups) < FEWEST_INSTRUCTIONS:
        raise UsageError(
            f"tune needs labels on at least {FEWEST_INSTRUCTIONS} different instructions, and "
            f"found {len(groups)}. Label {FEWEST_INSTRUCTIONS - len(groups)} more, for instance "
            "with `judgeline review`. To show a gain of 10 points takes about 400."
        )
    drawn = [groups[name] for name in sorted(groups, key=lambda name: digest(seed, name))]
    one, two = round(TRAINING * len(drawn)), round((TRAINING + VALIDATION) * len(drawn))
    training, validation, test = (
        [case for group in part for case in group]
        for part in (drawn[:one], drawn[one:two], drawn[two:])
    )
    return training, validation, test


class Tuning:
    """Each round, the writer mends the best rubric so far from a few of its mistakes.

    The writer sees only the training part, the validation part picks among its rubrics, and the
    test part is judged once, at the end. `run` judges a plan, as `Session.arun` does.
    """

    def __init__(self, settings: Settings, labelled: Any, notice: Notice) -> None:
        self._settings, self._notice = settings, notice
        self._options, judging = settings.of(TuneOptions), settings.of(JudgeOptions)
        judge, *others = plan.scorers(settings)
        if others or not judge.models:
            raise UsageError("tune takes one language model or panel, one strategy and one rubric.")
        if settings.of(StopOptions).wanted():
            raise UsageError("tune compares rubrics on the same cases, so it cannot stop early.")
        self._start, self._seed = next(iter(judging.rubrics().values()), None), judging.seed
        self._writer = self._options.writer or judge.models[-1]
        cases = labelled_cases(settings, labelled, notice)
        self._training, self._validation, self._test = split(cases, judging.seed)

    def most_calls(self) -> Plan:
        """The judge's calls if every round gives all its rubrics, for an estimate."""
        tested = set(map(id, self._test))

        def untested(scorer: Scorer) -> Scorer:
            async def decide(case: Case, ask: Ask) -> Result:
                skipped = id(case) in tested
                return result_of(case, "", "") if skipped else await scorer.decide(case, ask)

            return replace(scorer, decide=decide)

        tries = range(PROPOSALS * self._options.rounds)
        best, *others = (self._scorer(f"Rubric {number}." + " Words" * 300) for number in tries)
        scorers = [self._scorer(self._start), best, *map(untested, others)]
        return Plan(scorers, lambda notice: self._training + self._validation + self._test)

    def _scorer(self, rubric: str | None, convention: Convention | None = None) -> Scorer:
        settings = self._settings.overridden({"rubric": rubric} if rubric else {})
        return plan.scorers(settings, convention)[0]

    async def over(self, run: Run) -> dict[str, Any]:
        """The figures of the test, and the `rubric`: None if the search had none to offer."""
        self._run = run
        start = await self._try(self._start)
        self._notice(f"At the start, agreement on the validation part is {start.merit[0]:.1%}.")
        trials = [start]
        for number in range(self._options.rounds):
            known = {trial.rubric for trial in trials}
            parent = max(trials, key=lambda trial: trial.merit)
            proposed = [one for one in await self._propose(parent, number) if one not in known]
            trials += await together([self._try(rubric) for rubric in proposed])
            merit = max(trial.merit[0] for trial in trials)
            self._notice(f"Round {number + 1}: {len(proposed)} new rubric(s), best {merit:.1%}.")
        written = [trial for trial in trials if trial.rubric]
        best = max(written, key=lambda trial: trial.merit, default=start)
        before, after = await together(
            [self._judge(one.rubric, self._test) for one in (start, best)]
        )
        figures = _measured(before, after) | {"rubrics_tried": len(trials) - 1}
        self._notice(_conclusion(figures))
        return figures | {"rubric": best.rubric}

    async def _judge(
        self, rubric: str | None, cases: Sequence[Case], convention: Convention | None = None
    ) -> list[Result]:
        return await self._run(Plan([self._scorer(rubric, convention)], lambda notice: cases))

    async def _try(self, rubric: str | None) -> _Trial:
        results = await self._judge(rubric, self._training + self._validation)
        training, validation = results[: len(self._training)], results[len(self._training) :]
        if rubric == self._start and all(one.status == "error" for one in validation):
            raise _unjudged("validation", validation)
        return _Trial(rubric, (_mean(validation), _mean(training)), training)

    async def _propose(self, parent: _Trial, number: int) -> list[str]:
        """A few rubrics, each from other mistakes. The judge is asked for its reasons on those."""
        wrong = [place for place, one in enumerate(parent.results) if agreement(one) < 0.95]
        if not wrong:
            return []
        draw = random.Random(f"{self._seed} {number}")
        samples = [draw.sample(wrong, min(len(wrong), MISTAKES_SHOWN)) for _ in range(PROPOSALS)]
        shown = sorted({place for sample in samples for place in sample})
        cases = [self._training[place] for place in shown]
        explained = await self._judge(parent.rubric, cases, Convention(layers=(cot,)))
        mistakes = {
            place: Mistake(self._training[place], parent.results[place], reasons)
            for place, reasons in zip(shown, explained, strict=True)
        }
        lessons = [[mistakes[place] for place in sample] for sample in samples]
        scorer = writer(self._writer, self._settings.of(JudgeOptions), parent.rubric, lessons)
        asked = [Case("", (), id=index) for index in range(len(lessons))]
        written = await self._run(Plan([scorer], lambda notice: asked))
        for problem in filter(None, (one.error for one in written)):
            self._notice(f"The writer failed: {problem.message}")
        return list(dict.fromkeys(one.votes[0].text for one in written if one.status == "ok"))


def _unjudged(part: str, results: Sequence[Result]) -> UsageError:
    problem = next(one.error for one in results if one.error)
    return UsageError(f"No case of the {part} part could be judged. First: {problem.message}")


def _measured(before: Sequence[Result], after: Sequence[Result]) -> dict[str, Any]:
    """The gain on the test part, over the cases that got their replies under both rubrics."""
    old, new = (np.array([*map(agreement, results)], float) for results in (before, after))
    both = ~np.isnan(old + new)
    if not both.any():
        raise _unjudged("test", [*before, *after])
    instructions = [one.cluster or str(place) for place, one in enumerate(before)]
    names = np.unique(instructions, return_inverse=True)[1]
    gain = mean("gain", (new - old)[both], names[both], scale=(-1, 1), bounds=False)
    low, _ = gain.setdefault("gain_ci", [-1.0, 1.0])
    return {
        "before": float(old[both].mean()),
        "after": float(new[both].mean()),
        **gain,
        "improved": bool(low > 0),
        "test_cases": int(both.sum()),
        "failed": int((~both).sum()),
    }


def _conclusion(figures: dict[str, Any]) -> str:
    low, high = figures["gain_ci"]
    if not figures["rubrics_tried"]:
        return "No gain was shown: the judge made no mistake to learn from, or the writer failed."
    verdict = "The new rubric is better" if figures["improved"] else "No gain was shown"
    if high < 0:
        verdict += ", and the new rubric is worse"
    return (
        f"{verdict}. On {figures['test_cases']:,} "
        f"cases that the search never saw, agreement with the labels went from "
        f"{figures['before']:.1%} to {figures['after']:.1%}: a gain of {100 * low:+.1f} to "
        f"{100 * high:+.1f} points, at 95%."
    )
