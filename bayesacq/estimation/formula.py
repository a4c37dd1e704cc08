"""One side of a formula, as columns of numbers."""

import re
from collections.abc import Hashable, Mapping
from dataclasses import replace
from numbers import Real

import numpy as np
import pandas as pd

from bayesacq.arguments import require
from bayesacq.data.columns import Column
from bayesacq.data.formulas import LEARNED, environment, parse, spelling
from bayesacq.estimation.equation import Records, ranks, seen_values


def variables_of(side: str) -> list[str]:
    """The column names in one side of a formula. Group terms are refused."""
    if (described := parse(side)).group_terms:
        raise ValueError(
            "A quantity's formula takes no group terms, such as (1|site). Use C(site)."
        )
    return sorted(described.var_names - {""})


class Design:
    """The matrix of one side of a formula, for any records of the table."""

    def __init__(self, side: str, columns: Mapping[Hashable, Column]) -> None:
        from formulae import design_matrices

        self.columns = [columns[name] for name in variables_of(side)]
        lacking = {c.name for c in self.columns if np.isnan(c.values).any()}
        rows = len(next(iter(columns.values())).values)
        frame = _frame([_with_placeholders(column) for column in self.columns], rows)
        try:
            with np.errstate(all="ignore"):
                self.common = design_matrices(side, frame, env=environment()).common
            self.labels = list(self.common.as_dataframe().columns)
        except Exception as error:
            raise ValueError(
                f"The formula's {side.strip()!r} cannot be evaluated: {error}"
            ) from None
        # The whole matrix, if no gap can change it.
        self.fixed = None if lacking else np.asarray(self.common.design_matrix, float)
        for name, term in self.common.terms.items():
            calls = set(re.findall(r"(\w+)\(", name))
            if (gaps := term.var_names & lacking) and not calls.isdisjoint(LEARNED):
                raise ValueError(
                    f"The term {name} depends on all values of {min(gaps)!r}, which has gaps. "
                    "Write it with fixed numbers, as in I((x - 50) / 10)."
                )

    def __call__(self, records: Records) -> np.ndarray:
        if self.fixed is not None:
            return self.fixed[records.rows]
        columns = [replace(column, values=records.of(column)) for column in self.columns]
        with np.errstate(all="ignore"):
            evaluated = self.common.evaluate_new_data(_frame(columns, len(records.rows)))
        return np.asarray(evaluated.design_matrix, float)

    def positions(self, term: str) -> list[int]:
        """The columns of a term, or the one with that label."""
        every = range(len(self.labels))
        known = {label: [at] for at, label in enumerate(self.labels)}
        known |= {name: list(every[part]) for name, part in self.common.slices.items()}
        spelt = {spelling(name): name for name in known}
        require(name := spelt.get(spelling(term), term), known, "The term", "in the formula")
        return known[name]


def _with_placeholders(column: Column) -> Column:
    """The column with its levels, or distinct values, in turn in its gaps.

    Formulae then knows every level, and sees at least two. Nothing else is learned from them,
    since terms that would do so are refused.
    """
    gaps, seen = np.isnan(column.values), seen_values(column)
    values = column.values.copy()
    values[gaps] = np.resize(seen if len(seen) > 1 else np.union1d(seen, (0, 1)), gaps.sum())
    return replace(column, values=values)


def _frame(columns: list[Column], rows: int) -> pd.DataFrame:
    return pd.DataFrame({c.name: _cells(c) for c in columns}, range(rows)).assign(**{"": 0})


def _cells(column: Column) -> np.ndarray | pd.Categorical:
    """Two classes that are numbers stay numbers. Of other categories, the first is the baseline."""
    if not (levels := column.in_order):
        return column.values
    codes = ranks(column, column.values)
    if len(levels) <= 2 and not column.verbatim and all(isinstance(v, Real) for v in levels):
        return np.array(levels, float)[codes]
    return pd.Categorical.from_codes(codes, list(levels), ordered=True)
