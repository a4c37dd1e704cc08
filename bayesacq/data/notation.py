"""How a column's cells are written. A table keeps this, so that every later cell is read alike."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesacq.arguments import plain, require
from bayesacq.data.cells import as_number, find_level, fold, is_text_or_number, recode
from bayesacq.data.censoring import ReadBound, parted, signed
from bayesacq.data.decimals import check_mark, is_doubtful, read_decimal, shown_marks


@dataclass(frozen=True)
class Notation:
    """One column's missing codes, substitutes and decimal mark.

    Reading is idempotent: a cell that was read stays as it is when a journal is replayed.
    """

    missing: list[Any] = field(default_factory=list)
    substitutes: dict[str, Any] = field(default_factory=dict)
    decimal: str | None = None
    assumed: bool = False  # `decimal` was not declared, so the other mark may not mean thousands

    def read(
        self, name: Hashable, cells: pd.Series, levels: Sequence[Any] = (), verbatim: bool = False
    ) -> pd.Series:
        """The cells with None for missing codes, and substitutes and numbers for their texts.

        Text that names one of `levels` stays, and so does a number that is a `verbatim` code.
        """
        if self == Notation() or pd.api.types.is_bool_dtype(cells):
            return cells
        if pd.api.types.is_numeric_dtype(cells):
            codes = [code for code in self._missing_numbers if find_level(levels, code) is None]
            return cells.mask(cells.isin(codes))
        distinct = {cell for cell in cells if is_text_or_number(cell)}
        if not verbatim and (doubtful := self._doubtful(distinct, levels)):
            raise doubt(name, doubtful[0])
        return recode(cells, {cell: self._meaning(cell, levels, verbatim) for cell in distinct})

    def read_bounds(self, name: Hashable, cells: pd.Series) -> pd.Series:
        """`read` for censored labels, which also reads the number in a bound such as "<0,01"."""
        is_raw = np.array([type(cell) is not ReadBound for cell in cells], bool)
        if not parted(cells)[1].any():
            return self.read(name, cells)
        read = cells.to_numpy(object, copy=True)
        read[is_raw] = self.read(name, cells[is_raw].astype(object))
        numbers, sides = parted(pd.Series(read, cells.index, object))
        at = np.flatnonzero(is_raw & (sides != 0))
        for place, number in zip(at, self.read(name, numbers.iloc[at])):
            if number is not None:
                read[place] = ReadBound(signed(number, sides[place]))
        return pd.Series(read, cells.index, object)

    def read_unused(self, name: Hashable, cells: pd.Series) -> pd.Series:
        """`read` for a covariate. An ambiguous mark leaves its numbers as text, and is no error."""
        return self.read(name, cells, verbatim=bool(self._doubtful(cells, ())))

    def _meaning(self, cell: Any, levels: Sequence[Any], verbatim: bool) -> Any:
        number = None
        if isinstance(cell, str):
            if cell in levels:
                return cell
            if _squeezed(cell) in self._meanings:
                return self._meanings[_squeezed(cell)]
            if self.decimal and not cell.isdigit():
                number = read_decimal(cell.strip(), self.decimal)
        value = as_number(cell) if number is None else number
        if value in self._missing_numbers and find_level(levels, value) is None:
            return None
        return cell if number is None or verbatim else number

    def _doubtful(self, cells: Iterable[Any], levels: Sequence[Any]) -> list[str]:
        """The texts such as "1,250" that stay ambiguous under this `decimal`."""
        if not self.decimal:
            return []
        texts = {cell for cell in cells if isinstance(cell, str)}.difference(levels)
        doubtful = sorted(t for t in filter(is_doubtful, texts) if t not in self._meanings)
        if doubtful and shown_marks(texts).keys() <= {self.decimal}:
            return [text for text in doubtful if self.assumed and self.decimal not in text]
        return doubtful

    @cached_property
    def _missing_numbers(self) -> list[float]:
        numbers = map(as_number, self.missing)
        codes = [number for number in numbers if number is not None and not np.isnan(number)]
        return [*codes, *(float(np.float32(code)) for code in codes)]  # as single precision has it

    @cached_property
    def _meanings(self) -> dict[str, Any]:
        words = {code: None for code in self.missing if isinstance(code, str)}
        return {_squeezed(text): meant for text, meant in (words | self.substitutes).items()}


def notation_of(
    name: Hashable, notations: Mapping[Any, Notation], label: Hashable, annotators: Collection[Any]
) -> Notation:
    """A column's notation. An annotator who has none writes as the label column does."""
    if name in annotators and name not in notations:
        name = label
    return notations.get(name, Notation())


def doubt(name: Hashable, text: str) -> ValueError:
    """The error for a number whose mark is ambiguous."""
    return ValueError(
        f"Column {name!r} holds {text!r}, whose mark may stand for decimals or for thousands. Set "
        '`decimal` to "," or ".", or write the number so that it has one reading.'
    )


def _squeezed(cell: Any) -> str:
    return fold(cell).replace(" ", "")


def read_notations(
    columns: Collection[Any], missing: Any, decimal: Any, substitutes: Any
) -> dict[Any, Notation]:
    """Each column's notation, from settings that are for all columns or by column."""
    settings = {"missing": missing, "decimal": decimal, "substitutes": substitutes}
    is_flat = isinstance(substitutes, Mapping) and not any(
        isinstance(meant, Mapping) for meant in substitutes.values()
    )
    by_column = {}
    for key, value in settings.items():
        if isinstance(value, Mapping) and not (key == "substitutes" and is_flat):
            for name in value:
                require(name, columns, f"In `{key}`, column", "in the table")
            by_column[key] = value
        else:
            by_column[key] = dict.fromkeys(columns, value)
    given = {name: [by_column[key].get(name) for key in settings] for name in columns}
    return {n: _checked(n, *own) for n, own in given.items() if any(v is not None for v in own)}


def _checked(name: Hashable, missing: Any, decimal: Any, substitutes: Any) -> Notation:
    missing, substitutes = [] if missing is None else missing, substitutes or {}
    if not pd.api.types.is_list_like(missing) or not all(map(is_text_or_number, missing)):
        raise ValueError(f"`missing` must list numbers or texts, such as [-999], not {missing!r}.")
    check_mark(decimal)
    if not isinstance(substitutes, Mapping) or not all(
        isinstance(text, str) and pd.isna(as_number(text)) and is_text_or_number(meant)
        for text, meant in substitutes.items()
    ):
        raise ValueError(
            '`substitutes` maps texts that are not numbers to what they mean, as in {"<0.01": '
            f"0.005}}, for all columns or by column. For {name!r} it has {substitutes!r}."
        )
    substitutes = {text: plain(meant) for text, meant in substitutes.items()}
    notation = Notation([plain(code) for code in missing], substitutes, decimal)
    meant = list(substitutes.values())
    if meant and notation.read(name, pd.Series(meant, dtype=object)).tolist() != meant:
        raise ValueError(
            f"In `substitutes` of {name!r}, one of {meant} is itself a missing code, a text to "
            "substitute or a number in quotes."
        )
    return notation
