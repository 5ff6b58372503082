"""Results as training data in TRL's formats: the best output, or the best against the worst."""

import hashlib
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import msgspec

from ..common.sorting import merged_on_disk
from ..config.curating import ExportOptions
from ..records import Image, Message, Notice, Result, Text, ToolCall, ToolResult, loads
from .cases import texts_of
from .labels import label_of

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


class Entry(NamedTuple):
    """An output, with its score and the result that gave it."""

    text: Text
    score: float
    model: str | None
    result: Result


class Extremes(NamedTuple):
    """The best and worst of the outputs for one instruction. `rated` tells scores on a scale."""

    best: Entry
    worst: Entry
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
        with tempfile.TemporaryFile() as ratings:
            for result in results:
                if flaw := _unusable(result):
                    self._left_out[flaw] += 1
                elif _is_rating(result):
                    ratings.write(msgspec.json.encode(result) + b"\n")
                else:
                    yield _extremes(result)
            ratings.seek(0)
            rated = map(msgspec.json.Decoder(Result).decode, ratings)
            yield from merged_on_disk(((_group(one), one) for one in rated), _among)

    def _flaw(self, extremes: Extremes) -> str | None:
        result = extremes.best.result
        if not (self._supervised and _is_rating(result) and not self._min_gap):
            if extremes.size == 1:
                return "alone with their instruction"
            if result.winner == "tie" or extremes.best.text == extremes.worst.text:
                return "tied"
            if not result.winner and not extremes.gap:
                return "tied"
        if result.winner and _margin(result) < self._min_margin:
            return "below the margin"
        if self._min_gap and extremes.gap < self._min_gap:
            return "below the gap"
        low = self._min_score is not None and extremes.best.score < self._min_score
        return "below the score" if low else None

    def _count(self, extremes: Extremes, row: dict[str, Any]) -> None:
        result = extremes.best.result
        self._kept += 1
        self._scorers.add((result.judge, result.strategy, result.setup))
        self._forms.add(type(row["prompt"]))
        if not _is_rating(result) and label_of(result) not in (None, result.winner, *result.best):
            self._doubts["contradict their label. The rows follow the judge all the same."] += 1
        if result.winner and result.consistent is None and not extremes.rated:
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


def _is_rating(result: Result) -> bool:
    return result.winner is None and not result.output_scores


def _unusable(result: Result) -> str | None:
    if result.status != "ok":
        return "failed"
    if _is_rating(result) and result.score is None:
        return "without a score"
    return "inconsistent" if result.consistent is False else None


def _group(result: Result) -> bytes:
    """Ratings can be compared if one judge gave them, with the same things in view."""
    asked = texts_of(result)[0]
    shown = (asked.strip() if isinstance(asked, str) else asked, result.context, result.images)
    judged = (result.judge, result.strategy, result.setup, result.scale, result.criteria)
    return hashlib.sha256(msgspec.json.encode((shown, result.tools, judged))).digest()[:16]


def _margin(result: Result) -> float:
    """The judge's probability for the winner of a pair, less that for the loser."""
    if result.preference is None:
        return 1.0
    return round((2 * result.preference - 1) * (1 if result.winner == 2 else -1), 9)


def _extremes(result: Result) -> Extremes:
    outputs = texts_of(result)[1]
    scores: Iterable[float | None] = result.output_scores or (result.score,)
    models: tuple[str | None, ...] = result.models or (result.candidate,) * len(outputs)
    ratings = {
        one.order: one.score for vote in result.votes if not vote.order for one in vote.members
    }
    rated = not result.winner or None not in (ratings.get((1,)), ratings.get((2,)))
    if result.winner:
        second = 0.5 + _margin(result) / (2 if result.winner == 2 else -2)
        scores = (ratings[1,], ratings[2,]) if rated else (1 - second, second)
        models = (result.baseline, result.candidate)
    entries = [
        Entry(text, score, model, result)
        for text, score, model in zip(outputs, scores, models, strict=False)
        if score is not None
    ]
    if result.winner:
        best, worst = entries if result.winner == 1 else entries[::-1]
    else:
        best, worst = max(entries, key=_score), min(entries, key=_score)
    return Extremes(best, worst, len(entries), rated)


def _score(entry: Entry) -> float:
    return entry.score


def _among(ratings: Iterator[Result]) -> Extremes:
    """Those of the ratings of one instruction."""
    best = worst = _extremes(next(ratings)).best
    size = 1
    for result in ratings:
        entry, size = _extremes(result).best, size + 1
        best, worst = max(best, entry, key=_score), min(worst, entry, key=_score)
    return Extremes(best, worst, size, rated=True)


def _example(extremes: Extremes) -> dict[str, Any]:
    best = extremes.best
    row = _texts(best.result, completion=best.text)
    return row | {"score": best.score, **_origin(best.result), "model": best.model}


def _preference(extremes: Extremes) -> dict[str, Any]:
    best, worst, result = extremes.best, extremes.worst, extremes.best.result
    row = _texts(result, chosen=best.text, rejected=worst.text)
    if result.winner:
        row |= {"margin": _margin(result), "consistent": result.consistent}
    if extremes.rated:
        row |= {"chosen_score": best.score, "rejected_score": worst.score}
    return row | _origin(result) | {"chosen_model": best.model, "rejected_model": worst.model}


def _origin(result: Result) -> dict[str, Any]:
    name = None if result.id is None else str(result.id)  # Arrow wants one type a column.
    return {"id": name, "judge": result.judge, "strategy": result.strategy}


def _texts(result: Result, **outputs: Text) -> dict[str, Any]:
    """The prompt and the outputs, all as text or all as messages, and what came with the prompt."""
    row: dict[str, Any] = {"prompt": texts_of(result)[0], **outputs}
    if result.tools or not all(isinstance(text, str) for text in row.values()):
        for name, text in row.items():
            role = "user" if name == "prompt" else "assistant"
            row[name] = list(map(_chat, [Message(role, text)] if isinstance(text, str) else text))
    beside = {
        "tools": [{"type": "function", "function": tool} for tool in result.tools],
        "images": [image.url for image in result.images],
        "context": list(result.context),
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
