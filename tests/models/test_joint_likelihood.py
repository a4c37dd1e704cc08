"""The parts of the joint fit, against quadrature and against the declared PyMC model."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from scipy.optimize import minimize
from scipy.special import expit

import bayesacq as ba
from bayesacq.features.gaussian_mixture.components import Components
from bayesacq.features.gaussian_mixture.summing import SummedColumns
from bayesacq.features.levels import Levels
from bayesacq.inference.posterior import Posterior
from bayesacq.models.declared import DeclaredModel
from bayesacq.models.fit import Fit
from tests.chosen import case_control, cohort, own_logistic, study_of

TWO_BUMPS = Components(
    np.array([0.3, 0.7]),
    np.array([[-0.6, 0.3], [0.4, -0.2]]),
    np.array([[[0.8, 0.3], [0.3, 1.0]], [[0.5, -0.1], [-0.1, 0.7]]]),
)


def tilt_on_a_grid(fit):
    """By its definition, with the one gap of each row on a dense grid."""
    rows, grid = fit.rows, np.linspace(-6, 6, 601)
    draw = {name: values[0] for name, values in fit.posterior.draws.items()}
    total = np.zeros((2, 3, 3))
    for at in rows.training_with_gaps:
        x = np.where(np.isnan(rows.x[at]), grid[:, None], rows.x[at])
        parts = zip(TWO_BUMPS.weights, TWO_BUMPS.means, TWO_BUMPS.covariances)
        before = np.array([w * stats.multivariate_normal(m, c).pdf(x) for w, m, c in parts])
        output, label = x @ draw["weights"] + draw["intercept"], rows.labels[at]
        if rows.outcome.numeric:
            centre, scale = rows.outcome.units
            own = (draw[name] for name in rows.outcome.own_parameters)
            mean = centre + scale * output
            likelihood = np.exp(rows.outcome.log_likelihood(label, mean, 0 * mean, *own))
        else:
            likelihood = expit(output if label else -output)
        change = before * likelihood / (before * likelihood).sum() - before / before.sum()
        x = np.column_stack([np.ones(len(x)), x])
        total += np.einsum("kg,ga,gb->kab", change, x, x)
    return total


# For classes, the likelihood that the tilt is the gradient of is MacKay's approximation.
@pytest.mark.parametrize(("outcome", "exactness"), [("continuous", 1e-3), ("classes", 0.1)])
@pytest.mark.parametrize("largest_weight", [0.5, 1.5, 3.2])
def test_the_tilt_is_the_change_that_labels_make_to_their_gaps_moments(
    outcome, exactness, largest_weight
):
    fit = study_of(case_control(cohort(outcome=outcome, rows=120)), outcome=outcome).fit
    rows = fit.rows.under(fit.mixture.at(TWO_BUMPS))
    draw = {name: draws.mean(0, keepdims=True) for name, draws in fit.posterior.draws.items()}
    draw["weights"] *= largest_weight / np.abs(draw["weights"]).max()
    fit = Fit(fit.table, rows, Posterior(draw), fit.fitter)
    expected, model = tilt_on_a_grid(fit), fit.fitter.classifier
    largest = np.abs(expected).max()
    np.testing.assert_allclose(model.tilt(fit)[0], expected, atol=exactness * largest)
    np.testing.assert_allclose(DeclaredModel.tilt(model, fit)[0], expected, atol=0.01 * largest)


@pytest.mark.parametrize("other", ["normal", "flag"])
def test_summed_chances_are_those_of_a_logistic_regression(other):
    rng = np.random.default_rng(0)
    cause = rng.normal(size=2000) if other == "normal" else 1.0 * (rng.random(2000) < 0.2)
    flag = 1.0 * (rng.random(2000) < expit(2 * cause - 3))
    x = np.column_stack([cause, flag])
    moments = Components(np.ones(1), x.mean(0)[None], np.cov(x.T, ddof=0)[None])
    levels = Levels(np.array([1]), np.array([[0.0], [1.0]]), np.array([0.5, 0.5]))
    summed = SummedColumns.of(moments, [levels], x)
    hidden = np.where([False, True], np.nan, x)
    chances = summed.split(moments.condition(hidden), hidden).responsibilities
    sign = 1 - 2 * flag
    a, b = minimize(lambda w: np.logaddexp(0, sign * (w[0] + w[1] * cause)).sum(), [0, 0]).x
    np.testing.assert_allclose(chances[:, 1], expit(a + b * cause), atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("column", ["smooth", "flag", "category"])
@pytest.mark.parametrize(
    "model",
    [ba.MarginalLogistic(), ba.GaussianProcess(), ba.CoTraining(), own_logistic],
    ids=["linear", "process", "co-training", "own"],
)
def test_the_joint_model_ties_the_labels_to_the_mixture(model, column, interpreted):
    fit = study_of(case_control(cohort(column, rows=150)), model).fit
    joint = fit.joint_model
    own = {rv.name for rv in joint.free_RVs if not rv.name.startswith("mixture::")}
    assert own == {rv.name for rv in fit.model.free_RVs}
    rng, start = np.random.default_rng(0), joint.initial_point()
    point = {name: value + rng.normal(0, 0.3, value.shape) for name, value in start.items()}
    moved = point | {name: value for name, value in start.items() if name.startswith("mixture::")}
    labels = joint.compile_logp(joint.observed_RVs)
    assert np.isfinite(joint.compile_logp()(point))
    assert abs(labels(point) - labels(moved)) > 1e-4


@pytest.mark.slow
@pytest.mark.parametrize("outcome", ["classes", "continuous", "positive", "count", "ordinal"])
def test_a_level_that_a_measurement_rules_out_leaves_the_gradient_finite(outcome, interpreted):
    joint = study_of(case_control(cohort("flag", outcome, 120)), outcome=outcome).fit.joint_model
    assert np.isfinite(joint.compile_dlogp()(joint.initial_point())).all()


def test_without_gaps_or_in_two_steps_the_joint_model_is_the_labels():
    truth = cohort(rows=100)
    apart = study_of(case_control(truth), parts={"mixture": ba.Mixture(joint=False)})
    for fit in (study_of(truth).fit, apart.fit):
        assert fit.joint_model is fit.model


@pytest.mark.slow
def test_the_fast_path_agrees_with_nuts_on_the_joint_model():
    df = case_control(cohort("flag", rows=400))
    fit = study_of(df, parts={"inference": ba.Laplace(2048)}).fit
    sampled = pm.sample(
        4000, tune=400, chains=1, model=fit.joint_model, var_names=["weights", "intercept"],
        random_seed=0, quiet=True, compute_convergence_checks=False,
    ).posterior  # fmt: skip
    for name in ("weights", "intercept"):
        exact, fast = sampled[name].values[0], fit.posterior.draws[name]
        assert (np.abs(fast.mean(0) - exact.mean(0)) < 0.25 * exact.std(0)).all()
        np.testing.assert_allclose(fast.std(0), exact.std(0), rtol=0.2)
