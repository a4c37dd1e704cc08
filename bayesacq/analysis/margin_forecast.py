"""How many purchases a margin will take."""

from dataclasses import dataclass, replace
from html import escape

import numpy as np
import pandas as pd

from bayesacq.arguments import read_amount
from bayesacq.criteria.precision import Precision
from bayesacq.data.numerals import Money, numeral
from bayesacq.study.next_wave import NextWave
from bayesacq.study.state import ROUNDING_ALLOWANCE
from bayesacq.study.study import Study

POINTS = 40


@dataclass(frozen=True, eq=False, repr=False)
class MarginForecast:
    """What further purchases are expected to do for the interval of a quantity.

    Attributes
    ----------
    purchases : int
        How many the study makes until it stops: at its `margin`, by its `loss`, or out of money.
    price : float
        The total price of those purchases.
    margin : float
        The half-width of the interval after them.
    curve : DataFrame
        By the number of `purchases`: their `price`, and the `margin`.
    reaches_goal : bool
        Whether the study would stop by its `margin` or `loss`, with money left.
    is_rough : bool
        Whether it rests on the model alone, since few drawn rows have come.
    """

    purchases: int
    price: float
    margin: float
    curve: pd.DataFrame
    reaches_goal: bool
    is_rough: bool
    wanted: tuple[int, float] | None  # the purchases and price of a margin that is out of reach

    def headline(self, money: Money = Money()) -> str:
        sentences = [
            f"About {self.purchases:,} more purchases, for {money.about(self.price)}, should bring "
            f"the margin to {numeral(self.margin, 2)}."
            if self.purchases
            else "No more purchases are due."
        ]
        if self.wanted:
            count, price = self.wanted
            sentences.append(
                f"The money is short of the goal, which takes about {count:,}, for "
                f"{money.about(price)}."
            )
        if self.is_rough and self.purchases:
            sentences.append("Few values are known, so this is rough. Forecast again after a wave.")
        return " ".join(sentences)

    def __repr__(self) -> str:
        return self.headline()

    def _repr_html_(self) -> str:
        return f"<p>{escape(self.headline())}</p>"


def forecast_margin(study: Study, criterion: Precision, budget: float | None) -> MarginForecast:
    """`forecast` under `Precision`, as one wave of each size. Pending purchases are not counted."""
    state = study.state.without_pending
    if budget is not None:
        state = replace(state, budget=state.spent + read_amount(budget, "The `budget`"))
    rng = np.random.default_rng([study.parts.random_seed, *b"margin"])
    wave = NextWave(criterion, state, *state.for_sale(study.parts.kinds), lambda: study.fit, rng)
    if (plan := wave.plan) is None:
        raise ValueError(f"There is nothing to forecast. {wave.reason_to_stop(state.money)}")
    if not plan.has_scale:
        raise ValueError(
            f"Too few values of {list(wave.columns)} are known to say how they vary. Buy a first "
            "wave of some 40, and forecast once they differ."
        )
    every, each = len(plan.pool.rows), (plan.pool.members >= 0).sum(1).mean()
    most, goal = plan.affordable(every, state.money * ROUNDING_ALLOWANCE), plan.needed(every)
    size, has_goal = min(most, goal), criterion.loss or criterion.margin
    sizes = np.union1d(np.linspace(0, min(2 * max(size, POINTS), every), POINTS + 1).round(), size)
    sizes = sizes[(sizes > 0) | bool(plan.sample.count)].astype(int).tolist()
    curve = pd.DataFrame(
        {"price": map(plan.price, sizes), "margin": map(plan.margin, sizes)},
        pd.Index(np.round(each * np.array(sizes)).astype(int), name="purchases"),
    )
    wanted = (round(each * goal), plan.price(goal)) if has_goal and goal > most else None
    return MarginForecast(
        round(each * size),
        plan.price(size),
        plan.margin(size),
        curve,
        bool(has_goal) and not wanted,
        not plan.is_measured,
        wanted,
    )
