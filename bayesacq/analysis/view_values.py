"""Which tests are worth having at all, judged on rows whose labels the model has not seen."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from bayesacq.analysis.noted import noted
from bayesacq.data.folds import held_out
from bayesacq.data.numerals import estimate
from bayesacq.data.prices import column_masks
from bayesacq.data.table import Table
from bayesacq.estimation.intervals import check_level
from bayesacq.losses.scoring import Scored
from bayesacq.planning.policy.price_list import case_items, named_columns
from bayesacq.progress import tracked
from bayesacq.study.study import Study
from bayesacq.study.unused import withheld

LEAST_ROWS, MOST_ROWS = 20, 1000  # a policy takes some milliseconds for each
MOST_FOR_ALL_PANELS = 6  # items; with more, a panel grows one item at a time


def value_of_views(
    study: Study, known: Collection[Any] | None = None, *, cv: int = 5, level: float = 0.9
) -> pd.DataFrame:
    """What each view saves for one future case, by cross-validation on the labelled rows.

    Parameters
    ----------
    study : Study
        Its criterion must state gains in money.
    known : list, optional
        The views or columns that every case brings. By default, those that are not for sale.
    cv : int
        The number of folds.
    level : float

    Returns
    -------
    DataFrame
        By view, on top of `known`: the `saving` in loss and its interval from `low` to `high`, the
        mean `price` with any fee, and the `net`. It prints the best fixed panel and what the
        policy saves over that. They are also in `attrs["panel"]` and `attrs["policy"]`, which has
        a `saving`, `low` and `high`.

    Examples
    --------
    >>> list(ba.value_of_views(study, cv=2).index)
    ['blood', 'imaging']
    """
    check_level(level)
    if study.criterion.unit != "money":
        raise ValueError(
            f"A view's value is in money, and {type(study.criterion).__name__} has none. Use "
            "`study.variant(criterion=ba.RiskReduction(loss))`."
        )
    trial = _Trial.of(study, known, cv)
    table, start = trial.table, trial.losses(trial.known)
    rows = {}
    for view, columns in zip(table.views, column_masks(table.features, table.views.values())):
        if (new := columns & ~trial.known).any():
            saved = (start - trial.losses(trial.known | new))[trial.has[:, new].all(1)]
            price = trial.price([view], np.ones_like(trial.has[:1]))[0]
            rows[view] = [*_interval(saved, level), price if view in trial.items else np.nan]
    frame = pd.DataFrame.from_dict(rows, "index", float, ["saving", "low", "high", "price"])
    frame = frame.rename_axis("view").assign(net=frame["saving"] - frame["price"])
    notes = list(_caveats(study, trial))
    if not trial.items:
        return noted(frame, notes)
    panel = trial.best_panel()
    fixed, adaptive = trial.total(panel), trial.by_policy()
    saved = np.where(np.isclose(fixed, adaptive, 1e-5, 0), 0, fixed - adaptive)  # but for rounding
    lead = pd.Series(_interval(saved, level), frame.columns[:3])
    return noted(frame, [_verdict(panel, lead), *notes], panel=panel, policy=lead.to_dict())


@dataclass(frozen=True, eq=False)
class _Trial:
    table: Table  # with one price for each item
    rows: np.ndarray  # positions of those that are judged
    known: np.ndarray  # (column,)
    folds: list[tuple[np.ndarray, Study]]  # places in `rows`, and a study without their labels

    @classmethod
    def of(cls, study: Study, known: Collection[Any] | None, cv: int) -> "_Trial":
        table = study.table
        prices = {item: pd.Series(table.row_prices(item)).mean() for item in table.prices}
        table = table.with_prices(prices)
        labelled = np.flatnonzero(~table.gaps([table.label])[:, 0])
        if len(labelled) < LEAST_ROWS:
            raise ValueError(
                f"Views are judged on labelled rows. That takes {LEAST_ROWS}, and the table has "
                f"{len(labelled)}. Until then, `forecast` gives what the model expects of them."
            )
        rows = np.sort(np.random.default_rng(0).permutation(labelled)[:MOST_ROWS])
        sold = column_masks(table.features, _items(table, study.parts.kinds).values()).any(0)
        given = ~sold & sold.any() if known is None else named_columns(table, "known", known)
        with withheld():
            folds = [
                (table.ids[rows].get_indexer(ids), Study(without, **vars(study.parts)))
                for ids, without in held_out(table, table.ids[rows], cv)
            ]
        tracked("Fitting", lambda fold: fold[1].fit, folds)
        return cls(table, rows, given, folds)

    @cached_property
    def has(self) -> np.ndarray:
        """(judged row, column)"""
        return ~self.table.gaps(self.table.features)[self.rows]

    @cached_property
    def items(self) -> dict[Any, np.ndarray]:
        """What is for sale, to the columns that it adds."""
        sold = _items(self.table, self.folds[0][1].parts.kinds)
        masks = column_masks(self.table.features, sold.values()) & ~self.known
        return {item: mask for item, mask in zip(sold, masks) if mask.any()}

    def losses(self, columns: np.ndarray) -> np.ndarray:
        """Of each judged row, decided from these columns as far as it has them."""
        table, losses = self.table, np.empty(len(self.rows))
        for at, study in self.folds:
            fit, loss, rows = study.fit, study.criterion.decision_loss(table), self.rows[at]
            cases = fit.cases(rows)
            shown = replace(cases, x=np.where(columns[fit.rows.encoder.column_of], cases.x, np.nan))
            labels = self._scored.labels[at]
            losses[at] = loss.incurred(fit.mean_statistics(loss, shown), labels, table)
        return losses * self._weights * self._scored.weights

    def price(self, panel: Collection[Any], has: np.ndarray) -> np.ndarray:
        """For each row, of the items that it can have."""
        table, total, bought = self.table, np.zeros(len(has)), np.zeros_like(has)
        for item in self.items.keys() & panel:
            total += table.prices[item] * (has & self.items[item]).any(1)
            bought |= has & self.items[item]
        for fee, covers in zip(table.fees, column_masks(table.features, table.fees.values())):
            is_due = (bought & covers).any(1) & ~(has & self.known & covers).any(1)
            total += np.nan_to_num(table.prices[fee]) * is_due
        return total

    def total(self, panel: tuple[Any, ...]) -> np.ndarray:
        columns = np.any([self.known, *(self.items[item] for item in panel)], 0)
        return self.losses(columns) + self.price(panel, self.has)

    def best_panel(self) -> tuple[Any, ...]:
        """In hindsight, on the judged rows, which flatters it."""
        totals: dict[tuple[Any, ...], float] = {}

        def best(panels: list[tuple[Any, ...]]) -> tuple[Any, ...]:
            totals.update((panel, self.total(panel).mean()) for panel in panels)
            return min(totals, key=totals.__getitem__)

        if len(self.items) <= MOST_FOR_ALL_PANELS:
            sizes = range(len(self.items) + 1)
            return best([panel for size in sizes for panel in combinations(self.items, size)])
        panel = best([()])
        while (grown := best([(*panel, i) for i in self.items if i not in panel])) != panel:
            panel = grown
        return panel

    def by_policy(self) -> np.ndarray:
        """What each judged row spends and loses."""
        totals, frame = np.empty(len(self.rows)), self.table.frame
        known = [name for name, is_known in zip(self.table.features, self.known) if is_known]
        for at, study in self.folds:
            cases = frame.iloc[self.rows[at]]
            weights = pd.Series(self._weights[at], cases.index)
            replay = study.policy().replay(cases, known, weights=weights, progressbar=False)
            # Censored labels are weighted as all rows imply, and not only this fold's.
            loss = study.criterion.decision_loss(self.table)
            own = Scored.of(self.table.columns[self.table.label], self.rows[at], loss, self.table)
            factors = self._scored.weights[at] / np.where(own.weights > 0, own.weights, np.inf)
            totals[at] = replay["spent"] + replay["loss"] * factors
        return totals

    @cached_property
    def _scored(self) -> Scored:
        loss = self.folds[0][1].criterion.decision_loss(self.table)
        return Scored.of(self.table.columns[self.table.label], self.rows, loss, self.table)

    @cached_property
    def _weights(self) -> np.ndarray:
        return self.folds[0][1].criterion.weights_of(self.table.ids[self.rows])


def _items(table: Table, kinds: Collection[str]) -> dict[Any, tuple[Any, ...]]:
    return {
        item: own
        for item, own in case_items(table, kinds).items()
        if table.prices.get(item, np.nan) >= 0
    }


def _interval(values: np.ndarray, level: float) -> list[float]:
    if len(values) < 2:
        return [np.nan] * 3
    margin = stdtrit(len(values) - 1, (1 + level) / 2) * values.std(ddof=1) / np.sqrt(len(values))
    return [values.mean(), values.mean() - margin, values.mean() + margin]


def _verdict(panel: tuple[Any, ...], lead: pd.Series) -> str:
    named = f"is {', '.join(map(str, panel))}" if panel else "is to buy nothing"
    if not lead.any():
        return f"The best fixed panel {named}. The policy does the same, so the panel will do."
    saving, low, high = map(estimate, lead)
    standing = (
        "The policy is ahead of it"
        if lead["low"] > 0
        else f"The policy is {'behind' if lead['high'] < 0 else 'not clearly ahead of'} it, so the "
        "fixed panel will do"
    )
    return (
        f"The best fixed panel {named}. {standing}: it saves {saving} a case over the panel "
        f"({low} to {high})."
    )


def _caveats(study: Study, trial: _Trial) -> Iterator[str]:
    bought = (step.pick.purchase for step in study.state.steps)
    if {p.rows[0] for p in bought if p.kind == "label"} - dict(study.state.audited).keys():
        yield "Labels that the study chose may be harder than most, which overstates savings."
    if not trial.has[:, ~trial.known].all():
        yield "A view is judged on the rows that have it, which may be unlike future cases."
