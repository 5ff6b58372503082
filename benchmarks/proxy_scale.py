"""A run with a proxy through the command: its use of a quota, and its cost on a million rows.

python benchmarks/proxy_scale.py [--rows 1000000]

The table repeats SpeechMap, with other prompts in each copy. It takes 15 GB in $TMPDIR.
"""

import argparse
import json
import random
import tempfile
from pathlib import Path

from harness import JUDGELINE, header, measure, row
from proxy_scenes import TEMPLATE, Table, replaying, speechmap


def write_copies(path, rows, count):
    with open(path, "w") as file:
        for number in range(count):
            copy, place = divmod(number, len(rows))
            own = {"input": f"({copy}) {rows[place]['input']}", "id": number, "row": number}
            file.write(json.dumps(rows[place] | own, ensure_ascii=False) + "\n")


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--rows", type=int, default=1_000_000)
    count, speech, draw = parser.parse_args().rows, speechmap(), random.Random(0)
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


if __name__ == "__main__":
    main()
