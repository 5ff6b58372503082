"""Suggestions for error messages and notices: which --field or --rows would read a file."""

import itertools
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from .fields import PAIR, Layout, fields_of, name_of
from .images import looks_like_image
from .limits import RowError
from .messages import is_chat, reply_in, role_of
from .names import looks_gold
from .values import Row, Steps, simple, unpacked

DEEPEST_SUGGESTION = 5
MOST_SUGGESTIONS = 3
LOOKED_AT = 50  # The fields of an object, or the items of a list.

_HINTS = {
    "input": "input|instruct|prompt|quest|quer|problem|task|messag|conversat|turns|traj|raw",
    "output": "out|resp|answer|complet|pred|generat|repl|summar|hypoth|candid|translat|sampl",
    "reference": "refer(?!red)|gold|target|expect|truth|ideal|correct|human|right",
    "context": "context|passage|doc|chunk|retriev|source|ctx|knowledge",
    "criteria": "criteri|rubric|checklist",
}
"""Words that order the suggestions. They never decide what is read."""
_SENTENCE = re.compile(r"\S\s+\S+\s+\S|[^\x00-\u2e7f]{6}")  # Chinese and Japanese have no spaces.
_SIDE = re.compile(r"(?<![a-z])[ab](?![a-z])|\d|chosen|rejected|(non.?|dis)?preferred")

Fields = list[tuple[str, Any]]


def flag(part: str, name: str) -> str:
    """A --field that can be pasted into a shell."""
    return f"--field {shlex.quote(f'{part}={name}')}"


def hints_at(part: str, name: Any) -> bool:
    if part == "reference" and looks_gold(name):
        return True
    hints = _HINTS.get(re.sub(r"(?<=output).*", "", part), part)
    return bool(re.search(hints, str(name), re.I) and not re.search(r"[_ ]id$|Id$", str(name)))


def content_kind(value: Any, depth: int = 0) -> str | None:
    """What a value holds that a judge could read. None for a number, an id or a short tag."""
    value = unpacked(value)
    if looks_like_image(value):
        return "images"
    if isinstance(value, str):
        return "text" if _SENTENCE.search(value[:2000]) else None
    if not isinstance(value, Mapping | list | tuple) or not value or depth > DEEPEST_SUGGESTION:
        return None
    first = value if isinstance(value, Mapping) else value[0]
    if isinstance(first, Mapping) and _is_tool(first):
        return "tools"
    if isinstance(first, Mapping) and role_of(first):
        return "messages"
    inner = itertools.islice(value.values() if isinstance(value, Mapping) else value, LOOKED_AT)
    kinds = {content_kind(item, depth + 1) for item in inner} - {None}
    if isinstance(value, Mapping):
        return "text" if kinds else None
    several = isinstance(first, Mapping) or (isinstance(first, str) and len(value) > 1)
    if kinds == {"images"}:
        return "images"
    return "a list" if kinds or several else None


def _is_tool(item: Mapping[Any, Any]) -> bool:
    tool = item["function"] if isinstance(item.get("function"), Mapping) else item
    schema = "name" in tool and ("parameters" in tool or "input_schema" in tool)
    return schema or "functionDeclarations" in tool


def _texts(value: Any, steps: Steps) -> Iterator[tuple[Steps, Any]]:
    """Each place within a value that could be read as a text. `*` stands for a longer list."""
    value = unpacked(value)
    if isinstance(value, str) or content_kind(value) == "messages" or reply_in(value) is not value:
        yield steps, value
    elif len(steps) < DEEPEST_SUGGESTION and isinstance(value, Mapping):
        for key, item in itertools.islice(value.items(), LOOKED_AT):
            yield from _texts(item, (*steps, key))
    elif len(steps) < DEEPEST_SUGGESTION and isinstance(value, list | tuple) and value:
        yield from _texts(value[0], (*steps, "*" if value[1:] and "*" not in steps else "0"))


def _candidates(part: str, fields: Fields) -> list[str]:
    """The paths in these fields that could hold a part, the likeliest first."""
    found: Iterable[tuple[Steps, Any]] = (((name,), value) for name, value in fields)
    if part not in ("context", "criteria"):
        found = (text for name, value in fields for text in _texts(value, (name,)))
    ranks = {}
    for steps, value in found:
        last = next(step for step in reversed(steps) if step not in ("*", "0") or step is steps[0])
        if part.startswith("output") and looks_gold(last):
            continue
        unlikely = not (hints_at(part, name_of(steps)) or content_kind(value))
        gold = part != "reference" and hints_at("reference", name_of(steps))
        vague = not hints_at(part, last), simple(last) == "answer", not content_kind(value)
        ranks[name_of(steps)] = (unlikely, gold, *vague)
    nested = [path for path in ranks if "." in path and len(fields) == 1]
    likely = [path for path in ranks if not ranks[path][0]] or nested
    return sorted(likely, key=ranks.__getitem__)


def _flag_for(part: str, path: str) -> str:
    if part in ("output", "outputs") and ".*" in path:
        return flag("outputs", path.removesuffix(".*"))
    return flag("output" if part == "outputs" else part, path.replace(".*", ".0"))


def output_flag(name: str, value: Any) -> str:
    """The --field that would read this field, or the likeliest text within it, as the output."""
    return _flag_for("output", next(iter(_candidates("output", [(name, value)])), name))


def suggest_field(part: str, fields: Fields) -> str:
    """The flags that would read a part from these fields."""
    flags = [_flag_for(part, path) for path in _candidates(part, fields)[:MOST_SUGGESTIONS]]
    return f"Try {', or '.join(flags)}." if flags else f"Name it with --field {part}=NAME."


def _suggest_pair(fields: Fields) -> str:
    """The flags for fields whose names differ only in their side, as reply_0 and reply_1 do."""
    families: dict[str, list[str]] = {}
    for name, value in fields:
        names_a_side = hints_at("output", name) and _SIDE.search(name.lower())
        if content_kind(value) in ("text", "messages") or (names_a_side and isinstance(value, str)):
            families.setdefault(_SIDE.sub("", name.lower()), []).append(name)
    for first, second, *more in (names for names in families.values() if names[1:]):
        pair = f"{flag('output_1', first)} {flag('output_2', second)}"
        return f"Try {flag('outputs', '+'.join([first, second, *more])) if more else pair}."
    return ""


class MissingPart(RowError):
    """No field holds a part that every case needs. The message says what would mend that."""

    def __init__(self, part: str, row: Row, layout: Layout) -> None:
        free = set(layout.meta)
        if part in PAIR:  # The side that was found may belong to another pair.
            free.update(steps[0] for side in PAIR for steps in layout.parts.get(side, ()))
        fields = [(str(key), value) for key, value in row.items() if key in free]
        advice = suggest_field(part, fields)
        if part == "input":
            advice = suggest_rows(row) or _suggest_list_as_rows(fields) or advice
        elif part == "output":
            advice = _suggest_pair(fields) or f"{advice} For a pair, name output_1 and output_2."
        elif part in PAIR:
            advice = _suggest_pair(fields) or advice
        super().__init__(f"No field holds the {part}. {advice} {fields_of(row)}")


def _suggest_list_as_rows(fields: Fields) -> str:
    """If the likeliest input is in each item of a list, those items are the rows."""
    place, within, _ = next(iter(_candidates("input", fields)), "").partition(".*.")
    return _rows_at(place) if within else ""


def _rows_at(place: str) -> str:
    return f"Use --rows {shlex.quote(place)} if it holds many cases."


def is_columnar(row: Row) -> bool:
    """Whether this is a whole table: columns of one length, or rows under their ids."""
    if len(row) < 2 or not all(isinstance(held, list | dict) for held in row.values()):
        return False
    shapes = {len(held) if isinstance(held, list) else frozenset(held) for held in row.values()}
    alike = len(shapes) == 1 and not any(map(is_chat, row.values()))
    return alike or {"columns", "data"} <= row.keys()


def suggest_rows(row: Row) -> str:
    """The --rows that would find the cases, if this looks like a document that holds them."""
    lists = _row_lists((str(key), value) for key, value in row.items())
    place = "." if is_columnar(row) else max(lists, default=(0, ""))[1]
    return _rows_at(place) if place else ""


def _row_lists(fields: Iterable[tuple[str, Any]], depth: int = 0) -> Iterator[tuple[int, str]]:
    """Each list of objects that look like cases, with a measure of how much it holds."""
    for name, value in fields:
        if isinstance(value, Mapping) and depth < DEEPEST_SUGGESTION:
            inner = itertools.islice(value.items(), LOOKED_AT)
            yield from _row_lists(((f"{name}.{key}", item) for key, item in inner), depth + 1)
        elif isinstance(value, list) and value and content_kind(value) != "messages":
            paths = [name_of(steps) for steps, _ in _texts(value[0], ())]
            if all(any(hints_at(part, path) for path in paths) for part in ("input", "output")):
                yield len(paths) * len(value), name
