"""The audit's labels, and what `evaluate` makes of them."""

import numpy as np
import pandas as pd
import pytest

import bayesacq as ba
from tests.journalling import assert_same
from tests.surveys import buy
from tests.tables import answer, hide, known, measured, study, table

TRUTH = known(200)
ON = table(hide(TRUTH, 20))


def audited(criterion=None, on=ON, truth=TRUTH, waves=3, **settings):
    usual = {"criterion": criterion or ba.Uncertainty(), "kinds": ["label"], "audit": 0.5}
    return buy(study(on, **usual | settings), 20, waves, truth)


def accuracy(run):
    return (run.predict().idxmax(axis=1) == TRUTH["y"])[ON.targets].mean()


@pytest.mark.parametrize(
    "criterion",
    [
        ba.RiskReduction(1000),
        ba.PredictiveInformation(),
        ba.InformationGain(),
        ba.Random(),
        ba.Precision(ba.Mean("y")),
    ],
    ids=lambda criterion: type(criterion).__name__,
)
def test_every_criterion_leaves_the_audit_its_share(criterion):
    run = audited(criterion, audit=0.3, waves=2)
    assert run.spent == pytest.approx(0.2 * len(run.history)) and run.history["row"].is_unique
    assert len(run.state.sealed) == pytest.approx(0.3 * len(run.history), abs=1.5)
    assert ba.evaluate(run).attrs["labels"] == len(run.state.sealed)


def test_the_audits_labels_teach_the_model_nothing_until_they_are_released():
    run = audited()
    rows = [row for row, _ in run.state.sealed]
    assert run.table.frame.loc[rows, "y"].equals(
        TRUTH.loc[rows, "y"].astype(run.table.frame["y"].dtype)
    )
    assert (run.decide().loc[rows, "decision"] == TRUTH.loc[rows, "y"]).all()
    assert not set(run.rank()["row"]) & set(rows)
    before, judged = run.predict(), ba.evaluate(run)
    for row in rows:
        run.correct(row, {"y": "no" if TRUTH.at[row, "y"] == "yes" else "yes"})
    pd.testing.assert_frame_equal(run.predict(), before)
    assert ba.evaluate(run).loc["accuracy", "estimate"] < judged.loc["accuracy", "estimate"] - 0.2
    assert (run.variant(audit=None).predict() - before).abs().max(axis=None) > 0.1


@pytest.mark.slow
def test_the_estimate_is_unbiased_where_the_chosen_labels_are_not():
    runs = [audited(random_seed=seed, waves=2) for seed in range(24)]
    found = pd.DataFrame([ba.evaluate(run).loc["accuracy"] for run in runs])
    actual = np.array([accuracy(run) for run in runs])
    assert abs((found["estimate"] - actual).mean()) < 0.04
    assert ((found["low"] <= actual) & (actual <= found["high"])).mean() > 0.8
    assert (found["high"] - found["low"]).mean() < 0.36


def test_with_every_label_bought_it_is_exact():
    run = audited(ba.Random(), audit=0.9, waves=2)
    run.enter({(row, "y"): TRUTH.at[row, "y"] for row in ON.targets})
    found = ba.evaluate(run)
    np.testing.assert_allclose(found.loc["accuracy", "estimate":"high"], accuracy(run))
    assert found.loc["loss", "estimate"] == pytest.approx(1 - accuracy(run))


@pytest.mark.slow
def test_a_number_is_judged_by_its_error():
    truth = measured(rows=200)
    on = table(hide(truth, 20), outcome="continuous")
    run = audited(ba.RiskReduction(3), on, truth)
    found = ba.evaluate(run, 0.99)
    actual = np.sqrt(((run.predict()["mean"] - truth["y"])[on.targets] ** 2).mean())
    assert found.loc["rmse", "low"] < actual < found.loc["rmse", "high"] < 2 * actual
    np.testing.assert_allclose(found.loc["loss"], 3 * found.loc["rmse"] ** 2, rtol=1e-4)


def test_without_an_audit_only_the_models_word_is_given():
    with pytest.warns(UserWarning, match="audit=0.2"):
        found = ba.evaluate(audited(audit=None, waves=1))
    assert found["stated"].notna().all() and found["estimate"].isna().all()


def test_an_audit_that_has_no_labels_yet_says_how_to_get_them():
    run = study(ON, audit=0.3)
    with pytest.warns(UserWarning, match="a share of the labels that are bought"):
        ba.evaluate(run)
    more = buy(run.variant(criterion=ba.Random(), kinds=["label"], audit=0.9), 20, 1, TRUTH)
    assert ba.evaluate(more).attrs["labels"] >= 15  # the criterion may want some of the 18


def test_declined_labels_are_named_and_the_journal_keeps_the_audit(path):
    run = audited(path=path, budget=17)
    run.ask_batch(6)
    first, second, *_ = (pick.purchase for pick in run.state.pending if pick.chance > 0)
    run.decline(first)
    run.tell(second, answer(second, TRUTH))
    assert_same(loaded := ba.Study.load(path), run)
    with pytest.warns(UserWarning, match="were declined or have not come"):
        pd.testing.assert_frame_equal(ba.evaluate(loaded), ba.evaluate(run))
    assert 16.8 <= buy(run, 20, truth=TRUTH).spent <= 17 + 1e-9


@pytest.mark.parametrize("share", [-0.1, 20, "some", True])
def test_a_share_is_between_zero_and_one(share):
    with pytest.raises(ValueError, match="audit"):
        study(audit=share)


def test_an_audit_without_labels_for_sale_is_announced():
    with pytest.warns(UserWarning, match="audit"):
        study(kinds=["view"], audit=0.2)
