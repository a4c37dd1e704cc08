"""The short cuts for wide tables, large batches and deployments, against the long way."""

import numpy as np
import pandas as pd
import pytest

import bayesacq as ba
from bayesacq.beliefs.fantasy import fantasize
from bayesacq.features.gaussian_mixture.components import Components
from bayesacq.features.gaussian_mixture.factor_normal import FactorNormal
from tests.tables import hide, known, study, table


def test_a_factor_normal_conditions_as_its_full_covariance_does():
    rng = np.random.default_rng(0)
    factors = FactorNormal.of(
        rng.normal(size=300), rng.normal(size=(3, 300)), rng.uniform(0.5, 1, 300)
    )
    x = np.where(rng.random((4, 300)) < 0.7, np.nan, rng.normal(size=(4, 300)))
    ours, exact = (
        c.condition(x)
        for c in (factors, Components(factors.weights, factors.means, factors.covariances))
    )
    for name in ("mean", "variance", "log_density"):
        np.testing.assert_allclose(getattr(ours, name), getattr(exact, name), atol=1e-8)
    w = rng.normal(size=(300, 200))
    ratio = ((ours.roots @ w) ** 2).sum(2) / ((exact.roots @ w) ** 2).sum(2)
    assert ratio.mean() == pytest.approx(1, abs=0.03)
    assert ratio.std() < 0.2


def test_a_fitted_factor_normal_states_its_own_error():
    rng = np.random.default_rng(0)
    x = (
        rng.normal(size=(600, 4)) @ rng.normal(0, 0.5, (4, 240)) + rng.normal(size=(600, 240))
    ) / 2**0.5
    seen = np.where((rng.random((600, 4)) < 0.3).repeat(60, 1), np.nan, x)
    mean, variance = FactorNormal.fitted(seen, np.ones(240)).moments(seen)
    gaps = np.isnan(seen)
    assert ((x - mean)[gaps] ** 2).mean() < 0.65
    assert ((x - mean)[gaps] ** 2 / variance[gaps]).mean() == pytest.approx(1, abs=0.2)


def test_moved_draws_save_what_new_ones_do():
    run = study(table(hide(known(300), 60, 0.5)), inference=ba.Laplace(2048))
    fit, risk = run.fit, run.criterion.target_risk(run.fit)
    rows, rng = fit.rows.training, np.random.default_rng(0)
    moved, refitted = [], []
    for after in fantasize(fit, rows, run.table.gaps(run.table.features)[rows], 24, rng):
        refitted.append(risk.regret(after))
        moved.append(risk.regret(fit.moved(after.rows, rng)))
    assert np.mean(moved) == pytest.approx(np.mean(refitted), rel=0.25)


def test_a_large_batch_does_not_buy_copies_of_one_row():
    df = hide(known(200), 12, 0)
    settings = {"targets": df.index[100:], "prices": {"y": 0.001}}
    leader = study(table(df, **settings)).rank().query("row not in @df.index[100:]")["row"].iloc[0]
    copies = df.index[40:70]
    df.loc[copies, df.columns[:4]] = df.loc[leader].iloc[:4].to_numpy(float)
    settings["prices"] = {"y": df["a1"][12:100] * 0 + 0.001}
    batch = study(table(df, **settings)).ask_batch(24)
    assert len(set(batch)) == 24
    assert sum(purchase.rows[0] in copies for purchase in batch) <= 10


def test_a_batch_scores_a_deployment_again_before_it_picks_it():
    """Views b and c are near copies, and cheap labels that do not pay lead the ranking."""
    rng = np.random.default_rng(1)
    a, b, c, z, noise = rng.normal(size=(5, 40))
    df = pd.DataFrame(
        {"b": a + 0.3 * b, "c": a + 0.3 * c, "z": z, "y": 1.0 * (a + 0.3 * noise > 0)}
    )
    df.loc[20:, ["y", "b", "c"]] = np.nan
    on = ba.Table(df, label="y", prices={"y": 0.01, "b": 5, "c": 5}, setup_prices={"b": 1, "c": 1})
    criterion, kinds = ba.PredictiveInformation(threshold=1), ("label", "deployment")
    run = ba.Study(on, ba.MarginalLogistic(), criterion, kinds=kinds, random_seed=1)
    assert (run.rank().query("kind == 'deployment'")["gain"] > 2).all()
    assert [purchase.kind for purchase in run.ask_batch(3)].count("deployment") == 1
