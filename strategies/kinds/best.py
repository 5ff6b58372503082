"""The best of the outputs shown. A pair is the best of two."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import fmean, multimode
from typing import Any, Literal, Self

from msgspec.structs import replace

from ...common.scores import compare_scores, with_exact_ties
from ...records import WINS, Reply, Result, StoredQuestion, Text, Value, Vote
from ..parsing.answers import LETTERS, STRONG, Pick, labels
from ..parsing.labels import letter, output_in
from ..parsing.logprobs import alternatives, are_whole
from ..parsing.reader import Found
from .base import (
    NO_ANSWER,
    PLAIN_ANSWER,
    Ends,
    Kind,
    any_of,
    either,
    lead_of,
    one_of,
    unless_in_doubt,
)

MatchWinner = int | Literal["tie"]
"""The number of an output of the case, or a tie."""

_MARKERS = {
    "ties": ("[[A]]", "[[B]]", "[[C]]"),
    "five": ("[[A>>B]]", "[[A>B]]", "[[A=B]]", "[[B>A]]", "[[B>>A]]"),
}
_PLAIN_MARKERS = {"ties": _MARKERS["ties"], "five": ("[[A>B]]", "[[B>A]]", "[[A=B]]")}
_MEANINGS = {
    None: "You must choose one, even if they are close.",
    "ties": "[[A]] means that Output (a) is better, [[B]] that Output (b) is, and [[C]] a tie.",
    "five": (
        "A is Output (a) and B is Output (b). >> means much better, > slightly better, and = "
        "about equal."
    ),
}


class Best(Kind, frozen=True):
    """Which of `count` outputs is best. `choices` says what else a judge may say of a pair.

    `rated_on` is the scale on which the layer `rate` has them scored instead.
    """

    count: int = 2
    choices: Literal["two", "ties", "five"] = "two"
    rated_on: Ends = (0, 9)

    name = "best"

    @property
    def ordered(self) -> bool:
        return self.count == 2

    @property
    def reported_as(self) -> str:
        return "pairs" if self.count == 2 else "best_of_n"

    @property
    def shows(self) -> int:
        return self.count

    @property
    def _markers(self) -> str | None:
        """The set of markers that the judge answers with, if not with an output's label."""
        return self.choices if self.count == 2 and self.choices != "two" else None

    @property
    def _best(self) -> str:
        return "better" if self.count == 2 else "best"

    def _answers(self, explained: bool = False) -> Sequence[str]:
        if self._markers:
            return _MARKERS[self._markers]
        return [self.answer(place, explained) for place in range(1, self.count + 1)]

    def _codes(self) -> list[str]:
        if self._markers == "five":
            return [marker.strip("[]") for marker in _MARKERS["five"]]
        letters = list(LETTERS[: self.count].upper())
        return [*letters, "tie"] if self._markers else letters

    def task(self, by_rubric: bool) -> str:
        aim = "meets the rubric" if by_rubric else "carries out the instruction"
        return (
            f"You judge {'two' if self.count == 2 else self.count} outputs that were written for "
            f"the same instruction. Decide which one {aim} {self._best}."
        )

    def question(self, by_rubric: bool) -> str:
        return f"Which output is {self._best}{' by the rubric' if by_rubric else ''}?"

    def request(self, explain: bool) -> str:
        answers, meaning = either(self._answers(explain)), _MEANINGS[self._markers]
        if self.direct and not explain:
            return f"{meaning} Reply with only {answers}, and give no explanation."
        if not explain:
            return f"Reply with {answers} and nothing else. {meaning}"
        return (
            "First explain in a few sentences how well each output does, without announcing a "
            f"winner. Then end with exactly {answers} {meaning}"
        )

    def answer(self, value: Any, explained: bool = False) -> str:
        if self._markers:
            return _PLAIN_MARKERS[self._markers][2 if value == "tie" else value - 1]
        label = f"Output ({LETTERS[value - 1]})"
        return f"Therefore, {label} is {self._best}." if explained else label

    def allows(self, label: Any) -> bool:
        return label in range(1, self.count + 1) or (label == "tie" and bool(self._markers))

    def regex(self) -> str:
        return any_of(self._answers())

    def field(self) -> tuple[str, dict[str, Any], str]:
        rest = " and B is Output (b)" if self.count == 2 else ", B is Output (b), and so on"
        meaning = f"{either(self._codes())}, where A is Output (a){rest}"
        return "winner", {"type": "string", "enum": self._codes()}, meaning

    def code(self, value: Any) -> str:
        return self._codes()[self._answers().index(self.answer(value))]

    def _pick(self, text: str) -> Pick:
        return labels(self.count).read(text, (), self.pattern).value

    def read(self, vote: Vote, reply: Reply, shown: Sequence[Text], weighted: bool) -> Vote:
        answer = labels(self.count).read(vote.text, shown, self.pattern)
        vote = replace(vote, winner=_meant(answer.value, vote), weight=answer.value.weight)
        return unless_in_doubt(
            self._weighed(vote, answer, reply) if weighted else vote, answer, reply
        )

    def _weighed(self, vote: Vote, answer: Found[Pick], reply: Reply) -> Vote:
        options = () if self._markers else [Pick(label) for label in LETTERS[: self.count]]
        picks = alternatives(reply, vote.text, answer, self._pick, options)
        if not picks:
            return replace(vote, note=PLAIN_ANSWER)
        shares: dict[MatchWinner, float] = dict.fromkeys((*vote.order, "tie"), 0.0)
        for pick, share in picks.items():
            shares[_meant(pick, vote)] += share
        vote = replace(vote, confidence=shares[_meant(answer.value, vote)])
        if not are_whole(picks):
            return replace(vote, note=PLAIN_ANSWER)
        preference = shares[2] + shares["tie"] / 2 if self.count == 2 else None
        return replace(vote, preference=preference)

    def verdict_regex(self, opening: bool) -> str | None:
        return labels(self.count).grammar.verdict_regex(opening)

    def stand_in(self, vote: Vote, consistent: bool) -> Vote:
        return replace(vote, winner=1 if consistent else vote.order[0])

    def check(self, vote: Vote) -> Vote:
        if vote.output_scores and self.count > 2:
            if len(vote.output_scores) != self.count:
                raise ValueError(f"Give one score for each of the {self.count} outputs")
            return vote
        if vote.winner is None and vote.score is None and vote.choice is None:
            return replace(vote, error=NO_ANSWER)
        if vote.winner not in (*range(1, self.count + 1), "tie"):
            raise ValueError(f'The winner is from 1 to {self.count}, or "tie", not {vote.winner}')
        return vote

    def pooled(self, vote: Vote, sound: Sequence[Vote]) -> Vote:
        """The most votes win. Between the two of a pair, an even split goes by preference."""
        if any(member.output_scores for member in sound):
            return ranked(vote, self._scores(sound))
        preference = _preference(sound) if self.count == 2 else None
        (leader, most), *others = _tally(sound).most_common()
        winner = leader or "tie"
        if others and others[0][1] == most:
            lean = 0 if preference is None else compare_scores(preference, 0.5)
            winner = "tie" if not lean else 2 if lean > 0 else 1
        agreed = [member for member in sound if member.winner == winner]
        support = sum(self._support(member, winner) for member in sound) / len(vote.members)
        return replace(
            vote,
            text=agreed[0].text if agreed else "",
            winner=winner,
            preference=preference,
            confidence=support if agreed else 0.5,
        )

    def decided(self, vote: Vote, sound: Sequence[Vote], unknown: int) -> Vote | None:
        """Scores for each output are averaged, and so is a tie among many, which takes them all."""
        if unknown:
            allowed = STRONG if self._markers == "five" else 1
            heaviest, tally = max(allowed, *(member.weight for member in sound)), _tally(sound)
            averaged = any(one.output_scores for one in sound) or (self.count > 2 and tally["tie"])
            if averaged or lead_of(tally) <= unknown * heaviest:
                return None
        return self.pooled(vote, sound)

    def _support(self, vote: Vote, winner: MatchWinner) -> float:
        """The probability that this vote gives to `winner`."""
        if vote.winner == winner:
            return 1.0 if vote.confidence is None else vote.confidence
        if vote.confidence is None or "tie" in (vote.winner, winner) or self.count > 2:
            return 0.0
        return 1 - vote.confidence

    def _scores(self, votes: Sequence[Vote]) -> tuple[float, ...]:
        return tuple(shares(votes, range(1, self.count + 1)).values())

    def conclude(self, result: Result, votes: Sequence[Vote]) -> None:
        """Views of a pair that disagree are a tie. With a view missing, nothing wins or ties."""
        result.criteria = ()  # They are answered for each output, in the votes' members.
        if self.count > 2:
            self._rank(result, votes)
        elif result.status == "ok":
            winners: set[Any] = {vote.winner for vote in votes}
            result.consistent = len(winners) == 1 if len(votes) > 1 else None
            result.winner = winners.pop() if len(winners) == 1 else "tie"
            result.preference = _preference(votes)

    def _rank(self, result: Result, votes: Sequence[Vote]) -> None:
        first, result.confidence = votes[0], None
        tournament = len(votes) == 1 and first.output_scores
        if tournament:
            result.votes = first.members or (first,)
        if result.status != "ok":
            result.output_scores = first.output_scores if tournament else (None,) * self.count
            return
        scores = first.output_scores if tournament else self._scores(votes)
        result.output_scores, result.best = scores, _top(scores)

    @classmethod
    def restored(cls, stored: StoredQuestion, outputs: int) -> Self:
        """Other tools' recorded results hold no outputs, and are all of pairs."""
        return cls(max(outputs, 2))

    def value(self, given: Result | Vote) -> Value:
        """The number of the output that won, or "tie" if several share the top."""
        if isinstance(given, Result) and given.best:
            return given.best[0] if len(given.best) == 1 else "tie"
        return given.winner

    def number(self, value: Value) -> float:
        """For a pair, output 2's share of the win. Among more, the winner's number, or 0."""
        if self.count == 2:
            return WINS.get(value, math.nan)
        return 0 if value == "tie" else super().number(value)

    def in_words(self, value: Value, scale: Ends | None) -> str:
        return f"output {value:g}" if isinstance(value, int | float) else str(value)

    def consensus(self, labels: Sequence[Value]) -> Value:
        """The commonest label. Labels that draw level make a tie."""
        modes = multimode(labels)
        return "tie" if len(modes) > 1 else next(iter(modes), None)

    def agreement(self, value: Value, label: Value, result: Result | None = None) -> float:
        """Outputs that draw level share the credit, and so do the votes on a pair.

        So a pair whose orders disagree is half right, as in LLMBar. A vote with no verdict is
        wrong, and the label "tie" is matched by a tie alone.
        """
        if label == "tie" or value not in (None, "tie"):
            return float(value == label)
        if self.count > 2:
            best = result.best if result and value else ()
            return 1 / len(best) if label in best else 0.0
        votes = result.votes if result else ()
        ratings = votes[0].members if votes and not votes[0].order else ()
        if value is None and sum(one.score is not None for one in ratings) == 1:
            return 0.5  # As in LLMBar, one unparsed rating of two costs half the pair.
        winners: list[Value] = [vote.winner for vote in votes] or [value]
        return (winners.count(label) + winners.count("tie") / 2) / len(winners)

    def options(self) -> tuple[str, ...]:
        return (*map(letter, range(self.count)), "tie")

    def wanted(self) -> str:
        return one_of(self.options())

    def read_label(self, cell: str, order: Sequence[int]) -> Value:
        place = output_in(cell, len(order), numbered=False)
        return order[place - 1] if isinstance(place, int) else place


def winner_of(votes: Sequence[Vote]) -> MatchWinner:
    """The winner on which all of these sound votes agree, or else a tie."""
    winner = votes[0].winner
    return winner if winner and all(vote.winner == winner for vote in votes) else "tie"


def shares(votes: Sequence[Vote], numbers: Sequence[int]) -> dict[int, float]:
    """Each output's share of these sound votes, or its mean score where they give scores."""

    def given(vote: Vote) -> Iterable[float]:
        if vote.output_scores:
            return [score or 0 for score in vote.output_scores]
        if vote.winner != "tie":
            return [vote.winner == number for number in numbers]
        # A split jury has still left some outputs out.
        members = [one for one in vote.members if one.winner and one.order == vote.order]
        return shares(members, numbers).values() if members else [1 / len(numbers)] * len(numbers)

    columns = zip(numbers, *map(given, votes), strict=True)
    return {int(number): round(fmean(column), 9) for number, *column in columns}


def ranked(vote: Vote, scores: Sequence[float | None]) -> Vote:
    """`vote` with a score for each output. If it is sound, the one at the top wins."""
    vote = replace(vote, output_scores=tuple(scores))
    if vote.error:
        return vote
    first, *others = _top(scores)
    return replace(vote, winner="tie" if others else first)


def _tally(votes: Sequence[Vote]) -> Counter[MatchWinner | None]:
    return Counter(vote.winner for vote in votes for _ in range(vote.weight))


def _top(scores: Sequence[float | None]) -> tuple[int, ...]:
    scores = with_exact_ties(scores)
    top = max((score for score in scores if score is not None), default=None)
    return tuple(number for number, score in enumerate(scores, 1) if score == top)


def _meant(pick: Pick, vote: Vote) -> MatchWinner:
    return "tie" if pick.label == "tie" else vote.order[LETTERS.index(pick.label)]


def _preference(votes: Sequence[Vote]) -> float:
    total = weights = 0.0
    for vote in votes:
        preference = WINS[vote.winner] if vote.preference is None else vote.preference
        total, weights = total + preference * vote.weight, weights + vote.weight
    return total / weights
