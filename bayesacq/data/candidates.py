"""Everything for sale, as arrays. Kinds of purchase differ only in how they are listed."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from bayesacq.data.fees import Fees
from bayesacq.data.prices import column_masks
from bayesacq.data.purchases import Purchase
from bayesacq.data.table import Cell, Table


@dataclass(frozen=True, eq=False)
class Offer:
    """What the candidates of one kind and item share."""

    kind: str
    item: Any
    # Of a source of labels whose error is stated: (true class, answer), or a 0-d deviation.
    confusion: np.ndarray | None = None
    # A deployment only: its rows, and their gaps (row, column).
    rows: np.ndarray | None = None
    gaps: np.ndarray | None = None
    annotator: int = -1  # its position in `Table.learned`, if it is one of those
    answering: float = 1.0  # the chance that the source gives an answer other than "unsure"

    @classmethod
    def of_label(cls, table: Table, source: Any) -> "Offer":
        """The offer of labels from the label column or an annotator.

        With a answers and u "unsure" ones so far, `answering` is (a + 1) / (a + 1 + u). The added
        one keeps it above zero, so that a source who was only unsure gets another chance.
        """
        answering = 1.0
        if unsure := sum(name == source for _, name in table.unsure):
            answers = 1 + (~table.gaps([source])).sum()
            answering = answers / (answers + unsure)
        if source in (learned := table.learned):
            return cls("label", source, annotator=learned.index(source), answering=answering)
        return cls("label", source, table.confusion(source), answering=answering)

    @property
    def settles(self) -> bool:
        """Whether its answer leaves no doubt about the label."""
        if self.confusion is None:
            return False
        return bool(np.isin(self.confusion, (0, 1) if self.confusion.ndim else 0).all())


@dataclass(frozen=True, eq=False)
class Candidates:
    """Purchases for sale, as arrays with one entry for each candidate."""

    offers: tuple[Offer, ...]
    offer: np.ndarray  # position in `offers`
    row: np.ndarray  # position in the table; -1 for a deployment
    gaps: np.ndarray  # (candidate, column of `table.features`)
    fees: Fees | None = None  # those still due, if the table has any

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, index: Any) -> "Candidates":
        return replace(self, offer=self.offer[index], row=self.row[index], gaps=self.gaps[index])

    def of_kind(self, *kinds: str) -> np.ndarray:
        return np.array([offer.kind in kinds for offer in self.offers], dtype=bool)[self.offer]

    def labels_by(self, source: Any) -> np.ndarray:
        """A mask of the labels from `source`: an annotator, or the label column."""
        is_own = [offer.kind == "label" and offer.item == source for offer in self.offers]
        return np.array(is_own, dtype=bool)[self.offer]

    def by_offer(self) -> Iterator[tuple[Offer, np.ndarray]]:
        """Each offer that has candidates, with their positions."""
        for at in np.unique(self.offer):
            yield self.offers[at], np.flatnonzero(self.offer == at)

    @property
    def annotator(self) -> np.ndarray:
        """Each candidate's `Offer.annotator`."""
        return np.array([offer.annotator for offer in self.offers], dtype=int)[self.offer]

    @property
    def answering(self) -> np.ndarray:
        """Each candidate's `Offer.answering`."""
        return np.array([offer.answering for offer in self.offers])[self.offer]

    def by_source(self) -> Iterator[np.ndarray]:
        """The labels' positions in groups: one for each stated source, one for all learned ones."""
        is_learned = self.annotator >= 0
        for at in np.unique(self.offer[self.of_kind("label") & ~is_learned]):
            yield np.flatnonzero(self.offer == at)
        if is_learned.any():
            yield np.flatnonzero(is_learned)

    def extent(self, at: int | np.integer) -> tuple[np.ndarray, np.ndarray]:
        """One candidate's row positions (row,), and the gaps that it fills (row, column)."""
        offer = self.offers[self.offer[at]]
        if offer.rows is None or offer.gaps is None:
            return self.row[at][None], self.gaps[at][None]
        return offer.rows, offer.gaps

    def by_row(self, at: int | np.integer) -> "Candidates":
        """One candidate, split into a candidate for each of its rows."""
        rows, gaps = self.extent(at)
        return replace(self, offer=np.full(len(rows), self.offer[at]), row=rows, gaps=gaps)

    @property
    def fee(self) -> np.ndarray:
        """The fees that each candidate would incur, if it were bought next."""
        if self.fees is None:
            return np.zeros(len(self))
        fee = self.fees.for_gaps(self.row, self.gaps)
        for at in np.flatnonzero(self.row < 0):
            fee[at] = self.fees.for_gaps(*self.extent(at)).sum()
        setups = [self.fees.setups.get(offer.item, 0.0) for offer in self.offers]
        return fee + np.array(setups)[self.offer]

    def after(self, others: "Candidates", at: int) -> "Candidates":
        """The same candidates, once `others[at]` has paid its fees."""
        if self.fees is None:
            return self
        source = others.offers[others.offer[at]].item
        return replace(self, fees=self.fees.after(*others.extent(at), source))

    def apart(self, order: np.ndarray) -> np.ndarray:
        """Go through one row's candidates in `order`; keep each that overlaps no kept one."""
        taken, kept = np.zeros(self.gaps.shape[1], bool), []
        for at in order:
            if not (taken & self.gaps[at]).any():
                taken |= self.gaps[at]
                kept.append(at)
        return np.array(kept, dtype=int)

    def overlapping(self, others: "Candidates", at: int) -> np.ndarray:
        """A mask of the candidates that would pay again for a part of `others[at]`."""
        rows, gaps = others.extent(at)
        offer = others.offers[others.offer[at]]
        if offer.kind == "label":
            settles = offer.settles
            rivals = [o.kind == "label" and (settles or o.item == offer.item) for o in self.offers]
            return np.array(rivals, dtype=bool)[self.offer] & (self.row == rows[0])
        overlap = np.isin(self.row, rows) & (self.gaps & gaps.any(0)).any(1)
        for own in np.flatnonzero(self.row < 0):
            own_rows, own_gaps = self.extent(own)
            overlap[own] = (own_gaps[np.isin(own_rows, rows)] & gaps.any(0)).any()
        return overlap


def list_candidates(
    table: Table,
    kinds: Collection[str],
    closed: Collection[Cell] = (),
    fees: Fees | None = None,
    closed_rows: Collection[Any] = (),
) -> tuple[Candidates, np.ndarray]:
    """Everything of these kinds that is for sale, and its prices. `closed` cells are not.

    Each price includes the `fees` that the candidate would incur. A deployment leaves out the
    unlabelled rows that were decided: the table's closed targets, and any further `closed_rows`.
    """
    features = table.features
    names = [*features, table.label, *table.annotators]
    at = {name: index for index, name in enumerate(names)}
    is_open = table.gaps(names)
    if closed := table.unsure.union(closed):
        ids, columns = zip(*closed)
        is_open[table.locate(ids), [at[c] for c in columns]] = False
    gaps = is_open[:, : len(features)]
    listing = _Listing(len(features))
    in_view = dict(zip(table.views, column_masks(features, table.views.values())))
    in_panel = dict(zip(table.panels, column_masks(features, table.panels.values())))
    in_cell = dict(zip(features, np.eye(len(features), dtype=bool)))

    if "label" in kinds:
        unsettled = ~table.settled
        for source in (table.label, *table.annotators):
            offer = Offer.of_label(table, source)
            is_test = offer.annotator >= 0  # an answer about a settled row shows how good they are
            wanted = is_open[:, at[source]] & (unsettled | is_test)
            listing.add(offer, table.row_prices(source), wanted)
    groups = {"view": in_view | in_panel, "cell": in_cell}
    for kind in (kind for kind in groups if kind in kinds):
        for item in (item for item in groups[kind] if item in table.prices):
            bought = gaps & groups[kind][item]
            listing.add(Offer(kind, item), table.row_prices(item), bought.any(1), bought)
    if "row" in kinds and table.views:
        bought, price = _whole_rows(table, gaps, in_view, in_panel)
        listing.add(Offer("row", "all features"), price, bought.any(1), bought)
    if "deployment" in kinds:
        for offer, total in _deployments(table, gaps, in_view, closed_rows):
            listing.add_deployment(offer, total)
    candidates, price = listing.finish()
    candidates = replace(candidates, fees=fees)
    return candidates, price + candidates.fee


def _deployments(
    table: Table, gaps: np.ndarray, in_view: dict[Any, np.ndarray], closed_rows: Collection[Any]
) -> Iterator[tuple[Offer, float]]:
    """Up to two offers for each view, with their prices: for labelled and for undecided rows."""
    labelled = ~table.gaps([table.label, *table.annotators]).all(1)
    undecided = ~labelled
    undecided[[*table.closed_targets, *table.locate(closed_rows)]] = False
    for view, mask in in_view.items():
        price = table.row_prices(view)
        wanted = (gaps & mask).any(1) & ~np.isnan(price)
        for member in (labelled, undecided):
            if len(rows := np.flatnonzero(wanted & member)):
                offer = Offer("deployment", view, None, rows, gaps[rows] & mask)
                yield offer, price[rows].sum() + table.setup_prices.get(view, 0)


def _whole_rows(
    table: Table, gaps: np.ndarray, in_view: dict[Any, np.ndarray], in_panel: dict[Any, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's gaps that are for sale (row, column), and the price of them all (row,).

    Panels are tried in turn. One is used where it lowers the price, or fills a gap that nothing
    else sells.
    """
    bought, total = _without_panels(table, gaps, in_view)
    left, paid = gaps.copy(), np.zeros(len(gaps))
    for panel, mask in in_panel.items():
        price = table.row_prices(panel)
        rest, rest_price = _without_panels(table, left & ~mask, in_view)
        has_more = (left & mask & ~bought).any(1) & ~np.isnan(price)
        use = has_more | (paid + price + rest_price < total)
        paid[use] += price[use]
        left[use] &= ~mask
        bought[use], total[use] = (gaps & ~left | rest)[use], (paid + rest_price)[use]
    return bought, total


def _without_panels(
    table: Table, gaps: np.ndarray, in_view: dict[Any, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's gaps that are for sale, priced by view, or by cell where a view has no price."""
    by_cell = np.column_stack([table.row_prices(column) for column in table.features])
    bought, total = gaps & ~np.isnan(by_cell), np.zeros(len(gaps))
    for view, mask in in_view.items():
        price = table.row_prices(view)
        whole = gaps[:, mask].any(1) & ~np.isnan(price)
        total += np.where(whole, price, np.where(bought & mask, by_cell, 0).sum(1))
        bought |= gaps & mask & whole[:, None]
    return bought, total


class _Listing:
    """Collects candidates offer by offer."""

    def __init__(self, width: int) -> None:
        self._width = width
        self._offers: list[Offer] = []
        self._parts = [
            (np.empty(0, int), np.empty(0, int), np.empty((0, width), bool), np.empty(0))
        ]

    def add(
        self, offer: Offer, price: np.ndarray, wanted: np.ndarray, gaps: np.ndarray | None = None
    ) -> None:
        rows = np.flatnonzero(wanted & ~np.isnan(price))
        bought = np.zeros((len(rows), self._width), bool) if gaps is None else gaps[rows]
        self.append(offer, rows, bought, price[rows])

    def add_deployment(self, offer: Offer, price: float) -> None:
        assert offer.gaps is not None
        self.append(offer, np.array([-1]), offer.gaps.any(0)[None], np.array([price]))

    def append(self, offer: Offer, rows: np.ndarray, gaps: np.ndarray, price: np.ndarray) -> None:
        self._parts.append((np.full(len(rows), len(self._offers)), rows, gaps, price))
        self._offers.append(offer)

    def finish(self) -> tuple[Candidates, np.ndarray]:
        offer, row, gaps, price = (np.concatenate(part) for part in zip(*self._parts))
        return Candidates(tuple(self._offers), offer, row, gaps), price


def as_purchases(table: Table, candidates: Candidates, prices: np.ndarray) -> list[Purchase]:
    """Candidates as `Purchase` objects. Those with the same gaps share one tuple of columns."""
    ids, features = table.ids.tolist(), table.features
    pattern, distinct = pd.factorize(
        np.array([bits.tobytes() for bits in np.packbits(candidates.gaps, axis=1)], dtype=object)
    )
    columns = [
        tuple(compress(features, np.unpackbits(np.frombuffer(bits, np.uint8))))
        or table.label_columns
        for bits in distinct
    ]
    offers = candidates.offers
    deployed = [() if o.rows is None else tuple(ids[row] for row in o.rows) for o in offers]
    arrays = candidates.offer, candidates.row, pattern, prices, candidates.fee
    return [
        Purchase(offers[o].kind, offers[o].item, deployed[o] or (ids[row],), columns[p], price, fee)
        for o, row, p, price, fee in zip(*(array.tolist() for array in arrays))
    ]


def as_candidates(table: Table, purchases: Sequence[Purchase]) -> Candidates:
    """Purchases as `Candidates`, each with those of its gaps that are still open."""
    listing = _Listing(len(table.features))
    gaps = table.gaps(table.features)
    masks = column_masks(table.features, (purchase.columns for purchase in purchases))
    for purchase, mask in zip(purchases, masks):
        rows = table.locate(purchase.rows)
        bought = gaps[rows] & mask
        if purchase.kind == "deployment":
            listing.add_deployment(Offer(purchase.kind, purchase.item, None, rows, bought), 0)
        else:
            kind, item = purchase.kind, purchase.item
            offer = Offer.of_label(table, item) if kind == "label" else Offer(kind, item)
            listing.append(offer, rows, bought, np.zeros(1))
    return listing.finish()[0]
