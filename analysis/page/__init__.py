"""`report --html`: one file with the answer, its figures, the cases, and forms to label them."""

import base64
import functools
import hashlib
import itertools
from collections.abc import Iterable, Iterator, Sequence
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

import msgspec

from ...config.analysis import ReviewOptions
from ...records import Result, UsageError
from ..cases import case_key
from ..labelling.picking import Picker
from ..labelling.questions import with_questions
from ..report.build import Report
from ..report.groups import group_of
from ..report.leaderboard import Leaderboard
from . import sample
from .answers import answers_of
from .entries import Origin, blind_entry, judged_entry, to_json

ROWS = 2000
TO_LABEL = 500
TO_LABEL_MEGABYTES = 8

# They are joined into one script, in which each may use what the earlier ones define.
_SCRIPTS = (
    "dom", "figures", "address", "filters", "markdown", "texts", "labels", "form", "blind", "case",
    "browser", "plots", "tables", "counts", "leaderboard", "summary", "page",
)  # fmt: skip


class Page:
    """`by` names the fields that the report is split by."""

    def __init__(self, by: Sequence[str] = ()) -> None:
        self._by, self._sample, self._tally = by, sample.Sample(), sample.Tally()
        self._pickers = {
            "random": Picker(ReviewOptions(sample=TO_LABEL)),
            "doubtful": Picker(ReviewOptions(sample=TO_LABEL, doubtful=True)),
        }

    def watch(self, results: Iterable[Result]) -> Iterator[Result]:
        """Pass every result through, and keep a bounded part to show and to label."""
        for place, (result, questions) in enumerate(with_questions(results), 1):
            key, answers = case_key(result), answers_of(result, questions)
            origin = Origin.of(result, group_of(result, self._by)[1] if self._by else b"{}")
            entry = functools.partial(judged_entry, result, place, key, origin, answers, questions)
            self._sample.add(answers[0].flags, entry)
            self._tally.add(origin, answers)
            for picker in self._pickers.values():
                picker.add(result, key, questions)
            yield result

    def write(self, path: Path, report: Report) -> None:
        """The page may load nothing and run only our code."""
        style = _asset("page.css")
        script = "\n".join(_asset(f"scripts/{name}.js") for name in _SCRIPTS)
        page = Template(_asset("page.html")).substitute(
            style=style,
            style_hash=_digest(style),
            script=script,
            script_hash=_digest(script),
            data=to_json(_figures(report) | self._cases()).decode(),
        )
        try:
            path.write_bytes(page.encode())
        except OSError as error:
            raise UsageError(f"Cannot write {path}: {error.strerror}.") from None

    def _cases(self) -> dict[str, Any]:
        cases, seen = self._sample.cases(), self._sample.seen
        return {
            "cases": cases,
            "seen": seen,
            "megabytes": sample.MEGABYTES,
            "tally": self._tally.lines() if len(cases) < seen else None,
            "queues": {name: _queue(picker) for name, picker in self._pickers.items()},
        }


def _figures(report: Report) -> dict[str, Any]:
    notes, rows = report.notes, report.overall
    # Thousands of pairings take long to work out, and the leaderboard says what they would.
    if report.size <= ROWS or not any("pooled" in row for row in rows):
        rows = report.rows
    if report.size > ROWS:
        held = min(len(rows), ROWS)
        notes = [*notes, f"This page holds {held:,} of the {report.size:,} rows. --json gives all."]
    suites = [report.suites(row.get("suite")) for row in report.overall]
    return {
        "failures": report.failures,
        "answers": report.opening,
        "leaderboards": [_leaderboard(board) for board in report.leaderboards],
        "overall": report.overall[:ROWS],
        "rows": rows[:ROWS],
        "by": list(report.by),
        "notes": notes,
        "titles": {key: title for suite in suites for key, title in suite.titles.items()},
        "testsJudges": any(suite.tests_judges for suite in suites),
    }


def _leaderboard(board: Leaderboard) -> Leaderboard:
    """Without the lists of ties, which grow with the square of the models."""
    models = [{key: row[key] for key in row if key != "tied_with"} for row in board.models]
    return msgspec.structs.replace(board, models=models)


def _queue(picker: Picker) -> list[msgspec.Raw]:
    """The first cases to label, as many as fit."""
    entries = [blind_entry(case) for case in picker.picked()]
    sizes = zip(entries, itertools.accumulate(map(len, entries)), strict=True)
    return [msgspec.Raw(entry) for entry, size in sizes if size <= TO_LABEL_MEGABYTES * 1_000_000]


def _asset(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")


def _digest(source: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
