"""The contents of a `Table`, from the user's frame or from what `Table.to_dict` stored.

Both ways return the table's fields by name. The `Table` adds its targets and prices to them.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesacq.arguments import check_type, require
from bayesacq.data.annotators import Annotator, check_errors, read_annotators, warn_of_near_names
from bayesacq.data.censoring import Censoring, censored_column
from bayesacq.data.columns import Column
from bayesacq.data.covariates import read_covariates, with_groups
from bayesacq.data.labels import is_ordered, read_labels
from bayesacq.data.notation import Notation
from bayesacq.data.reader import with_joined_labels
from bayesacq.data.structure import read_columns, read_names, read_views, stored_column

_STORED_KEYS = (
    "frame", "label", "views", "prices", "classes", "classes_listed", "outcome", "transforms",
    "categorical", "auxiliary", "censoring", "later_levels", "notations", "closed_targets",
    "targets", "default_targets", "setup_prices", "panels", "fees", "annotators", "answers",
)  # fmt: skip


def contents_of_frame(
    df: pd.DataFrame,
    *,
    label: Hashable,
    views: Mapping[Any, Sequence[Any]] | None,
    classes: Sequence[Any] | None,
    annotators: Mapping[str, Annotator] | None,
    outcome: Any,
    transforms: Mapping[Any, str] | None,
    categorical: Iterable[Any] | None,
    notations: Mapping[Any, Notation],
    auxiliary: Iterable[Any] | None,
    censored: Hashable | None,
) -> dict[str, Any]:
    """Read and check the user's frame. The annotators' columns are left empty."""
    check_type("classes", classes, Iterable, "a list of the classes")
    require(label, df.columns, "The label", "a column")
    auxiliary, annotators = read_names(df, "auxiliary", auxiliary), read_annotators(annotators)
    censoring = Censoring.read(df, label, outcome, censored)
    statuses = (censoring.column,) if censoring else ()
    views = read_views(df, label, views, auxiliary, annotators, statuses)
    codes = read_names(df, "categorical", categorical)
    order = [name for name in df if name not in annotators]

    censored_labels = {}
    if censoring:  # `read_columns` checks the bounds as it checks any numbers
        df = with_joined_labels(df, label, censoring, notations)
        censored_labels[label] = censored_column(label, df[label], outcome)
        df[label] = censored_labels[label].values
    columns = read_columns(
        df, label, views, classes, outcome, transforms, codes, notations, annotators
    )
    columns |= censored_labels
    warn_of_near_names(annotators, df.columns)
    columns |= _empty_answers(annotators, columns[label], censoring)
    unused = df[[name for name in df if name not in columns]]
    covariates, groups = with_groups(read_covariates(unused, notations), codes)
    return {
        "label": label,
        "ids": df.index.copy(),
        "views": views,
        "columns": columns,
        "covariates": covariates,
        "groups": groups,
        "auxiliary": auxiliary,
        "annotators": annotators,
        "outcome": outcome,
        "classes_listed": classes is not None or is_ordered(df[label]),
        "censoring": censoring,
        "notations": notations,
        "_order": tuple(dict.fromkeys([*order, *statuses])),
    }


def stored_contents(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Rebuild a stored table, whose cells are read already: no rule for arriving cells applies.

    The annotators' columns and the notations are left empty. Keys that an earlier release lacked
    take their defaults. A key of a later release is refused, since it may change the table.
    """
    for key in stored:
        require(key, _STORED_KEYS, "The stored table's key", "known to this release")
    df, label, outcome = stored["frame"], stored["label"], stored.get("outcome", "classes")
    annotators = read_annotators(stored["annotators"])
    views = read_views(df, label, dict(stored["views"]), (), annotators)
    transforms, codes = stored.get("transforms", {}), stored.get("categorical", ())
    columns = {
        name: stored_column(name, df[name], transforms.get(name), name in codes)
        for view in views.values()
        for name in view
    }
    for name, count in stored.get("later_levels", {}).items():
        columns[name] = replace(columns[name], later_levels=count)
    censoring = Censoring(**stored["censoring"]) if "censoring" in stored else None
    if censoring:
        labels = censoring.joined(label, df[label], df[censoring.column])
        columns[label] = censored_column(label, labels, outcome)
    else:
        columns[label] = read_labels(label, df[label], stored["classes"], outcome, declared=True)
    columns |= _empty_answers(annotators, columns[label], censoring)
    statuses = (censoring.column,) if censoring else ()
    return {
        "label": label,
        "ids": df.index.copy(),
        "views": views,
        "columns": columns,
        "covariates": df[[name for name in df if name not in (*columns, *statuses)]].copy(),
        "groups": tuple(name for name in codes if name not in columns),
        "auxiliary": tuple(stored.get("auxiliary", ())),
        "annotators": annotators,
        "outcome": outcome,
        "classes_listed": stored.get("classes_listed", True),
        "censoring": censoring,
        "notations": {},
        "_order": tuple(df.columns),
    }


def _empty_answers(
    annotators: Mapping[Any, Annotator], labels: Column, censoring: Censoring | None
) -> dict[Any, Column]:
    """A column of gaps for each annotator, once their errors are checked against the labels."""
    check_errors(annotators, labels.levels or ())
    if annotators and censoring:
        raise ValueError("A table with censored labels cannot have annotators.")
    count = len(labels.values)
    return {name: Column(name, np.full(count, np.nan), labels.levels) for name in annotators}
