"""A deployment covers no row that was decided without a label."""

import pytest

import bayesacq as ba
from bayesacq.data.candidates import list_candidates
from bayesacq.data.purchases import cells_of
from tests.journalling import assert_same
from tests.tables import answer, hide, known, study, table

DF = hide(known())
LACKING = [row for row in DF.index[14:] if DF["a1"].isna()[row]]


def deploying(on=None, **settings):
    prices = {"prices": {"a": 1, "draw": 0.5}, "setup_prices": {"a": 10}, "fees": {"draw": ["a"]}}
    on = table(DF, **prices | (on or {}))
    return study(on, criterion=ba.Random(), kinds=["deployment"], **settings)


def to_unlabelled(purchases):
    [purchase] = (p for p in purchases if set(p.rows) <= set(LACKING))
    return purchase


@pytest.mark.parametrize("targets", [None, LACKING[3:]])
def test_closed_rows_leave_a_deployment_with_their_prices_and_fees(targets):
    run = deploying({"targets": targets})
    before = set(run.rank()["purchase"])
    run.close([*DF.index[:14], *LACKING[:5]])
    after = to_unlabelled(run.rank()["purchase"])
    assert list(after.rows) == LACKING[5:]
    assert after.price == pytest.approx(10 + 1.5 * len(LACKING[5:]))
    assert set(run.rank()["purchase"]) - before == {after}  # labelled rows still teach


def test_the_table_alone_knows_its_closed_targets():
    run = deploying()
    run.close(LACKING)
    candidates, _ = list_candidates(run.table, ["deployment"])
    assert len(candidates) == 1 and candidates.extent(0)[0].max() < 14


def test_a_pending_deployment_is_priced_again_and_charged_once(path):
    run = deploying(path=path)
    first = to_unlabelled(run.ask_batch(2))
    run.close(LACKING[:5])
    assert len(run.pending) == 1 and first not in run.pending
    second = to_unlabelled(run.ask_batch(2))
    assert second.price == pytest.approx(first.price - 5 * 1.5)
    run.enter({cell: known().loc[cell] for cell in cells_of(first)})  # from the older worklist
    assert run.spent == second.price
    assert_same(run, ba.Study.load(path))


def test_a_deployment_that_was_made_all_the_same_is_charged_as_quoted():
    run = deploying()
    first = to_unlabelled(run.ask_batch(2))
    run.close(LACKING[0])
    run.tell(first, answer(first, known()))
    assert run.spent == first.price


def test_a_journal_that_kept_its_deployment_pending_resumes_so(path):
    run = deploying(path=path)
    pending = run.ask_batch(2)
    run._commit(event="close", rows=LACKING[:5])  # as earlier releases wrote it
    assert ba.Study.load(path).pending == pending
