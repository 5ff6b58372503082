"""Leaderboards: the models that a judge compared, best first, and which can be told apart."""

import functools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from msgspec import Struct
from scipy.sparse.csgraph import connected_components

from ..judgment import Judgment
from ..stats.intervals import FEW, Array
from ..stats.ratings import ELO, Games, fit, shown_better, strength_margins, tally
from ..stats.rows import ReportRow
from .columns import Key
from .contests import Contest, contestants
from .groups import WHOLE, Groups
from .kinds import figures_of
from .style import FEATURES
from .suite import Suites
from .wording import listed

MAX_MODELS = 1000
DOUBLE = 1 / 3
"""The contrast between an output and one with twice as much of a feature."""


class Leaderboard(Struct):
    """`judged` names the judge, strategy and group, as a row does. `models` are best first.

    `effects` has the rating points that twice as much is worth, of each feature under `control`.
    `overlap` is the share of the rated outputs that had a rival on their prompt.
    """

    judged: ReportRow
    models: list[ReportRow]
    warnings: list[str]
    control: Sequence[str] = ()
    effects: dict[str, float] = {}
    overlap: float = 1

    def rows(self) -> list[ReportRow]:
        """What `report --leaderboard --json` prints."""
        return [model | self.judged for model in self.models]


class Contests:
    """The comparisons in a stream of results, by judge, for the whole run and for each group."""

    def __init__(self, groups: Groups, control: Sequence[str], suites: Suites) -> None:
        self._groups, self._control, self._suites = groups, control, suites
        self._contests: dict[tuple[Any, ...], Contest] = {}

    def watch(self, judgments: Iterable[Judgment]) -> Iterator[Judgment]:
        for judgment in judgments:
            self.add(judgment)
            yield judgment

    def add(self, judgment: Judgment) -> None:
        if not (models := contestants(judgment)):
            return
        result, kind = judgment.result, figures_of(judgment.kind.reported_as)
        suite = self._suites(result.suite)
        judged = result.judge, result.strategy, None, None, result.suite, result.setup or None
        for group in {(), self._groups.of(judgment)}:
            key = (judged, kind.outputs, group)
            if (contest := self._contests.get(key)) is None:
                contest = self._contests[key] = Contest(self._control)
            contest.add(judgment, models, suite.weighted)
            if judgment.ok:
                contest.kinds.add(kind.name)

    def leaderboards(self, fewest: int) -> list[Leaderboard]:
        """One for each contest among `fewest` or more models. Those of the whole run are first."""
        keyed = {}
        for (judged, _, group), contest in self._contests.items():
            if contest.kinds:
                spelling = self._groups.spelling(group)
                keyed[Key._make((*judged, min(contest.kinds), None, (), spelling))] = contest
        boards = []
        for key in sorted(keyed, key=lambda key: (key.group != WHOLE, key.order())):
            if len(keyed[key].names) >= fewest:
                boards.append(_leaderboard(keyed[key], key.row()))
        return [board for board in boards if board.models or board.warnings]

    def close(self) -> None:
        for contest in self._contests.values():
            contest.close()


def _among(contest: Contest, members: Array) -> Iterator[Games]:
    """The games of one island, with its models numbered from zero."""
    numbers = np.full(len(contest.names), -1)
    numbers[members] = np.arange(len(members))
    for games in contest.games():
        if (kept := numbers[games.first] >= 0).any():
            first, second, *rest = (None if part is None else part[kept] for part in games)
            yield Games(numbers[first], numbers[second], *rest)  # type: ignore[arg-type]


def _unbounded(won: Array) -> Array:
    """The models whose distance from the rest has no finite estimate.

    They won every game against the largest set of models that all beat each other in a circle, or
    lost every one.
    """
    sets = connected_components(won, connection="strong")[1]
    sizes = np.bincount(sets)
    if (sizes == sizes.max()).sum() > 1:
        return np.ones(len(won), bool)
    return np.asarray(sets != sizes.argmax())


def _island(
    contest: Contest, members: Array, won: Array, others: int
) -> tuple[list[ReportRow], Array]:
    """Rate models that are linked by games. The `others` could stand above or below any of them."""
    found = fit(functools.partial(_among, contest, members), len(members))
    every = list(contest.names)
    names = [every[member] for member in members]
    ratings = (1000 + ELO * found.strengths).round(6)  # So that equal models share a rank.
    margins = ELO * strength_margins(found, contest.sequential)
    better = shown_better(found, contest.sequential)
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
        rows.append(row | {"unbounded": True} if unbounded[place] else row)
    return rows, found.effects


def _leaderboard(contest: Contest, judged: ReportRow) -> Leaderboard:
    names = list(contest.names)
    if len(names) > MAX_MODELS:
        why = f"A leaderboard takes at most {MAX_MODELS:,} models, and there are {len(names):,}."
        return Leaderboard(judged, [], [why])
    won = tally(contest.games, len(names))
    codes = connected_components(won, directed=False)[1]
    islands = [np.flatnonzero(codes == code) for code in np.flatnonzero(np.bincount(codes) > 1)]
    islands.sort(key=lambda members: (-len(members), min(names[member] for member in members)))
    judged = judged | ({"sequential": True} if contest.sequential else {})
    board = Leaderboard(judged, [], [], contest.control)
    for number, members in enumerate(islands, 1):
        others = len(names) - len(members)
        rows, effects = _island(contest, members, won[np.ix_(members, members)], others)
        board.models += [row | {"island": number} for row in rows] if islands[1:] else rows
        if number == 1:
            features = (feature for name in contest.control for feature in FEATURES[name])
            board.effects = dict(zip(features, (ELO * DOUBLE * effects).tolist(), strict=True))
    if len(ratings := contest.ratings()):
        prompts = np.bincount(ratings["model"], minlength=len(names))
        means = np.bincount(ratings["model"], ratings["score"], len(names)) / prompts.clip(1)
        board.overlap = sum(row["prompts"] for row in board.models) / len(ratings)
        for row in board.models:
            row["mean_score"] = float(means[contest.names[row["model"]]])
    if board.models:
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
            f"{contest.failed:,} of {contest.results:,} results were not scored, and the "
            "leaderboard leaves them out."
        )
    if (fewest := min(row["prompts"] for row in models)) < FEW:
        yield f"With so few prompts for a model ({fewest}), the leaderboard is rough."
