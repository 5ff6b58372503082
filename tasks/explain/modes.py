"""Failure modes: as a writer's reply gives them, and as a file holds them."""

import contextlib
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from ...config.toml import table
from ...records import UsageError, loads
from ...strategies.parsing.answers import spaced
from ...strategies.prompts.material import fence
from ...strategies.questionnaire import read_questionnaire
from ...strategies.questions import CRITERION

MOST_WRITTEN, MOST_ADDED, MOST_GIVEN = 8, 4, 30
LONGEST_NAME, LONGEST_DESCRIPTION = 60, 300
ASKING = f"{CRITERION.wording} "
"""The words for a rubric's criteria. Asked whether an output has a "fault", small judges say no."""

_MARKUP = re.compile(r'["“”<>`{}\[\]*#|\\:;=]')
_CATCH_ALL = re.compile(
    r"(all |any )?(others?|misc|miscellaneous|none|unknown|uncategori[sz]ed|n/a)"
    r"( of (these|them|the above)|[ /]+(failure|error|issue|problem|fault|mode|misc\w*)s?)*"
)
_NAMES = ("name", "mode", "failure mode", "title", "label", "category")
_DESCRIPTIONS = ("description", "definition", "explanation", "summary")
_BULLET = re.compile(r"(?:[-*•+]|#+(?: \d+[.)])?|\(?\d+[.)])[ \t]+")
_AFTER_A_NAME = re.compile(r"(?<=.)(?::|：| [-–—] )")
_OPENING_BRACKET = re.compile(r"[\[{]")
_FLAT_OBJECT = re.compile(r"\{[^{}]*\}")
_HEADER = f"""\
# Failure modes. Edit, add or remove them as you like.
# `judgeline explain RESULTS --modes FILE` sorts failures into them.
# `judgeline run CASES --questionnaire FILE` checks every output for each of them.
task = "{CRITERION.preamble}"
"""


class Mode(NamedTuple):
    name: str
    description: str

    @property
    def label(self) -> str:
        """What the judge answers with: the name, without what could pass for a prompt's markup."""
        plain = _MARKUP.sub(" ", self.name).replace("İ", "I")  # Its lower case is two characters.
        return " ".join(plain.split()).strip(" .,!?'_-")


NONE = Mode("none of these", "The failure fits none of the other modes.")


def _one_line(text: str, most: int) -> str:
    line = " ".join("".join(c if c.isprintable() else " " for c in text).split())
    return line if len(line) <= most else f"{line[: most - 1].rstrip()}…"


def _is_a_mode(mode: Mode) -> bool:
    """It is not if its name has no word, or is another way to say "none of these"."""
    key = spaced(mode.label)
    return any(map(str.isalnum, key)) and not _CATCH_ALL.fullmatch(key)


def written_modes(reply: str, known: Sequence[Mode] = ()) -> list[Mode]:
    """Those that are `known`, and any others in a writer's reply, which may be JSON or lines."""
    found = {spaced(mode.label): mode for mode in known}
    for name, description in list(_in_json(reply)) or _in_lines(reply):
        name = _one_line(name.strip(" *_`\"'"), LONGEST_NAME)
        mode = Mode(name, _one_line(description, LONGEST_DESCRIPTION) or name)
        if _is_a_mode(mode):
            found.setdefault(spaced(mode.label), mode)
    return list(found.values())[: len(known) + MOST_ADDED if known else MOST_WRITTEN]


def _in_json(reply: str) -> Iterator[tuple[str, str]]:
    """From the first bracket to the last or, where that is no JSON, from each object in it."""
    opening, end = _OPENING_BRACKET.search(reply), max(map(reply.rfind, "]}")) + 1
    for texts in ([reply[opening.start() : end]] if opening else [], _FLAT_OBJECT.findall(reply)):
        found: list[tuple[str, str]] = []
        for text in texts:
            with contextlib.suppress(ValueError, RecursionError):
                found += _in_value(loads(text))
        if found:
            yield from found
            return


def _in_value(value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, list):
        for item in value:
            if isinstance(item, str):
                name, _, description = item.partition(":")
                yield name, description
            else:
                yield from _in_value(item)
    elif isinstance(value, dict):
        texts = {spaced(key): text for key, text in value.items() if isinstance(text, str)}
        description = next((texts[key] for key in _DESCRIPTIONS if key in texts), "")
        if names := [texts[key] for key in _NAMES if key in texts]:
            yield names[0], description
        elif len(texts) < len(value):
            for inner in value.values():
                yield from _in_value(inner)
        elif not description and "error" not in texts:
            yield from value.items()


def _parts(line: str) -> tuple[str, str, str]:
    """Its bullet, the name, and what follows that."""
    bullet = marked[0] if (marked := _BULLET.match(line)) else ""
    name, *rest = _AFTER_A_NAME.split(line.removeprefix(bullet), 1)
    return bullet, name.rstrip("*_"), "".join(rest).lstrip("*_").lstrip()


def _in_lines(reply: str) -> Iterable[tuple[str, str]]:
    """Lines of "name: description". Where some have a bullet or a number, only those count."""
    items: list[list[str]] = []
    for line in filter(None, map(str.strip, reply.splitlines())):
        bullet, name, rest = _parts(line)
        key = spaced(name.strip("*_"))
        if key in _NAMES and rest:
            items.append(["-", rest, ""])
        elif items and key in _DESCRIPTIONS:
            items[-1][2] = rest
        elif items and items[-1][0] and not items[-1][2] and not bullet:
            items[-1][2] = line  # It stands under its name.
        elif bullet or (rest and len(name) <= LONGEST_NAME and not line.startswith(tuple('{["'))):
            items.append([bullet, name, rest])
    described = [item for item in items if item[2]]
    marked = [item for item in described or items if item[0]]
    # A single line with a colon is more often an apology than a list.
    return [(name, rest) for _, name, rest in marked or described * (len(described) > 1)]


def listing(modes: Sequence[Mode]) -> str:
    """For a prompt. A model wrote them, so they are material too."""
    return fence("\n".join(f"- {one.label}: {one.description}" for one in modes))


def modes_file(modes: Sequence[Mode]) -> str:
    """A questionnaire, whose score is the share of the modes that an output is free of."""
    answers = {"yes": {"value": 0}, "no": {"value": 1}}
    tables = (
        table(("criteria", one.name), {"question": ASKING + one.description, "categories": answers})
        for one in modes
    )
    return "\n".join((_HEADER, *tables))


def given_modes(text: str) -> list[Mode]:
    """The modes of such a file. Nothing that the user wrote is dropped in silence."""
    try:
        questions = read_questionnaire(text, None)
    except UsageError as error:
        problem = str(error).replace("--questionnaire", "--modes", 1)
        form = 'A mode is a table [criteria."NAME"], with question = "DESCRIPTION".'
        raise UsageError(f"{problem} {form}") from None
    found: dict[str, Mode] = {}
    for question in questions:
        name = question.criterion or ""
        mode = Mode(name, " ".join(question.wording.removeprefix(ASKING).split()))
        if not _is_a_mode(mode) or name != _one_line(name, LONGEST_NAME):
            raise UsageError(
                f"--modes: rename {name[:LONGEST_NAME]!r}. A name is one line of up to "
                f"{LONGEST_NAME} characters, and {NONE.name!r} is always there for the rest."
            )
        if (other := found.setdefault(spaced(mode.label), mode)) is not mode:
            raise UsageError(f"--modes: {other.name!r} and {name!r} are too alike. Rename one.")
    if len(found) > MOST_GIVEN:
        raise UsageError(f"--modes takes up to {MOST_GIVEN} modes, not {len(found)}.")
    return list(found.values())
