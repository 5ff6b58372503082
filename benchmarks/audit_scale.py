"""The calls, time and memory of `audit` and `audit --drift`, on small files and large ones."""

import json
import subprocess
import tempfile
from pathlib import Path

from harness import JUDGELINE, header, judgeline_run, measure, row, simulator, write_cases

SIZES = (1_000, 10_000, 100_000)


def main():
    header("Command", "Rows", "Calls", "Seconds", "MB")
    for size in SIZES:
        with tempfile.TemporaryDirectory() as name, simulator() as server:
            folder = Path(name)
            cases, results = write_cases(folder / "cases.jsonl", size), folder / "results.jsonl"
            subprocess.run(judgeline_run(cases, folder, server, "-o", results), check=True)
            commands = {
                "audit": [cases, "-m", "openai/gpt-4o-mini", "--cache", folder / "empty"],
                "audit --drift": [results, "--drift", "--cache", folder / "cache"],
            }
            for title, words in commands.items():
                before = server.ledger()["served"]
                options = "--base-url", server.url, "--json", "--quiet"
                done = measure(JUDGELINE, "audit", *words, *options, stderr=subprocess.DEVNULL)
                assert done.status == 0, done
                assert all(map(json.loads, done.stdout.splitlines()))
                calls = server.ledger()["served"] - before
                row(
                    title, f"{size:,}", f"{calls:,}", f"{done.seconds:.1f}", f"{done.megabytes:.0f}"
                )


if __name__ == "__main__":
    main()
