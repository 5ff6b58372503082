"""A jury that stops asking once the vote is decided."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ...common.standing_in import STAND_IN
from ...records import Call, Reply, Vote
from ..brief import Brief, Judge, Verdict, View, by_view, stages_of
from ..concurrency import eagerly
from ..kinds.best import Best


class Juror(NamedTuple):
    """With `per_view`, its vote on a view is the same whichever others it is asked about."""

    judge: Judge
    per_view: bool


def majority(jurors: Sequence[Juror], strong_verdicts: bool) -> Judge:
    """Ask just over half of the jurors at once, and then the next while any view is undecided.

    With `strong_verdicts`, the user's own prompt offers "much better", which has more weight.
    """
    quorum = len(jurors) // 2 + 1

    async def judge(brief: Brief) -> Verdict:
        kind, poll = brief.kind, _Poll()
        if strong_verdicts and isinstance(kind, Best):
            kind = replace(kind, choices="five")

        def count(votes: Sequence[Vote]) -> Vote | None:
            return kind.majority(votes, unasked=len(jurors) - len(votes))

        verdicts = await eagerly([poll.ask(juror, brief) for juror in jurors[:quorum]])
        for juror in jurors[quorum:]:
            undecided = [view for view, votes in by_view(verdicts).items() if not count(votes)]
            if not (views := poll.views_to_ask(brief, undecided)):
                break
            verdicts.append(await poll.ask(juror, brief, views))
        # Only a simulation, or a judge that leaves out a view, ends with a view undecided.
        decided = [count(votes) or kind.pool(votes) for votes in by_view(verdicts).values()]
        return Verdict(tuple(decided), stages_of(verdicts))

    return judge


class _Poll:
    """Asks the jurors about one case, and in a simulation notes whether any vote was made up."""

    def __init__(self) -> None:
        self._substitute = STAND_IN.get()
        self._is_made_up = False

    async def ask(self, juror: Juror, brief: Brief, views: tuple[View, ...] = ()) -> Verdict:
        if views and juror.per_view:
            brief = brief.edit(views=views)
        if not self._substitute:
            return await juror.judge(brief)
        replies: list[Reply] = []

        async def ask(call: Call) -> Reply:
            replies.append(reply := await brief.ask(call))
            return reply

        verdict = await juror.judge(brief.edit(ask=ask))
        self._is_made_up |= not replies or any(reply.stand_in for reply in replies)
        return verdict

    def views_to_ask(self, brief: Brief, undecided: list[View]) -> tuple[View, ...]:
        """Made-up votes decide every view at the low end of a dry run, and none at the high end."""
        if self._substitute and self._is_made_up:
            return () if self._substitute.consistent else brief.views
        if set(undecided) <= set(brief.views):
            return tuple(undecided)
        return brief.views  # A layer such as rate or swap votes on views of its own.
