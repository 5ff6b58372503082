"""Results as training data in TRL's formats: the best output, or the best against the worst."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec

from ..common.sorting import merged_on_disk
from ..common.spool import Spool
from ..config.curating import ExportOptions
from ..records import Case, Image, Message, Notice, Result, Text, ToolCall, ToolResult, loads
from .judgment import Judgment

_encode, _decode = msgspec.json.Encoder().encode, msgspec.json.Decoder(Result).decode
_score = attrgetter("score")
_WHY_NOTHING = {
    "failed": "The judging failed. See `judgeline report`, and run it again.",
    "inconsistent": "The verdict followed the order of the outputs. Try -s rules+swap.",
    "tied": "The judge found no output better than another.",
    "without a score": "Categories rank outputs only if they have values. Try `judgeline filter`.",
    "alone with their instruction": "A preference needs two ratings that share an instruction. "
    "For single outputs, use --format sft.",
    "below the margin": "Lower --min-margin.",
    "below the gap": "Lower --min-gap. The scores of a tournament run from 0 to 1.",
    "below the score": "Lower --min-score.",
}


class Scored(NamedTuple):
    """An output, with its score and the judgment that gave it."""

    text: Text
    score: float
    model: str | None
    judgment: Judgment


class Extremes(NamedTuple):
    """The best and worst of the outputs for one instruction. `rated` tells scores on a scale."""

    best: Scored
    worst: Scored
    size: int
    rated: bool

    @property
    def gap(self) -> float:
        return round(self.best.score - self.worst.score, 9)


class Export:
    """Rows for `sft` have a prompt and a completion, and the others chosen and rejected."""

    def __init__(self, options: ExportOptions) -> None:
        self._supervised, self._min_score = options.format == "sft", options.min_score
        self._min_margin, self._min_gap = options.min_margin, options.min_gap
        self._left_out: Counter[str] = Counter()
        self._doubts: Counter[str] = Counter()
        self._scorers: set[tuple[str, str, str]] = set()
        self._forms: set[type] = set()
        self._kept = 0

    def rows(self, results: Iterable[Result], notice: Notice) -> Iterator[Any]:
        """At the end, `notice` is told what was left out."""
        for extremes in self._all_extremes(results):
            if flaw := self._flaw(extremes):
                self._left_out[flaw] += 1
                continue
            row = _example(extremes) if self._supervised else _preference(extremes)
            self._count(extremes, row)
            yield row
        for line in self._summary():
            notice(line)

    def _all_extremes(self, results: Iterable[Result]) -> Iterator[Extremes]:
        """Ratings wait on disk, until all that share an instruction are known."""
        with Spool("the ratings", _encode, _decode) as ratings:
            for judgment in map(Judgment.of, results):
                if flaw := _unusable(judgment):
                    self._left_out[flaw] += 1
                elif judgment.kind.shows == 1:
                    ratings.append(judgment.result)
                else:
                    yield _extremes(judgment)
            yield from merged_on_disk(((_group(one), one) for one in ratings), _among)

    def _flaw(self, extremes: Extremes) -> str | None:
        judgment = extremes.best.judgment
        is_pair = judgment.kind.shows == 2
        if not (self._supervised and judgment.kind.shows == 1 and not self._min_gap):
            if extremes.size == 1:
                return "alone with their instruction"
            level = judgment.value == "tie" if is_pair else not extremes.gap
            if level or extremes.best.text == extremes.worst.text:
                return "tied"
        if is_pair and _margin(judgment) < self._min_margin:
            return "below the margin"
        if self._min_gap and extremes.gap < self._min_gap:
            return "below the gap"
        low = self._min_score is not None and extremes.best.score < self._min_score
        return "below the score" if low else None

    def _count(self, extremes: Extremes, row: dict[str, Any]) -> None:
        judgment = extremes.best.judgment
        result, outputs = judgment.result, judgment.kind.shows
        self._kept += 1
        self._scorers.add((result.judge, result.strategy, result.setup))
        self._forms.add(type(row["prompt"]))
        if outputs > 1 and judgment.label() not in (None, *judgment.best):
            self._doubts["contradict their label. The rows follow the judge all the same."] += 1
        if outputs == 2 and result.consistent is None and not extremes.rated:
            self._doubts["were judged in one order only, so position may have decided them."] += 1
        if extremes.size == 1 and self._min_score is None:
            self._doubts["had no rival, and were kept at any score. See --min-score."] += 1

    def _summary(self) -> Iterator[str]:
        left_out = self._left_out.most_common()
        reasons = ", ".join(f"{count:,} {flaw}" for flaw, count in left_out) or "none"
        total = self._kept + self._left_out.total()
        yield f"Exported {self._kept:,} of {total:,}. Left out: {reasons}."
        if left_out and not self._kept:
            # What only a threshold kept out can be had by lowering it.
            flaw = max((flaw for flaw, _ in left_out), key=lambda flaw: flaw.startswith("below"))
            yield f"Nothing was exported. {_WHY_NOTHING[flaw]}"
        yield from (f"{count:,} {doubt}" for doubt, count in self._doubts.items())
        if len(self._scorers) > 1:
            yield (
                f"The rows come from {len(self._scorers)} judges and strategies, or setups, so a "
                "pair may appear more than once, and both ways round. Filter them before training."
            )
        if len(self._forms) > 1:
            yield "Some rows are conversations and some plain text. TRL takes one form at a time."


def _unusable(judgment: Judgment) -> str | None:
    if not judgment.ok:
        return "failed"
    if judgment.value is None or all(score is None for score in judgment.output_scores):
        return "without a score"
    return "inconsistent" if judgment.result.consistent is False else None


def _group(result: Result) -> bytes:
    """Ratings can be compared if one judge gave them, with the same things in view."""
    judgment = Judgment.of(result)
    case = judgment.case()
    asked = case.input.strip() if isinstance(case.input, str) else case.input
    shown = (asked, case.context, case.images)
    judged = (result.judge, result.strategy, result.setup, judgment.scale, case.criteria)
    return hashlib.sha256(_encode((shown, case.tools, judged))).digest()[:16]


def _margin(pair: Judgment) -> float:
    """The judge's probability for the winner of a pair, less that for the loser."""
    return round((2 * (pair.preference or 0.0) - 1) * (1 if pair.value == 2 else -1), 9)


def _extremes(judgment: Judgment) -> Extremes:
    outputs, scores, rated = judgment.case().outputs, judgment.output_scores, True
    if is_pair := judgment.kind.shows == 2:
        ratings = {vote.order: vote.score for vote in judgment.ratings}
        if rated := None not in (ratings.get((1,)), ratings.get((2,))):
            scores = ratings[1,], ratings[2,]
    models: Sequence[str | None] = judgment.models
    if len(models) != len(outputs):
        models = [None] * len(outputs)
    entries = [
        Scored(text, score, model, judgment)
        for text, score, model in zip(outputs, scores, models, strict=False)
        if score is not None
    ]
    if is_pair:
        best, worst = entries if judgment.value == 1 else entries[::-1]
    else:
        best, worst = max(entries, key=_score), min(entries, key=_score)
    return Extremes(best, worst, len(entries), rated)


def _among(ratings: Iterator[Result]) -> Extremes:
    """Those of the ratings of one instruction."""
    entries = (_extremes(Judgment.of(result)).best for result in ratings)
    best = worst = next(entries)
    size = 1
    for entry in entries:
        best, worst, size = max(best, entry, key=_score), min(worst, entry, key=_score), size + 1
    return Extremes(best, worst, size, rated=True)


def _example(extremes: Extremes) -> dict[str, Any]:
    best = extremes.best
    row = _texts(best.judgment.case(), completion=best.text)
    return row | {"score": best.score, **_origin(best.judgment.result), "model": best.model}


def _preference(extremes: Extremes) -> dict[str, Any]:
    best, worst, judgment = extremes.best, extremes.worst, extremes.best.judgment
    row = _texts(judgment.case(), chosen=best.text, rejected=worst.text)
    if judgment.kind.shows == 2:
        row |= {"margin": _margin(judgment), "consistent": judgment.result.consistent}
    if extremes.rated:
        row |= {"chosen_score": best.score, "rejected_score": worst.score}
    models = {"chosen_model": best.model, "rejected_model": worst.model}
    return row | _origin(judgment.result) | models


def _origin(result: Result) -> dict[str, Any]:
    name = None if result.id is None else str(result.id)  # Arrow wants one type a column.
    return {"id": name, "judge": result.judge, "strategy": result.strategy}


def _texts(case: Case, **outputs: Text) -> dict[str, Any]:
    """The prompt and the outputs, all as text or all as messages, and what came with the prompt."""
    row: dict[str, Any] = {"prompt": case.input, **outputs}
    if case.tools or not all(isinstance(text, str) for text in row.values()):
        for name, text in row.items():
            role = "user" if name == "prompt" else "assistant"
            row[name] = list(map(_chat, [Message(role, text)] if isinstance(text, str) else text))
    beside = {
        "tools": [{"type": "function", "function": tool} for tool in case.tools],
        "images": [image.url for image in case.images],
        "context": list(case.context),
    }
    return row | {name: values for name, values in beside.items() if values}


def _chat(message: Message) -> dict[str, Any]:
    """A message as chat templates take it."""
    chat: dict[str, Any] = {"role": message.role, "content": message.content}
    images = []
    for part in message.parts:
        if isinstance(part, ToolCall):
            function = {"name": part.name, "arguments": _arguments(part.arguments)}
            call = {"type": "function", "function": function} | ({"id": part.id} if part.id else {})
            chat.setdefault("tool_calls", []).append(call)
        elif isinstance(part, ToolResult):
            known = {"name": part.name, "tool_call_id": part.id, "is_error": part.failed}
            chat |= {"content": part.content} | {k: value for k, value in known.items() if value}
        elif isinstance(part, Image):
            images.append({"type": "image", "image": part.url})
    if images:
        chat["content"] = [*images, {"type": "text", "text": chat["content"]}]
    return chat


def _arguments(text: str) -> Any:
    """Templates take an object. What a model wrote that is none stays as it was written."""
    try:
        parsed = loads(text)
    except (ValueError, RecursionError):
        return text
    return parsed if isinstance(parsed, dict) else text
