"""How often does a report find a spread among groups, criteria or models? Seeded, with no calls.

python benchmarks/extremes.py [RUNS [PART OF A SCENE'S NAME]]

Among equal parts every finding is false. Where one part is set apart, it should be named.
"""

import functools
import random
import sys

from judgeline.analysis.report.build import report
from judgeline.config.analysis import ReportOptions
from judgeline.records import Case, Criterion, Label, result_of
from judgeline.suites.benchmarks import suites

BY_CHANCE = "no more than chance"


def stars(quality):
    return min(max(round(3 + quality), 1), 5)


def rated(task, index, score, scale=(1, 5), **case):
    result = result_of(Case(f"Task {task}.", ("x",), id=f"{task}-{index}", **case), "j", "rules")
    result.score, result.scale = score, scale
    return result


def groups(rng, gap=0.0, count=20, size=30):
    """The first group is lower by `gap` standard deviations."""
    for group in range(count):
        for case in range(size):
            score = stars(rng.gauss(-gap * (group == 0), 1))
            yield rated((group, case), 0, score, meta={"group": f"part {group}"})


def rare_failures(rng):
    for group in range(20):
        for case in range(200 // (group + 1)):
            passed = int(rng.random() < 0.93)
            yield rated((group, case), 0, passed, (0, 1), meta={"group": f"part {group}"})


def repeated_prompts(rng):
    """Each group has eight prompts of its own, and the k-th is repeated 12/k times."""
    for group in range(20):
        for task in range(8):
            ease = rng.gauss(0, 1)
            for index in range(12 // (task + 1)):
                score = stars(rng.gauss(ease, 0.5))
                yield rated((group, task), index, score, meta={"group": f"part {group}"})


def biased_judge(rng, labelled):
    """The groups are equal, but the judge takes a point off the first. Labels are random."""
    for group in range(5):
        for case in range(120):
            truth = stars(rng.gauss(0, 1))
            score = stars(truth - 3 + rng.gauss(-(group == 0), 0.5))
            labels = (Label(truth, "rater"),) if rng.random() < labelled else ()
            yield rated((group, case), 0, score, labels=labels, meta={"group": f"part {group}"})


def steps(rng, rise=0.0):
    """Each step has six prompts of its own, with four completions each."""
    for step in range(20):
        for task in range(6):
            ease = rng.gauss(rise * step / 19, 0.7)
            for index in range(4):
                yield rated((step, task), index, stars(rng.gauss(ease, 0.7)), meta={"group": step})


def rubrics(rng, gap=0.0, tagged=False):
    """Good outputs meet more of all 20 criteria. With `tagged`, each criterion is a tag as well."""
    names = [f"part {number}" for number in range(20)]
    for task in range(60):
        quality = rng.gauss(0.7, 1)
        met = [int(rng.gauss(quality - gap * (name == names[0]), 1) > 0) for name in names]
        lines = tuple(
            Criterion(f"{name} of task {task}", 1, (name,)) if tagged else Criterion(name)
            for name in names
        )
        result = rated(task, 0, sum(met) / 20, None, criteria=lines)
        result.scores = {line.criterion: one for line, one in zip(lines, met, strict=True)}
        yield result


def first_places(rng, gap=0.0):
    for task in range(100):
        scores = tuple(rng.gauss(gap * (place == 0), 1) for place in range(5))
        result = result_of(Case(f"Task {task}.", tuple("abcde"), id=task), "j", "rate")
        result.output_scores, result.best = scores, (1 + scores.index(max(scores)),)
        yield result


def benchmark(rng, gap=0.0):
    for task in range(80):
        ease = rng.gauss(6, 1.5)
        for model in range(6):
            score = min(max(round(rng.gauss(ease + gap * (model == 0), 1.5)), 1), 10)
            meta = {"turn": 1, "category": "math"}
            yield rated(
                task, 0, score, (1, 10), models=(f"part {model}",), meta=meta, suite="mt-bench"
            )


def _with(world, **settings):
    return functools.partial(world, **settings)


# Each scene has its results, and the words that name what is set apart, if anything is.
SCENES = {
    "20 equal groups of 30": (groups, None),
    "2 equal groups of 100": (_with(groups, count=2, size=100), None),
    "20 equal groups of 10 to 200, in which 93% pass": (rare_failures, None),
    "20 equal groups with repeated prompts": (repeated_prompts, None),
    "5 equal groups, a biased judge, all labelled": (_with(biased_judge, labelled=1), None),
    "The same, with random labels on a fifth": (_with(biased_judge, labelled=0.2), None),
    "20 steps with no trend": (steps, None),
    "20 equal criteria": (rubrics, None),
    "20 equal tags": (_with(rubrics, tagged=True), None),
    "First places among 5 equal outputs": (first_places, None),
    "6 equal models on a benchmark": (benchmark, None),
    "One of 20 groups is a standard deviation lower": (_with(groups, gap=1), '"part 0"'),
    "20 steps that rise by one point in all": (_with(steps, rise=1), "goes from"),
    "One of 20 criteria is met half as often": (_with(rubrics, gap=1.2), 'is "part 0"'),
    "One of 5 outputs is a standard deviation better": (_with(first_places, gap=1), "output 1 has"),
    "One of 6 models scores a point more": (_with(benchmark, gap=1), "part 0 scores"),
}  # fmt: skip


def findings(name, runs):
    """The share of runs whose opening found a spread, and named the right part if there is one."""
    world, words = SCENES[name]
    found = 0
    for run in range(runs):
        results = list(world(random.Random(run)))
        by = ("group",) if "group" in results[0].meta else ()
        opening = report(results, ReportOptions(by=by), suites()).opening
        text = " ".join(sentence.text for sentence in opening)
        found += BY_CHANCE not in text and (words or "") in text
    return found / runs


if __name__ == "__main__":
    print("| Scene | A finding is | Runs with one |\n| --- | --- | --- |")
    for name in [name for name in SCENES if "".join(sys.argv[2:]) in name]:
        share = findings(name, int(sys.argv[1]) if sys.argv[1:] else 1000)
        print(f"| {name} | {'right' if SCENES[name][1] else 'false'} | {share:.1%} |", flush=True)
