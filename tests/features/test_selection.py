"""Weights that undo the labels' say in which cells were measured."""

import numpy as np

from bayesacq.features.selection import balancing_weights, inverse_chances

STRATA = np.repeat([0, 1], [3000, 1000])
MEASURED = np.random.default_rng(0).random(4000) < np.where(STRATA, 0.9, 0.2)


def test_balanced_rows_are_measured_as_often_in_every_stratum_and_none_counts_twice():
    weights = balancing_weights(~MEASURED[:, None], STRATA)
    shares = np.bincount(STRATA, weights * MEASURED) / np.bincount(STRATA, weights)
    np.testing.assert_allclose(shares[0], shares[1], rtol=0.02)
    assert weights.max() == 1


def test_measured_rows_stand_for_all_under_their_inverse_chances():
    weights = inverse_chances(MEASURED, STRATA)[MEASURED]
    np.testing.assert_allclose(np.average(STRATA[MEASURED], weights=weights), 0.25, rtol=0.01)
