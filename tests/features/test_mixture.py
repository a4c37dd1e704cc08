from functools import partial

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from scipy.special import logsumexp

import bayesacq as ba
from bayesacq.features.gaussian_mixture.components import Components
from bayesacq.features.gaussian_mixture.em import run_em
from bayesacq.features.gaussian_mixture.mixture import MixtureFit
from bayesacq.features.gaussian_mixture.model import declare_mixture
from bayesacq.inference.compilation import INTERPRETED

VIEW_OF = np.array([0, 0, 1, 1])


def clusters(count, rows=300, gaps=0.25, seed=0):
    rng = np.random.default_rng(seed)
    centres = np.array([[1, 1, 1, -1], [-1, -1, 1, -1], [0, 0, -1.5, 1.5]])[:count]
    x = centres[rng.integers(count, size=rows)] + 0.3 * rng.normal(size=(rows, 4))
    x += 0.2 * rng.normal(size=(rows, 1))
    return np.where(rng.random(x.shape) < gaps, np.nan, (x - x.mean(0)) / x.std(0))


def scipy_log_density(components, x):
    def one(row, seen):
        parts = [
            stats.multivariate_normal.logpdf(row[seen], mean[seen], covariance[np.ix_(seen, seen)])
            for mean, covariance in zip(components.means, components.covariances)
        ]
        return logsumexp(parts, b=components.weights)

    return np.array([one(row, seen) if seen.any() else 0 for row, seen in zip(x, ~np.isnan(x))])


def test_likelihood_with_gaps_matches_scipy():
    x = clusters(3, gaps=0.5)
    components = MixtureFit(ba.Mixture(3), x, VIEW_OF).components
    np.testing.assert_allclose(
        components.condition(x).log_density, scipy_log_density(components, x), atol=1e-9
    )


def test_conditional_matches_the_textbook_formula_and_its_samples():
    rng = np.random.default_rng(1)
    factor = rng.normal(size=(4, 4))
    covariance, mean = factor @ factor.T + np.eye(4), rng.normal(size=4)
    x, gap = np.array([[np.nan, 0.5, np.nan, np.nan]]), np.array([0, 2, 3])
    given = Components(np.ones(1), mean[None], covariance[None]).condition(
        x, np.array([[0, 0, 1, 0]], bool)
    )
    slope = covariance[gap, 1] / covariance[1, 1]
    spread = covariance[np.ix_(gap, gap)] - np.outer(slope, covariance[1, gap])
    np.testing.assert_allclose(given.mean[0, gap], mean[gap] + slope * (0.5 - mean[1]))
    root = given.roots[0, 0][:, gap]
    np.testing.assert_allclose(root.T @ root, spread)
    one_axis = given.sample(rng.random((1, 50_000)), rng.normal(size=(1, 50_000, 1)))[0]
    assert one_axis[:, 2].var() == pytest.approx(spread[1, 1], rel=0.03)


def textbook_conditional(components, row):
    """Each component's responsibility, mean and covariance, given the row's observed cells."""
    seen, shares, means, covariances = ~np.isnan(row), [], [], []
    for weight, mean, full in zip(components.weights, components.means, components.covariances):
        block = full[np.ix_(seen, seen)]
        slopes = full[:, seen] @ np.linalg.inv(block)
        density = stats.multivariate_normal.pdf(row[seen], mean[seen], block) if seen.any() else 1
        shares.append(weight * density)
        means.append(mean + slopes @ (row - mean)[seen])
        covariances.append(full - slopes @ full[seen])
    return np.array(shares) / sum(shares), np.array(means), np.array(covariances)


@pytest.mark.parametrize("marks_some", [False, True])
@pytest.mark.parametrize("block", [10**6, 300], ids=["at once", "in blocks"])
def test_a_mixture_is_conditioned_by_the_textbook_on_every_pattern(marks_some, block, monkeypatch):
    monkeypatch.setattr("bayesacq.features.gaussian_mixture.components.BLOCK", block)
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(3, 4, 4))
    components = Components(
        np.array([0.2, 0.3, 0.5]), rng.normal(size=(3, 4)), factors @ factors.mT + np.eye(4)
    )
    gaps = rng.permutation(np.array(list(np.ndindex(2, 2, 2, 2)), bool).repeat(3, 0))
    x = np.where(gaps, np.nan, rng.normal(size=gaps.shape))
    first = gaps & (rng.random(gaps.shape) < 0.5) if marks_some else None
    given, close = components.condition(x, first), partial(np.testing.assert_allclose, atol=1e-9)
    moments = np.stack(components.moments(x), 1)
    for at, row in enumerate(x):
        shares, means, covariances = textbook_conditional(components, row)
        roots = given.roots[given.pattern[at]]
        close(given.responsibilities[at], shares)
        close(given.means[at], means)
        close(roots.mT @ roots, covariances)
        second = shares @ (means**2 + covariances.diagonal(0, 1, 2))
        close(moments[at], [shares @ means, second - (shares @ means) ** 2])
        if marks_some:
            assert not roots[:, first[at].sum() :, first[at]].any()


@pytest.mark.parametrize("count", [1, 3])
def test_number_of_components_is_chosen_from_the_data(count):
    chosen = MixtureFit(ba.Mixture(), clusters(count, rows=600), VIEW_OF).structure.components
    assert chosen == count


@pytest.mark.slow
@pytest.mark.parametrize("covariance", ["full", "views", "low_rank"])
def test_em_finds_the_optimum_of_the_declared_model(covariance):
    x = clusters(2, rows=60)
    fit = MixtureFit(ba.Mixture(2, covariance, rank=1, shrinkage=3), x, VIEW_OF)
    optimum = run_em(x, fit.structure, iterations=600, tolerance=1e-13)
    model = declare_mixture(x, fit.structure, {}, optimum)
    # Interpreted, since these graphs are slow to compile and are evaluated once.
    [rows] = model.replace_rvs_by_values([model["rows"]])
    outputs = [rows, model.dlogp(jacobian=False)]
    likelihood, gradient = model.compile_fn(outputs, inputs=model.value_vars, mode=INTERPRETED)(
        model.initial_point()
    )
    assert likelihood == pytest.approx(scipy_log_density(optimum, x).sum(), rel=1e-4)
    assert np.abs(gradient).max() < 0.05
    if covariance == "views":
        assert not optimum.covariances[:, :2, 2:].any()


@pytest.mark.slow
@pytest.mark.usefixtures("interpreted")
def test_swapped_prior_and_sampled_mixture_take_the_general_path():
    x = clusters(1, rows=40)[:, :2]
    fitted = partial(MixtureFit, x=x, view_of=np.array([0, 1]))
    pulled = ba.Mixture(1, shrinkage=2, means=partial(pm.Normal, mu=3, sigma=0.01))
    assert np.abs(fitted(ba.Mixture(1, shrinkage=2)).components.means).max() < 0.3
    np.testing.assert_allclose(fitted(pulled).components.means, 3, atol=0.02)

    sampled = fitted(ba.Mixture(1, shrinkage=2, inference=ba.Laplace(128)))
    spread = sampled.posterior.draws["means"].std(0)
    np.testing.assert_allclose(spread[0], 1 / np.sqrt((~np.isnan(x)).sum(0)), rtol=0.3)
    assert len(sampled.components.weights) > 1


@pytest.mark.parametrize("covariance", ["full", "views", "low_rank"])
def test_a_view_wider_than_its_rows_still_predicts_its_gaps(covariance):
    rng = np.random.default_rng(0)
    whole = rng.normal(size=(90, 1)) * 0.8 + rng.normal(size=(90, 425)) * 0.6
    x = whole.copy()
    x[60:, 5:210] = np.nan
    view_of = (np.arange(425) >= 5).astype(int)
    guess = (
        MixtureFit(ba.Mixture(1, covariance, rank=2, shrinkage=16), x, view_of)
        .components.condition(x)
        .mean
    )
    assert np.mean((guess - whole)[60:, 5:210] ** 2) < 0.55
