"""A user's hierarchical model, facing a site that it has not seen."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy.special import expit

import bayesacq as ba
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


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayesacq.UnfamiliarCaseWarning")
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


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_site_has_one_spelling_rule_and_a_new_one_gets_a_warning():
    truth = known(60).assign(site=np.resize(["Malmö", "Lund", "Lund", "LUND "], 60), note="seen")
    one = study(table(truth), classifier=centred)
    assert one.fit.model.coords["site"] == ("Lund", "Malmö")
    cases = known(1).iloc[[0] * 3].assign(site=["Malmö", " malmo\u0308", "Lund"], note="unseen")
    for predict in (one.predict, one.policy().predict):
        first, same, other = predict(cases)["yes"]
        assert first == pytest.approx(same) and first != pytest.approx(other)
        with pytest.warns(ba.UnfamiliarCaseWarning, match="'site' = 'Ystad'"):
            predict(cases.assign(site="Ystad"))
        with pytest.raises(ValueError, match="Did you mean 'site'"):
            predict(cases.rename(columns={"site": "Site"}))


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("source", ["named", "dtype", "file"])
def test_whole_numbers_that_are_declared_as_sites_stay_sites(source, tmp_path):
    truth = known(60).assign(site=np.resize([30, 4, 200], 60))
    if source == "file":
        truth.astype({"site": float}).to_csv(tmp_path / "t.csv", index_label="id")
        views = 'views = { a = ["a1", "a2"], b = ["b1", "b2"] }'
        (tmp_path / "s.toml").write_text(f'label = "y"\ncategorical = ["site"]\n{views}')
        with pytest.warns(UserWarning, match="'site' ends in"):
            on = ba.read_table(tmp_path / "t.csv", tmp_path / "s.toml")
    elif source == "dtype":
        on = table(truth.astype({"site": "category"}))
    else:
        on = table(truth, categorical=["site"])
    study(on, classifier=centred, path=tmp_path / "j.jsonl").add_rows(
        truth.head(3).set_axis(list("xyz")).assign(site=[4.0, "30", 7])
    )
    one = ba.Study.load(tmp_path / "j.jsonl", classifier=centred)
    assert sorted(map(float, one.fit.model.coords["site"])) == [4, 7, 30, 200]
    chances = one.predict(truth.iloc[[2] * 3].assign(site=[200, 200.0, "200"]))["yes"]
    assert chances.tolist() == pytest.approx([one.predict()["yes"].iloc[2]] * 3)


def test_a_model_that_the_user_has_open_is_left_alone():
    one = study(table(known(60).assign(site=np.resize(SITES, 60))), classifier=centred)
    with pm.Model("mine") as mine:
        pm.Normal("spread")
        assert one.fit.model.parent is None and len(one.predict()) == 60
        assert pm.modelcontext(None) is mine
    assert list(mine.named_vars) == ["mine::spread"] and not mine.coords
