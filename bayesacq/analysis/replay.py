"""A complete table with parts of it hidden and put up for sale, to try a criterion on."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesacq.arguments import check_count, read_amount, require
from bayesacq.data.table import Table

_READING = (
    "classes", "outcome", "transforms", "categorical", "missing", "substitutes", "decimal",
    "auxiliary", "censored",
)  # fmt: skip
_SELLING = ("prices", "setup_prices", "annotators", "panels", "fees")


def make_replay(
    truth: pd.DataFrame,
    *,
    label: Hashable,
    views: Mapping[Any, Sequence[Any]] | None = None,
    labelled: int = 16,
    for_sale: int = 130,
    targets: int = 150,
    hidden: float = 0.5,
    label_price: float = 0.2,
    view_price: float = 0.05,
    random_seed: int | None = None,
    **settings: Any,
) -> Table:
    """A `Table` to `simulate` against `truth`.

    Rows are shuffled. The first `labelled` keep their label, the labels of the next `for_sale`
    can be bought, and the next `targets` are judged. Each view of each row is hidden with
    probability `hidden`, and every annotator's answer is. Other arguments go to `Table`.

    Examples
    --------
    >>> len(ba.make_replay(truth, label="diagnosis", for_sale=20, targets=20).targets)
    20
    """
    for name, rows in {"labelled": labelled, "for_sale": for_sale, "targets": targets}.items():
        check_count(name, rows, 0)
    if read_amount(hidden, "`hidden`") > 1:
        raise ValueError(f"`hidden` is a probability, from 0 to 1, not {hidden!r}.")
    reading = {key: settings.pop(key) for key in _READING if key in settings}
    whole = Table(truth, label=label, views=views, annotators=settings.get("annotators"), **reading)
    count = labelled + for_sale + targets
    if len(whole.ids) < count:
        raise ValueError(f"This replay needs {count} rows, and the table has {len(whole.ids)}.")
    rng = np.random.default_rng(random_seed)
    df = whole.frame.iloc[rng.permutation(len(whole.ids))[:count]].copy()
    for columns in whole.views.values():
        df.loc[rng.random(count) < hidden, list(columns)] = np.nan
    df.loc[df.index[labelled:], label] = np.nan
    prices: dict[Any, Any] = dict.fromkeys(whole.views, view_price)
    prices[label] = pd.Series(label_price, df.index[labelled : labelled + for_sale])
    for name in settings:
        require(name, (*_SELLING, *_READING), "The argument", "one of `Table`'s")
    prices |= dict(settings.pop("prices", {}))
    judged = df.index[labelled + for_sale :].tolist()
    changes = {"frame": df, "prices": prices, "targets": judged, "default_targets": False}
    changes["answers"] = {}
    given = {name: value for name, value in settings.items() if value is not None}
    return Table.from_dict(whole.to_dict() | changes | given)


def breast_cancer() -> tuple[pd.DataFrame, dict[str, list[str]]]:
    """The Wisconsin diagnostic data (Wolberg, Street and Mangasarian), from scikit-learn.

    A view is one property of the cell nuclei: its mean, its error and its worst value.
    """
    from sklearn.datasets import load_breast_cancer  # slow to import

    bunch = load_breast_cancer(as_frame=True)
    columns = list(bunch.data.columns)
    views = {columns[at].removeprefix("mean "): columns[at::10] for at in range(10)}
    return bunch.data.assign(diagnosis=bunch.target_names[bunch.target]), views
