"""Takes out of an error what it only repeats of the request, whose words are not the server's."""

import re

from ...records import Call

RUN = 3  # So many words in a row that the prompt has too are taken for an echo.
WORD = re.compile(r"[^\W_]+")
ESCAPE = re.compile(r"\\+[nrt]")
FIELD = re.compile(r"""\\*["']\w+\\*["']: ?(?=[\d{]|true|false)""")


def words_of(call: Call) -> str:
    """The prompt in lower case, with one space before and after each word."""
    text = " ".join(message.content for message in call.messages)
    return f" {' '.join(WORD.findall(text.lower()))} "


def without_echo(message: str, call: Call) -> str:
    message = FIELD.sub("", ESCAPE.sub(" ", message.lower()))
    prompt, words = words_of(call), list(WORD.finditer(message))
    kept = list(message)
    for start in range(len(words) - RUN + 1):
        run = words[start : start + RUN]
        if f" {' '.join(word[0] for word in run)} " in prompt:
            kept[run[0].start() : run[-1].end()] = " " * (run[-1].end() - run[0].start())
    return "".join(kept)
