"""`judgeline label`: adds the labels that come back in review sheets to results."""

from collections.abc import Iterable, Iterator, Mapping

import msgspec
from msgspec.structs import replace

from ...common.spool import Spool
from ...records import Label, Notice, Result, UsageError
from ..judgment import Judgment
from ..report.wording import counted
from .ledger import Ledger, Whose
from .matching import Matcher, Subject
from .questions import with_questions
from .rubrics import rescored
from .sheets import Rows, read_sheets

_Spooled = tuple[Subject, Result]
_encode, _decode = msgspec.json.Encoder().encode, msgspec.json.Decoder(_Spooled).decode


def labelled(
    results: Iterable[Result],
    files: Mapping[str, Rows],
    notice: Notice,
    replaced: Iterable[Result] = (),
) -> Iterator[Result]:
    """The results with the sheets' labels, which replace earlier ones by the same rater.

    `replaced` are the results that the output holds so far. Their raters' labels are kept, so that
    one command for each rater adds up, and it is refused if any of them would be lost. The results
    wait on disk until every sheet is accepted.
    """
    sheets, earlier = read_sheets(files), _EarlierLabels(replaced)
    matcher, ledger = Matcher(sheets), Ledger(notice)
    with Spool("the results", _encode, _decode) as spool:
        for judgment, asked in with_questions(map(Judgment.of, results)):
            key, result = judgment.key(), judgment.result
            subject = key, asked.key
            if matcher.add(key, len(judgment.case().outputs), asked):
                ledger.hold(subject, result.labels)
            for label in earlier.take(key, asked.keys, result):
                ledger.put(subject, label)
            spool.append((subject, result))
        earlier.check_all_taken()
        ledger.read([(sheet, matcher.matches(sheet)) for sheet in sheets])
        leftovers = list(matcher.leftovers(sheets))
        if ledger.is_unchanged and leftovers:
            raise UsageError(
                "No row of the sheets matches these results. Were they made from others?"
            )
        for sheet in sheets:
            is_empty = not any(cell.text or cell.changed for cell in sheet.cells)
            if is_empty and not ledger.has_removed(sheet):
                raise UsageError(
                    f"{sheet.path} holds no labels. Fill in its label column, and save it as CSV."
                )
        for subject, result in spool:
            yield _changed(result, ledger.changes.get(subject))
    for line in (*ledger.summary(), *leftovers, *earlier.summary()):
        notice(line)


def _changed(result: Result, changes: Mapping[Whose, Label | None] | None) -> Result:
    if not changes:
        return result
    kept = [label for label in result.labels if (label.rater, label.criterion) not in changes]
    labels = (*kept, *filter(None, changes.values()))
    return replace(result, labels=rescored(labels, result.criteria, {who for who, _ in changes}))


class _EarlierLabels:
    """The labels from sheets in the file that the output is about to replace."""

    def __init__(self, results: Iterable[Result]) -> None:
        self._labels: dict[Subject, list[Label]] = {}
        self._taken: set[Subject] = set()
        self._raters: dict[str, None] = {}
        self._differing = 0
        for judgment, asked in with_questions(map(Judgment.of, results)):
            if labels := [label for label in judgment.result.labels if not label.from_input]:
                held = self._labels.setdefault((judgment.key(), asked.key), [])
                held += [label for label in labels if label not in held]

    def take(self, key: str, questions: Iterable[str], result: Result) -> Iterator[Label]:
        """Those on this case and question that the result lacks.

        An earlier release did not mark the labels that came with the input, so those are known by
        the result's having them, and there they are up to date.
        """
        if not self._labels:
            return
        held = {(label.rater, label.criterion): label for label in result.labels}
        for subject in ((key, question) for question in questions):
            if subject in self._labels:
                self._taken.add(subject)
            for label in self._labels.get(subject, ()):
                own = held.get((label.rater, label.criterion))
                if own and (own == label or own.from_input):
                    continue
                self._differing += bool(own and own.value != label.value)
                self._raters[label.rater] = None
                yield label

    def check_all_taken(self) -> None:
        if left := len(self._labels) - len(self._taken):
            raise UsageError(
                f"The output file holds labels on {counted(left, 'case')} that these results lack, "
                "or ask another question of. Nothing was written, since those labels would be "
                "lost. Give -o another name, or delete the file to start afresh."
            )

    def summary(self) -> Iterator[str]:
        if self._raters:
            yield f"Kept the labels by {', '.join(self._raters)} that the output already held."
        if self._differing:
            yield (
                f"The output and the results disagreed on {counted(self._differing, 'label')}, and "
                "the output's went first. If the results are the newer, delete it and run this "
                "again."
            )
