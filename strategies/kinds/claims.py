"""The share of an output's claims that the context supports."""

from collections import defaultdict
from collections.abc import Iterator

from ...records import Claim, Result, Vote
from .base import Kind, mean_of
from .scale import Scale


class Supported(Scale, frozen=True):
    """The layer `claim_by_claim` gives it, with a member for each claim. No claims, no score."""

    low: float = 0
    high: float = 1

    name = "claims"

    decided = Kind.decided  # Each member lists claims of its own, so a majority hears them all.

    def check(self, vote: Vote) -> Vote:
        return vote if vote.score is None and vote.note else super().check(vote)

    def record(self, result: Result, name: str, vote: Vote) -> None:
        """A claim that several jurors or samples found goes by the most votes."""
        super().record(result, name, vote)
        scores = defaultdict(list)
        for member in _on_claims(vote, name):
            scores[member.criterion or ""].append(member.score)
        shares = {claim: mean_of(given) for claim, given in scores.items()}
        result.claims = tuple(
            Claim(claim, None if share is None or share == 0.5 else share > 0.5)
            for claim, share in shares.items()
        )


def _on_claims(vote: Vote, name: str) -> Iterator[Vote]:
    for member in vote.members:
        yield from _on_claims(member, name) if member.criterion in (None, name) else [member]
