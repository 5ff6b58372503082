"""Each built-in prompt beside a plain one of two lines, on a live judge.

    python benchmarks/prompts.py -m llamacpp/judge --concurrency 4
    python benchmarks/prompts.py -m openai/NAME --base-url URL --half development --scene agent

Reword a prompt on the development half, and look at the held-out half only once the wording is
final. Replies are cached, so a second run pays only for the prompts that changed. Both prompts
have the same reader and the same follow-up. A case that gets no verdict counts as wrong.
"""

import argparse
import logging
from collections import defaultdict
from typing import NamedTuple

import numpy as np
from harness import header, row
from prompt_scenes import HALVES, SCENES

import judgeline
from judgeline.analysis.stats.intervals import difference, mean

BAD_REPLIES = ("claims", "truncated", "empty")
"""The errors that count against a prompt. Any other ends the benchmark."""


class Tally(NamedTuple):
    """`sides`, `credits` and `cases` have one entry for each labelled answer."""

    sides: np.ndarray
    credits: np.ndarray
    cases: np.ndarray
    replies: int
    follow_ups: int
    tokens: float


def replies(votes):
    """The votes that one reply gave, and not those that pool others."""
    for vote in votes:
        yield from replies(vote.members) if vote.members else [vote]


def tally(session, scene, options, strategy, cases):
    options = dict(options)
    layers = ["plain" if "template" in options else strategy, *options.pop("layers", ())]
    results = session.run(cases, strategy=[layers], **options)
    for result in results:
        if result.status == "error" and result.error.kind not in BAD_REPLIES:
            raise SystemExit(f"Case {result.id} failed: {result.error.message}")
    marks = [
        (side, float(credit), place)
        for place, (result, case) in enumerate(zip(results, cases, strict=True))
        for side, credit in scene.marks(result, case)
    ]
    votes = [vote for result in results for vote in result.votes]
    if scene.question and "preset" in options:
        votes = [vote for vote in votes if vote.criterion == scene.question]
    votes = [vote for vote in replies(votes) if vote.text]
    tokens = np.mean([result.usage.full_tokens for result in results])
    followed = sum(vote.follow_up is not None for vote in votes)
    columns = map(np.array, zip(*marks, strict=True))
    return Tally(*columns, len(votes), followed, tokens)


def with_interval(value, interval):
    return f"{100 * value:.0f} [{100 * interval[0]:.0f}, {100 * interval[1]:.0f}]"


def accuracy(counted):
    figures = mean("accuracy", counted.credits, counted.cases)
    return with_interval(figures["accuracy"], figures["accuracy_ci"])


def gain(ours, plain):
    found = difference(ours.credits - plain.credits, ours.cases, 1)
    return with_interval(found.value, found.interval)


def print_sides(tallies):
    header("Scene", "Cases that are", "Answers", "Built-in, % right", "Plain, % right")
    for name, (ours, plain) in tallies.items():
        for side in sorted(set(ours.sides) - {""}):
            chosen = ours.sides == side
            shares = [f"{100 * one.credits[chosen].mean():.0f}" for one in (ours, plain)]
            row(name, side, chosen.sum(), *shares)


def print_totals(tallies):
    totals = defaultdict(lambda: np.zeros(2))
    for name, both in tallies.items():
        if not SCENES[name].in_total:
            continue
        totals["errors"] += [(1 - one.credits).sum() for one in both]
        if not name.startswith("follow-up"):  # There every reply is followed up on purpose.
            totals["replies"] += [one.replies for one in both]
            totals["follow-ups"] += [one.follow_ups for one in both]
    header("In all", "Built-in", "Plain")
    for name, counts in totals.items():
        row(name, *(f"{count:g}" for count in counts))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("-m", "--model", required=True)
    parser.add_argument("--base-url")
    parser.add_argument("--concurrency", type=int)
    parser.add_argument("--cache", help="the cache's folder, if not the usual one")
    parser.add_argument("-s", "--strategy", default="default", help="that of the built-in prompts")
    parser.add_argument("--half", choices=HALVES, default="held_out")
    parser.add_argument("--scene", choices=SCENES, action="append", help="by default, all")
    options = vars(parser.parse_args())
    half, names = options.pop("half"), options.pop("scene") or SCENES
    strategy = options.pop("strategy")
    logging.getLogger("judgeline").setLevel(logging.ERROR)  # Plain prompts leave fields unseen.
    header(
        "Scene", "Answers", "Built-in, % right", "Plain, % right", "Gain", "Followed up, %",
        "Tokens a case",
    )  # fmt: skip
    tallies = {}
    with judgeline.Session(**options, timeout=3600) as session:
        for name in names:
            scene = SCENES[name]
            cases = scene.cases(half)
            ours = tally(session, scene, scene.built_in, strategy, cases)
            plain = tally(session, scene, scene.plain, strategy, cases)
            both = tallies[name] = ours, plain
            row(
                name,
                len(ours.credits),
                *map(accuracy, both),
                gain(ours, plain),
                " / ".join(f"{100 * one.follow_ups / one.replies:.0f}" for one in both),
                " / ".join(f"{one.tokens:.0f}" for one in both),
            )
    print()
    print_sides(tallies)
    print()
    print_totals(tallies)


if __name__ == "__main__":
    main()
