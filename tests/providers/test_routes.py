"""The Responses API, Ollama's own API, and changing to the protocol that a server wants."""

import pytest
from openai.types.responses import ResponseOutputMessage
from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming

from fakes import Response, completion, error, pair
from judgeline.records import CaseFailed, Image, Message, Params, Reply, Token, TryAgain
from sdks import known_part

SCHEMA = {"type": "object", "properties": {}, "additionalProperties": False}
EVERYTHING = Params(temperature=0.5, top_p=0.9, effort="low", logprobs=True, schema=SCHEMA)
CHAT = (
    Message("system", "Rubric. " * 500),
    Message("user", "An example."),
    Message("assistant", "2"),
    Message("user", "The case."),
)


@pytest.mark.parametrize(
    ("model", "path"),
    [
        ("openai/gpt-5.5-pro", "/v1/responses"),
        ("openai/o3-deep-research", "/v1/responses"),
        ("openai/gpt-5.1-codex-max", "/v1/responses"),
        ("azure/gpt-6-luna-healthcare", "/v1/responses"),
        ("openai/gpt-6-luna", "/v1/chat/completions"),
        ("openai/deepseek-v4-pro", "/v1/chat/completions"),
        ("openrouter/openai/gpt-5.5-pro", "/v1/chat/completions"),
    ],
)
async def test_only_models_that_need_it_get_the_responses_api(ask, provider, model, path):
    assert (await ask(model)).text == "7"
    assert provider.requests[0].path == path


async def test_a_responses_request_fits_the_sdks_type_and_stores_nothing(ask, provider):
    await ask("openai/gpt-6-cyber", CHAT, params=EVERYTHING, fixed=3, cap=4)

    body = provider.requests[0].body
    assert known_part(ResponseCreateParamsNonStreaming, body) == body
    assert (body["store"], body["max_output_tokens"]) == (False, 16)
    assert (body["reasoning"], body["text"]["format"]["schema"]) == ({"effort": "low"}, SCHEMA)
    assert "prompt_cache_breakpoint" in body["input"][1]["content"][0]


async def test_a_model_that_chat_turns_away_is_asked_through_responses_from_then_on(ask, provider):
    refusal = error(404, "This model is only supported in v1/responses and not in chat.")
    provider.answer = lambda request: "7" if request.protocol == "responses" else refusal

    assert [(await ask("azure/mine")).text for _ in range(2)] == ["7", "7"]
    assert len(provider.requests) == 3


def said(*content):
    message = {"type": "message", "id": "m", "role": "assistant", "status": "completed"}
    return ResponseOutputMessage.model_validate(message | {"content": content}).model_dump()


CHOSEN = {"token": "4", "logprob": -0.5, "bytes": [52], "top_logprobs": []}
FOUR = said({"type": "output_text", "text": "4", "annotations": [], "logprobs": [CHOSEN]})
THOUGHT = {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm."}]}
USAGE = {
    "input_tokens": 90,
    "output_tokens": 20,
    "input_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 10},
    "output_tokens_details": {"reasoning_tokens": 19},
}


def incomplete(reason):
    return {"status": "incomplete", "output": [], "incomplete_details": {"reason": reason}}


@pytest.mark.parametrize(
    ("body", "reply"),
    [
        (
            {"output": [THOUGHT, FOUR], "usage": USAGE, "service_tier": "flex"},
            Reply("4", "stop", "Hm.", (Token("4", {"4": -0.5}),), 90, 20, 19, 60, 10, tier="flex"),
        ),
        ({"output": [said({"type": "refusal", "refusal": "No."})]}, Reply("No.", "refusal")),
        (incomplete("max_output_tokens"), Reply("", "length")),
        (incomplete("content_filter"), Reply("", "filtered")),
    ],
)
async def test_a_response_is_read_item_by_item(ask, provider, body, reply):
    provider.answer = lambda request: Response(200, {"status": "completed"} | body)

    assert await ask("openai/o3-pro") == reply


@pytest.mark.parametrize(
    "body",
    [
        incomplete("reasoning_deadline_exceeded"),
        {"status": "cancelled", "output": [FOUR]},
        {"status": "failed", "output": [], "error": {"code": "server_error", "message": "Oops."}},
    ],
)
async def test_a_response_that_did_not_finish_is_no_reply(ask, provider, body):
    provider.answer = lambda request: Response(200, body)

    with pytest.raises(TryAgain):
        await ask("openai/o3-pro")


async def test_ollama_is_told_not_to_cut_the_prompt(ask, provider):
    extra = {"seed": 3, "options": {"num_ctx": 8192}}
    seen = (Message("user", "<q=7>", (Image("data:image/png;base64,AAAA"),)),)

    reply = await ask(
        "ollama/m", seen, params=Params(0.0, None, "none", None, SCHEMA, extra), cap=9
    )

    assert (reply.text, reply.input_tokens, provider.requests[0].path) == ("7", 2, "/api/chat")
    assert provider.requests[0].body == {
        "model": "m",
        "messages": [{"role": "user", "content": "<q=7>", "images": ["AAAA"]}],
        "options": {"temperature": 0, "top_p": 1, "num_predict": 9, "seed": 3, "num_ctx": 8192},
        "format": SCHEMA,
        **dict.fromkeys(["stream", "truncate", "shift", "think"], False),
    }


@pytest.mark.parametrize("status", [400, 500])
async def test_a_prompt_too_long_for_ollama_names_the_remedy(ask, provider, status):
    complaint = {"error": "the input length exceeds the context length"}
    provider.answer = lambda request: Response(status, complaint)

    with pytest.raises(CaseFailed, match="OLLAMA_CONTEXT_LENGTH"):
        await ask("ollama/m")


@pytest.mark.parametrize("model", ["ollama/m", "openai/m"])
def test_a_prompt_cut_on_ollamas_openai_route_is_an_error_and_not_cached(judge, provider, model):
    def answer(request):
        if request.protocol == "ollama":
            return Response(404, b"404 page not found")
        body = completion(request, "Output (a)") | {"system_fingerprint": "fp_ollama"}
        body["usage"] = {"prompt_tokens": min(2050, body["usage"]["prompt_tokens"])}
        return Response(200, body)

    provider.answer = answer
    cases = [pair(0), pair(1, input="Read all of this. " * 1800)]

    short, long = judge(cases, model=model, ordered=True)

    assert (short.status, long.status) == ("ok", "error")
    assert "OLLAMA_CONTEXT_LENGTH" in long.error.message
    assert judge(cases[1:], model=model, offline=True)[0].error.kind == "offline"
