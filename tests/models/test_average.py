"""The default: what its weights learn, and that nobody takes one member for the whole."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import entr

import bayesacq as ba
from bayesacq.analysis.diagnostics.labels import against_labels
from bayesacq.analysis.diagnostics.ranking import members
from bayesacq.beliefs.fantasy import answer_refits
from bayesacq.features.bases.kernel import expected_kernel
from bayesacq.models.average.weights import COPIES, adds_nothing, hidden_like
from tests.tables import gains, hide, known, measured, study, table


def ring(rows=300):
    truth = known(rows)
    return truth.assign(y=np.where(truth["a1"] ** 2 + truth["b1"] ** 2 > 2, "yes", "no"))


def test_labelled_rows_get_as_many_gaps_as_the_targets_have():
    rows = study(table(hide(known(600), 400, hidden=0.3))).fit.rows
    rng = np.random.default_rng(0)
    alike, sparse = ((rng.random((500, 2)) < share)[:, rows.view_of] for share in (0.3, 0.8))
    assert hidden_like(rows, alike, rng) is None
    hidden = hidden_like(rows, sparse, rng)[:, rows.labelled]
    assert np.isnan(hidden).mean() == pytest.approx(0.8, abs=0.04)


def test_few_labels_do_not_differ_from_the_targets_by_chance():
    rows = study(table(hide(known(60), 16, hidden=0))).fit.rows
    x = rows.x.copy()
    x[:3] = np.nan  # of 16, which happens to one view in a hundred if half of all is hidden
    rng = np.random.default_rng(0)
    gaps = (rng.random((500, 2)) < 0.5)[:, rows.view_of]
    assert hidden_like(replace(rows, x=x), gaps, rng) is None
    assert hidden_like(rows, gaps | True, rng) is not None


@pytest.mark.slow
def test_targets_that_lack_the_test_do_not_hide_which_member_is_right():
    """Without it, all members predict alike."""
    truth = ring(240)
    df = hide(truth, 200, 0)
    df.iloc[200:] = np.nan
    run = study(table(df), classifier=None)
    assert run.fit.model_weights[["MarginalLogistic", "NoSignal"]].sum() < 0.1
    tested = run.decide(truth.drop(columns="y")[200:])
    assert (tested["decision"] == truth["y"][200:]).mean() > 0.9
    assert tested["risk"].mean() < 0.1 * 10
    assert not any(verdict.failed for verdict in against_labels(run) if verdict.check == "signal")


@pytest.mark.parametrize(("labels", "members"), [(20, 2), (1200, 1)])
def test_cases_get_one_member_once_a_blend_surely_adds_nothing(labels, members):
    twins = ba.Average(ba.MarginalLogistic(), ba.GaussianProcess(), trust=0)
    fit = study(table(hide(known(labels + 10), labels, 0)), classifier=twins).fit
    assert np.count_nonzero(fit.for_cases().model_weights) == members


def test_cases_keep_a_member_that_is_better_only_once_the_tests_are_in():
    blend, likelihood = np.array([0.6, 0.4]), np.full((2, 2, 1000), 0.5)
    assert adds_nothing(blend, likelihood)
    likelihood[0] = [[0.47], [0.53]]
    assert not adds_nothing(blend, likelihood)


def test_a_blend_for_cases_is_judged_on_whole_rows_too(monkeypatch):
    judged = []
    monkeypatch.setattr(f"{adds_nothing.__module__}.adds_nothing", lambda *it: judged.append(it))
    twins = ba.Average(ba.MarginalLogistic(), ba.GaussianProcess(), trust=0)
    study(table(hide(known(30), 20, 0)), classifier=twins).fit.for_cases()
    [(_, likelihood)] = judged
    assert len(likelihood) == 1 + COPIES


@pytest.mark.slow
def test_the_weights_follow_the_data():
    def weight(truth, labels):
        return study(table(hide(truth, labels, 0)), classifier=None).fit.model_weights.iloc[0]

    assert weight(ring(), 8) == 1
    assert weight(ring(), 150) < 0.15
    assert weight(known(300), 150) > 0.3


@pytest.mark.parametrize("trust", [0, 3])
def test_trust_doubles_the_first_members_odds_against_its_twin(trust):
    twins = ba.Average(ba.MarginalLogistic(), ba.MarginalLogistic(), trust=trust)
    first, second = study(table(hide(known(), 20, 0)), classifier=twins).fit.model_weights
    assert first / second == pytest.approx(2**trust)


@pytest.mark.slow
@pytest.mark.parametrize("source", ["y", "nurse"])
def test_the_weights_follow_labels_that_are_bought(source, path):
    truth, nurse = ring(), {"nurse": ba.Annotator(0.1, 0.01)}
    run = study(table(hide(truth, 8, 0), annotators=nurse), classifier=None, path=path)
    assert run.fit.model_weights.iloc[0] == 1
    references = set()
    for row, label in truth["y"][8:150].items():
        run.record(row, {source: label})
        references.add(run.state.reference_table)
    assert run.fit.model_weights.iloc[0] < 0.15
    assert len(references) < 15
    pd.testing.assert_frame_equal(ba.Study.load(path).predict(), run.predict())


def test_the_prediction_is_the_weighted_mean_of_the_members():
    fit = study(classifier=None).fit
    parts = [fit.model_weights[name] * m.target_beliefs for name, m in fit.members.items()]
    assert len(fit.weighted_members) > 1
    np.testing.assert_allclose(fit.target_beliefs, sum(parts), atol=0.025)


@pytest.mark.slow
def test_a_label_updates_the_weights_by_bayes_rule_whether_told_or_imagined(monkeypatch):
    """The default's members, with so many draws that the chance of a surprise is well known."""
    monkeypatch.setattr("bayesacq.models.evidence.BRIEF", many := ba.Laplace(8192))
    models = ba.MarginalLogistic(), ba.JointMixture(draws=4096), ba.GaussianProcess(), ba.NoSignal()
    run = study(table(hide(known(), 12, 0)), classifier=ba.Average(*models), inference=many)
    fit, label, code = run.fit, "no", 0
    chances = np.array([m.average(m.beliefs, fit.targets)[:, code] for m in fit.members.values()])
    at = (chances[-1] / chances[0]).argmax()  # where it most surprises the linear member
    expected = fit.model_weights * chances[:, at] / (fit.model_weights @ chances[:, at])
    assert (expected - fit.model_weights).abs().max() > 0.25

    row = fit.targets[[at]]
    likelihood = fit.probabilities(row)[0, code]
    by_draws = np.bincount(fit.member_of_draw, likelihood / likelihood.sum())
    refit = answer_refits(fit, row, np.eye(2), np.random.default_rng(0)).beliefs[code]
    run.record(run.table.ids[row[0]], {"y": label})
    for weights in (by_draws, refit.model_weights, run.fit.model_weights):
        np.testing.assert_allclose(weights, expected, atol=0.06)


@pytest.mark.slow
def test_labels_that_were_chosen_for_being_doubtful_do_not_pass_for_no_signal():
    """On them, a flat prediction beats the right model's leave-one-out predictions."""
    truth = known(2000, strength=1.0)
    both = ba.Average(ba.MarginalLogistic(), ba.NoSignal(), trust=0)
    run = study(table(hide(truth, 30, 0)), criterion=ba.Uncertainty(), inference=ba.Laplace(256))
    before = study(run.table, classifier=both).fit.model_weights["NoSignal"]
    ba.simulate(run, truth, steps=60)
    assert study(run.table, classifier=both).fit.model_weights["NoSignal"] < max(before, 0.1)


@pytest.mark.slow
def test_coin_flips_are_not_chased():
    def spent(strength, seed):
        truth = known(250, seed, strength=strength)
        run = ba.Study(
            table(hide(truth, 100, 0.5), prices={"a": 0.05, "b": 0.05}), random_seed=seed
        )
        return run.rank().query("net > 0")["price"].sum(), run.fit.model_weights["NoSignal"]

    flips, real = (np.mean([spent(s, seed) for seed in range(3)], 0) for s in (0, 1.5))
    assert flips[0] < real[0] / 10
    assert real[1] == 0 < 0.3 < flips[1]


@pytest.mark.slow
@pytest.mark.filterwarnings("error:.*too noisy to value")
def test_the_other_members_value_the_labels_that_a_noisy_one_cannot():
    targets = [f"r{at}" for at in range(200, 300)]
    on = table(hide(ring(), 120, 0), targets=targets, prices={"y": 1e-4})
    parts = {"criterion": ba.PredictiveInformation(), "inference": ba.Laplace(4096)}
    both = ba.Average(ba.MarginalLogistic(), ba.JointMixture())
    run, linear = study(on, classifier=both, **parts), study(on, **parts)
    assert run.fit.model_weights["JointMixture"] > 0.5
    ours, theirs = (gains(each).set_index("row")["gain"].sort_index() for each in (run, linear))
    assert ours.drop(targets).sum() == pytest.approx(theirs.drop(targets).sum(), rel=0.15)

    # What a target's label settles of its own row is still the average's doubt.
    doubt = entr(run.predict().loc[targets]).sum(axis=1)
    assert (ours[targets] - doubt).abs().mean() < 0.3 * (theirs[targets] - doubt).abs().mean()
    assert not next(members(run)).failed

    run.set_prices({"y": pd.Series(1e-4, on.ids[120:200])})
    assert len(run.ask_batch(3)) == 3


@pytest.mark.slow
def test_it_says_whose_posterior_is_whose():
    run = study(table(hide(ring(), 100)), classifier=None)
    assert "weights" in repr(run)
    assert run.fit.idata is run.fit.members["MarginalLogistic"].idata
    assert "MarginalLogistic's alone" in repr(run)
    findings = ba.diagnose(run).frame["finding"]
    heaviest = run.fit.model_weights.idxmax()
    assert all(heaviest in findings[check] for check in ("members", "approximation"))


def test_a_journal_names_the_members(path):
    run = study(classifier=None, path=path)
    assert ba.Study.load(path).parts.classifier == run.parts.classifier
    assert "GaussianProcess" in path.read_text()


def test_the_papers_criteria_still_work_by_default():
    by_default, linear = (
        study(classifier=c, criterion=ba.InformationGain()) for c in (None, ba.MarginalLogistic())
    )
    pd.testing.assert_frame_equal(by_default.rank(), linear.rank())
    assert len(by_default.ask_batch(2)) == 2


def test_the_expected_kernel_against_monte_carlo():
    rng = np.random.default_rng(0)
    mean, variance, inducing = rng.normal(size=(1, 3)), rng.random((1, 3)), rng.normal(size=(4, 3))
    x, scales = rng.normal(mean, variance**0.5, (200_000, 3)), np.array([0.7, 1.5, 3])
    sampled = np.exp(-0.5 * (((x[:, None] - inducing) / scales) ** 2).sum(-1)).mean(0)
    np.testing.assert_allclose(
        expected_kernel(mean, variance, inducing, scales)[0] - 0.25, sampled, atol=3e-3
    )


def test_a_process_learns_which_columns_matter():
    relevance = study(
        table(hide(ring(), 200, 0)), classifier=ba.GaussianProcess()
    ).fit.posterior.draws["relevance"][0]
    assert relevance[[0, 2]].min() > 3 * relevance[[1, 3]].max()


@pytest.mark.parametrize(("rows", "seed"), [(120, 20), (80, 0)])
def test_a_process_settles_on_grades_without_noise(rows, seed):
    truth = measured("ordinal", rows, seed, noise=0)
    run = study(table(truth, outcome="ordinal"), classifier=ba.GaussianProcess())
    assert run.fit.gaussian.converged
    assert (run.predict().idxmax(axis=1) == truth["y"]).mean() > 0.9


def test_length_scales_that_did_not_settle_are_reported(monkeypatch):
    monkeypatch.setattr("bayesacq.inference.mode.MAX_HYPER_STEPS", 2)
    with pytest.warns(UserWarning, match="did not converge"):
        study(table(hide(ring(), 100)), classifier=ba.GaussianProcess()).predict()
