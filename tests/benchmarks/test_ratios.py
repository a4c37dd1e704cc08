"""A ratio's interval covers the truth, and is left out where it would mean nothing."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.harness import LEFT_OUT, beside_best, fieller, ratio, ratios


def savings(rng, size):
    luck = rng.normal(size=size)
    return 12 + 3 * luck + rng.normal(0, 2, size), 6 + luck + rng.normal(0, 1, size)


def counts(rng, size):
    luck = rng.gamma(10, 0.1, size)
    return rng.poisson(40 * luck), rng.poisson(20 * luck)


def seconds(rng, size):
    load = rng.lognormal(0, 0.2, size)
    return 2 * load * rng.lognormal(0, 0.2, size), load * rng.lognormal(0, 0.2, size)


@pytest.mark.parametrize("seeds", [3, 5, 20])
@pytest.mark.parametrize("draw", [savings, counts, seconds])
def test_the_interval_covers_the_true_ratio(draw, seeds):
    found = [fieller(*pair) for pair in zip(*draw(np.random.default_rng(0), (1500, seeds)))]
    _, low, high = np.array([one for one in found if one]).T
    assert len(low) > 750
    assert 0.92 < np.mean((low <= 2) & (high >= 2)) < 0.97


def test_the_ends_are_where_a_paired_t_test_turns():
    top, bottom = savings(np.random.default_rng(1), 6)
    estimate, *ends = fieller(top, bottom)
    assert estimate == pytest.approx(top.sum() / bottom.sum())
    assert [stats.ttest_rel(top, end * bottom).pvalue for end in ends] == pytest.approx([0.05] * 2)


@pytest.mark.parametrize("bottom", [[-2, 3, -2], [1, 9, 2], [0, 0, 0], [5, 5], [5, 5, np.nan]])
def test_a_ratio_is_left_out_if_the_denominator_may_be_zero_or_seeds_are_few(bottom):
    assert ratio([10, 11, 12][: len(bottom)], bottom) == LEFT_OUT


def test_runs_of_one_seed_count_as_one():
    runs = pd.DataFrame({"set": "all", "seed": [0, 1, 2] * 2, "a": [4, 5, 9, 5, 7, 4], "b": 3})
    found = ratios(runs, "set", {"a ÷ b": ("a", "b")}).at["all", "a ÷ b"]
    assert found == ratio([9, 12, 13], [6, 6, 6]) != LEFT_OUT


@pytest.mark.parametrize(
    ("lower_is_better", "expected"),
    [(False, "4.0 for high (lead -1.0 ± 0.0)"), (True, "1.0 for low (lead -2.0 ± 0.0)")],
)
def test_a_headline_names_the_best_peer_and_a_loss_is_negative(lower_is_better, expected):
    seeds = pd.DataFrame({"ours": [2, 4], "low": [0, 2], "high": [3, 5], "no peer": [9, 9]})
    found = beside_best(seeds, "ours", ["low", "high"], 1, lower_is_better)
    assert found == f"3.0, against {expected}"
