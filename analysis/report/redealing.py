"""The noise of a verdict that pools several samples, from those samples and with no call.

If nothing changed, a case's draws on the two sides are alike. Deal them out again, so that each of
two new verdicts has half of each side's, and these differ as often as noise makes the sides differ.
A real change is then in both new verdicts, and cancels.
"""

import math
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from ...records import Result, Vote
from ...strategies.kinds.base import Kind
from ..judgment import Judgment
from .differences import have_one_judge
from .flips import Flips
from .noise import Exposure, Fetch, Noise, Trial, of_trials, sampled
from .suite import Suites

MOST_RESULTS = 400


def _has_draws(judgment: Judgment) -> bool:
    """Whether its answer is nothing but its draws pooled, with no later stage and no parts."""
    result = judgment.result
    is_simple = judgment.kind.shows <= 2 and not (judgment.parts() or result.stages)
    return is_simple and all(len(vote.members) > 1 and vote.order for vote in result.votes)


def _lie_apart(kind: Kind, *sides: Sequence[Vote]) -> bool:
    numbers = ({kind.number(kind.value(draw)) for draw in draws} for draws in sides)
    ours, theirs = ({one for one in side if not math.isnan(one)} for side in numbers)
    if kind.categories or not (ours and theirs):
        return ours.isdisjoint(theirs)
    return max(ours) < min(theirs) or max(theirs) < min(ours)


def _pooled(kind: Kind, draws: Sequence[Vote]) -> Vote:
    vote = kind.pool(draws)
    if vote.choice:  # A result keeps the values of categories only in its votes.
        return replace(vote, score=next(one.score for one in draws if one.choice == vote.choice))
    return vote


def _dealt(kind: Kind, ours: Sequence[Vote], theirs: Sequence[Vote]) -> tuple[Vote, Vote]:
    """An odd draw cannot be halved. Where it would carry a clear change, both get the same one."""
    first, second = [*ours[1::2], *theirs[::2]], [*theirs[1::2], *ours[::2]]
    if len(ours) % 2 and _lie_apart(kind, ours, theirs):
        first[-1] = second[-1]
    return _pooled(kind, first), _pooled(kind, second)


def _with_votes(judgment: Judgment, votes: Sequence[Vote]) -> Result:
    if any(vote.error for vote in votes):
        return replace(judgment.result, status="unparsed")
    result = replace(judgment.result, votes=tuple(votes))
    judgment.kind.conclude(result, votes)
    return result


def _can_be_mixed(one: Judgment, other: Judgment) -> bool:
    """They need as many draws each, and a pair's models must not have changed sides."""
    ours, theirs = ([len(vote.members) for vote in each.result.votes] for each in (one, other))
    is_turned = one.pairing[0] == other.pairing[1] or one.pairing[1] == other.pairing[0]
    is_named = all(one.pairing) and one.pairing[0] != one.pairing[1]
    return bool(ours) and ours == theirs and not (is_turned and is_named)


def _redealt(one: Judgment, other: Judgment) -> Iterator[Result]:
    views = zip(one.result.votes, other.result.votes, strict=True)
    dealt = [_dealt(one.kind, ours.members, theirs.members) for ours, theirs in views]
    return (_with_votes(one, votes) for votes in zip(*dealt, strict=True))


def of_samples(flips: Flips, exposed: Exposure, fetch: Fetch, suites: Suites) -> Noise | None:
    tables = [side.table for side in flips.sides]
    if "samples" not in tables[0].key.strategy or not have_one_judge(*tables):
        return None
    trials: list[Trial] = []
    for unit in sampled(flips, exposed.could_flip, MOST_RESULTS, fetch):
        ours, theirs = ([*map(Judgment.of, results)] for results in unit)
        if not all(map(_has_draws, ours + theirs)):
            return None  # To leave out only those with a second stage would leave out the noisiest.
        if len(ours) == len(theirs) and all(map(_can_be_mixed, ours, theirs)):
            first, second = zip(*map(_redealt, ours, theirs), strict=True)
            if any(result.status != "ok" for result in (*first, *second)):
                return None  # The draws split evenly, as those of the noisiest cases do.
            trials.append((first, second))
    return of_trials("samples", trials, flips, exposed, suites)
