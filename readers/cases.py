"""From rows to cases. A row that is no case still travels, with a problem that names its line."""

import itertools
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ..records import Case, Label, Problem, UsageError, loads
from .advice import is_columnar, nesting
from .authors import listed_authors, stated_authors
from .fields import Layout, Preset, fields_of, is_known, layout, taken
from .images import Origin
from .labels import Labelling, Shifted, is_number, is_shifted
from .limits import Numbered, RowError, bad
from .nested import Within
from .overview import Overview
from .parts import LISTS
from .rows import numbered_rows
from .tables import Cells, Verbatim
from .texts import Lacking, listed, optional_text, text_of, texts_of
from .values import dig, from_cell, portable, simple

_WHOLE = re.compile(r"(0|-?[1-9][0-9]{0,17})(?:\.0)?")  # pandas writes 7.0 if a column has gaps.
MOST_LAYOUTS = 256
LOOKED_OVER = 100

Row = Mapping[Any, Any]
Parse = Callable[[bytes], Any]


class Converter:
    """Turns the rows of one file or list into cases, numbering those that have no id.

    Images are read only from `folder`. A case may lack the parts that `optional` names: the input
    and then the id too, for rows that will be joined, or the output, for a model to write.
    """

    def __init__(
        self,
        mapping: Mapping[str, str],
        *,
        preset: Preset = Preset(),  # noqa: B008
        labelling: Labelling = Labelling(),  # noqa: B008
        overview: Overview | None = None,
        folder: Path | None = None,
        source: str | None = None,
        optional: Collection[str] = (),
    ) -> None:
        self.mapping, self.preset, self.labelling = mapping, preset, labelling
        self.overview, self.source, self.optional = overview, source, optional
        self.count, self._named = 0, False
        self.table = False  # All rows have the same fields, as those of a data frame do.
        self.again: Callable[[Parse], Iterable[Any]] | None = None  # The rows from the start.
        self._head: Callable[[], Numbered] = lambda: iter(())
        self._origins = (Origin(folder), Origin(folder, cells=True))
        self._layouts: dict[tuple[Any, ...], Layout] = {}
        self._shifted: bool | None = None

    def see_ahead(self, head: Callable[[], Numbered]) -> None:
        """Of a pipe, the rows that have arrived are all that can be read ahead."""
        self._head = head

    def wants(self, name: str) -> bool:
        mapped = (one for names in self.mapping.values() for one in (names, *names.split("+")))
        return is_known(name) or simple(name) in map(simple, mapped)

    def __call__(self, row: Any, file: str = "", line: int | str = 0) -> Case:
        self.count += 1
        known: dict[str, Any] = {"source": self.source} if self.source else {}
        try:
            if type(row) is dict or isinstance(row, Mapping):
                return self._case(row, known)
            if isinstance(row, Case):
                return self._own(row, known)
            if isinstance(row, Problem):
                raise RowError(row.message)
            raise RowError(f"A case is a dict or a Case, not {type(row).__name__}.")
        except UsageError as error:
            raise UsageError(f"{file}: {error}" if file else str(error)) from None
        except RowError as misfit:
            table = self.table or isinstance(row, Cells)
            if table and self.count == 1 and isinstance(misfit, Lacking):
                raise UsageError(f"{file or 'The data frame'}: {misfit}") from None
            message = str(misfit)
            if file and isinstance(row, dict) and is_columnar(row) and "--rows" not in message:
                message = f"Each field holds several values. {nesting(row)}"
            where = f"{file}:{line}" if file else f"Row {self.count}"
            known.setdefault("id", self._id(None))
            return Case("", (), problem=bad(f"{where}: {message}"), **known)

    def _id(self, given: Any, cell: bool = False) -> str | int | None:
        """Where rows bring their own ids, a bare row number could be one of those."""
        name = given if type(given) is int else _as_id(given, cell)
        if name is not None or "input" in self.optional:
            self._named = True
            return name
        prefix = f"{self.source}:" if self.source else "row-" * self._named
        return f"{prefix}{self.count}" if prefix else self.count

    def _own(self, case: Case, known: dict[str, Any]) -> Case:
        """A case that a program built gets the checks that a row's values get."""
        known["id"], origin = self._id(case.id), self._origins[0]
        if case.problem:
            return replace(case, **known)
        known["meta"] = portable(case.meta)
        unanswered = "output" in self.optional and not case.outputs
        outputs = () if unanswered else tuple(listed(case.outputs, "outputs", origin))
        lists = {
            name: read(getattr(case, name), name, origin)
            for name, read in LISTS.values()
            if getattr(case, name)
        }
        return replace(
            case,
            input=text_of(case.input, "input", "input", origin),
            outputs=outputs,
            label=self.labelling.label(case.label, len(outputs), tuple(case.models)),
            **known | lists,
        )

    def _layout(self, row: Row) -> Layout:
        if len(self._layouts) > MOST_LAYOUTS:
            self._layouts.clear()
        keys = tuple(row)
        plan = self._layouts[keys] = layout(keys, self.mapping, self.preset)
        if first := len(self._layouts) == 1:
            self._check_named(row, plan)
        if self.overview and self._is_whole(row, plan):
            ahead = itertools.islice(self._rows() if first else (), LOOKED_OVER)
            alike = [other for other in ahead if tuple(other) == keys]
            self.overview.look_over(alike or [row], plan, first)
        return plan

    def _is_whole(self, row: Row, plan: Layout) -> bool:
        """Whether rows like this have all that a case needs. Otherwise their errors say enough."""
        try:
            texts_of(row, plan, Origin(cells=isinstance(row, Cells)), self.optional)
        except RowError as error:
            return not isinstance(error, Lacking) and "--field" not in str(error)
        return True

    def _rows(self, parse: Parse = loads) -> Iterator[Row]:
        """The rows that can be read ahead. A fault among them is reported when its turn comes."""
        try:
            rows = self.again(parse) if self.again else (row for _, row in self._head())
            yield from (row for row in rows if isinstance(row, dict))
        except UsageError:
            return

    def _check_named(self, row: Row, plan: Layout) -> None:
        """Point out a --field that the first row lacks. All rows of a table lack it too."""
        for part, place in plan.parts.items():
            for key in (steps[0] for steps in place if steps[0] not in row):
                message = f"--field {part}: there is no {key!r}. {fields_of(row)}"
                absent = part in LISTS and self.again and not any(key in r for r in self._rows())
                if absent or isinstance(row, Cells):
                    raise UsageError(message)
                if self.overview:
                    self.overview.say(message)

    def _case(self, row: Row, known: dict[str, Any]) -> Case:
        """`known` gathers what even a failed row's result should carry."""
        plan = self._layouts.get(tuple(row)) or self._layout(row)
        cells, given = isinstance(row, Cells), None
        origin = self._origins[cells]
        if place := plan.id:
            self._named, given = True, dig(row, place) if place[1:] else row.get(place[0])
        known["id"] = self._id(given, cells)
        if plan.meta:
            meta = known["meta"] = portable({key: row[key] for key in plan.meta})
            if isinstance(meta.get("meta"), dict):
                meta |= meta.pop("meta")
            if isinstance(meta.get("attachments"), dict):
                origin = origin._replace(attachments=meta["attachments"])
        if plan.bare:
            return Case(*texts_of(row, plan, origin, self.optional), **known)
        parts = taken(row, plan.others)
        if models := stated_authors(plan, parts):
            known["models"] = models
        lists = _lists(row, plan, origin) if plan.lists else {}
        if lists.get("images"):
            origin = origin._replace(with_images=True)
        asked, outputs = texts_of(row, plan, origin, self.optional)
        for part in self.preset.needs:
            if part not in plan.parts and part not in self.mapping:
                raise Lacking(part, row, plan)
        if "outputs" in plan.parts:
            models = known["models"] = listed_authors(row, plan, outputs, models)
        if (reference := parts.get("reference")) is not None:
            lists["reference"] = optional_text(reference, "reference", "reference", origin)
        label, labels = self._labels(parts, plan, len(outputs), models, cells)
        case = Case(asked, outputs, label=label, labels=labels, **known, **lists)
        return _mirrored(case) if plan.mirrored else case

    def _labels(
        self,
        parts: Mapping[str, Any],
        plan: Layout,
        count: int,
        models: tuple[str, ...],
        cells: bool,
    ) -> tuple[Any, tuple[Label, ...]]:
        """The known answer, and single raters' answers."""
        said, raters = parts.get("label"), parts.get("labels")
        if said is None and raters is None:
            return 1 if plan.chosen_first else None, ()
        usual = type(said) is int and 0 < said <= count > 1 and raters is None
        if usual and self._shifted is False and not plan.chosen_first:
            return said, ()
        if isinstance(said, list | tuple | dict) or (isinstance(said, str) and _is_list(said)):
            said, raters = None, said
        if isinstance(raters, str) and (_is_list(raters) or (cells and "," in raters)):
            raters = from_cell(raters)
        try:
            label = self.labelling.label(said, count, models)
            labels = () if raters is None else tuple(self.labelling.labels(raters, count, models))
        except Shifted:
            self._distrust()
            raise
        if plan.chosen_first:
            if label not in (None, 1):
                raise RowError(
                    f"label is {label}, but the chosen output is number 1. To keep the two "
                    "without any label, use --field label=none."
                )
            return 1, labels
        if count > 1 and self._shifted is not False and not self.labelling.translation:
            numbered = is_number(said) or any(is_number(one.value) for one in labels)
            if numbered and self._is_shifted(plan):
                return None, ()
        return label, labels

    def _is_shifted(self, plan: Layout) -> bool:
        """Whether any row counts outputs from 0, in which case a 1 may mean the second."""
        if self._shifted is None:
            places = [plan.others[part] for part in ("label", "labels") if part in plan.others]
            key = re.escape(str(places[0][-1]).encode())
            usual = re.compile(b'"%s": ?[12][,}]' % key).search
            rows = self._rows(lambda line: {} if len(places) == 1 and usual(line) else loads(line))
            self._shifted = any(is_shifted(dig(row, at)) for row in rows if row for at in places)
            if self._shifted:
                self._distrust()
        return self._shifted

    def _distrust(self) -> None:
        if self._shifted is False and not self.again:
            raise UsageError(
                f"Row {self.count} has a label below 1, so the labels before it may be off by one. "
                "Run again with --map-labels, such as 0=1,1=2,2=tie, or --field label=none."
            )
        self._shifted = True
        if self.overview:
            self.overview.say(
                "Some labels are below 1, and outputs count from 1, so all numbers are left out as "
                "labels. Say what they mean with --map-labels, such as 0=1,1=2,2=tie."
            )


def _is_list(text: str) -> bool:
    return text.lstrip().startswith(("[", "{")) and not text.lstrip().startswith("[[")


def _lists(row: Row, plan: Layout, origin: Origin) -> dict[str, Any]:
    lists = {}
    for part in plan.lists:
        name, read = LISTS[part]
        fields = plan.values(row, part)
        lists[name] = tuple(item for field, value in fields for item in read(value, field, origin))
    return lists


def _mirrored(case: Case) -> Case:
    other: dict[Any, Any] = {1: 2, 2: 1, "tie": "tie", None: None}
    return replace(
        case,
        outputs=case.outputs[::-1],
        models=case.models[::-1],
        label=other[case.label],
        labels=tuple(replace(label, value=other[label.value]) for label in case.labels),
    )


def _as_id(value: Any, cell: bool) -> str | int | None:
    if isinstance(value, float):
        return int(value) if value.is_integer() else None if value != value else str(value)
    if value is None or not (text := str(portable(value))).strip():
        return None
    if isinstance(value, str) and not cell:
        return text
    return int(whole[1]) if (whole := _WHOLE.fullmatch(text.strip())) else text.strip()


def rows_for(
    path: str | Path,
    converter: Converter,
    rows: str | None = None,
    parse: Parse = loads,
    verbatim: Verbatim | None = None,
) -> Numbered:
    """`rows` is --rows."""
    within = Within(rows, converter.preset.rows)
    return numbered_rows(path, converter.wants, parse, within, verbatim, converter.see_ahead)


def read_cases(path: str | Path, converter: Converter, rows: str | None = None) -> Iterator[Case]:
    return converted(path, converter, rows_for(path, converter, rows))


def converted(path: str | Path, converter: Converter, rows: Numbered) -> Iterator[Case]:
    file = "standard input" if path == "-" else str(path)
    for line, row in rows:
        yield converter(row, file, line)
    if not converter.count:
        raise UsageError(f"There are no cases in {file}.")
