"""`filter` with a proxy."""

import json
import re

import pytest

from tables import rows_asked, table

SCORES = {"pass": ("7", "9"), "fail": ("2", "6")}
ROWS = table(2000, replies=SCORES)
GOOD = {row["id"] for row in ROWS if int(row["say"]) >= 7}


@pytest.fixture
def keep(cli, flags, jsonl):
    def run(*options, rows=ROWS):
        return cli("filter", jsonl(rows), *flags, "--scale", "1-10", "--keep", "score>=7", *options)

    return run


@pytest.mark.parametrize(
    ("promise", "proof"),
    [
        (
            ("--precision", 0.9, "--recall", 0.9),
            "precision is at least 90% and recall is at least 90%",
        ),
        (("--recall", 0.9), "precision is at least 50% and recall is at least 90%"),
        (("--agreement", 0.9, "--risk", 0.01), "With 99% confidence, agreement is at least 90%"),
    ],
)
def test_rows_are_kept_as_they_came_and_in_order(keep, provider, tmp_path, promise, proof):
    done = keep(*promise, "--results", "results.jsonl")

    kept = [row["id"] for row in done.rows]
    results = [*map(json.loads, (tmp_path / "results.jsonl").read_text().splitlines())]
    settled = [one for one in results if one.get("proxy")]
    assert (done.returncode, done.rows) == (0, [ROWS[id] for id in sorted(kept)])
    assert len(GOOD.intersection(kept)) >= 0.9 * max(len(GOOD), len(kept))
    assert len(provider.requests) == len(ROWS) - len(settled) < 700
    assert {one["score"] for one in settled} == {None}
    assert all(one["kept"] == (one["id"] in kept) for one in settled)
    assert proof in done.stderr


def test_a_short_budget_proves_a_lower_precision_and_recall_that_hold(keep):
    done = keep("--precision", 0.99, "--recall", 0.99, "--max-calls", 400)

    kept = {row["id"] for row in done.rows}
    precision, recall = map(float, re.findall(r"at least ([\d.]+)%", done.stderr))
    assert done.returncode == 3
    assert 80 < precision <= 100 * len(GOOD & kept) / len(kept)
    assert 80 < recall <= 100 * len(GOOD & kept) / len(GOOD)


def test_a_condition_on_a_column_is_never_left_to_the_proxy(keep, provider):
    rows = [row | {"language": "en" if row["id"] % 3 else "fi"} for row in ROWS]

    done = keep("--keep", "meta.language=en", "--agreement", 0.9, rows=rows)

    assert {row["language"] for row in done.rows} == {"en"}
    assert len(done.rows) > 550
    assert all(row % 3 for row in rows_asked(provider.requests))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--agreement", 0.9, "--recall", 0.9), "Make one promise"),
        (("--precision", 1), "above 0 and below 1"),
    ],
)
def test_a_promise_that_makes_no_sense_is_refused(keep, provider, options, message):
    done = keep(*options)

    assert (done.returncode, provider.requests) == (2, [])
    assert message in done.stderr
