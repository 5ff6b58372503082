"""What a field's name suggests: a gold answer, or a model's. This never decides what is read."""

import re
from typing import Any

_GOLD = re.compile(
    r"gt|gold(en)?|refs?|references?|targets?|expect(ed)?|(ground)?truths?|true|ideal|correct|"
    r"human|right|canonical|official|desired|accept(ed|able)|oracle|key"
)
_SAID_BY_A_MODEL = re.compile(
    r"resp(onse)?s?|completions?|pred(iction)?s?|predict(ed)?|generations?|generated|"
    r"hypothes[ie]s|sampled"
)
_SAID = re.compile(
    rf"{_SAID_BY_A_MODEL.pattern}|outputs?|out|ans(wer)?s?|repl(y|ies)|texts?|solutions?|"
    r"summary|translation|code|sql|content|message"
)
_FAMILY = re.compile(r"(chat)?gpt|claude|llama|gemini|gemma|mi[sx]tral|qwen|deepseek|grok")
_A_MODEL = re.compile(
    rf"{_FAMILY.pattern}|model|ll?m|ai|assistant|(chat)?bot|agent|candidate|student|actual|rag|"
    r"pred(ict(ed|ion)?)?|gen(erat(ed|ion))?|sampled|(fine)?tuned"
)
_VERSION = re.compile(r"[a-z]|turbo|mini|instruct|chat|pro|flash|sonnet|opus|haiku")
_COUNTED = re.compile(r"generations?|generated|sampled|responses|completions")
_SOMEONE_ELSE = re.compile(r"meta|judge|grader|eval(uator)?|tool|user|prev(ious)?|num|n|max|is|has")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


def _words(name: Any) -> list[str]:
    """The words of snake_case, camelCase or a phrase, without any digits."""
    return [word.lower() for word in _WORD.findall(str(name))]


def _has(pattern: re.Pattern[str], words: list[str]) -> bool:
    return any(map(pattern.fullmatch, words))


def looks_gold(name: Any) -> bool:
    """As `gt_answer` and `expected` do."""
    return _has(_GOLD, _words(name))


def looks_generated(name: Any) -> bool:
    """As `prediction`, `llm_answer`, `answer_gpt4` and `gpt-4o` do, and `model_name` does not."""
    words = _words(name)
    if _has(_GOLD, words) or _has(_SOMEONE_ELSE, words):
        return False
    nouns = [word for word in words if not (_A_MODEL.fullmatch(word) or _VERSION.fullmatch(word))]
    if not nouns:
        return _has(_FAMILY, words) or _has(_SAID_BY_A_MODEL, words)
    if not _SAID.fullmatch(nouns[-1]):
        return False
    is_bare = all(map(_SAID.fullmatch, nouns))
    return _has(_A_MODEL, words) or (is_bare and _has(_SAID_BY_A_MODEL, words))


def may_be_a_tag(name: Any) -> bool:
    """Whether a name that `looks_generated` would also suit a verdict, a count or a status.

    A column `gpt4o` may hold that model's answers, or its ratings of the outputs.
    """
    words = _words(name)
    return words[-1:] == ["code"] or all(
        _FAMILY.fullmatch(word) or _VERSION.fullmatch(word) or _COUNTED.fullmatch(word)
        for word in words
    )


def may_replace(name: Any, judged: Any) -> bool:
    """Whether this field could hold the model's output, and the field `judged` the gold one.

    Data sets keep their own answers under plain names. `answer` is so often the gold one that any
    kind of response beside it, such as `raw_response` or `baseline_output`, is a doubt.
    """
    if looks_generated(judged) and _words(judged) not in (["response"], ["completion"]):
        return False
    if looks_generated(name):
        return True
    words = _words(name)
    if _words(judged) != ["answer"] or _has(_GOLD, words) or _has(_SOMEONE_ELSE, words):
        return False
    return _has(_SAID_BY_A_MODEL, words[-1:]) or words[-1:] in (["output"], ["reply"])
