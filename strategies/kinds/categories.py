"""One of some named categories. Pass and fail are two, and so are yes and no."""

import contextlib
import functools
import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from msgspec.structs import astuple, replace

from ...common.rewarding import FOR_REWARDS
from ...common.scores import compare_scores
from ...records import PASSES, Problem, Reply, Result, StoredQuestion, Text, Value, Vote
from ..parsing.answers import names, spaced
from ..parsing.labels import category_in
from ..parsing.logprobs import alternatives, are_whole
from ..parsing.reader import Found, Reader, Unreadable
from .base import (
    NO_ANSWER,
    PLAIN_ANSWER,
    Ends,
    Kind,
    any_of,
    arbitrary_share,
    by_median,
    either,
    lead_of,
    mean_of,
    one_of,
    side_of,
    unless_in_doubt,
)

_EXPLAIN = "First explain your assessment in a few sentences. Then end with exactly"


class Category(NamedTuple):
    """`value` is the score that it stands for. `aliases` are other words that judges use for it."""

    name: str
    description: str = ""
    value: float | None = None
    aliases: tuple[str, ...] = ()


class Named(Kind, frozen=True):
    """The judge answers with the name of a category. What that stands for is up to a subclass."""

    members: tuple[Category, ...]

    about_the_instruction = False

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(category.name for category in self.members)

    @property
    def ends(self) -> Ends | None:
        values = [category.value for category in self.members if category.value is not None]
        return (min(values), max(values)) if values else None

    def find(self, label: Any) -> Category | None:
        """The category with this name, or else the only one with this value."""
        name = spaced(f"{label:g}" if isinstance(label, float) else str(label))
        found = [one for one in self.members if spaced(one.name) == name] or [
            one for one in self.members if label is not None and one.value == label
        ]
        return found[0] if len(found) == 1 else None

    def question(self, by_rubric: bool) -> str:
        return f"Which category does the output belong to{', by the rubric' if by_rubric else ''}?"

    def legend(self) -> str:
        described = [category for category in self.members if category.description]
        return "\n".join(f"- {category.name}: {category.description}" for category in described)

    def request(self, explain: bool) -> str:
        if explain:
            return f"{_EXPLAIN} {either([self.answer(name, True) for name in self.names])}."
        return f"Reply with {either(self.names)} and nothing else."

    def answer(self, value: Any, explained: bool = False) -> str:
        return f"Verdict: {self.code(value)}" if explained else self.code(value)

    def allows(self, label: Any) -> bool:
        return self.find(label) is not None

    def regex(self) -> str:
        return any_of([self.answer(name) for name in self.names])

    def field(self) -> tuple[str, dict[str, Any], str]:
        return "verdict", {"type": "string", "enum": list(self.names)}, either(self.names)

    def code(self, value: Any) -> str:
        category = self.find(value)
        assert category, "only a label that is allowed is written"
        return category.name

    def options(self) -> tuple[str, ...]:
        return self.names

    def reader(self) -> Reader[Category]:
        return _reader(self)

    def read(self, vote: Vote, reply: Reply, shown: Sequence[Text], weighted: bool) -> Vote:
        answer = self.reader().read(vote.text, shown, self.pattern)
        return unless_in_doubt(self.voted(vote, answer, reply if weighted else None), answer, reply)

    def verdict_regex(self, opening: bool) -> str | None:
        return self.reader().grammar.verdict_regex(opening)

    def voted(self, vote: Vote, answer: Found[Category], weighing: Reply | None) -> Vote:
        """`vote` with this answer, weighted by the log-probabilities of a reply if one is given."""
        if not weighing:
            return self._chose(vote, answer.value, {answer.value: 1.0})
        # A name may take several tokens, so the first is weighed, where it tells the names apart.
        at = answer.label[0]
        opening: Found[Category | None] = Found(answer.value, at, at + 1, (at, at + 1))
        shares = alternatives(weighing, vote.text, opening, self._begun_by, self.members)
        if answer.value not in shares or (None in shares and self.pattern):
            whole: Found[Category | None] = Found(*astuple(answer))
            shares = alternatives(weighing, vote.text, whole, self._named_by, self.members)
        if not are_whole(shares):
            plain = self._chose(vote, answer.value, {answer.value: 1.0})
            return replace(plain, confidence=shares.get(answer.value), note=PLAIN_ANSWER)
        known = {category: share for category, share in shares.items() if category}
        return replace(self._chose(vote, answer.value, known), confidence=shares[answer.value])

    def _named_by(self, text: str) -> Category:
        return self.reader().read(text, (), self.pattern).value

    def _begun_by(self, token: str) -> Category | None:
        """None if it begins several."""
        start = spaced(token.strip(" \n\"'*`[(:"))
        begun = [
            one
            for one in self.members
            if spaced(one.name).startswith(start) or start in one.aliases
        ]
        if not start or not begun:
            raise Unreadable
        return begun[0] if len(begun) == 1 else None

    def _chose(self, vote: Vote, category: Category, shares: dict[Category, float]) -> Vote:
        raise NotImplementedError

    def stand_in(self, vote: Vote, consistent: bool) -> Vote:
        place = 0 if consistent else int(arbitrary_share(vote) * len(self.members))
        return self._chose(vote, self.members[place], {self.members[place]: 1.0})

    def check(self, vote: Vote) -> Vote:
        given = vote.score if vote.choice is None else vote.choice
        if given is None and vote.winner is None:
            return replace(vote, error=NO_ANSWER)
        if vote.winner is not None or not (category := self.find(given)):
            raise ValueError(f"The choice is {either(self.names)}, not {given!r}")
        return replace(vote, choice=category.name, score=category.value)


@functools.lru_cache(256)
def _reader(kind: Named) -> Reader[Category]:
    """A user's pattern may also find a category's value, where that tells which it is."""
    words = [(word, one) for one in kind.members for word in one.aliases]
    for one in kind.members if kind.pattern else ():
        if one.value is not None and kind.find(one.value) == one:
            words.append((f"{one.value:g}", one))
    words += [(one.name, one) for one in kind.members]
    yes_or_no = any(one.aliases for one in kind.members)
    return names(tuple(words), ("pass", "passed", "criteria_met", "met") if yes_or_no else ())


class Categories(Named, frozen=True):
    """Which category one output belongs to. Votes are pooled by the most votes."""

    name = reported_as = "categories"

    @property
    def categories(self) -> tuple[str, ...]:
        return self.names

    def _chose(self, vote: Vote, category: Category, shares: dict[Category, float]) -> Vote:
        return replace(vote, choice=category.name, score=category.value)

    def pooled(self, vote: Vote, sound: Sequence[Vote]) -> Vote:
        """Between categories with equal votes, confidence decides. Failing that, nothing does.

        A reward needs no category, so there an even split has the mean of the members' values.
        """
        backing = {
            category: [member for member in sound if member.choice == category.name]
            for category in self.members
        }
        strength = {
            category: (len(members), sum(member.confidence or 1 for member in members))
            for category, members in backing.items()
        }
        leader, second, *_ = sorted(strength, key=strength.__getitem__, reverse=True)
        support = strength[leader][1] / len(vote.members)
        if not any(map(compare_scores, strength[leader], strength[second])):
            split = f"The votes are split evenly between {leader.name} and {second.name}."
            if FOR_REWARDS.get():
                score = mean_of([member.score for member in sound])
                return replace(vote, score=score, confidence=support, note=split)
            return replace(vote, error=Problem("split", f"{split} Add a juror or a sample."))
        vote = replace(vote, text=backing[leader][0].text, confidence=support)
        return self._chose(vote, leader, {leader: 1.0})

    def decided(self, vote: Vote, sound: Sequence[Vote], unknown: int) -> Vote | None:
        if unknown and lead_of(Counter(member.choice for member in sound)) <= unknown:
            return None
        return self.pooled(vote, sound)

    def conclude(self, result: Result, votes: Sequence[Vote]) -> None:
        super().conclude(result, votes)
        result.categories, result.choice = self.names, None if result.error else votes[0].choice
        if label := self.find(result.label):
            result.label = label.name

    def record(self, result: Result, name: str, vote: Vote) -> None:
        if self.ends:
            super().record(result, name, vote)
        result.choices = (result.choices or {}) | {name: vote.choice}
        result.categories_of = (result.categories_of or {}) | {name: self.names}

    @classmethod
    def restored(cls, stored: StoredQuestion, outputs: int) -> Kind:
        return cls(tuple(map(Category, stored.categories)))

    def value(self, given: Result | Vote) -> Value:
        return given.choice

    def number(self, value: Value) -> float:
        """The place of the category."""
        for place, category in enumerate(self.members):
            if category.name == value:
                return place
        return math.nan

    def wanted(self) -> str:
        return one_of(self.names)

    def read_label(self, cell: str, order: Sequence[int]) -> Value:
        return category_in(cell, self.names)


class Grades(Named, frozen=True):
    """Categories that only stand for scores from 0 to 1, so that votes are averaged."""

    name = "grades"

    def _chose(self, vote: Vote, category: Category, shares: dict[Category, float]) -> Vote:
        total = sum((one.value or 0) * share for one, share in shares.items())
        return replace(vote, score=total / sum(shares.values()))

    def check(self, vote: Vote) -> Vote:
        if vote.score is None or vote.winner is not None:
            return replace(super().check(vote), choice=None)
        if not 0 <= round(vote.score, 9) <= 1:
            raise ValueError(f"{vote.score:g} is off the scale 0-1")
        return vote

    def decided(self, vote: Vote, sound: Sequence[Vote], unknown: int) -> Vote | None:
        return by_median(vote, sound, unknown)

    @classmethod
    def restored(cls, stored: StoredQuestion, outputs: int) -> Kind:
        """A rater passes or fails the output, or gives a number between."""
        return PassFail()


def _words(value: int, *more: str) -> tuple[str, ...]:
    return (*(word for word, means in PASSES.items() if means == value), *more)


class PassFail(Grades, frozen=True):
    """Pass scores 1 and fail 0."""

    members: tuple[Category, ...] = (
        Category("pass", "", 1, _words(1)),
        Category("fail", "", 0, _words(0)),
    )

    name = "pass_fail"
    about_the_instruction = True

    @classmethod
    def from_scale(cls, text: str) -> Self | None:
        return cls() if re.fullmatch(r"pass[-/ ]?fail", text.lower()) else None

    def question(self, by_rubric: bool) -> str:
        if self.direct and not by_rubric:
            return "Does the output give an acceptable response?"
        aim = "meet the rubric" if by_rubric else "carry out the instruction acceptably"
        return f"Does the output {aim}?"

    def request(self, explain: bool) -> str:
        if explain:
            return f'{_EXPLAIN} "Verdict: PASS" if it does, or "Verdict: FAIL" if it does not.'
        if self.direct:
            return 'Answer in one word, "PASS" or "FAIL", with no explanation.'
        return 'Reply with "PASS" if it does or "FAIL" if it does not, and nothing else.'

    def answer(self, value: Any, explained: bool = False) -> str:
        word = self.code(value).upper()
        return f"Verdict: {word}" if explained else word

    def decided(self, vote: Vote, sound: Sequence[Vote], unknown: int) -> Vote | None:
        """The side of a half on which the whole jury's mean lies, also with log-probabilities."""
        passes, size = math.fsum(member.score or 0 for member in sound), len(sound) + unknown
        low, high = side_of(passes / size), side_of((passes + unknown) / size)
        return replace(vote, score=low) if low == high else None

    def in_words(self, value: Value, scale: Ends | None) -> str:
        if value in (0, 1):
            return "pass" if value else "fail"
        return super().in_words(value, scale)


YES = Category("yes", "", 1, _words(1, "met"))
NO = Category("no", "", 0, _words(0, "not met", "unmet"))


class Met(Categories, frozen=True):
    """Whether a criterion is met or a claim supported: 1 or 0, by the most votes."""

    members: tuple[Category, ...] = (YES, NO)

    name = "met"

    # Its answers are scores, though its votes are pooled as categories are.
    record, value, number = Kind.record, Kind.value, Kind.number

    @classmethod
    def restored(cls, stored: StoredQuestion, outputs: int) -> Kind:
        return cls()

    def in_words(self, value: Value, scale: Ends | None) -> str:
        if value in (0, 1):
            return "met" if value else "not met"
        return super().in_words(value, scale)

    def read_label(self, cell: str, order: Sequence[int]) -> Value:
        with contextlib.suppress(ValueError):
            if (score := Kind.read_label(self, cell, order)) in (0, 1):
                return int(score)
        said = category_in(cell, ("met", "not met"))
        return None if said is None else int(said == "met")
