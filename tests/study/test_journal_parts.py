"""Parts in a journal: ours and the user's, stored as data or passed again."""

import inspect
import json
import sys
from dataclasses import dataclass, is_dataclass
from enum import StrEnum
from functools import partial

import numpy as np
import pandas as pd
import pymc as pm
import pytest

import bayesacq as ba
from bayesacq.criteria.criterion import Criterion, Gains
from bayesacq.inference.distribution import Distribution
from bayesacq.losses.loss import Loss
from bayesacq.outcomes.classes import Classes
from bayesacq.study.journal import Journal
from bayesacq.study.migration import UNSTATED
from bayesacq.study.object_codec import decode, encode
from tests.journalling import change_defaults
from tests.tables import study, table

EXPORTED = [getattr(ba, name) for name in ba.__all__ if name[0].isupper()]
ARGUMENTS_IN_FORMAT_1 = {
    "MarginalLogistic": "weights link",
    "CoTraining": "ridge_per kernel_width",
    "Mixture": "components covariance rank shrinkage weights means scales loadings inference",
    "Laplace": "draws warmup",
    "MAP": "",
    "ADVI": "full_rank draws max_steps",
    "NUTS": "draws tune chains target_accept nuts_sampler",
    "RiskReduction": "loss population",
    "Refit": "loss population imputations paired",
    "InformationGain": "threshold plug_in",
    "PredictiveInformation": "threshold population",
    "Annotator": "price error",
}


def through_json(value):
    return decode(json.loads(json.dumps(encode(value), allow_nan=False)))


def rewrite(path, version=2, **parts):
    """The journal at `path`, with these stored parts in its first line."""
    start = next(Journal(path).read())
    path.unlink()
    Journal(path).create(start | parts | {"version": version})


def own_prior(name, **kwargs):
    return pm.Gamma(name, 3, 1, **kwargs)


class Constant(Criterion):
    def score(self, fit, candidates, rng):
        return Gains.exact(np.ones(len(candidates)))


@dataclass(frozen=True, eq=False)
class Weighted(Constant):
    weights: object = None


class Plain(Constant):
    def __init__(self, *scales, power=1):
        self.scales, self.power = scales, power


class Doubling(Constant):
    def __init__(self, scale):
        self.scale = 2 * scale


class Renaming(Constant):
    def __init__(self, scale):
        self.factor = scale


class Brier(Loss):
    def penalties(self, mean):
        return 1 - 2 * mean + (mean**2).sum(-1, keepdims=True)


class Grades(Classes):
    pass


class OwnLogistic(ba.MarginalLogistic):
    pass


class Side(StrEnum):
    LEFT = "left"


def changed_later():
    criterion = Plain()
    criterion.offset = 3
    return criterion


@pytest.mark.parametrize("cls", [c for c in EXPORTED if is_dataclass(c) and c is not ba.Table])
def test_every_exported_part_keeps_its_arguments_as_fields(cls):
    parameters = inspect.signature(cls).parameters
    assert parameters.keys() <= cls.__dataclass_fields__.keys()
    if not inspect.isabstract(cls) and all(p.default is not p.empty for p in parameters.values()):
        assert repr(through_json(cls())) == repr(cls())


@pytest.mark.parametrize("name", ARGUMENTS_IN_FORMAT_1)
def test_an_argument_that_format_1_lacks_is_off_by_default_or_has_an_earlier_value(name):
    parameters = inspect.signature(getattr(ba, name)).parameters
    lacking = parameters.keys() - ARGUMENTS_IN_FORMAT_1[name].split() - {*UNSTATED.get(name, ())}
    assert not [a for a in lacking if parameters[a].default], "list it in study/migration.py"


def test_co_training_of_format_1_has_the_priors_of_its_day(path, monkeypatch):
    study(path=path)
    rewrite(path, 1, classifier={"$": "CoTraining", "graph": None, "ridge_per": "shared"})
    change_defaults(monkeypatch, ba.CoTraining)
    model = ba.Study.load(path).parts.classifier
    assert (repr(model.ridge), model.graph) == ("Gamma(alpha=1, beta=50)", None)
    assert repr(model.agreement) == "Gamma(alpha=3, beta=3000)"


def test_a_partial_of_a_pymc_distribution_is_stored(path):
    prior = partial(pm.Normal, mu=np.array([1.0, 0, 0, -1]), sigma=0.5)
    study(classifier=ba.MarginalLogistic(weights=prior), path=path)
    loaded = ba.Study.load(path).parts.classifier.weights
    assert loaded.func is pm.Normal
    np.testing.assert_equal(loaded.keywords, prior.keywords)
    assert isinstance(loaded.keywords["mu"], np.ndarray)


def test_a_loss_matrix_comes_back(path):
    loss = pd.DataFrame([[0, 5], [1, 0]], ["no", "yes"], ["no", "yes"])
    study(criterion=ba.RiskReduction(loss), path=path)
    pd.testing.assert_frame_equal(ba.Study.load(path).criterion.loss, loss)


@pytest.mark.parametrize(
    "criterion",
    [
        Constant(),
        Weighted({"a": (1, 2.5)}),
        Weighted(pd.Series([1.0], ["r1"])),
        Plain(1, 2, power=3),
    ],
)
def test_a_users_class_is_stored_as_data(path, criterion):
    study(criterion=criterion, path=path)
    loaded = ba.Study.load(path).criterion
    assert type(loaded) is type(criterion)
    assert repr(vars(loaded)) == repr(vars(criterion))


@pytest.mark.parametrize(
    "criterion",
    [
        Weighted(lambda row: 1),
        Weighted([Side.LEFT]),
        Weighted(np.random.default_rng(0)),
        Doubling(1),
        Renaming(1),
        changed_later(),
        type("Local", (Constant,), {})(),
    ],
)
def test_an_object_that_its_arguments_do_not_rebuild_is_passed_again(path, criterion):
    study(criterion=criterion, path=path)
    with pytest.raises(ValueError, match=rf"{type(criterion).__name__}.*criterion=\.\.\."):
        ba.Study.load(path)
    assert ba.Study.load(path, criterion=criterion).criterion is criterion


def test_a_users_loss_outcome_and_model_are_stored(path):
    weights = pd.Series(2.0, ["r70"])
    criterion = ba.RiskReduction(Brier(), row_weights=weights)
    study(table(outcome=Grades()), classifier=OwnLogistic(), criterion=criterion, path=path)
    loaded = ba.Study.load(path)
    assert (loaded.table.outcome, loaded.parts.classifier) == (Grades(), OwnLogistic())
    assert isinstance(loaded.criterion.loss, Brier)
    pd.testing.assert_series_equal(loaded.criterion.row_weights, weights)


def test_an_outcome_that_is_not_stored_is_passed_again(path):
    outcome = type("Local", (Classes,), {})()
    study(table(outcome=outcome), path=path)
    with pytest.raises(ValueError, match=r"Local.*outcome=\.\.\."):
        ba.Study.load(path)
    assert ba.Study.load(path, outcome=outcome).table.outcome is outcome


def test_a_class_that_is_gone_or_changed_is_asked_for(path, monkeypatch):
    study(criterion=Plain(power=2), path=path)
    monkeypatch.setitem(globals(), "Plain", Weighted)
    with pytest.raises(ValueError, match="Plain, whose arguments have changed"):
        ba.Study.load(path)
    monkeypatch.delitem(globals(), "Plain")
    with pytest.raises(ValueError, match="Plain, which is not defined"):
        ba.Study.load(path)


def test_all_code_is_asked_for_at_once(path):
    parts = {"classifier": ba.MarginalLogistic(ridge=own_prior), "criterion": Doubling(1)}
    study(path=path, **parts)
    with pytest.raises(ValueError, match=r"own_prior.*classifier=\.\.\., criterion=\.\.\."):
        ba.Study.load(path)
    assert ba.Study.load(path, **parts).parts.classifier is parts["classifier"]
    with pytest.raises(ValueError, match="Did you mean 'classifier'"):
        ba.Study.load(path, clasifier=None)


@pytest.mark.parametrize("version", [1, 2])
def test_a_part_that_is_passed_again_keeps_its_other_default_priors(path, monkeypatch, version):
    then = ba.MarginalLogistic(ridge=own_prior)
    study(classifier=then, path=path)
    if version == 1:  # which did not state the default of its day
        then = ba.MarginalLogistic(intercept=Distribution("StudentT", nu=3, mu=0, sigma=0.65))
        rewrite(path, 1, classifier={"$": "MarginalLogistic", "ridge": {"$": "code", "name": "f"}})
    change_defaults(monkeypatch, ba.MarginalLogistic)
    now = ba.MarginalLogistic(ridge=own_prior, alignment=None)
    assert now.intercept != then.intercept
    loaded = ba.Study.load(path, classifier=now).parts.classifier
    assert (loaded.ridge, loaded.alignment, loaded.intercept) == (own_prior, None, then.intercept)


@pytest.mark.parametrize(
    ("stored", "message"),
    [
        ({"$": "subclass", "module": "this", "name": "s", "arguments": {}}, "not defined"),
        ({"$": "subclass", "module": "builtins", "name": "dict", "arguments": {}}, "not defined"),
        ({"$": "simulate"}, "does not know"),
        ({"$": "Study"}, "does not know"),
        ({"$": "Random", "temperature": 2}, "temperature.*Upgrade"),
        ({"$": "partial", "family": "sample", "parameters": {}}, "not a distribution"),
    ],
)
def test_a_journal_builds_only_parts_and_imports_nothing(path, stored, message):
    study(path=path)
    rewrite(path, criterion=stored)
    with pytest.raises(ValueError, match=message):
        ba.Study.load(path)
    assert "this" not in sys.modules


def test_a_distribution_is_the_pymc_distribution_that_it_names():
    with pm.Model(coords={"view": ["a", "b"]}):
        variable = Distribution("Gamma", alpha=2, beta=4)("ridge", dims="view")
    expected = 2 * np.log(4) + np.log(0.5) - 4 * 0.5
    np.testing.assert_allclose(pm.logp(variable, [0.5, 0.5]).eval(mode="FAST_COMPILE"), expected)
