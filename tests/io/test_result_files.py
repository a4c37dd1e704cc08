"""Estimates and evaluations, through worklists, the command line and the report."""

import io
import re

import pandas as pd
import pytest

import bayesacq as ba
from bayesacq.cli import main
from tests.analysis.test_report import JARGON, Page
from tests.study.test_audit import audited
from tests.surveys import PEOPLE, buy, survey

SETTINGS = """
label = "y"
classes = ["no", "yes"]
audit = 0.25
budget = 90

[views]
cheap = ["guess", "age"]

[prices]
y = 1

[estimate]
"""


@pytest.fixture
def start(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    PEOPLE[:150].assign(y=None).to_csv("table.csv", index_label="id")

    def start(estimate):
        (tmp_path / "study.toml").write_text(SETTINGS + estimate)
        sources = ["--table", "table.csv", "--settings", "study.toml"]
        return main(["ask", "s.jsonl", "w.csv", "-n", "64", *sources])

    return start


@pytest.mark.slow
def test_a_survey_by_worklist(start, capsys):
    assert start('mean = "y"\nmargin = 0.03') == 0
    sheet = pd.read_csv("w.csv")
    assert sheet["chance"].between(0, 1, "right").all()
    sheet.assign(value=PEOPLE.loc[sheet["row"], "y"].to_numpy()).to_csv("w.csv", index=False)
    assert main(["tell", "s.jsonl", "w.csv"]) == 0
    run = ba.Study.load("s.jsonl")
    for command, expected in (("estimate", ba.estimate(run)), ("evaluate", ba.evaluate(run))):
        capsys.readouterr()
        assert main([command, "s.jsonl", "--csv"]) == 0
        printed = pd.read_csv(io.StringIO(capsys.readouterr().out), index_col=0)
        pd.testing.assert_frame_equal(printed, pd.DataFrame(expected), check_names=False)
        assert main([command, "s.jsonl"]) == 0 and "high" in capsys.readouterr().out
    assert main(["forecast", "s.jsonl"]) == 0
    assert repr(ba.forecast(run)) in " ".join(capsys.readouterr().out.split())
    assert main(["report", "s.jsonl", "--out", "r.html"]) == 0


@pytest.mark.parametrize(
    "estimate, message",
    [
        ("", "either `mean`, or"),
        ('formula = "y ~ age"', "either `mean`, or"),
        ('mean = "y"\nterm = "age"', "goes with `mean`"),
        ('mean = "y"\nmargin = "small"', "estimate.margin"),
        ('mean = "why"', "why"),
    ],
)
def test_a_wrong_section_names_its_fault(start, capsys, estimate, message):
    assert start(estimate) == 2 and message in capsys.readouterr().err


def text_of(run, tmp_path):
    text = Page(ba.report(run, tmp_path / "r.html", top=1)).text
    assert not re.search(JARGON, text) and "`" not in text
    return text


def test_the_report_gives_the_estimate_and_what_more_would_buy(tmp_path):
    run = survey(ba.Mean("y", by="site"), stop={"margin": 0.05})
    assert "random draws are missing" in text_of(run, tmp_path)
    text = text_of(buy(run, 90, 1), tmp_path)
    north = ba.estimate(run).loc[("design", "north"), "estimate"]
    assert f"helped by the model north {north:.2f}" in text and "more purchases" in text


@pytest.mark.slow
@pytest.mark.parametrize("criterion", [ba.Uncertainty(), ba.RiskReduction(1000)])
def test_the_report_gives_the_evaluation(tmp_path, criterion):
    run = audited(criterion)
    share = ba.evaluate(run).loc["accuracy", "estimate"]
    assert f"Share of right predictions {share:.2f}" in text_of(run, tmp_path)
