"""What must hold for every model, outcome and loss together."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.datasets import load_diabetes

import bayesacq as ba
from tests import brute_force
from tests.tables import PRICES, hide, known, table

ROWS, LABELLED, TARGETS = 70, 30, 16
ERROR = 0.3  # of the rough annotator: a chance, or a deviation on the scale of the link


def truth_of(outcome):
    if outcome.endswith("classes"):
        truth = known(ROWS, classes=2 if outcome == "two classes" else 3)
        return truth.assign(y=pd.factorize(truth["y"])[0] * 1.0)
    rng, truth = np.random.default_rng(1), known(ROWS)
    eta = truth.iloc[:, :4] @ [0.4, -0.2, 0.4, 0.2] + 0.5 * rng.normal(size=ROWS)
    labels = {
        "ordinal": np.digitize(eta, [-0.7, 0, 0.7]),
        "continuous": 1e6 + eta,  # far from zero, where single precision would not do
        "positive": np.exp(1.2 * eta),
        "small counts": rng.poisson(np.exp(0.3 + eta / 2)),
        "large counts": rng.poisson(np.exp(3.7 + eta / 3)),
    }
    return truth.assign(y=1.0 * labels[outcome])


def losses_of_number(limit, width):
    """Each decision is close to a toss-up near `limit`. A step and a bend lie off every grid."""
    return {
        "squared": 3 / width**2,
        "absolute": ba.AbsoluteError(2 / width),
        "threshold": ba.Threshold(limit, miss=5, false_alarm=3),
        "for each unit": ba.Actions({"act": 10, "wait": (9.5 - 2 * limit / width, 2 / width)}),
        "functions": ba.Actions(
            {
                "step": lambda y: 4 * (y >= limit),
                "bend": lambda y: 1 + min(max(limit + width - y, 0) / width, 3),
            }
        ),
    }


LOSSES = {
    "two classes": {"mistakes": 10, "matrix": [[0, 30], [3, 3], [9, -1]]},
    "three classes": {"mistakes": 10, "matrix": [[0, 30, 8], [10, 0, 12], [5, 20, 0]]},
    "ordinal": {"mistakes": 10} | dict(list(losses_of_number(1, 1).items())[1:]),
    "continuous": losses_of_number(1e6 + 0.25, 1),
    "positive": losses_of_number(1.25, 1),
    "small counts": losses_of_number(1, 1),
    "large counts": losses_of_number(43, 14),
}
# Those of the dense grid, with every limit above among them.
EDGES = {
    "continuous": 1e6 + np.linspace(-10, 10, 641),
    "positive": 1.25 * np.exp(np.linspace(-14, 14, 701)),
    "small counts": np.arange(90) - 0.5,
    "large counts": np.arange(360) - 0.5,
}
MODELS = {
    "linear": (ba.MarginalLogistic(), LOSSES),
    "process": (ba.GaussianProcess(inducing=24), LOSSES),
    "default": (None, LOSSES),
    # With the default draws, it would leave out what a label teaches about other rows.
    "joint mixture": (ba.JointMixture(draws=4096), ["two classes", "three classes", "ordinal"]),
    "co-training": (ba.CoTraining(), ["two classes", "three classes"]),
}
PAIRS = [(model, outcome) for model, (_, outcomes) in MODELS.items() for outcome in outcomes]
TRIPLES = [(model, outcome, loss) for model, outcome in PAIRS for loss in LOSSES[outcome]]
NUMBERS = [(model, outcome) for model, outcome in PAIRS if outcome in EDGES]


@cache
def base(model, outcome):
    truth = truth_of(outcome)
    on = table(
        hide(truth, LABELLED),
        outcome={"two": "classes", "three": "classes", "small": "count", "large": "count"}.get(
            outcome.split()[0], outcome
        ),
        targets=truth.index[-TARGETS:],
        prices={**PRICES, "y": pd.Series(1.0, truth.index[-3:])},
        annotators={
            name: ba.Annotator(pd.Series(1.0, truth.index[-3:]), error)
            for name, error in {"precise": 1e-4, "rough": ERROR}.items()
        },
    )
    parts = {} if model == "joint mixture" else {"inference": ba.Laplace(512)}
    return ba.Study(on, MODELS[model][0], kinds=["label"], random_seed=0, **parts)


@cache
def dense(model, outcome):
    fit = base(model, outcome).fit
    return brute_force.on_grid(fit, fit.targets, EDGES.get(outcome))


@cache
def answered(model, outcome, source):
    run, labels = base(model, outcome).variant(), truth_of(outcome)["y"]
    run.enter({(row, source): labels[row] for row in run.table.targets})
    return run


def under(run, loss, kinds=("label",)):
    """The study under this loss. Its seed would give the same fit again, so that is shared."""
    other = run.variant(criterion=ba.RiskReduction(loss), kinds=kinds)
    other._fits.latest, other._fits.fitter = run.fit, run._fits.fitter
    return other


def answers_given_labels(run, source, labels, edges):
    """P(answer | label) on the dense grid, from the annotator's stated error."""
    error = run.table.confusion(source)
    if run.table.classes or not error:
        return error if run.table.classes else np.eye(len(labels))
    link = {"continuous": np.array, "positive": np.log, "count": lambda y: np.log(y + 0.5)}
    link = link[run.table.outcome]
    below = stats.norm.cdf(link(edges[1:-1]), link(labels)[:, None], error)
    return np.diff(below, prepend=0, append=1)


@pytest.mark.parametrize(("model", "outcome", "name"), TRIPLES)
def test_risks_and_gains_are_those_of_a_dense_grid(model, outcome, name):
    loss, (labels, chances) = LOSSES[outcome][name], dense(model, outcome)
    run, numeric = under(base(model, outcome), loss), outcome in EDGES
    exact = brute_force.risks(loss, labels, chances.mean(-1), numeric)
    stated = run.decide().loc[run.table.targets, "risk"]
    np.testing.assert_allclose(stated, exact, rtol=0.03, atol=0.005 * np.abs(exact).mean())

    gains = run.rank().set_index(["item", "row"])
    for source in ("y", "rough"):
        likelihood = answers_given_labels(run, source, labels, EDGES.get(outcome))
        own, others = brute_force.fall_in_risk(loss, labels, chances, -1, likelihood, numeric)
        gain, mcse = gains.loc[(source, run.table.ids[-1]), ["gain", "mcse"]]
        assert gain == pytest.approx(own + others, abs=3 * mcse + 0.05 * (own + others))

    # A precise answer is worth as much as the label.
    precise, label = (gains.loc[source].sort_index() for source in ("precise", "y"))
    np.testing.assert_allclose(precise["gain"], label["gain"], 0.05, 2 * label["mcse"].max())


@pytest.mark.parametrize(("model", "outcome", "name"), TRIPLES)
def test_a_precise_answer_is_the_label(model, outcome, name):
    run, loss = base(model, outcome), LOSSES[outcome][name]
    measured, certain = (
        under(answered(model, outcome, source), loss).decide().loc[run.table.targets]
        for source in ("precise", "y")
    )
    at_stake = np.ptp(under(run, loss).decide()["risk"])
    np.testing.assert_allclose(measured["risk"], certain["risk"], atol=0.01 * at_stake)
    if certain["decision"].dtype == float:
        np.testing.assert_allclose(measured["decision"], certain["decision"], rtol=0, atol=1e-3)
    else:
        assert measured["decision"].tolist() == certain["decision"].tolist()


@pytest.mark.parametrize(("model", "outcome", "name"), TRIPLES)
def test_a_policy_decides_as_its_study(model, outcome, name):
    run = under(base(model, outcome), LOSSES[outcome][name], kinds=["label", "view"])
    cases = pd.concat([truth_of(outcome)[-4:], run.table.frame[-6:-4]]).drop(columns="y")
    advice = run.policy(look_ahead=False).advise(cases)
    pd.testing.assert_frame_equal(advice[["decision", "risk"]], run.decide(cases), rtol=1e-4)


@pytest.mark.parametrize(("model", "outcome"), NUMBERS)
def test_every_loss_sees_the_predicted_distribution(model, outcome):
    run, (labels, chances) = base(model, outcome), dense(model, outcome)
    predicted, below = run.predict().loc[run.table.targets], chances.mean(-1).cumsum(1)

    def decided(loss):
        return under(run, loss).decide().loc[run.table.targets]

    def assert_is_quantile(found, level):
        """Within a hundredth of chance; for a count, of the step that holds the level."""
        step = 0.5 if "counts" in outcome else 0
        ends = [
            [np.interp(y + side, EDGES[outcome][1:], own, left=0) for y, own in zip(found, below)]
            for side in (-step, step)
        ]
        assert np.all(np.array(ends[0]) < level + 0.01)
        assert np.all(np.array(ends[1]) > level - 0.01)

    close = {"rtol": 0, "atol": 1e-3 * predicted["sd"].min()}
    for_each_unit = decided(ba.Actions({"leave": (0, 1), "insure": 1e12}))
    np.testing.assert_allclose(for_each_unit["risk"], predicted["mean"], **close)
    as_function = decided(ba.Actions({"leave": lambda y: y, "insure": 1e12}))
    np.testing.assert_array_less(
        abs(as_function["risk"] - predicted["mean"]), predicted["sd"] / 100
    )
    np.testing.assert_allclose(decided(1)["decision"], predicted["mean"], **close)
    np.testing.assert_allclose(decided(1)["risk"], predicted["sd"] ** 2, rtol=1e-3)
    assert_is_quantile(decided(ba.AbsoluteError())["decision"], 0.5)
    assert_is_quantile(predicted["low"], 0.05)
    assert_is_quantile(predicted["high"], 0.95)

    # A rare and ruinous miss, far out in the first target's tail.
    at = below[0].searchsorted(1 - 1e-4)
    limit, chance = (
        EDGES[outcome][at + 1],
        chances.mean(-1)[0, labels > EDGES[outcome][at + 1]].sum(),
    )
    step = ba.Actions({"below": lambda y: 1e4 * (y > limit), "above": 1e9})
    for loss in (ba.Threshold(limit, miss=1e4, false_alarm=1e9), step):
        assert decided(loss)["risk"].iloc[0] == pytest.approx(1e4 * chance, rel=0.06)


@pytest.mark.parametrize(("model", "outcome"), [p for p in NUMBERS if "counts" not in p[1]])
@pytest.mark.parametrize(("level", "tolerance"), [(1e-3, 0.01), (1e-4, 0.03)])
def test_the_chance_of_a_far_tail_is_that_of_a_dense_grid(model, outcome, level, tolerance):
    fit, (labels, chances) = base(model, outcome).fit, dense(model, outcome)
    predictive = fit.predict(fit.cases(fit.targets))
    for target, exact in enumerate(chances.mean(-1)):
        limit = EDGES[outcome][exact.cumsum().searchsorted(1 - level) + 1]
        nodes = predictive[[target]].split_at([limit]).nodes()
        found = nodes.chances.mean(-1)[nodes.values > limit].sum()
        assert found == pytest.approx(exact[labels > limit].sum(), rel=tolerance)


def test_one_wild_draw_does_not_thin_the_tails_of_the_others():
    df = load_diabetes(as_frame=True, scaled=False).frame[:120]
    df.loc[30:, "target"] = np.nan
    table = ba.Table(df, label="target", outcome="continuous")
    fit = ba.Study(table, ba.MarginalLogistic(), random_seed=1).fit
    predictive = fit.predict(fit.cases(np.array([103])))
    found, exact = (
        nodes.chances.mean(-1)[nodes.values > 329].sum()
        for nodes in (predictive.split_at(at).nodes() for at in ([329], np.arange(-991, 2000, 10)))
    )
    assert exact == pytest.approx(1e-3, rel=0.5)
    assert found == pytest.approx(exact, rel=0.02)


@cache
def with_no_target_in_doubt(model, outcome):
    run, labels = base(model, outcome).variant(kinds=["label", "view"]), truth_of(outcome)["y"]
    run.enter({(row, "y"): labels[row] for row in run.table.targets})
    run.set_prices({"y": pd.Series(1.0, run.table.ids[LABELLED : LABELLED + 3])})
    return run


@pytest.mark.parametrize(("model", "outcome", "name"), TRIPLES)
def test_nothing_is_worth_buying_once_every_target_is_known(model, outcome, name):
    run = under(with_no_target_in_doubt(model, outcome), LOSSES[outcome][name], ["label", "view"])
    ranking = run.rank()
    assert len(ranking) >= 3
    assert (ranking["gain"] == 0).all()
    assert run.ask_batch(2) == []
    assert run.decide(run.table.frame[:0]).empty
    assert run.predict(run.table.frame[:0]).empty


@pytest.mark.slow
@pytest.mark.parametrize("name", ["squared", "absolute"])
@pytest.mark.parametrize("outcome", EDGES)
def test_a_report_says_that_known_labels_lose_nothing(outcome, name, tmp_path):
    run = under(with_no_target_in_doubt("linear", outcome), LOSSES[outcome][name])
    assert "they would lose nothing" in ba.report(run, tmp_path / "a.html").read_text("utf-8")


@pytest.mark.parametrize("population", [None, 1000])
def test_only_a_study_without_a_population_is_told_to_give_one(population):
    criterion = ba.RiskReduction(1e-3, population=population)
    run = with_no_target_in_doubt("linear", "two classes").variant(criterion=criterion)
    assert run.ask() is None
    assert ("`population`" in run.stop_reason) == (population is None)
