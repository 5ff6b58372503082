"""Arena-Hard (Li et al. 2024): hard prompts, on which a model meets a baseline in both orders."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct

from ...analysis.judgment import Judgment
from ...analysis.report.catalogue import declare, percent
from ...analysis.report.suite import Detail
from ...analysis.stats.rows import ReportRow
from ...common.thinking import as_read
from ...readers.rows import typed_rows
from ...records import Case, Result, Text, UsageError, final
from ...strategies.build import Convention
from .common.base import Benchmark, Sources, check_subsets, recorded_result
from .common.data import GITHUB, Data, Source, files_with
from .common.responses import Answer, Responses, by_model, with_outputs
from .common.verdicts import Levels, stored_votes

if TYPE_CHECKING:
    from ...analysis.report.columns import Table
    from ...analysis.stats.intervals import Array

SUITE = "arena-hard"
_HOME = f"{GITHUB}/lmarena/arena-hard-auto/196f6b826783b3da7310e361a805fa36f0be83f3/data"
_FORMAT = "Arena-Hard's"
OLD, NEW = "arena-hard-v0.1", "arena-hard-v2.0"
BASELINES = {
    OLD: "gpt-4-0314",
    "hard_prompt": "o3-mini-2025-01-31",
    "creative_writing": "gemini-2.0-flash-001",
}
"""By category. The first version has only one."""
_HASHES = {
    f"{NEW}/question.jsonl": "a75cef6623db6b27aec810497b059f0659705d7ff48dcbccc5bd5b130728ac73",
    f"{NEW}/model_answer/o3-mini-2025-01-31.jsonl": (
        "c23a7c255eead99f7f86ad48aa1d8ccdb5b3334f2097e0e1e09184df87265e03"
    ),
    f"{OLD}/question.jsonl": "2650242d2883f22b2abd498f273b6a7e02253cce533f5c91a858e1d44aa3002f",
    f"{OLD}/model_answer/gpt-4-0314.jsonl": (
        "0f6abc84de4600fde987d9db70f838f4ecdbd27a2f1f4058c12aa322a6f791b2"
    ),
}
"""No hash is known for the baseline of creative writing."""

SUBSETS = ("hard_prompt", "coding", "math", "creative_writing", "v0.1")
STYLE = ("length", "headers", "lists", "bold")
HEAVIEST = 6
"""The weight of a prompt with a strong verdict in both games."""

RUBRIC = (
    "Decide what a very good answer would contain, and hold both outputs against it. Errors count "
    "most. Then weigh how helpful, relevant and concise each is, what it leaves out, and for "
    "creative writing its originality and craft. Length and position earn nothing."
)

_PIECE = re.compile(r"[^\W\d_\u3000-\ud7ff]+|\d{1,3}|[^\w\s]+|\w|\n+")

Counts = Sequence[float]
"""An answer's tokens, headers, list items and bold spans."""


class _Keyed(Struct, kw_only=True):
    """Files from 2024 have `question_id`."""

    uid: str = ""
    question_id: str = ""

    @property
    def key(self) -> str:
        return self.uid or self.question_id


class _Question(_Keyed):
    prompt: str = ""
    turns: list[dict[str, str]] = []
    category: str = OLD
    subcategory: str | None = None


class _Style(Struct):
    token_len: int | None = None
    header_count: dict[str, int] | None = None
    list_count: dict[str, int] = {}
    bold_count: dict[str, int] = {}


class _Answer(_Keyed):
    model: str | None = None
    model_id: str | None = None
    messages: list[dict[str, Any]] = []
    choices: list[dict[str, Any]] = []
    metadata: _Style | None = None
    conv_metadata: _Style | None = None

    def text(self) -> str | None:
        match self.messages[-1:] or self.choices:
            case [{"role": "assistant", "content": {"answer": str(text)} | str(text)}]:
                return text
            case [{"turns": [{"content": str(text)}, *_]}, *_] if text != "$ERROR$":
                return text
        return None

    def counts(self) -> Counts | None:
        style = self.metadata or self.conv_metadata
        if not style or style.token_len is None or style.header_count is None:
            return None
        marks = (style.header_count, style.list_count, style.bold_count)
        return [style.token_len, *(sum(kinds.values()) for kinds in marks)]


class _Game(Struct):
    score: str | None = None
    judgment: dict[str, Any] | str | None = None

    def reply(self) -> str:
        said = self.judgment.get("answer") if isinstance(self.judgment, dict) else self.judgment
        return str(said or "")


class _Judgment(_Keyed):
    judge: str
    model: str
    games: list[_Game | None]
    category: str = OLD
    baseline: str = BASELINES[OLD]


def _source(version: str, name: str, *fields: str) -> Source:
    path = f"{version}/{name}"
    return Source(f"{SUITE}/{path}", f"{_HOME}/{path}", _HASHES.get(path), fields)


def _answers(path: str) -> Iterator[Answer[_Answer]]:
    for row in typed_rows(path, _Answer, _FORMAT):
        yield row.model or row.model_id, None if row.text() is None else row.key, row


def _questions(data: Data, wanted: Sequence[str]) -> tuple[str, list[_Question]]:
    """The version and its questions. Unless --subset says, a local v0.1 serves in place of v2.0."""
    check_subsets(wanted, SUBSETS)
    if "v0.1" in wanted and len(set(wanted)) > 1:
        raise UsageError("The subset v0.1 is another version of Arena-Hard. Run it by itself.")
    sources = {one: _source(one, "question.jsonl", "category", "prompt") for one in (NEW, OLD)}
    version = OLD if "v0.1" in wanted else NEW
    if data.chosen and not wanted:
        version = next((one for one in sources if data.local(sources[one].path)), NEW)
    questions = typed_rows(data.get(sources[version]), _Question, _FORMAT)
    if strange := {question.category for question in questions} - BASELINES.keys():
        raise UsageError(f"Arena-Hard has no category {min(strange)!r}, so it has no baseline.")
    return OLD if all(question.category == OLD for question in questions) else NEW, questions


def _filed_counts(data: Data, model: str, judgments: str) -> dict[str, Counts | None]:
    """A model's style counts, from its answers in --data or near the file of judgments."""
    name, folder = f"model_answer/{model}.jsonl", Path(judgments).absolute().parent
    places = [data.local(f"{SUITE}/{version}/{name}") for version in (NEW, OLD)]
    places += (up / name for up in (*folder.parents[:2], data.chosen) if up)
    paths = [path for path in places if path and path.is_file()]
    if not paths:
        folders = [folder, data.chosen / SUITE, data.chosen] if data.chosen else [folder]
        paths = [path for one in folders for path in files_with(one, ("uid", "model", "metadata"))]
    rows = (row for path in paths for row in typed_rows(path, _Answer, _FORMAT))
    return {row.key: row.counts() for row in rows if model in (row.model, row.model_id)}


def _contrast(baseline: Counts, model: Counts) -> list[float]:
    """The official features: the gap in length, and in each kind of markdown for a token."""
    length = (model[0] - baseline[0]) / ((model[0] + baseline[0]) or 1)
    ours, theirs = ([count / (one[0] + 1) for count in one[1:]] for one in (model, baseline))
    return [length, *((a - b) / (a + b + 1) for a, b in zip(ours, theirs, strict=True))]


def _estimated(text: Text) -> Counts:
    """The official tokenizer needs a download, so words, numbers and marks stand for tokens."""
    from ...analysis.report.style import markdown_counts

    return [len(_PIECE.findall(final(text))), *markdown_counts(final(text))]


declare("battle_win_rate", "share of battles won", percent, "benchmark", even=0.5)
declare("style_controlled_win_rate", "with style control", percent, "benchmark", even=0.5)


class ArenaHard(Benchmark):
    title = "Arena-Hard"
    convention = Convention("cot", best=Levels(last_counts=True), rubric=RUBRIC)
    reads = ("baseline",)
    reads_subset = True
    sizes = (500, 250)
    breakdowns = {"category": "category", "subsets": "subset"}
    columns = ("won", "weight", "estimated", *STYLE)
    headlines = ("style_controlled_win_rate", "battle_win_rate")

    def __init__(self, data: Data) -> None:
        super().__init__(data)
        self._filed = functools.cache(functools.partial(_filed_counts, data))

    def cases(self, sources: Sources) -> Iterator[Case]:
        wanted = sources.benching.subset
        version, questions = _questions(self.data, wanted)
        keys = {question.key for question in questions}
        names = {OLD if name == "v0.1" else name for name in wanted} or {OLD, "hard_prompt"}
        questions = [one for one in questions if names & {one.category, one.subcategory}]
        if not questions:
            raise UsageError(f"These questions are of {version}, and none is in that subset.")
        fields = "its `uid`s and `messages`. The older version is --subset v0.1"
        models = by_model(sources, _answers, keys, self.data.notice, fields)
        own = sources.reading.baseline
        for category in dict.fromkeys(question.category for question in questions):
            baseline = models[0] if own else self._baseline(version, category, models, keys)
            part = [question for question in questions if question.category == category]
            for model in models:
                if model is not baseline:
                    yield from (_pair(question, (baseline, model)) for question in part)

    def _baseline(
        self, version: str, category: str, given: list[Responses[_Answer]], keys: set[str]
    ) -> Responses[_Answer]:
        name = BASELINES[category]
        if found := next((model for model in given if model.path and model.name == name), None):
            return found
        path = str(self.data.get(_source(version, f"model_answer/{name}.jsonl", "messages")))
        rows = {key: row for model, key, row in _answers(path) if model == name and key in keys}
        if not rows:
            raise UsageError(f"{path} has no answers of {name}. Give them, or --baseline FILE.")
        return Responses(name, path, dict(rows.items()))

    @staticmethod
    def recorded(row: dict[str, Any], index: int, path: str) -> Result | None:
        """A row of a file in `model_judgment/`. The first game shows the baseline as A."""
        if "games" not in row:
            return None
        said = msgspec.convert(row, _Judgment)
        votes = stored_votes([game and (game.score, game.reply()) for game in said.games])
        models, meta = (said.baseline, said.model), {"category": said.category}
        case = Case("", (), said.key, models=models, meta=meta, suite=SUITE, source=path)
        return recorded_result(case, votes, said.judge)

    def details(self, judgment: Judgment) -> Iterator[Detail]:
        """One for each game of each juror. A prompt with a game unscored is left out whole."""
        if not judgment.ok:
            yield "", (math.nan, HEAVIEST, 0, *[math.nan] * len(STYLE))
            return
        style = self._style(judgment)
        for vote in judgment.result.votes:
            is_whole_jury = vote.order and not vote.by_majority
            jurors = [one for one in vote.members if one.winner] if is_whole_jury else []
            for game in jurors or [vote]:
                won = 0.5 if game.winner == "tie" else game.winner == 2
                yield "", (won, game.weight, *style)

    def _style(self, judgment: Judgment) -> list[float]:
        """Whether the tokens are estimated, and then the features."""
        result = judgment.result
        counts = result.meta.get("style")
        if result.judge.startswith("recorded/") and result.source:
            models = judgment.models
            counts = [self._filed(model, result.source).get(str(result.id)) for model in models]
        if counts and all(counts):
            return [False, *_contrast(*counts)]
        if len(texts := judgment.outputs) != 2:
            return [False, *[math.nan] * len(STYLE)]
        if result.thinking == "removed":
            texts = tuple(as_read(text, "likely") for text in texts)
        return [True, *_contrast(*map(_estimated, texts))]

    def figures(self, table: Table, row: ReportRow) -> ReportRow:
        """The categories are only named, since a row seldom has more than one."""
        category, battles = "+".join(row["category"]), int(_scored(table.details)["weight"].sum())
        return row | self.part_figures(table) | {"battles": battles, "category": category}

    def part_figures(self, part: Table) -> ReportRow:
        from ...analysis.stats.intervals import mean

        games = part.details
        return mean("battle_win_rate", games["won"], games["cluster"], weights=games["weight"])

    def pooled(self, entries: Sequence[tuple[Table, ReportRow]]) -> None:
        """Style control is one fit over all the models that met a baseline under one judge."""
        pools: dict[Any, list[tuple[Array, ReportRow]]] = {}
        for table, row in entries:
            games = _scored(table.details)
            if len(games) and not math.isnan(games["length"].sum()):
                pools.setdefault(table.key._replace(candidate=None), []).append((games, row))
        for pool in pools.values():
            _control_style(pool)

    def headline(self, row: ReportRow) -> ReportRow:
        """Only the hard prompts of v2.0 are officially scored with style control."""
        if "hard_prompt" not in row["category"]:
            row = {key: value for key, value in row.items() if not key.startswith("style_")}
        return super().headline(row)

    def cautions(self, table: Table, row: ReportRow) -> Iterator[str]:
        yield from super().cautions(table, row)
        if "style_controlled_win_rate" in row:
            estimated = table.details["estimated"].any()
            rough = " Tokens were estimated, for want of metadata." if estimated else ""
            yield (
                "Style control gives the score at the mean style of the models that are reported "
                f"together, so it changes when others join, and is not the leaderboard's.{rough}"
            )
        elif row["ok"]:
            yield (
                "There is no style control, which takes both models' answers with their metadata. "
                "Name their folder with --data. The benchmark score is the plain one."
            )


def _pair(question: _Question, models: Sequence[Responses[_Answer]]) -> Case:
    prompt = question.prompt or "".join(turn.get("content", "") for turn in question.turns)
    meta: dict[str, Any] = {"category": question.category, "subset": question.subcategory}
    answers = [model.found.get(question.key) for model in models]
    if all(counts := [answer and answer.counts() for answer in answers]):
        meta["style"] = counts
    case = Case(prompt, (), question.key, meta=meta, suite=SUITE)
    return with_outputs(case, question.key, models, _Answer.text)


def _scored(games: Array) -> Array:
    return games[games["won"] >= 0]


def _control_style(pool: list[tuple[Array, ReportRow]]) -> None:
    """Add each model's chance against the baseline, which is model 0, where all styles are mean."""
    import numpy as np

    from ...analysis.stats.logistic import chance_figure
    from ...analysis.stats.ratings import Games, fit, gap_spread

    games = np.concatenate([own for own, _ in pool])
    models = np.repeat(np.arange(1, len(pool) + 1), [len(own) for own, _ in pool])
    features, weights = np.column_stack([games[name] for name in STYLE]), games["weight"]
    features -= np.average(features, axis=0, weights=weights)
    spread = np.sqrt(weights @ features**2 / max(weights.sum() - 1, 1))
    features /= np.where(spread > 1e-12, spread, math.inf)
    played = Games(models * 0, models, games["won"], games["cluster"], weights, features)
    found = fit(played, len(pool) + 1, ridge=1e-4)  # The official fit has no penalty.
    for model, (_, row) in enumerate(pool, 1):
        gap = found.strengths[model] - found.strengths[0]
        row |= chance_figure("style_controlled_win_rate", gap, gap_spread(found, model, 0))
        row["style_effects"] = dict(zip(STYLE, found.effects.tolist(), strict=True))
