"""A loss with a row for each action, weights by row, and what a population adds."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import bayesacq as ba
from bayesacq.data.candidates import as_candidates
from tests.criteria.test_gains import MANY_DRAWS, brute_force, leaders
from tests.tables import gains, hide, known, study, table

LOSS = pd.DataFrame({"yes": [-2, 3, 14], "no": [9, 3, 0]}, ["treat", "refer", "discharge"])
MATRIX = LOSS[["no", "yes"]].to_numpy()


def clinic(on=None, **settings):
    return study(on, criterion=ba.RiskReduction(LOSS), **settings)


def test_gains_under_three_actions_against_brute_force():
    run = clinic(table(annotators={"nurse": ba.Annotator(0.05, 0.2)}), inference=MANY_DRAWS)
    assert set(run.decide().loc[run.table.targets, "decision"]) == set(LOSS.index)
    purchases = leaders(run, 1)["purchase"].tolist()
    found = run.criterion.rescore(
        run.fit, as_candidates(run.table, purchases), np.random.default_rng(1)
    )
    exact = np.array([brute_force(run, p, lambda p: (p @ MATRIX.T).min(1)) for p in purchases])
    assert (np.abs(found.gain - exact) < 4 * found.mcse + 0.1 * exact).all()
    assert found.gain.sum() == pytest.approx(exact.sum(), rel=0.06)


def test_decisions_have_the_least_expected_loss_and_heed_a_told_label():
    run = clinic()
    expected = run.predict() @ LOSS.T
    new = run.decide(run.table.frame)
    assert new["decision"].tolist() == expected.idxmin(axis=1).tolist()
    np.testing.assert_allclose(new["risk"], expected.min(axis=1), atol=1e-5)

    run.record("r20", {"y": "yes"})
    decided = run.decide()
    assert decided.loc["r20"].tolist() == ["treat", -2]
    assert run.risk == pytest.approx(decided.loc[run.table.targets, "risk"].sum())
    assert run.decide(run.table.frame.iloc[:0]).empty


def test_nothing_is_bought_for_the_sake_of_a_closed_row():
    run = clinic(kinds=["view"])
    row = run.rank().set_index("row").loc[lambda r: r.index.isin(run.table.targets)].index[0]
    run.close([row])
    assert not run.rank().query("row == @row")["gain"].any()
    assert run.risk == pytest.approx(run.decide().loc[run.table.targets, "risk"].sum())


def test_row_weights_scale_a_rows_risk_and_the_gain_of_its_own_view():
    plain = study(kinds=["view"], budget=0)
    ranking = gains(plain)
    best = ranking[ranking["row"].isin(plain.table.targets)].iloc[3]
    weighted = plain.variant(
        criterion=ba.RiskReduction(10, row_weights=pd.Series({best["row"]: 1.001}))
    )
    own_risk = plain.decide().loc[best["row"], "risk"]
    assert weighted.risk - plain.risk == pytest.approx(0.001 * own_risk, rel=1e-3)
    assert gains(weighted)["gain"][[best.name]].item() / best["gain"] == pytest.approx(1.001, 1e-5)


def test_rows_of_no_weight_are_as_rows_that_are_no_targets():
    on, settings = table(), {"kinds": ["label"], "budget": 0}
    weights = pd.Series(0.0, on.targets[:30])
    weighted = study(on, criterion=ba.RiskReduction(10, row_weights=weights), **settings)
    fewer = study(table(targets=on.targets[30:]), **settings)
    np.testing.assert_allclose(weighted.rank()["gain"], fewer.rank()["gain"], rtol=1e-4)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"loss": LOSS.T}, "transposed"),
        ({"loss": LOSS.iloc[:1]}, "two or more actions"),
        ({"loss": LOSS.replace(3, np.nan)}, "finite"),
        ({"loss": LOSS.set_axis(["a", "a", "b"])}, "twice"),
        ({"row_weights": pd.Series([1.0, 2.0])}, "names no row"),
        ({"row_weights": pd.Series({"r1": -1})}, "zero or more"),
    ],
)
def test_a_wrong_loss_is_refused_at_construction(settings, cause):
    with pytest.raises(ValueError, match=cause):
        study(criterion=ba.RiskReduction(**settings))


@pytest.mark.parametrize("population", [5, 30, 300])
@pytest.mark.parametrize("targets", [range(14), range(7, 37), range(0)])
def test_with_a_population_gains_stay_within_the_risk(population, targets):
    on = table(targets=[f"r{i}" for i in targets])
    run = study(on, criterion=ba.RiskReduction(100, population), kinds=["label"])
    assert run.rank()["gain"].max() <= 0.5 * run.risk
    if not targets:  # all rows represent the population, which is wholly in the future
        assert run.risk == pytest.approx(population * 100 * run.predict().min(axis=1).mean())


def test_simulate_measures_the_actions_taken():
    truth, run = known(), clinic(kinds=["label"])
    last = ba.simulate(run, truth, steps=6).iloc[-1]
    decided, labels = run.decide().loc[run.table.targets, "decision"], truth["y"]
    losses = np.array([LOSS.loc[action, labels[row]] for row, action in decided.items()])
    assert last["loss"] == pytest.approx(losses.sum())
    assert last["errors"] == (losses > LOSS.min()[labels[decided.index]]).sum()

    unbought = run.table.frame["y"].isna()
    area = roc_auc_score(labels[unbought] == "yes", run.predict()["yes"][unbought])
    assert unbought.sum() == len(decided) - 6
    assert last["auc"] == pytest.approx(area)


def test_explain_names_the_new_actions():
    run = clinic(kinds=["label"])
    purchase = run.ask()
    outcomes = ba.explain(run, purchase).set_index("outcome")
    for label, action in {"yes": "treat", "no": "discharge"}.items():
        changed = dict(zip(*outcomes.loc[label, ["flipped", "decisions"]]))
        [row] = purchase.rows
        assert changed.get(row, run.decide().loc[row, "decision"]) == action
        assert len(changed) > 1


def test_the_calibration_check_counts_the_users_loss():
    on = table(hide(known(rows=300), labelled=200, hidden=0))
    run, labels = clinic(on), on.frame["y"].dropna()
    finding = ba.diagnose(run).frame.loc["calibration", "finding"]
    count, lost = map(float, re.search(r"(\d+) labels lose ([\d.]+)", finding).groups())
    decided = run.decide(on.frame.loc[labels.index])["decision"]
    in_sample = np.mean([LOSS.loc[action, labels[row]] for row, action in decided.items()])
    assert 0.9 * in_sample < lost / count < 1.6 * in_sample
