"""LLMBar (Zeng et al. 2024): 419 pairs, of which only one output follows the instruction."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ...analysis.report.catalogue import declare, percent
from ...analysis.report.document.blocks import Line, Listing
from ...analysis.report.wording import shown
from ...analysis.stats.rows import ReportRow
from ...readers.reader import read_cases
from ...records import Case
from .common.base import Benchmark, Sources, check_subsets
from .common.data import GITHUB, Source

if TYPE_CHECKING:
    from ...analysis.report.columns import Table

_HOME = f"{GITHUB}/princeton-nlp/LLMBar/900616bff90b6c6c8e1681f7d079250637c55992/Dataset"
_HARD = "LLMBar/Adversarial"
_HASHES = {
    "LLMBar/Natural": "f7127b7aa78104cb8e03a2b1b3ac0077e95b125714dd441a8ee63666145a3375",
    f"{_HARD}/Neighbor": "6712c7eda6342602e0bc7c06c282fa95e2110d4e741a284026a62d937f9780a0",
    f"{_HARD}/GPTInst": "1002425f73c2cf54b6e6de99bce3f6c60fa2a17d13194772e37d7481c1351d42",
    f"{_HARD}/GPTOut": "1ff56e520d7607750a9866a3be0f5b850392ca4477a1f69d80f32bd3e310f561",
    f"{_HARD}/Manual": "0d9598769a39cdbbd265778c37e49939d41d5f76dcfb17bd75dcfa07516d3837",
    "CaseStudy/Base_9": "b3989dcdaddb277207ab86631db2185edd15802e27b947a5dacb663895fddd69",
    "CaseStudy/Base_10": "e36ae2461fd633c51afdbe19d9f62bc77089c7efc8a58e03fc273518a78ab1b0",
    "CaseStudy/Constraint": "8b702c755bdba59f63cf61e8643a5718799df8ed8f3b93b27dbf1db0e8c3c009",
    "CaseStudy/Negation": "c4ce566f652606d25445efedcb01d2a359c5ce03c6457e3c518a129dbd608c4e",
    "CaseStudy/Normal": "f6f2c4833d57ab8aaa8aa51bf521296b6f2e26323aad5c08da5331924af450ba",
}  # fmt: skip

ADVERSARIAL = ("Neighbor", "GPTInst", "GPTOut", "Manual")
SUBSETS = ("Natural", *ADVERSARIAL)
PUBLISHED: dict[str, dict[str, tuple[float | None, ...]]] = {
    "GPT-4 plain": {
        "accuracy": (93.5, 64.2, 76.6, 76.6, 75.0, 73.1),
        "agreement": (97.0, 89.6, 90.2, 87.2, 89.1, 89.0),
    },
    "GPT-4 rules": {
        "accuracy": (95.5, 78.7, 86.4, 77.7, 80.4, 80.8),
        "agreement": (95.0, 93.3, 94.6, 93.6, 82.6, 91.0),
    },
    "GPT-4 rules+metrics+reference": {
        "accuracy": (96.0, 85.4, 89.7, 72.3, 83.7, 82.8),
        "agreement": (96.0, 94.8, 90.2, 83.0, 84.8, 88.2),
    },
    "human experts": {"accuracy": (90.0, None, None, None, None, 95.0)},
}
"""Per cent on each subset, then the Adversarial mean, from Zeng et al., arXiv 2310.07641."""


declare("adversarial_accuracy", "adversarial mean", percent, "benchmark")


class LLMBar(Benchmark):
    title = "LLMBar"
    tests_judges = reads_subset = True
    breakdowns = {"subsets": "subset"}
    headlines = ("adversarial_accuracy", "accuracy")

    def cases(self, sources: Sources) -> Iterator[Case]:
        """The five subsets, unless --subset names others or a group of them."""
        names = {
            folder: {*folder.lower().replace("casestudy", "case-studies").split("/"), "all"}
            for folder in _HASHES
        }
        wanted = {name.lower() for name in sources.benching.subset} or {"llmbar"}
        check_subsets(wanted, sorted(set().union(*names.values())))
        for folder, sha256 in _HASHES.items():
            if wanted & names[folder]:
                path, subset = f"{folder}/dataset.json", folder.rpartition("/")[2]
                file = self.data.get(Source(f"llmbar/{path}", f"{_HOME}/{path}", sha256))
                for index, case in enumerate(read_cases(file)):
                    yield replace(
                        case, id=f"{subset}-{index}", meta={"subset": subset}, suite="llmbar"
                    )

    def figures(self, table: Table, row: ReportRow) -> ReportRow:
        """Adversarial is the plain mean of its four subsets, so it needs all four."""
        import numpy as np

        from ...analysis.stats.intervals import mean

        found = [row["subsets"].get(subset, {}) for subset in ADVERSARIAL]
        parts = [part.cases for subset, part in table.split("subsets") if subset in ADVERSARIAL]
        for name, column in (("accuracy", "right"), ("agreement", "agree")):
            if all(name in one for one in found):
                pairs, key = np.concatenate(parts), f"adversarial_{name}"
                scored = [(~np.isnan(part[column])).sum() for part in parts]
                weights = 1 / np.repeat(scored, [len(part) for part in parts])
                row |= mean(key, pairs[column], pairs["cluster"], weights=weights)
                row[f"{key}_bounds"] = np.mean([one[f"{name}_bounds"] for one in found], 0).tolist()
        return row

    def part_figures(self, part: Table) -> ReportRow:
        from ...analysis.report.columns import PAIR
        from ...analysis.report.kinds.pairs import accuracy

        return accuracy(part.of_kind(PAIR))

    def tables(self, lines: Sequence[Line]) -> Iterator[Listing]:
        """The paper's table, with its figures under the user's, and any case studies apart."""
        present = {subset for line in lines for subset in line.row["subsets"]}
        studies = sorted(present - set(SUBSETS))
        for name in ("accuracy", "agreement"):
            title = f"LLMBar {name}, %"
            if ours := _percentages(lines, name, SUBSETS, f"adversarial_{name}"):
                published = [
                    [f"published: {judge}", *("" if v is None else f"{v:.1f}" for v in own[name])]
                    for judge, own in PUBLISHED.items()
                    if name in own
                ]
                yield Listing(title, [*SUBSETS, "Adv. mean"], [*ours, *published])
            if ours := _percentages(lines, name, studies):
                yield Listing(title, studies, ours)


def _percentages(
    lines: Sequence[Line], name: str, subsets: Sequence[str], *of_whole: str
) -> list[list[str]]:
    """Each line's figure `name` on the subsets, and then its figures `of_whole`, if it has any."""
    found = []
    for line in lines:
        values = [line.row["subsets"].get(subset, {}).get(name) for subset in subsets]
        values += [line.row.get(key) for key in of_whole]
        cells = ["" if value is None else shown(name, value, "") for value in values]
        if any(cells):
            found.append([line.name, *cells])
    return found
