"""The work of `judgeline report` and `judgeline.report`."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from ..analysis.report.build import Report, leaderboards, report
from ..analysis.report.leaderboard import Leaderboard
from ..config.analysis import ReportOptions
from ..records import Notice, Result
from ..suites.benchmarks import suites
from .bench import benchmark_data


def make_report(
    results: Iterable[Result],
    options: ReportOptions,
    data: Path | None,
    notice: Notice,
    paths: Sequence[str] = (),
) -> Report | list[Leaderboard]:
    """The report, which also goes to any page. Leaderboards come alone if nothing else is needed.

    `data` is the user's copy of the benchmarks' files, and `paths` name those of the results.
    """
    known = suites(benchmark_data(data, None, notice))
    if options.html:
        from ..analysis.page import Page

        page = Page(options.by, paths)
        made = report(results, options, known, page.watch)
        page.write(options.html, made)
        return made
    if options.leaderboard and not options.gates():
        return leaderboards(results, options, known)
    return report(results, options, known)
