"""A provider that answers as another model behind the same name."""

import re
import shlex

import pytest

import judgeline
from fakes import Response, completion

CASES = [{"id": id, "input": f"Task {id}.", "output": f"Answer {id}."} for id in range(10)]
SCORES = {"old": "4", "new": "8", None: "6"}


def serve(provider, version_of):
    """Each version of a model gives its own score. With no version, the reply names no model."""

    def answer(request):
        version = version_of(int(re.search(r"Task (\d+)", request.prompt)[1]), request.model)
        body = completion(request, SCORES[version])
        name = "modelVersion" if request.protocol == "gemini" else "model"
        served = version and f"{request.model}-{version}"
        return Response(200, body | {name: served, "system_fingerprint": f"fp{request.number}"})

    provider.answer = answer


def changing_at(first_new):
    return lambda id, model: "old" if id < first_new else "new"


@pytest.mark.parametrize("options", [{}, {"samples": 3}, {"strategy": "cot"}])
def test_a_row_names_a_change_and_has_the_figure_of_each_model(provider, judge, options):
    serve(provider, changing_at(4))
    (row,) = judgeline.report(judge(CASES, scale="1-10", **options))
    assert row["served_by"] == {"openai/judge": {"judge-new": 6, "judge-old": 4}}
    assert row["judge_changed"] is True
    figures = {name: (own["n"], own["mean_score"]) for name, own in row["versions"].items()}
    assert figures == {"judge-new": (6, 8), "judge-old": (4, 4)}


def test_results_are_grouped_by_the_model_that_served_them(provider, judge):
    serve(provider, changing_at(4))
    rows = judgeline.report(judge(CASES, scale="1-10"), by="served_by")
    figures = {row["group"]["served_by"]: row["mean_score"] for row in rows}
    assert figures == {"judge-new": 8, "judge-old": 4}
    assert not any("judge_changed" in row for row in rows)


def test_a_jury_and_replies_that_name_no_model_are_no_change(provider, judge, caplog):
    serve(provider, lambda id, model: None if id < 3 else "old" if model == "a" else "new")
    (row,) = judgeline.report(judge(CASES, scale="1-10", model="jury(openai/a,openai/b)"))
    assert row["served_by"] == {"openai/a": {"a-old": 7}, "openai/b": {"b-new": 7}}
    assert "judge_changed" not in row
    assert not caplog.messages


def test_a_change_in_one_juror_is_a_change(provider, judge):
    serve(provider, lambda id, model: "new" if model == "b" and id > 6 else "old")
    (row,) = judgeline.report(judge(CASES, scale="1-10", model="jury(openai/a,openai/b)"))
    assert {name: own["n"] for name, own in row["versions"].items()} == {"b-new": 3, "b-old": 7}


@pytest.mark.parametrize(
    "model", ["openai/judge", "openai/gpt-5-pro", "anthropic/judge", "gemini/judge", "ollama/judge"]
)
def test_a_run_says_once_that_the_model_behind_its_name_changed(provider, judge, caplog, model):
    serve(provider, changing_at(4))
    name = model.partition("/")[2]
    judge(CASES, scale="1-10", model=model, concurrency=1)
    (notice,) = caplog.messages
    assert f"The model behind {model} has changed from {name}-old to {name}-new" in notice


def test_a_session_notices_a_change_between_its_jobs(provider, caplog):
    serve(provider, changing_at(4))
    with judgeline.Session(model="openai/judge", base_url=provider.url, scale="1-10") as session:
        session.run(CASES[:4])
        assert not caplog.messages
        session.run(CASES[4:])
    assert "from judge-old to judge-new" in caplog.text


@pytest.mark.parametrize("command", [["run"], ["filter", "--keep", "score>=5"]])
@pytest.mark.parametrize("cached", [CASES[:4], CASES[6:]])
def test_a_resumed_run_gives_a_way_out_that_pays_only_for_the_old_replies(
    provider, cli, jsonl, command, cached
):
    options = ["-m", "openai/judge", "--base-url", provider.url, "--scale", "1-10", "--quiet"]
    serve(provider, changing_at(10))
    cli("run", jsonl(cached), *options)
    serve(provider, changing_at(0))

    resumed = cli(*command, jsonl(CASES), *options)

    assert "from judge-old to judge-new" in resumed.stderr
    advice = re.search(r"`judgeline (.*?)`", resumed.stderr)[1]
    assert cli(*shlex.split(advice)).rows == [{"deleted": 4}]
    again = cli("run", jsonl(CASES), *options)
    assert "has changed" not in again.stderr
    assert ([row["score"] for row in again.rows], len(provider.requests)) == ([8] * 10, 14)


@pytest.mark.parametrize(("again", "status"), [(10, 0), (4, 0), (3, 1)])
def test_the_judge_has_changed_only_if_two_models_gave_the_verdicts_that_stand(
    provider, judge, cli, again, status
):
    serve(provider, changing_at(4))
    mixed = judge(CASES, scale="1-10", cache="before")
    serve(provider, changing_at(0))
    judgeline.save([*mixed, *judge(CASES[:again], scale="1-10", cache="after")], "both.jsonl")

    done = cli("report", "both.jsonl", "--json", "--require", "mean_score>5")

    (row,) = done.rows
    assert (done.returncode, row["n"]) == (status, 10)
    assert row["calls"] >= 10 + min(again, 4)  # The replaced verdicts were paid for too.
    served = {"judge-new": 9, "judge-old": 1} if status else {"judge-new": 10}
    assert (row["served_by"], "judge_changed" in row) == ({"openai/judge": served}, bool(status))
    assert f"judged {min(again, 4)} cases that judge-old had" in " ".join(done.stderr.split())
