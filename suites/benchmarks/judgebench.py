"""JudgeBench (Tan et al. 2025): 350 pairs of answers to hard questions, of which one is correct."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal

import msgspec
from msgspec import Struct

from ...analysis.judgment import Judgment
from ...analysis.report.catalogue import declare, percent
from ...analysis.report.suite import Detail
from ...analysis.stats.rows import ReportRow
from ...readers.rows import read_rows, typed_rows
from ...records import Case, Result
from ...strategies.build import Convention
from .common.base import Benchmark, Sources, check_subsets, mean_credit, recorded_result
from .common.data import GITHUB, Source
from .common.verdicts import Levels, stored_votes

if TYPE_CHECKING:
    from ...analysis.report.columns import Table

SUITE = "judgebench"
_HOME = f"{GITHUB}/ScalerLab/JudgeBench/e2c52c284e735e139b3daa61c206ee208f36c461/data"
_AUTHORS = {"gpt": "gpt-4o-2024-05-13", "claude": "claude-3-5-sonnet-20240620"}
_HASHES = {
    "gpt": "d5106306b38dead1b2e964ecf5534a3e7b2fc4b8d3b8da327599edfcebd76042",
    "claude": "3b70504588e400613bf5744a20a345da8701b7150be9a30c9db0e6f3d7b70a62",
}
_FIELDS = ("pair_id", "question", "response_A", "response_B", "label")
CATEGORIES = {
    "mmlu-pro": "knowledge",
    "livebench-reasoning": "reasoning",
    "livebench-math": "math",
    "livecodebench": "coding",
}
"""By how a pair's `source` begins."""

RUBRIC = (
    "Work the problem out yourself before you compare. The better output is the one whose "
    "reasoning and final answer are correct. Length, position and a confident tone earn nothing."
)


class _Pair(Struct):
    """The outputs of reward models are often kept without the texts."""

    pair_id: str
    label: Literal["A>B", "B>A"]
    source: str = ""
    question: str = ""
    response_A: str = ""
    response_B: str = ""

    def case(self) -> Case:
        found = (name for start, name in CATEGORIES.items() if self.source.startswith(start))
        return Case(
            self.question,
            (self.response_A, self.response_B) if self.question else (),
            self.pair_id,
            label=1 if self.label == "A>B" else 2,
            meta={"subset": next(found, "other"), "source": self.source},
            suite=SUITE,
        )


class _Reply(Struct):
    judge_model: str = ""
    response: str | None = None


class _Game(Struct):
    decision: str | None = None
    judgment: _Reply | None = None

    def reply(self) -> str:
        return (self.judgment or _Reply()).response or ""


class _Judged(_Pair, kw_only=True):
    judgments: list[_Game | None]
    judge_name: str = "judgebench"

    def judge(self) -> str | None:
        replies = (game.judgment for game in self.judgments if game)
        return next((reply.judge_model for reply in replies if reply), None)


def _first_judge(path: str) -> str:
    """A row whose calls all failed does not name its judge, and must count against it."""
    rows = () if path == "-" else read_rows(path)
    return next(filter(None, (msgspec.convert(row, _Judged).judge() for row in rows)), "unknown")


def _source(author: str) -> Source:
    name = f"dataset=judgebench,response_model={_AUTHORS[author]}.jsonl"
    fields = _FIELDS if author == "gpt" else ()
    return Source(f"judgebench/{name}", f"{_HOME}/{name}", _HASHES[author], fields)


declare("official_accuracy", "official accuracy", percent, "benchmark")


class JudgeBench(Benchmark):
    title = "JudgeBench"
    convention = Convention("cot", best=Levels(), rubric=RUBRIC)
    tests_judges = reads_subset = True
    sizes = (350, 270)
    breakdowns = {"subsets": "subset"}
    columns = ("credit", "least", "most")
    headlines = ("official_accuracy",)

    def cases(self, sources: Sources) -> Iterator[Case]:
        """GPT-4o's pairs, unless --subset names Claude's. It may name categories too."""
        wanted = {name.lower() for name in sources.benching.subset}
        check_subsets(wanted, [*CATEGORIES.values(), *_AUTHORS])
        categories = wanted - _AUTHORS.keys()
        for author in sorted(wanted & _AUTHORS.keys()) or ["gpt"]:
            for pair in typed_rows(self.data.get(_source(author)), _Pair, "JudgeBench's"):
                case = pair.case()
                if not categories or case.meta["subset"] in categories:
                    yield case

    @staticmethod
    def recorded(row: dict[str, Any], index: int, path: str) -> Result | None:
        """A row of a file in `outputs/`. Its second decision is on the answers swapped."""
        if not {"pair_id", "judgments"} <= row.keys():
            return None
        said = msgspec.convert(row, _Judged)
        games = [game and (game.decision, game.reply()) for game in said.judgments]
        judge = said.judge() or _first_judge(path)
        return recorded_result(said.case(), stored_votes(games), judge, said.judge_name)

    def details(self, judgment: Judgment) -> Iterator[Detail]:
        """Each order earns +1 if right, -1 if wrong, and else 0. A sum above 0 is right."""
        winners = [vote.winner for vote in judgment.result.votes] or [None]
        net = sum(1 if one == judgment.known else -1 for one in winners if one in (1, 2))
        lacking = winners.count(None)
        yield "", (net > 0, net - lacking > 0, net + lacking > 0)

    def figures(self, table: Table, row: ReportRow) -> ReportRow:
        return row | mean_credit("official_accuracy", table.details, "credit")

    def part_figures(self, part: Table) -> ReportRow:
        return mean_credit("benchmark_score", part.details, "credit")

    def cautions(self, table: Table, row: ReportRow) -> Iterator[str]:
        yield from super().cautions(table, row)
        if row["ok"] < row["n"] and "official_accuracy" in row:
            yield (
                "JudgeBench's official accuracy, {:.1%}, counts every pair, though the coverage is "
                "{:.1%}. A pair is right if one order is right and the other has no verdict, and "
                "wrong if neither has one. With all verdicts it would be from {:.1%} to {:.1%}."
            ).format(row["official_accuracy"], row["coverage"], *row["official_accuracy_bounds"])
