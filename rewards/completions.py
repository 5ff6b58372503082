"""What the judge is shown of a completion. A policy will try anything that raises its reward."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from ..common.thinking import split_thinking
from ..readers.content import THINKING
from ..readers.messages import THOUGHTS
from ..readers.values import as_text
from ..records import Opened

_TEXT_FIELDS = ("content", "text")
_CONTROL = r"<[|｜][^<>\s]{1,40}[|｜]>|</s>|<(?:bos|eos|pad|start_of_turn|end_of_turn)>"
_CONTROL_TOKEN = re.compile(_CONTROL)
_LAST_TOKEN = re.compile(rf"(?:{_CONTROL})\s*\Z")
ANCHOR = 32  # Characters. So many may stand in front of a prompt, and so many mark its end.
MOST_TRIES = 64


def shown(completion: Any, opened: Opened | None) -> Any:
    """The completion as messages, with its control tokens broken, and without its thinking.

    `opened` says how to find that, and None keeps it. A text becomes a message because a reader
    would take one that looks like JSON or a data URL for a conversation or an image.
    """
    if isinstance(completion, str):
        completion = [{"role": "assistant", "content": completion}]
    return _inert(completion if opened is None else _answer(completion, opened))


def texts_in(completion: Any) -> Iterator[str]:
    """The texts that the policy wrote. Those of tools and users are not its own."""
    if isinstance(completion, str):
        yield completion
    elif isinstance(completion, list | tuple):
        for item in completion:
            yield from texts_in(item)
    elif _is_the_policys(completion):
        for name in _TEXT_FIELDS:
            yield from texts_in(completion.get(name))


def is_empty(answer: Any) -> bool:
    return bool(answer == shown("", None))


def _is_the_policys(item: Any) -> bool:
    return isinstance(item, Mapping) and item.get("role", "assistant") == "assistant"


def _answer(completion: Any, opened: Opened) -> Any:
    if isinstance(completion, str):
        return split_thinking(completion, opened).answer
    if isinstance(completion, list | tuple):
        return [_answer(item, opened) for item in completion if not _is_thinking(item)] or ""
    if not _is_the_policys(completion):
        return completion
    if opened == "yes" and _has_thinking_apart(completion):  # The trainer has closed the thought.
        opened = "no"
    return {
        name: _answer(value, opened) if name in _TEXT_FIELDS else value
        for name, value in completion.items()
        if name not in THOUGHTS
    }


def _is_thinking(part: Any) -> bool:
    return isinstance(part, Mapping) and (part.get("type") in THINKING or bool(part.get("thought")))


def _has_thinking_apart(message: Mapping[str, Any]) -> bool:
    parts = content if isinstance(content := message.get("content"), list | tuple) else ()
    return any(map(message.get, THOUGHTS)) or any(map(_is_thinking, parts))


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
