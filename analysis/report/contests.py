"""Streams results into the games that models played, which wait on disk for the fit."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from ...common.scores import compare_scores
from ...common.spool import Spool
from ...records import WINS
from ..judgment import Judgment
from ..stats.intervals import Array
from ..stats.ratings import Games
from .kinds.base import Names
from .style import FEATURES, contrast, styles

CHUNK = 50_000
"""How many games are in memory at once."""

BLOCK = 250


class Contest:
    """The comparisons that one judge made among models.

    A pair is a game. So is every two of a case's many outputs, and every two models' ratings on one
    prompt: the higher score wins. `names` numbers the models.
    """

    def __init__(self, control: Sequence[str]) -> None:
        self.names = Names()
        self.kinds: set[str] = set()
        self.control = control
        style = ("d", (sum(len(FEATURES[name]) for name in control),))
        self._game = np.dtype(
            [("prompt", "q"), ("first", "i"), ("second", "i"), ("wins", "d"),
             ("first_style", *style), ("second_style", *style)]
        )  # fmt: skip
        self._rating = np.dtype(
            [("prompt", "q"), ("model", "i"), ("score", "d"), ("style", *style)]
        )
        self._games, self._ratings = _Records(self._game), _Records(self._rating)
        self.results = self.failed = 0
        self.sequential = False

    def add(self, judgment: Judgment, models: Sequence[str], weighted: bool) -> None:
        """With `weighted`, a pair counts by the judge's probability and not by its verdict."""
        result, numbers = judgment.result, [self.names[model] for model in models]
        self.results += 1
        self.sequential |= result.sequential
        if not judgment.ok:
            self.failed += 1
            return
        prompt = hash(result.cluster or result.id)
        looks = styles(judgment, self.control) if self.control else [()] * len(models)
        if len(models) == 1:
            if judgment.score is not None:
                self._ratings.add((prompt, numbers[0], judgment.score, looks[0]))
        elif len(models) == 2:
            if judgment.value is not None and numbers[0] != numbers[1]:
                wins = judgment.preference if weighted else WINS[judgment.value]
                self._games.add((prompt, *numbers, wins, *looks))
        else:
            outputs = zip(numbers, judgment.output_scores, looks, strict=False)
            for (one, ours, look), (other, theirs, its) in itertools.combinations(outputs, 2):
                if one != other and ours is not None and theirs is not None:
                    wins = (compare_scores(theirs, ours) + 1) / 2
                    self._games.add((prompt, one, other, wins, look, its))

    def ratings(self) -> Array:
        """Each model's mean rating on each prompt, in the order of the prompts."""
        given = np.concatenate([np.empty(0, self._rating), *self._ratings.chunks()])
        given = given[np.lexsort((given["model"], given["prompt"]))]
        new = (given["prompt"][1:] != given["prompt"][:-1]) | (np.diff(given["model"]) != 0)
        starts = np.flatnonzero(np.concatenate([[True], new])[: len(given)])
        means, samples = given[starts], np.diff(starts, append=len(given))
        if len(means) < len(given):
            means["score"] = np.add.reduceat(given["score"], starts) / samples
            means["style"] = np.add.reduceat(given["style"], starts) / samples[:, None]
        return means

    def games(self) -> Iterator[Games]:
        for games in self._games.chunks():
            looks = games["first_style"], games["second_style"]
            features = contrast(*looks) if self.control else None
            yield Games(
                games["first"], games["second"], games["wins"], games["prompt"], None, features
            )
        ratings = self.ratings()
        for start in range(0, len(ratings), CHUNK):
            # The ratings of one prompt stand together, so each meets those that follow it.
            for distance in itertools.count(1):
                second = ratings[start + distance : start + distance + CHUNK]
                first = ratings[start : start + len(second)]
                if not (same := first["prompt"] == second["prompt"]).any():
                    break
                first, second = first[same], second[same]
                wins = (compare_scores(second["score"], first["score"]) + 1) / 2
                features = contrast(first["style"], second["style"]) if self.control else None
                yield Games(first["model"], second["model"], wins, first["prompt"], None, features)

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
