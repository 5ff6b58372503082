"""Verdicts such as A>>B, in the replies and the files of Arena-Hard and JudgeBench."""

import re
from collections.abc import Sequence
from typing import Any, Literal

from ....records import Problem, Reply, Text, Vote
from ....strategies.brief import BOTH_ORDERS
from ....strategies.kinds.best import Best
from ....strategies.parsing.quotations import texts_of

_LEVELS = {"A>>B": 3, "A>B": 1, "A=B": 0, "B=A": 0, "B>A": -1, "B>>A": -3}
_LEVELS |= {name[::-1].replace(">", "<"): level for name, level in _LEVELS.items()}
_TOKEN = re.compile(r"\[\[([AB<>=]+)\]\]")
_UNPARSED = Problem("unparsed", "The official tool found no verdict in the reply.")
_FAILED = Problem("failed", "The official tool's call failed.")


class Levels(Best, frozen=True):
    """Five levels, read as the official tools do: a token counts, whatever is said around it.

    Of several that differ, the last counts or none does. The usual reader takes over where that
    gives no verdict, or the judge may be quoting a token from the case.
    """

    choices: Literal["two", "ties", "five"] = "five"
    last_counts: bool = False

    def read(self, vote: Vote, reply: Reply, shown: Sequence[Text], weighted: bool) -> Vote:
        tokens = _TOKEN.findall(vote.text)
        settled = tokens and (self.last_counts or len(set(tokens)) == 1) and reply.finish == "stop"
        planted = any(map(_TOKEN.search, texts_of(shown)))
        if settled and not planted and not self.pattern:
            return Best(pattern=_TOKEN).read(vote, reply, shown, weighted)
        return super().read(vote, reply, shown, weighted)


def stored_votes(games: Sequence[tuple[str | None, str] | None]) -> list[Vote]:
    """From each order's verdict, in which A was shown first, and reply. None is a failed call."""
    votes = []
    for order, game in zip(BOTH_ORDERS, games or [None], strict=False):
        verdict, reply = game or (None, "")
        if (level := _LEVELS.get(verdict or "")) is None:
            votes.append(Vote(order, reply, error=_UNPARSED if game else _FAILED, failed=not game))
        else:
            winner: Any = order[level < 0] if level else "tie"
            votes.append(Vote(order, reply, winner, weight=abs(level) or 1))
    return votes
