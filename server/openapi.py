"""The server's description of itself, made from the types that it reads and writes."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import msgspec

from ..records import Result, Scorer
from ..rewards.protocol import (
    JSON,
    NDJSON,
    ErrorResponse,
    JudgeRequest,
    JudgeResponse,
    RewardRequest,
    RewardResponse,
)

_TYPES = (JudgeRequest, JudgeResponse, RewardRequest, RewardResponse, ErrorResponse, Result)
_REFUSALS = {
    400: "The request makes no sense.",
    401: "The token is missing or wrong.",
    403: "The request seems to come from a web page.",
    408: "The body came too slowly.",
    413: "The body or the number of cases is over the limit.",
    415: "The body is not declared as JSON.",
    429: "The queue is full. Retry-After says when to come back.",
    503: "No call can succeed until the operator acts, as with a bad key or a spent budget.",
}


def description(scorers: Sequence[Scorer]) -> dict[str, Any]:
    place = "#/components/schemas/{name}"
    references, schemas = msgspec.json.schema_components(_TYPES, ref_template=place)
    content = {kind: {"schema": ref} for kind, ref in zip(_TYPES, references, strict=True)}
    choices = schemas["JudgeRequest"]["properties"]
    choices["judge"]["enum"] = [*dict.fromkeys(one.judge for one in scorers), None]
    choices["strategy"]["enum"] = [*dict.fromkeys(one.strategy for one in scorers), None]
    refusals = {
        str(status): {"description": meaning, "content": {JSON: content[ErrorResponse]}}
        for status, meaning in _REFUSALS.items()
    }
    client = {
        "name": "X-Client",
        "in": "header",
        "description": "Requests with the same name share one client's turns and room.",
        "schema": {"type": "string"},
    }

    def get(summary: str, media: str, **more: Any) -> dict[str, Any]:
        answer = {"description": summary, "content": {media: {}}}
        return {"get": {"summary": summary, "responses": {"200": answer}, **more}}

    def post(summary: str, takes: Any, gives: dict[str, Any]) -> dict[str, Any]:
        operation = {
            "summary": summary,
            "parameters": [client],
            "requestBody": {"required": True, "content": {JSON: content[takes]}},
            "responses": {"200": {"description": summary, "content": gives}} | refusals,
        }
        return {"post": operation}

    return {
        "openapi": "3.1.0",
        "info": {"title": "judgeline", "version": version("judgeline")},
        "paths": {
            "/v1/judge": post(
                f"Results in order or, with Accept: {NDJSON}, one a line with its case's index",
                JudgeRequest,
                {JSON: content[JudgeResponse], NDJSON: content[Result]},
            ),
            "/get_reward": post(
                "Rewards for OpenRLHF", RewardRequest, {JSON: content[RewardResponse]}
            ),
            "/health": get("Whether the server is up", JSON, security=[]),
            "/metrics": get("Totals for Prometheus", "text/plain"),
            "/openapi.json": get("This description", JSON),
        },
        "security": [{"token": []}, {}],
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }
