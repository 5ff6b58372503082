"""A workbook's cells that hold no value are no blanks, and the others keep their types."""

import datetime
import json
import zipfile

import openpyxl
import pytest

SHEET = "xl/worksheets/sheet2.xml"


def save(*rows, edits=()):
    """`edits` replace text in the sheet's XML, to give what other programs write."""
    book = openpyxl.Workbook()
    sheet = book.create_sheet("Cases")
    for row in rows:
        sheet.append(row)
    book.save("plain.xlsx")
    with zipfile.ZipFile("plain.xlsx") as plain, zipfile.ZipFile("book.xlsx", "w") as edited:
        for name in plain.namelist():
            content = plain.read(name).decode().replace("<v />", "<v/>").replace("<v></v>", "<v/>")
            for old, new in edits if name == SHEET else ():
                assert old in content
                content = content.replace(old, new)
            edited.writestr(name, content)


@pytest.mark.parametrize(
    ("cell", "edits", "words"),
    [
        ("=SUM(A1:A3)", [], "the formula '=SUM(A1:A3)'"),
        ("=SUM(A1:A3)", [("<v/>", "<v>0</v>")], "the formula '=SUM(A1:A3)'"),
        ("#REF!", [], "the error #REF!"),
        ("=1/0", [('"C3"', '"C3" t="e"'), ("<v/>", "<v>#DIV/0!</v>")], "the error #DIV/0!"),
    ],
    ids=["openpyxl", "XlsxWriter", "error", "Excel"],
)
@pytest.mark.parametrize("part", ["output", "reference"])
def test_a_cell_with_no_value_fails_its_row(read, cell, edits, words, part):
    other = "output" if part == "reference" else "note"
    save(["input", other, part], ["i", "a", "b"], ["i", "a", cell], edits=edits)
    good, bad = read("book.xlsx")
    assert good.problem is None
    assert bad.problem.message.startswith(f"book.xlsx:3: {part} holds {words}")


@pytest.mark.parametrize(("kind", "saved"), [("n", "6"), ("str", "six"), ("str", "")])
def test_a_formula_gives_its_saved_value(read, kind, saved):
    edits = [('"B2"', f'"B2" t="{kind}"'), ("<v/>", f"<v>{saved}</v>")]
    save(["input", "output"], ["i", "=A1"], edits=edits)
    assert read("book.xlsx")[0].outputs == (saved,)


def test_in_a_column_that_is_not_read_it_is_text(read):
    save(["input", "output", "label", "x", "y"], ["i", "o", "#N/A", "#REF!", "=A1"])
    (case,) = read("book.xlsx")
    assert (case.problem, case.label, case.meta) == (None, None, {"x": "#REF!", "y": "=A1"})


def test_an_error_in_an_ods_file_fails_its_row(read):
    spaces = {
        "office": "urn:oasis:names:tc:opendocument:xmlns:office:1.0",
        "table": "urn:oasis:names:tc:opendocument:xmlns:table:1.0",
        "text": "urn:oasis:names:tc:opendocument:xmlns:text:1.0",
        "calcext": "urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0",
    }
    cell = '<table:table-cell office:value-type="string" {}><text:p>{}</text:p></table:table-cell>'
    error = 'table:formula="of:=1/0" office:string-value="" calcext:value-type="error"'
    rows = [[("", "input"), ("", "output")], [("", "i"), (error, "#DIV/0!")]]
    table = "".join(
        f"<table:table-row>{''.join(cell.format(*one) for one in row)}</table:table-row>"
        for row in rows
    )
    names = " ".join(f'xmlns:{name}="{space}"' for name, space in spaces.items())
    with zipfile.ZipFile("book.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        book.writestr(
            "content.xml",
            f"<office:document-content {names}><office:body><office:spreadsheet>"
            f'<table:table table:name="Cases">{table}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    assert "output holds the error #DIV/0!" in read("book.ods")[0].problem.message


@pytest.mark.parametrize(
    ("saved", "text"),
    [
        ("9007199254740993", "9007199254740993"),
        ("1180591620717411303424", "1180591620717411303424"),
        ("3.14159265358979323846", "3.14159265358979323846"),
        ("3.141592653589793", "3.141592653589793"),
        ("0.30000000000000004", "0.3"),
        ("1.1000000000000001", "1.1"),
    ],
)
def test_a_number_keeps_its_digits(read, saved, text):
    save(["input", "output"], ["i", 7], edits=[("<v>7</v>", f"<v>{saved}</v>")])
    assert read("book.xlsx")[0].outputs == (text,)


def test_filter_keeps_the_types(cli, provider):
    provider.answer = lambda request: "7"
    first = {"id": 7, "input": "i", "output": "007", "share": 0.5, "ok": True, "note": "x"}
    second = {"id": 8, "input": "i", "output": 42, "share": None, "ok": False, "note": ""}
    day = datetime.date(2024, 2, 1)
    save([*first, "day"], [*first.values(), day], [*second.values(), None])
    options = ("-m", "openai/judge", "--base-url", provider.url, "--keep", "score>=1")
    kept = cli("filter", "book.xlsx", *options).rows
    assert json.dumps(kept) == json.dumps([first | {"day": "2024-02-01"}, second | {"day": None}])
