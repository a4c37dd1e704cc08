"""How a table prints: the way each column was read, and what is for sale."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from bayesacq.data.annotators import Annotator
from bayesacq.data.censoring import Censoring, sides_of
from bayesacq.data.columns import Column
from bayesacq.data.notation import Notation


def describe_columns(
    label: Column,
    features: Iterable[Column],
    others: Mapping[Any, str],
    notations: Mapping[Any, Any],
    auxiliary: Collection[Any] = (),
) -> list[str]:
    """One line for each set of columns that were read alike. `others` is from `describe_uses`."""
    names = defaultdict(list)
    for column in (label, *features):
        reading = _reading(column, "classes" if column is label else "categories")
        reading += _notes(notations.get(column.name, Notation()), column)
        role = "label, " if column is label else "auxiliary, " * (column.name in auxiliary)
        names[role + reading].append(column.name)
    for name, use in others.items():
        names[use].append(name)
    return [f"{_listed(columns, 40)}: {reading}" for reading, columns in names.items()]


def describe_uses(
    label: Column,
    covariates: Iterable[Any],
    prices: Mapping[Any, Any],
    annotators: Mapping[Any, Annotator],
    censoring: Censoring | None,
) -> dict[Any, str]:
    """The use of each column that is neither a feature nor the label."""
    price_columns = [price for price in prices.values() if isinstance(price, str)]
    uses = {name: "prices" if name in price_columns else "unused" for name in covariates}
    for name, own in sorted(annotators.items(), key=lambda pair: pair[1].is_learned):
        uses[name] = f"annotator, error {'learned' if own.is_learned else 'stated'}"
    if censoring:
        count = np.count_nonzero(sides_of(label))
        uses[censoring.column] = f"part of the label, which is censored in {count:,} rows"
    return uses


def as_html(
    headline: str, items: Mapping[Any, tuple[np.ndarray, np.ndarray]], lines: Iterable[str]
) -> str:
    """A table's view in a notebook. Each item has its gaps (row, column) and its prices (row,)."""
    summary = pd.DataFrame(
        [
            (name, gaps.shape[1], gaps.any(axis=1).sum(), _price_range(prices))
            for name, (gaps, prices) in items.items()
        ],
        columns=["item", "columns", "rows with gaps", "price"],
    )
    listed = "".join(f"<li>{escape(line)}</li>" for line in lines)
    return f"<p>{headline}</p>{summary.to_html(index=False)}<ul>{listed}</ul>"


def _price_range(prices: np.ndarray) -> str:
    if np.isnan(prices).all():
        return "not for sale"
    return " to ".join(f"{price:,g}" for price in sorted({np.nanmin(prices), np.nanmax(prices)}))


def _reading(column: Column, levels_are: str) -> str:
    if column.levels:
        return f"{len(column.levels)} {levels_are} ({_listed(column.levels, 6)})"
    if np.isnan(column.values).all():
        return "no values yet"
    return f"numbers, {column.transform}" if column.transform else "numbers"


def _notes(notation: Notation, column: Column) -> str:
    notes = [f"{text} is {meant}" for text, meant in notation.substitutes.items()]
    notes += [f"{code} is a gap" for code in notation.missing]
    notes += ["decimal comma"] * (notation.decimal == "," and not column.levels)
    return "".join(f"; {note}" for note in notes)


def _listed(names: Any, most: int) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(" ".join(str(name).split()) for name in names[:most]) + more
