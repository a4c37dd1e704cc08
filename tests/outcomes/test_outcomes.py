"""Labels that are numbers or grades: known answers, refitting, and every door."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from sklearn.utils.estimator_checks import parametrize_with_checks

import bayesacq as ba
from bayesacq.cli import main
from bayesacq.outcomes.names import OUTCOMES as OUTCOME_OF_NAME
from tests.tables import answer, gains, hide, measured, numeric_table, study, table

OUTCOMES = ["continuous", "positive", "count", "ordinal"]


def gaussian(inputs):
    with pm.Model(coords=inputs.coords) as model:
        pm.Deterministic("mu", pm.Data("x", inputs.x) @ pm.Normal("w", dims="feature"))
    return model


@pytest.mark.slow
def test_gains_of_labels_equal_the_gaussian_closed_form():
    truth = measured(rows=60).assign(y=lambda df: (df["y"] - 50) / 10)
    on = table(
        hide(truth, labelled=6, hidden=0),
        outcome=ba.Continuous(noise=0.5, tails=None),
        annotators={"strip": ba.Annotator(0.1, 0.7)},
    )
    run = study(on, classifier=gaussian, inference=ba.Laplace(4096))
    x = run.fit.rows.x
    covariance = np.linalg.inv(np.eye(4) + x[:6].T @ x[:6] / 0.25)
    among = x[6:] @ covariance @ x[6:].T + 0.25 * np.eye(54)
    assert run.risk == pytest.approx(10 * np.trace(among), rel=0.03)
    for source, error in {"y": 0, "strip": 0.7}.items():
        exact = 10 * (among**2).sum(0) / (np.diag(among) + error**2)
        found = run.rank().groupby("item").get_group(source).set_index("row").loc[truth.index[6:]]
        scores = (found["gain"] - exact) / found["mcse"]
        assert np.sqrt((scores**2).mean()) < 2
        assert found["gain"].sum() == pytest.approx(exact.sum(), rel=0.08)


def test_the_gain_of_a_view_is_the_variance_that_it_removes():
    run = study(table(hide(measured(rows=300), 200), outcome="continuous"), mixture=ba.Mixture(1))
    best = run.rank().query("kind == 'view'").nlargest(1, "gain").iloc[0]
    [row] = run.table.locate([best["row"]])
    x, covariance = run.fit.rows.x[row], run.fit.mixture.components.covariances[0]
    w = run.fit.posterior.draws["weights"].mean(0) * run.fit.rows.outcome.units[1]

    def explained(seen):
        pull = (w @ covariance)[seen]
        return pull @ np.linalg.solve(covariance[np.ix_(seen, seen)], pull)

    bought = run.fit.rows.view_of == "ab".index(best["item"])
    exact = 10 * (explained(~np.isnan(x) | bought) - explained(~np.isnan(x)))
    assert best["gain"] == pytest.approx(exact, abs=3 * best["mcse"])


def two_parameters(inputs):
    with pm.Model(coords=inputs.coords) as model:
        p = pm.Normal("parameters", [1, 0], [1, 2])
        of_first, of_second = (pm.Data(name, inputs[name]) for name in ("first", "second"))
        mu = of_first * p[0] + of_second * p[1] + 0 * pm.Data("x", inputs.x)[:, 0]
        pm.Deterministic("mu", mu)
    return model


@pytest.mark.slow
def test_known_values_of_information():
    """An action gains p₁ − p₂, with p₁ ~ N(1, 1) and p₂ ~ N(0, 4)."""
    df = pd.DataFrame({"first": [1, 1, 0], "second": [-1, 0, 1], "a": [0, 1, 2], "y": np.nan})
    on = ba.Table(
        df,
        label="y",
        views={"a": ["a"]},
        targets=[0],
        prices={"y": 1},
        annotators={"ten observations": ba.Annotator(1, 0.1**0.5)},
        outcome=ba.Continuous(noise=1e-3, tails=None),
    )
    criterion = ba.RiskReduction(ba.Actions({"act": lambda y: -y, "wait": 0}))
    found = gains(
        study(on, classifier=two_parameters, criterion=criterion, inference=ba.Laplace(2**14))
    )
    for item, row, exact in [
        ("y", 0, 0.47981),
        ("y", 1, 0.08332),
        ("y", 2, 0.39559),
        ("ten observations", 1, 0.07233),
    ]:
        [[gain, mcse]] = found.loc[
            (found["item"] == item) & (found["row"] == row), ["gain", "mcse"]
        ].to_numpy()
        assert gain == pytest.approx(exact, abs=3 * mcse), (item, row)
        assert mcse < 0.15 * exact


@pytest.mark.slow
@pytest.mark.parametrize(
    ("outcome", "loss"),
    [
        ("positive", 1),
        ("count", 1),
        ("ordinal", ba.AbsoluteError()),
        ("continuous", ba.AbsoluteError()),
        ("positive", ba.Threshold(1.2, miss=3)),
    ],
)
def test_the_gain_of_a_label_agrees_with_refitting(outcome, loss):
    on = numeric_table(outcome, targets=[f"r{at}" for at in range(30, 80)])
    run = study(on, criterion=ba.RiskReduction(loss), kinds=["label"], inference=ba.Laplace(2048))
    best = run.rank().query("row < 'r30' and row >= 'r20'").iloc[0]
    outcomes = ba.explain(run, best["purchase"])
    refitted = outcomes["chance"] @ outcomes["saving"]
    assert best["gain"] == pytest.approx(refitted, abs=3 * best["mcse"] + 0.15 * refitted)


@pytest.mark.slow
@pytest.mark.parametrize("outcome", OUTCOMES[:3])
def test_intervals_hold_nine_in_ten(outcome):
    truth = measured(outcome, rows=1200)
    predicted = study(table(hide(truth, 200), outcome=outcome), classifier=None).predict()[200:]
    held = truth["y"][200:].between(predicted["low"], predicted["high"]).mean()
    assert 0.86 < held < (0.97 if outcome == "count" else 0.94)  # whole ends hold more


def test_the_predictive_of_a_count_is_its_negative_binomial():
    fit = study(numeric_table("count")).fit
    row = np.flatnonzero(~np.isnan(fit.rows.x).any(1))[:1]
    predictive, draws = fit.predict(fit.cases(row), [3]), fit.posterior.draws
    centre, scale = fit.rows.outcome.units
    mu = np.exp(centre + scale * (fit.rows.x[row] @ draws["weights"][3] + draws["intercept"][3]))
    exact = stats.nbinom(1 / draws["dispersion"][3], 1 / (1 + mu * draws["dispersion"][3]))
    values, chances = predictive.nodes()
    np.testing.assert_allclose(chances[0, :6, 0], exact.pmf(values[0, :6]), atol=2e-3)
    np.testing.assert_allclose(np.ravel(predictive.moments()), np.ravel(exact.stats()), rtol=1e-4)


def test_a_wild_label_is_put_down_to_the_tails():
    clean = hide(measured(), 40, hidden=0)
    wild = clean.copy()
    wild.loc["r3", "y"] += 150

    def moved(outcome):
        means = (study(table(df, outcome=outcome)).predict()["mean"] for df in (clean, wild))
        return np.subtract(*means).abs().mean()

    assert moved("continuous") < 0.4 * moved(ba.Continuous(tails=None))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("outcome", "loss"),
    [
        ("continuous", lambda unit: 1 / unit**2),
        ("positive", lambda unit: ba.AbsoluteError(30 / unit)),
        ("continuous", lambda unit: ba.Threshold(55 * unit, 9, 4)),
    ],
)
def test_the_labels_unit_changes_no_purchase(outcome, loss):
    def bought(unit):
        truth = measured(outcome).assign(y=lambda df: df["y"] * unit)
        run = study(
            table(hide(truth), outcome=outcome),
            classifier=None,
            criterion=ba.RiskReduction(loss(unit)),
        )
        return ba.simulate(run, truth, steps=4)["purchase"].tolist()[1:]

    assert bought(1) == bought(1e-6) == bought(37e4)


@pytest.mark.slow
@pytest.mark.parametrize("outcome", OUTCOMES)
def test_every_job_works(outcome, tmp_path):
    truth, kinds = measured(outcome), ("label", "view", "cell", "row", "deployment")
    on = numeric_table(
        outcome,
        annotators={"strip": ba.Annotator(0.02, 0.2)},
        prices={"y": 0.2, "a": 0.05, "b": 0.05, "a1": 0.03},
    )
    run = study(on, classifier=None, kinds=kinds, inference=ba.Laplace(256), path=tmp_path / "j")
    assert set(run.rank().query("gain > 0")["kind"]) == set(kinds)
    history = ba.simulate(run, truth, steps=4, batch=2)
    assert history["loss"].notna().sum() == 3
    assert ("rmse" in history) == (outcome != "ordinal")
    pd.testing.assert_frame_equal(ba.Study.load(tmp_path / "j").decide(), run.decide())
    assert ba.diagnose(run).frame.loc["calibration", "status"] == "ok"
    assert run.policy().replay(truth[:3])["spent"].sum() > 0
    assert "Obtain" in repr(run.policy().tree(n_cases=20, max_branches=3))
    assert ba.effects(run).loc["b1", "effect"] > 0
    assert ba.forecast(run, 0.3, futures=2).curve["saving"].iloc[-1] != 0
    assert run.fit.idata["log_likelihood"]["label"].sizes["row"] == run.fit.rows.known.sum()


def test_a_journal_keeps_the_priors_that_an_outcomes_name_stood_for(path, monkeypatch):
    run = study(numeric_table(), path=path)
    expected = run.predict()
    assert ba.Study.load(path).table.outcome == "continuous"
    monkeypatch.setitem(OUTCOME_OF_NAME, "continuous", ba.Continuous(tails=None))
    pd.testing.assert_frame_equal(ba.Study.load(path).predict(), expected)


def test_an_estimate_by_absolute_error_is_the_median():
    run = study(numeric_table("positive"), criterion=ba.RiskReduction(ba.AbsoluteError(2)))
    rows = run.fit.targets[:10]
    labels = np.hstack(
        [run.fit.predictive(rows).sample(np.random.default_rng(s)) for s in range(20)]
    )
    decided, median = run.decide().iloc[rows], np.median(labels, 1)
    np.testing.assert_allclose(decided["decision"], median, rtol=0.03)
    np.testing.assert_allclose(decided["risk"], 2 * np.abs(labels.T - median).mean(0), rtol=0.04)


@pytest.mark.parametrize(
    ("parts", "instead"),
    [
        ({"classifier": ba.JointMixture()}, "GaussianProcess"),
        ({"classifier": ba.CoTraining()}, "GaussianProcess"),
        ({"classifier": ba.MarginalLogistic(link="probit")}, "logit"),
        ({"criterion": ba.PredictiveInformation()}, "RiskReduction"),
        ({"criterion": ba.InformationGain()}, "RiskReduction"),
        ({"criterion": ba.RiskReduction([[0, 1], [1, 0]])}, "a number"),
        ({"on": numeric_table(labelled=1)}, "centre="),
    ],
)
def test_a_pair_that_cannot_work_names_one_that_does(parts, instead):
    with pytest.raises(ValueError, match=instead):
        study(**{"on": numeric_table(), **parts})


@pytest.mark.slow
@pytest.mark.parametrize(
    "loss",
    [
        "loss = 5",
        "loss = { absolute = 5 }",
        "loss = { limit = 55, miss = 50, false_alarm = 20 }",
        "loss = { remove = { fixed = 500 }, leave = { per_unit = 10 } }",
    ],
)
def test_numbers_go_through_settings_and_a_worklist(loss, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    hide(truth := measured()).rename_axis("id").to_csv("t.csv")
    (tmp_path / "s.toml").write_text(
        f'label = "y"\noutcome = "continuous"\nprices = {{ y = 1 }}\n{loss}'
    )
    assert main(["ask", "j", "w.csv", "-n", "2", "--table", "t.csv", "--settings", "s.toml"]) == 0
    purchases = ba.Study.load("j").pending
    values = [answer(purchase, truth).iloc[0, 0] for purchase in purchases]
    pd.read_csv("w.csv").assign(value=values).to_csv("w.csv", index=False)
    assert main(["tell", "j", "w.csv"]) == 0
    told = ba.Study.load("j").table.frame["y"][[purchase.rows[0] for purchase in purchases]]
    assert told.tolist() == pytest.approx(values)


@pytest.mark.slow
@parametrize_with_checks([ba.BayesianRegressor(inference=ba.Laplace(128))])
def test_the_regressor_passes_scikit_learns_checks(estimator, check):
    check(estimator)
