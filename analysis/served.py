"""Which models answered, and whether the one behind a name has changed.

A judge is asked for by a name, which a provider may point at another model on any day. Each vote
records the model that served it. A vote that does not, such as one from an older cache, is no
evidence of a change.
"""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from ..records import Result, Vote

ServedPairs = frozenset[tuple[str, str]]
"""Each model that was asked, with a model that answered for it."""

ServedCounts = dict[str, dict[str, int]]
"""For each model that was asked, the number of results that each model answered for it."""

MOST_NAMED = 4


def served_pairs(result: Result) -> ServedPairs:
    """Who answered any of the result's votes, in any stage and as any member of a pooled vote."""
    found: set[tuple[str, str]] = set()
    _gather(result.votes, found)
    for stage in result.stages:
        _gather(stage, found)
    return frozenset(found)


def _gather(votes: Iterable[Vote], found: set[tuple[str, str]]) -> None:
    for vote in votes:
        if vote.served_by and vote.model:
            found.add((vote.model, vote.served_by))
        if vote.members:
            _gather(vote.members, found)


@functools.lru_cache(1024)
def versions(pairs: ServedPairs) -> dict[str, str]:
    """For each model that one result asked, who answered. Several are joined, as in "v1 + v2"."""
    found = defaultdict(list)
    for asked, served in sorted(pairs):
        found[asked].append(served)
    return {asked: " + ".join(served) for asked, served in found.items()}


class Served:
    """Counts results by the models that answered them."""

    def __init__(self, results: Mapping[ServedPairs, int] | None = None) -> None:
        self._results: Counter[ServedPairs] = Counter(results)

    def add(self, result: Result) -> None:
        self.add_pairs(served_pairs(result))

    def add_pairs(self, pairs: ServedPairs) -> None:
        self._results[pairs] += 1

    def update(self, other: "Served") -> None:
        self._results.update(other._results)

    def counts(self) -> ServedCounts:
        """In the order of the names. A result that two models answered counts for both."""
        found: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for pairs, count in self._results.items():
            for asked, served in pairs:
                found[asked][served] += count
        return {asked: dict(sorted(found[asked].items())) for asked in sorted(found)}


def changes(*accumulators: Served) -> ServedCounts:
    """The asked models that more than one model answered for, in all of these together.

    The members of a jury or cascade are asked under different names, and so are no change.
    """
    whole = Served()
    for one in accumulators:
        whole.update(one)
    return {asked: served for asked, served in whole.counts().items() if len(served) > 1}


def change_sentence(changed: ServedCounts) -> str:
    """One sentence that names what `changes` found."""
    clauses = (f"{asked} was answered by {_listed(served)}" for asked, served in changed.items())
    return f"The judge changed: {', and '.join(clauses)}."


def _listed(served: Mapping[str, int]) -> str:
    named = sorted(served, key=lambda name: -served[name])[:MOST_NAMED]
    parts = [
        f"{name} in {served[name]:,} result{'' if served[name] == 1 else 's'}"
        for name in sorted(named)
    ]
    if len(served) > len(named):
        parts.append(f"{len(served) - len(named):,} more")
    return f"{', by '.join(parts[:-1])} and by {parts[-1]}"
