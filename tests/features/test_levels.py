"""Gaps in flags, categories and grades."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import bayesacq as ba


def mixed(rows=600):
    rng = np.random.default_rng(0)
    age = rng.normal(size=rows)
    truth = pd.DataFrame({"age": age, "flag": 1 * (rng.random(rows) < expit(age - 1.5))})
    truth["kind"] = np.where(age + rng.normal(size=rows) > 0.5, "z", rng.choice(["a", "b"], rows))
    truth["grade"] = np.digitize(age + rng.normal(size=rows), [-1, 0, 1])
    truth["crp"] = age + rng.normal(size=rows)
    output = 2 * truth["flag"] + (truth["kind"] == "z") + truth["grade"] / 2 - 2
    truth["y"] = 1.0 * (rng.random(rows) < expit(output))
    hidden = rng.random(truth.shape) < [0, 0.4, 0.4, 0.4, 0.4, 0.2]
    return truth, truth.mask(hidden)


def study(df, **settings):
    table = ba.Table(df, label="y", prices={"flag": 1, "kind": 1, "grade": 1})
    return ba.Study(table, ba.MarginalLogistic(), ba.RiskReduction(100), random_seed=0, **settings)


@pytest.mark.parametrize("mixture", [ba.Mixture(), ba.Mixture(2), ba.Mixture(1, "low_rank", 2)])
@pytest.mark.parametrize("wanted", [["flag"], ["kind", "flag"], ["flag", "kind", "grade", "crp"]])
def test_imagined_values_are_ones_that_the_column_holds_and_as_often(mixture, wanted):
    truth, df = mixed()
    rows = study(df, mixture=mixture).fit.rows
    complete = rows.encoder.encode(ba.Table(truth, label="y").columns)
    is_wanted = np.isin(
        np.arange(rows.x.shape[1]), np.hstack([*map(rows.encoder.positions, wanted)])
    )
    x = np.where(is_wanted, np.nan, complete)
    points = rows.mixture.complete(x, np.isnan(x), (2, 8), None, np.random.default_rng(0))
    chances = np.ones(points.x.shape[:2]) if points.weights is None else points.weights[..., 0]
    chances = chances / chances.sum(1, keepdims=True) / len(x)
    for name in set(wanted) - {"crp"}:
        at = rows.encoder.positions(name)
        levels, counts = np.unique(complete[:, at], axis=0, return_counts=True)
        is_level = np.isclose(points.x[..., None, at], levels).all(-1)
        assert is_level.any(-1).all()
        shares = np.einsum("np,npl->l", chances, is_level)
        np.testing.assert_allclose(shares, counts / len(x), atol=0.05)


def test_co_training_imagines_a_rare_flag_as_rare():
    truth, df = mixed(300)
    df["y"] = df["y"][:40]
    table = ba.Table(df, label="y", views={"a": ["age", "crp"], "b": ["flag", "grade"]})
    fit = ba.Study(table, ba.CoTraining(), inference=ba.Laplace(128), random_seed=0).fit
    assert fit.predictor.coupling is not None
    [flag] = fit.rows.encoder.positions("flag")
    cases = fit.cases(np.flatnonzero(df["flag"].isna()))
    wanted = np.isnan(cases.x) & (np.arange(cases.x.shape[1]) == flag)
    points = fit.complete(cases, wanted, (2, 8), slice(16), np.random.default_rng(0))
    chances = (points.weights / points.weights.sum(1, keepdims=True)).mean(-1)
    is_raised = points.x[..., flag] > points.x[..., flag].min()
    assert (chances * is_raised).sum(1).mean() == pytest.approx(truth["flag"].mean(), abs=0.06)
    assert np.all(points.exact)


def test_the_gain_of_a_flag_is_the_sum_over_its_two_values():
    truth, df = mixed()
    targets = df.index[df["y"].isna()]
    df.loc[targets, ["kind", "grade", "crp"]] = truth.loc[targets, ["kind", "grade", "crp"]]
    run = study(df)
    ranking = run.rank()
    top = next(row for _, row in ranking.iterrows() if row["purchase"].rows[0] in targets)
    case = df.loc[list(top["purchase"].rows)]
    now, without, having = (
        run.predict(case.assign(flag=flag)).iloc[0, 1] for flag in (np.nan, 0, 1)
    )
    chance = (now - without) / (having - without)
    after = chance * min(having, 1 - having) + (1 - chance) * min(without, 1 - without)
    assert top["gain"] == pytest.approx(100 * (min(now, 1 - now) - after), rel=0.1)
