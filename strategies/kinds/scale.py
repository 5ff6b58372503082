"""A score between two ends."""

import math
import re
from collections.abc import Sequence
from typing import Any, Self

from msgspec.structs import replace

from ...records import Reply, StoredQuestion, Text, Vote
from ..parsing.answers import numbers
from ..parsing.logprobs import alternatives, are_whole
from ..parsing.reader import Found, Unreadable
from .base import NO_ANSWER, PLAIN_ANSWER, Ends, Kind, arbitrary_share, by_median, unless_in_doubt
from .categories import PassFail

_RANGE = re.compile(r"(-?\d+(?:\.\d+)?) ?(?:-|–|to|\.\.) ?(-?\d+(?:\.\d+)?)")
MOST_OPTIONS = 11


class Scale(Kind, frozen=True):
    """How good one output is. `anchors` say what some of the scores mean."""

    low: float = 1
    high: float = 10
    anchors: tuple[tuple[float, str], ...] = ()

    name = "scale"

    @classmethod
    def from_scale(cls, text: str) -> Self | None:
        """LOW-HIGH, which each subclass leaves to this class."""
        ends = _RANGE.fullmatch(text) if cls is Scale else None
        if not ends or float(ends[1]) >= float(ends[2]):
            return None
        return cls(float(ends[1]), float(ends[2]))

    @classmethod
    def restored(cls, stored: StoredQuestion, outputs: int) -> Kind:
        """Raters pass or fail an output on a scale from 0 to 1, or give a number between."""
        if cls is Scale and stored.scale == (0, 1):
            return PassFail()
        return cls(*stored.scale or (-math.inf, math.inf))

    @property
    def ends(self) -> Ends | None:
        return (self.low, self.high) if math.isfinite(self.high) else None

    def question(self, by_rubric: bool) -> str:
        if self.direct and not by_rubric:
            return "How good a response is the output?"
        aim = "meet the rubric" if by_rubric else "carry out the instruction"
        return f"How well does the output {aim}?"

    def legend(self) -> str:
        return "\n".join(f"- {score:g}: {meaning}" for score, meaning in self.anchors)

    def request(self, explain: bool) -> str:
        scale = f"Use a scale from {self.low:g} (lowest) to {self.high:g} (highest)."
        if explain:
            return (
                f"{scale} First explain your assessment in a few sentences. Then end with a line "
                'of the form "Score: N".'
            )
        if self.direct:
            return f"{scale} Reply with only the number, and give no explanation."
        return f"{scale} Reply with the number and nothing else."

    def answer(self, value: Any, explained: bool = False) -> str:
        return f"Score: {value:g}" if explained else f"{value:g}"

    def allows(self, label: Any) -> bool:
        return isinstance(label, int | float) and self.low <= label <= self.high

    def regex(self) -> str | None:
        whole = self.low == int(self.low) and self.high == int(self.high)
        if not whole or not 1 < self.high - self.low <= 100:
            return None
        return "|".join(map(str, range(int(self.low), int(self.high) + 1)))

    def field(self) -> tuple[str, dict[str, Any], str]:
        meaning = f"a number from {self.low:g} (lowest) to {self.high:g} (highest)"
        return "score", {"type": "number"}, meaning

    def _find(self, text: str, shown: Sequence[Text] = ()) -> Found[float]:
        score = numbers(self.low, self.high).read(text, shown, self.pattern)
        if not self.low <= score.value <= self.high:
            raise Unreadable(f"{score.value:g} is off the scale {self.low:g}-{self.high:g}")
        return score

    def read(self, vote: Vote, reply: Reply, shown: Sequence[Text], weighted: bool) -> Vote:
        answer = self._find(vote.text, shown)
        cut_in_it = reply.finish == "length" and answer.label[1] == len(vote.text)
        if cut_in_it and 0 < answer.value * 10 <= self.high:
            raise Unreadable("the number may go on")
        vote = replace(vote, score=answer.value)
        return unless_in_doubt(
            self._weighed(vote, answer, reply) if weighted else vote, answer, reply
        )

    def _weighed(self, vote: Vote, answer: Found[float], reply: Reply) -> Vote:
        shares = alternatives(reply, vote.text, answer, lambda text: self._find(text).value)
        # Where digits are single tokens, a "1" that was not chosen may be the start of 10.
        split = self.high >= 10 and max(shares, default=0) < 10 and answer.value != 1
        if not shares or (split and shares.get(1, 0) > 0.01):
            return replace(vote, note=PLAIN_ANSWER)
        vote = replace(vote, confidence=shares[answer.value])
        if not are_whole(shares):
            return replace(vote, note=PLAIN_ANSWER)
        total = sum(score * share for score, share in shares.items())
        return replace(vote, score=total / sum(shares.values()))

    def verdict_regex(self, opening: bool) -> str | None:
        return numbers(self.low, self.high).grammar.verdict_regex(opening)

    def stand_in(self, vote: Vote, consistent: bool) -> Vote:
        share = 1 if consistent else arbitrary_share(vote)
        return replace(vote, score=self.low + (self.high - self.low) * share)

    def check(self, vote: Vote) -> Vote:
        if vote.winner is not None or vote.choice is not None:
            raise ValueError("One output gets a score, and no winner or choice")
        if vote.score is None:
            return replace(vote, error=NO_ANSWER)
        # A mean of scores may pass an end by a rounding error.
        if not self.low - 1e-9 <= vote.score <= self.high + 1e-9:
            raise ValueError(f"{vote.score:g} is off the scale {self.low:g}-{self.high:g}")
        return vote

    def decided(self, vote: Vote, sound: Sequence[Vote], unknown: int) -> Vote | None:
        return by_median(vote, sound, unknown)

    def options(self) -> tuple[str, ...]:
        """The scores of a scale that is short enough to have a button for each."""
        low, high = self.ends or (0, 0)
        if low % 1 or high % 1 or not 1 < high - low < MOST_OPTIONS:
            return ()
        return tuple(str(score) for score in range(int(low), int(high) + 1))


ANY_SCORE = Scale(-math.inf, math.inf)
"""What a judge that is no language model gives, where the user has named no scale."""
