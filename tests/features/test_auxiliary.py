"""Columns that fill gaps, and are not in the label's model."""

import numpy as np
import pytest

import bayesacq as ba
from tests.chosen import case_control, cohort, own_logistic, study_of

PROXY = {"auxiliary": ["proxy"]}


def width(study):
    return ba.effects(study).eval("high - low")["marker"]


def test_a_proxy_narrows_the_effect_without_taking_a_share_of_it():
    truth = cohort(rows=1500)
    df = case_control(truth, controls=0.06)
    helped, full = study_of(df, **PROXY), study_of(truth)
    assert set(ba.effects(helped).index) == {"marker", "age"}
    assert width(full) * 0.9 < width(helped) < width(study_of(df)) * 0.8
    effects = [ba.effects(study).loc["marker", "effect"] for study in (helped, full)]
    assert effects[0] == pytest.approx(effects[1], rel=0.1)


@pytest.mark.parametrize("model", [ba.MarginalLogistic(), ba.GaussianProcess(), own_logistic])
def test_it_moves_a_prediction_only_through_a_gap(model):
    truth = cohort(rows=400)
    study, new = study_of(case_control(truth), model, **PROXY), truth[:20]

    def change(rows):
        low, high = (study.predict(rows.assign(proxy=value)).iloc[:, 1] for value in (-1, 2))
        return high - low

    np.testing.assert_allclose(change(new), 0, atol=1e-6)
    assert change(new.assign(marker=np.nan)).min() > 0.05


def test_it_is_worth_buying_only_for_a_row_with_a_gap():
    df = cohort(rows=400)
    df.loc[300:, ["y", "proxy"]] = df.loc[350:, "marker"] = np.nan
    loss = ba.RiskReduction(100 * np.array([[0, 6], [1, 0]]))
    ranking = study_of(df, parts={"criterion": loss}, prices={"proxy": 1}, **PROXY).rank()
    has_gap = ranking["purchase"].map(lambda purchase: purchase.rows[0] >= 350)
    assert ranking["gain"][has_gap].mean() > 5
    np.testing.assert_allclose(ranking["gain"][~has_gap], 0, atol=0.05)


def test_the_journal_and_the_settings_keep_it(path, tmp_path):
    df = case_control(cohort(rows=200))
    study_of(df, parts={"path": path}, **PROXY)
    assert ba.Study.load(path).table.auxiliary == ("proxy",)
    df.to_csv(tmp_path / "table.csv", index_label="id")
    settings = 'label = "y"\nauxiliary = ["proxy"]\n[views]\nmarker = ["marker"]\n'
    (tmp_path / "study.toml").write_text(settings)
    table = ba.read_table(tmp_path / "table.csv", tmp_path / "study.toml")
    assert table.auxiliary == ("proxy",)
    assert "auxiliary" in repr(table)


def test_the_default_has_only_models_that_can_leave_it_out():
    table = study_of(case_control(cohort(rows=200)), **PROXY).table
    assert set(ba.Study(table).fit.members) == {"MarginalLogistic", "GaussianProcess", "NoSignal"}
    for model in (ba.JointMixture(), ba.CoTraining()):
        with pytest.raises(ValueError, match="auxiliary"):
            _ = ba.Study(table, model).fit


@pytest.mark.parametrize(
    ("auxiliary", "message"),
    [(["y"], "label"), (["proxi"], "proxy"), (["marker", "age"], "Every feature"), (3, "list")],
)
def test_a_wrong_list_is_refused(auxiliary, message):
    with pytest.raises((ValueError, TypeError), match=message):
        study_of(cohort(rows=50), auxiliary=auxiliary)
