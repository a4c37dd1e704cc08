"""What a budget will buy, and what it will save, before anything is spent."""

from functools import partial
from math import isclose
from typing import Any, NamedTuple

import numpy as np

from bayesacq.analysis.audit_outlay import AuditOutlay
from bayesacq.analysis.budget_curve import BudgetCurve, by_budget
from bayesacq.analysis.ceilings import EVERYTHING, Ceilings, Split
from bayesacq.analysis.fingerprint import fingerprint
from bayesacq.analysis.forecast_result import Forecast, Origin
from bayesacq.analysis.margin_forecast import MarginForecast, forecast_margin
from bayesacq.analysis.on_offer import for_sale, ranking_of, unspent
from bayesacq.arguments import read_amount
from bayesacq.beliefs.belief import Belief
from bayesacq.criteria.criterion import Criterion
from bayesacq.criteria.precision import Precision
from bayesacq.criteria.target_risk import TargetRisk
from bayesacq.inference.effort import MAX_REPEATS, check_effort
from bayesacq.inference.laplace import BRIEF
from bayesacq.parallel import map_tasks, serial_blas
from bayesacq.planning.futures import Future, Stage
from bayesacq.planning.ranking import Ranking, resolved, without_luck
from bayesacq.planning.selection import beyond_budget
from bayesacq.progress import progress, tracked
from bayesacq.study.state import ROUNDING_ALLOWANCE
from bayesacq.study.study import Study
from bayesacq.study.unused import withheld

JUDGED_ROWS = 300  # enough to order the draws, which only spreads the futures over them


class _Played(NamedTuple):
    stages: list[Stage]
    ceilings: dict[Any, Split]


def forecast(
    study: Study,
    budget: float | None = None,
    futures: int = 16,
    executor: Any = None,
    *,
    progressbar: bool = True,
) -> Forecast | MarginForecast:
    """Play the study's own rule in futures that its posterior finds plausible. Nothing changes.

    It is as right as the model: see `diagnose`. The futures differ in how strong the signal is, as
    far as the labels leave that open. In each, the study buys in growing batches under
    `Laplace(256)`, learns which of its models is right, and stops as it would. An `audit`'s labels
    are paid for from the same budget, and save nothing.

    Under `Precision` no futures are needed. The result then says how many `purchases` the study
    will make, their `price` and the `margin` that they leave, with a `curve` of those. An audit's
    labels come on top.

    Parameters
    ----------
    study : Study
        Its criterion must state gains in money, or be `Precision`. Pending purchases count as
        not yet made.
    budget : float, optional
        What may be spent from now on. By default, what the study's budget has left.
    futures : int
        More lower the `mcse`.
    executor : concurrent.futures.Executor or dask.distributed.Client, optional
        The results are the same as without one.
    progressbar : bool

    Examples
    --------
    >>> f = ba.forecast(study, budget=40, futures=4)
    >>> list(f.ceilings.index)
    ['all labels', 'blood', 'imaging', 'everything']
    """
    check_effort("futures", futures, 2, MAX_REPEATS)
    if isinstance(study.criterion, Precision):
        return forecast_margin(study, study.criterion, budget)
    criterion = study.criterion.by_reweighting() or study.criterion
    if criterion.unit != "money":
        raise ValueError(
            f"A forecast is in money, and {type(study.criterion).__name__} has none. Use "
            "`study.variant(criterion=ba.RiskReduction(loss))`."
        )
    if budget is None and study.budget is None:
        raise ValueError("The study has no budget, so give the forecast a `budget`.")
    budget = max((study.budget or 0) - study.spent, 0) if budget is None else budget
    if not read_amount(budget, "The `budget` of a forecast"):
        raise ValueError("There is no money to forecast for. Give a `budget` above zero.")
    rng = np.random.default_rng([study.parts.random_seed, futures])
    (candidates, price), at_hand = for_sale(study), budget * ROUNDING_ALLOWANCE
    if not len(price):
        raise ValueError("Nothing is for sale, so there is nothing to forecast.")
    with progress("Forecasting", futures, progressbar) as show:
        fit, ranking = _start(study, criterion, at_hand, rng)
        ceilings, risk = Ceilings.of(study.table, candidates, futures), criterion.decision_risk(fit)
        tasks = zip(range(futures), _spread_draws(risk, futures, rng), rng.spawn(futures))
        played = []
        for one in map_tasks(partial(_play, risk, ranking, at_hand, ceilings), tasks, executor):
            played.append(one)
            show(len(played))
        never_starts = any(not one.stages for one in played)
        starts_short = never_starts and beyond_budget(ranking, fit, at_hand, rng) is not None
        # Savings are shares of this. The study's own fit has more draws than the futures'.
        avoidable = max(criterion.decision_risk(study.fit).avoidable_risk(), 0)
    goods = list(dict.fromkeys((offer.kind, offer.item) for offer, _ in candidates.by_offer()))
    paths = [by_budget(p.stages, goods, risk.avoidable_risk()) for p in played]
    is_short = np.array([one.stages[-1].is_short if one.stages else starts_short for one in played])
    if audit := AuditOutlay.of(study):
        paths = [audit.added_to(path, goods) for path in paths]
        # Or the audit leaves too little for the future's whole saving.
        is_short |= [p.budget[p.saved == p.saved[-1]][0] > at_hand for p in paths]
    most, most_mcse = ceilings.estimated([one.ceilings for one in played], avoidable)
    curve = BudgetCurve(paths, budget, avoidable, most[EVERYTHING])
    return Forecast(
        curve.frame(goods),
        curve.best_budget(),
        curve.chance_it_pays(),
        most,
        most_mcse,
        curve.budget_range(),
        float(is_short.mean()),
        Origin(fingerprint(study), futures, dict(zip(goods, curve.bought)), curve.paid_mcse),
    )


def expected_spend(study: Study, futures: int) -> float:
    """What the study's own picks cost until it stops, on average; NaN unless gains are money."""
    criterion = study.criterion.by_reweighting() or study.criterion
    if criterion.unit != "money" or not futures:
        return np.nan
    rng = np.random.default_rng([study.parts.random_seed, futures])
    money = unspent(study)
    fit, ranking = _start(study, criterion, money, rng)
    risk = criterion.decision_risk(fit)

    def paid(draw: int) -> float:
        stages = Future.drawn(risk, draw, rng).play(ranking, money, rng)
        return sum(pick.purchase.price for stage in stages for pick in stage.picks)

    with serial_blas():
        return float(np.mean(tracked("Forecasting", paid, _spread_draws(risk, futures, rng))))


def _start(
    study: Study, criterion: Criterion, money: float, rng: np.random.Generator
) -> tuple[Belief, Ranking]:
    """The fit that futures are drawn from, and the study's ranking, by which each begins."""
    with withheld():  # these settings are not the user's
        brief = study.variant(inference=BRIEF, criterion=criterion)
    ranked = study if criterion is study.criterion else brief  # `Refit` may have no draws
    ranking = ranking_of(ranked, money)
    if not isclose(money, unspent(study)):  # others may be the leaders
        ranking = without_luck(ranking, money, lambda at: criterion.rescore(ranked.fit, at, rng))
        ranking = resolved(ranking, ranked.fit, money, rng)
    return brief.fit, ranking


def _spread_draws(risk: TargetRisk, count: int, rng: np.random.Generator) -> np.ndarray:
    """One from each stratum of how much today's decisions lose to a draw's own."""
    fit = risk.fit
    rows = rng.permutation(fit.targets if len(fit.targets) else len(fit.rows.x))[:JUDGED_ROWS]
    differences = risk.loss.loss_differences(risk.loss.statistics(fit.predictive(rows)))
    order = np.argsort(risk.loss.regret_by_draw(differences).sum(0), kind="stable")
    return order[((np.arange(count) + rng.random(count)) / count * fit.n_draws).astype(int)]


def _play(
    risk: TargetRisk,
    ranking: Ranking,
    budget: float,
    ceilings: Ceilings,
    task: tuple[int, int, np.random.Generator],
) -> _Played:
    number, draw, rng = task
    with serial_blas():
        future = Future.drawn(risk, draw, rng)
        splits = ceilings.tried_in(future, number, rng)
        return _Played(list(future.play(ranking, budget, rng, branching=True)), splits)
