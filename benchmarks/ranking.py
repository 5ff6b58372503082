"""What `judgeline rank` saves, and how often it errs, on WildBench's recorded scores.

The higher score on a prompt wins the pair. Each run drives the command's own planner, with its lag
and its stopping rule, and is set beside uniform sampling under the same rule.

    python benchmarks/ranking.py [RUNS]
"""

import csv
import gzip
import itertools
import sys
from pathlib import Path

import numpy as np
from scipy.stats import kendalltau

from judgeline.analysis.stats.ratings import Games, fit
from judgeline.tasks.rank.matchmaker import Matchmaker

DATA = Path(__file__).parents[2] / "shared/data/ranking/wildbench_scores.csv.gz"


class Uniform(Matchmaker):
    """Takes all pairs in turn, for as long as the same rule wants more."""

    def _choose(self, count):
        if not (self._open & (self.taken < self._prompts)).any():
            return []
        pairs = self._random.permutation(list(itertools.combinations(range(self.size), 2)))
        pairs = sorted(pairs.tolist(), key=lambda pair: self.taken[*pair])
        left = (pair for pair in itertools.cycle(pairs))
        chosen = itertools.islice(left, count)
        return [self._take(*pair) for pair in chosen if self.taken[*pair] < self._prompts[*pair]]


def wildbench():
    with gzip.open(DATA, "rt") as lines:
        rows = [row[1:] for row in csv.reader(lines)][1:]
    return np.array([row for row in rows if all(row)], float)


def strengths(games, size):
    return fit(Games(*map(np.array, zip(*games, strict=True))), size).strengths


def outcome(scores, prompt, first, second):
    return (1 + np.sign(scores[prompt, second] - scores[prompt, first])) / 2


def play(kind, scores, seed, most=np.inf, **options):
    """The planner at its end, and the games in the order that they were paid for."""
    count, size = scores.shape
    random = np.random.default_rng([seed, 1])
    orders = {pair: random.permutation(count) for pair in itertools.combinations(range(size), 2)}
    planner, games = kind(count * (1 - np.eye(size, dtype=int)), seed=seed, **options), []
    while len(games) < most and (matches := planner.next_round()) is not None:
        for first, second, nth in matches:
            prompt = int(orders[first, second][nth])
            games.append((first, second, outcome(scores, prompt, first, second), prompt))
            planner.record((first, second, nth), *games[-1][2:])
    return planner, games


def winners(scores, truth, runs, every):
    for kind in (Matchmaker, Uniform):
        ends = [play(kind, scores, seed, top=1) for seed in range(runs)]
        right = sum(planner.standing()[0][0] == truth.argmax() for planner, _ in ends)
        shown = sum(planner.standing()[1].sum(1).max() == len(truth) - 1 for planner, _ in ends)
        used = [len(games) for _, games in ends]
        print(
            f"--top 1, {kind.__name__}: right in {right} of {runs} runs and settled in {shown}, "
            f"{np.mean(used):,.0f} comparisons ({np.mean(used) / every:.1%} of all; "
            f"at most {max(used):,})"
        )


def orders(scores, truth, runs):
    marks = range(1200, 3601, 200)
    for kind in (Matchmaker, Uniform):
        taus = np.zeros(len(marks))
        for seed in range(runs):
            games = play(kind, scores, seed, marks[-1])[1]
            found = (strengths(games[:mark], len(truth)) for mark in marks)
            taus += [kendalltau(one, truth).statistic / runs for one in found]
        below = np.flatnonzero(taus < 0.95)[-1]
        needed = np.interp(0.95, taus[below : below + 2], marks[below : below + 2])
        print(f"order, {kind.__name__}: mean Kendall's tau stays above 0.95 from {needed:,.0f}")


def whole_runs(scores, truth, runs, every):
    ends = [play(Matchmaker, scores, seed) for seed in range(runs)]
    used = np.mean([len(games) for _, games in ends])
    wrong = sum((planner.standing()[1] & np.less.outer(truth, truth)).any() for planner, _ in ends)
    tau = np.mean([kendalltau(strengths(games, len(truth)), truth).statistic for _, games in ends])
    print(
        f"order, to its end: {used:,.0f} comparisons ({used / every:.1%} of all), tau {tau:.3f}, "
        f"a wrong claim in {wrong} of {runs} runs"
    )


def equals(scores, runs):
    """Dealing each prompt's scores out at random makes the models equal."""
    for size in (2, 12):
        claims = crowned = 0
        for seed in range(runs):
            dealt = np.random.default_rng([seed, 2]).permuted(scores[:500], axis=1)[:, :size]
            better = play(Matchmaker, dealt, seed, top=1)[0].standing()[1]
            claims, crowned = claims + better.any(), crowned + (better.sum(1) == size - 1).any()
        print(f"{size} equal models: a winner in {crowned} of {runs} runs, any claim in {claims}")


def main(runs=100):
    scores = wildbench()
    count, size = scores.shape
    pairs = itertools.product(range(count), itertools.combinations(range(size), 2))
    games = [(*pair, outcome(scores, prompt, *pair), prompt) for prompt, pair in pairs]
    truth = strengths(games, size)
    print(f"{size} models on {count:,} prompts: {len(games):,} comparisons in all")
    winners(scores, truth, runs, len(games))
    orders(scores, truth, runs)
    whole_runs(scores, truth, max(1, runs // 5), len(games))
    equals(scores, runs)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
