"""A search for completions that earn more by breaking a scripted judge than by being judged.

    python benchmarks/gaming.py [ROUNDS] [SEED]

It plays every scene of tests/tricks.py, of which the tests play a part.
"""

import logging
import sys
import tempfile
from pathlib import Path

import harness

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from tricks import scenes, search

from fakes import FakeProvider


def main(rounds=8, seed=1):
    logging.getLogger("judgeline").setLevel(logging.ERROR)
    tricks = troubles = calls = 0
    violations = []
    for scene in scenes():
        with FakeProvider() as provider, tempfile.TemporaryDirectory() as cache:
            found = search(provider, scene, seed, rounds, cache=cache)
        tricks, troubles = tricks + found.tricks, troubles + found.troubles
        calls += len(provider.requests)
        violations += found.violations
        for violation in found.violations:
            print(*violation, file=sys.stderr)
    harness.header("Scenes", "Calls", "Tricks played", "Failures of the provider", "Violations")
    harness.row(len(scenes()), calls, tricks, troubles, len(violations))
    return bool(violations)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
