"""What a frame must be to become a table: its ids, its views and their columns."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesacq.arguments import check_type, plain, require
from bayesacq.data import limits
from bayesacq.data.annotators import says_unsure
from bayesacq.data.cells import as_number, recode
from bayesacq.data.columns import TRANSFORMS, Column, read_categories, read_codes, read_column
from bayesacq.data.labels import is_numeric, is_ordered, read_labels, support_of
from bayesacq.data.notation import Notation, notation_of
from bayesacq.data.plausibility import (
    check_categories,
    check_declared_categories,
    evident_marks,
    warn,
    warn_if_marks,
    warn_if_misspelt,
    warn_of_far_labels,
    warn_of_marks,
)
from bayesacq.data.spelling import respell, spell_features, spell_labels


def check_frame(df: pd.DataFrame) -> None:
    if len(df) == 0:
        raise ValueError("The table has no rows.")
    limits.refuse_above(limits.ROWS, len(df), "rows", "Use a sample of them.")
    for names, what in ((df.index, "Row id"), (df.columns, "Column")):
        if names.has_duplicates:
            repeated = plain(names[names.duplicated()][0])
            raise ValueError(f"{what} {repeated!r} is repeated; each must be unique.")
    if (missing := pd.isna(df.index.to_flat_index())).any():
        raise ValueError(f"Row number {missing.argmax() + 1} has no id.")


def check_width(features: int, classes: int = 2) -> None:
    advice = "Leave columns out of the views, or merge rare categories"
    limits.refuse_above(limits.FEATURES, features, "features, counting each category", f"{advice}.")
    limits.refuse_above(
        limits.WEIGHTS,
        features * (classes - 1),
        f"weights to fit, for {features:,} features and {classes} classes",
        f"{advice} or classes.",
    )


def read_views(
    df: pd.DataFrame,
    label: Hashable,
    views: Mapping[Any, Sequence[Any]] | None,
    auxiliary: Sequence[Any] = (),
    annotators: Collection[Any] = (),
    statuses: Collection[Any] = (),
) -> dict[Any, tuple[Any, ...]]:
    """Each view's columns. An auxiliary column that is in no view becomes its own."""
    if views is None:
        views = {column: [column] for column in df if column not in (label, *annotators, *statuses)}
    if not isinstance(views, Mapping) or not (views or annotators):
        raise ValueError("The table needs features: `views` maps each name to a list of columns.")
    for name, listed in views.items():
        check_type(f"views[{name!r}]", listed, Iterable, "a list of columns")
    read = {name: (cs,) if isinstance(cs, str) else tuple(cs) for name, cs in views.items()}
    check_width(sum(map(len, read.values())))
    owner: dict[Any, Any] = {}
    for name, columns in read.items():
        if not columns:
            raise ValueError(f"View {name!r} has no columns.")
        if name == label or label in columns:
            raise ValueError(f"View {name!r} cannot hold, or be named as, the label {label!r}.")
        for column in columns:
            if not isinstance(column, Hashable) or column not in df.columns:
                require(column, df.columns, f"In view {name!r}, column", "in the table")
            if column in owner:
                raise ValueError(f"Column {column!r} is in views {owner[column]!r} and {name!r}.")
            owner[column] = name
    if label in auxiliary:
        raise ValueError(f"The label {label!r} cannot be auxiliary.")
    for name in set(statuses).intersection([*owner, *auxiliary]):
        raise ValueError(f"Column {name!r} is a part of the label, so it cannot be a feature.")
    for name in annotators:
        if name in (label, *read, *owner, *auxiliary):
            raise ValueError(f"Annotator {name!r} has the name of the label, a view or a feature.")
    if (owner or auxiliary) and owner.keys() <= set(auxiliary):
        raise ValueError("Every feature is auxiliary, which leaves none for the label's model.")
    for name in read:
        if name in auxiliary and name not in owner:
            raise ValueError(f"View {name!r} has the name of an auxiliary column that it lacks.")
        if owner.get(name, name) != name:
            raise ValueError(f"View {name!r} has the name of a column in view {owner[name]!r}.")
    return read | {name: (name,) for name in auxiliary if name not in owner}


def read_names(df: pd.DataFrame, argument: str, given: Iterable[Any] | None) -> tuple[Any, ...]:
    """The columns that an argument lists, each once."""
    check_type(argument, given, Iterable, "a list of columns")
    listed = [] if given is None else [given] if isinstance(given, str) else list(given)
    for name in listed:
        require(name, df.columns, f"In `{argument}`, column", "in the table")
    return tuple(dict.fromkeys(listed))


def read_columns(
    df: pd.DataFrame,
    label: Hashable,
    views: Mapping[Any, Sequence[Any]],
    classes: Iterable[Any] | None,
    outcome: Any,
    transforms: Mapping[Any, str] | None,
    codes: Collection[Any],
    notations: Mapping[Any, Notation],
    annotators: Collection[Any] = (),
) -> dict[Any, Column]:
    """Read the features and the label. Unlisted classes are found among annotators' answers too."""
    check_type("transforms", transforms, Mapping, "a mapping by column")
    features, transforms = [name for view in views.values() for name in view], transforms or {}
    for name, transform in transforms.items():
        require(name, features, "In `transforms`, column", "a feature")
        require(transform, TRANSFORMS, f"For {name!r}, the transform", "known")
        if name in codes:
            raise ValueError(f"Column {name!r} is in `categorical`, so it can have no transform.")
    columns = {}
    for name in features:
        cells = notations.get(name, Notation()).read(name, df[name], verbatim=name in codes)
        columns[name] = _read_feature(name, cells, transforms.get(name), name in codes)
    classes = None if classes is None else tuple(classes)
    cells = notations.get(label, Notation()).read(label, df[label], classes or ())
    answered = [name for name in annotators if name in df]
    is_declared = isinstance(cells.dtype, pd.CategoricalDtype) and len(cells.cat.categories) > 1
    if classes is None and answered and not (is_numeric(outcome) or is_declared):
        said = [notation_of(n, notations, label, annotators).read(n, df[n]) for n in answered]
        classes = _classes_among(label, cells, pd.concat(said).astype(object), outcome, codes)
    return columns | {label: _read_label(label, cells, classes, outcome, label in codes)}


def _classes_among(
    label: Hashable, labels: pd.Series, answers: pd.Series, outcome: Any, codes: Collection[Any]
) -> tuple[Any, ...] | None:
    """The classes that occur in the labels or the answers, spelt as the labels spell them."""
    answers = answers[~says_unsure(answers, labels.dropna().unique().tolist())].dropna()
    own = read_categories(label, labels.astype(object))
    shown = own.levels or ()
    if label not in codes and not any(isinstance(level, str) for level in shown):
        texts = {cell: as_number(cell) for cell in answers.unique() if isinstance(cell, str)}
        answers = recode(answers, {text: n for text, n in texts.items() if n is not None})
    said = pd.concat([labels.astype(object), respell(own, answers)])
    found = _read_label(label, said, None, outcome, label in codes).levels or ()
    classes = tuple(c if (at := own.find(c)) is None or c in shown else shown[at] for c in found)
    if len(shown) > 1 and (new := [c for c in classes if own.find(c) is None]):
        warn(
            f"Annotators have answered {new}, which no label in {label!r} is. If that is right, "
            'list all `classes`. If it means no answer, write "unsure" or list it in `missing`.'
        )
    return classes


def stored_column(
    name: Hashable, cells: pd.Series, transform: str | None, verbatim: bool
) -> Column:
    """A feature's column from cells that are read already, so without respelling or warnings."""
    return read_codes(name, cells) if verbatim else read_column(name, cells, transform)


def _read_feature(
    name: Hashable, cells: pd.Series, transform: str | None, verbatim: bool
) -> Column:
    cells = spell_features(Column(name, np.empty(0), None, transform, verbatim), cells)
    column = stored_column(name, cells, transform, verbatim)
    if not verbatim and isinstance(cells.dtype, pd.CategoricalDtype):
        check_declared_categories(column, is_ordered(cells))
    elif not verbatim:
        check_categories(column)
        warn_if_misspelt(column, cells.index, "categorical")
    return column


def _read_label(
    name: Hashable, cells: pd.Series, classes: tuple[Any, ...] | None, outcome: Any, is_code: bool
) -> Column:
    is_declared = is_code or isinstance(cells.dtype, pd.CategoricalDtype)
    cells = spell_labels(
        Column(name, np.empty(0), classes), cells, outcome, is_declared and classes is None
    )
    column, support = read_labels(name, cells, classes, outcome, is_declared), support_of(outcome)
    if is_numeric(outcome):
        warn_of_far_labels(column, cells.index, is_skewed=support != "continuous")
    elif classes is None and is_code:
        warn_of_marks(name, evident_marks(column.levels or ()))
    elif classes is None:
        warn_if_marks(name, column.levels or (), support == "ordinal" and not is_ordered(cells))
        warn_if_misspelt(column, cells.index, "classes")
    return column
