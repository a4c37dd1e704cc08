"""Would another prior, model or sampler have bought something else?"""

from collections.abc import Mapping
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from bayesacq.analysis.forecasting import expected_spend
from bayesacq.analysis.on_offer import deciding_values, ranking_of
from bayesacq.arguments import check_count
from bayesacq.inference.effort import MAX_REPEATS, check_effort
from bayesacq.study.study import Study

OWN_NAME = "current"


@dataclass(frozen=True, repr=False, eq=False)
class VariantComparison:
    """Rankings of one table under several variants.

    Attributes
    ----------
    gains : DataFrame
        Each purchase's gain under each variant.
    top : DataFrame
        Their leading purchases, side by side.
    agreement : DataFrame
        Spearman's correlation of gain per price.
    regret : DataFrame
        Following the row's top pick loses this share of the best gain per price, if the column's
        variant is right. Under a plan, `worth` stands for the gain where it is known, and nothing
        counts as better than the plan's first purchase.
    stopping : DataFrame
        By variant: whether it `stops` now, its `next` purchase or else its `reason`, and what it
        would `spend` from now until it stops, as a rough forecast that leaves out an audit.
        That needs gains in money.
        Both are missing for a variant that is undecided.
    """

    gains: pd.DataFrame
    top: pd.DataFrame
    agreement: pd.DataFrame
    regret: pd.DataFrame
    stopping: pd.DataFrame | None = None  # an older pickle has none

    def _sections(self) -> dict[str, pd.DataFrame]:
        sections = {
            "Top picks": self.top.map(repr),
            "Rank agreement": self.agreement.round(2),
            "Share lost by following the row, if the column is right": self.regret.round(2),
        }
        if self.stopping is not None:
            stops = self.stopping[["stops", "spend"]].round(2)
            sections["Whether it would stop, and what it would spend"] = stops
        return sections

    def __repr__(self) -> str:
        return "\n\n".join(
            f"{title}\n{part.to_string()}" for title, part in self._sections().items()
        )

    def _repr_html_(self) -> str:
        return "".join(
            f"<p><b>{escape(t)}</b></p>{p.to_html()}" for t, p in self._sections().items()
        )


def compare_variants(
    study: Study, variants: Mapping[str, Mapping[str, Any]], *, top: int = 5, futures: int = 4
) -> VariantComparison:
    """Rank the study's table as it is, under the name "current", and under each variant.

    A variant is the parts to swap: `compare_variants(study, {"nuts": {"inference": NUTS()}})`,
    or `{"sceptic": {"priors": {"ridge": prior}}}`. A spend is the mean of so many `futures`,
    which take most of the time; 0 leaves it out.

    Examples
    --------
    >>> curved = {"curved": {"classifier": ba.GaussianProcess()}}
    >>> list(ba.compare_variants(study, curved).gains)
    ['current', 'curved']
    """
    check_count("top", top, 1)
    check_effort("futures", futures, 0, MAX_REPEATS)
    if OWN_NAME in variants:
        raise ValueError(f"{OWN_NAME!r} names the study itself. Give the variant another name.")
    # The study too is copied, since to ask leaves a purchase pending.
    studies = {name: study.variant(**parts) for name, parts in {OWN_NAME: {}, **variants}.items()}
    rankings = {name: each.rank() for name, each in studies.items()}
    if any(ranking.empty for ranking in rankings.values()):
        raise ValueError("Nothing is for sale, so there are no rankings to compare.")
    columns = {name: r.set_index("purchase")["gain"] for name, r in rankings.items()}
    gains = pd.concat(columns, axis=1, sort=False)
    prices = np.array([purchase.price for purchase in gains.index])
    baselines = [name for name, each in studies.items() if each.criterion.unit is None]

    def per_price(values: pd.DataFrame) -> pd.DataFrame:
        merit = values.div(np.maximum(prices, 1e-9 * (prices.max() or 1)), axis=0)
        merit[baselines] = values[baselines]  # their order ignores prices
        return merit

    values = {name: r.set_index("purchase").pipe(deciding_values) for name, r in rankings.items()}
    merit = per_price(pd.concat(values, axis=1, sort=False))
    leaders = pd.DataFrame({name: r["purchase"].head(top) for name, r in rankings.items()})
    # What a plan puts off is no better than its start.
    firsts = [merit[name][first] for name, first in leaders.iloc[0].items()]
    merit = merit.clip(upper=firsts, axis=1)
    regret = 1 - merit.loc[leaders.iloc[0].tolist()] / merit.max()
    stopping = pd.DataFrame([_stopping(each, futures) for each in studies.values()], list(studies))
    return VariantComparison(
        gains,
        leaders.set_axis(leaders.index + 1),
        per_price(gains).corr("spearman"),
        regret.set_axis(list(studies)),
        stopping.astype({"stops": "boolean"}),
    )


def _stopping(study: Study, futures: int) -> dict[str, Any]:
    """A row of `VariantComparison.stopping`. It asks, so `study` must be a copy."""
    purchase, reason = study.ask(), study.stop_reason
    stops: bool | None = False
    spend = np.nan
    if purchase:  # a bundle that only just pays may be started in no future
        spend = np.maximum(expected_spend(study, futures), purchase.price)
    elif len(ranking_of(study).undecided(study.state.money)):
        stops = None
    else:
        stops, spend = True, 0.0
    return {"stops": stops, "spend": spend, "next": purchase, "reason": reason}
