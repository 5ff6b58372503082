"""A reward model as a judge: one call scores each output, and the higher score wins."""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from ...records import (
    Call,
    Case,
    CaseFailed,
    Message,
    Notice,
    Params,
    Problem,
    StackError,
    Text,
    Vote,
)
from ..brief import Brief, Verdict, View
from ..concurrency import eagerly
from ..kinds.base import gathered
from ..kinds.best import ranked
from ..model import Model
from ..responding import conversation_of

SURE_GAP = 50.0  # Between stand-ins for scores. Its Bradley-Terry probability rounds to 1.
SUSPECT_AFTER = 50  # So many scores, if all are from 0 to 1, suggest a sigmoid.
ACTIVATED = (
    "Every score of {} so far is from 0 to 1, so the server may be applying a sigmoid, which makes "
    "false ties and wrong confidences. vLLM up to 0.11.0 cannot be asked to leave it out. Upgrade "
    """it, or start it with --override-pooler-config '{{"softmax": false}}'."""
)


class RewardModel:
    """Alone it gives one vote, as `rate` does. `in_panel`, it votes on each view, as others do.

    A panel never sees its raw scores except as members of those votes, so it cannot average them.
    """

    def __init__(self, model: Model, notice: Notice, *, in_panel: bool) -> None:
        self._model, self._notice, self._in_panel = model, notice, in_panel
        self._scores, self._all_shares = 0, True

    async def __call__(self, brief: Brief) -> Verdict:
        if not self._in_panel:
            self._check_nothing_added(brief)
        numbers = sorted({number for view in brief.views for number in view})
        ratings = await eagerly([self._rating(brief, number) for number in numbers])
        if len(brief.views[0]) == 1:
            return Verdict(tuple(ratings))
        vote = replace(_compared(ratings), model=self._model.name)
        if self._in_panel:
            return Verdict(tuple(_on_view(vote, view) for view in brief.views))
        return Verdict((vote,))

    def _check_nothing_added(self, brief: Brief) -> None:
        name = self._model.name
        if brief.notes or brief.explain or brief.examples is not None:
            raise StackError(f"{name} is a reward model, and reads nothing that a layer adds.")

    async def _rating(self, brief: Brief, number: int) -> Vote:
        vote = Vote((number,), model=self._model.name)
        try:
            reply = await brief.ask(self._call(brief.case, brief.case.outputs[number - 1]))
        except CaseFailed as error:
            return replace(vote, error=Problem(error.kind, error.message), failed=True)
        if reply.stand_in:
            return replace(vote, score=-SURE_GAP * number if reply.stand_in == "consistent" else 0)
        score = float(reply.text)
        self._watch(score)
        return replace(vote, score=score, served_by=reply.served_by)

    def _call(self, case: Case, output: Text) -> Call:
        """It holds nothing of the other outputs, so every pair and order shares its reply."""
        answer = (Message("assistant", output),) if isinstance(output, str) else output
        params = Params(extra=self._model.params.extra)
        if case.tools:  # These routes have no field for them, but a chat template takes them.
            extra = params.extra or {}
            given = {"tools": case.tools} | extra.get("chat_template_kwargs", {})
            params = replace(params, extra=extra | {"chat_template_kwargs": given})
        messages = (*conversation_of(case), *answer)
        return Call(self._model.name, messages, params, cap=1, purpose="score")

    def _watch(self, score: float) -> None:
        self._scores += 1
        self._all_shares &= 0 <= score <= 1
        if self._all_shares and self._scores == SUSPECT_AFTER:
            self._notice(ACTIVATED.format(self._model.name))


def _compared(ratings: Sequence[Vote]) -> Vote:
    """The confidence is the top's Bradley-Terry probability, which such models are trained on."""
    vote = ranked(gathered(ratings), [rating.score for rating in ratings])
    if not vote.error:
        scores = [rating.score or 0 for rating in ratings]
        top = max(scores)
        vote = replace(vote, confidence=1 / math.fsum(math.exp(score - top) for score in scores))
    return vote if len(ratings) > 2 else replace(vote, output_scores=())


def _on_view(vote: Vote, view: View) -> Vote:
    """The vote without its raw scores. Outputs that tie at the top of a list share it."""
    scores = vote.output_scores if vote.winner == "tie" else ()
    top = max((score for score in scores if score is not None), default=None)
    shares = tuple((score == top) / scores.count(top) for score in scores)
    return replace(vote, order=view, output_scores=shares)
