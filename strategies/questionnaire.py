"""Questions as users write them: a scale on the command line, and categories or a questionnaire
in TOML."""

import math
import re
import tomllib
from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from ..records import PASSES, UsageError
from .kinds import kinds
from .kinds.base import Kind
from .kinds.categories import Categories, Category
from .kinds.scale import Scale
from .parsing.answers import spaced
from .questions import PARTS, Question

T = TypeVar("T")
MOST_CATEGORIES = 100


class _Described(Struct, forbid_unknown_fields=True):
    description: str = ""
    value: float | None = None


class _Categories(Struct, forbid_unknown_fields=True):
    categories: dict[str, _Described | str]
    question: str = ""
    task: str = ""


class _Entry(Struct, forbid_unknown_fields=True):
    question: Annotated[str, Meta(min_length=1)]
    weight: Annotated[float, Meta(gt=0, le=1e9)] = 1
    scale: str | None = None
    anchors: dict[float, str] = {}
    categories: dict[str, _Described | str] = {}
    sees: list[Literal["input", "output", "context", "reference", "tools", "images"]] | None = None
    shows_input: bool = True


class _Questionnaire(Struct, forbid_unknown_fields=True):
    criteria: dict[str, _Entry]
    task: str = "Read the output below, and answer the question about it."
    scale: str = "1-5"


def kind_of(scale: str) -> Kind:
    """The kind of answer that --scale names. Names between slashes are categories."""
    text = scale.strip()
    for kind in kinds().values():
        if chosen := kind.from_scale(text):
            return chosen
    names = [name.strip() for name in text.split("/")]
    numbers = len(names) == 2 and all(name.isdigit() for name in names) and text != "0/1"
    if len(names) < 2 or numbers or text.endswith(".toml"):
        raise UsageError(
            "A scale is LOW-HIGH, such as 1-5, or pass/fail, or categories, such as "
            f"correct/incorrect/unsure, not {scale!r}. For a file, use --categories."
        )
    scored = len(names) == 2 and {PASSES.get(name.lower()) for name in names} == {0, 1}
    return _categories(
        [Category(name, "", PASSES[name.lower()] if scored else None) for name in names]
    )


def _categories(categories: list[Category]) -> Categories:
    names = [spaced(category.name) for category in categories]
    if not 2 <= len(names) <= MOST_CATEGORIES:
        raise UsageError(f"Give from 2 to {MOST_CATEGORIES} categories, not {len(names)}.")
    for name, category in zip(names, categories, strict=True):
        if not re.search(r"[^\W_]", name) or not category.name.isprintable():
            raise UsageError(f"A category's name is a line with a word, unlike {category.name!r}.")
        if names.count(name) > 1:
            raise UsageError(f"The category {category.name!r} is named twice.")
        if not math.isfinite(category.value or 0):
            raise UsageError(f"The value of the category {category.name!r} is {category.value}.")
    if len({category.value for category in categories} - {None}) == 1:
        raise UsageError("Give the categories values that differ, or none.")
    return Categories(tuple(categories))


def _described(table: dict[str, _Described | str]) -> Categories:
    entries = {
        name: _Described(one) if isinstance(one, str) else one for name, one in table.items()
    }
    return _categories(
        [Category(name, one.description, one.value) for name, one in entries.items()]
    )


def _parsed(text: str, shape: type[T], option: str) -> T:
    try:
        return msgspec.convert(tomllib.loads(text), shape, str_keys=True)
    except (tomllib.TOMLDecodeError, msgspec.ValidationError, RecursionError) as error:
        raise UsageError(f"{option}: {error}.") from None


def read_categories(text: str) -> Question:
    given = _parsed(text, _Categories, "--categories")
    return Question(_described(given.categories), given.question, given.task)


def read_questionnaire(text: str, scale: str | None) -> list[Question]:
    """`scale` goes before the file's own, for the questions that have none."""
    given = _parsed(text, _Questionnaire, "--questionnaire")
    if not given.criteria:
        raise UsageError("--questionnaire needs a [criteria.NAME] table with a question.")
    questions = []
    for name, entry in given.criteria.items():
        try:
            kind = _kind_of_entry(entry, scale or given.scale)
        except UsageError as error:
            raise UsageError(f"--questionnaire, [criteria.{name}]: {error}") from None
        question = Question(kind, entry.question, given.task, name, entry.weight)
        if entry.sees is not None:
            question = seeing(question, *entry.sees)
        if not entry.shows_input:
            question = replace(question, hidden=question.hidden | {"input"})
        questions.append(question)
    return questions


def seeing(question: Question, *parts: str) -> Question:
    """The question, shown the output and these parts of a case, and no others."""
    hidden = frozenset(PARTS) - {"output", *parts}
    return replace(
        question, hidden=hidden, needs=frozenset(parts), with_reference="reference" in parts
    )


def _kind_of_entry(entry: _Entry, usual: str) -> Kind:
    if entry.categories and entry.scale:
        raise UsageError("Give a scale or categories, not both.")
    kind = _described(entry.categories) if entry.categories else kind_of(entry.scale or usual)
    if not entry.anchors:
        return kind
    if not (isinstance(kind, Scale) and all(map(kind.allows, entry.anchors))):
        raise UsageError("Anchors describe scores on a scale of numbers, and must lie on it.")
    return replace(kind, anchors=tuple(sorted(entry.anchors.items())))
