"""Files of responses, sorted by model and matched to a benchmark's questions."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from msgspec.structs import replace

from ....readers.join import beside, model_names
from ....readers.rows import read_rows
from ....readers.values import simple
from ....records import Case, Notice, Problem, Text, UsageError
from .base import Sources

_RESPONSES = ("predictedanswer", "prediction", "completion", "response", "output")
_AUTHORS = ("model", "modelid", "generator")

T = TypeVar("T")
Key = int | str

Answer = tuple[str | None, Key | None, T]
"""The model that a row names, the question that it answers, and its response."""


class Responses(NamedTuple, Generic[T]):
    """One model's responses in one file, by question. A --candidate has no file."""

    name: str
    path: str | None
    found: dict[Key, T]


def normalized(text: str) -> str:
    """A question as it is matched, since editors change white space and how accents are coded."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def by_model(
    sources: Sources,
    read: Callable[[str], Iterable[Answer[T]]],
    keys: Collection[Key],
    notice: Notice,
    fields: str,
) -> list[Responses[T]]:
    """The models in the user's files, with any --baseline first, and then the candidates.

    A name that another file or a --candidate has too gets its file's name added, so that no report
    pools the two. Unused rows get a notice. `fields` says what a row needs, if none is of use.
    """
    baseline = sources.reading.baseline
    paths = beside(baseline, sources.responses)
    files = dict(zip(paths, model_names(paths, [None] * len(paths)), strict=True))
    models: list[Responses[T]] = []
    for path in paths:
        matched = _matched(path, read(path), keys, notice)
        if not any(matched.values()):
            raise UsageError(f"{path} answers nothing in this benchmark. Give rows with {fields}.")
        models += (Responses(name or files[path], path, found) for name, found in matched.items())
    for name, path, found in models:
        if lacking := len(keys) - len(found):
            notice(f"{path} lacks {lacking:,} of {len(keys):,} responses of {name}.")
    if baseline and sum(model.path == paths[0] for model in models) > 1:
        raise UsageError(f"--baseline {baseline} holds several models. Give it only one.")
    models += (Responses(name, None, {}) for name in sources.benching.candidate)
    uses = Counter(model.name for model in models)
    return [
        Responses(f"{name} ({files[path]})" if path and uses[name] > 1 else name, path, found)
        for name, path, found in models
    ]


def with_outputs(
    case: Case, key: Key, models: Sequence[Responses[T]], output: Callable[[T], Text | None]
) -> Case:
    """The case with each model's name, and the `output` in its response if it has a file."""
    case = replace(case, models=(*case.models, *(model.name for model in models)))
    for _, path, found in models:
        if path is None:
            continue
        if key not in found or (text := output(found[key])) is None:
            return replace(case, outputs=(), problem=Problem("missing", f"{path} has no response."))
        case = replace(case, outputs=(*case.outputs, text))
    return case


def answered(
    questions: Sequence[tuple[Key, Case]],
    sources: Sources,
    read: Callable[[str], Iterable[Answer[Text | None]]],
    notice: Notice,
    fields: str,
) -> Iterator[Case]:
    """Each question with the response of each model that `by_model` finds. A null one is empty."""
    for model in by_model(sources, read, dict(questions), notice, fields):
        if nulls := sum(text is None for text in model.found.values()):
            notice(f"{nulls:,} response(s) in {model.path} are null, and are graded as empty.")
        for key, case in questions:
            yield with_outputs(case, key, [model], lambda text: text or "")


def plain_rows(
    key_of: Callable[[dict[str, Any]], Key | None], path: str
) -> Iterator[Answer[Text | None]]:
    """For a benchmark that has no format of its own for responses.

    `key_of` is given the row under `simple` names.
    """
    for number, fields in enumerate(read_rows(path), 1):
        row = {simple(name): value for name, value in fields.items()}
        model = next((str(row[name]) for name in _AUTHORS if row.get(name)), None)
        match [row[name] for name in _RESPONSES if name in row]:
            case []:
                yield model, None, ""
            case [None, *_]:
                yield model, key_of(row), None
            case [str() | int() | float() as text, *_] | [[*_, {"content": str(text)}], *_]:
                yield model, key_of(row), str(text)
            case _:
                raise UsageError(f"{path}, row {number}: A response must be text or chat messages.")


def _matched(
    path: str, rows: Iterable[Answer[T]], keys: Collection[Key], notice: Notice
) -> dict[str | None, dict[Key, T]]:
    models: dict[str | None, dict[Key, T]] = {}
    unmatched = repeats = 0
    for model, key, response in rows:
        if model:  # Even one with no usable row gets its results, as missing.
            models.setdefault(model, {})
        if key is None or key not in keys:
            unmatched += 1
            continue
        found = models.setdefault(model or None, {})
        repeats += key in found
        found[key] = response
    if unmatched:
        notice(f"{unmatched:,} row(s) of {path} answer nothing in this benchmark.")
    if repeats:
        notice(f"{repeats:,} row(s) of {path} answer a question again. The last counts.")
    return models
