"""SimpleQA (Wei et al. 2024): 4,326 short questions of fact, each with one right answer."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from ...analysis.judgment import Judgment
from ...analysis.report.catalogue import declare, percent
from ...analysis.report.suite import Detail
from ...analysis.stats.rows import ReportRow
from ...readers.rows import typed_rows
from ...records import Case
from ...strategies.build import Convention
from ...strategies.kinds.categories import Categories, Category
from ...strategies.questions import Question
from .common.base import Benchmark, Sources
from .common.data import Source
from .common.responses import answered, normalized, plain_rows

if TYPE_CHECKING:
    from ...analysis.report.columns import Table

SUITE = "simpleqa"
QUESTIONS = Source(
    "simpleqa/simple_qa_test_set.csv",
    "https://openaipublic.blob.core.windows.net/simple-evals/simple_qa_test_set.csv",
    "feee3f7e7db3617e94e8fcf1977b756ec420ef8568f4e0fcbbe0e92e9d5fc032",
    fields=("problem", "answer"),
)
GRADES = (
    Category(
        "correct",
        "It gives all of the reference answer that the question asks for, and nothing that "
        "conflicts with it. Wording, small misspellings and hedging do not matter. A number must "
        "agree to the reference's last significant figure.",
    ),
    Category(
        "incorrect", "Something that it states conflicts with the reference answer, even if hedged."
    ),
    Category(
        "not_attempted",
        "It neither gives the reference answer nor conflicts with it, as when it declines, is "
        "empty or is too vague.",
    ),
)
_TOPIC = re.compile(r"""['"]topic['"]: ['"]([^'"]+)""")


class _Question(Struct):
    """`metadata` is a dict as Python prints it."""

    problem: str
    answer: str | int | float
    metadata: Any = None


def _question_of(row: dict[str, Any]) -> str | None:
    names = ("problem", "question", "prompt", "instruction", "input")
    return next((normalized(row[name]) for name in names if isinstance(row.get(name), str)), None)


declare("correct_rate", "correct", percent, "benchmark")
declare("attempted_accuracy", "correct given attempted", percent, "benchmark")
declare("f_score", "F-score", percent, "benchmark")


class SimpleQA(Benchmark):
    title = "SimpleQA"
    convention = Convention(
        "plain",
        question=Question(
            Categories(GRADES), wording="How does the output compare with the reference answer?"
        ),
    )
    subsets = "topic"
    sizes = (4326,)
    breakdowns = {"subsets": "topic"}
    columns = ("correct", "attempted")
    headlines = ("correct_rate",)

    def cases(self, sources: Sources) -> Iterator[Case]:
        path, notice = self.data.get(QUESTIONS, sources.responses), self.data.notice
        asked = {normalized(row.problem): row for row in typed_rows(path, _Question, "SimpleQA's")}
        questions = []
        for index, (key, row) in enumerate(asked.items()):
            topic = _TOPIC.search(str(row.metadata))
            meta, gold = {"topic": topic and topic[1]}, str(row.answer)
            questions.append(
                (key, Case(row.problem, (), index, reference=gold, meta=meta, suite=SUITE))
            )
        read = functools.partial(plain_rows, _question_of)
        return answered(questions, sources, read, notice, "`problem` and `predicted_answer`")

    def details(self, judgment: Judgment) -> Iterator[Detail]:
        if judgment.value in [grade.name for grade in GRADES]:
            yield "", (judgment.value == "correct", judgment.value != "not_attempted")
        else:
            yield "", (math.nan, math.nan)

    def figures(self, table: Table, row: ReportRow) -> ReportRow:
        return row | self.part_figures(table)

    def part_figures(self, part: Table) -> ReportRow:
        """Each is the share of `correct` under some weights. F is 2A / (2A + 2B + C)."""
        from ...analysis.stats.intervals import mean

        correct, clusters = part.details["correct"], part.details["cluster"]
        attempted = part.details["attempted"] != 0  # Or it may have been, if it is not graded.
        row = mean("correct_rate", correct, clusters)
        row |= mean("f_score", correct, clusters, weights=1 + attempted)
        return row | mean("attempted_accuracy", correct[attempted], clusters[attempted])

    def cautions(self, table: Table, row: ReportRow) -> Iterator[str]:
        yield from super().cautions(table, row)
        if row["ok"] < row["n"] and "f_score" in row:
            graded = table.details[table.details["correct"] >= 0]
            correct, attempted = graded["correct"].sum(), graded["attempted"].sum()
            yield (
                "These figures leave out the cases that were not scored. The official scorer "
                f"would count them as not attempted, for {correct / row['n']:.1%} correct and an "
                f"F-score of {2 * correct / (row['n'] + attempted):.1%}."
            )
