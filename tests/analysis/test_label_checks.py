"""The checks that hold each label against the prediction from before it arrived."""

from functools import partial

import numpy as np
import pymc as pm
import pytest

import bayesacq as ba
from bayesacq.analysis.diagnostics.labels import against_labels
from bayesacq.analysis.diagnostics.prequential import ReplicatedSum, label_blocks
from tests.tables import hide, known, numeric_table, study, table

CREDULOUS = ba.MarginalLogistic(ridge=partial(pm.LogNormal, mu=-5, sigma=0.1))


def statuses(run):
    return {verdict.check: verdict.failed for verdict in against_labels(run)}


def wide(strength, rows=260, seed=0):
    """With noise in many more columns, which a credulous prior fits."""
    truth, rng = known(rows, seed, strength=strength), np.random.default_rng(seed)
    truth = truth.assign(**{f"c{at}": rng.normal(size=rows) for at in range(12)})
    views = {"a": ["a1", "a2"], "b": ["b1", "b2"], "c": [f"c{at}" for at in range(12)]}
    return truth, table(hide(truth, 100), views=views)


def bought(strength, model):
    truth, on = wide(strength)
    run = study(on, classifier=model, inference=ba.Laplace(256))
    ba.simulate(run, truth, steps=15)
    return run


@pytest.mark.slow
def test_a_prior_that_is_sure_of_a_signal_fails_all_on_coin_flips():
    assert statuses(bought(0, CREDULOUS)) == dict.fromkeys(
        ["calibration", "signal", "promises"], True
    )


@pytest.mark.slow
def test_the_default_on_coin_flips_is_calibrated_and_says_that_there_is_no_signal():
    found = statuses(study(wide(0)[1], classifier=None))
    assert (found["calibration"], found["signal"]) == (False, True)


@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
def test_a_loss_far_above_its_replicates_is_found_in_any_unit(unit):
    tally = ReplicatedSum(100 * unit, np.linspace(0, 2, 999) * unit)
    assert (tally.tail(1), tally.tail(-1)) == (0.001, 1)


@pytest.mark.slow
def test_no_signal_is_not_compared_with_itself_once_it_has_all_the_weight():
    run = study(wide(0)[1], classifier=ba.Average(CREDULOUS, ba.NoSignal()))
    assert run.fit.model_weights["NoSignal"] == 1
    [signal] = (verdict for verdict in against_labels(run) if verdict.check == "signal")
    assert "under 0.001 times" in str(signal)


def test_a_model_that_reads_no_features_has_no_signal_to_judge():
    assert statuses(study(wide(3)[1], classifier=ba.NoSignal()))["signal"] is None


def test_the_fall_after_one_batch_is_too_little_to_fail_the_promises(monkeypatch):
    truth, on = wide(3)
    run = study(on, inference=ba.Laplace(256), kinds=["view"])
    ba.simulate(run, truth, batch=8, steps=8)
    risen = run.promises.assign(removed=-run.promises["promised"].mean())
    monkeypatch.setattr(ba.Study, "promises", risen)
    assert len(risen) == 8
    assert not statuses(run)["promises"]


@pytest.mark.slow
def test_a_real_signal_passes():
    assert not any(statuses(bought(1.5, ba.MarginalLogistic())).values())


def test_a_few_labels_cannot_show_that_there_is_no_signal():
    assert statuses(study(table(hide(known(strength=0), 20))))["signal"] is None


@pytest.mark.slow
def test_labels_that_were_bought_for_being_doubtful_are_a_fair_test():
    """A fair test raises a false alarm now and then; an unfair one would in most studies."""
    truth, alarms = known(600), 0
    parts = {"criterion": ba.Uncertainty(), "inference": ba.Laplace(256)}
    for seed in range(6):
        run = study(table(hide(truth, 12, 0)), random_seed=seed, **parts)
        ba.simulate(run, truth, steps=80)
        alarms += statuses(run)["calibration"]
    assert alarms <= 1


def test_no_prediction_has_seen_its_label_or_anything_that_came_later():
    truth = known()
    run = study(table(hide(truth, 12, hidden=0.6)))
    for row in truth.index[12:40]:
        run.record(row, {"y": truth.at[row, "y"]})
        run.record(row, truth.loc[row, ["a1", "a2"]].to_dict())
    first, runs = (
        table(hide(truth, 12, hidden=0.6)),
        list(label_blocks(run, np.random.default_rng(0))),
    )
    assert np.concatenate([each.rows for each in runs])[-28:].tolist() == list(range(12, 40))
    for each in runs:
        later = np.arange(max(each.rows[0], 12), 80)
        assert not each.fit.rows.labelled[[*each.rows, *later]].any()
        np.testing.assert_array_equal(each.fit.table.gaps(["a1"])[later], first.gaps(["a1"])[later])
        np.testing.assert_array_equal(
            each.is_unknown[:, 0], first.gaps(["a1"])[each.rows, 0] & (each.rows >= 12)
        )


def test_a_cell_that_came_after_its_label_is_not_used_to_predict_it():
    truth = known(40, strength=3)
    run = study(table(truth.assign(y=truth["y"][:20], a1=truth["a1"][:20])))
    run.enter({(row, "y"): truth.at[row, "y"] for row in truth.index[20:]})
    run.enter({(row, "a1"): truth.at[row, "a1"] for row in truth.index[20:]})
    *_, last = label_blocks(run, np.random.default_rng(0))
    without = last.predictive(last.fit, np.array([True, False, False, False]))
    np.testing.assert_array_equal(last.predicted.parameters, without.parameters)


def test_a_signal_is_seen_in_features_that_came_after_their_labels():
    truth = known(80, strength=3)
    run = study(table(hide(truth, 80, hidden=1).fillna(truth[:4])))
    run.enter({(row, c): truth.at[row, c] for row in truth.index[4:] for c in run.table.features})
    assert statuses(run)["signal"] is False


def test_no_earlier_fit_learns_from_a_slip():
    df = numeric_table(labelled=18).frame
    df.iloc[[0, 5, 9], -1] = 99999
    with pytest.warns(UserWarning, match="99,?999"):
        runs = list(label_blocks(study(table(df, outcome="continuous")), np.random.default_rng(0)))
    assert len(runs) > 1
    assert all(each.fit.table.frame["y"].max() < 100 for each in runs)
