"""Tells the refusals of a rate limit from random 429s, which come at any rate."""

import itertools
import math

from msgspec import Struct

LIMIT_SHARE = 0.8  # The share of calls that an empty limiter refuses, if they come at once.
MOST_RANDOM_SHARE = 0.4  # A larger share of refusals is taken for a limit.
ODDS = 25  # Against taking a random run for a limit, in all the calls that are remembered.
MOST_REFUSALS, MOST_CALLS = 256, 2000  # That are remembered.
DECAY = 0.8  # The weight of older counts.
SEVERAL = 5  # So many lone refusals ahead of a run show that there are random ones too.
FALL, DEEPEST_FALL = 0.75, 0.55  # A rate that falls to this share of the best renews suspicion.


class RandomRefusals(Struct, gc=False):
    """Tests a refusal by sending the next call at once: a real limiter refuses that one too.

    Refusals count as a limit once they form a run too dense for chance, by a likelihood ratio
    test. Random ones are then no longer `suspected`, until refusals keep coming although the rate
    has fallen.
    """

    suspected: bool = True
    test_calls: int = 0  # Calls that are to go at once.
    lone: float = 0.0  # Lone refusals among so many `calls`, up to the one numbered `since`.
    calls: float = 0.0
    since: int = 0
    undecided: list[int] = []  # The numbers of later calls that were refused, in any order.
    run: int = 0  # How many of them make the densest run.
    best_rate: float | None = None  # The highest that was measured since the last run.
    fall: float = FALL

    def run_length(self, number: int) -> int:
        """Count a refusal of this call. Gives the length of its run, or 0 if it may be random."""
        if not self.suspected:
            self._count(1, number)
            return 1
        self._forget(number)
        lone = self.lone + len(self.undecided) - self.run
        share = min((lone + 1) / (self.calls + max(0, number - self.since) + 10), MOST_RANDOM_SHARE)
        self.undecided.append(number)
        evidence, first, self.run = _densest(sorted(self.undecided), share)
        if evidence < math.log(ODDS * (lone + 3)):
            self.test_calls += 1
            return 0
        lone, run = sum(other < first for other in self.undecided), self.run
        self.rule_out()
        self.suspected = lone >= SEVERAL
        # Testing costs refusals. If it found no random ones, only a deeper fall starts it again.
        in_vain = self.since and lone < 2
        self.fall = max(DEEPEST_FALL, FALL * self.fall) if in_vain else FALL
        self._count(lone, number)
        return run

    def rule_out(self) -> None:
        """The refusals come from a limit."""
        self.suspected, self.undecided, self.run, self.best_rate = False, [], 0, None

    def boost(self, rate: float, taken: int) -> float:
        """By how much to exceed a measured rate, to undo a fall that may have been random."""
        if self.best_rate is None:
            self.best_rate = 0.0  # The first measure includes what the limiter had saved up.
        elif taken > 1:
            self.best_rate = max(self.best_rate, rate)
        self.suspected = self.suspected or rate < self.fall * self.best_rate
        return max(1.0, self.best_rate / rate) if self.suspected else 1.0

    def _count(self, lone: int, number: int) -> None:
        self.lone = DECAY * self.lone + lone
        self.calls = DECAY * self.calls + max(0, number - self.since)
        self.since = number

    def _forget(self, number: int) -> None:
        refused = self.undecided
        while refused and (len(refused) >= MOST_REFUSALS or refused[0] < number - MOST_CALLS):
            self.lone, self.calls, self.since = 0.0, 0.0, refused.pop(0)
        self.run = min(self.run, len(refused))


def _densest(refused: list[int], share: float) -> tuple[float, int, int]:
    """The run that speaks most for a limit: its log likelihood ratio, first call and length."""
    for_limit, for_chance = math.log(LIMIT_SHARE / share), math.log((1 - share) / (1 - LIMIT_SHARE))
    best = evidence, first, length = 0.0, refused[0], 1
    for before, number in itertools.pairwise(refused):
        evidence += for_limit - (number - before - 1) * for_chance
        first, length = (first, length + 1) if evidence > 0 else (number, 1)
        evidence = max(0.0, evidence)
        best = max(best, (evidence, first, length))
    return best
