"""Users' hierarchies under the default inference, held to quadrature over their scales."""

from functools import partial

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats
from scipy.special import expit, logsumexp, softmax

import bayesacq as ba
from bayesacq.inference.checks import check_posterior
from bayesacq.inference.density import Density
from bayesacq.inference.hierarchy import find_hierarchy

pytestmark = pytest.mark.usefixtures("interpreted")
both_forms = pytest.mark.parametrize("centred", [True, False], ids=["centred", "non-centred"])

SDS = np.geomspace(1e-4, 30, 500)
PRIORS = {
    "half-normal": (partial(pm.HalfNormal, sigma=1), stats.halfnorm()),
    "half-Cauchy": (partial(pm.HalfCauchy, beta=1), stats.halfcauchy()),
    "exponential": (partial(pm.Exponential, lam=1), stats.expon()),
    "log-normal": (partial(pm.LogNormal, mu=0, sigma=1), stats.lognorm(1)),
}


def normal(name, sd, centred, **shape):
    return pm.Normal(name, 0, sd, **shape) if centred else sd * pm.Normal(name, **shape)


def zero_sum(name, sd, centred, shape):
    effects = pm.ZeroSumNormal(name, sd if centred else 1, shape=shape)
    return effects if centred else sd * effects


def walk(name, sd, centred, shape):
    step = sd if centred else 1
    path = pm.GaussianRandomWalk(name, 0, step, init_dist=pm.Normal.dist(0, step), shape=shape)
    return path if centred else sd * path


# The effects, as a matrix times independent standard normals.
ROOTS = {normal: np.eye, zero_sum: lambda n: np.eye(n) - 1 / n, walk: np.tri}


def sample(model, inference=None):
    return (inference or ba.Laplace(2048)).posterior(Density(model), np.random.default_rng(0), None)


def is_flagged(posterior):
    return any(verdict.failed for verdict in check_posterior(posterior))


def distance(draws, grid, log_density):
    """The largest gap between the draws' distribution function and that on an even log grid."""
    chances = softmax(log_density + np.log(grid))
    below = chances.cumsum() - chances / 2
    return np.abs((draws[:, None] < grid).mean(0) - below).max()


def log_marginal(y, covariances):
    """Of y ~ N(0, covariance), for each, up to a constant."""
    return -0.5 * (np.linalg.slogdet(covariances)[1] + np.linalg.solve(covariances, y) @ y)


def group_means(effects, centred, prior, groups, noise, sd):
    """A model of one mean for each group, and the exact log posterior of its scale at `SDS`."""
    rng, root = np.random.default_rng(1), ROOTS[effects](groups)
    y = 1 + sd * root @ rng.normal(size=groups) + noise * rng.normal(size=groups)
    declare, exact = PRIORS[prior]
    with pm.Model() as model:
        mean = pm.Normal("level", 0, 2) + effects("u", declare("sd"), centred, shape=groups)
        pm.Normal("y", mean, noise, observed=y)
    covariances = 4 + SDS[:, None, None] ** 2 * (root @ root.T) + noise**2 * np.eye(groups)
    return model, exact.logpdf(SDS) + log_marginal(y, covariances)


@both_forms
@pytest.mark.parametrize(
    ("effects", "prior", "groups", "noise", "sd"),
    [
        (normal, "half-normal", 30, 1, 0.2),
        (normal, "half-Cauchy", 3, 0.5, 1),
        (normal, "exponential", 10, 0.05, 2),
        (normal, "log-normal", 60, 1, 1),
        (zero_sum, "half-normal", 10, 0.5, 0.3),
    ],
)
def test_the_scale_matches_quadrature(effects, centred, prior, groups, noise, sd):
    model, exact = group_means(effects, centred, prior, groups, noise, sd)
    posterior = sample(model)
    assert distance(posterior.draws["sd"], SDS, exact) < 0.07
    assert not is_flagged(posterior)


@both_forms
def test_effects_around_a_learned_mean_may_be_in_millions(centred):
    y, unit = np.random.default_rng(0).normal(1, 0.8, 12), 1e6
    with pm.Model() as model:
        mean, sd = pm.Normal("mean", 50 * unit, 2 * unit), pm.HalfNormal("sd", unit)
        u = pm.Normal("u", mean, sd, shape=12) if centred else mean + sd * pm.Normal("u", shape=12)
        pm.Normal("y", u, 0.5 * unit, observed=(50 + y) * unit)
    exact = log_marginal(y, 4 + (SDS[:, None, None] ** 2 + 0.25) * np.eye(12)) - 0.5 * SDS**2
    assert distance(sample(model).draws["sd"] / unit, SDS, exact) < 0.07


@both_forms
def test_slopes_by_one_factor_and_intercepts_by_another_match_quadrature(centred):
    rng = np.random.default_rng(0)
    site, rater, x = rng.integers(8, size=40), rng.integers(5, size=40), rng.normal(size=40)
    y = rng.normal(0, 1.5, 8)[site] * x + rng.normal(0, 0.1, 5)[rater] + rng.normal(size=40)
    with pm.Model() as model:
        sd = pm.HalfNormal("sd", 1, shape=2)
        slope, level = normal("u", sd[0], centred, shape=8), normal("v", sd[1], centred, shape=5)
        pm.Normal("y", slope[site] * pm.Data("x", x) + level[rater], 1, observed=y)
    grid = np.geomspace(1e-3, 5, 90)
    by_site, by_rater = (site[:, None] == site) * np.outer(x, x), rater[:, None] == rater
    others = grid[:, None, None] ** 2 * by_rater + np.eye(40)
    exact = np.array([log_marginal(y, first**2 * by_site + others) for first in grid])
    exact -= 0.5 * (grid[:, None] ** 2 + grid**2)
    draws = sample(model).draws["sd"]
    for own, joint in zip(draws.T, (exact, exact.T)):
        assert distance(own, grid, logsumexp(joint + np.log(grid), 1)) < 0.07


def by_site(effects, centred, inputs):
    with pm.Model(coords=inputs.coords) as model:
        x, site = pm.Data("x", inputs.x), pm.Data("site_idx", inputs["site"])
        u = effects("u", pm.HalfNormal("sd", 1), centred, shape=len(inputs.coords["site"]))
        pm.Deterministic("p", pm.math.sigmoid(pm.Normal("level", 0, 1.5) + u[site] + 0 * x[:, 0]))
    return model


def site_study(successes, trials, effects, centred, **settings):
    y = np.arange(trials) < np.array(successes)[:, None]
    frame = pd.DataFrame({"y": y.ravel() * 1, "a": np.random.default_rng(0).normal(size=y.size)})
    frame["site"] = np.repeat([f"s{at:02}" for at in range(len(y))], trials)
    table = ba.Table(frame, label="y", views={"a": ["a"]})
    model = partial(by_site, effects, centred)
    return ba.Study(table, model, ba.Random(), random_seed=0, **settings)


@pytest.mark.slow
@both_forms
def test_a_study_of_classes_matches_quadrature(centred):
    successes = np.random.default_rng(0).binomial(4, 0.3, 25)
    study = site_study(successes, 4, normal, centred)
    levels, (nodes, weights) = np.linspace(-4, 3, 71), np.polynomial.hermite_e.hermegauss(31)
    p = expit(levels[:, None] + SDS[:, None, None] * nodes)
    by_count = np.log([p**count * (1 - p) ** (4 - count) @ weights for count in range(5)])
    exact = logsumexp(by_count[successes].sum(0) + stats.norm.logpdf(levels, 0, 1.5), 1)
    assert distance(study.fit.posterior.draws["sd"], SDS, exact - 0.5 * SDS**2) < 0.09
    assert "approximation" not in ba.diagnose(study).warnings


@pytest.mark.slow
def test_diagnose_warns_of_a_centred_walk_but_not_of_the_same_walk_non_centred():
    successes = np.random.default_rng(0).binomial(4, 0.3, 40)
    centred, other = (site_study(successes, 4, walk, form) for form in (True, False))
    assert "approximation" in ba.diagnose(centred).warnings
    assert "approximation" not in ba.diagnose(other).warnings


@pytest.mark.slow
def test_a_scaled_walk_matches_quadrature():
    model, exact = group_means(walk, False, "half-normal", 20, 0.5, 0.1)
    assert distance(sample(model).draws["sd"], SDS, exact) < 0.07


@both_forms
def test_a_scale_that_stays_at_one_value_is_flagged(centred):
    model, _ = group_means(normal, centred, "half-normal", 10, 0.5, 1)
    posterior = sample(model, ba.Laplace(warmup=0))
    [verdict] = check_posterior(posterior)
    assert np.ptp(posterior.draws["sd"]) == 0
    assert verdict.failed and "sd" in verdict.text


@pytest.mark.slow
def test_standardising_correlated_effects_keeps_the_posterior():
    with pm.Model() as model:
        root, *_ = pm.LKJCholeskyCov("root", n=3, eta=2, sd_dist=pm.HalfNormal.dist(1, shape=3))
        pm.MvNormal("u", pm.Normal("mean", shape=3), chol=root, shape=(2, 3))
    own = Density(model)
    standard, size = own.non_centred, len(own.start)
    point = np.random.default_rng(0).normal(0, 0.5, (1, size))
    moved = own.points_from(standard, np.vstack([point, point + 1e-6 * np.eye(size)]))
    log_volume = np.linalg.slogdet((moved[1:] - moved[0]) / 1e-6)[1]
    assert abs(log_volume) > 0.1
    assert standard(point)[0] == pytest.approx(own(moved[:1])[0] + log_volume, abs=1e-3)
    np.testing.assert_allclose(standard.points_from(own, moved[:1]), point, atol=1e-8)


GROUP = np.array([0, 1, 2, 0])


@pytest.mark.parametrize(
    ("expression", "is_scaled"),
    [
        (lambda x, sd, z: sd * z[GROUP], True),
        (lambda x, sd, z: (z / pt.sqrt(sd))[GROUP], True),
        (lambda x, sd, z: x @ z * pt.exp(pm.Normal("log_sd")), True),
        (lambda x, sd, z: pt.switch(x[:, 0] > 0, z[GROUP], 0) * sd, True),
        (lambda x, sd, z: pt.zeros(4)[1:].set(z)[GROUP] * sd, True),
        (lambda x, sd, z: sd * x[:, 0] + z[GROUP], False),
        (lambda x, sd, z: pt.tanh(x @ pm.Normal("layer", shape=(3, 3))) @ z, False),
    ],
)
def test_effects_are_read_from_the_graph(expression, is_scaled):
    with pm.Model() as model:
        z = pm.Normal("z", shape=3)
        pm.Deterministic("mu", expression(pm.Data("x", np.ones((4, 3))), pm.HalfNormal("sd"), z))
    assert find_hierarchy(model).effects == ({z} if is_scaled else set())
