"""Pickles, a journal and a worklist that release 0.2 wrote, by `write_fixtures.py`."""

import lzma
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayesacq as ba
from bayesacq.data.notation import Notation
from tests.tables import answer, known, measured, study, table

FOLDER = Path(__file__).parent / "release_0.2"
STUDIES = ["default", "numeric"]


def unpickled(name):
    return pickle.loads(lzma.decompress((FOLDER / f"{name}.pickle.xz").read_bytes()))


@pytest.mark.parametrize("name", STUDIES)
def test_a_pickled_study_goes_on(name):
    then = unpickled(name)
    run = then["study"]
    pd.testing.assert_frame_equal(run.history, then["history"])
    for purchase in run.pending:
        run.tell(purchase, answer(purchase, then["truth"]))
    assert len(run.history) == 3 and run.ask() is not None


@pytest.mark.parametrize("name", STUDIES)
def test_a_pickled_policy_advises_as_it_did(name):
    """Unlike a study, a policy is not fitted again: today's code runs on the release's own fit."""
    then = unpickled(name)
    policy, cases = then["policy"], then["cases"]
    pd.testing.assert_frame_equal(policy.advise(cases), then["advice"], rtol=0.02)
    assert policy.predict(cases).notna().all(axis=None)
    assert policy.replay(then["truth"].head(3), progressbar=False)["loss"].notna().all()
    assert str(policy.tree(n_cases=8))
    with pytest.raises(ValueError, match="too old for `cv`"):
        policy.replay(then["truth"], cv=2)


@pytest.mark.parametrize(("name", "rows"), [("classifier", known), ("regressor", measured)])
def test_a_pickled_estimator_predicts(name, rows):
    truth = rows(rows=30)
    assert unpickled("results")[name].score(truth.drop(columns="y"), truth["y"]) > 0.7


def test_a_pickled_forecast_prints_and_plots():
    forecast = unpickled("results")["forecast"]
    assert "saving" in repr(forecast)
    assert ba.plot_forecast(forecast).axes[0].lines


def test_a_worklist_is_read_into_its_journal(path):
    run, truth = ba.Study.load(shutil.copy(FOLDER / "study.jsonl", path)), known(rows=30)
    asked, sheet = run.pending, pd.read_csv(FOLDER / "worklist.csv")
    sheet["value"] = [truth.at[cell] for cell in zip(sheet["row"], sheet["column"])]
    sheet.to_csv(filled := path.with_name("filled.csv"), index=False)
    ba.read_worklist(run, filled)
    assert len(asked) == 2 and ba.Study.load(path).history["purchase"].tolist()[1:] == asked


def test_a_table_reads_cells_as_meant():
    on = table().with_notations({"a1": Notation(missing=[-999])})
    assert on.as_meant("a1", pd.Series([1.0, -999])).isna().tolist() == [False, True]


def test_a_subclass_with_its_own_score_decides_what_is_bought():
    class NoLabels(ba.RiskReduction):
        def score(self, fit, candidates, rng):
            gains, is_view = super().score(fit, candidates, rng), ~candidates.of_kind("label")
            return ba.Gains(gains.gain * is_view, gains.mcse * is_view)

    firsts = (
        study(criterion=criterion(10), inference=ba.Laplace(128), budget=1).ask().kind
        for criterion in (ba.RiskReduction, NoLabels)
    )
    assert list(firsts) == ["label", "view"]


def test_a_subclass_that_lists_the_releases_arguments_loads(path):
    class Mine(ba.Study):
        def __init__(
            self, table, classifier, criterion, *, mixture, inference, kinds, budget, random_seed
        ):
            parts = {"mixture": mixture, "inference": inference, "kinds": kinds}
            super().__init__(
                table, classifier, criterion, budget=budget, random_seed=random_seed, **parts
            )

    study(path=path, budget=3)
    assert Mine.load(path).budget == 3
    assert len(Mine.load(shutil.copy(FOLDER / "study.jsonl", path)).pending) == 2


def test_held_out_is_the_chance_of_a_label_under_a_fit_without_it():
    fit = study().fit
    rows = fit.rows.training[:3]
    for row, found in zip(rows, fit.held_out(rows, fit.rows.x[rows])):
        unsaid = fit.rows.outcome.unsaid(fit.rows.label_likelihood[[row]])
        without = fit.refitted(
            fit.rows.given([row], fit.rows.x[[row]], unsaid), np.random.default_rng(0)
        )
        chance = without.probabilities(np.array([row]))[0, int(fit.rows.labels[row])].mean()
        assert found == pytest.approx(chance, abs=0.06)
    assert fit.is_coherent and not study(classifier=ba.CoTraining()).fit.is_coherent
