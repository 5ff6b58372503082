"""What calamine does not tell of a workbook's cells, from the XML of an .xlsx or .ods file.

It gives a blank for an error and for a formula with no saved value, and rounds long numbers.
"""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple
from xml.etree import ElementTree

from .numbers import exact


class OddCell(NamedTuple):
    """A cell's position from 0, and its content. A `fault` says why that is no value."""

    row: int
    column: int
    content: str | int | float | Decimal
    fault: str = ""


# More than 15 digits before the point, or more than the 17 in all that Excel itself writes.
_LONG = r"-?(?:\d{16}|[1-9][\d.]{18}|0\.0*[1-9]\d{17})[\d.]*"
# Most sheets have none of these and are not parsed. Apart, they are far quicker to search for.
_SIGNS = (rb"<f[ />]", rb":f[ />]", rb't="e"', rb"t='e'", rb"v>%b<" % _LONG.encode())
_ADDRESS = re.compile(r"([A-Z]+)(\d+)")
_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_CALC = "{urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0}"


def odd_cells(archive: zipfile.ZipFile, sheet: str) -> Iterator[OddCell]:
    if "xl/workbook.xml" in archive.namelist():
        return _of_xlsx(archive, sheet)
    return _of_ods(archive, sheet) if "content.xml" in archive.namelist() else iter(())


def _error(row: int, column: int, text: str) -> OddCell:
    return OddCell(row, column, text, f"holds the error {text[:40]}. Mend the cell, or clear it.")


def _unsaved(row: int, column: int, formula: str) -> OddCell:
    fault = (
        f"holds the formula {formula[:40]!r}, whose value was never saved. If it is a formula, "
        "open the file in a spreadsheet and save it. If it is text, as pandas makes a formula of "
        "any that starts with =, write the file as CSV or JSONL."
    )
    return OddCell(row, column, formula, fault)


def _of_xlsx(archive: zipfile.ZipFile, sheet: str) -> Iterator[OddCell]:
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    content = archive.read(_member(archive, book, sheet))
    if not any(re.search(sign, content) for sign in _SIGNS):
        return
    # XlsxWriter saves 0 for every formula, and asks whoever opens the file to work them out.
    asks = (each.get("fullCalcOnLoad") for each in book.iterfind("{*}calcPr"))
    stand_ins = ("", "0") if {*asks} & {"1", "true"} else ("",)
    for row, column, cell in _xlsx_cells(content):
        formula, saved, kind = cell.find("{*}f"), cell.findtext("{*}v"), cell.get("t", "n")
        if kind == "e":
            yield _error(row, column, saved or "#N/A")
        elif formula is not None and kind in ("n", "str"):
            if saved is None or (kind == "n" and saved in stand_ins):
                yield _unsaved(row, column, f"={formula.text or ''}")
        elif kind == "n" and saved and re.fullmatch(_LONG, saved):
            yield OddCell(row, column, exact(saved) if "." in saved else int(saved))


def _member(archive: zipfile.ZipFile, book: ElementTree.Element, sheet: str) -> str:
    """The name in the archive of a sheet's XML."""
    named = {each.get("name"): each.attrib for each in book.iterfind("{*}sheets/{*}sheet")}
    links = {key.rpartition("}")[2]: value for key, value in named[sheet].items()}
    relations = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {each.get("Id"): each.get("Target", "") for each in relations}
    return posixpath.normpath(posixpath.join("/xl", targets[links["id"]])).lstrip("/")


def _xlsx_cells(content: bytes) -> Iterator[tuple[int, int, ElementTree.Element]]:
    """A row or a cell with no address follows the one before it."""
    row = -1
    for _, element in ElementTree.iterparse(io.BytesIO(content)):
        if element.tag.rpartition("}")[2] != "row":
            continue
        row, column = int(element.get("r", row + 2)) - 1, -1
        for cell in element.iterfind("{*}c"):
            if address := _ADDRESS.fullmatch(cell.get("r", "")):
                row, column = int(address[2]) - 1, _column_number(address[1])
            else:
                column += 1
            yield row, column, cell
        element.clear()


def _column_number(letters: str) -> int:
    number = 0
    for letter in letters:
        number = number * 26 + ord(letter) - ord("A") + 1
    return number - 1


def _of_ods(archive: zipfile.ZipFile, sheet: str) -> Iterator[OddCell]:
    """Only a formula can give an error, and equal formulas are never stored as one repeated."""
    if b":formula=" not in (content := archive.read("content.xml")):
        return
    tables = ElementTree.fromstring(content).iter(f"{_TABLE}table")
    row = 0
    for table in (each for each in tables if each.get(f"{_TABLE}name") == sheet):
        for cells in table.iter(f"{_TABLE}table-row"):
            column = 0
            for cell in cells:
                formula = cell.get(f"{_TABLE}formula")
                if cell.get(f"{_CALC}value-type") == "error":
                    yield _error(row, column, "".join(cell.itertext()))
                elif formula and not (cell.get(f"{_OFFICE}value-type") or len(cell)):
                    yield _unsaved(row, column, formula.removeprefix("of:"))
                column += int(cell.get(f"{_TABLE}number-columns-repeated", 1))
            row += int(cells.get(f"{_TABLE}number-rows-repeated", 1))
