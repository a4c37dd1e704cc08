import pickle
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy.stats import multivariate_normal, skew
from sklearn.cross_decomposition import CCA

import bayesacq as ba
from bayesacq.analysis.diagnostics.agreement import agreement
from bayesacq.features.bases.agreement import Agreement
from bayesacq.features.bases.canonical import Directions, Pairs
from bayesacq.inference.density import Density
from bayesacq.models.cotraining.density import prior_precision
from bayesacq.models.cotraining.shared_part import SharedPart
from benchmarks.cotraining import judge, lacking_views
from benchmarks.independent_views import MadeUp

FIRST = np.array([0])


def arrays(made_up, seed=0, rows=500):
    known = made_up.draw(seed, rows)
    view_of = np.repeat(range(len(made_up.widths)), made_up.widths)
    return known.truth[known.features].to_numpy(copy=True), view_of, known.truth["y"].to_numpy()


def study(made_up, model=None, seed=0, labels=10, lacking=0, rows=500, **settings):
    known = made_up.draw(seed, rows)
    prices = dict.fromkeys(known.views, 0.01)
    table = ba.Table(**lacking_views(known, seed, rows, labels, lacking), prices=prices)
    return known, ba.Study(table, model, random_seed=seed, **settings)


def error(*arguments, **settings):
    known, run = study(*arguments, **settings)
    return judge(known, run.predict().loc[run.table.targets])["error"]


def test_the_directions_are_those_of_canonical_correlation_analysis():
    x, view_of, _ = arrays(MadeUp((6, 4), 1.5))
    order = np.random.default_rng(0).permutation(10)  # a view's columns need not be together
    pairs = Pairs.of(x[:, order], view_of[order])
    values, vectors = pairs.canonical(1e-9, 1)
    theirs = np.hstack(CCA(1, tol=1e-12).fit_transform(x[:, :6], x[:, 6:]))
    assert values[0] == pytest.approx(np.corrcoef(theirs.T)[0, 1])
    assert abs(np.corrcoef(pairs.scores(vectors)[0, :, 0], theirs[:, 0])[0, 1]) > 1 - 1e-8


@pytest.mark.parametrize("widths", [(8, 5), (5, 4, 3)])
def test_a_new_row_moves_a_direction_as_its_pull_says(widths):
    x, view_of, _ = arrays(MadeUp(widths, 1.5), rows=2001)
    x[1::3, view_of == 1] = np.nan
    pairs = Pairs.of(x[1:], view_of)
    before = Directions.of(pairs, 1e-9, FIRST)
    after = Directions.of(Pairs.of(x, view_of, pairs.centre), 1e-9, FIRST)
    old, new = before.vectors[:, 0], after.vectors[:, 0]
    moved = np.linalg.solve(np.column_stack([old, before.others]), new)
    expected = before.yielding[0] @ before.pulls(x[:1])[0, 0]
    np.testing.assert_allclose(
        before.others @ moved[1:] / moved[0], expected, atol=0.05 * np.abs(expected).max()
    )


def test_a_directions_stated_error_is_its_spread_over_samples():
    x, view_of, _ = arrays(MadeUp((8, 8), 1.5), rows=60_000)
    whole = Directions.of(Pairs.of(x, view_of), 0.01, FIRST)
    metric = whole.pairs.x.T @ whole.pairs.x / len(x) * (view_of[:, None] == view_of)
    truth, found, stated = whole.vectors[:, 0], [], []
    for part in np.split(x, 100):
        own = Directions.of(Pairs.of(part, view_of), 0.01, FIRST)
        miss = own.vectors[:, 0] - truth * (truth @ metric @ own.vectors[:, 0]) / 2
        found.append(miss @ metric @ miss)
        stated.append(np.trace(own.covariances[0] @ metric))
    assert np.mean(stated) == pytest.approx(np.mean(found), rel=0.15)


@pytest.mark.parametrize("shares", [(0.5, 0.5), (0.8, 0.2)])
def test_without_labels_the_implied_classifier_is_the_true_one_but_for_its_sign(shares):
    rng = np.random.default_rng(0)
    y = rng.random(4000) < shares[1]
    x = rng.normal(size=(4000, 4)) + np.outer(y, [2, 0, 0, 2])
    true = 2 * (x[:, 0] + x[:, 3] - 2) + np.log(shares[1] / shares[0])
    df = pd.DataFrame(x, columns=list("abcd")).assign(y=np.nan)
    views, transforms = {"u": ["a", "b"], "v": ["c", "d"]}, dict.fromkeys("abcd", "linear")
    table = ba.Table(df, label="y", classes=[0, 1], views=views, transforms=transforms)
    terms = ba.CoTraining().view_terms(ba.Study(table, ba.CoTraining()).fit.rows)
    implied = terms.terms * terms.share @ terms.shared_part.classifiers[:, 0]
    slope, offset = np.polyfit(true, implied, 1)
    assert abs(slope) == pytest.approx(1, abs=0.15)
    assert abs(offset) < 0.4
    skewness, _ = terms.shared_part.directions.skewness()
    assert abs(skewness[0]) == pytest.approx(abs(skew(1.0 * y)), abs=0.15)


@pytest.mark.parametrize(("rows", "copies"), [(80, 1), (500, 1), (100, 5)])
def test_chance_correlation_is_not_taken_for_agreement(rows, copies):
    for seed in range(10):
        x, view_of, _ = arrays(MadeUp((30, 30), 0), seed, rows)
        assert Pairs.of(x, view_of).canonical(0.01, 1)[0][0] > 0.4
        assert not Agreement.of(x.repeat(copies, 0), view_of, 2).is_clear


def test_views_that_share_more_than_the_class_are_not_trusted():
    x, view_of, _ = arrays(MadeUp((10, 10), 2))
    assert Agreement.of(x, view_of, 2).trust > 0.8
    x[:, [0, 10]] += np.random.default_rng(0).normal(0, 3, (500, 1))
    assert Agreement.of(x, view_of, 2).trust < 0.01
    assert Agreement.of(x, view_of, 3).trust > 0.8  # three classes could explain two directions


def test_a_further_correlation_of_a_quarter_halves_the_shared_parts_variance():
    rows = study(MadeUp((5, 5), 2), ba.MarginalLogistic())[1].fit.rows
    terms = ba.CoTraining().view_terms(rows)

    def variance(further):
        found = replace(terms.agreement, held_out=np.array([0.7, further]), error=0)
        return (SharedPart.of(found, terms.rows, 2, terms.share).classifiers[:, 0] ** 2).sum()

    assert variance(0.25) / variance(0) == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("model", [None, ba.CoTraining()], ids=["default", "co-training"])
@pytest.mark.parametrize(
    ("made_up", "settings"),
    [
        (MadeUp((30, 30), 1.5), {}),
        (MadeUp((30, 30), 1.8), {"lacking": 0.5}),
        (MadeUp((18, 18, 18), 1.3), {"lacking": 0.5}),
        (MadeUp((30, 30), 2.5, (0.25,) * 4), {"labels": 16}),
    ],
    ids=["two views", "lacking", "three views", "four classes"],
)
def test_independent_views_teach_each_other(model, made_up, settings):
    alone = error(made_up, ba.CoTraining(agreement=None), **settings)
    assert error(made_up, model, **settings) < min(0.4 * alone, 0.12)


def test_the_graph_bases_teach_each_other_too():
    made_up = MadeUp((12, 12), 1.5)
    with_it, without = (
        np.mean([error(made_up, ba.CoTraining(basis="graph", **off), seed) for seed in range(4)])
        for off in ({}, {"shared": None})
    )
    assert with_it < 0.8 * without


def test_labels_overrule_an_agreement_that_is_not_of_their_classes():
    known = MadeUp((8, 8), 2).draw(0)
    own = np.random.default_rng(0).normal(size=500)
    known.truth["a0"], known.truth["y"] = own, (own > 0) * 1
    table = ba.Table(**lacking_views(known, 0, labels=60))
    run, linear = (ba.Study(table, m, random_seed=0) for m in (None, ba.MarginalLogistic()))
    assert run.fit.model_weights["CoTraining"] < 0.5
    ours, plain = (judge(known, s.predict().loc[table.targets])["error"] for s in (run, linear))
    assert ours < plain + 0.02


@pytest.mark.slow
@pytest.mark.parametrize("shares", [(0.5, 0.5), (1 / 3,) * 3])
@pytest.mark.usefixtures("interpreted")
def test_the_closed_form_is_the_pymc_model_with_a_shared_part(shares):
    fit = study(MadeUp((4, 3), 2, shares), ba.CoTraining(), lacking=0.3)[1].fit
    assert fit.model["shared_covariance"].get_value().any()
    with fit.fitter.density(fit.rows) as ours:
        theirs, points = Density(ours.model), fit.posterior.points[:3].astype(float)
        for found, expected in zip(ours(points), theirs(points)):
            np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4)
        slopes = ours.hyper_gradient(points), theirs.hyper_gradient(points)
        np.testing.assert_allclose(*slopes, rtol=1e-4, atol=1e-4)


@pytest.mark.slow
def test_a_swapped_prior_on_the_shared_part_acts():
    known, run = study(MadeUp((30, 30), 1.5))
    muted = run.variant(priors={"shared": partial(pm.Gamma, alpha=100, beta=0.01)})
    before, after = (judge(known, s.predict().loc[s.table.targets])["error"] for s in (run, muted))
    assert after > 3 * before


def test_an_imagined_view_reweights_the_draws_as_it_would_change_the_prior():
    known, run = study(MadeUp((8, 8), 1.5), ba.CoTraining(), labels=30, lacking=0.5, rows=2000)
    fit, model = run.fit, ba.CoTraining()
    full = fit.read(known.truth.loc[run.table.ids].drop(columns="y")).x
    draws = fit.posterior.draws
    hyper = {name: draws[name][0] for name in model.prior_names}

    def log_prior(rows):
        covariance = np.linalg.inv(prior_precision(hyper, model.data(rows)))
        return multivariate_normal.logpdf(draws["weights"], cov=covariance)

    for row in 30 + np.flatnonzero(np.isnan(fit.rows.x[30:]).any(1))[:4]:
        after = fit.rows.given([row], full[[row]], fit.rows.label_likelihood[[row]])
        exact = log_prior(after) - log_prior(fit.rows)
        [found] = fit.predictor.coupling(full[[row]], slice(None))
        assert np.corrcoef(found, exact)[0, 1] > 0.9
        assert found.std() == pytest.approx(exact.std(), rel=0.25)


@pytest.mark.slow
def test_a_bystanders_view_gains_through_agreement():
    known = MadeUp((30, 30), 1.3).draw(0)
    settings = lacking_views(known, 0, labels=16, lacking=0.5)
    ids = settings["df"].index
    table = ba.Table(**settings, prices={"a": 0.01, "b": 0.01}, targets=list(ids[200:]))

    def gain(model):
        ranking = ba.Study(table, model, ba.RiskReduction(plan=False), random_seed=0).rank()
        return ranking.loc[ranking["row"].isin(ids[16:200]), "gain"].mean()

    assert gain(None) > 0.01
    assert gain(ba.CoTraining()) > 10 * gain(ba.CoTraining(shared=None))


def test_the_default_takes_narrow_views_only_if_they_clearly_agree():
    for strength in (0, 1.5):
        members = study(MadeUp((5, 5), strength))[1].parts.classifier.members
        assert ("CoTraining" in members) == bool(strength)


@pytest.mark.slow
def test_diagnose_shows_the_agreement_and_warns_if_it_goes_unused():
    made_up = MadeUp((30, 30), 1.5)
    [used] = agreement(study(made_up, labels=40)[1])
    assert (used.failed, "could explain" in used.text) == (False, True)
    [unused] = agreement(study(made_up, ba.MarginalLogistic(), labels=40)[1])
    assert unused.failed
    [absent] = agreement(study(MadeUp((5, 5), 0), ba.MarginalLogistic(), labels=40)[1])
    assert (absent.failed, "no clear agreement" in absent.text) == (False, True)
    [unknown] = agreement(study(made_up, lacking=1)[1])
    assert unknown.failed is None


def test_an_earlier_pickle_has_no_shared_part():
    model = ba.CoTraining()
    del vars(model)["shared"]
    assert pickle.loads(pickle.dumps(model)) == ba.CoTraining(shared=None)


def test_equal_rows_of_a_few_flags_are_no_copies():
    rng = np.random.default_rng(0)
    x = 1.0 * ((rng.random((1000, 4)) < 0.15) != (rng.random((1000, 1)) < 0.5))
    found = Agreement.of(x, np.array([0, 0, 1, 1]), 2)
    assert found.error == pytest.approx(1000**-0.5)
    assert found.held_out[0] == pytest.approx(
        np.corrcoef(x[:, :2].sum(1), x[:, 2:].sum(1))[0, 1], abs=0.02
    )


def test_the_default_takes_up_agreement_that_is_bought_later():
    known = MadeUp((12, 12), 1.5).draw(0, 300)
    settings = lacking_views(known, 0, labels=10)
    later, columns = settings["df"].index[15:], known.views["b"]
    settings["df"].loc[later, columns] = np.nan
    run = ba.Study(ba.Table(**settings), random_seed=0)
    run.enter({(row, name): known.truth.at[row, name] for row in later for name in columns})
    assert run.fit.model_weights["CoTraining"] > 0.5
