"""What a study has for sale and how it ranks that, as arrays."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayesacq.criteria.criterion import Gains
from bayesacq.data.candidates import Candidates, as_purchases
from bayesacq.planning.plan import AUDITION, PLANNED
from bayesacq.planning.ranking import Ranking, rank
from bayesacq.study.study import Study


def for_sale(study: Study) -> tuple[Candidates, np.ndarray]:
    return study.state.for_sale(study.parts.kinds)


def unspent(study: Study) -> float:
    """The budget less what is spent. Pending purchases count as not yet made."""
    return study.state.without_pending.money


def ranking_of(study: Study, money: float | None = None) -> Ranking:
    """The gains of `study.rank()` as a `Ranking`, in the order of `for_sale`.

    Its auditions are valued for spending `money`, by default the study's own.
    """
    candidates, price = for_sale(study)
    ranked = study.rank()
    position = {purchase: at for at, purchase in enumerate(ranked["purchase"])}
    ranked = ranked.iloc[[position[p] for p in as_purchases(study.table, candidates, price)]]
    gain, mcse = ranked[["gain", "mcse"]].to_numpy(float).T
    ranking = Ranking.of(study.criterion, study.fit, candidates, price, Gains(gain, mcse))
    if not (study.criterion.plans and study.table.learned and len(price)):
        return ranking
    # The frame shows an audition only where it has no other reason to give, so score again.
    rng = study.state.rng(study.parts.random_seed, "rank")
    money = unspent(study) if money is None else money
    scored = rank(study.criterion, study.fit, candidates, price, money, rng)
    return replace(ranking, audition=scored.audition)


def is_planned(ranked: pd.DataFrame) -> pd.Series:
    """For each row of `rank()`, whether the plan puts it first."""
    return ranked.get("why", pd.Series("", ranked.index)) == PLANNED


def is_audition(ranked: pd.DataFrame) -> pd.Series:
    """For each row of `rank()`, whether its worth counts what it teaches about an annotator."""
    return ranked.get("why", pd.Series("", ranked.index)) == AUDITION


def deciding_values(ranked: pd.DataFrame) -> pd.Series:
    """For each row of `rank()`, the value that was weighed against its price: worth or gain."""
    if is_planned(ranked).any():
        return ranked["worth"].fillna(ranked["gain"])
    return ranked["gain"].mask(is_audition(ranked), ranked.get("worth"))
