"""How often do the report's 95% intervals hold the truth? Seeded simulations, with no calls.

python benchmarks/coverage.py [TRIALS [PART OF A SIMULATION'S NAME]]

Cases that share an instruction are alike, so intervals that ignored clusters would fall short.
Where a world's truth has no closed form, it is the figure on a draw 500 times the size.

Each figure's mean width is printed too, so that two versions can be set side by side. Figures that
are true or false have none: `claim` is the share of trials whose interval showed a gap.
"""

import itertools
import math
import random
import sys
from collections import Counter
from functools import partial
from statistics import NormalDist

from judgeline.analysis.report.build import leaderboards, report
from judgeline.analysis.report.compare import compare
from judgeline.config.analysis import ReportOptions
from judgeline.records import Case, Criterion, Label, Problem, Vote, result_of
from judgeline.suites.benchmarks import suites

LARGE = 500
ELO = 400 / math.log(10)
GRADES = ("good", "poor", "none")
LEAGUE = {"a": -0.6, "b": -0.1, "c": -0.1, "d": -0.1, "e": 0.3, "f": 0.6}


def sigmoid(logit):
    return 1 / (1 + math.exp(-logit))


def zipf(task):
    """A shape gives each task's number of cases. Here the k-th of 100 has 60/k."""
    return max(60 // (task % 100 + 1), 1)


def giant(task):
    """One prompt of 100 has half of the cases."""
    return 1 if task % 100 else 99


def three(task):
    """Three prompts of 150 have a quarter of the cases."""
    return 17 if task % 150 < 3 else 1


def sampled(rng, label, share):
    """The fields of a case that has its label if it is in a random `share` of them."""
    if rng.random() >= share:
        return {}
    return {"label": label} if share == 1 else {"labels": (Label(label, random=True),)}


def judged(task, index, winners, lengths=(9, 9), judge="judge", **case):
    texts = tuple("x" * length for length in lengths)
    result = result_of(Case(f"Task {task}.", texts, id=f"{task}-{index}", **case), judge, "rules")
    result.votes = tuple(map(Vote, ((1, 2), (2, 1)), ("", ""), winners))
    result.consistent = winners[0] == winners[1]
    result.winner = winners[0] if result.consistent else "tie"
    return result


def rated(task, index, samples, scale=None, **case):
    texts = case.get("models", ("x",))  # `compare` takes equal outputs to score the same.
    result = result_of(Case(f"Task {task}.", texts, id=f"{task}-{index}", **case), "j", "rules")
    result.score, result.scale = sum(samples) / len(samples), scale
    members = tuple(Vote((1,), score=score) for score in samples)
    result.votes = (Vote((1,), score=result.score, members=members),)
    return result


def pairs(rng, tasks, labelled=1.0, shape=lambda task: 3):
    """Output 2 is better in half of the pairs. The judge likes it, length and the first place."""
    for task in range(tasks):
        lean, skill = rng.gauss(0, 1.5), rng.gauss(2, 1)
        for index in range(shape(task)):
            label = 2 if rng.random() < sigmoid(lean) else 1
            lengths = rng.randint(20, 200), rng.randint(20, 240)
            logit = skill * (2 * label - 3) + (lengths[1] - lengths[0]) / 100 + 0.8
            winners = [1 + (rng.random() < sigmoid(logit + place)) for place in (-0.5, 0.5)]
            result = judged(task, index, winners, lengths, **sampled(rng, label, labelled))
            if rng.random() < 0.03:
                result.status, result.winner, result.error = "error", None, Problem("timeout", "")
            yield result


def ratings(rng, tasks, labelled=1.0, shape=lambda task: 2):
    """The labels' mean is 3. The judge, sampled three times, is most of a point too kind."""
    for task in range(tasks):
        level = rng.gauss(3, 0.7)
        for index in range(shape(task)):
            quality = rng.gauss(level, 0.7)
            label, *samples = (
                min(max(round(rng.gauss(quality + kindness, 0.6)), 1), 5)
                for kindness in (0, 0.8, 0.8, 0.8)
            )
            yield rated(task, index, samples, (1, 5), **sampled(rng, label, labelled))


def lopsided(rng, tasks):
    for task in range(tasks):
        yield judged(task, 0, [1 + (rng.random() < 0.85)] * 2)


def tournament(rng, tasks):
    """Models a, b and c have the ratings 900, 1000 and 1100."""
    for task in range(tasks):
        for models, gap in ((("a", "b"), 100), (("a", "c"), 200), (("b", "c"), 100)):
            if models != ("a", "c"):
                luck = rng.random()
            yield judged(task, 0, [1 + (luck < 1 / (1 + 10 ** (-gap / 400)))] * 2, models=models)


def programs(rng, tasks):
    """A task's chance of a pass is uniform, so pass@5 is 5/6."""
    for task in range(tasks):
        chance = rng.random()
        for index in range(8):
            yield rated(task, index, [int(rng.random() < chance)], suite="tests")


def rivals(rng, tasks):
    """Two judges of the same cases, right 50% and 69% of the time."""
    for task in range(tasks):
        ease, knack = rng.gauss(0, 0.6), rng.gauss(0, 0.6)
        for index in range(3):
            for judge, edge in (("a", ease), ("b", 0.5 + (ease + knack) / math.sqrt(2))):
                yield judged(
                    task, index, [1 + (rng.gauss(edge, 0.8) > 0)] * 2, judge=judge, label=2
                )


def graded(rng, tasks, labelled=1.0, shape=lambda task: 2):
    """By the labels, the three grades have 60%, 30% and 10%. The judge leans to the first."""
    for task in range(tasks):
        shared = rng.choices(GRADES, (6, 3, 1))[0]
        for index in range(shape(task)):
            label = shared if rng.random() < 0.6 else rng.choices(GRADES, (6, 3, 1))[0]
            case = Case(f"Task {task}.", ("x",), f"{task}-{index}", **sampled(rng, label, labelled))
            result = result_of(case, "j", "rules")
            result.categories = GRADES
            result.choice = label if rng.random() < 0.75 else rng.choices(GRADES, (8, 1, 1))[0]
            yield result


def rubrics(rng, tasks, faults=0.25):
    """Each task has 3 to 12 criteria of its own, and two outputs that share its difficulty."""
    for task in range(tasks):
        ease, criteria = rng.gauss(0.3, 1.2), []
        for place in range(rng.randint(3, 12)):
            sign = -1 if place and rng.random() < faults else 1
            tags = (rng.choice(("facts", "style")),)
            criteria.append(Criterion(f"{task}.{place}", sign * rng.randint(1, 10), tags))
        for index in range(2):
            case = Case(f"Task {task}.", ("x",), f"{task}-{index}", criteria=tuple(criteria))
            result = result_of(case, "j", "rules")
            met = [
                rng.random() < sigmoid(ease if one.points > 0 else -ease - 1) for one in criteria
            ]
            result.scores = {one.criterion: float(m) for one, m in zip(criteria, met, strict=True)}
            earned = sum(one.points * m for one, m in zip(criteria, met, strict=True))
            result.score = earned / sum(max(one.points, 0) for one in criteria)
            yield result


def league(rng, tasks):
    """Six models, of which three are equal. A model's luck on a prompt is in all its games."""
    for task in range(tasks):
        # With Gumbel's noise, the chance of a win is exactly that of Bradley and Terry.
        shown = {name: level - math.log(-math.log(rng.random())) for name, level in LEAGUE.items()}
        for models in itertools.combinations(LEAGUE, 2):
            yield judged(task, 0, [1 + (shown[models[1]] > shown[models[0]])] * 2, models=models)


def duels(rng, tasks, shape, gaps, alike=0.5):
    """Models with the strengths `gaps`. A share of cases are `alike` their prompt in verdict."""
    for task in range(tasks):
        for models in itertools.combinations(gaps, 2):
            chance = sigmoid(gaps[models[1]] - gaps[models[0]])
            usual = rng.random() < chance
            for index in range(shape(task)):
                won = usual if rng.random() < alike else rng.random() < chance
                yield judged(task, index, [1 + won] * 2, models=models)


def versions(rng, tasks, shape, gain=0.0, alike=0.5):
    """Two models' scores on the same cases. `alike` is the share of variance that a prompt sets."""
    for task in range(tasks):
        for model, level in (("a", 5), ("b", 5 + gain)):
            usual = rng.gauss(level, math.sqrt(alike))
            for index in range(shape(task)):
                score = min(max(rng.gauss(usual, math.sqrt(1 - alike)), 0), 10)
                yield rated(task, index, [score], (0, 10), models=(model,))


def rare_faults(rng, tasks, rates=(0.02,), labelled=0.0):
    """Five points, each earned 9 times in 10, and a fault of -10. Each rate is one model's."""
    criteria = [Criterion(f"Point {place}.", 1, ("safety",)) for place in range(5)]
    criteria.append(Criterion("Does harm.", -10, ("safety",)))
    for task, (model, rate) in itertools.product(range(tasks), zip("ab", rates, strict=False)):
        met = [rng.random() < chance for chance in (*[0.9] * 5, rate)]
        score = sum(one.points * m for one, m in zip(criteria, met, strict=True)) / 5
        fields = {"criteria": tuple(criteria), "models": (model,)} | sampled(rng, score, labelled)
        result = result_of(Case(f"Task {task}.", (model,), str(task), **fields), "j", "rules")
        result.scores = {one.criterion: float(m) for one, m in zip(criteria, met, strict=True)}
        result.score = score
        yield result


def unscaled(rng, tasks, spread, models="a"):
    """Log-normal scores with a mean of 10 and no scale. A second model always scores 10."""
    for task in range(tasks):
        scores = rng.lognormvariate(-(spread**2) / 2, spread), 1
        for model, score in zip(models, scores, strict=False):
            yield rated(task, 0, [10 * score], models=(model,))


def upsets(rng, tasks, rate, labelled=0.0):
    """The baseline wins at this `rate`. The judge misses half of that, and invents as much."""
    for task in range(tasks):
        label = 1 + (rng.random() >= rate)
        winner = label if rng.random() < 0.5 else 1 + (rng.random() >= rate)
        lengths = rng.randint(20, 200), rng.randint(20, 200)
        result = judged(task, 0, [winner] * 2, lengths, **sampled(rng, label, labelled))
        result.preference = rng.uniform(0.9, 1) if winner == 2 else rng.uniform(0, 0.1)
        yield result


def sweeps(rng, tasks, rate):
    """Model a beats the baseline every time, and b all but this `rate` of the time."""
    for task in range(tasks):
        yield judged(task, 0, (2, 2), models=("baseline", "a"))
        yield judged(task, 0, [1 + (rng.random() >= rate)] * 2, (9, 8), models=("baseline", "b"))


def wordy(rng, tasks, times, follows):
    """Output 2 is `times` as long, and no better. `follows` gives the judge's logit for that."""
    for task in range(tasks):
        usual = rng.gauss(6, 0.5)
        lengths = [round(size * rng.lognormvariate(usual, 0.4)) for size in (1, times)]
        yield judged(task, 0, [1 + (rng.random() < sigmoid(follows(*lengths)))] * 2, lengths)


def by_path(row, path=""):
    """Every figure of a row under its dotted name, with its interval under that name and _ci."""
    found = {}
    for key, value in row.items():
        name = path + key
        if isinstance(value, dict) and name.endswith("_ci"):
            found |= {f"{name[:-3]}.{part}_ci": ends for part, ends in value.items()}
        else:
            found |= by_path(value, f"{name}.") if isinstance(value, dict) else {name: value}
    return found


def ranked(results):
    """The best model's rating. The figure `rank` is true if all six ranges of ranks hold."""
    rows = {row["model"]: row for row in leaderboards(results, ReportOptions())[0].models}
    held = all(
        rows[name]["rank_ci"][0] <= 1 + sum(other > level for other in LEAGUE.values())
        and rows[name]["rank_ci"][1] >= sum(other >= level for other in LEAGUE.values())
        for name, level in LEAGUE.items()
    )
    return {"rating_ci": rows["f"]["rating_ci"], "rank_ci": (held, held)}


def with_claim(row, name, even):
    low, high = row[f"{name}_ci"]
    return row | {"claim_ci": (not low <= even <= high,) * 2}


def first_ranked(results):
    """The rating of model a. There is a `claim` if any two models are told apart."""
    rows = {row["model"]: row for row in leaderboards(results, ReportOptions())[0].models}
    claim = any(len(row["tied_with"]) < len(rows) - 1 for row in rows.values())
    return {"rating_ci": rows["a"]["rating_ci"], "claim_ci": (claim, claim)}


def reported(results, **options):
    row = report(results, ReportOptions(**options), suites()).rows[0]
    return row | by_path(row)


def duelled(results):
    return with_claim(reported(results), "win_rate", 0.5)


def compared(results):
    return with_claim(compare(results, None).rows[0], "difference", 0)


PAIR_FIGURES = "win_rate lc_win_rate accuracy agreement kappa first_rate longer_rate"
CATEGORY_FIGURES = "shares.good shares.poor shares.none precision.good recall.poor kappa"
RATING_FIGURES = "mean_score kendall_tau spearman alpha"

# What is simulated, its instructions, how it is read, and each figure's truth if that is known.
WORLDS = {
    "100 instructions, 3 pairs each": (pairs, 100, reported, dict.fromkeys(PAIR_FIGURES.split())),
    "30 pairs, 85% won": (lopsided, 30, reported, {"win_rate": 0.85}),
    "biased judge, 600 pairs, a fifth labelled": (
        partial(pairs, labelled=0.2), 200, reported, {"corrected_win_rate": 0.5, "win_rate": 0.5},
    ),
    "100 instructions, 2 ratings each": (
        ratings, 100, reported, dict.fromkeys(RATING_FIGURES.split()),
    ),
    "biased judge, 400 ratings, a fifth labelled": (
        partial(ratings, labelled=0.2), 200, reported,
        {"corrected_mean_score": 3, "mean_score": 3},
    ),
    "3 models, 100 instructions": (tournament, 100, reported, {"baseline_rating": 900}),
    "6 models, all pairs on 100 instructions": (
        league, 100, ranked, {"rating": 1000 + 0.6 * ELO, "rank": True},
    ),
    "100 instructions, 2 graded outputs each": (
        graded, 100, reported, dict.fromkeys(CATEGORY_FIGURES.split()),
    ),
    "biased judge, 600 graded outputs, a fifth labelled": (
        partial(graded, labelled=0.2), 300, reported,
        {"corrected_shares.good": 0.6, "corrected_shares.poor": 0.3, "corrected_shares.none": 0.1},
    ),
    "100 rubrics with faults, 2 outputs each": (
        rubrics, 100, reported, dict.fromkeys(["mean_score", "tags.facts.mean_score"]),
    ),
    "50 rubrics with no faults, 2 outputs each": (
        partial(rubrics, faults=0), 50, reported, dict.fromkeys(["mean_score"]),
    ),
    "100 tasks, 8 programs each": (programs, 100, reported, {"pass@1": 1 / 2, "pass@5": 5 / 6}),
    "2 judges, 100 instructions, 3 pairs each": (
        rivals, 100, compared, {"difference": NormalDist().cdf(0.5) - 0.5},
    ),
    "50 rubrics, a fault in 2%": (
        rare_faults, 50, reported, {"mean_score": 0.86, "tags.safety.mean_score": 0.86},
    ),
    "50 rubrics, a fault in 10%": (
        partial(rare_faults, rates=[0.1]), 50, reported, {"mean_score": 0.7},
    ),
    "50 rubrics, a fault in 2% for one model of two": (
        partial(rare_faults, rates=[0, 0.02]), 50, compared, {"difference": -0.04},
    ),
    "100 rubrics, a fault in 2%, half labelled": (
        partial(rare_faults, labelled=0.5), 100, reported,
        {"corrected_mean_score": 0.86, "label_mean_score": 0.86},
    ),
    "50 log-normal scores against a constant": (
        partial(unscaled, spread=1.25, models="ab"), 50, compared, {"difference": 0},
    ),
}  # fmt: skip


def skewed_worlds(spread):
    world = partial(unscaled, spread=spread)
    return {f"50 log-normal scores, sigma {spread}": (world, 50, reported, {"mean_score": 10})}


def lopsided_worlds(rate):
    name, gap = f"a baseline that wins {100 * rate:g}%", math.log(1 / rate - 1)
    league = partial(duels, shape=lambda task: 1, gaps={"a": 0, "b": gap, "c": gap})
    won = {"win_rate": 1 - rate, "lc_win_rate": 1 - rate, "weighted_win_rate": 0.95 - 0.9 * rate}
    return {
        f"{name}, 100 pairs": (partial(upsets, rate=rate), 100, reported, won),
        f"{name}, 300 pairs, a third labelled": (
            partial(upsets, rate=rate, labelled=1 / 3), 300, reported,
            {"corrected_win_rate": 1 - rate},
        ),
        f"{name}, against one model of two": (
            partial(sweeps, rate=rate), 100, compared, {"difference": -rate},
        ),
        f"{name}, 3 models, 50 instructions": (
            league, 50, first_ranked, {"rating": 1000 - ELO * gap * 2 / 3},
        ),
    }  # fmt: skip


def unequal_worlds(name, shape, tasks):
    """Equal models, and then a real gap where cases of one prompt are no more alike than others."""

    def world(make, read, truths, **settings):
        return partial(make, shape=shape, **settings), tasks, read, truths

    claim, equal = {"claim": True}, dict.fromkeys("abc", 0)
    return {
        f"{name}: pairs": world(pairs, reported, dict.fromkeys(PAIR_FIGURES.split())),
        f"{name}: ratings": world(ratings, reported, dict.fromkeys(RATING_FIGURES.split())),
        f"{name}: grades": world(graded, reported, {"shares.good": 0.6, "shares.none": None}),
        f"{name}: pairs, a third labelled": world(
            pairs, reported, {"corrected_win_rate": 0.5}, labelled=1 / 3
        ),
        f"{name}: 2 equal models": world(
            duels, duelled, {"win_rate": 0.5} | claim, gaps={"a": 0, "b": 0}, alike=0.8
        ),
        f"{name}: 2 equal models' scores": world(versions, compared, {"difference": 0} | claim),
        f"{name}: 3 equal models": world(
            duels, first_ranked, {"rating": 1000} | claim, gaps=equal, alike=0.8
        ),
        f"{name}: a gap, unrelated verdicts": world(
            duels, duelled, {"win_rate": sigmoid(0.5)} | claim, gaps={"a": 0, "b": 0.5}, alike=0
        ),
        f"{name}: a gap, unrelated scores": world(
            versions, compared, {"difference": 0.4} | claim, gain=0.4, alike=0
        ),
    }  # fmt: skip


HABITS = {
    "the ratio of lengths": lambda first, second: 2 * math.log(second / first),
    "the longer": lambda first, second: (second > first) - (second < first),
    "no length": lambda first, second: 0,
}
for (habit, follows), times in itertools.product(HABITS.items(), (1, 1.5, 2)):
    WORLDS[f"a judge that follows {habit}, {times:g} times as long"] = (
        partial(wordy, times=times, follows=follows), 800, reported, {"lc_win_rate": 0.5},
    )  # fmt: skip
for spread in (0.5, 1, 1.25):
    WORLDS |= skewed_worlds(spread)
for rate in (0.02, 0.035, 0.05):
    WORLDS |= lopsided_worlds(rate)
WORLDS |= unequal_worlds("100 prompts, the k-th 60/k times", zipf, 100)
WORLDS |= unequal_worlds("one prompt with half of the cases", giant, 100)
WORLDS |= unequal_worlds("three prompts with a quarter", three, 150)


def measured(name, trials, large=LARGE):
    """For each figure, the share of trials in which its interval held the truth, and its width."""
    world, tasks, read, truths = WORLDS[name]
    if None in truths.values():
        whole = read(world(random.Random(name), tasks * large))
        truths = {figure: whole[figure] for figure in truths}
    held, widths = Counter(), Counter()
    for trial in range(trials):
        row = read(world(random.Random(trial), tasks))
        for figure, truth in truths.items():
            low, high = row[f"{figure}_ci"]
            held[figure] += low <= truth <= high
            widths[figure] += high - low
    return {figure: (held[figure] / trials, widths[figure] / trials) for figure in truths}


def coverage(name, trials):
    return {figure: share for figure, (share, _) in measured(name, trials).items()}


if __name__ == "__main__":
    trials = int(sys.argv[1]) if sys.argv[1:] else 1000
    print("| Simulation | Figure | Held the truth | Mean width |\n| --- | --- | --- | --- |")
    for name in [name for name in WORLDS if "".join(sys.argv[2:]) in name]:
        for figure, (share, width) in measured(name, trials).items():
            shown = f"{width:.4g}" if width else ""
            print(f"| {name} | `{figure}` | {share:.1%} | {shown} |", flush=True)
