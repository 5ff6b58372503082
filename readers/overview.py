"""The notice that says, before anything is paid for, what the judge will and will not see."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from ..records import Notice
from .advice import flag, hints_at, holding
from .fields import OUTPUTS, Layout, name_of
from .messages import is_reply
from .values import Steps, as_text, dig, is_blank, simple, unpacked

MOST_NAMED = 12
TELLING_ROWS = 5  # From so many rows on, a short field that hardly repeats is no tag.
_SHOWN = ("input", *OUTPUTS, "context", "criteria", "image", "tools")

Row = Mapping[Any, Any]


class Overview:
    """Says each thing once, however many files or layouts it holds for.

    `used` has the simple names of other fields that reach the judge, as through a template.
    If the user has `named` the outputs among the parts, no other field is suggested for them.
    Without `routine`, a layout that leaves nothing out gets no notice.
    """

    def __init__(self, notice: Notice, used: set[str], named: Iterable[str], routine: bool) -> None:
        self._notice, self._used, self._routine = notice, used, routine
        self._settled = OUTPUTS if any(part in OUTPUTS for part in named) else ()
        self._said: set[str] = set()
        self._named: set[str] = set()

    def say(self, line: str) -> None:
        if line not in self._said:
            self._said.add(line)
            self._notice(line)

    def look_over(self, rows: Sequence[Row], plan: Layout, first: bool) -> None:
        """`rows` are the first few that have this layout, and `first` tells a file's first."""
        left = {
            name: values
            for name, values in _left_over(rows, plan).items()
            if name not in self._named and simple(name) not in self._used
        }
        outputs = [value for row in rows for value in _values(row, plan, OUTPUTS)]
        terse = bool(outputs) and not any(map(holding, outputs))
        unseen = {name: held[0] for name, held in left.items() if _is_content(name, held, terse)}
        renamed = any(simple(plan.name(part)) != simple(part) for part in plan.parts)
        routine = _summary(plan, {}, ())
        if unseen or (first and renamed and self._routine and routine not in self._said):
            self._named |= left.keys()
            short = [name for name in left if name not in unseen]
            self.say(_summary(plan, unseen, short, settled=self._settled))
            self._said.add(routine)
        for line in _doubts(rows, plan) if first else ():
            self.say(line)


def _values(row: Row, plan: Layout, parts: Sequence[str]) -> list[Any]:
    return [dig(row, steps) for part in parts for steps in plan.parts.get(part, ())]


def _left_over(rows: Sequence[Row], plan: Layout) -> dict[str, list[Any]]:
    """The values of each field that no part is read from, unless the judge gets them anyway."""
    paths = {steps for place in plan.parts.values() for steps in place}
    left: dict[str, list[Any]] = {}
    for row in rows:
        shown = _values(row, plan, _SHOWN)
        for steps in _unread([(key,) for key in plan.meta], row, paths):
            value = dig(row, steps)
            if not is_blank(value) and not (holding(value) and _repeats(value, shown)):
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
    """Whether a field holds something to read, or short answers that could be the real outputs."""
    if any(map(holding, values)):
        return True
    words = [one for one in values if isinstance(one, str) and not any(map(str.isdigit, one[:99]))]
    varied = len(words) >= TELLING_ROWS and len(set(words)) > 0.75 * len(values)
    return varied or (bool(words) + terse + hints_at("output", name) >= 2)


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - MOST_NAMED} more" * (len(names) > MOST_NAMED)
    return ", ".join(name[:60] for name in names[:MOST_NAMED]) + more


def _summary(
    plan: Layout, unseen: Mapping[str, Any], short: Sequence[str], settled: Sequence[str] = ()
) -> str:
    shown = [f"{part}={plan.name(part)}" for part in _SHOWN if part in plan.parts]
    others = [f"{part}={plan.name(part)}" for part in plan.parts if part not in _SHOWN]
    uses = [use for name, value in unseen.items() if (use := _use(name, value, plan))]
    uses = [(part, name) for part, name in uses if part not in settled]
    flags = ", ".join(flag(part, name) for part, name in dict(reversed(uses)).items())
    sentences = [
        f"The judge sees {', '.join(shown)}" + f", and not {_listed([*unseen])}" * bool(unseen),
        unseen and f"To change that, use {flags or '--field'}",
        others and f"Also read: {', '.join(others)}",
        short and f"Only kept in meta: {_listed(short)}",
    ]
    return " ".join(f"{sentence}." for sentence in sentences if sentence)


def _use(name: str, value: Any, plan: Layout) -> tuple[str, str] | None:
    """The part that a field is likely to be meant for, and the value for its --field."""
    kind = holding(value)
    if kind in ("images", "tools"):
        return "tools" if kind == "tools" else "image", name
    if kind == "messages" and is_reply(unpacked(value)):
        return "input", name
    if kind == "messages" or "system" in simple(name):
        return "input", f"{name}+{plan.name('input')}"
    for part in ("criteria", "context", "reference"):
        if hints_at(part, name) and part not in plan.parts:
            return part, name
    if hints_at("output", name) and isinstance(value, str | int | float):
        if "output_1" in plan.parts:
            return "outputs", f"{plan.name('output_1')}+{plan.name('output_2')}+{name}"
        return "reference" if simple(name) == "answer" else "output", name
    return None


def _doubts(rows: Sequence[Row], plan: Layout) -> Iterator[str]:
    """What is read as it stands, though it looks like a mistake."""
    where = "the first row" if len(rows) == 1 else f"each of the first {len(rows)} rows"
    for part in filter(plan.parts.__contains__, OUTPUTS):
        values = [value for row in rows for value in _values(row, plan, [part])]
        if all(isinstance(value, str) and is_blank(value) for value in values):
            yield (
                f"{plan.name(part)} is blank in {where}, and is judged as empty text. If the "
                f"outputs are in another field, name it with --field {part}=NAME."
            )
    asked, outputs = _values(rows[0], plan, ["input"]), _values(rows[0], plan, OUTPUTS)
    if len(asked) != 1 or not outputs:
        return
    name = plan.name("input")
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
