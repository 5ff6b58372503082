"""The typed view of a result: what was asked, what the judge answered, and what the labels say.

A result spreads these over fields that depend on the kind of answer. Reports, the page, filters,
exports, labelling and rewards read them here, and leave the rest to the answer's `Kind`.
"""

import functools
import re
from collections.abc import Iterator, Sequence
from typing import Any, Self, get_args

from msgspec import Struct
from msgspec.structs import replace

from ..common.thinking import as_read
from ..records import (
    WINS,
    Case,
    Criterion,
    Label,
    Opened,
    Result,
    StoredQuestion,
    Text,
    UsageError,
    Value,
    Vote,
    criterion_names,
    final,
)
from ..strategies.kinds import kinds
from ..strategies.kinds.base import Ends, Kind
from ..strategies.kinds.categories import Met
from ..strategies.kinds.questionnaire import Questionnaire
from ..strategies.kinds.rubric import Rubric
from ..strategies.kinds.unscaled import Unscaled
from .older import inferred_parts, inferred_question
from .served import ServedPairs, served_pairs
from .texts import digest

_LETTER = re.compile(r"[^\W\d_]")
_OF_A_VERDICT = re.compile(r"(?:therefore, )?output \(.\)(?: is better)?|verdict|winner|score")
_BARE_VERDICT = 8  # A reply with no more letters than this besides those words gives no reason.
_MET = Met()
_BOTH_ORDERS = (1, 2), (2, 1)


class Answer(Struct, gc=False):
    """The judge's answer to one question, beside the labels on that question.

    - `criterion` names the question, if it is one of several. In a rubric, `rubric_line`
      has its points and tags.
    - `value` is the answer as a label would give it, and None if the judge gave none.
    - `score` is the answer as a number on `scale`. A category may have one too.
    - `known` is the label that came with the case, and `labels` are those of single raters.
    """

    kind: Kind
    criterion: str | None
    value: Value
    score: float | None
    scale: Ends | None
    known: Value
    labels: Sequence[Label]
    rubric_line: Criterion | None

    def label(self, *, random_only: bool = False) -> Value:
        """The case's own label, or else its raters'. Cases picked for being hard are no sample."""
        if self.known is not None or not self.labels:
            return self.known
        given = [one.value for one in self.labels if one.random or not random_only]
        return self.kind.consensus(given)

    def agreement(self, label: Value) -> float:
        """How far the answer matches this label, from 0 to 1, by the one rule of its kind."""
        return self.kind.agreement(self.value, label)

    def in_exact_words(self, value: Value, *, with_scale: bool = False) -> str:
        """An answer or a label for people. The kind's own words give only a score's class."""
        if value is None:
            return "no verdict"
        words = self.kind.in_words(value, self.scale)
        if isinstance(value, str) or not words.startswith("score "):
            return words
        words = f"score {round(value, 3):g}"
        if with_scale and self.scale:
            words += " on a scale from {:g} to {:g}".format(*self.scale)
        return words


class Judgment(Answer, gc=False):
    """The answer on a whole case.

    Read from `result` only what means the same for every kind, such as the id, the judge, the
    votes and the usage.

    `ok` says that the judge answered. So a case that a proxy settled is not `ok` and has no value,
    though it did not fail. Whoever wants the proxy's answer must ask for it, with `as_settled`.
    """

    result: Result
    question: StoredQuestion
    ok: bool
    _parts: list[Answer] | None = None
    _served: ServedPairs | None = None

    @classmethod
    def of(cls, result: Result) -> Self:
        outputs = len(result.lengths) or len(result.output_scores)
        question = result.question or inferred_question(result, outputs)
        kind, ok = _restored(question, outputs), result.status == "ok" and not result.proxy
        value, score = (kind.value(result), result.score) if ok else (None, None)
        labels = result.labels and [one for one in result.labels if one.criterion is None]
        scale = result.scale or question.scale
        return cls(
            kind, None, value, score, scale, result.label, labels, None, result, question, ok
        )

    def as_settled(self) -> Self:
        """With the proxy's answer, if there is one, in the judge's place. `filter` stores none."""
        if not self.result.proxy:
            return self
        return replace(self, value=self.kind.value(self.result), score=self.result.score, ok=True)

    # The case

    @property
    def outputs(self) -> tuple[Text, ...]:
        """Empty for a row that could not be read, and after --no-texts."""
        result = self.result
        if result.output_1 is not None and result.output_2 is not None:
            return result.output_1, result.output_2
        return result.outputs if result.output is None else (result.output,)

    def thought_opened(self) -> Opened:
        """A result does not say how thinking was found, but has the outputs' lengths without it."""
        if not self.result.thinking:
            return "never"
        ways: tuple[Opened, ...] = ("unknown", *get_args(Opened))
        for opened in ways:
            lengths = tuple(len(final(as_read(one, opened))) for one in self.outputs)
            if lengths == self.result.lengths:
                return opened
        return "unknown"

    def outputs_as_read(self) -> tuple[Text, ...]:
        """Without their thinking, unless the judge read that."""
        if self.result.thinking != "removed":
            return self.outputs
        opened = self.thought_opened()
        return tuple(as_read(one, opened) for one in self.outputs)

    @property
    def models(self) -> tuple[str, ...]:
        """Who wrote each output, or nothing if that is not known."""
        result = self.result
        if not result.candidate:
            return result.models
        return (result.baseline, result.candidate) if result.baseline else (result.candidate,)

    @property
    def pairing(self) -> tuple[str | None, str | None]:
        """The candidate, and the baseline that it met. Three or more models have neither."""
        return self.result.candidate, self.result.baseline

    @property
    def tests(self) -> Any:
        """The case's tests, if the judge ran them. To any other they are a column of the user's."""
        result = self.result
        if result.suite != "tests" and result.judge != "tests":  # A failed result has no suite.
            return None
        meta = result.meta
        return meta.get("test_list") or ("entry_point" in meta and meta.get("test"))

    def key(self) -> str:
        """The same for every judge of one case, and different once a text has changed."""
        result = self.result
        texts = (result.input, result.output, result.output_1, result.output_2)
        # These count only where a case has them, so that the codes in older sheets still match.
        more = (result.outputs, result.models, result.context, result.images, result.tools)
        named = (str(result.id), result.candidate, result.baseline, result.cluster)
        return digest(*named, texts, *(more if any(more) else ()))

    def case(self) -> Case:
        """The case with its texts and labels, to be shown or judged again. It names no authors."""
        result = self.result
        if result.input is None:
            raise UsageError(
                "These results hold no texts. Run again without --no-texts: the cache pays for it."
            )
        return Case(
            result.input,
            self.outputs,
            id=result.id,
            label=result.label,
            labels=result.labels,
            reference=result.reference,
            meta=result.meta,
            context=result.context,
            criteria=result.criteria,
            images=result.images,
            tools=result.tools,
        )

    def field(self, name: str) -> Any:
        """A field of the file, for options such as --by in which the user names one."""
        return getattr(self.result, name)

    # The answer

    @property
    def by_reward_models(self) -> bool:
        """Whether several outputs were compared by reward models alone, which read no prompt."""
        parts = self.question.parts
        return bool(parts) and parts[0].kind == Unscaled.name

    def served(self) -> ServedPairs:
        """Each model that was asked, with the one that answered for it."""
        if self._served is None:  # The report and its leaderboard both ask.
            self._served = served_pairs(self.result)
        return self._served

    def parts(self) -> list[Answer]:
        """The answer to each question of a questionnaire, or on each criterion of a rubric."""
        if not isinstance(self.kind, Questionnaire):
            return []
        if self._parts is None:  # The page and the report both ask.
            self._parts = self._read_parts()
        return self._parts

    def _read_parts(self) -> list[Answer]:
        if isinstance(self.kind, Rubric):
            criteria = self.result.criteria
            return list(map(self._criterion, criterion_names(criteria), criteria))
        return [self._part(one) for one in self.question.parts or inferred_parts(self.result)]

    def _criterion(self, name: str, line: Criterion) -> Answer:
        met = (self.result.scores or {}).get(name)
        return Answer(_MET, name, met, met, (0, 1), None, self._labels_on(name), line)

    def _part(self, question: StoredQuestion) -> Answer:
        result, name = self.result, question.criterion or ""
        score = (result.scores or {}).get(name)
        value = (result.choices or {}).get(name) or score
        kind = _restored(question, 1)
        return Answer(kind, name, value, score, question.scale, None, self._labels_on(name), None)

    def _labels_on(self, criterion: str) -> Sequence[Label]:
        labels = self.result.labels
        return labels and [one for one in labels if one.criterion == criterion]

    @property
    def best(self) -> tuple[int, ...]:
        """The numbers of the outputs at the top. A pair that is tied has none."""
        result = self.result
        if result.proxy and not self.ok:
            return ()
        return result.best or ((result.winner,) if isinstance(result.winner, int) else ())

    @property
    def preference(self) -> float | None:
        """The probability that output 2 of a pair is better, or else its share of the win."""
        result = self.result
        if result.proxy and not self.ok:
            return None
        if result.preference is None and result.winner:
            return WINS[result.winner]
        return result.preference

    @property
    def lean(self) -> float:
        """Of a pair: 1 if output 2 was always shown second, -1 if first, and 0 if both as often."""
        votes, total = self.result.votes, 0
        if len(votes) == 2 and (votes[0].order, votes[1].order) == _BOTH_ORDERS:
            return 0
        for vote in votes:
            if len(order := vote.order) == 2:
                total += order[1] - order[0]
        return total and total / len(votes)

    def places(self) -> list[float]:
        """Where each of many outputs was shown on average, from -0.5 for first to 0.5 for last."""
        shown: list[list[float]] = [[] for _ in range(self.kind.shows)]
        for vote in self.single_votes():
            if len(vote.order) > 1 and max(vote.order) <= len(shown):
                for place, number in enumerate(vote.order):
                    shown[number - 1].append(place / (len(vote.order) - 1) - 0.5)
        return [round(sum(own) / len(own), 9) if own else 0 for own in shown]

    def single_votes(self) -> Iterator[Vote]:
        """The votes of the last stage, with each pooled one replaced by its members."""
        votes = list(reversed(self.result.votes))
        while votes:
            if (vote := votes.pop()).members:
                votes += reversed(vote.members)
            else:
                yield vote

    def votes_with_reasons(self) -> list[Vote]:
        """The single votes in which the judge said more than its verdict."""
        return list(_with_reasons(self.result.votes))

    def each_reason(self) -> list[str]:
        """Their replies, each after its criterion and the order of its outputs, if it has those."""
        found = []
        for vote in self.votes_with_reasons():
            text = vote.text.strip()
            if len(vote.order) > 1:  # The reply calls the outputs by their places.
                text = f"(Output {vote.order[0]} was shown first.) {text}"
            found.append(f"{vote.criterion}: {text}" if vote.criterion else text)
        return list(dict.fromkeys(found))

    def reasons(self) -> str:
        return "\n\n".join(self.each_reason())

    @property
    def ratings(self) -> Sequence[Vote]:
        """The votes on each output of a pair, if the two were rated and their scores compared."""
        votes = self.result.votes
        return votes[0].members if self.kind.shows == 2 and votes and not votes[0].order else ()

    @property
    def output_scores(self) -> tuple[float | None, ...]:
        """A score for each output. Those of a pair are the probabilities that each is better."""
        if self.kind.shows == 1:
            return (self.score,)
        if (second := self.preference) is not None:
            return 1 - second, second
        return self.result.output_scores or (None,) * self.kind.shows

    def agreement(self, label: Value) -> float:
        if self.result.status == "error":
            return 0.0
        return self.kind.agreement(self.value, label, self.result)

    def reward(self) -> float | None:
        """For an output that was judged alone: from 0 to 1, or a reward model's own score."""
        if self.score is None:
            return None
        if not (self.scale or isinstance(self.kind, Rubric | Unscaled) or 0 <= self.score <= 1):
            raise UsageError(
                f"{self.result.judge} scored {self.score:g}, and a reward runs from 0 to 1. Give "
                "the range of its scores, such as scale='0-100'."
            )
        return self.kind.reward(self.score, self.scale)


def _with_reasons(votes: Sequence[Vote], criterion: str | None = None) -> Iterator[Vote]:
    for vote in votes:
        about = vote.criterion or criterion
        if vote.members:
            yield from _with_reasons(vote.members, about)
        elif _gives_reasons(vote):
            yield replace(vote, criterion=about)


def _gives_reasons(vote: Vote) -> bool:
    """Whether its reply says more than the verdict."""
    rest = _OF_A_VERDICT.sub("", vote.text.casefold().replace((vote.choice or "").casefold(), ""))
    return len(_LETTER.findall(rest)) > _BARE_VERDICT


@functools.lru_cache(1024)
def _restored(question: StoredQuestion, outputs: int) -> Kind:
    if question.kind not in kinds():
        raise UsageError(
            f"These results hold answers of the kind {question.kind[:40]!r}, which this version "
            "does not know. Upgrade judgeline to read them."
        )
    return kinds()[question.kind].restored(question, outputs)
