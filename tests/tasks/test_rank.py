"""`judgeline rank`, on models whose outputs carry their quality."""

import asyncio
import json
import random
import re
from collections import Counter
from pathlib import Path

import pytest

import judgeline
from judgeline import Reply, RunStopped, UsageError

QUALITIES = {"weak": 0, "fair": 30, "good": 60, "best": 90}


class Marks:
    """Prefers the higher mark, after a delay that differs from run to run."""

    def __init__(self, answer=None):
        self.asked, self.answer = Counter(), answer

    async def complete(self, call):
        prompt = call.messages[-1].content
        self.asked[prompt] += 1
        await asyncio.sleep(random.random() / 200)
        first, second = map(int, re.findall(r"<q=(\d+)>", call.messages[1].content))
        text = self.answer or f"Output ({'ab'[first < second]})"
        return Reply(text, input_tokens=1000, output_tokens=1)


def write(qualities, prompts=150):
    for name, quality in qualities.items():
        draw = random.Random(name)
        rows = (
            {"id": n, "input": f"Task {n}.", "output": f"<q={quality + draw.randrange(99)}> {name}"}
            for n in range(prompts)
        )
        Path(f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return [f"{name}.jsonl" for name in qualities]


def rank(files, judge=None, **options):
    return judgeline.rank(files, model="own/x", providers={"own": judge or Marks()}, **options)


def matches(results):
    return [(one.baseline, one.candidate, one.id, one.winner) for one in results]


def leaderboard(cli, results):
    judgeline.save(results, "results.jsonl")
    return cli("report", "results.jsonl", "--leaderboard", "--json").rows


def test_the_order_is_settled_on_a_part_of_the_pairs(cli):
    results = rank(write(QUALITIES, 400))
    board = [(row["model"], row["rank_ci"]) for row in leaderboard(cli, results)]
    assert board == [(name, [n, n]) for n, name in enumerate(reversed(QUALITIES), 1)]
    assert len(results) < 6 * 400 / 3


def test_later_rounds_go_out_while_the_first_is_unanswered():
    class Stalling(Marks):
        enough = asyncio.Event()

        async def complete(self, call):
            second = len(self.asked) == 1
            reply = await super().complete(call)
            if len(self.asked) > 150:
                self.enough.set()
            if second:
                await asyncio.wait_for(self.enough.wait(), 20)
            return reply

    assert {one.status for one in rank(write(QUALITIES), Stalling(), retries=0)} == {"ok"}


def test_the_top_alone_takes_fewer_calls():
    files = write(QUALITIES | {"also weak": 2})
    assert len(rank(files, top=1)) < len(rank(files)) * 0.7


def test_a_ranking_that_a_budget_stopped_resumes_on_the_same_path():
    files, judge = write(QUALITIES), Marks()
    whole = rank(files, cache="other")
    with pytest.raises(RunStopped) as stop:
        rank(files, judge, price="1,1", max_cost=0.2)
    assert 0 < len(stop.value.results) < len(whole)
    assert matches(rank(files, judge, concurrency=7)) == matches(whole)
    assert set(judge.asked.values()) == {1}
    assert matches(rank(files, cache="other", seed=1)) != matches(whole)


def test_a_new_model_is_placed_without_judging_the_others_again(cli):
    files, judge = write(QUALITIES), Marks()
    rank(files)
    results = rank(sorted(files + write({"new": 75})), judge)
    assert all("> new" in prompt for prompt in judge.asked)
    assert [row["model"] for row in leaderboard(cli, results)][:3] == ["best", "new", "good"]
    assert sum(one.usage.calls for one in rank(files + write({"new": 75}))) == 0


def test_a_judge_that_picks_the_first_output_tells_no_models_apart(caplog):
    results = rank(write(QUALITIES), Marks("Output (a)"))
    assert {one.winner for one in results} == {"tie"}
    assert caplog.text.count("cannot be told apart") == 4


def test_a_judge_that_gives_no_verdict_is_not_asked_about_every_pair(caplog):
    results = rank(write(QUALITIES), Marks("Hm."), no_follow_up=True)
    assert len(results) < 200
    assert "no ranking" in caplog.text


def test_the_command_writes_pair_results_and_names_the_winner(cli, provider):
    files = write({"low": 0, "high": 200}, 40)
    with open(files[0], "a") as file:
        file.write('{"id": 99, "input": "Task."}\n')
    done = cli("rank", *files, "--top", 1, "-m", "openai/judge", "--base-url", provider.url)
    assert Counter(row["winner"] for row in done.rows) == {2: 40, None: 1}
    assert (done.returncode, done.stderr.splitlines()[-1]) == (1, "  1. high")


@pytest.mark.parametrize(
    ("options", "advice"),
    [({"batch": True}, "--all-pairs"), ({"shard": "1/2"}, "--shard"), ({"top": 0}, "--top"),
     ({"strategy": ["plain", "cot"]}, "one judge")],
)  # fmt: skip
def test_what_cannot_adapt_is_refused(options, advice):
    with pytest.raises(UsageError, match=advice):
        rank(write(QUALITIES, 3), **options)


def test_the_file_s_rule_for_stopping_a_run_does_not_stop_a_ranking(cli, provider):
    Path("judgeline.toml").write_text("[run]\nstop_when_decided = true")
    done = cli("rank", *write(QUALITIES, 2), "-m", "openai/judge", "--base-url", provider.url)
    assert (done.returncode, len(done.rows)) == (0, 12), done.stderr


def test_the_files_in_another_order_cost_no_call_and_swap_sides():
    files, again = write(QUALITIES, 40), Marks()
    first = matches(rank(files))
    turned = [(two, one, id, {1: 2, 2: 1}.get(won, won)) for one, two, id, won in first]
    assert Counter(matches(rank(files[::-1], again))) == Counter(turned)
    assert not again.asked


def test_a_model_with_no_scored_comparison_gets_no_place(caplog):
    files = write({"weak": 0, "best": 90, "odd": 0}, 20)
    Path("odd.jsonl").write_text(Path("odd.jsonl").read_text().replace("<q=", "<"))
    rank(files, retries=0)
    assert "2. weak" in caplog.text
    assert "for lack of a scored comparison: odd." in caplog.text


def test_groups_of_models_that_share_no_prompt_are_refused():
    files = write(QUALITIES, 5)
    for file in map(Path, files[:2]):
        file.write_text(file.read_text().replace("Task", "Job"))
    with pytest.raises(UsageError, match="share no prompt with the others"):
        rank(files, join="instruction")


def test_a_dry_run_counts_every_pair_on_the_prompts_within_the_limit(cli):
    done = cli("rank", *write(QUALITIES, 5), "-m", "openai/judge", "--limit", 2, "--dry-run")
    assert done.rows[0]["cases"] == 2 * 6


def test_each_pair_has_its_own_index_and_the_same_one_in_a_rerun():
    files = write(QUALITIES)
    first, again = rank(files), rank(files)
    assert [one.index for one in first] == [one.index for one in again] == list(range(len(first)))
    assert matches(first) == matches(again)


class Habit:
    """Picks by `chance_of_first`, which is given the lengths of the two outputs as shown."""

    def __init__(self, chance_of_first):
        self.chance_of_first = chance_of_first

    async def complete(self, call):
        prompt = call.messages[1].content
        lengths = map(len, re.findall(r"x{20,}", prompt))
        first = random.Random(prompt).random() < self.chance_of_first(*lengths)
        return Reply(f"Output ({'a' if first else 'b'})")


def write_lengths(usual, prompts=400):
    for name, length in usual.items():
        draw = random.Random(name)
        outputs = (
            name + " " + "x" * round(length * draw.uniform(0.4, 1.6)) for _ in range(prompts)
        )
        rows = ({"id": n, "input": f"Task {n}.", "output": text} for n, text in enumerate(outputs))
        Path(f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return [f"{name}.jsonl" for name in usual]


def test_with_one_order_the_sides_are_drawn_at_random(cli):
    files = write_lengths({"a": 300, "b": 300, "c": 300})

    results = rank(files, Habit(lambda first, second: 0.7), orders="first")

    assert Counter(one.baseline < one.candidate for one in results)[True] < 0.6 * len(results)
    assert [row["rank_ci"] for row in leaderboard(cli, results)] == [[1, 3]] * 3


def test_a_model_is_not_ranked_first_for_writing_more(cli):
    files = write_lengths({"brief": 300, "plain": 300, "wordy": 420})

    results = rank(files, Habit(lambda first, second: first**3 / (first**3 + second**3)), top=1)

    top = leaderboard(cli, results)[0]
    assert (top["model"], top["conclusion"]["overturned_by"]) == ("wordy", "length")


def test_python_takes_the_risk_of_a_ranking():
    with pytest.raises(judgeline.UsageError, match=r"risk.*at most 0\.5"):
        rank(["a.jsonl", "b.jsonl"], risk=0.9)
