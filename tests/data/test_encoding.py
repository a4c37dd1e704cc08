"""From the user's units to features, and back."""

import numpy as np
import pandas as pd
import pytest

import bayesacq as ba
from bayesacq.data.encoding import Encoder

DF = pd.DataFrame(
    {
        "age": [20, 30, 45, 90, 31, np.nan],
        "crp": [0.1, 1, 10, 1000, np.nan, 3],
        "ward": ["c", "a", "b", "a", None, "b"],
        "y": [0, 1, 0, 1, np.nan, np.nan],
    }
)
TABLE = ba.Table(DF, label="y", transforms={"age": "linear", "crp": "log"})


@pytest.mark.parametrize("table", [TABLE, ba.Table.from_dict(TABLE.to_dict())])
def test_a_transformed_column_is_a_straight_line_also_far_outside_its_range(table):
    encoder = Encoder(table)
    age = encoder.encode_column("age", [20, 21, 10_020])[:, 0]
    crp = encoder.encode_column("crp", [1, np.e, np.e**20])[:, 0]
    np.testing.assert_allclose(age - age[0], encoder.slope("age") * np.array([0, 1, 10_000]))
    np.testing.assert_allclose(crp - crp[0], encoder.slope("crp") * np.array([0, 1, 20]))
    assert encoder.slope("age") == pytest.approx(1 / DF["age"].std(ddof=0))


def test_one_column_is_encoded_and_decoded_as_in_the_whole():
    encoder = Encoder(TABLE)
    x = encoder.encode(TABLE.columns)[:4]
    for name in TABLE.features:
        own = encoder.encode_column(name, DF[name][:4])
        np.testing.assert_array_equal(own, x[:, encoder.positions(name)])
        assert list(encoder.decode_column(name, own)) == pytest.approx(list(DF[name][:4]))
    assert [encoder.levels(name) for name in TABLE.features] == [None, None, ("a", "b", "c")]
    assert [encoder.is_whole(name) for name in TABLE.features] == [True, False, False]


@pytest.mark.parametrize(
    ("enter", "message"),
    [
        (lambda: ba.Table(DF.assign(crp=0), label="y", transforms={"crp": "log"}), "above zero"),
        (lambda: TABLE.with_cells({(4, "crp"): -1}), "row 4.*above zero"),
        (lambda: TABLE.reader.read_features(DF.assign(crp=0)), "above zero"),
        (lambda: ba.Table(DF, label="y", transforms={"ward": "log"}), "'ward'"),
        (lambda: ba.Table(DF, label="y", transforms={"y": "log"}), "not a feature"),
        (lambda: ba.Table(DF, label="y", transforms={"age": "liner"}), "'linear'"),
    ],
)
def test_a_transform_that_cannot_work_is_refused(enter, message):
    with pytest.raises(ValueError, match=message):
        enter()


def encoded(values, **settings):
    df = pd.DataFrame({"v": values, "y": np.arange(len(values)) % 2})
    table = ba.Table(df, label="y", **settings)
    return Encoder(table).encode(table.columns)[:, 0]


SHARES = np.random.default_rng(0).dirichlet(np.ones(7), 40)


@pytest.mark.parametrize("transforms", [{}, {"v": "linear"}])
@pytest.mark.parametrize(
    "values", [SHARES.sum(1), SHARES.sum(1) * 1e9, SHARES.sum(1) - 1, SHARES.astype("f4").sum(1)]
)
def test_a_column_that_is_constant_but_for_rounding_says_nothing(values, transforms):
    assert np.ptp(values) > 0
    assert not encoded(values, transforms=transforms).any()


@pytest.mark.parametrize("raised", [1, 4, 20])
def test_the_values_of_a_flag_lie_two_apart_however_rare_one_is(raised):
    assert np.ptp(encoded(1.0 * (np.arange(40) < raised))) == pytest.approx(2)


def test_rounding_does_not_set_the_scale_of_a_flag():
    flag = np.arange(40) < 4
    np.testing.assert_allclose(encoded(SHARES.sum(1) + flag), encoded(1.0 + flag), atol=1e-9)


@pytest.mark.parametrize(("offset", "unit"), [(0, 1e-18), (1.7e9, 0.01), (1e15, 1), (1e7, 1)])
def test_small_real_differences_are_kept(offset, unit):
    steps = np.arange(40.0)
    np.testing.assert_allclose(encoded(offset + unit * steps), encoded(steps), atol=1e-4)
