"""A forecast's budgets, ceilings and words."""

import pickle
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

import bayesacq as ba
from bayesacq.analysis.audit_outlay import AuditOutlay
from bayesacq.analysis.budget_curve import BudgetCurve, Path, count_columns, savings_by_future
from bayesacq.analysis.forecasting import _start
from bayesacq.analysis.on_offer import for_sale, ranking_of
from bayesacq.planning.futures import Future
from tests.annotated import of_classes, table_of
from tests.tables import hide, known, measured, study, table

SMALL = hide(known(rows=40))


def curve_of(saved, paid, surplus=0):
    """Futures with these running savings, out of a risk of 1,000."""
    paid = np.array(paid, float)
    rest = surplus + 0 * paid, paid, np.zeros((0, len(paid))), paid
    paths = [Path(s, s, 1000 - s, *rest) for s in np.array(saved, float)]
    return BudgetCurve(paths, 100, 1000, 1000)


def test_budgets_are_compared_within_futures():
    luck = np.array([[0], [300], [100], [200]]) * [0, 1, 1, 1]
    sure = curve_of(luck + [0, 50, 100, 100], [0, 10, 20, 60])  # noqa: RUF005
    assert (sure.best_budget(), sure.budget_range()) == (20, (20, 20))
    gamble = np.array([[0], [80], [0], [0]]) * [0, 0, 1, 1]
    unsure = curve_of(luck + gamble + [0, 50, 50, 50], [0, 10, 20, 60])
    assert (unsure.best_budget(), unsure.budget_range()) == (20, (10, 20))


def test_noise_does_not_put_a_budget_that_forgoes_clear_gains_among_the_best():
    saved = np.array([[0], [900], [0], [0]]) * [0, 0.1, 0.5, 1]
    assert curve_of(saved, [0, 10, 20, 60]).budget_range() == (0, 60)
    assert curve_of(saved, [0, 10, 20, 60], [0, 50, 100, 101]).budget_range() == (20, 60)


def test_a_saving_is_a_share_of_the_risk_however_lucky_the_futures():
    savings = savings_by_future(np.array([900.0, 30, 60]), np.array([300.0, 10, 20]), 100)
    np.testing.assert_allclose(savings, 75)


def test_futures_with_the_same_total_each_keep_their_own_saving():
    saved = np.array([10.0, 30, 80])
    np.testing.assert_allclose(savings_by_future(saved, 100 - saved, 100), saved)


@pytest.mark.slow
def test_a_vast_budget_gives_the_advice_of_one_that_is_just_enough():
    run = study(table(SMALL), criterion=ba.RiskReduction(1))
    everything = run.rank()["price"].sum()
    enough, vast = (ba.forecast(run, budget, 3) for budget in (everything, 1e9))
    assert 0 < vast.budget_range[0] <= vast.best_budget <= vast.budget_range[1] <= everything
    assert vast.best_budget == pytest.approx(enough.best_budget, rel=0.1)
    assert (vast.curve.index[-1], vast.wants_more) == (1e9, False)
    assert vast.curve.loc[5e8, "paid"] == vast.curve["paid"].iloc[-1]
    assert "unspent" in vast.headline()


@pytest.mark.parametrize("seed", [0, 1])
def test_every_label_saves_the_studys_own_risk_and_a_view_less(seed):
    run = study(table(SMALL), random_seed=seed)
    ceilings = ba.forecast(run, 0.1, 3).ceilings
    assert ceilings["all labels"] == ceilings["everything"] == pytest.approx(run.risk)
    assert 0 < ceilings["a"] < 0.5 * run.risk


@pytest.mark.parametrize("loss", [ba.AbsoluteError(), 1])
def test_a_populations_saving_is_what_labels_drawn_in_that_future_would_show(loss):
    run = study(
        table(hide(measured(rows=60), 8, hidden=0), outcome=ba.Continuous(tails=None)),
        criterion=ba.RiskReduction(loss, population=1e6),
    )
    rng, fit = np.random.default_rng(0), run.fit
    future = Future.drawn(risk := run.criterion.decision_risk(fit), 0, rng)
    after = future.answered(fit, for_sale(run)[0], rng)
    cases = fit.cases(np.flatnonzero(risk.population_weights))
    labels = fit.predict(cases, [0] * 4000).sample(rng)
    now, later = (risk.loss.decide(b.mean_statistics(risk.loss, cases)) for b in (fit, after))
    power = 2 if loss == 1 else 1
    fall = abs(labels - now[:, None]) ** power - abs(labels - later[:, None]) ** power
    assert future.saving(after) == pytest.approx(1e6 * fall.mean(), rel=0.05)


def test_a_forecast_does_not_warn_of_settings_that_it_made_itself(recwarn):
    ba.forecast(study(table(SMALL), classifier=ba.JointMixture()), 0.1, 2)
    assert all("too noisy" in str(warning.message) for warning in recwarn)


def test_a_study_without_draws_is_forecast_as_one_with_them():
    labels = {"kinds": ["label"], "budget": 2, "random_seed": 0}
    refits = study(table(SMALL), criterion=ba.Refit(100), inference=ba.MAP(), **labels)
    draws = refits.variant(criterion=ba.RiskReduction(100), inference=ba.Laplace(256))
    one, other = (ba.forecast(each, futures=2).curve for each in (refits, draws))
    assert one["paid"].iloc[-1] > 0
    assert np.allclose(one["saving"] / refits.risk, other["saving"] / draws.risk)


def test_every_future_starts_with_what_the_study_asks_for():
    run = study(table(SMALL), budget=0.05)
    bought = ba.forecast(run, futures=2).curve.iloc[-1]
    assert bought[f"bought {run.ask().item}"] == 1
    assert np.array_equal(_start(run, run.criterion, 0.05, None)[1].gain, ranking_of(run).gain)


def test_free_purchases_are_counted():
    forecast = ba.forecast(study(table(SMALL, prices={"a": 0})), 1, 3)
    assert forecast.curve["saving"].iloc[0] > 0 == forecast.best_budget
    assert "what is free" in forecast.headline()


@pytest.mark.parametrize(("budget", "words"), [(0.1, "too small"), (0.3, "larger budget")])
def test_a_short_budget_is_not_taken_for_a_useless_one(budget, words):
    forecast = ba.forecast(study(table(SMALL, prices={"y": 0.2})), budget, 3)
    assert forecast.wants_more
    assert words in forecast.headline()


@pytest.mark.slow
def test_names_that_collide_keep_their_own_ceilings_and_counts():
    views = {"everything": ["a1"], "all labels": ["a2"], 1: ["b1"], "1": ["b2"]}
    prices = {"y": 0.2, "everything": 0.01, "all labels": 0.02, 1: 0.03, "1": 0.04}
    forecast = ba.forecast(study(table(SMALL, views=views, prices=prices)), 1, 2)
    renamed = ["everything (view)", "all labels (view)"]
    assert list(forecast.ceilings.index) == ["all labels", *renamed, 1, "1", "everything"]
    counts = forecast.curve.filter(like="bought")
    np.testing.assert_allclose(counts @ list(prices.values()), forecast.curve["paid"])
    assert len(count_columns([("view", "all features"), ("row", "all features")])) == 2


def test_a_forecast_pickled_before_it_had_a_range_still_prints_and_plots():
    forecast = replace(ba.forecast(study(table(SMALL)), 0.2, 2))
    for name in ("budget_range", "chance_it_runs_out", "origin"):
        del vars(forecast)[name]
    older = pickle.loads(pickle.dumps(forecast))
    assert "budget" in repr(older)
    assert older.wants_more == (older.best_budget > 0.18)
    assert ba.plot_forecast(older).axes


def with_crowd(criterion, budget):
    crowd = table_of(of_classes({"a": 0.1, "b": 0.3, "c": 0.2, "d": 0.4}, 60), answered=0.05)
    return ba.Study(crowd, ba.MarginalLogistic(), criterion, budget=budget, random_seed=0)


def test_a_forecast_values_auditions_for_its_own_budget():
    def auditions(own_budget):
        run = with_crowd(ba.RiskReduction(10), own_budget)
        return _start(run, run.criterion, 30, np.random.default_rng(0))[1].audition

    assert auditions(30).max() > 0
    np.testing.assert_allclose(auditions(0), auditions(30))


def test_a_criterion_of_ones_own_scores_a_crowds_answers_once():
    calls = []

    class Counting(ba.RiskReduction):
        def score(self, fit, candidates, rng):
            calls.append(len(candidates))
            return super().score(fit, candidates, rng)

    run = with_crowd(Counting(10), 30)
    run.rank()
    before = len(calls)
    ranking_of(run)
    assert len(calls) == before > 0


@pytest.mark.parametrize(
    ("share", "budget", "settings"),
    [
        (0.1, 3, {}),
        (0.9, 0.6, {}),  # all goes to the audit
        (0.7, 3, {"setup_prices": {"y": 2}}),
        (0.8, 300, {"prices": {"y": 30}, "setup_prices": {"y": 7}}),  # no label is worth choosing
        pytest.param(0.5, 20, {}, marks=pytest.mark.slow),  # every label is bought, once
    ],
)
def test_a_forecast_pays_for_the_audit_as_the_study_does(share, budget, settings):
    truth = known(rows=50)
    run = study(table(hide(truth, 20), **settings), kinds=["label"], audit=share, budget=budget)
    end = ba.forecast(run, futures=2).curve.iloc[-1]
    ba.simulate(run, truth)
    assert end["bought y"] == len(run.state.steps)
    assert end["paid"] == pytest.approx(run.spent)


@pytest.mark.parametrize("budget", [4, 5])
def test_an_audits_label_comes_before_views_if_the_budget_can_pay_for_it(budget):
    truth = known(rows=50)
    on = table(hide(truth, 20), prices={"y": 5, "a": 0.05, "b": 0.05})
    run = study(on, criterion=ba.RiskReduction(3), audit=0.5, budget=budget)
    end = ba.forecast(run, futures=2).curve.iloc[-1]
    ba.simulate(run, truth)
    kinds = [step.pick.purchase.kind for step in run.state.steps]
    assert end["bought y"] == kinds.count("label") == budget - 4
    assert (end["bought a"] + end["bought b"] > 0) == ("view" in kinds)


def test_a_free_label_waits_for_an_audits_label_that_has_a_price():
    good, saved, free = ("label", "y"), np.array([0.0, 9]), np.zeros(2)
    path = Path(saved, saved, 9 - saved, saved, free, np.array([[0.0, 1]]), free)
    audited = AuditOutlay(0.5, good, 0, 0, 9, 9, price=2, setup=0).added_to(path, [good])
    curve = BudgetCurve([audited] * 2, 4, 9, 9).frame([good])
    assert list(curve.loc[[0, 2, 4], "saving"]) == [0, 9, 9]
    assert list(curve.loc[[0, 2, 4], "paid"]) == [0, 2, 4]


def test_an_audits_labels_save_nothing_in_a_forecast_made_midway():
    truth = known(rows=50)
    run = study(table(hide(truth, 20)), kinds=["label"], audit=0.3, budget=0.8)
    ba.simulate(run, truth)
    run.set_budget(2.8)
    own, end = len(run.state.steps) - len(run.state.audited), ba.forecast(run, futures=2)
    with mock.patch.object(AuditOutlay, "of", return_value=None):
        free = ba.forecast(run, futures=2).curve
    ba.simulate(run, truth)
    chosen = len(run.state.steps) - len(run.state.audited) - own
    assert chosen == 7
    assert end.curve["saving"].iloc[-1] == free.loc[free["bought y"] == chosen, "saving"].iloc[-1]
    assert end.chance_it_runs_out == 1
