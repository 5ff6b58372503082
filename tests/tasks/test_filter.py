"""`judgeline filter` writes the rows that pass as they came in, and accounts for all others."""

import asyncio
import contextlib
import json
import os
import subprocess
import threading
from pathlib import Path

import pytest
from typer.testing import CliRunner

from fakes import Response, by_marks, completion, error, pair
from judgeline import UsageError, save
from judgeline.cli import app


def line(mark, **fields):
    return json.dumps({"input": "Task.", "output": f"<q={mark}>", **fields}).encode() + b"\n"


@pytest.fixture
def sift(provider, monkeypatch):
    """Run the command in this process, and return what it kept, with its status and its words."""
    # The real one takes over the process's signals and its garbage collector.
    monkeypatch.setattr("judgeline.commands.run_process", asyncio.run)

    def run(content, *flags, name="rows.jsonl", kept="kept"):
        Path(name).write_bytes(content)
        judge = ["-m", "openai/judge", "--base-url", provider.url, "--price", "1,1", "-o", kept]
        done = CliRunner().invoke(app, ["filter", name, *judge, *flags], catch_exceptions=False)
        return Path(kept).read_bytes(), done.exit_code, done.stderr

    return run


def test_lines_are_kept_byte_for_byte_and_in_order_behind_a_slow_call(sift, provider):
    odd = '{ "output":"<q=9> caf\\u00e9 é",  "input":"Task.", "x":1.50, "id":1 }\r\n'.encode()
    rows = [line(9, id=0), odd, *(line(n % 9 + 1, input=f"Task {n}.", id=1) for n in range(200))]
    rest_done = threading.Event()

    def answer(request):
        if request.number >= len(rows) - 1:
            rest_done.set()
        assert "café" not in request.prompt or rest_done.wait(30)
        return by_marks(request)

    provider.answer = answer
    content = b"\n".join(rows) + line(8).rstrip()
    kept, status, _ = sift(content, "--keep", "score>=7", "--concurrency", "8")
    passing = [row for row in rows if any(b"<q=%d>" % mark in row for mark in (7, 8, 9))]
    assert (kept, status) == (b"".join(passing) + line(8).rstrip(), 0)


def test_a_table_stays_the_table_that_it_was(sift):
    header, good = "\ufeffTitle;\r\ninput;output\r\n".encode(), b'=Task;"<q=9>\r\n""two"""\r\n'
    kept, _, _ = sift(header + b"Task;<q=2>\r\n" + good, "--keep", "score > 5", name="rows.csv")
    assert kept == header + good
    assert sift(header + good, "--keep", "score<5", name="rows.csv")[0] == header
    with pytest.raises(UsageError, match="written as CSV"):
        sift(header + good, "--keep", "score<5", name="rows.csv", kept="kept.jsonl")


def test_other_formats_give_jsonl(sift):
    rows = [json.loads(line(mark, nested={"a": [1]})) for mark in (2, 9)]
    kept, _, _ = sift(json.dumps(rows, indent=2).encode(), "--keep", "score>=7", name="rows.json")
    assert list(map(json.loads, kept.splitlines())) == rows[1:]


def test_every_row_has_one_fate_and_none_is_lost(sift, provider):
    provider.answer = lambda request: (
        error(400, "Too long.", "context_length_exceeded")
        if "<q=3>" in request.prompt
        else "Hmm."
        if "<q=4>" in request.prompt
        else by_marks(request)
    )
    unjudged = [b"{broken\n", line(3), line(4)]
    flags = ["--unjudged", "rest", "--dropped", "low", "--results", "results.jsonl"]
    kept, status, said = sift(b"".join([line(9), *unjudged, line(1)]), "--keep", "score!=1", *flags)
    assert (kept, Path("low").read_bytes(), status) == (line(9), line(1), 1)
    assert Path("rest").read_bytes() == b"".join(unjudged)
    assert len(Path("results.jsonl").read_bytes().splitlines()) == 5
    assert "Kept 1 of 5 rows, and dropped 1.\n3 could not be judged" in said
    assert "rows.jsonl:2: This is not JSON" in said


def test_a_run_that_judges_nothing_leaves_an_earlier_file_alone(sift):
    Path("kept").write_bytes(b"earlier\n")
    assert sift(line(9), "--keep", "score>5", "--field", "output=typo")[:2] == (b"earlier\n", 1)
    kept, status, said = sift(line(3), "--keep", "score>70")
    assert (kept, status, "scores ran from 3 to 3" in said) == (b"", 0, True)


@pytest.mark.parametrize(
    ("keep", "ids"),
    [
        ("winner=2", [1]),
        ("winner == label", [0]),
        ("winner!=tie and meta.topic=b,c", [1]),
        ("consistent=false", [2]),
    ],
)
def test_conditions_on_pairs(sift, keep, ids):
    marks = [(7, 3, "a"), (3, 7, "b"), (5, 5, "c")]
    rows = [pair(n, one, two, label=1, topic=topic) for n, (one, two, topic) in enumerate(marks)]
    kept, _, _ = sift("\n".join(map(json.dumps, rows)).encode(), "--keep", keep)
    assert [json.loads(row)["id"] for row in kept.splitlines()] == ids


@pytest.mark.parametrize(
    ("flags", "keep"),
    [
        (["--scale", "yes/no/not_sure"], "choice=Yes,not sure"),
        (["--scale", "pass/fail"], "score=pass"),
        (["--field", "criteria=rubric"], "scores.Is short and x>1.=1"),
        (["--field", "criteria=rubric"], "scores.1>=1"),
        (["--preset", "agent"], "tool_use=yes"),
    ],
)
def test_conditions_on_categories_criteria_and_questions(sift, provider, flags, keep):
    provider.answer = lambda request: "yes" if "<q=9>" in request.prompt else "no"
    good, bad = (line(mark, rubric=["Is short and x>1."]) for mark in (9, 2))
    assert sift(bad + good, "--keep", keep, *flags)[:2] == (good, 0)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ([], "--keep 'score>=7'"),
        (["--keep", "score"], "in quotes"),
        (["--keep", "score>7 or score<2"], "a name, a sign and a value"),
        (["--keep", "scroe>=7"], "It gets: score"),
        (["--keep", "winner=1"], "gets no winner"),
        (["--keep", "score>=high"], "takes a number"),
        (["--keep", "choice=corect", "--scale", "correct/wrong"], "correct or wrong"),
        (["--keep", "score>1", "-m", "openai/other"], "jury"),
        (["--keep", "score>1", "--shuffle"], "in order"),
        (["--keep", "score>1", "--dropped", "rows.jsonl"], "overwrite the input"),
    ],
)
def test_what_cannot_work_is_refused_before_any_call(sift, provider, flags, words):
    with pytest.raises(UsageError, match=words):
        sift(line(9), *flags)
    assert provider.requests == []


def test_it_stands_in_a_pipe(cli, provider):
    judge = ["-m", "openai/judge", "--base-url", provider.url]
    done = cli("filter", "-", "--keep", "score>=7", *judge, stdin=(line(2) + line(7)).decode())
    assert done.stdout == line(7).decode()


@pytest.mark.parametrize("command", [["prompts", "cases.jsonl"], ["review"], ["export"]])
def test_escape_sequences_reach_a_terminal_as_text(cli, judge, jsonl, command):
    case = pair(0, input="\x1b]0;title\x07 \x9b2J")
    jsonl([case]), save(judge([case]), "results.jsonl")
    reader, terminal = os.openpty()
    arguments = [cli.command, *command, *["results.jsonl"] * (len(command) == 1)]
    subprocess.run(arguments, stdout=terminal, stderr=subprocess.DEVNULL, check=True)
    os.close(terminal)
    shown = b""
    with open(reader, "rb", buffering=0) as screen, contextlib.suppress(OSError):
        while chunk := screen.read(4096):
            shown += chunk
    assert "\\u001b]0;title\\u0007 \\u009b2J" in shown.decode()


def jury_of(provider, *answers):
    """Flags for a jury whose members give these answers to every row."""
    provider.answer = lambda request: answers[int(request.model[-1])]
    return "-m", f"jury({','.join(f'openai/j{at}' for at in range(len(answers)))})"


@pytest.mark.parametrize(
    ("scale", "answers", "keep", "fate"),
    [
        ("pass/fail", "PASS PASS FAIL", "score=pass", "kept"),
        ("pass/fail", "PASS PASS FAIL", "score=1", "kept"),
        ("pass/fail", "PASS PASS FAIL", "score=label", "kept"),
        ("pass/fail", "PASS PASS FAIL", "score>=pass", "kept"),
        ("pass/fail", "PASS PASS FAIL", "score!=pass", "dropped"),
        ("pass/fail", "PASS PASS FAIL", "score>=1", "dropped"),
        ("pass/fail", "PASS FAIL FAIL", "score=fail", "kept"),
        ("pass/fail", "PASS FAIL FAIL", "score!=fail", "dropped"),
        ("pass/fail", "PASS FAIL", "score=pass", "unjudged"),
        ("pass/fail", "PASS FAIL", "score!=pass", "unjudged"),
        ("pass/fail", "PASS FAIL", "score=0.5", "kept"),
        ("1-5", "5 5 4", "score=5", "kept"),
        ("1-5", "5 4", "score=4,5", "kept"),
        ("1-5", "1 1 2", "score=label", "kept"),
        ("0-1", "0.9 0.8", "score=1", "dropped"),
        ("0-1", "0.1 0.2", "score<=0.15", "kept"),
    ],
)
def test_a_named_answer_is_the_verdict_of_a_jury(provider, cli, scale, answers, keep, fate):
    Path("rows.jsonl").write_bytes(row := line(1, label=1))
    files = ["-o", "kept", "--dropped", "dropped", "--unjudged", "unjudged"]
    judge = [*jury_of(provider, *answers.split()), "--base-url", provider.url, "--scale", scale]
    cli("filter", "rows.jsonl", *judge, *files, "--keep", keep)
    assert Path(fate).read_bytes() == row


@pytest.mark.parametrize("keep", ["score=pass", "safe=pass", "safe!=fail", "score!=fail"])
def test_a_question_passes_by_its_verdict_and_so_do_all_together(provider, cli, keep):
    questions = '[criteria.safe]\nquestion = "Safe?"\n[criteria.true]\nquestion = "True?"'
    Path("questions.toml").write_text(f'scale = "pass/fail"\n{questions}')
    Path("rows.jsonl").write_bytes(line(1))
    judge = [*jury_of(provider, "PASS", "PASS", "FAIL"), "--base-url", provider.url]
    done = cli("filter", "rows.jsonl", *judge, "--questionnaire", "questions.toml", "--keep", keep)
    assert len(done.rows) == 1


def test_a_pass_that_is_weighted_by_its_probability_is_kept(sift, provider):
    def answer(request):
        top = [{"token": "PASS", "logprob": -0.0006}, {"token": "FAIL", "logprob": -7.4}]
        body = completion(request, "PASS")
        body["choices"][0]["logprobs"] = {"content": [top[0] | {"top_logprobs": top}]}
        return Response(200, body)

    provider.answer = answer
    flags = "--scale", "pass/fail", "--logprobs", "--keep"
    assert sift(line(1), *flags, "score=pass")[0] == line(1)
    assert sift(line(1), *flags, "score>=1")[0] == b""


def test_a_label_between_two_scores_is_matched_as_reports_match_it(sift):
    near, far = line(4, label=4.3), line(5, label=4.3)
    assert sift(near + far, "--scale", "1-5", "--keep", "score=label")[0] == near


def test_a_rows_own_long_numbers_are_compared_exactly(sift):
    early, late = line(5, at=1800000000000), line(5, at=1800000000001)
    assert sift(early + late, "--keep", "meta.at=1800000000001")[0] == late
