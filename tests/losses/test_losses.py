"""Losses as users write them: checked, copied, and given no order that the classes lack."""

import math
import warnings
from decimal import Decimal
from functools import partial

import numpy as np
import pandas as pd
import pytest

import bayesacq as ba
from bayesacq.losses.reading import read_loss
from tests.brute_force import cdf
from tests.tables import hide, measured, numeric_table, study, table

GRADES = ["none", "mild", "severe"]
PLAIN = {"outcome": ba.Continuous(tails=None)}


def graded(names=GRADES, **settings):
    truth = measured()
    return table(
        hide(truth.assign(y=pd.qcut(truth["y"], len(names), names).astype(object)), 30), **settings
    )


def under(loss, on):
    return study(on, criterion=ba.RiskReduction(loss))


def matrix(loss, on):
    return pd.DataFrame(read_loss(loss, on).loss, columns=on.classes)


NEED_ORDER = [ba.Threshold("mild"), ba.AbsoluteError(), ba.Actions({"a": 9, "b": [0, 5, 30]})]


@pytest.mark.parametrize("loss", NEED_ORDER)
def test_words_take_their_order_from_the_user_and_never_from_the_alphabet(loss, path):
    with pytest.raises(ValueError, match=r"needs an order.*ordinal"):
        under(loss, graded())
    study(graded(), path=path)
    with pytest.raises(ValueError, match="needs an order"):
        ba.Study.load(path).variant(criterion=ba.RiskReduction(loss))
    with pytest.warns(UserWarning, match="alphabet's order"):
        under(loss, graded(classes=sorted(GRADES)))
    with warnings.catch_warnings(action="error"):
        listed, ordinal = (graded(classes=GRADES, outcome=o) for o in ("classes", "ordinal"))
        under(loss, listed)
    pd.testing.assert_frame_equal(matrix(loss, listed), matrix(loss, ordinal))


@pytest.mark.parametrize(
    ("names", "settings"),
    [([1, 2, 10], {}), (["1", "2", "10"], {}), ([1, 2, 10], {"classes": [10, 1, 2]})],
)
def test_classes_that_are_numbers_are_in_the_order_of_their_values(names, settings):
    on = graded(names, **settings)
    assert matrix(ba.Threshold(2, miss=7), on).loc[0, names].tolist() == [0, 0, 7]
    assert matrix(ba.Threshold(1.5, miss=7), on).loc[0, names].tolist() == [0, 7, 7]
    assert matrix(ba.AbsoluteError(), on).loc[on.classes.index(names[0]), names].tolist() == [
        0,
        1,
        2,
    ]
    assert matrix(ba.Actions({"a": (1, 3), "b": 0}), on).loc[0, names].tolist() == [4, 7, 31]


def test_two_classes_need_no_order():
    assert matrix(ba.Threshold("no", 7, 2), table()).to_numpy().tolist() == [[0, 7], [2, 0]]
    assert matrix(ba.AbsoluteError(3), table()).to_numpy().tolist() == [[0, 3], [3, 0]]


@pytest.mark.parametrize("names", [GRADES, [1, 2, 3]])
def test_an_actions_loss_may_be_given_for_each_grade(names):
    on, by_grade = graded(names, classes=names, outcome="ordinal"), dict(zip(names, [0, 40, 250]))
    for given in (
        [0, 40, 250],
        dict(reversed(by_grade.items())),
        pd.Series(by_grade),
        by_grade.get,
    ):
        assert matrix(ba.Actions({"wait": given, "treat": 90}), on).loc[0].tolist() == [0, 40, 250]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ((0, 80), "needs classes that are numbers"),
        ([0, 1, 2, 3], "an entry for each grade"),
        ({"none": 0, "mild": 1}, "just the classes"),
        (lambda grade: 80 * grade, "not finite at a label of 'none'"),
        ({"none": 0}.__getitem__, "KeyError"),
    ],
)
def test_a_loss_that_does_not_suit_words_is_refused_by_its_action(given, cause):
    with pytest.raises(ValueError, match=f"'wait'.*{cause}"):
        under(ba.Actions({"wait": given, "treat": 90}), graded(classes=GRADES, outcome="ordinal"))


@pytest.mark.parametrize(
    "given",
    [
        np.nan,
        np.inf,
        None,
        "80",
        (0, np.nan),
        (),
        [[0, 1]],
        {1: 2},
        lambda y: np.nan,
        lambda y: [y, y],
    ],
)
def test_an_action_without_a_finite_loss_is_refused(given):
    with pytest.raises(ValueError, match="loss of 'wait'"):
        under(ba.Actions({"wait": given, "treat": 90}), numeric_table())


class Unfinished(ba.Loss):
    def penalties(self, mean):
        return mean * np.nan


class Flat(ba.Loss):
    def penalties(self, mean):
        return mean.sum(-1)


@pytest.mark.parametrize(
    ("loss", "on", "cause"),
    [
        (Unfinished(), table, "not a finite number"),
        (Flat(), table, "shaped as its argument"),
        (1e300, table, "the limit is"),
        (1e200, numeric_table, "the limit is"),
        (ba.Threshold(np.inf), numeric_table, "finite number"),
        (ba.Threshold([1, 2]), numeric_table, "finite number"),
    ],
)
def test_a_loss_that_gives_no_number_is_refused_at_once(loss, on, cause):
    with pytest.raises(ValueError, match=cause):
        under(loss, on())


@pytest.mark.parametrize(
    ("loss", "on", "doubt"),
    [
        (ba.Threshold("yes"), table, "nothing to decide"),
        (ba.Threshold(0), lambda: numeric_table("positive"), "nothing to decide"),
        (ba.Actions({"a": (1, 2, 3), "b": 9}), numeric_table, "polynomial"),
    ],
)
def test_a_loss_with_a_doubtful_reading_warns_once(loss, on, doubt):
    with pytest.warns(UserWarning, match=doubt) as caught:
        under(loss, on()).rank()
    assert len(caught) == 1


def in_place(y):
    y -= 50
    return np.maximum(y, 0)


@pytest.mark.parametrize(
    "written",
    [
        lambda y: max(y - 50, 0),
        lambda y: (y - 50).clip(0),
        lambda y: np.max([y - 50, 0 * y]),
        in_place,
    ],
)
def test_a_function_gives_the_same_loss_however_it_is_written(written):
    def risks(loss):
        return under(ba.Actions({"wait": loss, "treat": 99}), numeric_table()).decide()["risk"]

    np.testing.assert_allclose(risks(written), risks(lambda y: np.maximum(y - 50, 0)), rtol=1e-6)


def test_a_function_need_not_be_defined_where_no_label_is_likely():
    df = hide(measured(), 60).assign(y=lambda df: df["y"] + 50)
    loss = ba.Actions({"wait": lambda y: math.sqrt(y - 15), "treat": 99})
    run = under(loss, table(df, outcome="continuous"))
    expected = np.sqrt(run.predict()["mean"][60:] - 15)
    np.testing.assert_allclose(run.decide()["risk"][60:], expected, rtol=0.01)
    of_logs = ba.Actions({"wait": np.log, "treat": 99})
    assert np.isfinite(under(of_logs, numeric_table("positive")).decide()["risk"]).all()


def test_jumps_and_bends_are_found_where_they_are():
    actions = {
        "step": lambda y: 9.0 * (y > 41.7),
        "bend": lambda y: 20 + abs(y - 63.1),
        "smooth": lambda y: 30 + y**2,
    }
    assert read_loss(ba.Actions(actions), numeric_table()).breaks == pytest.approx([41.7, 63.1])


def test_editing_a_loss_afterwards_changes_no_study():
    frame = pd.DataFrame({"no": [0.0, 5], "yes": [30.0, 5]}, ["wait", "refer"])
    array, nested, pair = np.array([[0.0, 3], [9, 0]]), [[0, 3], [9, 0]], [0, 2]
    actions = {"wait": pair, "treat": 99}
    runs = [under(loss, table()) for loss in (frame, array, nested)]
    runs.append(under(ba.Actions(actions), numeric_table()))
    before = [run.risk for run in runs]
    frame *= 10
    array *= 10
    nested[0][1], pair[1], actions["treat"] = 70, 5, 1
    assert [run.variant().risk for run in runs] == before


@pytest.mark.parametrize("grid", [np.linspace(0, 100, 11), tuple(range(100, 0, -10))])
def test_a_grid_of_estimates_is_accepted_and_not_needed(grid):
    with pytest.warns(UserWarning, match="without a `grid`"):
        loss = ba.AbsoluteError(grid=grid)
    decided = (under(each, numeric_table()).decide() for each in (loss, ba.AbsoluteError()))
    pd.testing.assert_frame_equal(*decided)


def test_editing_an_annotators_errors_afterwards_changes_no_table():
    errors = np.array([[0.9, 0.1], [0.2, 0.8]])
    on = table(annotators={"nurse": ba.Annotator(1, errors)})
    errors[:] = 0.5
    assert on.confusion("nurse")[1, 0] == pytest.approx(0.2)


@pytest.mark.parametrize("names", [list("ABC"), ["stage I", "stage II", "stage III"]])
def test_a_series_of_names_is_in_order_with_a_warning(names):
    with pytest.warns(UserWarning, match="alphabet"):
        under(ba.AbsoluteError(), on := graded(names))
    assert matrix(ba.AbsoluteError(), on).loc[0, names].tolist() == [0, 1, 2]


@pytest.mark.parametrize("miss", [1e3, 1e7])
def test_a_lopsided_threshold_values_a_precise_measurement_nearly_as_the_label(miss):
    probe = {"probe": ba.Annotator(1, 0.05)}
    run = under(
        ba.Threshold(50, miss, 1), table(hide(measured(), 60, 0), **PLAIN, annotators=probe)
    )
    risk, ranking = run.decide()["risk"], run.rank()
    gains = ranking.set_index(["item", ranking["purchase"].map(lambda p: p.rows[0])])["gain"]
    doubtful = risk.index[risk > 0.3]
    np.testing.assert_allclose(gains["y"][doubtful], risk[doubtful], rtol=0.25)
    np.testing.assert_allclose(gains["probe"][doubtful], gains["y"][doubtful], rtol=0.15)


def test_each_of_many_bands_has_the_chance_that_scipy_gives():
    centres = np.arange(20.0, 81, 2)
    loss = ba.Actions({c: partial(lambda c, y: 1.0 * (abs(y - c) > 3.3), c) for c in centres})
    fit = (run := under(loss, numeric_table())).fit
    parameters = fit.predict(fit.cases(fit.targets)).parameters
    low, high = (cdf(fit.rows.outcome, parameters, centres + side) for side in (-3.3, 3.3))
    expected = 1 - (high - low).mean(-1).max(1)
    np.testing.assert_allclose(run.decide()["risk"].iloc[fit.targets], expected, atol=2e-3)


def test_more_jumps_than_can_be_followed_get_a_warning():
    with pytest.warns(UserWarning, match="integrated roughly"):
        under(ba.Actions({"a": 500, "b": lambda y: np.ceil(10 * y)}), numeric_table())


def test_a_loss_at_one_count_weighs_that_count_alone():
    truth = measured().assign(y=np.random.default_rng(0).poisson(40, 80))
    loss = ba.Actions({"bet": lambda y: y == 37, "pass": 5})
    fit = (run := under(loss, table(hide(truth, 40), outcome="count"))).fit
    parameters = fit.predict(fit.cases(fit.targets)).parameters
    chance = np.diff(cdf(fit.rows.outcome, parameters, np.array([36, 37])).mean(-1))[:, 0]
    np.testing.assert_allclose(run.decide()["risk"].iloc[fit.targets], chance, rtol=0.01)


def test_absolute_errors_gains_do_not_depend_on_where_zero_is():
    df = hide(measured(), 30, 0)
    near, far = (
        under(ba.AbsoluteError(), table(df.assign(y=df["y"] + shift), **PLAIN)).rank()["gain"]
        for shift in (0, 1e10)
    )
    np.testing.assert_allclose(far, near, rtol=0.01)


def test_a_subclass_of_absolute_error_keeps_its_own_losses():
    class Upper(ba.AbsoluteError):
        def losses(self, labels):
            return super().losses(labels) * np.where(labels[..., None] > self.grid, 19, 1)

    run = under(Upper(grid=np.arange(20, 100, 2)), numeric_table())
    decided = run.decide()["decision"][20:]
    np.testing.assert_allclose(decided, run.predict()["high"][decided.index], atol=1.2)


def test_a_decimal_is_a_number():
    exact, usual = (
        under(ba.Actions({"a": n, "b": (0, 1)}), numeric_table()) for n in (Decimal(50), 50)
    )
    assert exact.risk == usual.risk


def test_a_function_is_not_asked_about_absurd_counts():
    asked = []
    loss = ba.Actions({"a": 3, "b": lambda y: asked.append(np.max(y)) or y})
    read_loss(loss, numeric_table("count"))
    assert 0 < max(asked) < 1000


def test_of_many_rival_actions_those_fewest_deviations_behind_are_kept():
    behind, spread = np.array([[4.0, 1, 6, 2], [1, 1, 12, 0.1]])[..., None]
    differences = (spread * [-1, 1] - behind)[None]  # one target, four rivals, two draws
    kept = read_loss(1, table()).leading(differences, 2)
    np.testing.assert_array_equal(kept, differences[:, [2, 1]])
