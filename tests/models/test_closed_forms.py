"""The NumPy densities against the PyMC models that they stand in for."""

from dataclasses import replace
from functools import partial

import numpy as np
import preliz as pz
import pymc as pm
import pytensor
import pytest

import bayesacq as ba
from bayesacq.inference import compilation
from bayesacq.inference.density import Density
from bayesacq.inference.mode import find_gaussian
from tests.cohorts import survival_table
from tests.tables import hide, known, measured, numeric_table, study, table


def annotated(classes=2):
    truth = known(classes=classes)
    run = study(table(hide(truth), annotators={"nurse": ba.Annotator(0.1, 0.2)}))
    for row, label in truth["y"][10:30].items():
        run.record(row, {"nurse": label})
    return run.table


def none_or_many():
    df = numeric_table("count").frame
    return table(df.assign(y=(df["y"] > 2) * (df["y"] + 20)), outcome="count")


CASES = {
    "gaps": (table, {}),
    "three classes": (lambda: table(hide(known(classes=3))), {}),
    "complete": (lambda: table(hide(known(classes=3), hidden=0)), {"alignment": None}),
    "no labels": (lambda: table(hide(known(), labelled=0), classes=["no", "yes", "?"]), {}),
    "annotator": (annotated, {"link": "probit", "ridge": None}),
    **{
        name: (partial(numeric_table, name), {})
        for name in ("ordinal", "continuous", "positive", "count")
    },
    "counts that are none or many": (none_or_many, {}),
    "a heavy tail": (table, {"ridge": partial(pm.InverseGamma, alpha=0.3, beta=0.01)}),
    "a light tail": (table, {"ridge": partial(pm.InverseGamma, alpha=3, beta=2)}),
    **{
        name: (table, {"ridge": partial(getattr(pm, name), **parameters)})
        for name, parameters in {
            "HalfNormal": {"sigma": 2},
            "HalfCauchy": {"beta": 2},
            "HalfStudentT": {"nu": 4, "sigma": 2},
            "Exponential": {"lam": 3},
        }.items()
    },
    "other priors": (
        table,
        {
            "ridge": partial(pm.LogNormal, mu=0.3, sigma=0.7),
            "alignment": partial(pm.StudentT, nu=4, mu=0.5, sigma=0.3),
            "intercept": pz.Normal(-1, 2).to_pymc,
        },
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_the_closed_form_equals_the_declared_model(case):
    make_table, settings = CASES[case]
    assert_closed_form_equals_graph(ba.MarginalLogistic(**settings), make_table)


WITHOUT_SIGNAL = {
    **{name: make_table for name, (make_table, settings) in CASES.items() if not settings},
    "annotator": annotated,
    "annotator, three classes": partial(annotated, classes=3),
    "two classes, no labels": lambda: table(hide(known(), labelled=0), classes=["no", "yes"]),
    "two grades": partial(table, classes=["no", "yes"], outcome="ordinal"),
    "a known noise": lambda: table(hide(measured()), outcome=ba.Continuous(2.0, tails=None)),
    "a number, no labels": lambda: table(
        hide(measured(), labelled=0), outcome=ba.Continuous(centre=50, scale=10)
    ),
    "a number's annotator": lambda: table(
        hide(measured()).assign(strip=measured()["y"][10:30]),
        outcome="continuous",
        annotators={"strip": ba.Annotator(0.1, 3)},
    ),
    "censored": partial(survival_table, power=0),
}


@pytest.mark.parametrize("case", WITHOUT_SIGNAL)
def test_the_closed_form_without_signal_equals_the_declared_model(case):
    assert_closed_form_equals_graph(ba.NoSignal(), WITHOUT_SIGNAL[case])


@pytensor.config.change_flags(mode=compilation.INTERPRETED)
def assert_closed_form_equals_graph(classifier, make_table):
    rows = study(make_table(), classifier=classifier, mixture=ba.Mixture(2)).fit.rows
    ours, truth = classifier.closed_form(rows)(rows), Density(classifier.declare(rows))
    assert (ours.hyper_count, ours.held) == (truth.hyper_count, truth.held)
    np.testing.assert_allclose(ours.start, truth.start, atol=1e-6)

    rng = np.random.default_rng(0)
    points = ours.start + rng.normal(size=(5, len(ours.start)))
    root = rng.normal(size=[len(ours.start) - ours.hyper_count] * 2)
    close = partial(np.testing.assert_allclose, rtol=1e-5, atol=1e-5)
    for found, expected in zip(
        (*ours(points), *ours.curvature(points[0])), (*truth(points), *truth.curvature(points[0]))
    ):
        close(found, expected)
    close(ours.evidence_gradient(points[0], root), truth.evidence_gradient(points[0], root))
    for single, double in zip(ours(points.astype("f4")), ours(points)):
        close(single, double, rtol=1e-3, atol=1e-3)
    draws, expected = ours.constrain(points), truth.constrain(points)
    assert draws.keys() == expected.keys()
    for name in draws:
        close(draws[name], expected[name])
    close(ours.points_of(draws), points)


def hierarchical(name, **kwargs):
    return pm.Normal(name, 0, pm.HalfNormal("scale"), **kwargs)


def penalised(base):
    class Penalised(base):
        def declare(self, rows):
            with super().declare(rows) as model:
                pm.Potential("penalty", -(model["intercept"] ** 2))
            return model

    return Penalised()


@pytest.mark.parametrize(
    "classifier",
    [
        ba.MarginalLogistic(ridge=partial(pm.Weibull, alpha=1, beta=1)),
        ba.MarginalLogistic(alignment=partial(pm.Gamma, alpha=2, beta=2)),
        ba.MarginalLogistic(intercept=hierarchical),
        ba.MarginalLogistic(intercept=lambda name, **k: 2 * pm.Normal(name, **k)),
        ba.MarginalLogistic(weights=pm.Normal),
        ba.NoSignal(intercept=hierarchical),
        penalised(ba.MarginalLogistic),
        penalised(ba.NoSignal),
    ],
)
def test_anything_else_keeps_pymcs_own_density(classifier):
    assert classifier.closed_form(study().fit.rows) is None


def test_the_defaults_compile_nothing(monkeypatch):
    modes, compile_graph = set(), pm.compile
    compilation._compile.cache_clear()
    monkeypatch.setattr(
        pm, "compile", lambda *a, mode, **k: modes.add(mode) or compile_graph(*a, mode=mode, **k)
    )
    ba.Study(table()).rank()
    assert modes == {compilation.INTERPRETED}


HELD = {
    "process": (table, ba.GaussianProcess(inducing=6)),
    "process, three classes": (
        CASES["three classes"][0],
        ba.GaussianProcess(relevance=None, inducing=6),
    ),
    "process, a number": (numeric_table, ba.GaussianProcess(inducing=6)),
    "co-training": (annotated, ba.CoTraining(ridge_per="weight")),
    "co-training, pooled": (CASES["three classes"][0], ba.CoTraining()),
    "co-training, graph": (table, ba.CoTraining(basis="graph", ridge_per="shared")),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", HELD)
@pytensor.config.change_flags(mode=compilation.INTERPRETED)
def test_a_closed_form_with_held_hyperparameters_equals_the_declared_model(case):
    make_table, model = HELD[case]
    rows = study(make_table(), classifier=model).fit.rows
    ours, truth = model.closed_form(rows)(rows), Density(model.declare(rows))
    assert (ours.hyper_count, ours.held) == (truth.hyper_count, truth.held)
    points = ours.start + 0.3 * np.random.default_rng(0).normal(size=(3, len(ours.start)))
    first, sampled = ours.hyper_count, ours.sampled_count
    points[:, sampled:first] = points[0, sampled:first]
    close = partial(np.testing.assert_allclose, rtol=1e-4, atol=1e-4)
    for point, logp, gradient in zip(points, *ours(points)):
        [expected], [in_weights] = truth(point[None])
        close(logp, expected)
        close(gradient[first:], in_weights[first:])
        close(gradient[:sampled], truth.hyper_gradient(point[None])[:sampled])
    points[:, :first] = points[0, :first]
    for found, expected in zip(
        (*ours.curvature(points[0]), ours.hyper_gradient(points)),
        (*truth.curvature(points[0]), truth.hyper_gradient(points)),
    ):
        close(found, expected)


@pytest.mark.parametrize("case", HELD)
def test_held_hyperparameters_maximise_the_laplace_evidence(case):
    make_table, model = HELD[case]
    rows = study(make_table(), classifier=model).fit.rows
    density = model.closed_form(rows)(rows)
    best = find_gaussian(density)

    def at(shift):
        point = best.point + np.pad(shift, (0, len(best.root)))
        return find_gaussian(density, replace(best, point=point), relearn=False)

    def evidence(shift):
        gaussian = at(shift)
        return density(gaussian.point[None])[0][0] - np.linalg.slogdet(gaussian.precision)[1] / 2

    steps = 0.05 * np.eye(density.hyper_count)
    assert evidence(0 * steps[0]) > max(map(evidence, [*steps, *-steps]))
    away = at(shift := np.full(density.hyper_count, 0.4))
    found = density.evidence_gradient(away.point, away.root)
    slopes = [(evidence(shift + step) - evidence(shift - step)) / 0.1 for step in steps]
    np.testing.assert_allclose(found, slopes, rtol=0.02, atol=0.02)
    np.testing.assert_allclose(Density.evidence_gradient(density, away.point, away.root), found)
