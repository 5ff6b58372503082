"""Excel and OpenDocument workbooks, whose cells are read as the text that a CSV would hold."""

import contextlib
import functools
import io
import shlex
import zipfile
from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal
from typing import IO, Any

from ..records import UsageError
from .limits import LARGEST_EXPORT, NumberedRows
from .numbers import digits
from .tables import IsFieldName, TableRow, header_among, named_rows

WORKBOOK = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
"""How .xlsx and .ods begin, and how .xls does."""


class _Sheet:
    """The `values` of a sheet's cells, their `texts`, and by row and column their `faults`."""

    def __init__(self, sheet: Any, odd_cells: Iterable[tuple[int, int, Any, str]]) -> None:
        self.values: list[list[Any]] = sheet.to_python(skip_empty_area=False)
        self.faults: defaultdict[int, dict[int, str]] = defaultdict(dict)
        self.columns: dict[str, int] = {}  # By their names, once the header is known.
        self._header = 0
        for row, column, content, fault in odd_cells:
            self._put(row, column, content, fault)
        # A cell merged downwards, such as one instruction beside its outputs, is in each row.
        for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
            for row in range(top + 1, min(bottom + 1, len(self.values))):
                for content in self.values[top][left : left + 1]:
                    self._put(row, left, content, self.faults[top].get(left, ""))
        self.texts = [list(map(_text, row)) for row in self.values]

    def _put(self, row: int, column: int, content: Any, fault: str) -> None:
        """calamine leaves out the rows and columns at the end in which it finds no value."""
        self.values += ([] for _ in range(len(self.values), row + 1))
        self.values[row] += [""] * (column + 1 - len(self.values[row]))
        self.values[row][column] = content
        if fault:
            self.faults[row][column] = fault

    def rows(self, path: str, start: int) -> NumberedRows:
        """Those below the header, which is the first row from `start` on that is not blank."""
        width = max(map(len, self.texts))
        texts = [cells + [""] * (width - len(cells)) for cells in self.texts[start:]]
        filled = (number for number, cells in enumerate(texts) if "".join(cells).strip())
        self._header = start + next(filled, 0)
        names = enumerate(texts[self._header - start])
        self.columns = {name.strip() or f"column_{column + 1}": column for column, name in names}
        for line, row in named_rows(path, enumerate(texts, start + 1)):
            yield line, WorkbookRow(row, self, int(line) - 1) if isinstance(row, TableRow) else row

    @functools.cached_property
    def _columns_with_text(self) -> set[int]:
        cells = (cell for row in self.values[self._header + 1 :] for cell in enumerate(row))
        return {column for column, value in cells if value and isinstance(value, str)}

    def saved_value(self, row: int, column: int) -> Any:
        """A blank is an empty text in a column of texts, and no value in any other."""
        value = self.values[row][column] if column < len(self.values[row]) else ""
        return None if value == "" and column not in self._columns_with_text else _whole(value)


class WorkbookRow(TableRow):
    """A row of texts that also knows its cells."""

    def __init__(self, texts: TableRow, sheet: _Sheet, number: int) -> None:
        super().__init__(texts)
        self._sheet, self._number = sheet, number

    def faults(self) -> dict[str, str]:
        """Why a cell holds no value, for each with an error or a formula that was not saved."""
        if not (faults := self._sheet.faults.get(self._number)):
            return {}
        return {name: faults[at] for name, at in self._sheet.columns.items() if at in faults}

    def as_saved(self) -> dict[str, Any]:
        """The values with their types."""
        sheet = self._sheet
        return {name: sheet.saved_value(self._number, sheet.columns[name]) for name in self}


def workbook_rows(
    path: str, file: IO[bytes], is_field: IsFieldName, sheet: str | None
) -> NumberedRows:
    """The rows of `sheet`, or else of the one visible sheet whose header names two fields."""
    sheets = _sheets(path, io.BytesIO(file.read(LARGEST_EXPORT)), sheet)
    texts = {name: each.texts for name, each in sheets.items() if each.texts}
    starts = {name: header_among(rows, is_field) for name, rows in texts.items()}
    likely = [name for name, start in starts.items() if sum(map(is_field, texts[name][start])) > 1]
    if len(names := likely or list(starts)) > 1:
        raise UsageError(f"Choose one sheet of {path}: {_choices(names)}.")
    for name in names:
        yield from sheets[name].rows(path, starts[name])


def _choices(names: list[str]) -> str:
    return ", ".join(f"--rows {shlex.quote(name)}" for name in names)


def _sheets(path: str, file: IO[bytes], named: str | None) -> dict[str, _Sheet]:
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
            name: _Sheet(book.get_sheet_by_name(name), odd_cells(archive, name) if archive else ())
            for name in names
        }
    except (CalamineError, ParseError, zipfile.BadZipFile, KeyError, ValueError) as error:
        advice = "If it is an archive, unpack it."
        if path.endswith(".eval"):
            advice = "Convert an Inspect log with `inspect log convert --to json`."
        raise UsageError(f"Cannot read {path} as a workbook: {error}. {advice}") from None


def _whole(value: Any) -> Any:
    """A workbook has no type for whole numbers."""
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) <= 2**53
    return int(value) if is_whole else value


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value.replace("\r\n", "\n")
    if isinstance(value := _whole(value), float):
        # A sum that is saved as 0.30000000000000004 is 0.3 in the spreadsheet. Where rounding to
        # its 15 digits gives nothing so short, the further digits are the number's own.
        shown = f"{value:.15g}"
        return shown if shown == f"{value:.13g}" else repr(value)
    if isinstance(value, bool):
        return str(value).upper()
    return digits(value) if isinstance(value, Decimal) else str(value)
