"""Refusals, filters, thinking, logprobs and usage."""

import math

import pytest

from fakes import Response, completion
from judgeline.records import Message, Token, TryAgain


def choice(finish="stop", logprobs=None, usage=None, **message):
    choices = [{"message": message, "finish_reason": finish, "logprobs": logprobs}]
    return {"choices": choices, "usage": usage}


def candidate(reason, *parts):
    return {"candidates": [{"finishReason": reason, "content": {"parts": parts or None}}]}


@pytest.fixture
def read(ask, provider):
    def read(kind, body, **fields):
        provider.answer = lambda request: Response(200, body)
        return ask(f"{kind}/m", **fields)

    return read


@pytest.mark.parametrize(
    ("kind", "body", "finish", "text"),
    [
        ("openai", choice(content=None, refusal="No."), "refusal", "No."),
        ("openai", choice("length", content=None), "length", ""),
        ("azure", {"choices": [{"finish_reason": "content_filter"}]}, "filtered", ""),
        ("together", choice("eos", content="4"), "stop", "4"),
        ("anthropic", {"content": [], "stop_reason": "refusal"}, "refusal", ""),
        ("anthropic", {"content": [], "stop_reason": "max_tokens"}, "length", ""),
        ("gemini", {"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}}, "filtered", ""),
        ("gemini", candidate("SAFETY", {"text": "Half"}), "filtered", "Half"),
        ("gemini", candidate("MAX_TOKENS"), "length", ""),
        ("deepseek", b'\n\n{"choices": [{"message": {"content": "4 \\ud83d"}}]}', "stop", "4 �"),
    ],
)
async def test_each_way_to_end_is_told_apart(read, kind, body, finish, text):
    reply = await read(kind, body)

    assert (reply.finish, reply.text) == (finish, text)


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("openai", choice(None, content=None)),
        ("anthropic", {"content": []}),
        ("gemini", candidate(None)),
        ("openrouter", {"choices": [{"message": {"content": "4"}, "error": {"code": 502}}]}),
    ],
)
async def test_an_answer_that_never_ended_is_no_reply(read, kind, body):
    with pytest.raises(TryAgain):
        await read(kind, body)


@pytest.mark.parametrize(
    "model", ["openai/m", "openai/gpt-6-pro", "anthropic/m", "gemini/m", "ollama/m"]
)
async def test_a_reply_names_the_model_that_the_server_says_answered(ask, provider, model):
    async def served_by(reported):
        def answer(request):
            body = completion(request, "4")
            field = "modelVersion" if request.protocol == "gemini" else "model"
            del body[field]
            return Response(200, body | {field: reported[0]} if reported else body)

        provider.answer = answer
        reply = await ask(model)
        assert reply.text == "4"
        return reply.served_by

    assert (await ask(model)).served_by == model.partition("/")[2]
    assert await served_by(["m-2026-11-02"]) == "m-2026-11-02"
    for no_name in ([], [None], [""], [7], [{"id": "m"}], [["m"]]):
        assert await served_by(no_name) is None


async def test_a_header_that_is_not_ascii_counts_as_unknown(ask, provider):
    headers = {"x-ratelimit-limit-requests": "\xff", "x-ratelimit-limit-tokens": 9}
    provider.answer = lambda request: Response(200, choice(content="4"), headers)
    assert (await ask("openai/m")).quota.tokens == 9

    provider.answer = lambda request: Response(429, {}, headers | {"retry-after": "\xff"})
    with pytest.raises(TryAgain):
        await ask("openai/m")


@pytest.mark.parametrize(
    ("category", "cost"),
    [(None, 0), ("cyber", 0), ("bio", None), ("reasoning_extraction", None), ("new", None)],
)
async def test_claudes_refusal_is_billed_unless_it_is_known_to_be_free(read, category, cost):
    body = {"content": [], "stop_reason": "refusal", "stop_details": {"category": category}}
    late = body | {"content": [{"type": "text", "text": "Well"}]}

    assert (await read("anthropic", body)).cost == cost
    assert (await read("anthropic", late)).cost is None


async def test_a_400_for_a_cap_spent_on_thinking_is_a_cut_off_reply(ask, provider):
    message = "Could not finish the message because max_tokens or model output limit was reached."
    provider.answer = lambda request: Response(400, {"error": {"message": message}})

    reply = await ask("openai/gpt-6-luna", cap=64)

    assert (reply.finish, reply.text, reply.thinking_tokens) == ("length", "", 64)


@pytest.mark.parametrize(
    ("message", "thinking", "text"),
    [
        ({"content": "4", "reasoning": "Maybe 5."}, "Maybe 5.", "4"),
        ({"content": "4", "reasoning_content": "Maybe 5."}, "Maybe 5.", "4"),
        ({"content": "\n<think>Maybe 5.</think>\n\n4"}, "Maybe 5.", "4"),
        ({"content": "Maybe 5.</think>4"}, "Maybe 5.", "4"),
        ({"content": "<think>maybe [[A]]"}, "maybe [[A]]", ""),
        ({"content": "<think>Maybe 5.</think>4", "reasoning_content": "Maybe 5."}, "Maybe 5.", "4"),
        ({"content": "<think>It has `</think>`: 5.</think>4"}, "It has `</think>`: 5.", "4"),
    ],
)  # fmt: skip
async def test_thinking_is_kept_apart_from_the_answer(read, message, thinking, text):
    reply = await read("vllm", choice(**message))

    assert (reply.thinking, reply.text) == (thinking, text)


@pytest.mark.parametrize(
    "text", ["4. It shows <think>a</think> to the reader.", "4. It leaves </think> in its answer."]
)
async def test_a_judge_that_quotes_a_candidates_tags_keeps_its_words(read, text):
    case = (Message("user", "<think>a</think> An answer."),)

    reply = await read("openai", choice(content=text), messages=case)

    assert (reply.thinking, reply.text) == ("", text)


@pytest.mark.parametrize(
    ("words", "content", "kept"),
    [
        (["<think>", "4", "</think>", "\n", "4"], "<think>4</think>\n4", [4]),
        (["<think>", "4", "</think>", "4", "�", "�"], "<think>4</think>4é", [3, 4, 5]),
        (["```", "json\n", "{", "}\n", "```"], "{}\n", [2, 3]),
        (["d", "<|im_end|>"], "d", [0]),
    ],
)
async def test_logprobs_cover_the_answer_and_nothing_else(read, words, content, kept):
    positions = [{"token": word, "logprob": -place} for place, word in enumerate(words)]

    reply = await read("vllm", choice(logprobs={"content": positions}, content=content))

    assert reply.logprobs == tuple(Token(words[place], {words[place]: -place}) for place in kept)


async def test_alternatives_that_are_spelt_alike_add_up(read):
    tops = [{"token": "4", "logprob": math.log(share)} for share in (0.5, 0.25)]
    positions = [tops[0] | {"top_logprobs": [*tops, {"token": "5", "logprob": None}]}]

    reply = await read("vllm", choice(logprobs={"content": positions}, content="4"))

    assert reply.logprobs[0].top == {"4": pytest.approx(math.log(0.75))}


async def test_togethers_logprobs_and_usage_are_read(read):
    logprobs = {"tokens": ["4"], "token_logprobs": [-0.2], "top_logprobs": [{"5": -1.7}]}
    usage = {"prompt_tokens": 9, "cached_tokens": 5}

    reply = await read("together", choice(logprobs=logprobs, usage=usage, content="4"))

    assert (reply.logprobs, reply.cache_read_tokens) == ((Token("4", {"4": -0.2, "5": -1.7}),), 5)


@pytest.mark.parametrize(("kind", "cost"), [("openrouter", 0.5), ("vllm", None)])
async def test_a_reported_charge_counts_only_where_it_is_known_to_be_dollars(read, kind, cost):
    assert (await read(kind, choice(usage={"cost": 0.5}, content="4"))).cost == cost


async def test_an_impossible_count_is_left_for_the_engine_to_estimate(read):
    usage = {"prompt_tokens": -1, "completion_tokens": 10**30}

    reply = await read("openai", choice(usage=usage, content="4"))

    assert (reply.text, reply.input_tokens, reply.output_tokens) == ("4", 0, 0)
