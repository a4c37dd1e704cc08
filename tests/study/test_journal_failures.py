"""Whatever fails, and whenever, the journal loads to the study that is in memory."""

import copy
import errno
import os
import pickle
import shutil
import signal
import stat
import sys
import tempfile
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from io import FileIO
from itertools import count
from pathlib import Path
from unittest.mock import patch

import pandas as pd
import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

import bayesacq as ba
from bayesacq.study import journal
from bayesacq.study import study as study_module
from tests.journalling import assert_same, snapshot
from tests.tables import answer, hide, known, study, table

TRUTH = known(rows=12)
TABLE = table(hide(TRUTH, 4, 0.5), classes=["no", "yes"])
FILES = {journal.__file__, study_module.__file__}


def new_study(path):
    cheap = {"criterion": ba.Random(), "mixture": ba.Mixture(1, shrinkage=1), "inference": ba.MAP()}
    return study(TABLE, classifier=ba.MarginalLogistic(), path=path, **cheap)


def load(path):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The last line")
        return ba.Study.load(path)


@contextmanager
def interrupted(at, presses=1, within="_commit"):
    """Ctrl-C at the `at`-th line that the study or the journal runs, once `within` is entered.

    With several `presses`, also at each of the next lines.
    """
    lines, entered = count(), []

    def trace(frame, event, _):
        if frame.f_code.co_filename not in FILES:
            return None
        if frame.f_code.co_name == within:
            entered.append(True)
        if entered and event == "line" and at <= next(lines) < at + presses:
            signal.raise_signal(signal.SIGINT)
        return trace

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        yield
    finally:
        sys.settrace(earlier)
        signal.signal(signal.SIGINT, handler)


@contextmanager
def failing_disk(share, can_undo=True):
    """The disk takes this `share` of a line and then fails; given all of it, the sync fails."""

    class Failing(FileIO):
        has_failed = False

        def write(self, line):
            self.has_failed = True
            written = super().write(line[: round(share * len(line))])
            return written if written == len(line) else fail()

        def truncate(self, *size):
            return fail() if self.has_failed and not can_undo else super().truncate(*size)

    def fail(*_):
        raise OSError(errno.EIO, "The disk failed")

    def open_failing(path, mode="r", *arguments, **options):
        if mode in ("wb", "r+b"):
            return Failing(path, mode)
        return open_path(path, mode, *arguments, **options)

    open_path = Path.open
    with patch.object(Path, "open", open_failing), patch.object(os, "fsync", fail):
        yield


@contextmanager
def failing_after_the_write():
    append = journal.Journal.append

    def append_and_fail(self, record):
        append(self, record)
        raise KeyboardInterrupt

    with patch.object(journal.Journal, "append", append_and_fail):
        yield


rows, numbers = st.sampled_from(list(TRUTH.index)), st.integers(0, 99)
faults = st.one_of(
    st.builds(nullcontext),
    st.builds(interrupted, st.integers(0, 70), st.integers(1, 30)),
    st.builds(failing_disk, st.sampled_from([0, 0.5, 0.99, 1]), st.booleans()),
    st.builds(failing_after_the_write),
)


class FaultyStudy(RuleBasedStateMachine):
    """A twin without a journal shows that each call took effect whole, or not at all."""

    def __init__(self):
        super().__init__()
        self.path = Path(tempfile.mkdtemp()) / "study.jsonl"
        self.study, self.twin = new_study(self.path), new_study(None)

    def teardown(self):
        shutil.rmtree(self.path.parent)

    def call(self, fault, method, *arguments, **options):
        twin = copy.copy(self.twin)
        try:
            getattr(twin, method)(*arguments, **options)
        except ValueError:
            with pytest.raises(ValueError):
                getattr(self.study, method)(*arguments, **options)
            return
        try:
            with fault:
                getattr(self.study, method)(*arguments, **options)
        except (KeyboardInterrupt, OSError):
            if snapshot(self.study) == snapshot(self.twin):
                return
        self.twin = twin

    def pending(self, number):
        if not self.study.pending:
            self.call(nullcontext(), "ask_batch", 3)
        return self.study.pending[number % len(self.study.pending)] if self.study.pending else None

    @rule(fault=faults, n=st.integers(1, 4))
    def ask(self, fault, n):
        self.call(fault, "ask_batch", n)

    @rule(fault=faults, n=numbers, part=st.booleans(), paid=st.sampled_from([None, 0.3]))
    def tell(self, fault, n, part, paid):
        if purchase := self.pending(n):
            values = answer(purchase, TRUTH.reindex(purchase.rows).fillna(TRUTH.iloc[0]))
            self.call(fault, "tell", purchase, values.iloc[:, :1] if part else values, paid=paid)

    @rule(fault=faults, n=numbers)
    def decline(self, fault, n):
        if purchase := self.pending(n):
            self.call(fault, "decline", purchase)

    @rule(fault=faults, row=rows, other=rows)
    def enter(self, fault, row, other):
        cells = {(row, column): TRUTH.loc[row, column] for column in ("a1", "b2", "y")}
        self.call(fault, "enter", cells, [(other, "y")])

    @rule(fault=faults, row=rows, column=st.sampled_from(list(TRUTH)))
    def record(self, fault, row, column):
        self.call(fault, "record", row, {column: TRUTH.loc[row, column]})

    @rule(fault=faults, row=rows, value=st.sampled_from([None, 1.5]))
    def correct(self, fault, row, value):
        self.call(fault, "correct", row, {"a1": value})

    @rule(fault=faults, n=st.integers(0, 3))
    def add_rows(self, fault, n):
        self.call(fault, "add_rows", pd.DataFrame({"a1": [0.5]}, [f"new{n}"]))

    @rule(fault=faults, row=rows)
    def close(self, fault, row):
        self.call(fault, "close", row)

    @rule(fault=faults, price=st.sampled_from([None, 0.1, 1]))
    def set_prices(self, fault, price):
        self.call(fault, "set_prices", {"b": price})

    @rule(fault=faults, budget=st.sampled_from([None, 0.3, 2]))
    def set_budget(self, fault, budget):
        self.call(fault, "set_budget", budget)

    @rule()
    def resume(self):
        self.study = load(self.path)

    @invariant()
    def the_journal_loads_to_the_study(self):
        assert snapshot(load(self.path)) == snapshot(self.study) == snapshot(self.twin)


TestFaultyStudy = FaultyStudy.TestCase
TestFaultyStudy.settings = settings(
    max_examples=15,
    stateful_step_count=15,
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.generate],
)


@pytest.mark.parametrize("presses", [1, 1000])
def test_ctrl_c_at_every_line_of_a_write(path, presses):
    run, outcomes = new_study(path), set()
    for at in count():
        try:
            with interrupted(at, presses):
                run.set_budget(at)
            break
        except KeyboardInterrupt:
            outcomes.add(run.budget == at)
            assert snapshot(load(path)) == snapshot(run)
    assert outcomes == {False, True}


def test_ctrl_c_at_every_line_of_the_first_write_leaves_the_path_free(path):
    for at in count():
        with suppress(KeyboardInterrupt):
            with interrupted(at, within="create"):
                run = new_study(path)
            break
        assert not list(path.parent.glob("*.jsonl")) + list(path.parent.glob("*.draft"))
    assert at > 20
    assert_same(load(path), run)


@pytest.mark.parametrize("share", [0, 0.5, 1])
def test_a_failed_first_write_leaves_the_path_free(path, share):
    with failing_disk(share), pytest.raises(OSError, match="disk failed"):
        new_study(path)
    assert not path.exists()
    assert_same(new_study(path), load(path))


@pytest.mark.parametrize("share", [0, 0.5, 0.995, 1])
@pytest.mark.parametrize("can_undo", [True, False])
def test_the_study_follows_the_file_after_a_failed_write(path, share, can_undo):
    run = new_study(path)
    with failing_disk(share, can_undo), pytest.raises(OSError, match="disk failed"):
        run.record("r11", {"y": "yes"})
    assert run.state.version == (share > 0.5 and not can_undo)  # 0.995 lacks only the newline
    assert_same(load(path), run)
    run.record("r10", {"y": "no"})
    assert_same(ba.Study.load(path), run)


@pytest.mark.parametrize("files_too", [False, True])
def test_a_share_that_cannot_sync_holds_a_journal(path, monkeypatch, files_too):
    def fsync(descriptor):
        if files_too or stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL if files_too else errno.EACCES, "Cannot sync")

    monkeypatch.setattr(os, "fsync", fsync)
    run = new_study(path)
    run.set_budget(3)
    assert load(path).budget == 3


def test_an_empty_file_does_not_block_a_new_journal(path):
    path.touch()
    with pytest.raises(ValueError, match="is empty"):
        load(path)
    assert_same(new_study(path), load(path))


@pytest.mark.parametrize("duplicate", [copy.copy, lambda run: pickle.loads(pickle.dumps(run))])
def test_a_copy_of_a_study_is_a_second_writer(path, duplicate):
    run = new_study(path)
    other = duplicate(run)
    run.set_budget(3)
    with pytest.raises(ValueError, match="Another writer"):
        other.set_budget(3)
    assert (other.budget, load(path).budget) == (None, 3)


def test_a_journal_that_was_replaced_by_one_as_long_is_not_appended_to(path):
    run = new_study(path)
    start = path.read_bytes()
    run.set_budget(3)
    path.write_bytes(start)
    load(path).set_budget(4)
    with pytest.raises(ValueError, match="Another writer"):
        run.set_budget(5)


def test_another_thread_can_write(path):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(lambda: new_study(path).set_budget(3)).result()
    assert load(path).budget == 3


def test_a_journal_with_windows_line_ends_goes_on(path):
    new_study(path).set_budget(3)
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    load(path).set_budget(4)
    assert load(path).budget == 4


def test_a_journal_pickled_with_format_1_goes_on(path):
    shutil.copy(Path(__file__).parent / "journals" / "version1.jsonl", path)
    run, size = load(path), path.stat().st_size
    run._journal.__setstate__({"path": path, "_lines": 10, "_size": size, "_unfinished": False})
    run.set_budget(9)
    assert_same(load(path), run)
