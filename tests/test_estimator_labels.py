import numpy as np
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
    ],
)
def test_minus_one_marks_unlabelled_rows_unless_it_is_a_class(y, unlabelled, classes):
    assert ba.BayesianClassifier(unlabelled=unlabelled).fit(X, y).classes_.tolist() == classes


def test_an_ambiguous_minus_one_stays_a_class_with_a_warning():
    with pytest.warns(UserWarning, match="unlabelled=-1"):
        assert ba.BayesianClassifier().fit(X, [0, 0, 1, 1, -1]).classes_.tolist() == [-1, 0, 1]
