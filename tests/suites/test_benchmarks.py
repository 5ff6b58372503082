"""`judgeline bench`, and the official tools' files in `judgeline report`."""

import hashlib
import json
from collections import Counter
from pathlib import Path

import pytest

import judgeline
from fakes import Response, completion
from judgeline import UsageError
from judgeline.config.inputs import BenchOptions
from judgeline.suites.benchmarks import arena_hard, judgebench, load
from judgeline.suites.benchmarks.common.base import Sources
from judgeline.suites.benchmarks.common.data import Data, Source


@pytest.fixture
def bench(cli, provider, data):
    def run(*arguments):
        target = ["-m", "openai/judge", "--base-url", provider.url, "--price", "1,1"]
        return cli("bench", *arguments, "--data", data, *target)

    return run


class TestDownload:
    @pytest.fixture
    def source(self, provider):
        provider.answer = lambda request: Response(200, b"rows")
        return Source("x/rows.json", f"{provider.root}/rows", hashlib.sha256(b"rows").hexdigest())

    def test_happens_once(self, provider, source):
        paths = [Data(None, Path("store"), print).get(source) for _ in range(2)]
        assert (paths[1].read_bytes(), len(provider.requests)) == (b"rows", 1)

    def test_with_no_known_hash_says_so_and_refuses_a_web_page(self, provider, source):
        source, said = source._replace(sha256=None), []
        Data(None, Path("store"), said.append).get(source)
        assert "no known hash" in said[0]
        provider.answer = lambda request: Response(200, b"<html>Sign in</html>")
        with pytest.raises(UsageError, match="web page"):
            Data(None, Path("other"), print).get(source)

    def test_with_another_hash_is_not_kept_and_serves_only_through_data(self, provider, source):
        provider.answer = lambda request: Response(200, b"other")
        hashes = f"{hashlib.sha256(b'other').hexdigest()}, where {source.sha256} was expected"
        with pytest.raises(UsageError, match=f"{hashes}.*DIR/x/rows.json and give --data DIR"):
            Data(None, Path("store"), print).get(source)
        assert not Path("store").exists()

        Path("x").mkdir()
        Path("x/rows.json").write_bytes(b"other")
        said = []
        assert Data(Path(), Path("store"), said.append).get(source) == Path("x/rows.json")
        assert "differs from the official file" in said[0]

    @pytest.mark.parametrize(
        ("module", "name", "subset", "expected"),
        [
            (judgebench, "judgebench", [], "d5106306"),
            (judgebench, "judgebench", ["claude"], "3b705045"),
            (arena_hard, "arena-hard", [], "a75cef66"),
            (arena_hard, "arena-hard", ["v0.1"], "2650242d"),
        ],
    )
    def test_of_a_benchmark_is_pinned(
        self, provider, source, monkeypatch, module, name, subset, expected
    ):
        monkeypatch.setattr(module, "_HOME", provider.root)
        benchmark = load(name)(Data(None, Path("store"), print))
        sources = Sources([], benching=BenchOptions(subset=subset))
        with pytest.raises(UsageError, match=f"where {expected}"):
            list(benchmark.cases(sources))

    def test_that_fails_keeps_nothing_and_says_what_to_fetch(self, provider, source):
        provider.answer = lambda request: Response(404, b"")
        with pytest.raises(UsageError, match=f"Fetch {source.url} and save it as store/x/rows"):
            Data(None, Path("store"), print).get(source)
        assert not Path("store").exists()


def test_of_two_files_that_could_be_the_data_the_one_with_the_official_name_is_taken(jsonl):
    source = Source("x/v1/rows.jsonl", "", fields=("problem",))
    for name in ("a.jsonl", "b.jsonl"):
        jsonl([{"problem": name}], name)
    with pytest.raises(UsageError, match=r"Name one rows\.jsonl"):
        Data(Path(), None, print).get(source)
    Path("b.jsonl").rename("rows.jsonl")
    assert Data(Path(), None, print).get(source) == Path("rows.jsonl")


def test_llmbar_samples_across_subsets_and_reports_in_the_papers_shape(bench, cli, provider):
    provider.answer = lambda request: "Output (a)"
    done = bench("llmbar", "--limit", 20)
    assert set(Counter(row["meta"]["subset"] for row in done.rows).values()) == {4}
    shown = cli("report", "-", stdin=done.stdout).stdout
    assert [word in shown for word in ("Natural", "GPTInst", "GPT-4", "50.0")] == [True] * 4
    studies = bench("llmbar", "--subset", "case-studies", "--limit", 5).rows
    assert {row["meta"]["subset"] for row in studies} >= {"Base_9", "Negation"}


def test_a_benchmark_keeps_its_own_strategy(bench, provider):
    provider.answer = lambda request: "Output (a)"
    (row,) = bench("llmbar", "--limit", 1).rows
    assert (row["strategy"], "# Safety" in provider.prompts[0]) == ("rules", False)


@pytest.mark.parametrize(("model", "warned"), [("openai/judge", True), ("openai/gpt-4", False)])
def test_an_official_template_makes_no_leaderboard_entry_without_the_official_judge(
    cli, provider, data, model, warned
):
    provider.answer = lambda request: "[[7]]"
    Path("template.txt").write_text("{question} {answer}")
    done = cli("bench", "mt-bench", data / "mtbench/model_answer/phi-3.jsonl", "--data", data,
               "--subset", "writing", "--limit", 2, "--template", "template.txt", "-m", model,
               "--base-url", provider.url)  # fmt: skip
    (row,) = judgeline.report(done.rows)
    assert ("gpt-4, which has been shut down" in " ".join(row["warnings"])) == warned


def test_ifeval_judges_generated_responses_without_a_judge_model(cli, provider, data):
    provider.answer = lambda request: "no commas here"
    done = cli("bench", "ifeval", "--data", data, "--candidate", "openai/small", "--limit", 5,
               "--base-url", provider.url)  # fmt: skip
    assert [(row["judge"], row["candidate"]) for row in done.rows] == [
        ("ifeval", "openai/small")
    ] * 5
    assert sorted(provider.prompts) == sorted(row["input"] for row in done.rows)


def test_alpaca_eval_judges_once_in_the_official_order_and_counts_the_missing(
    bench, provider, data
):
    provider.answer = lambda request: "Output (a)"
    rows = json.loads((data / "alpacaeval/gpt-3.5-turbo-1106/model_outputs.json").read_bytes())
    Path("all.json").write_text(json.dumps(rows))
    done = bench("alpaca-eval", "all.json")
    assert Counter(row["winner"] for row in done.rows) == {2: 403, 1: 398, "tie": 4}
    assert (len(provider.requests), done.rows[0]["candidate"]) == (801, "gpt-3.5-turbo-1106")
    Path("some.json").write_text(json.dumps(rows[3:]))
    done = bench("alpaca-eval", "some.json")
    assert (done.returncode, [row["status"] for row in done.rows].count("error")) == (1, 3)
    assert "lacks 3 of 805" in done.stderr


def test_official_annotations_give_the_leaderboards_rates(cli, data):
    path = data / "alpacaeval/gpt-3.5-turbo-1106/annotations.json"
    (row,) = cli("report", path, "--json", "--data", data).rows
    assert row["win_rate"] == pytest.approx(0.09177964561962735)
    assert row["benchmark_score"] == row["lc_win_rate"] == pytest.approx(0.19301, abs=0.002)


def test_mt_bench_grades_both_turns_with_references_where_the_protocol_has_them(
    bench, provider, data
):
    provider.answer = lambda request: "Sound. Score: 8"
    rows = bench("mt-bench", data / "mtbench/model_answer/mamba_0_5_dpo_ep3.jsonl").rows
    assert Counter((row["meta"]["turn"], row["score"]) for row in rows) == {(1, 8): 80, (2, 8): 80}
    assert sum("# A reference answer" in prompt for prompt in provider.prompts) == 60
    assert sum("last turn" in prompt for prompt in provider.prompts) == 80


def test_mt_bench_generates_the_second_turn_after_the_first(bench, provider, data):
    provider.answer = lambda r: "[[C]]" if r.body["model"] == "judge" else f"Said {r.number}."
    baseline = data / "mtbench/model_answer/phi-3.jsonl"
    done = bench(
        "mt-bench", "--candidate", "openai/new", "--subset", "writing", "--baseline", baseline
    )
    assert {(row["baseline"], row["candidate"], row["winner"]) for row in done.rows} == {
        ("phi-3", "openai/new", "tie")
    }
    asked = [request.body for request in provider.requests if request.body["model"] == "new"]
    assert Counter(len(body["messages"]) for body in asked) == {1: 10, 3: 10}
    assert {body["temperature"] for body in asked} == {0.7}
    by_id = {row["id"]: row for row in done.rows}
    assert by_id["81-2"]["output_2"][0]["content"] == by_id["81-1"]["output_2"]


def test_mt_bench_takes_fastchats_set_of_prompts(bench, provider, data, jsonl):
    provider.answer = lambda request: "[[7]]"
    prompts = {
        "single-math-v1": "1 {question} {ref_answer_1} {answer}",
        "single-math-v1-multi-turn": "2 {question_2} {ref_answer_2} {answer_1} {answer_2}",
    }
    rows = [{"name": k, "system_prompt": "S", "prompt_template": v} for k, v in prompts.items()]
    done = bench("mt-bench", data / "mtbench/model_answer/mamba_0_5_dpo_ep3.jsonl",
                 "--subset", "math", "--template", jsonl(rows))  # fmt: skip
    assert {(row["score"], row["custom_prompt"]) for row in done.rows} == {(7, True)}
    assert Counter(prompt[:3] for prompt in provider.prompts) == {"S\n1": 10, "S\n2": 10}


def test_fastchats_judgments_give_the_published_figures(cli, data):
    expected = json.loads((data / "mtbench/expected.json").read_bytes())
    folder = data / "mtbench/model_judgment"
    rows = cli("report", folder / "gpt-4_single.jsonl", "--json", "--by", "category").rows
    assert {(row["candidate"], row["group"]["category"]): row["mean_score"] for row in rows} == {
        (model, category): pytest.approx(score)
        for model, figures in expected["single"].items()
        for category, score in figures["category"].items()
    }
    (row,) = cli("report", folder / "gpt-4_pair.jsonl", "--json").rows
    assert (row["candidate"], row["n"], row["ok"]) == ("phi-3-dpo", 75, 73)
    assert row["win_rate"] == pytest.approx(expected["pairwise"]["win_rate_adjusted"])


def test_ifeval_keeps_two_files_of_one_name_apart(cli, data):
    for name in ("gpt4", "qwen05b"):
        Path(name).mkdir()
        Path(name, "out.jsonl").write_bytes((data / f"ifeval/responses_{name}.jsonl").read_bytes())
    done = cli(
        "bench", "ifeval", "gpt4/out.jsonl", "qwen05b/out.jsonl", "--data", data, "--limit", 3
    )
    assert Counter(row["candidate"] for row in done.rows) == {"gpt4": 3, "qwen05b": 3}


QUESTIONS = ["Why?", "Name one\nprime.", "How?", "Explain why we must compare at least 3 laws."]
ROWS = {
    "ifeval": lambda n, model, text: {"prompt": QUESTIONS[n], "response": text, "model": model},
    "alpaca-eval": lambda n, model, text: {
        "instruction": QUESTIONS[n], "output": text, "generator": model
    },
    "mt-bench": lambda n, model, text: {
        "question_id": n, "choices": [{"turns": [text]}], "model_id": model
    },
}  # fmt: skip


def answers(name, model, text=None):
    return [ROWS[name](n, model, text or f"By {model}.") for n in range(len(QUESTIONS))]


def authors(done):
    return Counter(
        (row["candidate"], row.get("output_2") or row.get("output")) for row in done.rows
    )


@pytest.fixture
def small(cli, provider, jsonl):
    """`bench` on four questions of our own."""
    provider.answer = lambda request: "Output (a) is better. [[5]]"
    for folder in ("gpt4_1106_preview", "reference_answer"):
        Path(folder).mkdir()
    numbered, checks = list(enumerate(QUESTIONS)), ["punctuation:no_comma"]
    jsonl(
        [
            {"key": n, "prompt": q, "instruction_id_list": checks, "kwargs": [{}]}
            for n, q in numbered
        ],
        "input_data.jsonl",
    )
    jsonl(answers("alpaca-eval", "base"), "gpt4_1106_preview/model_outputs.json")
    jsonl(
        [{"question_id": n, "category": "stem", "turns": [q]} for n, q in numbered],
        "question.jsonl",
    )
    jsonl(answers("mt-bench", "base"), "reference_answer/gpt-4.jsonl")

    def run(name, *arguments):
        judge = [] if name == "ifeval" else ["-m", "openai/judge"]
        return cli("bench", name, *arguments, *judge, "--data", ".", "--base-url", provider.url)

    return run


@pytest.mark.parametrize("name", ROWS)
def test_each_model_keeps_its_own_responses_however_they_are_filed(small, jsonl, name):
    both = jsonl(answers(name, "x") + answers(name, "y")[::-1], "both.jsonl")
    again = jsonl(answers(name, "y", "Later."), "again.jsonl")
    assert authors(small(name, both, again)) == {
        ("x", "By x."): 4,
        ("y (both)", "By y."): 4,
        ("y (again)", "Later."): 4,
    }


@pytest.mark.parametrize(
    ("name", "headline"),
    [
        ("ifeval", ("prompt_strict", 1)),
        ("alpaca-eval", ("win_rate", 0.5)),
        ("mt-bench", ("mean_score", 0.5)),
    ],
)
def test_the_benchmark_score_is_the_headline_as_a_share(small, provider, jsonl, name, headline):
    provider.answer = lambda request: "Output (a)" if name == "alpaca-eval" else "[[5]]"
    done = small(name, jsonl(answers(name, "x")), "--orders", "both")
    (row,) = judgeline.report(done.rows, data=".")
    assert (row["benchmark_metric"], row["benchmark_score"]) == headline


def test_alpaca_eval_matches_respaced_instructions_and_counts_a_null_as_missing(small, jsonl):
    rows = answers("alpaca-eval", "x")
    rows[0]["output"], rows[1]["instruction"] = None, "Name  one\r\nprime. "
    done = small("alpaca-eval", jsonl(rows), "--ordered")
    assert [row["status"] for row in done.rows] == ["error", "ok", "ok", "ok"]
    assert "output is missing or null" in done.stderr


def test_a_file_that_answers_another_benchmark_is_refused(small, jsonl):
    done = small("alpaca-eval", jsonl([{"instruction": "Other.", "output": "A."}]))
    assert (done.returncode, "answers nothing" in done.stderr) == (2, True)


def test_an_option_that_a_benchmark_ignores_is_named(small, jsonl):
    done = small("ifeval", jsonl(answers("ifeval", "x")), "--field", "output=revised")
    assert (done.returncode, "does not take --field" in done.stderr) == (0, True)


def test_mt_bench_takes_one_baseline_which_may_be_among_the_files(small, jsonl):
    x, y = (jsonl(answers("mt-bench", model), f"{model}.jsonl") for model in "xy")
    assert authors(small("mt-bench", x, y, "--baseline", x)) == {("y", "By y."): 4}
    both = jsonl(answers("mt-bench", "v") + answers("mt-bench", "w"), "both.jsonl")
    assert "several models" in small("mt-bench", y, "--baseline", both).stderr


def test_a_balanced_draw_is_the_same_for_every_candidate(small):
    candidates = [word for model in "aba" for word in ("--candidate", f"openai/{model}")]
    rows = small("ifeval", *candidates, "--balanced", 2).rows
    assert list(Counter(row["id"] for row in rows).values()) == [2, 2]
    assert len({row["meta"]["difficulty"] for row in rows}) == 2


def test_a_candidate_cut_off_while_thinking_has_no_score(small, provider):
    provider.answer = lambda request: Response(200, completion(request, "<think>Hm", cut=True))
    (row,) = small("ifeval", "--candidate", "openai/slow", "--limit", 1).rows
    assert (row["score"], row["error"]["kind"]) == (None, "truncated")


def test_joined_files_keep_a_field_whose_value_is_a_files_name(judge, jsonl):
    row = {"id": 1, "input": "Add.", "output": "<q=1>", "topic": "math"}
    (result,) = judge(jsonl([row], "math.jsonl"), baseline=jsonl([row], "old.jsonl"))
    assert result.meta == {"topic": "math"}
