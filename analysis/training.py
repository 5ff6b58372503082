"""Results as training data in TRL's formats: the best output, or the best against the worst."""

import functools
import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec

from ..common.hashes import HashedValues
from ..common.scores import compare_scores
from ..common.sorting import merged_on_disk
from ..common.spool import Spool
from ..config.curating import ExportOptions
from ..records import Case, Image, Message, Notice, Result, Text, ToolCall, ToolResult, loads
from . import contradictions
from .judgment import Judgment
from .served import Served, change_sentence, changes, served_pairs

_encode, _decode = msgspec.json.Encoder().encode, msgspec.json.Decoder(Result).decode
_SETTLED = "rest on a proxy's answer, and not the judge's. Their field proxy is true."
_WHY_NOTHING = {
    "failed": "The judging failed. See `judgeline report`, and run it again.",
    "inconsistent": "The verdict followed the order of the outputs. Try -s default+swap.",
    "tied": "The judge found no output better than another.",
    "without a score": "Categories rank outputs only if they have values. Try `judgeline filter`.",
    "alone with their instruction": "A preference needs two ratings that share an instruction. "
    "For single outputs, use --format sft.",
    "against their labels": "To follow the judge all the same, add --ignore-labels.",
    "judged both ways": "Other verdicts on the same two outputs say the opposite.",
    "scored as the judge changed": "Judge them again, with a new --cache.",
    "only kept or dropped by a proxy": "Use the rows that `filter` kept, or `judgeline run`.",
    "settled by a proxy": "A proxy is not sure enough to meet --min-margin and the like.",
    "below the margin": "Lower --min-margin.",
    "below the gap": "Lower --min-gap. The scores of a tournament run from 0 to 1.",
    "below the score": "Lower --min-score.",
}


class Scored(NamedTuple):
    """An output, with its score and the judgment that gave it, in which it has this `number`."""

    text: Text
    score: float
    model: str | None
    judgment: Judgment
    number: int


class Extremes(NamedTuple):
    """The best and worst of the outputs for one instruction. `rated` tells scores on a scale."""

    best: Scored
    worst: Scored
    size: int
    rated: bool

    @property
    def gap(self) -> float:
        return self.best.score - self.worst.score

    @property
    def by_proxy(self) -> bool:
        return self.best.judgment.result.proxy or self.worst.judgment.result.proxy


class Candidate(msgspec.Struct, array_like=True, gc=False):
    """A row that is exported unless another prefers the same two outputs the other way round.

    `pair` is a hash of its instruction and its two outputs, whichever is the better.
    """

    pair: int
    row: dict[str, Any]
    scorer: tuple[str, str, str]
    doubts: list[str]


_decode_candidate = msgspec.json.Decoder(Candidate).decode


class Export:
    """Rows for `sft` have a prompt and a completion, and the others chosen and rejected."""

    def __init__(self, options: ExportOptions) -> None:
        self._supervised, self._min_score = options.format == "sft", options.min_score
        self._min_margin, self._min_gap = options.min_margin, options.min_gap
        self._heeds_labels = not options.ignore_labels
        self._served = Served()
        self._left_out: Counter[str] = Counter()
        self._doubts: Counter[str] = Counter()
        self._scorers: set[tuple[str, str, str]] = set()
        self._forms: set[type] = set()
        self._kept = 0
        self._has_proxy = False

    def rows(self, results: Iterable[Result], notice: Notice) -> Iterator[Any]:
        """All results are read before the first row. At the end, `notice` hears what went."""
        for candidate in self._undisputed(results):
            self._kept += 1
            self._scorers.add(candidate.scorer)
            self._forms.add(type(candidate.row["prompt"]))
            self._doubts.update(candidate.doubts)
            settled = _SETTLED in candidate.doubts
            yield candidate.row | {"proxy": settled} if self._has_proxy else candidate.row
        for line in self._summary():
            notice(line)

    def _undisputed(self, results: Iterable[Result]) -> Iterator[Candidate]:
        """Training on two outputs both ways round teaches nothing, so all such rows go."""
        choices = HashedValues()
        with Spool("the rows", _encode, _decode_candidate) as candidates:
            for extremes in self._all_extremes(results):
                if flaw := self._flaw(extremes) or self._contradiction(extremes):
                    self._left_out[flaw] += 1
                    continue
                candidates.append(candidate := self._candidate(extremes))
                choices.add(candidate.pair, hash(_hashable(extremes.best.text)))
            disputed = choices.keys_with_several_values()
            for candidate in candidates:
                if candidate.pair in disputed:
                    self._left_out["judged both ways"] += 1
                else:
                    yield candidate

    def _candidate(self, extremes: Extremes) -> Candidate:
        result = extremes.best.judgment.result
        outputs = frozenset((_hashable(extremes.best.text), _hashable(extremes.worst.text)))
        pair = hash((_encode(_shown(result)), outputs))
        row = _example(extremes) if self._supervised else _preference(extremes)
        scorer = result.judge, result.strategy, result.setup
        return Candidate(pair, row, scorer, [*self._doubts_on(extremes)])

    def _all_extremes(self, results: Iterable[Result]) -> Iterator[Extremes]:
        """Ratings wait on disk, until all that share an instruction are known."""
        with Spool("the ratings", _encode, _decode) as ratings:
            for judgment in map(_judgment, results):
                self._has_proxy |= judgment.result.proxy
                self._served.add_pairs(judgment.served())
                if flaw := _unusable(judgment):
                    self._left_out[flaw] += 1
                elif judgment.kind.shows == 1:
                    ratings.append(judgment.result)
                else:
                    yield _extremes(judgment)
            versions = changes(self._served)
            changed = {(asked, served) for asked in versions for served in versions[asked]}
            yield from merged_on_disk(((_group(one, changed), one) for one in ratings), _among)

    def _flaw(self, extremes: Extremes) -> str | None:
        judgment = extremes.best.judgment
        is_pair = judgment.kind.shows == 2
        if not (self._supervised and judgment.kind.shows == 1 and not self._min_gap):
            if extremes.size == 1:
                return "alone with their instruction"
            equal = not compare_scores(extremes.best.score, extremes.worst.score)
            level = judgment.value == "tie" if is_pair else equal
            if level or extremes.best.text == extremes.worst.text:
                return "tied"
        # A pair's score is a probability, so any limit on it asks how sure the answer is.
        must_be_sure = self._min_margin or self._min_gap or (is_pair and self._min_score)
        if extremes.by_proxy and must_be_sure:
            return "settled by a proxy"
        if is_pair and _is_below(_margin(judgment), self._min_margin):
            return "below the margin"
        if self._min_gap and _is_below(extremes.gap, self._min_gap):
            return "below the gap"
        low = self._min_score is not None and _is_below(extremes.best.score, self._min_score)
        return "below the score" if low else None

    def _contradiction(self, extremes: Extremes) -> str | None:
        best, worst = extremes.best, extremes.worst
        if contradictions.lost_their_match(best.judgment, best.number, worst.number):
            return "judged both ways"
        return "against their labels" if self._heeds_labels and self._opposed(extremes) else None

    def _opposed(self, extremes: Extremes) -> bool:
        """Whether the labels speak against the row."""
        chosen, rejected = extremes.best.judgment, extremes.worst.judgment
        if chosen.kind.shows > 1:
            return contradictions.label_opposes_choice(chosen, extremes.best.number)
        if contradictions.labels_oppose_example(chosen, self._min_score):
            return True
        return rejected is not chosen and contradictions.labels_oppose_ratings(
            chosen, rejected, ties_count=not self._supervised
        )

    def _doubts_on(self, extremes: Extremes) -> Iterator[str]:
        judgment = extremes.best.judgment
        if not self._heeds_labels and self._opposed(extremes):
            yield "contradict their label. The rows follow the judge all the same."
        if extremes.by_proxy:
            yield _SETTLED
        elif judgment.kind.shows == 2 and judgment.result.consistent is None and not extremes.rated:
            yield "were judged in one order only, so position may have decided them."
        if extremes.size == 1 and self._min_score is None:
            yield "had no rival, and were kept at any score. See --min-score."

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
                "pair may appear more than once. Filter them before training."
            )
        if changed := changes(self._served):
            yield f"{change_sentence(changed)} No row sets one's score against another's."
        if len(self._forms) > 1:
            yield "Some rows are conversations and some plain text. TRL takes one form at a time."


def _judgment(result: Result) -> Judgment:
    """Training data is what a proxy is for, so its answers count here, and are marked."""
    return Judgment.of(result).as_settled()


def _unusable(judgment: Judgment) -> str | None:
    if not judgment.ok:
        return "failed"
    if judgment.result.proxy and judgment.value is None:
        return "only kept or dropped by a proxy"
    if judgment.value is None or set(judgment.output_scores) <= {None}:
        return "without a score"
    if judgment.result.consistent is False:
        return "inconsistent"
    by_scores = judgment.kind.shows != 2 or judgment.ratings
    changed = by_scores and contradictions.judge_changed(judgment)
    return "scored as the judge changed" if changed else None


def _is_below(score: float, least: float) -> bool:
    return bool(compare_scores(score, least) < 0)


def _digest(value: Any) -> bytes:
    return hashlib.sha256(_encode(value)).digest()[:16]


def _hashable(text: Text) -> str | bytes:
    return text if isinstance(text, str) else _encode(text)


def _shown(result: Result) -> tuple[Any, ...]:
    """What the outputs were written for."""
    asked = result.input.strip() if isinstance(result.input, str) else result.input
    return asked, result.context, result.images, result.tools


def _group(result: Result, changed: set[tuple[str, str]]) -> bytes:
    """Ratings can be compared if one judge gave them, with the same things in view.

    `changed` has the models that answered under a name that more than one answered under.
    """
    judgment, pairs = Judgment.of(result), served_pairs(result)
    judge = (result.judge, result.strategy, result.setup, sorted(pairs & changed))
    return _digest((_shown(result), judge, judgment.scale, result.criteria))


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
        Scored(text, score, model, judgment, number)
        for number, (text, score, model) in enumerate(zip(outputs, scores, models, strict=False), 1)
        if score is not None
    ]
    if is_pair:
        best, worst = entries if judgment.value == 1 else entries[::-1]
    else:
        best, worst = functools.reduce(_better, entries), functools.reduce(_worse, entries)
    return Extremes(best, worst, len(entries), rated)


def _order(one: Scored, other: Scored) -> int:
    """By their scores. Between outputs of one case that tie, the label decides."""
    label = one.judgment.label() if one.judgment is other.judgment else None
    by_label = (one.number == label) - (other.number == label)
    return int(compare_scores(one.score, other.score)) or by_label


def _better(first: Scored, second: Scored) -> Scored:
    return second if _order(second, first) > 0 else first


def _worse(first: Scored, second: Scored) -> Scored:
    return second if _order(second, first) < 0 else first


def _among(ratings: Iterator[Result]) -> Extremes:
    """Those of the ratings of one instruction."""
    entries = (_extremes(_judgment(result)).best for result in ratings)
    best = worst = next(entries)
    size = 1
    for entry in entries:
        best, worst, size = _better(best, entry), _worse(worst, entry), size + 1
    return Extremes(best, worst, size, rated=True)


def _example(extremes: Extremes) -> dict[str, Any]:
    best = extremes.best
    row = _texts(best.judgment.case(), completion=best.text)
    return row | {"score": best.score, **_origin(best.judgment.result), "model": best.model}


def _preference(extremes: Extremes) -> dict[str, Any]:
    best, worst, judgment = extremes.best, extremes.worst, extremes.best.judgment
    row = _texts(judgment.case(), chosen=best.text, rejected=worst.text)
    if judgment.kind.shows == 2:
        margin = None if extremes.by_proxy else _margin(judgment)
        row |= {"margin": margin, "consistent": judgment.result.consistent}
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
