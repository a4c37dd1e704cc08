"""Which decimal mark a file's numbers have."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from bayesacq.data.censoring import parted
from bayesacq.data.decimals import MARKS, is_doubtful, shown_marks
from bayesacq.data.notation import Notation, doubt
from bayesacq.data.table import Table


def settle_marks(
    cells: Mapping[Any, pd.Series], notations: Mapping[Any, Notation], typed_by_hand: bool = False
) -> dict[Any, Notation]:
    """Each column's notation for this file. Numbers that disagree on the mark are refused.

    Columns with the same declared mark, or with none, are judged together. An undeclared mark is
    `assumed`, so that the other mark is not read as grouping thousands, unless the column's own
    numbers show it and were not `typed_by_hand`. Numbers that were may all use the other mark than
    the declared one, if none is ambiguous.
    """
    settled = {}
    for declared in (None, *MARKS):
        names = [name for name in cells if _declared(notations[name]) == declared]
        own = {name: shown_marks(cells[name]) for name in names}
        shown = {mark: (name, text) for name in names for mark, text in own[name].items()}
        if len(shown) > 1:
            (one, point), (other, comma) = shown["."], shown[","]
            raise ValueError(
                f"Column {one!r} holds {point!r} and column {other!r} holds {comma!r}, with "
                "different decimal marks. Mend the cell, or set `decimal` by column."
            )
        if declared and shown and declared not in shown:
            [(name, text)] = shown.values()
            if not typed_by_hand:
                raise ValueError(
                    f"Column {name!r} holds {text!r}, though the decimal mark is {declared!r}. "
                    "Mend the cell, or set `decimal`."
                )
            for name in names:
                if doubtful := next(filter(is_doubtful, cells[name]), None):
                    raise doubt(name, doubtful)
        for name in names:
            mark = next(iter(shown), notations[name].decimal or ".")
            assumed = not declared and (typed_by_hand or not own[name])
            settled[name] = replace(notations[name], decimal=mark, assumed=assumed)
    return settled


def _declared(notation: Notation) -> str | None:
    return None if notation.assumed else notation.decimal


def without_signs(table: Table, columns: Mapping[Any, pd.Series]) -> dict[Any, pd.Series]:
    """The columns, with the sign taken off censored labels such as "<0,5"."""
    signed = [table.label] if table.censoring else []
    return {name: parted(own)[0] if name in signed else own for name, own in columns.items()}
