"""Blind review sheets for people to label."""

import re
from collections.abc import Iterable, Iterator

import msgspec

from ...config.analysis import ReviewOptions
from ...records import Image, Notice, Result, Text, UsageError, no_notice
from ...strategies.kinds.base import one_of
from ...strategies.kinds.scale import Scale
from ...strategies.parsing.labels import letter
from ..judgment import Answer, Judgment
from ..texts import digest, written_out, written_part
from .codes import suffix_of
from .picking import Blind, Picker
from .questions import with_questions
from .wording import LOST, wording_of

CELL = 32_000  # Excel holds 32,767 UTF-16 units, and spills the rest into the next rows.
_COLUMNS = ("case", "input", "images", "context", "tools", "reference", "output", "rater")


def label_column(criterion: str | None) -> str:
    return "label" if criterion is None else f"label: {criterion}"


def _cell(text: Text) -> str:
    text = written_out(text)
    if len(units := text.encode("utf-16-le")) > 2 * CELL:
        return units[: 2 * CELL].decode("utf-16-le", "ignore") + "\n[Cut here to fit the cell.]"
    # Excel would show the rater 1/2 as a date, and 007 as 7.
    return f"'{text}" if re.fullmatch(r"[\d\s.,:/%-]+", text) else text


def _texts(case: Blind) -> dict[str, Text]:
    result = case.judgment.result
    texts = {
        "input": result.input,
        "images": "\n".join(map(written_part, result.images)) or None,
        "context": "\n\n".join(f"[{n}] {one}" for n, one in enumerate(result.context, 1)) or None,
        "tools": "\n".join(msgspec.json.encode(tool).decode() for tool in result.tools) or None,
        "reference": result.reference,
    }
    for place, output in enumerate(case.outputs):
        texts[f"output {letter(place)}" if len(case.outputs) > 1 else "output"] = output
    return {name: text for name, text in texts.items() if text is not None}


def _is_rubric(case: Blind) -> bool:
    return case.asked.answers[0].rubric_line is not None


def _rows(case: Blind) -> list[dict[str, str]]:
    """One row, or for a rubric one for each criterion, since every case may have its own."""
    cells = {name: _cell(text) for name, text in _texts(case).items()} | {"rater": ""}
    guidance, asks = wording_of(case.asked)
    paragraphs = [f"{title}:\n{text}" for title, text in guidance.items()]
    if _is_rubric(case):
        cells["question"] = _cell("\n\n".join([*paragraphs, asks[""]]))
        return [
            {"case": case.code + suffix_of(name)} | cells | {"criterion": _cell(name), "label": ""}
            for name in (answer.criterion or "" for answer in case.asked.answers)
        ]
    if paragraphs:
        cells["question"] = _cell("\n\n".join(paragraphs))
    for answer in case.asked.answers:
        asking = f"{asks.get(answer.criterion or '', '')}\nWrite {_wanted(answer)}.".lstrip()
        if answer.criterion is None:
            cells["question"] = _cell("\n\n".join([*paragraphs, asking]))
        else:
            cells[f"question: {answer.criterion}"] = _cell(asking)
        cells[label_column(answer.criterion)] = ""
    return [{"case": case.code} | cells]


def _wanted(answer: Answer) -> str:
    kind = answer.kind
    if isinstance(kind, Scale) and kind.ends and not kind.labelled_in_words:
        return f"a number from {kind.low:g} (lowest) to {kind.high:g} (highest)"
    return one_of(kind.options()) if kind.options() else kind.wanted()


def _place(column: str) -> int:
    kind = column.partition(" ")[0]
    return _COLUMNS.index(kind) if kind in _COLUMNS else len(_COLUMNS)


def _has_images(case: Blind) -> bool:
    result = case.judgment.result
    chats = [text for text in (result.input, *case.outputs) if isinstance(text, tuple)]
    parts = (part for chat in chats for message in chat for part in message.parts)
    return bool(result.images) or any(isinstance(part, Image) for part in parts)


def _advice(cases: list[Blind]) -> Iterator[str]:
    """What the sheet itself does not tell a rater."""
    asked = (one for case in cases if not _is_rubric(case) for one in case.asked.answers)
    for criterion, kind in dict.fromkeys((one.criterion, one.kind) for one in asked):
        if kind.categories:
            yield f"In the column {label_column(criterion)!r}, write {kind.wanted()}."
    if any(map(_is_rubric, cases)):
        yield "Each row asks about one criterion. Write yes if it is met, even if it is a fault."
    if any(LOST in wording_of(case.asked).guidance.values() for case in cases):
        yield LOST
    if settled := sum(case.judgment.result.proxy for case in cases):
        yield (
            f"A proxy settled {settled:,} of these cases. They keep the sample random, so their "
            "labels correct the figures, but they do not count towards the judge's accuracy."
        )
    if any(map(_has_images, cases)):
        yield "A sheet cannot show images. To see them, label in the page of `report --html`."


def review_sheet(
    results: Iterable[Result],
    options: ReviewOptions,
    notice: Notice = no_notice,
) -> Iterator[list[str]]:
    """Rows for `write_csv`, header first, with no verdict, model name, id or label in them."""
    picker = Picker(options)
    for judgment, asked in with_questions(map(Judgment.of, results)):
        judgment.case()  # Refuses results without texts.
        picker.add(judgment, judgment.key(), asked)
    wanted = "doubtful case" if options.doubtful else "case"
    cases = sorted(picker.picked(), key=lambda case: digest(options.seed, "row", case.key))
    if not cases:
        raise UsageError(f"These results hold no {wanted} to review.")
    if len({len(case.outputs) > 1 for case in cases}) > 1:
        raise UsageError("These results mix pairs and ratings. Make a sheet for each.")
    if len(cases) < options.sample:
        notice(
            f"The sheet has {len(cases):,} of the {options.sample:,} cases asked for: these "
            f"results hold no other {wanted} to review."
        )
    for line in _advice(cases):
        notice(line)
    rows = [row for case in cases for row in _rows(case)]
    header = sorted(dict.fromkeys(column for row in rows for column in row), key=_place)
    yield header
    yield from ([row.get(column, "") for column in header] for row in rows)
