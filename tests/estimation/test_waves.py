"""Waves at known chances, the estimate that rests on them, and the stop."""

import pickle
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy.optimize import minimize
from scipy.stats import binomtest, kstat

import bayesacq as ba
from bayesacq.data.columns import Column
from bayesacq.estimation import recalibration
from bayesacq.estimation.intervals import Moments
from bayesacq.estimation.predictions import Prediction
from bayesacq.estimation.sampling import chances_for, draw, highest_price
from tests.journalling import assert_same
from tests.surveys import PEOPLE, SHARE, buy, design, for_sale, survey
from tests.tables import answer

SLOPE = ba.Coefficient("y ~ dose + age", "dose")


def true_value(quantity):
    return design(survey(quantity, for_sale(known=400)))["estimate"]


def test_chances_minimise_the_variance():
    deviations = np.array([9, 5, 1, 1, 0.5, 0.2])
    best = minimize(
        lambda chances: deviations**2 @ (1 / chances),
        np.full(6, 0.5),
        bounds=[(1e-3, 1)] * 6,
        constraints={"type": "eq", "fun": lambda chances: chances.sum() - 3},
        tol=1e-12,
    )
    np.testing.assert_allclose(chances_for(deviations, 3), best.x, atol=1e-4)


def test_each_row_is_drawn_at_its_chance_and_the_price_is_bounded():
    rng = np.random.default_rng(0)
    chances, price = chances_for(rng.lognormal(size=12), 5), rng.integers(1, 5, 12)
    draws = np.array([draw(chances, price, rng) for _ in range(4000)])
    assert all(len(set(rows)) == 5 for rows in draws)
    np.testing.assert_allclose(np.bincount(draws.ravel()) / 4000, chances, atol=0.025)
    assert price[draws].sum(1).max() == highest_price(chances, price)


def test_the_variance_of_a_plain_sample_is_the_textbooks():
    values, nothing = np.random.default_rng(0).normal(size=(30, 1)), np.zeros((30, 1))
    moments = Moments.of(values / 30, np.full(30, 0.3), nothing[..., None], nothing)
    assert moments.second[0] == pytest.approx(0.7 * values.var(ddof=1) / 30)


def test_the_third_moment_of_a_plain_sample_is_the_textbooks():
    values, nothing = np.random.default_rng(0).exponential(size=(300, 1)), np.zeros((300, 1))
    moments = Moments.of(values / 300, np.full(300, 0.3), nothing[..., None], nothing)
    expected = (1 - 0.3) * (1 - 2 * 0.3) * kstat(values[:, 0], 3) / 300**2
    assert moments.third[0] == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("events", [8, 20, 100])
def test_the_interval_of_a_share_is_near_wilsons(events):
    values, nothing = 1.0 * (np.arange(400) < events)[:, None], np.zeros((400, 1))
    moments = Moments.of(values / 400, np.full(400, 1e-6), nothing[..., None], nothing)
    found = moments._replace(stated_second=moments.second, stated_third=moments.third).interval(
        values.mean(0), 0.9
    )
    wilson = binomtest(events, 400).proportion_ci(0.9, "wilson")
    np.testing.assert_allclose(np.ravel(found[2:]), wilson, atol=0.2 * found.se[0])


def test_no_value_recalibrates_its_own_prediction(monkeypatch):
    monkeypatch.setattr(recalibration, "PENALTIES", [2.0])
    rng = np.random.default_rng(0)
    x, y, rows = rng.normal(size=(20, 3)), rng.normal(size=(12, 1)), np.arange(12)
    others = x[1:12]
    weights = np.linalg.solve(others.T @ others + 2 * np.eye(3), others.T @ y[1:])
    np.testing.assert_allclose(recalibration._ridge(x, rows, y)[0], x[0] @ weights)


def test_the_largest_value_does_not_raise_the_limit_of_its_own_prediction():
    values = np.append(np.arange(19.0), 500)
    stored = Prediction(None, np.tile([5.0, 1.0], (20, 1)), np.ones(20, bool))
    mended = recalibration.recalibrated(stored, Column("y", values), values[:, None])
    assert mended.parameters[-1, 0] == 18


def test_one_wave_without_aid_is_the_inverse_chance_mean_of_the_rest():
    run = buy(survey(on=for_sale(known=30)), 60, 1)
    history = run.history.set_index("row")
    is_yes, weights = PEOPLE["y"] == "yes", 1 / history["chance"]
    expected = (is_yes[:30].sum() + weights @ is_yes[weights.index]) / (30 + weights.sum())
    assert ba.estimate(run).loc["unaided", "estimate"] == pytest.approx(expected)
    assert history["chance"].max() > 2 * history["chance"].min()


def test_a_waves_chances_shrink_by_the_share_that_did_not_come():
    run = survey(on=for_sale(known=30))
    for purchase in run.ask_batch(60)[:45]:
        run.tell(purchase, answer(purchase, PEOPLE))
    chances = run.history.set_index("row")["chance"] * 45 / 60
    is_yes, weights = PEOPLE["y"] == "yes", 1 / chances
    expected = (is_yes[:30].sum() + weights @ is_yes[weights.index]) / (30 + weights.sum())
    found = run.state.sample(ba.Mean("y")).interval(0.9, aided=False)
    assert found.estimate[0] == pytest.approx(expected)


def after_biased_labels(seed):
    """The first labels are all of one class, and say nothing of the share."""
    return buy(survey(on=for_sale(known=40, truth=PEOPLE.sort_values("y")), seed=seed), 40, 2)


def under_a_wrong_model(seed):
    wrong = ba.MarginalLogistic(priors={"guess": partial(pm.Normal, mu=-3, sigma=0.01)})
    return buy(survey(seed=seed).variant(classifier=wrong), 40, 2)


def of_a_feature(seed):
    on = for_sale("dose", prices={"dose": PEOPLE["visits"] + 1})
    return buy(survey(SLOPE, on, seed), 50, 2)


@pytest.mark.slow
@pytest.mark.parametrize("run", [after_biased_labels, under_a_wrong_model, of_a_feature])
def test_estimates_are_unbiased_and_their_errors_as_stated(run):
    studies = [run(seed) for seed in range(30)]
    found = pd.DataFrame(map(design, studies))
    errors = (found["estimate"] - true_value(studies[0].criterion.quantity)) / found["se"]
    assert abs(errors.mean()) < 0.5 and 0.65 < errors.std() < 1.35


def test_the_model_narrows_the_interval_and_the_rows_agree():
    found = ba.estimate(buy(survey(budget=150), 50))
    assert found.loc["design", "se"] < 0.7 * found.loc["unaided", "se"]
    assert ((found["estimate"] - SHARE).abs() < 3 * found["se"]).all()


@pytest.mark.slow
def test_two_columns_are_bought_together_and_serve_other_quantities():
    run = buy(survey(SLOPE, for_sale("y", "dose"), budget=300), 100)
    assert run.history.groupby("row")["item"].nunique().eq(2).all()
    for quantity in (SLOPE, ba.Mean("dose"), ba.Mean("y")):
        found = ba.estimate(run, quantity)
        assert ((found["estimate"] - true_value(quantity)).abs() < 3 * found["se"]).all()


def test_a_census_is_exact():
    run = buy(survey(SLOPE), 150)
    np.testing.assert_allclose(design(run), true_value(SLOPE) * np.array([1, 0, 1, 1]))


def test_cheap_rows_are_likelier_and_the_budget_holds():
    prices = pd.Series(np.where(np.arange(400) % 2, 9.0, 1.0), PEOPLE.index)
    run = survey(on=for_sale(prices={"y": prices}), budget=200)
    run.ask_batch(400)
    chances = {pick.purchase.price: pick.chance for pick in run.state.pending}
    assert chances[1] == pytest.approx(3 * chances[9], rel=0.01)
    assert 191 <= buy(run, 400).spent <= 200


def test_a_margin_stops_the_study_about_when_the_forecast_said():
    run = buy(survey(stop={"margin": 0.03}), 60, 1)
    expected = ba.forecast(run)
    found = design(buy(run, 40))
    assert 0.024 < max(found["high"] - found["estimate"], found["estimate"] - found["low"]) <= 0.03
    assert "margin of 0.03 is reached" in run.stop_reason
    # It leaves out what the model will learn. Over 30 seeds, four in five are 1.0 to 1.6 times.
    assert expected.reaches_goal and 0.9 < expected.purchases / (run.spent - 60) < 1.6
    assert ba.forecast(run).purchases == 0


def test_a_forecast_says_when_the_money_is_short():
    found = ba.forecast(buy(survey(stop={"margin": 0.01}, budget=80), 60, 1))
    assert (found.purchases, found.reaches_goal) == (20, False) and "short of" in repr(found)
    assert found.curve["margin"].is_monotonic_decreasing
    drawn = ba.plot_forecast(found).axes[0].lines[0]
    np.testing.assert_array_equal(drawn.get_ydata(), found.curve["margin"])


def test_a_loss_stops_near_the_best_size():
    """Error falls as 1/n, so the best n is the root of the loss times one row's variance."""
    run = buy(
        survey(
            ba.Mean("dose"),
            for_sale("dose", truth=PEOPLE.drop(columns="reading")),
            stop={"loss": 4000},
        ),
        20,
    )
    one_row = design(run)["se"] ** 2 / (1 / run.spent - 1 / 400)
    assert run.spent == pytest.approx(np.sqrt(4000 * one_row), rel=0.25)
    assert "No wave is worth its price" in run.stop_reason


def test_labels_that_were_chosen_give_no_design_estimate():
    run = buy(ba.Study(for_sale(known=20), ba.MarginalLogistic(), ba.Uncertainty()), 20, 1)
    with pytest.warns(UserWarning, match="no random sample"):
        found = ba.estimate(run, ba.Mean("y"))
    assert found["estimate"].isna().tolist() == [True, True, False]
    assert "no random sample" in " ".join(repr(found).split())


def test_declines_and_late_values_are_allowed_for_and_named():
    run = buy(survey(), 80, 1)
    wave = run.ask_batch(80)
    for purchase in wave[:20]:
        run.decline(purchase)
    for purchase in wave[20:70]:
        run.tell(purchase, answer(purchase, PEOPLE))
    with pytest.warns(UserWarning, match="20 of the 160 drawn rows were declined|10 of the 160"):
        found = ba.estimate(run)
    assert len(found.attrs["notes"]) == 2
    assert ((found["estimate"] - SHARE).abs() < 3 * found["se"]).all()


def test_rows_that_are_not_for_sale_are_named():
    run = buy(survey(on=for_sale(prices={"y": pd.Series(1, PEOPLE.index[50:])})), 60, 1)
    with pytest.warns(UserWarning, match="50 of the rows with gaps had little or no chance"):
        ba.estimate(run)


def test_a_corrected_value_counts_as_if_it_had_been_told_right():
    slipped = survey()
    row = slipped.ask_batch(60)[0].rows[0]
    buy(
        slipped,
        60,
        1,
        PEOPLE.assign(
            y=PEOPLE["y"].mask(PEOPLE.index == row, PEOPLE["y"].map({"no": "yes", "yes": "no"}))
        ),
    )
    right = design(buy(survey(), 60, 1))
    assert design(slipped)["estimate"] != pytest.approx(right["estimate"])
    slipped.correct(row, {"y": PEOPLE.at[row, "y"]})
    pd.testing.assert_series_equal(design(slipped), right)


def test_new_rows_need_a_wave():
    run = buy(survey(on=for_sale(truth=PEOPLE[:200])), 60, 1)
    run.add_rows(PEOPLE[200:].drop(columns="y"))
    with pytest.warns(UserWarning, match="added after the last wave"):
        assert np.isnan(ba.estimate(run).loc["design", "estimate"])
    found = design(buy(run, 80, 1))
    assert abs(found["estimate"] - SHARE) < 3 * found["se"] < 0.12


def test_new_rows_reopen_a_study_that_had_reached_its_margin():
    run = buy(survey(on=for_sale(truth=PEOPLE[:397]), stop={"margin": 0.05}), 40)
    run.add_rows(PEOPLE[397:].drop(columns="y"))
    assert ba.forecast(run).purchases >= 40
    found = design(buy(run, 40))
    assert "is reached" in run.stop_reason and 0 < found["high"] - found["low"] <= 0.1


@pytest.mark.parametrize(("usual", "rare"), [("neg", "pos"), (False, True), (0, 800), (10, 20)])
def test_values_that_are_all_alike_give_no_interval_and_no_stop(usual, rare):
    run = survey(ba.Mean("flag"), for_sale("flag"), stop={"margin": 0.1})
    drawn = [purchase.rows[0] for purchase in run.ask_batch(40)]
    is_rare = PEOPLE.index.isin(PEOPLE.index.drop(drawn)[:20])
    truth = PEOPLE.assign(flag=np.where(is_rare, rare, usual))
    with pytest.warns(UserWarning, match="all alike|too few values"):
        found = ba.estimate(buy(run, 40, 1, truth))
    assert found["high"].isna().all() and "all alike" in found.attrs["notes"][0]
    assert design(buy(run, 40, truth=truth))["estimate"] > 0 and run.spent > 40


@pytest.mark.parametrize("seed", range(3))
def test_no_figure_depends_on_which_category_came_first(path, seed):
    truth = PEOPLE[:80].assign(flag=np.where(PEOPLE["flag"][:80], "pos", "neg"))
    run = survey(ba.Mean("site", by="flag"), for_sale("flag", "site", truth=truth), seed)
    ba.Study(buy(run, 160, truth=truth).table, path=path)
    complete = survey(on=for_sale(known=80, truth=truth))
    for quantity in (
        ba.Mean("flag"),
        run.criterion.quantity,
        ba.Coefficient("flag ~ site", "site"),
    ):
        for other in (run, ba.Study.load(path)):
            pd.testing.assert_frame_equal(
                ba.estimate(other, quantity), ba.estimate(complete, quantity)
            )
    assert ba.estimate(run, ba.Mean("flag")).columns.name == "share of flag = pos"
    assert (
        ba.estimate(run, ba.Coefficient("y ~ flag", "flag")).columns.name == "flag[pos] on y = yes"
    )


@pytest.mark.parametrize(("label", "outcome"), [("dose", "continuous"), ("visits", "count")])
def test_a_number_needs_no_values_to_start_with(path, label, outcome):
    df = PEOPLE.assign(**{label: np.nan})
    on = ba.Table(df, label=label, outcome=outcome, prices={label: 1})
    survey(ba.Mean(label), on, budget=80, path=path)
    ba.simulate(run := ba.Study.load(path), PEOPLE, batch=40, progressbar=False)
    found = ba.estimate(run)
    assert run.spent == 80
    assert ((found["estimate"] - PEOPLE[label].mean()).abs() < 3 * found["se"]).all()


def test_an_annotator_is_not_taken_for_the_true_label():
    annotators = {"model": ba.Annotator(price=0.01, error=0.2)}
    run = buy(survey(on=for_sale(annotators=annotators)), 40, 2)
    assert set(run.history["item"]) == {"y"}
    assert abs(design(run)["estimate"] - SHARE) < 3 * design(run)["se"]


def test_one_dear_row_does_not_hold_back_the_money():
    prices = pd.Series([90.0] + [1.0] * 399, PEOPLE.index)
    run = buy(survey(on=for_sale(prices={"y": prices}), budget=100), 50)
    with pytest.warns(UserWarning, match="1 of the rows with gaps had little or no chance"):
        ba.estimate(run)
    assert run.spent == 100


def test_values_that_came_undrawn_are_named():
    run = buy(survey(), 40, 1)
    undrawn = PEOPLE.index.drop(run.history["row"])[:30]
    run.enter({(row, "y"): PEOPLE.at[row, "y"] for row in undrawn})
    with pytest.warns(UserWarning, match="30 values came undrawn"):
        ba.estimate(run)


def test_single_asks_share_their_predictions():
    run = buy(buy(survey(), 100, 1), 1, 12)
    assert len({id(wave.predictions) for wave in run.state.waves}) == 3
    assert abs(design(run)["estimate"] - SHARE) < 3 * design(run)["se"]


def drawn_study(path):
    """Waves and an audit. It wrote tests/study/journals/version3.jsonl."""
    run = buy(survey(SLOPE, for_sale(truth=PEOPLE[:120]), path=path, audit=0.25), 40, 2)
    run.ask_batch(5)
    return run


def test_a_resumed_study_draws_and_estimates_the_same(path):
    run = drawn_study(path)
    copies = ba.Study.load(path), pickle.loads(pickle.dumps(run))
    for other in copies:
        assert_same(other, run)
        pd.testing.assert_series_equal(design(other), design(run))
        assert other.variant().ask_batch(9) == run.variant().ask_batch(9)


def test_a_journal_of_format_3_gives_the_estimate_of_its_day(path):
    shutil.copy(Path(__file__).parents[1] / "study" / "journals" / "version3.jsonl", path)
    run = ba.Study.load(path)
    assert (run.spent, len(run.pending), run.parts.audit) == (78, 5, 0.25)
    assert design(run)["estimate"] == pytest.approx(0.6877, abs=1e-4)
    assert_same(buy(run, 5, 2), ba.Study.load(path))


@pytest.mark.parametrize("version", [1, 2])
def test_an_earlier_journal_can_go_on_in_waves(path, version):
    shutil.copy(Path(__file__).parents[1] / "study" / "journals" / f"version{version}.jsonl", path)
    run = ba.Study.load(path, criterion=ba.Precision(ba.Mean("y")))
    for purchase in run.ask_batch(6)[2:]:
        run.tell(purchase, "no")
    resumed = ba.Study.load(path)
    assert_same(resumed, run)
    assert len(resumed.state.waves) == 1 and resumed.parts.audit is None
    pd.testing.assert_series_equal(design(resumed, ba.Mean("y")), design(run))


@pytest.mark.parametrize(
    "stop", [{"margin": 0}, {"margin": -1}, {"loss": "a lot"}, {"level": 90}, {"level": True}]
)
def test_a_senseless_stop_is_refused(stop):
    with pytest.raises(ValueError, match=next(iter(stop))):
        survey(stop=stop)
