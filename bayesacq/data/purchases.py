"""What can be bought. Every kind of purchase is a set of gaps."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from bayesacq.arguments import require
from bayesacq.data.table import Cell, Table

KINDS = ("label", "view", "cell", "row", "deployment")


@dataclass(frozen=True, slots=True)
class Purchase:
    """Gaps that are bought together.

    Attributes
    ----------
    kind : str
        "label", "view", "cell", "row" or "deployment".
    item : str
        The label column, view or column that is bought, or the annotator who is asked.
    rows : tuple
        Ids of the rows.
    columns : tuple
        The columns to fill.
    price : float
    """

    kind: str
    item: Any
    rows: tuple[Any, ...]
    columns: tuple[Any, ...]
    price: float

    def __repr__(self) -> str:
        rows = f"row {self.rows[0]!r}" if len(self.rows) == 1 else f"{len(self.rows)} rows"
        return f"<{self.kind} {self.item!r} of {rows}, price {self.price:,.6g}>"


def cells_of(purchase: Purchase) -> list[Cell]:
    """Where the answers go. An annotator's go under the annotator's name."""
    columns = (purchase.item,) if purchase.kind == "label" else purchase.columns
    return [(row, column) for row in purchase.rows for column in columns]


def check_purchase(table: Table, purchase: Any) -> None:
    if not isinstance(purchase, Purchase) or purchase.kind not in KINDS:
        raise ValueError(f"Expected a Purchase from `ask` or `rank`, not {purchase!r}.")
    table.locate(purchase.rows)
    for _, column in cells_of(purchase)[: len(purchase.columns)]:
        require(column, table.columns, "Column", "the label or a feature")


def row_name(purchase: Purchase) -> Hashable:
    """What stands in a ranking's `row` column."""
    return f"{len(purchase.rows)} rows" if purchase.kind == "deployment" else purchase.rows[0]
