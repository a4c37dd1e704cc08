"""Formulas: their density against PyMC's, their posterior against quadrature, and their errors."""

import pickle
import warnings
from functools import partial

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from scipy import stats
from scipy.special import expit, softmax
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern

import bayesacq as ba
from bayesacq.inference import compilation
from bayesacq.inference.density import Density
from tests.cohorts import cohort, cohort_table

NORMAL = partial(pm.Normal, mu=0, sigma=1)
EVERY_TERM = "y ~ age * sex + I(age ** 2) + bs(dose, df=4) + C(stage) + ward + (1 + dose|site)"
CASES = {
    "two classes": (EVERY_TERM, {"age": NORMAL, "ward": NORMAL}),
    "three classes": (
        "y ~ age + ward + (sex|site)",
        {"1|site_sigma": partial(pm.HalfCauchy, beta=1)},
    ),
    "ordinal": (
        "y ~ 0 + scale(age) + (1|site:stage)",
        {"1|site:stage_sigma": partial(pm.Exponential, lam=2)},
    ),
    "continuous": (
        "y ~ log(dose) + matern(age, years, nu=1.5, range=20)",
        {"Intercept": partial(pm.Normal, mu=90, sigma=30)},
    ),
    "positive": (
        "y ~ poly(age, 2) + (1|ward)",
        {"1|ward_sigma": partial(pm.HalfStudentT, nu=3, sigma=2)},
    ),
    "count": ("y ~ age + offset(log(years)) + (1|site)", None),
}


def study(formula, table=None, priors=None, **settings):
    table = cohort_table() if table is None else table
    return ba.Study(table, ba.Formula(formula, priors), random_seed=0, **settings)


def draws_of(run, name):
    return run.fit.posterior.draws[name]


@pytest.mark.slow
@pytest.mark.parametrize("kind", CASES)
@pytensor.config.change_flags(mode=compilation.INTERPRETED)
def test_the_closed_form_and_the_predictor_equal_the_declared_model(kind):
    formula, priors = CASES[kind]
    fit = study(formula, cohort_table(kind, 30, 0.2, 50), priors, mixture=ba.Mixture(1)).fit
    ours, truth = fit.fitter.classifier.closed_form(fit.rows)(fit.rows), Density(fit.model)
    points, close = fit.posterior.points[:3], partial(np.testing.assert_allclose, atol=1e-5)
    theirs = truth.points_of(draws := ours.constrain(points))
    (logp, gradient), (their_logp, their_gradient) = ours(points), truth(theirs)
    close(logp, their_logp)
    close(gradient, their_gradient * np.append(np.ones(ours.hyper_count), ours.weight_units))
    close(ours.curvature(points[0])[1], Density.curvature(ours, points[0])[1], rtol=1e-4, atol=1e-3)
    close(ours.points_of(draws), points)

    fixed = pm.do(fit.model, {name: values[0] for name, values in draws.items()})
    rows = fit.rows.training
    predicted = fit.predict(fit.cases(rows), [0]).likelihood(fit.rows.label_likelihood[rows])
    assert fixed.logp(fixed["label"]).eval() == pytest.approx(np.log(predicted).sum(), abs=1e-2)
    for name in fit.idata["posterior"]:
        close(fixed[name].eval(), fit.posterior.draws[name][0])


def test_varying_intercepts_against_quadrature():
    """Given the two deviations the model is linear and normal, so a grid over them is exact."""
    df, half = cohort("continuous", 60), partial(pm.HalfNormal, sigma=20)
    outcome = ba.Continuous(noise=half, tails=None, scale=1)
    priors = {
        "Intercept": partial(pm.Normal, mu=100, sigma=30),
        "age": NORMAL,
        "1|site_sigma": half,
    }
    run = study("y ~ age + (1|site)", ba.Table(df, label="y", outcome=outcome), priors)
    x = np.column_stack([np.ones(60), df["age"] - df["age"].mean(), pd.get_dummies(df["site"])])
    logs, moments = [], []
    for spread in np.linspace(0.5, 70, 70):
        for noise in np.linspace(5, 13, 17):
            prior = np.diag([900, 1, *[spread**2] * 6])
            covariance = x @ prior @ x.T + noise**2 * np.eye(60)
            gain = np.linalg.solve(covariance, x @ prior).T
            logs.append(
                stats.multivariate_normal.logpdf(df["y"] - 100, cov=covariance)
                + stats.halfnorm.logpdf([spread, noise], scale=20).sum()
            )
            mean = np.append((gain @ (df["y"] - 100))[1:], [spread, noise])
            moments.append(
                [mean, mean**2 + np.append(np.diag(prior - gain @ x @ prior)[1:], [0, 0])]
            )
    mean, square = np.tensordot(softmax(logs), moments, 1)
    ours = np.column_stack([draws_of(run, n) for n in ("age", "1|site", "1|site_sigma", "sigma")])
    deviation = np.sqrt(square - mean**2)
    assert (np.abs(ours.mean(0) - mean) < 0.2 * deviation).all()
    np.testing.assert_allclose(ours.std(0), deviation, rtol=0.2)


def test_predictions_follow_from_the_named_variables_in_the_users_units():
    table = cohort_table("count")
    run = study("y ~ age + I(age >= 65) + log(dose):sex + offset(log(years)) + (1|site)", table)
    new = cohort("count", 6, seed=5).assign(
        age=[65, 64, 20, 99, 60, 60], dose=[1, 1, 1, 1, 900, 1e-4]
    )
    own = run.fit.idata["posterior"].to_dataset().stack(sample=("chain", "draw"))
    eta = (
        own["Intercept"].values
        + np.log(new[["years"]].values)
        + new[["age"]].values * own["age"].values
    )
    eta += (new[["age"]].values >= 65) * own["I(age >= 65)"].values
    eta += np.log(new[["dose"]].values) * own["log(dose):sex"].loc[new["sex"].tolist()].values
    eta += own["1|site"].sel(site__factor_dim=new["site"].tolist()).values
    np.testing.assert_allclose(run.predict(new)["mean"], np.exp(eta).mean(1), rtol=1e-4)


@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_units_and_origins_change_nothing(factor):
    df = cohort("continuous")
    df = df.assign(y=df["y"] + (df["age"] - 60) ** 2 / 10)

    def predicted(df, unit):
        table = ba.Table(df, label="y", outcome="continuous")
        priors = {"dose": partial(pm.Normal, mu=0, sigma=10 * unit)}
        return study("y ~ age + I(age ** 2) + dose + (1|site)", table, priors).predict() / unit

    moved = predicted(df.assign(age=df["age"] + 1950, y=factor * df["y"]), factor)
    np.testing.assert_allclose(moved[["mean", "sd"]], predicted(df, 1)[["mean", "sd"]], atol=0.7)


def test_the_unit_of_an_exposure_changes_nothing():
    def predicted(df):
        return study(
            "y ~ age + offset(log(years))", ba.Table(df, label="y", outcome="count")
        ).predict()

    df = cohort("count", 30)
    in_days = predicted(df.assign(years=365 * df["years"]))
    np.testing.assert_allclose(in_days["mean"], predicted(df)["mean"], rtol=1e-3)


@pytest.mark.parametrize("terms", ["age * dose", "bs(dose, df=4) + age", "ward * age + log(dose)"])
def test_gaps_against_an_average_over_their_values(terms):
    run = study(f"y ~ {terms}", cohort_table("continuous", 100))
    fit, rng = run.fit, np.random.default_rng(0)
    cases = fit.read(cohort(rows=4, seed=3).assign(dose=np.nan, ward=None))
    values = fit.complete(cases, np.isnan(cases.x), (1, 512), None, rng).x
    means, variances = (
        m.reshape(4, -1) for m in fit.predict(cases.completed(values), slice(64)).moments()
    )
    mean, variance = fit.predict(cases, slice(64)).moments()
    np.testing.assert_allclose(mean.mean(1), means.mean(1), atol=0.7)
    total = variances.mean(1) + means.var(1)
    np.testing.assert_allclose(variance.mean(1) + mean.var(1), total, rtol=0.15)


@pytest.mark.parametrize("views", [{}, {"views": None, "prices": {}}])
def test_a_new_group_has_the_spread_between_groups(views):
    run = study("y ~ age + (1|site)", cohort_table(**views))
    with pytest.warns(ba.UnfamiliarCaseWarning, match="'site' = 'Z'"):
        found = run.predict(cohort(rows=2).assign(age=80, site=["Z", None]))[1.0]
    logit = draws_of(run, "Intercept") + 80 * draws_of(run, "age")
    effects = stats.norm.ppf(np.arange(0.005, 1, 0.01))[:, None] * draws_of(run, "1|site_sigma")
    np.testing.assert_allclose(found, expit(logit + effects).mean(), atol=0.01)
    assert expit(logit).mean() - found.max() > 0.015


def test_a_group_that_is_added_gets_its_own_intercept():
    run = study("y ~ (1|site)", cohort_table("continuous"))
    run.add_rows(cohort("continuous", 10).assign(site="Z", y=150).set_axis(range(500, 510)))
    assert run.predict().loc[500, "mean"] == pytest.approx(150, abs=5)


def places(seed=0, rows=90, nu=1.5):
    rng = np.random.default_rng(seed)
    at = rng.uniform(0, 1000, (rows, 2))
    field = rng.multivariate_normal(np.zeros(rows), Matern(200, nu=nu)(at), method="eigh")
    return pd.DataFrame(at, columns=["east", "north"]).assign(y=field + rng.normal(0, 0.2, rows))


@pytest.mark.parametrize("nu", [0.5, 1.5, 2.5])
def test_a_spatial_term_against_kriging(nu):
    df, term = places(), f"matern(east, north, nu={nu}, range=400)"
    table = ba.Table(df[:60], label="y", outcome=ba.Continuous(noise=0.2, tails=None))
    run = study(f"y ~ 0 + {term}", table, {f"{term}_sigma": partial(pm.LogNormal, sigma=1e-3)})
    kernel = ConstantKernel(1, "fixed") * Matern(200, "fixed", nu)  # half the range
    peer = GaussianProcessRegressor(kernel, alpha=0.04).fit(df.values[:60, :2], df["y"][:60])
    mean, deviation = peer.predict(df.values[60:, :2], return_std=True)
    np.testing.assert_allclose(run.predict(df[60:])["mean"], mean, atol=0.04)
    np.testing.assert_allclose(run.predict(df[60:])["sd"], np.hypot(deviation, 0.2), rtol=0.08)


@pytest.mark.slow
def test_a_range_is_learned_in_the_users_units_and_mapped():
    df = places(rows=140)
    table = ba.Table(
        df.assign(y=df["y"][:110]), label="y", outcome="continuous", prices={"y": 0.01}
    )
    run = study("y ~ matern(east, north)", table)
    assert 250 < draws_of(run, "matern(east, north)_range")[0] < 700
    best = run.ask()
    dots, labelled, pending = ba.plot_value_map(run, x="east", y="north").axes[0].collections
    np.testing.assert_allclose(labelled.get_offsets(), df.values[:110, :2])
    np.testing.assert_allclose(dots.get_offsets()[-1], df.values[best.rows[0], :2])
    np.testing.assert_allclose(pending.get_offsets(), df.values[list(best.rows), :2])
    for wrong, words in (({"x": "east"}, "both"), ({"x": "east", "y": "west"}, "'west'")):
        with pytest.raises(ValueError, match=words):
            ba.plot_value_map(run, **wrong)


def test_it_compiles_nothing(monkeypatch):
    modes, compile_graph = set(), pm.compile
    monkeypatch.setattr(
        pm, "compile", lambda *a, **k: modes.add(k["mode"]) or compile_graph(*a, **k)
    )
    _ = study(
        EVERY_TERM, cohort_table(gaps=0.1), {"age": partial(pm.Normal, sigma=0.123)}
    ).predict()
    assert modes == {compilation.INTERPRETED}


@pytest.mark.slow
@pytensor.config.change_flags(mode=compilation.INTERPRETED)
def test_any_other_prior_and_any_inference_use_the_pymc_model():
    run = study("y ~ age + (1|site)", priors={"age": NORMAL})
    laplace = run.variant(priors={"age": partial(pm.Laplace, mu=0, b=1)})
    for other in (laplace, run.variant(inference=ba.ADVI(max_steps=1000))):
        with warnings.catch_warnings(action="ignore"):  # so few steps only come near
            assert draws_of(other, "age").mean() == pytest.approx(
                draws_of(run, "age").mean(), abs=0.04
            )
    spread = run.fit.precision.loc["age", "age"] ** -0.5
    assert spread == pytest.approx(draws_of(run, "age").std(), rel=0.3)


@pytest.mark.slow
def test_it_is_journalled_pickled_and_averaged(tmp_path):
    model = ba.Average(
        ba.Formula("y ~ bs(dose, df=4) + (1|site)", {"Intercept": NORMAL}), ba.MarginalLogistic()
    )
    run = ba.Study(cohort_table(labelled=100, gaps=0.1), model, path=tmp_path / "j", random_seed=0)
    assert run.fit.model_weights["Formula"] > 0.5
    for copy in (ba.Study.load(tmp_path / "j"), pickle.loads(pickle.dumps(run))):
        pd.testing.assert_frame_equal(copy.predict(), run.predict())


def test_it_comes_from_a_settings_file(tmp_path, monkeypatch):
    from bayesacq.cli import main

    cohort_table().frame.rename(columns=str.upper).to_csv(tmp_path / "t.csv", sep=";", index=False)
    settings = 'label = "y"\nloss = 50\nformula = "y ~ age + (1|site)"\n'
    settings += '[views]\nchart = ["age"]\n[prices]\ny = 1'
    (tmp_path / "s.toml").write_text(settings)
    monkeypatch.chdir(tmp_path)
    main(["ask", "j", "w.csv", "--table=t.csv", "--settings=s.toml", "--batch=1"])
    assert "1|site" in ba.Study.load(tmp_path / "j").fit.posterior.draws


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y ~ agee", "'agee' is not a column"),
        ("age ~ dose", "the table's label is 'y'"),
        ("age + dose", "its label before a ~"),
        ("y ~ age + y", "tells the label"),
        ("y['0.0'] ~ age", "list it last"),
        ("y ~ age +", "cannot be read"),
        ("y ~ 0", "no coefficient"),
        ("y ~ log(age - 50)", r"log\(age - 50\) is not a finite number in row"),
        ("y ~ log(ward)", "cannot be evaluated"),
        ("y ~ (1|log(years))", r"must be like \(1\|site\)"),
        ("y ~ matern(age, ward)", "columns of numbers"),
        ("y ~ matern(age, dose, nu=1)", "`nu` is 0.5"),
        ("y ~ poly(age, 30):poly(dose, 30):poly(years, 30)", "27,001 coefficients"),
        ("y ~ I(np)", "'np' is not a column"),
    ],
)
def test_a_formula_that_does_not_fit_the_table(formula, words):
    with pytest.raises(ValueError, match=words):
        study(formula)


@pytest.mark.parametrize(
    ("terms", "words"),
    [
        ("open('x')", "'open' is not a function that it may call"),
        ("np.load(age)", "'np.load' is not a function"),
        (
            "I(age == 'a\" + I.__globals__.clear() + \"b')",
            "'I.__globals__.clear' is not a function",
        ),
        ("I(age + 9 ** 9 ** 9 ** 9)", "as one number"),
        ("I(age == I('a') * 99999999999)", "only be compared"),
        ("bs(age, df=100000000)", "up to 50"),
        (" * ".join("abcdefghijklmnopqrstuvwxyz"), "terms in the formula; the limit"),
    ],
)
def test_a_formula_runs_no_code_and_takes_no_age(terms, words):
    for build in (ba.Formula, partial(ba.Coefficient, term="age")):
        with pytest.raises(ValueError, match=words):
            ba.Study(cohort_table(), criterion=ba.Precision(build(f"y ~ {terms}")))


@pytest.mark.parametrize(
    ("priors", "words"),
    [
        ({"1|site": NORMAL}, r"1\|site_sigma"),
        ({"sigma": NORMAL}, "Continuous"),
        ({"age": 1}, "callable"),
    ],
)
def test_a_prior_that_has_no_place(priors, words):
    with pytest.raises(ValueError, match=words):
        ba.Formula("y ~ age + (1|site)", priors)


def test_a_term_must_be_defined_in_the_rows_as_seen_and_not_in_their_gaps():
    df = cohort().assign(total=lambda df: (df["age"] + df["dose"]).mask(df.index % 3 == 0))
    on = partial(ba.Table, label="y", views={"all": ["age", "total"]})
    assert study("y ~ log(total - age)", on(df)).predict().notna().all(axis=None)
    df.loc[100, "total"] = 1
    with pytest.raises(ValueError, match="not a finite number in row 100"):
        study("y ~ log(total - age)", on(df))


def test_a_column_in_no_view_may_have_no_gap():
    with pytest.raises(ValueError, match="'years', which is empty or new in row 0"):
        study("y ~ years").predict(cohort(rows=2).drop(columns="years"))


def test_what_would_break_the_formula_is_refused_or_named_as_it_arrives():
    run = study("y ~ log(dose) + years", cohort_table(gaps=0.2))
    with pytest.raises(ValueError, match="'years', which is empty or new in row 500"):
        run.add_rows(cohort(rows=1).assign(years=np.nan).set_axis([500]))
    run.record(run.table.frame["dose"].isna().idxmax(), {"dose": 0})
    with pytest.warns(UserWarning, match="the log of 'dose'"):
        assert run.predict().notna().all(axis=None)


def test_long_codes_stay_apart_and_dates_are_no_categories():
    df = cohort().assign(day=pd.date_range("2020", periods=120))
    df["site"] = 7_000_000_000_000 + pd.factorize(df["site"])[0]
    table = ba.Table(df, label="y", views={"all": ["age", "site"]})
    assert draws_of(study("y ~ (1|site)", table), "1|site").shape[1] == 6
    with pytest.raises(ValueError, match="'day' holds dates"):
        study("y ~ day", table)


def test_a_number_in_no_view_stays_one_however_a_new_row_spells_it():
    row, predictions = cohort(rows=1).set_axis([500]), []
    for years in (2.5, "2.5"):
        run = study("y ~ age + years + (1|site)")
        run.add_rows(row.assign(years=years, site=7))
        predictions.append(run.predict())
    pd.testing.assert_frame_equal(*predictions)
    for years, message in (
        ("n.a.", "empty or new in row 501"),
        ("2,5", "holds numbers, but row 501"),
    ):
        with pytest.raises(ValueError, match=message):
            run.add_rows(row.assign(years=years).set_axis([501]))
    with pytest.raises(ValueError, match="numbers in full"):
        ba.Formula("y ~ matern(age, dose, range=1e3)")


@pytest.mark.parametrize(
    ("terms", "logged"),
    [
        ("log(a) + np.log10( b ) + log1p(c)", {"a", "b"}),
        ("bs(log2(a), df=4) + (I(2 * log(`b c`))|c)", {"a", "b c"}),
        ("log(a + 1) + I(b == 'log(b)') + offset(log((c)))", {"c"}),
    ],
)
def test_a_column_is_encoded_as_a_log_if_the_formula_takes_its_plain_log(terms, logged):
    exact = ba.Formula(f"y ~ {terms}").exact_columns
    assert {name for name, is_logged in exact.items() if is_logged} == logged
