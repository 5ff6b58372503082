"""CSV in which every text stays text when a spreadsheet opens it."""

import codecs
import csv
import io
import itertools
import re
from collections.abc import Iterable
from pathlib import Path

from ..common.files import FileWriter
from ..records import UsageError, visible
from .output import in_chunks

_FORMULA = re.compile(r"[\t\r]|[\s\x00\ufeff]*[-=+@－＝＋＠]")
_NEGATIVE = re.compile(r"-\d+(\.\d+)?(e[-+]?\d+)?")
_SUFFIXES = {"csv": (".csv",), "jsonl": (".jsonl", ".ndjson", ".json", ".gz")}
_OTHERS = (".xlsx", ".xls", ".ods", ".tsv", ".parquet", ".arrow", ".html", ".zip")


def check_suffix(path: Path | None, form: str) -> None:
    """Refuse a name that promises another format than `form`, which is csv or jsonl."""
    name = path.name.lower() if path else ""
    suffix = Path(name.removesuffix(".gz") if form == "jsonl" else name).suffix
    if suffix not in _SUFFIXES[form] and suffix in itertools.chain(_OTHERS, *_SUFFIXES.values()):
        advice = ", or use `export --format csv`" if suffix == ".csv" else ""
        raise UsageError(f"{path} would not be {suffix}. Name it {_SUFFIXES[form][0]}{advice}.")


def escape(cell: str) -> str:
    """Put an apostrophe before what a spreadsheet would run. A negative number stays a number."""
    return f"'{cell}" if _FORMULA.match(cell) and not _NEGATIVE.fullmatch(cell) else cell


def write_csv(rows: Iterable[list[str]], path: Path | None) -> None:
    """Write escaped rows to `path`, or to standard output.

    A file starts with a byte order mark, without which Excel does not read it as UTF-8.
    """
    encoder = codecs.getincrementalencoder("utf-8-sig" if path else "utf-8")()
    with FileWriter(path) as file:
        on_terminal = path.is_char_device() if path else file.is_terminal
        shown = (lambda cell: visible(escape(cell))) if on_terminal else escape
        for chunk in in_chunks(rows):
            text = io.StringIO(newline="")
            csv.writer(text).writerows(map(shown, row) for row in chunk)
            file.write(encoder.encode(text.getvalue()))
