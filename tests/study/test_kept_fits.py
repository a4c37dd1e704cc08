"""What a study keeps from one request to the next changes no result, and is not stored."""

import pickle

import numpy as np
import pandas as pd
import pytest

import bayesacq as ba
from bayesacq.models.fit import DeclaredFitter
from tests.tables import answer, known, numeric_table, study


def test_a_variant_with_another_loss_ranks_as_a_new_study_without_a_new_fit(monkeypatch):
    first, criterion = study(classifier=None), ba.RiskReduction(500)
    first.rank()
    expected = study(classifier=None, criterion=criterion).rank()
    monkeypatch.delattr(DeclaredFitter, "finished")
    pd.testing.assert_frame_equal(first.variant(criterion=criterion).rank(), expected)


def test_a_variant_keeps_the_mode_of_the_fit():
    run = study(kinds=["label"])
    run.tell(label := run.ask(), answer(label, known()))
    assert np.array_equal(run.fit.precision, run.variant().fit.precision)


def test_a_variant_reads_its_loss_anew():
    costs = {"waiting": 1}

    def waiting(label):
        return costs["waiting"] * label

    def criterion():
        return ba.RiskReduction(ba.Actions({"treat": 500, "wait": waiting}))

    first = study(numeric_table(), criterion=criterion())
    before, costs["waiting"] = first.risk, 9
    expected = study(numeric_table(), criterion=criterion()).risk
    assert first.variant(criterion=criterion()).risk == pytest.approx(expected)
    assert expected > 2 * before


@pytest.mark.parametrize("model", [None, ba.MarginalLogistic(), ba.JointMixture()])
def test_a_pickled_fit_holds_no_predictions(model):
    run = study(classifier=model)
    assert run.risk > 0
    assert "_target_statistics" not in vars(pickle.loads(pickle.dumps(run.fit)))
    assert "_target_statistics" in vars(run.fit)
