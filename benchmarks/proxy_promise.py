"""How often a proxy's promise is broken, in simulated runs of the code that chooses the rows.

python benchmarks/proxy_promise.py [--runs 1000] [--only WORD]
"""

import argparse
import math

import numpy as np
from harness import header, row
from proxy_scenes import speechmap

from judgeline.records import Case, no_notice
from judgeline.tasks.proxy.model import Proxy
from judgeline.tasks.proxy.promise import FAILED, Agreement, PrecisionAndRecall
from judgeline.tasks.proxy.settling import BATCHES, DIRECT, Settling
from judgeline.tasks.proxy.table import Table

ROWS, RISK = 4000, 0.05
AGREEMENT, BOTH = Agreement(0.95, RISK), PrecisionAndRecall(0.9, 0.9, RISK)


class Stubborn:
    """Stands in for a proxy that claims skill, learns nothing, and never lowers its confidence."""

    has_skill = True

    def __init__(self, answers, doubts):
        self.answers, self._doubts = answers, doubts

    def doubts(self, rows, answers):
        return self._doubts[rows]

    def check(self, rows, labels, at_random):
        pass

    def is_worth_refitting(self, labelled):
        return False


def useless(seed):
    """It guesses, and says that it is nearly sure."""
    random = np.random.default_rng([seed, 1])
    truth, answers = random.integers(2, size=(2, ROWS))
    return Stubborn(answers, random.uniform(0, 0.04, ROWS)), truth


def confidently_wrong(share):
    """It is wrong on just the rows of which it is surest, so only the audit can find them."""

    def make(seed):
        truth = np.arange(ROWS) % 2
        answers = np.where(np.arange(ROWS) < share * ROWS, 1 - truth, truth)
        return Stubborn(answers, np.linspace(0.001, 0.04, ROWS)), truth

    return make


def with_failures(seed):
    """The judge gives no verdict on every fiftieth row."""
    proxy, truth = confidently_wrong(0.04)(seed)
    truth[::50] = FAILED
    return proxy, truth


def sorted_file():
    """The real proxy, on 2,000 of SpeechMap's rows in the order of their answers."""
    speech, table = speechmap(), Table(())
    places = np.random.default_rng(0).permutation(len(speech.rows))[:2000]
    speech = speech.some(sorted(places, key=speech.replies.__getitem__))
    for one in speech.rows:
        table.add(Case(one["input"], (one["output"],), models=(one["model"],)))
    list(table.featurise(np.arange(len(table)), None))
    truth = np.unique(speech.replies, return_inverse=True)[1]
    return lambda seed: (Proxy(table.features), truth)


def scenes():
    yield "Useless", useless, AGREEMENT, DIRECT, math.inf
    for share in (0.053, 0.06, 0.1):
        yield (
            f"Sure, and wrong on {share:.1%}",
            confidently_wrong(share),
            AGREEMENT,
            DIRECT,
            math.inf,
        )
    yield (
        "Sure, and wrong on 5.3%, in batches",
        confidently_wrong(0.053),
        AGREEMENT,
        BATCHES,
        math.inf,
    )
    yield "Sure, and wrong on 11%", confidently_wrong(0.11), BOTH, DIRECT, math.inf
    yield "Sure, and wrong on 10%, a budget of 600", confidently_wrong(0.1), AGREEMENT, DIRECT, 600
    yield "Useless, a budget of 1,000", useless, AGREEMENT, DIRECT, 1000
    yield "Useless, a budget of 1,000", useless, BOTH, DIRECT, 1000
    yield "Sure, wrong on 4%, and 2% fail", with_failures, AGREEMENT, DIRECT, math.inf
    yield "Learned, on a sorted file", sorted_file(), AGREEMENT, DIRECT, math.inf


def run(make, promise, pace, budget, seed):
    """The share of rows that were paid for, and whether anything that the run claims is false."""
    proxy, truth = make(seed)
    settling = Settling(proxy, promise, pace, seed, no_notice)
    settling.budget = budget
    for _, awaited in settling.rounds():
        settling.labels[awaited] = truth[awaited]
    settling.end()
    answers = settling.answers
    rightly_kept = (answers & truth).sum()
    reached = {
        "agreement": (answers == truth).mean(),
        "precision": rightly_kept / max(1, answers.sum()),
        "recall": rightly_kept / truth.sum(),
    }
    claimed = promise.asked if settling.is_kept() else settling.proved()
    is_broken = any(reached[name] < share - 1e-9 for name, share in claimed.items())
    return settling.asked / len(truth), is_broken


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--only", default="")
    given = parser.parse_args()
    header("Proxy", "Promise", "Paid", "Broken")
    for title, make, promise, *rest in scenes():
        if given.only in title:
            runs = [run(make, promise, *rest, seed) for seed in range(given.runs)]
            asked = ", ".join(f"{name} {share:.0%}" for name, share in promise.asked.items())
            row(title, asked, *(f"{share:.1%}" for share in np.mean(runs, axis=0)))


if __name__ == "__main__":
    main()
