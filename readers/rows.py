"""The rows of a file in any format, as a stream. JSON and JSONL are read here."""

import codecs
import contextlib
import gzip
import io
import itertools
import json
import os
import re
import sys
import zlib
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import IO, Any, TypeVar

import msgspec

from ..records import Problem, UsageError, loads, scrub
from .arrow import ARROW, arrow_rows, dataset_files
from .fields import is_known
from .limits import (
    LARGEST_EXPORT,
    LARGEST_ROW,
    NOT_UTF8,
    TOO_DEEP,
    TOO_LARGE,
    NumberedRows,
    input_problem,
)
from .nested import RowsPath, nested_rows
from .tables import IsFieldName, Verbatim, csv_rows
from .workbooks import WORKBOOK, workbook_rows

T = TypeVar("T")
Parse = Callable[[bytes], Any]
BOM = b"\xef\xbb\xbf"
CHUNK = 1 << 16
CUT = "The last line is cut off."
FORMATS = "JSONL, JSON, CSV, TSV, Excel, Parquet or Arrow"
_OTHER_FORMATS = (".yaml", ".yml", ".xml", ".html", ".pdf", ".pkl", ".zst", ".bz2", ".xz")
_BETWEEN = re.compile(r"[\s,]*")


def read_rows(path: str | Path) -> Iterator[dict[str, Any]]:
    """Every row. One that cannot be read raises `UsageError`."""
    for line, row in numbered_rows(path):
        if isinstance(row, Problem):
            raise UsageError(f"{path}:{line}: {row.message}")
        yield row


def has_fields(path: str | Path, fields: Collection[str]) -> bool:
    """Whether the first row of a file has them all."""
    with contextlib.suppress(UsageError):
        _, row = next(numbered_rows(path, fields.__contains__), (0, None))
        return isinstance(row, dict) and row.keys() >= set(fields)
    return False


def typed_rows(path: str | Path, shape: type[T], what: str) -> list[T]:
    """Every row as a struct. `what` names the format that the file should have."""
    return [
        typed(row, shape, f"{path}, row {n},", what) for n, row in enumerate(read_rows(path), 1)
    ]


def typed(row: dict[str, Any], shape: type[T], where: str, what: str) -> T:
    try:
        return msgspec.convert(row, shape, strict=False)
    except msgspec.ValidationError as error:
        raise UsageError(f"{where} is not in {what} format: {error}.") from None


def numbered_rows(
    path: str | Path,
    is_field: IsFieldName = is_known,
    parse: Parse = loads,
    rows_path: RowsPath = RowsPath(),  # noqa: B008
    verbatim: Verbatim | None = None,
    preview: Callable[[Callable[[], NumberedRows]], None] = lambda head: None,
) -> NumberedRows:
    """Each row with its line, or the `Problem` that keeps it from being read.

    `parse` reads a line of JSONL. `verbatim` is kept up to date with the text of each row.
    `preview` is given a function for the rows at the start of a text, which consumes none.
    """
    try:
        if os.path.isdir(path):
            shards = (numbered_rows(file) for file in dataset_files(Path(path), rows_path.named))
            yield from enumerate((row for shard in shards for _, row in shard), 1)
            return
        with _opened(path) as file:
            head = file.peek(CHUNK)[:CHUNK]
            if head.startswith(WORKBOOK):
                yield from workbook_rows(str(path), file, is_field, rows_path.named)
            elif head.startswith(ARROW):
                _refuse_rows_path(path, rows_path)
                yield from arrow_rows(str(path), file, head)
            else:
                preview(
                    lambda: _text_rows(
                        str(path), _whole_lines(head), is_field, loads, rows_path, None
                    )
                )
                yield from _text_rows(str(path), file, is_field, parse, rows_path, verbatim)
    except (OSError, EOFError, zlib.error) as error:
        raise UsageError(
            f"Cannot read {path}: {getattr(error, 'strerror', '') or error}."
        ) from None


def _refuse_rows_path(path: str | Path, rows_path: RowsPath) -> None:
    if rows_path.named:
        raise UsageError(f"--rows does not apply to {path}, which is a plain table.")


def _whole_lines(head: bytes) -> Any:
    return io.BufferedReader(io.BytesIO(head[: head.rfind(b"\n") + 1]), CHUNK)


@contextlib.contextmanager
def _opened(path: str | Path) -> Iterator[Any]:
    piped = path == "-"
    raw = io.FileIO(sys.stdin.fileno() if piped else path, closefd=not piped)
    with io.BufferedReader(raw, CHUNK) as file:
        zipped = file.peek(2).startswith(b"\x1f\x8b")
        yield io.BufferedReader(gzip.GzipFile(fileobj=file), CHUNK) if zipped else file


def _text_rows(
    path: str,
    file: io.BufferedReader,
    is_field: IsFieldName,
    parse: Parse,
    rows_path: RowsPath,
    verbatim: Verbatim | None,
) -> NumberedRows:
    """A table, JSON or JSONL, as the file's suffix says, or else its first line."""
    head, kind = file.peek(CHUNK)[:CHUNK], Path(path.lower().removesuffix(".gz")).suffix
    _check_is_text(path, head, kind)
    first = head.removeprefix(BOM).lstrip().partition(b"\n")[0].strip()
    lines = kind in (".jsonl", ".ndjson")
    if kind in (".csv", ".tsv") or not (lines or kind == ".json" or first[:1] in b"[{"):
        _refuse_rows_path(path, rows_path)
        text = io.TextIOWrapper(file, "utf-8", "surrogateescape", newline="")
        return csv_rows(path, text, is_field, verbatim)
    if rows_path.named or (rows_path.usual and kind == ".json"):
        return nested_rows(path, _json_rows(path, file, LARGEST_EXPORT), is_field, rows_path)
    indented = first == b"{" or (not lines and b"\n" in head.strip() and not first.endswith(b"}"))
    array = first.startswith(b"[") and (not lines or first[1:].lstrip()[:1] in b"{")
    if indented or array:
        return _json_rows(path, file, LARGEST_ROW)
    return _jsonl_rows(path, file, parse, verbatim)


def _check_is_text(path: str, head: bytes, kind: str) -> None:
    if head.startswith(b"version https://git-lfs"):
        raise UsageError(f"{path} is a Git LFS pointer, not the data. Run `git lfs pull`.")
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in head[:2]:
        raise UsageError(f"{path} is not UTF-8 text; it may be UTF-16. Save it as UTF-8.")
    if (
        b"\0" in head[:64]
        or kind in _OTHER_FORMATS
        or (head and kind in (".parquet", ".arrow", ".xlsx"))
    ):
        raise UsageError(f"{path} is not {FORMATS}. Convert or unpack it.")


def _jsonl_rows(
    path: str, file: IO[bytes], parse: Parse, verbatim: Verbatim | None
) -> NumberedRows:
    for number in itertools.count(1):
        line = file.readline(LARGEST_ROW + 1)
        if not line:
            return
        if verbatim:
            verbatim.row = line if len(line) <= LARGEST_ROW else b""
        if len(line) > LARGEST_ROW:
            _skip_rest(f"{path}:{number}", file, line)
            yield number, input_problem(TOO_LARGE)
            continue
        try:
            row = parse(line)
        except (ValueError, RecursionError) as error:
            if not line.removeprefix(BOM).strip():
                continue
            row = _problem_of(error, whole=line.endswith(b"\n"))
        yield number, row if type(row) is dict else _checked_object(row)


def _skip_rest(where: str, file: IO[bytes], line: bytes) -> None:
    for _ in range(8):
        if not line or line.endswith(b"\n"):
            return
        line = file.readline(LARGEST_ROW)
    raise UsageError(f"{where}: {TOO_LARGE}")


def _problem_of(error: Exception, whole: bool = True) -> Problem:
    if isinstance(error, RecursionError):
        return input_problem(TOO_DEEP)
    if isinstance(error, json.JSONDecodeError):
        ending = "" if whole else f" {CUT}"
        if error.msg == "Extra data":
            ending = " Put each object on a line of its own, with no comma after it."
        return input_problem(
            f"This is not JSON: {error.msg.removesuffix(' at')} at column {error.colno}.{ending}"
        )
    if isinstance(error, UnicodeError):
        return input_problem(NOT_UTF8 if whole or error.args[3] < len(error.args[1]) else CUT)
    return input_problem(f"This row cannot be read: {error}.")


def _checked_object(row: Any) -> Any:
    if row is None or isinstance(row, list | str | int | float):
        return input_problem("A row must be a JSON object, with a name for each field.")
    return row


def _json_rows(path: str, raw: IO[bytes], largest: int) -> NumberedRows:
    """The items of an array, or objects one after another, however they are spread over lines."""
    decode = json.JSONDecoder().raw_decode
    file = io.TextIOWrapper(raw, "utf-8-sig", "surrogateescape")
    text, at, line, inside, more = "", 0, 1, False, True
    while True:
        start = _BETWEEN.match(text, at).end()  # type: ignore[union-attr]
        line, at = line + text.count("\n", at, start), start
        if text[at : at + 1] == ("]" if inside else "["):
            inside, at = not inside, at + 1
            continue
        try:
            row, end = decode(text, at)
        except (ValueError, RecursionError) as error:
            # What fails near the end of the text may only be waiting for the rest.
            short = isinstance(error, json.JSONDecodeError) and (
                error.pos > len(text) - 16 or error.msg.startswith("Unterminated")
            )
            if short and len(text) - at > largest:
                raise UsageError(f"{path}:{line}: {_too_large(largest)}") from None
            if short and more:
                more = bool(added := file.read(max(CHUNK, len(text) - at)))
                text, at = text[at:] + added, 0
                continue
            if at == len(text) and not inside:
                return
            line += text.count("\n", at, getattr(error, "pos", at))
            cut = short and not text[getattr(error, "pos", at) :].rstrip().endswith(("}", "]"))
            reason = (
                "The file ends in the middle of its JSON." if cut else _problem_of(error).message
            )
            raise UsageError(f"{path}:{line}: {reason}") from None
        yield (
            line,
            _checked_document(text[at:end], row)
            if end - at <= largest
            else input_problem(_too_large(largest)),
        )
        line, at = line + text.count("\n", at, end), end


def _too_large(limit: int) -> str:
    if limit == LARGEST_ROW:
        return f"{TOO_LARGE} If it is a document that holds the rows, name them with --rows."
    return f"The document is larger than the limit of {limit >> 20:,} MB. Save its rows as JSONL."


def _checked_document(source: str, row: Any) -> Any:
    try:
        source.encode()
        return _checked_object(scrub(row) if "\\ud" in source or "\\uD" in source else row)
    except (UnicodeError, RecursionError) as error:
        return _problem_of(error)
