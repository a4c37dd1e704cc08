"""A case with the weight w is advised as if its loss were w times as large."""

import io
from functools import cache

import numpy as np
import pandas as pd
import pytest

import bayesacq as ba
from bayesacq.cli import main
from tests.tables import known, measured, study, table


@cache
def history(outcome="classes"):
    truth = known(100) if outcome == "classes" else measured(rows=100)
    return study(table(truth, prices={"a": 1, "b": 2}, outcome=outcome))


def policy_with(loss, outcome="classes", **weights):
    return history(outcome).variant(criterion=ba.RiskReduction(loss, **weights)).policy()


@pytest.mark.parametrize("outcome", ["classes", "continuous"])
def test_a_weight_is_a_factor_on_the_loss(outcome):
    truth = (known(3, seed=1) if outcome == "classes" else measured(rows=3, seed=1)).head(3)
    weights, cases = pd.Series([1 / 1024, 1, 64], truth.index), truth[["a1"]].assign(a1=0.0)
    policy = policy_with(8, outcome)
    advice, played = policy.advise(cases, weights=weights), policy.replay(truth, weights=weights)
    assert advice["item"].isna().tolist()[::2] == [True, False]
    for case, weight in weights.items():
        scaled = policy_with(8 * weight, outcome)
        for found, right in ((advice, scaled.advise(cases)), (played, scaled.replay(truth))):
            pd.testing.assert_series_equal(*(df.loc[case].dropna() for df in (found, right)))
    tree, right = policy.tree({}, weights=64, n_cases=30), scaled.tree({}, n_cases=30)
    pd.testing.assert_frame_equal(tree.to_frame(), right.to_frame(), rtol=1e-3)
    assert policy.advise({}, weights=0).loc[0, ["gain", "risk"]].tolist() == [0, 0]


def test_a_weight_is_a_factor_in_close_calls_too():
    cases = pd.DataFrame({"a1": np.linspace(-3, 3, 25), "a2": 0.0})
    weighted, scaled = policy_with(4).advise(cases, weights=8), policy_with(32).advise(cases)
    assert (weighted["gain"] / weighted["price"]).between(1, 1.5).any()
    pd.testing.assert_frame_equal(weighted, scaled)


def test_row_weights_apply_by_id_as_in_decide():
    weights = pd.Series({"r1": 50.0, 0: 9.0}, name="stake")
    run = history().variant(criterion=ba.RiskReduction(10, row_weights=weights))
    policy, cases = run.policy(), known(3)
    np.testing.assert_allclose(policy.advise(cases)["risk"], run.decide(cases)["risk"], 0.2)
    assert policy.advise({}).equals(policy.advise({}, weights=1))
    with pytest.warns(UserWarning, match="`weights='stake'`"):
        policy.advise(cases.assign(stake=3))
    with pytest.raises(ValueError, match="'r1' needs a weight"):
        policy.advise(cases.assign(stake=[1, None, 2]), weights="stake")
    with pytest.raises(ValueError, match="PredictiveInformation has none"):
        run.variant(criterion=ba.PredictiveInformation()).policy().advise({}, weights=2)


@pytest.mark.slow
@pytest.mark.parametrize("source", ["--table h.csv --settings s.toml", "--journal j.jsonl"])
def test_the_command_line_takes_weights_from_the_cases(source, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    known(60).assign(stake=2).to_csv("h.csv", index=False)
    settings = 'label = "y"\nloss = 10\nrow_weights = "stake"\nprices = { a1 = 1 }'
    (tmp_path / "s.toml").write_text(settings)
    main(["ask", "j.jsonl", "w.csv", "--table", "h.csv", "--settings", "s.toml"])

    def advice(cases):
        (tmp_path / "c.csv").write_text(cases)
        capsys.readouterr()
        assert main(["advise", "c.csv", *source.split(), "--csv"]) == 0
        out, err = capsys.readouterr()
        return pd.read_csv(io.StringIO(out)), err

    (weighted, quiet), (plain, warned) = advice("b1;stake\n0;0,01\n0;100\n"), advice("b1\n0\n")
    assert weighted["item"].isna().tolist() == [True, False]
    assert not quiet and "lack the column 'stake'" in warned
    np.testing.assert_allclose(weighted["risk"] / plain["risk"][0], [0.01, 100], 1e-4)
