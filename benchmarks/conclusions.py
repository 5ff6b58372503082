"""How often `report`, `compare` and `rank` claim that one model is better, in simulated runs.

    python benchmarks/conclusions.py [RUNS] [WORDS OF THE SCENES TO RUN]

Where the models are equal, every claim is false. Where there is a gap, only a claim that names the
better model counts. Claims are read from the sentences and rows that users get.
"""

import asyncio
import json
import math
import random
import re
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

from judgeline.analysis.report.build import report
from judgeline.analysis.report.compare import compare
from judgeline.config.adaptive import RankOptions
from judgeline.config.analysis import ReportOptions
from judgeline.config.settings import JUDGING, Settings
from judgeline.records import Case, Label, Problem, Vote, no_notice, result_of
from judgeline.tasks.rank.ranking import Ranking

PROMPTS = 200
TIMEOUT = Problem("timeout", "No reply.")
MODELS = ("old", "other", "new")


class Scene(NamedTuple):
    """Only the model `new` differs from the rest.

    - `gap` is its true lead, and `place` the judge's liking for the first output, in logits.
    - It writes `wordy` times as much. The judge gives `ratio` logits for each unit of the log of
      the length, and `longer` to whichever output of a pair is the longer.
    - A share `lost` of its losses or low scores fail, and a share `flaky` of all cases.
    - With `repeats`, the k-th prompt stands 60/k times.
    - `labels` are on its 30 worst cases if they are "picked", or on a share drawn at random.
    """

    gap: float = 0
    place: float = 0
    orders: str = "both"
    wordy: float = 1
    ratio: float = 0
    longer: float = 0
    lost: float = 0
    flaky: float = 0
    repeats: bool = False
    labels: str | float = 0


SCENES = {
    "Equal, honest judge": Scene(),
    "Equal, position bias, one order": Scene(place=0.55, orders="first"),
    "Equal, judge follows the ratio of lengths, 1.5 times as long": Scene(wordy=1.5, ratio=2),
    "Equal, the same, 3 times": Scene(wordy=3, ratio=1),
    "Equal, judge prefers the longer, 1.5 times": Scene(wordy=1.5, longer=1),
    "Equal, faint length bias, 1.5 times": Scene(wordy=1.5, ratio=0.5),
    "Equal, half of one side's losses fail": Scene(lost=0.5),
    "Equal, a tenth of them fail": Scene(lost=0.1),
    "Equal, repeated prompts": Scene(repeats=True),
    "Equal, 30 regressions labelled": Scene(labels="picked"),
    "Equal, a fifth labelled at random": Scene(labels=0.2),
    "Gap, honest judge": Scene(gap=0.5),
    "Gap, the better writes 1.5 times as much": Scene(gap=0.5, wordy=1.5),
    "Gap, the better writes 3 times as much": Scene(gap=0.5, wordy=3),
    "Gap, a fifth labelled at random": Scene(gap=0.5, labels=0.2),
    "Gap, 1% fail at random": Scene(gap=0.5, flaky=0.01),
    "Gap, 5% fail at random": Scene(gap=0.5, flaky=0.05),
}


class Output(NamedTuple):
    model: str
    quality: float
    text: str


def sigmoid(logit):
    return 1 / (1 + math.exp(-logit))


def written(rng, scene):
    """Each case's prompt, and each model's output. Those on one prompt share its difficulty."""
    for prompt in range(PROMPTS // 2 if scene.repeats else PROMPTS):
        usual, skills = rng.gauss(6, 0.3), [rng.gauss(0, 0.7) for _ in MODELS]
        for _ in range(max(60 // (prompt + 1), 1) if scene.repeats else 1):
            outputs = {}
            for model, skill in zip(MODELS, skills, strict=True):
                gap, wordy = (scene.gap, scene.wordy) if model == "new" else (0, 1)
                length = round(wordy * rng.lognormvariate(usual, 0.4))
                outputs[model] = Output(model, skill + gap, model[:2] + "x" * length)
            yield f"Task {prompt}.", outputs


def labelled(rng, scene, result, label, is_regression):
    if scene.labels == "picked":
        result.label = label if is_regression and result.id < 100 else None
    elif rng.random() < scene.labels:
        result.labels = (Label(label, "rater"),)
    return result


def failed(rng, scene, is_a_loss):
    return rng.random() < scene.flaky or (is_a_loss and rng.random() < scene.lost)


def judged(rng, scene, case, first, second):
    """The two orders share the judge's reading of the pair, and differ by its position bias."""
    ratio = math.log(len(second.text) / len(first.text))
    true_lead, chance = second.quality - first.quality, rng.random()
    lead = true_lead + scene.ratio * ratio + scene.longer * ((ratio > 0) - (ratio < 0))
    shown = [((1, 2), -scene.place), ((2, 1), scene.place)][: 1 + (scene.orders == "both")]
    votes = [Vote(order, winner=1 + (chance < sigmoid(lead + bias))) for order, bias in shown]
    winner = votes[0].winner if votes[0].winner == votes[-1].winner else "tie"
    place_of_new = {first.model: 1, second.model: 2}.get("new")
    if failed(rng, scene, place_of_new and winner == 3 - place_of_new):
        return result_of(case, "judge", "rules", TIMEOUT)
    result = result_of(case, "judge", "rules")
    result.winner, result.votes = winner, tuple(votes)
    label = 1 + ((chance if rng.random() < 0.7 else rng.random()) < sigmoid(true_lead))
    return labelled(rng, scene, result, label, place_of_new and label != place_of_new)


def pairs(rng, scene, pairings):
    for index, (prompt, outputs) in enumerate(written(rng, scene)):
        for models in pairings:
            first, second = (outputs[model] for model in models)
            case = Case(prompt, (first.text, second.text), index, models=models)
            yield judged(rng, scene, case, first, second)


def ratings(rng, scene):
    for index, (prompt, outputs) in enumerate(written(rng, scene)):
        for model in ("old", "new"):
            output = outputs[model]
            case = Case(prompt, (output.text,), index, models=(model,))
            worth = 5.5 + output.quality + rng.gauss(0, 1.6)
            length = math.log(len(output.text)) - 6
            score = worth + scene.ratio * length + scene.longer * math.copysign(1, length - 0.2)
            score, label = (min(max(round(x), 1), 10) for x in (score, worth + rng.gauss(0, 1)))
            if failed(rng, scene, model == "new" and score <= 5):
                yield result_of(case, "judge", "rules", TIMEOUT)
                continue
            result = result_of(case, "judge", "rules")
            result.score, result.scale = score, (1, 10)
            yield labelled(rng, scene, result, label, model == "new" and label <= 4)


def opening(results):
    return report(results, ReportOptions()).opening[0].text


# Each of these returns 1 for a claim that `new` is better, -1 for any other claim, or else 0.


def report_of_pairs(rng, scene):
    said = opening(pairs(rng, scene, [("old", "new")]))
    return ("new is better" in said) - ("new is worse" in said)


def report_of_ratings(rng, scene):
    said = opening(ratings(rng, scene))
    return ("new has a higher" in said) - ("old has a higher" in said)


def report_of_three(rng, scene):
    best = re.search(r"(\w+) is the best", opening(pairs(rng, scene, [*combinations(MODELS, 2)])))
    return 0 if not best else 1 if best[1] == "new" else -1


def claim_of(comparison):
    return ("is higher than" in comparison.opening) - ("is lower than" in comparison.opening)


def compare_of_pairs(rng, scene):
    results = list(pairs(rng, scene, [("other", "old"), ("other", "new")]))
    return claim_of(compare(results[::2], results[1::2]))


def compare_of_ratings(rng, scene):
    results = list(ratings(rng, scene))
    return claim_of(compare(results[::2], results[1::2]))


def rank(rng, scene):
    """The command's own planning and summary, with a simulated judge in place of the engine."""
    rows = list(written(rng, scene))

    async def play(ranking):
        index = 0
        async for case in ranking.plan.cases(no_notice):
            outputs = rows[int(case.id)][1]
            result = judged(rng, scene, case, *(outputs[model] for model in case.models))
            result.index, index = index, index + 1
            ranking.plan.observe(result)

    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{model}.jsonl") for model in MODELS]
        for path in files:
            lines = (
                json.dumps({"id": index, "input": prompt, "output": outputs[path.stem].text})
                for index, (prompt, outputs) in enumerate(rows)
            )
            path.write_text("\n".join(lines))
        flags = {"model": ["openai/judge"], "all_pairs": True, "cache": Path(folder), "top": 1}
        flags |= {"orders": scene.orders, "seed": rng.randrange(10**6)}
        ranking = Ranking(Settings(flags, (*JUDGING, RankOptions)), [*map(str, files)], no_notice)
        asyncio.run(play(ranking))
        first = ranking.summary()[1].removeprefix("  1. ")
    return 0 if "cannot be told apart" in first else 1 if first == "new" else -1


COMMANDS = {
    "report, pairs": report_of_pairs,
    "report, ratings": report_of_ratings,
    "report, 3 models": report_of_three,
    "compare, pairs": compare_of_pairs,
    "compare, ratings": compare_of_ratings,
    "rank": rank,
}


def claims(name, command, runs):
    """The share of runs with a false claim or, where there is a gap, with the right one."""
    scene = SCENES[name]
    made = [COMMANDS[command](random.Random(f"{command} {run}"), scene) for run in range(runs)]
    return (made.count(1) if scene.gap else runs - made.count(0)) / runs


def cell(name, command, runs):
    """Ratings have no position, and the files that `rank` reads have no labels on pairs."""
    scene = SCENES[name]
    if (scene.place and "ratings" in command) or (scene.labels and command == "rank"):
        return ""
    return f"{claims(name, command, runs):.1%}"


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 1000
    print(f"| Scene | {' | '.join(COMMANDS)} |\n|{' --- |' * (1 + len(COMMANDS))}")
    with ProcessPoolExecutor() as pool:
        started = {
            name: [pool.submit(cell, name, command, runs) for command in COMMANDS]
            for name in SCENES
            if " ".join(sys.argv[2:]) in name
        }
        for name, cells in started.items():
            print(f"| {name} | {' | '.join(one.result() for one in cells)} |", flush=True)
