"""A user's hierarchical model, facing a site that it has not seen."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy.special import expit

from tests.tables import known, study, table

SITES = ["a", "b", "c", "d", "e", "f"]


def centred(inputs):
    with pm.Model(coords=inputs.coords) as model:
        x, site = pm.Data("x", inputs.x), pm.Data("site_idx", inputs["site"])
        spread = pm.Gamma("spread", 8, 4)
        offset = pm.Normal("offset", 0, spread, dims="site")
        weights = pm.Normal("weights", 0, 1, dims="feature")
        pm.Deterministic("p", pm.math.sigmoid(offset[site] + x @ weights))
    return model


def without_dims(inputs):
    with pm.Model() as model:
        x, site = pm.Data("x", inputs.x), pm.Data("site_idx", inputs["site"])
        offset = pm.Gamma("spread", 8, 4) * pm.Normal("z", shape=len(inputs.coords["site"]))
        weights = pm.Normal("weights", 0, 1, shape=inputs.x.shape[1])
        pm.Deterministic("p", pm.math.sigmoid(offset[site] + x @ weights))
    return model


@pytest.mark.parametrize("model", [centred, without_dims])
def test_a_new_site_has_the_doubt_of_the_spread_between_sites(model):
    truth = known(120).assign(site=np.resize(SITES, 120))
    truth.loc[truth["site"] == "a", "y"] = "yes"
    one = study(table(truth), classifier=model)
    case = {"a1": 1.0, "a2": 0.0, "b1": 1.0, "b2": 1.0}
    cases = pd.DataFrame([case] * 4).assign(site=["new", "a", None, "b"])
    found = one.predict(cases)["yes"]

    draws = one.fit.posterior.draws
    logit = draws["weights"] @ one.fit.read(cases).x[0]
    nodes, weights = np.polynomial.hermite_e.hermegauss(31)
    by_quadrature = expit(logit[:, None] + draws["spread"][:, None] * nodes) @ weights
    assert found[0] == found[2] == pytest.approx(by_quadrature.mean() / weights.sum(), abs=0.02)
    assert found[1] > found[0] + 0.05
    assert found[[1, 3]].tolist() == pytest.approx(one.predict(cases.iloc[[1, 3]])["yes"].tolist())

    policy = one.policy()
    assert policy.predict(case)["yes"][0] == pytest.approx(found[0])
    assert policy.advise({"site": "new"})["item"].notna().all()
