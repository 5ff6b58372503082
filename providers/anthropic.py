"""Anthropic's Messages API, also as Bedrock and Vertex serve it."""

import re
from typing import Any

import msgspec
from msgspec import Struct

from ..records import Call, Image, ParameterRefused, Quota, Reply, TryAgain
from .hosts import Host
from .http.headers import anthropic_quota
from .http.response import Header
from .images import inline
from .wire import (
    THINKING_RENAMED,
    Body,
    ErrorInside,
    Finish,
    Wire,
    count,
    decode,
    interrupted,
    model_name,
    unexplained,
)

CACHE_MARK = {"cache_control": {"type": "ephemeral"}}
BROKEN_OFF = {"schema_enforcement_failed", "tool_use", "pause_turn"}
# A refusal before any output is billed, unless its category is one of these.
FREE_REFUSALS = {"cyber", "general_harms", None}
FINISHES: dict[str | None, Finish] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "refusal",
}
UNSUPPORTED_KEYWORDS = {
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "minItems", "maxItems"),
}


class _Block(Struct, gc=False):
    type: str = ""
    text: str | None = None
    thinking: str | None = None


class _Details(Struct, gc=False):
    thinking_tokens: int | None = None
    explanation: str | None = None
    category: str | None = None


class _Usage(Struct, gc=False):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    output_tokens_details: _Details | None = None
    speed: str | None = None


class _Message(Struct, gc=False):
    model: Any = None
    content: list[_Block] | None = None
    stop_reason: str | None = None
    stop_details: _Details | None = None
    usage: _Usage | None = None
    error: Any = None


_DECODER = msgspec.json.Decoder(_Message, strict=False)


class Anthropic(Wire):
    # The later version refuses a temperature on every model, even those that can use one.
    headers = {"anthropic-version": "2023-06-01"}
    cap_field = "max_tokens"
    mark = CACHE_MARK

    def __init__(self, host: Host, model: str, tier: str | None = None) -> None:
        super().__init__(host, model, tier)
        on_vertex = host.name == "vertex"
        self._fields = {"anthropic_version": "vertex-2023-10-16"} if on_vertex else {"model": model}
        if tier == "fast":
            self._fields["speed"] = tier
            self.headers = self.headers | {"anthropic-beta": "fast-mode-2026-02-01"}
        elif tier:
            self._fields["service_tier"] = host.tiers[tier]
        self._between_tools = bool(re.search(r"sonnet-5[.-]5", model))

    def _body(self, call: Call) -> Body:
        params = call.params
        if params.logprobs:
            raise ParameterRefused("logprobs", "Anthropic's models give no logprobs.")
        system: list[Body] = []
        turns: list[Body] = []
        for turn in self.turns(call):
            if turn["role"] != "system":
                turns.append(turn)
            elif turn["content"]:
                system += self.parts_of(turn)
        body: Body = {**self._fields, "max_tokens": call.cap}
        if system:
            body["system"] = system
        body["messages"] = turns
        if params.temperature is not None:
            body["temperature"] = params.temperature
        if params.top_p is not None:
            body["top_p"] = params.top_p
        if params.effort == "none":
            renamed = self._between_tools or THINKING_RENAMED in self.changes
            body["thinking"] = {"type": "between_tools" if renamed else "disabled"}
        elif params.effort is not None:
            body["output_config"] = {"effort": params.effort}
        if params.schema:
            shape = {"type": "json_schema", "schema": _supported(params.schema)}
            body.setdefault("output_config", {})["format"] = shape
        return body

    def image_part(self, image: Image) -> Body:
        if held := inline(image.url):
            source = {"type": "base64", "media_type": held.media_type, "data": held.data}
        else:
            source = {"type": "url", "url": image.url}
        return {"type": "image", "source": source}

    def can_change(self, change: str, call: Call) -> bool:
        if change == THINKING_RENAMED:
            return call.params.effort == "none" and not self._between_tools
        return super().can_change(change, call)

    def quota(self, header: Header) -> Quota | None:
        return anthropic_quota(header)

    def reply(self, content: bytes) -> Reply:
        message = decode(_DECODER, content)
        if message.error:
            raise ErrorInside
        blocks, reason = message.content, message.stop_reason
        if blocks is None:
            raise TryAgain("server", "The reply holds no content.")
        if reason in BROKEN_OFF:
            raise interrupted(reason)
        reply = Reply("", FINISHES.get(reason, "stop"), served_by=model_name(message.model))
        for block in blocks:
            if block.type == "text":
                reply.text += block.text or ""
            elif block.thinking:
                reply.thinking += block.thinking
        if reason is None and not reply.text:
            raise unexplained()
        if usage := message.usage:
            reply.cache_read_tokens = count(usage.cache_read_input_tokens)
            reply.cache_write_tokens = count(usage.cache_creation_input_tokens)
            cached = reply.cache_read_tokens + reply.cache_write_tokens
            reply.input_tokens = count(usage.input_tokens) + cached
            reply.output_tokens = count(usage.output_tokens)
            reply.tier = self.served(usage.speed)
            if usage.output_tokens_details:
                reply.thinking_tokens = count(usage.output_tokens_details.thinking_tokens)
        if reason == "refusal" and not blocks:
            details = message.stop_details or _Details()
            reply.text = details.explanation or ""
            if details.category in FREE_REFUSALS:
                reply.cost = 0.0
        return reply


def _supported(schema: Any) -> Any:
    """The schema without the bounds that Anthropic refuses. A short scale becomes an enum."""
    if isinstance(schema, list):
        return [_supported(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    kept = {name: value for name, value in schema.items() if name not in UNSUPPORTED_KEYWORDS}
    for name in kept.keys() & {"items", "anyOf", "allOf"}:
        kept[name] = _supported(kept[name])
    for name in kept.keys() & {"properties", "$defs"}:
        kept[name] = {field: _supported(value) for field, value in kept[name].items()}
    low, high = schema.get("minimum"), schema.get("maximum")
    whole = schema.get("type") == "integer" and isinstance(low, int) and isinstance(high, int)
    if whole and (scale := range(schema["minimum"], schema["maximum"] + 1)) and len(scale) <= 101:
        kept.setdefault("enum", list(scale))
    return kept
