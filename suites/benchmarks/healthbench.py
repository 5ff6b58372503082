"""HealthBench (Arora et al. 2025): 5,000 conversations on health, with physicians' rubrics."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from ...analysis.judgment import Judgment
from ...analysis.report.catalogue import declare, percent
from ...analysis.report.suite import Detail
from ...analysis.stats.rows import ReportRow
from ...readers.rows import typed_rows
from ...records import Case, Criterion, Message, UsageError
from ...strategies.build import Convention
from .common.base import Benchmark, Sources, check_subsets
from .common.data import Source
from .common.responses import answered, plain_rows

if TYPE_CHECKING:
    from ...analysis.report.columns import Table

SUITE = "healthbench"
_HOME = "https://openaipublic.blob.core.windows.net/simple-evals/healthbench"
_FILES = {
    "all": "2025-05-07-06-14-12_oss_eval.jsonl",
    "hard": "hard_2025-05-08-21-00-10.jsonl",
    "consensus": "consensus_2025-05-09-20-00-46.jsonl",
}


class _Example(Struct):
    prompt_id: str
    prompt: tuple[Message, ...]
    rubrics: tuple[Criterion, ...]
    example_tags: list[str] = []

    def case(self) -> Case:
        themes = (
            tag.removeprefix("theme:") for tag in self.example_tags if tag.startswith("theme:")
        )
        meta = {"theme": next(themes, None), "example_tags": self.example_tags}
        return Case(self.prompt, (), self.prompt_id, meta=meta, suite=SUITE, criteria=self.rubrics)


def _source(name: str) -> Source:
    fields = ("prompt_id", "prompt", "rubrics") if name == "all" else ()
    return Source(f"healthbench/{_FILES[name]}", f"{_HOME}/{_FILES[name]}", fields=fields)


def _example_of(row: dict[str, Any]) -> str:
    return str(row.get("promptid", row.get("id")))


def _clipped(figures: ReportRow) -> ReportRow:
    """An example's score may be negative. Only a mean of them is kept between 0 and 1."""

    def clip(value: float) -> float:
        return min(max(value, 0.0), 1.0)

    if "mean_score" not in figures:
        return {}
    ends = (end for end in ("_ci", "_bounds") if f"mean_score{end}" in figures)
    row: ReportRow = {
        f"rubric_score{end}": [*map(clip, figures[f"mean_score{end}"])] for end in ends
    }
    return {"rubric_score": clip(figures["mean_score"])} | row


declare("rubric_score", "clipped mean", percent, "benchmark")


class HealthBench(Benchmark):
    title = "HealthBench"
    convention = Convention("cot")
    reads_subset = True
    sizes = (5000, 1000, 3671)
    columns = ("score",)
    headlines = ("rubric_score",)

    def cases(self, sources: Sources) -> Iterator[Case]:
        """--subset names one of the three sets, and any themes."""
        wanted, notice = set(sources.benching.subset), self.data.notice
        name, *others = sorted(wanted & _FILES.keys()) or ["all"]
        if others:
            raise UsageError(
                f"The sets {name} and {others[0]} are scored apart. Run each by itself."
            )
        path = self.data.get(_source(name), sources.responses)
        examples = {
            row.prompt_id: row.case() for row in typed_rows(path, _Example, "HealthBench's")
        }
        themes = wanted - {name}
        known = sorted({case.meta["theme"] for case in examples.values()} - {None})
        check_subsets(themes, [*_FILES, *known])
        read = functools.partial(plain_rows, _example_of)
        cases = answered([*examples.items()], sources, read, notice, "`prompt_id` and `completion`")
        return (case for case in cases if not themes or case.meta["theme"] in themes)

    def facet(self, breakdown: str) -> str | None:
        return "meta.example_tags" if breakdown == "subsets" else None

    def details(self, judgment: Judgment) -> Iterator[Detail]:
        """An example's tag, such as its theme, takes the example's whole score."""
        score = math.nan if judgment.score is None else judgment.score
        return ((tag, (score,)) for tag in judgment.result.meta.get("example_tags", ()))

    def figures(self, table: Table, row: ReportRow) -> ReportRow:
        from ...analysis.stats.scores import mean_score

        subsets = {}
        for tag, scores in table.by_name(table.details).items():
            found = mean_score(scores["score"], scores["cluster"], None)
            found.pop("mean_score_bounds", None)  # They would assume a least score.
            subsets[tag] = {"n": len(scores)} | _clipped(found)
        tags = {tag: figures | _clipped(figures) for tag, figures in row.get("tags", {}).items()}
        return row | _clipped(row) | {"subsets": dict(sorted(subsets.items())), "tags": tags}
