"""Marks, spellings, types and sizes are treated alike at every entry point."""

import re
import unicodedata
import warnings
from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import bayesacq as ba
from bayesacq.data.encoding import Encoder

pytestmark = pytest.mark.filterwarnings("error")

TOWNS = ["Genève", "St John's", "Oslo"]
LINEAR = ba.MarginalLogistic()


def frame(rows=36):
    """The last row lacks its town and its label."""
    y = np.resize(["ill", "well"], rows).astype(object)
    v = np.random.default_rng(0).normal(size=rows) + (y == "ill")
    df = pd.DataFrame({"v": v, "town": np.resize(TOWNS, rows).astype(object), "y": y})
    df.loc[rows - 1, ["town", "y"]] = None
    return df


def study_of(df, path=None, **settings):
    table = ba.Table(df, **{"label": "y", "prices": {"town": 1, "y": 1}} | settings)
    return ba.Study(table, LINEAR, ba.RiskReduction(100), path=path, random_seed=0)


@cache
def predictors():
    """Each way to predict for new rows, as a function that returns comparable numbers."""
    df, study = frame(), study_of(frame())
    policy, X = study.policy(), df[["v", "town"]]
    return {
        "predict": lambda new: study.predict(new).to_numpy(),
        "decide": lambda new: study.decide(new)["risk"].to_numpy(),
        "policy.predict": lambda new: policy.predict(new).to_numpy(),
        "advise": lambda new: policy.advise(new)["risk"].to_numpy(),
        "replay": lambda new: policy.replay(new, ["v", "town"])["risk"].to_numpy(),
        "tree": lambda new: policy.tree(new, n_cases=8).root.risk,
        "classifier": ba.BayesianClassifier(LINEAR).fit(X, df["y"]).predict_proba,
        "regressor": ba.BayesianRegressor(LINEAR).fit(X, 2 * df["v"] + np.sin(df.index)).predict,
    }


PREDICTORS = ["predict", "decide", "policy.predict", "advise", "replay", "tree", "classifier"]
PREDICTORS += ["regressor"]


def by_worklist(study, name, value, folder):
    study = study.variant(criterion=ba.Random())
    study.ask_batch(2)
    ba.write_worklist(study, path := folder / "w.csv")
    sheet = pd.read_csv(path, dtype=str)
    sheet.assign(value=np.where(sheet["column"] == name, str(value), "")).to_csv(path, index=False)
    ba.read_worklist(study, path)
    return study


def by_simulation(study, name, value, _):
    study, truth = study.variant(criterion=ba.Random()), study.table.frame.astype(object)
    truth.loc[35, name] = value
    ba.simulate(study, truth, progressbar=False)
    return study


def by_table(study, name, value, _):
    df = study.table.frame.astype(object)
    df.loc[35, name] = value
    return study_of(df, outcome=study.table.outcome)


def by_new_row(study, name, value, folder):
    df = study.table.frame.astype(object)
    df.loc[35, name] = value
    study_of(df.head(35), folder / "j.jsonl", outcome=study.table.outcome).add_rows(df.tail(1))
    return ba.Study.load(folder / "j.jsonl")


WRITERS = {
    "add_rows": by_new_row,
    "table": by_table,
    "record": lambda study, name, value, _: study.record(35, {name: value}),
    "correct": lambda study, name, value, _: study.correct(35, {name: value}),
    "enter": lambda study, name, value, _: study.enter({(35, name): value}) and None,
    "worklist": by_worklist,
    "simulate": by_simulation,
}


def written(door, name, value, folder, df=None, **settings):
    study = study_of(frame() if df is None else df, **settings)
    return (WRITERS[door](study, name, value, folder) or study).table


LOOK_ALIKES = {
    unicodedata.normalize("NFD", "GENÈVE"): "Genève",
    "St John’s": "St John's",
    "Os\u200blo": "Oslo",
    "Ｏｓｌｏ": "Oslo",
    "oslo.": "Oslo",
    ".": None,
}


@pytest.mark.parametrize("door", WRITERS)
def test_spellings_that_look_alike_are_stored_as_one(door, tmp_path):
    for at, (text, meant) in enumerate(LOOK_ALIKES.items()):
        (folder := tmp_path / str(at)).mkdir()
        column = written(door, "town", text, folder).columns["town"]
        assert (column.value(-1), set(column.levels)) == (meant, set(TOWNS))


@pytest.mark.parametrize("door", PREDICTORS)
def test_spellings_that_look_alike_are_predicted_alike(door):
    call = predictors()[door]
    for text, meant in LOOK_ALIKES.items():
        found, right = (call(pd.DataFrame({"v": [0.5], "town": [t]})) for t in (text, meant))
        np.testing.assert_array_equal(found, right)


@pytest.mark.parametrize("door", WRITERS)
def test_a_misspelt_category_is_stored_with_one_warning(door, tmp_path):
    with pytest.warns(UserWarning, match="'Osloo' in row 35.*'Oslo'") as warned:
        assert written(door, "town", "Osloo", tmp_path).columns["town"].value(-1) == "Osloo"
    assert len(warned) == 1


@pytest.mark.parametrize("door", PREDICTORS)
def test_an_unseen_category_is_a_gap_with_one_warning(door):
    call = predictors()[door]
    with pytest.warns(ba.UnfamiliarCaseWarning, match="'Osloo'.*'Oslo'") as warned:
        call(pd.DataFrame({"v": [0.5], "town": ["Osloo"]}))
    assert [warning.filename for warning in warned] == [__file__]


@pytest.mark.parametrize("door", PREDICTORS)
def test_a_misspelt_column_is_named(door):
    with pytest.raises(ValueError, match="Towns"):
        predictors()[door](pd.DataFrame({"v": [0.5], "Towns": ["Oslo"]}))


@pytest.mark.parametrize("door", WRITERS)
@pytest.mark.parametrize("mark", ["NA", ".", -1, "?"])
def test_a_mark_leaves_a_row_unlabelled(door, mark, tmp_path):
    table = written(door, "y", mark, tmp_path)
    assert (table.classes, table.columns["y"].value(-1)) == (("ill", "well"), None)


def test_a_simulation_declines_what_its_truth_has_a_missing_code_for(tmp_path):
    annotators = {"nurse": ba.Annotator(1, 0.1)}
    table = written("simulate", "y", "x", tmp_path, missing=["x"], annotators=annotators)
    assert table.frame["y"].isna().sum() == 1 and table.answers["nurse"].isna().all()


def labelled(labels, **settings):
    return ba.Table(pd.DataFrame({"v": range(len(labels)), "y": labels}), label="y", **settings)


def arrow(array):
    return pd.Series(pd.arrays.ArrowExtensionArray(array))


def dictionary(values, ordered=False):
    return arrow(pa.array(pd.Categorical(values, pd.Series(values).dropna().unique(), ordered)))


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["b", "a", -1], ("a", "b")),
        (["+", "-", "++"], ("+", "++", "-")),
        ([".", "!", ","], ("!", ",", ".")),
        (pd.array([1, 0, None]), (0, 1)),
        (pd.array([True, False, None]), (False, True)),
        (dictionary(["b", "a", None]), ("a", "b")),
    ],
)
def test_a_table_and_the_classifier_find_the_same_classes(labels, classes):
    fitted = ba.BayesianClassifier(LINEAR).fit([[0.0], [1.0], [2.0]], labels)
    assert labelled(labels).classes == tuple(fitted.classes_) == classes


@pytest.mark.parametrize(
    "labels",
    [["b", "a", "NA"], ["b", "a", "-1"], ["1", "0", "-"], pd.Categorical(["b", "a", ""])],
)
def test_a_tables_mark_is_a_class_of_the_classifier_with_a_warning(labels):
    assert labelled(labels).classes == (labels[1], labels[0])
    with pytest.warns(UserWarning, match=f"unlabelled={labels[2]!r}"):
        fitted = ba.BayesianClassifier(LINEAR).fit([[0.0], [1.0], [2.0]], labels)
    assert set(fitted.classes_) == set(labels)


def test_the_regressor_reads_marks_and_the_classifier_keeps_case():
    X = np.arange(4.0)[:, None]
    for y in (["1.5", "2", "4", "."], pd.array([1.5, 2, 4, None])):
        assert list(ba.BayesianRegressor(LINEAR).fit(X, y).study_.table.targets) == [3]
    with pytest.warns(UserWarning, match="two classes"):
        assert len(ba.BayesianClassifier(LINEAR).fit(X, list("aAab")).classes_) == 3
    as_given = ba.BayesianClassifier(LINEAR, unlabelled=None).fit(X, ["NA", "EU"] * 2)
    assert as_given.classes_.tolist() == ["EU", "NA"]


@pytest.mark.parametrize(
    "labels",
    [[0, 1, -1], [1, 2, 99], [0, 1, -999], ["a", "b", "unknown"], ["a", "b", "None"], list("ab-")],
)
def test_what_may_be_a_mark_stays_a_class_with_a_warning(labels):
    with pytest.warns(UserWarning, match="is taken for a class.*`missing="):
        assert len(labelled(labels).classes) == 3
    assert len(labelled(labels, classes=labels).classes) == 3
    assert len(labelled(labels, missing=labels[-1:]).classes) == 2


@pytest.mark.parametrize(
    "labels", [[-1, 1], [97, 98, 99], ["None", "Mild", "Bad"], ["typical"] * 9 + ["atypical"]]
)
def test_plain_classes_get_no_warning(labels):
    assert set(labelled(labels).classes) == set(labels)


ODD_MARKS = ["\\N", "#NV", "#N/D", ".a", "..", "(blank)", "N.A", "n/a.", "NaT", "???", "[NULL]"]


@pytest.mark.parametrize("mark", ODD_MARKS)
@pytest.mark.parametrize("real", [["0", "1"], ["no", "yes"], ["+", "-"], ["yes"]])
def test_what_is_written_like_a_gap_is_pointed_out(real, mark):
    named = re.escape(repr(mark))
    for settings in ({}, {"categorical": ["y"]}):
        with pytest.warns(UserWarning, match=f"{named} is taken for a class"):
            labelled([*real, mark], **settings)
    if real[0] != "0":  # among numbers it is refused
        df = frame().assign(town=np.resize([*real, mark], 36))
        with pytest.warns(UserWarning, match=f"{named} is taken for a category of 'town'"):
            ba.Table(df, label="y")
        ba.Table(df, label="y", missing=[mark])
        ba.Table(df, label="y", categorical=["town"])


def test_a_lone_word_among_numbers_is_pointed_out():
    with pytest.warns(UserWarning, match="'offen' is taken for a class"):
        labelled(["0", "1", "offen"])


@pytest.mark.parametrize(
    "real",
    [
        ["+", "-", "+/-"],
        ["0", "1", "2+"],
        ["Na+", "K+", "Cl-"],
        ["#1", "#2", "rest"],
        ["#art", "#food", "rest"],
        ["*", "**", "ns"],
        [".", "!", ",", ";"],
    ],
)
def test_real_symbols_are_kept_without_a_warning(real):
    assert set(labelled(real).classes) == set(real)
    if real[0] != "0":
        table = ba.Table(frame().assign(town=np.resize(real, 36)), label="y")
        assert set(table.columns["town"].levels) == set(real)


@pytest.mark.parametrize("door", WRITERS)
@pytest.mark.parametrize("name", ["town", "y"])
def test_a_dot_among_punctuation_is_a_value(door, name, tmp_path):
    df = frame().assign(**{name: [*np.resize([".", "!", ";"], 35), None]})
    assert written(door, name, ".", tmp_path, df).columns[name].value(-1) == "."


def test_a_dot_stays_among_declared_classes():
    with pytest.warns(UserWarning, match=r"'\.' is taken for a class"):
        assert labelled(["a", "b", "."], categorical=["y"]).classes == (".", "a", "b")
    assert labelled(["+", "-", "."], classes=["+", "-"]).targets.tolist() == [2]


@pytest.mark.parametrize("views", [None, {"v": ["v"]}], ids=["feature", "groups"])
@pytest.mark.parametrize(
    ("first", "later", "held"),
    [
        (["1.0", "2.0"], ["2", "1.0", 2], ["1.0", "2.0", "2.0", "1.0", "2.0"]),
        (["1", "2"], ["2.0"], ["1", "2", "2"]),
        (["1", "1.0", "2.0"], ["1.0"], ["1", "1", "2.0", "1"]),
        (["250", "250.0", "250.1"], ["250.0", "250"], ["250", "250.0", "250.1", "250.0", "250"]),
    ],
)
def test_codes_keep_their_spelling(views, first, later, held, tmp_path):
    df = frame().assign(town=np.resize(first, 36))
    study = study_of(df, tmp_path / "j.jsonl", categorical=["town"], views=views, prices={"y": 1})
    study.add_rows(pd.DataFrame({"town": later}, 100 + np.arange(len(later))))
    for table in (study.table, ba.Study.load(tmp_path / "j.jsonl").table):
        assert table.frame["town"].tolist()[36 - len(first) :] == held


def test_an_order_that_was_declared_is_listed_and_has_no_mark_in_it():
    for labels in (dictionary(["lo", "NA", "hi"], True), dictionary(["lo", None, "hi"], True)):
        table = ba.Table.from_dict(labelled(labels).to_dict())
        assert (table.classes, table.classes_listed) == (("lo", "hi"), True)
    assert not ba.Table.from_dict(labelled(["lo", "hi"]).to_dict()).classes_listed


def test_a_grade_that_the_labels_skip_is_pointed_out():
    with pytest.warns(UserWarning, match="has no 2,"):
        labelled([0, 1, 3], outcome="ordinal")
    assert labelled([0, 50, 100], outcome="ordinal").classes == (0, 50, 100)
    assert labelled([-1, 0, 1], outcome="ordinal").classes == (-1, 0, 1)


def test_rounding_error_leaves_counts_and_classes_whole():
    labels = [0.1 * 3 * 10, 3, 0.3 - 0.1 - 0.2, 0.6 / 0.2]
    assert labelled(labels, outcome="count").frame["y"].tolist() == [3, 3, 0, 3]
    assert labelled(labels).classes == (0, 3)
    with pytest.raises(ValueError, match=r"is 1000000\.5 in row 1"):
        labelled([1, 1e6 + 0.5], outcome="count")


def test_a_category_dtype_is_questioned_where_it_holds_a_quantity_or_a_mark():
    def feature(values, **settings):
        df = pd.DataFrame({"v": values, "y": np.arange(len(values)) % 2})
        return ba.Table(df, label="y", **settings).columns["v"]

    years = pd.Categorical([*range(20), "20 or more"])
    with pytest.warns(UserWarning, match="20 categories that are numbers, beside '20 or more'"):
        feature(years)
    read = feature(years, transforms={"v": "linear"}, substitutes={"20 or more": 22})
    assert read.values.tolist() == [*range(20), 22]
    with pytest.warns(UserWarning, match="'NA' is one of its categories"):
        feature(pd.Categorical(["EU", "NA"]))
    assert feature(pd.Categorical(["AA", "Aa", "Aa ", ""])).levels == ("AA", "Aa")
    assert feature(dictionary(["1.1", "1.10"])).levels == ("1.1", "1.10")
    assert feature(["7.0", "12.0", None], categorical=["v"]).levels == ("12.0", "7.0")


RECAST = {
    "arrow table": lambda df: pa.Table.from_pandas(df),
    "arrow types": lambda df: df.convert_dtypes(dtype_backend="pyarrow"),
    "nullable": lambda df: df.convert_dtypes(),
    "category": lambda df: df.astype({"town": "category"}),
    "view of text": lambda df: df.assign(
        town=arrow(pa.array(df["town"].astype(object), pa.string_view(), from_pandas=True))
    ),
    "dictionary": lambda df: df.assign(town=dictionary(df["town"].tolist())),
}


@pytest.mark.parametrize("kind", RECAST)
def test_the_type_of_a_frame_does_not_matter(kind):
    new = frame()[["v", "town"]].head(1)
    for call in predictors().values():
        np.testing.assert_array_equal(call(RECAST[kind](new)), call(new))
    study = study_of(RECAST[kind](frame()))
    assert study.table.frame.astype(object).equals(study_of(frame()).table.frame.astype(object))
    assert len(ba.simulate(study, RECAST[kind](frame().ffill()), steps=1, progressbar=False)) == 2


@pytest.mark.parametrize("kind", RECAST)
def test_rows_of_any_type_are_added_and_resumed(kind, tmp_path):
    study_of(frame().head(30), tmp_path / "j.jsonl").add_rows(RECAST[kind](frame())[30:])
    resumed, whole = ba.Study.load(tmp_path / "j.jsonl").table.frame, study_of(frame()).table.frame
    pd.testing.assert_frame_equal(resumed, whole)


def test_what_is_no_frame_is_refused_by_its_own_name():
    with pytest.raises(ValueError, match=r"not numpy\.ndarray"):
        ba.Table(np.zeros((2, 2)), label=0)


@pytest.mark.parametrize("door", WRITERS)
@pytest.mark.parametrize(("outcome", "value"), [("count", 1e19), ("continuous", -1e300)])
def test_an_absurd_label_is_refused_by_its_row(door, outcome, value, tmp_path):
    df = frame().assign(y=[*range(35), None])
    with pytest.raises(ValueError, match=r"in row 35; the limit"):
        written(door, "y", value, tmp_path, df, outcome=outcome)


@pytest.mark.parametrize("door", PREDICTORS)
def test_an_absurd_feature_is_named_and_counts_as_an_extreme_one(door):
    call, new = predictors()[door], pd.DataFrame({"v": [1e300], "town": ["Oslo"]})
    with pytest.warns(UserWarning) as warned:
        np.testing.assert_array_equal(call(new), call(new.assign(v=1e9)))
    assert "'v' is 1e+300 in row 0; the limit" in str(warned[0].message)


def test_an_absurd_feature_is_refused_on_a_linear_scale():
    df, refusal = frame().assign(v=[*range(35), 1e300]), "in row 35; the limit"
    with pytest.raises(ValueError, match=refusal):
        study_of(df, transforms={"v": "linear"})
    with pytest.warns(UserWarning, match=refusal), pytest.raises(ValueError, match=refusal):
        Encoder(study_of(df).table, linear=["v"])


@pytest.mark.parametrize(
    ("outcome", "far"),
    [
        ("continuous", [9999]),
        ("continuous", [-999] * 40),
        ("continuous", [-999, 9999]),
        ("positive", [9999]),
        ("count", [999, 998]),
    ],
)
def test_a_label_far_from_all_others_gets_a_warning(outcome, far):
    labels = [*np.random.default_rng(0).poisson(10, 25), *far]
    with pytest.warns(UserWarning, match=rf"in row 25.*`missing=\[{far[0]}\]`"):
        table = labelled(labels, outcome=outcome)
    ba.Table.from_dict(table.to_dict())
    labelled(labels, outcome=outcome, missing=far)


@pytest.mark.parametrize(
    ("outcome", "draw"),
    [
        ("positive", lambda rng: rng.lognormal(0, 2.5, 40)),
        ("count", lambda rng: rng.negative_binomial(0.3, 0.01, 40)),
        ("continuous", lambda rng: rng.standard_t(3, 40)),
        ("continuous", lambda rng: rng.normal(1000, 5, 40) * (rng.random(40) < 0.2)),
    ],
)
def test_an_honest_tail_or_a_cluster_among_zeros_seldom_gets_one(outcome, draw):
    rng = np.random.default_rng(0)
    with warnings.catch_warnings(record=True, action="always") as warned:
        for _ in range(100):
            labelled(draw(rng), outcome=outcome)
    assert len(warned) <= 1


def test_a_replay_reads_as_a_table_does():
    truth = frame(40).assign(v=[-9, "<1", *"12" * 19], town=np.resize([7, 8], 40))
    reading = {"missing": [-9], "substitutes": {"<1": 0.5}, "categorical": ["town"]}
    sizes = {"labelled": 20, "for_sale": 10, "targets": 10, "hidden": 0, "random_seed": 0}
    table = ba.make_replay(truth, label="y", **sizes, **reading)
    assert table.frame["v"].min() == 0.5 and table.columns["town"].levels == ("7", "8")
    assert table.read_cells("v", pd.Series([-9])).isna().all() and not table.classes_listed
    assert ba.make_replay(
        truth, label="y", classes=["well", "ill"], **sizes, **reading
    ).classes_listed
    with pytest.raises(ValueError, match="'missing'"):
        ba.make_replay(frame(40), label="y", **sizes, mising=[1])


def test_what_a_table_holds_is_never_read_again():
    """As in a journal from before these rules."""
    stored = study_of(frame()).table.to_dict()
    towns = pd.Categorical(np.resize([".", "", "é", unicodedata.normalize("NFD", "é")], 36))
    held = frame().assign(v=1e300, town=towns, y=pd.Categorical(np.resize(["1", "0", "."], 36)))
    table = ba.Table.from_dict(stored | {"frame": held, "classes": [".", "0", "1"]})
    pd.testing.assert_frame_equal(table.frame, held)
    later = table.with_rows(pd.DataFrame({"town": ["é."], "v": [1e200]}, [99]))
    assert later.frame.loc[99, ["town", "v"]].tolist() == ["é.", 1e200]
