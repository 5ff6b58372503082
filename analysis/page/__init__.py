"""`report --html`: one file with the report, the cases, and forms to label them."""

import functools
import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from ...config.analysis import ReviewOptions
from ..judgment import Judgment
from ..labelling.picking import Picker
from ..labelling.questions import with_questions
from ..labelling.wording import Wordings
from ..report.build import Report
from ..report.document.blocks import Document
from ..report.document.report import Medium, report_document
from ..report.groups import Groups
from ..report.wording import listed
from . import sample
from .command import label_files
from .entries import Origin, answers_of, blind_entry, judged_entry, to_json
from .frame import asset, write_frame
from .homes import Homes, named_group
from .markup import Content, element
from .render import render
from .tally import Tally

ROWS = 2000
PAIRINGS = 132  # Twelve models, each against each in both roles.
TO_LABEL = 500
TO_LABEL_MEGABYTES = 8

# They are joined into one script, in which each may use what the earlier ones define.
_SCRIPTS = (
    "dom", "words", "address", "filters", "markdown", "texts", "storage", "rater", "labels", "form",
    "earlier", "sheet", "blind", "case", "browser", "page",
)  # fmt: skip
_CASES = element(
    "section.stack",
    element("h2", "Cases"),
    element("noscript", "Browsing the cases needs JavaScript. It loads nothing from the network."),
    id="cases",
    aria_label="Cases",
)


class Page:
    """`by` names the fields that the report is split by, and `paths` the files of its results."""

    def __init__(self, by: Sequence[str] = (), paths: Sequence[str] = ()) -> None:
        self._label_files = label_files(paths)
        self._groups, self._sample = Groups(by), sample.Sample()
        self._tally = Tally(self._sample)
        self._wordings = Wordings()
        self._pickers = {
            "random": Picker(ReviewOptions(sample=TO_LABEL)),
            "doubtful": Picker(ReviewOptions(sample=TO_LABEL, doubtful=True)),
        }

    def watch(self, judgments: Iterable[Judgment]) -> Iterator[Judgment]:
        """Pass every judgment through, and keep a bounded part to show and to label."""
        for place, (judgment, asked) in enumerate(with_questions(judgments), 1):
            key, answers = judgment.key(), answers_of(judgment)
            group = named_group(self._groups.spelling(self._groups.of(judgment)))
            origin = Origin.of(judgment, group)
            entry = functools.partial(
                judged_entry, judgment, place, key, origin, answers, asked, self._wordings
            )
            self._sample.add(answers[0].flags, entry, sample.worth_of(judgment))
            self._tally.add(origin, answers)
            for picker in self._pickers.values():
                picker.add(judgment, key, asked)
            yield judgment

    def write(self, path: Path, report: Report) -> None:
        homes = Homes(report.homes())
        self._tally.move_to(homes)
        medium = Medium(ROWS, PAIRINGS, self._tally.verdicts)
        summary = element("summary", "Every figure of every row")
        rows = element("details.everything", summary, element("pre", _every_figure(report)))
        content = [render(report_document(report, medium)), rows]
        data = self._data() | {"moves": homes.for_script()}
        _write(path, "report", _title(report), content, data)

    def write_findings(
        self, path: Path, command: str, title: str, found: Document, cases: Iterable[Judgment]
    ) -> None:
        """The page of another command. It takes no labels, as its cases are no random sample."""
        self._pickers = {}
        deque(self.watch(cases), maxlen=0)
        data: dict[str, Any] = self._data() | {"moves": [], "queues": None}
        _write(path, command, f"{title} · judgeline {command}", render(found), data)

    def _data(self) -> dict[str, Any]:
        """What the script browses and labels."""
        return {
            "by": self._groups.by,
            "cases": self._sample.cases(),
            "seen": self._sample.seen,
            "megabytes": sample.MEGABYTES,
            "tally": self._tally.lines(),
            "queues": {name: _queue(one, self._wordings) for name, one in self._pickers.items()},
            "wordings": self._wordings.all,
            "labelFiles": self._label_files,
        }


def _write(path: Path, command: str, title: str, content: Content, data: dict[str, Any]) -> None:
    script = "\n".join(asset(f"scripts/{name}.js") for name in _SCRIPTS)
    write_frame(path, command, title, [content, _CASES], script, to_json(data).decode())


def _title(report: Report) -> str:
    """The tab's title names the models, or where they have no names, the judges."""
    rows = report.overall
    ranked = [row["model"] for board in report.leaderboards for row in board.models]
    candidates = list(dict.fromkeys(row["candidate"] for row in rows if "candidate" in row))
    baselines = list(dict.fromkeys(row["baseline"] for row in rows if "baseline" in row))
    if len(baselines) == 1:
        subject = f"{listed(candidates)} vs {baselines[0]}"
    else:
        models = list(dict.fromkeys([*ranked, *candidates, *baselines]))
        judges = list(dict.fromkeys(row["judge"] for row in rows))
        subject = listed(models) if models else f"Judged by {listed(judges)}"
    return f"{subject} · judgeline report"


def _every_figure(report: Report) -> Iterator[str]:
    # Thousands of pairings take long to work out, and the leaderboard says what they would.
    pairings = report.size > ROWS and any("pooled" in row for row in report.overall)
    rows = (report.overall if pairings else report.rows)[:ROWS]
    if report.size > ROWS:
        yield f"This page holds {len(rows):,} of the {report.size:,} rows. --json gives all.\n\n"
    for row in rows:
        lines = (f"{key}: {msgspec.json.encode(value).decode()}\n" for key, value in row.items())
        yield "".join(lines) + "\n"


def _queue(picker: Picker, wordings: Wordings) -> list[msgspec.Raw]:
    """The first cases to label, as many as fit."""
    entries = [blind_entry(case, wordings) for case in picker.picked()]
    sizes = zip(entries, itertools.accumulate(map(len, entries)), strict=True)
    return [msgspec.Raw(entry) for entry, size in sizes if size <= TO_LABEL_MEGABYTES * 1_000_000]
