"""Excel and OpenDocument workbooks, whose cells are read as the text that a CSV would hold."""

import contextlib
import io
import shlex
import zipfile
from collections.abc import Container, Iterable, Mapping
from decimal import Decimal
from typing import IO, Any

from ..records import UsageError
from .limits import LARGEST_EXPORT, NumberedRows
from .numbers import digits
from .tables import IsFieldName, TableRow, header_among, named_rows

WORKBOOK = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
"""How .xlsx and .ods begin, and how .xls does."""


class WorkbookRow(TableRow):
    """`values_as_saved` have their types. `faults` tell of cells that hold no value, and why."""

    values_as_saved: dict[str, Any]
    faults: dict[str, str]


class _Cell(str):
    """A cell's text, which carries the rest through the code that reads any table."""

    __slots__ = ("fault", "value")
    value: Any
    fault: str


def workbook_rows(
    path: str, file: IO[bytes], is_field: IsFieldName, sheet: str | None
) -> NumberedRows:
    """The rows of `sheet`, or else of the one visible sheet whose header names two fields."""
    sheets = _sheets(path, io.BytesIO(file.read(LARGEST_EXPORT)), sheet)
    starts = {name: header_among(rows, is_field) for name, rows in sheets.items() if rows}
    likely = [name for name, start in starts.items() if sum(map(is_field, sheets[name][start])) > 1]
    if len(names := likely or list(starts)) > 1:
        raise UsageError(f"Choose one sheet of {path}: {_choices(names)}.")
    for name in names:
        rows = sheets[name][starts[name] :]
        named = list(named_rows(path, enumerate(rows, starts[name] + 1)))
        cells = (item for _, row in named if isinstance(row, TableRow) for item in row.items())
        with_text = {column for column, cell in cells if cell and isinstance(cell.value, str)}
        for line, row in named:
            yield line, _workbook_row(row, with_text) if isinstance(row, TableRow) else row


def _workbook_row(cells: Mapping[str, _Cell], with_text: Container[str]) -> WorkbookRow:
    """A blank is an empty text in the columns `with_text`, and no value in the others."""
    row = WorkbookRow((name, str(cell)) for name, cell in cells.items())
    row.faults = {name: cell.fault for name, cell in cells.items() if cell.fault}
    row.values_as_saved = {
        name: cell.value if cell or name in with_text else None for name, cell in cells.items()
    }
    return row


def _choices(names: list[str]) -> str:
    return ", ".join(f"--rows {shlex.quote(name)}" for name in names)


def _sheets(path: str, file: IO[bytes], named: str | None) -> dict[str, list[list[_Cell]]]:
    from xml.etree.ElementTree import ParseError

    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    from .sheet_xml import odd_cells

    archive = None  # An .xls file is none.
    with contextlib.suppress(zipfile.BadZipFile):
        archive = zipfile.ZipFile(file)
    if archive and sum(member.file_size for member in archive.infolist()) > LARGEST_EXPORT:
        limit = f"{LARGEST_EXPORT >> 20:,} MB"
        raise UsageError(f"{path} unpacks to more than the limit of {limit}. Save it as CSV.")
    file.seek(0)
    try:
        book = CalamineWorkbook.from_filelike(file)
        if named and named not in book.sheet_names:
            raise UsageError(f"{path} has no sheet {named!r}. Use {_choices(book.sheet_names)}.")
        visible = (s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible)
        names = [named] if named else list(visible)
        return {
            name: _cells(book.get_sheet_by_name(name), odd_cells(archive, name) if archive else ())
            for name in names
        }
    except (CalamineError, ParseError, zipfile.BadZipFile, KeyError, ValueError) as error:
        advice = "If it is an archive, unpack it."
        if path.endswith(".eval"):
            advice = "Convert an Inspect log with `inspect log convert --to json`."
        raise UsageError(f"Cannot read {path} as a workbook: {error}. {advice}") from None


def _cells(sheet: Any, odd: Iterable[tuple[int, int, Any, str]]) -> list[list[_Cell]]:
    rows = [list(map(_cell, row)) for row in sheet.to_python(skip_empty_area=False)]
    for row, column, content, fault in odd:
        # calamine leaves out the rows and columns at the end in which it finds no value.
        rows += ([] for _ in range(len(rows), row + 1))
        rows[row] += [_cell("")] * (column + 1 - len(rows[row]))
        rows[row][column] = _cell(content, fault)
    # A cell that is merged downwards, such as one instruction beside its outputs, is in each row.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for cells in rows[top + 1 : bottom + 1]:
            cells[left : left + 1] = rows[top][left : left + 1]
    width = max(map(len, rows), default=0)
    return [cells + [_cell("")] * (width - len(cells)) for cells in rows]


def _cell(value: Any, fault: str = "") -> _Cell:
    if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53:
        value = int(value)  # A workbook has no type for whole numbers.
    cell = _Cell(_text(value))
    cell.value, cell.fault = value, fault
    return cell


def _text(value: Any) -> str:
    if isinstance(value, float):
        # A sum that is saved as 0.30000000000000004 is 0.3 in the spreadsheet. Where rounding to
        # its 15 digits gives nothing so short, the further digits are the number's own.
        shown = f"{value:.15g}"
        return shown if shown == f"{value:.13g}" else repr(value)
    if isinstance(value, bool):
        return str(value).upper()
    return digits(value) if isinstance(value, Decimal) else str(value).replace("\r\n", "\n")
