"""What went wrong in the judging of a case, and who is at fault: the provider or a completion."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from ..records import PROVIDER_TROUBLE, Problem, Result, Vote

Cause = Literal["provider", "completion"]

Meeting = frozenset[int]
"""The outputs that a judge saw together, numbered from 1."""


class Fault(NamedTuple):
    meeting: Meeting
    cause: Cause
    problem: Problem


def faults_in(result: Result, outputs: int) -> list[Fault]:
    """The faults that bear on the rewards of a case with so many `outputs`, a completion's first.

    A completion's fault counts even where the result is sound. A jury goes on without a member
    that gave no verdict, and a cascade without a tier, and that one might have scored lowest.
    """
    everyone = frozenset(range(1, outputs + 1))
    broken = [vote for vote in _innermost(_all_votes(result)) if vote.error]
    # A cascade that abstains is at fault only if no later tier or other juror settles the case.
    decisive = list(_innermost(result.votes)) if result.error and broken else []
    faults = [
        Fault(frozenset(vote.order) or everyone, _cause(vote.error, vote.failed), vote.error)
        for vote in broken
        if vote.error and (vote.error.kind != "abstained" or vote in decisive)
    ]
    if result.error and not faults:
        return [Fault(everyone, _cause(result.error, result.status == "error"), result.error)]
    trouble = [fault for fault in faults if fault.cause == "provider"] if result.error else []
    # A cascade might not have abstained, had the tier that the provider failed answered.
    troubled = {fault.meeting for fault in trouble}
    return [
        fault
        for fault in faults
        if fault.cause == "completion"
        if not (fault.problem.kind == "abstained" and fault.meeting in troubled)
    ] + trouble


def meetings_in(result: Result) -> set[Meeting]:
    return {frozenset(vote.order) for vote in _innermost(_all_votes(result)) if vote.order}


def _cause(problem: Problem, got_no_reply: bool) -> Cause:
    """Any kind that is not known to be the provider's is one that a policy could learn to cause."""
    return "provider" if got_no_reply and problem.kind in PROVIDER_TROUBLE else "completion"


def _all_votes(result: Result) -> list[Vote]:
    return [vote for votes in (result.votes, *result.stages) for vote in votes]


def _innermost(votes: Iterable[Vote]) -> Iterator[Vote]:
    """The votes that have no members, and those with an error that none of their members has."""
    for vote in votes:
        members = list(_innermost(vote.members))
        yield from members
        if not members or (vote.error and not any(member.error for member in members)):
            yield vote
