"""A gain is the expected fall in the stated risk, when the answer is really told and refitted."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import bayesacq as ba
from bayesacq.data.candidates import as_candidates
from tests.tables import known

LABELS, TARGETS, DRAWS, PARTS = 12, 40, 16384, 16
MODELS = {
    "linear": ba.MarginalLogistic(),
    "process": ba.GaussianProcess(inducing=16),
    "joint mixture": ba.JointMixture(draws=4096),
    "co-training": ba.CoTraining(),
    "no signal": ba.NoSignal(),
    "default": None,
}


@cache
def base(model):
    """A weak signal, so that an average is in doubt about its members. Column b1 is for sale."""
    df = known(LABELS + 20 + TARGETS, seed=3, strength=1.0).drop(columns="b2")
    df.loc[df.index[::3], "b1"] = np.nan
    df.loc[df.index[LABELS:], "y"] = None
    views, targets = {"a": ["a1", "a2"], "b": ["b1"]}, df.index[-TARGETS:]
    on = ba.Table(df, label="y", views=views, prices={"y": 1e-3, "b": 1e-3}, targets=targets)
    parts = {} if model == "joint mixture" else {"inference": ba.Laplace(DRAWS)}
    return ba.Study(on, MODELS[model], random_seed=0, **parts)


def leader(run, kind, rows):
    ranking = run.rank().sort_values("gain", ascending=False)
    return ranking[(ranking["kind"] == kind) & ranking["row"].isin(rows)].iloc[0]


def outcomes(run, purchase):
    """Cells and their chances: each class, or evenly spread values of the gap."""
    fit, (row,) = run.fit, purchase.rows
    if purchase.kind == "label":
        return [({"y": label}, p) for label, p in run.predict().loc[row].items()]
    extent = as_candidates(run.table, [purchase]).extent(0)
    experiment = fit.experiment(*extent, None, slice(None), (1, 16), np.random.default_rng(0))
    values = fit.rows.encoder.decode(experiment.x[0])["b1"]
    return [({"b1": b1}, p) for b1, p in zip(values, experiment.likelihood[0].mean(-1)) if p]


def risk_and_variance(run):
    """The stated risk, and its Monte Carlo variance by the spread between blocks of draws."""
    p = run.fit.beliefs(run.fit.targets)
    wrong = p[np.arange(len(p)), p.mean(-1).argmin(1)].sum(0)
    return run.risk, wrong.reshape(PARTS, -1).mean(1).var(ddof=1) / PARTS


def really_told(run, purchase):
    """Over the purchase's outcomes, with errors: the mean fall in stated risk, and the mean regret.

    The fall is the regret of today's decisions, plus a drift of the beliefs that should average to
    zero. Most of the refits' noise is in the drift, so the regret is the sharper test.
    """
    (fall, variance), risk = risk_and_variance(run), run.criterion.decision_risk(run.fit)
    regret, of_regret = 0, 0
    for cells, chance in outcomes(run, purchase):
        after = run.variant()
        # The seed would give the same again.
        after._fits.fitter, after._fits.taught = run._fits.fitter, run.fit
        after.tell(purchase, cells)
        assert after.state.reference_table is run.state.reference_table
        left, of_left = risk_and_variance(after)
        fall, variance = fall - chance * left, variance + chance**2 * of_left
        quarters = np.split(np.arange(after.fit.n_draws), 4)
        regrets = [risk.regret(after.fit.resampled(part)) for part in quarters]
        regret += chance * risk.regret(after.fit)
        of_regret += chance**2 * np.var(regrets, ddof=1) / 4
    return (fall, np.sqrt(variance)), (regret, np.sqrt(of_regret))


ROWS = {
    "labelled": [f"r{at}" for at in range(LABELS)],
    "unlabelled": [f"r{at}" for at in range(LABELS, LABELS + 20)],
    "target": [f"r{at}" for at in range(LABELS + 20, LABELS + 20 + TARGETS)],
}


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    ("kind", "rows"),
    [("label", "unlabelled"), ("label", "target"), ("view", "target"), ("view", "labelled")],
)
def test_a_gain_is_the_expected_fall_in_stated_risk(model, kind, rows):
    run = base(model)
    top = leader(run, kind, ROWS[rows])
    found = really_told(run, top["purchase"])
    # A prediction with gaps is an approximate integral, which a view's values can miss by so much.
    slack = 0.01 if kind == "view" else 0
    for mean, error in found:
        assert top["gain"] == pytest.approx(mean, abs=3 * np.hypot(top["mcse"], error) + slack)


def test_the_default_is_in_doubt_about_its_members_here():
    assert (base("default").fit.model_weights > 0.1).sum() >= 3


@pytest.mark.slow
def test_no_label_is_expected_to_raise_the_defaults_risk():
    run = base("default")
    ranking = run.rank()
    last = ranking[ranking["kind"] == "label"].tail(3)
    falls = pd.DataFrame([really_told(run, purchase)[0] for purchase in last["purchase"]])
    assert (falls[0] > -3 * falls[1]).all()
