"""Streams results into the games that models played, which wait on disk for the fit."""

import itertools
from collections.abc import Iterator, Sequence
from math import isnan, nan

import numpy as np

from ...common.scores import compare_scores
from ...common.spool import Spool
from ...records import WINS
from ..conclusion import Sample
from ..judgment import Judgment
from ..served import Served
from ..stats.intervals import Array
from .kinds.base import Names, truth_of
from .random_labels import NEARLY_ALL
from .standings import game_type
from .style import FEATURES, contrast, styles

CHUNK = 50_000
"""How many games are in memory at once."""

BLOCK = 250
_UNLABELLED = nan, nan


class Contest:
    """The comparisons that one judge made among models.

    A pair is a game. So is every two of a case's many outputs, and every two models' ratings on one
    prompt: the higher score wins. `names` numbers the models.
    """

    def __init__(self, control: Sequence[str] = (), random_labels: bool = False) -> None:
        self.names, self.served = Names(), Served()
        self.kinds: set[str] = set()
        self.control, self._random_labels = control, random_labels
        features = sum(len(FEATURES[name]) for name in control)
        self._game, self._no_style = game_type(features), (0,) * features
        self._rating = np.dtype(
            [("prompt", "q"), ("model", "i"), ("score", "d"), ("truth", "d"), ("drawn", "d"),
             ("unscored", "f"), ("length", "f"), ("style", "d", (features,))]
        )  # fmt: skip
        self._games, self._ratings = _Records(self._game), _Records(self._rating)
        self.results = self.failed = self._labelled = self._drawn = self._calls = 0
        self._cost = 0.0
        self.sequential = False

    def add(self, judgment: Judgment, models: Sequence[str], weighted: bool) -> None:
        """With `weighted`, a pair counts by the judge's probability and not by its verdict."""
        result, numbers = judgment.result, [self.names[model] for model in models]
        self._count(judgment)
        prompt, labels = hash(result.cluster or result.id), self._labels(judgment)
        lengths = result.lengths if len(result.lengths) == len(models) else (0,) * len(models)
        if len(models) > 2:
            return self._add_many(judgment, prompt, numbers, lengths, labels)
        looks = self._looks(judgment, len(models))
        if len(models) == 1:
            if judgment.score is not None or not judgment.ok:
                score = nan if judgment.score is None else judgment.score
                labels = labels if judgment.kind.ordered else _UNLABELLED
                self._ratings.add(
                    (prompt, numbers[0], score, *labels, not judgment.ok, lengths[0], looks[0])
                )
        elif numbers[0] != numbers[1]:
            wins = WINS.get(judgment.value, nan)
            if weighted and judgment.ok:
                wins = judgment.preference or 0.0
            style = contrast(*np.array(looks)) if self.control else ()
            self._games.add(
                (prompt, *numbers, wins, *labels, isnan(wins), judgment.lean, *lengths, style)
            )

    def _count(self, judgment: Judgment) -> None:
        result, usage = judgment.result, judgment.result.usage
        self.results += 1
        self.failed += not judgment.ok
        self.sequential |= result.sequential
        self._calls += usage.calls + usage.cache_hits
        self._cost += nan if usage.full_cost is None else usage.full_cost
        self.served.add(result)

    def _looks(self, judgment: Judgment, outputs: int) -> list[tuple[int, ...]]:
        """The counts for --control. An unscored case needs none, and may have no texts."""
        if self.control and judgment.ok:
            return styles(judgment, self.control)
        return [self._no_style] * outputs

    def _labels(self, judgment: Judgment) -> tuple[float, float]:
        if judgment.known is None and not judgment.labels:
            return _UNLABELLED
        truth, drawn = truth_of(judgment)
        self._labelled += not isnan(truth)
        self._drawn += not isnan(drawn)
        return truth, drawn

    def _add_many(
        self,
        judgment: Judgment,
        prompt: int,
        numbers: Sequence[int],
        lengths: Sequence[int],
        labels: Sequence[float],
    ) -> None:
        """A label names the best output, and so says only that it beat each of the others."""
        scores = judgment.output_scores if judgment.ok else (None,) * len(numbers)
        looks = np.array(self._looks(judgment, len(numbers)))
        for one, other in itertools.combinations(range(len(numbers)), 2):
            if numbers[one] == numbers[other]:
                continue
            ours, theirs, wins = scores[one], scores[other], nan
            if ours is not None and theirs is not None:
                wins = (compare_scores(theirs, ours) + 1) / 2
            by_labels = ({one + 1.0: 0, other + 1.0: 1}.get(best, nan) for best in labels)
            self._games.add((
                prompt, numbers[one], numbers[other], wins, *by_labels, isnan(wins), 0,
                lengths[one], lengths[other], contrast(looks[one], looks[other]),
            ))  # fmt: skip

    @property
    def all_labelled(self) -> bool:
        return self._labelled >= NEARLY_ALL * self.results

    @property
    def labels(self) -> str | None:
        """The field of the games that holds random labels, as `random_labels.py` has it, if any."""
        if self._labelled and (self._random_labels or self.all_labelled):
            return "truth"
        return "drawn" if self._drawn else None

    def price(self, prompts: int) -> Sample:
        """The sample of so many prompts, with what it takes to judge one more for all models."""
        cost = None if isnan(self._cost) else self._cost / prompts
        return Sample(prompts, cost=cost, calls=self._calls / prompts)

    def ratings(self) -> Array:
        """Each model's mean rating on each prompt, in the order of the prompts."""
        given = np.concatenate([np.empty(0, self._rating), *self._ratings.chunks()])
        given = given[np.lexsort((given["model"], given["prompt"]))]
        new = (given["prompt"][1:] != given["prompt"][:-1]) | (np.diff(given["model"]) != 0)
        starts = np.flatnonzero(np.concatenate([[True], new])[: len(given)])
        means = given[starts]
        if len(means) < len(given):
            for name in ("score", "truth", "drawn", "unscored", "length", "style"):
                known = np.add.reduceat(~np.isnan(given[name]), starts, dtype=float)
                total = np.add.reduceat(np.nan_to_num(given[name]), starts)
                means[name] = total / np.where(known > 0, known, nan)
        return means

    def games(self) -> Iterator[Array]:
        """Records of `game_type`, some thousands at a time."""
        yield from self._games.chunks()
        ratings = self.ratings()
        for start in range(0, len(ratings), CHUNK):
            # The ratings of one prompt stand together, so each meets those that follow it.
            for distance in itertools.count(1):
                second = ratings[start + distance : start + distance + CHUNK]
                first = ratings[start : start + len(second)]
                if not (same := first["prompt"] == second["prompt"]).any():
                    break
                yield self._between(first[same], second[same])

    def _between(self, first: Array, second: Array) -> Array:
        games = np.zeros(len(first), self._game)
        games["prompt"] = first["prompt"]
        games["first"], games["second"] = first["model"], second["model"]
        for ours, theirs in (("wins", "score"), ("truth", "truth"), ("drawn", "drawn")):
            wins = (compare_scores(second[theirs], first[theirs]) + 1) / 2
            games[ours] = np.where(np.isnan(first[theirs] + second[theirs]), nan, wins)
        games["unscored"] = 1 - (1 - first["unscored"]) * (1 - second["unscored"])
        games["length_1"], games["length_2"] = first["length"], second["length"]
        games["style"] = contrast(first["style"], second["style"])
        return games

    def close(self) -> None:
        self._games.spool.close()
        self._ratings.spool.close()


def contestants(judgment: Judgment) -> Sequence[str]:
    """Who wrote each output, or nothing if that is not known for all.

    Single outputs with no author are told apart by the file that they came from. Among three or
    more, a model that failed to write its output is named too, so that the case counts as failed.
    """
    models, outputs = judgment.models, judgment.kind.shows
    if not models and (source := judgment.result.source):
        models = (source,)
    return models if len(models) == outputs or len(models) > outputs > 2 else ()


class _Records:
    """Records of one type, which go to a spool a few hundred at a time."""

    def __init__(self, dtype: np.dtype[np.void]) -> None:
        self._dtype = dtype
        self._waiting: list[tuple[object, ...]] = []
        self.spool = Spool[bytes]("the comparisons", bytes, bytes)

    def add(self, record: tuple[object, ...]) -> None:
        self._waiting.append(record)
        if len(self._waiting) >= BLOCK:
            self._write()

    def _write(self) -> None:
        if self._waiting:
            self.spool.append(np.array(self._waiting, self._dtype).tobytes())
            self._waiting.clear()

    def chunks(self) -> Iterator[Array]:
        self._write()
        blocks = iter(self.spool)
        while content := b"".join(itertools.islice(blocks, max(CHUNK // BLOCK, 1))):
            yield np.frombuffer(content, self._dtype)
