"""Looking past one step: purchases that pay together though none pays alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress

import numpy as np

from bayesacq.beliefs.belief import Belief
from bayesacq.criteria.criterion import Criterion
from bayesacq.criteria.label_runs import label_run
from bayesacq.data.candidates import Candidates, Offer
from bayesacq.planning.ranking import CLEAR_ERRORS, Ranking, rank

LONGEST_RUN = 64
REPEATS = 12
MAX_ROWS = 300
MAX_LABELS_WITH_FEATURES = 32


@dataclass(frozen=True, eq=False)
class Bundle:
    members: np.ndarray  # positions in the ranking, in the order to buy them
    price: float
    gain: float
    mcse: float

    def margin(self, errors: float) -> float:
        return self.gain - errors * self.mcse - self.price


def best_bundle(
    ranking: Ranking,
    fit: Belief,
    money: float,
    rng: np.random.Generator,
    errors: float = CLEAR_ERRORS,
) -> Bundle | None:
    """The affordable bundle that pays best, if any does so by this many Monte Carlo errors."""
    if (criterion := ranking.criterion.by_reweighting()) is None:
        return None
    # The cheaper search first: one bundle that pays is reason enough to go on.
    for search in (_within_rows, _runs_of_labels):
        found = search(ranking, criterion, fit, money, rng)
        if paying := [b for b in found if b.margin(errors) > 0 and b.price <= money]:
            return max(paying, key=lambda bundle: bundle.margin(errors))
    return None


def _runs_of_labels(
    ranking: Ranking, criterion: Criterion, fit: Belief, money: float, rng: np.random.Generator
) -> Iterator[Bundle]:
    risk = criterion.target_risk(fit)
    for offer, at in ranking.candidates.by_offer():
        if offer.confusion is None or len(at) < 2:
            continue
        each = ranking.price[at] - ranking.candidates[at].fee
        typical = np.median(each)
        at = at[each <= typical]
        length = int(min(min(money, risk.avoidable_risk()) / max(typical, 1e-12), LONGEST_RUN))
        if length < 2:
            continue
        order, gains = label_run(risk, ranking.candidates.row[at], offer.confusion, length, rng)
        prices = ranking.running_price(at[order])
        for last in range(1, len(order)):
            yield Bundle(at[order[: last + 1]], prices[last], gains.gain[last], gains.mcse[last])


def _within_rows(
    ranking: Ranking, criterion: Criterion, fit: Belief, money: float, rng: np.random.Generator
) -> Iterator[Bundle]:
    """A row's best two, three or all views together; and its label with its views."""
    candidates, order = ranking.candidates, ranking.order()
    unit = "view" if candidates.of_kind("view").any() else "cell"
    used = fit.rows.labelled | fit.table.is_target
    features = order[candidates.of_kind(unit)[order]]
    labels = order[candidates.of_kind("label")[order]][:MAX_LABELS_WITH_FEATURES]
    # The doubtful targets first: only their own risk can pay for many views.
    doubt = np.zeros(len(used))
    risk = criterion.target_risk(fit)
    doubt[fit.targets] = risk.loss.avoidable_risk(risk.target_statistics)
    doubt *= risk.own_weights
    rows = np.intersect1d(candidates.row[features], np.flatnonzero(used))
    rows = rows[np.argsort(-doubt[rows], kind="stable")][:MAX_ROWS]

    bundles = []
    for row in rows:
        views = candidates.apart(features[candidates.row[features] == row])
        bundles += [views[:size] for size in sorted({2, 3, len(views)}) if 2 <= size <= len(views)]
    for label in labels:
        views = candidates.apart(features[candidates.row[features] == candidates.row[label]])
        bundles += [
            np.append(label, views[:size]) for size in sorted({1, len(views)}) if len(views)
        ]
    price = np.array([ranking.running_price(members)[-1] for members in bundles])
    bundles, price = list(compress(bundles, price <= money)), price[price <= money]
    if not bundles:
        return

    first = np.array([members[0] for members in bundles])
    together = Candidates(
        (*candidates.offers, Offer("row", "several views")),
        np.where(
            candidates.of_kind("label")[first], candidates.offer[first], len(candidates.offers)
        ),
        candidates.row[first],
        np.array([candidates.gaps[members].any(0) for members in bundles]),
    )
    scored = rank(criterion, fit, together, price, money, rng)
    # The best of each size once more, and finely: with a rare class, few values flip a decision.
    order = scored.order()
    sizes = np.array([len(members) for members in bundles])
    for best in order[np.unique(sizes[order], return_index=True)[1]]:
        repeats = criterion.rescore(fit, together[np.full(REPEATS, best)], rng)
        assert repeats is not None
        yield Bundle(bundles[best], price[best], *map(float, repeats.averaged()))
