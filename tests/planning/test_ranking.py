"""The arithmetic of rankings and bundles, on gains that are given."""

import numpy as np
import pytest

import bayesacq as ba
from bayesacq.data.candidates import list_candidates
from bayesacq.planning.bundles import Bundle
from bayesacq.planning.plan import AUDITION, Plan
from bayesacq.planning.ranking import Ranking, without_luck
from tests.tables import table


def labels(gain, price=1.0, **fields):
    candidates, ones = list_candidates(table(), ["label"])[0][: len(gain)], np.ones(len(gain))
    return Ranking(ba.RiskReduction(), candidates, price * ones, np.array(gain), ones, **fields)


def test_rescoring_takes_out_the_luck_that_made_the_leaders():
    """The first pass is scaled down to the second's total, and then has half of the weight."""
    again = ba.Gains(np.array([3.0, 3.0]), np.ones(2))
    pooled = without_luck(labels([8.0, 4.0]), np.inf, lambda _: again)
    np.testing.assert_allclose(pooled.gain, [3.5, 2.5])


def test_noise_counts_against_a_bundle():
    assert Bundle(np.arange(2), price=1, gain=1.5, mcse=0.3).margin(2) == pytest.approx(-0.1)


def test_without_a_plan_the_frame_goes_by_gain_and_audition_per_price():
    ranking = labels([4.0, 3.0, 5.0], np.array([1, 1, 2]), audition=np.array([0, 2.0, 0]))
    frame = Plan.empty(3).to_frame(ranking, table(), np.inf)
    assert frame["gain"].tolist() == [3, 4, 5]
    assert frame["why"].tolist() == [AUDITION, "", ""]
    np.testing.assert_array_equal(frame["worth"], [5, np.nan, np.nan])
