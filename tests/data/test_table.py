import numpy as np
import pandas as pd
import pytest

import bayesacq as ba
from bayesacq.data.encoding import Encoder
from tests.tables import hide, known, study, table

DF = hide(known())


def encoded(on):
    return Encoder(on).encode(on.columns)


@pytest.mark.parametrize(
    ("df", "settings", "message"),
    [
        (DF.rename(index={"r1": "r0"}), {}, "'r0' is repeated"),
        (DF, {"views": {"a": ["a1", "a3"]}}, "'a3'"),
        (DF, {"views": {"a": ["a1"], "b": ["a1"]}}, "'a1' is in views"),
        (DF, {"label": "Y"}, "Did you mean 'y'"),
        (DF, {"prices": {"c": 1}}, "'c'"),
        (DF, {"prices": {"a": -1}}, "price of 'a'"),
        (DF, {"prices": {"a": pd.Series({"ghost": 1})}}, "ghost"),
        (DF, {"targets": ["ghost"]}, "ghost"),
        (DF, {"classes": ["no", "other"]}, "'yes'"),
        (
            DF,
            {"annotators": {"ann": ba.Annotator(1, [[0.9, 0.3], [0.1, 0.7]])}},
            "row per true class",
        ),
        (DF.assign(y=None), {}, "`classes`"),
        (DF.assign(y=np.arange(80.0)), {}, "limit is 50"),
        (DF.assign(a1=np.inf), {}, "'a1' is infinite in row 'r0'"),
        (DF.assign(a1=[*range(79), "high"]), {}, "row 'r79' has 'high'"),
        (DF.assign(a1=["1,5"] * 80), {}, "1,5"),
        (DF.assign(a1=pd.Timestamp("2020-01-01")), {}, "'a1'"),
        (
            pd.concat([DF] * 9, ignore_index=True).assign(
                a1=lambda d: "note " + d.index.astype(str)
            ),
            {},
            "free text",
        ),
        (pd.DataFrame(np.zeros((3, 2002))).assign(y=[0, 1, 1]), {"views": None}, "limit is 2,000"),
        (DF.iloc[:0], {}, "no rows"),
    ],
)
def test_bad_input_names_its_cause(df, settings, message):
    with pytest.raises(ValueError, match=message):
        table(df, **settings)


@pytest.mark.parametrize(
    "recast",
    [
        lambda df: df.convert_dtypes(),
        lambda df: df.convert_dtypes(dtype_backend="pyarrow"),
        lambda df: df.astype(object).where(df.notna(), None),
        lambda df: df.astype(object).where(df.notna(), pd.NA),
        lambda df: df.map(lambda cell: "?" if pd.isna(cell) else f" {cell} "),
    ],
)
def test_types_do_not_matter(recast):
    df = DF.assign(b1=pd.cut(DF["b1"], 3, labels=["low", "mid", "top"]).astype(object))
    plain, other = table(df), table(recast(df))
    np.testing.assert_allclose(encoded(other), encoded(plain))
    np.testing.assert_array_equal(other.label_likelihood(), plain.label_likelihood())


@pytest.mark.parametrize("classes", [(-1, 1), (False, True), ("No", "Yes")])
def test_any_two_labels(classes):
    on = table(DF.assign(y=DF["y"].map(dict(zip(["no", "yes"], classes)))))
    assert on.classes == classes
    assert type(on.classes[0]) is type(classes[0])
    np.testing.assert_array_equal(on.label_likelihood(), table().label_likelihood())


def test_spellings_of_a_class_are_one_class():
    labels = DF["y"].copy()
    labels.iloc[:3] = labels.iloc[:3].str.title() + " "
    assert table(DF.assign(y=labels)).classes == ("no", "yes")


def test_the_frame_is_neither_changed_nor_shared():
    df = DF.copy()
    run = study(table(df), criterion=ba.Random())
    run.record("r70", {"y": "yes"})
    pd.testing.assert_frame_equal(df, DF)
    df.iloc[:, 0] = 0.0
    pd.testing.assert_series_equal(run.table.frame["a1"], DF["a1"])
    with pytest.raises(AttributeError):
        run.table.label = "a1"


def test_a_stored_table_with_a_key_of_a_later_release_is_refused():
    with pytest.raises(ValueError, match="'strata' is not known"):
        ba.Table.from_dict(table().to_dict() | {"strata": ["a1"]})


def test_the_released_methods_for_reading_cells_work():
    on, new = table(DF.assign(note=1), missing=[-9]), DF.head(2).assign(a1=[-9, 2], note=[3, -9])
    assert on.notation("a1").missing == [-9]
    np.testing.assert_array_equal(on.as_meant("a1", new["a1"]), [np.nan, 2])
    np.testing.assert_array_equal(on.read_features(new)["a1"].values, [np.nan, 2])
    np.testing.assert_array_equal(on.read_covariates(new)["note"], [3, np.nan])


def test_a_category_first_seen_in_tell():
    df = DF.assign(a1=np.where(DF["a1"] > 0, "up", "down")).mask(DF.isna())
    run = study(table(df.assign(b1=None)))
    purchase = run.rank().query("item == 'a'")["purchase"].iloc[0]
    run.tell(purchase, {"a1": "sideways", "a2": 0.0})
    run.record("r0", {"b1": "a word"})
    assert "a1[sideways]" in run.fit.model.coords["feature"]
    assert run.table.frame.loc["r0", "b1"] == "a word"
    assert np.isfinite(run.rank()["gain"]).all()
