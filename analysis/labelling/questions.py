"""What a rater is asked about a case."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

from ..judgment import Answer, Judgment

LOOK_AHEAD = 1000


def with_questions(judgments: Iterable[Judgment]) -> Iterator[tuple[Judgment, Sequence[Answer]]]:
    """Each judgment, in order, with the answers that a rater is to give their own label on.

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
        yield judgment, asked.parts() or [asked]


def _says_nothing(judgment: Judgment) -> bool:
    return not (judgment.result.question or judgment.scale) and judgment.question.kind == "scale"


def _can_lend(judgment: Judgment) -> bool:
    """A rubric belongs to its own case."""
    return judgment.kind.shows == 1 and not judgment.result.criteria
