"""Early stopping: follows the headline figure of a run, and says when it is settled."""

from collections import defaultdict
from typing import TYPE_CHECKING

from ..config.run import StopOptions
from ..records import Case, Problem, Result, UsageError, result_of
from .judgment import Judgment
from .report.suite import Suites, no_suites
from .stats.sequences import Track

if TYPE_CHECKING:
    from .report.kinds.base import Followed, KindFigures
    from .report.sides import Pairing

_NOT_YET = Problem("unjudged", "The case has not been judged yet.")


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
        self._kind = ""
        self._pairing: Pairing = (None, None)
        self._figure: Followed | None = None
        self._next_look = 2  # By the second case, every judge and strategy has been seen.

    def __call__(self, result: Result) -> bool:
        track, judgment = self.tracks[result.judge, result.strategy], Judgment.of(result)
        self._sides.add(judgment.pairing, result)
        track.add(self._value(judgment) if judgment.ok else None)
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
        if self.options.stop_when_decided and self.winner(track):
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
        if winner := self.winner(track):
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
