"""Frames of any library, as the pandas frames that the package reads."""

from collections.abc import Hashable
from typing import Any

import pandas as pd


def as_frame(given: Any, what: str, id_name: Hashable = None) -> pd.DataFrame:
    """A pandas, polars or Arrow frame as pandas. The latter two get `id_name` as their index."""
    df = to_pandas(given)
    if not isinstance(df, pd.DataFrame):
        kind = type(given)
        name = f"{kind.__module__.partition('.')[0]}.{kind.__name__}".removeprefix("builtins.")
        raise ValueError(
            f"{what} must be a pandas DataFrame, or a frame that has `to_pandas`, not {name}."
        )
    if df is not given and id_name in df.columns:
        df = df.set_index(id_name)
    if foreign := [at for at, dtype in enumerate(df.dtypes) if _is_foreign(dtype)]:
        df = df.copy(deep=False)
        for at in foreign:
            df.isetitem(at, as_series(df.iloc[:, at]))
    return df


def to_pandas(given: Any) -> Any:
    """Convert another library's frame or column to pandas. Anything else is returned as it is."""
    return given.to_pandas() if hasattr(type(given), "to_pandas") else given


def as_series(cells: pd.Series) -> pd.Series:
    """Convert an Arrow dictionary to a categorical, and an Arrow `string_view` to plain text."""
    if not _is_foreign(cells.dtype):
        return cells
    import pyarrow as pa

    array = pa.table({"cells": cells})["cells"].combine_chunks()
    if not pa.types.is_dictionary(array.type):
        return pd.Series(array.to_pylist(), cells.index, object, cells.name)
    levels = [level for level in dict.fromkeys(array.dictionary.to_pylist()) if pd.notna(level)]
    dtype = pd.CategoricalDtype(levels, array.type.ordered)
    return pd.Series(array.to_pylist(), cells.index, dtype, cells.name)


def _is_foreign(dtype: Any) -> bool:
    """Whether it is an Arrow type that pandas stores, but does not treat as text or category."""
    return isinstance(dtype, pd.ArrowDtype) and str(dtype).startswith(("dictionary", "string_view"))
