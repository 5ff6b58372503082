"""Whether `explain` names planted kinds of failure, and whether its intervals and claims hold.

The reading, the sampling, the prompts and the figures are the real ones. The model is the scripted
one of tests/planted.py: its writer names only the kinds that its prompt shows, and its judge makes
no mistake. So this tests the statistics, and says nothing of how a real model takes the prompts.

    python benchmarks/failure_modes.py [shares | growth | scale] [RUNS]
"""

import asyncio
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from harness import JUDGELINE, header, measure, row
from msgspec.structs import replace

import judgeline
from judgeline.config.settings import EXPLAIN, Settings
from judgeline.records import Reply, no_notice
from judgeline.tasks.explain.explaining import Explaining

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import planted
from fakes import FakeProvider
from planted import NONE, RATES, SIGNS

RARE = min(RATES, key=RATES.get)


async def ask(call):
    return Reply(planted.reply("\n".join(message.content for message in call.messages)))


async def run(plan):
    """In place of the engine, which would only add time."""
    return [await plan.scorers[0].decide(case, ask) for case in plan.cases(no_notice)]


def explain(seed, *inputs):
    inquiry = Explaining(
        Settings({"seed": seed, "model": "openai/judge"}, EXPLAIN), inputs, no_notice
    )
    return asyncio.run(inquiry.over(run)).rows


def shares(runs):
    header(
        "Cases", "Three common kinds named", "All four named", "Intervals that cover",
        "The mode that is covered least",
    )  # fmt: skip
    for size in (40, 200, 3000):
        named, given, covered = Counter(), Counter(), Counter()
        for seed in range(runs):
            results = list(planted.results(size, seed))
            rows = explain(seed, results)
            modes = [one["mode"] for one in rows]
            truth = planted.true_shares(results, modes)
            named["common"] += set(SIGNS) - {RARE} <= set(modes)
            named["all"] += set(SIGNS) <= set(modes)
            for one in rows if len(rows) > 1 else ():
                low, high = one["share_ci"]
                given[one["mode"]] += 1
                covered[one["mode"]] += low <= truth[one["mode"]] <= high
        least = min(given, key=lambda mode: covered[mode] / given[mode])
        row(
            f"{size:,}", f"{named['common'] / runs:.1%}", f"{named['all'] / runs:.1%}",
            f"{covered.total() / given.total():.1%} of {given.total():,}",
            f"{covered[least] / given[least]:.1%} ({least})",
        )  # fmt: skip


def _ten_to_an_instruction(size, seed, rates):
    """Each instruction's ten outputs all fail in the same way, or all pass."""
    for one in planted.results(size // 10, seed, rates):
        yield from (replace(one, id=10 * one.id + copy) for copy in range(10))


def growth(runs):
    grown = "Wrong language"
    scenes = {
        "Equal, 200 cases": (planted.results, 200, RATES),
        "Equal, 2,000 cases": (planted.results, 2000, RATES),
        "Equal, 2,000 cases on 200 instructions": (_ten_to_an_instruction, 2000, RATES),
        "One mode from 4% to 8% of 2,000 cases": (planted.results, 2000, RATES | {grown: 0.08}),
        "One mode from 4% to 12% of 2,000 cases": (planted.results, 2000, RATES | {grown: 0.12}),
    }
    header("Two runs", "The growth is found", "Any false change", "All intervals cover")
    for name, (make, size, rates) in scenes.items():
        found = false = covered = 0
        for seed in range(runs):
            first, second = make(size, 2 * seed, RATES), make(size, 2 * seed + 1, rates)
            rows = explain(seed, list(first), list(second))
            truth = dict.fromkeys((one["mode"] for one in rows), 0)
            truth[grown if grown in truth else NONE] = rates[grown] - RATES[grown]
            found += any(one["grew"] for one in rows if truth[one["mode"]])
            false += any(one["grew"] or one["shrank"] for one in rows if not truth[one["mode"]])
            ends = ((one["difference_ci"], truth[one["mode"]]) for one in rows)
            covered += all(low <= true <= high for (low, high), true in ends)
        shown = "" if rates is RATES else f"{found / runs:.1%}"
        row(name, shown, f"{false / runs:.1%}", f"{covered / runs:.1%}")


def scale(runs):
    """The command itself, with a provider on loopback."""
    header("Results", "Calls", "Calls when run again", "Peak memory")
    for size in (10_000, 100_000):
        with tempfile.TemporaryDirectory() as folder, FakeProvider(planted.answer) as provider:
            path = Path(folder, "results.jsonl")
            judgeline.save(planted.results(size), path)
            command = JUDGELINE, "explain", path, "--base-url", provider.url, "--cache", folder
            first = measure(*command, "--json", stderr=subprocess.DEVNULL)
            calls = len(provider.requests)
            second = measure(*command, "--json", stderr=subprocess.DEVNULL)
            assert (first.status, first.stdout) == (0, second.stdout)
            row(f"{size:,}", calls, len(provider.requests) - calls, f"{first.megabytes:.0f} MB")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (shares, growth, scale)}
    for chosen in sys.argv[1:2] or parts:
        parts[chosen](int(sys.argv[2]) if sys.argv[2:] else 200)
        print()
