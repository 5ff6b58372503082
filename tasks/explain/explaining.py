"""The inquiry: draws the failures, has their modes named, and has a fresh sample sorted."""

import functools
import itertools
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from ...analysis.judgment import Judgment
from ...analysis.report.document.findings import Findings
from ...common.files import paths_in, write_file
from ...config.explaining import ExplainOptions
from ...config.judging import JudgeOptions
from ...config.settings import Settings
from ...records import JudgelineError, Notice, Result, RunStopped, UsageError, Value
from ...strategies.model import model_of
from ...strategies.names import parse_judge
from ..conditions import parse_conditions
from ..inquiry import Run
from ..plan import Plan, mixed_plan, plan_of
from ..results import Results, with_results
from . import document
from .failure import Failure
from .figures import Side, Sorted, findings_on, first_problem
from .modes import NONE, Mode, given_modes, modes_file
from .naming import SCREENED, SHOWN, TYPICAL_MODES, Naming
from .reading import FEWEST, Failures, check_same_rivals
from .sorter import sorter, sorting_options


class Explaining:
    """The writer and the judge get disjoint random samples, so no mode is counted on the cases
    that it was made to fit. `inputs` are one set of results, or two to compare.
    """

    def __init__(self, settings: Settings, inputs: Sequence[Results], notice: Notice) -> None:
        self._settings, self._notice = settings, notice
        self._options = options = settings.of(ExplainOptions)
        self._seed = settings.of(JudgeOptions).seed
        if options.modes is not None and "writer" in settings.given:
            raise UsageError("--modes gives the modes, so no --writer is asked. Leave one out.")
        self._given = given_modes(options.modes) if options.modes is not None else []
        self._conditions = parse_conditions(options.failure, "--failure") if options.failure else []
        files = [", ".join(paths_in(one)) for one in inputs]
        if files == ["-", "-"]:
            raise UsageError("Only one of the two can come from standard input.")
        self._runs = with_results(functools.partial(self._read, files), notice, *inputs)
        self._naming: Naming | None = None
        self._to_sort = [run.sample.drawn() for run in self._runs]
        self._has_work = sum(map(len, self._to_sort)) >= (1 if self._given else FEWEST)
        if self._has_work:
            firsts = [drawn[0].judgment.result for drawn in self._to_sort if drawn]
            self._judging = sorting_options(settings, firsts)
            self._sorter = sorter(settings, self._judging, self._given or TYPICAL_MODES)
            taken = self._take_for_naming()
            if self._given:  # These come last, so that saved modes get the sample that they had.
                for side, failure in taken:
                    self._to_sort[side].append(failure)
            else:
                self._naming = self._new_naming([failure for _, failure in taken])
        self._to_sort = [drawn[: options.sample] for drawn in self._to_sort]

    def _read(self, files: Sequence[str], *inputs: Iterable[Result]) -> list[Failures]:
        """Two picks in one input make two sides, which are read in the same pass."""
        count = max(len(inputs), len(self._options.pick))
        picks = [*self._options.pick, *self._options.pick] or ["", ""]
        unnamed = ["the results"] if len(inputs) == 1 else ["the first run", "the second run"]
        names = [file or name for file, name in zip(files, unnamed, strict=True)] * 2
        size = SHOWN + SCREENED + self._options.sample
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
            run.finish()
        if len(runs) == 2:
            check_same_rivals(*runs)
        return runs

    def _take_for_naming(self) -> list[tuple[int, Failure]]:
        """Up to half of each side's failures, which are then not among those to sort."""
        sides = zip(self._to_sort, self._runs, strict=True)
        halves = [drawn[:-1][: run.failed.total() // 2] for drawn, run in sides]
        turns = _in_turn(halves)[: SHOWN + min(SCREENED, self._options.sample)]
        for side, _ in turns:
            del self._to_sort[side][0]
        return turns

    def _new_naming(self, failures: Sequence[Failure]) -> Naming:
        critic = author = model_of(self._sorter.models[-1], self._judging)
        if name := self._options.writer:
            if parse_judge(name).models != [name]:
                raise UsageError(f"--writer takes one model, as PROVIDER/MODEL, not {name!r}.")
            author = model_of(name, JudgeOptions(model_params=self._judging.model_params))
        into = functools.partial(sorter, self._settings, self._judging)
        return Naming(failures, into, (critic, author), self._seed, self._notice)

    def most_calls(self) -> Plan:
        """Without --modes, the sorting is that into as many modes as a writer may name."""
        steps = self._naming.most_calls() if self._naming else []
        if self._has_work:
            steps += [(self._sorter, one.case()) for _, one in _in_turn(self._to_sort)]
        return mixed_plan(steps)

    async def over(self, run: Run) -> Findings:
        if not self._has_work:
            return self._too_few()
        modes = await self._naming.modes(run) if self._naming else self._given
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
            results = await run(plan_of(sorter(self._settings, self._judging, modes), cases))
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

    def _method(self, samples: Sequence[Sequence[Sorted]]) -> str:
        sizes = " and ".join(f"{len(sample):,}" for sample in samples)
        sorting = f"{self._sorter.judge} sorted a random sample of {sizes}"
        if self._naming:
            return f"{self._naming.method} {sorting} others, each into its main mode."
        return f"The modes were given. {sorting} failures, each into its main mode."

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
