"""Ollama's own chat API. We prefer it to its OpenAI route, which silently cuts long prompts."""

from ..records import Call, CaseFailed, Reply
from .images import inline
from .logprobs import Position, tokens_of
from .openai import OpenAI
from .urls import Address
from .wire import Body, Envelope, Shape, interrupted, merge, token_count

OPTIONS = {"max_tokens": "num_predict"} | {
    name: name
    for name in ("temperature", "top_p", "seed", "stop", "frequency_penalty", "presence_penalty")
}


class _Message(Shape):
    content: str = ""
    thinking: str = ""


class _Response(Envelope):
    message: _Message | None = None
    done: bool = True
    done_reason: str | None = None
    logprobs: list[Position] | None = None
    prompt_eval_count: int | None = None
    eval_count: int | None = None


class Ollama(OpenAI):
    """It translates the OpenAI request as Ollama would, so --extra means the same on both."""

    shape = _Response

    def url(self, address: Address, path: str) -> str:
        return address._replace(base=address.base.removesuffix("/v1")).at("/api/chat")

    def body(self, call: Call) -> Body:
        body = super().body(call)
        options = {ours: body.pop(name) for name, ours in OPTIONS.items() if name in body}
        if isinstance(options.get("stop"), str):
            options["stop"] = [options["stop"]]
        native: Body = {
            "stream": False,
            "truncate": False,
            "shift": False,
            "options": {"temperature": 1.0, "top_p": 1.0} | options,
        }
        if effort := body.pop("reasoning_effort", None):
            native["think"] = False if effort == "none" else effort
        if shape := body.pop("response_format", None):
            native["format"] = shape.get("json_schema", {}).get("schema", "json")
        return merge(native, body | {"messages": list(map(_native_message, body["messages"]))})

    def other_protocol(self, status: int, complaint: str) -> str | None:
        """A gateway in front of Ollama may pass on the OpenAI route alone."""
        no_route = status in (404, 405) and "model" not in complaint
        return "openai" if no_route else None

    def _reply(self, response: _Response) -> Reply:  # type: ignore[override]
        if response.message is None:
            raise interrupted()
        if not response.done or response.done_reason not in ("stop", "length", None):
            raise interrupted(response.done_reason or "it is not done")
        return Reply(
            response.message.content,
            "length" if response.done_reason == "length" else "stop",
            response.message.thinking,
            tokens_of(response.logprobs or ()),
            token_count(response.prompt_eval_count),
            token_count(response.eval_count),
        )


def _native_message(turn: Body) -> Body:
    """Ollama takes a message's text as one string, and its images beside that."""
    if isinstance(parts := turn["content"], str):
        return turn
    images = [inline(part["image_url"]["url"]) for part in parts if "image_url" in part]
    if not all(images):
        raise CaseFailed("image", "Ollama fetches no image from a URL. Give the image as a file.")
    text = "".join(part.get("text", "") for part in parts)
    return turn | {"content": text, "images": [image.data for image in images if image]}
