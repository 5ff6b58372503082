"""What `report --html` adds to a report, and how quickly Chromium opens and filters the page.

    python benchmarks/page.py [--results 100000]
    python benchmarks/page.py --screenshot docs/report.png

The results are simulated, on sums: three made-up judges under three strategies for the timings,
and five made-up models under one judge for the picture.
"""

import argparse
import contextlib
import itertools
import random
import shutil
import tempfile
import time
from pathlib import Path

import msgspec
from harness import JUDGELINE, header, measure, row
from playwright.sync_api import sync_playwright

from judgeline.records import Case, Problem, Usage, Vote, result_of

# Each has a skill, and a factor in the cost. A judge also has a pull towards the first output.
JUDGES = {"sim/small": (0.7, 0.1, 0.3), "sim/medium": (1.6, 0.7, 0.1), "sim/large": (1.8, 5, 0.05)}
STRATEGIES = {"plain": (0, 1), "rules": (0.5, 1.3), "rules+cot": (0.65, 2.6)}
MODELS = {"base": 0, "step-1000": 0.35, "step-2000": 0.75, "step-3000": 1.15, "step-4000": 0.85}
SUBSETS = {"short": 0.8, "long": 0.3, "carries": -0.1, "verbose": -0.6}
FLAGS = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
FLAGS += ["--disable-component-update", "--disable-sync"]


def simulated_case(index, label=None):
    draw = random.Random(index)
    a, b, label = draw.randrange(100, 999), draw.randrange(100, 999), label or draw.choice([1, 2])
    working = "Add the units, then the tens, then the hundreds, and carry where needed. "
    outputs = [f"{working * draw.randrange(12)}The sum is {a + b + off}." for off in (0, 10)]
    return Case(
        f"What is {a} + {b}?",
        tuple(outputs if label == 1 else reversed(outputs)),
        id=index,
        label=label,
        meta={"subset": list(SUBSETS)[index % len(SUBSETS)]},
    )


def simulated_result(case, judge, strategy, draw):
    if draw.random() < 0.03 and (judge, strategy) == ("sim/large", "rules+cot"):
        return result_of(case, judge, strategy, Problem("timeout", "No reply in 180 s."))
    (skill, price, pull), (gain, length) = JUDGES[judge], STRATEGIES[strategy]
    right = draw.gauss(skill + gain + SUBSETS[case.meta["subset"]], 1.6) > 0
    belief = case.label if right else 3 - case.label
    result = result_of(case, judge, strategy)
    for order in ((1, 2), (2, 1)):
        winner = order[0] if draw.random() < pull else belief
        text = f"I checked each column of the sum. Output ({'ab'[order.index(winner)]}) is better."
        result.votes += (Vote(order, text, winner),)
    one, two = (vote.winner for vote in result.votes)
    result.consistent, result.winner = one == two, one if one == two else "tie"
    result.preference = (one + two) / 2 - 1
    result.usage = Usage(full_tokens=int(900 * length), full_cost=price * length / 1000)
    return result


def judges_compared(count):
    draw = random.Random(0)
    results = (
        simulated_result(case, judge, strategy, draw)
        for case in map(simulated_case, itertools.count())
        for judge, strategy in itertools.product(JUDGES, STRATEGIES)
    )
    return itertools.islice(results, count)


def models_compared():
    """Each pair of models on 120 sums, of which every fifth has its label."""
    draw = random.Random(0)
    for index, models in itertools.product(range(120), itertools.combinations(MODELS, 2)):
        better = 1 + (draw.gauss(MODELS[models[1]] - MODELS[models[0]], 1) > 0)
        case = msgspec.structs.replace(simulated_case(index, better), models=models)
        result = simulated_result(case, "sim/large", "rules", draw)
        yield result if index % 5 == 0 else msgspec.structs.replace(result, label=None)


def write_results(path, results):
    with open(path, "wb") as file:
        file.writelines(msgspec.json.encode(result) + b"\n" for result in results)


@contextlib.contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        yield browser.new_page(viewport={"width": 1280, "height": 1000}, offline=True)


def time_the_page(results, page):
    header("Step", "Seconds", "Peak MB")
    for name, extra in {"report": [], "report --html": ["--html", page]}.items():
        done = measure(JUDGELINE, "report", results, "--by", "subset", *extra)
        assert done.status == 0
        row(name, f"{done.seconds:.2f}", f"{done.megabytes:.0f}")
    with chromium() as tab:
        steps = {
            "Open the page": lambda: tab.goto(page.as_uri()),
            "Filter by wrong": lambda: tab.locator("#kind-wrong").dispatch_event("click"),
            "Search all texts": lambda: tab.locator("[name=search]").fill("sum is 1"),
        }
        for name, step in steps.items():
            start = time.perf_counter()
            step()
            tab.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
            row(name, f"{time.perf_counter() - start:.2f}", "")
        print("\n" + tab.locator("#cases .caption").first.inner_text())
    print(f"The page is {page.stat().st_size / 1e6:.1f} MB.")


def picture(results, page, path):
    assert measure(JUDGELINE, "report", results, "--random-labels", "--html", page).status == 0
    with chromium() as tab:
        tab.goto(page.as_uri())
        bottom = tab.locator(".everything").bounding_box()["y"]
        clip = {"x": 0, "y": 0, "width": 1280, "height": bottom}
        tab.screenshot(path=path, full_page=True, clip=clip)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=int, default=100_000)
    parser.add_argument("--screenshot", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        results, page = Path(folder, "results.jsonl"), Path(folder, "report.html")
        if options.screenshot:
            write_results(results, models_compared())
            picture(results, page, options.screenshot)
        else:
            write_results(results, judges_compared(options.results))
            time_the_page(results, page)


if __name__ == "__main__":
    main()
