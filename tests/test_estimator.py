import numpy as np
import pandas as pd
import pytest

import bayesacq as ba

X = [[0.0], [0.2], [2.9], [3.0], [1.0]]


def test_a_random_state_seeds_the_fit():
    fits = [ba.BayesianClassifier(random_state=np.random.RandomState(s)) for s in (1, 1, 2)]
    first, same, other = (fit.fit(X, [0, 0, 1, 1, 0]).predict_proba(X) for fit in fits)
    assert np.array_equal(first, same) and not np.array_equal(first, other)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("y", "unlabelled", "classes"),
    [
        (np.array(["a", "a", "b", "b", -1], object), "auto", ["a", "b"]),
        ([-1, -1, 1, 1, -1], "auto", [-1, 1]),
        ([0, 0, 1, 1, -1], -1, [0, 1]),
        ([0, 0, 1, 1, -1], None, [-1, 0, 1]),
        (["0", "0", "1", "1", -1], "auto", ["0", "1"]),
        (np.array(["a", "a", "b", "b", -1]), -1, ["a", "b"]),
        (["NA", "EU", "null", "", "?"], "?", ["", "EU", "NA", "null"]),
        (np.array([0, 0, 1, 1, np.nan]), np.nan, [0, 1]),
        (np.array([0, 0, 1, -1, np.nan]), -1, [0, 1]),
        (pd.array([0, 0, 1, 1, None]), pd.NA, [0, 1]),
        ([0, 0, 1, 9, -1], [-1, 9], [0, 1]),
        ([0, 0, 1, 9, -1], np.array([-1, 9]), [0, 1]),
    ],
)
def test_only_the_mark_leaves_rows_unlabelled(y, unlabelled, classes):
    assert ba.BayesianClassifier(unlabelled=unlabelled).fit(X, y).classes_.tolist() == classes


def test_an_ambiguous_minus_one_stays_a_class_with_a_warning():
    with pytest.warns(UserWarning, match="unlabelled=-1"):
        assert ba.BayesianClassifier().fit(X, [0, 0, 1, 1, -1]).classes_.tolist() == [-1, 0, 1]


@pytest.mark.parametrize(
    ("y", "unlabelled", "doubted"),
    [
        (["NA", "NA", "EU", "EU", "AS"], "auto", "'NA'"),
        (pd.Categorical(["NA", "NA", "EU", "EU", "AS"]), "?", "'NA'"),
        (["null", "null", "alt", "alt", "null"], "auto", "'null'"),
        ([0, 0, 1, 1, -1], -2, "-1"),
    ],
)
def test_a_class_that_looks_like_a_mark_is_kept_with_a_warning(y, unlabelled, doubted):
    with pytest.warns(UserWarning, match=f"unlabelled={doubted} "):
        fitted = ba.BayesianClassifier(ba.MarginalLogistic(), unlabelled=unlabelled).fit(X, y)
    assert set(fitted.classes_) == set(y) and fitted.study_.table.targets.empty


@pytest.mark.parametrize(("feature", "name"), [("x", "'y'"), ("y", "'<y>'")])
def test_the_regressors_warning_names_y_and_what_to_write_there(feature, name):
    df, y = pd.DataFrame({feature: np.arange(20.0)}), [*range(19), 9999]
    with pytest.warns(UserWarning) as warned:
        ba.BayesianRegressor(ba.MarginalLogistic()).fit(df, y)
    message = str(warned[0].message)
    assert message.startswith(f"{name} is 9999") and "write None" in message
