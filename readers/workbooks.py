"""Excel and OpenDocument workbooks, whose cells are read as the text that a CSV would hold."""

import contextlib
import io
import shlex
import zipfile
from typing import IO, Any

from ..records import UsageError
from .limits import LARGEST_EXPORT, NumberedRows
from .tables import IsFieldName, header_among, named_rows

WORKBOOK = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
"""How .xlsx and .ods begin, and how .xls does."""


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
        yield from named_rows(path, enumerate(rows, starts[name] + 1))


def _choices(names: list[str]) -> str:
    return ", ".join(f"--rows {shlex.quote(name)}" for name in names)


def _sheets(path: str, file: IO[bytes], named: str | None) -> dict[str, list[list[str]]]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(file) as archive:
        if sum(member.file_size for member in archive.infolist()) > LARGEST_EXPORT:
            limit = f"{LARGEST_EXPORT >> 20:,} MB"
            raise UsageError(f"{path} unpacks to more than the limit of {limit}. Save it as CSV.")
    file.seek(0)
    try:
        book = CalamineWorkbook.from_filelike(file)
        if named and named not in book.sheet_names:
            raise UsageError(f"{path} has no sheet {named!r}. Use {_choices(book.sheet_names)}.")
        visible = (s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible)
        names = [named] if named else list(visible)
        return {name: _cells(book.get_sheet_by_name(name)) for name in names}
    except CalamineError as error:
        advice = "If it is an archive, unpack it."
        if path.endswith(".eval"):
            advice = "Convert an Inspect log with `inspect log convert --to json`."
        raise UsageError(f"Cannot read {path} as a workbook: {error}. {advice}") from None


def _cells(sheet: Any) -> list[list[str]]:
    rows = [list(map(_text, row)) for row in sheet.to_python(skip_empty_area=False)]
    # A cell that is merged downwards, such as one instruction beside its outputs, is in each row.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def _text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.15g}"  # Excel keeps 15 digits, and has no type for whole numbers.
    if isinstance(value, bool):
        return str(value).upper()
    return str(value).replace("\r\n", "\n")
