"""Programs and pickles of release 0.1, written as its manual described them."""

import pickle
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from bayesacq.criteria.objectives import Decisions, Entropy, Objective
from bayesacq.criteria.stakes import Stakes
from bayesacq.models.classifier import Classifier, label_data, observe
from scipy.special import entr, expit

import bayesacq as ba
from bayesacq.compat.names import MODULES
from bayesacq.criteria.by_reweighting import ByReweighting
from bayesacq.criteria.criterion import Criterion, Gains
from tests.tables import gains, hide, known, study, table

PICKLES = Path(__file__).parent / "release_0.1"


@pytest.mark.parametrize(
    "path",
    [
        "analysis.comparison.Comparison",
        "analysis.diagnostics.Report",
        "analysis.estimator.BayesianClassifier",
        "analysis.variants.VariantComparison",
        "criteria.risk.Loss",
        "data.purchases.Candidates",
        "models.cotraining.CoTraining",
        "models.custom.Inputs",
        "models.fit.Fit",
        "models.linear.LinearPredictor",
        "models.linear.link_graph",
        "models.rows.Rows",
    ],
)
def test_a_released_path_can_be_imported(path):
    module, _, name = f"bayesacq.{path}".rpartition(".")
    assert callable(getattr(import_module(module), name))


@pytest.mark.parametrize("module", MODULES)
def test_a_former_module_lacks_what_it_never_had(module):
    assert not hasattr(import_module(f"bayesacq.{module}"), "no_such_name")


def test_a_pickled_estimator_predicts():
    estimator, truth = pickle.loads((PICKLES / "estimator.pickle").read_bytes()), known(rows=40)
    assert estimator.score(truth.drop(columns="y"), truth["y"]) > 0.75
    assert estimator.get_params()["inference"] == ba.Laplace(128)


def test_a_pickled_study_goes_on():
    run = pickle.loads((PICKLES / "study.pickle").read_bytes())
    [pending] = run.pending
    assert (pending.item, pending.rows, run.spent) == ("a", ("r18",), pytest.approx(0.1))
    run.tell(pending, {"a1": 0.5, "a2": 0.1})
    assert run.ask() is not None
    assert run.table.frame.loc["r18", "a1"] == 0.5


@dataclass(frozen=True)
class Plain(Classifier):
    def data(self, rows, model=None):
        return {"x": np.nan_to_num(rows.x[rows.training]), **label_data(rows, rows.training)}

    def declare(self, rows):
        assert (rows.classes, rows.evidence.shape[1], rows.annotated) == (2, 2, False)
        data = self.data(rows)
        with pm.Model(coords=rows.coords) as model:
            weights = pm.Normal("weights", dims="feature")
            observe(pm.math.sigmoid(pm.Data("x", data["x"]) @ weights), rows, data)
        return model

    def predictor(self, fit):
        def predict(rows, x, positions, draws):
            p = expit(np.nan_to_num(x) @ fit.posterior.draws["weights"][draws].T)
            return np.stack([1 - p, p], axis=1).astype("f4")

        predict.coupling = None
        return predict


def test_a_subclass_of_classifier(interpreted):
    truth = known()
    run = study(table(hide(truth, labelled=40)), classifier=Plain(), inference=ba.Laplace(128))
    assert (run.predict().idxmax(axis=1) == truth["y"]).mean() > 0.7
    assert len(run.ask_batch(2)) == 2


class Doubt(Criterion):
    def score(self, fit, candidates, rng):
        assert len(fit.posterior) and fit.learner.encoder.names and len(fit.target_beliefs)
        return Gains.exact(entr(fit.average(fit.beliefs, candidates.row)).sum(1))


def test_a_subclass_of_criterion():
    run = ba.Study(table(), criterion=Doubt(), kinds=["label"], random_seed=0)
    assert run.ask().rows == (run.predict().loc[run.table.targets].max(axis=1).idxmin(),)


class Doubled(Objective):
    def risk(self, belief):
        return 2 * Entropy().risk(belief)

    def regret(self, now, joint):
        return 2 * Entropy().regret(now, joint)

    def channels(self, beliefs):
        return beliefs

    def movable(self, channels):
        return np.ones(len(channels), bool)

    def total_regret(self, product, now, weights, skip):
        return tuple(2 * part for part in Entropy().total_regret(product, now, weights, skip))


@pytest.mark.parametrize(
    ("objective", "same"),
    [(Doubled(), ba.PredictiveInformation()), (Decisions(2 - 2 * np.eye(2)), ba.RiskReduction())],
)
def test_an_objective_with_a_subclass_of_by_reweighting(objective, same):
    class Own(ByReweighting):
        unit = "nats"

        def stakes(self, fit):
            return Stakes(fit, objective, None)

    own, ours = (gains(study(criterion=criterion))["gain"] for criterion in (Own(), same))
    pd.testing.assert_series_equal(own.sort_index(), 2 * ours.sort_index(), rtol=1e-3, atol=1e-5)
