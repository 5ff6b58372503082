"""A budget in place of a promise."""

import json
import re

import pytest

import judgeline
from judgeline import RunStopped, UsageError
from tables import TEMPLATE, as_said, rows_asked, table

ROWS = table(noise=0.3)


@pytest.mark.parametrize("calls", [3, 40, 300])
def test_every_row_gets_an_answer_and_the_run_says_what_it_proved(settle, provider, calls):
    with pytest.raises(RunStopped, match="before the promise was proved") as stopped:
        settle(ROWS, agreement=0.98, max_calls=calls)

    results = stopped.value.results
    right = sum(one.score == (row["say"] == "pass") for one, row in zip(results, ROWS, strict=True))
    proved = float(re.search(r"at least ([\d.]+)%", str(stopped.value))[1]) / 100
    assert len(provider.requests) == calls
    assert {one.status for one in results} == {"ok"}
    assert {3: 0, 40: 0.2, 300: 0.75}[calls] < proved <= right / len(ROWS)


def test_the_same_budget_is_spent_once_and_a_larger_one_goes_on(settle, provider):
    for calls in (300, 300):
        with pytest.raises(RunStopped):
            settle(ROWS, max_calls=calls)
        assert len(provider.requests) == 300

    results = settle(ROWS, max_calls=1100)

    asked = rows_asked(provider.requests)
    assert len(asked) == len(set(asked)) < 1100
    assert any(one.proxy for one in results)


@pytest.mark.parametrize("cap", [8, 200])
def test_a_budget_in_dollars_holds_whatever_the_output_cap(settle, cap):
    with pytest.raises(RunStopped, match=r"agreement is at least (7[5-9]|8)") as stopped:
        settle(ROWS, agreement=0.98, max_cost=1, price="100,100", max_tokens=cap)

    assert len(stopped.value.results) == len(ROWS)
    assert 0.9 < sum(one.usage.cost for one in stopped.value.results) <= 1


def test_a_job_plans_with_what_is_left_of_its_sessions_budget(provider):
    provider.answer = as_said
    options = {"model": "openai/judge", "base_url": provider.url, "template": TEMPLATE}
    with judgeline.Session(max_calls=900, scale="pass/fail", **options) as session:
        session.run(table(500))

        with pytest.raises(RunStopped, match=r"agreement is at least (7[5-9]|8)"):
            session.run(ROWS, agreement=0.98)


def test_rows_of_another_shape_that_would_use_up_the_budget_are_refused(judge, provider):
    rows = [{"input": "Task.", "outputs": ["One.", "Two."][: 1 + (n < 300)]} for n in range(1500)]

    with pytest.raises(UsageError, match="300 of the rows have other numbers of outputs"):
        judge(rows, scale="pass/fail", strategy="rate", agreement=0.9, max_calls=400)

    assert not provider.requests


def test_a_budget_that_buys_no_verdict_settles_nothing(settle, provider):
    with pytest.raises(RunStopped, match="nothing to learn from") as stopped:
        settle(ROWS, max_calls=2, samples=3)

    assert not stopped.value.results


@pytest.mark.parametrize("command", [("run",), ("filter", "--keep", "score=pass")])
def test_the_command_exits_with_3_and_replaces_an_earlier_file(
    cli, flags, jsonl, tmp_path, command
):
    (tmp_path / "out.jsonl").write_text('{"id": "old", "status": "ok"}\n')
    options = "--scale", "pass/fail", "--agreement", 0.99, "--max-calls", 200, "-o", "out.jsonl"

    done = cli(*command, jsonl(ROWS), *flags, *options)

    written = [*map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())]
    assert done.returncode == 3
    assert "too few to prove this promise" in done.stderr
    assert "The budget ran out before the promise was proved" in done.stderr
    assert len(written) == 1200 if command == ("run",) else 400 < len(written) < 800
