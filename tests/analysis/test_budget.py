"""Forecasts, effects, and priors by column."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy.special import expit

import bayesacq as ba
from tests.tables import hide, measured, study, table


@cache
def forecasted():
    run = study(budget=2)
    return run, ba.forecast(run, futures=8)


@pytest.mark.slow
def test_a_forecast_changes_nothing_and_stays_under_its_ceilings():
    run, f = forecasted()
    assert (run.spent, run.pending) == (0, [])
    assert (f.curve["paid"] <= f.curve.index + 1e-9).all()
    # Strictly, since the curve is clipped to this ceiling.
    assert f.curve["saving"].iloc[0] == 0 < f.curve["saving"].max() < f.ceilings["everything"]
    bought = f.curve[["bought y", "bought a", "bought b"]]
    np.testing.assert_allclose(bought @ [0.2, 0.05, 0.05], f.curve["paid"])
    assert f.ceilings["all labels"] == pytest.approx(run.risk, rel=0.05)
    with ThreadPoolExecutor(2) as pool:
        pd.testing.assert_frame_equal(ba.forecast(run, futures=8, executor=pool).curve, f.curve)


@pytest.mark.slow
def test_ceilings_equal_the_gaussian_closed_forms():
    """A view is worth the variance that it explains, and labels that of the weights."""
    df = measured(rows=700)
    df.loc[df.index[400:], ["y", "b1", "b2"]] = np.nan
    run = study(table(df, outcome="continuous", prices={"b": 1}), mixture=ba.Mixture(1))
    w = run.fit.posterior.draws["weights"].mean(0)[2:] * run.fit.rows.outcome.units[1]
    left = np.linalg.inv(run.fit.mixture.components.precisions[0][2:, 2:])
    assert ba.forecast(run, 1).ceilings["b"] == pytest.approx(10 * 300 * w @ left @ w, rel=0.07)

    df = hide(measured(rows=90), 10, 0)
    outcome, prices = ba.Continuous(noise=5.0, tails=None), pd.Series(1.0, df.index[10:40])
    run = study(table(df, outcome=outcome, prices={"y": prices}, targets=df.index[40:]))
    draws, x = run.fit.posterior.draws, np.column_stack([run.fit.rows.x, np.ones(90)])
    before = (
        np.cov(np.column_stack([draws["weights"], draws["intercept"]]).T)
        * run.fit.rows.outcome.units[1] ** 2
    )
    after = np.linalg.inv(np.linalg.inv(before) + x[10:40].T @ x[10:40] / 25)
    f = ba.forecast(run, 1, futures=32)
    exact = 10 * np.trace(x[40:] @ (before - after) @ x[40:].T)
    assert f.ceilings["all labels"] == pytest.approx(exact, abs=3 * f.ceilings_mcse["all labels"])


def test_when_nothing_pays_the_best_budget_is_zero():
    f = ba.forecast(study(criterion=ba.RiskReduction(1e-4)), 5, futures=2)
    assert (f.best_budget, f.chance_it_pays) == (0, 0)
    assert "nothing is worth" in repr(f)


@pytest.mark.parametrize(
    ("parts", "budget", "message"),
    [({}, None, "no budget"), ({}, -1, "budget"), ({"criterion": ba.Random()}, 1, "money")],
)
def test_a_forecast_that_cannot_be_made(parts, budget, message):
    with pytest.raises(ValueError, match=message):
        ba.forecast(study(**parts), budget)


def clinic(rows, seed=0):
    rng = np.random.default_rng(seed)
    age, crp, ward = rng.normal(60, 12, rows), rng.lognormal(1, 1, rows), rng.integers(3, size=rows)
    logit = 0.05 * (age - 60) - 0.8 * np.log2(crp / 3) + 1.0 * (ward == 2)
    ill = np.where(rng.random(rows) < expit(logit), "yes", "no")
    return pd.DataFrame({"age": age, "crp": crp, "ward": np.array(list("abc"))[ward], "y": ill})


@pytest.mark.parametrize("model", [ba.MarginalLogistic(), ba.GaussianProcess(), ba.JointMixture()])
def test_effects_are_in_the_users_units(model):
    on = ba.Table(clinic(1500), label="y", transforms={"age": "linear", "crp": "log"})
    found = ba.effects(study(on, classifier=model))
    assert found.loc[["age", "crp"], ["per", "favours"]].to_numpy().tolist() == [
        ["unit", "yes"],
        ["doubling", "no"],
    ]
    np.testing.assert_allclose(found.loc[["age", "crp"], "effect"], [0.05, -0.8], rtol=0.25)
    assert (found["low"] < found["effect"]).all()
    assert len(found.loc["ward"]) == 2


@pytest.mark.slow
def test_a_prior_in_a_columns_units_gives_the_posterior_written_by_hand():
    df = clinic(40).assign(ward=lambda df: df["ward"] == "c")
    priors = {
        "age": partial(pm.Normal, mu=np.log(2) / 10, sigma=0.02),
        "crp": lambda name: pm.Normal(name, 0, 0.5),
        "ward": partial(pm.Normal, mu=0.5, sigma=1),
    }
    model = ba.MarginalLogistic(priors=priors, intercept=partial(pm.Normal, mu=0, sigma=2))
    run = study(
        ba.Table(df, label="y", transforms={"crp": "log"}),
        classifier=model,
        inference=ba.Laplace(8192),
    )

    # Importance sampling from the prior, on the raw columns.
    x = np.column_stack([df["age"], np.log(df["crp"]), df["ward"], np.ones(40)]).astype(float)
    x[:, :3] -= x[:, :3].mean(0)
    draws = np.random.default_rng(0).normal(
        [np.log(2) / 10, 0, 0.5, 0], [0.02, 0.5, 1, 2], (400_000, 4)
    )
    weights = np.prod(expit(np.where(df["y"] == "yes", 1, -1) * (draws @ x.T)), 1)
    mean = np.average(draws, 0, weights)
    sd = np.sqrt(np.average((draws - mean) ** 2, 0, weights))
    for at, name in enumerate(priors):
        ours = run.fit.idata["posterior"][f"effect_{name}"]
        assert float(ours.mean()) == pytest.approx(mean[at], abs=0.1 * sd[at])
        assert float(ours.std()) == pytest.approx(sd[at], rel=0.08)
    assert ba.effects(run).loc["age", "effect"] == pytest.approx(mean[0], rel=0.05)
    assert ba.effects(run, prior=True).loc["age", "effect"] == pytest.approx(0.069, abs=0.004)


@pytest.mark.slow
@pytest.mark.usefixtures("interpreted")
def test_a_prior_on_one_column_of_a_number_leaves_the_others_free():
    pinned = ba.MarginalLogistic(priors={"a1": partial(pm.Normal, mu=7, sigma=0.01)})
    on = table(hide(measured(), 60, 0), outcome="continuous")
    found = ba.effects(study(on, classifier=pinned, inference=ba.Laplace(128)))
    assert found.loc["a1", "effect"] == pytest.approx(7, abs=0.02)
    assert found.loc["b1", "low"] > 0
    with pytest.raises(ValueError, match="'a3'"):
        study(on, classifier=ba.MarginalLogistic(priors={"a3": pm.Normal}))
