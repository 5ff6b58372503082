"""What each rater has said of each case, and how one sheet after another changes that."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from msgspec.structs import replace

from ...records import Label, Notice, UsageError
from ...strategies.parsing.labels import as_typed
from ..report.wording import counted
from .codes import Picked
from .matching import Match, Subject
from .sheets import Sheet, check_no_copy
from .skipping import unbiased_length

Whose = tuple[str, str | None]
"""A rater and a criterion."""

Place = tuple[Subject, str | None]
"""A case, a question and a criterion: what one rater gives one label on."""


def _place(match: Match) -> Place:
    return match.subject, match.criterion


def _was_drawn(label: Label | None) -> bool:
    return bool(label and not label.from_input and (label.random or label.after_skip))


class Ledger:
    """`changes` has the labels that differ from those in the results, and None for one removed."""

    def __init__(self, notice: Notice) -> None:
        self.changes: defaultdict[Subject, dict[Whose, Label | None]] = defaultdict(dict)
        self._held: defaultdict[Place, dict[str, Label]] = defaultdict(dict)
        self._spellings: dict[str, str] = {}
        self._notice = notice
        self._added: dict[tuple[Place, str], Picked] = {}
        self._removed: Counter[Sheet] = Counter()
        self._outranked = 0
        self._replaced: Counter[str] = Counter()

    def hold(self, subject: Subject, labels: Iterable[Label]) -> None:
        """Take note of labels that a result has already."""
        for label in labels:
            self._held[subject, label.criterion].setdefault(label.rater, label)
            self._spellings.setdefault(as_typed(label.rater), label.rater)

    def put(self, subject: Subject, label: Label) -> None:
        self._held[subject, label.criterion][label.rater] = label
        self._spellings.setdefault(as_typed(label.rater), label.rater)
        self.changes[subject][label.rater, label.criterion] = label

    def read(self, sheets: Sequence[tuple[Sheet, list[Match]]]) -> None:
        """Apply the sheets in turn, so that a rater's later sheet wins. Ann and ann are one."""
        check_no_copy([sheet for sheet, _ in sheets], self._spellings.values())
        for sheet, _ in sheets:
            sheet.rater = self._spellings.setdefault(as_typed(sheet.rater), sheet.rater)
        for turn, (sheet, matches) in enumerate(sheets):
            self._remove(sheet, matches)
            # The labels of earlier sheets are held already, unless they came after skipped cases.
            sampled = {
                _place(match)
                for other_turn, (other, found) in enumerate(sheets)
                if other_turn >= turn or other.rater != sheet.rater
                for match in filter(_is_drawn_label, found)
            }
            self._add(sheet.rater, matches, self._after_skips(sheet, matches, sampled))

    def _remove(self, sheet: Sheet, matches: Sequence[Match]) -> None:
        """A blank removes only a label that came by the same way, such as the random sample."""
        emptied = [
            match
            for match in matches
            if match.value is None
            and (label := self._held[_place(match)].get(sheet.rater))
            and not label.from_input
            and _was_drawn(label) == (match.picked is Picked.AT_RANDOM)
        ]
        if sheet.from_page:
            removed = [match for match in emptied if match.cell.changed]
        else:
            removed = self._erased(sheet, matches, emptied)
        filled = {_place(match) for match in matches if match.value is not None}
        for match in removed:
            if self._held[_place(match)].pop(sheet.rater, None):
                self.changes[match.subject][sheet.rater, match.criterion] = None
                self._added.pop((_place(match), sheet.rater), None)
                self._removed[sheet] += _place(match) not in filled

    def _erased(self, sheet: Sheet, matches: Sequence[Match], emptied: list[Match]) -> list[Match]:
        """Those blanks of a spreadsheet that were erased, and not just left unfilled.

        A larger sample repeats cases that its rater has labelled before. They may leave those out,
        or stop before they reach them, and neither must cost them their labels. Such a sheet is
        known by adding labels while it lacks most of the old ones, or those at its end. The labels
        are then marked as `kept`, so that they also outlast its next reading.
        """
        held = {match: self._held[_place(match)][sheet.rater] for match in emptied}
        struck_out = [match for match in emptied if match.cell.text]
        blanks = [match for match in emptied if not match.cell.text and not held[match].kept]
        filled = [match for match in matches if match.value is not None]
        repeated = sum(sheet.rater in self._held[_place(match)] for match in filled)
        if not filled and not struck_out and len(blanks) > 1:
            raise UsageError(
                f"{sheet.path} holds no labels, and would remove the {len(blanks):,} that "
                f"{sheet.rater} gave before. Fill in its label column, and save it. To remove a "
                "label, write - in its cell."
            )
        if repeated == len(filled):
            return struck_out + blanks
        reached = set(matches[: matches.index(filled[-1])] if len(blanks) <= repeated else ())
        if kept := [match for match in blanks if match not in reached]:
            self._notice(
                f"{sheet.path} seems to be a new sheet, so {sheet.rater} keeps the "
                f"{counted(len(kept), 'earlier label')} that it leaves blank. To remove one, write "
                "- in its cell."
            )
        for match in kept:
            self.put(match.subject, replace(held[match], kept=True))
        return struck_out + [match for match in blanks if match in reached]

    def _after_skips(
        self, sheet: Sheet, matches: Sequence[Match], sampled: Collection[Place]
    ) -> set[Match]:
        """The labels that follow too many skipped cases of the random sample.

        A case that is in the sample by another label is not skipped, so raters may share the work.
        """
        columns: defaultdict[object, dict[Subject, list[Match]]] = defaultdict(dict)
        for match in matches:
            if match.picked is Picked.AT_RANDOM:
                cases = columns[match.subject[1], match.cell.criterion]
                cases.setdefault(match.subject, []).append(match)

        def is_labelled(match: Match) -> bool:
            held = self._held[_place(match)].values()
            return _place(match) in sampled or any(one.random and _was_drawn(one) for one in held)

        late: set[Match] = set()
        for column in (list(by_case.values()) for by_case in columns.values()):
            length = unbiased_length(all(map(is_labelled, case)) for case in column)
            # The case at which the rater stopped may be partly answered.
            beyond = column[length + 1 :]
            late.update(one for case in beyond for one in case if _is_drawn_label(one))
        self._tell_of_blanks(sheet, matches, len(late))
        return late

    def _tell_of_blanks(self, sheet: Sheet, matches: Sequence[Match], late: int) -> None:
        blank = {match.cell.where for match in matches if match.picked is Picked.AT_RANDOM}
        blank -= {match.cell.where for match in matches if match.value is not None}
        said = [f"No label is given in {counted(len(blank), 'row')}."] if blank else []
        if late:
            said.append(
                f"{counted(late, 'label')} came after skipped cases, which are often the hard "
                "ones, and will count towards accuracy only. Label the skipped cases, and read "
                "the sheet again."
            )
        if said:
            self._notice(f"{sheet.path}: {' '.join(said)}")

    def _add(self, rater: str, matches: Sequence[Match], late: Collection[Match]) -> None:
        """A case that a rater labelled in a random sample stays in it.

        Their label from a doubtful sheet replaces that one, since it was blind too. One given with
        the verdict in view does not, or the sample would lose the labels that the judge disputes.
        """
        given: dict[Place, Picked] = {}
        for match in (one for picked in Picked for one in matches if one.picked is picked):
            if match.value is None or given.get(place := _place(match)) is match.picked:
                continue
            held = self._held[place].get(rater)
            if place in given or (_was_drawn(held) and match.picked is Picked.WITH_VERDICT):
                self._outranked += 1
                continue
            label = Label(match.value, rater, match.criterion, False, kept=bool(held and held.kept))
            if match.picked is Picked.AT_RANDOM:
                label = replace(label, random=match not in late, after_skip=match in late)
            elif held and _was_drawn(held):
                label = replace(held, value=match.value)
            if held and held.value != label.value:
                self._replaced[rater] += 1
            self.put(match.subject, label)
            given[place] = self._added[place, rater] = match.picked

    @property
    def is_unchanged(self) -> bool:
        return not (self._added or self._removed or self._outranked)

    def has_removed(self, sheet: Sheet) -> bool:
        return sheet in self._removed

    def summary(self) -> Iterator[str]:
        picked = list(self._added.values())
        said = f"Added {counted(len(picked), 'label')}."
        if sampled := sum(self._held[place][rater].random for place, rater in self._added):
            said += f" The {sampled:,} from a random sample will feed the correction."
        elif Picked.AS_DOUBTFUL in picked:
            said += " A doubtful sheet is no random sample, so it adds none to the correction."
        if seen := picked.count(Picked.WITH_VERDICT):
            said += f" The {seen:,} given with the verdict in view will not feed the correction."
        yield said
        for rater, count in self._replaced.items():
            yield f"{count:,} of them replaced another answer that {rater} gave before."
        if removed := self._removed.total():
            yield f"Removed {counted(removed, 'label')} that a rater took back."
        if self._outranked:
            outranked = counted(self._outranked, "label")
            yield f"{outranked} gave way to the same rater's blind label of the case."


def _is_drawn_label(match: Match) -> bool:
    return match.picked is Picked.AT_RANDOM and match.value is not None
