"""Sorts a file's rows into kept, dropped and unjudged, each as it was written and in order."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Literal, Self

import msgspec

from ..analysis.judgment import Judgment
from ..common.spool import Spool
from ..config.curating import FilterOptions
from ..config.inputs import InputOptions
from ..config.judging import JudgeOptions
from ..config.settings import Settings
from ..readers.selection import selected
from ..readers.tables import Verbatim
from ..records import Case, CaseFailed, Notice, Problem, Result, UsageError
from ..strategies.choosing import QuestionChooser
from . import plan
from .conditions import parse_conditions

Fate = Literal["kept", "dropped", "unjudged"]
NAMED = 5  # So many unjudged rows are named in the summary.
_TABLES = (".csv", ".tsv")
_JSON = (".jsonl", ".ndjson", ".json")
_NEVER = (".xlsx", ".xls", ".ods", ".parquet", ".arrow")

_encode = msgspec.json.Encoder(enc_hook=str, decimal_format="number").encode


class Filter:
    """Judge its `plan`, and give the results to `sort`."""

    def __init__(self, settings: Settings, path: str, filtering: FilterOptions) -> None:
        self._settings, self._path, self._filtering = settings, path, filtering
        self._conditions = parse_conditions(filtering.keep)
        _check_rows_stay_rows(settings.of(InputOptions))
        self.plan = plan.of_files(settings, [path]).with_cases(self._cases)
        if len(self.plan.scorers) > 1:
            raise UsageError(
                "filter takes one judge and one strategy. To hear several, use -m 'jury(A,B,C)'."
            )
        self.plan = plan.with_proxy(settings, self.plan, filtering, self._conditions)
        self.counts: Counter[Fate] = Counter()
        self._verbatim = Verbatim()
        # Rows wait on disk for their verdicts, so that one slow call holds up no others.
        self._waiting: Spool[bytes] = Spool("rows", bytes, bytes)
        self._early: dict[int | None, tuple[Fate, str]] = {}
        self._unjudged: list[str] = []
        self._scores: tuple[float, ...] = ()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._waiting.close()

    @property
    def header(self) -> bytes:
        """What stands before the rows of a table."""
        return self._verbatim.header

    def _cases(self, notice: Notice) -> Iterator[Case]:
        reading, judging = self._settings.of(InputOptions), self._settings.of(JudgeOptions)
        verbatim, checked = self._verbatim, False
        cases = plan.reader_of(self._settings, notice).file(self._path, verbatim=verbatim)
        for case in selected(cases, reading, judging.seed):
            checked = checked or self._check(case, judging)
            as_json = not verbatim.row and not isinstance(verbatim.parsed, Problem)
            self._waiting.append(_encode(verbatim.parsed) + b"\n" if as_json else verbatim.row)
            yield case

    def _check(self, case: Case, judging: JudgeOptions) -> bool:
        """Refuse what cannot work, before any call. False if this case is too broken to tell."""
        form, others = ("CSV", _JSON) if self.header else ("JSONL", _TABLES)
        for target in filter(None, self._filtering.targets().values()):
            if Path(target.name.lower().removesuffix(".gz")).suffix in (*others, *_NEVER):
                raise UsageError(f"These rows are written as {form}, so rename {target}.")
        try:
            question = QuestionChooser(judging).question(case)
        except CaseFailed:
            return False
        for condition in self._conditions:
            condition.check(case, question)
            condition.check_judge(self.plan.scorers[0], case)
        return True

    def sort(self, results: Iterable[Result]) -> Mapping[Fate, bytes]:
        """The rows whose turn has come, given more results."""
        for result in results:
            self._early[result.index] = self._fate(result)
        rows: dict[Fate, list[bytes]] = {}
        while (index := self.counts.total()) in self._early:
            fate, reason = self._early.pop(index)
            self.counts[fate] += 1
            rows.setdefault(fate, []).append(self._waiting.popleft())
            if reason and len(self._unjudged) < NAMED:
                self._unjudged.append(reason)
        return {fate: b"".join(written) for fate, written in rows.items()}

    def _fate(self, result: Result) -> tuple[Fate, str]:
        if result.proxy:
            return "kept" if result.kept else "dropped", ""
        if result.status != "ok":
            why = result.error.message[:300] if result.error else "The reply held no verdict."
            return "unjudged", f"id {result.id}: {why}"
        judgment = Judgment.of(result)
        if judgment.score is not None:
            seen = (*self._scores, judgment.score)
            self._scores = min(seen), max(seen)
        met = [condition.holds(judgment) for condition in self._conditions]
        if False in met:
            return "dropped", ""
        if None in met:
            text = self._conditions[met.index(None)].text
            return (
                "unjudged",
                f"id {result.id}: Its result does not settle {text!r}.",
            )
        return "kept", ""

    def summary(self) -> list[str]:
        saved = self._filtering.unjudged
        kept, dropped, unjudged = (self.counts[fate] for fate in ("kept", "dropped", "unjudged"))
        lines = [f"Kept {kept:,} of {self.counts.total():,} rows, and dropped {dropped:,}."]
        if dropped and not kept and self._scores:
            lines[0] += " The scores ran from {:g} to {:g}.".format(*self._scores)
        if unjudged:
            where = f"They are in {saved}" if saved else "To save them, add --unjudged FILE"
            lines.append(f"{unjudged:,} could not be judged, and are in neither count. {where}.")
        return lines + [f"  {reason}" for reason in self._unjudged]


def _check_rows_stay_rows(options: InputOptions) -> None:
    if options.baseline or options.all_pairs or options.group:
        raise UsageError(
            "filter judges each row alone. To keep the best of several, use `run` and `export`."
        )
    if options.shuffle or options.balanced:
        raise UsageError("filter keeps the rows in order, so it takes no --shuffle or --balanced.")
