"""Removes the words that an error only quotes from the request.

A case may speak of anything, quotas and context lengths included, and must not decide how its own
error is classified.
"""

import re

from ...records import Call
from .body import SEARCHED, Fault

RUN = 3  # So many words in a row that the prompt has too are taken for an echo.
WORD = re.compile(r"[^\W_]+")
ESCAPE = re.compile(r"\\+[nrt]")
FIELD = re.compile(r"""\\*["']\w+\\*["']: ?(?=[\d{]|true|false)""")


def words_of(call: Call) -> str:
    """The prompt in lower case, with one space before and after each word."""
    text = " ".join(message.content for message in call.messages)
    return f" {' '.join(WORD.findall(text.lower()))} "


def without_echo(fault: Fault, call: Call | None) -> Fault:
    if call is None or fault.status == 429 or fault.status > 500:
        return fault
    message = FIELD.sub("", ESCAPE.sub(" ", fault.message[:SEARCHED].lower()))
    prompt, words = words_of(call), list(WORD.finditer(message))
    kept = list(message)
    for start in range(len(words) - RUN + 1):
        run = words[start : start + RUN]
        if f" {' '.join(word[0] for word in run)} " in prompt:
            kept[run[0].start() : run[-1].end()] = " " * (run[-1].end() - run[0].start())
    return fault._replace(message="".join(kept))
