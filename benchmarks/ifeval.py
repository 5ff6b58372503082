"""IFEval: the command's speed, the checks on hostile texts, and how well difficulty predicts.

Usage: python benchmarks/ifeval.py [speed] [worst] [difficulty]
"""

import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import JUDGELINE, SHARED, header, measure, row
from scipy.stats import bootstrap, mannwhitneyu

from judgeline.readers.difficulty import rated
from judgeline.strategies.checks.findings import findings
from judgeline.suites.benchmarks.common.base import Sources
from judgeline.suites.benchmarks.common.data import Data
from judgeline.suites.benchmarks.ifeval import IFEval

FOLDER = SHARED / "data" / "ifeval"
MODELS = ("gpt4", "gpt4omini", "mistral7b", "qwen05b")
PARTS = ("knowledge", "reasoning", "constraints", "ambiguity", "length")
REPEATED = (
    *"a.!*[<-'\" \n",
    "A",
    "<<",
    "**",
    "a. ",
    ". ",
    "1. ",
    " \n",
    "p. ",
    "a@",
    "'S",
    "Section",
)


def cases(model):
    responses = Sources([str(FOLDER / f"responses_{model}.jsonl")])
    return list(IFEval(Data(FOLDER, FOLDER, print)).cases(responses))


def speed():
    header("Responses", "Seconds, median of 5", "CPU seconds", "Prompts passed")
    for model in MODELS:
        with tempfile.TemporaryDirectory() as cache:
            command = [JUDGELINE, "bench", "ifeval", FOLDER / f"responses_{model}.jsonl"]
            options = ["--data", FOLDER, "--cache", Path(cache), "--quiet"]
            runs = [measure(*command, *options) for _ in range(5)]
        scores = [json.loads(line)["score"] for line in runs[0].stdout.split("\n")[:-1]]
        seconds, cpu = (statistics.median(run[index] for run in runs) for index in (0, 1))
        row(model, f"{seconds:.2f}", f"{cpu:.2f}", f"{sum(scores):g} of {len(scores)}")


def worst():
    """Four times the text should take about four times as long. Sixteen would be quadratic."""
    kwargs = {}
    for case in cases("gpt4"):
        kwargs |= zip(case.meta["instruction_id_list"], case.meta["kwargs"], strict=True)

    def cost(name, unit, size):
        text, start = unit * (size // len(unit)) + " b. C", time.process_time()
        findings({"instruction_id_list": [name], "kwargs": [kwargs[name]]}, text)
        return time.process_time() - start

    header("Type", "Slowest text, repeated", "CPU seconds, 250 kB", "1 MB")
    for name in sorted(kwargs):
        cost(name, "a", 10)  # Load what the check needs.
        small, unit = max((cost(name, unit, 250_000), unit) for unit in REPEATED)
        row(name, repr(unit), f"{small:.3f}", f"{cost(name, unit, 1_000_000):.3f}")


def auc(scores, failed):
    """The chance that a failed prompt scores higher than a passed one, with ties as half."""
    failed = failed.astype(bool)
    return mannwhitneyu(scores[failed], scores[~failed]).statistic / failed.sum() / (~failed).sum()


def difficulty():
    failures = {
        model: np.array(
            [not all(f.strict for f in findings(c.meta, c.outputs[0])) for c in cases(model)]
        )
        for model in MODELS
    }
    metas = [rated(case).meta for case in cases("gpt4")]
    levels = np.array([meta["difficulty"] for meta in metas])
    scores = np.array([meta["difficulty_score"] for meta in metas])
    masks = {level: levels == level for level in ("easy", "medium", "hard")}
    header("Responses", "AUC", "95% interval", *(f"{n} ({m.sum()})" for n, m in masks.items()))
    for model, failed in failures.items():
        low, high = bootstrap(
            (scores, failed), auc, paired=True, n_resamples=2000, method="percentile",
            rng=np.random.default_rng(0),
        ).confidence_interval  # fmt: skip
        rates = (f"{failed[mask].mean():.0%}" for mask in masks.values())
        row(model, f"{auc(scores, failed):.2f}", f"{low:.2f} to {high:.2f}", *rates)
    print()
    header("Predictor", "AUC, mean of the four")
    predictors = {part: [meta[f"difficulty_{part}"] for meta in metas] for part in PARTS}
    predictors["score"] = scores
    predictors["number of instructions"] = [len(meta["instruction_id_list"]) for meta in metas]
    for name, values in predictors.items():
        row(name, f"{np.mean([auc(np.array(values), f) for f in failures.values()]):.2f}")


if __name__ == "__main__":
    for name in sys.argv[1:] or ("speed", "worst", "difficulty"):
        {"speed": speed, "worst": worst, "difficulty": difficulty}[name]()
        print()
