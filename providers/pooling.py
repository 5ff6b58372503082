"""vLLM's routes for reward models, /classify and /pooling. A reply's text is the score."""

import math
import re
from typing import Any

from ..records import (
    Call,
    CaseFailed,
    Failure,
    Image,
    Message,
    Reply,
    RunStopped,
    ToolCall,
    ToolResult,
)
from .openai import OpenAI
from .urls import Address
from .wire import Body, Envelope, Shape, token_count

# vLLM applies a sigmoid by default, under which high scores round to 1 and tie. The switch has had
# three names, and a server ignores those that it does not know.
RAW_SCORES = {"use_activation": False, "activation": False, "softmax": False}

NO_CLASSIFY = re.compile(r"not support classification|\bbody\W+input\b")
"""The second is from vLLM 0.11.0 and earlier, where /classify takes no messages."""
NO_POOLING = re.compile(r"not support pooling")
NO_TEMPLATE = re.compile(r"must provide a chat template")
NOT_FINITE = re.compile(r"out of range float values")
NO_SCORE = "The reply holds no finite score. A model that overflows may need --dtype bfloat16."
SERVE_ONE = "Serve a reward model there, as in `vllm serve NAME --runner pooling`."


class _Item(Shape):
    probs: Any = None  # From /classify.
    data: Any = None  # From /pooling.


class _Usage(Shape):
    prompt_tokens: int | None = None


class _Pooled(Envelope):
    data: list[_Item] | None = None
    usage: _Usage | None = None
    object: Any = None


class Pooling(OpenAI):
    """The route that every pooling model has. Messages are written as for chat completions."""

    shape = _Pooled
    route = "/pooling"

    def url(self, address: Address, path: str) -> str:
        """These routes stand beside /v1, not under it."""
        return address._replace(base=address.base.removesuffix("/v1")).at(self.route)

    def _body(self, call: Call) -> Body:
        body = {"model": self.model, "messages": self.turns(call), "add_generation_prompt": False}
        return body | RAW_SCORES

    def turns(self, call: Call) -> list[Body]:
        turns = [turn for message in call.messages for turn in self._turns_of(message)]
        return self.with_system_prompt(turns)

    def _turns_of(self, message: Message) -> list[Body]:
        """Each tool result is a message, which follows a call and comes before a user's words."""
        said: Body = {"role": message.role, "content": message.content}
        images = [self.image_part(part) for part in message.parts if isinstance(part, Image)]
        if images:
            said["content"] = [*images, self.text_part(message.content)]
        if calls := [_tool_call(part) for part in message.parts if isinstance(part, ToolCall)]:
            said["tool_calls"] = calls
        results = [_tool_result(part) for part in message.parts if isinstance(part, ToolResult)]
        if calls or not results:
            return [said, *results]
        role = "user" if message.role == "tool" else message.role
        return [*results, said | {"role": role}] if said["content"] else results

    def other_protocol(self, status: int, complaint: str) -> str | None:
        return None

    def own_failure(self, status: int, complaint: str, message: str) -> Failure | None:
        if NOT_FINITE.search(complaint):  # vLLM could not write NaN or infinity as JSON.
            return CaseFailed("no_score", f"{message} {NO_SCORE}")
        if NO_TEMPLATE.search(complaint):
            return RunStopped("model", f"{message} Start vLLM with --chat-template.")
        if NO_POOLING.search(complaint) or _lacks_route(status, complaint):
            missing = "The server has neither /classify nor /pooling."
            return RunStopped("model", f"{message} {missing} {SERVE_ONE}")
        return None

    def holds_error(self, pooled: Any, /) -> bool:
        """vLLM 0.10.0 and earlier put an error's fields at the top of the body."""
        return bool(pooled.error or pooled.object == "error")

    def _reply(self, pooled: Any, /) -> Reply:
        item = pooled.data[0] if pooled.data else _Item()
        score = _score(item.data if item.probs is None else item.probs)
        read = token_count(pooled.usage and pooled.usage.prompt_tokens)
        return Reply(repr(score), input_tokens=read)


class Classify(Pooling):
    """Tried first, since /pooling in some versions gives a classifier's hidden states instead."""

    route = "/classify"

    def other_protocol(self, status: int, complaint: str) -> str | None:
        return (
            "pooling" if NO_CLASSIFY.search(complaint) or _lacks_route(status, complaint) else None
        )


def _tool_call(call: ToolCall) -> Body:
    function = {"name": call.name, "arguments": call.arguments}
    return {"id": call.id, "type": "function", "function": function}


def _tool_result(result: ToolResult) -> Body:
    return {"role": "tool", "tool_call_id": result.id, "content": result.content}


def _lacks_route(status: int, complaint: str) -> bool:
    """A wrong name of a model is a 404 too."""
    return status in (404, 405) and "does not exist" not in complaint


def _score(data: Any) -> float:
    """A classifier gives one row. Other models give one for each token, and the last counts."""
    if isinstance(data, list) and data and isinstance(data[-1], list):
        data = data[-1]
    row = data if isinstance(data, list) else [data]
    if len(row) > 1:
        raise RunStopped(
            "model",
            f"The model gives {len(row):,} numbers where a reward model gives one. It may have "
            f"several labels, score steps, or embed. {SERVE_ONE}",
        )
    score = row[0] if row else None
    if type(score) not in (int, float) or not math.isfinite(score or 0):
        raise CaseFailed("no_score", NO_SCORE)
    return float(score or 0)
