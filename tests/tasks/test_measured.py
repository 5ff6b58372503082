"""The file that `calibrate` and `tune` write holds the whole judge, and a run is held to it."""

import json
import re
import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

import judgeline
from fakes import Response, by_marks, completion, pair
from judgeline import UsageError
from judgeline.analysis.calibrate import calibrate
from judgeline.config import toml
from judgeline.config.analysis import CalibrateOptions

RUBRIC = 'Mind "quotes", \\ and """three""".\n\t[run]\nmodel = "other"\n'
CATEGORIES = '[categories.good]\ndescription = "Fine"\nvalue = 1\n[categories.bad]\nvalue = 0\n'
QUESTIONNAIRE = '[criteria.tone]\nquestion = "How warm is it?"\n'
EXAMPLE = {"input": "Add 1 and 1.", "output_1": "2", "output_2": "3", "label": 1}
EXAMPLES = [EXAMPLE | {"explanation": "It is right.", "more": {"none": None}}]
PAIRS = [pair(index, label=1) for index in range(9)]


def singles(label):
    return [{"input": f"Task {n}.", "output": "<q=4> Done.", "label": label} for n in range(9)]


@pytest.fixture(autouse=True)
def _answering(provider):
    def answer(request):
        offered = re.search(r'(?:Reply with|Answer in) [\w ,]*"(?!Output)(\w+)"', request.prompt)
        return offered[1] if offered else by_marks(request)

    provider.answer = answer


def calibrated(results, **options):
    """Through a file of results, as the command has them."""
    judgeline.save(results, "results.jsonl")
    done = calibrate(judgeline.load("results.jsonl"), CalibrateOptions(target=0.3, **options))
    Path("judge.toml").write_text(done.config, "utf-8")
    return done


def older(results):
    return [replace(one, question=None, judged_with=None) for one in results]


JUDGES = {
    "rubric": (PAIRS, {"rubric": RUBRIC, "rules": "Be fair.", "choices": "ties"}),
    "template": (
        PAIRS,
        {"template": "{output_1} or {output_2}?", "system": "Judge.", "pattern": r"\((a|b)\)"},
    ),
    "examples": (PAIRS, {"examples": EXAMPLES, "strategy": "rules+cot"}),
    "random orders": (PAIRS, {"orders": "random", "seed": 7, "samples": 3, "temperature": 0.0}),
    "parameters": (PAIRS, {"extra": {"stop": None, "seed": 1}, "top_p": 0.9, "max_tokens": 99}),
    "jury": (PAIRS, {"model": "jury(openai/a,openai/b)", "extra": '{"seed": 1}', "turns": "all"}),
    "categories": (singles("good"), {"categories": CATEGORIES}),
    "pass": (singles("pass"), {"scale": "pass/fail", "rubric": "Is it {input}?"}),
    "questionnaire": (singles(4), {"questionnaire": QUESTIONNAIRE, "samples": 2}),
    "preset": (singles(4), {"preset": "stories", "no_follow_up": True}),
}


@pytest.mark.parametrize("name", JUDGES)
def test_the_file_sends_the_calls_that_were_measured(judge, provider, monkeypatch, name):
    cases, options = JUDGES[name]
    measured = judge(cases, **options)
    calibrated(measured, base_url=provider.url)
    paid, config = len(provider.requests), Path("judge.toml").absolute()
    Path("elsewhere").mkdir()
    Path("elsewhere/judgeline.toml").write_text("[run]\ntemperature = 2\n")
    monkeypatch.chdir("elsewhere")

    again = judgeline.run(cases, config=config)

    assert len(provider.requests) == paid
    assert [one.votes for one in again] == [one.votes for one in measured]
    if name != "parameters":  # TOML has no null, so that file spells --extra as JSON text.
        assert again[0].setup == measured[0].setup


def test_options_that_served_another_strategy_or_rubric_are_left_out(judge, provider):
    rubrics = {"a.txt": "Be brief.", "b.txt": "Be right."}
    results = judge(PAIRS, strategy=["rules", "cot"], rules="Be fair.", rubric=rubrics)
    calibrated(results, strategy="cot+rubric(b.txt)")
    paid = len(provider.requests)

    again = judge(PAIRS, model=None, config="judge.toml")

    assert (again[0].question.rubric, len(provider.requests)) == ("Be right.", paid)


def test_tiers_keep_their_own_parameters_and_must_share_the_rest(judge, provider):
    def answer(request):
        lost = request.body["model"] == "a" and re.search(r"Task \d*[05]\.", request.prompt)
        return "Unsure." if lost else by_marks(request)

    provider.answer = answer
    cases, tiers = [pair(n, label=1) for n in range(30)], ["openai/a", "openai/b"]
    cheap = judge(cases, model="openai/a")
    done = calibrated(cheap + judge(cases, model="openai/b", top_p=0.5), model=tiers)
    paid = len(provider.requests)

    again = judge(cases, model=None, config="judge.toml")

    assert done.figures["model"] == "cascade(openai/a>=1.0,openai/b)"
    assert ({one.winner for one in again}, len(provider.requests)) == ({1}, paid)
    with pytest.raises(UsageError, match="different --rubric"):
        calibrated(cheap + judge(cases, model="openai/b", rubric="Be brief."), model=tiers)


def test_providers_are_copied_and_their_secrets_are_not(cli, provider, jsonl):
    Path("judgeline.toml").write_text(
        f'[providers.mine]\nkind = "vllm"\nbase_url = "{provider.url}"\n'
        'headers = { X-Gate = "hush-1" }\n[providers.unused]\nkind = "vllm"\n'
        '[models."mine/judge"]\ntemperature = 0.4\nprice = "1,1"\n'
    )
    extra = ("--extra", '{"user_token": "hush-2", "seed": 1}')
    cli("run", jsonl(PAIRS), "-m", "mine/judge", *extra, "-o", "results.jsonl")

    done = cli("calibrate", "results.jsonl", "--target", 0.3, "-o", "judge.toml")

    text, paid = Path("judge.toml").read_text(), len(provider.requests)
    assert "hush" not in text + Path("results.jsonl").read_text() + done.stderr
    assert ("unused" in text, "<withheld>" in done.stderr) == (False, True)
    run = ("run", "cases.jsonl", "--config", "judge.toml")
    assert "give --extra" in cli(*run).stderr
    assert "[providers.mine] has <withheld>" in cli(*run, *extra).stderr
    Path("judge.toml").write_text(text.replace('X-Gate = "<withheld>"', 'X-Gate = "hush-1"'))
    assert (len(cli(*run, *extra).rows), len(provider.requests)) == (9, paid)
    assert (
        cli("calibrate", "results.jsonl", "--target", 0.3, "-o", "judgeline.toml").returncode == 2
    )


def test_a_provider_that_no_config_describes_gets_no_file(cli, provider):
    Path("mine.toml").write_text(f'[providers.mine]\nkind = "vllm"\nbase_url = "{provider.url}"\n')
    judgeline.save(judgeline.run(PAIRS, model="mine/judge", config="mine.toml"), "results.jsonl")
    command = ("calibrate", "results.jsonl", "--target", 0.3)

    assert (cli(*command).returncode, cli(*command).stdout) == (2, "")
    assert provider.url in cli(*command, "--config", "mine.toml").stdout


def test_a_calibrated_judge_gives_rewards(judge, provider):
    calibrated(judge(singles(4), scale="1-5"), base_url=provider.url)

    with judgeline.reward(config="judge.toml") as reward:
        assert reward(prompts=["Task."], completions=["<q=4>"]) == [0.75]


@pytest.mark.parametrize(
    "cases", [singles(4), [{"input": "Task.", "outputs": ["<q=1>", "<q=2>", "<q=3>"]}]]
)
def test_cases_that_would_get_another_question_are_refused(judge, cli, provider, jsonl, cases):
    calibrated(judge(PAIRS), base_url=provider.url)
    paid = len(provider.requests)

    done = cli("run", jsonl(cases), "--config", "judge.toml")

    assert (done.returncode, done.stdout, len(provider.requests)) == (2, "", paid)
    assert "measured on pairs" in done.stderr


def test_a_change_to_a_calibrated_judge_is_refused(judge):
    calibrated(judge(PAIRS, rubric="Be brief."))
    text = Path("judge.toml").read_text()

    assert judge(PAIRS, config="judge.toml", rubric="Be brief.", seed=3, shuffle=True, rpm=9000)
    for change in ({"rubric": "Be long."}, {"temperature": 1}, {"strategy": "cot"}):
        with pytest.raises(UsageError, match=f"With --{min(change)}, .* voids the promise of 30%"):
            judge(PAIRS, model=None, config="judge.toml", **change)
    Path("judge.toml").write_text(edited := text.replace("brief", "long"))
    with pytest.raises(UsageError, match="voids the promise"):
        judge(PAIRS, model=None, config="judge.toml")
    Path("judge.toml").write_text(edited[edited.index("[run]") :])
    assert judge(PAIRS, model=None, config="judge.toml")[0].question.rubric == "Be long."


def test_a_change_to_a_tuned_judge_is_told(provider, caplog):
    cases = [pair(n, label=1) for n in range(50)]
    tuned = judgeline.tune(cases, model="openai/judge", base_url=provider.url, rounds=1)
    Path("judge.toml").write_text(tuned["config"])

    judgeline.run(PAIRS, config="judge.toml")
    assert "do not apply" not in caplog.text
    judgeline.run(PAIRS, config="judge.toml", model="openai/other")
    assert "With --model, the judge is not the one that `tune` measured" in caplog.text


def test_tune_does_not_overwrite_the_config_that_it_reads(cli, provider, jsonl):
    Path("judgeline.toml").write_text(own := f'[run]\nbase_url = "{provider.url}"\nrpm = 9000\n')
    cases = jsonl(pair(n, label=1) for n in range(50))

    done = cli("tune", cases, "-m", "openai/judge", "-o", "judgeline.toml")

    assert (done.returncode, Path("judgeline.toml").read_text()) == (2, own)


def test_another_model_behind_the_name_is_told(judge, provider, caplog):
    calibrated(judge(PAIRS))
    provider.answer = lambda asked: Response(200, completion(asked, "Output (a)") | {"model": "v2"})

    judge([pair(20), pair(21)], model=None, config="judge.toml")

    assert caplog.text.count("v2 answers now") == 1


@pytest.mark.parametrize(
    ("cases", "options"),
    [
        (PAIRS, {}),
        (PAIRS, {"logprobs": True, "choices": "ties", "samples": 3}),
        (singles("pass"), {"scale": "pass/fail"}),
        (singles("a"), {"scale": "a/b"}),
    ],
)
def test_older_results_give_the_options_that_their_hash_confirms(judge, cases, options):
    run = tomllib.loads(calibrated(older(judge(cases, **options))).config)["run"]

    assert {name: run[name] for name in run.keys() - {"model", "strategy"}} == options


async def rules(brief, inner):
    return await inner(brief)


async def mine(brief, inner):
    return await inner(brief)


def test_a_judge_that_cannot_be_rebuilt_gets_no_file(judge, jsonl):
    with pytest.raises(UsageError, match=r"do not hold.*Run the same command again"):
        calibrated(older(judge(PAIRS, rubric=RUBRIC)))
    with pytest.raises(UsageError, match="the function rules"):
        calibrated(judge(PAIRS, strategy=rules))
    with pytest.raises(UsageError, match="The layer mine"):
        calibrated(older(judge(PAIRS, strategy=mine)))
    for options in ({"rubric": RUBRIC}, {"examples": EXAMPLES}):
        judgeline.save(judge([pair(50), *PAIRS], **options), "whole.jsonl")
        _, *rest = map(json.loads, Path("whole.jsonl").read_text().splitlines())
        with pytest.raises(UsageError, match="do not hold"):
            calibrated(judgeline.load(jsonl(rest)))


def test_a_layer_in_a_module_is_named_and_the_summary_says_so(judge):
    Path("own.py").write_text("async def keep(brief, inner, api_key): return await inner(brief)")

    done = calibrated(judge(PAIRS, strategy='own:keep(api_key="hush")'))

    assert "own:keep(api_key=<withheld>)" in done.config
    assert "own must be unchanged" in done.summary()[-1]


@pytest.mark.parametrize(
    "argument", ['token="hush"', "key=hush", 'url="http://me:hush@127.0.0.1/"', 'to="sk-hushhush"']
)
def test_a_layers_secret_argument_is_withheld_until_it_is_given(judge, argument):
    Path("own.py").write_text("async def keep(brief, inner, **given): return await inner(brief)")
    strategy = f"own:keep({argument},max_tokens=5)"

    config = calibrated(judge(PAIRS, strategy=strategy)).config

    assert ("hush" in config, "=<withheld>,max_tokens=5" in config) == (False, True)
    with pytest.raises(UsageError, match="give --strategy in full"):
        judge(PAIRS, config="judge.toml")
    assert judge(PAIRS, config="judge.toml", strategy=strategy)[0].status == "ok"


@pytest.mark.parametrize(
    ("more", "setup_in_dad5bc3"),
    [
        ({"input": "Add SECRETEX", "explanation": "x", "customer": "PRIVATE"}, "4eb52350"),
        ({"labels": [1, 1]}, "864ad14f"),
    ],
)
def test_examples_keep_the_setup_that_stored_results_have(judge, more, setup_in_dad5bc3):
    example = {"id": "e1", "input": "Add", "output_1": "2", "output_2": "3", "label": 1} | more

    assert judge(PAIRS[:1], examples=[example])[0].setup == setup_in_dad5bc3


def test_results_without_texts_hold_no_examples(judge):
    with pytest.raises(UsageError, match="without --no-texts"):
        calibrated(judge(PAIRS, examples=EXAMPLES, no_texts=True))

    assert EXAMPLE["input"] not in Path("results.jsonl").read_text()


def test_a_file_of_results_holds_long_options_once_in_any_order(judge, jsonl):
    results = judge(PAIRS, examples=EXAMPLES) + judge(PAIRS, examples=EXAMPLES, max_tokens=50)
    judgeline.save(results, "results.jsonl")
    text = Path("results.jsonl").read_text()
    backwards = jsonl(map(json.loads, text.splitlines()[8::-1]))

    assert (text.count("It is right."), judgeline.load("results.jsonl")) == (2, results)
    assert judgeline.load(backwards) == results[8::-1]


@given(st.text(), st.text(st.sampled_from("\"\\\n\r\t 'a\x7f")) | st.text())
def test_any_text_reads_back_from_toml(name, text):
    values = {name: {"text": text}, "list": [text, 1e-06, True]}

    assert tomllib.loads(toml.table(["models", name], values)) == {"models": {name: values}}


@pytest.mark.parametrize("line", ["rules = { txt = 'a' }", "examples = [{ case = '{' }]"])
def test_a_text_in_the_file_that_cannot_be_read_is_named(judge, line):
    Path("judge.toml").write_text(f"[run]\n{line}\n")

    with pytest.raises(UsageError, match=f"judge.toml: {line.split()[0]}"):
        judge(PAIRS, config="judge.toml")
