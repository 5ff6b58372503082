"""MT-Bench (Zheng et al. 2023): 80 questions of two turns, graded singly or in pairs."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ...analysis.report.catalogue import declare, declare_breakdown, percent
from ...analysis.stats.rows import ReportRow
from ...readers.join import matchups
from ...readers.rows import typed_rows
from ...records import Case, Message, Problem, Result, Text, UsageError, Vote
from ...strategies.brief import BOTH_ORDERS
from ...strategies.build import Convention
from ...strategies.kinds.best import Best
from ...strategies.layers.notes import supplied_reference
from ...strategies.responding import Write
from .common.base import Benchmark, Sources, recorded_result
from .common.data import GITHUB, Source
from .common.responses import Answer, Responses, by_model, with_outputs

if TYPE_CHECKING:
    from ...analysis.report.columns import Table

SUITE = "mt-bench"
_FORMAT = "FastChat's"
_COMMIT = "0e6d3e4beaab66f4d3f93db72541a4abab8af28d"
_HOME = f"{GITHUB}/lm-sys/FastChat/{_COMMIT}/fastchat/llm_judge/data/mt_bench"
QUESTIONS = Source(
    "mtbench/question.jsonl",
    f"{_HOME}/question.jsonl",
    "119565adbab82227089cefdb44c8d7e2cf04dc0a0ec233634c82e7d4e2a944f7",
)
REFERENCES = Source(
    "mtbench/reference_answer/gpt-4.jsonl",
    f"{_HOME}/reference_answer/gpt-4.jsonl",
    "f957a5bc977badb66885ec970e6cd08527845780313f0995764260e5777b9b3f",
)
TEMPERATURES = {
    "writing": 0.7, "roleplay": 0.7, "reasoning": 0.0, "math": 0.0,
    "coding": 0.0, "extraction": 0.0, "stem": 0.1, "humanities": 0.1,
}  # fmt: skip
"""For a candidate's answers, by category. Ten questions each, in this order, from number 81."""

WITH_REFERENCE = ("reasoning", "math", "coding")
ANSWER_CAP = 1024
RUBRIC = (
    "Where a reference answer is given, compare with it, point out every error, and let "
    "correctness and helpfulness decide. Otherwise weigh usefulness, relevance, accuracy, depth, "
    "creativity and detail. Length, position and names earn nothing."
)

_Game = Literal["model_1", "model_2", "tie", "error"]
_WINNERS: dict[str, Any] = {"model_1": 1, "model_2": 2, "tie": "tie"}
_UNPARSED = Problem("unparsed", "FastChat found no verdict in the reply.")


class _Question(Struct):
    question_id: int
    category: str
    turns: list[str]


class _Choice(Struct):
    turns: list[str | None]


class _Answer(Struct):
    question_id: int
    choices: list[_Choice]
    model_id: str | None = None


class _Judgment(Struct):
    question_id: int
    judge: tuple[str, str]
    turn: int


class _Single(_Judgment):
    model: str
    score: float
    judgment: str = ""


class _Pair(_Judgment):
    model_1: str
    model_2: str
    g1_winner: _Game
    g2_winner: _Game
    g1_judgment: str = ""
    g2_judgment: str = ""


def _answers(path: str) -> Iterator[Answer[_Answer]]:
    return ((row.model_id, row.question_id, row) for row in typed_rows(path, _Answer, _FORMAT))


def _output(questions: Sequence[str], answers: Sequence[str]) -> Text:
    """The first answer, or the conversation from there on."""
    if len(answers) == 1:
        return answers[0]
    first, second = (Message("assistant", answer) for answer in answers)
    return first, Message("user", questions[1]), second


def _up_to_turn(question: _Question, turn: int, answer: _Answer | None) -> Text | None:
    turns = answer.choices[0].turns[:turn] if answer and answer.choices else []
    # FastChat stores this word in place of an answer whose call failed.
    texts = [text for text in turns if text is not None and text != "$ERROR$"]
    return _output(question.turns, texts) if len(texts) == turn else None


declare("outright_win_rate", "outright win rate", percent, "benchmark")
declare("loss_rate", "loss rate", percent, "benchmark")
declare_breakdown("turns", "Turn", "meta.turn")
declare_breakdown("categories", "Category", "meta.category")


def _case(
    question: _Question, turn: int, reference: _Answer | None, models: list[Responses[_Answer]]
) -> Case:
    number, output = question.question_id, functools.partial(_up_to_turn, question, turn)
    meta: dict[str, Any] = {"question_id": number, "turn": turn, "category": question.category}
    if any(model.path is None for model in models):
        meta["questions"] = question.turns[:turn]
    case = Case(question.turns[0], (), f"{number}-{turn}", meta=meta, suite=SUITE)
    return with_outputs(replace(case, reference=output(reference)), number, models, output)


class MTBench(Benchmark):
    title = "MT-Bench"
    retired_judge = "gpt-4"
    convention = Convention(
        "cot", best=Best(choices="ties"), rubric=RUBRIC, layers=(supplied_reference,)
    )
    subsets = "category"
    reads = ("baseline", "all_pairs")
    breakdowns = {"turns": "turn", "categories": "category"}
    scale = (1, 10)
    headlines = ("mean_score", "win_rate")

    def cases(self, sources: Sources) -> Iterator[Case]:
        data, reading = self.data, sources.reading
        if reading.all_pairs and sources.benching.candidate:
            raise UsageError(
                "--all-pairs takes files of answers. With --candidate, use --baseline."
            )
        questions = typed_rows(data.get(QUESTIONS), _Question, _FORMAT)
        references = {number: row for _, number, row in _answers(str(data.get(REFERENCES)))}
        numbers = {question.question_id for question in questions}
        models = by_model(sources, _answers, numbers, data.notice, "its `question_id`s")
        groups: Sequence[tuple[int, ...]] = [(index,) for index in range(len(models))]
        if reading.baseline or reading.all_pairs:
            groups = matchups(len(models), baseline=not reading.all_pairs)
        for question in questions:
            referenced = question.category in WITH_REFERENCE
            reference = references.get(question.question_id) if referenced else None
            for turn in range(1, min(2, len(question.turns)) + 1):
                for group in groups:
                    yield _case(question, turn, reference, [models[index] for index in group])

    @staticmethod
    async def respond(case: Case, write: Write) -> Case:
        """The second turn follows the candidate's own first answer, which both cases share."""
        meta = dict(case.meta)
        questions = meta.pop("questions")
        history: list[Message] = []
        for question in questions:
            history.append(Message("user", question))
            answer = await write(history, TEMPERATURES.get(meta["category"], 0.7), ANSWER_CAP)
            history.append(Message("assistant", answer))
        output = _output(questions, [message.content for message in history[1::2]])
        return replace(case, outputs=(*case.outputs, output), meta=meta)

    @staticmethod
    def recorded(row: dict[str, Any], index: int, path: str) -> Result | None:
        """A row of one of FastChat's judgment files, with the verdict that FastChat read."""
        if "question_id" not in row or "games" in row:
            return None
        said = msgspec.convert(row, _Pair) if "g1_winner" in row else msgspec.convert(row, _Single)
        if isinstance(said, _Pair):
            models: tuple[str, ...] = (said.model_1, said.model_2)
            games = ((said.g1_winner, said.g1_judgment), (said.g2_winner, said.g2_judgment))
            votes = [
                Vote(
                    order,
                    text,
                    _WINNERS.get(winner),
                    error=None if winner in _WINNERS else _UNPARSED,
                )
                for order, (winner, text) in zip(BOTH_ORDERS, games, strict=True)
            ]
        else:
            models, parsed = (said.model,), said.score != -1
            score, error = (said.score, None) if parsed else (None, _UNPARSED)
            votes = [Vote((1,), said.judgment, score=score, error=error)]
        number = said.question_id
        category = list(TEMPERATURES)[(number - 81) // 10] if 81 <= number <= 160 else None
        meta = {"question_id": number, "turn": said.turn, "category": category}
        case = Case("", (), f"{number}-{said.turn}", models=models, meta=meta, suite=SUITE)
        result = recorded_result(case, votes, said.judge[0], prompt=number)
        result.scale = None if isinstance(said, _Pair) else (1, 10)
        return result

    def figures(self, table: Table, row: ReportRow) -> ReportRow:
        from ...analysis.report.columns import PAIR
        from ...analysis.stats.intervals import mean

        pairs = table.of_kind(PAIR)
        verdicts = pairs["value"]
        for name, share in (("outright_win_rate", verdicts), ("loss_rate", 1 - verdicts)):
            row |= mean(name, share // 1, pairs["cluster"])
        return row
