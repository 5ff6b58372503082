"""Which cases a rater gets, and how each is shown."""

from typing import NamedTuple

from ...config.analysis import ReviewOptions
from ...records import Result, Text, Value
from ..judgment import Judgment
from ..texts import digest
from .codes import Picked, code_of, order_of
from .questions import Asked

SURE = 0.9

Rank = tuple[float, str, str]


class Blind(NamedTuple):
    """A case as its rater gets it: `outputs` are in the order to show."""

    rank: Rank
    key: str
    code: str
    judgment: Judgment
    outputs: list[Text]
    asked: Asked


def _doubt(result: Result, disputed: bool) -> float:
    """From 0, for no sign of doubt, to 1."""
    if result.status != "ok":
        return 1.0
    if disputed or result.consistent is False:
        return 0.5
    return 0.0 if result.confidence is None or result.confidence >= SURE else 1 - result.confidence


class Picker:
    """Keeps the cases that rank first by doubt, if asked, and then by a seeded lot.

    A case that was asked two questions is there twice, once for each.
    """

    def __init__(self, options: ReviewOptions) -> None:
        self._options = options
        self._held: dict[tuple[str, str], Blind] = {}
        self._cutoff = (1.0, "", "")
        self._answers: dict[int, Value] = {}

    def add(self, judgment: Judgment, key: str, asked: Asked) -> None:
        """`key` is the judgment's own."""
        doubt, subject = 0.0, (key, asked.key)
        if self._options.doubtful:
            if judgment.result.proxy:  # There is no verdict to doubt.
                return
            answer = judgment.kind.nearest(judgment.value)
            disputed = self._answers.setdefault(hash(subject), answer) != answer
            doubt = _doubt(judgment.result, disputed)
            if not doubt:
                return
        rank = (-doubt, digest(self._options.seed, "lot", key), subject[1])
        to_beat = self._held[subject].rank if subject in self._held else self._cutoff
        if rank >= to_beat or not judgment.outputs:
            return
        self._held[subject] = self._blind(rank, key, judgment, asked)
        if len(self._held) > 2 * self._options.sample:
            best = self.picked()
            self._held = {(one.key, one.asked.key): one for one in best}
            self._cutoff = best[-1].rank

    def picked(self) -> list[Blind]:
        """In order of rank, so that the first few of a random sample are one too."""
        return sorted(self._held.values())[: self._options.sample]

    def _blind(self, rank: Rank, key: str, judgment: Judgment, asked: Asked) -> Blind:
        picked = Picked.AS_DOUBTFUL if self._options.doubtful else Picked.AT_RANDOM
        flipped = int(digest(self._options.seed, "order", key), 16) % 2 == 1
        outputs = judgment.outputs
        shown = [outputs[number - 1] for number in order_of(key, len(outputs), flipped, picked)]
        return Blind(rank, key, code_of(key, flipped, picked, asked.key), judgment, shown, asked)
