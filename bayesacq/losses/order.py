"""The order of a table's classes, for the losses that need one."""

import re
from collections.abc import Iterator
from itertools import takewhile

import numpy as np

from bayesacq.data.cells import as_number, sort_levels
from bayesacq.data.table import Table

ADVICE = 'Give the table `outcome="ordinal"`, and `classes` from the lowest to the highest.'


def class_numbers(table: Table) -> np.ndarray | None:
    """The classes as numbers, if all of them are."""
    numbers = np.array([as_number(name) for name in table.classes], dtype=float)
    return None if np.isnan(numbers).any() else numbers


def class_ranks(table: Table, loss: str) -> np.ndarray:
    """Each class's rank, from 0. Raises for words that have no order but the alphabet's."""
    if _are_unordered_words(table) and not (table.classes_listed or _are_a_series(table)):
        raise ValueError(
            f"{loss} needs an order, and the classes {list(table.classes)} have none. {ADVICE}"
        )
    if table.columns[table.label].ordered or (numbers := class_numbers(table)) is None:
        return np.arange(len(table.classes))
    return numbers.argsort().argsort()


def doubts_of_order(table: Table, loss: str) -> Iterator[str]:
    """Warn if words are in alphabetical order, since no ranking may have been meant."""
    if _are_unordered_words(table) and (classes := list(table.classes)) == sort_levels(classes):
        yield f"{loss} takes the classes to rise in the alphabet's order, {classes}. {ADVICE}"


def _are_a_series(table: Table) -> bool:
    """Whether the names sort in their order: A, B, C; "stage I", …; or "1 low", "2 high"."""
    names = list(map(str, table.classes))
    stem = len(list(takewhile(lambda letters: len(set(letters)) == 1, zip(*names))))
    return all(re.fullmatch(r"[IV]*|.|\d\D.*", name[stem:]) for name in names)


def _are_unordered_words(table: Table) -> bool:
    is_ordered = table.columns[table.label].ordered or len(table.classes) <= 2
    return not is_ordered and class_numbers(table) is None
