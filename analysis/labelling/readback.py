"""The labels that come back in review sheets."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from ...records import Label, Notice, Result, UsageError
from ...strategies.kinds.base import Kind
from ...strategies.kinds.scale import ANY_SCORE, Scale
from ..judgment import Answer, Judgment
from .codes import Picked, code_of, order_of, suffix_of
from .questions import with_questions


class _Entry(NamedTuple):
    """A filled cell. A questionnaire's column names its `criterion`, and a rubric's `suffix`."""

    text: str
    rater: str
    criterion: str | None
    suffix: str
    where: str

    def question(self, asked: Sequence[Answer]) -> tuple[str | None, Kind] | None:
        """The criterion that the cell is about, and its kind. None if the case has lost it."""
        if self.suffix:
            named = (one for one in asked if suffix_of(one.criterion or "") == self.suffix)
            return next(((one.criterion, one.kind) for one in named), None)
        name = (self.criterion or "").casefold()
        if alike := [one for one in asked if (one.criterion or "").casefold() == name]:
            found = next((one for one in alike if one.criterion == self.criterion), alike[0])
            return found.criterion, found.kind
        # A rater may add a column, such as an overall label beside a questionnaire's.
        if asked[0].kind.shows > 1:
            return self.criterion, asked[0].kind
        scale, *others = {None if one.rubric_line else one.scale for one in asked}
        return self.criterion, Scale(*scale) if scale and not others else ANY_SCORE

    def value(self, kind: Kind, order: Sequence[int]) -> int | float | str:
        try:
            value = kind.read_label(self.text, order)
        except ValueError as error:
            raise UsageError(f"{self.where}: {error}") from None
        if value is None:
            wanted = kind.wanted()
            raise UsageError(f"{self.where}: {self.text[:40]!r} is not a label. Write {wanted}.")
        return value


def _header(name: object) -> str:
    """Our own columns as a sheet is written, in whatever capitals they came back."""
    kind, colon, criterion = (part.strip() for part in str(name).partition(":"))
    if kind.lower() not in ("case", "label"):
        return str(name)
    return f"{kind.lower()}: {criterion}" if colon else kind.lower()


def _cells(row: dict[str, Any]) -> tuple[dict[str, str], list[str]]:
    """A row as text, and its label columns."""
    cells = {_header(name): str("" if cell is None else cell).strip() for name, cell in row.items()}
    return cells, [name for name in cells if name == "label" or name.startswith("label: ")]


def check_replaceable(
    path: Path | None, read: Callable[[Path], Iterable[dict[str, Any]]], *, sheets_only: bool
) -> None:
    """Refuse to replace a sheet that may hold labels. With `sheets_only`, any other file too."""
    if not (path and path.is_file() and path.stat().st_size):
        return
    if _is_sheet(read(path)):
        _check_unfilled(path, read(path))
    elif sheets_only:
        raise UsageError(f"{path} exists and is no review sheet. Choose another name.")


def _is_sheet(rows: Iterable[dict[str, Any]]) -> bool:
    try:
        first = next(iter(rows), {})
    except UsageError:
        return False
    return any(name.lower() == "case" and "case-" in str(cell) for name, cell in first.items())


def _check_unfilled(path: Path, rows: Iterable[dict[str, Any]]) -> None:
    try:
        filled = any(cells[name] for cells, columns in map(_cells, rows) for name in columns)
    except UsageError:
        raise UsageError(
            f"{path} exists and cannot be checked for labels. Choose another name, or remove it."
        ) from None
    if filled:
        raise UsageError(f"{path} already holds labels. Choose another name, or remove it.")


def _entries(
    path: str, rows: Iterable[dict[str, Any]], notice: Notice
) -> Iterator[tuple[str, _Entry]]:
    """Each filled label cell of one sheet, with its row's code."""
    seen: dict[tuple[str, str | None], str] = {}
    blank = 0
    for number, row in enumerate(rows, 2):
        if {"v", "judge", "status"} <= row.keys():
            raise UsageError(f"{path} holds results. Give the results first, and then the sheets.")
        cells, columns = _cells(row)
        code, where = cells.get("case"), f"{path}, row {number}"
        blank += bool(code) and not any(cells[name] for name in columns)
        for name in filter(cells.get, columns):
            if not code:
                raise UsageError(f"{where} has a label but no case. Keep the sheet's case column.")
            text, criterion = cells[name], name.partition(": ")[2] or None
            if (code, criterion) not in seen:
                case, dot, suffix = code.partition(".")
                yield case, _Entry(text, Path(path).stem, criterion, dot + suffix, where)
            if seen.setdefault((code, criterion), text).casefold() != text.casefold():
                raise UsageError(f"{where} labels {code} again, differently. Remove one row.")
    if not seen:
        raise UsageError(f"{path} holds no labels. Fill in its label column, and save it as CSV.")
    if blank:
        notice(
            f"{path}: {blank:,} rows have no label. If they were skipped for being hard, "
            "the rest are no longer a random sample."
        )


def _rubric_scores(labels: Sequence[Label], asked: Sequence[Answer]) -> Iterator[Label]:
    """The score that follows from each rater's answers, if they answered every criterion."""
    points = {one.criterion: one.rubric_line.points for one in asked if one.rubric_line}
    if not (most := sum(each for each in points.values() if each > 0)):
        return
    for rater in dict.fromkeys(label.rater for label in labels):
        own = [one for one in labels if one.rater == rater and one.criterion in points]
        if len(own) == len(points):
            met = sum(points[one.criterion] for one in own if one.value == 1)
            yield Label(met / most, rater, random=all(one.random for one in own))


class _Sheets:
    """The entries of all sheets, and what became of each."""

    def __init__(self, entries: Iterable[tuple[str, _Entry]]) -> None:
        self._entries: dict[str, list[_Entry]] = {}
        for code, entry in entries:
            self._entries.setdefault(code, []).append(entry)
        self._used: dict[_Entry, Picked] = {}
        self._outranked: set[_Entry] = set()

    def _answers(
        self, judgment: Judgment, asked: Sequence[Answer]
    ) -> Iterator[tuple[_Entry, Picked, Label]]:
        key, outputs = judgment.key(), len(judgment.case().outputs)
        for picked in Picked:
            for flipped in (False, True):
                for entry in self._entries.get(code_of(key, flipped, picked), ()):
                    if question := entry.question(asked):
                        criterion, kind = question
                        value = entry.value(kind, order_of(key, outputs, flipped, picked))
                        random = picked is Picked.AT_RANDOM
                        yield entry, picked, Label(value, entry.rater, criterion, random)

    def label(self, judgment: Judgment, asked: Sequence[Answer]) -> Result:
        """A case that a rater labelled in a random sample stays in it.

        Their label from a doubtful sheet replaces that one, since it was blind too. One given with
        the verdict in view does not, or the sample would lose the labels that the judge disputes.
        """
        result = judgment.result
        drawn = {(label.rater, label.criterion) for label in result.labels if label.random}
        new: dict[tuple[str, str | None], Label] = {}
        for entry, picked, label in self._answers(judgment, asked):
            whose = label.rater, label.criterion
            if whose in new or (whose in drawn and picked is Picked.WITH_VERDICT):
                self._outranked.add(entry)
            else:
                new[whose] = msgspec.structs.replace(label, random=label.random or whose in drawn)
                self._used[entry] = picked
        if not new:
            return result
        kept = [label for label in result.labels if (label.rater, label.criterion) not in new]
        raters = {rater for rater, _ in new}
        theirs = [label for label in (*kept, *new.values()) if label.rater in raters]
        new |= {(score.rater, None): score for score in _rubric_scores(theirs, asked)}
        kept = [label for label in kept if (label.rater, label.criterion) not in new]
        return msgspec.structs.replace(result, labels=(*kept, *new.values()))

    def summary(self) -> Iterator[str]:
        if not self._used and not self._outranked:
            raise UsageError(
                "No row of the sheets matches these results. Were they made from others?"
            )
        used = Counter(self._used.values())
        said = f"Added {used.total():,} labels."
        if sampled := used[Picked.AT_RANDOM]:
            said += f" The {sampled:,} from a random sample feed the correction."
        elif used[Picked.AS_DOUBTFUL]:
            said += " A doubtful sheet is no random sample, so it adds none to the correction."
        if seen := used[Picked.WITH_VERDICT]:
            said += f" The {seen:,} given with the verdict in view do not feed the correction."
        yield said
        if outranked := self._outranked - self._used.keys():
            yield f"{len(outranked):,} labels gave way to the same rater's blind label of the case."
        every = (entry for entries in self._entries.values() for entry in entries)
        if lost := [one for one in every if one not in self._used and one not in self._outranked]:
            yield f"{len(lost):,} labels match no case in these results, first at {lost[0].where}."


def labelled(
    results: Iterable[Result],
    sheets: Mapping[str, Iterable[dict[str, Any]]],
    notice: Notice,
) -> Iterator[Result]:
    """The results with the sheets' labels, which replace earlier ones by the same rater."""
    if len({Path(path).stem for path in sheets}) < len(sheets):
        raise UsageError("A sheet's file name names its rater, and two are the same. Rename one.")
    filled = _Sheets(one for path, rows in sheets.items() for one in _entries(path, rows, notice))
    for judgment, asked in with_questions(map(Judgment.of, results)):
        yield filled.label(judgment, asked)
    for line in filled.summary():
        notice(line)
