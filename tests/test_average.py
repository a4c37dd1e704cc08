"""The default: what its weights learn, and that nobody takes one member for the whole."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import entr

import bayesacq as ba
from bayesacq.analysis.checks import members
from bayesacq.beliefs.fantasy import answer_refits
from bayesacq.features.bases.kernel import expected_kernel
from bayesacq.models.average.weights import hidden_like
from tests.tables import gains, hide, known, measured, study, table


def ring(rows=300):
    truth = known(rows)
    return truth.assign(y=np.where(truth["a1"] ** 2 + truth["b1"] ** 2 > 2, "yes", "no"))


def test_labelled_rows_get_as_many_gaps_as_the_targets_have():
    rows = study(table(hide(known(600), 400, hidden=0.3))).fit.rows
    rng = np.random.default_rng(0)
    for share in (0.3, 0.8):
        gaps = (rng.random((500, 2)) < share)[:, rows.view_of]
        assert np.isnan(hidden_like(rows, gaps, rng)[:, rows.labelled]).mean() == pytest.approx(
            share, abs=0.04
        )


def test_the_weights_follow_the_data():
    def weight(truth, labels):
        return study(table(hide(truth, labels, 0)), classifier=None).fit.model_weights.iloc[0]

    assert weight(ring(), 8) == 1
    assert weight(ring(), 20) >= 0.4
    assert weight(ring(), 150) < 0.15
    assert weight(known(300), 150) > 0.5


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
    both = ba.Average(ba.MarginalLogistic(), ba.GaussianProcess(), trust=30)
    fit = study(table(hide(ring(), 100)), classifier=both).fit
    parts = [fit.model_weights[name] * m.target_beliefs for name, m in fit.members.items()]
    assert len(fit.weighted_members) > 1
    np.testing.assert_allclose(fit.target_beliefs, sum(parts), atol=0.025)


def test_a_labels_gain_is_what_the_next_fit_would_save():
    on = table(hide(ring(160), 40, 0), targets=[f"r{at}" for at in range(60, 160)])
    both = ba.Average(ba.MarginalLogistic(), ba.GaussianProcess(), trust=15)
    run = study(
        on, classifier=both, criterion=ba.PredictiveInformation(), inference=ba.Laplace(8192)
    )
    assert run.fit.model_weights.min() > 0.2
    ranking = run.rank()
    best = ranking[~ranking["row"].isin(on.targets)].iloc[0]
    rng, risk = np.random.default_rng(0), run.criterion.target_risk(run.fit)
    _, chances, refits = answer_refits(run.fit, on.locate([best["row"]]), np.eye(2), rng)
    assert best["gain"] == pytest.approx(chances @ [risk.regret(f) for f in refits], rel=0.3)


@pytest.mark.filterwarnings("error:.*too noisy to value")
@pytest.mark.parametrize("trust", [0, 5])
def test_the_other_members_value_the_labels_that_a_noisy_one_cannot(trust):
    targets = [f"r{at}" for at in range(200, 300)]
    on = table(hide(ring(), 120, 0), targets=targets, prices={"y": 1e-4})
    parts = {"criterion": ba.PredictiveInformation(), "inference": ba.Laplace(4096)}
    both = ba.Average(ba.MarginalLogistic(), ba.JointMixture(), trust=trust)
    run, linear = study(on, classifier=both, **parts), study(on, **parts)
    assert run.fit.model_weights["JointMixture"] > 0.5
    assert (run.fit.model_weights.iloc[0] > 0) == (trust > 0)
    ours, theirs = (gains(each).set_index("row")["gain"].sort_index() for each in (run, linear))
    assert ours.drop(targets).sum() == pytest.approx(theirs.drop(targets).sum(), rel=0.15)

    # What a target's label settles of its own row is still the average's doubt.
    doubt = entr(run.predict().loc[targets]).sum(axis=1)
    assert (ours[targets] - doubt).abs().mean() < 0.3 * (theirs[targets] - doubt).abs().mean()
    assert not next(members(run)).failed

    run.set_prices({"y": pd.Series(1e-4, on.ids[120:200])})
    assert len(run.ask_batch(3)) == 3


def test_it_says_whose_posterior_is_whose():
    run = study(table(hide(ring(), 100)), classifier=None)
    assert "weights" in repr(run)
    assert run.fit.idata is run.fit.members["MarginalLogistic"].idata
    assert "MarginalLogistic's alone" in repr(run)
    findings = ba.diagnose(run).frame["finding"]
    for name in run.fit.weighted_members:
        assert all(name in findings[check] for check in ("members", "approximation", "calibration"))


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
