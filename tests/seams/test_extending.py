"""Parts written outside the package, with public names only."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from scipy.special import rel_entr

import bayesacq as ba
from tests.tables import answer, gains, hide, known, measured, study, table


@dataclass(frozen=True)
class Brier(ba.Loss):
    """The squared error of a forecast of classes."""

    per_unit: float = 10.0

    def penalties(self, mean):
        return self.per_unit * (1 - 2 * mean + (mean**2).sum(-1, keepdims=True))


@dataclass(frozen=True)
class Disagreement(ba.Criterion):
    """The mutual information between a row's label and the parameters (BALD)."""

    threshold: float = 0.0
    unit = "nats"

    def score(self, fit, candidates, rng):
        p = fit.beliefs(candidates.row)
        information = rel_entr(p, p.mean(-1, keepdims=True)).sum(1).mean(-1)
        return ba.Gains.exact(information * candidates.of_kind("label"))


@pytest.mark.parametrize("criterion", [ba.RiskReduction(Brier()), Disagreement()])
def test_a_new_loss_or_criterion_gets_ranking_batches_and_a_journal(criterion, tmp_path):
    run = study(criterion=criterion, path=tmp_path / "study.jsonl")
    assert run.rank()["gain"].iloc[0] > 0
    batch = run.ask_batch(3)
    assert len(set(batch)) == 3
    for purchase in batch:
        run.tell(purchase, answer(purchase, known()))
    resumed = ba.Study.load(tmp_path / "study.jsonl", criterion=criterion)
    pd.testing.assert_frame_equal(resumed.history, run.history)
    pd.testing.assert_frame_equal(resumed.rank(), run.rank())


def test_a_new_losss_gain_is_the_fall_in_its_risk():
    run = study(criterion=ba.RiskReduction(Brier()), kinds=["label"], inference=ba.Laplace(4096))
    fit, best = run.fit, gains(run).iloc[0]
    [row] = run.table.locate([best["row"]])
    p = fit.probabilities(fit.targets[fit.targets != row])[:, 1]
    after = 0
    for likelihood in fit.probabilities(np.array([row]))[0]:
        q = p @ likelihood / likelihood.sum()
        after += likelihood.mean() * (20 * q * (1 - q)).sum()
    assert best["gain"] == pytest.approx(run.risk - after, abs=4 * best["mcse"])
    assert best["mcse"] < 0.1 * best["gain"]


@dataclass(frozen=True)
class Logistic(ba.NumericOutcome):
    """A number with logistic noise, to which the gaps add their variance."""

    @property
    def own_parameters(self):
        return {"width": ba.OwnParameter(lambda name: pm.LogNormal(name, 1, 1))}

    def likelihood(self, labels, mean, variance, width):
        pm.Logistic("label", mean, self.spread(variance, width), observed=labels)

    def log_likelihood(self, labels, mean, variance, width):
        return stats.logistic.logpdf(labels, mean, self.spread(variance, width))

    def quadrature(self, mean, variance, width):
        reach = 10 * self.spread(variance, width).mean(-1) + 3 * mean.std(-1)
        return mean.mean(-1) + reach * np.linspace(-1, 1, 25)

    def spread(self, variance, width):
        return (width**2 + 3 * variance / np.pi**2) ** 0.5


@pytest.mark.slow
@pytest.mark.usefixtures("interpreted")
def test_a_new_outcome_gets_ranking_batches_and_a_journal(path):
    truth, parts = measured(), {"inference": ba.Laplace(256)}
    run = study(table(hide(truth, 30), outcome=Logistic()), path=path, **parts)
    built_in = study(table(hide(truth, 30), outcome="continuous"), **parts)
    assert gains(run)["gain"].corr(gains(built_in)["gain"]) > 0.9
    batch = run.ask_batch(2)
    assert len(set(batch)) == 2
    for purchase in batch:
        run.tell(purchase, answer(purchase, truth))
    pd.testing.assert_frame_equal(ba.Study.load(path).predict(), run.predict())
