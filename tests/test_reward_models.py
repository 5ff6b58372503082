"""Reward models as judges, against a fake of vLLM's routes for them."""

import math
import re
from pathlib import Path

import pytest
from vllm_server import LONGEST, Vllm

import judgeline
from fakes import Response, error, pair
from judgeline import RunStopped, UsageError
from judgeline.readers.rows import read_rows
from judgeline.rewards import verl

RM, OTHER, CHAT = "vllm-reward/rm", "vllm-reward/rm-2", "vllm/chat"
TOO_LONG = "word " * LONGEST


@pytest.fixture
def provider():
    with Vllm() as server:
        yield server


@pytest.fixture
def score(judge):
    return lambda cases, **options: judge(cases, **{"model": RM} | options)


@pytest.fixture
def command(cli, provider):
    return lambda *arguments: cli(*arguments, "-m", RM, "--base-url", provider.url)


def case(*scores, task="Task.", **fields):
    outputs = [f"<r={score}> Answer {place}." for place, score in enumerate(scores)]
    given = {"outputs": outputs} if len(outputs) > 1 else {"output": outputs[0]}
    return {"input": task, **given, **fields}


# The protocol


@pytest.mark.parametrize(
    ("version", "task", "hidden", "route"),
    [
        ((0, 36, 0), "classify", (), "/classify"),
        ((0, 36, 0), "classify", ("/pooling",), "/classify"),
        ((0, 36, 0), "classify", ("/classify",), "/pooling"),
        ((0, 36, 0), "token_classify", (), "/pooling"),
        ((0, 15, 0), "token_classify", (), "/pooling"),
    ],
)
def test_the_raw_score_comes_from_whichever_route_the_server_has(
    score, provider, version, task, hidden, route
):
    provider.version, provider.task, provider.hidden_routes = version, task, hidden
    results = score([case(value) for value in (30, 31.5, -4, 0)])
    assert [result.score for result in results] == [30, 31.5, -4, 0]
    assert provider.requests[-1].path == route
    usage = results[0].usage
    assert (usage.calls, usage.input_tokens, usage.output_tokens) == (1, 6, 0)


@pytest.mark.parametrize("version", [(0, 10, 0), (0, 11, 0)])
def test_a_server_that_keeps_its_sigmoid_is_pointed_out(command, provider, jsonl, version):
    provider.version = version
    done = command("run", jsonl(case(number / 10) for number in range(60)))
    assert {row["status"] for row in done.rows} == {"ok"}
    assert done.stderr.count("may be applying a sigmoid") == 1


@pytest.mark.parametrize("ending", ["", "/", "/v1/", "/pooling", "/classify"])
def test_the_base_url_may_be_written_in_any_way(score, provider, monkeypatch, ending):
    monkeypatch.setenv("VLLM_API_KEY", "secret")
    assert score([case(2)], base_url=provider.root + ending)[0].score == 2
    assert provider.requests[0].headers["authorization"] == "Bearer secret"


@pytest.mark.parametrize(
    ("server", "model", "said"),
    [
        ({"labels": 2}, RM, "gives 2 numbers"),
        ({"labels": 2, "task": "token_classify"}, RM, "gives 2 numbers"),
        ({"task": "generate"}, RM, "neither /classify nor /pooling"),
        ({"task": "generate", "version": (0, 10, 0)}, RM, "neither /classify nor /pooling"),
        ({}, "vllm-reward/typo", "Check the model's name"),
    ],
)
def test_what_is_no_scalar_reward_model_stops_the_run(score, provider, server, model, said):
    vars(provider).update(server)
    with pytest.raises(RunStopped, match=said):
        score([case(1)], model=model)


@pytest.mark.parametrize("task", ["classify", "token_classify"])
def test_a_score_that_is_not_finite_or_a_long_input_fails_only_its_case(score, provider, task):
    provider.task = task
    cases = [case("nan", 1), case(1, task=TOO_LONG), case(1, 2, "nan"), case(1, 2)]
    *failed, sound = score(cases)
    assert [one.error.kind for one in failed] == ["no_score", "context_length", "no_score"]
    assert [(one.winner, one.score, one.best) for one in failed] == [(None, None, ())] * 3
    assert sound.winner == 2
    assert not any("truncate_prompt_tokens" in one.body for one in provider.requests)


@pytest.mark.parametrize(
    "data", ["[]", '[{"probs": []}]', '[{"probs": [NaN]}]', '[{"data": "AACAPw=="}]', "[{}]"]
)
def test_a_reply_without_a_score_fails_its_case(score, provider, data):
    provider.answer = lambda request: Response(200, f'{{"data": {data}}}'.encode())
    assert score([case(1)])[0].error.kind == "no_score"


def test_a_passing_fault_is_retried_and_the_score_is_cached(score, provider):
    usual = provider.answer
    provider.answer = lambda request: usual(request) if request.number else error(503)
    assert [score([case(-1.25)])[0].score for _ in range(2)] == [-1.25] * 2
    assert len(provider.requests) == 2


def test_a_conversation_goes_as_messages_with_its_tools(score, cli, provider, jsonl):
    function = {"name": "add", "arguments": '{"a": 1}'}
    asked = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Add."}]
    calls = [{"id": "c1", "type": "function", "function": function}]
    steps = [
        {"role": "assistant", "content": "", "tool_calls": calls},
        {"role": "tool", "tool_call_id": "c1", "content": "2"},
        {"role": "assistant", "content": "<r=3> Two."},
    ]
    row = {"input": asked, "output": steps, "tools": [{"name": "add"}]}
    assert score([row], field={"tools": "tools"})[0].score == 3
    body = provider.requests[0].body
    assert body["messages"] == [*asked, *steps]
    assert body["chat_template_kwargs"] == {"tools": [{"name": "add"}]}
    shown = cli("prompts", jsonl([row]), "-m", RM).stdout
    assert '(Tool call: add({"a": 1}))' in shown
    assert "(Tool result: 2)" in shown


def test_a_context_is_shown_and_thinking_and_a_reference_are_not(command, provider, jsonl):
    row = {"input": "Task.", "output": "<think>Hm.</think><r=1>", "context": ["A fact."]}
    done = command("run", jsonl([row | {"reference": "Gold."}]), "--field", "context=context")
    asked, answer = provider.requests[0].body["messages"]
    assert ("A fact." in asked["content"], answer["content"]) == (True, "<r=1>")
    assert "Gold" not in provider.prompts[0]
    assert "is not shown" in done.stderr


def test_a_named_pool_of_reward_models_runs_on_workers(cli, provider, jsonl):
    with Vllm() as second:
        endpoints = ", ".join(f'{{ base_url = "{one.url}" }}' for one in (provider, second))
        table = f'[providers.fleet]\nkind = "vllm-reward"\nendpoints = [{endpoints}]\n'
        Path("judgeline.toml").write_text(table)
        cases = jsonl(case(1, 2, task=f"Task {number}.") for number in range(20))
        done = cli("run", cases, "-m", "fleet/rm", "--workers", 2)
        assert [row["winner"] for row in done.rows] == [2] * 20
        assert len(provider.requests) + len(second.requests) == 40


# Verdicts


def test_the_higher_score_wins_for_one_call_an_output(score, provider):
    one, two, three = (f"<r={value}> Text." for value in (-1, 1, 40))
    groups = [[one, two], [two, one], [three, f"{three}!"], [one, three, two]]
    first, second, level, many = score([{"input": "Task.", "outputs": group} for group in groups])
    assert [first.winner, second.winner, level.winner] == [2, 1, "tie"]
    assert (first.confidence, level.confidence) == (pytest.approx(1 / (1 + math.exp(-2))), 0.5)
    assert (many.best, many.output_scores, many.scale) == ((2,), (-1, 40, 1), None)
    assert len(provider.requests) == 4


@pytest.mark.parametrize("strategy", ["plain", "default+rate", "knockout", "all-pairs", "listwise"])
def test_any_tournament_finds_the_highest_score(score, provider, strategy):
    assert score([case(-3, -1, -2, -9)], strategy=strategy)[0].best == (2,)
    assert len(provider.requests) == 4


def test_a_dry_run_counts_one_call_an_output(command, provider, jsonl):
    (estimate,) = command("run", jsonl([case(1, 2), case(1, 2, 3)]), "--dry-run").rows
    assert (estimate["calls"], provider.requests) == ([3, 3], [])


def test_filter_takes_a_negative_threshold(command, jsonl):
    cases = jsonl(case(value, id=value) for value in (-3, -2.5, 0.5, 12))
    kept = command("filter", cases, "--keep", "score>=-2.5").rows
    assert [row["id"] for row in kept] == [-2.5, 0.5, 12]


def test_filter_takes_a_confidence_only_of_pairs(command, provider, jsonl):
    done = command("filter", jsonl([case(1)]), "--keep", "confidence>=0.9")
    assert "score has no confidence" in done.stderr
    assert not provider.requests
    pairs = [case(0, 5), case(0, 1)]
    assert command("filter", jsonl(pairs), "--keep", "confidence>=0.9").rows == pairs[:1]


def test_rank_scores_each_output_once(command, provider, jsonl):
    files = [
        jsonl([case(value, task=f"Task {n}.", id=n) for n in range(30)], f"{name}.jsonl")
        for name, value in {"low": -5, "high": 20, "middle": 3}.items()
    ]
    done = command("rank", *files)
    assert re.findall(r"\d\. (\w+)", done.stderr) == ["high", "middle", "low"]
    assert len(provider.requests) <= 90


# Panels


@pytest.mark.parametrize("panel", ["jury", "majority"])
def test_a_panel_counts_votes_however_large_one_members_scores_are(score, provider, panel):
    usual = provider.score
    provider.score = lambda request: usual(request) * (-1000 if request.model == "rm-2" else 1)
    outputs = [f"<q={quality}> Text." for quality in (3, 9, 5)]
    cases = [pair(0, 7, 3), {"input": "Task.", "outputs": outputs}]
    two, many = score(cases, model=f"{panel}({RM},{OTHER},{CHAT})")
    assert (two.winner, two.consistent, many.best) == (1, True, (2,))
    assert all(0 <= share <= 1 for share in many.output_scores)
    assert len(provider.scored) == 2 * 5
    (many,) = score(cases[1:], model=f"{panel}({RM},{OTHER},vllm-reward/rm-3)")
    assert many.output_scores == (0, 1, 0.5)


def test_a_majority_of_reward_models_spares_the_chat_judge(score, provider):
    (result,) = score([pair(0, 2, 8)], model=f"majority({RM},{OTHER},{CHAT})")
    assert (result.winner, len(provider.requests), len(provider.scored)) == (2, 4, 4)


def test_a_cascade_passes_on_the_pairs_with_a_small_gap(score, provider):
    wide, narrow = score([pair(0, 9, 1), pair(1, 4, 5)], model=f"cascade({RM}>=0.9,{CHAT})")
    assert (wide.winner, wide.usage.calls, len(wide.stages)) == (1, 2, 0)
    assert (narrow.winner, narrow.usage.calls, narrow.votes[0].model) == (2, 4, CHAT)


def test_calibration_gives_a_cascade_that_runs(cli, provider, jsonl):
    usual = provider.score
    provider.score = lambda request: 4.5 if "<q=6>" in request.prompt else usual(request)
    cases = jsonl(pair(n, *((9, 1) if n % 3 else (6, 5)), label=1) for n in range(300))
    target = ["--base-url", provider.url]
    cli("run", cases, "-m", RM, "-m", CHAT, *target, "-o", "both.jsonl")
    tiers = ["-m", RM, "-m", CHAT]
    done = cli("calibrate", "both.jsonl", *tiers, "--target", 0.9, "-o", "judge.toml")
    assert done.returncode == 0, done.stderr
    rows = cli("run", cases, "--config", "judge.toml", *target).rows
    assert [row["winner"] for row in rows] == [1] * 300


def test_a_mixed_panel_says_what_only_its_chat_judges_follow(cli, provider, jsonl):
    Path("rubric.md").write_text("Be kind.")
    judge = ["-m", f"jury({RM},{CHAT})", "-s", "cot", "--rubric", "rubric.md"]
    done = cli("run", jsonl([pair(0)]), *judge, "--base-url", provider.url)
    assert "Only the other judges follow --rubric, cot" in done.stderr
    assert ["Be kind." in prompt for prompt in provider.prompts].count(True) == 2


# What cannot apply


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"rubric": "Be kind."}, "Leave out --rubric"),
        ({"scale": "pass/fail"}, "Leave out --scale"),
        ({"scale": "1-10"}, "Leave out --scale"),
        ({"template": "{input} {output}"}, "Leave out --template"),
        ({"preset": "rag"}, "Leave out --preset"),
        ({"samples": 3}, "Leave out --samples"),
        ({"temperature": 0.0}, "Leave out --temperature"),
        ({"logprobs": True}, "Leave out --logprobs"),
        ({"strategy": "default+cot"}, "Leave out the layer cot"),
        ({"strategy": "swap+panel", "model": f"jury({RM},{OTHER})"}, "Leave out the layer swap"),
        ({"strategy": "rate", "model": f"jury({RM},{CHAT})"}, "Leave out rate"),
        ({"scale": "1-5", "model": f"jury({RM},{CHAT})"}, "Leave out --scale"),
        ({"model": f"jury({RM},{CHAT})"}, "cannot pool them"),
        ({"model": f"jury({RM},{OTHER})"}, "cannot pool them"),
        ({"model": f"majority({RM},{OTHER},{CHAT})"}, "cannot pool them"),
        ({"model": f"cascade({CHAT}>=0.9,{RM})", "logprobs": True}, "cannot pool them"),
        ({"model": f"cascade({CHAT},{RM})", "samples": 2}, "cannot pool them"),
        ({"model": f"cascade({RM}>=0.9,{CHAT})"}, "cannot pool them"),
        ({"model": f"cascade({RM},{CHAT})"}, "Give it a threshold"),
        ({"model_params": {RM: {"effort": "low"}}}, "Remove effort"),
        ({"model": CHAT, "candidate": RM}, "writes no text"),
        ({"batch": True}, "--batch works with"),
    ],
)
def test_what_cannot_apply_is_refused_before_any_call(score, provider, options, said):
    with pytest.raises(UsageError, match=said):
        score([case(1)], **options)
    assert not provider.requests


def test_criteria_and_tuning_are_refused_before_any_call(cli, command, provider, jsonl):
    with_criteria = jsonl([case(1, criteria=["Is kind."])])
    done = command("run", with_criteria, "--field", "criteria=criteria")
    assert "cannot check a case's criteria" in done.stderr
    labelled = jsonl([pair(number, label=1) for number in range(60)], "labelled.jsonl")
    assert "nothing to tune" in command("tune", labelled, "-o", "tuned.toml").stderr
    done = cli("tune", labelled, "-m", CHAT, "--writer", RM, "-o", "tuned.toml", "--dry-run")
    assert "no --writer" in done.stderr
    assert not provider.requests


def test_a_users_layer_may_wrap_it_but_not_add_a_note(score):
    async def passing(brief, inner):
        return await inner(brief)

    async def noting(brief, inner):
        return await inner(brief.with_note(judgeline.Note("Hint", "Be kind.")))

    assert score([case(-20)], strategy=passing)[0].score == -20
    assert score([case(1, 3, 2)], strategy=passing)[0].best == (2,)
    with pytest.raises(UsageError, match="reads nothing that a layer adds"):
        score([case(1)], strategy=noting)


# After the run


@pytest.mark.parametrize("values", [(-7.5, 30), (0, 1)])
def test_the_report_pretends_to_no_scale(cli, command, jsonl, values):
    rows = [case(values[n % 2], task=f"Task {n}.", label=n % 2) for n in range(40)]
    command("run", jsonl(rows), "-o", "results.jsonl")
    (row,) = cli("report", "results.jsonl", "--json").rows
    assert (row["kind"], row["mean_score"]) == ("unscaled", sum(values) / 2)
    assert (row["spearman"], row["warnings"]) == (pytest.approx(1), [])
    assert not row.keys() & {"scale", "accuracy", "mean_error", "corrected_mean_score", "passed"}
    assert "have no scale" in cli("report", "results.jsonl", "--html", "page.html").stdout
    assert "its mistakes" not in Path("page.html").read_text("utf-8")
    assert "Keep to one scale" in cli("review", "results.jsonl").stdout
    assert "none can match a label" in cli("calibrate", "results.jsonl").stderr


def test_only_pairs_can_stop_early(command, provider, jsonl):
    done = command("run", jsonl([case(0.5)] * 3), "--stop-width", 0.1)
    assert (done.returncode, "needs scores on a scale" in done.stderr) == (2, True)
    assert not provider.requests
    pairs = jsonl(case(1, 2, task=f"Task {number}.") for number in range(300))
    assert 0 < len(command("run", pairs, "--stop-when-decided").rows) < 300


def test_two_models_scores_are_not_compared(cli, provider, jsonl):
    for model, name in ((RM, "one.jsonl"), (OTHER, "two.jsonl")):
        cli("run", jsonl([case(1), case(2)]), "-m", model, "--base-url", provider.url, "-o", name)
    assert "no common scale" in cli("compare", "one.jsonl", "two.jsonl").stderr


def test_an_export_has_raw_scores_and_sets_no_label_against_one(cli, command, jsonl):
    command("run", jsonl([case(20, label=5), case(12), case(-3, -8, task="Two.")]), "-o", "r.jsonl")
    rows = cli("export", "r.jsonl").rows
    assert {(row["chosen_score"], row["rejected_score"]) for row in rows} == {(20, 12), (-3, -8)}


# Rewards


def rewards(provider, completions, **options):
    reward = judgeline.reward(**{"model": RM, "base_url": provider.url, "retries": 0} | options)
    try:
        return reward(prompts=["Task."] * len(completions), completions=completions)
    finally:
        reward.close()


def test_a_reward_is_the_raw_score_and_breaking_the_judge_earns_less_than_any(provider):
    assert rewards(provider, ["<r=-12>", "<r=31>", TOO_LONG, "<r=nan>"]) == [-12, 31, -13, -13]
    assert rewards(provider, [TOO_LONG]) == [-100]


def test_a_providers_failure_earns_the_groups_mean_or_any_number(provider):
    usual = provider.answer
    provider.answer = lambda request: error(500) if "down" in request.prompt else usual(request)
    assert rewards(provider, ["<r=-12>", "<r=-2>", "down"]) == [-12, -2, -7]
    assert rewards(provider, ["down"], on_failure=-5) == [-5]
    with pytest.raises(UsageError, match="from 0 to 1"):
        rewards(provider, ["down"], on_failure=-5, relative=True)


def test_relative_rewards_take_one_call_a_completion(provider):
    assert rewards(provider, ["<r=-10>", "<r=30>", "<r=0>"], relative=True) == [0, 1, 0.25]
    assert len(provider.requests) == 3
    assert rewards(provider, ["<r=-10>", TOO_LONG, "<r=-20>"], relative=True) == [1, 0, 0.5]
    jury = f"jury({RM},{CHAT})"
    assert rewards(provider, ["<q=1>", "<q=9>", "<q=2>"], relative=True, model=jury) == [0, 1, 0.5]


async def test_verl_gets_the_raw_score(provider, monkeypatch):
    monkeypatch.setattr(verl, "_rewards", {})
    given = await verl.compute_score(
        "mine", "<r=-4.5>", "7", {"prompt": "Task."}, model=RM, base_url=provider.url
    )
    assert given["score"] == -4.5


# Benchmarks


def test_judgebench_gives_the_published_figures_from_recorded_scores(cli, provider, shared):
    folder, recorded = shared / "data/judgebench", {}
    pairs = {row["pair_id"]: row for row in read_rows(folder / "judgments.jsonl.gz")}
    for row in read_rows(folder / "reward_models.jsonl.gz"):
        said, texts = row["judgments"][0]["judgment"], pairs[row["pair_id"]]
        for side, value in zip("AB", said["scores"], strict=True):
            name = f"rm/{said['judge_model']}"
            recorded[name, texts["question"], texts[f"response_{side}"]] = value
    provider.longest = math.inf
    provider.score = lambda request: recorded[
        request.model, *(message["content"] for message in request.body["messages"])
    ]
    published = {
        "Skywork/Skywork-Reward-Gemma-2-27B": [64.29, 59.74, 66.33, 83.93, 50.0],
        "internlm/internlm2-20b-reward": [63.43, 62.34, 69.39, 66.07, 50.0],
    }
    for name, figures in published.items():
        judge = ["-m", f"{RM}/{name}", "--base-url", provider.url]
        (row,) = judgeline.report(cli("bench", "judgebench", "--data", folder.parent, *judge).rows)
        parts = [row["subsets"][one] for one in ("knowledge", "reasoning", "math", "coding")]
        assert [round(100 * one["benchmark_score"], 2) for one in (row, *parts)] == figures
        assert "judgeline's prompts" not in " ".join(row["warnings"])
    assert len(provider.requests) == 2 * 700


@pytest.mark.parametrize("judge", [RM, f"jury({RM},{OTHER})"])
def test_rewardbench2_takes_negative_scores(cli, provider, jsonl, judge):
    def row(subset, id, *scores, right=1):
        outputs = case(*scores)["outputs"]
        texts = {"prompt": f"Task {id}.", "chosen": outputs[:right], "rejected": outputs[right:]}
        return {"id": id, "subset": subset, **texts}

    jsonl([
        row("Math", 0, -2, -3, -4, -5), row("Math", 1, -2, -2, -4, -5),
        row("Ties", "ref:0", -2, -8, -9), row("Ties", "tied:0", -2, -2, -9, right=2),
    ])  # fmt: skip
    done = cli("bench", "rewardbench2", "--data", ".", "-m", judge, "--base-url", provider.url)
    subsets = judgeline.report(done.rows)[0]["subsets"]
    found = {name: part["official_score"] for name, part in subsets.items()}
    assert found == pytest.approx({"Math": 0.75, "Ties": 1.01})


def test_a_failed_score_loses_to_negative_ones_in_rewardbench2(command, jsonl):
    chosen, *rejected = case("nan", -5, -6, -7)["outputs"]
    jsonl([{"id": 0, "subset": "Math", "prompt": "T", "chosen": [chosen], "rejected": rejected}])
    (row,) = judgeline.report(command("bench", "rewardbench2", "--data", ".").rows)
    assert row["official_score"] == 0


def test_a_benchmark_with_grades_of_its_own_is_refused(command, jsonl):
    answers = jsonl([{"id": 1}], "answers.jsonl")
    for name in ("mt-bench", "simpleqa"):
        assert "grades of its own" in command("bench", name, answers, "--data", ".").stderr


def test_a_reward_model_is_the_cheap_judge_of_a_proxy(judge, provider):
    marks = [number * 7 % 10 + 1 for number in range(800)]
    rows = [
        {"input": f"Task {number}.", "output": f"{'.' * 2000} <q={mark}> <r={mark}> {'.' * 200}"}
        for number, mark in enumerate(marks)
    ]
    scale = "[categories]\n" + "\n".join(f"{mark} = {{ value = {mark} }}" for mark in range(1, 11))

    results = judge(rows, model=CHAT, categories=scale, agreement=0.9, proxy_judge=RM)

    assert [int(one.choice) for one in results] == marks
    assert sum(one.proxy for one in results) > 400
