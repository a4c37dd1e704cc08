"""The model of learned annotators, against enumeration, dense normals and its PyMC graph."""

from dataclasses import replace
from functools import cache, partial
from itertools import product

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pytensor.graph import graph_replace
from scipy import stats
from scipy.special import logsumexp, softmax

import bayesacq as ba
from bayesacq.crowds.measurements import SLOPE
from bayesacq.crowds.shared_errors import SharedErrors
from bayesacq.data.candidates import as_candidates
from bayesacq.inference.compilation import INTERPRETED
from bayesacq.inference.normal_scores import KNOTS, quantiles
from bayesacq.models.annotated.errors import _left_out_forecast
from tests.annotated import of_classes, of_numbers, table_of

SHARE, NOISE = partial(pm.Beta, alpha=2, beta=8), partial(pm.LogNormal, mu=1.5, sigma=0.5)
THREE = {"a": 0.1, "b": 0.3, "c": 0.2, "d": 0.2}
NUMBERS = {"a": (5, 2), "b": (-2, 8), "c": (0, 4), "d": (0, 5)}
WIDE = ba.Continuous(centre=50, scale=10)
FEW_NUMBERS = table_of(of_numbers({"a": (4, 4), "b": (0, 9)}, 3), 2, 0.8, None, False, outcome=WIDE)
TABLES = {
    "two classes": lambda: table_of(of_classes(THREE, 30), 6, 0.5, {"a": SHARE, "d": 0.2}),
    "three classes": lambda: table_of(of_classes(THREE, 30, 3), 6, 0.5, {"a": SHARE, "b": SHARE}),
    "numbers": lambda: table_of(of_numbers(NUMBERS, 30, 2), 6, 0.5, {"c": NOISE, "d": 5}),
}


@cache
def fitted(name):
    return ba.Study(TABLES[name](), ba.MarginalLogistic(), random_seed=0)


def parts(name):
    """With a forecast that differs by row, and three of the fit's points."""
    fit = fitted(name).fit
    hierarchy, rows = fit.errors.hierarchy, fit.rows.training
    predicted = fit.of_labels.predict(fit.cases(rows), [0])
    forecast, said = (
        hierarchy.kind.forecast(predicted, np.ones((len(rows), 1))),
        fit.rows.said.of(rows),
    )
    likelihood = hierarchy.kind.likelihood(said, forecast)
    return hierarchy, likelihood, said, forecast, fit.errors.chains.points[:3, -1]


def untilted(hierarchy, points):
    effects = hierarchy.effects(points)
    return effects._replace(tilt=0 * effects.tilt)


@pytest.mark.parametrize("name", TABLES)
def test_the_gradient_is_that_of_the_density(name):
    hierarchy, likelihood, _, _, points = parts(name)
    gradient = hierarchy.log_posterior(likelihood, points[:1])[1][0]
    steps = 3e-3 * np.eye(hierarchy.size)
    up, down = (hierarchy.log_posterior(likelihood, points[0] + s)[0] for s in (steps, -steps))
    np.testing.assert_allclose(gradient, (up - down) / 6e-3, atol=0.03, rtol=0.02)


@pytest.mark.parametrize("name", ["two classes", "three classes"])
def test_the_likelihood_of_classes_against_enumeration(name):
    hierarchy, likelihood, said, forecast, points = parts(name)
    effects, size = untilted(hierarchy, points[:1]), forecast.shape[1]
    matrices = hierarchy.kind.matrices(effects)[0][..., 0].astype(float)
    shared, total = SharedErrors.of(effects), 0
    ambiguous, power = shared.ambiguous.item(), shared.power.item()
    for answers, stated, p in zip(*said, softmax(forecast, 1)):
        chance, anew = 0, p**power / (p**power).sum()
        for label, looks, apparent in product(range(size), repeat=3):
            own = [m[int(a), apparent] for m, a in zip(matrices, answers) if not np.isnan(a)]
            to_label = (1 - ambiguous) * (label == looks) + ambiguous * anew[label]
            chance += (
                p[looks] * to_label * stated[label] * matrices[-1, apparent, looks] * np.prod(own)
            )
        total += np.log(chance / stated.max())
    assert likelihood(effects)[0][0] == pytest.approx(total, abs=1e-3)


def test_the_likelihood_of_numbers_against_a_dense_normal():
    hierarchy, likelihood, said, forecast, points = parts("numbers")
    effects, kind, totals = untilted(hierarchy, points), hierarchy.kind, np.zeros(len(points))
    measured, noise = kind.stated(said)
    for draw, row in product(range(len(points)), range(len(forecast))):
        bias, variances = effects.bias[..., draw], np.exp(2 * effects.error[:, draw])
        offsets, slopes = (bias[:-1] + bias[-1]).T
        slopes = np.append(1 + SLOPE * slopes, 1)
        values = np.append(kind.standardised(said.answers[row]) - offsets, measured[row])
        is_answer = np.arange(len(values)) < len(values) - 1
        covariance = forecast[row, 1] + variances[-1] * np.outer(is_answer, is_answer)
        covariance *= np.outer(slopes, slopes)
        covariance += np.diag(np.append(variances[:-1] + kind.least_variance, noise[row]))
        seen = np.where(is_answer, ~np.isnan(values), np.isfinite(said.stated[row, 1]))
        law = stats.multivariate_normal(cov=covariance[np.ix_(seen, seen)])
        totals[draw] += law.logpdf((values - slopes * forecast[row, 0])[seen])
    np.testing.assert_allclose(np.diff(likelihood(effects)[0]), np.diff(totals), atol=1e-4)


def log_likelihood(model):
    observed = [pm.logp(rv, model.rvs_to_values[rv]).sum() for rv in model.observed_RVs]
    return pt.sum([*observed, *(potential.sum() for potential in model.potentials)])


@pytest.mark.parametrize("name", ["two classes", "three classes"])
def test_the_pymc_model_has_the_same_likelihood(name):
    fit, (hierarchy, likelihood, _, _, points) = fitted(name).fit, parts(name)
    own = {f"annotators::{n}": values for n, values in hierarchy.variables(points).items()}
    draws, found = fit.of_labels.posterior.draws, []
    for at in range(len(points)):
        values = {n: v[0] for n, v in draws.items()} | {n: v[..., at] for n, v in own.items()}
        given = {rv: pt.constant(values[rv.name], dtype=rv.dtype) for rv in fit.model.free_RVs}
        found.append(
            graph_replace(log_likelihood(fit.model), given, strict=False).eval(mode=INTERPRETED)
        )
    ours = likelihood(untilted(hierarchy, points))[0]
    np.testing.assert_allclose(np.diff(found), np.diff(ours), atol=2e-3)


def test_the_pymc_model_has_the_same_errors_for_numbers():
    fit = fitted("numbers").fit
    draw = fit.idata["posterior"].to_dataset().isel(chain=0, draw=0)
    given = {rv: pt.constant(draw[rv.name].values, dtype=rv.dtype) for rv in fit.model.free_RVs}
    for name in ("offset", "slope", "noise"):
        declared = graph_replace(fit.model[f"annotators::{name}"], given, strict=False)
        ours = fit.annotator_errors[name][:, 0]
        np.testing.assert_allclose(declared.eval(mode=INTERPRETED), ours, rtol=1e-4)


def test_a_rows_forecast_against_a_refit_without_what_was_said_of_it():
    fit, rng = fitted("two classes").fit, np.random.default_rng(0)
    inner, rows = fit.of_labels, np.arange(6)
    refitted = []
    for row in rows:
        evidence = fit.rows.label_likelihood.copy()
        evidence[row] = 1
        without = inner.refitted(replace(fit.rows, label_likelihood=evidence), rng)
        refitted.append(without.probabilities(rows)[row].mean(-1))
    forecast = np.exp(_left_out_forecast(fit.errors.hierarchy, inner, fit.rows, rows))
    with_own = inner.probabilities(rows).mean(-1)
    assert np.abs(forecast - refitted).mean() < 0.5 * np.abs(with_own - refitted).mean()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("table", "variable"),
    [
        (table_of(of_classes({"a": 0.1, "b": 0.4}, 9), 4, 1, {"a": SHARE}, False), "confusion"),
        (FEW_NUMBERS, "offset"),
        (FEW_NUMBERS, "slope"),
    ],
)
def test_the_draws_against_the_prior_weighted_by_the_pymc_likelihood(table, variable):
    fit = ba.Study(table, random_seed=0).fit
    wanted = [log_likelihood(fit.model), fit.model[f"annotators::{variable}"]]
    logs, values = pm.draw(wanted, 5000, random_seed=0, mode=INTERPRETED)
    weights = np.exp(logs - logsumexp(logs))
    mean = np.tensordot(weights, values, 1)
    spread = np.sqrt(np.tensordot(weights, (values - mean) ** 2, 1))
    ours = fit.idata["posterior"][f"annotators::{variable}"]
    assert 1 / (weights @ weights) > 50
    assert (np.abs(ours.mean(("chain", "draw")) - mean) < 0.3 * spread).all()
    # The slopes' tails are too heavy for so few draws to tell their deviation.
    distance = np.tensordot(weights, np.abs(values - mean), 1)
    np.testing.assert_allclose(np.abs(ours - mean).mean(("chain", "draw")), distance, rtol=0.3)


@pytest.mark.parametrize("name", ["two classes", "three classes"])
def test_an_answers_chances_and_its_evidence_are_one_joint(name):
    """Bayes' rule on the foreseen answer gives what the same draws believe once it is told."""
    fit, ranked = fitted(name).fit, fitted(name).rank().query("item == 'c' and row >= 6")
    asked, rng = as_candidates(fit.table, list(ranked["purchase"])), np.random.default_rng(0)
    trial = fit.trial(asked, slice(5), (1, 1), rng)
    joint = trial.statistics(ba.RiskReduction().decision_loss(fit.table), np.eye(5, dtype="f4"))
    np.testing.assert_allclose(joint.sum(2), trial.likelihood, atol=1e-5)
    told = fit.with_rows(trial.apply(fit.rows, np.ones(len(asked), int)))
    expected = joint[:, 1] / trial.likelihood[:, 1, None]
    np.testing.assert_allclose(told.beliefs(asked.row, slice(5)), expected, atol=1e-4)


@pytest.mark.parametrize("name", TABLES)
def test_the_quick_gain_in_an_own_row_follows_the_full_one(name):
    study = fitted(name)
    tree = ba.to_arviz(study, top=1000)["acquisition"]
    asked = as_candidates(study.table, list(study.rank()["purchase"]))
    at = np.flatnonzero((asked.annotator >= 0) & np.isin(asked.row, study.fit.targets))
    quick = study.fit.own_gains(study.criterion.decision_loss(study.table), asked[at])
    full = tree["own"].to_numpy()[at]
    assert np.corrcoef(quick, full)[0, 1] > 0.9
    assert quick.sum() == pytest.approx(full.sum(), rel=0.3)


@pytest.mark.parametrize("item", ["y", "b"])
def test_what_an_answer_teaches_against_a_refit(item):
    table = table_of(
        of_classes({"a": 0, "b": 0}, 3), 1, 1, None, False, prices={"y": 1}, classes=[0, 1]
    )
    table = table.with_cells({(2, "b"): None})
    study = ba.Study(table, random_seed=0)
    fit, purchase = study.fit, study.rank().query("item == @item and row == 2")["purchase"].iloc[0]
    trial = fit.trial(as_candidates(table, [purchase]), slice(None), (1, 1), None)
    weights = trial.likelihood[0, answer := trial.likelihood[0].mean(1).argmin()]
    before = fit.annotator_errors["confusion"]
    study.tell(purchase, answer)
    moved = study.fit.annotator_errors["confusion"].mean(-1) - before.mean(-1)
    foreseen = np.average(before, -1, weights) - before.mean(-1)
    assert np.abs(moved - foreseen).max() < 0.5 * np.abs(moved).max()


def test_a_gain_against_plain_reweighting():
    table = table_of(of_classes({"a": 0.3, "b": 0.2}, 60), 4, 0.7, None, False)
    table = table.with_cells({(0, "b"): None, (1, "b"): None})
    study = ba.Study(table, inference=ba.Laplace(4096), random_seed=0)
    fit, best = study.fit, study.rank().query("item == 'b' and row < 4").iloc[0]
    trial = fit.trial(as_candidates(fit.table, [best["purchase"]]), slice(None), (1, 1), None)
    joint = fit.beliefs(fit.targets) @ trial.likelihood[0].T / fit.n_draws
    expected = joint.max(1).sum() - joint.sum(2).max(1).sum()
    assert best["gain"] == pytest.approx(expected, abs=3 * best["mcse"])
    assert expected > 0.01


@pytest.mark.parametrize(
    ("prior", "law", "is_share"),
    [
        (partial(pm.Beta, alpha=0.7, beta=0.9), stats.beta(0.7, 0.9), True),
        (partial(pm.Beta, alpha=2e4, beta=8e4), stats.beta(2e4, 8e4), True),
        (partial(pm.Uniform, lower=0.1, upper=0.3), stats.uniform(0.1, 0.2), True),
        (partial(pm.HalfNormal, sigma=1e6), stats.halfnorm(scale=1e6), False),
    ],
)
def test_a_priors_quantiles(prior, law, is_share):
    expected = law.ppf(stats.norm.cdf(KNOTS))
    np.testing.assert_allclose(quantiles(prior, "it", is_share), expected, rtol=0.01)
