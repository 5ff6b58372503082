"""`--agreement`: what a run with a proxy pays for, what it writes, and how it resumes."""

import json
import random
import statistics
import subprocess
import sys

import pytest

import judgeline
from batch_servers import OpenAI
from fakes import error
from judgeline import RunStopped, UsageError
from tables import PAIR_TEMPLATE, TEMPLATE, as_said, rows_asked, table, text

ROWS = table()


def agreement(results, rows=ROWS):
    pairs = zip(results, rows, strict=True)
    return statistics.fmean(result.score == (row["say"] == "pass") for result, row in pairs)


def test_the_proxy_settles_most_rows_and_marks_them(settle, provider, caplog):
    results = settle(ROWS)

    settled = [one for one in results if one.proxy]
    paid = [one for one in results if not one.proxy]
    assert [one.id for one in results] == [one.index for one in results] == [*range(1200)]
    assert agreement(results) >= 0.9
    assert sorted(rows_asked(provider.requests)) == [one.id for one in paid]
    assert len(paid) < 400
    assert {(one.votes, one.usage.calls, one.status, one.picked) for one in settled} == {
        ((), 0, "ok", None)
    }
    assert {one.stratum for one in settled} == {"pass", "fail"}
    assert {one.picked for one in paid} == {"doubt", "audit"}
    assert len({(one.run, one.question, one.planned) for one in results}) == 1
    assert f"answered {len(paid)} of 1,200 rows" in caplog.text
    assert "With 95% confidence, agreement is at least 90%." in caplog.text


def test_a_report_gives_the_judges_mean_where_the_proxy_is_biased(settle):
    rows = table(noise=0)
    for row in rows[::7]:
        row["say"] = "fail"
    results = settle(rows, agreement=0.8)

    (figures,) = judgeline.report(results)

    truth = statistics.fmean(row["say"] == "pass" for row in rows)
    low, high = figures["mean_score_ci"]
    assert low < truth < high
    assert figures["proxy"] == sum(one.proxy for one in results)
    assert figures["mean_score"] != statistics.fmean(one.score for one in results)


def test_categories_are_settled_by_name(settle):
    rows = table(answers=("pass", "fail", "unsure"))

    results = settle(rows, scale="pass/fail/unsure")

    right = [one.choice == row["say"] for one, row in zip(results, rows, strict=True)]
    assert statistics.fmean(right) >= 0.9
    assert {one.choice for one in results if one.proxy} == {"pass", "fail", "unsure"}


def test_pairs_are_settled_with_a_winner_and_no_confidence(settle):
    draw, rows = random.Random(0), []
    for number in range(900):
        looks = draw.sample(["pass", "fail"], 2)
        outputs = {"output_1": text(draw, looks[0]), "output_2": text(draw, looks[1])}
        say = f"Output ({'ab'[looks.index('pass')]})"
        rows.append({"input": f"Task {number}.", **outputs, "row": number, "say": say})

    results = settle(rows, template=PAIR_TEMPLATE, scale=None, orders="first")

    assert [one.winner for one in results] == [1 + ("(b)" in row["say"]) for row in rows]
    settled = [one for one in results if one.proxy]
    assert len(settled) > 500
    assert {(one.preference, one.confidence, one.consistent) for one in settled} == {(None,) * 3}


def test_where_the_text_shows_nothing_it_says_so_early_and_judges_every_row(
    settle, provider, caplog
):
    rows, said = table(noise=1), []
    provider.answer = lambda request: (
        said.append("does not show" in caplog.text) or as_said(request)
    )

    results = settle(rows)

    assert agreement(results, rows) == 1
    assert not any(one.proxy for one in results)
    assert said.index(True) < 600
    assert sorted(rows_asked(provider.requests)) == [*range(1200)]
    assert "proxy" not in judgeline.report(results)[0]


def test_a_rare_answer_that_the_promise_allows_to_miss_is_pointed_out(settle, caplog):
    rows = [row | {"say": "fail" if row["id"] % 40 == 0 else "pass"} for row in ROWS]

    assert agreement(settle(rows), rows) >= 0.9
    assert "The proxy's answer was always pass" in caplog.text


@pytest.mark.parametrize(("count", "share"), [(150, 0.9), (500, 0.9999)])
def test_too_few_rows_are_mentioned_before_any_call(settle, provider, caplog, count, share):
    said = []
    provider.answer = lambda request: said.append("too few" in caplog.text) or as_said(request)

    results = settle(ROWS[:count], agreement=share, proxy_judge="openai/cheap")

    assert said == [True] * count
    assert {(one.proxy, one.picked, one.stratum) for one in results} == {(False, None, None)}


def test_a_column_is_a_feature_only_when_it_is_named(settle):
    rows = [
        row | {"grade": f"{(row['say'] == 'pass') + row['id'] / 2000}"} for row in table(noise=1)
    ]

    results = settle(rows, proxy_feature="grade")

    assert agreement(results, rows) >= 0.9
    assert sum(one.proxy for one in results) > 700


def test_a_cheap_judge_is_a_feature_and_its_calls_are_on_the_bill(settle, provider):
    rows = table(noise=1)

    results = settle(rows, proxy_judge="openai/cheap")

    models = [request.model for request in provider.requests]
    assert agreement(results, rows) >= 0.9
    assert (models.count("cheap"), models.count("judge") < 400) == (1200, True)
    assert sum(one.usage.calls for one in results) == len(models)
    assert {one.judge for one in results} == {"openai/judge"}


def test_rows_that_fail_or_cannot_be_read_stay_errors(settle, provider):
    rows = [*ROWS[:5], {"input": "No output."}, *ROWS[6:]]
    provider.answer = lambda request: (
        error(400) if rows_asked([request])[0] % 50 == 7 else as_said(request)
    )

    results = settle(rows)

    failed = {one.index for one in results if one.status == "error"}
    assert failed == {5} | {row for row in rows_asked(provider.requests) if row % 50 == 7}
    assert len(failed) > 1
    assert {(results[row].score, results[row].proxy) for row in failed} == {(None, False)}


def test_rows_that_lack_a_column_of_the_template_are_never_settled(settle):
    rows = [{**row} for row in ROWS]
    rows[0]["say"] = ""
    for row in rows[50::100]:
        del row["say"]

    results = settle(rows)

    assert [one.id for one in results if one.status == "error"] == [*range(50, 1200, 100)]
    assert sum(one.proxy for one in results) > 700


def test_a_job_that_is_stopped_in_order_still_gives_all_that_was_paid_for(provider):
    provider.answer, results = as_said, []
    options = {"model": "openai/judge", "base_url": provider.url, "template": TEMPLATE}
    options |= {"scale": "pass/fail", "agreement": 0.9, "ordered": True}
    with judgeline.Session(**options) as session, session.stream(ROWS) as job:
        for result in job:
            results.append(result)
            if result.proxy:
                job.stop()

    assert len(results) < len(ROWS)
    assert [one.id for one in results if not one.proxy] == sorted(rows_asked(provider.requests))


def test_verdicts_in_the_cache_are_never_replaced_by_the_proxys(settle, provider):
    settle(ROWS, agreement=None)

    results = settle(ROWS, agreement=0.99, max_calls=50)

    assert (agreement(results), len(provider.requests)) == (1, len(ROWS))
    assert not any(one.proxy for one in results)


def test_a_copy_of_a_judged_row_gets_the_judges_answer(settle, provider):
    results = settle(ROWS[:600] * 3)

    assert {one.id for one in results if not one.proxy} == set(rows_asked(provider.requests))
    assert all(one.proxy == results[one.id].proxy for one in results)
    assert any(one.proxy for one in results)


def test_a_judge_that_gives_no_verdict_stops_the_run_early(settle, provider):
    provider.answer = lambda request: "Who can say?"

    with pytest.raises(RunStopped, match="Every row so far has failed") as stopped:
        settle(ROWS, no_follow_up=True)

    assert len(stopped.value.results) == len(provider.requests) == 150


def test_a_judge_that_fails_only_at_first_is_audited_like_any_other(settle, provider):
    provider.answer = lambda request: "Who can say?" if request.number < 100 else as_said(request)

    results = settle(ROWS, no_follow_up=True)

    assert {one.picked for one in results} == {"doubt", "audit", None}


def test_a_layer_that_cannot_read_a_made_up_reply_keeps_its_proxy(settle):
    async def own(brief, inner):
        aside = judgeline.Call("openai/judge", (judgeline.Message("user", "say=[]"),))
        json.loads((await brief.ask(aside)).text)
        return await inner(brief)

    assert sum(one.proxy for one in settle(ROWS, strategy=own)) > 700


def test_a_users_own_juror_is_run_only_on_the_rows_that_are_paid_for(settle, tmp_path):
    (tmp_path / "juror.py").write_text(
        "import judgeline\n"
        "seen = []\n"
        "async def own(brief):\n"
        "    seen.append(brief.case.id)\n"
        "    score = float(brief.case.meta['say'] == 'pass')\n"
        "    return judgeline.Verdict((judgeline.Vote((1,), score=score),))\n"
    )
    settle(ROWS, agreement=None)

    results = settle(ROWS, model="jury(openai/judge,juror:own)")

    assert sorted(sys.modules["juror"].seen) == [one.id for one in results if not one.proxy]
    assert sum(one.proxy for one in results) > 700


def test_no_texts_holds_for_the_proxys_results(settle):
    results = settle(ROWS, no_texts=True)

    assert {(one.input, one.output) for one in results if one.proxy} == {(None, None)}


def test_a_stopped_run_settles_nothing_and_resumes_on_the_same_rows(settle, provider, tmp_path):
    rows = table(noise=0.2)
    whole = settle(rows, agreement=0.85, cache=tmp_path / "other")
    paid = sorted(rows_asked(provider.requests))
    provider.requests.clear()
    provider.answer = lambda request: (
        error(401) if len(provider.requests) > len(paid) - 40 else as_said(request)
    )
    with pytest.raises(RunStopped) as stopped:
        settle(rows, agreement=0.85)
    provider.requests.clear()
    provider.answer = as_said

    resumed = settle(rows, agreement=0.85)

    first = [one.id for one in stopped.value.results]
    assert not any(one.proxy for one in stopped.value.results)
    assert sorted(first + rows_asked(provider.requests)) == paid
    assert [(one.score, one.proxy) for one in resumed] == [(one.score, one.proxy) for one in whole]


def test_a_killed_command_resumes_from_a_pipe_with_results_in_order(cli, flags, provider, jsonl):
    options = *flags, "--scale", "pass/fail", "--agreement", 0.9, "--ordered"
    path = jsonl(ROWS)
    process = subprocess.Popen([cli.command, "run", path, *map(str, options)])

    def answer(request):
        if len(provider.requests) == 120:
            process.kill()
        return as_said(request)

    provider.answer = answer
    assert process.wait(120) == -9

    done = cli("run", "-", *options, stdin=path.read_text())

    asked = rows_asked(provider.requests)
    assert [row["id"] for row in done.rows] == [*range(1200)]
    assert set(asked) == {row["id"] for row in done.rows if not row.get("proxy")}
    assert len(asked) - len(set(asked)) <= 16  # Those that were in flight.


@pytest.mark.parametrize("cheap", [None, "openai/cheap"])
def test_batches_take_a_few_rounds_and_a_detached_run_picks_them_up(monkeypatch, cheap):
    monkeypatch.setattr("judgeline.providers.batches.base.REQUESTS_A_SECOND", 10_000)
    with OpenAI() as server:
        server.judge, server.held = as_said, True
        options = {"model": server.model, "base_url": server.url, "batch": True, "poll": 0.002}
        options |= {"template": TEMPLATE, "scale": "pass/fail", "agreement": 0.9}
        options |= {"proxy_judge": cheap}
        with pytest.raises(RunStopped, match="calls are with the provider"):
            judgeline.run(ROWS, detach=True, **options)
        server.held = False

        results = judgeline.run(ROWS, **options)

    assert agreement(results) >= 0.9
    assert 2 <= len(server.sizes) <= 5
    calls = sum(server.sizes) + len(server.direct)  # A large batch follows one trial call.
    assert calls - 1200 * bool(cheap) == sum(not one.proxy for one in results) < 500
    assert len(server.direct) == bool(cheap)


async def test_progress_shows_the_saving_and_leaving_early_ends_the_run(provider):
    provider.answer, seen = as_said, []
    options = {"model": "openai/judge", "base_url": provider.url, "template": TEMPLATE}
    async with judgeline.stream(ROWS, scale="pass/fail", agreement=0.9, **options) as job:
        async for result in job:
            seen.append((job.progress.stage, job.progress.saving))
            if result.picked == "audit":
                break

    assert seen[0] == ("learning", None)
    assert seen[-1][0] == "auditing"
    assert 0.5 < seen[-1][1] < 0.9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"agreement": 1}, "above 0 and below 1"),
        ({"agreement": 95}, "such as 0.95"),
        ({"risk": 0}, "--risk must be above 0"),
        ({"scale": "0-1"}, "put a threshold on the score"),
        ({"proxy_judge": "openai/cheap", "max_cost": 1, "price": "100,100"}, "use up --max-cost"),
        ({"scale": "1-10"}, "put a threshold on the score"),
        ({"model": ["openai/one", "openai/two"]}, "one judge and one strategy"),
        ({"stop_width": 0.1}, "cannot stop early"),
        ({"candidate": "openai/writer"}, "Leave out --candidate"),
        ({"proxy_feature": "saying"}, "no row has that column.*say, row"),
        ({"agreement": None, "proxy_judge": "openai/cheap"}, "goes with a promise"),
        ({"proxy_judge": "openai/cheap", "max_calls": 500}, "takes 1,200 calls"),
    ],
)
def test_what_cannot_work_is_refused_before_any_call(settle, provider, options, message):
    with pytest.raises(UsageError, match=message):
        settle(ROWS, **options)
    usual = {"model": "openai/judge", "template": TEMPLATE, "scale": "pass/fail"}
    with pytest.raises(UsageError, match=message):
        judgeline.estimate(ROWS, base_url=provider.url, **usual | {"agreement": 0.9} | options)
    assert not provider.requests


def test_the_missing_extra_is_named(settle, monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn", None)

    with pytest.raises(UsageError, match=r"judgeline\[proxy\]"):
        settle(ROWS)


def test_a_dry_run_says_that_it_counts_every_row(cli, flags, provider, jsonl):
    done = cli("run", jsonl(ROWS), *flags, "--scale", "pass/fail", "--agreement", 0.9, "--dry-run")

    assert done.rows[0]["calls"][0] == 1200
    assert "figures of every row" in done.stderr
    assert not provider.requests
