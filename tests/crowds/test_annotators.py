"""What a study does with annotators whose errors it learns."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pymc as pm
import pytest

import bayesacq as ba
from bayesacq.analysis.on_offer import deciding_values
from bayesacq.cli.rank import print_ranking
from tests.annotated import of_classes, of_numbers, table_of

LINEAR = ba.MarginalLogistic()


def study(table, loss=100, **settings):
    return ba.Study(table, LINEAR, ba.RiskReduction(loss), random_seed=0, **settings)


def mistakes(run, truth):
    return (run.decide()["decision"] != truth["y"]).sum()


def test_accuracies_are_learned_and_a_new_annotator_starts_from_the_others():
    truth = of_classes({"a": 0.05, "b": 0.3, "c": (0, 0.6), "liar": 0.9, "new": 0.2}, 300)
    found = ba.annotator_accuracy(study(table_of(truth.assign(new=np.nan), 40)))
    actual = truth[found.index].eq(truth["y"], axis=0).mean()
    assert list(found.columns) == ["answers", "accuracy", "low", "high"]
    assert found["answers"].tolist() == [300] * 4 + [0]
    np.testing.assert_allclose(found["accuracy"][:4], actual[:4], atol=0.06)
    assert (width := found["high"] - found["low"])["new"] > 3 * width["b"]


def test_a_bias_and_a_noise_are_learned_and_allowed_for():
    truth = of_numbers({"high": (8, 2), "vague": (0, 9)}, 150)
    run = study(table_of(truth, 15))
    found = ba.annotator_accuracy(run)
    np.testing.assert_allclose(found[["bias", "noise"]], [[8, 2], [0, 9]], atol=1.5)
    errors = (run.decide()["decision"] - truth["y"])[15:]
    assert abs(errors.mean()) < 1.5
    assert run.risk / 100 == pytest.approx((errors**2).sum(), rel=0.5)


def test_the_doubt_about_a_bias_is_in_every_prediction():
    truth = of_numbers({"high": (8, 2)}, 150)
    spreads = [
        ba.to_arviz(study(table_of(truth, 2, errors={"high": error})), top=0)["posterior"]["mu"]
        .mean("row")
        .std()
        for error in (None, 2)
    ]
    assert spreads[0] > 2 * spreads[1]


@pytest.mark.parametrize("features", [False, True])
def test_ten_votes_are_no_certainty(features):
    truth = of_classes(dict.fromkeys("abcdefghij", 0.1), 300, shared=0.15)
    run = study(table_of(truth, 60, features=features), 1)
    assert 0.6 < run.risk / mistakes(run, truth) < 1.6


def test_features_do_not_vouch_for_an_annotator_who_sees_only_them():
    truth = of_classes({"llm": 0}, 400).assign(llm=lambda df: 1.0 * (df["x"] > 0))
    run = study(table_of(truth, 40), 1)
    assert 0.6 < run.risk / mistakes(run, truth) < 1.6


def test_a_tight_prior_is_about_the_whole_error():
    prior, truth = partial(pm.Beta, alpha=50, beta=950), of_classes({"a": 0, "b": 0})
    found = ba.annotator_accuracy(study(table_of(truth, 20, 0, {"a": prior}, False)))
    assert found.loc["a", "accuracy"] == pytest.approx(0.95, abs=0.01)


def test_a_prior_that_is_no_chance_is_refused():
    table = table_of(of_classes({"a": 0.2}), errors={"a": partial(pm.Normal, mu=0, sigma=1)})
    with pytest.raises(ValueError, match="error of 'a' must lie between 0 and 1"):
        study(table)


def test_a_true_label_is_bought_as_a_test_of_the_annotator():
    """The rows on sale are no targets, and without features they teach nothing else of those."""
    truth = of_classes({"a": 0.1, "b": 0.4}, 200)
    prices = {"y": pd.Series(20, range(20))}
    on = partial(table_of, truth, 0, features=False, prices=prices, targets=range(20, 200))
    tables = on(price=None), on(price=None, errors={"a": 0.1, "b": 0.4})
    learned, stated = (study(table).rank()["gain"].max() for table in tables)
    assert learned > 20
    assert learned > 2 * stated


@pytest.mark.slow
def test_the_money_goes_to_the_skilled():
    truth = of_classes({"poor": 0.45, "good": 0.05, "worse": 0.5}, 50)
    run = study(table_of(truth, 12, 0, features=False), budget=60)
    asked = ba.simulate(run, truth, progressbar=False)["item"].value_counts()
    assert asked.idxmax() == "good"
    assert mistakes(run, truth) < (truth["poor"] != truth["y"])[12:].sum() / 2


def test_worth_counts_what_an_answer_shows_of_whom_to_ask():
    ranked = study(table_of(of_classes(dict.fromkeys("abcd", 0.2)), answered=0), budget=50).rank()
    assert ranked.loc[0, "why"] == "also shows whom to ask later"
    assert ranked.loc[0, "worth"] > ranked.loc[0, "gain"]


def test_several_opinions_are_bought_where_one_cannot_change_a_decision():
    df = pd.DataFrame({"y": [0] * 85 + [1] * 15 + [None] * 20})
    annotators = dict.fromkeys("abcde", ba.Annotator(1, 0.25))
    run = ba.Study(ba.Table(df, label="y", annotators=annotators), None, ba.RiskReduction(1000))
    assert (run.rank()["net"] < 0).all()
    assert run.ask() is not None


def test_of_very_many_pairs_the_leader_is_as_good_as_of_all(monkeypatch):
    errors = dict(zip("abcdefghijklmnopqrst", np.linspace(0.05, 0.5, 20)))
    table, plain = table_of(of_classes(errors), answered=0.1), ba.RiskReduction(100, plan=False)
    leader = ba.Study(table, LINEAR, plain, random_seed=0).ask()
    monkeypatch.setattr("bayesacq.criteria.reweighting.MAX_PAIRS", 10_000)
    ranked = ba.Study(table, LINEAR, plain, random_seed=0).rank()
    assert ranked["gain"][ranked["purchase"] == leader].item() > 0.75 * ranked["gain"].max()


def test_unsure_is_paid_once_tells_nothing_and_is_kept(tmp_path):
    run = study(table_of(of_classes({"a": 0.1}, 30), 10, 0), path=tmp_path / "j.jsonl")
    purchase = run.ask()
    for _ in range(2):
        run.tell(purchase, " Unsure")
    for each in (run, ba.Study.load(tmp_path / "j.jsonl"), pickle.loads(pickle.dumps(run))):
        assert (each.spent, each.pending) == (1, [])
        assert each.table.answers.loc[purchase.rows[0], "a"] == "unsure"
        assert purchase not in list(each.rank()["purchase"])
        assert each.fit.rows.labelled.sum() == 10
    run.correct(purchase.rows[0], {"a": 1})
    assert run.table.answers.loc[purchase.rows[0], "a"] == 1


def test_answers_load_from_columns_and_show_the_classes():
    df = pd.DataFrame({"y": None, "a": ["cat", "Dog ", "unsure"], "b": ["cat", "dog", "dog"]})
    table = ba.Table(df, label="y", annotators=dict.fromkeys("ab", ba.Annotator(1)))
    assert (table.classes, table.features) == (("cat", "dog"), ())
    assert table.answers["a"].tolist() == ["cat", "dog", "unsure"]
    pd.testing.assert_frame_equal(ba.Table.from_dict(table.to_dict()).answers, table.answers)


def test_an_answer_that_is_no_class_is_named():
    df, annotators = pd.DataFrame({"y": ["no", "yes"], "a": ["no", "skip"]}), {"a": ba.Annotator(1)}
    with pytest.warns(UserWarning, match=r"answered \['skip'\]"):
        ba.Table(df, label="y", annotators=annotators)
    with pytest.raises(ValueError, match="'a' is 'skip' in row 1"):
        ba.Table(df, label="y", classes=["no", "yes"], annotators=annotators)


def test_answers_load_from_a_file(tmp_path):
    (tmp_path / "t.csv").write_text("id;y;llm\n1;0;0\n2;;1\n3;;Unsure\n")
    (tmp_path / "s.toml").write_text('label = "y"\nloss = 9\n[annotators.llm]\nprice = 1\n')
    table = ba.read_table(tmp_path / "t.csv", tmp_path / "s.toml")
    assert (table.learned, table.classes, table.features) == (("llm",), (0, 1), ())
    assert table.answers["llm"].tolist()[:3] == [0, 1, "unsure"]


def test_simulate_never_asks_for_an_answer_that_is_not_there(monkeypatch):
    truth = of_classes({"a": 0.1, "b": 0.1}, 30)
    run, asked, ask = study(table_of(truth, 10, 0), budget=4), [], ba.Study.ask_batch
    monkeypatch.setattr(ba.Study, "ask_batch", lambda *a: asked.extend(got := ask(*a)) or got)
    ba.simulate(run, truth.assign(a=np.nan), progressbar=False)
    assert [purchase.item for purchase in asked] == ["b"] * 4
    with pytest.raises(ValueError, match="lacks the column 'b'"):
        ba.simulate(run, truth.drop(columns="b"))


@pytest.mark.parametrize(
    ("labelled", "error", "status", "words"),
    [
        (0, None, "warning", "cannot yet tell the accuracy of 'a'"),
        (100, None, "ok", "tell each"),
        (100, 0.05, "warning", "'a' is wrong in"),
        (100, partial(pm.Beta, alpha=5, beta=95), "warning", "where the prior expects"),
    ],
)
def test_diagnose(labelled, error, status, words):
    table = table_of(of_classes({"a": 0.35}), labelled, 1, {"a": error}, False)
    found = ba.diagnose(ba.Study(table, random_seed=0)).frame.loc["annotators"]
    assert found["status"] == status
    assert words in found["finding"]


def test_a_variant_learns_an_error_that_was_stated():
    run = study(table_of(of_classes({"a": 0.35}), 60, errors={"a": 0.05}))
    assert ba.annotator_accuracy(run).loc["a", "low"] == pytest.approx(0.95)
    assert ba.annotator_accuracy(run.variant(priors={"a": None})).loc["a", "high"] < 0.8


@pytest.mark.slow
def test_priors_are_journalled(tmp_path):
    table = table_of(
        of_classes({"a": 0.2, "b": 0.2}), errors={"a": partial(pm.Beta, alpha=2, beta=8)}
    )
    crowd = ba.Crowd(shared=partial(pm.Beta, alpha=20, beta=60))
    run = study(table, crowd=crowd, path=tmp_path / "j.jsonl")
    assert ba.Study.load(tmp_path / "j.jsonl").risk == run.risk != study(table).risk


def test_too_many_annotators_are_refused():
    with pytest.raises(ValueError, match="2,001 annotators to learn; the limit is 2,000"):
        ba.Table(of_classes({}), label="y", annotators=dict.fromkeys(range(2001), ba.Annotator(1)))


def test_late_true_labels_overturn_an_annotator():
    truth = of_classes({"liar": 0.9}, 200)
    run = study(table_of(truth, 0))
    run.enter({(row, "y"): truth["y"][row] for row in range(20)})
    assert ba.annotator_accuracy(run).loc["liar", "high"] < 0.3


@pytest.mark.slow
def test_diagnose_sees_copies_that_outvote_better_annotators():
    truth = of_classes({"a": 0.3, "good": 0.1, "fine": 0.1}, 200)
    found = ba.diagnose(study(table_of(truth.assign(copy=truth["a"]), 40))).frame.loc["annotators"]
    assert "copy each other" in found["advice"]


@pytest.mark.parametrize("spoil", [lambda a: a + 200, lambda a: 10 * a, lambda a: a / 10])
def test_one_far_annotator_does_not_spoil_another(spoil):
    truth = of_numbers({"a": (0, 2), "b": (0, 4)}, 150)
    run = study(table_of(truth.assign(a=spoil(truth["a"]))), 1)
    assert ((run.decide()["decision"] - truth["y"]) ** 2).sum() < 2000


@pytest.mark.parametrize("slip", [9999, 558])
def test_a_slip_in_an_answer_is_named_and_left_out(slip):
    truth = of_numbers({"a": (0, 1), "b": (3, 6)})
    truth.loc[100, "a"] = slip
    with pytest.warns(UserWarning, match=f"'a' has answered {slip} in row 100"):
        decided = study(table_of(truth)).decide()
    assert decided.loc[100, "decision"] == pytest.approx(truth.loc[100, "y"], abs=15)


def test_answers_are_journalled_under_any_ids(tmp_path):
    ids = pd.MultiIndex.from_product([["p", "q"], [1, 2]])
    df = pd.DataFrame({"y": [0, 1, None, None], "a": [0, None, "unsure", 1]}, ids)
    table = ba.Table(df, label="y", annotators={"a": ba.Annotator(1)})
    ba.Study(table, path=tmp_path / "j.jsonl")
    pd.testing.assert_frame_equal(ba.Study.load(tmp_path / "j.jsonl").table.answers, table.answers)


def test_a_replay_hides_the_answers():
    sizes, annotators = {"for_sale": 20, "targets": 20}, {"a": ba.Annotator(1)}
    table = ba.make_replay(of_classes({"a": 0.2}), label="y", annotators=annotators, **sizes)
    assert (table.features, table.answers.count().sum()) == (("x", "z"), 0)


def test_answers_that_are_not_read_are_named():
    truth = of_classes({"LLM ": 0.2})
    with pytest.warns(UserWarning, match="'LLM ' is not read as the answers of 'llm'"):
        ba.Table(truth, label="y", annotators={"llm": ba.Annotator(1)})
    with pytest.warns(UserWarning, match="without the answers of"):
        study(table_of(truth)).decide(truth)


@pytest.mark.slow
def test_an_annotator_who_is_always_unsure_is_given_up():
    truth = of_classes({"a": 0.1, "b": 0.1}, 40).assign(a="unsure")
    table = table_of(truth, 10, 0, features=False).with_prices({"b": 2})
    asked = ba.simulate(study(table, budget=30), truth, progressbar=False)["item"].value_counts()
    assert asked["a"] < asked["b"]


@pytest.mark.slow
@pytest.mark.parametrize("features", [False, True])
@pytest.mark.parametrize("slope", [0, 0.5, 1])
def test_an_annotator_who_compresses_the_scale_is_allowed_for(slope, features):
    truth = of_numbers({"a": (0, 2), "b": (2, 5)}, 400)
    truth["a"] += (slope - 1) * (truth["y"] - 50)
    run = study(table_of(truth, 100, features=features), 1)
    found = ba.annotator_accuracy(run)
    np.testing.assert_allclose(found["slope"], [slope, 1], atol=0.15)
    errors = truth["a"] - truth["y"]
    assert found.loc["a", "accuracy"] == pytest.approx((errors**2).mean() ** 0.5, rel=0.25)
    made = ((run.decide()["decision"] - truth["y"]) ** 2).sum()
    assert 0.7 < run.risk / made < 1.4


@pytest.mark.slow
def test_a_study_without_features_is_diagnosed_and_reported(tmp_path):
    truth = of_classes({"a": 0.1, "b": 0.2, "c": 0.3}, 100)
    run = study(table_of(truth, 15, 0.5, features=False, prices={"y": 10}))
    ba.simulate(run, truth, steps=6, progressbar=False)
    assert {"promises", "annotators"} <= set(ba.diagnose(run).frame.index)
    ba.report(run, tmp_path / "report.html")


def test_a_reversed_crowd_is_learned_or_warned_of():
    truth = of_classes({"a": 0.9, "b": 0.9, "c": 0.85})
    for seed in range(3):
        run = ba.Study(table_of(truth, 30), LINEAR, random_seed=seed)
        is_warned = any("reversed" in verdict.advice for verdict in run.fit.check_inference())
        assert is_warned or ba.annotator_accuracy(run).loc["a", "accuracy"] < 0.2


def test_an_annotator_may_be_given_a_price_later():
    truth = of_classes({"a": 0.2, "late": 0.1})
    run = study(table_of(truth.assign(late=np.nan), price=None))
    run.set_prices({"late": 1})
    assert run.ask().item == "late"


def test_what_shows_a_ranking_shows_the_worth_that_orders_it(capsys):
    truth = of_classes({"a": 0.05, "b": 0.3, "c": 0.4, "d": 0.2})
    run = study(table_of(truth, 10, 0.1), budget=60)
    best = run.rank().head(15)
    assert not best["gain"].is_monotonic_decreasing
    assert deciding_values(best).is_monotonic_decreasing
    print_ranking(run, 15)
    assert "Best worth per price first" in capsys.readouterr().out
    [axes] = ba.plot_ranking(run).axes
    assert "shows whom to ask, at this worth" in axes.get_legend_handles_labels()[1]


@pytest.mark.parametrize("order", [lambda y: (y - 50).abs(), lambda y: y])
def test_true_labels_that_are_central_or_lowest_do_not_set_the_units(order):
    truth = of_numbers({"a": (0, 3)}).sort_values("y", key=order, ignore_index=True)
    run = study(table_of(truth, 8), 1)
    assert run.fit.rows.outcome.scale == pytest.approx(truth["y"].std(), rel=0.2)


def test_true_labels_may_all_be_equal():
    truth = of_numbers({"a": (200, 3)})
    truth.loc[:9, "y"] = 50
    assert np.isfinite(study(table_of(truth, 10), 1).risk)


def test_an_annotator_who_always_says_the_same_is_found_out():
    truth = of_numbers({"a": (0, 3)}).assign(b=50.0)
    run = study(table_of(truth), 1)
    assert ba.annotator_accuracy(run).loc["b", "slope"] == pytest.approx(0, abs=0.01)
    assert not any(verdict.failed for verdict in run.fit.check_inference())
