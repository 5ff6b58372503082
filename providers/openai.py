"""OpenAI's chat completions, which most other servers speak too."""

import itertools
import re
from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import Struct

from ..records import Call, Image, Quota, Reply, Token, TryAgain
from .anthropic import CACHE_MARK
from .hosts import PER_SLOT, Host
from .http.headers import openai_quota
from .http.response import Header
from .wire import (
    ALTERNATIVES,
    CAP_RENAMED,
    MARKS_DROPPED,
    Body,
    ErrorInside,
    Finish,
    Wire,
    count,
    decode,
    interrupted,
    model_name,
    token,
    unexplained,
)

BREAKPOINT = {"prompt_cache_breakpoint": {"mode": "explicit"}}
OTHER_CAP_FIELD = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
FINISHES: dict[str | None, Finish] = {
    "length": "length",
    "model_length": "length",
    "content_filter": "filtered",
    "refusal": "refusal",
}
# Servers have many words for a normal end, so it is the others that are listed.
BROKEN_OFF = re.compile(
    r"error|abort|cancel|time_?out|insufficient|repetition|tool|function|malformed", re.IGNORECASE
)
NOT_CHAT = re.compile(r"only supported in v1/responses|use (the )?/?(v1/)?responses")


class _Part(Struct, gc=False):
    type: str = "text"
    text: str | None = None


class _Message(Struct, gc=False):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None


class _Alternative(Struct, gc=False):
    token: str | None = None
    logprob: float | None = None


class Position(_Alternative, gc=False):
    top_logprobs: list[_Alternative] | None = None


class _Logprobs(Struct, gc=False):
    content: list[Position] | None = None
    # Together's shape.
    tokens: list[str | None] | None = None
    token_logprobs: list[float | None] | None = None
    top_logprobs: list[dict[str, float | None] | None] | dict[str, Any] | None = None


class _Choice(Struct, gc=False):
    message: _Message | None = None
    finish_reason: str | None = None
    logprobs: _Logprobs | None = None
    error: Any = None


class Details(Struct, frozen=True, gc=False):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None


class _Costs(Struct, gc=False):
    upstream_inference_cost: Any = None


class _Usage(Struct, gc=False):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: Details | None = None
    completion_tokens_details: Details | None = None
    cached_tokens: int | None = None
    prompt_cache_hit_tokens: int | None = None
    total_tokens: int | None = None
    cost: Any = None
    is_byok: bool | None = None
    cost_details: _Costs | None = None


class _Completion(Struct, gc=False):
    model: Any = None
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    service_tier: str | None = None
    system_fingerprint: Any = None
    timings: Any = None  # Only llama.cpp has these.
    error: Any = None


_DECODER = msgspec.json.Decoder(_Completion, strict=False)
_NO_DETAILS = Details()


class OpenAI(Wire):
    def __init__(self, host: Host, model: str, tier: str | None = None) -> None:
        super().__init__(host, model, tier)
        self.cap_field = host.cap_field
        self.cuts_prompts = host.name == "ollama"
        self._router = host.name == "openrouter"
        self.mark = CACHE_MARK if model.startswith("anthropic/") else BREAKPOINT

    def _body(self, call: Call) -> Body:
        params = call.params
        cap = OTHER_CAP_FIELD[self.cap_field] if CAP_RENAMED in self.changes else self.cap_field
        body: Body = {"model": self.model, "messages": self.turns(call), cap: call.cap}
        if params.effort is not None:
            body["reasoning_effort"] = params.effort
        if params.logprobs and self.host.name == "together":
            body["logprobs"] = ALTERNATIVES
        elif params.logprobs:
            body["logprobs"], body["top_logprobs"] = True, ALTERNATIVES
        if params.schema:
            shape = {"name": "answer", "schema": params.schema, "strict": True}
            body["response_format"] = {"type": "json_schema", "json_schema": shape}
        if self._router and (params.logprobs or params.schema or set(call.pinned) - {"cap"}):
            # Otherwise OpenRouter silently drops whatever an upstream lacks.
            body["provider"] = {"require_parameters": True}
        return self._with_common_fields(body, call)

    def _with_common_fields(self, body: Body, call: Call) -> Body:
        """Add what chat completions and the Responses API spell alike."""
        if call.params.temperature is not None:
            body["temperature"] = call.params.temperature
        if call.params.top_p is not None:
            body["top_p"] = call.params.top_p
        if self.tier:
            body["service_tier"] = self.host.tiers[self.tier]
        if self._explicit(call) and MARKS_DROPPED not in self.changes:
            body["prompt_cache_options"] = {"mode": "explicit"}
        return body

    def _explicit(self, call: Call) -> bool:
        """Left alone, a model that takes marks charges for caching each whole prompt."""
        return bool(self._marked_from) and self.mark == BREAKPOINT and self._long(call.messages)

    def image_part(self, image: Image) -> Body:
        detail = {"detail": image.detail} if image.detail else {}
        return {"type": "image_url", "image_url": {"url": image.url, **detail}}

    def can_change(self, change: str, call: Call) -> bool:
        if change == MARKS_DROPPED and self._explicit(call):
            return True
        return change == CAP_RENAMED or super().can_change(change, call)

    def successor(self, status: int, complaint: str) -> str | None:
        return "responses" if status in (400, 404) and NOT_CHAT.search(complaint) else None

    def quota(self, header: Header) -> Quota | None:
        return openai_quota(header, self.host.daily_requests)

    def reply(self, content: bytes) -> Reply:
        completion = decode(_DECODER, content)
        if completion.error:
            raise ErrorInside
        if not completion.choices:
            raise TryAgain("server", "The reply holds no choices.")
        choice = completion.choices[0]
        reason, message = choice.finish_reason, choice.message
        if choice.error:
            raise interrupted("error")
        if reason and reason != "stop" and BROKEN_OFF.search(reason):
            raise interrupted(reason)
        if message is None:
            if reason not in FINISHES:
                raise TryAgain("server", "The reply holds no message.")
            message = _Message()
        text = message.content or ""
        if not isinstance(text, str):
            text = "".join(part.text or "" for part in text if part.type == "text")
        reply = Reply(
            message.refusal or text,
            "refusal" if message.refusal else FINISHES.get(reason, "stop"),
            message.reasoning or message.reasoning_content or "",
            _tokens(choice.logprobs) if choice.logprobs else (),
            served_by=model_name(completion.model),
        )
        if reason is None and not reply.text:
            raise unexplained()
        if usage := completion.usage:
            _count(usage, reply)
            if self._router:
                reply.cost = _charge(usage)
        if self.tier or completion.service_tier:
            reply.tier = self.served(completion.service_tier)
        self.cuts_prompts |= completion.system_fingerprint == "fp_ollama"
        if completion.timings:
            self.prompt_cache = PER_SLOT
        return reply


def _count(usage: _Usage, reply: Reply) -> None:
    read = usage.prompt_tokens_details or _NO_DETAILS
    reply.input_tokens = count(usage.prompt_tokens)
    reply.cache_write_tokens = count(read.cache_write_tokens)
    reply.cache_read_tokens = count(
        read.cached_tokens or usage.cached_tokens or usage.prompt_cache_hit_tokens
    )
    written = count(usage.completion_tokens)
    thinking = count((usage.completion_tokens_details or _NO_DETAILS).reasoning_tokens)
    # xAI and Gemini leave thinking out of `completion_tokens`, and bill it all the same.
    if reply.input_tokens and usage.total_tokens:
        uncounted = count(usage.total_tokens - reply.input_tokens - written)
    else:
        uncounted = thinking if thinking > written else 0
    reply.output_tokens, reply.thinking_tokens = written + uncounted, max(thinking, uncounted)


def _charge(usage: _Usage) -> float | None:
    """OpenRouter's. With a key of the user's own it is only a fee, and the upstream bills too."""
    parts = [usage.cost]
    if usage.is_byok:
        parts.append(usage.cost_details and usage.cost_details.upstream_inference_cost)
    known = all(isinstance(part, int | float) and 0 <= part < 2**32 for part in parts)
    return float(sum(parts)) if known else None


def tokens_of(positions: Iterable[Position]) -> tuple[Token, ...]:
    return tuple(
        token(
            position.token or "",
            position.logprob,
            ((other.token or "", other.logprob) for other in position.top_logprobs or ()),
        )
        for position in positions
    )


def _tokens(logprobs: _Logprobs) -> tuple[Token, ...]:
    if logprobs.content:
        return tokens_of(logprobs.content)
    tops = logprobs.top_logprobs if isinstance(logprobs.top_logprobs, list) else []
    columns = itertools.zip_longest(logprobs.tokens or (), logprobs.token_logprobs or (), tops)
    return tuple(token(text or "", value, (top or {}).items()) for text, value, top in columns)
