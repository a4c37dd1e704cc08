"""Gains against brute force, and against retraining."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import entr

import bayesacq as ba
from bayesacq.beliefs.encoded_table import EncodedTable
from bayesacq.criteria import target_risk
from bayesacq.criteria.label_runs import label_run
from bayesacq.data.candidates import as_candidates
from bayesacq.features.outliers import inlier_probability
from bayesacq.inference.distribution import Distribution
from tests.tables import PRICES, gains, hide, known, study, table

LOPSIDED = pd.DataFrame([[0, 30, 8], [10, 0, 12], [5, 20, 0]], *[["no", "yes", "maybe"]] * 2)
MANY_DRAWS = ba.Laplace(8192)


def brute_force(run, purchase, risk, values=400, draws=slice(None)):
    """Risk now less risk after, with a loop over outcomes and Bayes' rule on the draws."""
    fit, rng = run.fit.resampled(np.arange(run.fit.n_draws)[draws]), np.random.default_rng(0)
    [row] = fit.table.locate(purchase.rows)
    others = fit.targets[fit.targets != row]
    p, evidence = fit.probabilities(others).astype(float), fit.rows.label_likelihood[row, :, None]
    if purchase.kind == "label":
        own = fit.probabilities(np.array([row]))[0] * evidence
        joints = np.array([own * said[:, None] for said in fit.table.confusion(purchase.item).T])
    else:
        gaps = fit.mixture.components.condition(fit.rows.x[[row]])
        x = gaps.sample(rng.random((1, values)), rng.normal(size=(1, values, 4)))[0]
        x = np.where(np.isin(fit.rows.coords["feature"], purchase.columns), x, fit.rows.x[row])
        joints = fit.probabilities(np.full(values, row), x=x) * evidence
    joints = joints / joints.sum((0, 1))

    def total_risk(joint):
        weights = joint.sum(0) / joint.sum()
        own = risk((joint.sum(1) / joint.sum())[None]).sum() * (row in fit.targets)
        return risk(p @ weights).sum() + own

    return total_risk(joints.sum(0)) - sum(j.sum(0).mean() * total_risk(j) for j in joints)


def leaders(run, count=3):
    """Of each kind and item, among labelled rows and among the others."""
    ranking = run.rank()
    labelled = ranking["row"].isin(run.table.frame.dropna(subset="y").index)
    return ranking.groupby([ranking["kind"], ranking["item"], labelled]).head(count)


@pytest.mark.slow
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("criterion", ["risk", "entropy"])
def test_every_single_row_purchase_against_brute_force(classes, criterion):
    on = table(
        hide(known(classes=classes)),
        prices={**PRICES, "a1": 0.03},
        annotators={"nurse": ba.Annotator(price=0.05, error=0.2)},
    )
    loss = LOPSIDED.loc[list(on.classes), list(on.classes)]
    chosen, risk = {
        "risk": (ba.RiskReduction(loss), lambda p: (p @ loss.to_numpy().T).min(1)),
        "entropy": (ba.PredictiveInformation(), lambda p: entr(p).sum(1)),
    }[criterion]
    kinds = ("label", "view", "cell", "row")
    run = study(on, criterion=chosen, kinds=kinds, inference=MANY_DRAWS)
    first = run.rank().query("item == 'nurse'")["purchase"].iloc[0]
    run.tell(first, "yes")  # so that a second opinion is among the candidates
    ranking = run.rank()
    second = ranking[(ranking["row"] == first.rows[0]) & (ranking["item"] == "y")]
    purchases = [*leaders(run, 1)["purchase"], *second["purchase"]]
    assert {p.kind for p in purchases} == set(kinds)
    fine = chosen.rescore(run.fit, as_candidates(run.table, purchases), np.random.default_rng(1))
    same_draws = slice(MANY_DRAWS.draws // 2, None)  # those that `rescore` takes
    exact = np.array([brute_force(run, p, risk, 1600, same_draws) for p in purchases])
    assert (np.abs(fine.gain - exact) < 4 * fine.mcse + 0.15 * exact).all()
    assert fine.gain.sum() == pytest.approx(exact.sum(), rel=0.06)


@pytest.mark.slow
def test_reweighting_agrees_with_retraining():
    run = study(inference=ba.Laplace(2048), kinds=("label", "view", "deployment"))
    candidates = as_candidates(run.table, leaders(run, 1)["purchase"].tolist())
    fast = run.criterion.rescore(run.fit, candidates, np.random.default_rng(0))
    slow = ba.Refit(10, imputations=40).score(run.fit, candidates, np.random.default_rng(1))
    assert candidates.of_kind("deployment").any()
    assert (
        np.abs(fast.gain - slow.gain) < 4 * np.hypot(fast.mcse, slow.mcse) + 0.15 * slow.gain
    ).all()


def test_a_deployment_to_labelled_rows_is_not_the_sum_of_its_rows():
    df = hide(known(rows=200), labelled=100, hidden=0)
    df.loc[df.index[:100], ["b1", "b2"]] = np.nan
    # Under the default prior, a view that no labelled row has makes every gain very noisy.
    model = ba.MarginalLogistic(ridge=Distribution("Gamma", alpha=2, beta=4))
    on = table(df, setup_prices={"b": 3})
    ranking = study(on, classifier=model, kinds=("view", "deployment")).rank()
    whole, parts = (ranking.query("kind == @kind") for kind in ("deployment", "view"))
    assert whole["price"].item() == pytest.approx(3 + 100 * 0.05)
    assert 1.5 * parts["gain"].max() < whole["gain"].item() < 0.7 * parts["gain"].sum()


def test_the_papers_plain_difference_has_the_same_expectation():
    run = study(inference=ba.Laplace(4096), kinds=["label"])
    candidates = as_candidates(run.table, run.rank()["purchase"].head(6).tolist())
    paired, plain = (
        ba.Refit(10, paired=flag).score(run.fit, candidates, np.random.default_rng(0)).gain
        for flag in (True, False)
    )
    assert plain.mean() == pytest.approx(paired.mean(), rel=0.35)


def test_refit_gives_the_same_gains_on_an_executor():
    small = table(hide(known(rows=24)))
    serial = study(small, criterion=ba.Refit(imputations=2), inference=ba.MAP())
    with ThreadPoolExecutor(2) as pool:
        spread = serial.variant(criterion=ba.Refit(imputations=2, executor=pool))
        pd.testing.assert_frame_equal(serial.rank(), spread.rank())


def test_a_perfect_annotator_is_the_label_and_a_coin_is_nothing():
    people = {
        "oracle": ba.Annotator(0.2, 0),
        "nurse": ba.Annotator(0.2, 0.2),
        "coin": ba.Annotator(0.2, 0.5),
    }
    run = study(table(annotators=people), kinds=["label"], budget=0)
    gain = run.rank().pivot(index="row", columns="item", values="gain")
    close = np.isclose(gain["oracle"], gain["y"], rtol=1e-4)
    assert (~close).sum() <= 4  # the leaders are rescored on other draws
    assert gain["coin"].max() < 0.05 * gain["y"].median()
    assert (gain["nurse"] < gain["y"]).all()

    by_oracle, by_label = run.variant(budget=None), run.variant(budget=None)
    by_oracle.tell(ba.Purchase("label", "oracle", ("r20",), ("y",), 0.2), "yes")
    by_label.tell(ba.Purchase("label", "y", ("r20",), ("y",), 0.2), "yes")
    pd.testing.assert_frame_equal(by_oracle.predict(), by_label.predict())
    assert "r20" not in set(by_oracle.rank()["row"])


@pytest.mark.parametrize("criterion", [ba.Refit(10), ba.InformationGain()])
def test_an_annotators_gain_shrinks_by_how_often_they_are_unsure(criterion):
    nurse = {"nurse": ba.Annotator(pd.Series({"r20": 0.1}), 0.1)}

    def gain(said):
        df = hide(known()).assign(nurse=pd.Series(said, ["r30", "r31", "r32"], object))
        run = study(table(df, prices={}, annotators=nurse), criterion=criterion)
        return run.rank()["gain"].item()

    assert gain("unsure") / gain(None) == pytest.approx(1 / 4)


def test_a_noisy_answer_enters_the_likelihood_as_noisy():
    run = study(table(annotators={"nurse": ba.Annotator(0.1, 0.3)}), inference=MANY_DRAWS)
    p = run.fit.probabilities(np.arange(80))[:, 1].astype(float)
    weights = np.prod(0.3 * (1 - p[20:26]) + 0.7 * p[20:26], axis=0)
    for row in range(20, 26):
        run.tell(ba.Purchase("label", "nurse", (f"r{row}",), ("y",), 0.1), "yes")
    np.testing.assert_allclose(run.predict()["yes"], p @ weights / weights.sum(), atol=0.02)


def test_the_ranking_decides_between_cheap_and_sure():
    def first(price):
        return (
            study(table(annotators={"nurse": ba.Annotator(price, 0.1)}), kinds=["label"]).ask().item
        )

    assert (first(0.01), first(0.19)) == ("nurse", "y")


def test_population_scales_learning_but_not_a_targets_own_view():
    on = table(targets=[f"r{i}" for i in range(50, 80)])
    small, large = (
        gains(study(on, criterion=ba.RiskReduction(1, n), budget=0)) for n in (None, 3000)
    )
    ratio = (large["gain"] / small["gain"])[small["gain"] > 0.01]
    is_target = small["row"].isin(on.targets)
    assert ratio[~is_target].median() == pytest.approx(100, rel=1e-3)
    assert ratio[is_target & (small["kind"] == "view")].median() == pytest.approx(1, rel=1e-3)


def test_sampled_targets_give_the_same_gain_within_mcse(monkeypatch):
    on = table(hide(known(rows=600)))
    run = study(on, kinds=["label"], inference=MANY_DRAWS)
    candidates = as_candidates(on, run.rank()["purchase"].head(5).tolist())
    every = run.criterion.score(run.fit, candidates, np.random.default_rng(0))
    monkeypatch.setattr(target_risk, "MAX_TARGETS", 64)
    sampled = np.array(
        [run.criterion.score(run.fit, candidates, np.random.default_rng(s)) for s in range(40)]
    )
    np.testing.assert_allclose(sampled[:, 0].mean(0), every.gain, rtol=0.1)
    added = np.sqrt((sampled[:, 1] ** 2).mean(0) - every.mcse**2)
    np.testing.assert_allclose(added, sampled[:, 0].std(0), rtol=0.45)


def test_a_run_of_labels_against_enumeration():
    run = study(table(targets=[f"r{i}" for i in range(40, 80)]), inference=MANY_DRAWS)
    fit, rows = run.fit, np.arange(14, 40)
    order, estimate = label_run(
        run.criterion.target_risk(fit), rows, np.eye(2), 5, np.random.default_rng(0)
    )
    likelihood = np.ones((1, len(fit.posterior)))
    for p in fit.probabilities(rows[order]):
        likelihood = (likelihood[:, None] * p).reshape(-1, len(fit.posterior))
    after = np.einsum("os,tcs->otc", likelihood, fit.probabilities(fit.targets)) / len(
        fit.posterior
    )
    assert estimate.gain[-1] == pytest.approx(run.risk - 10 * after.min(2).sum(), rel=0.25)


def test_the_chance_of_junk_follows_bayes_rule():
    rows = study().fit.rows
    x = rows.x * np.linspace(0.5, 5, len(rows.x))[:, None]
    spectrum, axes = rows.mixture.principal_axes
    covariance = axes * spectrum @ axes.T
    for row, chance in zip(x, inlier_probability(rows.mixture, x)):
        if (seen := ~np.isnan(row)).any():
            genuine = 0.99 * stats.multivariate_normal.pdf(row[seen], cov=covariance[seen][:, seen])
            junk = 0.01 * stats.norm.pdf(row[seen], scale=2.5).prod()
            assert chance == pytest.approx(genuine / (genuine + junk), abs=1e-9)


def test_labels_of_junk_rows_are_not_bought(monkeypatch):
    df = hide(known(rows=200), hidden=0)
    wild = df.index[14:22]
    df.loc[wild, df.columns[:4]] = 20 * np.random.default_rng(0).choice([-1, 1], (8, 4))
    on = table(df, targets=df.index[100:], prices={"y": pd.Series(0.2, df.index[14:100])})
    assert not study(on).rank()["row"].head(10).isin(wild).any()
    monkeypatch.setattr(EncodedTable, "inlier_probability", np.ones(len(df)))
    assert study(on).rank()["row"].head(10).isin(wild).any()
