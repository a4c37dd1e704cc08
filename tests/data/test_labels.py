import numpy as np
import pandas as pd
import pytest

import bayesacq as ba
from bayesacq.data.candidates import Offer, list_candidates
from bayesacq.data.folds import held_out


def labelled(labels, **settings):
    return ba.Table(pd.DataFrame({"x": np.arange(len(labels)), "y": labels}), label="y", **settings)


@pytest.mark.parametrize(
    ("outcome", "wrong"),
    [("continuous", "tall"), ("positive", 0), ("count", 1.5), ("count", -1), ("count", np.inf)],
)
def test_a_numeric_label_is_checked_at_every_door(outcome, wrong):
    settings = {"outcome": outcome, "annotators": {"quick": ba.Annotator(1, 0.3)}}
    table = labelled([1, "2", None], **settings)
    assert table.classes == () and table.frame["y"].tolist()[:2] == [1, 2]
    for enter in (
        lambda: labelled([1, 2, wrong], **settings),
        lambda: table.with_cells({(2, "y"): wrong}),
        lambda: table.with_cells({(2, "quick"): wrong}),
        lambda: table.with_rows(pd.DataFrame({"y": [wrong]}, [7])),
    ):
        with pytest.raises(ValueError, match=r"'y'|'quick'"):
            enter()


def test_only_an_exact_measurement_settles_a_row():
    annotators = {"rough": ba.Annotator(1, 1.0), "exact": ba.Annotator(2, 0)}
    table = labelled([1.5, None, None], outcome="continuous", annotators=annotators)
    table = table.with_cells({(1, "rough"): 2.5, (2, "exact"): 3.5})
    assert table.settled.tolist() == [True, False, True]
    assert [table.confusion(s).item() for s in ("y", "rough")] == [0, 1]
    assert list_candidates(table, ["label"])[0].row.tolist() == [1]
    assert ba.Table.from_dict(table.to_dict()).answers.equals(table.answers)


@pytest.mark.parametrize(
    ("said", "chance"), [([0, 1, None], 1), (["unsure"] * 3, 1 / 4), ([0, 1, "unsure"], 3 / 4)]
)
def test_the_chance_of_an_answer_falls_with_each_unsure_one_but_not_to_zero(said, chance):
    table = labelled([0, 1, None], annotators={"nurse": ba.Annotator(1)})
    table = table.with_cells({(row, "nurse"): answer for row, answer in enumerate(said)})
    assert Offer.of_label(table, "nurse").answering == chance


def test_each_fold_hides_its_share_of_every_class():
    table = labelled([1] * 5 + [0] * 35)
    folds = list(held_out(table, table.ids, 5))
    assert sorted(row for fold, _ in folds for row in fold) == list(table.ids)
    for fold, rest in folds:
        assert table.frame.loc[fold, "y"].tolist() == [1] + [0] * 7
        assert rest.ids[rest.gaps(["y"])[:, 0]].equals(fold)


def test_ordinal_classes_keep_their_order():
    words = ["low", "mid", "high"]
    assert labelled(words, outcome="ordinal", classes=words).classes == tuple(words)
    assert labelled(["10", "9", "2"], outcome="ordinal").classes == ("2", "9", "10")
    for outcome in ("ordinal", "classes"):
        ordered = pd.Categorical(["high", "low", None], words, ordered=True)
        assert labelled(ordered, outcome=outcome).classes == tuple(words)
    with pytest.raises(ValueError, match="order is not known"):
        labelled(words, outcome="ordinal")


def test_an_outcome_of_the_users_says_whether_it_is_numeric():
    class Own:
        support = "continuous"

    table = labelled([0.5, 1.5], outcome=(own := Own()))
    assert table.outcome is own and table.classes == ()
    with pytest.raises(ValueError, match="continuous"):
        labelled([0, 1], outcome="continous")
