"""The lines of a results file: the one place that writes them, and the one that reads them back."""

import contextlib
import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from ..records import RESULT_FORMAT, Notice, Problem, Result, StoredQuestion, UsageError, loads
from .pipes import open_unbuffered
from .rows import CUT, RowFile

Recorded = Callable[[dict[str, Any], int, str], Result | None]
"""Reads a row that a benchmark's official tool wrote, given its number and its file's path."""

_encode_lines = msgspec.json.Encoder().encode_lines
_START = b'{"v":%d,"id":' % RESULT_FORMAT
_decode = msgspec.json.Decoder(Result).decode


class ResultEncoder:
    """Turns results into the lines of one file, which holds the wording of each question once."""

    def __init__(self) -> None:
        self._written: dict[StoredQuestion, StoredQuestion] = {}

    def lines(self, results: Sequence[Result]) -> bytes:
        return _encode_lines(
            [self._abridged(one) if one.question and one.question.id else one for one in results]
        )

    def _abridged(self, result: Result) -> Result:
        assert result.question
        if abridged := self._written.get(result.question):
            return replace(result, question=abridged)
        self._written[result.question] = result.question.abridged()
        return result


class _AfterCut(dict[str, Result]):
    """Holds the `result` that was appended to the unfinished last line of a run that was killed."""


def _parse(line: bytes) -> Any:
    try:
        return _decode(line)
    except (msgspec.DecodeError, UnicodeError):
        pass
    try:
        return loads(line)
    except ValueError:
        start = line.rfind(_START)
        # Two whole results on one line are no cut, and the first must not be dropped.
        if start > 0 and _START.startswith(line[: min(start, len(_START))]):
            with contextlib.suppress(msgspec.DecodeError, UnicodeError):
                result = _decode(line[start:])
                if not _is_json(line[:start]):
                    return _AfterCut(result=result)
        raise


def _is_json(text: bytes) -> bool:
    try:
        loads(text)
    except ValueError:
        return False
    return True


def _result(row: Any, number: int, path: str, recorded: Recorded) -> Result:
    version = row.v if isinstance(row, Result) else row.get("v")
    if isinstance(version, int) and version > RESULT_FORMAT:
        raise UsageError(f"This result has format {version}. Upgrade judgeline to read it.")
    if isinstance(row, Result):
        return row
    if version is None and {"judge", "strategy", "status"} <= row.keys():
        raise UsageError("This is an export. Give the NDJSON that `judgeline run` wrote.")
    if version is None and (official := recorded(row, number, path)):
        return official
    if version is None:
        raise UsageError("This is no result. To judge cases, use `judgeline run`.")
    return rewritten(row)


def rewritten(row: dict[str, Any]) -> Result:
    """A result that another program wrote again.

    It may leave out what is null or empty, or fill in nulls, and pandas writes 1 and true as 1.0.
    """
    given = {name: value for name, value in row.items() if value is not None}
    if not (isinstance(question := given.get("question"), dict) and "kind" in question):
        given.pop("question", None)  # Users added columns of these names to older results.
    if not isinstance(given.get("index"), int | float):
        given.pop("index", None)
    if "index" not in given:  # Every result of a training log has one.
        given.pop("rewards", None)
        given.pop("step", None)
    if not (isinstance(shard := given.get("shard"), dict) and "whole" in shard):
        given.pop("shard", None)
    for name in ("judges", "cases_read"):
        if not isinstance(given.get(name), int | float):
            given.pop(name, None)
    for name, value in given.items():
        if isinstance(value, float) and value.is_integer() and name != "label":
            given[name] = int(value)
    blank: dict[str, Any] = dict.fromkeys(("id", "winner", "score", "label", "error"))
    blank |= {"votes": (), "usage": {}, "meta": {}}
    return msgspec.convert(blank | given, Result, strict=False)


def _whole_questions(path: str | Path) -> dict[str, StoredQuestion]:
    """The questions whose wording a file holds, by id. A pipe cannot be read again for them."""
    if path == "-" or not Path(path).is_file():
        return {}
    rows = RowFile(path).numbered(_parse)
    questions = (row.question for _, row in rows if isinstance(row, Result))
    return {one.id: one for one in questions if one and one != one.abridged()}


def read_results(
    paths: Iterable[str | Path],
    notice: Notice,
    recorded: Recorded,
    open_bytes: Callable[[str], io.RawIOBase] = open_unbuffered,
) -> Iterator[Result]:
    """Each result gets back the wording of its question, if another line has it.

    A line that a crash cut off is left out, with a notice.
    """
    known: dict[str, StoredQuestion] = {}
    for path in paths:
        file, count, searched = RowFile(path, open_bytes=open_bytes), 0, False
        for line, row in file.numbered(_parse):
            if isinstance(row, Problem) and row.message.endswith(CUT):
                notice(f"{path}:{line} is cut off and is left out. Run the sweep again to mend it.")
                continue
            if isinstance(row, _AfterCut):
                notice(f"{path}:{line} starts with a result that was cut off and is left out.")
                row = row["result"]
            try:
                if isinstance(row, Problem):
                    raise UsageError(row.message)
                result = _result(row, count, str(path), recorded)
            except (UsageError, msgspec.ValidationError) as error:
                raise UsageError(f"{path}:{line}: {error}") from None
            if (question := result.question) and question.id:
                if question.id not in known and question != question.abridged():
                    known[question.id] = question
                elif question.id not in known and not searched:  # It was sorted or filtered.
                    known, searched = known | _whole_questions(path), True
                result.question = known.get(question.id, question)
            count += 1
            yield result
        if not count:
            raise UsageError(f"There are no results in {file.name}.")
