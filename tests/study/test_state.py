"""What a study keeps track of from one purchase to the next."""

import numpy as np
import pytest

import bayesacq as ba
from tests.tables import PRICES, answer, hide, known, study, table

TRUTH = known()


def test_a_view_is_not_charged_in_full_once_one_of_its_cells_is_bought():
    run = study(table(prices={**PRICES, "a1": 0.02}), kinds=["view", "cell"])
    row = run.table.ids[run.table.gaps(["a1"])[:, 0]][0]
    view = ba.Purchase("view", "a", (row,), ("a1", "a2"), 0.05)
    run.tell(ba.Purchase("cell", "a1", (row,), ("a1",), 0.02), 1.0)
    with pytest.raises(ValueError, match="has been paid for since"):
        run.tell(view, {"a2": 2.0})
    run.tell(view, {"a2": 2.0}, paid=0.03)
    assert run.spent == pytest.approx(0.05)


@pytest.mark.filterwarnings("ignore:.*is a new category")
def test_a_new_category_renews_the_reference_table_and_a_known_one_does_not():
    df = hide(TRUTH)
    start = table(df.assign(a1=np.sign(df["a1"]).map({-1: "low", 1: "high"})))
    run, rows = study(start), df.index[df["a1"].isna()]
    run.record(rows[0], {"a1": "low"})
    assert run.state.reference_table is start
    run.record(rows[1], {"a1": "middle"})
    assert run.state.reference_table is run.table


def test_uncertainty_evens_out_what_earlier_steps_spent():
    run = study(criterion=ba.Uncertainty(), inference=ba.Laplace(128))
    run.tell(ba.Purchase("label", "y", ("r70",), ("y",), 0.2), "yes")
    assert [purchase.kind for purchase in run.ask_batch(3)] == ["view"] * 3


def test_a_batch_shares_its_fall_in_risk_evenly():
    run = study(inference=ba.Laplace(128))
    before = run.risk
    for purchase in run.ask_batch(3):
        run.tell(purchase, answer(purchase, TRUTH))
    np.testing.assert_allclose(run.promises["removed"], np.full(3, (before - run.risk) / 3))
