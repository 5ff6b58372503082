"""One pass over a run's results, which counts the failures and keeps a sample of them."""

import zlib
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from ...analysis.judgment import Judgment
from ...analysis.report.coverage import Coverage
from ...analysis.report.names import is_picked
from ...analysis.report.wording import counted, listed
from ...analysis.served import Served
from ...common.sampling import Reservoir
from ...records import UsageError
from ..conditions import Condition
from .failure import Failure
from .rules import authors, usual_ruling

T = TypeVar("T")
BUCKETS = 4096  # Instructions share so many clusters, so that their counts take no more memory.
FEWEST = 6  # Fewer failures than this are too few to name modes and count them.
MOST_NAMED = 20
SUGGESTED_SHARE = 0.1  # A threshold that is suggested takes in at least this share of the cases.


class Subject(NamedTuple):
    """Whose outputs are explained, under which judge."""

    judge: str
    strategy: str
    setup: str
    model: str


class Failures:
    """The failures of the one subject in `file` that is called `pick`.

    `cases` and `failed` count by cluster. A case is `unjudged` if it has no verdict of the
    judge's, or one that does not settle the conditions. A proxy `settled` some of those, and
    others are `missing`, as the run never reached them. `rivals` wrote the cases' other outputs,
    and the `pooled` models its own.
    """

    def __init__(
        self, file: str, pick: str, conditions: Sequence[Condition], size: int, seed: int
    ) -> None:
        self.file, self.pick, self._conditions = file, pick, conditions
        self.sample: Reservoir[Failure] = Reservoir(size, seed)
        self.cases: Counter[int] = Counter()
        self.failed: Counter[int] = Counter()
        self.unjudged = self.settled = self.missing = self.instructions = 0
        self.rivals: set[str] = set()
        self.pooled: set[str] = set()
        self.coverage = Coverage()
        self.rules: dict[str, None] = {}
        self.served = Served()
        self._subjects: dict[Subject, None] = {}
        self._others: dict[Subject, None] = {}
        self._scores: Counter[float] = Counter()
        self._categories: Counter[str] = Counter()

    @property
    def key(self) -> Subject:
        return next(iter(self._subjects))

    @property
    def name(self) -> str:
        return f"{self.file} ({self.pick})" if self.pick else self.file

    def add(self, judgment: Judgment) -> None:
        result = judgment.result
        self.coverage.add(result)
        if (place := self._place(judgment)) is None:
            return
        cluster = zlib.crc32((result.cluster or f"{result.id}").encode())
        self.instructions += cluster  # Equal sums tell that two files have the same instructions.
        failed = self._has_failed(judgment, place) if judgment.ok else None
        if failed is None:
            self.unjudged += 1
            self.settled += result.proxy
            return
        self.cases[cluster % BUCKETS] += 1
        self.served.add_pairs(judgment.served())
        self.rivals.update(name for name in authors(judgment) if name != judgment.models[place])
        if failed:
            self.failed[cluster % BUCKETS] += 1
            if judgment.kind.shows == 2 and judgment.best == (place + 1,):
                place = 1 - place  # The user's condition asks about the other side's losses.
            self.sample.add(Failure(judgment, place), (judgment.key(), result.index))

    def _place(self, judgment: Judgment) -> int | None:
        """The place of the subject's output, or None if the result is about another subject."""
        result, models, pick = judgment.result, judgment.models or ("",), self.pick
        subjects = [Subject(result.judge, result.strategy, result.setup, one) for one in models]
        places = [at for at, one in enumerate(subjects) if not pick or is_picked(pick, one)]
        places = [at for at in places if models[at] == pick] or places  # It may judge too.
        if len(models) == 2:
            places = places[-1:]  # The last is the candidate.
        if judgment.ok:
            for at in places:
                _note(self._subjects, self._pooled(subjects[at], judgment))
            for one in subjects:
                _note(self._others, one)
        if not places:
            return None
        if not judgment.ok or judgment.kind.shows <= 2:
            return places[0] if authors(judgment) else max(judgment.kind.shows - 1, 0)
        scores = [score or 0 for score in judgment.output_scores]
        if authors(judgment):  # A model with several outputs has lost only if its best one did.
            return max(places, key=lambda at: (at + 1 in judgment.best, scores[at]))
        return scores.index(min(scores))

    def _pooled(self, subject: Subject, judgment: Judgment) -> Subject:
        """Outputs that were judged alone count together whoever wrote them, unless it is picked."""
        anyone = subject._replace(model="")
        if (
            judgment.kind.shows > 1
            or self.pick == subject.model
            or not is_picked(self.pick, anyone)
        ):
            return subject
        self.pooled.add(subject.model)
        return anyone

    def _has_failed(self, judgment: Judgment, place: int) -> bool | None:
        if judgment.kind.categories:
            self._categories[str(judgment.value)] += 1
        elif judgment.score is not None:
            self._scores[float(f"{judgment.score:.3g}")] += 1
        if self._conditions:
            met = [condition.holds(judgment) for condition in self._conditions]
            return False if False in met else None if None in met else True
        if not (ruling := usual_ruling(judgment, place)):
            return None
        _note(self.rules, ruling.rule)
        return ruling.failed

    def finish(self) -> None:
        """Once all results are in, check them and count the cases that they lack."""
        self._check()
        absent = self.coverage.absent(self.key.judge, self.key.strategy, self.key.setup)
        self.missing = round((self.cases.total() + self.unjudged) * absent / (1 - absent))
        self.unjudged += self.missing

    def _check(self) -> None:
        """Refuse results in which failures cannot be told."""
        if not self._others:
            raise UsageError(
                f"No result in {self.file} has a verdict of the judge's, so there is no failure "
                "to explain. `judgeline report` says what went wrong."
            )
        if len(self._subjects) != 1:
            problem = "There are several judges, strategies or models"
            if not self._subjects:
                problem = f"No judge, strategy or model is called {self.pick!r}"
            choices = _choices(list(self._subjects or self._others))
            raise UsageError(f"{problem} in {self.file}. Use --pick with one of: {choices}.")
        if self._conditions:
            self.rules = {f"a case with {' and '.join(c.text for c in self._conditions)}": None}
        if not self.cases:
            problem = (
                f"No result in {self.file} tells whether it is {next(iter(self.rules))}."
                if self._conditions
                else f"Nothing in {self.file} says which of the judge's answers are failures."
            )
            raise UsageError(f"{problem} {self.advice()}")
        for failure in self.sample.drawn()[:1]:
            failure.case()  # It refuses results that hold no texts.

    def advice(self) -> str:
        """What the judge answered, and a condition that would find failures among that."""
        if categories := self._categories.most_common():
            seen = listed([f"{name} ({count:,})" for name, count in categories], MOST_NAMED)
            example = f"choice={categories[-1][0]}"
            return f"The judge chose {seen}. Name the failures, as in --failure {example!r}."
        if not (scores := sorted(self._scores)):
            return "--failure takes the conditions of `filter --keep`, such as 'winner=1'."
        if len(scores) == 1:
            return f"Every score is {scores[0]:g}."
        seen, failed = f"The scores run from {scores[0]:g} to {scores[-1]:g}.", self.failed.total()
        taken, wanted = 0, max(SUGGESTED_SHARE * self._scores.total(), FEWEST)
        for score in scores[:-1]:
            taken += self._scores[score]
            if taken >= wanted:
                break
        if taken <= failed:
            return seen
        return (
            f"{seen} To explain the lowest, add --failure 'score<={score:g}', which takes about "
            f"{counted(taken, 'case')}."
        )


def check_same_rivals(first: Failures, second: Failures) -> None:
    """Losses to one model say nothing of losses to another. Two picks may have met each other."""
    picked = {first.key.model, second.key.model} if first.pick != second.pick else set()
    if first.rivals and second.rivals and first.rivals - picked != second.rivals - picked:
        met = (
            f"in {side.file}, {side.key.model} met {listed(sorted(side.rivals), MOST_NAMED)}"
            for side in (first, second)
        )
        raise UsageError(
            f"The two sides' losses cannot be compared: {', and '.join(met)}. If the models "
            "changed sides, name each side's with --pick. Otherwise judge both against one "
            "baseline, or explain each by itself."
        )


def _note(found: dict[T, None], one: T) -> None:
    if len(found) < MOST_NAMED:
        found[one] = None


def _choices(subjects: Sequence[Subject]) -> str:
    """Each by the fields in which they differ. A model that is also the judge needs both named."""
    shown = [len(set(values)) > 1 for values in zip(*subjects, strict=True)]
    shown[2] = len({one._replace(setup="") for one in subjects}) < len(subjects)
    shown[0] |= any(one.model == one.judge for one in subjects) or not any(shown)
    names = ([field for field, on in zip(one, shown, strict=True) if on] for one in subjects)
    return ", ".join(dict.fromkeys(repr(" ".join(name).strip()) for name in names))
