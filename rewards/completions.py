"""What the judge is shown of a completion. A policy will try anything that raises its reward."""

import re
from collections.abc import Mapping
from typing import Any

from ..common.thinking import after_all_thinking
from ..readers.values import as_text

_THINKING_FIELDS = ("reasoning_content", "reasoning", "thinking")
_CONTROL = r"<[|｜][^<>\s]{1,40}[|｜]>|</s>|<(?:bos|eos|pad|start_of_turn|end_of_turn)>"
_CONTROL_TOKEN = re.compile(_CONTROL)
_LAST_TOKEN = re.compile(rf"(?:{_CONTROL})\s*\Z")
ANCHOR = 32  # Characters. So many may stand in front of a prompt, and so many mark its end.
MOST_TRIES = 64


def shown(completion: Any, prompt: Any, keep_thinking: bool) -> Any:
    """The completion, as text or messages, without its thinking and with control tokens broken."""
    return _inert(completion if keep_thinking else _answer(completion, prompt))


def _answer(completion: Any, prompt: Any = None) -> Any:
    if isinstance(completion, str):
        return after_all_thinking(completion, prompt)
    if isinstance(completion, list | tuple):
        return list(map(_answer, completion))
    if not isinstance(completion, Mapping) or completion.get("role", "assistant") != "assistant":
        return completion
    return {
        name: _answer(value) if name in ("content", "text") else value
        for name, value in completion.items()
        if name not in _THINKING_FIELDS
    }


def _inert(value: Any) -> Any:
    """A self-hosted judge would read a token such as <|im_end|> as the end of our own message."""
    if isinstance(value, str):
        return _CONTROL_TOKEN.sub(lambda token: f"< {token[0][1:]}", value)
    if isinstance(value, Mapping):
        return {_inert(name): _inert(item) for name, item in value.items()}
    return list(map(_inert, value)) if isinstance(value, list | tuple) else value


def as_reference(truth: Any) -> Any:
    """A trainer's ground truth can be any value, such as a table of answers, which becomes JSON."""
    parts = truth if isinstance(truth, list) else [truth]
    readable = all(isinstance(p, str) or (isinstance(p, Mapping) and "role" in p) for p in parts)
    return truth if truth is None or readable else as_text(truth)


def split_query(query: str, prompt: str) -> tuple[str, str]:
    """The prompt and the response in OpenRLHF's query, without the chat template's tokens.

    Where the prompt is not found, all of the query counts as the response, so none of it is hidden.
    """
    response = query[len(prompt) if query.startswith(prompt) else _end_of(prompt, query) :]
    end = len(response)
    while token := _LAST_TOKEN.search(response, max(0, end - 64), end):
        end = token.start()
    return _CONTROL_TOKEN.sub("\n", prompt).strip(), response[:end].strip()


def _end_of(prompt: str, query: str) -> int:
    """The query may open with only the prompt's end, and decoding may have moved white space."""
    wanted, dense = "".join(prompt.split()), "".join(query.split())
    tail, limit = wanted[-ANCHOR:], len(wanted) + ANCHOR
    for _ in range(MOST_TRIES):
        if not tail or (at := dense.rfind(tail, 0, limit)) < 0:
            break
        end = at + len(tail)
        if wanted.endswith(dense[min(ANCHOR, at) : end]):
            return _after(query, end)
        limit = end - 1
    return 0


def _after(text: str, count: int) -> int:
    """The place after so many characters that are not white space."""
    for word in re.finditer(r"\S+", text):
        if count <= len(word[0]):
            return word.start() + count
        count -= len(word[0])
    return len(text)
