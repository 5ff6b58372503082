"""Real models. The tests that need one run only when a variable names it."""

import asyncio
import importlib.util
import json
import math
import os
import sys

import pytest

from fakes import pair
from judgeline.providers import Transport, connect, describe
from judgeline.records import Call, CaseFailed, Message, Params, RunStopped

LOCAL, SERVER = os.environ.get("JUDGELINE_TEST_LOCAL"), os.environ.get("JUDGELINE_TEST_SERVER")
needs_local = pytest.mark.skipif(not LOCAL, reason="set JUDGELINE_TEST_LOCAL to a hub id or folder")
needs_server = pytest.mark.skipif(not SERVER, reason="set JUDGELINE_TEST_SERVER to llama.cpp's URL")

QUESTION = (Message("system", "Be brief."), Message("user", "Which is larger: (a) 9 or (b) 2?"))
TOO_LONG = (Message("user", "word " * 300_000),)
SCHEMA = {
    "type": "object",
    "properties": {"larger": {"enum": ["a", "b"]}},
    "required": ["larger"],
    "additionalProperties": False,
}


async def test_without_the_extra_one_line_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "mistralrs", None)

    with pytest.raises(RunStopped, match=r"pip install '\.\[local\]'") as raised:
        await connect("local", "some/model", Transport()).prepare()

    assert "\n" not in str(raised.value)


async def test_a_folder_that_holds_no_model_is_named_in_one_line(tmp_path, capfd, monkeypatch):
    if not importlib.util.find_spec("mistralrs"):
        pytest.skip("needs the extra `local`")
    monkeypatch.setenv("RUST_LOG", "info")
    (tmp_path / "empty").mkdir()

    with pytest.raises(RunStopped, match="Cannot load local/empty") as raised:
        await connect("local", "empty", Transport()).prepare()

    assert "\n" not in str(raised.value)
    assert (capfd.readouterr().out, os.environ["RUST_LOG"]) == ("", "info")


def test_a_folder_is_cached_under_its_whole_path(tmp_path):
    (tmp_path / "model").mkdir()

    assert describe("local", "model").url == (tmp_path / "model").resolve().as_uri()
    assert describe("local", "some/model").url is None


@pytest.fixture(scope="module")
def local():
    return connect("local", LOCAL, Transport())


@needs_local
async def test_the_embedded_model_keeps_to_a_pattern_and_gives_logprobs(local):
    params = Params(0.0, logprobs=True)

    reply = await local.complete(Call("local/m", QUESTION, params, pattern=r"Output \((a|b)\)"))

    assert reply.text in ("Output (a)", "Output (b)")
    assert "".join(token.text for token in reply.logprobs) == reply.text
    top = next(token.top for token in reply.logprobs if token.text in ("a", "b"))
    assert 0 < math.exp(top["a"]) + math.exp(top["b"]) < 1.001
    assert reply.finish == "stop"
    assert 0 < reply.output_tokens < reply.input_tokens
    assert reply.served_by.partition("@")[0] == LOCAL


@needs_local
async def test_the_embedded_model_stops_where_the_pattern_ends(local):
    reply = await local.complete(Call("local/m", (Message("user", "Say hi"),), pattern="10|[1-9]"))

    assert 1 <= int(reply.text) <= 10
    assert reply.output_tokens <= 3


@needs_local
async def test_the_embedded_model_goes_on_after_a_long_or_cancelled_call(local):
    with pytest.raises(CaseFailed, match="tokens at most"):
        await local.complete(Call("local/m", TOO_LONG))
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(local.complete(Call("local/m", QUESTION, pattern="x{900}")), 0.5)

    cut = await local.complete(Call("local/m", QUESTION, cap=2, pattern="[a-z ]{99}"))
    shaped = await local.complete(Call("local/m", QUESTION, Params(0.0, schema=SCHEMA)))

    assert cut.finish == "length"
    assert json.loads(shaped.text)["larger"] in ("a", "b")


@needs_local
def test_the_embedded_model_judges_with_only_results_on_standard_output(cli, jsonl):
    done = cli("run", jsonl([pair(0)]), "-m", f"local/{LOCAL}", timeout=600)

    assert [(row["status"], row["usage"]["cost"]) for row in done.rows] == [("ok", 0)]
    assert "no judge to rely on" in done.stderr


@needs_local
def test_the_embedded_model_answers_with_a_category(cli, jsonl):
    case = {"input": "Who wrote Emma?", "output": "Jane Austen.", "reference": "Jane Austen"}
    scale = ("--scale", "correct/incorrect/not_attempted", "--logprobs", "--no-follow-up")

    (row,) = cli("run", jsonl([case]), "-m", f"local/{LOCAL}", *scale, timeout=600).rows

    assert (row["status"], row["categories"]) == ("ok", scale[1].split("/"))
    assert row["votes"][0]["text"] == row["choice"]
    assert 0 < row["confidence"] <= 1


@needs_server
@pytest.mark.parametrize("kind", ["llamacpp", "anthropic"])
async def test_a_real_server_answers_cuts_off_and_refuses_a_long_case(ask, kind):
    reply = await ask(f"{kind}/m", QUESTION, SERVER, cap=2)

    assert (reply.finish, reply.output_tokens) == ("length", 2)
    assert reply.text
    assert reply.input_tokens > 10
    with pytest.raises(CaseFailed) as raised:
        await ask(f"{kind}/m", TOO_LONG)
    assert raised.value.kind == "context_length"


@needs_server
async def test_a_real_server_takes_a_schema_and_gives_logprobs(ask):
    reply = await ask("llamacpp/m", QUESTION, SERVER, params=Params(logprobs=True, schema=SCHEMA))

    assert json.loads(reply.text)["larger"] in ("a", "b")
    assert "".join(token.text for token in reply.logprobs).strip() == reply.text.strip()


@needs_server
def test_a_run_on_a_real_server_is_paid_for_once(cli, jsonl):
    cases = jsonl([pair(0), pair(1)])
    command = ("run", cases, "-m", "llamacpp/m", "--base-url", SERVER, "--structured", "--ordered")

    first, second = cli(*command, timeout=600), cli(*command)

    assert [row["status"] for row in first.rows] == ["ok", "ok"]
    assert [row["winner"] for row in second.rows] == [row["winner"] for row in first.rows]
    assert [row["usage"]["calls"] for row in second.rows] == [0, 0]
