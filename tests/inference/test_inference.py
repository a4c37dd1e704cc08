import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayesacq as ba
from bayesacq.inference import mode
from bayesacq.inference.checks import check_posterior, nested_r_hat
from bayesacq.inference.density import Density
from bayesacq.inference.mode import find_gaussian
from bayesacq.inference.posterior import Posterior
from tests.tables import study

RNG = np.random.default_rng(0)
X = RNG.normal(size=(12, 5))
Y = X @ RNG.normal(size=5) + RNG.normal(size=12)
LOG_PRECISIONS = np.linspace(-6, 5, 2001)


def regression(hierarchical):
    with pm.Model() as model:
        precision = pm.Gamma("precision", 2, 1) if hierarchical else 2.0
        weights = pm.Normal("weights", 0, tau=precision, shape=5)
        pm.Normal("y", pm.Data("x", X) @ weights, 1, observed=Y)
    return Density(model)


def closed_form(precision):
    covariance = np.linalg.inv(X.T @ X + precision * np.eye(5))
    return covariance @ X.T @ Y, covariance


def log_evidence(log_precision):
    marginal = stats.multivariate_normal.logpdf(Y, cov=np.eye(12) + X @ X.T / np.exp(log_precision))
    return marginal + stats.gamma.logpdf(np.exp(log_precision), 2) + log_precision


@pytest.mark.usefixtures("interpreted")
def test_laplace_is_exact_for_a_gaussian():
    mean, covariance = closed_form(2.0)
    gaussian = find_gaussian(regression(False))
    np.testing.assert_allclose(gaussian.point, mean, atol=1e-6)
    np.testing.assert_allclose(gaussian.precision, np.linalg.inv(covariance), atol=1e-6)


@pytest.mark.slow
@pytest.mark.usefixtures("interpreted")
def test_precision_maximises_the_exact_evidence():
    best = LOG_PRECISIONS[np.argmax([log_evidence(value) for value in LOG_PRECISIONS])]
    assert find_gaussian(regression(True)).point[0] == pytest.approx(best, abs=0.03)


@pytest.mark.usefixtures("interpreted")
def test_corrected_draws_match_quadrature_over_the_precision():
    weights = np.exp([log_evidence(value) for value in LOG_PRECISIONS])
    weights /= weights.sum()
    centre = weights @ LOG_PRECISIONS
    draws = ba.Laplace(8192).posterior(regression(True), np.random.default_rng(0), None).draws
    assert np.log(draws["precision"]).mean() == pytest.approx(centre, abs=0.04)
    assert np.log(draws["precision"]).var() == pytest.approx(
        weights @ (LOG_PRECISIONS - centre) ** 2, rel=0.1
    )
    mean = weights @ np.array([closed_form(np.exp(value))[0] for value in LOG_PRECISIONS])
    np.testing.assert_allclose(draws["weights"].mean(0), mean, atol=0.02)


@pytest.mark.usefixtures("interpreted")
def test_correction_copes_with_a_kink_at_the_mode():
    with pm.Model() as model:
        pm.Laplace("weights", 0, 0.5, shape=5)
    draws = ba.Laplace(4096).posterior(Density(model), np.random.default_rng(0), None).draws
    assert draws["weights"].std() == pytest.approx(0.5 * np.sqrt(2), rel=0.12)


@pytest.mark.slow
def test_full_rank_advi_converges_to_the_closed_form():
    mean, covariance = closed_form(2.0)
    posterior = ba.ADVI(full_rank=True).posterior(regression(False), np.random.default_rng(0), None)
    assert posterior.converged
    np.testing.assert_allclose(posterior.draws["weights"].mean(0), mean, atol=0.06)
    np.testing.assert_allclose(np.cov(posterior.draws["weights"].T), covariance, atol=0.03)


@pytest.mark.usefixtures("interpreted")
def test_advi_says_when_it_has_not_converged():
    with pytest.warns(UserWarning, match="had not converged"):
        posterior = ba.ADVI(max_steps=20).posterior(
            regression(False), np.random.default_rng(0), None
        )
    assert not posterior.converged


@pytest.mark.slow
def test_advi_keeps_a_hyperparameter_apart_from_the_weights():
    with pm.Model() as model:  # the density puts "level" first, and PyMC does not
        pm.Normal("first", 5, 0.5)
        pm.Normal("weights", pm.Normal("level", -3, 0.1), 1, shape=2)
    draws = ba.ADVI().posterior(Density(model), np.random.default_rng(0), None).draws
    means = [draws[name].mean() for name in ("first", "level", "weights")]
    np.testing.assert_allclose(means, [5, -3, -3], atol=0.15)


@pytest.mark.usefixtures("interpreted")
def test_map_agrees_with_pymc_on_a_transformed_variable():
    with pm.Model() as model:
        pm.Poisson("count", pm.Gamma("rate", 3, 1), observed=[2])
    draws = ba.MAP().posterior(Density(model), np.random.default_rng(0), None).draws
    assert draws["rate"][0] == pytest.approx((3 + 2 - 1) / 2, abs=1e-3)  # 2.5 with the Jacobian


@pytest.mark.parametrize("inference", [ba.Laplace(), ba.Laplace(warmup=0), ba.MAP()])
@pytest.mark.parametrize("limit", ["MAX_HYPER_STEPS", "MAX_HESSIANS"])
def test_a_search_that_is_cut_short_is_reported(monkeypatch, inference, limit):
    monkeypatch.setattr(mode, limit, 1)
    monkeypatch.setattr(mode, "LINE_SEARCH", np.array([0.01]))
    run = study(inference=inference, criterion=ba.Random())
    with pytest.warns(UserWarning, match="did not converge"):
        assert "convergence" in ba.diagnose(run).warnings


def short_chains(memory):
    """Standard normal draws, of which the start of 4 chains of 8 explains the share `memory`."""
    rng = np.random.default_rng(0)
    start, fresh = rng.normal(size=(32, 1, 3)), rng.normal(size=(32, 32, 3))
    draws = {"w": (memory**0.5 * start + (1 - memory) ** 0.5 * fresh).reshape(1024, 3)}
    return Posterior(draws, acceptance=0.8, logp=rng.normal(size=(128, 8)), chains_per_start=4)


def test_nested_r_hat_sees_chains_that_remember_their_start():
    assert nested_r_hat(short_chains(0.5)) == pytest.approx(np.sqrt(1 + 0.5 / 0.5), rel=0.15)
    assert [v.failed for m in (0, 0.5) for v in check_posterior(short_chains(m))] == [False, True]


@pytest.mark.parametrize("draws", [128, 200, 1024])
def test_a_healthy_fit_passes_its_checks(draws):
    assert not any(
        v.failed for v in check_posterior(study(inference=ba.Laplace(draws)).fit.posterior)
    )


def test_an_inference_that_wants_no_start_is_spared_the_search(monkeypatch):
    class Given:
        warm_start = ba.NUTS.warm_start

        def posterior(self, density, rng, start):
            return Posterior(density.constrain(rng.normal(size=(64, len(density.start)))))

    monkeypatch.setattr(mode, "_find_mode", None)
    apart = ba.Mixture(joint=False)  # fitting the mixture with the labels needs the search
    assert len(study(inference=Given(), mixture=apart).fit.posterior) == 64
