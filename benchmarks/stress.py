"""Stress that is too slow for the tests. Each part prints what it found, and fails on a fault.

python benchmarks/stress.py kill     a mixed sweep, killed at 50 random moments under faults
python benchmarks/stress.py regex    the parsers on replies of 1 MB, beside replies of 100 kB
python benchmarks/stress.py fuzz     the parsers and readers on random input, two minutes each
python benchmarks/stress.py limits   input past each stated limit, in 1.5 GB of address space
"""

import contextlib
import gzip
import json
import random
import re
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import harness

from judgeline import UsageError
from judgeline.common.thinking import as_read
from judgeline.readers.reader import read_cases
from judgeline.strategies.parsing import answers, relabel
from judgeline.strategies.parsing.reader import Unreadable

TESTS = Path(__file__).parents[1] / "tests"
PARSERS = {
    "choice": answers.labels().read,
    "score": answers.numbers(1, 10).read,
    "pass": answers.names((("pass", 1), ("fail", 0))).read,
    "relabel": relabel.relabel,
    "thinking": as_read,
}
IN_FLIGHT = 16


def _pair(index):
    first, second = random.Random(index).choices(range(1, 5), k=2)
    outputs = {"output_1": f"<q={first}> One {index}.", "output_2": f"<q={second}> Two {index}."}
    return {"id": index, "input": f"Task {index // 2}.", **outputs}


def kill(folder, kills=50):
    cases, draw = harness.write_cases(folder / "cases.jsonl", 1200, _pair), random.Random(0)
    strategies = ("rules+swap", "metrics+reference+cot", "rate", "samples+metrics")
    options = [word for strategy in strategies for word in ("-s", strategy)]
    options += ["--concurrency", IN_FLIGHT, "--timeout", 1, "--price", "1,1", "--ordered"]
    outcomes = []
    for faults, deaths in ((0, 0), (0.05, kills)):
        home = folder / str(deaths)
        home.mkdir()
        with harness.simulator("--latency", 0.04, "--faults", faults, "--lifetime", 3600) as server:
            command = harness.judgeline_run(cases, home, server, *options, "-o", home / "out")
            for _ in range(deaths):
                with subprocess.Popen([*map(str, command)]) as process:
                    time.sleep(draw.uniform(0.1, 1.8))
                    assert process.poll() is None, "the run ended before it could be killed"
                    process.kill()
            assert harness.measure(*command).status == 0
            rows = [json.loads(line) for line in (home / "out").read_bytes().splitlines()]
            outcomes.append(([row | {"usage": None} for row in rows], server.ledger()["served"]))
    (calm, needed), (killed, paid) = outcomes
    assert calm == killed
    assert paid - needed <= kills * IN_FLIGHT
    print(f"{len(calm):,} equal results. {needed:,} calls were needed and {paid:,} paid.")


def _pieces():
    """Words and marks from the parsers' own patterns and tests."""
    text = (TESTS / "strategies/test_parsing.py").read_text("utf-8")
    phrases = [phrase.replace("\\n", "\n") for phrase in re.findall(r'"([^"\n]{1,60})"', text)]
    return [*phrases, *set(re.findall(r"\w+|\W", " ".join(phrases))), '"score": ', '"winner":']


def _seconds(parse, text):
    start = time.process_time()
    with contextlib.suppress(Unreadable):
        parse(text)
    return time.process_time() - start


def regex(folder):
    harness.header("Parser", "Slowest reply repeats", "100 kB, s", "1 MB, s")
    for name, parse in PARSERS.items():
        runs = ((piece + gap) for piece in _pieces() for gap in ("", " "))
        timed = [(_seconds(parse, run * (20_000 // len(run))), run) for run in runs]
        worst = max(timed)[1]
        small, large = (_seconds(parse, worst * (size // len(worst))) for size in (10**5, 10**6))
        harness.row(name, repr(worst), f"{small:.3f}", f"{large:.3f}")
        assert large < 25 * small + 0.05


def fuzz(folder, seconds=120):
    draw, pieces = random.Random(0), [*_pieces(), *"ſİK²٣ı\0"]
    end, count = time.monotonic() + seconds, 0
    while time.monotonic() < end:
        text = draw.choice(("", " ")).join(draw.choices(pieces, k=draw.randint(1, 8)))
        text = text.replace(draw.choice("sikI1"), draw.choice("ſİKı٣")) if count % 9 == 0 else text
        for parse in PARSERS.values():
            _seconds(parse, text)
        count += 1
    print(f"{count:,} replies parsed.")
    chat = [{"role": "user", "content": [{"text": "q"}]}, {"role": "assistant", "content": "a"}]
    rows = [_pair(1) | {"label": "A"}, {"messages": chat, "labels": {"x": [1]}, "reference": chat}]
    rows += [{"prompt": "p", "chosen": chat, "rejected": chat, "id": 1.5, "meta": {"a": [1]}}]
    samples = {
        "a.json": json.dumps(rows, indent=1),
        "a.jsonl": "\n".join(map(json.dumps, rows)),
        "a.csv": 'Title\nid,input,output,label\n1,"a\n""b""",c,4\n',
    }
    odd = [*'{}[]",:;\n\r\t\\\0', "null", "NaN", "1e999", "\\ud83d", "[]", "{}", "true", '""']
    end, count = time.monotonic() + seconds, 0
    while time.monotonic() < end:
        name, text = draw.choice(list(samples.items()))
        tokens = re.findall(r'"[^"]*"|\w+|\W', text)
        for _ in range(draw.randint(1, 4)):
            tokens[draw.randrange(len(tokens))] = draw.choice(draw.choice((odd, tokens)))
        (folder / name).write_bytes("".join(tokens).encode() + b"\xff" * (count % 20 == 0))
        try:
            list(read_cases(folder / name))
        except UsageError:
            pass
        except Exception:
            print(name, repr("".join(tokens)))
            raise
        count += 1
    print(f"{count:,} damaged files read.")


def limits(folder):
    large = b"x" * (40 << 20)
    files = {
        "row.jsonl": b'{"input": "' + large + b'"}\n',
        "row.json": b'[{"input": "' + large + b'"}]',
        "cell.csv": b"input,output\n" + large,
        "open-quote.csv": b'input,output\n"' + b"x\n" * (20 << 20),
        "endless.jsonl.gz": gzip.compress(b'{"input": "') + gzip.compress(large) * 50,
        "deep.jsonl": b'{"a": ' + b"[" * (1 << 20),
        "deep.json": b"[" * (1 << 20),
    }

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (1500 << 20, 1500 << 20))

    harness.header("Input", "Exit status", "Seconds", "Message")
    for name, content in files.items():
        (folder / name).write_bytes(content)
        command = [harness.JUDGELINE, "run", name, "-m", "openai/x", "--offline", "--cache", "c"]
        start = time.perf_counter()
        done = subprocess.run(
            command, cwd=folder, preexec_fn=cap, capture_output=True, text=True, timeout=30
        )
        message = done.stderr.splitlines()[-1]
        harness.row(name, done.returncode, f"{time.perf_counter() - start:.1f}", message)
        assert "the limit of" in message


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for part in sys.argv[1:] or sys.exit(__doc__):
            {"kill": kill, "regex": regex, "fuzz": fuzz, "limits": limits}[part](Path(scratch))
