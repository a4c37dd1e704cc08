from dataclasses import replace
from functools import partial

import arviz as az
import numpy as np
import pandas as pd
import preliz as pz
import pymc as pm
import pytest
from scipy import stats
from scipy.special import expit, ndtr

import bayesacq as ba
from bayesacq.inference import compilation
from bayesacq.inference.checks import check_posterior
from bayesacq.inference.compilation import INTERPRETED
from bayesacq.outcomes.classes import Classes
from tests.tables import PRICES, gains, hide, known, study, table


@pytest.mark.parametrize(
    ("link", "function", "error"), [("logit", expit, 0.012), ("probit", ndtr, 1e-5)]
)
@pytest.mark.usefixtures("interpreted")
def test_marginal_probability_matches_quadrature(link, function, error):
    fit = study(classifier=ba.MarginalLogistic(link=link), mixture=ba.Mixture(2)).fit
    rows = np.arange(len(fit.rows.x))
    gaps = fit.mixture.components.condition(fit.rows.x)
    nodes = np.linspace(-8, 8, 4001)  # fine enough for the steepest draw
    weights = np.exp(-(nodes**2) / 2)
    for draw in range(0, 1024, 200):
        w, b = (fit.posterior.draws[name][draw] for name in ("weights", "intercept"))
        spread = np.linalg.norm(gaps.roots[gaps.pattern] @ w, axis=-1)
        by_component = (
            function((gaps.means @ w + b)[..., None] + spread[..., None] * nodes) @ weights
        )
        exact = (gaps.responsibilities * by_component).sum(1) / weights.sum()
        np.testing.assert_allclose(fit.probabilities(rows, [draw])[:, 1, 0], exact, atol=error)


@pytest.mark.parametrize("classes", [2, 3])
def test_predictor_and_prior_equal_the_declared_model(classes):
    fit = study(table(hide(known(classes=classes))), mixture=ba.Mixture(2)).fit
    draw = {name: values[7] for name, values in fit.posterior.draws.items()}
    point = {**draw, "ridge_log__": np.log(draw["ridge"])}
    model = fit.model
    terms = model.logp([model["label"], model["weights"]], sum=False)
    likelihood, prior = model.compile_fn(terms, inputs=model.value_vars, mode=INTERPRETED)(
        {v.name: point[v.name] for v in model.value_vars}
    )
    rows = fit.rows.training
    p = (fit.probabilities(rows, [7])[..., 0] * fit.rows.label_likelihood[rows]).sum(1)
    np.testing.assert_allclose(np.exp(likelihood), p, atol=1e-5)
    spectrum, axes = fit.mixture.principal_axes
    covariance = axes * spectrum ** draw["alignment"] @ axes.T / (draw["ridge"] * spectrum.sum())
    np.testing.assert_allclose(
        prior, stats.multivariate_normal.logpdf(draw["weights"], cov=covariance)
    )


@pytest.mark.slow
def test_laplace_matches_nuts():
    quick = study(inference=ba.Laplace(16384))
    # With larger steps, the prior's funnel makes the reference err by more than the tolerance.
    slow = quick.variant(inference=ba.NUTS(1000, chains=3, target_accept=0.99))
    np.testing.assert_allclose(quick.predict(), slow.predict(), atol=0.025)
    assert quick.risk == pytest.approx(slow.risk, rel=0.03)
    assert gains(quick)["gain"].corr(gains(slow)["gain"]) > 0.9
    assert "approximation" not in ba.diagnose(slow).warnings
    posterior = slow.fit.posterior
    apart = posterior.draws["intercept"] + 2 * (np.arange(len(posterior)) < len(posterior) / 3)
    [verdict] = check_posterior(replace(posterior, draws={"intercept": apart}))
    assert verdict.failed


def test_two_classes_through_the_many_class_path(monkeypatch):
    usual = study(inference=ba.Laplace(16384))
    expected, gain = usual.predict(), gains(usual)["gain"]
    monkeypatch.setattr(Classes, "n_outputs", 2)
    general = study(inference=ba.Laplace(16384))
    assert general.fit.posterior.draws["weights"].shape[1:] == (2, 4)
    np.testing.assert_allclose(general.predict(), expected, atol=0.025)
    assert gains(general)["gain"].corr(gain) > 0.9


@pytest.mark.slow
def test_tell_then_refit_equals_a_fresh_fit_and_compiles_nothing():
    """Nearly so: the encoding and the mixture's shape are those of the reference table."""
    truth, many, largest = known(), ba.Laplace(4096), []
    study(inference=many).predict()
    compiled = compilation._compile.cache_info().misses
    for seed in range(8):
        run = study(inference=many, criterion=ba.Random(), random_seed=seed)
        ba.simulate(run, truth, steps=12)
        fresh = study(table(run.table.frame), inference=many, random_seed=50)
        largest.append((run.predict() - fresh.predict()).abs().max(axis=None))
    assert np.mean(largest) < 0.04
    assert compilation._compile.cache_info().misses == compiled


def test_draws_that_are_moved_to_more_labels_narrow_as_new_ones_do():
    fit, rng = study(table(hide(known(400), 100, 0))).fit, np.random.default_rng(0)
    rows = fit.rows.updated(table(hide(known(400), 400, 0)))
    moved, refitted = (
        each.posterior.draws["weights"] for each in (fit.moved(rows, rng), fit.refitted(rows, rng))
    )
    np.testing.assert_allclose(moved.std(0), refitted.std(0), rtol=0.25)
    np.testing.assert_allclose(moved.mean(0), refitted.mean(0), rtol=0.15)


def test_units_and_order_of_columns_change_nothing():
    df = hide(known())
    other = df.assign(a1=df["a1"] * 1e6 + 5e8, b2=df["b2"] * 1e-5)[df.columns[::-1]]
    views = {"b": ["b2", "b1"], "a": ["a2", "a1"]}
    np.testing.assert_allclose(
        study(table(other, views=views)).predict(), study().predict(), atol=1e-4
    )


@pytest.mark.usefixtures("interpreted")
def test_a_tight_prior_shrinks_the_weights_and_the_worth_of_views():
    loose, tight = study(), study(classifier=ba.MarginalLogistic(ridge=pz.Gamma(400, 1).to_pymc))
    assert tight.fit.posterior.draws["ridge"].mean() == pytest.approx(400, rel=0.02)
    assert (
        tight.fit.posterior.draws["weights"].std() < loose.fit.posterior.draws["weights"].std() / 10
    )
    view_gain = [s.rank().query("kind == 'view'")["gain"].sum() for s in (tight, loose)]
    assert view_gain[0] < view_gain[1] / 4


@pytest.mark.usefixtures("interpreted")
def test_a_non_gaussian_prior_is_recovered_when_there_are_no_labels():
    classifier = ba.MarginalLogistic(weights=partial(pm.Laplace, mu=1, b=0.5))
    unlabelled = table(hide(known(), labelled=0), classes=["no", "yes"])
    weights = study(unlabelled, classifier=classifier).fit.posterior.draws["weights"]
    assert np.abs(weights - 1).mean() == pytest.approx(0.5, rel=0.15)


@pytest.mark.slow
def test_arviz_just_works(tmp_path):
    run = study(table(hide(known(), labelled=40)))
    idata = run.fit.idata
    assert list(idata.posterior["feature"].values) == ["a1", "a2", "b1", "b2"]
    assert az.summary(idata, round_to="none")["r_hat"].max() < 1.05
    assert (
        -40 * np.log(2)
        < az.loo(idata).elpd
        < idata.log_likelihood["label"].mean(("chain", "draw")).sum() + 5
    )
    blind = run.variant(classifier=ba.MarginalLogistic(ridge=pz.Gamma(400, 1).to_pymc))
    assert az.compare({"blind": blind.fit.idata, "default": idata}).index[0] == "default"
    sensitivity = [az.psense_summary(s.fit.idata).loc["ridge", "likelihood"] for s in (run, blind)]
    assert sensitivity[0] > 2 * sensitivity[1]
    ridge = idata.posterior["ridge"].values
    np.testing.assert_allclose(
        idata.log_prior["ridge"], stats.lognorm.logpdf(ridge, 3, 0, np.exp(0.5))
    )
    az.plot_ppc_pava(idata)
    idata.to_netcdf(tmp_path / "fit.nc")
    np.testing.assert_array_equal(az.from_netcdf(tmp_path / "fit.nc").posterior["ridge"], ridge)


def test_new_rows_are_predicted_like_the_tables_own():
    run = study()
    df = hide(known()).drop(columns="y").iloc[::-1]
    pd.testing.assert_frame_equal(run.predict(df), run.predict().iloc[::-1], atol=1e-6)
    with pytest.raises(ValueError, match="b2"):
        run.predict(df.drop(columns="b2"))


def test_a_class_that_is_declared_but_unseen_stays_possible():
    p = study(table(classes=["no", "yes", "maybe"], prices=PRICES)).predict()
    assert list(p.columns) == ["no", "yes", "maybe"]
    assert 0.02 < p["maybe"].mean() < p["yes"].mean()


def test_a_value_past_all_others_is_not_cut_short():
    df = hide(known(), hidden=0.1)
    run, row = study(table(df)), df.index[df["a1"].isna()][0]
    run.predict()
    run.record(row, {"a1": 9.0})
    told, fresh = (np.nanmax(s.fit.rows.x[:, 0]) for s in (run, study(run.table)))
    assert told == pytest.approx(fresh, rel=0.15)


def test_a_rare_class_is_believed_to_be_rare():
    truth = known(rows=120, strength=0).assign(y=np.resize(["yes"] + ["no"] * 29, 120))
    p = study(table(hide(truth, labelled=60))).predict()["yes"]
    assert p.mean() < 0.075  # a Beta(1, 1) prior gives 3 / 62


def test_the_prior_does_not_jump_when_the_last_gap_is_filled():
    rng = np.random.default_rng(0)
    df = pd.DataFrame(rng.normal(size=(30, 20))).add_prefix("x").assign(y=[0, 1] * 15)
    gappy = df.copy()
    gappy.iloc[0, 0] = np.nan
    before, after = (study(ba.Table(d, label="y")).fit.mixture.principal_axes for d in (gappy, df))
    np.testing.assert_allclose(before[0], after[0], rtol=0.1)


def test_prior_sensitivity_is_quiet_on_a_healthy_fit_and_not_on_a_conflict():
    healthy = study(table(hide(known(rows=400), labelled=300)))
    conflict = healthy.variant(classifier=ba.MarginalLogistic(intercept=pz.Normal(2, 0.2).to_pymc))
    quiet, loud = (
        az.psense_summary(s.fit.idata, var_names=["weights", "intercept"])["diagnosis"] == "✓"
        for s in (healthy, conflict)
    )
    assert quiet.all() and not loud.all()


@pytest.mark.parametrize("classes", [["no", "yes"], ["yes", "no"]])
def test_coefficients_say_which_class_they_favour(classes):
    fit = study(table(hide(known(), labelled=60), classes=classes)).fit
    weight = fit.idata.posterior["weights"].sel(feature="a1").mean()
    assert weight["favours"] == ("yes" if weight > 0 else "no")
    assert fit.precision.index.name == f"favours {classes[1]!r}"
