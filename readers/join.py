"""Joins files of single outputs into pairs, by id or by instruction."""

import hashlib
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ..common.sorting import groups_on_disk
from ..common.thinking import opened_in_all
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


class Join:
    """Files of outputs side by side, to be read once. `names` are their models'."""

    def __init__(
        self, paths: Sequence[str], by: str | None, read: Callable[[str], Iterator[Case]]
    ) -> None:
        if len(paths) < 2:
            raise UsageError("Joining takes two or more files of outputs.")
        self.paths, self._files = paths, [read(path) for path in paths]
        self._firsts = firsts = [next(file) for file in self._files]
        self.by = by or ("id" if all(case.id is not None for case in firsts) else "instruction")
        self.names = model_names(paths, [one.models[-1] if one.models else None for one in firsts])

    def _keyed(self) -> Iterator[tuple[str | int, Case]]:
        files = zip(self.paths, self.names, self._firsts, self._files, strict=True)
        for path, name, first, rest in files:
            for row, case in enumerate(itertools.chain([first], rest), 1):
                if case.models and first.models and case.models != first.models:
                    raise UsageError(f"{path} holds outputs of several models. Give each a file.")
                case = _checked(case, self.by, f"{path}, row {row}")
                meta = {key: value for key, value in case.meta.items() if value not in case.models}
                yield _key(case, self.by, f"{path}:{row}"), replace(case, models=(name,), meta=meta)

    def rows(self) -> Iterator[tuple[str | int, list[list[Case]]]]:
        """Each prompt's key, and each file's rows for it."""
        for key, group in groups_on_disk(self._keyed()):
            held: dict[str, list[Case]] = {name: [] for name in self.names}
            for case in group:
                held[case.models[0]].append(case)
            yield key, list(held.values())

    def pair(self, key: str | int, held: Mapping[int, list[Case]]) -> Case:
        """The case of two files, from the rows that each holds under its number."""
        sides = {self.paths[file]: rows for file, rows in held.items()}
        rows = [case for side in sides.values() for case in side]
        first, second = rows[0], rows[-1]
        unread = next((row.problem for row in rows if row.problem), None)
        problem = unread or _mismatch(sides, self.by)
        return Case(
            first.input or second.input,
            () if problem else first.outputs + second.outputs,
            id=next((row.id for row in rows if row.id is not None), key),
            models=tuple(self.names[file] for file in held),
            meta={name: value for row in rows for name, value in row.meta.items()},
            problem=problem,
            thought_opened=opened_in_all(rows),
            **{name: getattr(first, name) or getattr(second, name) for name in SHARED},
        )

    def cases(self, baseline: bool, notice: Notice) -> Iterator[Case]:
        """A row with no partner becomes an error result, and is counted in a notice."""
        unmatched: Counter[str] = Counter()
        examples: dict[str, list[str]] = defaultdict(list)
        pairs = matchups(len(self.paths), baseline)
        for key, held in self.rows():
            for first, second in pairs:
                if held[first] or held[second]:
                    case = self.pair(key, {first: held[first], second: held[second]})
                    if case.problem and case.problem.kind == "unmatched":
                        lacking = self.paths[second if held[first] else first]
                        unmatched[lacking] += 1
                        if len(examples[lacking]) < NAMED:
                            shown = case.id if self.by == "id" else final(case.input)[:30]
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
