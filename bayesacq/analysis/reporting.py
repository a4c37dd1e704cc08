"""One page for whoever holds the budget."""

import os
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from bayesacq.analysis.column_effects import effects
from bayesacq.analysis.diagnostics import diagnose
from bayesacq.analysis.explanation import explain
from bayesacq.analysis.forecasting import Forecast, money
from bayesacq.analysis.markup import bullets, element, image, page, table
from bayesacq.analysis.plots import plot_effects, plot_forecast
from bayesacq.arguments import check_count, check_type
from bayesacq.data.purchases import Purchase
from bayesacq.progress import progress
from bayesacq.study.study import Study

# What a warning of `diagnose` means for the reader.
DOUBTS = {
    "members": (
        "The models behind this advice disagree on what to buy first. Buy a little at a time."
    ),
    "convergence": "The calculation did not settle. Ask the analyst to check it.",
    "approximation": "The calculation may be inexact. Ask the analyst to check it.",
    "calibration": (
        "Tried on rows whose answer is known, a model was surer, or less sure, than it should "
        "be. The savings may be off."
    ),
    "mixture": (
        "The guesses at what a test may show fit the data poorly. The value of tests may be off."
    ),
    "reweighting": "Some savings rest on few simulations, and may run high.",
    "top pick": "The leading purchases are too close for their order to mean much.",
    "promises": "Past purchases saved clearly less than they promised.",
    "gaps": "Which results are missing seems tied to the answer, which can mislead the model.",
}


def report(
    study: Study, path: str | os.PathLike[str], forecast: Forecast | None = None, *, top: int = 10
) -> Path:
    """Write one self-contained HTML page, for a reader who does not use Python.

    It says what to buy, why, what that should save, when to stop, and what to distrust. The study
    does not change.

    Parameters
    ----------
    study : Study
        Its criterion must state gains in money.
    path : path
        Of an .html file, which is replaced.
    forecast : Forecast, optional
        From `forecast`. Without one, the page values only the purchases that it lists.
    top : int
        The most purchases to list.

    Examples
    --------
    >>> "What to buy" in ba.report(study, "report.html").read_text("utf-8")
    True
    """
    check_count("top", top, 1)
    check_type("forecast", forecast, Forecast, "the result of `forecast`")
    path = check_report_path(path)
    if study.criterion.unit != "money":
        raise ValueError(
            "A report is in money. Use `study.variant(criterion=ba.RiskReduction(loss))`."
        )
    with progress("Writing the report"):
        trial = study.variant()
        trial.ask_batch(top)
        sections = (
            _opening(trial, forecast),
            _purchases(trial, len(study.pending)),
            _savings(forecast),
            _stopping(trial, forecast),
            _drivers(trial),
            _doubts(trial),
        )
        parts = [part for section in sections for part in section]
    path.write_text(page(f"What to buy to learn about {study.table.label}", parts), "utf-8")
    return path


def check_report_path(path: str | os.PathLike[str]) -> Path:
    """So that a slip cannot overwrite a table or a journal, or fail only after the work."""
    path = Path(path)
    if path.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"A report's name ends in .html, which {path.name!r} does not.")
    if not path.parent.is_dir():
        raise ValueError(f"There is no folder {str(path.parent)!r} for the report.")
    return path


def _opening(study: Study, forecast: Forecast | None) -> Iterator[str]:
    picks, table_ = study.state.pending, study.table
    price, gain = sum(p.purchase.price for p in picks), sum(p.gain for p in picks)
    advice = (
        f"The next {len(picks)} purchases, for {money(price)}, should save about {money(gain)}."
        if picks
        else "Nothing more should be bought."
    )
    yield element(
        "p",
        f"If all {len(table_.targets):,} open decisions were made today, they would lose about "
        f"{money(study.risk)}. {forecast.headline() if forecast else advice}",
        "lead",
    )
    known = study.fit.rows.known.sum()
    facts = f"From {len(table_.ids):,} rows, of which {known:,} have a known answer."
    yield element("p", f"{facts} Spent so far: {money(study.spent)}.", "note")


def _purchases(study: Study, on_order: int) -> Iterator[str]:
    yield element("h2", "What to buy")
    if not (picks := study.state.pending):
        yield element("p", f"Nothing. {study.stop_reason}")
        return
    rows = [
        (_what(p.purchase), _where(p.purchase), money(p.purchase.price), money(p.gain))
        for p in picks
    ]
    columns = ["What", "For", "Price", "Should save"]
    yield table(pd.DataFrame(rows, columns=columns), columns[2:])
    yield element("p", "In this order. Each saving allows for the purchases above it.", "note")
    if on_order:
        yield element("p", f"{on_order} purchases are on order already, and may be among these.")
    first = picks[0].purchase
    outcomes = explain(study, first, outcomes=32)
    changed = outcomes["flipped"].map(len)
    yield element("h2", "Why")
    yield element(
        "p",
        "A purchase saves money only if its result changes a decision. The first one, "
        f"{_what(first)} for {_where(first)}, has a chance of about "
        f"{outcomes['chance'] @ (changed > 0):.0%} of changing at least one, and changes "
        f"{outcomes['chance'] @ changed:.1f} on average.",
    )


def _savings(forecast: Forecast | None) -> Iterator[str]:
    if forecast is None:
        return
    yield element("h2", "What it should save")
    yield image(plot_forecast(forecast), "The saving and the price paid, against the budget")
    curve = forecast.curve.iloc[10::10]
    amounts = curve[["paid", "saving", "low", "high"]].reset_index().map(money)
    amounts["low"] += " to " + amounts.pop("high")
    amounts.columns = ["Budget", "Paid", "Saving", "8 times in 10"]
    yield table(amounts, amounts.columns)
    counts = curve.iloc[-1].filter(regex="^bought ").sort_values(ascending=False)
    mix = [
        f"{count:.0f} × {name.removeprefix('bought ')}"
        for name, count in counts.items()
        if count >= 0.5
    ]
    if mix:
        yield element("p", f"The whole budget would buy about {', '.join(mix)}.")
    yield element("p", "Whatever the budget, no more than this can be saved:")
    ceilings = forecast.ceilings.sort_values(ascending=False).head(12).map(money)
    yield table(pd.DataFrame({"By buying": ceilings.index, "At most": ceilings}), ["At most"])


def _stopping(study: Study, forecast: Forecast | None) -> Iterator[str]:
    yield element("h2", "When to stop")
    text = "Stop when no purchase, alone or with others, should save more than its price. "
    if forecast and forecast.wants_more:
        text += "This budget is likely to run out before that. "
    elif forecast:
        text += f"A budget above {money(forecast.best_budget)} is expected to add little. "
    yield element(
        "p", f"{text}Each result changes what the rest is worth, so ask again as they come in."
    )


def _drivers(study: Study) -> Iterator[str]:
    if (found := effects(study)).empty:
        return
    yield element("h2", "What drives the answer")
    yield image(plot_effects(study, top=8), "The strongest columns' effects, with their intervals")
    clear, label = found[found["low"] * found["high"] > 0].head(5), study.table.label
    yield bullets(
        f"A change in {row.Index} from {row.typical_change} favours {label}: {row.favours}."
        for row in clear.itertuples()
    )
    yield element("p", "A line that crosses zero is no clear effect. None proves a cause.", "note")


def _doubts(study: Study) -> Iterator[str]:
    yield element("h2", "What to distrust")
    checks = diagnose(study)
    always = "Every saving is an average under a model, and rests on the stated prices and losses."
    yield bullets([*(DOUBTS[name] for name in checks.warnings), always])
    passed = (checks.frame["status"] == "ok").sum()
    yield element(
        "p",
        f"Of {len(checks.frame)} checks, {passed} passed and {len(checks.warnings)} warned. Any "
        "others had too little to judge by.",
        "note",
    )
    for finding, advice in checks.frame.loc[checks.warnings, ["finding", "advice"]].to_numpy():
        yield element("p", f"For the analyst: {finding} {advice}", "note")


def _what(purchase: Purchase) -> str:
    if purchase.kind != "label":
        return str(purchase.item)
    is_opinion = purchase.item != purchase.columns[0]
    return f"the answer of {purchase.item}" if is_opinion else f"the true {purchase.item}"


def _where(purchase: Purchase) -> str:
    return f"row {purchase.rows[0]}" if len(purchase.rows) == 1 else f"{len(purchase.rows):,} rows"
