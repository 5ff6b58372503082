"""Early stopping: follows the headline figure of a run, and says when it is settled."""

import weakref
from collections import defaultdict
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from ..common.spool import Spool
from ..config.analysis import ReportOptions
from ..config.run import StopOptions
from ..records import Case, Problem, Result, UsageError, result_of
from .judgment import Judgment
from .report.suite import Suites, no_suites
from .stats.rows import ReportRow
from .stats.sequences import Track

if TYPE_CHECKING:
    from .report.kinds.base import Followed, KindFigures
    from .report.sides import Pairing

CLOSE = 0.05
"""A run gives up on a lead that is shown to be within this of even at equal length."""

ENOUGH_FOR_LENGTH, LENGTHS_DIFFER = 100, 0.1
"""If one model writes a tenth more, fewer cases may show it to win before they show why."""

_decode = msgspec.json.Decoder(Result).decode
_NOT_YET = Problem("unjudged", "The case has not been judged yet.")


def _length_gap(result: Result) -> float:
    """How much more one model of a pair wrote, always the same one however the sides change."""
    from .report.controls import wordiness

    if len(result.lengths) != 2:
        return 0
    candidate, baseline = Judgment.of(result).pairing
    gap = float(wordiness(*result.lengths))
    return -gap if (candidate or "") < (baseline or "") else gap


class _Check:
    """Asks a report on one judge's results so far whether the winner that it sees would stand."""

    def __init__(self, suites: Suites) -> None:
        self._suites, self._count, self._next_look = suites, 0, 0
        self._gap = 0.0
        self._results = Spool("the results", msgspec.json.encode, _decode)
        weakref.finalize(self, self._results.close)

    def add(self, result: Result) -> None:
        texts = dict.fromkeys(("input", "output_1", "output_2", "reference"))
        self._results.append(replace(result, sequential=True, context=(), images=(), **texts))
        self._count += 1
        self._gap += _length_gap(result)

    def _overturned(self) -> ReportRow | None:
        from .report.build import report

        rows = report(self._results, ReportOptions(), self._suites).rows
        found = (row["conclusion"] for row in rows if "conclusion" in row)
        return next((one for one in found if one["overturned_by"]), None)

    def objection(self) -> str:
        return overturned["text"] if (overturned := self._overturned()) else ""

    def is_final(self) -> bool:
        """Whether the winner stands, or never will. More cases can settle a doubt on length."""
        lengths_differ = abs(self._gap) > LENGTHS_DIFFER * self._count
        if self._count < max(self._next_look, ENOUGH_FOR_LENGTH if lengths_differ else 0):
            return False
        found = self._overturned()
        control = found and found["overturned_by"] == "length" and found["controls"]["length"]
        if not control:
            return True
        low, high = control["ci"]
        if not low <= 0.5 <= high or max(0.5 - low, high - 0.5) < CLOSE:
            return True
        self._next_look = self._count * 5 // 4  # Each look reads all the results again.
        return False


class Stopper:
    """Call it with each result of a prefix of a random order. True means that the run may stop.

    The risk is shared among the judges and strategies, so their conclusions hold together.
    Two models may change sides. `tracks` then follow the one that wrote output 2 of the first pair
    that was scored, and the conclusions are on the candidate of the report's row.
    """

    def __init__(self, options: StopOptions, suites: Suites = no_suites) -> None:
        from .report.sides import Sides

        self.options, self._suites, self._sides = options, suites, Sides()
        self.tracks: defaultdict[tuple[str, str], Track] = defaultdict(Track)
        self._checks = defaultdict[Track, _Check](lambda: _Check(suites))
        self._kind = ""
        self._pairing: Pairing = (None, None)
        self._figure: Followed | None = None
        self._next_look = 2  # By the second case, every judge and strategy has been seen.

    def __call__(self, result: Result) -> bool:
        track, judgment = self.tracks[result.judge, result.strategy], Judgment.of(result)
        self._sides.add(judgment.pairing, result)
        track.add(self._value(judgment) if judgment.ok else None)
        if self.options.stop_when_decided:
            self._checks[track].add(result)
        tracks = self.tracks.values()
        if track.cases < self._next_look or any(other.cases != track.cases for other in tracks):
            return False
        self._next_look = track.cases + 1 + track.cases // 50
        return all(map(self._settled, tracks))

    def check(self, case: Case) -> None:
        """Refuse, before its calls are paid for, a case that a run cannot stop on.

        One with outputs that its models have yet to write shows its kind only in its result.
        """
        if not (case.problem or case.suite or len(case.models) > len(case.outputs)):
            self._figures(Judgment.of(result_of(case, "", "", _NOT_YET)))

    def _figures(self, judgment: Judgment) -> "KindFigures":
        from .report.kinds import figures_of

        figures = figures_of(judgment.kind.reported_as)
        figures.check_can_stop(judgment)
        if self._figure is None and figures.outputs == 1 and self.options.stop_width is None:
            raise UsageError(
                "Only pairs have a winner to decide. To stop on another figure, use --stop-width."
            )
        return figures

    def _value(self, judgment: Judgment) -> float:
        """The case's part in the figure, from 0 to 1."""
        result, figures = judgment.result, self._figures(judgment)
        followed = figures.followed(judgment, self._suites(result.suite))
        if self._figure is None:
            self._kind, self._pairing, self._figure = figures.name, judgment.pairing, followed
            self._check_options(followed)
        same_sides = judgment.pairing == self._pairing
        other_sides = judgment.pairing[::-1] == self._pairing and not result.suite
        if figures.name != self._kind or not (same_sides or other_sides):
            raise UsageError(
                f"Stopping early follows one figure, but case {result.id!r} is of another kind or "
                "by other models than those before it. Run each candidate by itself."
            )
        low, high = followed.ends
        share = (followed.value - low) / (high - low)
        return share if same_sides else 1 - share

    def _check_options(self, figure: "Followed") -> None:
        (low, high), width = figure.ends, self.options.stop_width
        if width is not None and width >= high - low:
            raise UsageError(
                f"--stop-width {width:g} is no narrower than the figure's range, {low:g} to "
                f"{high:g}. Try {(high - low) / 10:g}."
            )

    @property
    def _risk(self) -> float:
        """That of one bound of one interval."""
        return self.options.stop_risk / (2 * len(self.tracks))

    @property
    def _is_flipped(self) -> bool:
        """Whether the model that `tracks` follow is the baseline of the report's row."""
        return self._sides.must_flip(self._pairing, suite=None)

    def winner(self, track: Track) -> int | None:
        """The output that is shown to win more often, if either is. The candidate's is 2."""
        winner = track.winner(self._risk) if self._figure and self._figure.has_winner else None
        return 3 - winner if winner and self._is_flipped else winner

    def interval(self, track: Track) -> tuple[float, float]:
        """For the figure that the run follows, on its own scale."""
        low, high = self._figure.ends if self._figure else (0, 1)
        start, end = track.interval(self._risk)
        if self._is_flipped:
            start, end = 1 - end, 1 - start
        return low + start * (high - low), low + end * (high - low)

    def _settled(self, track: Track) -> bool:
        if self.options.stop_when_decided and self.winner(track) and self._checks[track].is_final():
            return True
        if self.options.stop_width is None:
            return False
        low, high = self.interval(track)
        return high - low <= self.options.stop_width

    def summary(self) -> list[str]:
        return [
            f"{judge}, {strategy}: {self._conclusion(track)}"
            for (judge, strategy), track in self.tracks.items()
        ]

    def _conclusion(self, track: Track) -> str:
        if track.failed == track.cases or not (followed := self._figure):
            return f"nothing is known, as all {track.cases:,} cases went unjudged."
        title, sides = followed.title, ["output 1", "output 2"]
        candidate, baseline = self._pairing[::-1] if self._is_flipped else self._pairing
        if candidate and baseline and candidate != baseline:
            title, sides = f"the win rate of {candidate} against {baseline}", [baseline, candidate]
        winner = self.winner(track)
        if winner and self.options.stop_when_decided and (why := self._checks[track].objection()):
            return f"no winner after {track.cases:,} cases. {why}"
        if winner:
            state = f"{sides[winner - 1]} wins"
        elif self._settled(track):
            state = "narrow enough, with no winner," if followed.has_winner else "narrow enough"
        else:
            state = "not settled"
        low, high = self.interval(track)
        ends = f"{low:.1%} to {high:.1%}" if followed.is_share else f"{low:.3f} to {high:.3f}"
        figure = f"{title[0].upper()}{title[1:]} is {ends}"
        level = f"{100 * (1 - self.options.stop_risk):g}%"
        failed = f", whatever the {track.failed:,} unjudged would have said" if track.failed else ""
        text = f"{state} after {track.cases:,} cases. {figure} ({level}, anytime-valid){failed}."
        if (width := self.options.stop_width) is not None and not self._settled(track):
            text += f" --stop-width {width:g} was not reached: the width is {high - low:.3g}."
        return text
