"""Every type of id and cell comes back from a journal, whichever pandas wrote it."""

import datetime as dt
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from dateutil import tz

import bayesacq as ba
from bayesacq.study import codec
from tests.awkward_types import CELLS, EXACT, INSTANTS, OTHER_ZONES, columns

JOURNALS = Path(__file__).parent / "journals"
IDS = {
    **EXACT,
    "levels": pd.MultiIndex.from_arrays([list("xxyy"), EXACT["named zone"]], names=["site", "at"]),
    "one level": pd.MultiIndex.from_arrays([list("abcd")]),
}


def small(index=None):
    return pd.DataFrame({"x": [0.5, 1.5, np.nan, 3], "y": [True, False, None, None]}, index)


def journalled(df, path):
    """A study with an event that names a row, and the same study loaded."""
    prices = {"x": pd.Series(1.0, df.index)}
    run = ba.Study(ba.Table(df, label="y", views={"x": ["x"]}, prices=prices), path=path)
    run.tell(ba.Purchase("view", "x", (df.index[2],), ("x",), 1.0), 2.5)
    run.close([df.index[3]])
    return run, ba.Study.load(path)


def clocks(stamps):
    return [stamp.isoformat() for stamp in stamps]


@pytest.mark.parametrize("name", IDS)
def test_ids_come_back(path, name):
    run, loaded = journalled(small(IDS[name]), path)
    pd.testing.assert_frame_equal(loaded.table.frame, run.table.frame)
    assert loaded.history["purchase"].tolist() == run.history["purchase"].tolist()
    assert loaded.table.targets.equals(run.table.targets)
    assert loaded.table.classes[1] is True


def test_cells_come_back(path):
    run, loaded = journalled(small().join(columns()), path)
    pd.testing.assert_frame_equal(loaded.table.frame, run.table.frame, check_exact=True)
    run.add_rows(columns().set_axis(range(4, 8)))
    pd.testing.assert_frame_equal(ba.Study.load(path).table.frame, run.table.frame)


@pytest.mark.parametrize("name", OTHER_ZONES)
def test_any_other_zone_keeps_its_instants_and_clocks(path, name):
    stamps = OTHER_ZONES[name]
    frame = journalled(small(stamps).assign(at=stamps), path)[1].table.frame
    assert clocks(frame.index) == clocks(frame["at"]) == clocks(stamps)
    assert frame["x"].tolist() == [0.5, 1.5, 2.5, 3]


def test_a_column_of_several_zones_keeps_each_clock(path):
    zones = [tz.tzoffset("X", 3600), tz.gettz("Asia/Kolkata"), dt.UTC, None]
    stamps = [dt.datetime(1880 + 48 * n, 7, 1, 9, tzinfo=zone) for n, zone in enumerate(zones)]
    stamps[0] = pd.Timestamp("1880-07-01 09:00", tz="Europe/Oslo")  # before offsets were round
    loaded = journalled(small().assign(at=pd.Series(stamps, dtype=object)), path)[1]
    assert clocks(loaded.table.frame["at"]) == clocks(stamps)


def test_a_zone_that_this_machine_lacks_keeps_each_clock():
    stamps = INSTANTS.tz_convert("Europe/Oslo")
    stored = json.dumps(codec.encode(pd.Series(stamps))).replace("Europe/Oslo", "Europe/Atlantis")
    assert clocks(codec.decode(json.loads(stored))) == clocks(stamps)


@pytest.mark.parametrize("writer", ["pandas2", "pandas3"])
def test_what_either_pandas_wrote_reads_the_same(writer):
    read = codec.decode(json.loads((JOURNALS / f"types_{writer}.json").read_text()))
    # The two infer other types for the categories that are text.
    pd.testing.assert_frame_equal(read, columns(), check_exact=True, check_categorical=False)


@pytest.mark.parametrize("writer", ["pandas2", "pandas3"])
def test_format_1_reads_the_same_from_either_pandas(writer):
    frame = ba.Study.load(JOURNALS / f"version1_types_{writer}.jsonl").table.frame
    assert clocks(frame.index) == clocks(OTHER_ZONES["dateutil offset"])
    assert frame["x"].tolist() == [0.5, 1.5, 2.5, 3]
    assert frame["site"].isna().tolist() == [False, True, False, False]
    for name in ("dateutil zone", "offset with a zone's name", "durations", "nanoseconds"):
        assert clocks(frame[name]) == clocks((EXACT | OTHER_ZONES | CELLS)[name])


@pytest.mark.parametrize("cell", [object(), len])
def test_a_cell_that_cannot_be_stored_is_refused_by_its_column(path, cell):
    with pytest.raises(ValueError, match=r"cannot hold.*'note'"):
        journalled(small().assign(note=[cell] * 4), path)
    run = journalled(small().assign(note="fine"), path)[0]
    with pytest.raises(ValueError, match=r"cannot hold.*'note'"):
        run.add_rows(pd.DataFrame({"note": [cell]}, [9]))
    assert len(run.table.ids) == len(ba.Study.load(path).table.ids) == 4
