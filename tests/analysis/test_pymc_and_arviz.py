"""Fits among the user's own PyMC models, and in ArviZ, whatever things are called."""

from functools import partial

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import bayesacq as ba
from tests.tables import hide, known, numeric_table, study, table

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")  # ArviZ's, from xarray

MODELS = [ba.MarginalLogistic(), ba.JointMixture(), ba.GaussianProcess(), ba.CoTraining()]
NARROW = partial(pm.Normal, mu=-2, sigma=0.01)


def name_of(value):
    return value if isinstance(value, str) else type(value).__name__


def open_model():
    """With the names that the built-in models use, and other meanings."""
    with pm.Model(coords={"feature": ["mine"], "class": [7], "component": [9]}) as model:
        pm.Normal("weights", dims="feature")
    return model


def assert_untouched(model):
    assert list(model.named_vars) == ["weights"]
    assert model.coords == open_model().coords


@pytest.mark.parametrize("model", MODELS, ids=name_of)
def test_a_study_inside_an_open_model_is_the_study_outside(model):
    with open_model() as mine:
        inside = study(classifier=model)
        ranking, fit = inside.rank(), inside.fit
        declared = [fit.model, fit.rows.mixture.model]
        _ = fit.idata, ba.prior_predictive(inside), ba.effects(inside, prior=True)
        assert pm.modelcontext(None) is mine
    assert_untouched(mine)
    assert [each.parent for each in declared] == [None, None]
    pd.testing.assert_frame_equal(ranking, study(classifier=model).rank())


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:ADVI had not converged")
@pytest.mark.parametrize(
    "inference", [ba.NUTS(64, 5, 2, 0.5), ba.ADVI(max_steps=5), ba.MAP()], ids=name_of
)
def test_any_inference_leaves_an_open_model_alone(inference, interpreted):
    on = table(hide(known(20), hidden=0))
    with open_model() as mine:
        fit = study(on, criterion=ba.Random(), inference=inference).fit
        _ = fit.idata, fit.precision
    assert_untouched(mine)
    assert fit.posterior.draws["weights"].shape[1:] == (4,)


def test_columns_whose_names_pymc_refuses_get_their_own_priors(tmp_path, interpreted):
    names = ["mg/L", "mg_L", "a::b c:", 7, "7", "x__", ("t", 1)]
    rng = np.random.default_rng(0)
    df = pd.DataFrame(rng.normal(size=(30, 7)), columns=pd.Index(names, tupleize_cols=False))
    df["ward/bed"], df["y"] = ["a/1", "b: 2", "c"] * 10, ["no/yes", "a::b"] * 15
    priors = {name: partial(pm.Normal, mu=at / 10, sigma=0.001) for at, name in enumerate(names)}
    model = ba.MarginalLogistic(priors=priors | {"ward/bed": NARROW})
    run = study(ba.Table(df, label="y"), classifier=model)
    effects = ba.effects(run)["effect"]
    found = dict(zip(effects.index, effects))
    np.testing.assert_allclose([found[name] for name in names], np.arange(7) / 10, atol=0.02)
    run.fit.idata.to_netcdf(tmp_path / "fit.nc")
    posterior = az.from_netcdf(tmp_path / "fit.nc")["posterior"]
    assert not any(map(pm.util.is_transformed_name, posterior.data_vars))
    assert posterior["effect_mg_L"].mean() == pytest.approx(0.1, abs=0.01)
    assert posterior["level_ward_bed"].to_numpy().tolist() == ["a/1", "b: 2", "c"]


@pytest.mark.parametrize("model", MODELS, ids=name_of)
def test_any_names_can_be_saved_and_the_prior_shares_them(model, tmp_path):
    columns = pd.Index(["mg/L", 7, ("t", 1), "a::b c", "y"], tupleize_cols=False)
    df = hide(known(classes=3), 25).set_axis(columns, axis=1)
    df["y"] = df["y"].map({"no": "no/yes", "yes": "a::b", "maybe": 3})
    views = {"x/y": list(columns[:2]), 5: list(columns[2:4])}
    run = study(ba.Table(df, label="y", views=views), classifier=model)
    idata, prior = run.fit.idata, ba.prior_predictive(run)
    for name, tree in {"fit": idata, "prior": prior}.items():
        tree.to_netcdf(tmp_path / f"{name}.nc")
    for name, draws in idata["posterior"].items():
        assert prior["prior"][name].dims == draws.dims
        for dim in draws.dims[2:]:
            np.testing.assert_array_equal(prior["prior"][dim], draws[dim])
    assert prior["prior_predictive"]["row"].to_numpy().tolist() == list(df.index[:25])
    assert prior["observed_data"].equals(idata["observed_data"])


@pytest.mark.parametrize(
    "model, outcome",
    [(model, "classes") for model in MODELS]
    + [(ba.GaussianProcess(inducing=8), name) for name in ("positive", "count", "ordinal")]
    + [(ba.JointMixture(), "ordinal")],
    ids=name_of,
)
def test_the_prior_of_every_model_can_be_power_scaled(model, outcome):
    idata = study(
        None if outcome == "classes" else numeric_table(outcome), classifier=model
    ).fit.idata
    assert all(np.ptp(density.to_numpy()) > 0 for density in idata["log_prior"].values())
    assert az.psense_summary(idata)["prior"].max() > 0


def test_under_held_hyperparameters_the_log_prior_is_that_of_the_weights():
    fit = study(classifier=ba.CoTraining(agreement=None, graph=None, basis="linear")).fit
    draws = fit.posterior.draws
    given = pm.do(fit.model, {"ridge": draws["ridge"][0]})
    covariance = given["weights"].owner.inputs[-1].eval(mode="FAST_COMPILE")
    expected = stats.multivariate_normal(cov=covariance).logpdf(draws["weights"])
    assert list(fit.idata["log_prior"]) == ["weights"]
    np.testing.assert_allclose(fit.idata["log_prior"]["weights"].to_numpy().ravel(), expected)
