"""The runs that each release stored in fixtures/releases open whole, and give the same figures."""

import json
import re
import shutil
import tomllib
from pathlib import Path

import pytest

import judgeline

RELEASES = Path(__file__).parents[2] / "fixtures/releases"
SWEEPS = [
    (release, sweep)
    for release in ("3d8ba55", "dad5bc3")
    for sweep in tomllib.loads((RELEASES / release / "judgeline.toml").read_text("utf-8"))["sweeps"]
]
# The solver of the length-controlled win rate now converges further.
TOLERANCES = {"lc_win_rate": 1e-5}
# What differs between the run that paid for the calls and one that finds them in the cache.
PAID = ("calls", "cache_hits", "input_tokens", "output_tokens", "cost")
# The questions whose prompts were reworded, and so are asked again. CHANGELOG.md names them.
REWORDED = {"rubric": ".*", "rag": "faithfulness", "agent": "tool_use|grounding"}

pytestmark = pytest.mark.parametrize(("release", "sweep"), SWEEPS)


@pytest.fixture
def run(release, sweep):
    """The folder of one sweep, in a copy of the user's folder, which is the working one."""
    shutil.copytree(RELEASES / release, ".", dirs_exist_ok=True)
    return Path(sweep)


def lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def figures(run):
    return json.loads((run / "figures.json").read_bytes())


def changes(stored, today, path=()):
    """Each value in `stored` that `today` lacks or gives otherwise. Today's may hold more keys."""
    if isinstance(stored, dict) and isinstance(today, dict):
        for key, value in stored.items():
            yield from changes(value, today.get(key, "missing"), (*path, key))
    elif isinstance(stored, list) and isinstance(today, list) and len(stored) == len(today):
        for place, pair in enumerate(zip(stored, today, strict=True)):
            yield from changes(*pair, (*path, place))
    elif isinstance(stored, float):
        tolerance = max(TOLERANCES.get(key, 1e-9) for key in path)
        if today != pytest.approx(stored, abs=tolerance):
            yield path, stored, today
    elif today != stored:
        yield path, stored, today


def estimates(rows):
    """The figures, and how many ends each interval has. Its width and the warnings may change."""
    if isinstance(rows, list):
        return list(map(estimates, rows))
    if not isinstance(rows, dict):
        return rows
    kept = {key: value for key, value in rows.items() if key != "warnings"}
    return {key: len(one) if key.endswith("_ci") else estimates(one) for key, one in kept.items()}


def reported(path):
    """The releases took every label that came with the input for a random one."""
    return estimates(judgeline.report(judgeline.load(path), random_labels=True))


def test_the_config_and_the_cache_give_the_same_results_with_no_call(release, run, cli):
    # A follow-up to a reply with no verdict is a call that 3d8ba55 never made.
    as_before = ["--no-follow-up"] if (release, run.name) == ("3d8ba55", "failed") else []
    sweeps = tomllib.loads(Path("judgeline.toml").read_text("utf-8"))["sweeps"]
    if "strategy" not in sweeps[run.name]:
        as_before += ["-s", "rules"]  # The default of those releases.
    again = cli("run", "--sweep", run, "--offline", *as_before).rows
    for stored, today in zip(lines(run / "results.jsonl"), again, strict=True):
        if stored["id"] == "refused":  # The provider's error was no reply, so it was not cached.
            assert today["error"]["kind"] == "offline"
            continue
        assert today["usage"]["calls"] == 0
        if reworded := REWORDED.get(run.name):
            for name, score in stored["scores"].items():
                assert today["scores"][name] == (None if re.fullmatch(reworded, name) else score)
            assert today["error"]["kind"] == "offline"
            continue
        for name in PAID:
            del stored["usage"][name]
        for part in (stored, *stored["votes"]):
            if part.get("error"):
                del part["error"]["message"]  # It is for people, and may be worded better.
        assert list(changes(stored, today)) == []


def test_results_lose_no_field_when_they_are_read_and_written_again(run):
    judgeline.save(judgeline.load(run / "results.jsonl"), "again.jsonl")
    assert list(changes(lines(run / "results.jsonl"), lines(Path("again.jsonl")))) == []


def test_results_give_the_figures_that_the_release_gave(run):
    assert list(changes(estimates(figures(run)["report"]), reported(run / "results.jsonl"))) == []


def test_a_filled_sheet_gives_the_same_labels_and_figures(run, cli):
    done = cli("label", run / "results.jsonl", run / "rater.csv", "-o", "labelled.jsonl")
    assert done.returncode == 0
    stored = figures(run)
    assert [row.get("labels") for row in lines(Path("labelled.jsonl"))] == stored["labels"]
    assert list(changes(estimates(stored["labelled report"]), reported("labelled.jsonl"))) == []
