"""Looking past one step: purchases that pay together though none pays alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress, product

import numpy as np

from bayesacq.beliefs.belief import Belief
from bayesacq.criteria.criterion import Criterion
from bayesacq.criteria.label_runs import run_of_labels
from bayesacq.criteria.opinions import simulated_savings
from bayesacq.criteria.target_risk import TargetRisk
from bayesacq.data.candidates import Candidates, Offer
from bayesacq.planning.doubt import ShareOfDoubt
from bayesacq.planning.ranking import CLEAR_ERRORS, NEGLIGIBLE, Ranking, rank

# These bound the effort of the three searches.
LONGEST_RUN = 64  # of labels
MAX_ROWS = 300  # whose views are bundled
MAX_LABELS_WITH_FEATURES = 32  # leading labels that are bundled with their row's views
REPEATS = 12  # scorings of the best such bundle of each size, which are averaged
OPINION_ROWS = np.array([1, 4, 16, 64])  # numbers of doubtful targets that are bundled together
MAX_OPINIONS = 6  # annotators asked about one row
OPINION_REPEATS = 24  # simulations of their answers


@dataclass(frozen=True, eq=False)
class Bundle:
    """Purchases with their joint price and gain."""

    members: np.ndarray  # positions in the ranking, in the order to buy them
    price: float
    gain: float
    mcse: float

    def margin(self, errors: float) -> float:
        """The gain less the price, and less so many Monte Carlo `errors`."""
        return self.gain - errors * self.mcse - self.price


def best_bundle(
    ranking: Ranking,
    fit: Belief,
    money: float,
    rng: np.random.Generator,
    errors: float = CLEAR_ERRORS,
) -> Bundle | None:
    """An affordable bundle whose gain passes its price by `errors` Monte Carlo errors, or None.

    Three kinds are searched in turn. The best bundle of the first kind that has one is returned.
    """
    if (criterion := ranking.criterion.by_reweighting()) is None:
        return None
    # The cheaper search first: one bundle that pays is reason enough to go on.
    for search in (_within_rows, _second_opinions, _runs_of_labels):
        found = search(ranking, criterion, fit, money, rng)
        if paying := [b for b in found if b.margin(errors) > 0 and b.price <= money]:
            return max(paying, key=lambda bundle: bundle.margin(errors))
    return None


def _runs_of_labels(
    ranking: Ranking, criterion: Criterion, fit: Belief, money: float, rng: np.random.Generator
) -> Iterator[Bundle]:
    """For each source of labels, every prefix of a greedy run of its cheaper labels."""
    risk = criterion.target_risk(fit)
    place = ranking.order().argsort()
    for at in ranking.candidates.by_source():
        at = at[place[at].argsort()]  # so that each row keeps its best annotator
        at = np.sort(at[np.unique(ranking.candidates.row[at], return_index=True)[1]])
        if len(at) < 2:
            continue
        each = ranking.price[at] - ranking.candidates[at].fee
        typical = np.median(each)
        at = at[each <= typical]
        length = int(min(min(money, risk.avoidable_risk()) / max(typical, 1e-12), LONGEST_RUN))
        if length < 2:
            continue
        order, gains = run_of_labels(risk, ranking.candidates[at], length, rng)
        prices = ranking.running_price(at[order])
        for last in range(1, len(order)):
            yield Bundle(at[order[: last + 1]], prices[last], gains.gain[last], gains.mcse[last])


def _second_opinions(
    ranking: Ranking, criterion: Criterion, fit: Belief, money: float, rng: np.random.Generator
) -> Iterator[Bundle]:
    """Bundles of two or more noisy answers about each of the most doubtful targets.

    Annotators are taken by information per price. Rows are also bundled together, since the
    simulation of one row may never meet a rare change of its decision.
    """
    candidates, risk = ranking.candidates, criterion.target_risk(fit)
    errs = np.array([o.kind == "label" and not o.settles for o in candidates.offers])
    is_open = errs[candidates.offer] & (ranking.price <= money)
    rows = np.flatnonzero(np.bincount(candidates.row[is_open], minlength=1) > 1)
    rows = _most_doubtful(risk, np.intersect1d(rows, fit.targets))[: OPINION_ROWS[-1]]
    if not len(rows):
        return
    at = np.flatnonzero(is_open & np.isin(candidates.row, rows))
    telling = ShareOfDoubt.of(risk).score(fit, candidates[at], rng).gain
    at = at[np.argsort(-telling / (ranking.price[at] + NEGLIGIBLE), kind="stable")]
    each = [at[candidates.row[at] == row][:MAX_OPINIONS] for row in rows]
    turns = np.full((len(rows), max(map(len, each))), -1)
    for own, members in zip(turns, each):
        own[: len(members)] = members
    saved = simulated_savings(risk, candidates, turns, OPINION_REPEATS, rng).cumsum(1)
    counts = np.unique(OPINION_ROWS.clip(0, len(rows)))
    for count, length in product(counts, range(1, turns.shape[1])):
        members, gains = turns[:count, : length + 1].T.ravel(), saved[:, count - 1, length]
        members = members[members >= 0]
        error = gains.std(ddof=1) / np.sqrt(len(gains))
        gain = gains.mean() * candidates.answering[members].mean()
        yield Bundle(members, ranking.running_price(members)[-1], gain, error)


def _most_doubtful(risk: TargetRisk, rows: np.ndarray) -> np.ndarray:
    """`rows`, sorted by falling weighted avoidable risk of their own decisions."""
    doubt = np.zeros(len(risk.own_weights))
    doubt[risk.fit.targets] = risk.loss.avoidable_risk(risk.target_statistics)
    return rows[np.argsort(-(doubt * risk.own_weights)[rows], kind="stable")]


def _within_rows(
    ranking: Ranking, criterion: Criterion, fit: Belief, money: float, rng: np.random.Generator
) -> Iterator[Bundle]:
    """Bundles of a row's best two, three or all views, and of its label with its views."""
    candidates, order = ranking.candidates, ranking.order()
    unit = "view" if candidates.of_kind("view").any() else "cell"
    used = fit.rows.labelled | fit.table.is_target
    features = order[candidates.of_kind(unit)[order]]
    labels = order[candidates.of_kind("label")[order]][:MAX_LABELS_WITH_FEATURES]
    # The doubtful targets first: only their own risk can pay for many views.
    rows = np.intersect1d(candidates.row[features], np.flatnonzero(used))
    rows = _most_doubtful(criterion.target_risk(fit), rows)[:MAX_ROWS]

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
