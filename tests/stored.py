"""Has a release write what its users store: `python tests/stored.py fixtures/releases/COMMIT`.

Run it with that release's Python, in a folder that holds a judgeline.toml and its cases. Each
sweep leaves its results, a filled review sheet, and the figures that the release gives for both.
"""

import csv
import io
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from fakes import FakeProvider, by_marks, error

NOWHERE = "http://127.0.0.1:9/v1"
# What a rater may write, by the sheet's column or else by the sweep.
LABELS = {
    "label: voice": ["formal", "casual"],
    "label: tone": ["2", "4", "5"],
    "label: clarity": ["1", "3"],
    "ratings": ["2", "3,5", "5"],
    "categories": ["correct", "incorrect"],
    "best_of_n": ["A", "B", "C"],
}


def pick(options, text):
    """An arbitrary one of the options, and always the same for one text."""
    return random.Random(text).choice(options)


def answer(request):
    prompt = request.prompt
    question = prompt.rpartition("# Question")[2]
    if "Overflow." in prompt:
        return error(400, "The prompt is too long.", "context_length_exceeded")
    if "Mumble." in prompt:
        return "Hmm."
    if "List the claims" in prompt:
        return "- It is an answer.\n- There is more."
    if criteria := re.search(r"one line for each of the (\d+)", prompt):
        numbers = map(str, range(1, int(criteria[1]) + 1))
        return "\n".join(f"{n}. {pick(['no', 'yes'], n + prompt)}" for n in numbers)
    if "Output (a)" in question:
        return "Output (a)" if "Task 2." in prompt else by_marks(request)  # Its orders disagree.
    return pick(re.findall(r'"([^"\n]+)"', question) or ["2", "3", "4", "5"], prompt)


def filled(sheet, sweep):
    rows = list(csv.DictReader(io.StringIO(sheet.lstrip("\ufeff"))))
    for row in rows:
        usual = ["A", "B", "A", "B", "tie"] if "output A" in row else ["1", "0"]
        for column in row:
            if column.startswith("label"):
                options = LABELS.get(column) or LABELS.get(sweep, usual)
                row[column] = pick(options, "".join(row.values()) + column)
    writer = csv.DictWriter(text := io.StringIO(), rows[0], lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def command(*arguments, stdin=None):
    program = Path(sys.executable).with_name("judgeline")
    done = subprocess.run([program, *arguments], input=stdin, capture_output=True, encoding="utf-8")
    assert done.returncode in (0, 1), done.stderr
    return done.stdout


def parsed(lines):
    return [json.loads(line) for line in lines.splitlines()]


def store(sweep, config):
    Path(sweep).mkdir()
    results, sheet = f"{sweep}/results.jsonl", f"{sweep}/rater.csv"
    command("run", "--sweep", sweep, "--config", config, "-o", results)
    Path(sheet).write_text(filled(command("review", results), sweep), "utf-8")
    labelled = command("label", results, sheet)
    given = {
        "report": parsed(command("report", results, "--json")),
        "labels": [row.get("labels") for row in parsed(labelled)],
        "labelled report": parsed(command("report", "-", "--json", stdin=labelled)),
    }
    Path(sweep, "figures.json").write_text(json.dumps(given) + "\n", "utf-8")


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    text = Path("judgeline.toml").read_text("utf-8")
    with FakeProvider(answer) as provider, tempfile.NamedTemporaryFile("w", dir=".") as config:
        config.write(text.replace(NOWHERE, provider.url))
        config.flush()
        for name in tomllib.loads(text)["sweeps"]:
            store(name, Path(config.name).name)  # Or messages would hold absolute paths.
