"""Leaderboards: the models that a judge compared, best first, and which can be told apart."""

import functools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from ...config.analysis import ReportOptions
from ..conclusion import Conclusion, Sample, conclude
from ..judgment import Judgment
from ..served import ServedCounts, changes
from ..stats.intervals import FEW, Array
from ..stats.ratings import ELO, RISK, strength_margins, tally
from ..stats.rows import ReportRow
from .columns import Key
from .contests import Contest, contestants
from .coverage import Coverage
from .groups import WHOLE, Groups
from .kinds import figures_of
from .reasons import Terms
from .standings import Columns, Standings, games_of, where
from .style import FEATURES
from .suite import Suites
from .wording import listed

MAX_MODELS = 1000
DOUBLE = 1 / 3
"""The contrast between an output and one with twice as much of a feature."""

RATING_TERMS = Terms("rating", "cases", 4 * ELO, difference=True)
"""Near an even match, a win rate from 0 to 1 stands for four logits."""


class Leaderboard(Struct):
    """`judged` names the judge, strategy and group, as a row does. `models` are best first.

    `effects` has the rating points that twice as much is worth, of each feature under `control`.
    `overlap` is the share of the rated outputs that had a rival on their prompt. `changed` names
    the models that answered as the judge, if there were several. The `conclusion` is on the first
    model's lead over its closest rival, and there is none if the models fall into islands.
    """

    judged: ReportRow
    models: list[ReportRow]
    warnings: list[str]
    control: Sequence[str] = ()
    effects: dict[str, float] = {}
    overlap: float = 1
    by_labels: bool = False
    changed: ServedCounts = {}
    conclusion: Conclusion | None = None
    prompts: int = 0
    """How many different prompts any two models were compared on."""

    def rows(self) -> list[ReportRow]:
        """What `report --leaderboard --json` prints."""
        return [model | self.judged for model in self.models]


class Contests:
    """The comparisons in a stream of results, by judge, for the whole run and for each group."""

    def __init__(self, groups: Groups, options: ReportOptions, suites: Suites) -> None:
        self._groups, self._options, self._suites = groups, options, suites
        self._contests: dict[tuple[Any, ...], Contest] = {}
        self._homes: dict[tuple[Any, ...], tuple[list[Contest], bool]] = {}

    def watch(self, judgments: Iterable[Judgment]) -> Iterator[Judgment]:
        for judgment in judgments:
            self.add(judgment)
            yield judgment

    def add(self, judgment: Judgment) -> None:
        if not (models := contestants(judgment)):
            return
        result = judgment.result
        place = (
            result.judge, result.strategy, result.suite, result.setup, judgment.kind.reported_as,
            judgment.ok, self._groups.of(judgment),
        )  # fmt: skip
        if (home := self._homes.get(place)) is None:
            home = self._homes[place] = self._home(judgment), self._suites(result.suite).weighted
        for contest in home[0]:
            contest.add(judgment, models, home[1])

    def _home(self, judgment: Judgment) -> list[Contest]:
        """The contests that results like this one go into: the whole run's, and their group's."""
        result, kind = judgment.result, figures_of(judgment.kind.reported_as)
        judged = result.judge, result.strategy, None, None, result.suite, result.setup or None
        options, contests = self._options, []
        for group in dict.fromkeys([(), self._groups.of(judgment)]):
            key = (judged, kind.outputs, group)
            if key not in self._contests:
                whole = self._contests.get((judged, kind.outputs, ()))
                self._contests[key] = Contest(options.control, options.random_labels, whole)
            contests.append(self._contests[key])
            if judgment.ok:
                contests[-1].kinds.add(kind.name)
        return contests

    def leaderboards(self, fewest: int, coverage: Coverage) -> list[Leaderboard]:
        """One for each contest among `fewest` or more models. Those of the whole run are first."""
        keyed = {}
        for (judged, _, group), contest in self._contests.items():
            if contest.kinds:
                spelling = self._groups.spelling(group)
                keyed[Key._make((*judged, min(contest.kinds), None, (), spelling))] = contest
        boards = []
        for key in sorted(keyed, key=lambda key: (key.group != WHOLE, key.order())):
            if len(keyed[key].names) < fewest:
                continue
            judge = key.judge, key.strategy, key.setup or ""
            if not coverage.is_biased(*judge):
                boards.append(leaderboard(keyed[key], key.row(), absent=coverage.absent(*judge)))
            elif key.group == WHOLE:
                why = (
                    f"There is no leaderboard by {key.judge}, since a proxy chose the cases that "
                    "it saw. `report --json` has an estimate for each model or pairing."
                )
                boards.append(Leaderboard(key.row(), [], [why]))
        return [board for board in boards if board.models or board.warnings]

    def close(self) -> None:
        for contest in self._contests.values():
            contest.close()


def _among(contest: Contest, members: Array) -> Iterator[Columns]:
    """The games of one island, with its models numbered from zero."""
    numbers = np.full(len(contest.names), -1)
    numbers[members] = np.arange(len(members))
    for games in contest.games():
        if len(members) < len(numbers):
            games |= {side: numbers[games[side]] for side in ("first", "second")}
            games = where(games, (games["first"] >= 0) & (games["second"] >= 0))
        yield games


def _components(won: Array, connection: str) -> Array:
    """The number of each model's set, in which wins lead both ways ("strong") or either way."""
    from scipy.sparse.csgraph import connected_components  # 12 MB that most reports do without.

    return np.asarray(connected_components(won, connection=connection)[1])


def _unbounded(won: Array) -> Array:
    """The models whose distance from the rest has no finite estimate.

    They won every game against the largest set of models that all beat each other in a circle, or
    lost every one.
    """
    sets = _components(won, "strong")
    sizes = np.bincount(sets)
    if (sizes == sizes.max()).sum() > 1:
        return np.ones(len(won), bool)
    return np.asarray(sets != sizes.argmax())


def _standings(contest: Contest, members: Array, risk: float, absent: float) -> Standings:
    records = functools.partial(_among, contest, members)
    standings = Standings(records, len(members), contest.sequential, risk)
    standings.add_checks(absent, length="length" not in contest.control)
    if contest.labels:
        standings.add_labels(contest.labels, contest.all_labelled, absent)
    standings.evidence = standings.evidence._replace(changed_judge=bool(changes(contest.served)))
    return standings


def _rows(
    standings: Standings, names: Sequence[str], sequential: bool, others: int
) -> list[ReportRow]:
    """Of models that are linked by games. The `others` could stand above or below any of them."""
    found, won, better = standings.ratings, standings.won, standings.better()
    ratings = (1000 + ELO * found.strengths).round(6)  # So that equal models share a rank.
    margins = ELO * strength_margins(found, sequential)
    played, unbounded = (won + won.T).sum(axis=1), _unbounded(won)
    order = sorted(range(len(names)), key=lambda place: (-ratings[place], names[place]))
    rows = []
    for place in order:
        rating, margin = float(ratings[place]), float(margins[place])
        apart = better[place] | better[:, place]
        above, below = int(better[:, place].sum()), int(better[place].sum())
        row = {
            "model": names[place],
            "rank": 1 + int((ratings > rating).sum()),
            "rank_ci": [1 + above, len(names) + others - below],
            "rating": rating,
            "rating_ci": [rating - margin, rating + margin] if math.isfinite(margin) else None,
            "win_rate": float(won[place].sum() / played[place]),
            "comparisons": round(played[place]),
            "prompts": int(found.prompts[place]),
            "tied_with": [names[other] for other in order if other != place and not apart[other]],
        }
        if standings.by_labels:
            row["judge_rating"] = float(1000 + ELO * standings.judged.strengths[place])
        rows.append(row | {"unbounded": True} if unbounded[place] else row)
    return rows


def _on_the_leader(
    sample: Sample, standings: Standings, names: Sequence[str], rows: Sequence[ReportRow]
) -> Conclusion:
    """On its lead over the best of those that it is not shown to beat, or else over the second."""
    top, rival = rows[0], (rows[0]["tied_with"] or [rows[1]["model"]])[0]
    evidence = standings.between(names.index(top["model"]), names.index(rival), ELO)
    return conclude(evidence, sample._replace(width=RATING_TERMS.width))


def _prompts(contest: Contest) -> int:
    """Those of all islands, which may share some."""
    each = [np.unique(games.clusters) for games in games_of(contest.games)]
    return len(np.unique(np.concatenate(each)))


def _add_mean_scores(board: Leaderboard, contest: Contest) -> None:
    ratings = contest.ratings
    if not len(ratings := ratings[~np.isnan(ratings["score"])]):
        return
    prompts = np.bincount(ratings["model"], minlength=len(contest.names))
    means = np.bincount(ratings["model"], ratings["score"], len(prompts)) / prompts.clip(1)
    for row in board.models:
        row["mean_score"] = float(means[contest.names[row["model"]]])
    rivals = np.unique(ratings["prompt"], return_counts=True)[1]
    board.overlap = float(rivals[rivals > 1].sum() / len(ratings))


def leaderboard(
    contest: Contest, judged: ReportRow, risk: float = RISK, absent: float = 0
) -> Leaderboard:
    """`absent` is the share of the planned cases that the run never reached."""
    every = list(contest.names)
    if len(every) > MAX_MODELS:
        why = f"A leaderboard takes at most {MAX_MODELS:,} models, and there are {len(every):,}."
        return Leaderboard(judged, [], [why])
    won = tally(functools.partial(games_of, contest.games), len(every))
    codes = _components(won, "weak")
    islands = [np.flatnonzero(codes == code) for code in np.flatnonzero(np.bincount(codes) > 1)]
    islands.sort(key=lambda members: (-len(members), min(every[member] for member in members)))
    judged = judged | ({"sequential": True} if contest.sequential else {})
    board = Leaderboard(judged, [], [], contest.control, changed=changes(contest.served))
    for number, members in enumerate(islands, 1):
        names = [every[member] for member in members]
        standings = _standings(contest, members, risk, absent)
        rows = _rows(standings, names, contest.sequential, len(every) - len(members))
        board.models += [row | {"island": number} for row in rows] if islands[1:] else rows
        if number == 1:
            features = (feature for name in contest.control for feature in FEATURES[name])
            effects = (ELO * DOUBLE * standings.judged.effects).tolist()
            board.effects = dict(zip(features, effects, strict=True))
            board.by_labels = standings.by_labels
            board.prompts = _prompts(contest) if islands[1:] else standings.judged.clusters
        if len(islands) == 1:
            board.conclusion = _on_the_leader(contest.sample(absent), standings, names, rows)
            rows[0]["conclusion"] = board.conclusion.fields()
    if board.models:
        _add_mean_scores(board, contest)
        board.warnings = list(_warnings(contest, board.models, len(islands)))
    return board


def _warnings(contest: Contest, models: list[ReportRow], islands: int) -> Iterator[str]:
    if islands > 1:
        yield (
            f"The models fall into {islands} islands that were never compared with each other. "
            "Ratings and ranks hold only within an island. Judge pairs that link them."
        )
    if absent := sorted(contest.names.keys() - {row["model"] for row in models}):
        yield f"There is no scored comparison, and so no rating, for {listed(absent)}."
    if unbounded := [row["model"] for row in models if "unbounded" in row]:
        yield (
            f"Every comparison between the rest and {listed(unbounded)} went the same way. That "
            "shows which is ahead, but not by how many points: the true gap may be far larger."
        )
    if contest.failed:
        yield (
            f"{contest.failed:,} of {contest.results:,} results were not scored. The ratings "
            "leave them out, and the possible ranks allow for them."
        )
    if (fewest := min(row["prompts"] for row in models)) < FEW:
        yield f"With so few prompts for a model ({fewest}), the leaderboard is rough."
