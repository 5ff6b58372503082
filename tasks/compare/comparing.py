"""A comparison whose results can be read again, and the findings that it ends in."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from ...analysis.report.compare import compare
from ...analysis.report.document.comparison import comparison_document
from ...analysis.report.document.findings import Findings
from ...analysis.report.document.flips import MEASURE_IT, counts_sentence, noise_sentence
from ...analysis.report.flipped_cases import FlippedCase, flipped_cases
from ...analysis.report.noise import Noise, exposure, noise_fields, of_repeats
from ...analysis.report.redealing import of_samples
from ...analysis.report.repeats import Reading
from ...config.analysis import CompareOptions
from ...records import Result
from ...suites.benchmarks import suites

IN_TEXT, IN_PAGE = (3, 0), (50, 50)
"""How many of the cases that broke, and of those that were fixed, are shown."""


class Comparing:
    """A comparison, whose `readings` must stay open until it has read all that it needs.

    `files` names the file of each side, if they came from two.
    """

    def __init__(
        self, readings: Sequence[Reading], options: CompareOptions, files: Sequence[str] = ()
    ) -> None:
        self._readings, self.suites = readings, suites()
        first, second, *_ = *(reading.kept() for reading in readings), None
        self.made = compare(first, second, options, self.suites)
        self.made.files = files
        self.flips = self.made.flips
        self.exposed = exposure(self.flips)
        self._examples: list[FlippedCase] = []

    def fetch(self, side: int, places: Iterable[int]) -> Iterator[Result]:
        return self._readings[min(side, len(self._readings) - 1)].at(places)

    def all_flipped(self) -> Iterator[FlippedCase]:
        return flipped_cases(self.flips, self.fetch)

    def read_examples(self, most: tuple[int, int]) -> None:
        self._examples = list(flipped_cases(self.flips, self.fetch, *most))

    def noise_in_results(self) -> Noise | None:
        repeats = of_repeats(self.flips, self.exposed)
        return repeats or of_samples(self.flips, self.exposed, self.fetch, self.suites)

    def findings(self, noise: Noise | None, why_unknown: str = MEASURE_IT) -> Findings:
        made, flips = self.made, self.flips
        own = noise_fields(noise, flips)
        rows = [row | own if row["figure"] == flips.figure else row for row in made.rows]
        on_noise = noise_sentence(flips, noise, why_unknown)
        remarks = [made.opening, counts_sentence(flips), on_noise, *made.notes]
        few = [case for case in self._examples if case.flip == "broke"][: IN_TEXT[0]]
        document = comparison_document(made, on_noise, few)
        found = Findings("compare", rows, document, remarks, made.failures)
        page = found._replace(document=comparison_document(made, on_noise, self._examples))
        return found._replace(write_page=functools.partial(_write_page, page))


def _write_page(findings: Findings, path: Path) -> None:
    from ...analysis.page.frame import write_findings

    write_findings(path, findings)
