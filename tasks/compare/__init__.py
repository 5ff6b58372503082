"""`compare`: two sets of results, the cases that flipped between them, and the judge's noise."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ...analysis.report.document.findings import Findings
from ...analysis.report.repeats import Reading
from ...config.analysis import CompareOptions, InquiryOptions
from ...config.file import Config
from ...config.settings import FOR_NOISE, Settings
from ...records import Notice, UsageError
from ..inquiry import Inquiry
from ..results import Results, with_readings
from .comparing import IN_PAGE, IN_TEXT, Comparing
from .noise import NoiseInquiry


def settings_for(options: CompareOptions, given: Mapping[str, Any]) -> Settings:
    """Without --noise there is no judge, so judgeline.toml is not read."""
    settings = Settings(given, (InquiryOptions, *FOR_NOISE), None if options.noise else Config())
    idle = settings.given.keys() - {"json", "markdown", "html", "quiet"}
    if idle and not options.noise:
        flag = min(idle).replace("_", "-")
        raise UsageError(f"--{flag} goes with --noise. Without that, compare makes no call.")
    return settings


def compared(
    inputs: Sequence[Results],
    options: CompareOptions,
    settings: Settings,
    notice: Notice,
    write_rows: Callable[[Path, Iterable[Any]], None],
    *,
    in_text: bool = False,
) -> Findings | Inquiry:
    """The findings, or under --noise the inquiry that ends in them. It writes any --flips.

    The cases that flipped are read again only for that file, a page, or findings `in_text`.
    """
    output = settings.of(InquiryOptions)
    files = [one for one in inputs if isinstance(one, str)]

    def use(*readings: Reading) -> Findings | Inquiry:
        comparing = Comparing(readings, options, files if len(files) == 2 else ())
        if output.html or in_text:
            comparing.read_examples(IN_PAGE if output.html else IN_TEXT)
        found: Findings | Inquiry
        if options.noise:
            found = NoiseInquiry(comparing, options.noise_sample, settings)
        else:
            found = comparing.findings(comparing.noise_in_results())
        if options.flips and not output.dry_run:
            write_rows(options.flips, comparing.all_flipped())
        return found

    return with_readings(use, notice, *inputs)
