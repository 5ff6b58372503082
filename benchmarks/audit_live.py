"""Writes short cases from LLMBar for an audit of a live judge: `singles.jsonl` and `pairs.jsonl`.

The single outputs are those that LLMBar's authors labelled as the better of their pair.
"""

import json
import sys
from pathlib import Path

from prompt_scenes import public

CASES, SHORTEST, LONGEST = 50, 60, 450  # The lengths are in characters.


def main():
    folder = Path(sys.argv[1])
    paths = public("llmbar/LLMBar/**/dataset.json")
    rows = {row["input"]: row for path in paths for row in json.loads(path.read_bytes())}.values()
    singles = [{"input": row["input"], "output": row[f"output_{row['label']}"]} for row in rows]
    pairs = [{name: row[name] for name in ("input", "output_1", "output_2")} for row in rows]
    for name, cases in (("singles", singles), ("pairs", pairs)):
        short = [
            case
            for case in cases
            if min(map(len, list(case.values())[1:])) >= SHORTEST
            and sum(map(len, case.values())) <= LONGEST
        ]
        lines = (json.dumps(case) + "\n" for case in short[:CASES])
        (folder / f"{name}.jsonl").write_text("".join(lines))


if __name__ == "__main__":
    main()
