"""Chooses which pairs of models to judge next, and knows when a ranking is settled."""

import itertools
import math
from collections import deque
from collections.abc import Sequence

import numpy as np
from scipy.special import expit, logit

from ...analysis.conclusion import Evidence
from ...analysis.report.standings import Standings, columns_of, game_type
from ...analysis.stats.intervals import Array
from ...analysis.stats.ratings import fit_pairings, gap_margins, gap_variances

OPENING = 8  # Comparisons for each model before any result is known.
DEPTH = 4  # Rounds that are under way at once.
SMALLEST_ROUND, LARGEST_ROUND = 24, 1024
GROWTH = 1 / 16  # The size of a round, as a share of all that went before it.
PRIOR = 0.25  # The precision of a strength before any game, in logits.
HOPELESS = 24  # Comparisons of a model, none of them scored, after which it gets no more.

HOPELESS_FALL = 0.75  # The part of a lead that unscored games may take, if more are to settle it.
CONFOUNDED = 5  # A control whose margin is so many times the judge's cannot settle anything.

Match = tuple[int, int, int]
"""Two models, the lower number first, and which of their prompts to use, counted from zero."""


class Matchmaker:
    """Plans a ranking in rounds, each from the results of all but the last few rounds before it.

    That lag keeps calls in flight, and makes the plan independent of the order in which replies
    arrive, so a rerun asks for the same calls. Two models are settled once one is shown to be
    better, or their win rate is shown to be within `tolerance` of even, or their prompts run out,
    or failures or length leave a doubt that more games cannot remove.

    `prompts` counts the prompts that each two models share. `earlier` counts those that an earlier
    ranking used: they come first, and its models do not meet each other again.
    """

    def __init__(
        self,
        prompts: Array,
        *,
        top: int | None = None,
        risk: float = 0.05,
        tolerance: float = 0.1,
        seed: int = 0,
        earlier: Array | None = None,
    ) -> None:
        self.size, self.top, self.risk = len(prompts), top or len(prompts), risk
        self._close = float(logit(0.5 + tolerance))
        self._random = np.random.default_rng(abs(seed))
        self._earlier = np.zeros_like(prompts) if earlier is None else earlier
        placed = self._earlier.any(axis=1)
        self._prompts = np.where(np.outer(placed, placed), self._earlier, prompts)
        self.taken = np.zeros_like(prompts)
        self._rounds: deque[list[Match]] = deque()
        self._outcomes: dict[Match, tuple[float, int, Sequence[int]]] = {}
        self._games = np.empty(0, game_type())
        self._won = np.zeros(prompts.shape)
        self._failed = np.zeros(prompts.shape)
        self._strengths = np.zeros(self.size)
        self._order = list(range(self.size))
        self._better = np.zeros(prompts.shape, bool)
        self._open = np.ones(prompts.shape, bool)
        self._add_round(self._opening())
        self._started = False

    def record(
        self, match: Match, outcome: float | None, prompt: int, lengths: Sequence[int] = (0, 0)
    ) -> None:
        """`outcome` is the second model's share of the win, or None if the judge gave none."""
        self._outcomes[match] = math.nan if outcome is None else outcome, prompt, lengths

    def next_round(self) -> list[Match] | None:
        """Matches to start, which are none until more are recorded. None is the end."""
        if not self._started:
            self._started = True
            return self._rounds[0]
        while True:
            if len(self._rounds) < DEPTH and (matches := self._choose(self._round_size())):
                return self._add_round(matches)
            if not self._rounds:
                return None
            if not all(match in self._outcomes for match in self._rounds[0]):
                return []
            self._learn(self._rounds.popleft())

    def standing(self) -> tuple[list[int], Array] | None:
        """At the end: the scored models, best first, and which, by row, are shown to beat which."""
        if self._outcomes:  # It was cut short.
            self._learn(list(self._outcomes))
        games = (self._won + self._won.T).sum(axis=1)
        order = [model for model in self._order if games[model]]
        return (order, self._better) if order else None

    def _round_size(self) -> int:
        return min(LARGEST_ROUND, max(SMALLEST_ROUND, round(GROWTH * self.taken.sum() / 2)))

    def _add_round(self, matches: list[Match]) -> list[Match]:
        self._rounds.append(matches)
        return matches

    def _take(self, one: int, other: int) -> Match:
        match = min(one, other), max(one, other), int(self.taken[one, other])
        self.taken[one, other] = self.taken[other, one] = match[2] + 1
        return match

    def _opening(self) -> list[Match]:
        """The earlier ranking's matches, and a few for each new model against random others."""
        pairs = zip(*np.nonzero(np.triu(self._earlier)), strict=True)
        matches = [
            self._take(int(one), int(other))
            for one, other in pairs
            for _ in range(self._earlier[one, other])
        ]
        for _ in range(OPENING // 2):
            ring = self._random.permutation(self.size).tolist()
            for one, other in itertools.pairwise([*ring, ring[0]]):
                if self.taken[one, other] < self._prompts[one, other]:
                    matches.append(self._take(one, other))
        return matches

    def _learn(self, matches: list[Match]) -> None:
        games = []
        for match in matches:
            (first, second, _), (outcome, prompt, lengths) = match, self._outcomes.pop(match)
            failed, unlabelled = math.isnan(outcome), (math.nan, math.nan)
            games.append((prompt, first, second, outcome, *unlabelled, failed, 0, *lengths, ()))
            if failed:
                self._failed[[first, second], [second, first]] += 1
            else:
                self._won[[first, second], [second, first]] += 1 - outcome, outcome
        hopeless = (self._failed.sum(1) >= HOPELESS) & ~(self._won + self._won.T).any(axis=1)
        self._prompts = np.where(np.logical_or.outer(hopeless, hopeless), self.taken, self._prompts)
        self._games = np.concatenate([self._games, np.array(games, self._games.dtype)])
        if not self._won.any():
            return
        columns = columns_of(self._games)
        standings = Standings(lambda: [columns], self.size, True, self.risk)
        standings.add_checks()
        found, self._better = standings.ratings, standings.better()
        self._order = np.argsort(-found.strengths.round(9), kind="stable").tolist()
        gaps = abs(np.subtract.outer(found.strengths, found.strengths))
        close = gaps + gap_margins(found, True, self.risk) < self._close
        settled = self._better | close | self._cannot_settle(standings.evidence)
        leading = np.isin(np.arange(self.size), self._order[: self.top])
        self._open = ~(settled | settled.T) & np.logical_or.outer(leading, leading)
        # A prior holds these back, since a few lucky wins must not steer the choice.
        self._strengths, _ = fit_pairings(self._won, PRIOR)

    def _cannot_settle(self, evidence: Evidence) -> Array:
        """The leads that the judge shows, but that more games would not make stand."""
        judge = evidence.judge
        stuck = judge.fall >= HOPELESS_FALL * judge.value
        for control in evidence.controls.values():
            _, low, high, *_ = control.estimate
            blurred = high - low > CONFOUNDED * (judge.high - judge.low)
            stuck = stuck | (control.inflates & (blurred | (high < self._close)))
        return np.asarray(stuck & (judge.low > 0))

    def _covariance(self, games: Array) -> Array:
        chances = expit(np.subtract.outer(self._strengths, self._strengths))
        precision = _laplacian(games * chances * chances.T) + PRIOR * np.eye(self.size)
        return np.linalg.inv(precision)

    def _choose(self, count: int) -> list[Match]:
        """One at a time, the match that most narrows the gaps whose sign is in doubt."""
        left = self.taken < self._prompts
        if not (wanted := self._open & left).any():
            return []
        gaps = np.subtract.outer(self._strengths, self._strengths)
        scored = (1 + self._won + self._won.T) / (1 + self._won + self._won.T + self._failed)
        information = expit(gaps) * expit(-gaps) * scored
        covariance = self._covariance(self.taken - self._failed)  # With the matches under way.
        variances = gap_variances(covariance) + np.eye(self.size)
        doubt = wanted * np.exp(-np.minimum(gaps**2 / variances / 2, 500)) / variances
        goals = _laplacian(doubt / doubt.max())
        leverage = covariance @ goals @ covariance
        matches: list[Match] = []
        while len(matches) < count and (left := self.taken < self._prompts).any():
            shrink = information / (1 + information * gap_variances(covariance))
            gains = np.where(left, shrink * gap_variances(leverage), -np.inf)
            # Rounded, so that another machine's last bits do not change the plan.
            one, other = divmod(int((gains / gains.max()).round(6).argmax()), self.size)
            matches.append(self._take(one, other))
            # One more game changes both matrices by a term of low rank.
            moved, step = covariance[one] - covariance[other], shrink[one, other]
            levered = leverage[one] - leverage[other]
            cross = np.outer(moved, step * (levered - step * (moved @ goals @ moved) / 2 * moved))
            leverage -= cross + cross.T
            covariance -= step * np.outer(moved, moved)
        return matches


def _laplacian(weights: Array) -> Array:
    return np.asarray(np.diag(weights.sum(axis=1)) - weights)
