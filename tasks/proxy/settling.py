"""Chooses the rows that the judge is asked about: to learn, to audit, and to correct errors.

It makes no call, and its choices follow from the seed and the judge's answers alone, in whatever
order those come. So a run that is started again asks for the same rows, which the cache holds.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...records import Notice
from .audit import Audit
from .forecast import Finish, Forecast, cheapest_within
from .model import Proxy
from .promise import UNKNOWN, Promise, Rows

FEWEST_FIRST, FEWEST_IN_A_ROUND = 100, 30
SCOUTS = 0.05  # The share of a round that is picked at random, to keep the doubts calibrated.
AHEAD = 0.04  # A round has at least this share of the doubtful rows, to keep the judge busy.
SPARE = 0.25  # A budget keeps this share of a finish in hand, since forecasts are rough.
WORTH_IT = 0.75  # A table is too small if even a proxy that is never wrong needs this share.
PATIENCE = 300  # The fewest random rows on which a proxy is given up. Large tables get more.
FEWEST_RARE = 50  # A proxy is not given up for want of examples of all but the commonest answer.

NO_SKILL = "The text does not show what the judge will answer"
ALL_ALIKE = "Every row so far has had the same answer, which leaves the proxy nothing to learn"

_NO_ROWS: Rows = np.zeros(0, np.intp)


class Pace(NamedTuple):
    """The size of rounds: the `first` as a share of the table, then the `growth` of those asked.

    If it `overlaps`, a round is with the judge while the next is chosen. The audit begins when the
    doubtful rows that are left are `early` times those asked.
    """

    first: float
    growth: float
    overlaps: bool
    early: float


DIRECT = Pace(first=0.001, growth=0.12, overlaps=True, early=0.05)
BATCHES = Pace(first=0.02, growth=1.0, overlaps=False, early=0.4)
"""A round of batches may take a day, so there are few."""


class Round(NamedTuple):
    """Ask the judge about `rows`. Then wait for those `awaited`, and fill in their `labels`."""

    rows: Rows
    awaited: Rows


class _Pool(NamedTuple):
    """Unjudged `rows`, the most doubtful first, and the errors that they are `allowed` to keep."""

    rows: Rows
    allowed: int
    finish: Finish

    @property
    def is_short(self) -> bool:
        """Whether the budget pays only for a looser bound."""
        return self.finish.allowed > self.allowed


def _least_cost(size: int, promise: Promise) -> float:
    """The rows that it takes to learn and to prove a proxy that is never wrong."""
    rows = np.arange(size)
    pools = zip(promise.pools(rows, rows % 2), promise.allowed(rows % 2), strict=True)
    return 2 * FEWEST_FIRST + sum(
        Forecast(np.zeros(len(pool)), promise.risk_of_a_pool).cheapest(allowed).cost
        for pool, allowed in pools
    )


def is_too_small(size: int, promise: Promise) -> bool:
    return _least_cost(size, promise) > WORTH_IT * size


class Settling:
    """Follow its `rounds` as far as you can, call `end`, and read its `answers` and its proof.

    `budget` is the number of rows that may be asked about in all, and may change between rounds.
    `frozen` has the proxy's last word on each row that was unjudged when the audit began.
    """

    def __init__(
        self, proxy: Proxy, promise: Promise, pace: Pace, seed: int, notice: Notice
    ) -> None:
        self._proxy, self.promise, self._pace, self._notice = proxy, promise, pace, notice
        self._size = size = len(proxy.answers)
        self.budget = math.inf
        self.labels: Rows = np.full(size, UNKNOWN)
        self.frozen: Rows = np.full(size, UNKNOWN)
        self.is_audited = np.zeros(size, bool)
        self.under_way = _NO_ROWS
        self.asks_all = False
        self.stage = "learning"
        self._expected: float | None = None  # The rows that will have been asked about in the end.
        self._audits: list[Audit] = []
        # Fixed orders make a run with another promise or budget ask for mostly the same rows. The
        # audit's is apart from the one that learning uses, so that it is a uniform sample.
        random = np.random.default_rng(abs(seed))
        self._scouting_order, self._audit_order = random.permutation(size), random.permutation(size)
        self._is_asked, self._is_scout = np.zeros(size, bool), np.zeros(size, bool)
        self._lessons = _NO_ROWS  # The rows that the proxy has been given, in that order.

    @property
    def asked(self) -> int:
        return int(np.count_nonzero(self._is_asked))

    @property
    def saving(self) -> float | None:
        """The share of the rows that will probably be settled, once that can be told."""
        return self._expected and max(0, 1 - max(self._expected, self.asked) / self._size)

    @property
    def is_trained(self) -> bool:
        return len(self._lessons) > 0

    @property
    def answers(self) -> Rows:
        """The judge's class for each row where it is known, and elsewhere the proxy's."""
        guesses = self.frozen if self._audits else self._proxy.answers
        return np.where(self.labels == UNKNOWN, guesses, self.labels)

    def proved(self) -> dict[str, float]:
        bounds = [audit.errors_left(self.labels) for audit in self._audits]
        return self.promise.proved(self.answers, bounds)

    def is_kept(self) -> bool:
        """Whether the promise is proved."""
        proved = self.proved()
        return all(proved[name] >= share - 1e-9 for name, share in self.promise.asked.items())

    def rounds(self) -> Iterator[Round]:
        if is_too_small(self._size, self.promise) and self.budget >= self._size:
            yield self._ask_all(
                f"{self._size:,} rows are too few for a proxy to save much under this promise"
            )
            return
        if 1 <= self.budget < min(_least_cost(self._size, self.promise), self._size):
            self._notice(
                f"The budget pays for about {int(self.budget):,} of the {self._size:,} rows, which "
                "is too few to prove this promise. The run will say what it could prove."
            )
        yield from self._learn()
        yield self._ask(_NO_ROWS)

    def end(self) -> None:
        """Fix the answers, if the rounds ended before an audit began."""
        self.stage, self._expected = "settling", self.asked
        if not self._audits:
            if UNKNOWN in self.labels:
                self._teach(np.flatnonzero(self._is_asked))
            self._freeze(self._plan(0))

    # Rounds

    def _room(self) -> float:
        return max(0, self.budget - self.asked)

    def _step(self) -> int:
        return max(FEWEST_IN_A_ROUND, round(self._pace.growth * self.asked))

    def _ask(self, rows: Rows, wait: bool = False) -> Round:
        """A round of those rows that are new and fit the budget."""
        rows = rows[~self._is_asked[rows]]
        rows = rows[: int(min(len(rows), self._room()))]
        self._is_asked[rows] = True
        if wait or not self._pace.overlaps:
            awaited, self.under_way = np.append(self.under_way, rows), _NO_ROWS
        else:
            awaited, self.under_way = self.under_way, rows
        return Round(rows, awaited)

    def _ask_all(self, reason: str) -> Round:
        self._notice(f"{reason}, so the judge is asked about every row.")
        self.budget, self.asks_all, self.stage, self._expected = math.inf, True, "", None
        return self._ask(np.arange(self._size), wait=True)

    def _scouts(self, count: int) -> Rows:
        rows = self._scouting_order[~self._is_asked[self._scouting_order]][:count]
        self._is_scout[rows] = True
        return rows

    # Learning

    def _teach(self, rows: Rows) -> None:
        """Check the proxy on those of the rows that are answered and new, and then fit it."""
        new = np.setdiff1d(rows[self.labels[rows] >= 0], self._lessons, assume_unique=True)
        self._proxy.check(new, self.labels[new], self._is_scout[new])
        self._lessons = np.append(self._lessons, new)
        if self._proxy.is_worth_refitting(len(self._lessons)):
            self._proxy.fit(self._lessons, self.labels[self._lessons])

    def _plan(self, room: float) -> list[_Pool]:
        """The unjudged rows in their pools, and the cheapest finish that so many rows pay for."""
        unjudged = self._scouting_order[self.labels[self._scouting_order] == UNKNOWN]
        answers, promise = self.answers, self.promise
        pools, forecasts = [], []
        for rows in promise.pools(unjudged, answers):
            doubts = self._proxy.doubts(rows, answers[rows])
            pools.append(rows[np.argsort(-doubts, kind="stable")])
            forecasts.append(Forecast(doubts, promise.risk_of_a_pool))
        # What a filter may get wrong depends on how many rows it will end up keeping.
        corrected = forecasts[0].cheapest(promise.allowed(answers)[0]).corrected
        allowed = promise.allowed(answers, corrected)
        return [*map(_Pool, pools, allowed, cheapest_within(forecasts, allowed, room))]

    def _learn(self) -> Iterator[Round]:
        """Buy labels until a proof is the cheapest next step, or no row or budget is left."""
        first = max(FEWEST_FIRST, round(self._pace.first * self._size))
        first = math.ceil(min(first, self.budget / 3))
        yield self._ask(self._scouts(first))
        if self._pace.overlaps:
            yield self._ask(self._scouts(first // 2))
        while self.asked < self._size and self._room() >= 1:
            self._teach(np.flatnonzero(self._is_asked))
            if not self.is_trained:  # Every row has failed.
                if not len(self.under_way):
                    return
                yield self._ask(_NO_ROWS)
                continue
            pools = self._plan((self._room() + len(self.under_way)) / (1 + SPARE))
            doubtful = sum(pool.finish.doubtful for pool in pools) - len(self.under_way)
            if self._may_freeze(pools) and doubtful <= self._pace.early * self.asked:
                yield from self._prove(pools)
                return
            step = max(self._step(), round(AHEAD * doubtful) if self._proxy.has_skill else 0)
            step = min(step, math.ceil(min(self._size, self._room()) / 4))
            if self._may_freeze(pools):
                step = min(step, max(FEWEST_IN_A_ROUND, int(doubtful)))
            if self._proxy.has_skill:
                self._expect(pools)
                yield self._ask(self._most_useful(pools, step))
            else:
                yield self._without_skill(step)

    def _may_freeze(self, pools: list[_Pool]) -> bool:
        """Forecasts leave out what is still to be learned, which gets half of a short budget."""
        is_short = any(pool.is_short for pool in pools)
        return not is_short or self.asked >= self.budget / 2

    def _expect(self, pools: list[_Pool]) -> None:
        self._expected = self.asked - len(self.under_way) + sum(pool.finish.cost for pool in pools)

    def _most_useful(self, pools: list[_Pool], count: int) -> Rows:
        """Each pool has a part, by how many of its rows are too doubtful to settle."""
        chosen = [self._scouts(round(SCOUTS * count))]
        doubtful = sum(pool.finish.doubtful + 1 for pool in pools)
        for rows, _, finish in pools:
            share = (1 - SCOUTS) * (finish.doubtful + 1) / doubtful
            chosen.append(rows[~self._is_asked[rows]][: math.ceil(share * count)])
        return np.unique(np.concatenate(chosen))

    def _without_skill(self, step: int) -> Round:
        """Only random rows can show that a proxy has skill. If many have not, it is given up."""
        counts = np.bincount(self.labels[self._lessons], minlength=1)
        has_examples = counts.sum() - counts.max() >= FEWEST_RARE or self.asked >= self._size / 4
        enough = PATIENCE + math.sqrt(self._size)
        if has_examples and self.asked - len(self.under_way) >= enough:
            reason = NO_SKILL if counts.max() < counts.sum() else ALL_ALIKE
            if self.budget >= self._size:
                return self._ask_all(reason)
            self._notice(f"{reason}, and the budget does not pay for every row.")
        return self._ask(self._scouts(2 * step if self._pace.overlaps else step))

    # Proving

    def _freeze(self, pools: list[_Pool]) -> None:
        """Fix the proxy's answers, and draw the audits."""
        self.frozen = np.where(self.labels == UNKNOWN, self._proxy.answers, UNKNOWN)
        room, risk = self._room(), self.promise.risk_of_a_pool
        for rows, allowed, finish in pools:
            count = int(min(finish.audited, room))
            room -= count
            self.is_audited[self._audit_order[np.isin(self._audit_order, rows)][:count]] = True
            self._audits.append(Audit(rows, self.frozen, self.is_audited, allowed, risk))
        self._expect(pools)

    def _prove(self, pools: list[_Pool]) -> Iterator[Round]:
        self._freeze(pools)
        self.stage, step = "auditing", self._step() if self._pace.overlaps else self._size
        yield self._ask(self._audit_order[self.is_audited[self._audit_order]], wait=True)
        self.stage, (first, *later) = "correcting", self._audits
        is_shared = later and pools[0].is_short  # The budget must last for the later pool too.
        most = int(pools[0].finish.doubtful) if is_shared else self._size
        yield from self._correct(first, step, most)
        if not is_shared:
            yield from self._top_up(first)
        for audit in later:
            yield from self._correct(audit, step, self._size)
        yield from self._top_up(first)  # With whatever a short budget has left.

    def _allowed(self) -> list[int]:
        return self.promise.allowed(self.answers, bound=self._audits[0].errors_left(self.labels))

    def _correct(self, audit: Audit, step: int, most: int) -> Iterator[Round]:
        """Judge the most doubtful rows, up to `most`, until the audit passes the rest.

        The order must not depend on the sample. So a sampled row keeps its place in it, and the
        proxy learns from it only when its turn has come.
        """
        earlier = _NO_ROWS
        while most > 0:
            if audit is not self._audits[0]:
                audit.allow(self._allowed()[1])
            if audit.is_passed(self.labels):
                break
            rows = audit.take(min(step, most), self._proxy.doubts, self.labels)
            yield self._ask(rows)
            if not self._is_asked[rows].all():  # The budget has run out.
                break
            self._teach(earlier)
            earlier, step, most = rows, round(step * (1 + self._pace.growth)), most - len(rows)
        yield self._ask(_NO_ROWS)

    def _top_up(self, audit: Audit) -> Iterator[Round]:
        """Go on until few enough errors are left. Fewer than forecast may be allowed."""
        count = FEWEST_IN_A_ROUND
        while audit.errors_left(self.labels) > self._allowed()[0] and self._room() >= 1:
            yield self._ask(audit.rows[~self._is_asked[audit.rows]][:count], wait=True)
            count *= 2
