import json
import os
import pickle
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import bayesacq as ba
from bayesacq.beliefs.encoded_table import EncodedTable
from bayesacq.data.purchases import KINDS, cells_of
from bayesacq.inference.distribution import Distribution
from bayesacq.study.migration import UNSTATED
from tests.journalling import assert_same, change_defaults
from tests.tables import PRICES, answer, hide, known, study, table

TRUTH = known()
JOURNALS = Path(__file__).parent / "journals"


@pytest.mark.slow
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
    """Every kind of event. It wrote tests/study/journals/version1.jsonl and version2.jsonl."""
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


@pytest.mark.parametrize("version", [1, 2])
def test_a_journal_of_each_format_opens_and_goes_on(path, version):
    shutil.copy(JOURNALS / f"version{version}.jsonl", path)
    before, run = path.read_bytes(), ba.Study.load(path)
    check_long_study(run)
    run.tell(run.pending[0], {"b2": 0.5})
    run.close("r23")
    assert path.read_bytes().startswith(before)
    assert_same(ba.Study.load(path), run)


def test_format_1_resumes_with_the_defaults_of_its_day(monkeypatch):
    change_defaults(monkeypatch, ba.MarginalLogistic)
    run = ba.Study.load(JOURNALS / "version1_defaults.jsonl")
    assert run.parts.classifier.ridge == Distribution("Gamma", alpha=2, beta=4)
    released = pd.read_csv(JOURNALS / "version1_defaults_predictions.csv", index_col=0)
    np.testing.assert_allclose(run.predict(), released, atol=0.04)


def test_format_2_states_the_default_priors(path, monkeypatch):
    run = study(classifier=ba.CoTraining(), path=path)
    change_defaults(monkeypatch, ba.CoTraining)
    monkeypatch.delitem(UNSTATED, "CoTraining")
    assert ba.Study.load(path).parts.classifier == run.parts.classifier != ba.CoTraining()


def test_the_default_model_is_recorded_as_it_was_chosen(path):
    run = ba.Study(table(), path=path)
    assert json.loads(path.read_bytes())["classifier"]["$"] in ba.__all__
    assert ba.Study.load(path).parts.classifier == run.parts.classifier
    assert ba.Study.load(path).parts.random_seed == run.parts.random_seed


def test_closed_rows_stay_closed(path):
    run = study(criterion=ba.Random(), kinds=["view"], path=path)
    (row,) = run.ask_batch(3)[0].rows
    run.close([row, "r79"])
    lines = path.read_bytes()
    run.close(row)
    assert path.read_bytes() == lines
    loaded = ba.Study.load(path)
    assert_same(loaded, run)
    assert loaded.state.closed == {row, "r79"}
    assert all(purchase.rows != (row,) for purchase in loaded.pending)
    loaded.add_rows(pd.DataFrame({"a1": [0.5]}, ["new"]), targets=["new", "r79"])
    assert set(table().targets) - set(ba.Study.load(path).table.targets) == {row, "r79"}


def test_loading_does_not_copy_the_table_for_each_tell(path, monkeypatch):
    run = study(table(hide(known(rows=200), hidden=0.1)), path=path)
    for row in range(20, 120):
        run.tell(ba.Purchase("label", "y", (f"r{row}",), ("y",), 0.2), "yes")
    copies, with_cells = [], ba.Table.with_cells
    monkeypatch.setattr(ba.Table, "with_cells", lambda *a: copies.append(1) or with_cells(*a))
    assert len(ba.Study.load(path).history) == 100
    assert len(copies) <= 10  # two, and one for each time that the labels grow by half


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
        patch.setattr(EncodedTable, "updated", fail)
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


@pytest.mark.slow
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


@pytest.mark.slow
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
    assert pickle.loads(pickle.dumps(run))._fits.latest is not None
    run._fits.fitter.encoder._maps.clear()  # unusable, like an encoding of another layout
    del run._fit_layout
    reopened = pickle.loads(pickle.dumps(run))
    pd.testing.assert_frame_equal(reopened.predict(), expected)
    pd.testing.assert_frame_equal(reopened.history, run.history)
    assert reopened.predict(known().head(3)).shape == (3, 2)
