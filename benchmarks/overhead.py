"""Calls per CPU-second of `judgeline run` on pairs, beside lm-deluge, cold and from the cache.

    python benchmarks/overhead.py --peers PYTHON

PYTHON is the interpreter of an environment that has lm-deluge, and openai too for --sdk.
"""

import argparse
import contextlib
import functools
import json
import statistics
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

import harness

PARAGRAPH = (
    "Output (a) opens with a direct answer, and it supports each claim with a short example. It "
    "has one flaw: the last step is stated rather than shown. Output (b) covers the same ground, "
    "but its tone is better suited to an expert. Both are accurate as far as they go, and neither "
    "of them contains anything harmful.\n\n"
)
# A reply that is nothing but its verdict is read once and remembered. Neither of these is.
REPLIES = {
    "a sentence": "One does what was asked and the other does not. Output ({}) is better.",
    "300 words": PARAGRAPH * 5 + "Therefore, Output ({}) is better.",
}
STATES = ["cold", *["cached"] * 3]  # A cached run is short, so one alone is mostly noise.


def judgeline(program, server, folder, calls, reply):
    """The measurement, and the number of calls that gave the right answer."""
    cases, results = folder / "cases.jsonl", folder / "results.jsonl"
    harness.write_cases(cases, calls // 2, harness.pair)
    results.unlink(missing_ok=True)
    measured = harness.measure(
        program, "run", cases, "-m", "openai/gpt-4o-mini", "--base-url", server.url,
        "--cache", folder / "cache", "-o", results, stderr=subprocess.DEVNULL,
    )  # fmt: skip
    with results.open() as lines:
        return measured, sum(
            2 for row in map(json.loads, lines) if row["winner"] == 1 + row["id"] % 2
        )


def peer(python, driver, server, folder, calls, reply):
    measured = harness.measure(
        python, "-B", Path(__file__).with_name("peer.py"), reply, harness.SHARED / "peers" / driver,
        "--base-url", server.url, "--n", calls, "--concurrency", 256, "--workdir", folder,
        "--rpm", 10_000_000,
    )  # fmt: skip
    return measured, int(measured.stdout.splitlines()[-1])


@contextlib.contextmanager
def trial(tool, calls, reply):
    """A function that runs the tool on one cache, and checks its answers and the ledger."""
    first, second = reply.format("a"), reply.format("b")
    says = ("--say-first", first, "--say-second", second, "--say-score", first)
    with (
        harness.simulator("--latency", 0.05, *says) as server,
        tempfile.TemporaryDirectory() as folder,
    ):

        def run():
            measured, right = tool(server, Path(folder), calls, first)
            assert right == calls, f"{right} of {calls} answers are right"
            assert server.ledger()["served"] == calls
            return measured

        yield run


def in_turns(tools, calls, reply):
    """One round: each tool's whole run, and its run of two calls, in each state.

    The tools take turns, since a machine's speed drifts.
    """
    with contextlib.ExitStack() as stack:
        runs = {
            name: [stack.enter_context(trial(tool, count, reply)) for count in (calls, 2)]
            for name, (tool, _) in tools.items()
        }
        for state in STATES:
            for name, (_, has_cache) in tools.items():
                if has_cache or state == "cold":
                    yield name, state, [run() for run in runs[name]]


def less_start_up(runs, figure):
    start_up = statistics.median(getattr(small, figure) for _, small in runs)
    return [getattr(whole, figure) - start_up for whole, _ in runs]


def spread(values, form):
    return f"{statistics.median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def print_tables(scenes, calls):
    harness.header(
        "Reply", "Cache", "Tool", "Calls per CPU-second", "judgeline's lead", "Calls a second",
        "Start-up, s", "MB",
    )  # fmt: skip
    for scene, tools in scenes.items():
        ours = less_start_up(tools["judgeline"], "cpu")
        for name, runs in tools.items():
            cpu = less_start_up(runs, "cpu")
            leads = [their / our for our, their in zip(ours, cpu, strict=True)]
            harness.row(
                *scene,
                name,
                spread([(calls - 2) / seconds for seconds in cpu], ",.0f"),
                "" if name == "judgeline" else spread(leads, ".1f"),
                f"{(calls - 2) / statistics.median(less_start_up(runs, 'seconds')):,.0f}",
                f"{statistics.median(small.cpu for _, small in runs):.2f}",
                f"{max(whole.megabytes for whole, _ in runs):.0f}",
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", metavar="PYTHON", help="leave out to measure judgeline alone")
    parser.add_argument("--sdk", action="store_true", help="add a script on OpenAI's SDK")
    parser.add_argument("--other", metavar="PROGRAM", help="add another version of judgeline")
    parser.add_argument("--calls", type=int, default=10_000, help="two to a pair")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--reply", choices=REPLIES, help="measure only this one")
    options = parser.parse_args()
    if options.calls < 4000 or options.calls % 2:
        parser.error("--calls takes an even number from 4000. Fewer drown in start-up's noise.")
    if options.sdk and not options.peers:
        parser.error("--sdk needs --peers.")

    programs = {"judgeline": harness.JUDGELINE}
    if options.other:
        programs["other version"] = options.other
    tools = {name: (functools.partial(judgeline, one), True) for name, one in programs.items()}
    if options.peers:
        tools["lm-deluge"] = functools.partial(peer, options.peers, "run_lm_deluge.py"), True
    if options.sdk:
        tools["OpenAI SDK script"] = functools.partial(peer, options.peers, "run_openai.py"), False

    scenes = defaultdict(lambda: defaultdict(list))
    for _ in range(options.rounds):
        for reply in [options.reply] if options.reply else REPLIES:
            for name, state, runs in in_turns(tools, options.calls, REPLIES[reply]):
                scenes[reply, state][name].append(runs)
    print_tables(scenes, options.calls)
    for name, program in programs.items():
        helps = [harness.measure(program, "--help").cpu for _ in range(5)]
        print(f"\n--help of {name}: {statistics.median(helps):.2f} s of CPU")


if __name__ == "__main__":
    main()
