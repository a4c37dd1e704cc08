"""What can be bought. Every kind of purchase is a set of gaps."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, fields
from typing import Any

from bayesacq.arguments import require
from bayesacq.compat.names import former_names
from bayesacq.data.fees import Fees
from bayesacq.data.prices import column_masks
from bayesacq.data.table import Cell, Table

__getattr__ = former_names(__name__)

KINDS = ("label", "view", "cell", "row", "deployment")


@dataclass(frozen=True, slots=True)
class Purchase:
    """Gaps that are bought together.

    Attributes
    ----------
    kind : str
        "label", "view", "cell", "row" or "deployment".
    item : str
        The label column, view, panel or column that is bought, or the annotator who is asked.
    rows : tuple
        Ids of the rows.
    columns : tuple
        The columns to fill.
    price : float
    fee : float
        The part of the price that is shared fees, or the set-up price of labels. Of the
        purchases that share one, the first to be told is charged for it.

    Examples
    --------
    >>> study.ask().kind
    'view'
    """

    kind: str
    item: Any
    rows: tuple[Any, ...]
    columns: tuple[Any, ...]
    price: float
    fee: float = 0.0

    def __setstate__(self, values: list[Any]) -> None:
        for field, value in zip(fields(self), [*values, 0.0]):  # older pickles have no fee
            object.__setattr__(self, field.name, value)

    def __repr__(self) -> str:
        rows = f"row {self.rows[0]!r}" if len(self.rows) == 1 else f"{len(self.rows)} rows"
        return f"<{self.kind} {self.item!r} of {rows}, price {self.price:,.6g}>"


def cells_of(purchase: Purchase) -> list[Cell]:
    """The (row, column) cells that a purchase fills. An annotator's name counts as a column."""
    columns = (purchase.item,) if purchase.kind == "label" else purchase.columns
    return [(row, column) for row in purchase.rows for column in columns]


def prices_in_turn(table: Table, fees: Fees, purchases: Iterable[Purchase]) -> list[float]:
    """The purchases' prices if bought in this order: the first to need a fee is charged it."""
    prices = []
    for purchase in purchases:
        rows = table.locate(purchase.rows)
        gaps = column_masks(table.features, [purchase.columns])
        source = purchase.item if purchase.kind == "label" else None
        fee = float(fees.for_gaps(rows, gaps).sum() + fees.setups.get(source, 0))
        prices.append(purchase.price + (fee - purchase.fee))
        fees = fees.after(rows, gaps, source)
    return prices


def check_purchase(table: Table, purchase: Any) -> None:
    if not isinstance(purchase, Purchase) or purchase.kind not in KINDS:
        raise ValueError(f"Expected a Purchase from `ask` or `rank`, not {purchase!r}.")
    table.locate(purchase.rows)
    for _, column in cells_of(purchase)[: len(purchase.columns)]:
        require(column, table.columns, "Column", "the label or a feature")


def row_name(purchase: Purchase) -> Hashable:
    """What stands in a ranking's `row` column."""
    return f"{len(purchase.rows)} rows" if purchase.kind == "deployment" else purchase.rows[0]
