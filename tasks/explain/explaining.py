"""The inquiry: draws the failures, has their modes named, and has a fresh sample sorted."""

import functools
import itertools
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from ...analysis.judgment import Judgment
from ...analysis.report.document.findings import Findings
from ...analysis.report.wording import counted
from ...common.files import paths_in, write_file
from ...config.explaining import ExplainOptions
from ...config.judging import JudgeOptions
from ...config.settings import Settings
from ...engine.simulation import preflight
from ...records import (
    Ask,
    Case,
    JudgelineError,
    Notice,
    Result,
    RunStopped,
    Scorer,
    UsageError,
    Value,
)
from ...strategies.model import Model, model_of
from ...strategies.names import parse_judge
from ..conditions import parse_conditions
from ..inquiry import Run
from ..plan import Plan
from ..results import Results, with_results
from . import document
from .failure import Failure
from .figures import Side, Sorted, findings_on, first_problem
from .modes import MOST_WRITTEN, NONE, Mode, given_modes, modes_file, written_modes
from .reading import FEWEST, Failures
from .sorter import sorter, sorting_options
from .writer import case_for_critic, critic, writer

SHOWN = 40  # The most failures that the writer sees. It never gets more than half of them.
_NO_CASE = Case("", (), id="modes")
_TYPICAL_REASONS = "The output does not do what was asked. " * 4
_TYPICAL_MODES = [Mode(f"Failure mode {n}", _TYPICAL_REASONS) for n in range(MOST_WRITTEN)]


def _plan(scorer: Scorer, cases: Sequence[Case]) -> Plan:
    return Plan([scorer], lambda notice: cases, size=lambda: len(cases))


class Explaining:
    """The writer and the judge get disjoint random samples, so no mode is counted on the cases
    that it was made to fit. `inputs` are one set of results, or two to compare.
    """

    def __init__(self, settings: Settings, inputs: Sequence[Results], notice: Notice) -> None:
        self._settings, self._notice = settings, notice
        self._options = options = settings.of(ExplainOptions)
        self._seed = settings.of(JudgeOptions).seed
        self._given = given_modes(options.modes) if options.modes is not None else []
        self._conditions = parse_conditions(options.failure, "--failure") if options.failure else []
        files = [", ".join(paths_in(one)) for one in inputs]
        if files == ["-", "-"]:
            raise UsageError("Only one of the two can come from standard input.")
        self._runs = with_results(functools.partial(self._read, files), notice, *inputs)
        self._shown: list[Failure] = []
        self._to_sort = [run.sample.drawn() for run in self._runs]
        self._has_work = sum(map(len, self._to_sort)) >= (1 if self._given else FEWEST)
        if self._has_work:
            self._choose_models()
            self._split()

    def _read(self, files: Sequence[str], *inputs: Iterable[Result]) -> list[Failures]:
        """Two picks in one input make two sides, which are read in the same pass."""
        count = max(len(inputs), len(self._options.pick))
        picks = [*self._options.pick, *self._options.pick] or ["", ""]
        unnamed = ["the results"] if len(inputs) == 1 else ["the first run", "the second run"]
        names = [file or name for file, name in zip(files, unnamed, strict=True)] * 2
        size = SHOWN + self._options.sample
        runs = [
            Failures(names[at], picks[at], self._conditions, size, self._seed)
            for at in range(count)
        ]
        for at, results in enumerate(inputs):
            readers = runs[at :: len(inputs)]
            for judgment in map(Judgment.of, results):
                for run in readers:
                    run.add(judgment)
        for run in runs:
            run.check()
        return runs

    def _choose_models(self) -> None:
        self._judging = sorting_options(self._settings, self._runs[-1].subject.judge)
        self._sorter = sorter(self._settings, self._judging, self._given or _TYPICAL_MODES)
        self._critic: Model = model_of(self._sorter.models[-1], self._judging)
        self._writer = self._critic
        if name := self._options.writer:
            if parse_judge(name).models != [name]:
                raise UsageError(f"--writer takes one model, as PROVIDER/MODEL, not {name!r}.")
            self._writer = model_of(name, JudgeOptions(model_params=self._judging.model_params))

    def _split(self) -> None:
        """The sides take turns to give the writer a failure."""
        if not self._given:
            sides = zip(self._to_sort, self._runs, strict=True)
            halves = [drawn[:-1][: run.failed.total() // 2] for drawn, run in sides]
            turns = _in_turn(halves)[:SHOWN]
            self._shown = [failure for _, failure in turns]
            for side, _ in turns:
                del self._to_sort[side][0]
        self._to_sort = [drawn[: self._options.sample] for drawn in self._to_sort]

    def most_calls(self) -> Plan:
        """Without --modes, the sorting is that into as many modes as a writer may name."""
        steps: list[tuple[Scorer, Case]] = []
        if self._shown:
            lessons = [(one, one.reasons() or _TYPICAL_REASONS) for one in self._shown]
            steps += [(critic(self._critic), case) for case in self._unexplained().values()]
            steps.append((writer(self._writer, lessons, self._seed), _NO_CASE))
        if self._has_work:
            steps += [(self._sorter, one.case()) for _, one in _in_turn(self._to_sort)]

        async def decide(case: Case, ask: Ask) -> Result:
            assert isinstance(case.id, int)
            return await steps[case.id][0].decide(case, ask)

        models = tuple(dict.fromkeys(model for scorer, _ in steps for model in scorer.models))
        cases = [replace(case, id=number) for number, (_, case) in enumerate(steps)]
        return _plan(Scorer("explain", "explain", models, decide), cases)

    def _unexplained(self) -> dict[int, Case]:
        """Those of the writer's failures whose results hold no reasons, by their places."""
        shown = enumerate(self._shown)
        return {at: case_for_critic(one) for at, one in shown if not one.reasons()}

    async def over(self, run: Run) -> Findings:
        if not self._has_work:
            return self._too_few()
        modes = self._given or await self._name_modes(run)
        if path := self._options.save_modes:
            write_file(path, modes_file(modes).encode())
        samples, stopped = await self._sort(run, modes)
        results = [one.result for sample in samples for one in sample if one.result]
        failures = []
        if failed := sum(one.status == "error" for one in results):
            failures.append(f"The calls failed for {failed:,} of the cases to sort.")
        found = self._findings(modes, samples, self._method(samples), failures)
        return found._replace(stopped=stopped)

    async def _sort(
        self, run: Run, modes: Sequence[Mode]
    ) -> tuple[list[list[Sorted]], RunStopped | None]:
        """Each side's sample, or as much of it as was done when something stopped the calls."""
        turns, stopped = _in_turn(self._to_sort), None
        cases = [replace(one.case(), id=number) for number, (_, one) in enumerate(turns)]
        try:
            results = await run(_plan(sorter(self._settings, self._judging, modes), cases))
        except RunStopped as stop:
            results, stopped = list(stop.results), stop
        by_label: dict[Value, Mode] = {mode.label: mode for mode in (*modes, NONE)}
        samples: list[list[Sorted]] = [[] for _ in self._runs]
        for result in results:
            assert isinstance(result.id, int)
            side, failure = turns[result.id]
            samples[side].append(Sorted(failure, by_label.get(Judgment.of(result).value), result))
        for failures, sample in zip(self._runs, samples, strict=True):
            if failures.failed and not any(one.mode for one in sample):
                problem = f"No failure of {failures.name} could be sorted.{first_problem(sample)}"
                raise stopped or JudgelineError(problem)
        return samples, stopped

    async def _name_modes(self, run: Run) -> list[Mode]:
        await preflight([self._sorter], self._shown[0].case())  # Before the other calls are paid.
        lessons = list(zip(self._shown, await self._reasons(run), strict=True))
        (written,) = await run(_plan(writer(self._writer, lessons, self._seed), [_NO_CASE]))
        if not (error := written.error):
            return written_modes(written.votes[0].text)
        problem = f"{self._writer.name} was asked twice, and named no failure mode. {error.message}"
        if error.kind == "unparsed":
            problem += f" For a reply that is not in the cache, add --seed {self._seed + 1}."
        raise JudgelineError(f"{problem} You can also give another --writer, or your own --modes.")

    async def _reasons(self, run: Run) -> list[str]:
        """Why each of the writer's failures failed. It makes do without a few."""
        reasons = [one.reasons() for one in self._shown]
        if not (unexplained := self._unexplained()):
            return reasons
        results = await run(_plan(critic(self._critic), list(unexplained.values())))
        for at, result in zip(unexplained, results, strict=True):
            reasons[at] = result.votes[0].text if result.votes else ""
        if errors := [one.error.message for one in results if one.error]:
            missing = counted(len(errors), "failure")
            problem = f"The judge gave no reasons for {missing}. First: {errors[0]}"
            if len(errors) == len(self._shown):
                raise JudgelineError(problem)
            self._notice(problem)
        return reasons

    def _method(self, samples: Sequence[Sequence[Sorted]]) -> str:
        sizes = " and ".join(f"{len(sample):,}" for sample in samples)
        sorting = f"{self._sorter.judge} sorted a random sample of {sizes}"
        if self._given:
            return f"The modes were given. {sorting} failures, each into its main mode."
        return (
            f"{self._writer.name} named the modes from {len(self._shown)} failures. {sorting} "
            "others, each into its main mode."
        )

    def _too_few(self) -> Findings:
        samples = [[Sorted(one, NONE) for one in drawn] for drawn in self._to_sort]
        problem = "There is no failure to explain."
        if any(samples):
            problem = f"It takes {FEWEST} failures to name modes and count them, so read these."
        if self._options.save_modes:
            problem += f" {self._options.save_modes} was not written."
        return self._findings([], samples, f"{problem} {self._runs[-1].advice()}", [])

    def _findings(
        self,
        modes: Sequence[Mode],
        samples: Sequence[Sequence[Sorted]],
        method: str,
        failures: Sequence[str],
    ) -> Findings:
        sides = list(map(Side, self._runs, samples))
        found = findings_on(modes, sides) if any(samples) else []
        made = document.document(sides, found, method)
        opening = [sentence.text for sentence in document.opening(sides, found)]
        return Findings(
            "explain",
            [one.row for one in found],
            made,
            [*opening, method, *document.cautions(sides, found)],
            failures,
            write_page=functools.partial(document.write_page, sides, made),
        )


def _in_turn(sides: Sequence[Sequence[Failure]]) -> list[tuple[int, Failure]]:
    """Each failure after its side's number. A budget that runs out then leaves both a sample."""
    rounds = itertools.zip_longest(*sides)
    return [(side, one) for taken in rounds for side, one in enumerate(taken) if one is not None]
