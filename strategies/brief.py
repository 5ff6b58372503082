"""What judges and layers pass to each other: a brief goes in, and a verdict comes out.

Verdicts are pooled here too, and the last one is written into the result.
"""

import functools
import math
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Self

from msgspec import Struct
from msgspec.structs import replace

from ..records import Ask, Case, CaseFailed, Problem, Result, Text, Vote
from .kinds.base import Kind, mean_of, problem_of
from .kinds.best import Best
from .kinds.scale import ANY_SCORE
from .model import Model
from .questions import Question

View = tuple[int, ...]
"""The outputs shown, numbered from 1, in the order shown."""


@functools.cache
def rotations(count: int) -> tuple[View, ...]:
    """Views in which each of `count` outputs takes each place once."""
    numbers = tuple(range(1, count + 1))
    return tuple(numbers[start:] + numbers[:start] for start in range(count))


BOTH_ORDERS = rotations(2)
NEEDS_RATE = (
    "A scale, a questionnaire or a rubric rates one output, and this case has more. To rate each "
    "and compare them, add the layer rate, as in -s default+rate."
)
RATES_EACH_VIEW = (
    "Under rate, a judge gives a Vote with a score for each of brief.views, which show one output "
    "each. Score brief.shown(view), or remove rate."
)

NoteText = Text | Callable[["Brief", View], Awaitable[Text]]


class Boilerplate(Struct, frozen=True, cache_hash=True):
    """The text of a fixed note that depends on no case, so that it need be written only once.

    `write` is given the number of outputs shown, and the fixed notes.
    """

    write: Callable[[int, Sequence["Note"]], str]

    async def __call__(self, brief: "Brief", view: View) -> str:
        return self.write(len(view), [note for note in brief.notes if note.fixed])


class Note(Struct, frozen=True, cache_hash=True):
    """A section of the prompt. A function is called only when the prompt is written.

    A `fixed` note is the same for every case, and goes in the system message. The others are
    fenced off as material. A `shared` one is the same for any outputs, and goes ahead of them,
    where a provider can cache it. The rest follow them. Notes are sorted by `rank` and `title`, so
    that the order of layers changes no call. A template places a note as {name}.
    """

    title: str
    text: NoteText
    fixed: bool = False
    rank: int = 50
    name: str = ""
    shared: bool = False


class Brief(Struct, frozen=True):
    """All that a judge is told. `model` is None unless the innermost judge is a language model.

    `form` is the question. `examples` are labelled cases, or None for none. Empty stands for the
    built-in ones. With `example_reference`, each shows its own reference as that note.
    """

    case: Case
    ask: Ask
    form: Question
    views: tuple[View, ...]
    model: Model | None = None
    notes: tuple[Note, ...] = ()
    examples: tuple[Case, ...] | None = None
    explain: bool = False
    sample: tuple[int, ...] = ()
    example_reference: Note | None = None

    @property
    def kind(self) -> Kind:
        """The kind of answer that votes on these views give.

        That is the question's own, except that a scale put to several outputs serves to compare.
        """
        kind, count = self.form.kind, len(self.views[0])
        if kind.shows == count:
            return kind
        return Best(count) if count > 1 else ANY_SCORE

    def edit(self, **changes: Any) -> Self:
        return replace(self, **changes)

    def with_note(self, note: Note) -> Self:
        """A note replaces an earlier one with the same title."""
        others = self.notes and [earlier for earlier in self.notes if earlier.title != note.title]
        return replace(self, notes=(*others, note))

    def shown(self, view: View) -> list[Text]:
        return [self.case.outputs[number - 1] for number in view]

    def narrowed(self, numbers: View) -> Self:
        """The brief of a case that has only these outputs, which are then numbered from 1.

        They are shown in every rotation or, if this brief has a single view, in its order.
        """
        whole, form, views = self.case, self.form, rotations(len(numbers))
        case = replace(
            whole,
            outputs=tuple(self.shown(numbers)),
            models=tuple(model for at, model in enumerate(whole.models, 1) if at in numbers),
            label=numbers.index(whole.label) + 1 if whole.label in numbers else None,
        )
        if len(self.views) == 1:
            views = (tuple(numbers.index(one) + 1 for one in self.views[0] if one in numbers),)
        if isinstance(form.kind, Best):
            form = replace(form, kind=replace(form.kind, count=len(numbers)))

        def as_written(text: NoteText) -> NoteText:
            """A note that was added before still speaks of the whole case, by its numbers."""
            if not callable(text) or isinstance(text, Boilerplate):
                return text
            return lambda told, view: text(
                told.edit(case=whole), tuple(numbers[place - 1] for place in view)
            )

        notes = tuple(replace(note, text=as_written(note.text)) for note in self.notes)
        return replace(self, case=case, form=form, views=views, notes=notes)


class Verdict(Struct, frozen=True):
    """One vote for each view, and the votes of earlier stages. The rest goes into the result.

    `confidence` is for a judge that knows more than its last votes show.
    """

    votes: tuple[Vote, ...]
    stages: tuple[tuple[Vote, ...], ...] = ()
    confidence: float | None = None
    strict: tuple[bool, ...] | None = None
    loose: tuple[bool, ...] | None = None
    suite: str | None = None


Judge = Callable[[Brief], Awaitable[Verdict]]
"""Raises `CaseFailed` if this case cannot be judged, and `StackError` if the brief is unfit."""

Layer = Callable[[Brief, Judge], Awaitable[Verdict]]


def stack(layers: Sequence[Layer], judge: Judge) -> Judge:
    """The first layer is outermost."""
    if not layers:
        return judge
    outer, inner = layers[0], stack(layers[1:], judge)
    return lambda brief: outer(brief, inner)


async def attempt(judge: Judge, brief: Brief) -> Verdict:
    """The judge's verdict. Its failure is a vote like any other, so that other votes are kept."""
    try:
        return await judge(brief)
    except CaseFailed as error:
        problem = Problem(error.kind, error.message)
        return Verdict(tuple(Vote(view, error=problem, failed=True) for view in brief.views))


async def judge_only(numbers: View, brief: Brief, judge: Judge) -> Verdict:
    """Judge some outputs, in rising order, as a case of their own. Votes keep their numbers."""

    def renumbered(votes: tuple[Vote, ...]) -> tuple[Vote, ...]:
        return tuple(
            replace(
                vote,
                order=tuple(numbers[place - 1] for place in vote.order),
                winner=numbers[vote.winner - 1] if isinstance(vote.winner, int) else vote.winner,
                members=renumbered(vote.members),
            )
            for vote in votes
        )

    verdict = await attempt(judge, brief.narrowed(numbers))
    return Verdict(
        renumbered(verdict.votes), tuple(map(renumbered, verdict.stages)), verdict.confidence
    )


def stages_of(verdicts: Sequence[Verdict]) -> tuple[tuple[Vote, ...], ...]:
    return tuple(stage for verdict in verdicts for stage in verdict.stages)


def by_view(verdicts: Sequence[Verdict]) -> dict[View, list[Vote]]:
    views: dict[View, list[Vote]] = {}
    for verdict in verdicts:
        for vote in verdict.votes:
            views.setdefault(vote.order, []).append(vote)
    return views


def pool(verdicts: Sequence[Verdict], kind: Kind) -> Verdict:
    """One vote for each view, with the verdicts' votes on that view as its members."""
    return Verdict(tuple(map(kind.pool, by_view(verdicts).values())), stages_of(verdicts))


def confidence_of(verdict: Verdict) -> float | None:
    """How sure sound votes are of their answer. Neither one plain vote nor a majority can tell."""
    if verdict.confidence is not None:
        return verdict.confidence
    votes = verdict.votes
    if votes[0].by_majority:
        return None
    winner = votes[0].winner
    if len(votes) == 1:
        return votes[0].confidence
    if winner is None:
        return mean_of([vote.confidence for vote in votes])
    confidences = []
    for vote in votes:
        if vote.winner != winner:
            return 0.5
        confidences.append(1.0 if vote.confidence is None else vote.confidence)
    return math.fsum(confidences) / len(votes)


def conclude(result: Result, verdict: Verdict, kind: Kind | None = None) -> Result:
    """Fill in the result. Recorded votes, which come with no `kind`, are winners or scores."""
    votes = result.votes = verdict.votes
    result.stages, result.strict, result.loose = verdict.stages, verdict.strict, verdict.loose
    if verdict.suite and not result.suite:
        result.suite = verdict.suite
    if unsound := problem_of(votes):
        result.status, result.error = "error" if unsound.failed else "unparsed", unsound.error
    else:
        result.confidence = confidence_of(verdict)
    (kind or (Best() if votes[0].winner else ANY_SCORE)).conclude(result, votes)
    return result
