"""The posterior after the labels have had a say in what was measured."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

import bayesacq as ba
from benchmarks.chosen_data import by_maximum_likelihood
from tests.chosen import case_control, cohort, own_logistic, study_of

TWO_STEPS = {"mixture": ba.Mixture(joint=False)}


def marker_effect(study):
    return ba.effects(study).filter(like="marker", axis=0)["effect"].abs().max()


def checks(study):
    return ba.diagnose(study).frame


@pytest.mark.slow
@pytest.mark.parametrize("column", ["smooth", "flag"])
@pytest.mark.parametrize("outcome", ["classes", "ordinal", "continuous", "positive", "count"])
def test_an_effect_after_case_control_measurement_is_the_full_tables(outcome, column):
    def mean_effect(design, **parts):
        tables = (design(cohort(column, outcome, 1500, seed), seed) for seed in range(3))
        effects = [marker_effect(study_of(df, outcome=outcome, parts=parts)) for df in tables]
        return np.mean(effects)

    def chosen(truth, seed):
        return case_control(truth, seed=seed)

    assert mean_effect(chosen) == pytest.approx(mean_effect(lambda truth, _: truth), rel=0.1)


def skewed(rng, age, marker):
    marker = np.exp(0.8 * marker)
    return marker, rng.random(len(age)) < expit(0.7 * marker + 0.3 * age - 3.5)


def three_classes(rng, age, marker):
    chances = softmax(np.column_stack([0 * age, 0 * age, 1.2 * marker - 2.2]), 1)
    return marker, rng.multinomial(1, chances).argmax(1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "transform"), [(skewed, "linear"), (skewed, None), (three_classes, "linear")]
)
def test_an_effect_stays_right_where_a_normal_gap_or_one_variance_would_not(shape, transform):
    def effect(df):
        table = ba.Table(df, label="y", transforms=transform and {"marker": transform})
        return marker_effect(ba.Study(table, ba.MarginalLogistic(), random_seed=0))

    found = []
    for seed in range(4):
        truth, rng = cohort(seed=seed).drop(columns="proxy"), np.random.default_rng([seed, 1])
        truth["marker"], truth["y"] = shape(rng, truth["age"], truth["marker"])
        measured = (truth["y"] == truth["y"].max()) | (rng.random(len(truth)) < 0.2)
        found.append((effect(truth), effect(truth.assign(marker=truth["marker"].where(measured)))))
    full, chosen = np.mean(found, 0)
    assert chosen == pytest.approx(full, rel=0.15)


@pytest.mark.slow
@pytest.mark.parametrize("cut", [1.2, 2.5], ids=["a fifth", "rare"])
@pytest.mark.parametrize("components", [1, 3])
def test_a_flag_with_a_strong_cause_keeps_its_effect(cut, components):
    def effect(df):
        table, mixture = ba.Table(df, label="y"), ba.Mixture(components=components)
        return marker_effect(ba.Study(table, ba.MarginalLogistic(), mixture=mixture, random_seed=0))

    found = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        age = rng.normal(size=3000)
        marker = 1.0 * (age + rng.normal(size=3000) > cut)
        y = 1.0 * (rng.random(3000) < expit(2 * marker + 0.3 * age - 2.5))
        truth = pd.DataFrame({"marker": marker, "age": age, "y": y})
        found.append((effect(truth), effect(case_control(truth, seed=seed + 99))))
    full, chosen = np.mean(found, 0)
    assert chosen == pytest.approx(full, rel=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("design", ["together", "apart", "in one view with age", "age has gaps"])
def test_flags_keep_their_effects_whatever_is_missing_with_them(design):
    def effects(df, **settings):
        table = ba.Table(df, label="y", transforms={"age": "linear"}, **settings)
        study = ba.Study(table, ba.MarginalLogistic(), inference=ba.Laplace(256), random_seed=0)
        return ba.effects(study).loc[["a", "b", "age"], "effect"].to_numpy()

    errors = []
    for seed in range(3):
        rng, count = np.random.default_rng(seed), 4000
        age, shared, own = rng.normal(size=(3, count))
        a, b = 1.0 * (age + shared > 1), 1.0 * (0.5 * age + 0.7 * (shared + own) > 0.8)
        y = 1.0 * (rng.random(count) < expit(1.5 * a + b + 0.3 * age - 2.7))
        truth = pd.DataFrame({"a": a, "b": b, "age": age, "y": y})
        first, second = (y == 1) | (rng.random((2, count)) < 0.3)
        seen = {
            "together": {"b": first},
            "apart": {"b": second},
            "age has gaps": dict.fromkeys(["age", "b"], rng.random(count) < 0.5),
        }.get(design, {}) | {"a": first}
        df = truth.assign(**{name: truth[name].where(rows) for name, rows in seen.items()})
        views = {"all": ["a", "b", "age"]} if design == "in one view with age" else None
        errors.append(effects(df, views=views) - effects(truth))
    assert (np.abs(np.mean(errors, 0)) < [0.15, 0.15, 0.07]).all()


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2, 4])
def test_rows_that_went_unmeasured_for_a_count_of_zero_inflate_no_prediction(seed):
    rng = np.random.default_rng(seed)
    age = rng.normal(size=800)
    marker = age / 2 + rng.normal(size=800)
    y = rng.poisson(np.exp(0.6 * marker - 1))
    truth = pd.DataFrame({"marker": marker, "age": age, "y": y})
    df = truth.assign(marker=truth["marker"].where((y > 0) | (rng.random(800) < 0.15)))
    new = pd.DataFrame({"marker": [np.nan, 1.0], "age": 0.0})
    full, chosen = (
        ba.Study(ba.Table(rows, label="y", outcome="count"), ba.MarginalLogistic(), random_seed=0)
        .predict(new)
        .iloc[:, 0]
        for rows in (truth, df)
    )
    np.testing.assert_allclose(chosen, full, rtol=0.15)


@pytest.mark.slow
@pytest.mark.parametrize("outcome", ["classes", "ordinal", "count"])
def test_diagnose_names_a_column_that_only_cases_have(outcome):
    df = cohort(outcome=outcome)
    df["marker"] = df["marker"].where(df["y"] > 0)
    found = checks(study_of(df, outcome=outcome)).loc["choice"]
    assert found["status"] == "warning"
    assert "fewer than 5 rows have 'marker'" in " ".join(found)


@pytest.mark.slow
def test_large_counts_keep_their_small_dispersion():
    df = cohort(rows=500)
    df["y"] = np.random.default_rng(0).poisson(np.exp(4 + 0.8 * df["marker"] + 0.2 * df["age"]))
    fit = study_of(case_control(df), outcome="count").fit
    assert fit.posterior.draws["dispersion"].mean() < 0.005


@pytest.mark.slow
def test_diagnose_says_that_counts_of_none_or_many_do_not_allow_for_choice():
    df, rng = cohort(rows=500), np.random.default_rng(0)
    df["y"] = (rng.random(500) < expit(2 * df["marker"] - 1)) * rng.poisson(40, 500)
    full, chosen = (study_of(rows, outcome="count") for rows in (df, case_control(df)))
    assert marker_effect(chosen) > 0.6 * marker_effect(full)
    assert checks(chosen).loc["choice", "status"] == "warning"


@pytest.mark.slow
def test_diagnose_says_that_views_taken_as_independent_do_not_allow_for_choice():
    study = study_of(case_control(cohort()), parts={"mixture": ba.Mixture(covariance="views")})
    assert checks(study).loc["choice", "status"] == "warning"


@pytest.mark.slow
@pytest.mark.parametrize(("transform", "status"), [("linear", "warning"), ("log", "ok")])
def test_diagnose_names_a_chosen_number_that_is_very_skewed(transform, status):
    df = case_control(cohort()).drop(columns="proxy")
    df["marker"] = np.exp(df["marker"])
    table = ba.Table(df, label="y", transforms={"marker": transform})
    study = ba.Study(table, ba.MarginalLogistic(), random_seed=0)
    assert checks(study).loc["choice", "status"] == status


@pytest.mark.parametrize("values", [[0, 1, 2, 5], range(30)], ids=["grades", "whole numbers"])
def test_explain_shows_values_that_a_column_can_hold(values):
    df = cohort(rows=200).drop(columns="proxy")
    df["marker"] = pd.qcut(df["marker"], len(values), values).astype(float).mask(df.index >= 190)
    table = ba.Table(df.assign(y=df["y"].mask(df.index >= 190)), label="y", prices={"marker": 1})
    study = ba.Study(table, ba.MarginalLogistic(), random_seed=0)
    for purchase in study.rank()["purchase"]:
        shown = ba.explain(study, purchase)["outcome"]
        assert set(shown) <= {f"marker = {value}" for value in values}


def test_explain_shows_tiny_measurements_as_they_are():
    df = cohort(rows=200).drop(columns="proxy")
    df["marker"] = 5e-12 * np.exp(df["marker"] / 2)
    df.loc[190:, ["marker", "y"]] = np.nan
    table = ba.Table(df, label="y", prices={"marker": 1})
    study = ba.Study(table, ba.MarginalLogistic(), random_seed=0)
    shown = ba.explain(study, study.rank()["purchase"].iloc[0])["outcome"]
    assert shown.str.removeprefix("marker = ").astype(float).between(1e-13, 1e-10).all()


@pytest.mark.slow
@pytest.mark.parametrize(("levels", "status"), [(15, "ok"), (40, "warning")])
def test_diagnose_names_a_chosen_category_that_is_too_wide_to_sum_over(levels, status):
    truth = cohort()
    truth["marker"] = pd.qcut(truth["marker"], levels, [f"level {at}" for at in range(levels)])
    assert checks(study_of(case_control(truth))).loc["choice", "status"] == status


@pytest.mark.slow
@pytest.mark.parametrize("outcome", ["positive", "count"])
@pytest.mark.parametrize("cells", [0, 2, 3])
def test_a_column_with_hardly_a_cell_leaves_the_weights_within_their_prior(outcome, cells):
    for seed in range(4):
        df = cohort("flag", outcome, 100, seed)
        df["marker"] = df["marker"].where(df["y"] > df["y"].median())
        df["age"] = df["age"].where(df.index < cells)
        fit = study_of(df, outcome=outcome, parts={"inference": ba.Laplace(256)}).fit
        assert fit.posterior.draws["weights"].std(0).max() < 3


@pytest.mark.slow
def test_two_steps_shrink_the_effect_and_diagnose_says_so():
    truth = cohort()
    joint, apart = (study_of(case_control(truth), parts=parts) for parts in ({}, TWO_STEPS))
    assert marker_effect(apart) < 0.7 * marker_effect(study_of(truth))
    assert checks(apart).loc["choice", "status"] == "warning"
    assert checks(joint).loc["choice", "status"] == "ok"


def test_gaps_at_random_raise_no_question_of_choice():
    truth = cohort()
    df = truth.assign(marker=truth["marker"].where(truth.index % 4 == 0))
    assert "choice" not in checks(study_of(df, parts=TWO_STEPS)).index


@pytest.mark.slow
@pytest.mark.parametrize("column", ["smooth", "flag", "category"])
@pytest.mark.parametrize(
    "model",
    [ba.MarginalLogistic(), ba.GaussianProcess(), ba.CoTraining(), own_logistic],
    ids=["linear", "process", "co-training", "own"],
)
def test_new_rows_get_the_true_rate(model, column):
    truth, new = cohort(column), cohort(column, rows=4000, seed=1)
    stated = study_of(case_control(truth), model).predict(new).iloc[:, -1].mean()
    assert stated == pytest.approx(new["y"].mean(), abs=0.03)


@pytest.mark.slow
def test_intervals_are_as_wide_as_the_exact_likelihood_makes_them(monkeypatch):
    df = case_control(cohort(outcome="continuous", rows=2000), controls=0.08)
    means, deviations = by_maximum_likelihood(df)

    def found():
        study = study_of(df, outcome="continuous", parts={"inference": ba.Laplace(4096)})
        effects = ba.effects(study).loc[["marker", "age"]]
        return effects["effect"], (effects["high"] - effects["low"]) / (2 * 1.645)

    mean, deviation = found()
    assert (abs(mean - means) < 0.5 * deviations).all()
    np.testing.assert_allclose(deviation, deviations, rtol=0.1)
    # Without the doubt about the mixture, the test above would fail.
    monkeypatch.setattr("bayesacq.models.joint.doubt.NEGLIGIBLE", np.inf)
    assert (found()[1] < 0.8 * deviations).any()


def test_the_mixture_describes_all_rows_and_not_the_measured_ones():
    truth = cohort(rows=2000)
    for parts, is_right in (({}, True), (TWO_STEPS, False)):
        rows = study_of(case_control(truth), parts=parts).fit.rows
        complete = rows.encoder.encode(study_of(truth).table.columns)
        assert (np.abs(rows.mixture.components.mean - complete.mean(0)).max() < 0.1) == is_right


def test_a_resumed_study_has_the_same_posterior(path):
    truth = cohort()
    study = study_of(case_control(truth), parts={"path": path})
    for row in study.table.frame.index[study.table.frame["marker"].isna()][:3]:
        study.record(row, {"marker": truth.loc[row, "marker"]})
        before = study.fit.posterior.draws["weights"]
    np.testing.assert_array_equal(ba.Study.load(path).fit.posterior.draws["weights"], before)


@pytest.mark.parametrize("name", ["version1", "version2"])
def test_an_earlier_journal_resumes_in_two_steps(name, path, request):
    path.write_bytes((request.path.parents[1] / "study/journals" / f"{name}.jsonl").read_bytes())
    assert not ba.Study.load(path).fit.mixture.settings.joint
