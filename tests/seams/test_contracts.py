"""What every implementation of each seam must satisfy. Add a new one to its list."""

import pickle
from functools import cache
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pymc as pm
import pytest

import bayesacq as ba
from bayesacq.beliefs.belief import Cases
from bayesacq.beliefs.encoded_table import EncodedTable
from bayesacq.beliefs.fantasy import Fantasy
from bayesacq.data.candidates import Candidates, Offer, as_candidates
from bayesacq.estimation.equation import Records
from bayesacq.features.bases.graph import GraphBasis
from bayesacq.features.bases.kernel import KernelBasis, inducing_points
from bayesacq.features.bases.linear import AlignedBasis, LinearBasis
from bayesacq.features.feature_model import Points
from bayesacq.features.gaussian_mixture.factor_normal import FactorNormal
from bayesacq.features.gaussian_mixture.sampling import sample_gaps
from bayesacq.inference.compilation import INTERPRETED
from bayesacq.losses.entropy import Entropy
from bayesacq.losses.reading import read_loss
from bayesacq.outcomes.outcome import LinearOutput
from tests.surveys import for_sale
from tests.tables import hide, known, numeric_table, study, table

NURSE = {"nurse": ba.Annotator(0.1, 0.2)}


def own_model(inputs):
    with pm.Model(coords=inputs.coords) as model:
        weights = pm.Normal("w", dims="feature")
        pm.Deterministic("p", pm.math.sigmoid(pm.Data("x", inputs.x) @ weights))
    return model


def own_regression(inputs):
    with pm.Model(coords=inputs.coords) as model:
        weights = pm.Normal("w", 0, inputs.label_scale / 2, dims="feature")
        pm.Deterministic("mu", inputs.label_centre + pm.Data("x", inputs.x) @ weights)
    return model


def factor_normal(mixture):
    components = FactorNormal.fitted(mixture.x[~np.isnan(mixture.x).any(1)][:23], np.ones(4))
    return SimpleNamespace(
        complete=lambda x, wanted, sizes, _, rng: Points(
            sample_gaps(components, x, wanted, sizes, rng)
        )
    )


def latent_classes(fit):
    return SimpleNamespace(complete=lambda x, *rest: fit.complete(Cases(x, None, None), *rest))


def censored(kind, side, share):
    """That share of the labels is only known to lie beyond one limit."""
    df = numeric_table(kind).frame
    limit = df["y"].quantile(share if side == "left" else 1 - share)
    is_cut = df["y"] < limit if side == "left" else df["y"] > limit
    return df.assign(y=df["y"].mask(is_cut, limit), cut=np.where(is_cut, side, "none"))


def followed():
    df = censored("positive", "right", 0.3)
    df = df.assign(cut=1 * (df["cut"] == "none"))
    return table(df, outcome=ba.Survival(event="cut", power=0.3))


# By outcome, a table of that outcome.
TABLES = {
    "two classes": lambda: table(annotators=NURSE),
    "three classes": lambda: table(hide(known(classes=3)), annotators=NURSE),
    "ordinal": lambda: numeric_table("ordinal", annotators=NURSE),
    "continuous": lambda: numeric_table(annotators={"nurse": ba.Annotator(0.1, 4)}),
    "positive": lambda: numeric_table("positive", annotators=NURSE),
    "count": lambda: numeric_table("count", annotators=NURSE),
    "below a limit": lambda: table(
        censored("continuous", "left", 0.3), outcome="continuous", censored="cut"
    ),
    "survival": followed,
}
# By name: the outcome, and what a user passes as the loss.
LOSSES = {
    "mistakes": ("two classes", 10),
    "lopsided": ("three classes", [[0, 30, 8], [10, 0, 12], [5, 20, 0]]),
    "actions": ("two classes", pd.DataFrame({"no": [8, 3, -1], "yes": [0, 3, 12]}, list("abc"))),
    "entropy": ("three classes", Entropy()),
    "squared": ("continuous", 3),
    "squared, of counts": ("count", 3),
    "absolute": ("positive", ba.AbsoluteError(2)),
    "absolute, of counts": ("count", ba.AbsoluteError(2)),
    "absolute, of grades": ("ordinal", ba.AbsoluteError(2)),
    "threshold": ("count", ba.Threshold(3, miss=5, false_alarm=3)),
    "threshold, of survival": ("survival", ba.Threshold(0.9, miss=5, false_alarm=3)),
    "absolute, below a limit": ("below a limit", ba.AbsoluteError(2)),
    "actions on a number": ("continuous", ba.Actions({"a": 50, "b": lambda y: max(y, 30)})),
}
# By name: the outcome, and the model.
MODELS = {
    "linear": ("two classes", ba.MarginalLogistic()),
    "linear, three classes": ("three classes", ba.MarginalLogistic()),
    "co-training": ("two classes", ba.CoTraining()),
    "own": ("two classes", own_model),
    "own, of a number": ("continuous", own_regression),
    "co-training on graphs": ("three classes", ba.CoTraining(basis="graph")),
    "co-training on features": ("two classes", ba.CoTraining(basis="linear")),
    "joint mixture": ("three classes", ba.JointMixture()),
    "Gaussian process": ("three classes", ba.GaussianProcess()),
    "Gaussian process, of counts": ("count", ba.GaussianProcess()),
    "formula": ("three classes", ba.Formula("y ~ a1 * b1 + a2 + b2")),
    "formula, of a number": ("continuous", ba.Formula("y ~ bs(a1, df=3) + b1 + matern(a2, b2)")),
    "average": (
        "two classes",
        ba.Average(ba.GaussianProcess(), ba.JointMixture(), own_model, trust=0),
    ),
    "average, of grades": ("ordinal", ba.Average(ba.MarginalLogistic(), ba.GaussianProcess())),
}
# By name, from the features' mixture.
BASES = {
    "linear": lambda features: LinearBasis(features, tuple("wxyz")),
    "aligned": lambda features: AlignedBasis(features, tuple("wxyz")),
    "graph": lambda features: GraphBasis(features, ("a", "b")),
    "kernel": lambda features: KernelBasis(features, inducing_points(features, 9), np.ones(4)),
}
# By name, from encoded rows.
FEATURE_MODELS = {
    "Gaussian mixture": lambda: EncodedTable.of(table(), ba.Mixture(components=2)).mixture,
    "factors": lambda: factor_normal(EncodedTable.of(table(), ba.Mixture()).mixture),
    "latent classes": lambda: latent_classes(
        study(table(known(400)), classifier=ba.JointMixture()).fit
    ),
}


@cache
def fitted(outcome, model=None):
    model = ba.MarginalLogistic() if model is None else MODELS[model][1]
    return study(TABLES[outcome](), classifier=model, inference=ba.Laplace(256))


@cache
def learning(name):
    """The model's study, whose nurse is learned and has answered about every other row."""
    run = fitted(MODELS[name][0], name).variant(priors={"nurse": None})
    labels = run.table.frame["y"].dropna().to_numpy()
    run.enter({(row, "nurse"): labels[at % 7] for at, row in enumerate(run.table.ids[::2])})
    return run


def fantasy(run):
    [purchase] = run.rank().query("item == 'nurse'")["purchase"].head(1)
    answered = Fantasy.of(run.fit).after(
        as_candidates(run.table, [purchase]), 0, 0.3, np.random.default_rng(0)
    )
    return answered.belief


BELIEFS = {name: lambda name=name: fitted(MODELS[name][0], name).fit for name in MODELS}
BELIEFS["after an imagined answer"] = lambda: fantasy(fitted("two classes"))
BELIEFS["with a learned annotator"] = lambda: learning("linear").fit


@pytest.mark.parametrize("name", TABLES)
def test_outcome(name):
    fit = fitted(name).fit
    outcome, rows, rng = fit.rows.outcome, fit.rows.training, np.random.default_rng(0)
    evidence = fit.rows.label_likelihood[rows]
    assert outcome.labelled(evidence).all()
    is_exact = ~np.isnan(labels := outcome.labels(evidence))
    assert outcome.describe(labels[is_exact]) == fit.table.frame["y"].iloc[rows[is_exact]].tolist()
    jacobian = 0
    if outcome.is_censored:  # the graph takes the exact labels first, perhaps after a power
        evidence = evidence[np.argsort(~is_exact, kind="stable")]
        low, high = (
            outcome.label_data(evidence + np.array([at, 0, 0]))["measured"] for at in (0, 1e-6)
        )
        jacobian = np.log((high - low) / 1e-6).sum()

    # The graph's likelihood is the mixture of each component's predictive.
    many = outcome.n_outputs > 1
    mean = rng.normal(size=(len(rows), 2, outcome.n_outputs))
    variance, weights = rng.random(mean.shape), rng.dirichlet([1, 1], len(rows))
    with pm.Model(coords=fit.rows.coords) as model:
        moments = (pm.math.constant((m if many else m[..., 0]).copy()) for m in (mean, variance))
        output = LinearOutput(*moments, pm.math.constant(weights))
        outcome.observe(output, outcome.label_data(evidence))
    own = {name: fit.posterior.draws[name][:1] for name in outcome.own_parameters}
    fixed = pm.do(model, {name: values[0] for name, values in own.items()}) if own else model

    def predictive_under(shares):
        moments = mean[..., None].copy(), variance.sum(-1)[..., None]
        eta = LinearOutput(*moments, shares, pattern=np.arange(len(rows)))
        return outcome.predictive(outcome.parameters(eta, own))

    alone = [predictive_under(0 * weights + one).likelihood(evidence) for one in np.eye(2)]
    logp = fixed.logp([fixed["label"], *fixed.potentials]).eval(mode=INTERPRETED) + jacobian
    assert logp == pytest.approx(np.log((weights * np.hstack(alone)).sum(1)).sum(), rel=1e-4)
    predictive = predictive_under(weights)

    # Nodes are a distribution, and the mean over a source's answers of the posterior is the prior.
    values, chances = predictive.nodes()
    np.testing.assert_allclose(chances.sum(1), 1, atol=1e-4)
    source = "nurse" if fit.table.annotators else "y"
    error, nothing = fit.table.confusion(source), fit.rows.label_likelihood[fit.targets[:1]]
    first = predictive[:1]
    answers = first.answers(error)
    chance = (answers.confusion.mT @ chances[:1])[0, :, 0]
    after = [
        first.given(outcome.with_answers(nothing, answer[None], error)).nodes()
        for answer in answers.values[0]
    ]
    means = [nodes.values[0] @ nodes.chances[0, :, 0] for nodes in after]
    assert chance @ means == pytest.approx(values[0] @ chances[0, :, 0], rel=0.02, abs=0.01)
    assert np.ptp(means) > 0


@pytest.mark.parametrize("name", LOSSES)
def test_loss(name):
    outcome, given = LOSSES[name]
    fit, rng = fitted(outcome).fit, np.random.default_rng(0)
    loss = read_loss(given, fit.table)
    predictive = fit.predictive(fit.targets[:20])
    statistics = loss.statistics(predictive).astype(float)
    now = statistics.mean(-1)

    # The risk is what the decisions lose on average, and no other decision loses less.
    _, _, values, chances = predictive.split_at(loss.breaks).histogram()
    incurred = np.column_stack([loss.incurred(now, labels, fit.table) for labels in values.T])
    scale = np.abs(loss.risk(now)).mean()
    close = {"rtol": 0.02, "atol": 0.02 * scale}
    np.testing.assert_allclose((incurred * chances.mean(-1)).sum(1), loss.risk(now), **close)
    others = np.column_stack([loss.incurred(now[::-1], labels, fit.table) for labels in values.T])
    excess = loss.excess(now, slice(None, None, -1), now, slice(None))
    np.testing.assert_allclose(((others - incurred) * chances.mean(-1)).sum(1), excess, **close)
    assert (excess >= -1e-6 * scale).all()
    assert len(loss.describe(loss.decide(now), fit.table)) == len(now)

    # Regret, summed over the outcomes of any experiment, is the fall in risk.
    ranks = statistics[np.unravel_index(statistics.std(-1).argmax(), now.shape)].argsort().argsort()
    likelihood = 0.9 * (ranks * 3 // fit.n_draws == np.arange(3)[:, None]) + 0.1 / 3
    joint = np.einsum("os,nks->nok", likelihood, statistics) / fit.n_draws
    chance = likelihood.mean(1)
    fall = loss.risk(now) - sum(p * loss.risk(j / p) for p, j in zip(chance, joint.swapaxes(0, 1)))
    regret = loss.regret(now, joint[..., None]).sum((1, 2))
    np.testing.assert_allclose(regret, fall, atol=1e-4 * scale)
    assert fall.sum() > 0
    assert (regret <= loss.avoidable_risk(now) + 1e-4 * scale).all()

    # The fast sum over targets is the same.
    differences = loss.loss_differences(statistics.astype("f4"))
    assert not regret[~loss.can_change_decision(differences)].any()
    factors = loss.factors(likelihood[None], None)[0] / fit.n_draws
    # Two copies of the draws stand for independent groups.
    product = np.einsum("os,tks->okt", factors, differences)[None].repeat(2, 0) / 2
    weights = rng.random((1, len(now))).astype("f4")
    skip = np.full(3, -1, "i4"), np.arange(len(now), dtype="i4")
    tolerance = 0.05 if isinstance(given, ba.AbsoluteError) else 0.01  # it is to second order
    by_group, by_set = loss.total_regret(np.ascontiguousarray(product, "f4"), now, weights, skip)
    np.testing.assert_allclose([by_group.sum(), by_set.sum()], weights[0] @ regret, rtol=tolerance)
    assert (loss.regret_by_draw(differences).mean(-1) >= regret - 1e-3 * scale).all()


@pytest.mark.parametrize("name", FEATURE_MODELS)
def test_feature_model(name):
    features, x = FEATURE_MODELS[name](), np.full((2, 4), np.nan)
    x[:, 0] = -1.5, 1.5
    wanted = np.tile([False, True, True, False], (2, 1))
    points = features.complete(x, wanted, (8, 32), slice(8), np.random.default_rng(0))
    assert not np.isnan(points.x[..., 1:3]).any()
    np.testing.assert_array_equal(points.x[:, 0, [0, 3]], x[:, [0, 3]])

    def mean(points):
        weights = np.ones((*points.x.shape[:2], 1)) if points.weights is None else points.weights
        weights = (weights / weights.sum(1, keepdims=True)).mean(-1)
        return np.einsum("nv,nvf->nf", weights, points.x[..., 1:3])

    assert mean(points)[1].sum() > mean(points)[0].sum() + 0.3  # the features are correlated
    fixed = features.complete(x, wanted, (1, 64), slice(8), None)
    np.testing.assert_allclose(mean(fixed), mean(points), atol=0.15)
    alone = features.complete(x[1:], wanted[1:], (1, 64), slice(8), None)
    np.testing.assert_allclose(mean(alone), mean(fixed)[1:], atol=1e-5)


@pytest.mark.parametrize("name", BASES)
def test_basis(name):
    features = EncodedTable.of(table(), ba.Mixture()).mixture
    basis, x = BASES[name](features), features.x
    terms, unexplained = basis.expand(x)
    assert terms.shape == (len(x), len(basis.names))
    assert not np.isnan(terms[~np.isnan(x).any(1)]).any()
    assert (unexplained >= 0).all()
    np.testing.assert_allclose(basis.expand(x[7:2:-1]).values, terms[7:2:-1], atol=1e-9)


@pytest.mark.parametrize("name", MODELS)
def test_model(name):
    run = fitted(MODELS[name][0], name)
    assert run.fit.model_weights.sum() == pytest.approx(1)
    assert list(run.fit.model_weights.index) == list(run.fit.members)
    assert {"posterior", "log_likelihood"} <= set(run.fit.idata.children)
    assert run.rank().groupby("item")["gain"].max().gt(0).all()

    # A fit depends on the table and the seed, and not on which fits came before it.
    [label] = run.rank().query("item == 'y'")["purchase"].head(1)
    fitted_first, told_first = run.variant(), run.variant()
    _ = fitted_first.fit
    for each in (fitted_first, told_first):
        each.tell(label, run.table.frame["y"].iloc[0])
    pd.testing.assert_frame_equal(fitted_first.predict(), told_first.predict())
    assert not told_first.predict().equals(run.predict())
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(run)).predict(), run.predict())


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_model_with_a_learned_annotator(name):
    run = learning(name)
    assert run.rank().groupby("item")["gain"].max().gt(0).all()
    assert run.fit.model["annotators::error"] in run.fit.model.free_RVs
    assert {rv.name for rv in run.fit.model.free_RVs if "annotators::" in rv.name} <= set(
        run.fit.idata["posterior"]
    )
    assert (np.diff(ba.annotator_accuracy(run)[["low", "accuracy", "high"]]) > 0).all()
    pd.testing.assert_frame_equal(run.variant().decide(), run.decide())


QUANTITIES = {
    "share": ba.Mean("y"),
    "shares of classes": ba.Mean("site", by="y"),
    "means": ba.Mean("dose", by="flag"),
    "linear": ba.Coefficient("dose ~ age + site", "site"),
    "logistic": ba.Coefficient("y ~ dose + age", "dose"),
    "poisson": ba.Coefficient("visits ~ dose", "dose", "poisson"),
}


@pytest.mark.parametrize("name", QUANTITIES)
def test_quantity(name):
    quantity, rng = QUANTITIES[name], np.random.default_rng(0)
    equation, rows = quantity.equation(for_sale(known=400)), np.arange(400)
    terms, weights = equation.terms(Records(rows, {})), rng.uniform(-0.2, 2, 400)
    value = equation.solve(terms, weights)
    assert (
        value.shape == (len(equation.parts),) and pickle.loads(pickle.dumps(quantity)) == quantity
    )

    # A weight counts as copies of a record do, and influence is the slope in it.
    twice = equation.terms(Records(np.tile(rows, 2), {}))
    np.testing.assert_allclose(equation.solve(twice, np.tile(weights, 2)), value, atol=1e-7)
    step = 1e-3 * rng.normal(size=400)
    moved = equation.solve(terms, weights + step) - equation.solve(terms, weights - step)
    np.testing.assert_allclose(moved / 2, step @ equation.influence(terms, weights), rtol=1e-3)


@pytest.mark.parametrize("name", BELIEFS)
def test_belief(name):
    belief, rng = BELIEFS[name](), np.random.default_rng(0)
    table, every = belief.table, np.arange(len(belief.table.ids))

    # Cases need no table, and a case's prediction does not depend on its company.
    summary = belief.summary(belief.cases(every))
    some = belief.summary(belief.read(table.frame.iloc[20:26]))
    np.testing.assert_allclose(some, summary[20:26], rtol=1e-4, atol=1e-5)

    loss = read_loss(1, table)
    index, cases = np.arange(belief.n_draws)[::-2], belief.cases(every[:9])
    np.testing.assert_allclose(
        belief.resampled(index).mean_statistics(loss, cases),
        belief.mean_statistics(loss, cases, draws=index),
        rtol=1e-4,
        atol=1e-5,
    )

    # Over a purchase's outcomes, what will be believed averages to what is believed now.
    rows = belief.targets[np.isnan(belief.rows.x[belief.targets]).any(1)][:8]
    gaps, draws = table.gaps(table.features)[rows], slice(None, None, 4)
    now = belief.mean_statistics(loss, belief.cases(rows), belief.evidence(rows, draws), draws)
    for bought, offer in ((gaps, Offer("row", "")), (gaps & False, Offer.of_label(table, "nurse"))):
        candidates = Candidates((offer,), 0 * rows, rows, bought)
        experiment = belief.trial(candidates, draws, (4, 128), rng)
        likelihood = experiment.likelihood
        np.testing.assert_allclose(likelihood.sum(1), 1, atol=1e-3)
        mean = np.full((likelihood.shape[-1], 1), 1 / likelihood.shape[-1], "f4")
        joint = experiment.statistics(loss, mean)
        rough = 0.02 * belief.rows.per_class  # one variance tempers a softmax
        if offer.kind == "row" and name == "co-training on graphs":
            rough = 0.15  # it integrates a view out over its terms, but imagines its features
        # A process takes what its gaps add for a normal, whose tail a count's square feels.
        share = [0.05, 0.05, 0.15] if name == "Gaussian process, of counts" else 0.05
        assert np.all(np.abs(joint.sum((1, 3)) - now) <= 0.05 + rough + share * np.abs(now))

    after = experiment.apply(belief.rows, experiment.sample(0, rng))
    assert after.labelled[rows].all()
    assert belief.with_rows(after).informs_weights(rows).all()
    assert belief.refitted(after, rng).n_draws == belief.n_draws
