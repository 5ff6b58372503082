"""What users stored with a release opens, whole. Never rewrite fixtures/formats to pass these."""

import json
import shutil
from pathlib import Path

import pytest

import judgeline
from judgeline import UsageError, records

FIXTURES = Path(__file__).parents[2] / "fixtures"


@pytest.fixture(autouse=True)
def _stored():
    shutil.copytree(FIXTURES / "formats/1", ".", dirs_exist_ok=True)


def lines(path):
    return [json.loads(line) for line in Path(path).read_text("utf-8").splitlines()]


def test_a_stored_cache_and_config_answer_every_call_that_is_worded_as_before(cli):
    """A reworded prompt makes users pay again, so any but those in CHANGELOG.md fails this."""
    (story,) = cli("run", "--sweep", "ratings", "--offline").rows
    assert story["error"]["kind"] == "offline"  # The preset no longer shows the built-in rules.
    again = cli("run", "--sweep", "pairs", "--offline").rows
    for new, old in zip(again, lines("results.jsonl")[:-1], strict=True):
        if "metrics+reference" in old["strategy"]:
            # Both notes of each model are found. Only the calls that show them are new.
            notes = 4 if old["judge"].startswith("jury") else 2
            assert (new["error"]["kind"], new["usage"]["cache_hits"]) == ("offline", notes)
            continue
        assert new["usage"]["full_cost"] == pytest.approx(old.pop("usage")["full_cost"])
        assert {name: new[name] for name in old} == old


def test_stored_results_lose_nothing_and_give_their_figures():
    results = judgeline.load("results.jsonl")
    judgeline.save(results, "again.jsonl")
    for new, old in zip(lines("again.jsonl"), lines("results.jsonl"), strict=True):
        assert new["usage"].items() >= old.pop("usage").items()
        assert {name: new[name] for name in old} == old
    rows = {(row["judge"], row["strategy"]): row for row in judgeline.report(results)}
    assert rows["sample/small", "rules+swap"]["accuracy"] == 1
    assert rows["sample/small", "rules+samples"]["mean_score"] == 4


def test_results_open_after_another_program_has_left_out_what_is_null_or_empty(jsonl):
    rows = [
        {name: value for name, value in row.items() if value not in (None, {}, [])}
        for row in lines("results.jsonl")
    ]
    assert judgeline.load(jsonl(rows, "sparse.jsonl")) == judgeline.load("results.jsonl")


def test_results_of_a_later_format_are_refused(jsonl):
    with pytest.raises(UsageError, match="Upgrade"):
        judgeline.load(jsonl([lines("results.jsonl")[0] | {"v": 2}], "later.jsonl"))


def test_a_last_line_that_a_kill_cut_is_left_out_and_the_rerun_mends_it(cli):
    whole = cli("run", "--sweep", "pairs", "--offline").stdout
    Path("cut.jsonl").write_text(whole[:-50], "utf-8")
    done = cli("report", "cut.jsonl", "--json")
    assert sum(row["n"] for row in done.rows) == whole.count("\n") - 1
    assert "cut off" in done.stderr
    cli("run", "--sweep", "pairs", "--offline", "-o", "cut.jsonl")
    assert Path("cut.jsonl").read_text("utf-8") == whole


def test_the_manual_describes_every_field_of_a_result():
    page = (Path(__file__).parents[2] / "docs/results.md").read_text("utf-8")
    parts = "Result StoredQuestion Vote Usage Label Criterion Claim Problem Message"
    parts += " Image ToolCall ToolResult"
    fields = {name for part in parts.split() for name in getattr(records, part).__struct_fields__}

    assert [name for name in sorted(fields) if f"`{name}`" not in page] == []
