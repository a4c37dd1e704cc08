"""Folds of a table's rows, for judging a model on labels that it has not seen."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from bayesacq.arguments import check_count
from bayesacq.data.table import Table

MAX_FOLDS = 50  # each takes a fit


def held_out(table: Table, ids: pd.Index, count: int) -> Iterator[tuple[pd.Index, Table]]:
    """Yield each fold's ids, and the table without that fold's labels and annotators' answers.

    Folds are dealt in the order of the labels, so each has its share of every class.
    """
    check_count("cv", count, 2)
    if count > (most := min(len(ids), MAX_FOLDS)):
        raise ValueError(f"`cv` can be at most {most} for these {len(ids):,} rows, not {count}.")
    labels = table.columns[table.label].values[table.locate(ids)]
    order = np.lexsort((np.random.default_rng(0).random(len(ids)), labels))
    for start in range(count):
        fold = ids[np.sort(order[start::count])]
        cells = ((row, source) for row in fold for source in (table.label, *table.annotators))
        yield fold, table.with_cells(dict.fromkeys(cells))
