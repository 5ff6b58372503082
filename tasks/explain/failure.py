"""One output that failed, with all that its result says about why."""

from typing import NamedTuple

from msgspec.structs import replace

from ...analysis.judgment import Judgment
from ...analysis.texts import excerpt, written_out
from ...records import Case
from ...strategies.parsing.answers import LETTERS
from ..rejudging import case_as_judged
from .rules import falls_short

LONGEST_NOTE = 3000  # Characters of each thing that a judge is shown besides the case.


class Failure(NamedTuple):
    """The output at `place` of a judged case, counted from 0."""

    judgment: Judgment
    place: int

    def case(self) -> Case:
        """The case with this output alone, and without its thinking unless the judge read that.

        Its `meta` holds the notes that a judge is shown beside it, under their titles.
        """
        whole, outputs = case_as_judged(self.judgment), self.judgment.outputs_as_read()
        alone = replace(whole, outputs=(outputs[self.place],), models=(), criteria=(), labels=())
        asked = self.judgment.question
        standard = asked.rubric or asked.template, asked.wording, asked.legend
        notes = {"What the output was judged by": "\n".join(filter(None, standard))}
        if winners := [number for number in self.judgment.best if number != self.place + 1]:
            notes["Another output, which the judge preferred"] = written_out(
                outputs[winners[0] - 1]
            )
        notes["Where it fell short"] = self.shortfalls()
        notes["The reasons that were given for its verdict"] = self.reasons()
        shown = {title: excerpt(text, LONGEST_NOTE) for title, text in notes.items() if text}
        return replace(alone, meta=shown, suite=None, thought_opened="never")

    def verdict(self) -> str:
        judgment = self.judgment
        if judgment.kind.shows > 1:
            return "it lost to another output" if judgment.best else "it tied with another output"
        if judgment.value is None:
            return "it failed"
        return judgment.in_exact_words(judgment.value, with_scale=True)

    def shortfalls(self) -> str:
        """The criteria, questions and claims on which it fell short, one a line."""
        asked = {one.criterion: one.wording for one in self.judgment.question.parts}
        lines = [
            f"{asked.get(part.criterion) or part.criterion} "
            f"({part.in_exact_words(part.value, with_scale=True)})"
            for part in self.judgment.parts()
            if falls_short(part)
        ]
        claims = self.judgment.result.claims
        lines += [f"Unsupported: {claim.text}" for claim in claims if claim.supported is False]
        return "\n".join(lines)

    def reasons(self) -> str:
        """What the judge wrote against it. Empty if the judge gave only its verdict."""
        judgment = self.judgment
        votes = [one for one in judgment.votes_with_reasons() if not one.error]
        votes.sort(key=lambda one: one.score or 0)  # Of a jury, the sternest member speaks.
        if short := [part.criterion for part in judgment.parts() if falls_short(part)]:
            said = {one.criterion: one.text.strip() for one in reversed(votes)}
            return "\n".join(said[name] for name in short if name in said)
        number = self.place + 1
        vote = next((one for one in votes if number in one.order and one.winner != number), None)
        if not vote or len(vote.order) == 1:
            return vote.text.strip() if vote else ""
        letter = LETTERS[vote.order.index(number)]
        return f"(The output that failed is Output ({letter}) here.) {vote.text.strip()}"
