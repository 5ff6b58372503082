"""A case's own rubric. Each key of a criterion is read, shown, knowingly left out or refused."""

import functools
import math
import re
from collections.abc import Mapping
from typing import Any

import msgspec

from ..records import Criterion
from .canonical import canonical_text
from .limits import RowError
from .values import as_text, builtin, is_blank, items_of, simple

_TEXT = ("criterion", "text", "description", "criteria", "question")
_POINTS = ("points", "point", "pts", "maxpoints", "weight", "score", "maxscore", "marks")
_ONLY_NAMES_IT = re.compile(
    r"((criteri(on|a)|rubric|item)?(u?u?id|idx|index|number|no|key|name|title))|"
    r"order|position|category|axis|dimension|section|group|topic|source|author(type)?|"
    r"(rubricitem|task|prompt|question|parent)id|version|(created|updated)(at|by)|readonly"
)
# A rubric that was exported with its grades must not tell the judge the answer.
_GRADE = re.compile(r"(criteri(on|a)|is)?(met|satisfied|passed)|verdict|grade|judge?ment")
_GRADERS_REASONS = re.compile(r"explanation|reason(ing)?|rationale|justification|evidence")
_RANKS_IT = re.compile(r"importance|priority|severity")
_CHANGES_THE_SCORE = re.compile(
    r"polarity|sign|direction|operator|importance|priority|severity|required|penalty|valence"
)
_NEGATIVE = re.compile(r"negative|penalty|pitfall|fault|avoid|mustnot|shouldnot")
_NUMBER = re.compile(r"\s*+[-+−]?[\d.,]++\s*+(%|points?|pts?)?\s*+")
_STATED_POINTS = re.compile(r"[(\[]([-+−]?\d{1,9}(?:\.\d{1,9})?) ?(?:points?|pts?)[)\]]", re.I)
_USUAL_KEYS = {"criterion", "points", "tags"}
_simple_key = functools.lru_cache(1024)(simple)  # Every row has the same few.


def criterion_of(item: Any) -> Criterion:
    """From a text, or from an object with `criterion`, `points` and `tags`."""
    if isinstance(item, Criterion):
        item = msgspec.structs.asdict(item)
    if isinstance(item, str) or not isinstance(item, Mapping):
        item = {"criterion": item}
    text = item.get("criterion")
    if not (item.keys() <= _USUAL_KEYS and isinstance(text, str) and text.strip()):
        return _from_any_keys(builtin(item))
    worth = {"points": item["points"]} if "points" in item else _stated_worth(text)
    tags = map(as_text, items_of(builtin(item["tags"]))) if "tags" in item else ()
    return Criterion(as_text(text), _points(worth), tuple(tags))


def _from_any_keys(fields: dict[Any, Any]) -> Criterion:
    # A blank is no value. Blank points are an error all the same, unless another key gives them.
    given = [key for key, value in fields.items() if not (is_blank(value) or value in ([], {}))]
    text_key = next((key for name in _TEXT for key in given if _simple_key(key) == name), None)
    if not isinstance(fields.get(text_key), str):
        raise RowError("a criterion must be a text, or an object with its text in `criterion`.")
    text = as_text(fields[text_key])

    worth = {key: fields[key] for key in given if _simple_key(key) in _POINTS}
    if _simple_key(text_key) == "description" and "score" in map(simple, worth):
        raise RowError(
            "a `score` with a `description` may be a level of a scale, which goes in --rubric. If "
            "it is what a criterion is worth, rename it `points`."
        )
    worth = worth or {key: value for key, value in fields.items() if _simple_key(key) in _POINTS}
    worth = worth or _stated_worth(text)

    left_out = {text_key, *worth, *_earlier_grade(given)}
    if worth:  # The points already say how much it matters.
        ranks = (key for key in given if _RANKS_IT.fullmatch(_simple_key(key)))
        left_out.update(key for key in ranks if _is_a_rank(fields[key]))

    tags: list[str] = []
    lines = [text]
    for key in sorted(given, key=str):
        if _simple_key(key) == "tags":
            tags += map(as_text, items_of(fields[key]))
        elif key not in left_out and fields[key] != text and _is_shown(key, fields[key]):
            lines.append(f"{as_text(key)}: {canonical_text(fields[key])}")
    return Criterion("\n".join(lines), _points(worth), tuple(tags))


def _earlier_grade(keys: list[Any]) -> list[Any]:
    """The keys that say whether an output met the criterion, and then those that say why."""
    grades = [key for key in keys if _GRADE.fullmatch(_simple_key(key))]
    return grades and [
        *grades,
        *(key for key in keys if _GRADERS_REASONS.fullmatch(_simple_key(key))),
    ]


def _is_a_rank(value: Any) -> bool:
    return isinstance(value, str) and _is_words(value) and not _NEGATIVE.fullmatch(simple(value))


def _stated_worth(text: str) -> dict[Any, Any]:
    """The points that open or close a text, as in "Is rude. (-2 points)"."""
    text = text.rstrip(". ")
    last_bracket = max(text.rfind("("), text.rfind("["), 0)
    stated = _STATED_POINTS.match(text) or _STATED_POINTS.fullmatch(text, last_bracket)
    return {"points": stated[1]} if stated else {}


def _points(worth: Mapping[Any, Any]) -> float:
    numbers = set()
    for key, given in worth.items():
        try:
            number = float(str(given).replace("−", "-"))
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            raise RowError(f"{key} must be a number, not {str(given)[:40]!r}.")
        numbers.add(number)
    if len(numbers) > 1:
        names = " and ".join(f"`{key}`" for key in worth)
        raise RowError(f"{names} differ. Keep one number, in `points`.")
    points = numbers.pop() if numbers else 1.0
    return int(points) if points.is_integer() else points


def _is_shown(key: Any, value: Any) -> bool:
    """Whether the judge gets a key that is not the text or the points. Words alone can be shown."""
    negative = isinstance(value, str) and _NEGATIVE.fullmatch(simple(value))
    if not negative and _ONLY_NAMES_IT.fullmatch(_simple_key(key)):
        return False
    if negative or _CHANGES_THE_SCORE.fullmatch(_simple_key(key)) or not _is_words(value):
        raise RowError(
            f"`{str(key)[:40]}` is {as_text(value)[:40]}, which would not count towards the score. "
            "Say what the criterion is worth in `points`, below 0 for a fault, and remove that key."
        )
    return True


def _is_words(value: Any) -> bool:
    if isinstance(value, Mapping):
        return all(map(_is_words, value.values()))
    if isinstance(value, list | tuple):
        return all(map(_is_words, value))
    return value is None or (isinstance(value, str) and not _NUMBER.fullmatch(value))
