"""What an analyst can ask of the draws that rank, and of other priors."""

from functools import partial

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest

import bayesacq as ba
from tests.tables import PRICES, hide, known, numeric_table, study, table

TABLES = {
    "two classes": table,
    "three classes": lambda: table(hide(known(classes=3), 30)),
    "count": partial(numeric_table, "count"),
}
SCEPTIC = partial(pm.LogNormal, mu=9, sigma=0.3)


@pytest.mark.parametrize("model", [None, ba.MarginalLogistic()])
@pytest.mark.parametrize("name", TABLES)
def test_the_posteriors_mean_is_the_prediction(name, model, tmp_path):
    run = study(TABLES[name](), classifier=model)
    tree = ba.to_arviz(run, top=30)
    posterior, predicted = tree["posterior"], run.predict()
    assert set(posterior["row"].values) == {*run.table.targets, *run.rank()["row"][:30]}
    mean = posterior["mu" if name == "count" else "p"].mean(("chain", "draw")).to_pandas()
    expected = {"two classes": "yes", "count": "mean"}.get(name, predicted.columns)
    np.testing.assert_allclose(mean, predicted.loc[mean.index, expected], rtol=1e-4)

    shares = posterior["member_name"].to_series().value_counts(normalize=True)
    weights = run.fit.model_weights
    np.testing.assert_allclose(shares.reindex(weights.index, fill_value=0), weights, atol=0.005)
    assert (
        weights.index[posterior["member"].values.ravel()] == posterior["member_name"].values.ravel()
    ).all()
    assert az.loo(tree).n_data_points == run.fit.rows.known.sum()
    tree.to_netcdf(tmp_path / "tree.nc")
    assert az.from_netcdf(tmp_path / "tree.nc")["acquisition"].sizes["candidate"] == 30


def test_a_gain_is_split_into_its_own_row_and_the_others():
    on = table(targets=[f"r{at}" for at in range(40, 80)])
    run = study(on, classifier=None)
    ranking = run.rank()
    found = ba.to_arviz(run, len(ranking))["acquisition"].to_dataset().to_dataframe()
    figures = ["gain", "price", "mcse"]
    np.testing.assert_array_equal(found[figures], ranking[figures])
    np.testing.assert_allclose(found["own"] + found["others"], found["gain"])
    is_target, is_label = found["row"].isin(on.targets), found["kind"] == "label"
    assert not found["own"][~is_target].any()
    assert not found["others"][is_target & ~is_label].any()
    labels = found[is_target & is_label].set_index("row")
    # A target's label saves all that its row was at risk of.
    at_risk = run.decide()["risk"][labels.index]
    assert labels["own"].sum() == pytest.approx(at_risk.sum(), rel=0.1)
    assert labels["others"].sum() > 0


@pytest.mark.parametrize("criterion", [ba.Random(), ba.InformationGain()])
def test_other_gains_have_no_such_parts(criterion):
    acquisition = ba.to_arviz(study(criterion=criterion), 3)["acquisition"]
    assert acquisition["own"].isnull().all() and acquisition["gain"].notnull().all()


def test_with_nothing_for_sale_the_posterior_is_still_there():
    tree = ba.to_arviz(study(table(prices={})))
    assert (tree["acquisition"].sizes["candidate"], tree["posterior"].sizes["row"]) == (0, 66)


def test_priors_go_by_name_to_the_members_that_have_them():
    run, effect = study(classifier=None), partial(pm.Normal, mu=2, sigma=0.1)
    other = run.variant(priors={"ridge": SCEPTIC, "amplitude": SCEPTIC, "a1": effect})
    assert other.parts.classifier == ba.Average(
        ba.MarginalLogistic(ridge=SCEPTIC, priors={"a1": effect}),
        ba.JointMixture(),
        ba.GaussianProcess(amplitude=SCEPTIC),
        ba.NoSignal(),
    )
    linear = other.variant(priors={"a2": effect, "a1": None}).parts.classifier.first_member
    assert (linear.ridge, linear.priors) == (SCEPTIC, {"a2": effect})
    assert run.variant(priors={}).parts.classifier == run.parts.classifier


@pytest.mark.parametrize(
    ("model", "priors", "message"),
    [
        (None, {"rigde": SCEPTIC}, "Did you mean 'ridge'"),
        (None, {"ridge": 3}, "must be a callable"),
        (None, [SCEPTIC], "a mapping"),
        (ba.GaussianProcess(), {"a1": SCEPTIC}, "Only MarginalLogistic"),
        (ba.GaussianProcess(), {"ridge": SCEPTIC}, "'ridge' is not a prior"),
        (lambda inputs: None, {"ridge": SCEPTIC}, "sets its own priors"),
    ],
)
def test_a_prior_that_has_no_place_is_refused(model, priors, message):
    with pytest.raises(ValueError, match=message):
        study(classifier=model).variant(priors=priors)


def test_a_feature_that_is_named_as_a_prior_is_ambiguous():
    on = ba.Table(known().rename(columns={"a1": "ridge"}), label="y")
    with pytest.raises(ValueError, match="both a feature and a prior"):
        study(on).variant(priors={"ridge": SCEPTIC})


@pytest.mark.slow
def test_variants_say_whether_they_would_stop_and_what_they_would_spend():
    on = table(hide(known(), 30), prices={view: PRICES[view] for view in "ab"})
    run = study(on, criterion=ba.RiskReduction(2))
    variants = {"sceptic": {"priors": {"ridge": SCEPTIC}}, "poor": {"budget": 0.1}}
    found = ba.compare_variants(run, variants | {"doubt": {"criterion": ba.Uncertainty()}})
    assert not run.pending
    stopping = found.stopping
    assert stopping["stops"].tolist() == [False, True, False, False]
    assert stopping.loc["current", "next"] == run.variant().ask()
    assert "worth its price" in stopping.loc["sceptic", "reason"]
    assert stopping["spend"][1:3].tolist() == [0, pytest.approx(0.1)]
    assert pd.isna(stopping.loc["doubt", "spend"])
    ba.simulate(run, known())
    assert stopping.loc["current", "spend"] == pytest.approx(run.spent, rel=0.4)
    assert "stop" in repr(found)
