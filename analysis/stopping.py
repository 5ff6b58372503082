"""Early stopping: follows the headline figure of a run, and says when it is settled."""

import weakref
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from ..common.spool import Spool
from ..config.analysis import ReportOptions
from ..config.run import StopOptions
from ..records import Case, Problem, Result, Scorer, StopRule, UsageError
from .judgment import Judgment
from .report.suite import Suites, no_suites
from .stats.rows import ReportRow
from .stats.sequences import Track

if TYPE_CHECKING:
    from .report.kinds.base import Followed, KindFigures
    from .report.sides import Pairing
    from .stats.fixed_width import Sample

CLOSE = 0.05
"""A run gives up on a lead that is shown to be within this of even at equal length."""

ENOUGH_FOR_LENGTH, LENGTHS_DIFFER = 100, 0.1
"""If one model writes a tenth more, fewer cases may show it to win before they show why."""

FEWEST_AHEAD, LOOK_EVERY = 2, 50
"""Near its width, a run has so many cases under way, or those up to its next look: one in 50."""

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

    A winner can stop a run at any moment, so it comes from a confidence sequence. A width is a
    promise about the last interval alone, which takes a third of the cases. The judges and
    strategies share the risk of a wrong winner, and each has a fixed-width interval of its own.

    Two models may change sides. `tracks` then follow the one that wrote output 2 of the first pair
    that was scored, and the conclusions are on the candidate of the report's row.
    """

    def __init__(self, options: StopOptions, suites: Suites = no_suites) -> None:
        from .narrowing import Narrowing
        from .report.sides import Sides

        self.options, self._suites, self._sides = options, suites, Sides()
        self.tracks: defaultdict[tuple[str, str], Track] = defaultdict(Track)
        self._checks = defaultdict[Track, _Check](lambda: _Check(suites))
        self._rule: StopRule | None = None
        self._narrowing: dict[Track, Narrowing] = {}
        if options.stop_width is not None:
            rule = StopRule(options.stop_width, options.stop_risk, options.stop_when_decided)
            self._rule, self._narrowing = rule, defaultdict(lambda: Narrowing(rule))
        self._kind = ""
        self._pairing: Pairing = (None, None)
        self._figure: Followed | None = None
        self._next_look = 2  # By the second case, every judge and strategy has been seen.

    def __call__(self, result: Result) -> bool:
        track, judgment = self.tracks[result.judge, result.strategy], Judgment.of(result)
        self._sides.add(judgment.pairing, result)
        track.add(share := self._value(judgment) if judgment.ok else None)
        result.stop_rule = self._rule
        if self._rule:
            self._narrowing[track].add(share, judgment)
        if self._figure is None or self._figure.has_winner:
            self._checks[track].add(result)
        tracks = self.tracks.values()
        if track.cases < self._next_look or any(other.cases != track.cases for other in tracks):
            return False
        self._next_look = track.cases + 1 + track.cases // LOOK_EVERY
        settled = [self._settled(one) for one in tracks]  # Each look also renews a forecast.
        return all(settled)

    def ahead(self) -> int:
        """How many results may be under way: few enough that a stop wastes little."""
        taken = sum(track.cases for track in self.tracks.values())
        unforeseen = max(8, taken // 4)
        if not (needed := max((one.needed for one in self._narrowing.values()), default=0)):
            return unforeseen
        judges = len(self.tracks)
        foreseen = max(needed * judges - taken, FEWEST_AHEAD * judges, taken // LOOK_EVERY)
        return min(foreseen, unforeseen) if self._stops_on_winner else foreseen

    def check(self, case: Case, scorers: Iterable[Scorer]) -> None:
        """Refuse, before its calls are paid for, a case that a run cannot stop on.

        One with outputs that its models have yet to write shows its kind only in its result.
        """
        if not (case.problem or case.suite or len(case.models) > len(case.outputs)):
            for scorer in scorers:
                self._figures(Judgment.of(scorer.failed(case, _NOT_YET)))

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
    def _shared_risk(self) -> float:
        return self.options.stop_risk / len(self.tracks)

    @property
    def _ends(self) -> tuple[float, float]:
        return self._figure.ends if self._figure else (0, 1)

    @property
    def _stops_on_winner(self) -> bool:
        return self.options.stop_when_decided and (not self._figure or self._figure.has_winner)

    @property
    def _is_flipped(self) -> bool:
        """Whether the model that `tracks` follow is the baseline of the report's row."""
        return self._sides.must_flip(self._pairing, suite=None)

    def _sample(self, track: Track) -> "Sample":
        return self._narrowing[track].sample(self._ends)

    def _is_narrow(self, track: Track) -> bool:
        rule = self._rule
        return rule is not None and self._sample(track).width(rule.risk) <= rule.width

    def _is_anytime(self, track: Track) -> bool:
        """Whether the run may have ended on a winner, so that only a confidence sequence holds."""
        return self._stops_on_winner and not self._is_narrow(track)

    def winner(self, track: Track) -> int | None:
        """The output that is shown to win more often, if either is. The candidate's is 2."""
        if not (self._figure and self._figure.has_winner):
            return None
        if self._stops_on_winner:
            winner = track.winner(self._shared_risk / 2)
        else:
            low, high = self._sample(track).interval(self._shared_risk)
            winner = 2 if low > 0.5 else 1 if high < 0.5 else None
        return 3 - winner if winner and self._is_flipped else winner

    def _on_scale(self, shares: tuple[float, float]) -> tuple[float, float]:
        (low, high), (start, end) = self._ends, shares
        if self._is_flipped:
            start, end = 1 - end, 1 - start
        return low + start * (high - low), low + end * (high - low)

    def interval(self, track: Track) -> tuple[float, float]:
        """For the figure that the run follows, on its own scale."""
        if self._is_anytime(track):
            return self._on_scale(track.interval(self._shared_risk / 2))
        return self._on_scale(self._sample(track).interval(self.options.stop_risk))

    def _settled(self, track: Track) -> bool:
        if self._rule and self._narrowing[track].look(self._ends):
            return True
        if self._stops_on_winner:
            return bool(self.winner(track)) and self._checks[track].is_final()
        return self._narrowing[track].is_out_of_reach

    def summary(self) -> list[str]:
        return [
            f"{judge}, {strategy}: {self._conclusion(track)}"
            for (judge, strategy), track in self.tracks.items()
        ]

    def _shown(self, interval: tuple[float, float]) -> str:
        is_share = self._figure and self._figure.is_share
        return ("{:.1%} to {:.1%}" if is_share else "{:.3f} to {:.3f}").format(*interval)

    def _conclusion(self, track: Track) -> str:
        if track.failed == track.cases or not (followed := self._figure):
            return f"nothing is known, as all {track.cases:,} cases went unjudged."
        title, sides = followed.title, ["output 1", "output 2"]
        candidate, baseline = self._pairing[::-1] if self._is_flipped else self._pairing
        if candidate and baseline and candidate != baseline:
            title, sides = f"the win rate of {candidate} against {baseline}", [baseline, candidate]
        winner, (low, high) = self.winner(track), self.interval(track)
        objection = self._checks[track].objection() if winner else ""
        if objection and not self._rule:
            return f"no winner after {track.cases:,} cases. {objection}"
        if winner:
            state = "no winner" if objection else f"{sides[winner - 1]} wins"
        elif not self._is_narrow(track):
            state = "not settled"
        elif followed.has_winner and low <= 0.5 <= high:
            state = "narrow enough, with no winner,"
        else:
            state = "narrow enough"
        sentences = [f"{state} after {track.cases:,} cases.", *self._figure_in_words(track, title)]
        return " ".join(filter(None, [*sentences, *self._shortfall(track), objection]))

    def _figure_in_words(self, track: Track, title: str) -> Iterator[str]:
        risk, is_anytime = self.options.stop_risk, self._is_anytime(track)
        figure = f"{title[0].upper()}{title[1:]} is {self._shown(self.interval(track))}"
        level = f"{100 * (1 - risk):g}%{', anytime-valid' if is_anytime else ''}"
        failed = f", whatever the {track.failed:,} unjudged would have said" if track.failed else ""
        yield f"{figure} ({level}){failed}."
        if risk != StopOptions().stop_risk and not is_anytime:
            usual = self._on_scale(self._sample(track).interval())
            yield f"A report gives the 95% interval, {self._shown(usual)}."

    def _shortfall(self, track: Track) -> Iterator[str]:
        """How far the width was missed, and what to do if more cases would not help."""
        if not (rule := self._rule) or self._is_narrow(track):
            return
        low, high = self.interval(track)
        yield f"--stop-width {rule.width:g} was not reached: the width is {high - low:.3g}."
        if not self._narrowing[track].is_out_of_reach:
            return
        sample = self._sample(track)
        by_failures, by_clusters = sample.lasting_widths(rule.risk)
        if by_failures > by_clusters:
            cause = f"the unjudged alone make it {by_failures:.3g}. Find out why they failed"
            part, narrower = "the judged cases", sample.scored()
        else:
            cause = "they share too few instructions. Add other instructions"
            part, narrower = "these instructions", sample.independent()
        own = self._shown(self._on_scale(narrower.interval(rule.risk)))
        yield f"More cases would hardly help, as {cause}, or ask for a wider interval."
        yield f"For {part} alone, the figure is {own}."
