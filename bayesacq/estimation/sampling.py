"""How much each row's gap matters to a quantity, and drawing rows at chances to match."""

from typing import NamedTuple

import numpy as np

from bayesacq.data.table import Table
from bayesacq.estimation.equation import Quantity, Records
from bayesacq.estimation.predictions import Completions, Predictions

# Models are too sure of rows that look plain. From 0.03 to 0.2 serve alike; none costs up to 15%.
DOUBT = 0.1
EVEN_SHARE = 0.1  # of the chances, which bounds the harm of a wrong guess at a row's influence


class Leverage(NamedTuple):
    """The variance that each row's gaps put on each part of a quantity, as predicted."""

    variances: np.ndarray  # (row, part); for a complete row, if it lacked them all
    has_scale: bool  # otherwise the predictions are blank, and only its ratios mean anything

    @classmethod
    def of(cls, quantity: Quantity, table: Table, predictions: Predictions) -> "Leverage":
        equation, rows = quantity.equation(table), np.arange(len(table.ids))
        columns = [table.columns[name] for name in quantity.lacking(table)]
        is_known = ~table.gaps(column.name for column in columns).any(1)
        suited = {
            c.name: predictions[c.name].suited_to(c).doubted(DOUBT).also_for(is_known)
            for c in columns
        }
        completions = Completions.of(suited, columns, rows)
        told = Records(rows[is_known], {c.name: c.values[is_known] for c in columns})
        weights = np.append(completions.chances * ~is_known[:, None], np.ones(len(told.rows)))
        terms = equation.terms(Records.joined(completions.records, told))
        influence = equation.influence(terms, weights)[: completions.chances.size]
        variances = (completions.mean(influence**2) - completions.mean(influence) ** 2).clip(0)
        if not (np.isfinite(variances).all() and variances[~is_known].any()):
            return cls(np.ones_like(variances), False)
        return cls(variances, all(predictions[c.name].levels != () for c in columns))

    @property
    def deviations(self) -> np.ndarray:
        """Each row's sd over all parts, moved `EVEN_SHARE` of the way to the rows' mean."""
        own = np.sqrt(self.variances.sum(1))
        return (1 - EVEN_SHARE) * own + EVEN_SHARE * own.mean()


def chances_for(priority: np.ndarray, size: int) -> np.ndarray:
    """Chances min(c × priority, 1), with c such that they sum to `size`."""
    if size >= len(priority):
        return np.ones(len(priority))
    ranked = np.sort(priority)[::-1]
    factors = (size - np.arange(size)) / ranked[::-1].cumsum()[::-1][:size]
    return np.minimum(priority * factors[(factors * ranked[:size] <= 1 + 1e-12).argmax()], 1)


def draw(chances: np.ndarray, price: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Positions, in random order: exactly as many as the chances sum to, each at its chance.

    The draw is systematic along the prices, so its price is nearly the same whatever the luck.
    """
    order = np.lexsort((rng.random(len(chances)), price))
    edges = _edges(chances[order])
    points = np.arange(round(edges[-1])) + rng.uniform(1e-9, 1 - 1e-9)
    return rng.permutation(order[np.searchsorted(edges, points)])


def highest_price(chances: np.ndarray, price: np.ndarray) -> float:
    """The most that a `draw` can come to."""
    order = np.argsort(price)
    edges = _edges(chances[order])
    return float(price[order][np.searchsorted(edges, np.arange(round(edges[-1])) + 1 - 1e-9)].sum())


def _edges(chances: np.ndarray) -> np.ndarray:
    """Cumulative chances, scaled to end on a whole number despite rounding."""
    edges = chances.cumsum()
    return edges * (round(edges[-1]) / edges[-1])
