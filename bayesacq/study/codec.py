"""Values and pandas objects as plain JSON, and back. The format is in docs/journal.md.

Anything that JSON lacks becomes an object whose "$" says what it is. What is not data is handed to
`other`, which `object_codec.py` supplies.
"""

import datetime as dt
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
from pandas.api.types import is_object_dtype

from bayesacq.arguments import plain
from bayesacq.study.times import read_duration, read_timestamp, zoned_dtype

type Stored = dict[str, Any]

_COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset}
_PRINTABLE = {
    "date": dt.date,
    "time": dt.time,
    "float": float,
    "complex": complex,
    "decimal": Decimal,
    "fraction": Fraction,
    "uuid": UUID,
}
_READERS: dict[str, Callable[..., Any]] = {
    "NA": lambda: pd.NA,
    "NaT": lambda: pd.NaT,
    "mapping": lambda items: dict(items),
    "bytes": lambda text: bytes.fromhex(text),
    "date": lambda text: dt.date.fromisoformat(text),
    "time": lambda text: dt.time.fromisoformat(text),
    "timestamp": read_timestamp,
    "timedelta": read_duration,
    "period": lambda text, freq: pd.Period(text, freq),
    "interval": lambda items: pd.Interval(*items),
}


def refuse(value: Any) -> Any:
    raise ValueError(f"A journal cannot hold {value!r}. Convert it to text or a number.")


def encode(value: Any, other: Callable[[Any], Any] = refuse) -> Any:
    if isinstance(value, np.datetime64 | dt.datetime):
        value = pd.Timestamp(value)
    elif isinstance(value, np.timedelta64 | dt.timedelta):
        value = pd.Timedelta(value)
    match value := plain(value):
        case None | bool() | int() | str():
            return value
        case float() if math.isfinite(value):
            return value
        case list():
            return [encode(item, other) for item in value]
        case Mapping() if all(isinstance(key, str) and key != "$" for key in value):
            return {key: encode(item, other) for key, item in value.items()}
        case Mapping():
            return {"$": "mapping", "items": encode([list(pair) for pair in value.items()], other)}
    for kind, collection in _COLLECTIONS.items():
        if isinstance(value, collection):
            return {"$": kind, "items": encode(list(value), other)}
    return _encode_scalar(value) or _encode_array(value) or other(value)


def decode(stored: Any, other: Callable[[Stored], Any] = refuse) -> Any:
    if isinstance(stored, list):
        return [decode(item, other) if isinstance(item, list | dict) else item for item in stored]
    if not isinstance(stored, dict):
        return stored
    kind = stored.get("$")
    if kind is None:
        return {key: decode(item, other) for key, item in stored.items()}
    if kind in _COLLECTIONS:
        return _COLLECTIONS[kind](decode(stored["items"], other))
    if kind in _READERS:
        return _READERS[kind](**{k: decode(v, other) for k, v in stored.items() if k != "$"})
    if kind in _PRINTABLE:
        return _PRINTABLE[kind](stored["text"])
    if kind in ("array", "index", "series", "frame"):
        return _decode_array(kind, decode({k: v for k, v in stored.items() if k != "$"}))
    return other(stored)


def _encode_scalar(value: Any) -> Stored | None:
    if value is pd.NA or value is pd.NaT:
        return {"$": "NA" if value is pd.NA else "NaT"}
    match value:
        case pd.Timestamp():
            zone = None if value.tz is None else str(value.tz)
            return {"$": "timestamp", "text": value.isoformat(), "zone": zone, "unit": value.unit}
        case pd.Timedelta():
            return {"$": "timedelta", "text": value.isoformat(), "unit": value.unit}
        case pd.Period():
            return {"$": "period", "text": str(value), "freq": value.freqstr}
        case pd.Interval():
            return {"$": "interval", "items": encode([value.left, value.right, value.closed])}
        case bytes():
            return {"$": "bytes", "text": value.hex()}
    kind = next((name for name, cls in _PRINTABLE.items() if isinstance(value, cls)), None)
    return {"$": kind, "text": str(value)} if kind else None


def _encode_array(value: Any) -> Stored | None:
    match value:
        case np.ndarray():
            shape, values = list(value.shape), encode(list(value.flat))
            return {"$": "array", "dtype": value.dtype.str, "shape": shape, "values": values}
        case pd.Index():
            return {
                "$": "index",
                "names": encode(list(value.names)),
                "levels": [_encode_column(value.get_level_values(n)) for n in range(value.nlevels)],
                "multi": isinstance(value, pd.MultiIndex),
                "freq": None
                if isinstance(value, pd.PeriodIndex)
                else getattr(value, "freqstr", None),
            }
        case pd.Series():
            index, name = encode(value.index), encode(value.name)
            return {"$": "series", "index": index, "name": name, "data": _encode_column(value)}
        case pd.DataFrame():
            columns = [{"name": encode(name), **_encode_column(c)} for name, c in value.items()]
            return {"$": "frame", "index": encode(value.index), "columns": columns}
    return None


def _decode_array(kind: str, fields: Stored) -> Any:
    if kind == "array":
        values = np.fromiter(fields["values"], object)
        return values.astype(fields["dtype"]).reshape(fields["shape"])
    if kind == "series":
        series = _decode_column(fields["data"]).set_axis(fields["index"])
        series.name = fields.get("name")
        return series
    if kind == "frame":
        columns = {column["name"]: _decode_column(column) for column in fields["columns"]}
        return pd.DataFrame(columns, range(len(fields["index"]))).set_axis(fields["index"])
    levels = [_decode_column(level) for level in fields["levels"]]
    if fields.get("multi", len(levels) > 1):
        return pd.MultiIndex.from_arrays(levels, names=fields["names"])
    index = pd.Index(levels[0], levels[0].dtype, name=fields["names"][0], tupleize_cols=False)
    if fields.get("freq") and not is_object_dtype(index):
        with suppress(ValueError):  # a calendar with holidays has no name
            index.freq = fields["freq"]
    return index


def _encode_column(column: pd.Series | pd.Index) -> Stored:
    dtype = column.dtype
    stored: Stored = {"dtype": str(dtype)}
    if isinstance(dtype, pd.CategoricalDtype):
        stored |= {"categories": encode(dtype.categories), "ordered": dtype.ordered}
    elif isinstance(dtype, pd.ArrowDtype):  # pandas cannot read every Arrow type from its name
        import pyarrow as pa

        stored["arrow"] = pa.schema({"": dtype.pyarrow_dtype}).serialize().to_pybytes().hex()
    values = column.astype(object).to_numpy(copy=True)
    if not is_object_dtype(dtype):  # the dtype knows its own mark for a gap
        values[np.asarray(column.isna())] = None
    is_json = isinstance(dtype, np.dtype) and dtype.kind in "biuf" and not np.isinf(column).any()
    try:
        return stored | {"values": values.tolist() if is_json else encode(values.tolist())}
    except ValueError as error:
        raise ValueError(f"{error} It is in {column.name!r}.") from None


def _decode_column(stored: Stored) -> pd.Series:
    if stored["dtype"].startswith("timedelta64"):  # pandas 2 would overflow in nanoseconds
        durations = [value if value is None else value.asm8 for value in stored["values"]]
        return pd.Series(np.array(durations, stored["dtype"]))
    values = pd.Series(stored["values"], dtype=object)
    try:
        return values.astype(_dtype(stored))
    except (ImportError, TypeError, ValueError, NotImplementedError):
        return values  # the type is another package's, or cannot be named; the values are whole


def _dtype(stored: Stored) -> Any:
    if "arrow" in stored:
        import pyarrow as pa

        schema = pa.ipc.read_schema(pa.py_buffer(bytes.fromhex(stored["arrow"])))
        return pd.ArrowDtype(schema.types[0])
    if stored["dtype"] == "category":
        return pd.CategoricalDtype(stored["categories"], stored["ordered"])
    if stored["dtype"] == "str":  # pandas 2 would take the name to mean str(value), gaps included
        return pd.StringDtype(na_value=np.nan)
    return zoned_dtype(stored["dtype"], stored["values"]) or stored["dtype"]
