"""One answer for each of several questions, and a score for them all."""

import math
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from ...records import Result, StoredQuestion, Vote
from ..questions import Question
from .base import NO_ANSWER, Ends, Kind, gathered, mean_of


class Questionnaire(Kind, frozen=True):
    """Its vote has a member for each question, which the layer `each_question` asks one by one.

    The score is the weighted sum of theirs, over the sum of the positive weights.
    """

    questions: tuple[Question, ...] = ()

    name = "questionnaire"
    about_the_instruction = False

    @property
    def ends(self) -> Ends | None:
        """The scale that the questions share. If theirs differ, each counts from 0 to 1."""
        scales = set(self._scales.values())
        return (0, 1) if len(scales) > 1 else next(iter(scales), None)

    @property
    def _scales(self) -> dict[str, Ends]:
        ends = {question.criterion or "": question.kind.ends for question in self.questions}
        return {name: scale for name, scale in ends.items() if scale}

    def check(self, vote: Vote) -> Vote:
        if len(vote.members) == len(self.questions):
            pairs = zip(self.questions, self.members(vote), strict=True)
            return self.total([question.kind.check(member) for question, member in pairs])
        if vote.score is None and vote.choice is None:
            return replace(vote, error=NO_ANSWER)
        raise ValueError("A vote on several criteria has a member for each. Ask one a call instead")

    def members(self, vote: Vote) -> list[Vote]:
        """The vote on each question. What kept the whole from an answer holds for each."""
        whole = len(vote.members) != len(self.questions)
        members = [replace(vote, members=())] * len(self.questions) if whole else vote.members
        return [
            replace(
                member,
                criterion=question.criterion,
                model=member.model or vote.model,
                follow_up=member.follow_up or vote.follow_up,
            )
            for question, member in zip(self.questions, members, strict=True)
        ]

    def pool(self, members: Sequence[Vote]) -> Vote:
        """Question by question, so that one member's missing answer costs no other."""
        return self.total([kind.pool(votes) for kind, votes in self._by_question(members)])

    def majority(self, members: Sequence[Vote], unasked: int) -> Vote | None:
        answers = [kind.majority(votes, unasked) for kind, votes in self._by_question(members)]
        decided = [answer for answer in answers if answer]
        return self.total(decided) if len(decided) == len(answers) else None

    def _by_question(self, members: Sequence[Vote]) -> Iterator[tuple[Kind, Sequence[Vote]]]:
        kinds = [question.kind for question in self.questions]
        return zip(kinds, zip(*map(self.members, members), strict=True), strict=True)

    def total(self, members: Sequence[Vote]) -> Vote:
        """The vote on the whole. Questions on different scales each count from 0 to 1."""
        vote = gathered(members, members[0].order)
        if vote.error:
            return vote
        scales = self._scales
        mixed = len(set(scales.values())) > 1
        earned, possible = [], 0.0
        for question, member in zip(self.questions, members, strict=True):
            if member.score is not None:
                low, high = scales[question.criterion or ""] if mixed else (0, 1)
                earned.append(question.weight * (member.score - low) / (high - low))
                possible += max(question.weight, 0)
        confidence = mean_of([member.confidence for member in members])
        score = math.fsum(earned) / possible if possible else None
        return replace(vote, score=score, confidence=confidence)

    def conclude(self, result: Result, votes: Sequence[Vote]) -> None:
        result.score, result.votes = votes[0].score, tuple(self.members(votes[0]))
        for question, vote in zip(self.questions, result.votes, strict=True):
            question.kind.record(result, question.criterion or "", vote)
        result.scale = self.ends
        if self.ends and len(set(self._scales.values())) > 1:
            result.scales = self._scales

    def stored(self) -> StoredQuestion:
        return replace(super().stored(), parts=tuple(one.stored() for one in self.questions))
