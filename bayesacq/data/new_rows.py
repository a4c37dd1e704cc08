"""Rows from outside a table, read as its own are: to predict, to advise on, or as the truth."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesacq.arguments import plain
from bayesacq.data.cells import gist, is_gap
from bayesacq.data.censoring import censored_column
from bayesacq.data.columns import Column
from bayesacq.data.frames import as_frame
from bayesacq.data.labels import read_labels
from bayesacq.data.plausibility import NEAR, warn
from bayesacq.data.spelling import group_positions
from bayesacq.data.table import Table

type Finding = tuple[np.ndarray, str]  # a mask of cases, and a phrase about the first of them


class UnfamiliarCaseWarning(UserWarning):
    """A case is far from the history, or has a category that the history lacks.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings(action="ignore", category=ba.UnfamiliarCaseWarning):
    ...     advice = study.policy().advise({"age": 600})
    """


@dataclass(frozen=True, eq=False)
class NewRows:
    """Rows that are not in `table`, with their features and covariates read as its own."""

    table: Table
    frame: pd.DataFrame  # as given
    features: dict[Any, Column]
    covariates: pd.DataFrame
    have_ids: bool  # a mapping has none, though it is shown as row 0

    @classmethod
    def read(
        cls, table: Table, given: Any, needed: Collection[Any] = (), partial: bool = False
    ) -> Self:
        """Read a frame, or one row as a mapping or a Series.

        A feature that it lacks is refused, or if `partial` is a gap. `needed` are the columns in
        no view that the model reads.
        """
        have_ids = True
        if isinstance(given, Mapping | pd.Series):
            have_ids = getattr(given, "name", None) is not None
            given = pd.DataFrame([dict(given)], [getattr(given, "name", 0) if have_ids else 0])
        df = as_frame(given, "New rows", table.ids.name)
        if df.columns.has_duplicates:
            repeated = plain(df.columns[df.columns.duplicated()][0])
            raise ValueError(f"The new rows have column {repeated!r} twice.")
        # A misspelt result would be taken for a gap, and its test advised again.
        has_no_feature = partial and not any(name in df for name in table.features)
        for name, meant in stray_columns(table, df.columns, needed).items():
            if meant is not None or has_no_feature:
                hint = "They hold no feature." if meant is None else f"Did you mean {meant!r}?"
                raise ValueError(f"The cases have {name!r}, which is not in the history. {hint}")
        cells = df.reindex(columns=list(table.features)) if partial else df
        reader = table.reader
        return cls(table, df, reader.read_features(cells), reader.read_covariates(df), have_ids)

    @property
    def known(self) -> np.ndarray:
        """Which features each row has: (row, column)."""
        return ~np.isnan([column.values for column in self.features.values()]).T

    def warn_of_unseen(
        self, levels: Mapping[Any, Sequence[Any] | None], groups: Mapping[Any, Sequence[Any]]
    ) -> None:
        """Warn of categories that are not among a feature's `levels` or a covariate's `groups`."""
        if found := [*self._unseen_levels(levels), *self._unseen_groups(groups)]:
            advice = "It is taken as unknown, with the doubt that this brings."
            warn_of_cases(self.frame.index, found, advice)

    def _unseen_levels(self, levels: Mapping[Any, Sequence[Any] | None]) -> Iterator[Finding]:
        for name, column in self.features.items():
            if seen := levels[name]:
                known = replace(column, levels=tuple(seen))
                for code, level in enumerate(column.levels or ()):
                    if known.find(level) is None and (has := column.values == code).any():
                        yield has, _unseen(name, level, seen)

    def _unseen_groups(self, groups: Mapping[Any, Sequence[Any]]) -> Iterator[Finding]:
        for name, seen in groups.items():
            cells = self.covariates[name].astype(object)
            has = (group_positions(seen, cells) < 0) & ~cells.map(is_gap).to_numpy(bool)
            if has.any():
                yield has, _unseen(name, plain(cells.iloc[has.argmax()]), seen)


def known_labels(table: Table, df: pd.DataFrame) -> Column:
    """The labels of these rows, with a gap where `df` does not know one."""
    if table.label not in df:
        return Column(table.label, np.full(len(df), np.nan))
    cells = table.read_rows(df[[name for name in table.label_columns if name in df]])[table.label]
    if table.censoring:
        return censored_column(table.label, cells, table.outcome)
    return read_labels(table.label, cells, table.classes, table.outcome, True)


def stray_columns(
    table: Table, names: Collection[Any], needed: Collection[Any] = ()
) -> dict[Hashable, Any]:
    """Map each name that the table lacks to the missing column that it resembles, or to None.

    The result is empty if `names` has every feature and every `needed` column.
    """
    absent = [name for name in (*table.features, *needed) if name not in names]
    strays = [
        n for n in names if n not in (*table.columns, *table.covariates, *table.label_columns)
    ]
    return {name: nearest(name, absent) for name in strays} if absent else {}


def nearest(written: Any, known: Iterable[Any]) -> Any:
    """The name or category of which `written` may be a misspelling, or None."""
    by_gist = {gist(name): name for name in known}
    near = get_close_matches(gist(written), by_gist, n=1, cutoff=NEAR)
    return by_gist[near[0]] if near else None


def warn_of_cases(ids: pd.Index, found: Sequence[Finding], advice: str) -> None:
    """One warning that explains the first case found, and names up to five others."""
    first, reason = found[0]
    everyone = np.any([cases for cases, _ in found], axis=0)
    everyone[first.argmax()] = False
    named = ", ".join(repr(plain(case)) for case in ids[everyone][:5])
    more = everyone.sum()
    others = f" Likewise {more:,} more: {named}{', …' * int(more > 5)}." if more else ""
    warn(f"Case {plain(ids[first.argmax()])!r} {reason}.{others} {advice}", UnfamiliarCaseWarning)


def _unseen(name: Hashable, level: Any, seen: Sequence[Any]) -> str:
    hint = "" if (meant := nearest(level, seen)) is None else f" (it has {meant!r})"
    return f"has {name!r} = {level!r}, a category that the history lacks{hint}"
