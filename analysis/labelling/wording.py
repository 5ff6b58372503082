"""A question in the words that the judge saw, for the page and for sheets."""

from collections.abc import Iterator
from typing import NamedTuple

from ...records import StoredQuestion
from ...strategies.kinds.base import Kind
from ...strategies.kinds.questionnaire import Questionnaire
from ...strategies.questions import CRITERION
from ..judgment import Answer
from .questions import Asked

LOST = (
    "The results have lost the wording of this question, which only its first result holds. Use "
    "the whole file that `judgeline run` wrote."
)


class Wording(NamedTuple):
    """`guidance` has the texts that hold for the whole case, by title.

    `asks` has each question and what its answers mean, by criterion. The key is empty for the only
    question, and for the one that is asked of each line of a rubric.
    """

    guidance: dict[str, str]
    asks: dict[str, str]


class Wordings:
    """Numbers the wordings of a report, so that its page holds each once."""

    def __init__(self) -> None:
        self.all: list[dict[str, dict[str, str]]] = []
        self._numbers: dict[tuple[str, Kind], int] = {}

    def number_of(self, asked: Asked) -> int:
        alike = asked.key, asked.source.kind
        if alike not in self._numbers:
            self._numbers[alike] = len(self.all)
            self.all.append(wording_of(asked)._asdict())
        return self._numbers[alike]


def wording_of(asked: Asked) -> Wording:
    question, first = asked.source.question, asked.answers[0]
    guidance = {
        "Note": LOST if question.id and question == question.abridged() else "",
        "Task": question.task,
        "Rules": question.rules,
        "Rubric": question.rubric,
        "The judge's prompt": question.template,
    }
    if first.rubric_line:
        asks = {"": CRITERION.wording}
    elif not first.kind.shows or isinstance(first.kind, Questionnaire):
        asks = {}  # The case failed before it was asked anything.
    elif first.criterion is None:
        asks = {"": _asking(question, first)}
        guidance["Each output was rated on"] = "\n\n".join(_rated_on(question))
    else:
        parts = {part.criterion: part for part in question.parts}
        asks = {name: _spelt_out(part) for name, part in parts.items() if name}
        if len(tasks := {part.task for part in parts.values()}) == 1:
            guidance["Task"] = question.task or tasks.pop()
        else:
            asks = {name: _lines(parts[name].task, text) for name, text in asks.items()}
    return Wording({title: text.strip() for title, text in guidance.items() if text}, asks)


def _asking(question: StoredQuestion, answer: Answer) -> str:
    """A result leaves out the wording where it is the usual one of its kind."""
    return _lines(question.wording or answer.kind.question(bool(question.rubric)), question.legend)


def _rated_on(question: StoredQuestion) -> Iterator[str]:
    """The questions behind a comparison of outputs that the judge rated one by one."""
    for rating in question.parts:
        parts = rating.parts or (rating,)
        yield from filter(None, dict.fromkeys(part.task for part in parts))
        for part in parts:
            if text := _spelt_out(part):
                yield f"{part.criterion}: {text}" if part.criterion else text


def _spelt_out(part: StoredQuestion) -> str:
    return _lines(part.wording, part.legend)


def _lines(*texts: str) -> str:
    return "\n".join(text.strip() for text in texts if text)
