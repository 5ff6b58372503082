"""CPU time to read a row, and the peak memory of `filter` and `--group` against the number of rows.

    python benchmarks/reading.py [ROWS...]

Rows are 2 KB. A judge that calls no model scores them, so that only the handling of rows counts.
"""

import csv
import json
import os
import sys
import tempfile
import time
from pathlib import Path

import harness

from judgeline import Verdict, Vote
from judgeline.config.inputs import InputOptions
from judgeline.config.judging import JudgeOptions
from judgeline.readers.reader import Reader

TEXT = "word " * 130
TIMED_ROWS = 20_000


async def by_last_digit(brief):
    """The judge, which the commands load from this file."""
    outputs = brief.case.outputs
    return Verdict(tuple(Vote(v, score=1 + int(outputs[v[0] - 1][-1])) for v in brief.views))


def pair(index):
    return {"id": index, "input": f"{TEXT}{index}", "output_1": TEXT, "output_2": TEXT.upper()}


def chat(index):
    asked = {"role": "user", "content": f"{TEXT}{index}"}
    sides = ("chosen", "rejected")
    return {side: [asked, {"role": "assistant", "content": side}] for side in sides}


def sample(index):
    """Two rows share each instruction."""
    return {"input": f"{TEXT}{index // 2}", "output": f"{TEXT * 2}{index}"}


def write(path, rows):
    with path.open("w", newline="") as file:
        if path.suffix == ".csv":
            table = csv.DictWriter(file, list(pair(0)))
            table.writeheader()
            table.writerows(rows)
        else:
            file.writelines(json.dumps(row) + "\n" for row in rows)
    return str(path)


def microseconds(path):
    start = time.process_time()
    cases = Reader(InputOptions(), JudgeOptions()).files([path])
    assert sum(case.problem is None for case in cases) == TIMED_ROWS
    return (time.process_time() - start) / TIMED_ROWS * 1e6


def peak(folder, expected, *arguments):
    written = folder / "written.jsonl"
    options = ["-m", "reading:by_last_digit", "--cache", folder / "cache", "-q", "-o", written]
    measured = harness.measure(harness.JUDGELINE, *map(str, (*arguments, *options)))
    with written.open("rb") as lines:
        assert sum(1 for _ in lines) == expected
    written.unlink()
    return f"{measured.megabytes:.0f}"


def main():
    os.chdir(Path(__file__).parent)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        harness.header("File", "CPU µs a row, best of 5")
        for file, make in [("pairs.jsonl", pair), ("pairs.csv", pair), ("chats.jsonl", chat)]:
            path = write(folder / file, map(make, range(TIMED_ROWS)))
            harness.row(file, f"{min(microseconds(path) for _ in range(5)):.1f}")
        print()
        harness.header("Rows", "Peak MB of filter", "Peak MB of run --group")
        for count in [int(count) // 10 * 10 for count in sys.argv[1:]] or [10_000, 200_000]:
            path = write(folder / "samples.jsonl", map(sample, range(count)))
            kept = peak(folder, count // 2, "filter", path, "--keep", "score>5")
            grouped = peak(folder, count // 2, "run", path, "--group", "-s", "rate")
            harness.row(f"{count:,}", kept, grouped)


if __name__ == "__main__":
    main()
