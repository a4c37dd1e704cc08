"""Columns and ids of every type. As a script, it writes them to the file that it is given."""

import datetime as dt
import json
import sys
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
from dateutil import tz

from bayesacq.study import codec

# A winter's day, a summer's day, and both passes of the hour that Oslo repeats.
INSTANTS = pd.DatetimeIndex(
    ["2024-01-15 12:00", "2024-07-15 12:00", "2024-10-27 00:30", "2024-10-27 01:30"], tz="UTC"
).as_unit("us")
DAYS = INSTANTS.tz_localize(None)
HOUR = dt.timedelta(hours=1)

# These come back with their dtype.
EXACT = {
    "str": pd.Index(["a", "None", "nan", "=é\u2028\n"], pd.StringDtype(na_value=np.nan)),
    "string": pd.Index(["a", "<NA>", "", "007"], "string"),
    "text as objects": pd.Index(["a", "b", "c", "d"], object),
    "int8": pd.Index([3, -1, 7, 0], "int8"),
    "uint64": pd.Index([2**64 - 1, 2**63 + 1, 1, 0], "uint64"),
    "Int64": pd.Index([2**62 + 1, 1, 2, 3], "Int64"),
    "float32": pd.Index([0.1, 1e-40, 3, 4], "float32"),
    "infinite": pd.Index([np.inf, -np.inf, 0.1, 1e-320]),
    "Float64": pd.Index([0.1, 2, 3, 4], "Float64"),
    "complex": pd.Index([1 + 2j, 3j, 1, 2]),
    "seconds": DAYS.as_unit("s"),
    "nanoseconds": DAYS.as_unit("ns") + pd.Timedelta(1, "ns"),
    "far dates": pd.Index(np.array(["0001-01-01", "1500", "2500", "9999-12-31"], "M8[s]")),
    "daily": pd.date_range("2024-03-30", periods=4, tz="Europe/Oslo", unit="us"),
    "utc": INSTANTS,
    "named zone": INSTANTS.tz_convert("Europe/Oslo"),
    "dateutil utc": INSTANTS.tz_convert(tz.tzutc()),
    "offset": INSTANTS.tz_convert(dt.timezone(-3.5 * HOUR)),
    "offset with a zone's name": INSTANTS.tz_convert(dt.timezone(HOUR, "CET")),
    "milliseconds": pd.Index(np.array([-1, 1500, -86_400_001, 10**9], "m8[ms]")),
    "short durations": pd.Index(np.array([-1, 1, 1001, 10**9 + 1], "m8[ns]")),
    "months": pd.period_range("2024-03", periods=4, freq="M"),
    "weeks": pd.period_range("2024-03-01", periods=4, freq="W"),
    "fiscal quarters": pd.period_range("2024-03", periods=4, freq="Q-MAR"),
    "intervals": pd.interval_range(0.0, 1.0, 4, closed="left"),
    "ordered": pd.CategoricalIndex(list("dcba"), list("edcba"), ordered=True),
    "bands": pd.CategoricalIndex(pd.cut([1, 2, 3, 4], [0, 1, 2, 3, 4])),
    "zoned categories": pd.CategoricalIndex(INSTANTS.tz_convert("Europe/Oslo").as_unit("s")),
    "dates": pd.Index([dt.date(2024, 1, day) for day in range(1, 5)]),
    "mixed": pd.Index([1, "1", dt.time(9, 30), b"\xff"], object),
    "exact numbers": pd.Index([Decimal("1.10"), Fraction(1, 3), 10**30, UUID(int=7)], object),
    "tuples": pd.Index([(1, "a"), (1, "b"), (2, "a"), (2, "b")], tupleize_cols=False),
    "arrow text": pd.Index(list("abcd"), pd.ArrowDtype(pa.string())),
    "arrow decimal": pd.Index([Decimal(n) for n in range(4)], pd.ArrowDtype(pa.decimal128(9, 2))),
    "arrow zoned": pd.Index(INSTANTS, pd.ArrowDtype(pa.timestamp("us", "Europe/Oslo"))),
}
# These zones may come back as another class, with each instant and wall clock.
OTHER_ZONES = {
    "zoneinfo": INSTANTS.tz_convert(ZoneInfo("America/St_Johns")),
    "dateutil zone": INSTANTS.tz_convert("dateutil/Europe/Oslo"),
    "dateutil offset": INSTANTS.tz_convert(tz.tzoffset(None, 7200)),
    "abbreviation": INSTANTS.tz_convert(dt.timezone(2 * HOUR, "CEST")),
    "local": INSTANTS.tz_convert(tz.tzlocal()),
}
# These cannot be ids.
CELLS = {
    "durations": pd.Index(np.array([-1, 1500, -86_400_001, 10**13 * 3], "m8[ms]")),
    "boolean": pd.array([True, False, True, None], "boolean"),
    "bool": np.array([True, False, True, True]),
    "gaps": np.array([None, np.nan, pd.NA, pd.NaT], object),
    "containers": np.array([["x"], {"k": 1, 2: 3}, {1}, ()], object),
    "sparse": pd.arrays.SparseArray([0.5, np.nan, np.nan, 1]),
    "no times": pd.array([None] * 4, "datetime64[us, Europe/Oslo]"),
    "arrow lists": pd.array([[1], [], [2, 3], None], pd.ArrowDtype(pa.list_(pa.int64()))),
}


def columns():
    """Each type, and again with a gap where the type can hold one."""
    whole = pd.DataFrame({n: pd.Series(v, dtype=v.dtype) for n, v in (EXACT | CELLS).items()})
    gapped = whole[list(EXACT)].iloc[:3].reindex(range(4))
    return whole.join(gapped.add_suffix(" with a gap"))


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(json.dumps(codec.encode(columns())) + "\n")
