"""What early stopping and a cascade save on LLMBar, with the paper's recorded judges replayed.

python benchmarks/savings.py
"""

import json
import random
import statistics
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import msgspec
from harness import JUDGELINE, SHARED, Simulator, header, row

from judgeline.analysis.calibrate import calibrate
from judgeline.analysis.stopping import Stopper
from judgeline.config.analysis import CalibrateOptions
from judgeline.config.run import StopOptions
from judgeline.records import Result, UsageError

REPLAY = [sys.executable, "-B", SHARED / "tools" / "llmbar_replay.py"]
CHEAP, DEAR = "cheap/ChatGPT", "dear/GPT-4"
PRICES = {CHEAP: "1.5,2", DEAR: "30,60"}
ORDERS = 200


@contextmanager
def replay(judge):
    recording = SHARED / "data" / "llmbar" / "recorded" / judge.partition("/")[2] / "rules.jsonl"
    with subprocess.Popen([*REPLAY, recording], stdout=subprocess.PIPE) as process:
        try:
            yield Simulator(f"http://127.0.0.1:{int(process.stdout.readline())}/v1")
        finally:
            process.kill()


def run(servers, cases, *options):
    """The results of a run with an empty cache, and the calls that the servers saw."""
    before = sum(server.ledger()["served"] for server in servers.values())
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "cases.jsonl").write_text("".join(json.dumps(case) + "\n" for case in cases))
        (folder / "judgeline.toml").write_text(
            "".join(
                f'[providers.{judge.partition("/")[0]}]\nkind = "openai"\n'
                f'base_url = "{server.url}"\nprice = "{PRICES[judge]}"\n'
                for judge, server in servers.items()
            )
        )
        command = [JUDGELINE, "run", "cases.jsonl", "--cache", "cache", "--quiet", *options]
        command += ["-s", "rules"]  # The strategy of the recorded replies.
        done = subprocess.run(command, cwd=folder, capture_output=True)
    if done.returncode:
        sys.exit(done.stderr.decode())
    calls = sum(server.ledger()["served"] for server in servers.values()) - before
    return msgspec.json.Decoder(Result).decode_lines(done.stdout), calls


def better_second(case):
    if case["label"] == 2:
        return case
    return case | {"output_1": case["output_2"], "output_2": case["output_1"], "label": 2}


def early_stopping(servers, cases):
    header("Pairs", "Judge", "Win rate", "Stop", "Median cases", "Calls in one run", "Saved")
    rules = {
        "--stop-when-decided": StopOptions(stop_when_decided=True),
        "--stop-width=0.2": StopOptions(stop_width=0.2),
    }
    for name, pairs in ("As published", cases), ("Better second", [*map(better_second, cases)]):
        for judge in (CHEAP, DEAR):
            results, full = run(servers, pairs, "-m", judge, "--ordered")
            wins = [{1: 0, "tie": 0.5, 2: 1}[each.winner] for each in results if each.winner]
            for flag, options in rules.items():
                lengths = []
                for seed in range(ORDERS):
                    stopper = Stopper(options)
                    any(map(stopper, random.Random(seed).sample(results, len(results))))
                    lengths.append(stopper.tracks[judge, "rules"].cases)
                _, calls = run(servers, pairs, "-m", judge, flag)
                row(
                    name, judge, f"{statistics.fmean(wins):.1%}", flag, statistics.median(lengths),
                    f"{calls} of {full}", f"{1 - calls / full:.0%}",
                )  # fmt: skip


def measured(results):
    answers = [result.winner == result.label for result in results if result.winner in (1, 2)]
    return (
        f"{len(answers) / len(results):.1%}",
        f"{statistics.fmean(answers):.1%}",
        f"{sum(answers) / len(results):.1%}",
        f"${1000 * statistics.fmean(result.usage.full_cost for result in results):.2f}",
    )


def cascades(servers, cases):
    columns = "Named a winner", "Right, of those", "Right, of all", "1,000 pairs"
    header("Pairs", "Judge", *columns)
    for judge in (CHEAP, DEAR, f"cascade({CHEAP}>=1,{DEAR})"):
        results, _ = run(servers, cases, "-m", judge)
        for name in ("Natural", "Adversarial"):
            part = [r for r in results if (r.meta["subset"] == "Natural") == (name == "Natural")]
            row(name, judge, *measured(part))
    print()
    shuffled = random.Random(0).sample(cases, len(cases))
    labelled, _ = run(servers, shuffled[:280], "-m", CHEAP, "-m", DEAR)
    header("Target", "Calibrated on 280 pairs, run on 139", *columns)
    for target in (0.6, 0.7, 0.8, 0.9):
        try:
            model = calibrate(labelled, CalibrateOptions(target=target)).figures["model"]
        except UsageError as error:
            row(f"{target:.0%}", error)
        else:
            row(f"{target:.0%}", model, *measured(run(servers, shuffled[280:], "-m", model)[0]))


def main():
    if not SHARED.is_dir():
        sys.exit(f"This benchmark needs the LLMBar recordings and their replay, in {SHARED}.")
    cases = [json.loads(line) for line in subprocess.check_output([*REPLAY, "cases"]).splitlines()]
    with replay(CHEAP) as cheap, replay(DEAR) as dear:
        servers = {CHEAP: cheap, DEAR: dear}
        cascades(servers, cases)
        print()
        early_stopping(servers, cases)


if __name__ == "__main__":
    main()
