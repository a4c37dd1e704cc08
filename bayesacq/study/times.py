"""Timestamps and durations from a journal's text, the same under every version of pandas.

A timestamp's text holds its offset from UTC, so the instant and the wall clock always come back.
The zone comes back too if it has an IANA name and still gives that offset.
"""

import datetime as dt
import re
import zoneinfo
from functools import cache
from typing import Any

import pandas as pd

_OFFSET = re.compile(r"[+-]\d\d:\d\d(:\d\d)?$")
_ZONED_DTYPE = re.compile(r"datetime64\[(\w+), (.*)\]")
_DURATION = re.compile(r"P(-?\d+)DT(\d+)H(\d+)M(\d+)\.?(\d*)S")


def read_timestamp(text: str, zone: str | None, unit: str | None = None) -> pd.Timestamp:
    """A timestamp from its ISO `text`. `zone` is `str` of its time zone."""
    stamp = pd.Timestamp(_OFFSET.sub("", text))
    stamp = stamp.as_unit(unit or ("ns" if stamp.nanosecond else "us"))
    if offset := _OFFSET.search(text):
        stamp = stamp.tz_localize(dt.time.fromisoformat(f"00:00{offset[0]}").tzinfo)
        if (name := _zone_name(zone or "")) and _keeps_clock(stamp, name):
            return stamp.tz_convert(name)
    return stamp


def read_duration(text: str, unit: str | None = None) -> pd.Timedelta:
    """From `Timedelta.isoformat`, which pandas itself misreads if it is negative or very long."""
    if not (found := _DURATION.fullmatch(text)):
        raise ValueError(f"{text!r} is not a duration.")
    days, hours, minutes, seconds = map(int, found.groups()[:4])
    micros, nanos = divmod(int(found[5].ljust(9, "0")), 1000)
    whole = pd.Timedelta(dt.timedelta(days, 3600 * hours + 60 * minutes + seconds, micros))
    duration = whole + pd.Timedelta(nanos, "ns") if nanos else whole
    return duration.as_unit(unit or ("ns" if nanos else "us"))


def zoned_dtype(printed: str, values: list[Any]) -> Any:
    """The dtype of a column of zoned timestamps, or None if `printed` is another dtype.

    It is `object` if no zone that can be named keeps every wall clock.
    """
    if not (found := _ZONED_DTYPE.fullmatch(printed)):
        return None
    stamps = [stamp for stamp in values if stamp is not None]
    fixed = dt.timezone(stamps[0].utcoffset()) if stamps else "UTC"
    for zone in (_zone_name(found[2]), fixed):
        if zone and all(_keeps_clock(stamp, zone) for stamp in stamps):
            return pd.DatetimeTZDtype(found[1], zone)
    return object


def _keeps_clock(stamp: pd.Timestamp, zone: Any) -> bool:
    return stamp.tz_convert(zone).utcoffset() == stamp.utcoffset()


@cache
def _zone_name(printed: str) -> str | None:
    """From "Europe/Oslo", or dateutil's "tzfile('/usr/share/zoneinfo/Europe/Oslo')"."""
    name = printed.removeprefix("tzfile('").removesuffix("')").rpartition("zoneinfo/")[2]
    return name if name in zoneinfo.available_timezones() - {"localtime"} else None
