"""Ids, tables, parts and events as plain JSON, and back. The format is in docs/journal.md."""

import datetime as dt
from dataclasses import fields, is_dataclass
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd

import bayesacq
from bayesacq.arguments import plain
from bayesacq.criteria.criterion import Criterion
from bayesacq.data.table import Table
from bayesacq.inference.posterior import Inference
from bayesacq.models.model import Model
from bayesacq.planning.selection import Pick

# The only classes that a journal can name.
_RECORDS = (
    "Annotator", "Purchase", "MarginalLogistic", "CoTraining", "Mixture", "Laplace", "MAP", "ADVI",
    "NUTS", "RiskReduction", "Refit", "InformationGain", "PredictiveInformation", "Uncertainty",
    "Random",
)  # fmt: skip
_FROM_TEXT = {
    "date": dt.date.fromisoformat,
    "time": dt.time.fromisoformat,
    "timedelta": pd.Timedelta,
    "decimal": Decimal,
    "uuid": UUID,
    "float": float,
}


class NotStoredError(ValueError):
    """The journal names code of the user's, which it does not hold."""


def encode(value: Any) -> Any:
    """Anything that JSON lacks becomes an object whose "$" says what it is."""
    value = plain(value)
    if value is None or isinstance(value, bool | int | str):
        return value
    if isinstance(value, float):
        return value if np.isfinite(value) else {"$": "float", "text": str(value)}
    if value is pd.NA or value is pd.NaT:
        return None
    if isinstance(value, list | np.ndarray):
        return [encode(item) for item in value]
    if isinstance(value, tuple):
        return {"$": "tuple", "items": encode(list(value))}
    if isinstance(value, dict):
        if all(isinstance(key, str) and key != "$" for key in value):
            return {key: encode(item) for key, item in value.items()}
        return {"$": "mapping", "items": [encode([key, item]) for key, item in value.items()]}
    if isinstance(value, dt.datetime | np.datetime64):
        stamp = pd.Timestamp(value)
        return {"$": "timestamp", "text": stamp.isoformat(), "zone": stamp.tz and str(stamp.tz)}
    if isinstance(value, dt.timedelta):
        return {"$": "timedelta", "text": pd.Timedelta(value).isoformat()}
    if isinstance(value, dt.date | dt.time | Decimal | UUID):
        return {"$": type(value).__name__.lower(), "text": str(value)}
    if isinstance(value, pd.Period):
        return {"$": "period", "text": str(value), "freq": value.freqstr}
    if isinstance(value, pd.Interval):
        return {"$": "interval", "items": encode([value.left, value.right, value.closed])}
    return _encode_object(value)


def _encode_object(value: Any) -> Any:
    if isinstance(value, pd.Index):
        levels = [_encode_column(value.get_level_values(at)) for at in range(value.nlevels)]
        return {"$": "index", "names": encode(list(value.names)), "levels": levels}
    if isinstance(value, pd.Series):
        return {"$": "series", "index": encode(value.index), "data": _encode_column(value)}
    if isinstance(value, pd.DataFrame):
        columns = [{"name": encode(name), **_encode_column(value[name])} for name in value]
        return {"$": "frame", "index": encode(value.index), "columns": columns}
    if isinstance(value, Table):
        return {"$": "Table", **encode(_table_fields(value))}
    name = type(value).__name__
    if is_dataclass(value) and type(value) is _record_class(name):
        # A default prior is left out, and so is an executor, which belongs to one process.
        stored = {
            f.name: getattr(value, f.name)
            for f in fields(value)
            if f.name != "executor"
            and not (callable(f.default) and getattr(value, f.name) is f.default)
        }
        return {"$": name, **encode(stored)}
    if callable(value) or isinstance(value, Criterion | Model | Inference):
        return {"$": "code", "name": getattr(value, "__name__", name)}
    raise ValueError(f"A journal cannot hold {value!r}. Convert it to text or a number.")


def _encode_column(column: pd.Series | pd.Index) -> dict[str, Any]:
    stored = {"dtype": str(column.dtype)}
    if isinstance(column.dtype, pd.CategoricalDtype):
        stored |= encode(
            {"categories": list(column.dtype.categories), "ordered": column.dtype.ordered}
        )
    values = column.astype(object).to_numpy(na_value=None)
    return {**stored, "values": encode(values)}


def _table_fields(table: Table) -> dict[str, Any]:
    return {
        "frame": table.frame,
        "label": table.label,
        "views": [[name, list(columns)] for name, columns in table.views.items()],
        "prices": dict(table.prices),
        "classes": list(table.classes),
        "outcome": table.outcome,
        "targets": table.targets.tolist(),
        "default_targets": table.default_targets,
        "setup_prices": dict(table.setup_prices),
        "panels": dict(table.panels),
        "fees": dict(table.fees),
        "annotators": dict(table.annotators),
        "answers": table.answers.stack().dropna().to_dict() if table.annotators else {},
    }


def decode(stored: Any) -> Any:
    if isinstance(stored, list):
        return [decode(item) for item in stored]
    if not isinstance(stored, dict):
        return stored
    parts = {key: decode(item) for key, item in stored.items() if key != "$"}
    match kind := stored.get("$"):
        case None:
            return parts
        case "tuple":
            return tuple(parts["items"])
        case "mapping":
            return dict(parts["items"])
        case "timestamp":
            stamp = pd.Timestamp(parts["text"])
            return stamp.tz_convert(parts["zone"]) if parts["zone"] else stamp
        case "period":
            return pd.Period(parts["text"], parts["freq"])
        case "interval":
            return pd.Interval(*parts["items"])
        case "index":
            levels = [_decode_column(level) for level in parts["levels"]]
            if len(levels) > 1:
                return pd.MultiIndex.from_arrays(levels, names=parts["names"])
            return pd.Index(levels[0], name=parts["names"][0], tupleize_cols=False)
        case "series":
            return _decode_column(parts["data"]).set_axis(parts["index"])
        case "frame":
            columns = {column["name"]: _decode_column(column) for column in parts["columns"]}
            return pd.DataFrame(columns, range(len(parts["index"]))).set_axis(parts["index"])
        case "Table":
            return _decode_table(**parts)
        case "code":
            raise NotStoredError(parts["name"])
    if kind in _FROM_TEXT:
        return _FROM_TEXT[kind](parts["text"])
    return _record_class(kind)(**parts)


def _record_class(name: str) -> Any:
    return getattr(bayesacq, name) if name in _RECORDS else {"Pick": Pick}.get(name)


def _decode_column(stored: dict[str, Any]) -> pd.Series:
    dtype = stored["dtype"]
    if dtype == "category":
        dtype = pd.CategoricalDtype(stored["categories"], stored["ordered"])
    values = pd.Series(stored["values"], dtype=object)
    try:
        return values.astype(dtype)
    except (TypeError, NotImplementedError):  # pandas cannot name every Arrow type
        return values


def _decode_table(
    frame: pd.DataFrame,
    views: list[Any],
    prices: dict[Any, Any],
    default_targets: bool,
    answers: dict[Any, Any],
    **settings: Any,
) -> Table:
    own = {item: price for item, price in prices.items() if item not in settings["annotators"]}
    table = Table(frame, views=dict(views), prices=own, **settings)
    return table.with_prices(prices).with_cells(answers)._evolve(default_targets=default_targets)
