"""Joins files of single outputs into pairs, by id or by instruction."""

import hashlib
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from ..common.sorting import groups_on_disk
from ..records import Case, Notice, Problem, Text, UsageError, final
from .limits import input_problem

NAMED = 5
SHARED = ("reference", "context", "criteria", "images", "tools")
"""The parts of a case, besides the input, that all its outputs are judged with."""


def model_names(paths: Sequence[str | Path], stated: Sequence[str | None]) -> list[str]:
    """The names that the files state, or else the shortest that tell the files apart."""
    stems = [Path(str(path).removesuffix(".gz")).stem for path in paths]
    for names in (stems, [Path(path).absolute().parent.name for path in paths], map(str, paths)):
        chosen = [own or name for own, name in zip(stated, names, strict=True)]
        if len(set(chosen)) == len(paths):
            return chosen
    if any(stated):
        return model_names(paths, [None] * len(paths))
    raise UsageError("The same file is given twice.")


def beside(baseline: Path | None, paths: Sequence[str]) -> list[str]:
    """The baseline and then the other files, which in `--baseline base.jsonl *.jsonl` repeat it."""
    if baseline is None:
        return list(paths)
    return [str(baseline), *(path for path in paths if Path(path).resolve() != baseline.resolve())]


def matchups(count: int, baseline: bool) -> list[tuple[int, int]]:
    """The first file against each of the others, or all against all."""
    pairs = itertools.combinations(range(count), 2)
    return [(first, second) for first, second in pairs if first == 0 or not baseline]


class Aligned(NamedTuple):
    """Files of outputs side by side. `rows` gives each prompt's key, and each file's rows."""

    paths: Sequence[str]
    names: list[str]
    by: str
    rows: Iterator[tuple[str | int, list[list[Case]]]]

    def pair(self, key: str | int, held: Mapping[int, list[Case]]) -> Case:
        """The case of two files, from the rows that each holds under its number."""
        first, second = held
        sides = {self.paths[file]: rows for file, rows in held.items()}
        return _pair(sides, (self.names[first], self.names[second]), key, self.by)


def aligned(paths: Sequence[str], by: str | None, read: Callable[[str], Iterator[Case]]) -> Aligned:
    if len(paths) < 2:
        raise UsageError("Joining takes two or more files of outputs.")
    files = [read(path) for path in paths]
    firsts = [next(file) for file in files]
    by = by or ("id" if all(case.id is not None for case in firsts) else "instruction")
    names = model_names(paths, [case.models[-1] if case.models else None for case in firsts])

    def keyed() -> Iterator[tuple[str | int, Case]]:
        for path, name, first, file in zip(paths, names, firsts, files, strict=True):
            for row, case in enumerate(itertools.chain([first], file), 1):
                if case.models and first.models and case.models != first.models:
                    raise UsageError(f"{path} holds outputs of several models. Give each a file.")
                case = _checked(case, by, f"{path}, row {row}")
                meta = {key: value for key, value in case.meta.items() if value not in case.models}
                yield _key(case, by, f"{path}:{row}"), replace(case, models=(name,), meta=meta)

    def rows() -> Iterator[tuple[str | int, list[list[Case]]]]:
        for key, group in groups_on_disk(keyed()):
            held: dict[str, list[Case]] = {name: [] for name in names}
            for case in group:
                held[case.models[0]].append(case)
            yield key, list(held.values())

    return Aligned(paths, names, by, rows())


def joined(files: Aligned, baseline: bool, notice: Notice) -> Iterator[Case]:
    """A row with no partner becomes an error result, and is counted in a notice."""
    unmatched: Counter[str] = Counter()
    examples: dict[str, list[str]] = defaultdict(list)
    pairs = matchups(len(files.paths), baseline)
    for key, held in files.rows:
        for first, second in pairs:
            if held[first] or held[second]:
                case = files.pair(key, {first: held[first], second: held[second]})
                if case.problem and case.problem.kind == "unmatched":
                    lacking = files.paths[second if held[first] else first]
                    unmatched[lacking] += 1
                    if len(examples[lacking]) < NAMED:
                        shown = case.id if files.by == "id" else final(case.input)[:30]
                        examples[lacking].append(repr(shown))
                yield case
    for path, count in unmatched.items():
        more = ", ..." if count > NAMED else ""
        notice(f"{count:,} row(s) have no partner in {path}: {', '.join(examples[path])}{more}")


def _checked(case: Case, by: str, where: str) -> Case:
    if case.problem:
        return case
    if len(case.outputs) != 1:
        return replace(case, problem=input_problem(f"{where}: A row to join has one output."))
    if case.id is None if by == "id" else not case.input:
        return replace(case, problem=input_problem(f"{where}: There is no {by} to join by."))
    return case


def _key(case: Case, by: str, otherwise: str) -> str | int:
    if by == "id" and case.id is not None:
        # 7 in one file is "7" in another.
        text = str(case.id)
        return int(text) if text.isdecimal() and text == str(int(text[:18])) else text
    if by == "id" or not case.input:
        return otherwise
    return hashlib.sha256(msgspec.json.encode(trimmed_input(case))).hexdigest()[:16]


def trimmed_input(case: Case) -> Text:
    return case.input.strip() if isinstance(case.input, str) else case.input


def _pair(
    sides: Mapping[str, list[Case]], models: tuple[str, str], key: str | int, by: str
) -> Case:
    rows = [case for held in sides.values() for case in held]
    first, second = rows[0], rows[-1]
    case = Case(
        first.input or second.input,
        (),
        id=next((row.id for row in rows if row.id is not None), key),
        models=models,
        meta={name: value for row in rows for name, value in row.meta.items()},
        **{name: getattr(first, name) or getattr(second, name) for name in SHARED},
    )
    problem = next((row.problem for row in rows if row.problem), None) or _mismatch(sides, by)
    return replace(case, problem=problem, outputs=() if problem else first.outputs + second.outputs)


def _mismatch(sides: Mapping[str, list[Case]], by: str) -> Problem | None:
    """Why the rows of two files are no pair, if they are not."""
    for path, held in sides.items():
        if not held:
            return Problem("unmatched", f"{path} has no row with this {by}.")
        if len(held) > 1:
            return input_problem(f"{path} has {len(held)} rows with this {by}.")
    (first,), (second,) = sides.values()
    if not (first.input or second.input):
        return input_problem("Neither file gives the input. Name it with --field.")
    if first.input and second.input and trimmed_input(first) != trimmed_input(second):
        message = "The rows with this id have different instructions. Try --join instruction."
        return input_problem(message)
    for part in SHARED[1:]:
        one, other = getattr(first, part), getattr(second, part)
        if one and other and one != other:
            message = f"The rows with this {by} differ in their {part}, which a pair shares."
            return input_problem(message)
    return None
