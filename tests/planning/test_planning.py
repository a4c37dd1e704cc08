"""A plan for the whole budget: its arithmetic against brute force, and what a study does by it."""

import pickle
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

import bayesacq as ba
from bayesacq.analysis.on_offer import ranking_of
from bayesacq.analysis.reporting.advice import Verdict, advise
from bayesacq.planning import outlook, plan, waiting
from bayesacq.planning.futures import Future
from bayesacq.planning.ranking import rank
from bayesacq.planning.teaching import Teaching
from bayesacq.study.object_codec import decode, encode

VIEWS = {name: [name] for name in "abc"}
LINEAR = ba.MarginalLogistic()


@cache
def truth(numeric=False):
    rng = np.random.default_rng(0)
    df = pd.DataFrame(rng.normal(size=(160, 3)), columns=list(VIEWS))
    eta = df @ [2.5, -1, 0]
    return df.assign(y=eta + rng.normal(size=160) if numeric else eta > rng.logistic(size=160))


def replay(numeric=False, labelled=8, **settings):
    outcome = {"outcome": ba.Continuous(tails=None)} if numeric else {}
    sizes = {"labelled": labelled, "for_sale": 50, "targets": 60, "random_seed": 1}
    return ba.make_replay(truth(numeric), label="y", views=VIEWS, **sizes, **outcome, **settings)


def study(table=None, budget=3, loss=100, path=None, **options):
    criterion = ba.RiskReduction(loss, **options)
    return ba.Study(table or replay(), LINEAR, criterion, budget=budget, path=path, random_seed=0)


@pytest.fixture
def precise_plan(monkeypatch):
    """Where the saving is nearly flat in a run's length, the usual effort leaves that to luck."""
    monkeypatch.setattr(plan, "DRAWS", 1024)
    monkeypatch.setattr(outlook, "FUTURES", 256)


def teaches(run, purchase):
    return purchase.rows[0] not in run.table.targets


def plan_of(run, seed=0):
    return plan.make_plan(ranking_of(run), run.fit, run.budget, np.random.default_rng(seed))


@pytest.mark.parametrize("money", [0, 0.04, 0.3, 1.5, np.inf])
def test_the_knapsack_is_the_linear_programs(money):
    later = plan_of(study()).outlook.waiting
    gains = np.random.default_rng(0).gamma(1, 0.1, (len(later.price), 3))
    count = later.stands_for[later.target]
    one_each = later.target == np.arange(len(later.rows))[:, None]
    for gain, found in zip(gains.T, later.spend(gains, np.full(3, money))[0]):
        best = linprog(
            -count * (gain - later.price) * (later.price <= money),
            np.vstack([one_each, count * later.price]),
            np.append(np.ones(len(later.rows)), min(money, 1e9)),
        )
        assert found == pytest.approx(-best.fun, rel=1e-3, abs=1e-9)


def test_the_sampled_targets_stand_for_all():
    run = study()
    ranking, risk = ranking_of(run), run.criterion.decision_risk(run.fit)
    ranking = ranking[plan_of(run).waits]
    counts, rng = np.zeros(len(run.table.ids)), np.random.default_rng(0)
    for _ in range(1000):
        rows, stands_for = waiting._sample(risk, ranking, rng)
        counts[rows] += stands_for / 1000
    every = np.unique(ranking.candidates.row)
    assert len(rows) == waiting.TARGETS < len(every)
    np.testing.assert_allclose(counts[every], 1, atol=0.25)


def test_a_run_takes_what_explains_most_of_the_stakes_for_its_price():
    run, rng = study(), np.random.default_rng(0)
    ranking = ranking_of(run)
    ranking = ranking[ranking.candidates.of_kind("label")][np.arange(20)]
    signals, root = rng.normal(0, 0.5, (20, 6)).astype("f4"), rng.normal(size=(6, 6))
    stakes, price = root @ root.T, rng.uniform(1, 2, 20)

    def explained(chosen):
        left = np.linalg.inv(np.eye(6) + signals[chosen].T @ signals[chosen])
        return np.trace(stakes @ (np.eye(6) - left))

    alone = np.array([explained([at]) for at in range(20)])
    ranking = type(ranking)(run.criterion, ranking.candidates, price, alone, 0 * alone)
    teaching = Teaching(ranking, 2, np.zeros(20), np.zeros(20), signals, np.arange(20))
    expected = [0, 1]
    for _ in range(5):
        added = np.array([explained([*expected, at]) - explained(expected) for at in range(20)])
        added[expected] = 0
        expected.append((added / price).argmax())
    found = teaching.best_run(stakes, np.inf, 5)[0]
    assert found.tolist() == expected[2:]
    news, known = teaching.innovations(found)
    for length, end in enumerate(known, 2):
        moved = np.trace(stakes @ news[:end].T @ news[:end])
        assert moved == pytest.approx(explained(expected[:length]), rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("numeric", [False, True])
def test_what_a_run_and_the_views_after_it_save_is_what_refits_find(numeric, monkeypatch):
    """Each target lacks one view, so the best views are the leading ones of a ranking."""
    table = replay(numeric, labelled=12, hidden=0)
    df = table.frame
    for at, view in enumerate(VIEWS):
        df.loc[table.targets[at::3], view] = np.nan
    settings = {"views": VIEWS, "prices": table.prices, "outcome": table.outcome}
    run = study(ba.Table(df, label="y", targets=table.targets, **settings), 2.35, loss=1000)
    for module, name, effort in (
        (plan, "DRAWS", 1024), (outlook, "FUTURES", 256), (waiting, "TARGETS", 60),
        (waiting, "VALUES", 32),
    ):  # fmt: skip
        monkeypatch.setattr(module, name, effort)
    monkeypatch.setattr(outlook, "LENGTHS", np.array([0, 8]))
    monkeypatch.setattr(plan, "LENGTHS", np.array([0, 8]))
    made, ranking, rng = plan_of(run), ranking_of(run), np.random.default_rng(0)
    assert len(made.members) == 8
    risk, views = run.criterion.decision_risk(run.fit), ranking[made.waits]

    def by_views(belief, count):
        gain = rank(run.criterion, belief, views.candidates, views.price, np.inf, rng).gain
        return np.sort(gain)[-count:].sum()

    saved = []
    for draw in range(0, 1024, 8):
        after = Future.drawn(risk, draw, rng).answered(
            run.fit, ranking.candidates[made.members], rng
        )
        saved.append(risk.regret(after) + by_views(after, 15))
    without, with_the_run = made.outlook.net(run.budget + 1e-9).mean(1)
    assert without == pytest.approx(by_views(run.fit, 47), rel=0.1)
    assert with_the_run == pytest.approx(np.mean(saved), rel=0.15)


def test_a_view_with_a_higher_gain_waits_and_the_ranking_says_why():
    run = study(replay(view_price=0.01), budget=2)
    ranked, one_step = run.rank(), run.variant(criterion=ba.RiskReduction(100, plan=False))
    planned = ranked[ranked["why"] == "planned"]
    assert planned.index.tolist() == list(range(len(planned))) != []
    assert all(teaches(run, purchase) for purchase in planned["purchase"])
    waits = ranked[ranked["why"].str.startswith(f"waits for {len(planned)} planned")]
    assert set(waits["row"]) <= set(run.table.targets)
    assert (waits["gain"] / waits["price"]).max() > (planned["gain"] / planned["price"]).min()
    for _, listed in (next(waits.iterrows()), next(planned.iterrows())):
        assert set(ba.explain(run, listed["purchase"], outcomes=2)["why"]) == {listed["why"]}
    assert run.ask() == ranked["purchase"][0]

    plain = one_step.rank()
    assert "why" not in plain
    assert (plain["gain"] / plain["price"]).is_monotonic_decreasing
    assert one_step.ask() == plain["purchase"][0]
    assert set(plain["purchase"]) == set(ranked["purchase"])


@pytest.mark.slow
def test_a_study_teaches_first_and_keeps_money_for_the_targets():
    run = study()
    history = ba.simulate(run, truth(), progressbar=False)[1:]
    is_teaching = np.array([teaches(run, purchase) for purchase in history["purchase"]])
    before_any_view = history["price"][: is_teaching.argmin()].sum()
    assert before_any_view >= 0.75 * history["price"][is_teaching].sum() > 0.5
    assert history["price"][~is_teaching].sum() > 0.5
    assert run.spent == pytest.approx(3)


def test_a_batch_starts_with_the_plan_and_promises_no_saving_twice():
    run = study()
    planned = run.rank().query("why == 'planned'")
    batch = run.ask_batch(100)
    assert batch[: len(planned)] == planned["purchase"].tolist()
    assert len(set(batch)) == len(batch)
    assert 2.9 < sum(purchase.price for purchase in batch) <= 3 + 1e-9
    assert not all(teaches(run, purchase) for purchase in batch)
    promised = [pick.gain for pick in run.state.pending[: len(planned)]]
    assert promised[0] == planned["gain"][0]
    assert sum(promised) < 0.9 * planned["gain"].sum()


@pytest.mark.slow
def test_a_plan_counts_what_is_pending():
    at_once, in_turn = study(), study()
    for count in range(1, 101, 3):
        in_turn.ask_batch(count)
    spent = [
        sum(purchase.price for purchase in batch if teaches(at_once, purchase))
        for batch in (at_once.ask_batch(100), in_turn.pending)
    ]
    assert spent[1] == pytest.approx(spent[0], abs=0.7)
    assert len(set(in_turn.pending)) == len(in_turn.pending)


def paying_only_together():
    """No label has come with a feature, and no target has one. The base rate is well known."""
    df = truth()[["a", "y"]].astype({"y": object})
    df.loc[:59, "a"] = df.loc[100:, "a"] = np.nan
    df.loc[60:, "y"], df.loc[:59, "y"] = None, [True, False, False] * 20
    prices = {"y": pd.Series(0.05, range(60, 100)), "a": pd.Series(0.01, range(100, 160))}
    return ba.Table(df, label="y", prices=prices, targets=range(100, 160))


@pytest.mark.slow
def test_it_goes_on_where_labels_and_views_pay_only_together():
    table = paying_only_together()
    assert study(table, None, loss=1, plan=False).ask() is None
    run = study(table, None, loss=1)
    assert (run.rank()["net"] < 0).all()
    history = ba.simulate(run, truth(), progressbar=False)
    assert history["kind"][1] == "label"
    assert history["loss"].iloc[-1] + run.spent < 0.8 * history["loss"][0]


def test_a_run_of_labels_pays_its_set_up_once():
    def planned(set_up):
        on = paying_only_together()
        settings = {"prices": on.prices, "targets": on.targets, "setup_prices": {"y": set_up}}
        run = study(ba.Table(on.frame, label="y", **settings), 3 + set_up)
        return [plan_of(run, seed).members.tolist() for seed in range(4)]

    assert max(map(len, planned(0))) > 5
    assert planned(2) == planned(0)


def test_the_report_advises_a_run_that_pays_only_as_a_whole(precise_plan):
    run = study(paying_only_together(), None, loss=1)
    advice, planned = advise(run, run.state, 5), run.rank().query("why == 'planned'")
    [deal] = advice.deals
    assert advice.verdict in (Verdict.BUY, Verdict.CLOSE_CALL)
    assert [pick.purchase.rows[0] for pick in deal.picks] == planned["row"].tolist()
    assert planned["gain"].sum() < deal.price < deal.gain < run.risk


@pytest.mark.slow
def test_the_report_calls_no_planned_purchase_a_close_call(tmp_path, precise_plan):
    run = study(replay(labelled=10, label_price=20, view_price=5), 300)
    deals = advise(run, run.state, 8).deals
    assert any(deal.is_planned and not deal.pays for deal in deals)
    page = ba.report(run, tmp_path / "r.html", top=8).read_text("utf-8")
    assert "pays with what follows" in page
    assert "So they wait" in page
    assert page.count(">close call") == sum(not (d.pays or d.is_planned) for d in deals)


def test_the_ranking_gives_no_reason_that_is_not_the_cause():
    table = replay()
    prices = table.prices | {"y": pd.Series(0.2, table.ids).mask(lambda own: own.index < 40, 50)}
    run = study(ba.Table(table.frame, label="y", views=VIEWS, prices=prices, targets=table.targets))
    ranked = run.rank()
    why, planned = ranked["why"], ranked[ranked["why"] == "planned"]
    assert (why == "is beyond the budget").equals(ranked["price"] > 3)
    assert (ranked["price"] > 3).any()
    assert ranked["worth"][why == "adds less after what is planned"].notna().all()
    assert ranked["row"][why.str.startswith("another")].isin(planned["row"]).all()

    dear_views = study(replay(view_price=0.9), budget=1, loss=1000).rank()
    of_targets = dear_views["why"][dear_views["row"].isin(table.targets)]
    assert set(of_targets) == {"the plan leaves too little money for it"}


@pytest.mark.filterwarnings("error")
def test_the_unit_of_money_leaves_the_plan_as_it_is():
    usual, huge = (study(loss=loss).rank().query("why == 'planned'") for loss in (1e6, 1e22))
    assert huge["row"].tolist() == usual["row"].tolist() != []


def all_are_targets(labelled=60):
    """Every row without a label is a target, and lacks all its views."""
    df = truth()[:100].astype({"y": object})
    df.loc[labelled:] = np.nan
    prices = {"y": 0.25, **dict.fromkeys(VIEWS, 0.02)}
    return ba.Table(df, label="y", views=VIEWS, prices=prices)


@pytest.mark.parametrize(("loss", "budget"), [(1, None), (100, 5)])
def test_a_targets_label_waits_for_a_cheap_view_that_may_make_it_needless(loss, budget):
    for seed in range(3):
        assert len(plan_of(study(all_are_targets(), budget or 1000, loss), seed).members) <= 2


def test_a_targets_label_is_planned_for_what_it_teaches():
    table = replay()
    df = table.frame[lambda own: own["y"].notna() | own.index.isin(table.targets)]
    prices = {"y": 0.2, **dict.fromkeys(VIEWS, 0.05)}
    ranked = study(ba.Table(df, label="y", views=VIEWS, prices=prices)).rank()
    assert (ranked.query("why == 'planned'")["kind"] == "label").sum() >= 3


def test_a_waiting_label_saves_its_rows_risk():
    run = study(all_are_targets(85), 1000)
    ranking, risk = ranking_of(run), run.criterion.decision_risk(run.fit)
    labels = ranking[ranking.candidates.of_kind("label")]
    later = waiting.Waiting.of(risk, labels, np.arange(run.fit.n_draws), np.random.default_rng(0))
    np.testing.assert_allclose(
        later.gains().mean(1) + later.before.regret().mean(1),
        run.decide()["risk"][85:],
        rtol=0.02,
    )


def test_nothing_is_planned_for_targets_whose_labels_are_on_order():
    run = study(all_are_targets(10), 1000)
    ranking = ranking_of(run)
    pending = ranking.candidates[ranking.candidates.of_kind("label")]
    assert not len(plan.make_plan(ranking, run.fit, 900, np.random.default_rng(0), pending).members)


def test_a_plan_allows_for_an_annotator_who_is_mostly_unsure():
    table = replay()
    df = table.frame.assign(shy=None, bold=None)
    df.loc[table.targets[:9], "shy"] = "unsure"
    price = pd.Series(0.05, df.index[df["y"].isna()].difference(table.targets))
    annotators = {"shy": ba.Annotator(price, 0.1), "bold": ba.Annotator(price, 0.1)}
    settings = {"views": VIEWS, "prices": dict.fromkeys(VIEWS, 0.05), "targets": table.targets}
    ranked = study(ba.Table(df, label="y", annotators=annotators, **settings)).rank()
    worth = ranked.groupby("item")["worth"].max()
    assert 0.05 < worth["shy"] / worth["bold"] < 0.2  # shy answers one time in ten


@pytest.mark.slow
def test_the_price_of_labels_moves_the_split():
    def labels(price):
        batch = study(replay(label_price=price)).ask_batch(100)
        return sum(purchase.kind == "label" for purchase in batch)

    assert labels(0.05) > labels(0.2) > labels(2.9) == 0


def test_a_resumed_study_goes_on_by_the_same_plan(tmp_path):
    run = study(path=tmp_path / "study.jsonl")
    ba.simulate(run, truth(), steps=3, progressbar=False)
    resumed = ba.Study.load(tmp_path / "study.jsonl")
    pd.testing.assert_frame_equal(resumed.rank(), run.rank())
    study(path=tmp_path / "one step.jsonl", plan=False)
    assert not ba.Study.load(tmp_path / "one step.jsonl").criterion.plans


@dataclass(frozen=True, eq=False)
class Subclass(ba.RiskReduction):
    pass


def test_a_subclass_recorded_before_there_were_plans_goes_on_one_step_ahead():
    stored = encode(Subclass(100))
    assert decode(stored).plans
    del stored["arguments"]["plan"]
    assert not decode(stored).plans


def test_a_criterion_pickled_before_there_were_plans_goes_on_one_step_ahead():
    criterion = ba.RiskReduction(100)
    assert pickle.loads(pickle.dumps(criterion)).plans
    del vars(criterion)["plan"]
    assert not pickle.loads(pickle.dumps(criterion)).plans


@pytest.mark.slow
def test_a_forecast_gives_each_budget_its_own_plan():
    """The start of a large budget's plan is all labels, and a small budget's plan is not."""
    large = ba.forecast(study(budget=6), futures=8, progressbar=False).curve
    small = ba.forecast(study(budget=1.5), futures=8, progressbar=False).curve.iloc[-1]
    within = large.loc[:1.5001].iloc[-1]
    assert large["bought y"].iloc[-1] * 0.2 > 1.5
    assert within["bought y"] == pytest.approx(small["bought y"], abs=1.5)
    assert within["bought y"] * 0.2 < 1.2
    assert (large["paid"] <= large.index + 1e-9).all()


@pytest.mark.slow
def test_a_forecast_does_not_fall_where_a_budget_starts_to_teach_more():
    saving = ba.forecast(study(budget=15), futures=16, progressbar=False).curve["saving"]
    assert (saving.cummax() - saving).max() < 0.1 * saving.max()


@pytest.mark.slow
def test_a_vast_budget_still_gives_small_ones_their_views():
    curve = ba.forecast(study(), budget=1e18, futures=2, progressbar=False).curve.loc[:2]
    assert curve.filter(regex="bought [abc]").iloc[-1].sum() > 5


def test_plan_must_be_true_or_false():
    with pytest.raises(ValueError, match="True or False"):
        ba.RiskReduction(plan="no")
