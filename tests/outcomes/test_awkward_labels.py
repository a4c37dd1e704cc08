"""Numeric labels that are mostly equal, all equal, or include a far one."""

import warnings

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from scipy import stats

import bayesacq as ba
from bayesacq.inference.compilation import INTERPRETED
from bayesacq.outcomes.count import SaturatingCount
from tests.tables import hide, measured, table

LINEAR = ba.MarginalLogistic()


def features(rows, seed=3):
    rng = np.random.default_rng(seed)
    return rng, pd.DataFrame(rng.normal(size=(rows, 2)), columns=["dose", "age"])


def study_of(df, outcome="continuous", model=LINEAR, **parts):
    return ba.Study(ba.Table(df, label="y", outcome=outcome), model, random_seed=0, **parts)


def ordinary(outcome, rows=40):
    rng, df = features(rows)
    labels = {
        "continuous": 20 + 2 * df["dose"] + rng.normal(size=rows),
        "positive": np.exp(1 + 0.5 * df["dose"] + 0.3 * rng.normal(size=rows)),
        "count": 1.0 * rng.poisson(np.exp(1 + 0.5 * df["dose"])),
    }
    return df.assign(y=labels[outcome])


@pytest.mark.parametrize(("large", "jitter"), [(10, 0), (10, 1), (10, 4), (3, 1)])
def test_rare_large_labels_are_predicted_from_the_feature_that_marks_them(large, jitter):
    rng, df = features(200)
    is_large = df.index < large
    df["dose"] += 6 * is_large
    df["y"] = is_large * rng.normal(80, 8, 200) + jitter * rng.normal(size=200)
    mean = study_of(df, model=None).predict()["mean"]
    assert mean[is_large].mean() > 50
    assert abs(mean[~is_large].mean()) < 2


@pytest.mark.parametrize("model", [LINEAR, ba.GaussianProcess()], ids=["linear", "process"])
@pytest.mark.parametrize("seed", [0, 1])
def test_counts_that_are_none_or_many_are_not_extrapolated(model, seed):
    rng, df = features(400, seed)
    counts = 1.0 * (df["dose"] > 0.8) * rng.poisson(150, 400)
    df["y"], df.loc[350:, "dose"] = counts[:100], np.nan
    run = study_of(df, "count", model)
    error, sd = run.predict()["mean"] - counts, run.predict()["sd"]
    assert (error[100:350] ** 2).mean() < 0.5 * counts.var()
    assert sd[350:].mean() == pytest.approx(counts.std(), rel=0.5)


def test_a_saturating_rate_has_the_moments_of_its_draws():
    mean, variance = np.meshgrid([2.0, 4, 6], [0.1, 2, 25])
    eta = mean + np.sqrt(variance) * np.random.default_rng(0).normal(size=(100_000, 1, 1))
    rate = 100 / (1 + 100 * np.exp(-eta))
    found = SaturatingCount(largest=50).moments(mean, variance, np.array(1e-9), np.array(2))
    np.testing.assert_allclose(found[0], rate.mean(0), rtol=0.07)
    np.testing.assert_allclose(found[1] ** 0.5, (rate.mean(0) + rate.var(0)) ** 0.5, rtol=0.15)


@pytest.mark.parametrize("spread", [1, 2, 3])
def test_log_linear_counts_seldom_get_a_ceiling(spread):
    bounded = 0
    for seed in range(100):
        rng, df = features(40, seed)
        df["y"] = rng.poisson(np.exp(1 + spread * df["dose"]))
        bounded += (
            type(ba.Count().for_table(ba.Table(df, label="y", outcome="count"))) is not ba.Count
        )
    assert bounded <= 3


def test_a_step_that_overflows_the_density_is_shortened():
    rng = np.random.default_rng(1)
    df = pd.DataFrame(rng.normal(size=(400, 3)), columns=list("abc"))
    df["y"] = ((df["a"] > 1) * rng.poisson(200, 400))[:100]
    run = study_of(
        df,
        ba.Count(scale=np.log1p(df["y"].var(ddof=0) / df["y"].mean() ** 2) ** 0.5),
        ba.GaussianProcess(),
    )
    assert np.isfinite(run.fit.gaussian.point).all()


@pytest.mark.parametrize("share_of_zeros", [0.4, 0.85])
def test_claims_that_are_often_zero_are_predicted_at_their_mean(share_of_zeros):
    rng, df = features(300)
    df["y"] = (rng.random(300) > share_of_zeros) * rng.lognormal(4, 1.2, 300)
    assert study_of(df).predict()["mean"].mean() == pytest.approx(df["y"].mean(), rel=0.15)


@pytest.mark.parametrize(
    ("outcome", "slip"),
    [
        ("continuous", 9999),
        ("continuous", -1e9),
        ("positive", 1e9),
        ("positive", 1e-12),
        ("count", 99999),
    ],
)
@pytest.mark.parametrize("is_told_later", [False, True])
def test_a_slip_is_named_and_left_out_of_the_fit(outcome, slip, is_told_later):
    df = ordinary(outcome)
    df.loc[7, "y"] = np.nan
    expected = study_of(df, outcome).predict()
    with warnings.catch_warnings(action="ignore"):
        run = study_of(df if is_told_later else df.fillna(slip), outcome)
        run.record(7, {"y": slip})
    with pytest.warns(UserWarning, match="in row 7, so far from the other labels"):
        found = run.predict()
    np.testing.assert_allclose(found[["mean", "sd"]], expected[["mean", "sd"]], rtol=0.1)
    assert run.decide().loc[7, "decision"] == pytest.approx(slip, abs=1e-9)


def test_a_stated_scale_keeps_a_far_label_in_the_fit():
    df = ordinary("continuous")
    df.loc[7, "y"] = 900
    with warnings.catch_warnings(action="ignore"):
        run = study_of(df, ba.Continuous(scale=100, tails=None))
        assert run.predict()["mean"].mean() == pytest.approx(df["y"].mean(), rel=0.2)


def test_a_long_tail_is_seldom_taken_for_a_slip():
    taken = 0
    for seed in range(200):
        rng, df = features(30, seed)
        table = ba.Table(df.assign(y=rng.lognormal(0, 2, 30)), label="y", outcome="positive")
        outcome = ba.Positive().for_table(table)
        taken += outcome.slips(outcome.evidence(table)).any()
    assert taken <= 2


@pytest.mark.parametrize("outcome", ["continuous", "positive"])
@pytest.mark.parametrize("labels", [[0.1] * 3, [0.3, 0.1 * 3, 0.1 + 0.2], [1e6 / 3] * 7])
def test_equal_labels_set_no_units(outcome, labels):
    df = features(12)[1].assign(y=pd.Series(labels))
    with pytest.raises(ValueError, match="two different values"):
        study_of(df, outcome)


def test_equal_labels_with_stated_units_leave_the_doubt_of_the_rule_of_succession():
    df = features(40)[1].assign(y=pd.Series([0.0] * 23))
    sd = study_of(df, ba.Continuous(centre=0, scale=10)).predict()["sd"]
    assert sd.between(10 / 25**0.5, 3).all()


def test_small_labels_keep_their_digits_beside_large_ones():
    rng, df = features(80)
    df["y"] = np.exp(6 * df["dose"] + 0.2 * rng.normal(size=80))
    table = ba.Table(df, label="y", outcome="positive", transforms={"dose": "linear"})
    run, new = ba.Study(table, LINEAR, random_seed=0), df.drop(columns="y").query("dose > -1.5")
    decided, predicted = run.decide(new), run.predict(new)
    np.testing.assert_allclose(decided["decision"], predicted["mean"], rtol=1e-4)
    np.testing.assert_allclose(decided["risk"], predicted["sd"] ** 2, rtol=0.01)


@pytest.mark.parametrize(("mean", "error"), [(250, 0.01), (250, 0.001), (4, 0.02), (1e6, 0.003)])
def test_a_counts_precise_measurement_is_believed_as_far_as_its_error(mean, error):
    rng, df = features(90)
    counts = rng.poisson(mean * np.exp(0.3 * df["dose"]) * rng.gamma(4, 0.25, 90))
    annotators = {"counter": ba.Annotator(1, error)}
    df["y"] = np.where(df.index < 60, counts, np.nan)
    table = ba.Table(df, label="y", outcome="count", annotators=annotators)
    run = ba.Study(table, LINEAR, random_seed=0)
    run.enter({(row, "counter"): counts[row] for row in range(60, 90)})
    decided, deviation = run.decide()[60:], error * counts[60:]
    np.testing.assert_array_less(abs(decided["decision"] - counts[60:]), deviation / 4 + 0.05)
    np.testing.assert_allclose(decided["risk"] ** 0.5, deviation, rtol=0.03, atol=0.25)


def test_a_policy_reads_complete_cases_with_the_weights_that_suit_them():
    """The signal is a faint wave over 22 bands, which only large weights that cancel can see."""
    rng, band = np.random.default_rng(1), np.linspace(0, 1, 22)
    amounts = rng.normal(size=(160, 3))
    spectra = amounts @ [1 + band, np.cos(3 * band), 0.01 * np.cos(17 * band)]
    df = pd.DataFrame(spectra + rng.normal(0, 0.002, spectra.shape)).add_prefix("band ")
    labels = 3 * amounts[:, 2] + rng.normal(0, 0.5, 160)
    table = ba.Table(
        df.assign(y=labels)[:80], label="y", outcome="continuous", prices=dict.fromkeys(df, 1)
    )
    run = ba.Study(table, random_seed=0)
    policy, nearly_complete = run.policy(), df[80:].assign(**{"band 5": np.nan})
    assert np.sqrt(((policy.predict(df[80:])["mean"] - labels[80:]) ** 2).mean()) < 1
    pd.testing.assert_frame_equal(policy.predict(nearly_complete), run.predict(nearly_complete))


@pytest.mark.parametrize("unit", [1e-30, 1e30])
@pytest.mark.parametrize("outcome", ["continuous", "positive"])
def test_gains_follow_the_labels_unit_however_large_or_small(outcome, unit):
    def gains(unit):
        df = ordinary(outcome).assign(y=lambda df: unit * df["y"][:20])
        table = ba.Table(df, label="y", outcome=outcome, prices={"y": 1})
        criterion = ba.RiskReduction(1 if unit >= 1 else unit**-2)
        ranking = ba.Study(table, LINEAR, criterion, random_seed=0).rank()
        return ranking.set_index("row")["gain"].sort_index() / max(unit, 1) ** 2

    np.testing.assert_allclose(gains(unit), gains(1), rtol=0.02)


@pytest.mark.filterwarnings("ignore:.*far from the other labels")
@pytest.mark.parametrize("large", [[18e3, 20e3, 21e3, 25e3], [2e3, 20e3, 25e3], [50e3] * 25])
def test_large_claims_that_are_no_slips_count_in_the_mean(large):
    rng, df = features(200)
    df["y"] = np.append(large, rng.normal(100, 30, 200 - len(large)))
    assert study_of(df).predict()["mean"].mean() == pytest.approx(df["y"].mean(), rel=0.25)


def test_a_slip_among_counts_that_are_mostly_zero_is_left_out():
    rng, df = features(60)
    df["y"] = np.append(9999, rng.poisson(0.4, 59))
    with pytest.warns(UserWarning, match="far from the other labels"):
        mean = study_of(df, "count").predict()["mean"].mean()
    assert mean == pytest.approx(df["y"][1:].mean(), rel=0.2)


def test_answers_that_say_nothing_change_no_prediction(recwarn):
    df, rng = ordinary("continuous", 80), np.random.default_rng(0)
    guesses = (df["y"] + 300 * rng.normal(size=80))[20:60]
    df.loc[20:, "y"], guesser = np.nan, {"guess": ba.Annotator(1, 300)}
    table = ba.Table(df, label="y", outcome="continuous", annotators=guesser)
    before = (run := ba.Study(table, LINEAR, random_seed=0)).predict()[["mean", "sd"]]
    run.enter({(row, "guess"): guess for row, guess in guesses.items()})
    np.testing.assert_allclose(run.predict()[["mean", "sd"]], before, rtol=0.08)
    assert not recwarn.list


@pytest.mark.parametrize("answers", [(0, 1, 1, 1), (1, 1, 1, 0), (2, 3, 3, 3), (4, 4, 4, 4)])
def test_several_measurements_of_a_count_are_pooled_as_bayes_rule_would(answers):
    rng, df = features(200)
    df["y"] = pd.Series(rng.poisson(2, 199))
    counters = {f"counter {at}": ba.Annotator(1, 0.3) for at in range(4)}
    table = ba.Table(df, label="y", outcome="count", annotators=counters)
    run = ba.Study(table, LINEAR, random_seed=0)
    run.enter({(199, name): answer for name, answer in zip(counters, answers)})
    counts = np.arange(20)
    said = np.diff(
        stats.norm.cdf(np.log(counts[:, None] + 1), np.log(counts + 0.5), 0.3), axis=0, prepend=0
    )
    posterior = stats.poisson.pmf(counts, 2) * said[list(answers)].prod(0)
    assert run.decide().loc[199, "decision"] == pytest.approx(
        np.average(counts, weights=posterior), abs=0.15
    )


def test_labels_almost_without_noise_are_fitted_beside_gaps():
    rng, df = features(60)
    df["y"] = 3 * df["dose"] + df["age"] + 1e-3 * rng.normal(size=60)
    truth, df.loc[:5, "age"] = df["y"], np.nan
    linear = dict.fromkeys(["dose", "age"], "linear")
    table = ba.Table(df, label="y", outcome=ba.Continuous(noise=1e-3), transforms=linear)
    mean = ba.Study(table, LINEAR, random_seed=0).predict()["mean"]
    np.testing.assert_allclose(mean[6:], truth[6:], atol=0.01)


def test_a_plateau_of_counts_is_learned():
    rng, df = features(120)
    df["y"] = (df["dose"] > 0) * rng.poisson(25, 120)
    mean = study_of(df, "count").predict()["mean"][df["dose"] > 0.5]
    np.testing.assert_allclose(mean, 25, rtol=0.06)


@pytest.mark.slow
def test_a_users_own_rate_gets_no_ceiling():
    def by_days(inputs):
        with pm.Model(coords=inputs.coords) as model:
            shut = pm.Data("x", inputs.x)[:, 0] * pm.Normal("shut", 0, 3)
            days = pm.Data("days", inputs["days"])
            pm.Deterministic("mu", pm.Normal("level", 0, 3) + shut + pm.math.log(days))
        return model

    rng = np.random.default_rng(0)
    df = pd.DataFrame({"shut": 1.0 * (np.arange(61) < 20), "days": [2.0] * 60 + [30.0]})
    df["y"] = ((1 - df["shut"]) * rng.poisson(8 * df["days"]))[:60]
    table = ba.Table(df, label="y", outcome="count", views={"shut": ["shut"]})
    run = ba.Study(table, ba.Average(by_days), random_seed=0)
    assert run.predict()["mean"][60] == pytest.approx(240, rel=0.15)


@pytest.mark.slow
def test_counts_without_their_ceiling_still_allow_for_a_learned_annotator():
    rng, df = features(60)
    counts = 1.0 * (df["dose"] > 0) * rng.poisson(25, 60)
    df = df.assign(y=counts[:30], counter=counts[20:])
    table = ba.Table(df, label="y", outcome="count", annotators={"counter": ba.Annotator(1)})
    assert type(ba.Count().for_table(table)) is SaturatingCount
    model = ba.MarginalLogistic(priors={"age": lambda name: pm.Normal(name, 0, 1)})
    with pytensor.config.change_flags(mode=INTERPRETED):
        fit = ba.Study(table, model, inference=ba.Laplace(128), random_seed=0).fit
    assert type(fit.rows.outcome) is ba.Count
    assert "annotators::offset" in fit.model.named_vars


def test_a_far_count_that_a_trend_leads_to_is_no_slip():
    dose = np.append(np.linspace(-1.5, 0.6, 14), 3)
    df = pd.DataFrame({"dose": dose, "y": np.exp(1 + 2 * dose).round()})
    for column, is_slip in (dose, False), (np.roll(dose, 7), True):
        outcome = ba.Count().for_table(
            table := ba.Table(df.assign(dose=column), label="y", outcome="count")
        )
        assert outcome.slips(outcome.evidence(table)).any() == is_slip


@pytest.mark.parametrize("outcome", ["continuous", "count"])
def test_annotators_who_differ_by_many_errors_get_a_warning(outcome, recwarn):
    df, both = ordinary(outcome), dict.fromkeys(["first", "second"], ba.Annotator(1, 0.01))
    df.loc[38:, "y"] = np.nan
    run = ba.Study(ba.Table(df, label="y", outcome=outcome, annotators=both), LINEAR)
    run.record(38, {"first": 12, "second": 12})
    run.predict()
    assert not recwarn.list
    run.record(39, {"first": 12, "second": 21})
    with pytest.warns(UserWarning, match="In row 39, 'second' and another annotator"):
        run.predict()


@pytest.mark.parametrize("units", [{"scale": -2}, {"scale": "3"}, {"centre": np.nan}])
def test_units_that_are_no_numbers_are_refused(units):
    with pytest.raises(ValueError, match="An outcome's"):
        study_of(ordinary("continuous"), ba.Continuous(**units)).predict()


@pytest.mark.parametrize("outcome", ["count", "positive"])
def test_a_few_labels_under_a_log_link_state_no_wild_risk(outcome):
    """Under the prior for classes, a few draws made it up to 100,000 times the variance."""
    ratios = []
    for seed in range(6):
        truth = measured(outcome, seed=seed)
        run = ba.Study(table(hide(truth, 6), outcome=outcome), random_seed=seed)
        ratios.append(run.risk / len(run.table.targets) / truth["y"].var())
    assert np.median(ratios) < 3
    assert max(ratios) < 100
