"""How often does a report on a run with a proxy hold the judge's mean? Seeded, with no calls.

python benchmarks/proxy_intervals.py [TRIALS [PART OF A SCENE'S NAME]]

Each trial draws a table, picks cases as a run with a proxy does, and hides the judge's answers on
the rest. The report's own estimator then reads it. Its interval is held against the mean of a full
run on that table, and against the mean of the population that the table was drawn from.
"""

import sys
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from judgeline.analysis.report.columns import CASE, PROXIED, Key, Table
from judgeline.analysis.report.proxied import estimates
from judgeline.analysis.report.suite import no_suites
from judgeline.config.conditions import figure_at

ROWS = 10_000


class Drawn(NamedTuple):
    """For each case: the judge's answer, the proxy's, how sure that is, and the instruction."""

    answers: np.ndarray
    strata: np.ndarray
    sureness: np.ndarray
    clusters: np.ndarray | None = None


class Scene(NamedTuple):
    """`audit` is the size of one sample of all strata, or of a sample of each.

    `doubted` is the share that is judged for doubt after the audit, and `group` the share of the
    cases that the report is on. A share `failing` of the judge's answers in stratum 0 is lost.
    """

    draw: Callable[[np.random.Generator], Drawn]
    kind: str = "ratings"
    scale: tuple[float, float] | None = (0, 1)
    audit: int | tuple[int, ...] = 300
    doubted: float = 0.1
    group: float = 1
    failing: float = 0


def passes(noise, prompts=ROWS):
    """The proxy sees the quality through `noise`, and the prompt makes half of its variance."""

    def draw(rng):
        clusters = np.arange(ROWS) % prompts
        quality = 0.5 + (rng.normal(size=prompts)[clusters] + rng.normal(size=ROWS)) / 2**0.5
        seen = quality + noise * rng.normal(size=ROWS)
        return Drawn(quality > 0, seen > 0, abs(seen), clusters)

    return draw


def confidently_wrong(share):
    """The judge fails this share of the cases that the proxy is surest of passing."""

    def draw(rng):
        seen = 0.5 + rng.normal(size=ROWS)
        fooled = (seen > 1) & (rng.random(ROWS) < share)
        return Drawn((seen > 0) & ~fooled, seen > 0, abs(seen))

    return draw


def pairs(rng):
    """One pair in six is a tie, which the proxy seldom says."""
    gap = 0.3 + rng.normal(size=ROWS)
    seen = gap + 0.4 * rng.normal(size=ROWS)
    return Drawn(np.digitize(gap, (-0.2, 0.2)) / 2, np.digitize(seen, (-0.01, 0.01)), abs(seen))


def rare_class(share):
    """The proxy never names the first of three categories."""

    def draw(rng):
        seen = rng.normal(size=ROWS)
        common = 1 + (seen + 0.3 * rng.normal(size=ROWS) > 0)
        return Drawn(np.where(rng.random(ROWS) < share, 0, common), seen > 0, abs(seen))

    return draw


def scores(rng):
    """From 1 to 10, of which 7 or more is kept. One output in thirty is broken, and scores 1."""
    quality = rng.normal(7, 1.5, ROWS)
    seen = quality + rng.normal(size=ROWS)
    given = np.where(rng.random(ROWS) < 1 / 30, 1, quality.round().clip(1, 10))
    return Drawn(given, seen > 6.5, abs(seen - 6.5))


def rewards(rng):
    quality = rng.normal(0, 4, ROWS)
    seen = quality + rng.normal(0, 2, ROWS)
    return Drawn(quality, seen > 2, abs(seen - 2))


SCENES = {
    "A good proxy": Scene(passes(0.2)),
    "A proxy that is never wrong": Scene(passes(0)),
    "A useless proxy": Scene(passes(100)),
    "A useless proxy, 50 shared prompts": Scene(passes(100, prompts=50)),
    "A useless proxy, 95% judged": Scene(passes(100), doubted=0.95),
    "Confidently wrong on 1%": Scene(confidently_wrong(1 / 30)),
    "Confidently wrong on 15%": Scene(confidently_wrong(0.5)),
    "The judge fails on 30% of a stratum": Scene(passes(0.5), failing=0.3),
    "Pairs with a small stratum of ties": Scene(pairs, "pairs", None, audit=150),
    "A class of 1% that the proxy never names": Scene(rare_class(0.01), "categories", None),
    "A class of 0.1%": Scene(rare_class(0.001), "categories", None),
    "Scores, 400 kept and 40 dropped audited": Scene(scores, scale=(1, 10), audit=(40, 400)),
    "Scores with no scale": Scene(rewards, scale=None, audit=(40, 400)),
    "A group of 1,000": Scene(passes(0.5), group=0.1),
    "A group of 100": Scene(passes(0.5), group=0.01),
    "A group of 200, scores": Scene(scores, scale=(1, 10), group=0.02),
}
FIGURES = {"pairs": "win_rate", "ratings": "mean_score", "categories": "shares.rare"}


def picked(scene, drawn, rng):
    """Masks of the cases that were learned from, that were audited, and that the proxy settled."""
    by_doubt = np.argsort(drawn.sureness)
    learned, audited = np.zeros((2, ROWS), bool)
    learned[by_doubt[:400]] = learned[rng.choice(ROWS, 100)] = True
    if isinstance(scene.audit, int):
        audited[rng.choice(np.flatnonzero(~learned), scene.audit, replace=False)] = True
    else:
        for stratum, size in enumerate(scene.audit):
            own = np.flatnonzero(~learned & (drawn.strata == stratum))
            audited[rng.choice(own, size, replace=False)] = True
    settled = ~(learned | audited)
    # As in a run, how many more are judged depends on what the audit found.
    more = int(scene.doubted * ROWS) + 40 * (int(np.nansum(drawn.answers[audited])) % 5)
    settled[by_doubt[:more]] = False
    return learned, audited, settled


def answered(scene, rng):
    drawn = scene.draw(rng)
    failed = (drawn.strata == 0) & (rng.random(ROWS) < scene.failing)
    return drawn._replace(answers=np.where(failed, np.nan, drawn.answers))


def table_of(scene, drawn, rng):
    learned, audited, settled = picked(scene, drawn, rng)
    cases, parts = np.zeros(ROWS, CASE.dtype), np.zeros(ROWS, PROXIED.dtype)
    cases["value"] = np.where(settled, np.nan, drawn.answers)
    cases["label"] = cases["truth"] = cases["preference"] = np.nan
    cases["cluster"] = np.arange(ROWS) if drawn.clusters is None else drawn.clusters
    parts["of"], parts["name"] = np.arange(ROWS), np.where(learned, -1, drawn.strata)
    parts["audited"], parts["settled"] = audited, settled
    categories = ("rare", "common", "other") if scene.kind == "categories" else ()
    key = Key("judge", "", None, None, None, None, scene.kind, scene.scale, categories, b"{}")
    return Table(key, no_suites(None), cases, {PROXIED: parts})


def measured(name, trials):
    """The means over the trials. All but `estimated` are over those that gave an estimate."""
    scene, found = SCENES[name], defaultdict(list)
    path, size = FIGURES[scene.kind], int(scene.group * ROWS)

    def mean_of(answers):
        return np.nanmean(answers == 0 if scene.kind == "categories" else answers)

    rng = np.random.default_rng(0)
    truth = np.mean([mean_of(answered(scene, rng).answers) for _ in range(trials)])
    for _ in range(trials):
        drawn = answered(scene, rng)
        table = table_of(scene, drawn, rng).where(np.arange(ROWS) < size)
        row, full = estimates(table), mean_of(drawn.answers[:size])
        found["estimated"].append(bool(interval := figure_at(row, path, "_ci")))
        if interval:
            low, high = interval
            found["full run"].append(low <= full <= high)
            found["population"].append(low <= truth <= high)
            found["width"].append(high - low)
            found["bias"].append(figure_at(row, path) - full)
            found["plain bias"].append(mean_of(drawn.answers[:size][~table.settled]) - full)
    return {key: float(np.mean(values)) for key, values in found.items()}


if __name__ == "__main__":
    trials = int(sys.argv[1]) if sys.argv[1:] else 1000
    print(
        "| Scene | Runs with an estimate | Held a full run's mean | Held the population's "
        "| Mean width | Bias | Bias of the judged cases' mean |\n" + "| --- " * 7 + "|"
    )
    for name in [name for name in SCENES if "".join(sys.argv[2:]) in name]:
        print(
            "| {} | {estimated:.0%} | {full run:.1%} | {population:.1%} | {width:.3f} "
            "| {bias:+z.3f} | {plain bias:+z.3f} |".format(name, **measured(name, trials)),
            flush=True,
        )
