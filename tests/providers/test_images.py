"""Images on each protocol, in the cache's key, and in estimates and budgets."""

import base64
import json
import struct

import pytest
from anthropic.types import MessageCreateParams
from google.genai import types as google
from openai.types.chat import CompletionCreateParams
from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming

from judgeline.engine.cache.store import key_of
from judgeline.engine.limits.sizing import size_of, tokens_in
from judgeline.providers import connect
from judgeline.records import Call, CaseFailed, Image, Message, Params, ToolCall
from sdks import known_part


def png(width, height, padding=0):
    header = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", width, height)
    return "data:image/png;base64," + base64.b64encode(header + bytes(9 + padding)).decode()


HELD, ADDRESS = Image(png(8, 8), "low"), Image("https://pictures.test/cat.webp?size=2")
DATA = HELD.url.partition(",")[2]
CHAT = (Message("system", "Rate it."), Message("user", "<q=7> A cat.", (HELD, ADDRESS)))


@pytest.mark.parametrize(
    ("model", "shape", "field"),
    [
        ("openai/gpt-6-luna", CompletionCreateParams, "messages"),
        ("openai/gpt-6-cyber", ResponseCreateParamsNonStreaming, "input"),
        ("anthropic/claude", MessageCreateParams, "messages"),
    ],
)
async def test_images_go_before_the_text_as_the_sdk_types_them(ask, provider, model, shape, field):
    assert (await ask(model, CHAT, params=Params(), marks=((1, 0),))).text == "7"

    body = provider.requests[0].body
    assert known_part(shape, body) == body
    held, address, text = map(json.dumps, body[field][-1]["content"])
    assert DATA in held
    assert ADDRESS.url in address
    assert "A cat." in text
    assert ["cache" in part for part in (held, address, text)] == [False, True, False]


async def test_gemini_gets_each_images_type(ask, provider):
    await ask("gemini/m", CHAT)

    [content] = provider.requests[0].body["contents"]
    held, address, text = google.Content.model_validate_json(json.dumps(content)).parts
    assert (held.inline_data.mime_type, held.inline_data.data) == (
        "image/png",
        base64.b64decode(DATA),
    )
    assert (address.file_data.mime_type, address.file_data.file_uri) == ("image/webp", ADDRESS.url)
    assert text.text == "<q=7> A cat."


async def test_a_url_is_passed_on_and_never_fetched(ask, provider):
    await ask("openai/m", (Message("user", "", (Image(f"{provider.root}/cat.png"),)),))

    assert [request.path for request in provider.requests] == ["/v1/chat/completions"]


async def test_what_cannot_be_sent_fails_the_case_and_is_not_dropped(ask, provider, transport):
    with pytest.raises(CaseFailed, match="Give the image as a file"):
        await ask("ollama/m", CHAT)
    with pytest.raises(CaseFailed, match="reads text only"):
        await connect("local", "m", transport).complete(Call("local/m", CHAT))
    with pytest.raises(CaseFailed, match="no tool calls"):
        await ask("openai/m", (Message("user", "", (ToolCall("refund", "{}"),)),))
    assert not provider.requests


def call_with(url, model="openai/gpt-6-luna"):
    return Call(model, (Message("user", "", (Image(url),)),))


def test_the_key_follows_an_images_content():
    keys = [key_of("m", call_with(png(8, side))) for side in (8, 8, 9)]

    assert keys[0] == keys[1] != keys[2]


@pytest.mark.parametrize(
    ("model", "size", "billed"),
    [
        ("openai/gpt-6-luna", (1024, 1024), 1229),
        ("openai/gpt-6-astra", (4032, 3024), 14364),
        ("anthropic/claude-sonnet-5-5", (1920, 1080), 2768),
        ("gemini/gemini-3.8-flash", (4032, 3024), 1065),
    ],
)
def test_an_image_is_estimated_by_its_dimensions_and_bounded_even_as_a_url(model, size, billed):
    call = call_with(png(*size, padding=10**6), model)

    assert tokens_in(call, size_of(call)) == pytest.approx(billed, rel=0.1)
    assert billed <= size_of(call) < 10 * billed
    assert billed <= size_of(call_with(ADDRESS.url, model))


@pytest.mark.parametrize("data", ["", "!", "iVBORw0KGgo=", "/9j/4AAQ"])
def test_an_image_that_cannot_be_measured_counts_as_a_url_does(data):
    assert size_of(call_with(f"data:image/png;base64,{data}")) == size_of(call_with(ADDRESS.url))
