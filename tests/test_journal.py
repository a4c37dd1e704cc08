import json
import os
import pickle
import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import bayesacq as ba
from bayesacq.data.purchases import KINDS, cells_of
from bayesacq.models.fit import Fitter
from tests.tables import PRICES, answer, hide, known, study, table

TRUTH = known()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "study.jsonl"


def assert_same(one, other):
    pd.testing.assert_frame_equal(one.table.frame, other.table.frame)
    pd.testing.assert_frame_equal(one.table.answers, other.table.answers)
    pd.testing.assert_frame_equal(one.history, other.history)
    assert (one.pending, one.spent, one.budget) == (other.pending, other.spent, other.budget)
    assert one.table.targets.equals(other.table.targets)


def test_a_study_reloaded_at_every_step_equals_an_unbroken_one(path):
    unbroken = study()
    study(path=path)
    for _ in range(8):
        purchase = unbroken.ask()
        unbroken.tell(purchase, answer(purchase, TRUTH))
        assert ba.Study.load(path).ask() == purchase
        ba.Study.load(path).tell(purchase, answer(purchase, TRUTH))
    assert_same(ba.Study.load(path), unbroken)


def long_study(path):
    """Every kind of event. tests/journals/version1.jsonl was written by this."""
    on = table(
        hide(known(rows=24)).assign(site="north"),
        prices={**PRICES, "b": pd.Series(0.1, [f"r{i}" for i in range(24)])},
        annotators={
            "nurse": ba.Annotator(0.1, pd.DataFrame([[0.9, 0.1], [0.2, 0.8]], *[["no", "yes"]] * 2))
        },
    )
    run = study(on, criterion=ba.RiskReduction(100), budget=5, path=path)
    run.tell(ba.Purchase("label", "nurse", ("r20",), ("y",), 0.1), "yes", paid=0.3)
    run.record("r21", {"y": "no"})
    run.correct("r21", {"y": "yes"})
    run.add_rows(pd.DataFrame({"a1": [0.5], "site": ["south"]}, ["new"]))
    run.tell(ba.Purchase("view", "b", ("new",), ("b1", "b2"), 0.1), {"b1": 1.5})
    run.decline(ba.Purchase("label", "y", ("r22",), ("y",), 0.2))
    run.set_prices({"y": 0.4, "a": None})
    run.set_budget(7)
    run.ask_batch(2)
    return run


def check_long_study(run):
    frame = run.table.frame
    assert (run.spent, run.budget, len(run.pending)) == (pytest.approx(0.4), 7, 2)
    assert (frame.loc["r21", "y"], run.table.answers.loc["r20", "nurse"]) == ("yes", "yes")
    assert frame.loc["new", ["a1", "b1", "site"]].tolist() == [0.5, 1.5, "south"]
    assert run.pending[0] == ba.Purchase("view", "b", ("new",), ("b2",), 0.0)
    ranking = run.rank()
    assert set(ranking["item"]) == {"y", "nurse", "b"}
    assert set(ranking.query("item == 'y'")["price"]) == {0.4}
    assert {"new", "r20"} <= set(ranking.query("item == 'y'")["row"]) - {"r22"}
    assert ranking.query("item == 'y' and row == 'r22'").empty


def test_every_event_is_recorded(path):
    run = long_study(path)
    check_long_study(run)
    assert_same(ba.Study.load(path), run)
    pd.testing.assert_frame_equal(ba.Study.load(path).rank(), run.rank())


def test_a_journal_of_format_version_1_still_opens(path):
    shutil.copy(Path(__file__).parent / "journals" / "version1.jsonl", path)
    check_long_study(ba.Study.load(path))


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(np.arange(80)[::-1] * 7, name="id"),
        pd.Index([f"{i:03}" for i in range(79)] + ["=é\u2028\n"]),
        pd.date_range("2024-03-01", periods=80, tz="Europe/Oslo"),
        pd.Index(pd.date_range("2024-03-01", periods=80).date),
        pd.period_range("2024-03", periods=80, freq="M"),
        pd.MultiIndex.from_product([["x", "y"], range(40)], names=["site", "n"]),
    ],
)
def test_ids_and_types_come_back(path, index):
    truth = TRUTH.assign(y=TRUTH["y"] == "yes", a2=TRUTH["a2"] > 0, when=pd.Timestamp("2020-01-01"))
    truth = truth.astype({"y": object, "a2": object}).set_axis(index)
    run = study(table(hide(truth)), criterion=ba.Random(), path=path)
    ba.simulate(run, truth, batch=6, steps=6)
    run.ask()
    loaded = ba.Study.load(path)
    pd.testing.assert_frame_equal(loaded.table.frame, run.table.frame, check_freq=False)
    assert loaded.pending == run.pending
    assert loaded.table.classes[1] is True


def test_the_users_own_code_is_passed_again(path):
    classifier = ba.MarginalLogistic(ridge=partial(pm.Gamma, alpha=2, beta=1))
    study(classifier=classifier, path=path)
    with pytest.raises(ValueError, match="classifier="):
        ba.Study.load(path)
    assert ba.Study.load(path, classifier=classifier).criterion.loss == 10


def test_an_existing_journal_and_a_second_writer_are_refused(path):
    one = study(path=path)
    with pytest.raises(ValueError, match="already exists"):
        study(path=path)
    other = ba.Study.load(path)
    one.record("r70", {"y": "yes"})
    with pytest.raises(ValueError, match="Another writer"):
        other.record("r71", {"y": "no"})
    assert_same(ba.Study.load(path), one)


def test_a_torn_last_line_is_survived_and_other_damage_named(path):
    run = study(path=path)
    run.record("r70", {"y": "yes"})
    run.record("r71", {"y": "no"})
    start, second, third = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(start + second + third[:30])
    with pytest.warns(UserWarning, match="torn"):
        ba.Study.load(path).record("r71", {"y": "no"})
    assert_same(ba.Study.load(path), run)

    newer = json.dumps({**json.loads(start), "version": 99}).encode() + b"\n"
    for content, message in [
        (start + second.replace(b"yes", b"no") + third, "line 2"),
        (start + third, "line 2"),
        (start + second + third[:30] + b"\n", "line 3"),
        (newer, "newer"),
        (b"id,y\n", "not a bayesacq journal"),
    ]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=message):
            ba.Study.load(path)


def fail(*_):
    raise OSError(28, "No space left on device")


def test_a_full_disk_or_a_failing_fit_loses_nothing(path, monkeypatch):
    run = study(path=path)
    purchase = run.ask()
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fail)
        with pytest.raises(OSError, match="No space"):
            run.tell(purchase, answer(purchase, TRUTH))
    assert run.pending == [purchase]
    assert_same(ba.Study.load(path), run)
    with monkeypatch.context() as patch:
        patch.setattr(Fitter, "fit", fail)
        run.tell(purchase, answer(purchase, TRUTH))
        with pytest.raises(OSError, match="No space"):
            run.ask()
    assert ba.Study.load(path).spent == purchase.price
    assert run.ask() is not None


WRITER = """
import sys
from tests.tables import *
run = study(table(hide(known(rows=3000))), path=sys.argv[1])
for row in range(20, 3000):
    run.tell(ba.Purchase("label", "y", (f"r{row}",), ("y",), 0.2), "yes")
    print(row, flush=True)
"""


@pytest.mark.filterwarnings("ignore:The last line")
@pytest.mark.parametrize("delay", np.random.default_rng(0).uniform(0, 0.2, 3))
def test_a_killed_writer_loses_no_acknowledged_tell(path, delay):
    with subprocess.Popen(
        [sys.executable, "-c", WRITER, path], stdout=subprocess.PIPE, text=True
    ) as writer:
        first = writer.stdout.readline()
        time.sleep(delay)
        writer.kill()
        acknowledged = {
            f"r{line.strip()}" for line in [first, *writer.stdout] if line.endswith("\n")
        }
    assert acknowledged
    assert acknowledged <= set(ba.Study.load(path).history["row"])


@settings(max_examples=20, derandomize=True, deadline=None, database=None, phases=[Phase.generate])
@given(
    seed=st.integers(0, 99),
    budget=st.floats(0, 2),
    kinds=st.sets(st.sampled_from(KINDS), min_size=1).map(sorted),
    actions=st.lists(
        st.tuples(
            st.sampled_from(["ask", "tell", "part", "decline", "unasked", "again"]),
            st.integers(0, 99),
        ),
        min_size=6,
        max_size=14,
    ),
)
def test_spend_keeps_the_budget_and_no_gap_is_paid_twice(seed, budget, kinds, actions):
    truth = known(rows=10, seed=seed)
    on = table(hide(truth, 4, 0.6, seed), classes=["no", "yes"], prices={**PRICES, "a1": 0.02})
    run = study(on, criterion=ba.Random(), kinds=kinds, budget=budget, inference=ba.MAP())
    listed, told = run.rank()["purchase"].tolist(), []
    for action, number in actions:
        pool = {"unasked": listed, "again": told}.get(action, run.pending)
        if action == "ask" or not pool:
            run.ask_batch(1 + number % 4)
        elif action == "decline":
            run.decline(pool[number % len(pool)])
        else:
            purchase = pool[number % len(pool)]
            values = answer(purchase, truth)
            try:
                run.tell(purchase, values.iloc[:1, :1] if action == "part" else values)
                told.append(purchase)
            except ValueError:
                assert action == "unasked"
        assert run.spent + sum(p.price for p in run.pending) <= budget + 1e-9
        priced = [p for p in [*run.history["purchase"], *run.pending] if p.price]
        cells = [cell for p in priced for cell in cells_of(p)]
        assert len(cells) == len(set(cells))


def test_a_pickle_keeps_its_fit_unless_that_has_an_earlier_layout():
    run = study()
    purchase = run.ask()
    run.tell(purchase, answer(purchase, known()))
    expected = run.predict()
    assert pickle.loads(pickle.dumps(run))._fit is not None
    run._fitter.encoder._maps.clear()  # unusable, like an encoding of another layout
    del run._fit_layout
    reopened = pickle.loads(pickle.dumps(run))
    pd.testing.assert_frame_equal(reopened.predict(), expected)
    pd.testing.assert_frame_equal(reopened.history, run.history)
    assert reopened.predict(known().head(3)).shape == (3, 2)
