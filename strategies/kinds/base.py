"""What a kind of answer must say of itself, from the prompt to the review sheet."""

import math
import re
import statistics
import zlib
from collections import Counter
from collections.abc import Sequence
from typing import Any, ClassVar, Self

from msgspec import Struct
from msgspec.structs import replace

from ...common.scores import compare_scores
from ...records import Problem, Reply, Result, StackError, StoredQuestion, Text, Value, Vote
from ..parsing.labels import check_unambiguous, number_in, pass_in
from ..parsing.reader import Doubtful, Found

PLAIN_ANSWER = "no log-probabilities fit the answer, so it is not weighted"
CUT_OFF = "the reply was cut off"
NO_ANSWER = Problem("unparsed", "The judge gave a vote with no winner, score or choice.")

Ends = tuple[float, float]


class Kind(Struct, frozen=True, kw_only=True, cache_hash=True):
    """A kind of answer: how it is asked for, read, pooled, stored, labelled and rewarded.

    Where a method has a body here, it is that of one score for one output, of which more is better.
    A subclass must have a `name`, `question`, `request`, `read`, `stand_in` and `check`.
    `pattern` is the user's own way to read a reply. `direct` chooses the wording of the default
    strategy, where the kind has one. It asks how good an output is, which leaves room for safety,
    and small judges keep to its form. Other strategies keep their wording, and so their caches.
    """

    pattern: re.Pattern[str] | None = None
    direct: bool = False

    name: ClassVar[str]
    """What results call it, in `question.kind`."""

    about_the_instruction: ClassVar[bool] = True
    """Whether the usual question is how well the instruction was carried out."""

    labelled_in_words: ClassVar[bool] = False
    """Whether labels are text that `read_label` reads, in the page and in the input too."""

    shares_scale_with_labels: ClassVar[bool] = True
    """Whether an answer can equal a label. If not, only their orders can be compared."""

    @classmethod
    def from_scale(cls, text: str) -> Self | None:
        """The kind that `--scale` names with this text, if it is this one."""
        return None

    @property
    def reported_as(self) -> str:
        """The module of `analysis/report/kinds/` that has its figures."""
        return "ratings"

    @property
    def ordered(self) -> bool:
        """Whether a mean of several answers means anything."""
        return not self.categories

    @property
    def shows(self) -> int:
        """How many outputs the judge sees at once."""
        return 1

    @property
    def ends(self) -> Ends | None:
        """The lowest and the highest score, if its answers have scores."""
        return None

    @property
    def categories(self) -> tuple[str, ...]:
        """The names that results and labels use for its answers, unless they are numbers."""
        return ()

    # Wording

    def task(self, by_rubric: bool) -> str:
        """What the system message opens with."""
        return "You judge an output that was written for an instruction."

    def question(self, by_rubric: bool) -> str:
        """The usual question."""
        raise NotImplementedError

    def legend(self) -> str:
        """What the answers mean, in lines of their own."""
        return ""

    def request(self, explain: bool) -> str:
        """How to write the answer."""
        raise NotImplementedError

    def answer(self, value: Any, explained: bool = False) -> str:
        """How a judge says what an example's label says."""
        raise NotImplementedError

    def allows(self, label: Any) -> bool:
        """Whether a judge could give this label."""
        return False

    def room(self, explain: bool) -> int:
        """The tokens that a reply needs beyond those of one short answer."""
        return 0

    # Schema

    def regex(self) -> str | None:
        """Every bare answer, for providers that can hold a model to them."""
        return None

    def field(self) -> tuple[str, dict[str, Any], str]:
        """The name, schema and meaning of the answer in a structured reply."""
        raise StackError(f"Answers of the kind {self.name} have no schema. Remove --structured.")

    def code(self, value: Any) -> Any:
        """What that field holds for an example's label."""
        return value

    # Parsing and validation

    def read(self, vote: Vote, reply: Reply, shown: Sequence[Text], weighted: bool) -> Vote:
        """Fill in the answer that `vote.text` gives, or raise `Unreadable`."""
        raise NotImplementedError

    def verdict_regex(self, opening: bool) -> str | None:
        """Finds a verdict in a reply that was cut off, or only one that is `opening` the reply.

        Such a reply is not asked for again with a larger cap.
        """
        return None

    def stand_in(self, vote: Vote, consistent: bool) -> Vote:
        """Fill in an answer for a dry run."""
        raise NotImplementedError

    def check(self, vote: Vote) -> Vote:
        """A vote from a user's code, made whole. Raises `ValueError` if it is no such answer."""
        raise NotImplementedError

    # Pooling

    def pool(self, members: Sequence[Vote]) -> Vote:
        """A member that got no reply fails the vote, since a rerun would change it.

        Members that gave no verdict are left out, as long as most did give one.
        """
        first = members[0]
        pooled = Vote(first.order, criterion=first.criterion, members=tuple(members))
        sound = [member for member in members if not member.error]
        unsound = problem_of(members)
        if unsound and (unsound.failed or 2 * len(sound) <= len(members)):
            return replace(pooled, error=unsound.error, failed=unsound.failed)
        if len(members) == 1:
            return replace(first, model=None, members=pooled.members)
        if unsound:
            pooled = replace(pooled, note=f"{len(sound)} of {len(members)} members gave a verdict")
        return self.pooled(pooled, sound)

    def pooled(self, vote: Vote, sound: Sequence[Vote]) -> Vote:
        """`vote` with the common answer of those of its members that gave one: the mean score."""
        scores = [member.score for member in sound if member.score is not None]
        if not scores:
            return vote
        low, high = self.ends or (0, 0)
        near = (high - low) / 20
        agreeing = max(
            sum(compare_scores(abs(score - other), near) <= 0 for other in scores)
            for score in scores
        )
        return replace(
            vote, score=statistics.fmean(scores), confidence=agreeing / len(vote.members)
        )

    def majority(self, members: Sequence[Vote], unasked: int) -> Vote | None:
        """The vote of a jury with `unasked` more members, or None while they could change it.

        A member that got no reply is as unknown as they are, so it fails only a vote that it could
        change. There is no confidence or preference, since those would take every member's vote.
        """
        size = len(members) + unasked
        sound = [member for member in members if not member.error]
        if 2 * len(sound) > size:
            first, unknown = members[0], unasked + sum(member.failed for member in members)
            vote = Vote(first.order, criterion=first.criterion, members=tuple(members))
            if len(sound) < size:
                vote = replace(vote, note=f"{len(sound)} of {size} members decided it")
            if decided := self.decided(vote, sound, unknown):
                return replace(decided, confidence=None, preference=None, by_majority=True)
        if unasked and 2 * (len(sound) + unasked) > size:
            return None
        return self.pool(members)  # Too few gave a verdict, and this has the reason.

    def decided(self, vote: Vote, sound: Sequence[Vote], unknown: int) -> Vote | None:
        """As `pooled`, if the answer stands whatever `unknown` more members say. Otherwise None."""
        return None if unknown else self.pooled(vote, sound)

    # Writing a result

    def conclude(self, result: Result, votes: Sequence[Vote]) -> None:
        """Fill in the result's answer. Its status tells whether all the votes are sound."""
        result.scale = result.scale or self.ends
        if result.status == "ok":
            result.score = mean_of([vote.score for vote in votes])

    def record(self, result: Result, name: str, vote: Vote) -> None:
        """Fill in the answer to one of several questions."""
        result.scores = (result.scores or {}) | {name: vote.score}

    def stored(self) -> StoredQuestion:
        """What a result says of this kind. The question adds its wording."""
        return StoredQuestion(self.name, self.ends, self.categories, legend=self.legend())

    # Reading a result

    @classmethod
    def restored(cls, stored: StoredQuestion, outputs: int) -> "Kind":
        """The kind that was `stored`, as far as reading answers on so many outputs needs it."""
        return cls()

    def value(self, given: Result | Vote) -> Value:
        """The answer, in the terms of a label."""
        return given.score

    def number(self, value: Value) -> float:
        """An answer or a label as reports count it, or NaN if it is no answer of this kind."""
        return math.nan if value is None or isinstance(value, str) else value

    def in_words(self, value: Value, scale: Ends | None) -> str:
        """An answer or a label for people. Answers with the same words are counted together.

        So a score is rounded to whole points, or to tenths on a scale no longer than one.
        """
        if not isinstance(value, int | float):
            return str(value)
        low, high = scale or (0, 1)
        return f"score {round(value, 1 if high - low <= 1 else 0) + 0:g}"

    def reward(self, score: float, scale: Ends | None) -> float:
        """The score as a reward from 0 to 1."""
        low, high = scale or (0, 1)
        return min(1.0, max(0.0, (score - low) / ((high - low) or 1)))

    # Labels

    def consensus(self, labels: Sequence[Value]) -> Value:
        """Several raters' labels as one: the mean, or the commonest name unless two draw level."""
        if scores := [one for one in labels if isinstance(one, int | float)]:
            return statistics.fmean(scores)
        modes = statistics.multimode(labels)
        return modes[0] if len(modes) == 1 else None

    def nearest(self, value: Value) -> Value:
        """The answer that a rater could give which is nearest to this one: a whole score."""
        return round(value) if isinstance(value, float) else value

    def agreement(self, value: Value, label: Value, result: Result | None = None) -> float:
        """How far an answer matches a label, from 0 to 1. No answer matches nothing.

        A score matches if it is under half a point from the label. One that is undecided between
        the label and the next point is half right. From 0 to 1, scores count as pass or fail.
        `result` is given where the answer is that on a whole case.
        """
        if not (isinstance(value, int | float) and isinstance(label, int | float)):
            return float(value is not None and str(value).casefold() == str(label).casefold())
        if self.ends == (0, 1):
            value, label = side_of(value), side_of(label)
        distance = round(abs(value - label), 9)
        return 0.5 if distance == 0.5 else float(distance < 0.5)

    def options(self) -> tuple[str, ...]:
        """What a rater picks from, as a review sheet spells it. Empty if they type a number."""
        return ()

    def wanted(self) -> str:
        """What a rater should write."""
        return "a number, pass or fail" if self.ends in (None, (0, 1)) else "a number"

    def read_label(self, cell: str, order: Sequence[int]) -> Value:
        """The label in a cell of a review sheet, whose rater saw the outputs in `order`.

        None if it holds no label. A `ValueError` says what is wrong with one that it holds.
        """
        check_unambiguous(cell)
        if math.isnan(score := number_in(cell)):
            # On any other scale, "yes" would be 1, the lowest score.
            return pass_in(cell) if self.ends in (None, (0, 1)) else None
        low, high = self.ends or (score, score)
        if not low <= score <= high:
            raise ValueError(f"{score:g} is off the scale {low:g}-{high:g}.")
        return score


class Unasked(Kind, frozen=True):
    """Stands in where a row could not be read, so that nobody knows what would have been asked."""

    name, reported_as = "unasked", "unreadable"
    shows = 0

    def number(self, value: Value) -> float:
        return math.nan


def side_of(share: float) -> float:
    """1 above a half and 0 below it. A half stays undecided."""
    return 0.5 if round(share, 9) == 0.5 else float(share > 0.5)


def one_of(options: Sequence[str]) -> str:
    return f"{', '.join(options[:-1])} or {options[-1]}"


def problem_of(votes: Sequence[Vote]) -> Vote | None:
    """The vote that keeps these from giving an answer. A failed call goes before a bad reply."""
    found = None
    for vote in votes:
        if vote.failed:
            return vote
        if found is None and vote.error:
            found = vote
    return found


def gathered(members: Sequence[Vote], order: tuple[int, ...] = ()) -> Vote:
    """A vote that needs all of its members, and so has the problem of any. It has no answer yet."""
    vote = Vote(order, members=tuple(members))
    unsound = problem_of(members)
    return replace(vote, error=unsound.error, failed=unsound.failed) if unsound else vote


def lead_of(tally: Counter[Any]) -> int:
    """How many more votes the commonest answer has than the next."""
    most, second, *_ = sorted([*tally.values(), 0], reverse=True)
    return most - second


def by_median(vote: Vote, sound: Sequence[Vote], unknown: int) -> Vote | None:
    """`vote` with the median score, unless `unknown` more scores could move that."""
    scores = [member.score for member in sound if member.score is not None]
    if not scores:
        return None if unknown else vote
    low, high = (statistics.median(scores + [end] * unknown) for end in (-math.inf, math.inf))
    return replace(vote, score=low) if low == high else None


def mean_of(values: Sequence[float | None]) -> float | None:
    """The mean of those that are known."""
    known = [value for value in values if value is not None]
    return math.fsum(known) / len(known) if known else None


def either(answers: Sequence[str]) -> str:
    return one_of([f'"{answer}"' for answer in answers])


def any_of(answers: Sequence[str]) -> str:
    """A regular expression that escapes only what every provider's dialect lets it."""
    return "|".join(re.sub(r"([()\[\]{}.*+?^$|\\])", r"\\\1", answer) for answer in answers)


def unless_in_doubt(vote: Vote, answer: Found[Any], reply: Reply) -> Vote:
    """The vote that was made of this answer, or `Doubtful`."""
    if reply.finish == "length" and not answer.is_all_of(vote.text):
        raise Doubtful(CUT_OFF, vote, interim=not answer.opens(vote.text))
    if answer.doubt:
        raise Doubtful(answer.doubt, vote)
    return vote


def arbitrary_share(vote: Vote) -> float:
    """From 0 to 1, by a stand-in's reply, which differs between models and samples."""
    return zlib.crc32(vote.text.encode()) / 2**32
