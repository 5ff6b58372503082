"""Labels that count from 0 or from the best are never taken for the usual ones."""

import json
from pathlib import Path

import pytest

from judgeline.records import UsageError


@pytest.mark.parametrize("options", [(), ("--shard", "1/2"), ("--shard", "2/2")])
def test_a_pipe_whose_zero_comes_late_gives_no_accuracy(cli, provider, options):
    pairs = [
        {"input": f"{number} {'x' * 4000}", "output_1": "a", "output_2": "b", "label": label}
        for number, label in enumerate([1, 2] * 15 + [0, 1])
    ]
    piped = "".join(json.dumps(row) + "\n" for row in pairs)
    judge = ("-m", "openai/judge", "--base-url", provider.url)
    done = cli("run", "-", *judge, *options, stdin=piped)
    assert (done.returncode, "--map-labels" in done.stderr) == (2, True)
    Path("results.jsonl").write_text(done.stdout)

    report = cli("report", "-", "--json", stdin=done.stdout)
    assert "labels of its input are left out" in report.stderr
    assert report.rows[0].get("accuracy") is None
    assert cli("report", "results.jsonl", "--require", "accuracy>=0").returncode != 0
    assert {row["label"] for row in cli("run", "results.jsonl", *judge).rows} == {None}

    mapped = cli("run", "-", *judge, *options, "--map-labels", "0=1,1=2,2=tie", stdin=piped)
    both = cli("report", "-", "--json", stdin=done.stdout + mapped.stdout)
    assert both.rows[0]["accuracy"] is not None


def group(*labels, name="label"):
    return [{"input": "i", "output": f"o{at}", name: label} for at, label in enumerate(labels)]


@pytest.mark.parametrize("labels", [(2, 1), (2, 1, 3), (1, 0, 2), (2, 1, 2, 4), (2.5, 1, 2.5)])
def test_labels_that_could_be_ranks_need_their_best_end(read, labels):
    with pytest.raises(UsageError, match="--best-label lowest for ranks"):
        read(group(*labels), group=True)
    assert read(group(*labels), group=True, best_label="lowest")[0].label == 2


def test_so_does_a_field_that_is_called_a_rank(read):
    rows = group(7, 3, name="human_rank")
    with pytest.raises(UsageError, match="--best-label"):
        read(rows, "label=human_rank", group=True)
    assert read(rows, "label=human_rank", group=True, best_label="highest")[0].label == 1


@pytest.mark.parametrize("labels", [(2, 5, 1), ("fail", "pass"), (0.1, 0.9)])
def test_of_ratings_the_highest_is_best(read, labels):
    assert read(group(*labels), group=True)[0].label == 2
    assert "highest label" in read.notices[-1]
