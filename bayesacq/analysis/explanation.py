"""Why a purchase is worth what it is: its outcomes, and the predictions that they would flip."""

import numpy as np
import pandas as pd

from bayesacq.arguments import check_count
from bayesacq.criteria.risk import loss_of
from bayesacq.criteria.worlds import answer_refits, fantasize
from bayesacq.data.candidates import as_candidates
from bayesacq.data.purchases import Purchase, check_purchase
from bayesacq.models.fit import Fit
from bayesacq.study.study import Study


def explain(study: Study, purchase: Purchase, *, outcomes: int = 16) -> pd.DataFrame:
    """What a purchase may show, and what would follow, by refitting to each outcome.

    Returns
    -------
    DataFrame
        A row per answer, or per sampled value of the features (`outcomes` of them): the
        `outcome`, its `chance`, the `risk` after it, the `saving` from the predictions that it
        changes, and their ids in `flipped`. The mean saving estimates the purchase's gain.
    """
    check_purchase(study.table, purchase)
    check_count("outcomes", outcomes, 1)
    fit, table, rng = study.fit, study.table, np.random.default_rng(0)
    candidate = as_candidates(table, [purchase])
    (rows, gaps), confusion = candidate.extent(0), candidate.offers[0].confusion
    if confusion is None:
        worlds = list(fantasize(fit, rows, gaps, outcomes, rng))
        chances = np.full(outcomes, 1 / outcomes)
        shown = [_values(world, rows, purchase) for world in worlds]
    else:
        answers, chances, worlds = answer_refits(fit, rows, confusion, rng)
        shown = [table.classes[answer] for answer in answers]

    loss = loss_of(study.criterion)
    decisions, stakes = loss.decisions(table), loss.stakes(fit)
    now = decisions.decide(fit.target_beliefs)
    after = [decisions.decide(world.average(world.beliefs, fit.targets)) for world in worlds]
    return pd.DataFrame(
        {
            "outcome": shown,
            "chance": chances,
            "risk": [loss.stakes(world).risk() for world in worlds],
            "saving": [stakes.regret(world) for world in worlds],
            "flipped": [table.ids[fit.targets[decided != now]].tolist() for decided in after],
        }
    )


def _values(world: Fit, rows: np.ndarray, purchase: Purchase) -> str:
    """In the user's units; for many rows, the typical value."""
    values = world.fitter.encoder.decode(np.nan_to_num(world.rows.x[rows]))[list(purchase.columns)]
    return ", ".join(
        f"{name} = {column.median():.4g}"
        if column.dtype == float
        else f"{name} = {column.mode()[0]}"
        for name, column in values.items()
    )
