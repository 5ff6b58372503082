"""Finds the case and the question that each cell of a sheet is about, and reads its label."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...records import UsageError, Value
from ...strategies.kinds.base import Kind
from ...strategies.kinds.scale import ANY_SCORE, Scale
from ...strategies.parsing.labels import says_nothing
from ..judgment import Answer
from ..report.wording import counted
from .codes import Picked, case_digests, order_of, suffix_of
from .questions import Asked
from .sheets import Cell, Sheet

Subject = tuple[str, str]
"""The keys of a case and of a question. The results of several judges may share one."""


class Match(NamedTuple):
    """A cell that is about one of the results. Its `value` is None if it is blank."""

    cell: Cell
    subject: Subject
    criterion: str | None
    picked: Picked
    value: Value


class Matcher:
    """Is shown every result, and then knows the matches of each sheet."""

    def __init__(self, sheets: Sequence[Sheet]) -> None:
        self._cells: defaultdict[str, list[Cell]] = defaultdict(list)
        for cell in (cell for sheet in sheets for cell in sheet.cells):
            self._cells[cell.code.case].append(cell)
        self._matches: defaultdict[Cell, dict[Subject, Match]] = defaultdict(dict)
        self._asked_otherwise: set[Cell] = set()
        self._stated: defaultdict[Cell, set[str]] = defaultdict(set)

    def add(self, key: str, outputs: int, asked: Asked) -> bool:
        """Whether any cell is about the case with this key."""
        found = False
        for cell, flipped, picked in self._cells_on(key):
            fits = cell.code.question in ("", *asked.keys)
            if not (question := fits and _question(cell, asked.answers)):
                self._asked_otherwise.add(cell)
                continue
            criterion, kind = question
            value = _value(cell, kind, order_of(key, outputs, flipped, picked))
            subject, found = (key, asked.key), True
            self._matches[cell][subject] = Match(cell, subject, criterion, picked, value)
            if asked.source.result.question and not cell.code.question:
                self._stated[cell].add(asked.key)
        return found

    def _cells_on(self, key: str) -> Iterator[tuple[Cell, bool, Picked]]:
        for code, flipped, picked in case_digests(key):
            for cell in self._cells.get(code, ()):
                yield cell, flipped, picked

    def matches(self, sheet: Sheet) -> list[Match]:
        """In the order of the sheet. One that answers another question is refused."""
        found = [match for cell in sheet.cells for match in self._matches[cell].values()]
        filled = [cell for cell in sheet.cells if cell.text]
        if any(len(self._stated[cell]) > 1 for cell in filled):
            raise UsageError(
                f"{sheet.path} is from an earlier release and does not say which question it "
                "answers, and these results ask several. Give the results of its question alone."
            )
        if not any(match.cell.text for match in found) and self._asked_otherwise & set(filled):
            raise UsageError(
                f"{sheet.path} is about these cases, but answers another question: its rubric, "
                "scale, criteria or wording differ. Give the results that it was made from, or "
                "make a sheet for these with `judgeline review`."
            )
        return found

    def leftovers(self, sheets: Sequence[Sheet]) -> Iterator[str]:
        """A line on the filled cells that match no result."""
        cells = (cell for sheet in sheets for cell in sheet.cells)
        if left := [cell for cell in cells if cell.text and not self._matches[cell]]:
            other = ", or answered another question" if self._asked_otherwise & set(left) else ""
            yield (
                f"{counted(len(left), 'label')} matched no case in these results{other}, first at "
                f"{left[0].where}."
            )


def _question(cell: Cell, asked: Sequence[Answer]) -> tuple[str | None, Kind] | None:
    """The criterion that the cell is about, and its kind. None if the case has lost it."""
    if cell.code.suffix:
        named = (one for one in asked if suffix_of(one.criterion or "") == cell.code.suffix)
        return next(((one.criterion, one.kind) for one in named), None)
    if asked[0].rubric_line:  # Its score follows from the rows on its criteria.
        return None
    name = (cell.criterion or "").casefold()
    if alike := [one for one in asked if (one.criterion or "").casefold() == name]:
        found = next((one for one in alike if one.criterion == cell.criterion), alike[0])
        return found.criterion, found.kind
    # A rater may add a column, such as an overall label beside a questionnaire's.
    if asked[0].kind.shows > 1:
        return cell.criterion, asked[0].kind
    scale, *others = {one.scale for one in asked}
    return cell.criterion, Scale(*scale) if scale and not others else ANY_SCORE


def _value(cell: Cell, kind: Kind, order: Sequence[int]) -> Value:
    where = f"{cell.where}, under {cell.criterion}" if cell.criterion else cell.where
    try:
        value = kind.read_label(cell.text, order) if cell.text else None
    except ValueError as error:
        raise UsageError(f"{where}: {error}") from None
    if value is None and not says_nothing(cell.text):
        raise UsageError(f"{where}: {cell.text[:40]!r} is not a label. Write {kind.wanted()}.")
    return value
