"""Awkward tables, under each member of the default and for each job."""

import numpy as np
import pandas as pd
import pytest

import bayesacq as ba
from tests.tables import hide, known, measured, study, table

DF = hide(known(50), 24)
NUMBERS = hide(measured(rows=50), 24)


def annotated_only():
    run = study(
        table(DF.assign(y=None), classes=["no", "yes"], annotators={"n": ba.Annotator(1, 0.1)})
    )
    for row, label in DF["y"].dropna().items():
        run.record(row, {"n": label})
    return run.table


TABLES = {
    "one feature": lambda: table(DF, views={"a": ["a1"]}, prices={"y": 1, "a": 1}),
    "constant and empty columns": lambda: table(DF.assign(a1=1.0, b1=np.nan)),
    "a view nobody has": lambda: table(DF.assign(b1=np.nan, b2=np.nan)),
    "labelled rows have nothing": lambda: table(
        DF.mask(np.outer(DF["y"].notna(), [1, 1, 1, 1, 0]) > 0)
    ),
    "only categories": lambda: table(
        DF.assign(**{c: pd.qcut(DF[c], 3, list("xyz")) for c in DF.columns[:4]})
    ),
    "one class seen": lambda: table(
        DF.assign(y=DF["y"].replace("yes", "no")), classes=["no", "yes", "?"]
    ),
    "copies of two rows": lambda: table(
        DF.assign(**dict.fromkeys(DF.columns[:4], np.arange(50) % 2))
    ),
    "annotators only": annotated_only,
    "an exact line": lambda: table(NUMBERS.assign(y=2 * NUMBERS["a1"][:30]), outcome="continuous"),
    "counts that are all zero": lambda: table(NUMBERS.assign(y=0 * NUMBERS["y"]), outcome="count"),
    "huge counts": lambda: table(NUMBERS.assign(y=(1e6 * NUMBERS["y"]).round()), outcome="count"),
    "labels far from zero": lambda: table(
        NUMBERS.assign(y=1e9 + NUMBERS["y"]), outcome="continuous"
    ),
    "a grade nobody has": lambda: table(DF, classes=["no", "maybe", "yes"], outcome="ordinal"),
}


@pytest.mark.slow
@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", TABLES)
def test_the_default_gives_finite_answers(name):
    run = study(TABLES[name](), classifier=None, inference=ba.Laplace(128))
    for member in run.fit.members.values():
        assert np.isfinite(member.summary(member.cases(np.arange(50)))).all()
    ranking = run.rank()
    assert np.isfinite(ranking[["gain", "mcse"]]).all(axis=None)
    assert 0 < ranking["gain"].max() < run.risk / 4  # well below the risk, at which it is capped
    assert np.isfinite(run.policy().advise({})[["gain", "risk"]]).all(axis=None)
    assert np.isfinite(ba.effects(run)["effect"].to_numpy(float)).all()
    assert len(ba.diagnose(run).frame) >= 8
