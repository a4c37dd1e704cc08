"""Panels, shared fees, set-up prices for labels and prices by row, in a study."""

import pickle

import numpy as np
import pandas as pd
import pytest

import bayesacq as ba
from bayesacq.data.candidates import as_purchases, list_candidates
from tests.tables import VIEWS, answer, hide, known, study, table

TRUTH = known()
DRAW = {"fees": {"draw": ["a", "b"]}, "prices": {"a": 0.01, "b": 0.02, "draw": 0.25}}


def blank_targets(rows=33):
    df = TRUTH.iloc[:rows].copy()
    df.iloc[30:] = np.nan
    return df


def quotes(of, row):
    state = of.state
    listed = list_candidates(of.table, of.parts.kinds, state.declined | state.owed, state.fees)
    return {p.item: p for p in as_purchases(of.table, *listed) if row in p.rows}


def tell(to, purchase):
    to.tell(purchase, answer(purchase, TRUTH))


def sharing_a_draw(**settings):
    """Two tests of one row are pending."""
    one = study(table(blank_targets(31), **DRAW), criterion=ba.PredictiveInformation(), **settings)
    return one, *one.ask_batch(2)


def test_a_test_is_sold_alone_and_in_a_panel():
    prices = {"a": 3, "b": 4, "both": 5, "firsts": 2}
    panels = {"both": ["a", "b"], "firsts": ["a1", "b1"]}
    one = study(table(blank_targets(), prices=prices, panels=panels))
    before = quotes(one, "r30")
    assert {item: p.price for item, p in before.items()} == prices
    assert before["both"].columns == ("a1", "a2", "b1", "b2")
    tell(one, before["a"])
    assert quotes(one, "r30")["both"].columns == ("b1", "b2")
    with pytest.raises(ValueError, match="has been paid for"):
        tell(one, before["both"])


@pytest.mark.parametrize(("panel", "expected"), [(5, [5, 4]), (9, [7, 4]), (1, [1, 1])])
def test_a_whole_row_uses_a_panel_where_that_is_cheaper(panel, expected):
    df = blank_targets(32)
    df.loc["r31", ["a1", "a2"]] = 0.0
    priced = table(df, prices={"a": 3, "b": 4, "both": panel}, panels={"both": ["a", "b"]})
    assert list_candidates(priced, ["row"])[1].tolist() == expected


@pytest.mark.parametrize(("second", "expected"), [(5, 6), (3, 5)])
def test_a_whole_row_takes_a_second_panel_only_if_the_total_falls(second, expected):
    prices = {"a": 3, "b": 4, "first": 2, "second": second}
    priced = table(blank_targets(31), prices=prices, panels={"first": ["a"], "second": ["b"]})
    assert list_candidates(priced, ["row"])[1].tolist() == [expected]


def test_a_batch_never_pays_twice_for_a_gap():
    prices = {"a": 0.01, "b": 0.01, "both": 0.015}
    one = study(table(blank_targets(), prices=prices, panels={"both": ["a", "b"]}))
    cells = [(p.rows, column) for p in one.ask_batch(9) for column in p.columns]
    assert cells
    assert len(cells) == len(set(cells))


def test_a_shared_fee_is_charged_once_in_each_row():
    one = study(table(blank_targets(), **DRAW))
    stale = quotes(one, "r30")
    assert (stale["a"].price, stale["b"].price) == (0.26, 0.27)
    tell(one, stale["a"])
    assert quotes(one, "r30")["b"].price == 0.02
    assert quotes(one, "r31")["b"].price == 0.27
    tell(one, stale["b"])
    assert one.spent == pytest.approx(0.28)


def test_a_deployment_pays_the_fee_in_each_row_that_owes_it():
    df = blank_targets()
    df.loc["r31", "b1"] = 0.0
    one = study(table(df, **DRAW), kinds=("deployment",))
    deployment = quotes(one, "r30")["a"]
    tell(one, deployment)
    assert one.spent == deployment.price == pytest.approx(3 * 0.01 + 2 * 0.25)


@pytest.mark.parametrize("order", [1, -1])
def test_a_batch_shares_its_fee_in_either_order_within_a_tight_budget(order):
    one, *batch = sharing_a_draw(budget=0.28)
    assert [p.fee for p in batch] == [0.25, 0]
    first, second = batch[::order]
    tell(one, first)
    assert one.pending == [second]
    tell(one, second)
    assert one.spent == pytest.approx(0.28)


def test_the_fee_moves_when_the_purchase_that_held_it_is_declined():
    one, first, second = sharing_a_draw(budget=0.28)
    one.decline(first)
    assert one.state.money == pytest.approx(0.03 - second.price)
    one.set_budget(0.2)
    assert one.pending == []
    one.enter({("r30", column): 1.0 for column in second.columns})
    assert one.spent == pytest.approx(second.price + 0.25)


def test_values_entered_together_share_the_fee_and_a_journal_keeps_it(tmp_path):
    one, *_ = sharing_a_draw(path=tmp_path / "study.jsonl")
    for copy in (ba.Study.load(tmp_path / "study.jsonl"), pickle.loads(pickle.dumps(one))):
        assert copy.pending == one.pending
        assert copy.table.fees == {"draw": ("a1", "a2", "b1", "b2")}
    one.enter({("r30", column): 1.0 for column in one.table.features})
    assert ba.Study.load(tmp_path / "study.jsonl").spent == pytest.approx(0.28)


@pytest.mark.parametrize(("setup", "buys"), [(30, True), (500, False)])
def test_labels_repay_their_set_up_together_and_it_is_charged_once(setup, buys):
    truth = known(200)
    priced = table(hide(truth, 4, 0), prices={"y": 0.1}, setup_prices={"y": setup})
    one = study(priced, criterion=ba.RiskReduction(2))
    assert (one.rank()["net"] < 0).all()
    batch = one.ask_batch(3)
    assert [p.price for p in batch] == pytest.approx([setup + 0.1, 0.1, 0.1] if buys else [])
    for purchase in reversed(batch):
        one.tell(purchase, answer(purchase, truth))
    assert one.spent == pytest.approx(setup + 0.3 if buys else 0)
    assert quotes(one, "r0") == {}
    assert one.rank()["price"].max() == pytest.approx(0.1 if buys else setup + 0.1)


def test_a_column_holds_prices_and_an_empty_cell_cannot_be_had():
    df = blank_targets().assign(quote=pd.Series({"r30": 7.0, "r32": 9.0}))
    one = study(table(df, prices={"a": "quote"}))
    one.add_rows(pd.DataFrame({"quote": [4.0]}, ["new"]))
    found = {row: quotes(one, row).get("a") for row in ("r30", "r31", "r32", "new")}
    assert [p and p.price for p in found.values()] == [7, None, 9, 4]
    with pytest.raises(ValueError, match="below zero in row 'bad'"):
        one.add_rows(pd.DataFrame({"quote": [-1.0]}, ["bad"]))


def test_settings_hold_panels_fees_and_set_up_prices(tmp_path):
    blank_targets().assign(quote=2.0).rename_axis("id").to_csv(tmp_path / "table.csv")
    (tmp_path / "study.toml").write_text(
        'label = "y"\n[views]\na = ["a1", "a2"]\nb = ["b1", "b2"]\n'
        '[panels]\nboth = ["a", "b"]\n[fees]\ndraw = ["a"]\n[setup_prices]\ny = 100\n'
        '[prices]\ny = 5\na = 1\nb = "quote"\nboth = 2.5\ndraw = 10\n'
    )
    one = study(ba.read_table(tmp_path / "table.csv", tmp_path / "study.toml"))
    found = {item: p.price for item, p in quotes(one, "r30").items()}
    assert found == {"y": 105, "a": 11, "b": 2, "both": 12.5}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"panels": {"a": ["b"]}}, "name 'a' is taken"),
        ({"panels": {"p": ["a", "c"]}}, "'c' is not a view or a feature"),
        ({"panels": {"p": []}}, "lists nothing"),
        ({"panels": ["a", "b"]}, "must be a mapping"),
        ({"fees": {"draw": 2.1}}, "list of views or columns"),
        ({"fees": {"draw": list(VIEWS)}}, "'draw' needs its price"),
        ({"prices": {"a": "dear"}}, "or the name of a column"),
        ({"prices": {"a": 1}, "setup_prices": {"y": 1}}, "give it a price per row"),
    ],
)
def test_bad_prices_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        table(**settings)
