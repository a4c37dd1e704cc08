"""Why a study stops."""

import re
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest

import bayesacq as ba
from bayesacq.planning import bundles
from bayesacq.planning.bundles import Bundle
from tests.tables import hide, known, study, table


def useless_and_dear(**parts):
    """A cheap view of noise that cannot pay, beside labels that do."""
    df = known(rows=60).assign(noise=lambda df: [0.0, 1.0] * 30)
    df.loc[df.index[40:], ["y", "noise"]] = None
    views = {"a": ["a1", "a2", "b1", "b2"], "noise": ["noise"]}
    return study(table(df, views=views, prices={"y": 2e5, "noise": 1.5e5}), budget=1.6e5, **parts)


def test_a_stop_names_what_would_pay_and_the_money_that_is_lacking():
    run = useless_and_dear(criterion=ba.RiskReduction(1e6))
    assert run.ask() is None
    assert "budget ran out" in run.stop_reason
    assert f"y for row {run.rank()['row'][0]}" in run.stop_reason
    assert "40,000 more" in run.stop_reason
    assert not re.search(r"\de[-+]", run.stop_reason)


def test_a_stop_names_labels_that_would_repay_their_set_up_together():
    on = table(prices={"y": 0.2, "a": 5}, setup_prices={"y": 30})
    run = study(on, budget=10)
    assert run.rank()["net"].max() < 0
    assert run.ask() is None
    assert "more with it would save" in run.stop_reason


def test_a_stop_does_not_blame_the_budget_if_nothing_would_pay():
    run = useless_and_dear(criterion=ba.RiskReduction(1e3))
    assert run.ask() is None
    assert "budget" not in run.stop_reason


@pytest.mark.parametrize("budget", [0.001, 1e-9])
def test_a_budget_below_every_price_is_stated_without_an_exponent(budget):
    run = study(table(prices={"y": 2e-3}), budget=budget)
    assert run.ask() is None
    assert f"has {budget:.9f}".rstrip("0") + " left" in run.stop_reason


@dataclass(frozen=True)
class Noisy(ba.Criterion):
    """Every gain is `gain`, seen through a normal error."""

    gain: float
    error: float
    unit: ClassVar[str] = "money"

    def score(self, fit, candidates, rng):
        size = len(candidates)
        return ba.Gains(rng.normal(self.gain, self.error, size), np.full(size, self.error))


def one_label_for_sale(criterion, seed=0):
    on = table(prices={"y": pd.Series({"r20": 1.0})})
    return study(on, criterion=criterion, inference=ba.Laplace(128), random_seed=seed)


@pytest.mark.slow
@pytest.mark.parametrize(("gain", "buys"), [(1.6, True), (0.4, False)])
def test_it_draws_until_the_sign_of_the_net_gain_is_clear(gain, buys):
    """One draw alone would be on the wrong side one time in eight."""
    runs = [one_label_for_sale(Noisy(gain, 0.5), seed) for seed in range(30)]
    assert sum((run.ask() is not None) == buys for run in runs) >= 29
    assert min(run.rank()["mcse"][0] for run in runs) < 0.3


@pytest.mark.slow
def test_it_is_undecided_if_more_draws_leave_a_doubt_that_matters():
    runs = [one_label_for_sale(Noisy(1, 3), seed) for seed in range(6)]
    undecided = [run for run in runs if run.ask() is None and "undecided" in run.stop_reason]
    assert len(undecided) >= 3
    assert all(run.rank()["mcse"][0] == pytest.approx(1) for run in undecided)
    assert ba.compare_variants(undecided[0], {}).stopping[["stops", "spend"]].isna().all(axis=None)


@pytest.mark.parametrize(("gain", "buys"), [(1.001, True), (0.999, False)])
def test_a_doubt_that_is_too_small_to_matter_needs_no_more_draws(gain, buys):
    class Exactly(Noisy):
        def score(self, fit, candidates, rng):
            return ba.Gains(np.full(1, self.gain), np.full(1, self.error))

    run = one_label_for_sale(Exactly(gain, 0.05))
    assert (run.ask() is not None, run.rank()["mcse"][0]) == (buys, 0.05)
    assert "undecided" not in (run.stop_reason or "")


@pytest.mark.parametrize("batch", [1, 4])
@pytest.mark.parametrize("prices", [{"y": 0.2}, {"a": 0.2, "b": 0.2}])
def test_a_very_large_loss_spends_the_budget_though_no_decision_seems_in_doubt(prices, batch):
    truth = known(160, strength=0.3).assign(y=np.where(np.arange(160) % 12, "no", "yes"))
    on = table(hide(truth, 80), prices=prices, targets=truth.index[120:])
    run = study(on, criterion=ba.RiskReduction(1e9), budget=1.6)
    assert (run.rank()["gain"] == 0).any()
    ba.simulate(run, truth, batch=batch)
    assert run.spent == pytest.approx(1.6)
    assert study(on, criterion=ba.RiskReduction(0.1), budget=1.6).ask() is None


def test_a_batch_that_is_too_cheap_to_rule_out_pays_its_set_up_once():
    x = (rng := np.random.default_rng(0)).normal(size=260)
    df = pd.DataFrame({"x": x, "y": 1.0 * (3 * x > rng.logistic(size=260))})
    df.loc[250:, "x"], df.loc[200:, "y"] = 2, np.nan
    prices = {"y": pd.Series(1, range(200, 250))}
    on = ba.Table(df, label="y", prices=prices, setup_prices={"y": 5}, targets=range(250, 260))
    run = study(on, criterion=ba.RiskReduction(1e9), budget=20)
    assert not run.rank()["gain"].any()
    assert [purchase.price for purchase in run.ask_batch(3)] == [6, 1, 1]


def test_noise_in_a_bundle_that_pays_is_no_reason_to_stop(monkeypatch):
    run = study(criterion=ba.RiskReduction(1e-3))
    for gain, buys in (0.9, False), (1.1, True):
        found = [Bundle(np.arange(2), price=1, gain=gain, mcse=0.3)]
        monkeypatch.setattr(bundles, "_within_rows", lambda *_, found=found: found)
        assert (run.variant().ask() is not None) == buys


@pytest.mark.slow
def test_what_is_free_is_taken_without_a_budget_too():
    truth = known(160, strength=0.3).assign(y=np.where(np.arange(160) % 12, "no", "yes"))
    on = table(hide(truth, 80), prices={"a": 0, "b": 0}, targets=truth.index[150:])
    with_none, without = (ba.simulate(study(on, budget=b), truth, batch=20) for b in (0, None))
    assert len(without) == len(with_none) > 10


@pytest.mark.parametrize("seed", range(3))
def test_few_draws_do_not_stop_it_either(seed):
    truth = known(160, strength=0.3).assign(y=np.where(np.arange(160) % 12, "no", "yes"))
    on = table(hide(truth, 80), prices={"a": 0.2, "b": 0.2}, targets=truth.index[120:])
    parts = {"inference": ba.Laplace(256), "random_seed": seed}
    run = study(on, criterion=ba.RiskReduction(1e9), budget=1.6, **parts)
    ba.simulate(run, truth)
    assert run.spent == pytest.approx(1.6)
