"""Rare is not corrupt."""

import numpy as np
import pandas as pd
import pytest

import bayesacq as ba

ROWS, RARE, CORRUPT = 600, slice(0, 9), slice(20, 26)


def column(usual, rare):
    values = pd.Series(np.resize(usual, ROWS), dtype=object)
    values.iloc[RARE] = np.resize(rare, 9)
    return values.infer_objects()


RARITIES = {
    "category": {"gene": column(["no"], ["carrier"])},
    "one of several categories": {"site": column(list("abc"), list("xyz"))},
    "flag": {"flag": column([0.0], [1.0])},
    "flags that go together": {f"flag{at}": column([False], [True]) for at in range(4)},
    "count": {"strokes": column([0.0], [1.0, 2.0, 1.0, 3.0])},
    "dose that is mostly zero": {"dose": column([0.0], np.linspace(5, 80, 9))},
    "doses that go together": {
        f"dose{at}": column([0.0], np.linspace(5, 80, 9) * (at + 1) + at) for at in range(3)
    },
}


@pytest.mark.slow
@pytest.mark.parametrize("rarity", RARITIES)
@pytest.mark.parametrize("gaps", [0, 0.2])
def test_rare_rows_are_trusted_and_corrupt_rows_are_not(rarity, gaps):
    rng = np.random.default_rng(0)
    df = pd.DataFrame(rng.normal(size=(ROWS, 1)) + rng.normal(size=(ROWS, 5))).add_prefix("x")
    df = df.mask(rng.random(df.shape) < gaps)
    df.iloc[CORRUPT] = 50 * rng.choice([-1, 1], (6, 5))
    df = df.assign(**RARITIES[rarity], y=np.resize([0, 1], ROWS))
    trust = ba.Study(ba.Table(df, label="y"), inference=ba.Laplace(128)).fit.rows.inlier_probability
    assert trust[RARE].min() > 0.9
    assert trust[CORRUPT].max() < 0.1
    assert np.mean(trust[30:] > 0.9) > 0.99


def test_junk_codes_in_columns_of_few_values_are_not_excused():
    rng = np.random.default_rng(0)
    df = pd.DataFrame(rng.integers(1, 6, (ROWS, 6)), dtype=float).add_prefix("rating")
    df.iloc[CORRUPT] = rng.choice([-99, 99], (6, 6))
    table = ba.Table(df.assign(y=np.resize([0, 1], ROWS)), label="y")
    assert (
        ba.Study(table, inference=ba.Laplace(128)).fit.rows.inlier_probability[CORRUPT].max() < 0.1
    )
