import pytest

import judgeline
from fakes import pair
from judgeline import UsageError


@pytest.fixture
def config(tmp_path):
    def write(text, name="judgeline.toml"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text, encoding="utf-8")

    return write


def test_flags_win_over_a_sweep_and_a_sweep_over_the_defaults(config, cli, provider, jsonl):
    config(
        f"""\ufeff[run]\r
        model = "lab/a"
        temperature = 1
        orders = "first"
        [sweeps.nightly]
        inputs = ["cases.jsonl"]
        strategy = ["plain", "rules"]
        temperature = 0.5
        rubric = "rubric.txt"
        [providers.lab]
        kind = "openai"
        base_url = "{provider.url}"
        [models."lab/b"]
        effort = "low"
        price = "1,1"
        """,
        "project/judgeline.toml",
    )
    config("Prefer rhymes.", "project/rubric.txt")
    jsonl([pair(0)], "project/cases.jsonl")
    done = cli("run", "--config", "project/judgeline.toml", "--sweep", "nightly", "-m", "lab/b",
               "--price", "0,0")  # fmt: skip
    assert {(row["judge"], row["usage"]["cost"]) for row in done.rows} == {("lab/b", 0)}
    sent = [(r.body["temperature"], r.body["reasoning_effort"]) for r in provider.requests]
    assert sent == [(0.5, "low")] * 2
    assert "Prefer rhymes." in provider.prompts[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[run]\nconcurency = 4", r"\[run\].*'concurency'.*'concurrency'"),
        ("[run]\nmax-cost = 4", "'max_cost'"),
        ("[sweeps.a]\nmodle = 'x'", r"sweeps\.a.*'model'"),
        ("[provider.a]", "'providers'"),
        ("[providers.a]\nbaseurl = 'x'", r"providers\.a.*'base_url'"),
        ("[[providers.a.endpoints]]\nkeyenv = 'x'", "'key_env'"),
        ("[models.'a/b']\nrpm = 0", "a/b.*above zero"),
        ("[models.b]\nrpm = 1", "PROVIDER/MODEL"),
        ("[run]\nrpm = 'fast'", r"judgeline\.toml: rpm"),
        ("[run]\norders = 'all'", "orders"),
        ("[run\n", "line 1"),
        ("format = 2", "Upgrade"),
    ],
)
def test_a_mistake_in_the_file_is_named(config, judge, provider, text, message):
    config(text)
    with pytest.raises(UsageError, match=message):
        judge([pair(0)])
    assert provider.requests == []


def test_an_unknown_keyword_or_sweep_gets_a_suggestion(config):
    config("[sweeps.nightly]")
    with pytest.raises(UsageError, match="'strategy'"):
        judgeline.run([], stratgy="cot")
    with pytest.raises(UsageError, match="'nightly'"):
        judgeline.run([], sweep="nighty")


def test_a_flag_turns_off_what_the_file_turns_on(config, cli, provider, jsonl):
    config("[run]\nno_texts = true\ndry_run = true")
    done = cli("run", jsonl([pair(0)]), "-m", "openai/judge", "--base-url", provider.url,
               "--no-dry-run", "--texts")  # fmt: skip
    assert [(row["winner"], row["input"]) for row in done.rows] == [(1, "Task 0.")]


def test_the_options_of_rank_and_tune_do_not_stop_another_command(config, judge):
    config("[run]\ntop = 1\nrisk = 0.1\ntolerance = 0.2\nwriter = 'a/b'\nrounds = 2")
    assert [result.winner for result in judge([pair(0)])] == [1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rpm": float("inf")}, "--rpm must be above zero, not inf"),
        ({"share": 1.5}, "--share must be above 0 and at most 1, not 1.5"),
        ({"retries": -1}, "--retries must be 0 or more, not -1"),
        ({"samples": 1_000_000}, "--samples must be from 1 to 1000, not 1000000"),
        ({"temperature": float("nan")}, "--temperature must be from 0 to 100, not nan"),
        ({"test_memory": 1}, "--test-memory must be 64 or more, not 1"),
        ({"limit": 0}, "--limit must be 1 or more, not 0"),
    ],
)
def test_a_number_out_of_range_is_refused_before_any_call(judge, provider, options, message):
    with pytest.raises(UsageError, match=message):
        judge([pair(0)], **options)

    assert not provider.requests
