from functools import partial

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy.optimize import minimize
from scipy.special import expit

import bayesacq as ba
from bayesacq.criteria import paper_updates
from bayesacq.criteria.view_moments import bell_moments, expected_roughness
from bayesacq.features.bases.choice import prefers_graphs
from bayesacq.features.bases.linear import VIEW_INTERCEPT_SCALE, DenseGraph, view_variances
from bayesacq.features.bases.neighbours import NeighbourGraph, neighbour_weights
from bayesacq.inference.compilation import INTERPRETED
from bayesacq.models.cotraining.calibration import left_out_logits
from tests.tables import gains, hide, known, study, table

IN_VIEW = np.array([[1, 1, 0, 0, 1, 0], [0, 0, 1, 1, 0, 1]])  # four features, two intercepts
INDEPENDENT = ba.Mixture(2, "views")


def co_study(**settings):
    return study(
        **{"classifier": ba.CoTraining(basis="linear"), "mixture": INDEPENDENT, **settings}
    )


class Paper:
    """The model written out term by term, with loops."""

    def __init__(self, fit):
        self.fit, self.views = fit, fit.fitter.classifier.view_terms(fit.rows)
        self.graphs = self.views.basis.graphs_of(fit.rows.x)
        self.variances = view_variances(fit.rows.x, fit.rows.view_of)
        self.w = fit.gaussian.point[-6:]
        self.learned = {name: values[0] for name, values in fit.posterior.draws.items()}

    def terms(self, x):
        return {
            v: np.append(np.nan_to_num(x), [1, 1]) * IN_VIEW[v]
            for v in (0, 1)
            if not np.isnan(x[2 * v])
        }

    def label(self, z):
        return expit(z @ self.w) * expit(-z @ self.w) * np.outer(z, z)

    def agreement(self, x):
        terms = self.terms(x)
        c = terms[0] - terms[1] if len(terms) == 2 else np.zeros(6)
        return self.learned["agreement"] * self.views.pair_weight * np.outer(c, c)

    def graph(self, x, v):
        graph, matrix = self.graphs[v], np.zeros((6, 6))
        offsets = x[2 * v : 2 * v + 2] - graph.points
        kernel = np.exp(-(offsets**2).sum(1) / (2 * graph.width**2))
        matrix[2 * v : 2 * v + 2, 2 * v : 2 * v + 2] = offsets.T * kernel @ offsets
        return self.learned["graph"] * self.variances[v] * matrix / graph.total

    def precision(self):
        ridge = (self.learned["ridge"] * self.variances).repeat(2)
        total = np.diag([*ridge, *[VIEW_INTERCEPT_SCALE**-2] * 2])
        for x, labelled in zip(self.fit.rows.x, self.fit.rows.known):
            total += self.agreement(x)
            for v, z in self.terms(x).items():
                total += self.graph(x, v) / 2 + labelled * self.label(z)
        return total

    def gain(self, purchase, plug_in, samples=4000):
        [row] = self.fit.table.locate(purchase.rows)
        x = self.fit.rows.x[row]
        if purchase.kind == "label":
            added = sum((self.label(z) for z in self.terms(x).values()), np.zeros((6, 6)))
        else:
            rng, v = np.random.default_rng(0), "ab".index(purchase.item)
            gaps = self.fit.mixture.components.condition(x[None])
            values = (
                gaps.mean
                if plug_in
                else gaps.sample(rng.random((1, samples)), rng.normal(size=(1, samples, 4)))[0]
            )
            values = np.where(IN_VIEW[v, :4], values, x)
            labelled = self.fit.rows.known[row]
            added = np.mean(
                [
                    self.agreement(x) + self.graph(x, v) + labelled * self.label(self.terms(x)[v])
                    for x in values
                ],
                0,
            )
        before = self.fit.gaussian.precision
        return 0.5 * (np.linalg.slogdet(before + added)[1] - np.linalg.slogdet(before)[1])


def test_precision_equals_the_papers_formula():
    fit = co_study().fit
    np.testing.assert_allclose(fit.precision, Paper(fit).precision(), atol=1e-5)


@pytest.mark.usefixtures("interpreted")
def test_without_agreement_the_classifiers_are_separate():
    fit = co_study(classifier=ba.CoTraining(agreement=None, graph=None, basis="linear")).fit
    paper, rows = Paper(fit), fit.rows.training
    for v in (0, 1):
        has = rows[~np.isnan(fit.rows.x[rows, 2 * v])]
        x = np.column_stack([fit.rows.x[has, 2 * v : 2 * v + 2], np.ones(len(has))])
        ridge = [
            *[paper.learned["ridge"][v] * paper.variances[v]] * 2,
            VIEW_INTERCEPT_SCALE**-2,
        ]
        signed = x * (2 * fit.rows.label_likelihood[has, 1:] - 1)
        alone = minimize(
            lambda w, s=signed, r=ridge: np.logaddexp(0, -s @ w).sum() + r @ w**2 / 2, np.zeros(3)
        )
        np.testing.assert_allclose(paper.w[IN_VIEW[v] == 1], alone.x, atol=2e-3)


def test_moments_against_monte_carlo():
    rng = np.random.default_rng(0)
    mean, w, factor = rng.normal(size=3), rng.normal(size=3), rng.normal(0, 0.5, (3, 3))
    covariance = factor @ factor.T + 0.2 * np.eye(3)
    x = rng.multivariate_normal(mean, covariance, 400_000)

    graph = DenseGraph.of(rng.normal(size=(6, 3)), 0.9)
    offsets = x[:, None] - graph.points
    kernel = np.exp(-(offsets**2).sum(-1) / (2 * 0.9**2))
    sampled = np.einsum("nj,nja,njb->ab", kernel, offsets, offsets) / len(x)
    np.testing.assert_allclose(expected_roughness(graph, mean, covariance), sampled, atol=0.005)

    [mass], [centre], spread = bell_moments(w, mean[None], covariance)
    closed = mass * (np.outer(centre, centre) + spread)
    bell = np.exp(-((x @ w) ** 2) * np.pi / 16) / 4
    np.testing.assert_allclose(closed, x.T * bell @ x / len(x), atol=0.003)
    np.testing.assert_allclose(closed, x.T * (expit(x @ w) * expit(-x @ w)) @ x / len(x), atol=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("plug_in", [False, True])
def test_gains_equal_explicit_log_determinants(plug_in):
    run = co_study(criterion=ba.InformationGain(plug_in=plug_in))
    ranking, paper = run.rank(), Paper(run.fit)
    ranking["labelled"] = ranking["row"].map(lambda row: int(row[1:]) < 14)
    picked = ranking.groupby(["item", "labelled"]).head(2)
    assert len(picked) == 10
    for purchase, gain, labelled in picked[["purchase", "gain", "labelled"]].itertuples(
        index=False
    ):
        sampled = purchase.kind == "view" and not plug_in
        tolerance = (0.15 if labelled else 0.05) if sampled else 1e-4  # labelled: the bell curve
        assert gain == pytest.approx(paper.gain(purchase, plug_in), rel=tolerance)


def test_a_views_information_does_not_depend_on_the_order_of_the_classes():
    def found(*classes):
        on = table(hide(known(classes=3), 30), classes=classes)
        return gains(study(on, classifier=ba.CoTraining(), criterion=ba.InformationGain()))["gain"]

    first, second = found("maybe", "no", "yes"), found("maybe", "yes", "no")
    np.testing.assert_allclose(first, second[first.index], rtol=0.01)


def test_truncating_a_wide_update_barely_changes_its_gain(monkeypatch):
    exact = gains(co_study(criterion=ba.InformationGain()))["gain"]
    monkeypatch.setattr(paper_updates, "MAX_AXES", 1)
    truncated = gains(co_study(criterion=ba.InformationGain()))["gain"]
    assert (truncated != exact[truncated.index]).any()
    np.testing.assert_allclose(truncated, exact[truncated.index], rtol=0.08)


def test_labels_score_under_marginal_logistic():
    run = study(table(hide(known(), hidden=0)), criterion=ba.InformationGain())
    best, fit = run.rank().iloc[0], run.fit
    z = np.append(fit.rows.x[int(best["row"][1:])], 1)
    p = expit(z @ fit.gaussian.point[-5:])
    exact = 0.5 * np.log1p(p * (1 - p) * z @ np.linalg.solve(fit.precision, z))
    assert best["gain"] == pytest.approx(exact, rel=0.01)


def test_information_stops_at_its_threshold():
    run = co_study(criterion=ba.InformationGain(threshold=50))
    assert run.ask() is None
    assert "threshold" in run.stop_reason
    assert "net" not in run.rank()


@pytest.mark.usefixtures("interpreted")
def test_a_view_of_an_unlabelled_row_has_value_only_under_co_training():
    on = table(hide(known(rows=400)), targets=[f"r{i}" for i in range(60, 400)])
    bystanders = [f"r{i}" for i in range(14, 60)]

    def worth(classifier):
        ranking = study(on, classifier=classifier).rank()
        return ranking.loc[
            (ranking["kind"] == "view") & ranking["row"].isin(bystanders), "gain"
        ].max()

    assert (
        worth(ba.CoTraining(agreement=partial(pm.Gamma, alpha=100, beta=300), basis="linear"))
        > 1e-3
    )
    assert worth(ba.MarginalLogistic()) == 0


def test_coupling_is_the_rows_own_term_of_the_prior():
    fit = co_study().fit
    x = fit.rows.x[~np.isnan(fit.rows.x).any(1)][:3]
    w = fit.posterior.draws["weights"][5]
    expected = [-0.5 * w @ Paper(fit).agreement(row) @ w for row in x]
    np.testing.assert_allclose(fit.predictor.coupling(x, [5])[:, 0], expected, atol=1e-6)


def test_left_out_logits_against_a_newton_step():
    fit = co_study().fit
    paper = Paper(fit)
    row = next(r for r in fit.rows.training if not np.isnan(fit.rows.x[r]).any())
    z = np.array(list(paper.terms(fit.rows.x[row]).values()))
    without = fit.gaussian.precision - paper.label(z[0]) - paper.label(z[1])
    moved = paper.w - np.linalg.solve(
        without, (fit.rows.label_likelihood[row, 1] - expit(z @ paper.w)) @ z
    )
    [logits], [variance] = left_out_logits(fit, paper.views, np.array([row]))
    assert logits[1] - logits[0] == pytest.approx(z.mean(0) @ moved, rel=1e-4)
    assert variance == pytest.approx(z.mean(0) @ np.linalg.solve(without, z.mean(0)), rel=1e-4)


@pytest.mark.parametrize(
    "criterion", [ba.RiskReduction(), ba.InformationGain(), ba.PredictiveInformation()]
)
@pytest.mark.usefixtures("interpreted")
def test_three_classes_three_views_and_every_kind(criterion):
    truth = known(rows=120, classes=3, strength=2.5)
    df = hide(truth, labelled=40, hidden=0.2)
    df.loc["r3", "a1"] = df.loc["r90", "a2"] = np.nan
    on = table(
        df,
        views={"a": ["a1", "a2"], "b1": ["b1"], "b2": ["b2"]},
        prices={"y": 1, "a": 1, "a1": 1, "b1": 1},
        annotators={"nurse": ba.Annotator(0.5, 0.2)},
    )
    kinds = ("label", "view", "cell", "row", "deployment")
    run = study(
        on,
        classifier=ba.CoTraining(ridge_per="weight"),
        criterion=criterion,
        kinds=kinds,
        inference=ba.Laplace(128),
    )
    assert (run.predict().idxmax(axis=1) == truth["y"])[40:].mean() > 0.6
    assert (run.rank().groupby("kind")["gain"].max()[list(kinds)] > 0).all()


@pytest.mark.parametrize("basis", ["linear", "graph", None])
@pytest.mark.parametrize("classes", [2, 3])
def test_the_pymc_model_makes_the_same_predictions(basis, classes):
    run = study(table(hide(known(classes=classes))), classifier=ba.CoTraining(basis=basis))
    model, draw = run.fit.model, run.fit.posterior.draws["weights"][7]
    p = model["p"].eval({model["weights"]: draw}, mode=INTERPRETED)
    ours = run.fit.probabilities(np.arange(80), [7])[..., 0]
    np.testing.assert_allclose(p, ours if classes > 2 else ours[:, 1], atol=1e-4)


@pytest.mark.slow
@pytest.mark.usefixtures("interpreted")
def test_a_precision_may_be_fixed():
    fixed = ba.CoTraining(agreement=lambda name: 0.002, basis="linear")
    run = study(classifier=fixed, inference=ba.Laplace(128))
    assert (run.fit.idata["posterior"]["agreement"] == 0.002).all()
    assert run.rank()["gain"].iloc[0] > 0


def test_a_graph_basis_follows_a_shape_that_no_plane_does():
    """Two rings in each view, and eight labels. A third of the rows lack a view."""
    rng = np.random.default_rng(0)
    y, angles = np.arange(400) % 2, rng.uniform(0, 2 * np.pi, (400, 2))
    radius = 1 + y[:, None] + rng.normal(0, 0.08, (400, 2))
    x = np.stack([radius * np.cos(angles), radius * np.sin(angles)], -1).reshape(400, 4)
    truth = pd.DataFrame(x, columns=["a1", "a2", "b1", "b2"]).assign(y=y)
    on = table(hide(truth[:300], labelled=8, hidden=0.17))

    def errors(basis):
        new = study(on, classifier=ba.CoTraining(basis=basis)).predict(truth[300:])
        return (new.idxmax(axis=1) != y[300:]).mean()

    assert max(errors("graph"), errors(None)) < 0.05
    assert errors("linear") > 0.3


def test_a_graphs_eigenvalues_against_a_dense_laplacian_with_weak_one_sided_edges():
    graph = NeighbourGraph.of(np.random.default_rng(0).normal(size=(60, 3)))
    asked = neighbour_weights(graph.nodes, graph.nodes).toarray() * (1 - np.eye(60))
    edges = np.sqrt(asked * asked.T) + 0.05 * (asked + asked.T)
    laplacian = np.eye(60) - edges / edges.sum(1, keepdims=True)
    np.testing.assert_allclose(graph.eigenvalues, np.sort(np.linalg.eigvals(laplacian).real)[1:29])


def clusters(rows=400, seed=0, spread=1.0):
    """Eight clusters, in two wide views that are near copies. `y` is the cluster."""
    rng = np.random.default_rng(seed)
    y = np.arange(rows) % 8
    shared = spread * rng.normal(size=(8, 24))[y] + rng.normal(0, 0.6, (rows, 24))
    x = np.hstack([shared, shared]) + rng.normal(0, 0.2, (rows, 48))
    truth = pd.DataFrame(x).add_prefix("x")
    return truth.assign(y=y), {"a": list(truth)[:24], "b": list(truth)[24:]}


def is_on_graphs(on):
    return prefers_graphs(study(on).fit.rows.mixture, ("a", "b"))


@pytest.mark.slow
def test_the_graph_is_chosen_for_clusters_and_not_by_chance():
    for spread in (0, 1):
        truth, views = clusters(spread=spread)
        assert is_on_graphs(ba.Table(truth, label="y", views=views)) == bool(spread)
    assert not any(is_on_graphs(table(hide(known(seed=seed)))) for seed in range(8))


def test_clusters_give_co_training_a_head_start_in_an_average():
    def weight(**settings):
        truth, views = clusters()
        df = truth.assign(y=(truth["y"] % 2).where(truth.index < 10))
        both = ba.Average(ba.MarginalLogistic(), ba.CoTraining(**settings))
        run = ba.Study(ba.Table(df, label="y", views=views), both, random_seed=0)
        return run.fit.model_weights["CoTraining"]

    assert weight() > weight(basis="graph") + 0.2


def test_a_cluster_without_a_label_stays_in_doubt_and_a_batch_visits_each():
    truth, views = clusters(1200)
    cluster, told = truth["y"], (truth["y"] < 5) & (truth.index < 32)
    df = truth.assign(y=(cluster == 0).astype(int).where(told))
    on = ba.Table(df, label="y", views=views, prices={"y": 1})
    run = ba.Study(on, ba.CoTraining(), ba.RiskReduction(1000), random_seed=0)
    p = run.predict()[1].groupby(cluster).mean()
    assert p[5:].min() > max(0.15, 2 * p[1:5].max())
    assert {cluster[purchase.rows[0]] for purchase in run.ask_batch(16)} >= {5, 6, 7}


@pytest.mark.parametrize(("strength", "is_silenced"), [(0, True), (1.5, False)])
def test_the_ridge_silences_views_without_signal(strength, is_silenced):
    fit = co_study(on=table(hide(known(200, strength=strength), 100, 0))).fit
    assert ((np.median(fit.posterior.draws["ridge"], 0) > 1) == is_silenced).all()
