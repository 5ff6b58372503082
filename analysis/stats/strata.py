"""The judge's mean over cases of which a proxy settled some, by post-stratification.

A stratum holds the cases that got one answer from the proxy, and its audit is a random sample of
them. That sample gives the stratum's mean. The other cases that were judged are no random sample,
so they only limit what the mean can be. The proxy's answers are never used as values.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv

from .clusters import UNSEEN, clustered, quantile
from .intervals import ANY, Array, Interval, clipped, figure, mean
from .rows import ReportRow

TAIL = 0.025


class Guess(NamedTuple):
    """The mean of each stratum's settled cases, and the ends of its 95% interval."""

    value: Array
    low: Array
    high: Array


class _Stratum(NamedTuple):
    """The places of its cases: those `settled`, those `scored`, and the `sample` among the last.

    `scorable` is the share of its audit on which the judge did not fail.
    """

    settled: Array
    scored: Array
    sample: Array
    scorable: float

    @property
    def unknown(self) -> float:
        """How many of the settled cases the judge would score."""
        return len(self.settled) * self.scorable

    @property
    def size(self) -> float:
        return len(self.scored) + self.unknown


def _margins(sample: Array) -> Interval:
    """How far a mean may lie below and above that of this sample, whose values run from 0 to 1.

    This is Clopper and Pearson's interval at the effective sample size. It leaves room for as many
    cases at either end of the scale as a sample of this size could have missed.
    """
    count, share = len(sample), float(sample.mean())
    greatest = share * (1 - share)
    ratio = sample.var() / greatest if greatest > 1e-12 else 1
    size = count * (count + UNSEEN) / (ratio * count + UNSEEN)
    hits, misses = share * size, (1 - share) * size
    low = betaincinv(hits, misses + 1, TAIL) if hits > 0 else 0
    high = betaincinv(hits + 1, misses, 1 - TAIL) if misses > 0 else 1
    missed = 1 - TAIL ** (1 / count)
    return max(share - low, missed * share), max(high - share, missed * (1 - share))


def in_proportion(guesses: Sequence[Guess]) -> list[Guess]:
    """The guesses at several shares, scaled so that they add up to 1 in each stratum."""
    total = sum(guess.value for guess in guesses)
    return [guess._replace(value=guess.value / total) for guess in guesses]


class Audit:
    """What the audit says of one figure, whose `values` are NaN where the judge gave none.

    `strata` numbers each case's stratum, and `audited` and `settled` are masks. A stratum with
    under `fewest` values in its sample counts as unaudited.
    """

    def __init__(
        self,
        values: Array,
        scale: Interval,
        strata: Array,
        audited: Array,
        settled: Array,
        fewest: int = 1,
    ) -> None:
        self._values, self._scale, self._strata = values.astype(float), scale, []
        known = ~np.isnan(self._values)
        for code in np.unique(strata[settled]).tolist():
            own = np.flatnonzero(strata == code)
            drawn = own[audited[own]]
            sample = drawn[known[drawn]]
            if len(sample) < fewest:
                sample = drawn = drawn[:0]
            scorable = len(sample) / len(drawn) if len(drawn) else 1
            self._strata.append(_Stratum(own[settled[own]], own[known[own]], sample, scorable))

    @property
    def unaudited(self) -> int:
        """How many settled cases no sample speaks for."""
        return sum(len(one.settled) for one in self._strata if not len(one.sample))

    def guess(self) -> Guess:
        """An unaudited stratum could lie anywhere on the scale, and is put in the middle."""
        return Guess(*np.reshape([self._guess(one) for one in self._strata], (-1, 3)).T)

    def _guess(self, stratum: _Stratum) -> Array:
        low, high = self._scale
        if not len(stratum.sample):
            return np.array([(low + high) / 2, low, high])
        sample, width = self._values[stratum.sample], (high - low) or 1
        below, above = _margins(((sample - low) / width).clip(0, 1))
        unsampled = math.sqrt(1 - len(sample) / stratum.size)
        means = sample.mean() + np.array([0, -below, above]) * width * unsampled
        rest = means * stratum.size - self._values[stratum.scored].sum()
        return np.asarray(np.clip(rest / stratum.unknown, low, high))

    def _filled(self, guess: Guess) -> Array:
        values = self._values.copy()
        for stratum, value in zip(self._strata, guess.value, strict=True):
            values[stratum.settled] = value
        return values

    def pseudo_outcomes(self) -> Array:
        """Each stratum's mean, plus a weighted residual in the audited cases.

        Whatever is linear in the values, such as a slope on length, may be estimated from these.
        """
        values = self._filled(self.guess())
        for stratum in self._strata:
            if len(sample := self._values[stratum.sample]):
                values[stratum.settled] = values[stratum.scored] = sample.mean()
                values[stratum.sample] += (sample - sample.mean()) * stratum.size / len(sample)
        return values

    def _hidden_spread(self, filled: Array, clusters: Array) -> float:
        """The part of a full run's squared margin that is lost when settled cases get their mean.

        Pseudo-outcomes have it, beside the audit's own. It is no more than those cases could add.
        """
        known = ~np.isnan(filled)
        count, clusters = int(known.sum()), clusters[known]
        seen, whole = (
            clustered((values - values.mean()) / count, clusters)
            for values in (filled[known], self.pseudo_outcomes()[known])
        )
        of_audit = sum(
            self._values[one.sample].var() * one.size * (one.size / len(one.sample) - 1)
            for one in self._strata
            if len(one.sample)
        )
        reach = np.isnan(self._values[known]) * np.ptp(self._scale) / count
        most = (math.sqrt(seen.variance) + math.sqrt(clustered(reach, clusters).variance)) ** 2
        hidden = min(whole.variance - of_audit / count**2, most) - seen.variance
        return float(max(hidden, 0) * quantile(seen.degrees) ** 2)

    def mean(self, name: str, guess: Guess, clusters: Array, *, guessed: bool = False) -> ReportRow:
        """The mean that a full run would give, and the bounds that its failures would leave.

        The interval joins that of a full run with those of the strata, each side by itself (the
        method of variance estimates recovery). An unaudited stratum adds its worst case in full.
        """
        filled = self._filled(guess)
        weights = 1.0 - np.isnan(filled)
        for stratum in self._strata:
            weights[stratum.settled] = stratum.scorable
        full = mean(name, filled, clusters, scale=self._scale, weights=weights, guessed=guessed)
        value, hidden = full[name], self._hidden_spread(filled, clusters)
        shares = np.array([one.unknown for one in self._strata]) / weights.sum()
        sampled = np.array([len(one.sample) > 0 for one in self._strata])

        def margin(of_full_run: float, gaps: Array) -> float:
            parts = shares * gaps.clip(0)
            squares = of_full_run**2 + hidden + (parts[sampled] ** 2).sum()
            return math.sqrt(squares) + float(parts[~sampled].sum())

        low, high = full.get(f"{name}_ci", (value, value))
        low = value - margin(value - low, guess.value - guess.low)
        high = value + margin(high - value, guess.high - guess.value)
        row = figure(name, value, clipped(value, (low, high), ANY if guessed else self._scale))
        return row | self._bounds(name, value * weights.sum(), weights.sum())

    def bounds(self, name: str) -> ReportRow:
        """The least and the most that the mean can be, whatever the judge would say of the rest."""
        return self._bounds(name, np.nansum(self._values), (~np.isnan(self._values)).sum())

    def _bounds(self, name: str, total: float, known: float) -> ReportRow:
        count = len(self._values)
        ends = [float((total + (count - known) * end) / count) for end in self._scale]
        return {f"{name}_bounds": ends}
