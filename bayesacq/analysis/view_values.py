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
    validation = _CrossValidation.of(study, known, cv)
    table, start = validation.table, validation.losses(validation.known)
    rows = {}
    for view, columns in zip(table.views, column_masks(table.features, table.views.values())):
        if (new := columns & ~validation.known).any():
            saved = (start - validation.losses(validation.known | new))[
                validation.has[:, new].all(1)
            ]
            price = validation.price([view], np.ones_like(validation.has[:1]))[0]
            rows[view] = [*_interval(saved, level), price if view in validation.items else np.nan]
    frame = pd.DataFrame.from_dict(rows, "index", float, ["saving", "low", "high", "price"])
    frame = frame.rename_axis("view").assign(net=frame["saving"] - frame["price"])
    notes = list(_caveats(study, validation))
    if not validation.items:
        return noted(frame, notes)
    panel = validation.best_panel()
    fixed, adaptive = validation.panel_totals(panel), validation.policy_totals()
    saved = np.where(np.isclose(fixed, adaptive, 1e-5, 0), 0, fixed - adaptive)  # but for rounding
    lead = pd.Series(_interval(saved, level), frame.columns[:3])
    return noted(frame, [_verdict(panel, lead), *notes], panel=panel, policy=lead.to_dict())


@dataclass(frozen=True, eq=False)
class _CrossValidation:
    """Labelled rows in folds, each of which is decided by a fit that lacks its labels."""

    table: Table  # with one price for each item
    rows: np.ndarray  # positions of those that are judged
    known: np.ndarray  # (column,)
    folds: list[tuple[np.ndarray, Study]]  # places in `rows`, and a study without their labels

    @classmethod
    def of(cls, study: Study, known: Collection[Any] | None, cv: int) -> "_CrossValidation":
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
        sold = column_masks(table.features, _priced_items(table, study.parts.kinds).values()).any(0)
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
        """Which cells are observed: (judged row, column)."""
        return ~self.table.gaps(self.table.features)[self.rows]

    @cached_property
    def items(self) -> dict[Any, np.ndarray]:
        """For each item for sale, a mask of the columns that it adds to `known`."""
        sold = _priced_items(self.table, self.folds[0][1].parts.kinds)
        masks = column_masks(self.table.features, sold.values()) & ~self.known
        return {item: mask for item, mask in zip(sold, masks) if mask.any()}

    def losses(self, columns: np.ndarray) -> np.ndarray:
        """Each judged row's weighted loss, if its fold's fit decides from `columns` alone.

        `columns` is a mask (column,) for all rows, or (judged row, column).
        """
        table, losses = self.table, np.empty(len(self.rows))
        columns = np.broadcast_to(columns, self.has.shape)
        for at, study in self.folds:
            fit, loss, rows = study.fit, study.criterion.decision_loss(table), self.rows[at]
            cases = fit.cases(rows)
            is_shown = columns[at][:, fit.rows.encoder.column_of]
            shown = replace(cases, x=np.where(is_shown, cases.x, np.nan))
            labels = self._scored.labels[at]
            losses[at] = loss.incurred(fit.mean_statistics(loss, shown), labels, table)
        return losses * self._weights * self._scored.weights

    def price(self, panel: Collection[Any], has: np.ndarray) -> np.ndarray:
        """What each row pays, with fees, for the items of `panel` that it `has` (row, column)."""
        table, total, bought = self.table, np.zeros(len(has)), np.zeros_like(has)
        for item in (item for item in self.items if item in panel):
            total += table.prices[item] * (has & self.items[item]).any(1)
            bought |= has & self.items[item]
        for fee, covers in zip(table.fees, column_masks(table.features, table.fees.values())):
            is_due = (bought & covers).any(1) & ~(has & self.known & covers).any(1)
            total += np.nan_to_num(table.prices[fee]) * is_due
        return total

    def panel_totals(self, panel: tuple[Any, ...]) -> np.ndarray:
        """Each judged row's loss plus price, if all buy the items of this panel."""
        return self.losses(self._columns_with(panel)) + self.price(panel, self.has)

    def best_panel(self) -> tuple[Any, ...]:
        """The panel with the least mean total. Choosing it on the judged rows flatters it."""
        totals: dict[tuple[Any, ...], float] = {}

        def best(panels: list[tuple[Any, ...]]) -> tuple[Any, ...]:
            totals.update((panel, self.panel_totals(panel).mean()) for panel in panels)
            return min(totals, key=totals.__getitem__)

        if len(self.items) <= MOST_FOR_ALL_PANELS:
            sizes = range(len(self.items) + 1)
            return best([panel for size in sizes for panel in combinations(self.items, size)])
        panel = best([()])
        while (grown := best([(*panel, i) for i in self.items if i not in panel])) != panel:
            panel = grown
        return panel

    def policy_totals(self) -> np.ndarray:
        """As `panel_totals`, if each row buys what its fold's policy advises."""
        spent, columns = np.empty(len(self.rows)), np.tile(self.known, (len(self.rows), 1))
        known = [name for name, is_known in zip(self.table.features, self.known) if is_known]
        for at, study in self.folds:
            cases = self.table.frame.iloc[self.rows[at]]
            weights = pd.Series(self._weights[at], cases.index)
            replay = study.policy().replay(cases, known, weights=weights, progressbar=False)
            spent[at] = replay["spent"]
            columns[at] = [self._columns_with(bought) for bought in replay["bought"]]
        # The replay's own `loss` would weigh censored labels by its fold, and not by all rows.
        return self.losses(columns) + spent

    def _columns_with(self, items: Collection[Any]) -> np.ndarray:
        return np.any([self.known, *(self.items[item] for item in items)], 0)

    @cached_property
    def _scored(self) -> Scored:
        loss = self.folds[0][1].criterion.decision_loss(self.table)
        return Scored.of(self.table.columns[self.table.label], self.rows, loss, self.table)

    @cached_property
    def _weights(self) -> np.ndarray:
        return self.folds[0][1].criterion.weights_of(self.table.ids[self.rows])


def _priced_items(table: Table, kinds: Collection[str]) -> dict[Any, tuple[Any, ...]]:
    return {
        item: own
        for item, own in case_items(table, kinds).items()
        if table.prices.get(item, np.nan) >= 0
    }


def _interval(values: np.ndarray, level: float) -> list[float]:
    """The mean, and the ends of Student's interval for it."""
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


def _caveats(study: Study, validation: _CrossValidation) -> Iterator[str]:
    bought = (step.pick.purchase for step in study.state.steps)
    if {p.rows[0] for p in bought if p.kind == "label"} - dict(study.state.audited).keys():
        yield "Labels that the study chose may be harder than most, which overstates savings."
    if not validation.has[:, ~validation.known].all():
        yield "A view is judged on the rows that have it, which may be unlike future cases."
