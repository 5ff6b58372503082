"""JudgeBench and Arena-Hard: live against a fake judge, and from their tools' own files."""

import json
import re
from pathlib import Path

import pytest

import judgeline
from fakes import error
from judgeline.readers.rows import read_rows

SHOWN = re.compile(r"# Output \(.\)\n<(text[-\w]*)>\n(.*?)\n</\1>", re.DOTALL)


def shown(request):
    return tuple(text for _, text in SHOWN.findall(request.prompt))


def scores(rows):
    return {name: part["benchmark_score"] for name, part in rows["subsets"].items()}


def judgebench_pair(number, source="mmlu-pro-law", **more):
    texts = {"question": f"Q{number}", "response_A": f"right {number}", "response_B": "wrong"}
    return {"pair_id": str(number), "source": source, "label": "A>B", **texts, **more}


def test_judgebench_nets_the_two_orders_and_counts_every_pair(reported, provider, jsonl):
    replies = [("A>B", "B>>A"), ("A>B", "A=B"), ("A>B", "A>B"), ("A=B", "A=B"), ("A>B", None)]
    jsonl([judgebench_pair(n, "livecodebench" if n else "mmlu-pro-law") for n in range(5)])

    def answer(request):
        number = int(re.search(r"Q(\d)", request.prompt)[1])
        verdict = replies[number][shown(request)[0] == "wrong"]
        return f"So: [[{verdict}]]" if verdict else error(400)

    provider.answer = answer
    (row,) = reported("judgebench")
    assert (row["benchmark_score"], row["benchmark_score_bounds"]) == (0.6, [0.4, 0.6])
    assert (scores(row), row["coverage"]) == ({"coding": 0.5, "knowledge": 1}, 0.8)
    assert "counts every pair, though the coverage is 80.0%" in " ".join(row["warnings"])
    assert reported("judgebench", "--subset", "knowledge")[0]["n"] == 1


def test_a_judgebench_row_whose_calls_all_failed_counts_against_the_files_judge(jsonl):
    games = [{"judgment": {"judge_model": "j"}, "decision": one} for one in ("A>B", "B>A")]
    rows = [judgebench_pair(0, judgments=[None, None]), judgebench_pair(1, judgments=games)]
    (row,) = judgeline.report(jsonl(rows))
    assert (row["judge"], row["benchmark_score"], row["coverage"]) == ("recorded/j", 0.5, 0.5)


def test_judgebench_gives_the_papers_figures_replayed_and_from_its_files(reported, provider, data):
    folder, replies = data / "judgebench", {}
    for row in read_rows(folder / "judgments.jsonl.gz"):
        texts = row["response_A"], row["response_B"]
        for order, game in zip((texts, texts[::-1]), row["judgments"], strict=True):
            replies[order] = game["judgment"]["response"]
    provider.answer = lambda request: replies[shown(request)]
    wanted = {"knowledge": 0.584416, "reasoning": 0.622449, "math": 0.821429, "coding": 0.785714}
    for (row,) in (
        reported("judgebench", data=data),
        judgeline.report(folder / "judgments.jsonl.gz"),
    ):
        assert row["benchmark_score"] == pytest.approx(230 / 350)
        assert scores(row) == pytest.approx(wanted, abs=1e-6)
    rows = judgeline.report(folder / "reward_models.jsonl.gz")
    assert [row["benchmark_score"] for row in rows] == pytest.approx([225 / 350, 222 / 350])


def arena_answer(uid, model, text):
    said = [{"role": "user", "content": "Q"}, {"role": "assistant", "content": {"answer": text}}]
    return {"uid": uid, "model": model, "messages": said}


@pytest.fixture
def checkout(jsonl):
    """The second version's layout, with three hard prompts and one for creative writing."""
    Path("data/arena-hard-v2.0/model_answer").mkdir(parents=True)
    kinds = [("hard_prompt", "coding")] * 2 + [("hard_prompt", "math"), ("creative_writing",) * 2]
    questions = [
        {"uid": f"u{n}", "category": category, "subcategory": part, "prompt": f"Q{n}"}
        for n, (category, part) in enumerate(kinds)
    ]
    jsonl(questions, "data/arena-hard-v2.0/question.jsonl")
    for name in ("o3-mini-2025-01-31", "gemini-2.0-flash-001"):
        answers = [arena_answer(f"u{n}", name, "old") for n in range(4)]
        jsonl(answers, f"data/arena-hard-v2.0/model_answer/{name}.jsonl")


def test_arena_hard_triples_a_strong_verdict_and_drops_a_prompt_with_a_game_unscored(
    checkout, reported, provider, jsonl
):
    replies = [("B>>A", "A>B"), ("A=B", "B>A"), ("B>>A", "no idea")]

    def answer(request):
        number = int(re.search(r"Q(\d)", request.prompt)[1])
        return f"[[{replies[number][shown(request)[0] != 'old']}]]"

    provider.answer = answer
    answers = jsonl([arena_answer(f"u{n}", "mine", "**new**" * (n + 1)) for n in range(4)])
    (row,) = reported("arena-hard", answers)
    assert (row["baseline"], row["n"], row["battles"]) == ("o3-mini-2025-01-31", 3, 6)
    assert (row["battle_win_rate"], row["battle_win_rate_bounds"]) == (0.75, [0.375, 0.875])
    assert row["benchmark_metric"] == "style_controlled_win_rate"
    assert "Tokens were estimated" in " ".join(row["warnings"])


def test_arena_hards_creative_writing_has_its_own_baseline_and_no_style_control(
    checkout, reported, provider
):
    provider.answer = lambda request: "[[A=B]]" if request.body["model"] == "judge" else "A poem."
    (row,) = reported("arena-hard", "--candidate", "openai/poet", "--subset", "creative_writing")
    assert (row["baseline"], row["candidate"]) == ("gemini-2.0-flash-001", "openai/poet")
    assert (row["benchmark_metric"], row["benchmark_score"]) == ("battle_win_rate", 0.5)


def test_arena_hards_files_from_2024_are_read_and_an_unknown_verdict_is_unscored(jsonl):
    rows = [
        {"question_id": f"q{n}", "model": "m", "judge": "j",
         "games": [{"judgment": "Hm.", "score": score} for score in games]}
        for n, games in enumerate([("A<<B", "A<B"), ("A>>A", "A>B")])
    ]  # fmt: skip
    (row,) = judgeline.report(jsonl(rows))
    assert (row["baseline"], row["benchmark_score"], row["unparsed"]) == ("gpt-4-0314", 0.75, 1)
    assert "There is no style control" in " ".join(row["warnings"])


def test_arena_hard_gives_the_official_scores_replayed_and_from_its_files(reported, provider, data):
    folder, replies = data / "arena-hard", {}
    answers = {
        (row["model"], row["uid"]): row["messages"][-1]["content"]["answer"]
        for row in read_rows(folder / "answers.jsonl.gz")
    }
    for row in read_rows(folder / "judgments.jsonl.gz"):
        texts = answers[row["baseline"], row["uid"]], answers[row["model"], row["uid"]]
        for order, game in zip((texts, texts[::-1]), row["games"], strict=True):
            replies[order] = game["judgment"]["answer"]
    provider.answer = lambda request: replies[shown(request)]
    wanted = json.loads((folder / "expected.json").read_bytes())
    live = reported("arena-hard", folder / "answers.jsonl.gz", data=data)
    for rows in live, judgeline.report(folder / "judgments.jsonl.gz"):
        assert {row["candidate"]: 100 * row["benchmark_score"] for row in rows} == pytest.approx(
            {model: figures["score"] for model, figures in wanted["models"].items()}, abs=1e-4
        )
        controlled = {row["candidate"]: 100 * row["style_controlled_win_rate"] for row in rows}
        assert controlled == pytest.approx(wanted["style_control"]["converged"]["scores"], abs=0.01)


def test_style_control_on_estimated_tokens_comes_close_to_the_official_counts(data):
    answers = {
        (row["model"], row["uid"]): row["messages"][-1]["content"]["answer"]
        for row in read_rows(data / "arena-hard/answers.jsonl.gz")
    }
    results = judgeline.load(data / "arena-hard/judgments.jsonl.gz")
    for one in results:
        one.source = None
        one.output_1, one.output_2 = answers[one.baseline, one.id], answers[one.candidate, one.id]
    found = [row["style_controlled_win_rate"] for row in judgeline.report(results)]
    assert found == pytest.approx([0.19954, 0.24445], abs=0.002)
