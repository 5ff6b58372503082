"""The lines of a results file: the one place that writes them, and the one that reads them back."""

import contextlib
import io
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from ..records import RESULT_FORMAT, Notice, Problem, Result, StoredQuestion, UsageError, loads
from .pipes import open_unbuffered
from .rows import CUT, JsonLines, RowFile, parsed_lines

Recorded = Callable[[dict[str, Any], int, str], Result | None]
"""Reads a row that a benchmark's official tool wrote, given its number and its file's path."""

_encode_lines = msgspec.json.Encoder().encode_lines
_START = b'{"v":%d,"id":' % RESULT_FORMAT
_decode = msgspec.json.Decoder(Result).decode

SHORT_OPTIONS = 80  # Bytes. Every line holds options that take no more, and so stands alone.


class Lines(NamedTuple):
    """Results that are encoded already, and what the writer of a run needs to know of them."""

    text: bytes
    judged: int
    errors: int
    missed_cache: bool


class ResultEncoder:
    """Turns results into the lines of one file, which holds what is long only once.

    That is the wording of each question, and each judge's `judged_with`.
    """

    def __init__(self) -> None:
        self._written: dict[StoredQuestion, StoredQuestion] = {}
        self._options: dict[tuple[str, str], tuple[dict[str, Any], bool]] = {}

    def lines(self, results: Sequence[Result]) -> bytes:
        results = [
            self._abridged(one) if one.question and one.question.id else one for one in results
        ]
        return _encode_lines(
            [self._options_once(one) if one.judged_with else one for one in results]
        )

    def counted(self, results: Sequence[Result]) -> Lines:
        errors = [result.error for result in results if result.status == "error"]
        missed_cache = any(error and error.kind == "offline" for error in errors)
        return Lines(self.lines(results), len(results) - len(errors), len(errors), missed_cache)

    def ahead(self, results: Sequence[Result]) -> list[Result | Lines]:
        """Encode results for a file that another encoder writes, as a worker does.

        A result with a long text that is new here is left for that encoder, which knows whether
        the file has the text already.
        """
        parts: list[Result | Lines] = []
        start = 0
        for place, result in enumerate(results):
            if self._has_new_text(result):
                parts += self.counted(results[start:place]), result
                self.lines([result])
                start = place + 1
        return [*parts, self.counted(results[start:])]

    def _has_new_text(self, result: Result) -> bool:
        if result.question and result.question.id and result.question not in self._written:
            return True
        return bool(result.judged_with) and (result.judge, result.setup) not in self._options

    def _abridged(self, result: Result) -> Result:
        assert result.question
        if abridged := self._written.get(result.question):
            return replace(result, question=abridged)
        self._written[result.question] = result.question.abridged()
        return result

    def _options_once(self, result: Result) -> Result:
        """Empty options stand for the last that were written for the same judge and setup."""
        options, scorer = result.judged_with, (result.judge, result.setup)
        assert options
        last, is_long = self._options.get(scorer, (None, False))
        if options is last or options == last:
            return replace(result, judged_with={}) if is_long else result
        self._options[scorer] = options, len(msgspec.json.encode(options)) > SHORT_OPTIONS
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
        start = line.find(_START, 1)
        # Whole results that share a line are no cut, and none of them may be dropped.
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
    for name in ("judged_with", "stop_rule"):
        if not isinstance(given.get(name), dict):
            given.pop(name, None)
    for name in ("judges", "cases_read"):
        if not isinstance(given.get(name), int | float):
            given.pop(name, None)
    _mend_proxy_fields(given)
    for name, value in given.items():
        if isinstance(value, float) and value.is_integer() and name != "label":
            given[name] = int(value)
    blank: dict[str, Any] = dict.fromkeys(("id", "winner", "score", "label", "error"))
    blank |= {"votes": (), "usage": {}, "meta": {}}
    return msgspec.convert(blank | given, Result, strict=False)


def _mend_proxy_fields(given: dict[str, Any]) -> None:
    """Drop the columns of these names that users added. pandas writes the stratum "1" as 1.0."""
    for name in ("proxy", "kept"):
        if str(given.get(name)).lower() not in ("true", "false", "1", "0", "1.0", "0.0"):
            given.pop(name, None)
    if given.get("picked") not in ("doubt", "audit"):
        given.pop("picked", None)
    if isinstance(stratum := given.pop("stratum", None), str | int | float):
        given["stratum"] = stratum if isinstance(stratum, str) else f"{stratum:g}"


def _unusual(
    row: Any, number: int, path: str, line: int | str, notice: Notice, recorded: Recorded
) -> Result | None:
    """The result of a line that is not as we write it, or None if it was cut off."""
    if isinstance(row, Problem) and row.message.endswith(CUT):
        notice(f"{path}:{line} is cut off and is left out. Run the sweep again to mend it.")
        return None
    if isinstance(row, _AfterCut):
        notice(f"{path}:{line} starts with a result that was cut off and is left out.")
        row = row["result"]
    try:
        if isinstance(row, Problem):
            raise UsageError(row.message)
        return _result(row, number, path, recorded)
    except (UsageError, msgspec.ValidationError) as error:
        raise UsageError(f"{path}:{line}: {error}") from None


class _StoredOnce:
    """Gives results back what their file holds in only one line."""

    def __init__(self) -> None:
        self._questions: dict[str, StoredQuestion] = {}
        self._options: dict[tuple[str, str], dict[str, Any]] = {}
        self._searched: set[str | Path] = set()

    def restore(self, result: Result, path: str | Path) -> None:
        if (question := result.question) and question.id:
            if question.id not in self._questions and not self._learn_question(question):
                self._search(path)
            result.question = self._questions.get(question.id, question)
        if (options := result.judged_with) is not None:
            scorer = result.judge, result.setup
            if options and options != self._options.get(scorer):
                self._options[scorer] = options
            elif scorer not in self._options:
                self._search(path)
            result.judged_with = self._options.get(scorer, options)

    def _learn_question(self, question: StoredQuestion) -> bool:
        if is_whole := question != question.abridged():
            self._questions[question.id] = question
        return is_whole

    def _search(self, path: str | Path) -> None:
        """Look ahead in a file that was sorted or filtered. A pipe cannot be read twice."""
        if path in self._searched:
            return
        self._searched.add(path)
        if path == "-" or not Path(path).is_file():
            return
        for _, row in RowFile(path).numbered(_parse):
            if isinstance(row, Result) and row.question:
                self._learn_question(row.question)
            if isinstance(row, Result) and row.judged_with:
                self._options.setdefault((row.judge, row.setup), row.judged_with)


class ResultFile:
    """Each result gets back the wording of its question and its options, if another line has them.

    A line that a crash cut off is left out, with a notice.
    """

    def __init__(
        self,
        path: str | Path,
        notice: Notice,
        recorded: Recorded,
        open_bytes: Callable[[str], io.RawIOBase] = open_unbuffered,
        stored_once: _StoredOnce | None = None,
    ) -> None:
        self._path, self._notice, self._recorded = path, notice, recorded
        self._file = RowFile(path, open_bytes=open_bytes)
        self._stored_once = stored_once or _StoredOnce()
        self._left_out: set[int | str] = set()

    def __iter__(self) -> Iterator[Result]:
        count = 0
        for line, row in self._file.numbered(_parse):
            if result := self._result(row, count, line):
                count += 1
                yield result
        if not count:
            raise UsageError(f"There are no results in {self._file.name}.")

    def at(self, places: Iterable[int]) -> Iterator[Result]:
        """The results at these ascending places, once all have been read. No other is decoded."""
        with self._file.opened() as rows:
            is_jsonl = isinstance(rows, JsonLines)
            lines: Iterator[Any] = rows.lines() if isinstance(rows, JsonLines) else iter(rows)
            if self._left_out:
                lines = (line for line in lines if line[0] not in self._left_out)
            reached = 0
            for place in places:
                found = list(itertools.islice(lines, place - reached, place - reached + 1))
                parsed = parsed_lines(found, _parse) if is_jsonl else found
                results = (self._result(row, place, line) for line, row in parsed)
                if not (result := next(results, None)):
                    raise UsageError(f"{self._file.name} changed while it was read. Try again.")
                yield result
                reached = place + 1

    def _result(self, row: Any, number: int, line: int | str) -> Result | None:
        result: Result | None = row
        if type(row) is not Result or row.v > RESULT_FORMAT:
            result = _unusual(row, number, str(self._path), line, self._notice, self._recorded)
        if result is None:
            self._left_out.add(line)
        elif result.judged_with is not None or (result.question and result.question.id):
            self._stored_once.restore(result, self._path)
        return result


def read_results(
    paths: Iterable[str | Path], notice: Notice, recorded: Recorded
) -> Iterator[Result]:
    """The results of these files, of which one may hold wording that another lacks."""
    stored_once = _StoredOnce()
    for path in paths:
        yield from ResultFile(path, notice, recorded, stored_once=stored_once)
