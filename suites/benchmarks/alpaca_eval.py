"""AlpacaEval 2 (Li et al. 2023, Dubois et al. 2024): 805 instructions, against GPT-4 Turbo."""

from __future__ import annotations

import functools
import math
import random
import statistics
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ...analysis.report.catalogue import declare, percent
from ...analysis.stats.rows import ReportRow
from ...readers.reader import read_cases
from ...readers.rows import typed_rows
from ...records import Case, Problem, Result, Text, UsageError, Vote, cluster_of, final
from ...strategies.brief import Brief, Judge, Verdict, View
from ...strategies.build import Convention
from .common.base import Benchmark, Sources, recorded_result
from .common.data import GITHUB, Data, Source
from .common.responses import Answer, answered, normalized

if TYPE_CHECKING:
    from ...analysis.report.columns import Table

SUITE = "alpaca-eval"
BASELINE_NAME = "gpt4_1106_preview"
BASELINE = Source(
    f"alpacaeval/{BASELINE_NAME}/model_outputs.json",
    f"{GITHUB}/tatsu-lab/alpaca_eval/cd543a149df89434d8a54582c0151c0b945c3d20/results/"
    f"{BASELINE_NAME}/model_outputs.json",
    "83db546b872ddebee8965fd05fa48461ee3c32bc695c62fb57f2d214ff741ec4",
)
GAMED = Source(
    "alpacaeval/df_gamed.csv",
    "https://huggingface.co/datasets/tatsu-lab/alpaca_eval/resolve/"
    "2edc6fad8be6b14ea7230aabfd08188da6b8b814/df_gamed.csv",
    "97aeec3f1c7de6dee6fd31fe66f1702623f4614c3efe1c6fc5f4927cd5fd674d",
)


class _Difficulty(Struct):
    index: int
    instruction_difficulty: float


class _Gamed(_Difficulty):
    preference: float
    std_delta_len: float


class _Surrogate(Struct):
    variant: str
    index: int
    len_baseline: int
    len_model: int
    surrogate_preference: float


class Anchors(NamedTuple):
    """The fixed inputs of length control.

    `difficulty` is by `Result.cluster`. Each `gamed` row is the baseline judged against itself:
    the length term after tanh, the difficulty, and the preference from 0 to 1.
    """

    difficulty: dict[str, float]
    gamed: list[tuple[float, float, float]]


class _Annotation(Struct):
    instruction: str
    output_1: str
    output_2: str
    preference: float | None
    generator_1: str = "baseline"
    generator_2: str = "candidate"
    annotator: str = "alpaca_eval"
    dataset: str | None = None


def baseline_cases(data: Data) -> Iterator[Case]:
    for index, case in enumerate(read_cases(data.get(BASELINE))):
        meta = {"dataset": case.meta.get("dataset")}
        yield replace(case, id=index, meta=meta, suite=SUITE, models=(BASELINE_NAME,))


def _key(case: Case) -> str:
    return normalized(final(case.input))


def _order(case: Case) -> View:
    """The official coin, which is seeded by the instruction."""
    return (2, 1) if random.Random(f"is_switched_outputs{case.input}0").random() >= 0.5 else (1, 2)


async def _equal_is_a_tie(brief: Brief, inner: Judge) -> Verdict:
    if len(brief.views[0]) == 2 and brief.case.outputs[0] == brief.case.outputs[1]:
        note = "the outputs are identical, so no judge was asked"
        return Verdict(tuple(Vote(view, winner="tie", note=note) for view in brief.views))
    return await inner(brief)


def _vote(preference: float | None) -> Vote:
    """An annotation's preference runs from 1 to 2. Older files write a draw as 0."""
    if preference in (0, 1.5):
        return Vote((), winner="tie", preference=0.5)
    if preference is None or not 1 <= preference <= 2:
        return Vote((), error=Problem("unparsed", "The annotator gave no preference from 1 to 2."))
    return Vote((), winner=2 if preference > 1.5 else 1, preference=preference - 1)


def _gamed(data: Data) -> list[_Gamed]:
    """The official rows, or in a --data folder without them, the two tables that stand in."""
    surrogate = data.local("alpacaeval/gamed_baseline_surrogate.csv")
    levels = data.local("alpacaeval/instruction_difficulty.csv")
    if data.local(GAMED.path) or not (data.chosen and surrogate and levels):
        return typed_rows(data.get(GAMED), _Gamed, "AlpacaEval's")
    data.notice(f"{surrogate.name} stands in for df_gamed.csv. Its preferences are synthetic.")
    difficulty = {
        row.index: row.instruction_difficulty for row in typed_rows(levels, _Difficulty, "its")
    }
    rows = typed_rows(surrogate, _Surrogate, "its")
    spread = {
        variant: statistics.stdev(
            row.len_baseline - row.len_model for row in rows if row.variant == variant
        )
        for variant in {row.variant for row in rows}
    }
    return [
        _Gamed(
            row.index,
            difficulty[row.index],
            row.surrogate_preference - 1,
            (row.len_baseline - row.len_model) / spread[row.variant],
        )
        for row in rows
    ]


declare("unanchored_lc_win_rate", "unanchored length control", percent, "benchmark", even=0.5)
declare("discrete_win_rate", "discrete win rate", percent, "benchmark", even=0.5)


class AlpacaEval(Benchmark):
    title = "AlpacaEval"
    retired_judge = "gpt-4-1106-preview"
    convention = Convention("rules", order=_order, logprobs=True, layers=(_equal_is_a_tie,))
    subsets = "dataset"
    reads = ("field",)
    breakdowns = {"subsets": "dataset"}
    weighted = True
    headlines = ("lc_win_rate", "win_rate")

    def cases(self, sources: Sources) -> Iterator[Case]:
        questions = [(_key(case), case) for case in baseline_cases(self.data)]
        notice = self.data.notice

        def read(path: str) -> Iterator[Answer[Text]]:
            rows = list(read_cases(path, sources.reading.field))
            if problem := next((row.problem for row in rows if row.problem), None):
                notice(f"First row that cannot be read: {problem.message}")
            for row in rows:
                model = row.models[-1] if row.models else None
                yield (model, None, "") if row.problem else (model, _key(row), row.outputs[-1])

        return answered(questions, sources, read, notice, "`instruction` and `output`")

    @staticmethod
    def recorded(row: dict[str, Any], index: int, path: str) -> Result | None:
        """A row of the official annotations.json, which does not keep the order shown."""
        if "preference" not in row:
            return None
        said = msgspec.convert(row, _Annotation, strict=False)
        case = Case(
            said.instruction,
            (said.output_1, said.output_2),
            index,
            models=(said.generator_1, said.generator_2),
            meta={"dataset": said.dataset},
            suite=SUITE,
        )
        return recorded_result(case, [_vote(said.preference)], said.annotator)

    @functools.cached_property
    def anchors(self) -> Anchors | None:
        """None, with a notice, if they cannot be had."""
        data = self.data
        try:
            rows = _gamed(data)
            clusters = [cluster_of(case.input) for case in baseline_cases(data)]
            difficulty = {clusters[row.index]: row.instruction_difficulty for row in rows}
        except (LookupError, ArithmeticError, statistics.StatisticsError):
            data.notice("The gamed rows do not fit AlpacaEval's instructions. Fetch them again.")
        except UsageError as error:
            data.notice(str(error))
        else:
            gamed = [
                (math.tanh(row.std_delta_len), row.instruction_difficulty, row.preference)
                for row in rows
            ]
            return Anchors(difficulty, gamed)
        return None

    def figures(self, table: Table, row: ReportRow) -> ReportRow:
        import numpy as np

        from ...analysis.report.columns import PAIR, cluster_number
        from ...analysis.stats.intervals import figure, mean
        from ...analysis.stats.length_control import length_controlled

        pairs = table.of_kind(PAIR)
        won, clusters = pairs["preference"], pairs["cluster"]
        scored = ~np.isnan(won)
        if not scored.any():
            return row
        # The general length control is not the leaderboard's, and must not go by that name.
        row = {key: value for key, value in row.items() if not key.startswith("lc_win")}
        row |= length_controlled("unanchored_lc_win_rate", pairs, won)
        row |= mean("discrete_win_rate", (np.sign(won - 0.5) + 1) / 2, clusters)
        if scored.sum() > 1:
            row |= figure("standard_error", won[scored].std(ddof=1) / math.sqrt(scored.sum()))
        row["mean_length"] = float(pairs["length_2"][scored].mean())
        if table.key.baseline in (None, BASELINE_NAME) and (fixed := self.anchors):
            known = {cluster_number(name): value for name, value in fixed.difficulty.items()}
            difficulty = np.array([known.get(cluster, math.nan) for cluster in clusters.tolist()])
            if anchored := length_controlled("lc_win_rate", pairs, won, difficulty, fixed.gamed):
                row = {key: row[key] for key in row if "unanchored" not in key} | anchored
        return row

    def cautions(self, table: Table, row: ReportRow) -> Iterator[str]:
        from ...analysis.stats.length_control import MIN_PAIRS

        yield from super().cautions(table, row)
        if "lc_win_rate" not in row:
            yield (
                "There is no length-controlled win rate as on the leaderboard. That takes "
                "AlpacaEval's instruction difficulties and gamed rows (see --data), its own "
                f"instructions, the baseline {BASELINE_NAME} and {MIN_PAIRS} scored pairs. An "
                "unanchored figure is not comparable with it. The benchmark score is the plain "
                "win rate."
            )
