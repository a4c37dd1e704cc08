"""Checks that the top pick does not hang on one member of an average, or on simulation noise."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from bayesacq.analysis.diagnostics.shared import heavy_members
from bayesacq.analysis.on_offer import deciding_values, for_sale, is_planned, unspent
from bayesacq.beliefs.fantasy import effective_draws
from bayesacq.data.candidates import as_candidates
from bayesacq.data.purchases import Purchase
from bayesacq.inference.checks import Verdict
from bayesacq.inference.laplace import Laplace
from bayesacq.planning.plan import make_plan
from bayesacq.planning.ranking import rank
from bayesacq.study.study import Study

# How many of the leading purchases `reweighting`, `members` and `top_pick` look at.
LEADERS, MEMBERS_CANDIDATES, RIVALS = 10, 100, 50
REPLANS = 4  # by which a planned pick is judged

# Where a check warns.
MIN_EFFECTIVE_DRAWS = 100
MIN_SHARE_OF_BEST = 0.8
MIN_SHARE_OF_MEMBERS_BEST = 0.4


def members(study: Study) -> Iterator[Verdict]:
    """Would each model that carries weight buy what their average buys?"""
    fit = study.fit
    if fit.first_member is fit:
        return
    weighted, text = heavy_members(study), repr(fit)
    own_samplers, inference = study.parts.as_classifier.own_samplers, study.parts.inference
    if own_samplers and not isinstance(inference, Laplace):
        text += (
            f" {type(inference).__name__} does not fit {' or '.join(own_samplers)}, which keeps "
            "its own sampler."
        )
    leaders = _affordable(study).head(MEMBERS_CANDIDATES)
    if len(weighted) < 2 or study.criterion.unit is None or len(leaders) < 2:
        yield Verdict("members", text, False)
        return
    candidates, price = as_candidates(study.table, list(leaders["purchase"])), leaders["price"]
    shares = []
    for name, member in weighted.items():
        valued = np.flatnonzero(~study.criterion.undervalued(member, candidates))
        if 0 not in valued:
            text += f" {name} is too noisy to value the top pick, so the others do."
            continue
        rng, prices = np.random.default_rng(0), price.to_numpy()[valued]
        ranking = rank(study.criterion, member, candidates[valued], prices, np.inf, rng)
        merit, best = ranking.gain / ranking.price, ranking.order()[0]
        shares.append(merit[0] / merit[best] if merit[best] > 0 else 1.0)
        own = (
            "its best"
            if not best
            else f"{shares[-1]:.0%} of its best, {leaders['purchase'].iloc[valued[best]]}"
        )
        text += f" To {name} the top pick is {own}."
    yield Verdict(
        "members",
        text,
        min(shares, default=1) < MIN_SHARE_OF_MEMBERS_BEST,
        "The members disagree on what to buy. Buy in small batches, so that the data can settle "
        "it, or compare them with `compare_variants`.",
    )


def _affordable(study: Study) -> pd.DataFrame:
    """The ranked purchases within the budget, less free ones, for which any gain suffices."""
    ranking, money = study.rank(), unspent(study)
    return ranking[(ranking["price"] > 0) & (ranking["price"] <= money)]


def reweighting(study: Study) -> Iterator[Verdict]:
    """Do the leading purchases' outcomes leave a large enough effective sample size?"""
    if study.criterion.by_reweighting() is not study.criterion:
        yield Verdict("reweighting", "This criterion does not reweight draws.", None)
        return
    fit, leaders = study.fit, study.rank().head(LEADERS)
    candidates = as_candidates(study.table, [p for p in leaders["purchase"] if len(p.rows) == 1])
    if not len(candidates):
        yield Verdict("reweighting", "No leading purchase is valued by reweighting.", None)
        return
    rng = np.random.default_rng(0)
    sizes = [effective_draws(fit, candidates, at, rng) for at in range(len(candidates))]
    yield Verdict(
        "reweighting",
        f"The leading purchases' outcomes keep at least {min(sizes):.0f} "
        f"effective draws of {fit.n_draws}.",
        min(sizes) < MIN_EFFECTIVE_DRAWS,
        "Gains from so few draws run high. Use more `draws`, or Refit().",
    )


def top_pick(study: Study) -> Iterator[Verdict]:
    """With each gain normal around its estimate, how much of the best does the top pick have?"""
    leaders = _affordable(study).head(RIVALS)
    if study.criterion.unit is None or len(leaders) < 2 or leaders["gain"].iloc[0] <= 0:
        yield Verdict("top pick", "There are no two affordable gains to choose between.", None)
        return
    if is_planned(leaders).iloc[0]:
        yield _planned_pick(study, leaders["purchase"].iloc[0])
        return
    noise = np.random.default_rng(0).standard_normal((4000, len(leaders)))
    gains = deciding_values(leaders).to_numpy() + noise * leaders["mcse"].fillna(0).to_numpy()
    merit = gains / leaders["price"].to_numpy()
    share = merit[:, 0].mean() / merit.max(1).mean()
    yield Verdict(
        "top pick",
        f"{leaders['purchase'].iloc[0]} is truly the best with a chance of "
        f"{(merit.argmax(1) == 0).mean():.0%}, and has {share:.0%} of the best's gain per "
        "price on average.",
        share < MIN_SHARE_OF_BEST,
        "Simulation noise decides the order. Use more `draws`.",
    )


def _planned_pick(study: Study, first: Purchase) -> Verdict:
    """`top_pick` under a plan. A worth has no `mcse`, so the plan is made again on new gains."""
    (candidates, price), fit = for_sale(study), study.fit
    money, rng, worths = unspent(study), np.random.default_rng(0), []
    for _ in range(REPLANS):
        ranking = rank(study.criterion, fit, candidates, price, money, rng)
        worths.append(make_plan(ranking, fit, money, rng).worth)
    merit = pd.DataFrame(worths).mean().where(price > 0) / price
    share = merit[ranking.find(study.table, first)] / merit.max()
    return Verdict(
        "top pick",
        f"{first} starts the plan, and has {np.nan_to_num(share):.0%} of the best's worth per "
        f"price over {REPLANS} other plans.",
        not share >= MIN_SHARE_OF_BEST,
        "Simulation noise decides the order. Use more `draws`.",
    )
