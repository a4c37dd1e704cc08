"""The joint mixture's sampler against its PyMC model, and its gains against brute force."""

import pickle
import warnings
from functools import partial

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy.special import logsumexp

import bayesacq as ba
from bayesacq.analysis.replay import breast_cancer
from bayesacq.features.latent_classes.density import JointDensity
from bayesacq.features.latent_classes.gibbs import Latents, statistics
from bayesacq.inference.compilation import INTERPRETED
from bayesacq.models.joint_mixture.graph import as_parameters
from bayesacq.models.joint_mixture.mixing import noise_share
from tests.tables import gains

pytestmark = pytest.mark.filterwarnings("ignore:.*too noisy to value")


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


def joint(df, labels, seed=0, **settings):
    df = df.assign(y=df["y"][:labels])
    table = ba.Table(df, label="y", prices=dict.fromkeys(df.columns, 1))
    return ba.Study(table, ba.JointMixture(**settings), random_seed=seed)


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


def test_a_chain_reads_rows_of_its_own_as_it_would_read_shared_ones():
    fit, rng = joint(mixed(80), 60, factors=1, components=2).fit, np.random.default_rng(0)
    layout, rows = fit.fitter.layout, rng.integers(80, size=(3, 20))
    parameters = as_parameters(layout, fit.posterior.draws).take(draws=[0, 40, 80])
    cells = layout.read(fit.rows.x).by_chain(rows)
    latents = Latents(rng.integers(-1, 4, (20, 3)), rng.normal(size=(1, 20, 3)))
    density, sums = JointDensity(parameters)(cells)[0], statistics(layout, cells, latents)
    for chain, own in enumerate(rows):
        shared = JointDensity(parameters)(layout.read(fit.rows.x[own]))[0]
        np.testing.assert_allclose(density[..., chain], shared[..., chain], 1e-4, 1e-4)
        counted = latents.components[:, chain] >= 0
        alone = Latents(*(values[..., counted, :][..., [chain]] for values in latents))
        for ours, theirs in zip(
            sums, statistics(layout, layout.read(fit.rows.x[own[counted]]), alone)
        ):
            np.testing.assert_allclose(ours[..., chain], theirs[..., 0], atol=1e-4)


def test_a_row_that_gets_its_label_is_fitted_once():
    run = joint(df := mixed(46), 30)
    reference = run.state.reference_table
    run.record(45, {"y": df.at[45, "y"]})
    assert run.state.reference_table is reference
    assert (run.fit.chains.statistics.rows.sum(0) == 46).all()


def test_with_many_labels_assigning_rows_seldom_gives_the_same_posterior(monkeypatch):
    def predicted():
        run = joint(df, 1100, components=3)
        reference = run.state.reference_table
        run.enter({(row, "y"): df.at[row, "y"] for row in range(1100, 1105)})
        assert run.state.reference_table is reference
        assert (run.fit.chains.statistics.rows.sum(0) == len(df)).all()
        return run.fit.probabilities(np.arange(200))[:, 1]

    df = mixed(1200)
    seldom = predicted()
    monkeypatch.setattr("bayesacq.models.joint_mixture.fit.ASSIGN_EVERY", 1)
    always = predicted()
    assert 0 < np.abs(seldom.mean(1) - always.mean(1)).mean() < 0.01
    assert seldom.std(1).mean() == pytest.approx(always.std(1).mean(), rel=0.15)


@pytest.mark.slow
def test_the_seed_decides_the_unlabelled_rows():
    def drawn(seed):
        table = joint(mixed(200), 30).table
        both = ba.Average(ba.MarginalLogistic(), ba.JointMixture())
        fit = ba.Study(table, both, random_seed=seed).fit.members["JointMixture"]
        return fit.fitter.fitted_rows(fit.rows).tolist()

    assert drawn(1) == drawn(1) != drawn(2)


def test_a_loaded_study_has_the_same_chains(path):
    df = mixed(100)
    run = ba.Study(joint(df, 30).table, ba.JointMixture(), path=path, random_seed=5)
    for row in (30, 31):
        run.predict()
        run.record(row, {"y": df.at[row, "y"]})
    pd.testing.assert_frame_equal(ba.Study.load(path).predict(), run.predict())


def test_a_fit_pickled_with_one_choice_of_unlabelled_rows_goes_on():
    fit = joint(mixed(100), 30).fit
    stored = vars(fit.fitter)
    stored["_unlabelled"] = stored["_unlabelled"][0]
    del stored["_warm_up"]
    opened = pickle.loads(pickle.dumps(fit))
    refit = opened.refitted(opened.rows, np.random.default_rng(0))
    assert (refit.chains.statistics.rows.sum(0) == 30 + len(stored["_unlabelled"])).all()


@pytest.mark.slow
def test_the_mcse_is_the_spread_between_seeds_and_falls_with_the_draws():
    def errors(draws):
        runs = [joint(mixed(90), 24, seed, draws=draws) for seed in range(8)]
        ranks = [gains(run.variant(criterion=ba.PredictiveInformation())) for run in runs]
        valued = pd.concat(ranks).query("gain > 0")
        by_purchase = valued.assign(variance=valued["mcse"] ** 2).groupby(level=0)
        stated, kind = np.sqrt(by_purchase["variance"].mean()), by_purchase["kind"].first()
        predicted = np.std([run.predict()[1] for run in runs], 0).mean()
        return (stated / by_purchase["gain"].std()).groupby(kind).median(), predicted

    (rough, far), (fine, near) = errors(128), errors(2048)
    assert 0.7 < rough["view"] < 1.4
    assert fine.between(0.7, 1.4).all()
    assert near < 0.5 * far


def test_a_view_saves_no_more_than_its_target_risks_where_draws_are_sure_and_disagree():
    truth, views = breast_cancer()
    table = ba.make_replay(
        truth, label="diagnosis", views=views, labelled=40, for_sale=0, targets=70, random_seed=0
    )
    for seed in range(3):
        run = ba.Study(table, ba.JointMixture(), random_seed=seed)
        ranking = run.rank()
        ranking = ranking[ranking["row"].isin(table.targets)]
        risk = run.predict().min(axis=1)[ranking["row"]].to_numpy()
        assert (ranking["gain"] < risk + 0.02).all()
        assert ranking["mcse"].max() < 0.25


def test_the_noise_share_is_what_chance_adds_to_squared_covariances():
    rng = np.random.default_rng(0)
    p = 0.4 * rng.normal(size=2000) + rng.normal(size=(200, 1, 2000))
    for draws in (100, 2000):
        signal, noise = 0.4**4, 1.16**2 / (draws / 2)
        assert noise_share(p[..., :draws]) == pytest.approx(noise / (signal + noise), rel=0.4)


def test_alone_it_says_when_it_cannot_value_what_labels_teach():
    def labels_of_other_rows(draws):
        df = mixed(120).assign(y=lambda df: df["y"][:24])
        table = ba.Table(df, label="y", prices={"y": 0.01}, targets=df.index[60:])
        run = ba.Study(table, ba.JointMixture(draws=draws), kinds=["label"], random_seed=0)
        return run, run.rank().query("row < 60")["gain"]

    with pytest.warns(UserWarning, match="too noisy to value"):
        run, gain = labels_of_other_rows(128)
    assert (gain == 0).all()
    assert run.rank()["gain"].max() > 0.3  # a target's label still settles its own decision
    run.set_prices({"y": 0.6})
    assert run.ask() is None
    assert "too noisy to value" in run.stop_reason
    with warnings.catch_warnings(action="error"):
        assert labels_of_other_rows(2048)[1].median() > 0.01


def test_the_check_fails_where_chains_keep_their_own_components():
    rng = np.random.default_rng(0)
    cluster = rng.integers(12, size=400)
    x = 3 * rng.normal(size=(12, 4))[cluster] + 0.3 * rng.normal(size=(400, 4))
    clusters = pd.DataFrame(x).add_prefix("x").assign(y=cluster % 2)
    # Six distant clusters to a class can be shared among two components in many ways.
    [stuck] = joint(clusters, 380, components=2, factors=0).fit.check_inference()
    [mixing] = joint(mixed(400), 100).fit.check_inference()
    assert stuck.failed
    assert not mixing.failed


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::FutureWarning")  # ArviZ's, from xarray
def test_r_hat_falls_toward_one_with_more_draws():
    def excess(draws):
        names = ["class_shares", "class_strength", "component_strength", "residual"]
        found = az.rhat(joint(mixed(100), 60, draws=draws).fit.idata, var_names=names)
        return np.concatenate([found[name].values.ravel() for name in names]).mean() - 1

    # Even chains that never moved would lower it, since four times as many lie end to end.
    assert excess(4096) < excess(128) / 2 < 0.15


@pytest.mark.slow
def test_gibbs_agrees_with_nuts_on_the_pymc_model():
    df = mixed(46)[["smooth", "count", "y"]]  # so few that every chain fits all rows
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
