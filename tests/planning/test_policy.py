"""Advice for one case, against dynamic programming, and as users meet it."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest

import bayesacq as ba
from bayesacq.cli import main
from benchmarks.discrete import Problem
from tests.tables import hide, known, study, table


@cache
def history():
    return study(table(known(300), prices={"a": 0.3, "b": 0.3}), classifier=None)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [100, 101, 102])
def test_the_total_is_within_two_percent_of_dynamic_programming(seed):
    problem = Problem.random(seed)
    assert problem.total(problem.policy(5000, seed)) < 1.02 * problem.least_total()


@pytest.mark.slow
def test_a_cheap_test_that_says_which_dear_one_to_run_is_found():
    """The label is test 1 or test 2, and test 0 says which."""
    joint = np.zeros((2, 2, 2, 2))
    for results in np.ndindex(2, 2, 2):
        joint[*results, results[1 + results[0]]] = 1 / 8
    problem = Problem(joint, np.array([1.0, 30, 30]), 100 * (1 - np.eye(2)))
    policy = problem.policy(1000, 0)
    assert policy.advise({})["item"].tolist() == ["test0"]
    assert problem.total(policy) == pytest.approx(problem.least_total()) == 31
    assert "test0 = 1: Obtain test2" in repr(policy.tree())


def test_advice_is_frozen_and_does_not_depend_on_company():
    run, cases = history().variant(), known(6, seed=1).assign(b1=np.nan, b2=np.nan)
    policy = run.policy()
    advice = policy.advise(cases)
    run.set_prices({"b": 1000})
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(policy)).advise(cases), advice)
    pd.testing.assert_frame_equal(policy.advise(cases.iloc[2]), advice.iloc[[2]], rtol=1e-4)
    assert set(advice["item"].fillna("stop")) == {"b", "stop"}
    assert run.policy().advise(cases)["item"].isna().all()


def test_budgets_and_tests_that_cannot_be_had():
    truth = known(20, seed=1)
    assert history().policy(0.5).replay(truth)["spent"].eq(0.3).all()
    assert set(history().policy().replay(truth, unavailable=["a"])["bought"]) == {("b",)}
    informed = history().variant(criterion=ba.PredictiveInformation())
    assert informed.policy(0.6).replay(truth)["spent"].eq(0.6).all()


def test_a_shared_fee_is_paid_once_and_a_panel_when_it_is_cheaper():
    def spent(**settings):
        on = table(known(300), **settings)
        return (
            study(on, criterion=ba.RiskReduction(10_000))
            .policy()
            .replay(known(5, seed=1))["spent"]
            .max()
        )

    assert spent(fees={"draw": ["a", "b"]}, prices={"a": 1, "b": 1, "draw": 5}) == 7
    assert spent(panels={"both": ["a", "b"]}, prices={"a": 4, "b": 4, "both": 4.1}) == 4.1


def test_replay_agrees_with_advice_and_with_the_loss():
    truth, policy = known(200, seed=1), history().policy()
    played = policy.replay(truth)
    assert played["bought"].str[0].eq(policy.advise({})["item"][0]).all()
    assert played["loss"].tolist() == (10 * (played["decision"] != truth["y"])).tolist()
    assert played["risk"].mean() == pytest.approx(played["loss"].mean(), rel=0.3)


def test_the_pathways_branches_add_up():
    pathway = history().policy().tree(n_cases=100)
    ends = pd.DataFrame([vars(b) for _, b in pathway.root.walk() if not b.branches])
    assert ends["share"].sum() == pytest.approx(1)
    assert ends["share"] @ ends["spend"] == pytest.approx(pathway.root.spend)
    assert len(pathway.plot().patches) == len(pathway.to_frame())


@pytest.mark.parametrize("method", ["advise", "predict", "replay"])
def test_no_cases_give_no_rows(method):
    call, cases = getattr(history().policy(), method), known(1)
    assert call(cases[:0]).empty and list(call(cases[:0])) == list(call(cases))


def test_a_pathway_follows_a_bounded_number_of_cases(monkeypatch):
    monkeypatch.setattr("bayesacq.planning.policy.policy.MOST_IMAGINED", 40)
    policy, huge = history().policy(), {"n_cases": 10**20, "max_branches": 10**20}
    assert policy.tree({}, **huge) == policy.tree({}, n_cases=40, max_branches=99)
    assert policy.tree(**huge) == policy.tree(n_cases=300, max_branches=999)


def test_unfamiliar_cases_get_an_answer_and_a_warning():
    df = known(100).assign(a2=lambda df: np.where(df["a2"] > 0, "up", "down"))
    policy = study(table(df)).policy()
    with pytest.warns(UserWarning, match="category that the history lacks"):
        unseen = policy.predict({"a1": 1, "a2": "sideways"})
    pd.testing.assert_frame_equal(unseen, policy.predict({"a1": 1}))
    with pytest.warns(UserWarning, match="far from the history"):
        policy.advise({"a1": 400})
    with pytest.raises(ValueError, match="Did you mean 'a1'"):
        policy.advise({"A1": 0})


def test_the_command_line_advises(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    known(100).to_csv("history.csv", index=False)
    hide(known(4, seed=1), 0, 0.6).rename_axis("id").to_csv("cases.csv", sep=";", decimal=",")
    (tmp_path / "s.toml").write_text('label = "y"\nloss = 100\nprices = { a1 = 1, b1 = 1 }')
    assert (
        main(["advise", "cases.csv", "--table", "history.csv", "--settings", "s.toml", "--tree"])
        == 0
    )
    assert "Obtain" in capsys.readouterr().out


def test_advice_does_not_depend_on_the_cases_beside_it():
    """One case lacks the continuous test, so its outcomes alone are sampled."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=400)
    right = {"f": 0.8, "g": 0.8, "h": 0.78}
    df = pd.DataFrame({name: np.where(rng.random(400) < p, y, 1 - y) for name, p in right.items()})
    prices = {"f": 1, "g": 1.3, "h": 0.8, "c": 1}
    on = ba.Table(df.assign(c=y + rng.normal(size=400), y=y), label="y", prices=prices)
    policy = ba.Study(on, ba.MarginalLogistic(), ba.RiskReduction(100), random_seed=1).policy()
    cases = pd.DataFrame({"c": [*np.linspace(-1, 2, 31), np.nan]})
    alone, beside = policy.advise(cases[:-1]), policy.advise(cases)[:-1]
    assert alone["item"].tolist() == beside["item"].tolist()
