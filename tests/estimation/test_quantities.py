"""Means and coefficients, against pandas and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor

import bayesacq as ba
from tests.surveys import PEOPLE, SHARE, buy, for_sale, survey

WHOLE = ba.Study(for_sale(known=400), ba.MarginalLogistic(), random_seed=0)
YES = 1 * (PEOPLE["y"] == "yes")
LOGISTIC, POISSON = LogisticRegression(alpha=0), PoissonRegressor(alpha=0)


def value(quantity):
    return ba.estimate(WHOLE, quantity).loc["design", "estimate"]


def fitted(model, y, *columns):
    exact = (
        {} if isinstance(model, LinearRegression) else {"solver": "newton-cholesky", "tol": 1e-10}
    )
    return model.set_params(**exact).fit(np.column_stack(columns), y).coef_.ravel()


def test_means_of_a_table_without_gaps_are_exact():
    found = ba.estimate(WHOLE, ba.Mean("y"))
    np.testing.assert_allclose(found[["estimate", "low", "high"]], SHARE)
    np.testing.assert_allclose(found["se"], 0, atol=1e-12)
    for quantity, expected in (
        (ba.Mean("age", by="site"), PEOPLE.groupby("site")["age"].mean()),
        (ba.Mean("age", by="flag"), PEOPLE.groupby("flag")["age"].mean()),
        (ba.Mean("site"), PEOPLE["site"].value_counts(normalize=True)),
    ):
        assert value(quantity).to_dict() == pytest.approx(expected.to_dict())


AGE, DOSE, FLAG, VISITS = (PEOPLE[name] for name in ("age", "dose", "flag", "visits"))


@pytest.mark.parametrize(
    "arguments, model, y, columns",
    [
        (("y ~ dose + age", "dose"), LOGISTIC, YES, (DOSE, AGE)),
        (("y ~ dose + age", "dose", "Linear"), LinearRegression(), YES, (DOSE, AGE)),
        (("visits ~ dose", "dose", "poisson"), POISSON, VISITS, (DOSE,)),
        (("flag ~ log(age)", "log( age )"), LOGISTIC, FLAG, (np.log(AGE),)),
        (("log(age) ~ y", "y"), LinearRegression(), np.log(AGE), (YES,)),
        (("y ~ flag * dose", "dose:flag"), LOGISTIC, YES, (FLAG * DOSE, FLAG, DOSE)),
        (("y ~ min(age, 50)", "min(age, 50)"), LOGISTIC, YES, (AGE.clip(upper=50),)),
        (
            ("I(site == 'east') ~ age", "age", "logistic"),
            LOGISTIC,
            PEOPLE["site"] == "east",
            (AGE,),
        ),
    ],
)
def test_a_coefficient_is_that_of_the_plain_regression(arguments, model, y, columns):
    assert value(ba.Coefficient(*arguments)) == pytest.approx(fitted(model, y, *columns)[0], 1e-5)


def test_a_category_has_a_coefficient_for_each_level_but_the_first():
    dummies = pd.get_dummies(PEOPLE["site"], drop_first=True)
    found = value(ba.Coefficient("y ~ site", "site"))
    assert list(found.index) == ["site[north]", "site[west]"]
    np.testing.assert_allclose(found, fitted(LOGISTIC, YES, dummies), atol=1e-6)


def test_the_interval_for_a_population_has_the_sandwich_error():
    x = np.column_stack([np.ones(400), DOSE])
    bread, residuals = np.linalg.inv(x.T @ x), AGE - x @ np.linalg.lstsq(x, AGE)[0]
    sandwich = np.sqrt((bread @ (x.T * residuals.to_numpy() ** 2) @ x @ bread)[1, 1])
    found = ba.estimate(WHOLE, ba.Coefficient("age ~ dose", "dose"), population=True)["se"]
    assert found["design"] == pytest.approx(sandwich)
    assert found["posterior"] == pytest.approx(sandwich, rel=0.15)


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda: ba.Mean("Age"), "Age"),
        (lambda: ba.Mean(["age"]), "one column"),
        (lambda: ba.Mean("y", by="age"), "limit is 100"),
        (lambda: ba.Coefficient("y = age", "age"), "must be text like"),
        (lambda: ba.Coefficient("y ~ age +", "age"), "cannot be read"),
        (lambda: ba.Coefficient("y ~ age", "dose"), "in the formula"),
        (lambda: ba.Coefficient("y ~ age", "age", "probit"), "family"),
        (lambda: ba.Coefficient("y ~ age + (1|site)", "age"), "group terms"),
        (lambda: ba.Coefficient("y ~ age + I(2 * age)", "age"), "collinear"),
        (lambda: ba.Coefficient("y ~ print(age)", "age"), "may call"),
        (lambda: ba.Coefficient("y ~ np.load(age)", "age"), "may call"),
        (lambda: ba.Coefficient("age ~ log(visits)", "Intercept"), "no finite value in row"),
        (lambda: ba.Coefficient("age ~ dose", "dose", "logistic"), "not logistic"),
        (lambda: ba.Coefficient("site ~ dose", "dose"), "more than two classes"),
        (lambda: "y", "something like Mean"),
    ],
)
def test_what_cannot_be_estimated_is_refused_at_the_start(make, message):
    with pytest.raises(ValueError, match=message):
        survey(make())


def test_a_term_that_would_move_with_each_purchase_is_refused():
    with pytest.raises(ValueError, match="depends on all values of 'dose'"):
        survey(ba.Coefficient("y ~ scale(dose)", "scale(dose)"), for_sale("dose", known=20))


def test_without_gaps_nothing_is_bought():
    run = buy(survey(ba.Mean("age")), 10)
    assert not run.spent and "so it is known" in run.stop_reason
