"""What the judge answered on a case and on each of its criteria, as the page's script gets it."""

from msgspec import Struct
from msgspec.structs import replace

from ..judgment import Answer, Judgment


class ShownAnswer(Struct, frozen=True, omit_defaults=True, gc=False):
    """`verdict` and `label` are in words, and equal where the two agree.

    `flags` holds those of wrong, inconsistent and failed that apply. `error` is the score's
    distance from a label that is a number. `best` has the numbers of the winning outputs.
    """

    verdict: str | None
    label: str | None
    flags: tuple[str, ...]
    criterion: str | None = None
    score: float | None = None
    error: float | None = None
    points: float | None = None
    tags: tuple[str, ...] = ()
    best: tuple[int, ...] = ()


def _shown(answer: Answer, ok: bool) -> ShownAnswer:
    flags: tuple[str, ...] = ()
    if answer.value is None and not ok:
        flags = ("failed",)
    elif answer.contradicts_label():
        flags = ("wrong",)
    verdict, label = answer.in_words(answer.value), answer.in_words(answer.label())
    shown = ShownAnswer(verdict, label, flags, answer.criterion, answer.score, answer.distance())
    line = answer.line
    return replace(shown, points=line.points, tags=line.tags) if line else shown


def answers_of(judgment: Judgment) -> list[ShownAnswer]:
    """The answer on the whole case comes first. It is wrong if any of the others is."""
    whole, *parts = (_shown(one, judgment.ok) for one in (judgment, *judgment.parts()))
    if not judgment.ok:
        return [whole, *parts]
    flags = []
    if any("wrong" in one.flags for one in (whole, *parts)):
        flags.append("wrong")
    if judgment.result.consistent is False:
        flags.append("inconsistent")
    return [replace(whole, flags=tuple(flags), best=judgment.best), *parts]
