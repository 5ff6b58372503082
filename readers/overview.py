"""The notice that says, before anything is paid for, what the judge will and will not see."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from ..records import Notice
from .advice import content_kind, flag, hints_at
from .fields import OUTPUTS, Layout, name_of
from .gold import may_be_verdicts
from .messages import is_reply
from .names import looks_generated, looks_gold
from .values import Row, Steps, as_text, dig, is_blank, simple, unpacked

MOST_NAMED = 12
TELLING_ROWS = 5  # From so many rows on, a short field that hardly repeats is no tag.
_SHOWN = ("input", *OUTPUTS, "context", "criteria", "image", "tools")


class Overview:
    """Says each thing once, however many files or layouts it holds for.

    `used` has the simple names of other fields that reach the judge, as through a template.
    If the user has `named` the outputs among the parts, no other field is suggested for them.
    Without `routine`, a layout that leaves nothing out gets no notice.
    """

    def __init__(
        self,
        notice: Notice,
        used: set[str],
        named: Iterable[str],
        shows_reference: bool,
        routine: bool,
    ) -> None:
        self._seen = (*_SHOWN, "reference") if shows_reference else _SHOWN
        self._notice, self._used, self._routine = notice, used, routine
        self._settled = OUTPUTS if any(part in OUTPUTS for part in named) else ()
        self._said: set[str] = set()
        self._named: set[str] = set()

    def say(self, line: str) -> None:
        if line not in self._said:
            self._said.add(line)
            self._notice(line)

    def look_over(self, rows: Sequence[Row], layout: Layout, first: bool) -> None:
        """`rows` are the first few that have this layout, and `first` tells a file's first."""
        left = {
            name: values
            for name, values in _left_over(rows, layout).items()
            if name not in self._named and simple(name) not in self._used
        }
        outputs = [value for row in rows for value in _values(row, layout, OUTPUTS)]
        terse = bool(outputs) and not any(map(content_kind, outputs))
        unseen = {name: held[0] for name, held in left.items() if _is_content(name, held, terse)}
        renamed = any(simple(layout.name(part)) != simple(part) for part in layout.parts)
        routine = _summary(layout, self._seen, {}, ())
        if unseen or (first and renamed and self._routine and routine not in self._said):
            self._named |= left.keys()
            short = [name for name in left if name not in unseen]
            self.say(_summary(layout, self._seen, unseen, short, settled=self._settled))
            self._said.add(routine)
        if first:
            for line in _warnings(rows, layout):
                self.say(line)


def _values(row: Row, layout: Layout, parts: Sequence[str]) -> list[Any]:
    return [value for _, value in layout.fields(row, *parts)]


def _left_over(rows: Sequence[Row], layout: Layout) -> dict[str, list[Any]]:
    """The values of each field that no part is read from, unless the judge gets them anyway."""
    paths = {steps for place in layout.parts.values() for steps in place}
    left: dict[str, list[Any]] = {}
    for row in rows:
        shown = _values(row, layout, _SHOWN)
        for steps in _unread([(key,) for key in layout.meta], row, paths):
            value = dig(row, steps)
            if not is_blank(value) and not (content_kind(value) and _repeats(value, shown)):
                left.setdefault(name_of(steps), []).append(value)
    return left


def _unread(fields: list[Steps], row: Row, paths: set[Steps]) -> Iterator[Steps]:
    """Of an object that is read in part, these are its other fields."""
    for steps in fields:
        if not any(path[: len(steps)] == steps for path in paths):
            yield steps
        elif steps not in paths and isinstance(value := unpacked(dig(row, steps)), Mapping):
            yield from _unread([(*steps, key) for key in value], row, paths)


def _repeats(value: Any, shown: list[Any]) -> bool:
    """Whether the judge gets the same under another name, as a prompt within its conversation."""
    if isinstance(value, str):
        return any(
            value in each if isinstance(each, str) else as_text([value])[1:-1] in as_text(each)
            for each in shown
        )
    return isinstance(value, list | dict) and value in shown


def _is_content(name: str, values: list[Any], terse: bool) -> bool:
    """Whether a field holds something to read, or short answers that could be the real outputs.

    `terse` says that the outputs which are read are short too.
    """
    if any(map(content_kind, values)):
        return True
    words = [one for one in values if isinstance(one, str) and not any(map(str.isdigit, one[:99]))]
    varied = len(words) >= TELLING_ROWS and len(set(words)) > 0.75 * len(values)
    signs = [bool(words), terse, hints_at("output", name) or looks_gold(name)]
    return varied or signs.count(True) >= 2


def _join_names(names: Sequence[str]) -> str:
    more = f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
    return ", ".join(name[:60] for name in names[:MOST_NAMED]) + more


def _summary(
    layout: Layout,
    seen: Sequence[str],
    unseen: Mapping[str, Any],
    short: Sequence[str],
    settled: Sequence[str] = (),
) -> str:
    shown = [f"{part}={layout.name(part)}" for part in seen if part in layout.parts]
    others = [f"{part}={layout.name(part)}" for part in layout.parts if part not in seen]
    uses = [use for name, value in unseen.items() if (use := _likely_part(name, value, layout))]
    uses = [(part, name) for part, name in uses if part not in settled]
    flags = ", ".join(flag(part, name) for part, name in dict(reversed(uses)).items())
    summary = f"The judge sees {', '.join(shown)}"
    if unseen:
        summary += f", and not {_join_names([*unseen])}. To change that, use {flags or '--field'}"
    if others:
        summary += f". Also read: {', '.join(others)}"
    if short:
        summary += f". Only kept in meta: {_join_names(short)}"
    return f"{summary}."


def _likely_part(name: str, value: Any, layout: Layout) -> tuple[str, str] | None:
    """The part that a field is likely to be meant for, and the value for its --field."""
    kind = content_kind(value)
    if kind in ("images", "tools"):
        return "tools" if kind == "tools" else "image", name
    if kind == "messages" and is_reply(unpacked(value)):
        return "input", name
    if kind == "messages" or "system" in simple(name):
        return "input", f"{name}+{layout.name('input')}"
    if "reference" in layout.named and "reference" not in layout.parts and looks_gold(name):
        return None  # It is hidden on purpose.
    for part in ("criteria", "context", "reference"):
        if hints_at(part, name) and part not in layout.parts:
            return part, name
    if looks_gold(name):
        return "reference", name
    if hints_at("output", name) and isinstance(value, str | int | float):
        if "output_1" in layout.parts:
            return "outputs", f"{layout.name('output_1')}+{layout.name('output_2')}+{name}"
        if simple(name) == "answer":
            return "reference", name
        if looks_generated(name) or "answer" not in simple(name):  # Other answers may be gold.
            return "output", name
    return None


def _warnings(rows: Sequence[Row], layout: Layout) -> Iterator[str]:
    """What is read as it stands, though it looks like a mistake."""
    where = "the first row" if len(rows) == 1 else f"each of the first {len(rows)} rows"
    for part in filter(layout.parts.__contains__, OUTPUTS):
        values = [value for row in rows for value in _values(row, layout, [part])]
        if all(isinstance(value, str) and is_blank(value) for value in values):
            yield (
                f"{layout.name(part)} is blank in {where}, and is judged as empty text. If the "
                f"outputs are in another field, name it with --field {part}=NAME."
            )
    if may_be_verdicts(rows, layout):
        name = layout.name("reference")
        yield (
            f"{name} is read as the reference answer, which the judge may be shown. If it is the "
            f"verdict that the judge should reach, use {flag('label', name)}."
        )
    asked, outputs = _values(rows[0], layout, ["input"]), _values(rows[0], layout, OUTPUTS)
    if len(asked) != 1 or not outputs:
        return
    name = layout.name("input")
    if all(map(_is_list_in_text, [*asked, *outputs])):
        yield (
            f"{name} and the outputs are lists written as text, and are judged as they stand. For "
            f"their first turns alone, use {flag('input', name + '.0')}, and so for the outputs."
        )
    elif is_reply(chat := unpacked(asked[0])) and not _repeats(outputs[0], [chat[-1]]):
        yield (
            f"{name} ends with an assistant's turn, which the judge sees as part of the input. If "
            f"that is the expected answer, use {flag('input', name + '[:-1]')}."
        )


def _is_list_in_text(value: Any) -> bool:
    listed = unpacked(value) if isinstance(value, str) else None
    return isinstance(listed, list) and any(isinstance(item, str) for item in listed)
