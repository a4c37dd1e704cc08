"""A forecast, and how it is put into words."""

from dataclasses import dataclass
from html import escape
from textwrap import fill
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from bayesacq.analysis.budget_curve import Good
from bayesacq.analysis.ceilings import EVERYTHING
from bayesacq.analysis.fingerprint import AUDIT
from bayesacq.data.numerals import Money, estimate
from bayesacq.study.state import ROUNDING_ALLOWANCE

PLAIN = Money()
SUMS = ["saving", "mcse", "low", "high", "paid", "net"]  # a curve's other columns count purchases


class Origin(NamedTuple):
    """What a report needs to know of how a forecast was made."""

    fingerprint: dict[str, str]
    futures: int
    bought: dict[Good, float]  # with the whole budget, on average
    paid_mcse: float


@dataclass(frozen=True, eq=False, repr=False)
class Forecast:
    """What spending is expected to save, in the money of the loss.

    Attributes
    ----------
    curve : DataFrame
        By the most that is `spent`: the mean `saving`, its `mcse`, the 80% interval from `low` to
        `high` of what one study will save, what is really `paid` (the study may stop sooner), the
        `net` of the two, and how many of each item are bought. It has a row for sums at which the
        futures buy, and for each fortieth of the budget.
    best_budget : float
        The least that gives 98% of the best `net`. It moves with the seed, within `budget_range`.
    chance_it_pays : float
        The chance that the saving exceeds what is paid, with the whole budget at hand.
    ceilings : Series
        What "all labels" that are for sale would save, all of each view, and "everything". A view
        with one of those two names has " (view)" added.
    ceilings_mcse : Series
    budget_range : (float, float)
        The least and the most that the futures cannot tell from the best budget. It starts
        no lower than what clearly pays, up to `best_budget`, and ends where they stop spending.
    chance_it_runs_out : float
        The chance that the budget ends while something is still worth its price.
    """

    curve: pd.DataFrame
    best_budget: float
    chance_it_pays: float
    ceilings: pd.Series
    ceilings_mcse: pd.Series
    # The defaults serve older pickles.
    budget_range: tuple[float, float] | None = None
    chance_it_runs_out: float | None = None
    origin: Origin | None = None

    def headline(self) -> str:
        ceiling = PLAIN.about(self.ceilings[EVERYTHING], self.ceilings_mcse[EVERYTHING])
        advice = f"{budget_advice(self, PLAIN)} Everything for sale would save about {ceiling}."
        return f"{outlook(self, PLAIN)} {advice}" if buys_anything(self) else outlook(self, PLAIN)

    @property
    def wants_more(self) -> bool:
        """Whether the budget is likely to end while purchases still pay."""
        if self.chance_it_runs_out is None:
            return bool(self.best_budget > 0.9 * self.curve.index[-1])
        return self.chance_it_runs_out >= 0.5

    def __repr__(self) -> str:
        return f"{fill(self.headline(), 90)}\n\n{self._brief().to_string()}"

    def _repr_html_(self) -> str:
        return f"<p>{escape(self.headline())}</p>{self._brief().to_html()}"

    def _brief(self) -> pd.DataFrame:
        sums = at_round_budgets(self)[SUMS]
        is_rounding = sums.abs().lt(1e-9 * sums.abs().max(axis=1), axis=0)
        return sums.mask(is_rounding, 0).map(estimate).rename(index=PLAIN.exact)


def best_budgets(forecast: Forecast) -> tuple[float, float]:
    """`budget_range`, for which an older pickle has only its `best_budget`."""
    return forecast.budget_range or (forecast.best_budget, forecast.best_budget)


def buys_anything(forecast: Forecast) -> bool:
    return bool(forecast.curve.iloc[-1].drop(SUMS).any())


def most_spent(forecast: Forecast) -> float:
    """The budget beyond which no future buys more."""
    paid = forecast.curve["paid"]
    return float(paid.index[(paid >= paid.iloc[-1]).argmax()])


def at_round_budgets(forecast: Forecast) -> pd.DataFrame:
    """The curve at a few round budgets where it still moves, and at the whole budget."""
    curve, reach = forecast.curve, most_spent(forecast)
    ticks = np.array(round_numbers(0, reach, 5) if reach else [])
    amounts = np.append(ticks[(ticks > 0) & (ticks < 0.99 * reach)], curve.index[-1])
    rows = curve.index.searchsorted(amounts * ROUNDING_ALLOWANCE, "right") - 1
    return curve.iloc[rows].set_axis(pd.Index(amounts, name=curve.index.name))


def round_numbers(low: float, high: float, steps: int) -> list[float]:
    """Evenly spaced round numbers that span `low` to `high` in at most `steps` steps."""
    scale = 10.0 ** np.floor(np.log10(high - low))  # the locator takes a tiny range for none
    ticks = MaxNLocator(steps, steps=[1, 2, 5, 10]).tick_values(low / scale, high / scale)
    return [float(tick) for tick in np.round(ticks, 6) * scale]


def outlook(forecast: Forecast, money: Money) -> str:
    """What the whole budget would do, in a few sentences."""
    budget, end = money.exact(forecast.curve.index[-1]), forecast.curve.iloc[-1]
    if not buys_anything(forecast):
        if forecast.wants_more:
            return f"A budget of {budget} is too small for anything that is worth its price."
        return f"With {budget} at hand, nothing is worth its price."
    spends = (
        f"spend about {mean_paid(forecast, end, money)}"
        if end["paid"]
        else "take only what is free"
    )
    return (
        f"With {budget} at hand, the study should {spends} and save about "
        f"{money.about(end['saving'], end['mcse'])}. Eight times in ten, the outcome is "
        f"{likely_outcomes(end, money)}. The chance that it saves more than it spends is "
        f"{in_ten(forecast.chance_it_pays)}."
    )


def mean_paid(forecast: Forecast, row: pd.Series, money: Money) -> str:
    """What a row of the curve has `paid`, rounded to its Monte Carlo error.

    No future pays more than the budget, so the error is taken to be at most the unspent part.
    """
    error = min(forecast.origin.paid_mcse if forecast.origin else np.inf, row.name - row["paid"])
    return money.about(row["paid"], max(error, row["paid"] / 200))


def likely_outcomes(row: pd.Series, money: Money) -> str:
    """The 80% interval of a row of the curve. Its ends are known to a tenth of it at best."""
    error = max(row["mcse"], (row["high"] - row["low"]) / 10)
    least, most = (row[end] * (abs(row[end]) > error / 2) for end in ("low", "high"))
    low, high = money.about(abs(least), error), money.about(most, error)
    if least >= 0:
        return f"a saving of {low}" if low == high else f"a saving of {low} to {high}"
    return f"between a loss of {low} and a saving of {high}"


def in_ten(chance: float) -> str:
    """A chance in words, in tenths, since it rests on few simulations."""
    tenths = round(10 * chance)
    return {0: "less than 1 in 10", 10: "more than 9 in 10"}.get(tenths, f"about {tenths} in 10")


def budget_advice(forecast: Forecast, money: Money) -> str:
    """Which budget to set, as far as the futures can tell."""
    budget, reach = forecast.curve.index[-1], most_spent(forecast)
    least, most = best_budgets(forecast)
    low, high = (money.exact(min(_rounded_up(amount), budget)) for amount in (least, most))
    if not reach:
        advice = "What is free needs no budget."
    elif not forecast.curve["saving"].any():
        audit = ", or for its audit" * bool(
            forecast.origin and AUDIT in forecast.origin.fingerprint
        )
        advice = f"No future shows a saving: the study buys what is too cheap to rule out{audit}."
    elif not most:
        advice = "No budget does better than spending nothing."
    elif not least:
        advice = f"The forecast is too rough to tell any budget up to {high} from spending nothing."
    elif low != high:
        advice = f"The best budget is from {low} to {high}: the forecast cannot tell those apart."
    elif least >= budget or (forecast.wants_more and most >= reach):
        advice = "No smaller budget does as well."
    else:
        advice = f"The best budget is about {low}."
    return f"{advice} {_running_out(forecast, max(reach, most), money)}".strip()


def _running_out(forecast: Forecast, reach: float, money: Money) -> str:
    if (chance := forecast.chance_it_runs_out) is None:
        return "A larger budget may pay too." * forecast.wants_more
    if chance:
        return (
            f"The chance that the money runs out while purchases still pay is {in_ten(chance)}"
            f"{', so a larger budget may save more' * forecast.wants_more}."
        )
    spare = 0 < (most := _rounded_up(reach)) < float(forecast.curve.index[-1])
    return f"Anything above {money.exact(most)} is likely to go unspent." * spare


def _rounded_up(budget: float) -> float:
    """Round up to two digits. Rounded down, a budget could miss its last purchase."""
    step = 10.0 ** (np.floor(np.log10(budget or 1)) - 1)
    return float(np.ceil(round(budget / step, 6)) * step)
