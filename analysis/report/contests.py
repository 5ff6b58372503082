"""Streams results into the games that models played, which wait on disk for the fit."""

import functools
import itertools
import struct
from collections.abc import Iterator, Sequence
from math import isnan, nan, prod

import numpy as np

from ...common.scores import compare_scores
from ...common.spool import Spool
from ...records import WINS
from ..conclusion import Sample
from ..judgment import Judgment
from ..served import Served
from ..stats.intervals import Array, Interval
from ..stats.shares import scores_of
from .kinds.base import Names, truth_of
from .random_labels import NEARLY_ALL
from .standings import Columns, columns_of, game_type
from .style import FEATURES, contrast, styles

CHUNK = 50_000
"""How many games are in memory at once."""

BLOCK = 250
_UNLABELLED = nan, nan


class Contest:
    """The comparisons that one judge made among models.

    A pair is a game. So is every two of a case's many outputs, and every two models' ratings on one
    prompt: the higher score wins. `names` numbers the models. The contest of a group is part of
    that of the `whole` run.
    """

    def __init__(
        self,
        control: Sequence[str] = (),
        random_labels: bool = False,
        whole: "Contest | None" = None,
    ) -> None:
        self._whole = whole
        self.names, self.served = Names(), Served()
        self.kinds: set[str] = set()
        self.control, self._random_labels = control, random_labels
        features = sum(len(FEATURES[name]) for name in control)
        self._no_style = (0,) * features
        rating = np.dtype(
            [("prompt", "q"), ("model", "i"), ("score", "d"), ("truth", "d"), ("drawn", "d"),
             ("unscored", "f"), ("length", "f"), ("style", "d", (features,))]
        )  # fmt: skip
        self._games, self._ratings = _Records(game_type(features)), _Records(rating)
        self.results = self.failed = self._labelled = self._drawn = self._calls = 0
        self._abstained, self._cost = 0, 0.0
        self.sequential = False
        self._categories: tuple[int, Interval | None] | None = None  # Their count and scale.
        self._category_scores: dict[float, float] = {}

    def add(self, judgment: Judgment, models: Sequence[str], weighted: bool) -> None:
        """With `weighted`, a pair counts by the judge's probability and not by its verdict."""
        result, usage, names, ok = judgment.result, judgment.result.usage, self.names, judgment.ok
        self.results += 1
        if not ok:
            self.failed += 1
            self._abstained += bool(result.error and result.error.kind == "abstained")
        self.sequential |= result.sequential
        self._calls += usage.calls + usage.cache_hits
        self._cost += nan if usage.full_cost is None else usage.full_cost
        self.served.add_pairs(judgment.served())
        prompt, lengths, labels = hash(result.cluster or result.id), result.lengths, _UNLABELLED
        if judgment.known is not None or judgment.labels:
            labels = self._labels(judgment)
        if len(lengths) != len(models):
            lengths = (0,) * len(models)
        if len(models) > 2:
            self._add_many(judgment, prompt, [names[model] for model in models], lengths, labels)
        elif len(models) == 2:
            first, second, wins = names[models[0]], names[models[1]], WINS.get(judgment.value, nan)
            if weighted and ok:
                wins = judgment.preference or 0.0
            style = contrast(*np.array(self._looks(judgment, 2))).tolist() if self.control else ()
            if first != second:
                self._games.add(
                    prompt, first, second, wins, *labels, not ok, judgment.lean, *lengths, *style
                )
        else:
            model, score = names[models[0]], judgment.score
            style = self._looks(judgment, 1)[0] if self.control else ()
            if score is not None or not ok:
                if judgment.kind.categories:
                    self._note_category(judgment)
                score = nan if score is None else score
                self._ratings.add(prompt, model, score, *labels, not ok, lengths[0], *style)

    def _note_category(self, judgment: Judgment) -> None:
        """Labels name categories, whose scores are learnt from the judge's answers."""
        if judgment.score is not None or not self._categories:
            self._categories = len(judgment.kind.categories), judgment.scale
        if judgment.score is not None:
            self._category_scores[judgment.kind.number(judgment.value)] = judgment.score

    def _looks(self, judgment: Judgment, outputs: int) -> list[tuple[int, ...]]:
        """The counts for --control. An unscored case needs none, and may have no texts."""
        if self.control and judgment.ok:
            return styles(judgment, self.control)
        return [self._no_style] * outputs

    def _labels(self, judgment: Judgment) -> tuple[float, float]:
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
        places = judgment.places() if judgment.ok else [0.0] * len(numbers)
        for one, other in itertools.combinations(range(len(numbers)), 2):
            if numbers[one] == numbers[other]:
                continue
            ours, theirs, wins = scores[one], scores[other], nan
            if ours is not None and theirs is not None:
                wins = (compare_scores(theirs, ours) + 1) / 2
            by_labels = ({one + 1.0: 0, other + 1.0: 1}.get(best, nan) for best in labels)
            self._games.add(
                prompt, numbers[one], numbers[other], wins, *by_labels, isnan(wins),
                places[other] - places[one], lengths[one], lengths[other],
                *contrast(looks[one], looks[other]),
            )  # fmt: skip

    @property
    def all_labelled(self) -> bool:
        """Whether nearly every result has a random label."""
        random = self._labelled if self.labels == "truth" else self._drawn
        return random >= NEARLY_ALL * self.results

    @property
    def labels(self) -> str | None:
        """The field of the games that holds random labels, as `random_labels.py` has it, if any."""
        run = self._whole or self
        if self._labelled and (self._random_labels or run._labelled >= NEARLY_ALL * run.results):
            return "truth"
        return "drawn" if self._drawn else None

    def sample(self, absent: float) -> Sample:
        """`absent` is the share of the planned cases that the run never reached."""
        scored = max(self.results - self.failed, 1)
        return Sample(
            scored,
            labelled={"truth": self._labelled, "drawn": self._drawn, None: 0}[self.labels],
            cost=None if isnan(self._cost) else self._cost / scored,
            calls=self._calls / scored,
            failed=self.failed - self._abstained,
            missing=round(self.results * absent / (1 - absent)),
            abstained=self._abstained,
        )

    @functools.cached_property
    def ratings(self) -> Array:
        """Each model's mean rating on each prompt, in the order of the prompts, once all are in."""
        given = np.concatenate([np.empty(0, self._ratings.dtype), *self._ratings.chunks()])
        if self._categories:
            for name in ("truth", "drawn"):
                scores = scores_of(given[name], self._category_scores, *self._categories)
                given[name] = nan if scores is None else scores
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

    def games(self) -> Iterator[Columns]:
        """The fields of `game_type`, for some thousands of games at a time."""
        yield from map(columns_of, self._games.chunks())
        ratings = columns_of(self.ratings)
        prompts = ratings["prompt"]
        for start in range(0, len(prompts), CHUNK):
            # The ratings of one prompt stand together, so each meets those that follow it.
            for distance in itertools.count(1):
                later = prompts[start + distance : start + distance + CHUNK]
                first = start + np.flatnonzero(prompts[start : start + len(later)] == later)
                if not len(first):
                    break
                yield self._between(ratings, first, first + distance)

    def _between(self, ratings: Columns, first: Array, second: Array) -> Columns:
        def sides(name: str) -> tuple[Array, Array]:
            return ratings[name][first], ratings[name][second]

        def wins(name: str) -> Array:
            one, other = sides(name)
            return np.where(np.isnan(one + other), nan, (compare_scores(other, one) + 1) / 2)

        games = {"prompt": ratings["prompt"][first], "wins": wins("score")}
        games["first"], games["second"] = sides("model")
        games["length_1"], games["length_2"] = sides("length")
        games["lean"] = games["unscored"] = np.zeros(len(first))
        games["style"] = contrast(*sides("style")) if self.control else np.empty((len(first), 0))
        if self.failed:
            one, other = sides("unscored")
            games["unscored"] = one + other - one * other
        return games | ({self.labels: wins(self.labels)} if self.labels else {})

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
        self.dtype = dtype
        codes = (dtype[name].base.char * prod(dtype[name].shape) for name in dtype.names or ())
        self._pack = struct.Struct("=" + "".join(codes)).pack
        self._waiting: list[bytes] = []
        self.spool = Spool[bytes]("the comparisons", bytes, bytes)

    def add(self, *fields: object) -> None:
        self._waiting.append(self._pack(*fields))
        if len(self._waiting) >= BLOCK:
            self._write()

    def _write(self) -> None:
        if self._waiting:
            self.spool.append(b"".join(self._waiting))
            self._waiting.clear()

    def chunks(self) -> Iterator[Array]:
        self._write()
        blocks = iter(self.spool)
        while content := b"".join(itertools.islice(blocks, max(CHUNK // BLOCK, 1))):
            yield np.frombuffer(content, self.dtype)
