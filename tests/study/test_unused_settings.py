"""A setting that can have no effect is named once, and ordinary ones are left in peace."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
import pymc as pm
import pytest

import bayesacq as ba
from bayesacq.analysis.diagnostics.ranking import members
from tests import tables
from tests.tables import PRICES, hide, known, study, table

GAMMA, NORMAL = partial(pm.Gamma, alpha=3, beta=1), partial(pm.Normal, mu=0, sigma=1)
COLUMNS = ["a1", "a2", "b1", "b2"]
NURSE = {"nurse": ba.Annotator(0.01, 0.2)}


def warned(call):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        call()
    assert {warning.filename for warning in caught} <= {__file__, tables.__file__}
    return [str(warning.message) for warning in caught]


def started(settings):
    of_table = {n: v for n, v in settings.items() if n in ("prices", "setup_prices", "annotators")}
    return study(table(**of_table), **{n: v for n, v in settings.items() if n not in of_table})


UNUSED = {
    "`ridge`": {"classifier": ba.MarginalLogistic(ridge=GAMMA, weights=NORMAL)},
    "`alignment`": {
        "classifier": ba.Average(ba.MarginalLogistic(alignment=NORMAL, weights=NORMAL))
    },
    "`weights`": {
        "classifier": ba.MarginalLogistic(weights=NORMAL, priors=dict.fromkeys(COLUMNS, NORMAL))
    },
    "`kernel_width`,": {"classifier": ba.CoTraining(basis="graph", kernel_width=1)},
    "`kernel_width`": {"classifier": ba.CoTraining(graph=None, kernel_width=1)},
    "`shared`": {"classifier": ba.CoTraining(basis="linear", shared=lambda name: 2.0)},
    "`ridge_per`": {"classifier": ba.CoTraining(ridge=None, ridge_per="weight")},
    "`draws`": {"classifier": ba.JointMixture(draws=512, inference=ba.NUTS())},
    "`trust`": {"classifier": ba.Average(ba.MarginalLogistic(), trust=5)},
    "`inference`, NUTS": {"classifier": ba.JointMixture(), "inference": ba.NUTS()},
    "`inference`, Laplace": {
        "classifier": ba.Average(ba.JointMixture()),
        "inference": ba.Laplace(4096),
    },
    "`mixture`": {"classifier": ba.JointMixture(), "mixture": ba.Mixture(3)},
    "`rank`": {"mixture": ba.Mixture(rank=2)},
    "prior on `weights`": {"mixture": ba.Mixture(1, weights=NORMAL)},
    "`plug_in`": {"criterion": ba.InformationGain(plug_in=True)},
    "`population` is 5": {"criterion": ba.RiskReduction(10, 5)},
    "`population` is 6": {"criterion": ba.PredictiveInformation(population=6)},
    "'R31'": {"criterion": ba.RiskReduction(10, row_weights={"r30": 2, "R31": 5})},
    "columns 'a1'": {"prices": {"y": 1, "a1": 1}},
    "columns 'b1'": {"prices": PRICES | {"b1": 1}, "kinds": ["row"]},
    "`setup_prices` of 'a'": {"setup_prices": {"a": 5}},
    "`annotators` 'nurse'": {"annotators": NURSE, "kinds": ["view"]},
    '"cell" matches nothing': {"kinds": ["view", "cell"]},
    '"row" matches nothing': {"prices": {"y": 1}, "kinds": ["label", "row"]},
    '"deployment" matches nothing': {"prices": {"y": 1}, "kinds": "deployment"},
    '"label" matches nothing': {"prices": {"a": 1}, "kinds": "label"},
}
ORDINARY = [
    {"classifier": None, "inference": ba.NUTS(), "mixture": ba.Mixture(2)},
    {"classifier": ba.MarginalLogistic(ridge=None, alignment=None, weights=NORMAL)},
    {"classifier": ba.MarginalLogistic(ridge=GAMMA, priors={"a1": NORMAL})},
    {"classifier": ba.JointMixture(draws=512)},
    {"classifier": ba.CoTraining(kernel_width=1), "criterion": ba.InformationGain(plug_in=True)},
    {"mixture": ba.Mixture(covariance="low_rank", rank=2)},
    {"criterion": ba.RiskReduction(10, 1000, row_weights={"r30": 2})},
    {"criterion": ba.RiskReduction(10, row_weights=pd.Series(2, known(200).index))},
    {"prices": {}},
    {"prices": {"y": 1}},
    {"prices": {"a": 1}},
    {"kinds": ["view"]},
    {"kinds": ["label"], "prices": PRICES | {"a1": 1}, "setup_prices": {"a": 5}},
    {"kinds": ["row"], "prices": {"a": 1, "b1": 1}},
    {"setup_prices": {"y": 5}, "annotators": NURSE},
]


@pytest.mark.parametrize("name", UNUSED)
def test_a_setting_without_effect_is_named_once(name):
    studies = []
    [message] = warned(lambda: studies.append(started(UNUSED[name])))
    assert name in message
    assert not warned(lambda: studies[0].variant(budget=3))


@pytest.mark.parametrize("settings", ORDINARY)
def test_ordinary_settings_get_no_warning(settings):
    assert not warned(lambda: started(settings))


def test_a_ridge_for_each_weight_is_honoured_on_the_graph():
    model = ba.CoTraining(basis="graph", ridge_per="weight")
    fit = study(classifier=model).fit
    assert fit.posterior.draws["ridge"].shape[1] == len(fit.model.coords["feature"]) > 4


def test_later_changes_are_looked_at_too(path):
    run = study(path=path)
    assert "`rank`" in warned(lambda: run.variant(mixture=ba.Mixture(rank=2)))[0]
    assert "`rank`" in warned(lambda: ba.Study.load(path, mixture=ba.Mixture(rank=2)))[0]
    assert "'a1', 'y'" in warned(lambda: run.policy(prices={"a1": 1, "y": 1, "b": 2}))[0]
    assert "'a1'" in warned(lambda: run.set_prices({"a1": 1}))[0]
    assert not warned(lambda: (run.set_prices({"a1": 2}), ba.Study.load(path), run.policy()))
    with pytest.raises(ValueError, match="set_budget"):
        ba.Study.load(path, budget=5)


def test_a_comparison_names_what_it_overrides_and_warns_once_for_all_runs():
    variants = {"one": {"budget": 0}, "other": {"budget": 0, "random_seed": 4}}
    settings = {"budget": 9, "mixture": ba.Mixture(rank=2), "classifier": ba.MarginalLogistic()}
    messages = warned(
        lambda: ba.compare(table(), known(), [ba.Random()], seeds=2, variants=variants, **settings)
    )
    assert [message.split("`")[-2 if at == 2 else 3] for at, message in enumerate(messages)] == [
        "random_seed",
        "budget",
        "rank",
    ]


def test_diagnose_says_which_member_keeps_its_own_sampler():
    both = ba.Average(ba.MarginalLogistic(), ba.JointMixture())
    run = study(classifier=both, criterion=ba.Random(), inference=ba.MAP())
    [finding] = members(run)
    assert "MAP does not fit JointMixture" in finding.text


def test_editing_priors_afterwards_does_not_part_a_study_from_its_journal(path):
    means = np.zeros(2)
    priors = {"a1": NORMAL, "a2": NORMAL}
    model = ba.MarginalLogistic(weights=partial(pm.Normal, mu=means, sigma=0.1), priors=priors)
    run = study(classifier=model, path=path)
    means += 5
    priors["b1"] = NORMAL
    for each in (run, ba.Study.load(path)):
        kept = each.parts.classifier
        assert (list(kept.priors), kept.weights.keywords["mu"].tolist()) == (["a1", "a2"], [0, 0])


def test_editing_added_rows_and_prices_afterwards_changes_nothing(path):
    df = hide(known(90)).assign(note="old")
    run, rows, prices = study(table(df[:80]), path=path), df[80:].copy(), pd.Series(1.0, df.index)
    run.add_rows(rows)
    run.set_prices({"a": prices})
    rows.iloc[:, :4], rows.loc[:, "note"], prices[:] = 99.0, "new", 7.0
    pd.testing.assert_frame_equal(run.table.frame, ba.Study.load(path).table.frame)
    assert set(run.table.row_prices("a")) == {1}


@pytest.mark.parametrize(
    "part, name",
    [
        (ba.Laplace, "draws"),
        (ba.Laplace, "warmup"),
        (ba.ADVI, "draws"),
        (ba.NUTS, "draws"),
        (ba.NUTS, "tune"),
        (ba.NUTS, "chains"),
        (ba.JointMixture, "components"),
        (ba.JointMixture, "draws"),
        (ba.Refit, "imputations"),
        (partial(ba.compare, None, None, [ba.Random()]), "seeds"),
        (partial(ba.forecast, None), "futures"),
    ],
)
def test_work_without_end_is_refused(part, name):
    with pytest.raises(ValueError, match=f"`{name}`.*the limit is"):
        part(**{name: 10**30})


def test_too_many_outcomes_to_explain_are_refused():
    small = study(table(hide(known(24))))
    with pytest.raises(ValueError, match=r"`outcomes`.*the limit is"):
        ba.explain(small, small.rank()["purchase"].iloc[0], outcomes=10**12)


@pytest.mark.parametrize(
    "part, settings",
    [
        (ba.RiskReduction, {"population": 1e300}),
        (ba.PredictiveInformation, {"population": 1e300}),
        (ba.RiskReduction, {"population": 10**400}),
        (ba.RiskReduction, {"row_weights": {0: 1e300}}),
    ],
)
def test_a_weight_that_would_overflow_is_refused(part, settings):
    with pytest.raises(ValueError, match=f"`{next(iter(settings))}` must be"):
        part(**settings)


def test_more_inducing_points_than_can_be_fitted_are_refused():
    large = ba.Table(pd.DataFrame({"a": np.arange(4000.0), "y": list("abcde") * 800}), label="y")
    with pytest.raises(ValueError, match=r"16,000 weights.*`inducing`"):
        study(large, classifier=ba.GaussianProcess(inducing=10**7))


def test_a_huge_count_that_the_table_bounds_is_harmless():
    small = table(hide(known(24)))
    assert study(small).ask_batch(10**30) == study(small).ask_batch(len(study(small).rank())) != []
    for model in (ba.GaussianProcess(inducing=10**30), ba.JointMixture(factors=10**30)):
        assert np.isfinite(study(small, classifier=model).risk)
