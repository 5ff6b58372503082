"""A list of criteria or claims, each of which is met or not. One call may ask about several."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from ...records import Problem, Reply, StoredQuestion, Text, Vote
from ..parsing.reader import Found, NoAnswer, Unreadable
from .categories import Category, Met
from .questionnaire import Questionnaire

MISSING = Problem("unparsed", "No verdict: the reply has no clear answer with this one's number.")
_IN_JSON = re.compile(r'(?<!\\)"(\d{1,4})"\s*:\s*"?((?<=")[^"]+|\w+)')
_NUMBER = re.compile(r"\d{1,4}")
_IN_LINES = re.compile(r"^[ \t*#>-]*(?:[A-Za-z]+ )?[(\[]?(\d{1,4})[*.):\]]+[ \t*-]*(.+)", re.M)


class Rubric(Questionnaire, frozen=True):
    """Its questions are all of the kind `Met`. Their weights are the criteria's points."""

    name, reported_as = "rubric", "rubrics"
    ends = None  # Faults leave the score with no fixed floor.

    def stored(self) -> StoredQuestion:
        """The criteria differ from case to case, and each result has them as its `criteria`."""
        return StoredQuestion(self.name)

    def request(self, explain: bool) -> str:
        reasons = "a sentence of reasons, " if explain else ""
        line = '"1. REASON. Verdict: yes"' if explain else '"1. yes"'
        return (
            f"Reply with one line for each of the {len(self.questions)}, and nothing else: its "
            f'number, {reasons}and "yes" or "no", in the form {line}.'
        )

    def room(self, explain: bool) -> int:
        return len(self.questions) * (64 if explain else 8)

    def field(self) -> tuple[str, dict[str, Any], str]:
        numbers = [str(number) for number in range(1, len(self.questions) + 1)]
        schema = {
            "type": "object",
            "properties": dict.fromkeys(numbers, Met().field()[1]),
            "required": numbers,
            "additionalProperties": False,
        }
        return "answers", schema, 'an object that gives "yes" or "no" for each number'

    def read(self, vote: Vote, reply: Reply, shown: Sequence[Text], weighted: bool) -> Vote:
        """A number is missing if it has no answer, has two, or comes up again after the last."""
        if reply.finish == "length":
            raise Unreadable("the reply was cut off")
        said: dict[int, list[tuple[str, Found[Category]]]] = defaultdict(list)
        end = 0
        for number, line, answer in self._lines(vote.text, shown):
            said[number].append((line[0], answer))
            end = line.end()
        if not said:
            raise NoAnswer("the reply gives no numbered answers")
        if not all(1 <= number <= len(self.questions) for number in said):
            raise Unreadable("the reply numbers its answers in another way")
        reopened = set(map(int, _NUMBER.findall(vote.text, end)))
        members = []
        for number, question in enumerate(self.questions, 1):
            member = replace(vote, criterion=question.criterion, thinking="")
            if number in reopened or len({answer.value for _, answer in said[number]}) != 1:
                members.append(replace(member, error=MISSING))
                continue
            written, answer = said[number][-1]
            member = Met().voted(member, answer, reply if weighted else None)
            members.append(replace(member, text=written))
        return replace(self.total(members), text=vote.text, model=vote.model)

    def _lines(
        self, text: str, shown: Sequence[Text]
    ) -> Iterator[tuple[int, re.Match[str], Found[Category]]]:
        reader = Met(pattern=self.pattern).reader()
        in_json = text.rstrip("` \n").endswith("}")
        for line in (_IN_JSON if in_json else _IN_LINES).finditer(text):
            try:
                value, start, end, (first, last) = reader.read(line[2], shown, self.pattern)
            except Unreadable:
                continue
            at = line.start(2)
            yield int(line[1]), line, Found(value, at + start, at + end, (at + first, at + last))

    def stand_in(self, vote: Vote, consistent: bool) -> Vote:
        return self.total([Met().stand_in(member, consistent) for member in self.members(vote)])
