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
    kind, value, label = answer.kind, answer.value, answer.label()
    distance = None
    if answer.score is not None and isinstance(label, int | float):
        distance = abs(answer.score - label)
    flags: tuple[str, ...] = ()
    if value is None and not ok:
        flags = ("failed",)
    elif value is not None and label is not None and not kind.matches(value, label):
        flags = ("wrong",)
    points, tags = (answer.line.points, answer.line.tags) if answer.line else (None, ())
    verdict = None if value is None else kind.in_words(value, answer.scale)
    truth = None if label is None else kind.in_words(label, answer.scale)
    return ShownAnswer(
        verdict, truth, flags, answer.criterion, answer.score, distance, points, tags
    )


def answers_of(judgment: Judgment) -> list[ShownAnswer]:
    """The answer on the whole case comes first. It is wrong if any of the others is."""
    whole, parts = _shown(judgment, judgment.ok), []
    wrong = "wrong" in whole.flags
    for part in judgment.parts():
        parts.append(shown := _shown(part, judgment.ok))
        wrong |= "wrong" in shown.flags
    if not judgment.ok:
        return [whole, *parts]
    flags = ["wrong"] if wrong else []
    if judgment.result.consistent is False:
        flags.append("inconsistent")
    return [replace(whole, flags=tuple(flags), best=judgment.best), *parts]
