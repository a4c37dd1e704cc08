"""The page for whoever holds the budget."""

import os
import re
import warnings
from dataclasses import replace
from datetime import date
from html.parser import HTMLParser

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import bayesacq as ba
from bayesacq.analysis import diagnostics
from bayesacq.analysis.reporting.advice import Deal, Verdict, advise, places
from bayesacq.cli import main
from bayesacq.inference.checks import Verdict as Finding
from bayesacq.planning import bundles
from tests.annotated import of_classes, table_of
from tests.study.test_study import rare_table
from tests.tables import answer, hide, known, measured, study, table

TRUTH = known(rows=50)
ON = table(hide(TRUTH, 20))
JARGON = r"(?i)\bnan\b|\binf\b|\de[-+]\d|log odds|×|\b1 (purchases|rows)|np\.|<\w+ '"


class Page(HTMLParser):
    """`text` has a space for each tag."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.sources = set(), "", []
        self.feed(re.sub(r"(?s)<style>.*?</style>", "", path.read_text("utf-8")))
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.text += " "
        self.sources += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def read(tmp_path):
    """A report's text, which is always plain."""

    def read(run, forecast=None, **options):
        text = Page(ba.report(run, tmp_path / "r.html", forecast, **{"top": 1} | options)).text
        assert not re.search(JARGON, text)
        return text

    return read


@pytest.mark.slow
def test_the_report_is_whole_and_keeps_users_text_as_text(tmp_path):
    name = "<script>$x$</script>"
    df = hide(known()).rename(columns={"y": name, "a1": "体温"}, index=lambda row: f"<u>{row}")
    views = {"a": ["体温", "a2"], "b": ["b1", "b2"]}
    run = study(table(df, label=name, views=views, prices={name: 0.2, "a": 0.05}), budget=1)
    forecast, before = ba.forecast(run, futures=2), (plt.get_fignums(), dict(plt.rcParams))
    options = {"title": "<u>", "currency": '"><u>', "names": {"b1": "<u>ไข้"}}
    page = Page(ba.report(run, tmp_path / "r.html", forecast, top=3, **options))
    assert not {"script", "u"} & page.tags
    assert "svg" in page.tags
    assert not page.sources
    for words in (name, "体温 from", "<u>ไข้ from", "What to buy", "Why", "should save"):
        assert words in page.text
    assert "When to stop" in page.text
    assert "What to distrust" in page.text
    assert not run.pending
    assert (plt.get_fignums(), dict(plt.rcParams)) == before


@pytest.mark.slow
def test_it_lists_what_the_study_would_ask_for_after_what_is_on_order(read):
    run = study(ON)
    run.ask_batch(2)
    advised = [deal.picks[0].purchase for deal in advise(run.variant(), run.state, 3).deals]
    assert "Results are awaited for 2 purchases" in read(run)
    assert advised == run.ask_batch(5)[2:]


@pytest.mark.slow
def test_it_lists_the_auditions_that_the_study_would_ask_for(read):
    crowd = table_of(of_classes({"a": 0.1, "b": 0.3, "c": 0.2, "d": 0.4}, 60), answered=0.05)
    run = ba.Study(crowd, ba.MarginalLogistic(), ba.RiskReduction(10), budget=30, random_seed=0)
    deals = advise(run.variant(), run.state, 3).deals
    assert deals[0].gain < run.rank()["gain"].max()
    assert ". It also shows whom to ask later." in read(run, top=1)
    assert "They also show whom to ask later. That benefit is not in the saving." in read(
        run, top=3
    )
    assert [deal.picks[0].purchase for deal in deals] == run.ask_batch(3)


def crowd_with_a_view(seed, loss, **settings):
    truth = of_classes({"a": 0.1, "b": 0.3, "c": 0.2, "d": 0.4}, 60, seed=seed)
    truth.loc[25:, "x"] = np.nan
    views = {"views": {"x": ["x"], "z": ["z"]}, "prices": {"x": 0.5}}
    crowd = table_of(truth, answered=0.05, **views, **settings)
    return ba.Study(
        crowd, ba.MarginalLogistic(), ba.RiskReduction(loss), budget=30, random_seed=seed
    )


@pytest.mark.slow
def test_it_lists_the_auditions_that_follow_a_plan():
    run = crowd_with_a_view(2, loss=10)
    deals = advise(run.variant(), run.state, 10).deals
    assert deals[0].is_planned
    assert [deal.picks[0].purchase for deal in deals] == run.ask_batch(10)


@pytest.mark.slow
def test_it_counts_the_auditions_in_a_list_and_prints_no_rounding_noise(read):
    text = read(crowd_with_a_view(2, loss=5), top=10)
    noted = text.count("also shows whom to ask later")
    assert 1 < noted < 10
    assert f"Of these, {noted} also show whom to ask later" in text
    assert "0.000000000" not in text


@pytest.mark.slow
def test_it_calls_no_answer_of_an_annotator_with_stated_errors_an_audition(read):
    run = crowd_with_a_view(0, loss=10, errors={"a": 0.1, "b": 0.3})
    assert "whom to ask" not in read(run, top=3)


def test_it_says_that_an_audit_buys_beside_the_list(read):
    run = study(ON, audit=0.3, budget=10, kinds=["label"])
    assert "about 30% of the true answers that it buys" in read(run)
    assert "audit" not in read(run.variant(audit=None))
    with pytest.warns(UserWarning, match="`audit` has no effect"):
        idle = study(table(hide(TRUTH, 20), prices={"a": 0.05}), audit=0.3)
    with warnings.catch_warnings(action="ignore"):
        assert "audit" not in read(idle)


def test_it_does_not_wait_for_the_audits_labels(read):
    dear = table(hide(TRUTH, 20), prices={"y": 4.5})
    run = study(dear, audit=0.5, kinds=["label"], random_seed=1)
    asked, audited = run.ask_batch(12), {row for row, _ in run.state.audited}
    for purchase in (p for p in asked if p.rows[0] not in audited):
        run.tell(purchase, answer(purchase, TRUTH))
    text, advice = read(run), advise(run.variant(), run.state, 1)
    assert "Too few of the audit's answers have come" in text
    assert "variant(" not in text
    assert advice.verdict is Verdict.BUY
    assert advice.deals[0].picks[0].purchase in run.ask_batch(len(audited) + 3)


@pytest.mark.slow
def test_a_forecast_under_an_audit_is_not_raised_to_the_lists_saving(read):
    run = study(ON, audit=0.5, budget=1, kinds=["label"])
    text = read(run, ba.forecast(run, futures=4), top=5)
    assert "in all. What goes to its audit saves nothing." in text
    real = run.variant()
    kept = len(real.ask_batch(5)) - len(real.state.audited)
    assert f"the budget covers only {kept} of these purchases." in text
    assert "how rough they are" not in text
    with pytest.warns(UserWarning, match="made for other audit settings"):
        read(run, ba.forecast(run.variant(audit=None), futures=2))


@pytest.mark.slow
def test_an_audit_that_buys_nothing_leaves_the_pages_savings_as_they_are(read):
    dear = table(hide(TRUTH, 20), prices={"y": 30, "a": 0.05, "b": 0.05})
    for audit in (None, 0.05):
        run = study(dear, audit=audit, budget=0.5)
        assert "it should save at least as much" in read(run, ba.forecast(run, futures=4), top=10)


@pytest.mark.parametrize(
    ("prices", "budget", "words"),
    [
        ({"y": 0.2}, 0.15, "only 0.15 left, the budget needs 0.05 more"),
        ({"y": 0.2, "a": 50}, 0, "nothing left, the budget needs 0.2 more"),
        ({"y": 50}, 1, "nothing is worth its price"),
        ({"y": 50}, None, "nothing is worth its price"),
        ({}, 1, "Nothing is for sale"),
    ],
)
def test_it_says_why_not_to_buy(read, prices, budget, words):
    text = read(study(table(hide(TRUTH, 20), prices=prices), budget=budget))
    assert words in text
    assert ("Stop:" in text) == ("worth its price" in words)


@pytest.mark.slow
def test_it_says_when_the_list_ends_for_want_of_money(read):
    text = read(study(table(hide(TRUTH, 20), prices={"y": 0.2}), budget=0.5), top=5)
    assert "These 2 purchases cost 0.4" in text
    assert "needs 0.1 more" in text


@pytest.mark.slow
def test_what_is_lacking_includes_what_was_overspent(read):
    run = study(table(hide(TRUTH, 20), prices={"y": 0.2}), budget=0.3)
    run.tell(run.ask(), "yes", paid=1)
    assert "needs 0.9 more" in read(run)


@pytest.mark.slow
def test_a_price_within_the_noise_is_a_close_call_19_times_in_20():
    """A call is close within two errors, which is how often a right `mcse` covers the truth."""
    runs = [study(table(hide(TRUTH, 20), prices={"a": 1}), random_seed=seed) for seed in range(40)]
    price = np.mean([run.rank()["gain"][0] for run in runs])
    for run in runs:
        run.set_prices({"a": price})
    assert sum(advise(run, run.state, 1).verdict is Verdict.CLOSE_CALL for run in runs) >= 38
    assert {run.ask() is None for run in runs} == {True, False}


def test_only_clear_differences_set_a_priority():
    deals = [Deal([], 10, gain, 3) for gain in (200, 60, 55, 58, 20)]
    assert places(deals) == [range(1), range(1, 4), range(4, 5)]


@pytest.mark.slow
def test_purchases_that_pay_only_together_are_valued_together(read):
    run = study(rare_table(6), criterion=ba.RiskReduction(1))
    assert run.rank()["net"].max() < 0
    found = re.search(r"other purchases, costs (\S+) and should save about (\S+)\.", read(run))
    assert float(found[2]) > float(found[1]) > 0.002
    for seed in range(3):  # some of whose first searches find no bundle
        poor = run.variant(budget=0.0015, random_seed=seed)
        assert advise(poor, poor.state, 1).unaffordable.price == pytest.approx(0.006)


@pytest.mark.slow
def test_it_lists_what_was_bought(read):
    truth = known(400)  # so that four results are little beside the whole risk
    on = table(hide(truth, 60), prices={"a": 5})
    run = study(on, criterion=ba.RiskReduction(1000, plan=False))
    history = ba.simulate(run, truth, steps=3)
    run.tell(purchase := run.ask(), answer(purchase, truth).iloc[:, :1], paid=7)
    text = read(run, currency="$")
    assert "4 purchases, for $22" in text
    assert all(f"a row {row} $5" in text for row in history["row"].dropna())
    assert f"row {purchase.rows[0]} paid for" in text
    assert "too small to measure" in text
    assert "stood to" not in text


@pytest.mark.slow
def test_a_clear_change_in_risk_is_stated_under_todays_loss(read):
    run = study(table(hide(TRUTH, 20), prices={"y": 5}), criterion=ba.RiskReduction(1000))
    before = 1.08 * run.risk
    ba.simulate(run, TRUTH, steps=8)
    run = run.variant(criterion=ba.RiskReduction(1080))
    text = read(run, currency="$")
    stated = re.search(r"stood to lose about \$([\d,]+)\. Now .*? about \$([\d,]+)", text).groups()
    assert [int(s.replace(",", "")) for s in stated] == pytest.approx([before, run.risk], rel=0.02)
    change = sums(r"about \$([\d,]+) better\. That change depends on what the results", text)
    assert change == pytest.approx([before - run.risk], rel=0.1)


@pytest.mark.slow
@pytest.mark.parametrize(("price", "budget"), [(1, 10), (0, None)])
def test_what_is_too_cheap_to_rule_out_is_listed_as_the_study_buys_it(read, price, budget):
    truth = known(160, strength=0.3).assign(y=np.where(np.arange(160) % 12, "no", "yes"))
    prices = {"y": pd.Series(price, truth.index[80:120])}
    on = table(hide(truth, 80), prices=prices, targets=truth.index[120:])
    run = study(on, criterion=ba.RiskReduction(1e9), budget=budget)
    advice = advise(run, run.state, 2)
    assert advice.verdict is Verdict.TOO_CHEAP
    text = read(run, ba.forecast(run, 2, 2, progressbar=False))
    assert "too cheap to rule out" in text
    assert not re.search("Stop|spending nothing|close call", text)
    assert [deal.picks[0].purchase for deal in advice.deals] == list(run.ask_batch(2))


@pytest.mark.slow
def test_a_free_bundle_is_no_close_call_however_noisy(read, monkeypatch):
    run = study(table(hide(TRUTH, 20), prices={"y": 0}), criterion=ba.RiskReduction(1e-12))
    monkeypatch.setattr(bundles, "_within_rows", lambda *_: [bundles.Bundle(np.arange(2), 0, 1, 5)])
    assert advise(run, run.state, 2).verdict is Verdict.TOO_CHEAP
    assert "valued together" in read(run)


@pytest.mark.slow
def test_promises_of_another_criterion_are_not_given_as_money(read):
    run = study(ON, criterion=ba.Uncertainty())
    ba.simulate(run, TRUTH, steps=1)
    text = read(run.variant(criterion=ba.RiskReduction(1000)))
    assert "1 purchase," in text
    assert "promised" not in text
    before = re.search(r"stood to lose about ([\d,]+)", text)[1].replace(",", "")
    assert int(before) == pytest.approx(study(ON, criterion=ba.RiskReduction(1000)).risk, rel=0.02)


@pytest.mark.slow
def test_a_populations_loss_is_kept_apart_from_the_open_decisions(read):
    text = read(study(ON, criterion=ba.RiskReduction(100, 50_000)))
    own = re.search(r"own 30 open decisions would lose about ([\d,]+)", text)[1].replace(",", "")
    assert int(own) == pytest.approx(study(ON, criterion=ba.RiskReduction(100)).risk, rel=0.02)
    assert "50,000 decisions" in text


def sums(pattern, text):
    return [float(found.replace(",", "")) for found in re.search(pattern, text).groups()]


@pytest.mark.slow
def test_a_populations_figures_follow_the_sum_that_they_belong_to(read):
    truth = measured(rows=50)
    loss = ba.RiskReduction(ba.Actions({"fix": 50, "pay": (50, 20)}), 50_000)
    run = study(table(hide(truth, 30), outcome="continuous"), criterion=loss)
    text = read(run)
    risk, avoidable = sums(r"would lose about ([\d,]+)\. Knowing .*? by about ([\d,]+)", text)
    assert risk == pytest.approx(run.risk, rel=0.03)
    assert risk > avoidable


def test_rounding_does_not_lift_a_saving_above_what_is_at_stake(read):
    on = table(hide(TRUTH, 49, hidden=0), prices={"y": 1})
    run = study(on, criterion=ba.RiskReduction(1), inference=ba.Laplace(4096))
    run = run.variant(criterion=ba.RiskReduction(176.2 / run.risk))
    assert sums(r"should save about (\d+)\..*? would lose about (\d+)", read(run)) == [176, 176]


def test_a_decision_whose_answer_is_known_is_not_called_open(read):
    run = study(table(hide(TRUTH, 47, hidden=0), prices={"y": 0.001}))
    for left in (2, 1, 0):
        run.tell(purchase := run.rank()["purchase"][0], answer(purchase, TRUTH))
        if left == 2:
            assert "open for 2 rows, and settled by the true answer for 1 more" in read(run)
    text = read(run)
    assert "is settled by the true answer for 3 rows" in text
    assert "Now they stand to lose nothing" in text
    assert not re.search("open|might pay", text)


@pytest.mark.slow
def test_a_forecast_that_came_out_low_does_not_contradict_the_list(read):
    run = study(table(hide(TRUTH, 20), prices={"y": 20, "a": 900}), criterion=ba.RiskReduction(1e3))
    fair = ba.forecast(run, 200, 2)
    low = replace(
        fair,
        curve=fair.curve.assign(saving=fair.curve["saving"] / 100, mcse=0.1),
        ceilings=fair.ceilings / 100,
        budget_range=(20, 40),
    )
    text = read(run, low, top=3)
    price, saving = sums(r"These 3 purchases cost (\d+) in all, .*? about ([\d,]+)", text)
    assert sums(r"best budget is about (\d+)", text) == [price]
    assert "should save at least as much" in text
    assert "a smaller saving than the list" in text
    assert (
        sums(r"Everything for sale ([\d,]+) Every answer for sale ([\d,]+)", text) == [saving] * 2
    )
    assert sums(r"a, wherever it is for sale ([\d,]+)", text)[0] < saving / 10


@pytest.mark.slow
@pytest.mark.parametrize("budget", [None, 1])
def test_a_forecasts_budget_is_told_from_the_studys(read, budget):
    run = study(table(hide(TRUTH, 20), prices={"y": 0.2}), budget=0.6)
    ba.simulate(run, TRUTH, steps=1)
    text = read(run, ba.forecast(run, budget, 2))
    assert "on top of the 0.2 that is spent" in text
    assert ("more than the study's own budget" in text) == bool(budget)


class Brier(ba.Loss):
    def penalties(self, mean):
        return 1 - 2 * mean + (mean**2).sum(-1, keepdims=True)


MATRIX = pd.DataFrame({"yes": [0, 90], "no": [15, -2]}, ["act", "wait"])
ACTIONS = ba.Actions({"fix": 7, "pay": (3, 2), "cap": lambda y: min(y, 1)})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("outcome", "loss", "words"),
    [
        ("classes", 2e9, "is “no” or “yes”. A wrong one loses $2,000,000,000"),
        ("classes", MATRIX, "If “no” If “yes” act $15 $0 wait -$2 $90"),
        ("classes", [[0, 5], [1, 0]], "Say “no” $0 $5 Say “yes” $1 $0"),
        ("classes", Brier(), "the analyst wrote, named Brier"),
        ("continuous", 3e-7, "$0.0000003 times the square"),
        ("continuous", ba.AbsoluteError(4), "$4 for each unit"),
        ("ordinal", ba.AbsoluteError(4), "$4 for each grade"),
        ("count", ba.Threshold(3, 8, 2), "above 3. Saying “below” when it is above loses $8"),
        ("continuous", ACTIONS, "fix $7 in every case pay $3, plus $2 for each unit of y cap By"),
    ],
)
def test_it_states_the_loss(read, outcome, loss, words):
    truth = TRUTH if outcome == "classes" else measured(outcome, 50)
    on = table(hide(truth, 30), outcome=outcome, prices={})
    assert words in read(study(on, criterion=ba.RiskReduction(loss)), currency="$")


@pytest.mark.slow
def test_it_states_the_prices_weights_model_and_date(read):
    on = table(
        hide(TRUTH, 20),
        prices={"y": 9, "a": pd.Series({"r30": 1.5, "r31": 4}), "b": 2, "both": 5, "visit": 0.25},
        panels={"both": ["a", "b"]},
        fees={"visit": ["a"]},
        annotators={"intern": ba.Annotator(1, 0.15)},
        setup_prices={"intern": 70},
    )
    criterion = ba.RiskReduction(10, row_weights={"r40": 6})
    text = read(study(on, criterion=criterion, classifier=None, budget=33), currency="£")
    for words in (
        "True answer: y £9",
        "a £1.50 to £4",
        "Offered for 2 of the 50 rows",
        "both £5 A package",
        "visit £0.25 A fee",
        "wrong 15% of the time",
        "set-up price of £70",
        "weight, from 1 to 6",
        "The budget is £33",
        "MarginalLogistic",
        str(date.today().year),
    ):
        assert words in text


@pytest.mark.slow
def test_names_replace_the_studys_own_everywhere(read):
    df = hide(TRUTH, 20).replace({"no": "k_0", "yes": "k_1"}).add_prefix("k_")
    views = {"k_a": ["k_a1", "k_a2"], "k_b": ["k_b1", "k_b2"]}
    on = ba.Table(
        df,
        label="k_y",
        views=views,
        prices={"k_y": 0.2, "k_a": 0.05, "k_panel": 0.06},
        panels={"k_panel": list(views)},
        annotators={"k_intern": ba.Annotator(0.02, 0.2)},
    )
    loss = pd.DataFrame({"k_0": [0, 9], "k_1": [9, 0]}, ["k_go", "k_stay"])
    run = study(on, criterion=ba.RiskReduction(loss))
    run.tell(run.rank().query("item == 'k_intern'")["purchase"].iloc[0], "k_0")
    run.ask()
    own = [*df, *views, "k_panel", "k_intern", *loss, *loss.index]
    names = {name: name[2:].upper() for name in own}
    assert "k_" not in read(run, ba.forecast(run, 0.2, 2), names=names)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"names": {"a11": "Age"}}, "Did you mean 'a1'"),
        ({"names": {"a": None}}, "text to show"),
        ({"names": ["a"]}, "mapping"),
        ({"currency": 1}, "currency"),
        ({"title": 1}, "title"),
    ],
)
def test_bad_options_are_refused(read, options, message):
    with pytest.raises(ValueError, match=message):
        read(study(ON), **options)


def test_close_values_of_a_column_are_told_apart(read):
    run = study(ba.Table(TRUTH.assign(a1=5e6 + TRUTH["a1"] / 100), label="y"))
    change = ba.effects(run).loc["a1", "typical_change"]
    low, high = (float(text.replace(",", "")) for text in change.split(" to "))
    assert high - low == pytest.approx(ba.effects(run).loc["a1", "units"], rel=0.1)
    assert f"a1 from {change}" in read(run)


@pytest.mark.slow
def test_a_forecast_of_something_else_is_not_passed_off(read, path):
    run = study(ON, path=path)
    forecast = ba.forecast(run, 0.2, 2)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert "Eight times" in read(ba.Study.load(path, random_seed=5), forecast)
    assert "does not record" in read(run, replace(forecast, origin=None))
    assert "another model" in read(run.variant(classifier=None), forecast)
    dearer, later = run.variant(), run.variant()
    dearer.set_prices({"y": 0.3})
    ba.simulate(later, TRUTH, steps=1)
    others = {"prices": dearer, "data": later, "losses": study(ON, criterion=ba.RiskReduction(11))}
    for part, other in others.items():
        with pytest.warns(UserWarning, match=f"other {part} than"):
            text = read(other, forecast)
        assert "left out" in text
        assert "Eight times" not in text


@pytest.mark.slow
def test_every_warning_gets_a_sentence(read, monkeypatch):
    def check(_):
        yield Finding("annotators", "'intern' errs in {nan} of 1e-05.", True, "")
        yield Finding("bounds", "", True, "")
        yield Finding("new", "", True, "")

    monkeypatch.setattr(diagnostics, "CHECKS", [check])
    annotators = {"intern": ba.Annotator(1, 0.1), "in": ba.Annotator(1, 0.1)}
    text = read(study(table(hide(TRUTH, 20), annotators=annotators)), names={"intern": "Kim"})
    assert "the answers from Kim do not" in text
    assert "beyond the farthest limit" in text
    assert "A further check" in text


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("study.jsonl", "html"),
        ("folder.html", "is a folder"),
        ("no/r.html", "no folder"),
        ("r" * 300 + ".html", "cannot be written"),
    ],
)
def test_a_bad_path_is_refused_before_the_work(tmp_path, name, message):
    (tmp_path / "folder.html").mkdir()
    with pytest.raises(ValueError, match=message):
        ba.report(None, tmp_path / name)


def test_a_failed_write_keeps_the_earlier_report(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left")

    (page := tmp_path / "r.html").write_text("earlier")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        ba.report(study(table(prices={})), page)
    assert page.read_text() == "earlier"


@pytest.mark.slow
def test_the_command_line_forecasts_and_reports(path, capsys):
    study(table(hide(TRUTH, 20).replace({"no": "<=5"})), path=path, budget=0.3).ask()
    assert main(["forecast", str(path), "--futures", "2"]) == 0
    assert "everything" in capsys.readouterr().out
    page = path.with_suffix(".html")
    report = ["report", str(path), "--futures", "2", "--out", str(page), "--budget", "0.4"]
    options = ["--title", "Plan", "--currency", "€", "--name", "<=5=low=good", "--name", "y=Risk"]
    assert main([*report, *options]) == 0
    text = Page(page).text
    for words in ("Plan", "What it should save", "is €0.40", "Risk is “low=good”", "on order"):
        assert words in text
    assert main([*report, "--name", "y"]) == main([*report, "--name", "z=Z"]) == 2


def test_the_command_line_reports_when_nothing_is_for_sale(path):
    study(table(prices={}), path=path, budget=1)
    assert main(["report", str(path), "--out", str(page := path.with_suffix(".html"))]) == 0
    assert "Nothing is for sale" in Page(page).text
