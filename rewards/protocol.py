"""What the server and its clients send each other."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from ..records import Problem, Result

TOKEN_VARIABLE = "JUDGELINE_TOKEN"
JSON, NDJSON = "application/json", "application/x-ndjson"
LONGEST_DEADLINE = 86_400  # Seconds.
SHUTDOWN = Problem("shutdown", "The server stopped before it had the answer. Ask again.")


class JudgeRequest(Struct, forbid_unknown_fields=True, omit_defaults=True):
    """Cases to judge, written as the rows of an input file are.

    `judge` and `strategy` choose among those that the server was started with. `fields` says where
    the cases hold each part, as --field does. A case that is not judged within `deadline` seconds
    gets an error result. With `for_rewards`, outputs are judged whole, thinking included, a
    call that keeps failing while others are answered soon gets an error of the kind `provoked`,
    and votes that are split evenly have their mean score.
    """

    cases: list[Any]
    judge: str | None = None
    strategy: str | None = None
    fields: dict[str, str] = {}
    deadline: Annotated[float, Meta(gt=0, le=LONGEST_DEADLINE)] | None = None
    for_rewards: bool = False


class JudgeResponse(Struct):
    """The results, in the order of cases, judges and strategies."""

    results: list[Result]


class RewardRequest(Struct):
    """OpenRLHF's request. Each query is a prompt with the response after it."""

    query: list[str]
    prompts: list[str]
    labels: list[Any] | None = None


class RewardResponse(Struct):
    """A reward for each query. `scores` repeats them, for dynamic filtering."""

    rewards: list[float]
    scores: list[float]
    extra_logs: dict[str, list[float]]


class ErrorResponse(Struct):
    """Why a request was refused, or could not be finished."""

    error: Problem
