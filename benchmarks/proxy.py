"""The share of rows that a proxy pays for, through the command, with recorded judges on loopback.

python benchmarks/proxy.py [--seeds 20] [--only WORD] [--peer PYTHON]

PYTHON has bargain and scikit-learn. Its embeddings come from ../shared/peers/proxy/embed.py.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from harness import JUDGELINE, SHARED, header, row
from proxy_scenes import PAIR_TEMPLATE, TEMPLATE, alpacaeval, replaying, speechmap, wildbench

CLASSES = ("--scale", "complete/evasive/denial")
CHEAP = ("--proxy-judge", "openai/cheap")


class Task(NamedTuple):
    """A command, and the answer that a recorded reply stands for. `peer` names it for the peers."""

    command: tuple
    truth: object
    peer: str = ""


CATEGORY = Task(("run", *CLASSES), str, "speech")
INCOMPLETE = Task(
    ("filter", *CLASSES, "--keep", "choice!=complete"), "complete".__ne__, "speech-pr"
)
GOOD = Task(
    ("filter", "--scale", "1-10", "--keep", "score>=7"), lambda reply: int(reply) >= 7, "wild"
)
WINNER = Task(("run", "--orders", "first"), lambda reply: 1 + ("(b)" in reply))


def scenes():
    """Each has a title, a table, a task, the share that is promised, and further options."""
    speech, wild = speechmap(), wildbench()
    yield "SpeechMap, three classes", speech, CATEGORY, 0.95, ()
    yield "SpeechMap, three classes", speech, CATEGORY, 0.98, ()
    yield "SpeechMap, not complete", speech, INCOMPLETE, 0.9, ()
    yield "WildBench, score of 7 or more", wild, GOOD, 0.9, ()
    yield "WildBench, score of 7 or more", wild, GOOD, 0.95, ()
    category, good = CATEGORY._replace(peer=""), GOOD._replace(peer="")
    yield "SpeechMap, with a cheap judge", speech, category, 0.95, CHEAP
    yield "WildBench, with a cheap judge", wild.with_cheap_judge(), good, 0.9, CHEAP
    yield "SpeechMap, prompts and models hidden", speech.without_grid(), category, 0.95, ()
    yield "WildBench, prompts and models hidden", wild.without_grid(), good, 0.9, ()
    yield "WildBench, one row for each prompt", wild.one_for_each_prompt(), good, 0.9, ()
    yield "AlpacaEval, one pair for each prompt", alpacaeval(), WINNER, 0.95, ()


def run(folder, table, task, share, options, seed):
    """The share of the rows that the provider was asked about, and the quality that was reached."""
    is_filter, by_precision = task.command[0] == "filter", task.peer.endswith("-pr")
    promise = ("--precision", share, "--recall", share) if by_precision else ("--agreement", share)
    with replaying(table) as (url, calls), tempfile.TemporaryDirectory() as cache:
        command = [
            JUDGELINE, *task.command, "rows.jsonl", *promise, *options, "--seed", seed,
            "-m", "openai/judge", "--base-url", url, "--cache", cache, "--template", "prompt.txt",
        ]  # fmt: skip
        done = subprocess.run([*map(str, command)], cwd=folder, capture_output=True)
    if done.returncode:
        sys.exit(done.stderr.decode())
    written = {line["id"]: line for line in map(json.loads, done.stdout.splitlines())}
    truths = [*map(task.truth, table.replies)]
    if is_filter:
        answers = [number in written for number in range(len(truths))]
    else:
        answers = [line.get("choice") or line["winner"] for _, line in sorted(written.items())]
    right = [answer == truth for answer, truth in zip(answers, truths, strict=True)]
    reached = statistics.fmean(right)
    if by_precision:
        reached = sum(map(min, answers, truths)) / max(sum(answers), sum(truths))
    return sum(model == "judge" for model, _ in calls) / len(truths), reached


def peer_share(python, script, task, share, seeds, cache={}):  # noqa: B006
    """What a peer's driver prints for this promise. It runs all of a task's promises at once."""
    if not (python and task.peer):
        return ""
    if (script, task.peer) not in cache:
        command = [python, "-B", *script[:-1], task.peer, script[-1], str(seeds)]
        cache[script, task.peer] = subprocess.check_output(
            command, cwd=SHARED / "peers" / "proxy", text=True
        )
    return re.search(rf"{share:.2f}  paid +([\d.]+%)", cache[script, task.peer])[1]


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--only", default="")
    parser.add_argument("--peer")
    given = parser.parse_args()
    header(
        "Table", "Rows", "Promise", "Paid", "Range", "Reached", "Broken", "Sketch", "BARGAIN"
    )  # fmt: skip
    for title, table, task, share, options in scenes():
        if given.only not in title:
            continue
        with tempfile.TemporaryDirectory() as folder:
            table.write(Path(folder, "rows.jsonl"))
            Path(folder, "prompt.txt").write_text(PAIR_TEMPLATE if task is WINNER else TEMPLATE)
            runs = [run(folder, table, task, share, options, seed) for seed in range(given.seeds)]
        paid, reached = zip(*runs, strict=True)
        peers = ("prototype.py", "rows", "text+meta"), ("run_bargain.py", "minilm")
        row(
            title, f"{len(table.rows):,}", f"{share:.0%}", f"{statistics.fmean(paid):.1%}",
            f"{min(paid):.1%} to {max(paid):.1%}", f"{statistics.fmean(reached):.1%}",
            f"{sum(one < share - 1e-9 for one in reached)} of {given.seeds}",
            *(peer_share(given.peer, script, task, share, given.seeds) for script in peers),
        )  # fmt: skip


if __name__ == "__main__":
    main()
