"""Finds the failure modes, in two rounds.

A writer's prompt holds only so many failures, which would often miss a rare mode. So further ones
are sorted into the first modes, and the writer then sees those that fit none.
"""

from collections.abc import Callable, Sequence

from ...analysis.judgment import Judgment
from ...analysis.report.wording import counted
from ...engine.simulation import preflight
from ...records import Case, JudgelineError, Notice, Result, Scorer
from ...strategies.model import Model
from ..inquiry import Run
from ..plan import plan_of
from .failure import Failure
from .modes import MOST_WRITTEN, NONE, Mode, written_modes
from .writer import case_for_critic, critic, writer

SHOWN = 40  # The most failures that the writer sees at once.
SCREENED = 80  # The most that are sorted to find those which the first modes miss.

_NO_CASE = Case("", (), id="modes")
_TYPICAL_REASONS = "The output does not do what was asked. " * 4
TYPICAL_MODES = [Mode(f"Failure mode {n}", _TYPICAL_REASONS) for n in range(MOST_WRITTEN)]

Lessons = Sequence[tuple[Failure, str]]


class Naming:
    """`failures` are those to learn from. `models` are the judge's own, and the writer."""

    def __init__(
        self,
        failures: Sequence[Failure],
        sorter: Callable[[Sequence[Mode]], Scorer],
        models: tuple[Model, Model],
        seed: int,
        notice: Notice,
    ) -> None:
        self._shown, self._screened = failures[:SHOWN], failures[SHOWN:]
        self._sorter, self._seed, self._notice = sorter, seed, notice
        self._critic, self._writer = critic(models[0]), models[1]
        self.method = f"{self._writer.name} named the modes from {len(failures)} failures."

    def most_calls(self) -> list[tuple[Scorer, Case]]:
        """With typical reasons and modes, in place of those that only calls would give."""
        lessons = [(one, one.reasons() or _TYPICAL_REASONS) for one in self._shown]
        steps = [(self._critic, case) for case in self._unexplained().values()]
        steps.append((writer(self._writer, lessons, self._seed), _NO_CASE))
        if self._screened:
            sorter = self._sorter(TYPICAL_MODES)
            steps += [(sorter, one.case()) for one in self._screened]
            steps.append((writer(self._writer, lessons, self._seed, TYPICAL_MODES), _NO_CASE))
        return steps

    async def modes(self, run: Run) -> list[Mode]:
        await preflight([self._sorter(TYPICAL_MODES)], self._shown[0].case())  # Before any is paid.
        written = await self._written(run, await self._lessons(run))
        if error := written.error:
            problem = f"{self._writer.name} was asked twice, and named no failure mode."
            advice = f" For a reply that is not in the cache, add --seed {self._seed + 1}."
            raise JudgelineError(
                f"{problem} {error.message}{advice if error.kind == 'unparsed' else ''} You can "
                "also give another --writer, or your own --modes."
            )
        modes = written_modes(written.votes[0].text)
        if not (misfits := await self._misfits(run, modes)):
            return modes
        written = await self._written(run, misfits, modes)
        if written.error:
            self._notice(f"The writer could not look for rarer modes: {written.error.message}")
            return modes
        return written_modes(written.votes[0].text, modes)

    async def _written(self, run: Run, lessons: Lessons, known: Sequence[Mode] = ()) -> Result:
        scorer = writer(self._writer, lessons, self._seed, known)
        return (await run(plan_of(scorer, [_NO_CASE])))[0]

    def _unexplained(self) -> dict[int, Case]:
        """Those of the writer's failures whose results hold no reasons, by their places."""
        shown = enumerate(self._shown)
        return {at: case_for_critic(one) for at, one in shown if not one.reasons()}

    async def _lessons(self, run: Run) -> Lessons:
        """Each of the writer's failures, and why it failed. It makes do without a few reasons."""
        reasons, unexplained = [one.reasons() for one in self._shown], self._unexplained()
        results = await run(plan_of(self._critic, list(unexplained.values())))
        for at, result in zip(unexplained, results, strict=True):
            reasons[at] = result.votes[0].text if result.votes else ""
        if errors := [one.error.message for one in results if one.error]:
            missing = counted(len(errors), "failure")
            problem = f"The judge gave no reasons for {missing}. First: {errors[0]}"
            if len(errors) == len(self._shown):
                raise JudgelineError(problem)
            self._notice(problem)
        return list(zip(self._shown, reasons, strict=True))

    async def _misfits(self, run: Run, modes: Sequence[Mode]) -> Lessons:
        """Failures that fit none of the modes. What the judge said in sorting them is a reason."""
        results = await run(plan_of(self._sorter(modes), [one.case() for one in self._screened]))
        sorting = zip(self._screened, map(Judgment.of, results), strict=True)
        return [
            (failure, failure.reasons() or judgment.reasons())
            for failure, judgment in sorting
            if judgment.value == NONE.label
        ][:SHOWN]
