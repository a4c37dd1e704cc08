import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import bayesacq as ba
from bayesacq.data.purchases import cells_of
from bayesacq.inference.distribution import Distribution
from tests.tables import PRICES, VIEWS, answer, hide, known, study, table

TRUTH = known()


def first(run, kind):
    return run.rank().query("kind == @kind")["purchase"].iloc[0]


def test_one_step_ahead_the_ranking_is_by_gain_per_price_and_ask_takes_its_top():
    run = study(criterion=ba.RiskReduction(plan=False))
    ranking = run.rank()
    assert list(ranking.columns) == [
        "kind",
        "row",
        "item",
        "price",
        "gain",
        "mcse",
        "net",
        "purchase",
    ]
    assert (ranking["gain"] / ranking["price"]).is_monotonic_decreasing
    assert len(ranking) == hide(TRUTH)[["a1", "b1", "y"]].isna().sum().sum()
    assert run.ask() == run.ask() == ranking["purchase"].iloc[0]
    assert run.pending == [run.ask()]


def test_the_loop_keeps_the_budget_and_the_history():
    run = study(criterion=ba.RiskReduction(1000), budget=1)
    history = ba.simulate(run, TRUTH)
    assert run.spent == pytest.approx(1) == history["spent"].iloc[-1]
    assert "budget" in run.stop_reason
    assert len(history) == len(run.history) + 1
    assert history[["risk", "errors", "auc", "log_loss"]].notna().all(axis=None)
    assert history["risk"].iloc[-1] < history["risk"].iloc[0]


@pytest.mark.slow
def test_the_same_seed_buys_the_same_in_another_process():
    script = (
        "from tests.tables import *; s = study(); ba.simulate(s, known(), steps=4);"
        "print(s.history[['row', 'item', 'gain']].to_csv())"
    )
    # Both are fresh: this process may hold graphs that were interpreted, which round differently.
    one, other = (
        subprocess.check_output(
            [sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    )
    assert one == other
    assert one.split()[-1].startswith(b"4,")


def test_it_stops_when_nothing_pays():
    run = study(criterion=ba.RiskReduction(0.01))
    assert run.ask() is None
    assert "worth its price" in run.stop_reason


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"nope": 1.0}, "nope"),
        ({"a1": np.inf, "a2": 1}, "infinite"),
        ({"a1": "high", "a2": 1}, "high"),
        ({"a1": 1, "a2": 1, "y": "yes"}, "not part of"),
        ({"a1": np.nan}, "decline"),
        (3.0, "by column"),
    ],
)
def test_a_refused_tell_changes_nothing(values, message):
    run = study(criterion=ba.Random())
    purchase = run.rank().query("item == 'a' and row > 'r5'")["purchase"].iloc[0]
    before = run.table
    with pytest.raises(ValueError, match=message):
        run.tell(purchase, values)
    assert (run.table, run.spent, len(run.history)) == (before, 0, 0)


def test_telling_again_is_harmless_and_a_conflict_raises():
    run = study(criterion=ba.Random())
    purchase = first(run, "label")
    with pytest.raises(ValueError, match="perhaps"):
        run.tell(purchase, "perhaps")
    run.tell(purchase, "yes")
    run.tell(purchase, "Yes ")
    with pytest.raises(ValueError, match="conflicts"):
        run.tell(purchase, "no")
    assert run.spent == 0.2


def test_a_declined_purchase_is_dropped_unpaid():
    run = study(criterion=ba.Random())
    run.decline(purchase := run.ask())
    assert purchase not in set(run.rank()["purchase"])
    assert (run.spent, run.pending) == (0, [])


def test_a_part_is_paid_once_and_the_rest_stays_pending():
    run = study(criterion=ba.Random())
    purchase = first(run, "view")
    one, other = purchase.columns
    run.tell(purchase, {one: 1.0})
    assert run.pending == [ba.Purchase("view", purchase.item, purchase.rows, (other,), 0.0)]
    run.tell(purchase, {one: 1.0, other: 2.0})
    assert (run.spent, run.pending, len(run.history)) == (0.05, [], 1)


def test_batches_top_up_what_is_pending_and_never_overlap():
    on = table(prices={**PRICES, "a1": 0.02})
    run = study(
        on, criterion=ba.RiskReduction(1000), kinds=("label", "view", "cell", "row"), budget=0.7
    )
    few, more = run.ask_batch(3), run.ask_batch(40)
    cells = [cell for purchase in more for cell in cells_of(purchase)]
    assert more[:3] == few
    assert len(cells) == len(set(cells))
    assert 0.65 < sum(purchase.price for purchase in more) <= 0.7 + 1e-9
    for purchase in reversed(more):
        run.tell(purchase, answer(purchase, TRUTH))
    assert run.pending == []


@pytest.mark.parametrize(
    "criterion", [ba.RiskReduction(1000), ba.PredictiveInformation(), ba.InformationGain()]
)
def test_a_second_copy_of_a_row_is_worth_less(criterion):
    df = hide(TRUTH, hidden=0, labelled=8)
    copies = df.loc[["r30"] * 4].set_axis([f"copy{i}" for i in range(4)])
    on = table(
        pd.concat([df, copies]), prices={"y": pd.Series(0.01, copies.index)}, targets=df.index[8:]
    )
    run = study(on, criterion=criterion, inference=ba.Laplace(2048))
    for purchase in run.ask_batch(3):
        run.tell(purchase, "yes")
    gain = run.history["gain"]
    assert gain.iloc[1] < gain.iloc[0]
    assert gain.iloc[2] < 0.8 * gain.iloc[0]


def rare_table(views):
    """The class shows only in the sum of all features, and nobody doubts the targets yet."""
    rng = np.random.default_rng(0)
    df = pd.DataFrame(rng.normal(size=(520, 6))).add_prefix("x")
    df["y"] = (df.sum(axis=1) > 3.8) * 1.0
    df.loc[500:] = np.nan
    return ba.Table(df, label="y", prices=dict.fromkeys(df.columns[:views], 0.001))


def test_views_that_pay_only_together_are_bought():
    run = study(rare_table(6), criterion=ba.RiskReduction(1))
    assert run.rank()["net"].max() < 0
    assert len({p.rows for p in run.ask_batch(6)}) == 1
    assert len(run.pending) > 2
    assert study(rare_table(1), criterion=ba.RiskReduction(1)).ask() is None


def test_labels_that_pay_only_together_are_bought():
    rng = np.random.default_rng(0)
    df = pd.DataFrame(rng.normal(size=(1400, 30))).add_prefix("x").assign(y=np.nan)
    df.loc[:11, "y"] = [0] * 11 + [1]
    on = ba.Table(
        df, label="y", prices={"y": pd.Series(0.5, range(12, 400))}, targets=range(400, 1400)
    )
    loss = [[0, 1], [3, 0]]
    sure_of_a_signal = ba.MarginalLogistic(
        ridge=Distribution("Gamma", alpha=2, beta=4), intercept=Distribution("Normal", sigma=1)
    )
    run = study(on, classifier=sure_of_a_signal, criterion=ba.RiskReduction(np.array(loss) * 12))
    assert run.rank()["net"].max() < 0
    assert run.ask().kind == "label"
    assert study(on, criterion=ba.RiskReduction(loss)).ask() is None


def test_uncertainty_splits_its_money_and_random_skips_bystanders():
    on = table(targets=[f"r{i}" for i in range(50, 80)])
    doubtful, random = (study(on, criterion=c, budget=2) for c in (ba.Uncertainty(), ba.Random()))
    assert sum(p.price for p in doubtful.ask_batch(99) if p.kind == "label") == pytest.approx(
        1, abs=0.2
    )
    assert not [
        p for p in random.ask_batch(99) if p.kind == "view" and 14 <= int(p.rows[0][1:]) < 50
    ]


DF = hide(TRUTH)
AWKWARD = {
    "one class": (DF.assign(y=DF["y"].where(DF["y"] == "yes")), {"classes": ["no", "yes"]}),
    "no labels": (DF.assign(y=None), {"classes": ["no", "yes"]}),
    "separable": (DF.assign(a1=(TRUTH["y"] == "yes") * 100.0), {}),
    "constant column": (DF.assign(a1=7.0), {}),
    "view nobody has": (DF.assign(b1=np.nan, b2=np.nan), {}),
    "no features at all": (DF.assign(a1=np.nan, a2=np.nan, b1=np.nan, b2=np.nan), {}),
    "huge outlier": (DF.assign(a1=DF["a1"].mask(DF.index == "r2", 1e300)), {}),
    "price of zero": (DF, {"prices": {**PRICES, "a": 0}}),
    "three rows": (DF.iloc[[0, 1, 50]], {"classes": ["no", "yes"]}),
    "categories": (
        DF.assign(
            a1=pd.cut(DF["a1"], 3, labels=list("xyz")),
            b1=(DF["b1"] > 0).astype("boolean").mask(DF["b1"].isna()),
        ),
        {},
    ),
}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_tables_work(name):
    df, settings = AWKWARD[name]
    run = study(table(df, **settings))
    ranking = run.rank()
    assert np.isfinite(ranking[["gain", "mcse"]]).all(axis=None)
    np.testing.assert_allclose(run.predict().sum(axis=1), 1)
    purchase = run.ask()
    values = answer(purchase, TRUTH if name != "categories" else df.ffill().bfill())
    run.tell(purchase, values.where(answer(purchase, df).isna()))
    assert np.isfinite(run.risk)
    if name == "price of zero":
        assert purchase.price == 0
    if name == "view nobody has":
        assert ranking.query("item == 'b'")["gain"].max() > 0


def test_an_outlier_does_not_flatten_its_column():
    spoiled = study(table(AWKWARD["huge outlier"][0])).predict()["yes"]
    assert spoiled.corr(study().predict()["yes"]) > 0.85


@pytest.mark.parametrize(
    ("prices", "budget", "reason"), [(None, None, "for sale"), (PRICES, 0.01, "cheapest")]
)
def test_nothing_to_buy_is_said_plainly(prices, budget, reason):
    run = study(table(prices=prices), budget=budget)
    assert run.ask() is None
    assert reason in run.stop_reason
    assert run.rank().empty == (prices is None)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"inference": ba.MAP()}, "Refit"),
        ({"criterion": ba.RiskReduction}, "the class"),
        ({"kinds": ["lable"]}, "label"),
        ({"budget": -1}, "budget"),
        ({"criterion": ba.RiskReduction(pd.DataFrame(np.eye(2)))}, "classes"),
        ({"criterion": ba.InformationGain(), "classifier": ba.JointMixture()}, "with weights"),
        (
            {"classifier": ba.CoTraining(), "on": table(views={"a": VIEWS["a"]}, prices=None)},
            "two or more",
        ),
    ],
)
def test_parts_that_cannot_work_fail_at_construction(settings, message):
    with pytest.raises(ValueError, match=message):
        study(**settings)


def test_names_are_escaped_in_html():
    run = study(
        table(views={"<script>": VIEWS["a"]}, prices={"<script>": 1}), criterion=ba.Random()
    )
    run.tell(run.ask(), {"a1": 1, "a2": 2})
    assert "&lt;script&gt;" in run._repr_html_()
    assert "<script>" not in run._repr_html_()


def deployment_study(**settings):
    run = study(criterion=ba.Random(), kinds=["deployment", "view"], **settings)
    return run, run.rank().query("kind == 'deployment' and item == 'a'").nlargest(1, "price")[
        "purchase"
    ].item()


def test_what_was_paid_for_is_never_charged_or_offered_again():
    run, purchase = deployment_study()
    values = answer(purchase, TRUTH)
    run.tell(purchase, values.iloc[:2])
    run.decline(ba.Purchase("view", "a", purchase.rows[2:3], purchase.columns, 0.05))
    assert run.pending[0].rows == purchase.rows[3:]
    run.decline(run.pending[0])
    run.tell(purchase, values)
    assert run.spent == purchase.price
    run.tell(purchase, values, paid=9)
    assert (run.spent, len(run.history)) == (9, 1)


def test_an_answer_that_fills_nothing_cannot_loop():
    run = study(criterion=ba.Random(), kinds=["view"])
    purchase = run.ask()
    with pytest.raises(ValueError, match="decline"):
        run.tell(purchase, dict.fromkeys(purchase.columns, "-"))


def test_paying_over_the_quote_withdraws_what_no_longer_fits():
    run = study(criterion=ba.Random(), kinds=["label"], budget=0.4)
    one, _ = run.ask_batch(2)
    run.tell(one, "yes", paid=0.3)
    assert run.ask() is None


@pytest.mark.parametrize("model", [None, ba.CoTraining(basis="linear")])
def test_a_targets_view_moves_other_rows_only_if_the_model_learns_from_it(model, path):
    truth, run = known(), study(classifier=model, path=path)
    run.record("r20", {"y": truth.at["r20", "y"]})
    before = run.predict()
    row = run.table.ids[run.table.gaps(["a1"])[:, 0]][-1]
    run.record(row, truth.loc[row, ["a1", "a2"]].to_dict())
    moved = (run.predict() - before).abs().max(axis=1) > 1e-6
    assert moved[row]
    assert moved.drop(row).any() == (model is not None)
    pd.testing.assert_frame_equal(ba.Study.load(path).predict(), run.predict())


class CountsCells(ba.MarginalLogistic):
    def data(self, rows, model=None):
        return super().data(rows, model) | {"cells": np.isfinite(rows.x).sum()}


def test_a_model_that_reads_unlabelled_rows_is_fitted_again():
    run = study(classifier=CountsCells())
    before, row = run.fit.posterior, run.table.ids[run.table.gaps(["a1"])[:, 0]][-1]
    run.record(row, {"a1": 0.3})
    assert run.fit.posterior is not before
