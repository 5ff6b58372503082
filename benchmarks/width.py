"""What --stop-width costs beside the textbook's sample, and how often its interval holds the truth.

python benchmarks/width.py coverage [TRIALS]   seeded simulations, with no calls
python benchmarks/width.py cost [SEEDS]        the command, and the calls that the provider got
"""

import itertools
import random
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from judgeline.analysis.stopping import Stopper
from judgeline.config.run import StopOptions
from judgeline.records import Case, Problem, result_of

SCALE = (1, 10)
WINNERS = {0: 1, 0.5: "tie", 1: 2}


class Scene(NamedTuple):
    """`chances` has the weight of each score, or of each share of a pair's win.

    The share `failing` of the cases with the lowest value fail, which is the worst for the
    interval. The cases of one of the `prompts` all have the same value.
    """

    chances: dict
    width: float
    risk: float = 0.05
    decided: bool = False
    judges: int = 1
    failing: float = 0
    prompts: int = 0
    rows: int = 0

    @property
    def is_pairs(self):
        return min(self.chances) == 0

    @property
    def truth(self):
        return statistics.fmean(self.chances, self.chances.values())

    @property
    def textbook(self):
        """The cases that someone would plan who knew the variance, with no failures or repeats."""
        squares = [(value - self.truth) ** 2 for value in self.chances]
        z = statistics.NormalDist().inv_cdf(1 - self.risk / 2)
        return statistics.fmean(squares, self.chances.values()) * (2 * z / self.width) ** 2

    def draws(self, rng):
        """The rows of a file: each one's prompt, and its value or None."""
        values, weights, by_prompt = list(self.chances), list(self.chances.values()), {}
        for index in range(self.rows or 200 + int(4 * self.textbook)):
            prompt = rng.randrange(self.prompts) if self.prompts else index
            if (value := by_prompt.get(prompt)) is None:
                by_prompt[prompt] = value = rng.choices(values, weights)[0]
            yield prompt, None if value == values[0] and rng.random() < self.failing else value


def wins(share, ties=0.0):
    return {0: 1 - share - ties / 2, 0.5: ties, 1: share - ties / 2}


BELL = {3: 4, 4: 8, 5: 14, 6: 22, 7: 24, 8: 16, 9: 8, 10: 4}
SKEWED = {1: 3, 8: 20, 9: 57, 10: 20}
SCENES = {
    "Win rate 50%": Scene(wins(0.5), 0.02),
    "Win rate 50%, wide": Scene(wins(0.5), 0.2),
    "Win rate 25%, wide": Scene(wins(0.25), 0.2),
    "Win rate 60%, with 40% ties": Scene(wins(0.6, 0.4), 0.1),
    "Win rate 2%": Scene(wins(0.02), 0.02),
    "Win rate 98%": Scene(wins(0.98), 0.04),
    "Win rate 2%, wide": Scene(wins(0.02), 0.2),
    "Scores, bell-shaped": Scene(BELL, 0.5),
    "Scores, bell-shaped, wide": Scene(BELL, 1),
    "Scores near 9, and 3% of 1": Scene(SKEWED, 0.3),
    "Three judges": Scene(wins(0.7), 0.1, judges=3),
    "`--stop-risk 0.01`": Scene(wins(0.7), 0.1, risk=0.01),
    "`--stop-risk 0.2`": Scene(wins(0.7), 0.1, risk=0.2),
    "1% fail, all of them losses": Scene(wins(0.5), 0.1, failing=0.02),
    "3% fail, all of them losses": Scene(wins(0.5), 0.1, failing=0.06),
    "15% fail, all of them losses": Scene(wins(0.5), 0.1, failing=0.3),
    "5,000 prompts, which decide the winner": Scene(wins(0.7), 0.1, prompts=5000),
    "1,000 prompts, which decide the winner": Scene(wins(0.7), 0.1, prompts=1000),
    "50 prompts, which decide the winner": Scene(wins(0.7), 0.1, prompts=50),
    "A file of 200 cases": Scene(wins(0.7), 0.1, rows=200),
    "Win rate 50%, or when decided": Scene(wins(0.5), 0.1, decided=True),
    "Win rate 56%, or when decided": Scene(wins(0.56), 0.1, decided=True),
}


def results(scene, rng, judge="judge"):
    for index, (prompt, value) in enumerate(scene.draws(rng)):
        case = Case(f"Task {prompt}.", ("a", "b") if scene.is_pairs else ("a",), id=index)
        failure = Problem("timeout", "No reply.") if value is None else None
        result = result_of(case, judge, "rules", failure)
        if not scene.is_pairs:
            result.score, result.scale = value, SCALE
        elif value is not None:
            result.winner = WINNERS[value]
        yield result


def simulated(scene, trials):
    """The shares of intervals that hold the truth and are narrow enough, and the mean cases."""
    options = StopOptions(
        stop_width=scene.width, stop_risk=scene.risk, stop_when_decided=scene.decided
    )
    found = []
    for seed in range(trials):
        rng, stopper = random.Random(seed), Stopper(options)
        streams = [results(scene, rng, f"judge {number}") for number in range(scene.judges)]
        any(map(stopper, itertools.chain.from_iterable(zip(*streams, strict=True))))
        for track in stopper.tracks.values():
            low, high = stopper.interval(track)
            found.append((low <= scene.truth <= high, high - low <= scene.width, track.cases))
    return [statistics.fmean(column) for column in zip(*found, strict=True)]


def coverage(trials=1000):
    from harness import header, row

    header("Scene", "Width", "Textbook cases", "Cases, times that", "Reached", "Covered")
    for name, scene in SCENES.items():
        covered, reached, cases = simulated(scene, trials)
        row(
            name, scene.width, f"{scene.textbook:,.0f}", f"{cases / scene.textbook:.2f}",
            f"{reached:.1%}", f"{covered:.1%}",
        )  # fmt: skip


def marked(scene, index, prompt, value):
    """A row that the simulated provider judges as `value`. It has no verdict on unmarked texts."""
    case = {"id": index, "input": f"Write item {prompt}."}
    if not scene.is_pairs:
        return case | {"output": f"<q={value}> Text {index}."}
    marks = ("", "") if value is None else ("<q=5>", f"<q={int(3 + 4 * value)}>")
    return case | {"output_1": f"{marks[0]} One {index}.", "output_2": f"{marks[1]} Two {index}."}


def calls_of_a_run(scene, seed, server):
    from harness import judgeline_run, write_cases

    # With the command's own seed, a row's value would go with its place in the shuffled order.
    rows = list(scene.draws(random.Random(f"file {seed}")))
    options = ["--stop-width", scene.width, "--stop-risk", scene.risk, "--seed", seed]
    options += ["--stop-when-decided"] * scene.decided
    for number in range(1, scene.judges):
        options += ["-m", f"openai/judge-{number}"]
    before = server.ledger()["served"]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        cases = write_cases(folder / "in.jsonl", len(rows), lambda at: marked(scene, at, *rows[at]))
        command = judgeline_run(cases, folder, server, *options, "-o", folder / "out.jsonl")
        done = subprocess.run([*map(str, command)], capture_output=True, text=True)
    if done.returncode > 1:  # Failed cases alone give 1.
        sys.exit(done.stderr)
    return server.ledger()["served"] - before


def cost(seeds=20):
    from harness import header, row, simulator

    header("Scene", "Width", "Textbook calls", "Mean calls", "Times the textbook", "At most")
    for name, scene in SCENES.items():
        with simulator("--latency", 0.005, "--spread", 0.5) as server:
            calls = [calls_of_a_run(scene, seed, server) for seed in range(seeds)]
        textbook = scene.textbook * scene.judges * (2 if scene.is_pairs else 1)
        usual = statistics.fmean(calls)
        row(
            name, scene.width, f"{textbook:,.0f}", f"{usual:,.0f}", f"{usual / textbook:.2f}",
            f"{max(calls) / textbook:.2f}",
        )  # fmt: skip


if __name__ == "__main__":
    if (part := {"coverage": coverage, "cost": cost}.get("".join(sys.argv[1:2]))) is None:
        sys.exit(__doc__)
    part(*map(int, sys.argv[2:]))
