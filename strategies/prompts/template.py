"""Users' own prompts. Placeholders are filled in one pass, so a case's text is never a template."""

import re
from collections.abc import Mapping, Sequence

import msgspec
from msgspec import Struct

from ...records import Case, Message, StackError, Text, UsageError, final
from ..parsing.answers import LETTERS
from . import other_syntax
from .material import Material, definitions, fence, passages
from .placeholders import INPUT, OUTPUT, PLACEHOLDER, REFERENCE, key_of, unwrapped

_CHATML = re.compile(r"<\|im_start\|>(system|user|assistant)\n(.*?)\n?<\|im_end\|>", re.DOTALL)
_OPENERS = (INPUT, OUTPUT, ("criterion",))

NEEDS_SCALE = (
    "--template rates one output at a time, and only you know the scale that it asks for. Give "
    "that with --scale, such as --scale 1-5 or --scale pass/fail, or in Python as scale='1-5'."
)

Template = tuple[Message, ...]


class _FastChatPrompt(Struct):
    name: str
    system_prompt: str
    prompt_template: str


class Templates(Struct, frozen=True):
    """One template under the name "", or FastChat's set, from which each case takes its own."""

    named: dict[str, Template]
    has_scale: bool = False  # Whether the options say what a rating is, as the text does.

    def only_rates(self) -> bool:
        """Whether it has a place for one output, and none for a second or for a criterion."""
        text = "\n".join(message.content for message in self.named.get("", ()))
        names = {key_of(match[1] or match[3] or "") for match in PLACEHOLDER.finditer(text)}
        others = {name + side for name in OUTPUT for side in ("_b", "_b_1", "_2")} | {"criterion"}
        return bool(names.intersection(OUTPUT)) and not names & others

    def choose(self, case: Case, outputs: Sequence[Text]) -> Template:
        if "" in self.named:
            return self.named[""]
        kind = {1: "single", 2: "pair"}.get(len(outputs), "list")
        version = "math-v1" if case.reference else "v2" if kind == "pair" else "v1"
        turns = "-multi-turn" if len(_said("user", case.input, outputs[0])) > 1 else ""
        name = f"{kind}-{version}{turns}"
        if name not in self.named:
            raise StackError(f"--template has no prompt named {name}, which this case needs.")
        return self.named[name]


def templates(text: str, system: str | None) -> Templates:
    """From plain text, ChatML as AlpacaEval writes it, or FastChat's judge_prompts.jsonl."""
    if text.lstrip().startswith('{"name"'):
        try:
            prompts = msgspec.json.Decoder(_FastChatPrompt).decode_lines(text)
        except msgspec.DecodeError as error:
            raise UsageError(f"--template is not a set of FastChat prompts: {error}.") from None
        return Templates(
            {
                row.name: (
                    Message("system", row.system_prompt),
                    Message("user", row.prompt_template),
                )
                for row in prompts
            }
        )
    whole = f"{system}\n{text}"
    text, system = unwrapped(text, whole), system and unwrapped(system, whole)
    messages = [Message(*parts) for parts in _CHATML.findall(text)]
    rest = _CHATML.sub("", text).strip().removesuffix("<|im_start|>assistant")
    if messages and rest:
        raise UsageError(
            f"--template has text outside its ChatML messages: {rest[:40]!r}. "
            "Put it between <|im_start|>ROLE and <|im_end|>, or remove it."
        )
    messages = messages or [Message("user", text)]
    return Templates({"": (*([Message("system", system)] if system else []), *messages)})


def _said(role: str, *texts: Text) -> list[Message]:
    """The turns of one role. A plain first text is the user's, and a later one the assistant's."""
    turns = []
    for index, text in enumerate(texts):
        messages = (
            (Message("assistant" if index else "user", text),) if isinstance(text, str) else text
        )
        turns += [message for message in messages if message.role == role]
    return turns


def values_of(case: Case, outputs: Sequence[Text], material: Material) -> dict[str, str]:
    """The placeholders for the case's texts, by the names that published prompts use."""
    attached = f"{material.attached(case.images, 'The instruction')}\n" if case.images else ""
    values = dict.fromkeys(INPUT, attached + material.plain(case.input))
    for turn, question in enumerate(_said("user", case.input, outputs[0]), 1):
        values[f"question_{turn}"] = material.content(question)
    for place, output in enumerate(outputs, 1):
        sides = (f"_{LETTERS[place - 1]}", f"_{place}") if len(outputs) > 1 else ("",)
        names = (name + side for name in OUTPUT for side in sides)
        values |= dict.fromkeys(names, material.plain(output, case.input))
        for turn, answer in enumerate(_said("assistant", case.input, output), 1):
            values[f"answer{sides[0]}_{turn}"] = material.content(answer)
    if case.reference:
        values |= dict.fromkeys(REFERENCE, final(case.reference))
        for turn, answer in enumerate(_said("assistant", "", case.reference), 1):
            values[f"ref_answer_{turn}"] = material.content(answer)
    if case.context:
        values["context"] = passages(case.context)
    if case.tools:
        values["tools"] = definitions(case)
    return values


def _fields(meta: Mapping[str, object], values: Mapping[str, str]) -> dict[str, str]:
    fields = {}
    for name, value in meta.items():
        text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
        fields[key_of(f"meta.{name}")] = text
        # A nested field that is named like a text is where --field took that text from.
        if not (isinstance(value, dict | list) and key_of(name) in values):
            fields[key_of(name)] = text
    return fields


class _Filler:
    """Gives each placeholder's text. `used` holds the names of the `values` that it gave."""

    def __init__(self, option: str, values: Mapping[str, str], meta: Mapping[str, object]) -> None:
        self.option, self.values, self.fields = option, values, _fields(meta, values)
        self.used: set[str] = set()

    def text(self, match: re.Match[str]) -> str | None:
        """None if the match is no placeholder."""
        doubled, command, single = match.groups()
        name, values = key_of(doubled or single or ""), self.values
        if name in values:
            if self.fields.get(name, values[name]) != values[name]:
                raise StackError(
                    f"{self.option} has {match[0]}, which is both built in and a field of this "
                    f"case. For the field, write {{meta.{name}}}. Otherwise rename the field."
                )
            self.used.add("reference" if name.startswith(REFERENCE) else name)
            return values[name]
        if name in self.fields:
            return self.fields[name]
        meant = self._is_meant(name, match.string) if doubled else not command
        if meant and re.fullmatch(r"[\w.]+", doubled or single or ""):
            known = sorted(known for known in {*values, *self.fields} if "." not in known)
            raise StackError(
                f"{self.option} has {match[0]}, which this case does not fill. It fills: "
                f"{', '.join(known)}."
            )
        return None

    def _is_meant(self, name: str, text: str) -> bool:
        """Doubled braces stand for single ones, unless all placeholders are written that way."""
        found = [match for match in PLACEHOLDER.finditer(text) if match[1] or match[3]]
        styles = {bool(match[1]) for match in found if key_of(match[1] or match[3]) in self.values}
        return name.startswith(REFERENCE) or styles == {True}


def _check_syntax(option: str, text: str, filler: _Filler) -> None:
    if found := other_syntax.first_in(text, frozenset(filler.fields), option == "--template"):
        raise StackError(
            f"{option} has {found[:60]}, which would reach the judge as it is. Only plain "
            "placeholders are filled, such as {input} or {{ input }}: no filters, conditions, "
            "loops or paths. For a nested field, use --field."
        )


def _literal(match: re.Match[str]) -> str:
    if match[2] or "{{" not in match.string:
        return match[0]
    return match[0].replace("{{", "{").replace("}}", "}")


def fill_rubric(rubric: str, case: Case, outputs: Sequence[Text]) -> str:
    """The rubric with the case's texts in it. They are fenced, since it is a system message."""
    filler = _Filler("--rubric", values_of(case, outputs, Material()), case.meta)
    _check_syntax("--rubric", rubric, filler)
    if not _has_plain_placeholders(rubric):
        return rubric

    def value(match: re.Match[str]) -> str:
        text = filler.text(match)
        return _literal(match) if text is None else f"{match[2] or ''}{fence(text)}"

    return PLACEHOLDER.sub(value, rubric)


def has_placeholders(text: str) -> bool:
    """Also those in a syntax that `fill_rubric` refuses, whatever fields they turn out to name."""
    return _has_plain_placeholders(text) or any(other_syntax.expressions(text, lambda _: True))


def _has_plain_placeholders(text: str) -> bool:
    return any(match[1] or match[3] for match in PLACEHOLDER.finditer(text))


def fill(
    template: Template, values: Mapping[str, str], meta: Mapping[str, object]
) -> tuple[list[Message], tuple[tuple[int, int], ...], set[str]]:
    """The messages, where their shared parts end, and the names of the `values` that were used.

    A part ends before the first placeholder of all, and before the first of each in `_OPENERS`.
    """
    filler, filled = _Filler("--template", values, meta), []
    _check_syntax("--template", "\n".join(part.content for part in template), filler)
    breaks: dict[object, tuple[int, int]] = {}
    for index, part in enumerate(template):
        text, done = "", 0
        for match in PLACEHOLDER.finditer(part.content):
            text, done = text + part.content[done : match.start()], match.end()
            if (value := filler.text(match)) is None:
                text += _literal(match)
                continue
            name = key_of(match[1] or match[3])
            opens = next((names for names in _OPENERS if name.startswith(names)), None)
            if opens or not breaks:
                breaks.setdefault(opens, (index, len(text)))
            text += (match[2] or "") + value
        filled.append(Message(part.role, text + part.content[done:]))
    outputs = {values[name] for name in filler.used if name.startswith(OUTPUT)}
    sides = {values[name] for name in values if re.fullmatch(r"output(_[a-z])?", name)}
    if not outputs or (len(outputs) < len(sides)):
        raise StackError(
            "--template leaves out an output. Add {output}, or {output_1} and {output_2}."
        )
    ends = [
        (index, at) if at else (index - 1, len(filled[index - 1].content))
        for index, at in breaks.values()
        if index or at
    ]
    return filled, tuple(dict.fromkeys(ends)), filler.used
