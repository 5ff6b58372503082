"""`judgeline tune`: searches for a rubric under which a judge agrees better with the labels."""

import random
from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from ...analysis.conclusion import Conclusion, Evidence, Sample, conclude
from ...analysis.rebuilding import own_code_notes
from ...analysis.report.reasons import Terms, explanation
from ...analysis.served import Served, change_sentence, changes
from ...config.adaptive import TuneOptions
from ...config.engine import EngineOptions
from ...config.file import Measured
from ...config.judge_file import JudgeFile, judge_file, sort_of_case
from ...config.judging import JudgeOptions
from ...config.run import StopOptions
from ...config.settings import Settings
from ...records import Ask, Case, Notice, Result, Scorer, UsageError, result_of
from ...strategies.build import Convention
from ...strategies.concurrency import together
from ...strategies.layers.notes import cot
from ...strategies.setup import OWN_CODE
from .. import plan
from ..inquiry import Run
from ..measured import check_filled_in, keys_asked, whole_judge
from ..plan import Plan
from .labelled import labelled_cases
from .scoring import Classes, agreement, tested
from .splitting import TEST_SHARE, split
from .writer import Mistake, writer

PROPOSALS, MISTAKES_SHOWN = 3, 8
PICKED = (
    "Too few of these labels are known to be a random sample, so the test can show no gain. If "
    "those that came with only some of the rows were drawn at random, add --random-labels."
)
PICKED_BY_PROXY = (
    "The judge saw only the harder cases, which a proxy picked. They are no random sample, so the "
    "test can show no gain. For that, tune on labelled cases from a run without a proxy."
)


class _Trial(NamedTuple):
    """A rubric, its agreement on the validation and training parts, and its results on the last."""

    rubric: str | None
    merit: tuple[float, float]
    results: list[Result]


class Tuning:
    """Each round, the writer mends the best rubric so far from a few of its mistakes.

    The writer sees only the training part, the validation part picks among its rubrics, and the
    test part is judged once, at the end. `run` judges a plan, as `Session.arun` does.
    """

    def __init__(self, settings: Settings, labelled: Any, notice: Notice) -> None:
        self._settings, self._notice = settings, notice
        self._options, judging = settings.of(TuneOptions), settings.of(JudgeOptions)
        check_filled_in(settings)
        judge, *others = plan.unchecked_scorers(settings)
        prompted = [name for name in judge.models if not settings.config.is_reward_model(name)]
        if judge.models and not prompted:
            raise UsageError(f"{judge.judge} reads no rubric, so there is nothing to tune.")
        if others or not prompted:
            raise UsageError("tune takes one language model or panel, one strategy and one rubric.")
        if settings.of(StopOptions).wanted():
            raise UsageError("tune compares rubrics on the same cases, so it cannot stop early.")
        self._start, self._seed = next(iter(judging.rubrics().values()), None), judging.seed
        self._writer = self._options.writer or prompted[-1]
        found = labelled_cases(settings, labelled, notice)
        cases = found.random + found.picked
        self._classes, self._questions = Classes(cases), found.questions
        self._training, self._validation, self._test, self._picked = split(
            found, self._classes, judging.seed
        )
        if self._picked:
            notice(PICKED_BY_PROXY if found.by_proxy else PICKED)
        self._sorts = {
            sort_of_case(len(one.outputs), has_criteria=bool(one.criteria)) for one in cases
        }
        self._served = Served()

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

    def _with(self, rubric: str | None) -> Settings:
        """The rubric goes in under a name, so that no text is taken for the name of a file."""
        return self._settings.overridden({"rubric": {"tuned": rubric}} if rubric else {})

    def _scorer(self, rubric: str | None, convention: Convention | None = None) -> Scorer:
        return plan.unchecked_scorers(self._with(rubric), convention)[0]

    def file(self, rubric: str | None) -> JudgeFile | None:
        """The whole judge with this rubric, or None if it has a program's own functions in it."""
        scorer = self._scorer(rubric)
        judge = whole_judge(scorer, self._with(rubric).of(JudgeOptions))
        if OWN_CODE in judge.options:
            return None
        served = self._served.counts().items()
        served_by = {asked: min(names) for asked, names in served if len(names) == 1}
        tuned_to = {
            labelled: asked[0]
            for labelled, case in self._questions.items()
            if (asked := keys_asked(scorer, case)) and labelled not in asked
        }
        measured = Measured("tune", sorted(self._sorts), served_by=served_by, tuned_to=tuned_to)
        source, base_url = self._settings.config, self._settings.of(EngineOptions).base_url
        text, notes = judge_file(judge, measured, source, base_url)
        return JudgeFile(text, notes + own_code_notes(judge, source))

    async def over(self, run: Run) -> dict[str, Any]:
        """The figures of the test, and the `rubric` to use.

        That is the one at the start, which may be None, unless the search found one to offer.
        """
        self._run = run
        start, *others = await self._search()
        best = max(others, key=lambda trial: trial.merit, default=start)
        before, after = await together(
            [self._judge(one.rubric, self._test) for one in (start, best)]
        )
        figures, found = self._tested(before, after)
        chosen = best if _is_offered(found, best, start) else start
        figures |= {"rubrics_tried": len(others), "changed": chosen is not start}
        self._notice(_conclusion(figures, found))
        if changed := changes(self._served):
            self._notice(change_sentence(changed))
        return figures | {"conclusion": found.fields(), "rubric": chosen.rubric}

    async def _search(self) -> list[_Trial]:
        """Every rubric that was tried, from the one at the start."""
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
        return trials

    def _tested(
        self, before: Sequence[Result], after: Sequence[Result]
    ) -> tuple[dict[str, Any], Conclusion]:
        pairs = zip(before, after, strict=True)
        if all("error" in (old.status, new.status) for old, new in pairs):
            raise _unjudged("test", [*before, *after])
        for result in (*before, *after):
            self._served.add(result)
        # Each further label is judged under two rubrics if it goes to the test, or else under all.
        rubrics = 2 * TEST_SHARE + (1 - TEST_SHARE) * (1 + PROPOSALS * self._options.rounds)
        costs = [one.usage.full_cost for one in after]
        cost = None if None in costs else rubrics * sum(one or 0 for one in costs) / len(after)
        calls = rubrics * sum(one.usage.calls + one.usage.cache_hits for one in after) / len(after)
        sample = Sample(self._classes.sizes.total(), cost=cost, calls=calls)
        figures, estimate = tested(self._classes, self._test, before, after)
        changed = bool(changes(self._served))
        evidence = Evidence(estimate, changed_judge=changed, picked_labels=self._picked)
        found = conclude(evidence, sample)
        return figures | {"improved": found.side > 0}, found

    async def _judge(
        self, rubric: str | None, cases: Sequence[Case], convention: Convention | None = None
    ) -> list[Result]:
        return await self._run(Plan([self._scorer(rubric, convention)], lambda notice: cases))

    async def _try(self, rubric: str | None) -> _Trial:
        results = await self._judge(rubric, self._training + self._validation)
        training, validation = results[: len(self._training)], results[len(self._training) :]
        if rubric == self._start and all(one.status == "error" for one in validation):
            raise _unjudged("validation", validation)
        merit = self._classes.merit
        merits = merit(self._validation, validation), merit(self._training, training)
        return _Trial(rubric, merits, training)

    async def _propose(self, parent: _Trial, number: int) -> list[str]:
        """A few rubrics, each from other mistakes. The judge is asked for its reasons on those."""
        wrong = [place for place, one in enumerate(parent.results) if agreement(one) < 0.95]
        if not wrong:
            return []
        draw = random.Random(f"{self._seed} {number}")
        weights = self._classes.weights(self._training)
        samples = [_drawn({one: weights[one] for one in wrong}, draw) for _ in range(PROPOSALS)]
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


def _is_offered(found: Conclusion, best: _Trial, start: _Trial) -> bool:
    """Whether the best rubric of the search takes the place of the one at the start.

    Where the test shows nothing, one that lost on the validation part does not displace the
    user's own, nor is it offered if it fell behind in the test as well.
    """
    if found.side or found.apparent < 0:
        return found.side > 0
    return best.merit >= start.merit or (not start.rubric and found.leading.value >= 0)


def _drawn(weights: dict[int, float], draw: random.Random) -> list[int]:
    """A weighted sample without replacement, so that mistakes on a rare class are shown too."""
    return sorted(weights, key=lambda place: draw.expovariate(weights[place]))[:MISTAKES_SHOWN]


def _unjudged(part: str, results: Sequence[Result]) -> UsageError:
    problem = next(one.error for one in results if one.error)
    return UsageError(f"No case of the {part} part could be judged. First: {problem.message}")


def _conclusion(figures: dict[str, Any], found: Conclusion) -> str:
    if not figures["rubrics_tried"]:
        return "No gain was shown: the judge made no mistake to learn from, or the writer failed."
    verdicts = {
        1: "The new rubric is better",
        0: "No gain was shown",
        -1: "No gain was shown, and the new rubric is worse",
    }
    low, high = figures["gain_ci"]
    text = (
        f"{verdicts[found.side]}. On {figures['test_cases']:,} cases that the search never saw, "
        f"with each class of label counting equally, agreement went from {figures['before']:.1%} "
        f"to {figures['after']:.1%}: a gain of {100 * low:+.1f} to {100 * high:+.1f} "
        "points, at 95%."
    )
    if not figures["changed"]:
        return f"{text} The judge stays as it was at the start."
    unit = "cases" if found.evidence.picked_labels else "labelled cases"
    return text + explanation(found, Terms("accuracy", unit, difference=True))
