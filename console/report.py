"""Prints a report, leaderboards or other findings: as JSON, as Markdown or for a terminal."""

import itertools
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from ..analysis.report.build import Report
from ..analysis.report.document.blocks import Document
from ..analysis.report.document.findings import Findings
from ..analysis.report.document.leaderboards import leaderboard_document
from ..analysis.report.document.report import report_document
from ..analysis.report.leaderboard import Leaderboard
from ..analysis.stats.rows import ReportRow
from ..config.analysis import InquiryOptions, ReportOptions
from .markdown import markdown
from .output import write_rows, write_text
from .progress import say
from .terminal import terminal

MOST_WARNINGS = 5  # On standard error, beside --json, whose rows hold them all.


def _print_json(rows: Sequence[ReportRow], remarks: Iterable[str], failures: Sequence[str]) -> None:
    write_rows(None, rows)
    say(*failures, *remarks)


def _print(document: Document, as_markdown: bool, failures: Sequence[str]) -> None:
    """Where the text goes to a file or a pipe, a log still shows why the command failed."""
    write_text(None, (markdown if as_markdown else terminal)(document) + "\n")
    if not sys.stdout.isatty():
        say(*failures)


def print_leaderboards(
    boards: Sequence[Leaderboard], options: ReportOptions, failures: Sequence[str] = ()
) -> None:
    if not options.json:
        return _print(leaderboard_document(boards, failures), options.markdown, failures)
    warnings = dict.fromkeys(warning for board in boards for warning in board.warnings)
    rows = [row for board in boards for row in board.rows()]
    _print_json(rows, itertools.islice(warnings, MOST_WARNINGS), failures)


def print_report(made: Report, options: ReportOptions) -> None:
    if options.leaderboard:
        return print_leaderboards(made.leaderboards, options, made.failures)
    if not options.json:
        return _print(report_document(made), options.markdown, made.failures)
    warnings = dict.fromkeys(warning for row in made.rows for warning in row["warnings"])
    remarks = [sentence.text for sentence in made.opening] + made.notes
    _print_json(made.rows, [*remarks, *itertools.islice(warnings, MOST_WARNINGS)], made.failures)


def say_report(made: Report) -> None:
    """On standard error, after a run whose results went to standard output."""
    print(terminal(report_document(made)), file=sys.stderr)


def write_page(findings: Findings, path: Path | None) -> None:
    if path:
        from ..analysis.page.frame import write_findings

        write_findings(path, findings)


def print_findings(findings: Findings, options: InquiryOptions) -> None:
    write_page(findings, options.html)
    if not options.json:
        return _print(findings.document, options.markdown, findings.failures)
    _print_json(findings.rows, findings.remarks, findings.failures)
