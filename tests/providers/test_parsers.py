"""Whatever a server sends, the parsers give a sane value or one of our failures."""

import contextlib
import json
import math
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fakes import Response, completion
from judgeline.common.thinking import separate_thinking
from judgeline.providers import Transport, connect, describe
from judgeline.providers.http.headers import duration, retry_after
from judgeline.records import Call, Failure, Message, Params, Quota, Reply, UsageError


def joined(*pieces):
    return st.lists(st.sampled_from(pieces) | st.text(max_size=2), max_size=9).map("".join)


VALUES = joined(
    *("0", "1", "-1", ".", "e", "1e999", "9" * 20, "nan", "inf", "ms", "s", "m", "h", "٣", "_"),
    *(" ", ":", ",", "Fri, 25 Dec ", "2026 ", "0001 ", "9999 ", "10:00:00 ", "+9999", "GMT"),
)
NAMES = st.sampled_from(
    ["retry-after", "retry-after-ms", "date"]
    + [f"x-ratelimit-limit-{name}" for name in ("requests", "tokens", "project-tokens")]
    + [f"anthropic-ratelimit-{name}-limit" for name in ("requests", "tokens", "input-tokens")]
)
FIELDS = st.sampled_from(
    ["error", "message", "code", "param", "details", "detail", "metadata", "raw", "retryDelay"]
)
LEAVES = st.none() | st.integers() | st.floats() | VALUES | joined("\ud83d", "try again in ", "429")
DOCUMENTS = st.recursive(
    LEAVES, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(FIELDS, inner, max_size=4)
)
UNUSED = "http://unused.test"
CALL = Call("any/m", (Message("user", "Hello."),), Params(0.0, logprobs=True))


@given(st.integers(0, 99), st.integers(0, 59), st.integers(0, 59_999))
def test_a_duration_is_the_sum_of_its_parts(hours, minutes, milliseconds):
    seconds = hours * 3600 + minutes * 60 + milliseconds / 1000

    assert duration(f"{hours}h{minutes}m{milliseconds / 1000}s") == pytest.approx(seconds)
    assert duration(f"{milliseconds}ms") == pytest.approx(milliseconds / 1000)


@given(st.datetimes(datetime(2000, 1, 1), datetime(2100, 1, 1)), st.integers(-99, 9999))
def test_a_date_to_wait_for_is_read_on_the_servers_clock(now, seconds):
    now = now.replace(tzinfo=UTC)
    dates = {"date": now, "retry-after": now + timedelta(seconds=seconds)}
    headers = {name: format_datetime(date, usegmt=True) for name, date in dates.items()}

    assert retry_after(headers.get) == max(0, seconds)


@given(st.dictionaries(NAMES, VALUES))
def test_any_headers_give_finite_figures_or_none(headers):
    wait = retry_after(headers.get)

    assert wait is None or 0 <= wait < math.inf
    remotes = (connect(kind, "m", Transport(), base_url=UNUSED) for kind in ("openai", "anthropic"))
    for quota in filter(None, (remote.wire.quota(headers.get) for remote in remotes)):
        limits = [limit for limit in msgspec.structs.astuple(quota)[:4] if limit is not None]
        assert limits
        assert all(0 < limit < math.inf for limit in limits)
        assert all(map(math.isfinite, sum(quota.remaining, ())))


@pytest.mark.parametrize(
    ("kind", "limits", "quota"),
    [
        ("openai", {"requests": 60, "tokens": 900, "project-tokens": 500}, Quota(60, 500)),
        ("azure", {"requests": -1, "tokens": -1}, None),
        ("groq", {"requests": 14400, "tokens": 900}, Quota(tokens=900)),
        ("anthropic", {"requests": 60, "tokens": 9}, Quota(60, 9)),
        ("anthropic", {"tokens": 9, "input-tokens": 8, "output-tokens": 1},
         Quota(input_tokens=8, output_tokens=1)),
    ],
)  # fmt: skip
async def test_a_reply_carries_the_limits_for_one_minute(ask, provider, kind, limits, quota):
    form = "anthropic-ratelimit-{}-limit" if kind == "anthropic" else "x-ratelimit-limit-{}"
    headers = {form.format(name).title(): value for name, value in limits.items()}
    provider.answer = lambda request: Response(200, completion(request, "7"), headers)

    assert (await ask(f"{kind}/m")).quota == quota


@pytest.mark.parametrize(
    ("kind", "form", "reset", "remaining"),
    [
        ("openai", "x-ratelimit-{}-tokens", "1m30s", ((1, 700, 90),)),
        ("openai", "x-ratelimit-{}-tokens", "soon", ()),
        (
            "anthropic",
            "anthropic-ratelimit-input-tokens-{}",
            "2020-01-01T00:00:00Z",
            ((2, 700, 0),),
        ),
        ("anthropic", "anthropic-ratelimit-input-tokens-{}", "soon", ()),
    ],
)
async def test_a_reply_carries_what_is_left_of_a_limit(ask, provider, kind, form, reset, remaining):
    fields = {"limit": 900, "remaining": 700, "reset": reset}
    headers = {form.format(name): value for name, value in fields.items()}
    provider.answer = lambda request: Response(200, completion(request, "7"), headers)

    assert (await ask(f"{kind}/m")).quota.remaining == remaining


TOP = {"token": "4", "logprob": -0.2, "logProbability": -0.2}
SOUND = {
    "openrouter": {
        "choices": [{
            "message": {"content": "<think>5</think>4", "reasoning": None}, "finish_reason": "stop",
            "logprobs": {"content": [TOP | {"top_logprobs": [TOP, TOP]}]},
        }],
        "usage": {"prompt_tokens": 9, "cost": 0.1, "prompt_tokens_details": {"cached_tokens": 1}},
    },
    "together": {
        "choices": [{
            "message": {"content": [{"type": "text", "text": "4"}]},
            "logprobs": {"tokens": ["4"], "token_logprobs": [-0.2], "top_logprobs": [{"5": -1.7}]},
        }],
    },
    "anthropic": {
        "content": [{"type": "thinking", "thinking": "5"}, {"type": "text", "text": "4"}],
        "stop_reason": "end_turn", "usage": {"input_tokens": 9, "output_tokens": 1},
    },
    "gemini": {
        "candidates": [{
            "content": {"parts": [{"text": "4", "thought": False}]}, "finishReason": "STOP",
            "logprobsResult": {"chosenCandidates": [TOP], "topCandidates": [{"candidates": [TOP]}]},
        }],
        "usageMetadata": {"promptTokenCount": 9},
    },
}  # fmt: skip


def spoil(draw, value):
    """The document with one part, at any depth, replaced."""
    if not isinstance(value, dict | list) or draw(st.integers(0, 9)) == 9:
        return draw(DOCUMENTS)
    place = draw(st.sampled_from(list(value if isinstance(value, dict) else range(len(value)))))
    spoilt = value.copy()
    spoilt[place] = spoil(draw, value[place])
    return spoilt


@given(st.sampled_from(list(SOUND)), st.data())
def test_a_spoilt_reply_can_be_cached_or_is_a_failure(kind, data):
    remote = connect(kind, "m", Transport(), base_url=UNUSED)
    body = json.dumps(spoil(data.draw, SOUND[kind])).encode()

    with contextlib.suppress(Failure):
        reply = remote.read(200, body, CALL)
        assert msgspec.json.decode(msgspec.json.encode(reply), type=Reply) == reply
        assert min(reply.input_tokens, reply.output_tokens, reply.cost or 0) >= 0


@given(
    st.sampled_from([200, 400, 429, 500]),
    st.binary()
    | (DOCUMENTS | DOCUMENTS.map(lambda inner: {"error": inner})).map(json.dumps).map(str.encode),
)
def test_any_error_body_gives_a_failure_of_one_line(status, body):
    remote = connect("openai", "m", Transport(), base_url=UNUSED)

    with pytest.raises(Failure) as raised:
        remote.read(status, body, CALL)

    assert str(raised.value).isprintable()
    assert 0 <= (getattr(raised.value, "wait", None) or 0) < math.inf


@given(joined("<think>", "</think>", "\n", "`", " ", "4"), st.booleans())
def test_separating_thinking_loses_nothing_but_the_tags(text, quoted):
    call = Call("any/m", (Message("user", "<think>" if quoted else ""),))

    reply = separate_thinking(Reply(text), call)

    assert text.endswith(reply.text)
    assert reply.thinking in text
    kept, whole = ("".join(words.split()) for words in (reply.thinking + reply.text, text))
    assert len(whole) - len(kept) <= len("<think></think>")


@given(joined("http://", "a.test", "[::1]", ":", "80", "/", "v1", "?", "#", "@", "%", "key="))
def test_any_base_url_is_taken_or_refused_as_wrong_usage(text):
    try:
        url = describe("vllm", "m", f"http://{text}").url
    except UsageError:
        return
    assert url is None or describe("vllm", "m", url).url == url
