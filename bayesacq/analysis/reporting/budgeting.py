"""The forecast's part of the page, and when to stop."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from bayesacq.analysis.ceilings import ALL_LABELS, EVERYTHING, view_ceiling_names
from bayesacq.analysis.fingerprint import fingerprint
from bayesacq.analysis.forecast_result import (
    Forecast,
    at_round_budgets,
    budget_advice,
    buys_anything,
    likely_outcomes,
    mean_paid,
    outlook,
)
from bayesacq.analysis.reporting.advice import Advice, Verdict
from bayesacq.analysis.reporting.agreement import falls_short, shown_ceilings
from bayesacq.analysis.reporting.charts import savings_chart
from bayesacq.analysis.reporting.markup import Html, element, note, paragraph, table
from bayesacq.analysis.reporting.spending import reserved
from bayesacq.analysis.reporting.stakes import Stakes
from bayesacq.analysis.reporting.wording import MOST_LISTED, Wording, listed
from bayesacq.data.numerals import estimate
from bayesacq.data.plausibility import warn
from bayesacq.study.state import ROUNDING_ALLOWANCE, State
from bayesacq.study.study import Study


def vetted(forecast: Forecast | None, study: Study) -> tuple[Forecast | None, str]:
    """The forecast, if it may be shown as this study's; and what the reader must know of it."""
    if forecast is None:
        return None, ""
    if forecast.origin is None:
        return forecast, (
            "This forecast does not record which study it was made for, or when. Ask the analyst "
            "whether it is up to date."
        )
    own, its = fingerprint(study), forecast.origin.fingerprint
    others = [part for part in own | its if own.get(part) != its.get(part)]
    if others == ["model"]:
        return forecast, "This forecast was made with another model than the rest of the report."
    if not others:
        return forecast, ""
    # The other digests are taken over the rows and labels, so new data may move them too.
    parts = "data" if "data" in others else listed([part for part in others if part != "model"])
    warn(
        f"The forecast was made for other {parts} than the study has now, so the report leaves it "
        "out. Call `forecast` again."
    )
    when = "before the latest results came in, or " * (parts == "data" and study.state.version > 0)
    return None, f"The forecast is left out: it was made {when}for other {parts}."


def savings(
    forecast: Forecast | None,
    caveat: str,
    advice: Advice,
    stakes: Stakes,
    state: State,
    words: Wording,
) -> Iterator[Html]:
    if forecast or caveat:
        yield element("h2", "What it should save")
    if caveat:
        yield element("p", caveat, style="caveat")
    if forecast is None:
        return
    buys, money = buys_anything(forecast), words.money
    if buys:
        yield paragraph(outlook(forecast, money))
        if any(falls_short(r, advice, stakes) for _, r in at_round_budgets(forecast).iterrows()):
            yield paragraph(
                "For the same money, the forecast finds a smaller saving than the list above "
                "does. Both come from simulations, so take the gap as a sign of how rough they are."
            )
        yield best_budget(forecast, state, words)
    elif advice.verdict in (Verdict.BUY, Verdict.CLOSE_CALL, Verdict.TOO_CHEAP):
        budget = money.exact(forecast.curve.index[-1])
        yield paragraph(f"With {budget} at hand, the forecast finds nothing that clearly pays.")
    else:
        yield paragraph(outlook(forecast, money))
    if buys and forecast.curve["paid"].iloc[-1]:
        yield savings_chart(forecast, money)
        yield _by_budget(forecast, words)
    futures = f" {forecast.origin.futures:,} times" if forecast.origin else ""
    yield note(
        f"The forecast plays the study from here to its end{futures}, with simulated results.",
        "It is only as right as the model, and with few known answers it can be far off.",
        "Savings are before the price is taken off." * buys,
        "A loss is possible because, by bad luck, a result can turn a right decision wrong."
        * bool((forecast.curve["low"] < 0).any()),
        "Its budget and its savings include what is on order." * bool(state.pending and buys),
        "Where it differs from the advice above on what to buy, follow the advice.",
    )
    if forecast.origin and buys:
        yield element("h3", "What the whole budget would buy")
        yield _mix(forecast.origin.bought, words)
    yield element("h3", "The most that any budget can be expected to save")
    yield _ceilings(shown_ceilings(forecast, advice, stakes, words.table), words)


def best_budget(forecast: Forecast, state: State, words: Wording) -> Html:
    """The advice on budgets. A forecast's counts from today, and need not be the study's."""
    exact, budget = words.money.exact, forecast.curve.index[-1]
    has_left = np.inf if state.budget is None else state.money + reserved(state)
    return paragraph(
        budget_advice(forecast, words.money),
        f"These budgets come on top of the {exact(state.spent)} that is spent." * bool(state.spent),
        f"The forecast's {exact(budget)} is more than the study's own budget has left."
        * bool(budget > has_left * ROUNDING_ALLOWANCE),
    )


def _by_budget(forecast: Forecast, words: Wording) -> Html:
    money = words.money
    rows = [
        (
            money.exact(budget),
            mean_paid(forecast, row, money),
            money.about(row["saving"], row["mcse"]),
            likely_outcomes(row, money),
        )
        for budget, row in at_round_budgets(forecast).iterrows()
        if row["paid"]
    ]
    return table(["Budget", "Spent", "Should save", "Eight times in ten"], rows, (0, 1, 2))


def _mix(bought: dict[tuple[str, object], float], words: Wording) -> Html:
    ranked = sorted((good for good in bought if bought[good]), key=lambda good: -bought[good])
    rows = [
        (
            words.good(*good),
            f"about {estimate(round(n), n / 20)}" if (n := bought[good]) >= 0.5 else "perhaps 1",
        )
        for good in ranked[:MOST_LISTED]
    ]
    if rest := ranked[MOST_LISTED:]:
        rows.append(
            ("Everything else", f"about {max(round(sum(map(bought.__getitem__, rest))), 1)}")
        )
    return table(["What", "How many"], rows, (1,))


def _ceilings(ceilings: pd.Series, words: Wording) -> Html:
    names = {
        name: f"{words.name(view)}, wherever it is for sale"
        for view, name in view_ceiling_names(words.table).items()
    } | {EVERYTHING: "Everything for sale", ALL_LABELS: "Every answer for sale"}
    # Reversed, so that "everything" comes first among equals.
    ceilings = ceilings[::-1].sort_values(ascending=False, kind="stable")
    rows = [
        (names.get(name, words.name(name)), words.money.about(saving))
        for name, saving in ceilings.head(1 if len(ceilings) == 2 else MOST_LISTED).items()
    ]
    return table(["By buying", "Saves on average"], rows, (1,))


def stopping(advice: Advice) -> Iterator[Html]:
    if advice.verdict in (Verdict.NOTHING_PAYS, Verdict.NOTHING_FOR_SALE, Verdict.TOO_CHEAP):
        return
    yield element("h2", "When to stop")
    yield paragraph(
        "Stop when no purchase, alone or with others, should save more than its price, even if "
        "money is left. Each result changes what the rest is worth, so ask for a new report as "
        "results come in."
    )
