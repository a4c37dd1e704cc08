"""Timings have the machine to themselves."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from unittest.mock import patch

from benchmarks.workers import Workers


def company(folder, name):
    """How many others are under way meanwhile."""
    (folder / name).touch()
    time.sleep(0.15)
    others = len(list(folder.iterdir())) - 1
    (folder / name).unlink()
    return others


@patch.dict(os.environ)
def test_a_timing_has_no_company(tmp_path):
    workers = Workers(2)

    def play(names, alone):
        return [f.result() for f in workers.finished(partial(company, tmp_path), names, alone)]

    under_way = workers.finished(partial(company, tmp_path), "abcdef")
    next(under_way)
    with ThreadPoolExecutor(2) as threads:
        timings, later = threads.submit(play, "uvw", True), threads.submit(play, "ghi", False)
    workers.close()
    assert timings.result() == [0, 0, 0]
    assert len(later.result()) == 3
