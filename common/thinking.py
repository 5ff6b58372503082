"""Tells a model's thinking from its answer. No other module knows the tags.

Thinking runs from a tag at the start of a text to its closing tag, and if it is never closed there
is no answer. Many chat templates write the opening tag themselves, so a closing tag may also stand
alone. Whether such a tag counts depends on who wrote the text:

- `separate_thinking`: a judge's reply, which may quote the tags of the case.
- `as_read`: a candidate's output, which may talk about tags.
- `after_all_thinking`: a completion in training, which may use tags to game its reward.
"""

import itertools
import re

from msgspec.structs import replace

from ..records import Call, Reply, Text, Token

OPEN, CLOSE = "<think>", "</think>"
_CLOSING_TAGS = {
    OPEN: CLOSE,
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|channel|>analysis": "<|channel|>final<|message|>",
    "<|start|>assistant<|channel|>analysis": "<|channel|>final<|message|>",
}
_OPENING_TAG = re.compile(rf"\s*({'|'.join(map(re.escape, _CLOSING_TAGS))})")
_EITHER_TAG = re.compile(r"</?think>")
_QUOTES = ("``", '""', "''", "“”")
# A tag that is quoted, or stands as a word of a sentence, is being talked about.
_BEFORE_A_MENTION = re.compile(r"(?:[`\"'“‘(]|[\w,:] \**)\Z")


def in_tags(thinking: str) -> str:
    """Thinking that a log kept apart, as an open model would have written it."""
    return f"{OPEN}{thinking.replace(CLOSE, '')}{CLOSE}\n"


def without_thinking(text: str) -> str:
    """The text without the thinking that opens it, in the tags of any family of models."""
    if opening := _OPENING_TAG.match(text):
        return text.partition(_CLOSING_TAGS[opening[1]])[2].lstrip()
    return text


def as_read(output: Text) -> Text:
    """A candidate's output as its reader would see it."""
    if isinstance(output, str):
        return _text_as_read(output)
    return tuple(
        replace(turn, content=_text_as_read(turn.content)) if turn.role == "assistant" else turn
        for turn in output
    )


def _text_as_read(output: str) -> str:
    if _OPENING_TAG.match(output):
        return without_thinking(output)
    before, closed, answer = output.partition(CLOSE)
    if not closed or OPEN in before:
        return output
    mentioned = _BEFORE_A_MENTION.search(before[-4:]) and not answer.startswith("\n\n")
    return output if mentioned else answer.lstrip()


def after_all_thinking(completion: str, prompt: object = None) -> str:
    """What follows the last closing tag, wherever it stands. The `prompt` may have opened it."""
    if isinstance(prompt, str) and prompt.rstrip().endswith(OPEN):
        completion = OPEN + completion
    _, closed, answer = without_thinking(completion).rpartition(CLOSE)
    return answer.lstrip() if closed else answer


def separate_thinking(reply: Reply, call: Call | None) -> Reply:
    """Move inline thinking from `text` to `thinking`, and keep only the answer's `logprobs`."""
    text = reply.text
    if "think>" in text:
        opened = text.lstrip().startswith(OPEN)
        # A server that reports thinking apart has left none that lacks its opening tag.
        if opened or not reply.thinking:
            start = text.index(OPEN) + len(OPEN) if opened else 0
            end = _end_of_thinking(text, start, opened, call)
            if end is not None:
                reply.thinking = reply.thinking or text[start:end].strip()
                reply.text = text[end + len(CLOSE) :].lstrip()
    if reply.logprobs:
        reply.logprobs = _answer_tokens(reply.logprobs, reply.text.strip(), bool(reply.thinking))
    return reply


def _end_of_thinking(text: str, start: int, opened: bool, call: Call | None) -> int | None:
    """Where a judge's thinking ends, or None if there is none."""
    may_quote = call is None or any("think>" in message.content for message in call.messages)
    depth, last = 0, None
    for tag in _EITHER_TAG.finditer(text, start):
        before, after = text[tag.start() - 1 : tag.start()], text[tag.end() : tag.end() + 1]
        if before + after in _QUOTES:
            continue
        if tag[0] == OPEN:
            depth += 1
            continue
        # Chat templates put the real closing tag at the end of a line.
        likely = not may_quote or after == "\n"
        if depth:
            depth -= 1
            last = tag.start() if likely else last
        elif opened or (likely and (not may_quote or before == "\n")):
            return tag.start()
    if not opened:
        return None
    return len(text) if last is None else last


def _answer_tokens(tokens: tuple[Token, ...], answer: str, thought: bool) -> tuple[Token, ...]:
    """The tokens of the answer alone. Servers also list thinking, a fence and the end marker."""
    if not answer:
        return ()
    written = "".join(token.text for token in tokens)
    start = written.rfind(answer) if thought else written.find(answer)
    end = start + len(answer)
    if start < 0:  # Tokens that hold part of a character do not spell the text.
        before, *rest = written.rsplit(CLOSE, answer.count(CLOSE) + 1)
        if len(rest) <= answer.count(CLOSE):
            return tokens
        start, end = len(written) - len(written[len(before) + len(CLOSE) :].lstrip()), len(written)
    ends = itertools.accumulate(len(token.text) for token in tokens)
    return tuple(
        token
        for token, stop in zip(tokens, ends, strict=True)
        if start < stop < end + len(token.text)
    )
