"""Cases, and what the judge answered on them, as the page's script gets them."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ...records import Result, Text
from ...strategies.kinds.base import Ends, Kind
from ..judgment import Answer, Judgment
from ..labelling.codes import Picked, code_of, suffix_of
from ..labelling.picking import Blind
from ..labelling.questions import Asked
from ..labelling.review import label_column
from ..labelling.wording import Wordings
from ..report.kinds import figures_of
from ..report.names import DEFAULT_SETUP, scale_name
from ..report.suite import no_suites
from ..served import ServedPairs, versions

CHARACTERS = 30_000
IMAGE_BYTES = 4_000_000
VOTES = 200
_NO_SUITE = no_suites(None)


class Origin(NamedTuple):
    """What places a result in a row of the report. `group` is JSON."""

    judge: str
    strategy: str
    candidate: str | None
    baseline: str | None
    suite: str | None
    setup: str
    question: str
    scale: str | None
    source: str | None
    models: tuple[str, ...]
    group: bytes
    served_by: tuple[str, ...]

    @classmethod
    def of(cls, judgment: Judgment, group: bytes) -> "Origin":
        result = judgment.result
        run = result.judge, result.strategy, *judgment.pairing, result.suite
        kind = figures_of(judgment.kind.reported_as)
        asked = result.setup, kind.name, kind.scale(judgment, _NO_SUITE)
        return _origin(run, asked, result.source, judgment.models, group, judgment.served())


@functools.lru_cache(1024)
def _origin(
    run: tuple[str, str, str | None, str | None, str | None],
    asked: tuple[str, str, Ends | None],
    source: str | None,
    models: tuple[str, ...],
    group: bytes,
    served: ServedPairs,
) -> Origin:
    """Most results share their origin with many others, so each is put into words once."""
    (*_, suite), (setup, question, scale) = run, asked
    in_words = setup or DEFAULT_SETUP, question, scale_name(scale, suite)
    return Origin(*run, *in_words, source, models, group, tuple(versions(served).values()))


@functools.lru_cache(1024)
def origin_fields(origin: Origin) -> dict[str, Any]:
    return _present(origin._asdict() | {"group": msgspec.Raw(origin.group)})


class ShownAnswer(Struct, frozen=True, omit_defaults=True, gc=False):
    """`verdict` and `label` are in words, and equal where the two agree.

    `flags` holds those of wrong, inconsistent, failed and proxy that apply. `error` is the score's
    distance from a label that is a number. `best` has the numbers of the winning outputs.
    `settled` is a proxy's answer, which is no verdict.
    `raters` has each rater's name and own label, after the case's own label, which has no name.
    """

    verdict: str | None
    label: str | None
    flags: tuple[str, ...]
    criterion: str | None = None
    score: float | None = None
    error: float | None = None
    points: float | None = None
    tags: tuple[str, ...] = ()
    best: tuple[int, ...] = ()
    status: str = "ok"
    raters: tuple[tuple[str, str], ...] = ()
    settled: str | None = None


def _shown(answer: Answer, ok: bool) -> ShownAnswer:
    kind, value, label = answer.kind, answer.value, answer.label()
    distance, comparable = None, kind.shares_scale_with_labels and label is not None
    if comparable and answer.score is not None and isinstance(label, int | float):
        distance = abs(answer.score - label)
    flags: tuple[str, ...] = ()
    if value is None and not ok:
        flags = ("failed",)
    elif value is not None and comparable and answer.agreement(label) < 0.5:
        flags = ("wrong",)
    line = answer.rubric_line
    points, tags = (line.points, line.tags) if line else (None, ())
    verdict = None if value is None else kind.in_words(value, answer.scale)
    truth = None if label is None else kind.in_words(label, answer.scale)
    shown = ShownAnswer(
        verdict, truth, flags, answer.criterion, answer.score, distance, points, tags
    )
    return replace(shown, raters=_raters(answer)) if answer.labels else shown


def _raters(answer: Answer) -> tuple[tuple[str, str], ...]:
    given = [("", answer.known), *((label.rater, label.value) for label in answer.labels)]
    return tuple((rater, answer.in_exact_words(one)) for rater, one in given if one is not None)


def _settled(judgment: Judgment) -> str:
    if (value := judgment.as_settled().value) is not None:
        return judgment.kind.in_words(value, judgment.scale)
    return "kept" if judgment.result.kept else "dropped"


def answers_of(judgment: Judgment) -> list[ShownAnswer]:
    """The answer on the whole case comes first. It is wrong if any of the others is."""
    whole, parts = _shown(judgment, judgment.ok), []
    if judgment.result.proxy:
        return [replace(whole, flags=("proxy",), settled=_settled(judgment))]
    wrong = "wrong" in whole.flags
    for part in judgment.parts():
        parts.append(shown := _shown(part, judgment.ok))
        wrong |= "wrong" in shown.flags
    if not judgment.ok:
        return [replace(whole, status=judgment.result.status), *parts]
    flags = ["wrong"] if wrong else []
    if judgment.result.consistent is False:
        flags.append("inconsistent")
    return [replace(whole, flags=tuple(flags), best=judgment.best), *parts]


def to_json(value: Any) -> bytes:
    """JSON with no "<", so that no text can close the script element that holds it."""
    return msgspec.json.encode(value).replace(b"<", rb"\u003c")


def judged_entry(
    judgment: Judgment,
    place: int,
    key: str,
    origin: Origin,
    answers: Sequence[ShownAnswer],
    asked: Asked,
    wordings: Wordings,
) -> bytes:
    """A case with all that the judge said of it. `place` counts the results from 1."""
    result = judgment.result
    stages = [stage for stage in (*result.stages, result.votes) if stage]
    verdict = {
        "id": "" if result.id is None else str(result.id),  # JavaScript would round a large one.
        "place": place,
        "answers": answers,
        "outputScores": judgment.output_scores if judgment.kind.shows > 2 else None,
        "confidence": result.confidence,
        "claims": result.claims,
        "error": result.error,
        "meta": {name: _as_text(value) for name, value in result.meta.items()},
        "stages": [stage[-VOTES:] for stage in stages],
        "votesLeftOut": sum(len(stage[:-VOTES]) for stage in stages) or None,
    }
    code = code_of(key, False, Picked.WITH_VERDICT, asked.key)
    case = _case(result, key, code, judgment.outputs, asked, wordings)
    return _fitted(origin_fields(origin) | _present(verdict) | case)


def blind_entry(case: Blind, wordings: Wordings) -> bytes:
    """A case with no verdict, model name, id or label."""
    result = case.judgment.result
    return _fitted(_case(result, case.key, case.code, case.outputs, case.asked, wordings))


def _case(
    result: Result, key: str, code: str, outputs: Sequence[Text], asked: Asked, wordings: Wordings
) -> dict[str, Any]:
    texts = {name: getattr(result, name) for name in ("input", "reference", "context", "images")}
    fields = [
        _field(one.kind, one.criterion, one.scale, bool(one.rubric_line)) for one in asked.answers
    ]
    return _present(
        texts
        | {"tools": [_as_text(tool) for tool in result.tools], "outputs": outputs}
        | {"key": key, "code": code, "questions": outputs and fields}
        | {"wording": outputs and wordings.number_of(asked)}
    )


@functools.lru_cache(1024)
def _field(
    kind: Kind, criterion: str | None, scale: Ends | None, in_rubric: bool
) -> dict[str, Any]:
    """A question as a form shows it, and the row and column of a sheet that take its answer."""
    return _present(
        {
            "criterion": criterion,
            "suffix": suffix_of(criterion or "") if in_rubric else None,
            "column": label_column(None if in_rubric else criterion),
            "choices": kind.options(),
            "scale": None if in_rubric else scale,
            "wanted": kind.wanted() if kind.labelled_in_words else None,
        }
    )


def _present(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value or value in ("", 0)}


def _as_text(value: Any) -> str | list[str]:
    if isinstance(value, str) or (
        isinstance(value, list) and all(isinstance(one, str) for one in value)
    ):
        return value
    return msgspec.json.encode(value).decode()


def _fitted(entry: dict[str, Any]) -> bytes:
    whole = to_json(entry)
    return whole if len(whole) <= CHARACTERS else to_json(_clipped(msgspec.json.decode(whole)))


def _clipped(value: Any) -> Any:
    """Texts are cut from the middle, since a judge's verdict stands at the end."""
    if isinstance(value, list):
        return [_clipped(one) for one in value]
    if isinstance(value, dict):
        if value.get("type") == "image" and isinstance(url := value.get("url"), str):
            return value if len(url) * 3 / 4 <= IMAGE_BYTES else {"type": "image"}
        return {name: _clipped(one) for name, one in value.items()}
    if not isinstance(value, str) or len(value) <= CHARACTERS:
        return value
    half, cut = CHARACTERS // 2, len(value) - CHARACTERS
    return f"{value[:half]}\n[… {cut:,} characters left out …]\n{value[-half:]}"
