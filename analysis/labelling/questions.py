"""What a rater is asked about a case."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ...records import question_keys
from ..judgment import Answer, Judgment

LOOK_AHEAD = 1000


class Asked(NamedTuple):
    """`source` is the judgment that tells the question, and `answers` those of its answers on
    which a rater gives their own label. A label fits if it was given under one of the `keys`.
    """

    source: Judgment
    answers: Sequence[Answer]
    keys: tuple[str, ...]

    @classmethod
    def of(cls, judgment: Judgment) -> "Asked":
        result = judgment.result
        keys = question_keys(result.question, result.setup) or question_keys(judgment.question, "")
        return cls(judgment, judgment.parts() or [judgment], keys)

    @property
    def key(self) -> str:
        """The key under which new labels are given."""
        return self.keys[0]


def with_questions(judgments: Iterable[Judgment]) -> Iterator[tuple[Judgment, Asked]]:
    """Each judgment, in order, with what a rater is asked about its case.

    A failed result of an earlier release may not show what was asked, and then takes the questions
    of a scored one nearby. So failures at the start wait for the first that was scored.
    """
    judgments, start = iter(judgments), []
    for judgment in itertools.islice(judgments, LOOK_AHEAD):
        start.append(judgment)
        if judgment.ok:
            break
    scored = start[-1] if start else None
    for judgment in itertools.chain(start, judgments):
        asked = judgment
        if judgment.ok:
            scored = judgment
        elif scored and _says_nothing(judgment) and _can_lend(scored):
            asked = scored
        yield judgment, Asked.of(asked)


def _says_nothing(judgment: Judgment) -> bool:
    return not (judgment.result.question or judgment.scale) and judgment.question.kind == "scale"


def _can_lend(judgment: Judgment) -> bool:
    """A rubric belongs to its own case."""
    return judgment.kind.shows == 1 and not judgment.result.criteria
