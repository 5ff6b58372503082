"""How well `compare` knows a judge's noise, and what its flips cost on large files.

python benchmarks/flips.py noise [RUNS]
python benchmarks/flips.py scale

`noise` judges 150 cases twice with a scripted judge that errs on some of them more than on others.
The outputs' wording changes and their quality does not, so every flip is noise. In a second
comparison a fifth of the outputs really get worse. `scale` compares files in which every case
flips.
"""

import json
import logging
import random
import re
import statistics
import sys
import tempfile
from pathlib import Path

from harness import JUDGELINE, header, measure, rating, row, simulator
from msgspec.structs import replace

import judgeline
from judgeline.records import cluster_of

CASES, SAMPLE, WORSE = 150, 100, 0.2
KINDS = {"pass/fail": {"scale": "pass/fail"}, "1 to 10": {}, "pairs": {}}
EVIDENCE = ("--noise", "2 samples", "3 samples")


class Noisy:
    """A text's mark gives its quality from 0 to 1, and the spread of the judge's error on it."""

    def __init__(self, kind, seed):
        self.kind, self.rng = kind, random.Random(f"judge {seed}")

    async def complete(self, call):
        prompt = "".join(message.content for message in call.messages)
        quality, spread = map(float, re.search(r"<q=(\S+) s=(\S+)>", prompt).groups())
        seen = self.rng.gauss(quality, spread)
        if self.kind == "pass/fail":
            return judgeline.Reply("PASS" if seen > 0.5 else "FAIL")
        if self.kind == "pairs":
            is_second = prompt.index("Base.") < prompt.index("<q=")
            return judgeline.Reply("Output (b)" if (seen > 0.5) == is_second else "Output (a)")
        return judgeline.Reply(str(min(max(round(1 + 9 * (0.5 + (seen - 0.5) / 3)), 1), 10)))


def cases(kind, seed, version):
    """The first third keep their texts in every version."""
    rng = random.Random(seed)
    for index in range(CASES):
        quality, spread = rng.random(), rng.choice((0.02, 0.1, 0.3))
        if version == "worse" and index >= CASES * (1 - WORSE):
            quality = -1
        elif index >= CASES * (1 - WORSE):
            quality = max(quality, 1 - quality)
        text = f"<q={quality:.3f} s={spread}> {version if index >= CASES / 3 else 'kept'}"
        outputs = {"output_1": "Base.", "output_2": text} if kind == "pairs" else {"output": text}
        yield {"id": index, "input": f"Task {index}.", **outputs}


def one_run(kind, evidence, seed):
    """The rows of the comparison with no real change, and of the one with a change."""
    with tempfile.TemporaryDirectory() as folder:
        engine = {"providers": {"sim": Noisy(kind, seed)}, "price": "1,1", "cache": folder}
        judging = {"model": "sim/judge", **KINDS[kind]}
        if "samples" in evidence:
            judging["samples"] = int(evidence[0])

        def judged(version):
            return judgeline.run(list(cases(kind, seed, version)), **engine, **judging)

        noise = {"noise": True, "noise_sample": SAMPLE, **engine} if evidence == "--noise" else {}
        first = judged("old")
        return [judgeline.compare(first, judged(one), **noise)[0] for one in ("new", "worse")]


def noise(runs=40):
    logging.getLogger("judgeline").setLevel(logging.ERROR)
    header(
        "Evidence", "Answer", "Known", "Real flips", "Estimate", "Interval holds them",
        "False alarms", "Change found",
    )  # fmt: skip
    for evidence in EVIDENCE:
        for kind in KINDS:
            every = [one_run(kind, evidence, seed) for seed in range(int(runs))]
            known = [same for same, _ in every if same["noise_flips"] is not None]
            real = [one["broke"] + one["fixed"] for one in known]
            intervals = (one["noise_flips_ci"] for one in known)
            held = sum(low <= n <= high for n, (low, high) in zip(real, intervals, strict=True))
            row(
                evidence, kind, len(known), f"{statistics.fmean(real):.1f}",
                f"{statistics.fmean(one['noise_flips'] for one in known):.1f}", held,
                sum(one["beyond_noise"] for one in known),
                sum(bool(worse["beyond_noise"]) for _, worse in every),
            )  # fmt: skip


def results(like, count, shift):
    """Copies of one real result, each with 2 KB of text and the score that its mark gives."""
    for index in range(count):
        case, score = rating(index + shift), (index + shift) % 10 + 1
        asked = f"Write item {index}."
        texts = {"input": asked, "cluster": cluster_of(asked), "output": case["output"]}
        yield replace(like, id=index, index=index, planned=count, score=score, **texts)


def scale():
    header("Results a side", "Options", "Flips", "Calls", "Peak memory")
    with tempfile.TemporaryDirectory() as name, simulator() as server:
        folder = Path(name)
        engine = {"base_url": server.url, "cache": folder / "cache"}
        (like,) = judgeline.run([rating(0)], model="openai/gpt-4o-mini", **engine)
        files = [folder / "first.jsonl", folder / "second.jsonl"]
        ways = {
            "none": [],
            "--flips --html": ["--flips", folder / "flips.jsonl", "--html", folder / "page.html"],
            "--noise": ["--noise", "-q", "--base-url", server.url, "--cache", folder / "cache"],
        }
        for count in (10_000, 100_000):
            for shift, file in enumerate(files):
                judgeline.save(results(like, count, shift), file)
            for title, options in ways.items():
                before = server.ledger()["served"]
                done = measure(JUDGELINE, "compare", *files, "--json", *options)
                found, calls = json.loads(done.stdout), server.ledger()["served"] - before
                flips = found["broke"] + found["fixed"]
                row(f"{count:,}", title, f"{flips:,}", calls, f"{done.megabytes:.0f} MB")


if __name__ == "__main__":
    {"noise": noise, "scale": scale}[sys.argv[1]](*sys.argv[2:])
