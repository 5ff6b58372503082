"""The calls that majority() saves against jury(), with recorded judges replayed on loopback.

python benchmarks/majority.py
"""

import gzip
import itertools
import json
import random
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

from harness import JUDGELINE, SHARED, header, row, simulator

SEEDS = 20
REPLAY = "llmbar_replay.py"


def llmbar():
    """The 419 pairs, and each recording in which a judge compared them in a single round."""
    listing = [sys.executable, "-B", SHARED / "tools" / REPLAY, "cases"]
    cases = [*map(json.loads, subprocess.check_output(listing).splitlines())]
    judges = {}
    for path in sorted((SHARED / "data" / "llmbar" / "recorded").glob("*/*.jsonl")):
        if not {"swap", "rate"} & set(path.stem.split("+")):
            name = f"{path.parent.name}-{path.stem.replace('+', '-')}"
            judges[name] = [*map(json.loads, path.read_text(encoding="utf-8").splitlines())]
    return cases, judges


def judgebench():
    """The 350 pairs, by their ids alone, and each recorded judge's decisions in both orders."""
    judges = defaultdict(list)
    for path in sorted((SHARED / "data" / "judgebench").glob("*.jsonl.gz")):
        with gzip.open(path) as lines:
            for pair in map(json.loads, lines):
                games = pair["judgments"]
                name = games[0]["judgment"]["judge_model"].rpartition("/")[2]
                replies = [f"[[{game['decision']}]]" for game in games]
                judges[name].append({"id": pair["pair_id"], "replies": replies})
    ids = [pair["id"] for pair in judges[name]]
    outputs = {"output_1": "<out=1>", "output_2": "<out=2>"}
    return [{"id": id, "input": f"<case={id}>", **outputs} for id in ids], judges


def write_rows(path, rows):
    path.write_text("".join(json.dumps(one) + "\n" for one in rows))
    return path


class Bench:
    """A server for each recorded judge, which gives its replies whatever prompt it had then."""

    def __init__(self, stack, cases, judges):
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.servers, config = {}, ""
        write_rows(self.folder / "cases.jsonl", cases)
        for number, (name, recorded) in enumerate(judges.items()):
            path = write_rows(self.folder / name, [one | {"notes": 0} for one in recorded])
            server = stack.enter_context(simulator(path, tool=REPLAY))
            self.servers[f"server{number}/{name}"] = server
            config += f'[providers.server{number}]\nkind = "openai"\nbase_url = "{server.url}"\n'
        (self.folder / "judgeline.toml").write_text(config)

    def served(self):
        return sum(server.ledger()["served"] for server in self.servers.values())

    def run(self, panel, members):
        """Each pair's status and its winner in each order, and the calls that the servers saw."""
        before = self.served()
        with tempfile.TemporaryDirectory() as cache:
            judge = f"{panel}({','.join(members)})"
            command = [JUDGELINE, "run", "cases.jsonl", "-m", judge, "--cache", cache, "--ordered"]
            done = subprocess.run(command, cwd=self.folder, capture_output=True)
        if done.returncode:
            sys.exit(done.stderr.decode())
        verdicts = [
            (result["status"], result.get("winner"), [one.get("winner") for one in result["votes"]])
            for result in map(json.loads, done.stdout.splitlines())
        ]
        return verdicts, self.served() - before

    def compare(self, title, juries):
        savings, same, pairs, paid = [], 0, 0, [0, 0]
        for members in juries:
            whole, calls = self.run("jury", members)
            early, fewer = self.run("majority", members)
            same += sum(one == other for one, other in zip(whole, early, strict=True))
            pairs += len(whole)
            paid = [paid[0] + calls, paid[1] + fewer]
            savings.append(1 - fewer / calls)
        row(
            title, len(juries[0]), len(juries), f"{same:,} of {pairs:,}",
            *(f"{total / len(juries):,.0f}" for total in paid),
            f"{statistics.fmean(savings):.1%}", f"{min(savings):.1%} to {max(savings):.1%}",
        )  # fmt: skip


def main():
    header(
        "Pairs", "Members", "Juries", "Same verdict", "Calls of `jury`", "Calls of `majority`",
        "Saved", "Range",
    )  # fmt: skip
    with ExitStack() as stack:
        bench = Bench(stack, *llmbar())
        for size in (3, 5):
            draws = [random.Random(seed).sample([*bench.servers], size) for seed in range(SEEDS)]
            bench.compare("LLMBar", draws)
    with ExitStack() as stack:
        bench = Bench(stack, *judgebench())
        bench.compare("JudgeBench", [*itertools.permutations(bench.servers)])


if __name__ == "__main__":
    main()
