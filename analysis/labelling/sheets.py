"""A review sheet as it comes back: whose it is, and what its label cells hold."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from ...records import RESULT_FIELDS, UsageError
from ...strategies.parsing.labels import as_typed
from .codes import Code

Rows = Iterable[dict[str, Any]]
_OWN_COLUMNS = ("case", "rater", "changed", "label")
_COPY = re.compile(r" ?\(\d+\)$")  # What a browser adds to the name of a second download.


class Cell(NamedTuple):
    """A label cell, filled or not. A questionnaire's column names its `criterion`.

    `changed` is the time at which its rater last changed the row, which only the page records.
    """

    code: Code
    criterion: str | None
    text: str
    changed: str
    where: str


@dataclass(eq=False)
class Sheet:
    """One rater's cells in one file, in its order. `named` is false if the file's name is used."""

    path: str
    rater: str
    named: bool
    from_page: bool
    cells: list[Cell] = field(default_factory=list)


def is_own_column(name: str) -> bool:
    """Whether a column is one that is read back. They tell the header from a title above it."""
    return name.partition(":")[0].strip().lower() in _OWN_COLUMNS


def read_sheets(files: Mapping[str, Rows]) -> list[Sheet]:
    """The sheets from the earliest to the latest: by the page's times, or else as given."""
    sheets = [sheet for path, rows in files.items() for sheet in _sheets(path, rows)]
    unnamed = [sheet.rater for sheet in sheets if not sheet.named]
    if len(set(unnamed)) < len(unnamed):
        raise UsageError(
            "Two sheets name no rater, and their files have the same name. Rename one, or fill in "
            "their rater column."
        )
    return sorted(sheets, key=lambda sheet: max((one.changed for one in sheet.cells), default=""))


def check_no_copy(sheets: Sequence[Sheet], known: Collection[str]) -> None:
    """Refuse to take "ann (1).csv" for a new rater beside "ann", if its sheet names nobody.

    One person would agree perfectly with themselves. `known` are the raters who have labels.
    """
    raters = {as_typed(name): name for name in (*known, *(sheet.rater for sheet in sheets))}
    for sheet in sheets:
        own = as_typed(sheet.rater)
        if sheet.named or own in map(as_typed, known):
            continue
        for other, name in raters.items():
            if other != own and _original(name) == _original(sheet.rater):
                raise UsageError(
                    f"{sheet.path} names no rater, and may be another download of the sheet of "
                    f"{name!r}. Write whose it is in its rater column."
                )


def _original(name: str) -> str:
    return as_typed(_COPY.sub("", name))


def _sheets(path: str, rows: Rows) -> Iterable[Sheet]:
    """One name, on any row, holds for the whole file. A file may also join several raters' rows."""
    read = list(_cells(path, rows))
    if not read:
        return [Sheet(path, Path(path).stem, named=False, from_page=False)]
    names = {as_typed(name): name for name, _, _ in reversed(read) if name}
    sheets: dict[str, Sheet] = {}
    seen: dict[tuple[str, Code, str | None], str] = {}
    for name, from_page, cell in read:
        if len(names) > 1 and not name:
            if cell.text:
                raise UsageError(f"{cell.where} has no rater, and the sheet names several. Add it.")
            continue
        rater = names[as_typed(name)] if name else next(iter(names.values()), Path(path).stem)
        text = as_typed(cell.text)
        if text and seen.setdefault((rater, cell.code, cell.criterion), text) != text:
            raise UsageError(f"{cell.where} labels its case again, differently. Remove one row.")
        sheets.setdefault(rater, Sheet(path, rater, bool(names), from_page)).cells.append(cell)
    return sheets.values()


def _cells(path: str, rows: Rows) -> Iterator[tuple[str, bool, Cell]]:
    """Each label cell, after the rater that its row names and whether the page wrote that row."""
    for number, row in enumerate(rows, 2):
        if row.keys() >= RESULT_FIELDS:
            raise UsageError(f"{path} holds results. Give the results first, and then the sheets.")
        cells, columns = _as_text(row)
        where = f"{path}, row {number}"
        if not cells.get("case"):
            if any(cells[name] for name in columns):
                raise UsageError(f"{where} has a label but no case. Keep the sheet's case column.")
            continue
        code, changed = Code.read(cells["case"]), cells.get("changed", "")
        rater = " ".join(cells.get("rater", "").removeprefix("'").split())
        for name in columns:
            cell = Cell(code, name.partition(": ")[2] or None, cells[name], changed, where)
            yield rater, "changed" in cells, cell


def _header(name: object) -> str:
    """Our own columns as a sheet is written, in whatever capitals they came back."""
    if not is_own_column(str(name)):
        return str(name)
    kind, colon, criterion = (part.strip() for part in str(name).partition(":"))
    return f"{kind.lower()}: {criterion}" if colon else kind.lower()


def _as_text(row: dict[str, Any]) -> tuple[dict[str, str], list[str]]:
    """A row as text, and its label columns."""
    cells = {_header(name): str("" if cell is None else cell).strip() for name, cell in row.items()}
    return cells, [name for name in cells if name == "label" or name.startswith("label: ")]


def check_replaceable(
    path: Path | None, read: Callable[[Path], Rows], *, sheets_only: bool
) -> None:
    """Refuse to replace a sheet that may hold labels. With `sheets_only`, any other file too."""
    if not (path and path.is_file() and path.stat().st_size):
        return
    if _is_sheet(read(path)):
        _check_unfilled(path, read(path))
    elif sheets_only:
        raise UsageError(f"{path} exists and is no review sheet. Choose another name.")


def _is_sheet(rows: Rows) -> bool:
    try:
        first = next(iter(rows), {})
    except UsageError:
        return False
    return any(name.lower() == "case" and "case-" in str(cell) for name, cell in first.items())


def _check_unfilled(path: Path, rows: Rows) -> None:
    try:
        filled = any(cells[name] for cells, columns in map(_as_text, rows) for name in columns)
    except UsageError:
        raise UsageError(
            f"{path} exists and cannot be checked for labels. Choose another name, or remove it."
        ) from None
    if filled:
        raise UsageError(f"{path} already holds labels. Choose another name, or remove it.")
