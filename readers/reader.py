"""Reads cases as a run's options say: from files, from a data frame, or from a program's rows."""

import functools
import itertools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ..config.inputs import InputOptions
from ..config.judging import JudgeOptions
from ..records import Case, Notice, no_notice
from ..strategies.choosing import categories_of
from .cases import Converter, count_rows, read_cases, rows_for
from .fields import PRESETS, Preset, parse_mapping
from .group import grouped
from .join import Aligned, aligned, joined
from .labels import Labelling, parse_translation
from .overview import Overview
from .values import builtin, simple

_READ_BY_JUDGES = {
    "ifeval|checks": ("instruction_id_list", "kwargs"),
    "tests": ("test", "entry_point", "test_list", "test_setup_code", "test_imports"),
}
"""The fields that the built-in judges and layers take from `meta`."""


class Reader:
    """Without `paths`, no row can make it open a file, as a server needs. `notice` may be None.

    With `unanswered`, a case may come without outputs, for a model to write them. With `quiet`,
    there is a notice only where something may be amiss.
    """

    def __init__(
        self,
        options: InputOptions,
        judging: JudgeOptions,
        notice: Notice | None = None,
        *,
        paths: bool = True,
        unanswered: bool = False,
        quiet: bool = False,
    ) -> None:
        self.options, self._notice, self._paths = options, notice, paths
        self._mapping = parse_mapping(options.field)
        self._preset = PRESETS.get(judging.preset or "", Preset())
        self._labelling = Labelling(parse_translation(options.map_labels), categories_of(judging))
        self._used = _fields_used(judging)
        self._joins = bool(options.baseline or options.all_pairs)
        self._unanswered = unanswered
        self._optional = {"input"} if self._joins else set()
        if unanswered:
            self._optional.add("output")
        self._overview = notice and Overview(notice, self._used, self._mapping, routine=not quiet)

    def converter(self, path: str | None = None, several: bool = False) -> Converter:
        """For the rows of one file, which may be one of `several`, or else of a program."""
        stored = path is not None and (os.path.isfile(path) or os.path.isdir(path))
        folder = Path(path) if path and stored else Path()
        folder = folder if folder.is_dir() else folder.parent
        overview = self._overview
        if path is None and self._notice:
            overview = Overview(self._notice, self._used, self._mapping, routine=False)
        converter = Converter(
            self._mapping,
            preset=self._preset,
            labelling=self._labelling,
            overview=overview,
            folder=folder.resolve() if self._paths else None,
            source=path if several else None,
            optional=self._optional,
        )
        if path and stored:
            numbered = functools.partial(rows_for, path, converter, self.options.rows)
            converter.ahead.reread = lambda parse: (row for _, row in numbered(parse))
        return converter

    def files(self, paths: Sequence[str]) -> Iterator[Case]:
        """The cases of these files. To join them, a baseline comes first."""
        if self._joins:
            notice = self._notice or no_notice
            return joined(self.aligned(paths), not self.options.all_pairs, notice)
        cases = itertools.chain.from_iterable(self._read(path, len(paths) > 1) for path in paths)
        return grouped(cases) if self.options.group else cases

    def aligned(self, paths: Sequence[str]) -> Aligned:
        return aligned(paths, self.options.join, self._read)

    def _read(self, path: str, several: bool = False) -> Iterator[Case]:
        cases = read_cases(path, self.converter(path, several), self.options.rows)
        if self._unanswered and self._joins and Path(path) != self.options.baseline:
            # A prompt joins its baseline as if its output were blank.
            return (replace(case, outputs=case.outputs or ("",)) for case in cases)
        return cases

    def count(self, paths: Sequence[str]) -> int:
        """How many cases `files` gives."""
        if self._joins or self.options.group:
            return sum(1 for _ in self.files(paths))
        return sum(count_rows(path, self.converter(), self.options.rows) for path in paths)

    def values(self, given: Iterable[Any], table: bool = False) -> Iterator[Case]:
        """The cases of any iterable of rows and cases. In a `table`, all have the same fields."""
        converter = self.converter()
        converter.table = table
        if isinstance(given, list | tuple):
            converter.ahead.reread = lambda parse: given
        cases = map(converter, given)
        return grouped(cases) if self.options.group else cases


def is_frame(given: Any) -> bool:
    return hasattr(given, "to_dict") and hasattr(given, "columns")


def records(frame: Any) -> Any:
    """The rows of a data frame. pandas may hold a list, such as chat messages, as an array."""
    if hasattr(frame, "to_dicts"):
        return frame.to_dicts()
    return [{name: builtin(cell) for name, cell in row.items()} for row in frame.to_dict("records")]


def _fields_used(judging: JudgeOptions) -> set[str]:
    """The fields, by their simple names, that reach the judge without being a part of the case."""
    named = " ".join(str(each) for each in (*judging.model, *judging.strategy))
    fields = [
        field
        for names, read in _READ_BY_JUDGES.items()
        if re.search(rf"(?<![\w/:.-])({names})(?![\w/:.-])", named)
        for field in read
    ]
    wording = " ".join([judging.template or "", judging.system or "", *judging.rubrics().values()])
    placeholders = re.findall(r"\{ ?(?:meta\.)?(?:orig_)?([^\W\d][\w. -]*)\}", wording)
    return {simple(name) for name in (*fields, *placeholders)}
