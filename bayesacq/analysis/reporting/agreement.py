"""The advice and the forecast are separate estimates. On one page they must not contradict.

The advice rests on more draws, so where the forecast falls short of it, the forecast gives way.
"""

from dataclasses import replace

import pandas as pd

from bayesacq.analysis.ceilings import ALL_LABELS, EVERYTHING, view_ceiling_names
from bayesacq.analysis.forecast_result import Forecast, best_budgets
from bayesacq.analysis.reporting.advice import Advice, Deal, Verdict
from bayesacq.analysis.reporting.spending import reserved
from bayesacq.analysis.reporting.stakes import Stakes
from bayesacq.data.table import Table
from bayesacq.study.state import ROUNDING_ALLOWANCE, State


def joint_saving(deals: list[Deal], stakes: Stakes) -> float:
    """The deals' total gain as it is printed. They share one fit, so their errors add up."""
    return stakes.shown(sum(deal.gain for deal in deals), sum(deal.error for deal in deals))


def falls_short(row: pd.Series, advice: Advice, stakes: Stakes) -> bool:
    """Whether a row of the forecast's curve could buy the whole list, and yet saves less."""
    price = sum(deal.price for deal in advice.deals) + advice.audit_price
    covers_list = row.name * ROUNDING_ALLOWANCE >= price
    saving = stakes.shown(row["saving"], row["mcse"])
    return covers_list and saving < joint_saving(advice.deals, stakes)


def with_budgets_that_cover(advice: Advice, forecast: Forecast, state: State) -> Forecast:
    """The forecast, with `budget_range` raised to cover the listed purchases that clearly pay."""
    if advice.verdict is not Verdict.BUY or advice.audit_price:
        return forecast
    last = max(at for at, deal in enumerate(advice.deals) if deal.pays)
    price = reserved(state) + sum(deal.price for deal in advice.deals[: last + 1])
    needed = min(price, float(forecast.curve.index[-1]))
    least, most = best_budgets(forecast)
    return replace(forecast, budget_range=(max(least, needed), max(most, needed)))


def shown_ceilings(forecast: Forecast, advice: Advice, stakes: Stakes, table: Table) -> pd.Series:
    """The ceilings to print, each raised to any saving that the page states for a part of it."""
    errors = forecast.ceilings_mcse.clip(lower=forecast.ceilings.map(stakes.error_of))
    ceilings = forecast.ceilings.combine(errors, stakes.shown)
    views = view_ceiling_names(table)

    def is_within(deal: Deal, name: object) -> bool:
        bought = (pick.purchase for pick in deal.picks)
        names = {ALL_LABELS if p.kind == "label" else views.get(p.item) for p in bought}
        return name == EVERYTHING or names == {name}

    others = [deal for deal in (advice.unaffordable, advice.best_refused) if deal]
    for at, name in enumerate(ceilings.index):
        for deals in (advice.deals, *([deal] for deal in (*advice.deals, *others))):
            within = [deal for deal in deals if is_within(deal, name)]
            ceilings.iloc[at] = max(ceilings.iloc[at], joint_saving(within, stakes))
    planned = map(stakes.shown, forecast.curve["saving"], forecast.curve["mcse"])
    ceilings[EVERYTHING] = max(*ceilings, *planned)
    return ceilings
