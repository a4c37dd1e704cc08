import numpy as np
import pandas as pd
import pymc as pm
import pytest

import bayesacq as ba
from bayesacq.models.custom_contract import check_output
from tests.tables import gains, hide, known, study, table


def by_site(inputs):
    with pm.Model(coords=inputs.coords) as model:
        x = pm.Data("x", inputs.x)
        site = pm.Data("site_idx", inputs["site"])
        spread = pm.HalfNormal("spread", 2)
        offset = pm.Normal("offset", 0, spread, dims="site")
        weights = pm.Normal("weights", 0, 0.7, dims="feature")
        pm.Deterministic("p", pm.math.sigmoid(offset[site] + x @ weights))
    return model


def quadratic(inputs):
    with pm.Model(coords=inputs.coords) as model:
        x = pm.Data("x", inputs.x)
        curve = pm.Normal("curve", 0, 2, dims="feature")
        pm.Deterministic("p", pm.math.sigmoid((x**2 - 1) @ curve + pm.Normal("level", 0, 2)))
    return model


def with_sites(truth):
    return truth.assign(site=np.resize(["north", "south", "west"], len(truth)))


@pytest.mark.slow
def test_a_hierarchical_model_gets_everything():
    truth = with_sites(known(rows=120))
    truth.loc[truth["site"] == "north", "y"] = "yes"
    run = study(table(hide(truth, labelled=45)), classifier=by_site, budget=0.6)
    offsets = run.fit.idata.posterior["offset"].mean(("chain", "draw")).to_series()
    assert offsets["north"] > offsets["south"] + 1
    blank = pd.DataFrame({"site": ["north", "south"]}).reindex(columns=truth.columns)
    assert run.predict(blank)["yes"].diff().iloc[1] < -0.15
    ba.simulate(run, truth, batch=3)
    assert run.stop_reason
    assert run.spent > 0.3
    assert ba.diagnose(run).frame.loc["approximation", "status"] == "ok"


def test_gaps_are_integrated_out_as_by_the_built_in_classifier():
    on = table(hide(known()).assign(site="only"))
    own = study(on, classifier=by_site, inference=ba.Laplace(2048))
    draws = own.fit.posterior.draws
    linear = study(on).fit.with_draws(
        {"weights": draws["weights"], "intercept": draws["offset"][:, 0]}
    )
    rows = np.arange(80)
    np.testing.assert_allclose(
        own.predict(), linear.average(linear.probabilities, rows), atol=0.012
    )


@pytest.mark.usefixtures("interpreted")
def test_a_non_linear_model_values_what_a_linear_one_cannot():
    truth = known(rows=200)
    truth["y"] = np.where(truth["b1"].abs() > 0.8, "yes", "no")
    on = table(hide(truth, labelled=120))
    curved, linear = study(on, classifier=quadratic), study(on)
    seen = on.frame["b1"].notna()
    accuracy = [(s.predict().idxmax(axis=1) == truth["y"])[seen].mean() for s in (curved, linear)]
    assert accuracy[0] > 0.9 > 0.75 > accuracy[1]
    ranked = gains(curved)
    assert set(ranked["item"][(ranked["gain"] / ranked["price"]).nlargest(5).index]) == {"b"}


def broken(flaw):
    def build(inputs):
        with pm.Model() as model:
            x = inputs.x if flaw == "constant" else pm.Data("x", inputs.x)
            w = pm.Poisson("w", 1, shape=4) if flaw == "discrete" else pm.Normal("w", shape=4)
            p = pm.Deterministic("q" if flaw == "unnamed" else "p", pm.math.sigmoid(x @ w))
            if flaw == "observed":
                pm.Bernoulli("y", p, observed=np.ones(len(inputs.x)))
            if flaw == "column":
                inputs["hospital"]
        return None if flaw == "returns" else model

    return build


@pytest.mark.parametrize(
    ("flaw", "message"),
    [
        ("returns", "must return"),
        ("constant", 'pm.Data."x"'),
        ("unnamed", 'Deterministic."p"'),
        ("observed", "no observed"),
        ("discrete", "discrete variable 'w'"),
        ("column", "hospital"),
    ],
)
def test_a_broken_contract_is_told_how(flaw, message):
    with pytest.raises(ValueError, match=message):
        study(classifier=broken(flaw)).rank()


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize(
    ("classifier", "classes"),
    [(quadratic, 2), (ba.CoTraining(), 2), (ba.CoTraining(), 3), (ba.MarginalLogistic(), 3)],
)
def test_every_classifier_starts_with_no_labels(classifier, classes):
    on = table(hide(known(rows=30), labelled=0), classes=["no", "yes", "maybe"][:classes])
    run = study(on, classifier=classifier, inference=ba.Laplace(128))
    assert run.ask().kind == "label"


@pytest.mark.usefixtures("interpreted")
def test_a_model_that_mixes_rows_is_refused():
    def centred(inputs):
        with pm.Model() as model:
            x = pm.Data("x", inputs.x)
            pm.Deterministic("p", pm.math.sigmoid((x - x.mean(0)) @ pm.Normal("w", shape=4)))
        return model

    with pytest.raises(ValueError, match="alone"):
        study(classifier=centred, inference=ba.Laplace(128)).predict()


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("p", [[0.2, 1.3]], "must be probabilities"),
        ("p", [[-0.2, 0.3]], "must be probabilities"),
        ("p", [[[0.2, 0.3], [0.5, 0.5]]], "must be probabilities"),
        ("p", [[0.2, 0.3, 0.4]], "a row for each row"),
        ("mu", [[0, np.inf]], "must be finite"),
    ],
)
def test_an_output_that_breaks_the_contract_is_refused(name, values, message):
    with pytest.raises(ValueError, match=message):
        check_output(np.array(values), name, n_rows=2, n_classes=2)
