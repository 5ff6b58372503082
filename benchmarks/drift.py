"""How often `audit --drift` finds a changed judge, and how often it cries wolf.

A loopback provider replays WildBench's scores. The stored results are GPT-4-Turbo's, and the same
name is then answered by GPT-4o's scores, or by the old ones. No reply names its model.
"""

import argparse
import logging
import random
import tempfile
from statistics import fmean

from harness import header, row
from proxy_scenes import TEMPLATE, Table, replaying, wildbench

import judgeline

RUNS_ON_ONE_FILE = 10


class Replies:
    """The recorded `scores`, to each of which a draw of normal `noise` is added at every call."""

    def __init__(self):
        self.scores, self.noise, self._draw = [], 0.0, random.Random(0)

    def __getitem__(self, row):
        noisy = float(self.scores[row]) + self._draw.gauss(0, self.noise)
        return str(min(10, max(1, round(noisy))))


def checks(tables, then, noise, runs):
    """Each run's row and the size of its file. `then` gives a table's scores after the change."""
    replies = Replies()
    with replaying(Table([], replies)) as (url, _):
        for seed in range(runs):
            if seed % RUNS_ON_ONE_FILE == 0:
                table = tables[seed // RUNS_ON_ONE_FILE % len(tables)]
                rows = [one | {"id": at, "row": at} for at, one in enumerate(table.rows)]
                replies.scores, replies.noise = table.replies, noise
                options = {"model": "openai/judge", "template": TEMPLATE, "scale": "1-10"}
                with tempfile.TemporaryDirectory() as cache:
                    old = judgeline.run(rows, base_url=url, cache=cache, **options)
                replies.scores = then(table)
            with tempfile.TemporaryDirectory() as cache:
                (found,) = judgeline.audit(old, drift=True, base_url=url, cache=cache, seed=seed)
            yield found, len(old)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=120, help="an unchanged judge has five times")
    runs = parser.parse_args().runs
    logging.disable(logging.WARNING)
    whole = wildbench().with_cheap_judge()
    by_model = {}
    for place, one in enumerate(whole.rows):
        by_model.setdefault(one["model"], []).append(place)
    each = [whole.some(places) for places in by_model.values()]
    gpt4o, same = (lambda table: table.cheap), (lambda table: table.replies)
    scenes = [
        ("GPT-4o, all six models", [whole], gpt4o, 0, runs),
        ("GPT-4o, one model a file", each, gpt4o, 0, runs),
        ("GPT-4o, noise 0.5", [whole], gpt4o, 0.5, runs),
        ("GPT-4o, noise 1", [whole], gpt4o, 1, runs),
        ("Unchanged", each, same, 0, runs),
        ("Unchanged, noise 0.3", each, same, 0.3, 5 * runs),
        ("Unchanged, noise 1", each, same, 1, 5 * runs),
    ]
    header("The judge now", "Runs", "Changed", "Calls", "Most calls", "Largest share of a run")
    for name, *scene in scenes:
        found = list(checks(*scene))
        calls = [one["calls"] for one, _ in found]
        changed = fmean(one["changed"] for one, _ in found)
        share = max(one["calls"] / size for one, size in found)
        row(name, len(found), f"{changed:.1%}", f"{fmean(calls):.0f}", max(calls), f"{share:.1%}")


if __name__ == "__main__":
    main()
