"""The proxy: a logistic regression on the judge's answers, and how far to doubt it."""

import math
import threading
import warnings
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit, logit
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from .features import Matrix
from .forecast import Chances
from .promise import Rows
from .store import Features

MOST_CLASSES = 12  # Rarer answers are never given.
MOST_TRAINING_ROWS = 50_000
MOST_TRAINING_CELLS = 10_000_000  # Each takes about 40 bytes during a fit.
LARGE_FIT, LARGE_TABLE = 30_000, 1_000_000  # Rows. Either makes a fit take seconds.
MOST_CALIBRATION_ROWS = 5_000
REGULARISATION = 5.0  # scikit-learn's C.
SKILL = 3.0  # Standard errors by which forecasts must go with the answers.

# liblinear has one random generator, so two jobs that fit at once would not get the same fit again.
_FITTING = threading.Lock()


class Proxy:
    """`answers` has its class for every row. It learns nothing but from `fit` and `check`."""

    def __init__(self, features: Features) -> None:
        self._features = features
        self.answers: Rows = np.zeros(features.size, np.intp)
        self._classes: Rows = np.zeros(0, np.intp)
        self._chances: Any = np.full(
            (features.size, 1), 0.5
        )  # For each row and each of `_classes`.
        self._trained_on = 0
        fitting = MOST_TRAINING_CELLS * features.size // max(1, features.cells)
        self._most_rows = max(1, min(MOST_TRAINING_ROWS, fitting))
        # For each checked row: the log-odds of its answer, whether that was wrong, and the number
        # of rows that the proxy had been trained on.
        self._record = np.zeros((0, 3))
        self._slope, self._floor = 1.0, 0.01
        self._skill = self._variance = 0.0
        self.has_skill = False
        """Whether the features have been shown to say anything about the answer."""

    def is_worth_refitting(self, labelled: int) -> bool:
        """A fit reads the whole table, and gains ever less. So large ones are further apart."""
        effort = self._trained_on / LARGE_FIT + self._features.size / LARGE_TABLE
        growth = 1.05 + 0.25 * min(2, effort)
        return self._trained_on < self._most_rows and labelled > growth * self._trained_on

    def fit(self, rows: Rows, labels: Rows) -> None:
        """Learn from these rows, or from the first of them. The last alone are all doubtful."""
        rows, labels = rows[: self._most_rows], labels[: self._most_rows]
        self._trained_on = len(rows)
        classes, counts = np.unique(labels, return_counts=True)
        self._classes = classes[np.argsort(-counts, kind="stable")[:MOST_CLASSES]]
        if len(classes) == 1:
            self._chances = np.full((self._features.size, 1), 1 - 1 / (len(rows) + 2))
        else:
            self._chances = self._predict(*self._weights(rows, labels))
        self.answers = self._classes[self._chances.argmax(axis=1)]

    def _weights(self, rows: Rows, labels: Rows) -> tuple[Any, Any]:
        """The coefficients and intercepts of each class against the rest."""
        label_of = np.full(self._features.size, -1)
        label_of[rows] = labels

        def labelled(block: Rows, matrix: Matrix) -> tuple[Rows, Matrix]:
            places = np.flatnonzero(label_of[block] >= 0)
            return label_of[block[places]], matrix[places]

        chosen, matrices = zip(*self._features.map(labelled), strict=True)
        labels, training = np.concatenate(chosen), sparse.vstack(matrices, "csr")
        del matrices
        fitted = []
        for one in self._classes[: 1 if len(self._classes) == 2 else None]:
            model = LogisticRegression(
                C=REGULARISATION, solver="liblinear", dual=True, tol=0.3, random_state=0
            )
            with _FITTING, warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                fitted.append(model.fit(training, labels == one))
        weights = [model.coef_[0].astype(np.float32) for model in fitted]
        return weights, np.concatenate([model.intercept_ for model in fitted])

    def _predict(self, weights: Any, intercepts: Any) -> Any:
        chances = np.empty((self._features.size, len(self._classes)), np.float32)

        def predict(block: Rows, matrix: Matrix) -> None:
            # A product for each class is twice as quick as one for all.
            own = expit(np.column_stack([matrix @ one for one in weights]) + intercepts)
            own = np.hstack([own, 1 - own]) if len(intercepts) == 1 else own + 1e-12
            chances[block] = own / own.sum(axis=1, keepdims=True)

        self._features.map(predict)
        return chances

    def _log_odds(self, rows: Rows, answers: Rows) -> Chances:
        chances = np.zeros(len(rows))
        for place, one in enumerate(self._classes):
            chances += self._chances[rows, place] * (answers == one)
        return np.asarray(logit(chances.clip(1e-6, 1 - 1e-6)))

    def doubts(self, rows: Rows, answers: Rows) -> Chances:
        """For each row, the chance that this answer is not the judge's."""
        return _doubts(self._log_odds(rows, answers), self._slope, self._floor)

    def check(self, rows: Rows, labels: Rows, at_random: Any) -> None:
        """Calibrate the doubts on rows that it has not been fitted to.

        Those that were picked `at_random` also show whether it has any skill.
        """
        if not (self._trained_on and len(rows)):
            return
        answers = self.answers[rows]
        trained_on = np.full(len(rows), self._trained_on)
        checked = np.column_stack([self._log_odds(rows, answers), answers != labels, trained_on])
        kept = checked[:: math.ceil(4 * len(checked) / MOST_CALIBRATION_ROWS)]
        self._record = np.vstack([self._record, kept])[-MOST_CALIBRATION_ROWS:]
        self._calibrate()
        if at_random.any() and not self.has_skill:
            self._test_skill(rows[at_random], labels[at_random])

    def _calibrate(self) -> None:
        log_odds, wrong, trained_on = self._record.T
        weights = trained_on / self._trained_on  # Earlier fits say less about this one.

        def loss(point: Any) -> float:
            """With a prior that the slope is near 1, and the floor near 0.4%."""
            doubts = _doubts(log_odds, np.exp(point[0]), expit(point[1]))
            likelihood = weights @ np.log(np.where(wrong, doubts, 1 - doubts) + 1e-12)
            return float(2 * point[0] ** 2 + (point[1] + 5.5) ** 2 / 4 - likelihood)

        best = minimize(loss, [np.log(self._slope), logit(self._floor)], method="L-BFGS-B").x
        self._slope, self._floor = np.exp(best[0]), expit(best[1])

    def _test_skill(self, rows: Rows, labels: Rows) -> None:
        """Add to a permutation test of the covariance between the chances and the answers."""
        chances = self._chances[rows] - self._chances[rows].mean(axis=0)
        hits = (labels[:, None] == self._classes).astype(float)
        hits -= hits.mean(axis=0)
        self._skill += (chances * hits).sum()
        self._variance += ((chances.T @ chances) * (hits.T @ hits)).sum() / max(1, len(rows) - 1)
        self.has_skill = self._skill > SKILL * math.sqrt(self._variance) + 1e-6


def _doubts(log_odds: Chances, slope: float, floor: float) -> Chances:
    return np.asarray(floor + (1 - floor) * expit(-slope * log_odds))
