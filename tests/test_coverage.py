"""A result knows its place in its run and counts once, and what a run lacks is missed."""

import json
import random
import subprocess
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

import judgeline
from fakes import HANG, by_marks, error, pair
from judgeline.analysis.report import repeats
from judgeline.records import Label

PAIRS = [pair(id, 3 + id % 3 * 2, 4, label=1 + id % 2) for id in range(100)]


@pytest.fixture
def run(cli, provider, jsonl):
    """The results that the command writes for some cases, as dicts in the order of the cases."""

    def results(cases, *options, piped=False):
        source = jsonl(cases)
        options = ("-m", "openai/judge", "--base-url", provider.url, "--ordered", *options)
        if piped:
            return cli("run", "-", *options, stdin=source.read_text()).rows
        return cli("run", source, *options).rows

    return results


def only(results):
    (row,) = judgeline.report(results)
    return row


def older(rows):
    """As a release wrote them that had no index."""
    return [{name: row[name] for name in row.keys() - {"index", "question"}} for row in rows]


def approximately(value):
    if isinstance(value, dict):
        return {name: approximately(own) for name, own in value.items()}
    if isinstance(value, list):
        return list(map(approximately, value))
    return pytest.approx(value) if isinstance(value, float) else value


@pytest.mark.parametrize("written", [list, older])
def test_a_run_and_its_resumption_in_one_file_cover_what_the_second_reached(
    run, cli, jsonl, written
):
    first, second = run(PAIRS)[:40], run(PAIRS)[:60]
    path = jsonl(written(first + second), "results.jsonl")

    for done in (
        cli("report", path, "--json", "--min-coverage", 0.95),
        cli("report", "-", "--json", "--min-coverage", 0.95, stdin=path.read_text()),
    ):
        (row,) = done.rows
        assert (row["n"], row["missing"], row["coverage"], row["calls"]) == (60, 40, 0.6, 80)
        assert (done.returncode, done.stderr.count("40 results repeat")) == (1, 1)


def test_figures_do_not_depend_on_how_results_are_repeated_split_or_ordered(run):
    samples = [PAIRS[0]] * 10
    results = judgeline.load(_saved(run(samples + PAIRS[1:20], "-m", "openai/other")[:50]))
    clean = judgeline.report(results)
    assert [(row["n"], row["missing"]) for row in clean] == [(25, 4)] * 2

    @settings(suppress_health_check=[HealthCheck.too_slow], max_examples=25)
    @given(st.lists(st.sampled_from(results), max_size=60), st.integers(0, 99), st.integers(1, 3))
    def holds(again, seed, count):
        mixed = results + again
        random.Random(seed).shuffle(mixed)
        files = [mixed[start::count] for start in range(count)]
        assert repeats.with_readings(judgeline.report, print, files) == approximately(clean)

    holds()


def _saved(rows):
    Path("saved.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return "saved.jsonl"


@pytest.mark.parametrize(
    "command",
    [
        ["report", "--json", "--leaderboard"],
        ["compare", "clean.jsonl", "--json"],
        ["export", "--format", "csv"],
        ["export", "--format", "dpo"],
        ["export", "--format", "dpo", "-o", "out.jsonl"],
        ["review", "--sample", "200"],
        ["calibrate", "--target", "0.5"],
    ],
)
def test_every_reader_takes_a_file_appended_to_itself_as_the_file(run, cli, jsonl, command):
    rows = run([row | {"label": 2 - (row["id"] % 3 > 0)} for row in PAIRS])
    rows = [row | {"baseline": "old", "candidate": "new"} for row in rows]

    def output(path, **options):
        Path("out.jsonl").unlink(missing_ok=True)
        done = cli(*command, path, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout or Path("out.jsonl").read_text()

    clean, twice = output(jsonl(rows, "clean.jsonl")), jsonl(rows + rows, "twice.jsonl")
    assert output(twice) == output("-", stdin=twice.read_text()) == clean


def test_the_page_of_a_file_appended_to_itself_has_each_case_once(run, cli, jsonl):
    rows = run(PAIRS[:12])
    for name, written in (("clean", rows), ("twice", rows + rows)):
        cli("report", jsonl(written, "results.jsonl"), "--html", f"{name}.html")
    assert Path("twice.html").read_text() == Path("clean.html").read_text()


def test_results_that_repeat_no_case_are_read_once_and_never_spooled(run, monkeypatch):
    rows = run([PAIRS[0]] * 10 + PAIRS[1:5], "-m", "openai/other")
    monkeypatch.delattr(repeats, "merged")
    assert [row["n"] for row in judgeline.report(rows)] == [14, 14]


@pytest.mark.parametrize("written", [list, older])
def test_ten_equal_samples_stay_ten_also_in_a_file_appended_to_itself(run, written):
    rows = written(run([PAIRS[0]] * 10 + PAIRS[1:3]))
    for results in (rows, rows + rows, iter(rows + rows)):
        row = only(results)
        assert (row["n"], row["coverage"], row["calls"]) == (12, 1, 6)


def test_older_samples_that_share_ids_stay_where_a_few_are_equal(run):
    samples = [pair(id, quality) for id in range(3) for quality in (1, 2, 5, 6)]
    row = only(older(run([*samples, samples[0]])))
    assert (row["n"], row["coverage"]) == (13, 1)


def test_a_scored_result_beats_a_failed_one_and_keeps_the_labels_of_both(judge, provider):
    provider.answer = lambda request: error(400) if "Task 1." in request.prompt else "Output (a)"
    failed = [replace(one, labels=(Label(1, "ann"),)) for one in judge(PAIRS[:4])]
    provider.answer = by_marks
    scored = [replace(one, labels=(Label(1, "bo"),)) for one in judge(PAIRS[:4])]

    for results in (failed + scored, scored + failed):
        row = only(results)
        assert (row["n"], row["ok"], row["calls"], row["rater_unanimous"]) == (4, 4, 8, 1)


def test_a_case_whose_candidate_failed_at_first_or_whose_texts_were_left_out_counts_once(
    judge, provider
):
    prompts = [{"input": f"Task {id}."} for id in range(4)]
    options = {"candidate": "openai/writer", "scale": "1-10"}
    provider.answer = lambda request: error(400) if "Task 1." in request.prompt else "7"
    first = judge(prompts, **options)
    provider.answer = lambda request: "7"

    row = only(first + judge(prompts, no_texts=True, **options) + judge(prompts, **options))

    assert (row["n"], row["ok"]) == (4, 4)


def test_two_pipes_that_get_one_name_keep_their_own_cases(run, cli, jsonl):
    one, other = run(PAIRS[:5], piped=True), run([PAIRS[0], *PAIRS[5:9]], piped=True)
    edited = run([PAIRS[0], PAIRS[9], *PAIRS[1:5]], piped=True)
    assert len({row["run"] for row in one + other + edited}) == 1

    assert (only(one + other)["n"], only(one + other)["coverage"]) == (9, 1)
    (row,) = cli("report", jsonl(one, "a.jsonl"), jsonl(edited, "b.jsonl"), "--json").rows
    assert (row["n"], row["coverage"]) == (6, 1)


def test_a_trial_with_a_limit_is_whole_and_hides_nothing_of_the_full_run(run):
    trial, full = run(PAIRS, "--limit", 10), run(PAIRS)

    assert only(trial)["coverage"] == only(trial + full)["coverage"] == 1
    for results in (trial + full[:60], full[:60] + trial, trial[:5] + full[:60]):
        assert (only(results)["n"], only(results)["coverage"]) == (60, 0.6)


def test_a_missing_shard_is_named_and_fails_the_gate(run, cli, jsonl):
    shards = [run(PAIRS, "--shard", f"{number}/3") for number in (1, 2, 0)]
    paths = [jsonl(rows, f"{number}.jsonl") for number, rows in enumerate(shards)]

    for count, missing in ((1, ["2/3", "3/3"]), (2, ["3/3"])):
        done = cli("report", *paths[:count], "--json", "--min-coverage", 0.95)
        (row,) = done.rows
        assert (row["coverage"], row["missing_shards"]) == (row["n"] / 100, missing)
        assert done.returncode == 1
        assert ", ".join(missing) in done.stderr
    done = cli("report", *paths, "--json", "--min-coverage", 1)
    assert (done.returncode, done.rows[0]["n"], done.rows[0]["coverage"]) == (0, 100, 1)
    whole = run(PAIRS)
    assert only(whole[:40] + shards[0] + shards[1] + shards[2])["coverage"] == 1
    assert only(shards[0] + whole)["coverage"] == 1


def test_a_shard_that_got_no_case_is_not_missed(judge):
    results = [one for n in range(5) for one in judge(PAIRS[:2], shard=f"{n}/5")]
    assert (only(results)["coverage"], only(results[:1])["coverage"]) == (1, 0.5)


def test_shards_of_a_pipe_are_taken_to_be_of_one_size(run):
    shards = [run(PAIRS, "--shard", f"{number}/2", piped=True) for number in (1, 2)]

    assert (only(shards[0])["coverage"], only(shards[0])["missing_shards"]) == (0.5, ["2/2"])
    assert only(shards[0] + shards[1])["coverage"] == 1


def test_a_shard_of_a_generator_misses_the_others(judge):
    assert only(judge(iter(PAIRS[:20]), shard="1/2"))["missing_shards"] == ["2/2"]


def test_a_judge_with_no_result_at_all_fails_the_gate(run, cli, jsonl):
    rows = [row for row in run(PAIRS[:5], "-m", "openai/other") if row["judge"] == "openai/other"]

    done = cli("report", jsonl(rows, "results.jsonl"), "--json", "--min-coverage", 0.9)

    assert (done.returncode, done.rows[0]["coverage"]) == (1, 1)
    assert "no result from 1 of the run's 2 judges" in done.stderr
    made_up = jsonl(rows + run(PAIRS[:5]), "results.jsonl")
    assert cli("report", made_up, "--min-coverage", 1).returncode == 0


def test_a_run_that_was_killed_before_its_pipe_ended_fails_the_gate(cli, provider, jsonl):
    provider.answer = lambda request: HANG if "Task 30." in request.prompt else by_marks(request)
    options = ["-m", "openai/judge", "--base-url", provider.url, "--quiet", "--ordered"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([cli.command, "run", "-", *options], **pipes) as process:
        process.stdin.write(jsonl(PAIRS[:31]).read_bytes())
        process.stdin.flush()
        lines = b"".join(process.stdout.readline() for _ in range(30))
        process.kill()

    done = cli("report", "-", "--json", "--min-coverage", 0.5, stdin=lines.decode())

    assert (done.returncode, done.rows[0]["missing"]) == (1, 1)
    assert "30 of at least 31 cases" in done.stderr


def test_a_stream_that_a_program_left_early_says_what_it_lacks(provider):
    session = judgeline.Session(model="openai/judge", base_url=provider.url)
    with session, session.stream(PAIRS[:20]) as job:
        results = [next(job) for _ in range(5)]
    assert only(results)["coverage"] == 0.25


@pytest.mark.parametrize("kept", [1, 7, 200])
def test_a_resumption_appended_to_a_line_that_was_cut_off_is_read(run, cli, kept):
    lines = [json.dumps(row, separators=(",", ":")) + "\n" for row in run(PAIRS[:6])]

    done = cli("report", "-", "--json", stdin="".join([*lines[:2], lines[2][:kept], *lines]))

    assert (done.rows[0]["n"], done.stderr.count("cut off")) == (6, 1)


@pytest.mark.parametrize("count", [2, 3])
def test_whole_results_that_share_a_line_are_refused_and_not_taken_for_a_cut(run, cli, count):
    lines = [json.dumps(row, separators=(",", ":")) for row in run(PAIRS[:count])]
    assert cli("report", "-", stdin="".join(lines) + "\n").returncode == 2


def test_a_ranking_that_chose_other_pairs_the_second_time_counts_each_once(judge):
    cases = PAIRS[:6]
    first = [replace(one, sequential=True, baseline="old", candidate="new") for one in judge(cases)]
    second = [replace(one, index=5 - one.index) for one in first]
    assert only(first + second)["n"] == 6


def test_equal_completions_in_a_training_log_each_count(provider):
    options = {"model": "openai/judge", "base_url": provider.url, "scale": "1-10"}
    with judgeline.reward(log="log.jsonl", **options) as reward:
        for _ in range(3):
            reward(prompts=["Task."], completions=["<q=7>"], step=1)
    assert only("log.jsonl")["n"] == 3


def test_users_own_columns_with_the_names_of_new_fields_are_passed_over(run):
    own = {"shard": 3, "judges": ["ann"], "cases_read": "all", "judged_with": "gpt"}
    assert only(_saved(row | own for row in older(run(PAIRS[:4]))))["coverage"] == 1
