"""`judgeline rank`: a job whose next pairs depend on its results so far."""

import asyncio
import math
import weakref
from collections.abc import AsyncIterator, Sequence

import numpy as np
from msgspec.structs import asdict
from scipy.sparse.csgraph import connected_components

from ...analysis.judgment import Judgment
from ...analysis.report.claims import on_the_lead
from ...analysis.report.contests import Contest
from ...analysis.report.leaderboard import leaderboard
from ...analysis.report.wording import listed
from ...analysis.texts import digest
from ...config.adaptive import RankOptions
from ...config.engine import EngineOptions
from ...config.inputs import InputOptions
from ...config.judging import JudgeOptions
from ...config.settings import Settings
from ...engine.cache.store import cache_folder
from ...records import WINS, Case, Notice, Result, UsageError
from .. import plan
from ..plan import Plan
from .history import History
from .matchmaker import Match, Matchmaker
from .pool import Pool

MOST_MODELS = 500
NOT_TAKEN = ("shard", "balanced", "group", "stop_when_decided", "stop_width")


class Ranking:
    """Run its `plan` once, and then read its `summary`. `settings` have `all_pairs` set."""

    def __init__(self, settings: Settings, files: Sequence[str], notice: Notice) -> None:
        self.options, judging = settings.of(RankOptions), settings.of(JudgeOptions)
        _check(settings, files)
        if len(scorers := plan.of_files(settings, files).scorers) > 1:
            raise UsageError("rank takes one judge and one strategy. For several, use a jury.")
        # The plan follows the files' names, so that listing them in another order costs no call.
        join = plan.reader_of(settings, notice).join(sorted(files))
        self._places = [files.index(path) for path in join.paths]
        self._pool = pool = Pool(join, judging.seed, settings.of(InputOptions).limit)
        _check_linked(pool)
        for name, count in pool.lacking().items():
            notice(f"{name} has no output for {count:,} prompt(s), and is not judged on those.")
        judge = scorers[0].judge, scorers[0].strategy, scorers[0].setup
        cache = cache_folder(settings.of(EngineOptions).cache)
        self._history = History(cache, (judge, self.options, judging.seed), pool.fingerprints)
        earlier = self._history.earlier()
        if placed := int(earlier.any(axis=1).sum()):
            notice(f"{placed} of these models were ranked before, and do not meet again.")
        self._matchmaker = Matchmaker(
            pool.shared, seed=judging.seed, earlier=earlier, **asdict(self.options)
        )
        self._under_way: dict[int | None, Match] = {}  # By the index of the case.
        self._recorded = asyncio.Event()
        self._seed_of_sides = judging.seed if judging.orders == "first" else None
        self._contest, self._ended = Contest(), False
        weakref.finalize(self, self._contest.close)
        self.plan = Plan(scorers, self._cases, files, observe=self._observe)

    async def _cases(self, notice: Notice) -> AsyncIterator[Case]:
        for case in self._pool.unread:
            yield case
        index = len(self._pool.unread)
        while (matches := self._matchmaker.next_round()) is not None:
            if not matches:
                self._recorded.clear()
                await self._recorded.wait()
            for match in matches:
                self._under_way[index] = match
                index += 1
                yield self._case(match)
        self._ended = True
        self._history.finished(self._matchmaker.taken)

    def _is_turned(self, match: Match) -> bool:
        """Whether the match's second model gives output 1.

        That is the file which the user named first. But a judge that sees only one order must not
        always see the same model first, so then the sides are drawn at random.
        """
        one, other, nth = match
        if self._seed_of_sides is None:
            return self._places[one] > self._places[other]
        names = self._pool.names
        return int(digest(self._seed_of_sides, names[one], names[other], nth), 16) % 2 == 1

    def _case(self, match: Match) -> Case:
        one, other, nth = match
        return self._pool.case(*((other, one, nth) if self._is_turned(match) else match))

    def _observe(self, result: Result) -> None:
        result.sequential = True
        if match := self._under_way.pop(result.index, None):
            judgment, lengths = Judgment.of(result), result.lengths or (0, 0)
            outcome = WINS.get(judgment.value)
            if self._is_turned(match):
                outcome, lengths = None if outcome is None else 1 - outcome, lengths[::-1]
            self._matchmaker.record(match, outcome, int(result.cluster[:15] or "0", 16), lengths)
            self._contest.add(judgment, judgment.models, weighted=False)
            self._recorded.set()

    def summary(self) -> list[str]:
        """What is known, also of a ranking that was cut short. A report on its results agrees."""
        board, judged = leaderboard(self._contest, {}, self.options.risk), self._contest.results
        if not board.models:
            return ["No comparison was scored, so there is no ranking."] if judged else []
        every = int(self._pool.shared.sum()) // 2
        lines = [
            f"{'Ended' if self._ended else 'Cut short'} after {judged:,} of {every:,} "
            f"possible comparisons ({judged / every:.1%}). At a risk of {self.options.risk:.3g}"
            f"{', by the labels' if board.by_labels else ''}:"
        ]
        placed = [row["model"] for row in board.models]
        for place, row in enumerate(board.models[: self.options.top], 1):
            apart = [one["model"] for one in board.models if one.get("island") != row.get("island")]
            tied = [*row["tied_with"], *apart]
            doubt = f", which cannot be told apart from {listed(tied, 6)}" if tied else ""
            lines.append(f"{place:>3}. {row['model']}{doubt}")
        if unscored := [name for name in self._pool.names if name not in placed]:
            lines.append(f"Not placed, for lack of a scored comparison: {', '.join(unscored)}.")
        if board.conclusion and board.conclusion.overturned_by:
            lines.append(on_the_lead(board).strip())
        return lines


def most_calls(settings: Settings, files: Sequence[str]) -> Plan:
    """All the pairs that a ranking could judge, for an estimate. Its limit counts prompts."""
    _check(settings, files)
    if limit := settings.of(InputOptions).limit:
        settings = settings.overridden({"limit": limit * math.comb(len(files), 2)})
    return plan.of_files(settings, sorted(files))


def _check_linked(pool: Pool) -> None:
    """Models that no chain of shared prompts links cannot be put in one order."""
    count, islands = connected_components(pool.shared, directed=False)
    if count > 1:
        apart = [
            pool.names[model] for model in np.flatnonzero(islands == np.bincount(islands).argmin())
        ]
        advice = next((row.problem.message for row in pool.unread if row.problem), "Try --join.")
        share = "share" if apart[1:] else "shares"
        raise UsageError(f"{', '.join(apart)} {share} no prompt with the others. {advice}")


def _check(settings: Settings, files: Sequence[str]) -> None:
    if not 2 <= len(files) <= MOST_MODELS:
        raise UsageError(f"rank takes 2 to {MOST_MODELS} files, each with one model's outputs.")
    for name in NOT_TAKEN:
        if settings.given.get(name):
            flag = name.replace("_", "-")
            raise UsageError(f"rank chooses its own pairs, so leave out --{flag}.")
    if settings.of(EngineOptions).batch:
        raise UsageError(
            "rank needs each result to choose the next pairs, and a batch may take a day. Leave "
            "out --batch, or use `judgeline run --all-pairs --batch`."
        )
