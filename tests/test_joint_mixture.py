"""The joint mixture's sampler against its PyMC model, and its gains against brute force."""

from functools import partial

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy.special import logsumexp

import bayesacq as ba
from bayesacq.features.latent_classes.density import JointDensity
from bayesacq.inference.compilation import INTERPRETED
from bayesacq.models.joint_mixture.graph import as_parameters


def mixed(rows, seed=0):
    rng = np.random.default_rng(seed)
    y, shared = rng.integers(2, size=rows), rng.normal(size=rows)
    columns = {
        "smooth": y + shared + 0.5 * rng.normal(size=rows),
        "alike": shared + 0.5 * rng.normal(size=rows),
        "spiked": rng.lognormal(y, 1) * (rng.random(rows) < 0.2 + 0.4 * y),
        "count": rng.binomial(2, 0.3 + 0.4 * y),
        "category": np.array(list("abc"))[rng.integers(2, size=rows) + y],
    }
    return pd.DataFrame(columns).mask(rng.random((rows, 5)) < 0.2).assign(y=y)


def joint(df, labels, **settings):
    df = df.assign(y=df["y"][:labels])
    table = ba.Table(df, label="y", prices=dict.fromkeys(df.columns, 1))
    return ba.Study(table, ba.JointMixture(**settings), random_seed=0)


def test_each_column_gets_its_family():
    families = joint(mixed(500), 400).fit.families
    assert families.tolist() == ["smooth", "smooth", "spiked", "count", "category"]


def test_the_rows_density_equals_the_models():
    fit = joint(mixed(80), 60, factors=1, components=2).fit
    layout, model, at = fit.fitter.layout, fit.model, fit.fitter.fitted_rows(fit.rows)
    draws = fit.posterior.draws
    log_joint = JointDensity(as_parameters(layout, draws).take(draws=[5]))(
        layout.read(fit.rows.x[at])
    )[0]
    ours = logsumexp(log_joint[..., 0], 1, fit.rows.label_likelihood[at][:, layout.class_of]).sum()
    names = "weights", "bin_chances", "means", "variances", "loadings"
    theirs = model["rows"].eval(
        {model[n]: draws[n][5].astype(float) for n in names}, mode=INTERPRETED
    )
    assert ours == pytest.approx(theirs, rel=1e-5)


def test_gibbs_agrees_with_nuts_on_the_pymc_model():
    df = mixed(70)[["smooth", "count", "y"]]
    fast = joint(df, 30, components=2, draws=2048)
    slow = joint(df, 30, components=2, inference=ba.NUTS(400, tune=300, chains=2))
    assert (fast.predict() - slow.predict()).abs().mean(axis=None) < 0.025
    assert fast.predict()[1].std() > 0.1


def test_the_gain_of_a_view_with_few_outcomes_is_their_exact_sum():
    run = joint(df := mixed(400), 340, draws=1024)
    best = run.rank().query("item == 'category' and row >= 340").iloc[0]
    case, fit = df.loc[[best["row"]]], run.fit
    after = run.predict(pd.concat([case.assign(category=level) for level in "abc"])).to_numpy()

    def log_density(rows):
        density = JointDensity(as_parameters(fit.fitter.layout, fit.posterior.draws))
        return logsumexp(density(fit.fitter.layout.read(fit.read(rows).x))[0], 1)

    chances = [
        np.exp(log_density(case.assign(category=c)) - log_density(case)).mean() for c in "abc"
    ]
    assert sum(chances) == pytest.approx(1, abs=1e-4)
    exact = run.predict(case).min(axis=None) - chances @ after.min(1)
    assert best["gain"] == pytest.approx(exact, rel=0.1)
    assert best["mcse"] < 0.1 * exact


def test_priors_can_be_swapped_and_checked():
    pooled = partial(pm.LogNormal, mu=9, sigma=0.1)
    usual = joint(mixed(100), 80)
    flat = joint(mixed(100), 80, class_strength=pooled, component_strength=pooled)
    assert flat.predict()[1].std() < 0.5 * usual.predict()[1].std()
    assert {"log_prior", "log_likelihood", "posterior_predictive"} <= set(usual.fit.idata.children)
    assert ba.prior_predictive(usual)["prior_predictive"]["label"].mean() == pytest.approx(
        0.5, abs=0.1
    )
