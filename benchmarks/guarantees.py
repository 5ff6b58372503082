"""Do early stopping and calibration keep their promises? Seeded simulations, with no calls.

python benchmarks/guarantees.py [TRIALS]
"""

import contextlib
import itertools
import random
import statistics
import sys

from judgeline.analysis.calibrate import calibrate
from judgeline.analysis.stopping import Stopper
from judgeline.config.analysis import CalibrateOptions
from judgeline.config.run import StopOptions
from judgeline.records import Case, Problem, UsageError, result_of

DECIDED = StopOptions(stop_when_decided=True)
LONGEST = 2000
COSTS = {"cheap": 0.001, "dear": 0.02}


def _result(**fields):
    result = result_of(Case("", ()), "judge", "rules")
    for name, value in fields.items():
        setattr(result, name, value)
    return result


WON = {winner: _result(winner=winner) for winner in (1, 2, "tie")}
FAILED = _result(status="error", error=Problem("timeout", "No reply."))


def pairs(wins, ties=0.0, lost=0.0):
    """Independent pairs. With `lost`, that share of output 1's wins fails instead."""
    losses = 1 - wins - ties
    weights = [losses * (1 - lost), wins, ties, losses * lost]
    return lambda rng: rng.choices([*WON.values(), FAILED], weights, k=LONGEST)


def shuffled_file(rng):
    """A file of 400 instructions with five pairs each, which all have the same winner."""
    return rng.sample([WON[1 + index // 5 % 2] for index in range(LONGEST)], LONGEST)


STREAMS = {
    "Equal outputs": (pairs(0.5), 0.5),
    "Equal, in a shuffled file of clusters": (shuffled_file, 0.5),
    "Equal, and a fifth of one side's wins fail": (pairs(0.5, lost=0.2), 0.5),
    "55% win rate": (pairs(0.55), 0.55),
    "60% win rate, with 20% ties": (pairs(0.5, 0.2), 0.6),
    "70% win rate": (pairs(0.7), 0.7),
}


def stopping(name, trials):
    """The share of runs that stop, the share whose interval misses, and the median length."""
    draw, truth = STREAMS[name]
    stopped, missed, lengths = 0, 0, []
    for seed in range(trials):
        stopper = Stopper(DECIDED)
        stopped += any(map(stopper, draw(random.Random(seed))))
        (track,) = stopper.tracks.values()
        low, high = stopper.interval(track)
        missed += not low <= truth <= high
        lengths.append(track.cases)
    return stopped / trials, missed / trials, statistics.median(lengths)


def stopping_on_a_plain_interval(trials):
    """For contrast: how often the usual 95% interval, read after each case, finds a winner."""
    stopped = 0
    for seed in range(trials):
        lead = 0
        for count, result in enumerate(pairs(0.5)(random.Random(seed)), 1):
            lead += 1 if result.winner == 2 else -1
            if count >= 30 and abs(lead) > 1.96 * count**0.5:
                stopped += 1
                break
    return stopped / trials


# A world lists equally likely kinds of case: each tier's confidence, and its chance to be right.
EASE = [(step + 0.5) / 200 for step in range(200)]
WORLDS = {
    "Honest confidences": [
        {"cheap": (0.5 + x / 2, 0.5 + x / 2), "dear": (1 - (1 - x) ** 2 / 4,) * 2} for x in EASE
    ],
    "Overconfident cheap tier": [
        {"cheap": (0.9 + x / 10, 0.55 + x / 4), "dear": (0.5 + x / 2, 1 - (1 - x) ** 3 / 2)}
        for x in EASE
    ],
    "Only agreement of the orders": [
        {
            "cheap": (1.0, 0.95) if x > 0.5 else (0.5, 0),
            "dear": (1.0, 0.95) if x > 0.1 else (0.5, 0),
        }
        for x in EASE
    ],
    "Every cascade just misses": [
        {"cheap": (0.5 + x / 2, 0.899), "dear": (1 - x / 2, 0.899)} for x in EASE
    ],
}


def labelled_run(world, count, rng):
    for index, kind in enumerate(rng.choices(world, k=count)):
        case = Case(f"Task {rng.random()}", ("a", "b"), index, label=1)
        for tier, (confidence, accuracy) in kind.items():
            result = result_of(case, tier, "rules")
            result.winner, result.confidence = 1 if rng.random() < accuracy else 2, confidence
            result.usage.full_cost = COSTS[tier]
            yield result


def truth_of(world, thresholds):
    """A cascade's exact agreement, share answered and cost beside the dear tier's."""
    right = answered = cost = 0
    for kind in world:
        for tier, threshold in thresholds.items():
            cost += COSTS[tier]
            if kind[tier][0] >= (threshold or 0):
                right, answered = right + kind[tier][1], answered + 1
                break
    return right / answered, answered / len(world), cost / len(world) / COSTS["dear"]


def calibration(name, trials, labels):
    """The shares of trials that give a cascade and one below target, and the cascades' truths."""
    options, found = CalibrateOptions(target=0.9, risk=0.05), []
    for seed in range(trials):
        try:
            done = calibrate(labelled_run(WORLDS[name], labels, random.Random(seed)), options)
        except UsageError:
            continue
        found.append(truth_of(WORLDS[name], done.figures["thresholds"]))
    missed = sum(agreement < options.target for agreement, _, _ in found)
    return len(found) / trials, missed / trials, found


def repeats(right):
    """Each instruction comes up to nine times, and the judge gets all of them right or none."""

    def draw(rng):
        for number in itertools.count():
            yield from [(f"Task {number}", rng.random() < right)] * rng.randint(1, 9)

    return draw


def hard_repeats(rng):
    """One instruction in twenty comes ten times, and those are the hard ones."""
    for number in itertools.count():
        times, right = (10, 0.76) if rng.random() < 0.05 else (1, 0.97)
        yield from [(f"Task {number}", rng.random() < right)] * times


def common_prompts(right):
    """A quarter of the cases share three prompts, on which the judge is this often right."""

    def draw(rng):
        for number in itertools.count():
            if rng.random() < 0.25:
                yield f"Common {rng.randrange(3)}", rng.random() < right
            else:
                yield f"Task {number}", rng.random() < 0.97

    return draw


def failing_mistakes(rng):
    """The judge would be right on 89% of the cases, and most of its mistakes fail instead."""
    for number in itertools.count():
        yield f"Task {number}", rng.choices([True, False, None], [89, 3, 8])[0]


# Each draws cases without end, as an instruction and whether the judge is right: None if it fails.
SAMPLES = {
    "A quarter share three prompts, at 89.8% in all": common_prompts(0.68),
    "Each prompt comes up to nine times, at 89.9%": repeats(0.899),
    "One prompt in twenty is hard and comes ten times, at 89.8%": hard_repeats,
    "Most mistakes fail instead, at 89%": failing_mistakes,
    "A quarter share three prompts, at 97% in all": common_prompts(0.97),
    "Each prompt comes up to nine times, at 97%": repeats(0.97),
}


def promised(name, trials):
    """The share of trials in which one judge is promised 90%, from 800 labelled cases."""
    given = 0
    for seed in range(trials):
        results = []
        for index, (prompt, right) in enumerate(
            itertools.islice(SAMPLES[name](random.Random(seed)), 800)
        ):
            result = result_of(Case(prompt, ("a", "b"), index, label=1), "judge", "rules")
            if right is None:
                result.status, result.error = FAILED.status, FAILED.error
            else:
                result.winner = 1 if right else 2
            results.append(result)
        with contextlib.suppress(UsageError):
            calibrate(results, CalibrateOptions())
            given += 1
    return given / trials


def main(trials=1000):
    from harness import header, row

    header("Stream", "Stopped", "Interval missed the truth", "Median cases")
    for name in STREAMS:
        stopped, missed, length = stopping(name, trials)
        row(name, f"{stopped:.1%}", f"{missed:.1%}", f"{length:,.0f}")
    print(f"\nEqual outputs, plain interval: {stopping_on_a_plain_interval(trials):.1%} stop.\n")
    header("Judges", "Labels", "Gave a cascade", "Below target", "Agreement", "Answered", "Cost")
    for name in WORLDS:
        for labels in (300, 1000):
            given, missed, found = calibration(name, trials, labels)
            means = [f"{statistics.fmean(column):.1%}" for column in zip(*found, strict=True)]
            row(name, f"{labels:,}", f"{given:.1%}", f"{missed:.1%}", *means)
    print()
    header("Cases, and the judge's true agreement", "Promised 90%")
    for name in SAMPLES:
        row(name, f"{promised(name, trials):.1%}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
