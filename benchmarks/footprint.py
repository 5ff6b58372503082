"""The source files in which one pair runs code, on its way through `judgeline run`.

    python benchmarks/footprint.py

A file counts if its functions are called at least once more for each pair that is added to the
input, on any thread and with an empty cache. The files that only set a run up are counted apart.
"""

import collections
import contextlib
import sys
import tempfile
import threading
from pathlib import Path

import harness

import judgeline.cli

ROOT = Path(judgeline.__file__).parent
FEW, MANY = 200, 400


def calls_by_file(server, pairs):
    """How often a run on so many pairs enters a function of each source file."""
    calls = collections.Counter()

    def note(frame, event, _):
        if event == "call":
            calls[frame.f_code.co_filename] += 1

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        cases = harness.write_cases(folder / "cases.jsonl", pairs, harness.pair)
        _, *arguments = harness.judgeline_run(cases, folder, server, "-o", folder / "results.jsonl")
        threading.setprofile(note)
        sys.setprofile(note)
        with contextlib.suppress(SystemExit):
            judgeline.cli.app([*map(str, arguments)])
        sys.setprofile(None)
        assert len((folder / "results.jsonl").read_bytes().splitlines()) == pairs
    inside = {Path(path): count for path, count in calls.items() if path.startswith(str(ROOT))}
    return {
        str(path.relative_to(ROOT)): count
        for path, count in inside.items()
        if path.relative_to(ROOT).parts[0] not in (".venv", "benchmarks")
    }


def main():
    with harness.simulator("--latency", 0.01) as server:
        calls_by_file(server, 1)  # Modules run code when they are first imported.
        few, many = calls_by_file(server, FEW), calls_by_file(server, MANY)
    each = {path: (many[path] - few.get(path, 0)) / (MANY - FEW) for path in sorted(many)}
    each = {path: calls for path, calls in each.items() if calls > 0.9}
    harness.header("File", "Function calls for each pair")
    for path, calls in each.items():
        harness.row(path, f"{calls:.0f}")
    print(
        f"\nEach pair runs code in {len(each)} files, in {sum(each.values()):.0f} function calls. "
        f"The whole command runs code in {len(many)} files."
    )


if __name__ == "__main__":
    main()
