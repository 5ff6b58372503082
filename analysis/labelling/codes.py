"""The code in a sheet's `case` column, such as case-73da05fb4008436e-5f0c1e22.

Its first part is a digest of the case, of the order shown and of how the case was picked. The
second is the key of the question, which sheets of earlier releases lack. A row on one criterion of
a rubric adds a third. The code tells the rater nothing, and it is all that reading back needs:
there is no key file to lose.
"""

from collections.abc import Iterator
from enum import Enum
from typing import NamedTuple

from ..texts import digest


class Picked(Enum):
    """How a case came before its rater, from the best evidence to the worst."""

    AT_RANDOM = True
    AS_DOUBTFUL = False
    WITH_VERDICT = "seen"


_WAYS = [(flipped, picked, picked.value) for picked in Picked for flipped in (False, True)]


class Code(NamedTuple):
    case: str
    question: str
    suffix: str

    @classmethod
    def read(cls, cell: str) -> "Code":
        code, dot, criterion = cell.lower().partition(".")
        case, _, question = code.removeprefix("case-").partition("-")
        return cls(case, question, dot + criterion)


def case_digest(key: str, flipped: bool, picked: Picked) -> str:
    return digest(key, flipped, picked.value)


def case_digests(key: str) -> Iterator[tuple[str, bool, Picked]]:
    """Every `case_digest` that a case can have, each with its `flipped` and `picked`."""
    for flipped, picked, value in _WAYS:
        yield digest(key, flipped, value), flipped, picked


def code_of(key: str, flipped: bool, picked: Picked, question: str) -> str:
    """It starts with a word, since Excel would take 12e34 for a number."""
    return f"case-{case_digest(key, flipped, picked)}-{question}"


def suffix_of(criterion: str) -> str:
    """Follows the code in a row that asks about one criterion of a rubric."""
    return f".{digest(criterion)[:8]}"


def order_of(key: str, outputs: int, flipped: bool, picked: Picked) -> list[int]:
    """The numbers of the outputs, from 1, in the order that the rater sees them."""
    order = list(range(1, outputs + 1))
    if outputs > 2 and picked is not Picked.WITH_VERDICT:
        order.sort(key=lambda number: digest(key, number))
    return order[::-1] if flipped else order
