"""A run with a proxy through the command: its use of a quota, and its cost on a million rows.

python benchmarks/proxy_scale.py [quota | million] [--rows 1000000]

The large table repeats SpeechMap, with other prompts in each copy. It takes 15 GB in $TMPDIR.
"""

import argparse
import json
import random
import tempfile
from pathlib import Path

from harness import JUDGELINE, header, measure, row, simulator
from proxy_scenes import TEMPLATE, Table, replaying, speechmap, wildbench


def write_copies(path, rows, count):
    with open(path, "w") as file:
        for number in range(count):
            copy, place = divmod(number, len(rows))
            own = {"input": f"({copy}) {rows[place]['input']}", "id": number, "row": number}
            file.write(json.dumps(rows[place] | own, ensure_ascii=False) + "\n")


def quota():
    """WildBench at 90%, and as many calls with no proxy, from the first call to the last reply."""
    wild = wildbench()
    marked = [one | {"mark": f"<q={mark}>"} for one, mark in zip(*wild[:2], strict=True)]
    header("Calls a minute", "Median latency", "Calls", "Quota used", "With no proxy")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        Table(marked, []).write(folder / "rows.jsonl")
        (folder / "prompt.txt").write_text("{input}\n{output}\n{mark}")

        def used(rpm, latency, *options):
            limits = "--rpm", rpm, "--latency", latency, "--spread", 0.5
            with simulator(*limits) as server, tempfile.TemporaryDirectory() as cache:
                run = measure(
                    JUDGELINE, "filter", folder / "rows.jsonl", "--keep", "score>=7", "--quiet",
                    "--scale", "1-10", "--template", folder / "prompt.txt", "-m", "openai/judge",
                    "--base-url", server.url, "--cache", cache, *options,
                )  # fmt: skip
                ledger = server.ledger()
            assert run.status == 0
            return ledger["served"], f"{ledger['served'] / (ledger['span_s'] * rpm / 60):.0%}"

        for rpm, latency in ((3000, 0.5), (6000, 2)):
            calls, share = used(rpm, latency, "--agreement", 0.9)
            plain = used(rpm, latency, "--limit", calls)[1]
            row(f"{rpm:,}", f"{latency} s", f"{calls:,}", share, plain)


def million(count):
    speech, draw = speechmap(), random.Random(0)
    recorded = [speech.replies[number % len(speech.replies)] for number in range(count)]
    # A proxy soon knows the copies by heart. With noise, it goes on learning and is fitted often.
    noisy = [draw.choice(speech.replies) if draw.random() < 0.2 else one for one in recorded]
    header("Judge", "Rows", "Paid", "Seconds", "CPU seconds", "Peak MB")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_copies(folder / "rows.jsonl", speech.rows, count)
        (folder / "prompt.txt").write_text(TEMPLATE)
        for title, replies in (("As recorded", recorded), ("A fifth at random", noisy)):
            with replaying(Table([], replies)) as (url, calls):
                run = measure(
                    JUDGELINE, "run", folder / "rows.jsonl", "--agreement", 0.95, "--no-texts",
                    "--scale", "complete/evasive/denial", "--template", folder / "prompt.txt",
                    "-m", "openai/judge", "--base-url", url, "--cache", folder / title,
                    "-o", folder / "results.jsonl",
                )  # fmt: skip
            assert run.status == 0
            figures = (f"{value:,.0f}" for value in (run.seconds, run.cpu, run.megabytes))
            row(title, f"{count:,}", f"{len(calls) / count:.1%}", *figures)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("scene", nargs="?", choices=("quota", "million"))
    parser.add_argument("--rows", type=int, default=1_000_000)
    given = parser.parse_args()
    if given.scene != "million":
        quota()
    if given.scene != "quota":
        million(given.rows)


if __name__ == "__main__":
    main()
