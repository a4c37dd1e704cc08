from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from distributed import Client, LocalCluster
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import check_estimator

import bayesacq as ba
from bayesacq.analysis.diagnostics.gaps import missingness, mixture
from bayesacq.analysis.diagnostics.inference import approximation
from bayesacq.analysis.diagnostics.labels import against_labels
from bayesacq.analysis.diagnostics.ranking import reweighting, top_pick
from tests.tables import VIEWS, answer, hide, known, study, table

TRUTH = known(rows=300)
HEALTHY = table(hide(TRUTH, labelled=80))


def fixed_weights(mu):
    return ba.MarginalLogistic(weights=partial(pm.Normal, mu=mu, sigma=0.05))


def failed(check, run):
    return [finding.check for finding in check(run) if finding.failed]


@pytest.mark.slow
def test_a_healthy_study_gets_no_warning():
    run = study(HEALTHY)
    ba.simulate(run, TRUTH, steps=12)
    report = ba.diagnose(run)
    assert set(report.frame["status"]) == {"ok"}
    assert len(report.frame) == 9
    assert "calibration" in repr(report)
    assert "<table" in report._repr_html_()


@pytest.mark.usefixtures("interpreted")
def test_warns_of_an_approximation_that_misses():
    rng = np.random.default_rng(0)
    df = pd.DataFrame(rng.normal(size=(60, 40))).add_prefix("x")
    separable = ba.Table(df.assign(y=(df["x0"] > 0) * 1), label="y")
    vague = ba.MarginalLogistic(weights=partial(pm.Normal, mu=0, sigma=10))
    assert failed(approximation, study(separable, classifier=vague, inference=ba.Laplace(warmup=0)))
    hasty = ba.MarginalLogistic(weights=partial(pm.Cauchy, alpha=0, beta=3))
    assert failed(approximation, study(separable, classifier=hasty, inference=ba.Laplace(warmup=1)))
    assert not failed(approximation, study(table(hide(TRUTH, 300)), inference=ba.Laplace(warmup=0)))


@pytest.mark.slow
@pytest.mark.usefixtures("interpreted")
def test_warns_of_an_overconfident_model():
    report = ba.diagnose(study(HEALTHY, classifier=fixed_weights(3)))
    assert "calibration" in report.warnings
    assert "too sure" in report.frame.loc["calibration", "advice"]


def test_the_checks_are_found_where_they_were_released():
    from bayesacq.analysis import checks, gap_checks

    assert (checks.approximation, checks.top_pick) == (approximation, top_pick)
    assert gap_checks.mixture is mixture


def test_warns_of_a_mixture_that_does_not_fit():
    curved = hide(TRUTH.assign(b1=np.cos(2 * TRUTH["a1"])), hidden=0.05)
    assert failed(mixture, study(table(curved), mixture=ba.Mixture(1)))


def test_warns_of_too_few_draws():
    starved = study(
        table(hide(TRUTH, labelled=4), classes=["no", "yes"]),
        inference=ba.Laplace(128),
        kinds=["label"],
    )
    assert failed(reweighting, starved)
    assert failed(
        top_pick,
        study(
            HEALTHY, criterion=ba.RiskReduction(1, 1e6), inference=ba.Laplace(128), kinds=["label"]
        ),
    )


@pytest.mark.slow
def test_warns_of_promises_that_are_not_kept():
    one_step = ba.RiskReduction(plan=False)
    run = study(HEALTHY, criterion=one_step, kinds=["view"], inference=ba.Laplace(8192))
    for _ in range(16):  # every measurement comes back as the model expected, and so tells nothing
        purchase = run.ask()
        x = run.fit.rows.x[run.table.locate(purchase.rows)]
        expected = run.fit.fitter.encoder.decode(run.fit.mixture.components.condition(x).mean)
        run.tell(purchase, answer(purchase, expected.set_axis(purchase.rows)))
    assert failed(against_labels, run) == ["promises"]


def test_warns_of_gaps_that_follow_the_label():
    df = hide(TRUTH, labelled=200, hidden=0.05)
    df.loc[(TRUTH["y"] == "yes") & (np.arange(300) % 3 > 0), VIEWS["b"]] = np.nan
    assert failed(missingness, study(table(df)))


@pytest.mark.slow
@pytest.mark.usefixtures("interpreted")
def test_variants_are_compared():
    variants = {"seed": {"random_seed": 1}, "blind": {"classifier": fixed_weights([0, 3, 0, 0])}}
    result = ba.compare_variants(study(HEALTHY), variants)
    assert result.agreement.loc["current", "seed"] > 0.7 > result.agreement.loc["current", "blind"]
    assert result.regret.loc["seed", "current"] < result.regret.loc["current", "blind"]
    np.testing.assert_allclose(np.diag(result.regret), 0)
    assert list(result.top.columns) == ["current", "seed", "blind"]


@pytest.mark.parametrize("kind", ["label", "view"])
def test_an_explanation_adds_up_to_the_gain(kind):
    run = study(inference=ba.Laplace(4096))
    best = run.rank().query("kind == @kind and row > 'r2'").iloc[0]
    outcomes = ba.explain(run, best["purchase"], outcomes=60)
    assert outcomes["chance"] @ outcomes["saving"] == pytest.approx(best["gain"], rel=0.35)
    assert ((outcomes["saving"] > 0) == (outcomes["flipped"].map(len) > 0)).all()


def test_simulate_measures_as_scikit_learn_does():
    run = study(HEALTHY, budget=0)
    [start] = ba.simulate(run, TRUTH).itertuples()
    p, y = run.predict()["yes"].iloc[80:], TRUTH["y"].iloc[80:] == "yes"
    assert (start.errors, start.auc, start.log_loss) == pytest.approx(
        (((p > 0.5) != y).sum(), roc_auc_score(y, p), log_loss(y, p)), rel=1e-5
    )


def test_simulate_declines_what_the_truth_lacks():
    run = study(criterion=ba.Random(), kinds=["view"])
    ba.simulate(run, known().assign(a2=np.nan, b1=np.nan, b2=np.nan), batch=100)
    assert set(run.history["item"]) == {"a"}
    assert "for sale" in run.stop_reason


def small_comparison(executor=None):
    criteria = [ba.Random(), ba.RiskReduction(100)]
    replay = lambda seed: ba.make_replay(TRUTH, label="y", views=VIEWS, random_seed=seed)  # noqa: E731
    return ba.compare(replay, TRUTH, criteria, seeds=2, steps=3, executor=executor)


@pytest.mark.slow
def test_compare_is_the_same_on_processes_and_on_a_cluster():
    serial = small_comparison()
    ends = serial.histories.groupby(["criterion", "seed"])["errors"].last()
    assert serial.summary()["difference"].iloc[1] == (ends["RiskReduction"] - ends["Random"]).mean()
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        pd.testing.assert_frame_equal(small_comparison(pool).histories, serial.histories)
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, Client(cluster) as client:
        pd.testing.assert_frame_equal(small_comparison(client).histories, serial.histories)
        here = study(
            table(hide(known(rows=24))), criterion=ba.Refit(imputations=2), inference=ba.MAP()
        )
        there = here.variant(criterion=ba.Refit(imputations=2, executor=client))
        pd.testing.assert_frame_equal(there.rank(), here.rank())


@pytest.mark.slow
def test_plots_show_the_studys_numbers():
    run = study(HEALTHY, budget=0.4)
    best = run.rank().iloc[0]
    ranking = ba.plot_ranking(run).axes[0]
    assert ranking.containers[0][0].get_xdata()[0] == pytest.approx(best["gain"] / best["price"])
    assert ba.plot_value_map(run).axes[0].images[0].get_array()[0, 0] == best["gain"]
    for figure in ba.plot_ranking(run, top=10**9), ba.plot_value_map(run, rows=10**9):
        assert figure.get_figheight() < len(run.rank())
    history = ba.simulate(run, TRUTH)
    np.testing.assert_allclose(ba.plot_risk(run).axes[0].lines[0].get_ydata(), history["risk"])
    assert ba.plot_promises(run).axes[0].lines[0].get_xdata()[-1] == pytest.approx(
        history["gain"].sum()
    )
    assert f"{history['auc'].iloc[-1]:.3f}" in ba.plot_roc(run, TRUTH).axes[0].lines[0].get_label()
    comparison = small_comparison()
    ends = [line.get_ydata()[-1] for line in ba.plot_comparison(comparison).axes[0].lines]
    assert ends == comparison.summary()["end"].tolist()
    plt.close("all")


@pytest.mark.slow
def test_the_estimator_passes_scikit_learns_checks():
    check_estimator(ba.BayesianClassifier(inference=ba.Laplace(128)), on_skip=None)


@pytest.mark.slow
def test_the_estimator_takes_gaps_and_categories():
    X = hide(TRUTH, hidden=0.1).drop(columns="y").assign(colour=np.resize(["red", "blue"], 300))
    assert cross_val_score(ba.BayesianClassifier(), X, TRUTH["y"], cv=2).mean() > 0.75


@pytest.mark.slow
def test_compare_judges_every_criterion_by_one_loss():
    lopsided = ba.RiskReduction([[0, 20], [1, 0]])
    result = ba.compare(HEALTHY, TRUTH, [ba.Random(), lopsided], seeds=1, budget=0)
    random, ours = result.histories[["errors", "loss", "risk"]].to_numpy()
    np.testing.assert_allclose(random, ours)
    assert ours[2] == pytest.approx(study(HEALTHY, classifier=None, criterion=lopsided).risk)


def test_simulate_keeps_its_place_after_a_part_delivery():
    run = study(HEALTHY, kinds=["view"])
    purchase = run.ask()
    run.tell(purchase, answer(purchase, TRUTH).iloc[:, :1])
    history = ba.simulate(run, TRUTH, steps=3)
    assert list(history.index) == [1, 2, 3, 4]
    assert history["risk"].iloc[-1] == run.risk


def test_promises_leave_out_steps_that_other_news_followed():
    run = study(HEALTHY)
    risks = ba.simulate(run, TRUTH, steps=3)["risk"]
    run.add_rows(hide(known(rows=40, seed=1), labelled=0).add_prefix("new", axis=0))
    ba.simulate(run, pd.concat([TRUTH, known(rows=40, seed=1).add_prefix("new", axis=0)]), steps=2)
    assert list(run.promises.index) == [1, 2, 4, 5]
    np.testing.assert_allclose(run.promises["removed"].iloc[:2], -risks.diff().iloc[1:3])


def test_a_purchase_from_the_ranking_keeps_its_promise():
    run = study(HEALTHY)
    third, risk = run.rank().iloc[2], run.risk
    run.tell(third["purchase"], answer(third["purchase"], TRUTH))
    assert run.promises.loc[1].tolist() == [third["gain"], risk - run.risk]


@pytest.mark.slow
def test_a_baselines_regret_is_in_its_scores_whatever_the_prices():
    result = ba.compare_variants(study(HEALTHY), {"doubt": {"criterion": ba.Uncertainty()}})
    score, ours = result.gains["doubt"], result.top.loc[1, "current"]
    assert ours.price != result.top.loc[1, "doubt"].price
    assert result.regret.loc["current", "doubt"] == pytest.approx(1 - score[ours] / score.max())
    assert result.regret.loc["doubt", "doubt"] == 0


def test_checks_do_not_judge_what_the_study_does_not_use():
    complete = table(hide(TRUTH, labelled=80, hidden=0))
    report = ba.diagnose(study(complete, criterion=ba.Uncertainty(), inference=ba.MAP()))
    unused = ["mixture", "reweighting", "top pick", "promises"]
    assert set(report.frame.loc[unused, "status"]) == {"unknown"}
    assert report.warnings == ["approximation"]
    assert [finding.failed for finding in top_pick(study(budget=0))] == [None]


@pytest.mark.parametrize("numbers", [{"hidden": 50}, {"labelled": -5}, {"targets": 0.1}])
def test_a_replay_refuses_impossible_numbers(numbers):
    with pytest.raises(ValueError, match=next(iter(numbers))):
        ba.make_replay(TRUTH, label="y", **numbers)


def test_the_estimator_takes_columns_named_by_numbers():
    X = TRUTH.drop(columns="y").set_axis([400, 500, 600, 700], axis=1)
    estimator = ba.BayesianClassifier(views={"blue": [400, 500], "red": [600, 700]})
    assert estimator.fit(X, TRUTH["y"]).score(X, TRUTH["y"]) > 0.75
