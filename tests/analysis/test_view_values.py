"""Views and policies, judged on rows whose labels the model has not seen."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import bayesacq as ba
from bayesacq.data.folds import held_out
from tests.surveys import PEOPLE, buy, survey
from tests.tables import known, study, table


def clinic(rows=400, **prices):
    """Given the class, each column is a unit normal, whose mean moves by 0, 1 or 3."""
    rng, ill = np.random.default_rng(0), np.arange(rows) % 2
    moves = {"noise": 0, "quick": 1, "scan": 3}
    df = pd.DataFrame({c: rng.normal(move * ill) for c, move in moves.items()}).assign(y=ill)
    on = ba.Table(df, label="y", views={c: [c] for c in moves}, prices=prices)
    return df, study(on, criterion=ba.RiskReduction(100))


def test_savings_are_those_of_the_bayes_rule():
    _, run = clinic(noise=1, scan=10)
    found = ba.value_of_views(run, level=0.99)
    exact = 100 * (norm.cdf(-1 / 2) - norm.cdf(-np.hypot(1, 3) / 2))
    assert list(found.index) == ["noise", "scan"] and found["price"].tolist() == [1, 10]
    assert found.loc["scan", "low"] < exact < found.loc["scan", "high"] < exact + 12
    assert abs(found.loc["noise", "saving"]) < 2
    assert found.loc["scan", "net"] == found.loc["scan", "saving"] - 10
    assert found.attrs["panel"] == ("scan",)


def test_a_fee_is_not_due_again_for_a_case_that_brings_one_of_its_views():
    prices, fees = {"a": 1, "b": 2, "draw": 5}, {"draw": ["a", "b"]}
    run = study(table(known(40), prices=prices, fees=fees))
    assert ba.value_of_views(run, cv=2)["price"].to_dict() == {"a": 6, "b": 7}
    assert ba.value_of_views(run, ["a"], cv=2)["price"].to_dict() == {"b": 2}


def test_it_says_whether_the_policy_is_ahead_of_a_fixed_panel():
    assert "so the fixed panel will do" in " ".join(
        repr(ba.value_of_views(clinic(quick=0.01, noise=1)[1], cv=2)).split()
    )
    _, run = clinic(quick=14, noise=14)
    assert ba.value_of_views(run, known=["scan"], cv=2).attrs["panel"] == ()


def test_a_policy_that_always_buys_the_panel_is_neither_ahead_nor_behind():
    views, prices = {"clinic": ["age"], "meter": ["reading"]}, {"meter": 1}
    on = ba.Table(PEOPLE[:100], label="dose", views=views, prices=prices, outcome="continuous")
    found = ba.value_of_views(study(on, criterion=ba.RiskReduction(1)), cv=2)
    assert found.attrs["policy"] == {"saving": 0, "low": 0, "high": 0}
    assert "does the same" in found.attrs["notes"][0]


def test_labels_that_were_drawn_at_uneven_chances_count_as_chosen():
    run = buy(survey(), 30, 2).variant(criterion=ba.RiskReduction(10))
    assert "may be harder" in ba.value_of_views(run, cv=2).attrs["notes"][0]


def test_folds_cover_each_row_once_and_hide_its_label():
    on = table(known(40))
    folds = list(held_out(on, on.ids, 4))
    assert sorted(row for ids, _ in folds for row in ids) == sorted(on.ids)
    for ids, without in folds:
        assert set(without.ids[without.gaps(["y"])[:, 0]]) == set(ids)


def test_a_replay_with_folds_is_not_fooled_by_noise():
    rng = np.random.default_rng(0)
    df = pd.DataFrame(rng.normal(size=(60, 40))).add_prefix("x").assign(y=np.arange(60) % 2)
    on = ba.Table(df, label="y", views={"all": list(df)[:-1]}, prices={"all": 0.01})
    policy = study(on).policy()
    seen, unseen = (policy.replay(df, ["all"], cv=cv, progressbar=False) for cv in (None, 5))
    assert unseen.index.equals(df.index) and unseen.columns.equals(seen.columns)
    assert seen["loss"].mean() < 2.5 and unseen["loss"].mean() > 3.5


def test_a_replay_with_folds_takes_what_is_unavailable_by_case():
    df, run = clinic(30, scan=1)
    replay = partial(run.policy().replay, df[:6], cv=2, progressbar=False)
    assert replay(unavailable={1: "scan", 4: ["scan"]})["spent"].tolist() == [1, 0, 1, 1, 0, 1]
    assert not replay(unavailable=["scan"])["spent"].any()
    with pytest.raises(ValueError, match="not one of the cases"):
        replay(unavailable={7: "scan"})


def test_a_replay_with_folds_needs_no_loss():
    df, run = clinic(30, scan=1)
    policy = run.variant(criterion=ba.PredictiveInformation()).policy()
    assert policy.replay(df[:6], [], cv=2, progressbar=False)["spent"].eq(1).all()


def test_what_cannot_be_judged_is_refused():
    df, run = clinic(30, scan=1)
    for call, message in (
        (lambda: ba.value_of_views(study()), "That takes 20"),
        (lambda: ba.value_of_views(run.variant(criterion=ba.Random())), "in money"),
        (lambda: ba.value_of_views(run, ["scna"]), "scna"),
        (lambda: ba.value_of_views(run, cv=1), "cv"),
        (lambda: run.policy().replay(df, cv=31), "at most 30"),
        (lambda: run.policy().replay(df.set_axis(df.index + 100), cv=2), "own history"),
    ):
        with pytest.raises(ValueError, match=message):
            call()
