"""The audit's guarantee, worked out over every possible sample of small pools."""

import itertools

import numpy as np
import pytest

from judgeline.tasks.proxy.audit import Audit
from judgeline.tasks.proxy.promise import UNKNOWN

SIZE, SAMPLED, ALLOWED, RISK = 13, 5, 3, 0.2
DOUBTS = np.linspace(1, 0, SIZE)


def left_and_bound(truth, sample):
    """The proxy answers 0 everywhere, and the judge gets rows two at a time."""
    is_sampled = np.isin(np.arange(SIZE), sample)
    audit = Audit(np.arange(SIZE), np.zeros(SIZE, int), is_sampled, ALLOWED, RISK)
    labels = np.where(is_sampled, truth, UNKNOWN)
    while not audit.is_passed(labels):
        rows = audit.take(2, lambda rows, answers: DOUBTS[rows], labels)
        labels[rows] = truth[rows]
    return truth[labels == UNKNOWN].sum(), audit.errors_left(labels)


@pytest.mark.parametrize("wrong", [range(9, 13), range(5, 13), range(0, 13, 2), range(13)])
def test_the_bound_fails_for_no_more_than_the_risk_of_all_samples(wrong):
    truth = np.isin(np.arange(SIZE), wrong).astype(int)
    samples = itertools.combinations(range(SIZE), SAMPLED)

    left, bounds = np.array([left_and_bound(truth, sample) for sample in samples]).T

    assert bounds.max() <= ALLOWED
    assert 0 < np.mean(left > bounds) <= RISK


def test_a_sampled_row_with_no_answer_counts_against_the_proxy():
    is_sampled = np.arange(1000) % 10 == 0
    audit = Audit(np.arange(1000), np.zeros(1000, int), is_sampled, 50, 0.05)
    labels = np.where(is_sampled, 0, UNKNOWN)
    assert audit.errors_left(labels) == 50

    labels[500:] = UNKNOWN

    assert audit.errors_left(labels) > 500
