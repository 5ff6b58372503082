"""IFEval: 541 prompts whose instructions a program can check, joined with a file of responses."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from msgspec import UNSET, Struct, UnsetType

from ...readers.rows import read_rows, typed, typed_rows
from ...records import Case, Notice, Text
from .common.base import Benchmark, Sources
from .common.data import GITHUB, Source
from .common.responses import Answer, answered, normalized

PROMPTS = Source(
    "ifeval/input_data.jsonl",
    f"{GITHUB}/google-research/google-research/26d8ccdab6fec61b5c83ad6327ea8bda9e580288"
    "/instruction_following_eval/data/input_data.jsonl",
    "67ffeee0fcb87c317c5b08a2de85557b4a7e96ada6178aa645b4954fe4b53d49",
)

# Many published responses answer this older wording of prompt 2785.
_OLD_WORDING = "at least one placeholder (an example", "at least 3 placeholders (an example"


class _Prompt(Struct):
    key: int | str
    prompt: str
    instruction_id_list: list[str] | str
    kwargs: list[dict[str, Any] | None] | str

    def case(self) -> Case:
        meta = {"instruction_id_list": self.instruction_id_list, "kwargs": self.kwargs}
        return Case(self.prompt, (), self.key, meta=meta, suite="ifeval")


class _Response(Struct):
    key: int | str | None = None
    prompt: str | None = None
    response: str | UnsetType | None = UNSET
    model: str | None = None
    model_id: str | None = None
    generator: str | None = None


def _rows(prompts: list[_Prompt], notice: Notice, path: str) -> Iterator[Answer[Text | None]]:
    by_key = {str(prompt.key): prompt for prompt in prompts}
    by_text = {normalized(prompt.prompt): prompt for prompt in prompts}
    reworded = 0
    for number, fields in enumerate(map(_flatten, read_rows(path)), 1):
        row = typed(fields, _Response, f"{path}, row {number},", "IFEval's")
        model = row.model or row.model_id or row.generator
        asked = normalized(row.prompt or "")
        current = asked.replace(*_OLD_WORDING)
        prompt = by_text.get(current) or by_key.get(str(row.key))
        # A draft of IFEval has the same keys and other prompts, so a key must not outvote the text.
        if (
            not prompt
            or (asked and normalized(prompt.prompt) not in current)
            or row.response is UNSET
        ):
            yield model, None, ""
            continue
        reworded += current != asked
        yield model, prompt.key, row.response
    if reworded:
        notice(
            f"{reworded:,} row(s) of {path} answer an older wording of prompt 2785, and are "
            "checked against the current one."
        )


def _flatten(row: dict[str, Any]) -> dict[str, Any]:
    """lm-eval keeps the prompt's row in `doc`, and the response in a list."""
    match row:
        case {"doc": dict(doc), "filtered_resps": [response, *_]}:
            return doc | {"response": response}
        case {"doc": dict(doc), "resps": [[response, *_], *_]}:
            return doc | {"response": response}
    return {name.lower(): value for name, value in row.items()} | row


class IFEval(Benchmark):
    """Its figures are those that any results with rule checks get."""

    title = "IFEval"
    judge = "ifeval"
    scale = (0, 1)
    checked = True
    headlines = ("prompt_strict",)

    def cases(self, sources: Sources) -> Iterator[Case]:
        prompts, notice = typed_rows(self.data.get(PROMPTS), _Prompt, "IFEval's"), self.data.notice
        questions = [(prompt.key, prompt.case()) for prompt in prompts]
        fields = "`prompt` and `response`, or a samples file of lm-eval"
        return answered(questions, sources, partial(_rows, prompts, notice), notice, fields)
