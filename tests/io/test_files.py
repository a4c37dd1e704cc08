"""Tables, settings and worklists as people save them, and the command line."""

import io

import numpy as np
import openpyxl
import pandas as pd
import pytest

import bayesacq as ba
from bayesacq.cli import main
from tests.tables import hide, known, study, table

TRUTH = (
    known().round(2).set_axis(["007", "=A1", "7", *(f"p{i}" for i in range(77))]).rename_axis("id")
)
TRUTH["b2"] = np.where(TRUTH["b2"] > 0, "up", "down")
DF = hide(TRUTH)
CLEAN = DF.to_csv()
SETTINGS = """
id = "id"
label = "y"
loss = 10
[views]
a = ["a1", "a2"]
b = ["b1", "b2"]
[prices]
y = 0.2
a = 0.05
b = 0.05
"""


@pytest.fixture
def read(tmp_path):
    def read(content, extra="", name="table.csv", settings=SETTINGS):
        (tmp_path / "study.toml").write_text(extra + settings)
        if callable(content):
            content(tmp_path / name)
        else:
            (tmp_path / name).write_bytes(
                content if isinstance(content, bytes) else content.encode()
            )
        return ba.read_table(tmp_path / name, tmp_path / "study.toml")

    return read


SAVED = {
    "clean": (CLEAN,),
    "semicolons and decimal commas": (DF.to_csv(sep=";", decimal=","),),
    "quoted decimal commas": (DF.to_csv(decimal=","),),
    "tabs": (DF.to_csv(sep="\t"), "", "table.tsv"),
    "Windows": ("\ufeff" + CLEAN.replace("\n", "\r\n"),),
    "blank rows": (CLEAN.replace("\np3", "\n\n,,,,,\np3") + "\n\n",),
    "title": ("Patients, y and all\n\n" + CLEAN,),
    "spaces": (CLEAN.replace(",", " , "),),
    "capitals": (CLEAN.replace("id,a1,a2,b1,b2,y", "ID,A1,A2,B1,B2,Y").replace("yes", "Yes ", 1),),
    "question marks": (DF.to_csv(na_rep="?"),),
    "NA": (DF.to_csv(na_rep="NA"),),
    "a code for gaps": (DF.to_csv(na_rep="-999"), "missing = [-999]"),
    "a code for gaps, with a decimal comma": (
        DF.to_csv(na_rep="-999,0", sep=";", decimal=",").replace(";-999,0\n", ";\n"),
        "missing = [-999]",
    ),
    "trailing separator": (CLEAN.replace("\n", ",\n"),),
    "UTF-16": (CLEAN.encode("utf-16"), 'encoding = "utf-16"'),
    "Excel": (
        lambda path: DF.rename(index={"=A1": "A1"}).to_excel(path, startrow=2, startcol=1),
        "",
        "table.xlsx",
    ),
    "Parquet": (DF.to_parquet, "", "table.parquet"),
}


@pytest.mark.parametrize("way", SAVED)
def test_every_way_of_saving_gives_the_clean_table(read, way):
    frame = read(*SAVED[way]).frame.rename(index={"A1": "=A1"})
    pd.testing.assert_frame_equal(frame, table(DF).frame, check_index_type=False)


@pytest.mark.parametrize(
    ("content", "extra", "message"),
    [
        (CLEAN.encode("utf-16"), "", "`encoding`"),
        (DF.assign(a1=[*["1"] * 79, "high"]).to_csv(), "", "'a1'.*'p76' has 'high'"),
        (DF.assign(a1="1,234", a2=1, b1=1).to_csv(), "", "`decimal`"),
        (DF.assign(a1="1,5").to_csv(), "", "`decimal`"),
        (CLEAN + "Source: the clinic\n", "", "Line 82"),
        (CLEAN + "Total,1,2,3,,\n", "", "summary"),
        (CLEAN.replace("a2", "a1"), "", "twice"),
        ("", "", "no header"),
        (CLEAN.replace(",yes\n", ',"yes\n', 1), "", "never closed"),
        (CLEAN, "buget = 3", "'buget'.*'budget'"),
        (CLEAN, 'budget = "3"', "`budget` must be a number"),
        (CLEAN, "budget = ", "TOML"),
    ],
)
def test_what_is_ambiguous_or_wrong_names_its_cause(read, content, extra, message):
    with pytest.raises(ValueError, match=message):
        read(content, extra)


def filled(sheet):
    ids = sheet["row"].str.removeprefix("'")
    return sheet.assign(value=[TRUTH.loc[row, column] for row, column in zip(ids, sheet["column"])])


def asked(path):
    prices = {
        "y": pd.Series(1.0, ["p70"]),
        "a": pd.Series(1.0, TRUTH.index[:3]),
        "b": pd.Series(1.0, ["007"]),
    }
    df = DF.copy()
    df.iloc[:3, :4] = np.nan
    run = study(table(df, prices=prices), criterion=ba.Random())
    run.ask_batch(9)
    ba.write_worklist(run, path)
    return run


@pytest.mark.parametrize(
    "save",
    [
        lambda sheet: sheet.to_csv(index=False),
        lambda sheet: sheet.map(lambda v: str(v).replace(".", ",")).to_csv(index=False, sep=";"),
        lambda sheet: (
            "Week 3\n\n" + sheet.iloc[::-1].assign(notes="fine").to_csv(index=False, sep="\t")
        ),
        lambda sheet: sheet.replace({"'007": "7"}).to_csv(index=False).upper(),
    ],
)
def test_a_worklist_comes_back_in_parts_and_twice(tmp_path, save):
    run = asked(path := tmp_path / "work.csv")
    sheet = filled(pd.read_csv(path, dtype=str))
    assert {"'007", "'=A1"} <= set(sheet["row"])
    path.write_text(save(sheet.assign(value=sheet["value"].where(sheet.index < 3, ""))))
    with pytest.raises(ValueError, match="not been told"):
        ba.write_worklist(run, path)
    ba.read_worklist(run, path)
    assert 0 < run.spent < 5
    path.write_text(save(sheet))
    ba.read_worklist(run, path)
    assert ba.read_worklist(run, path) == []
    assert (run.spent, run.pending) == (5, [])
    assert run.table.frame.iloc[:3, :2].equals(TRUTH.iloc[:3, :2])


def test_a_workbook_keeps_ids_as_text_and_can_decline(tmp_path):
    run = asked(path := tmp_path / "work.xlsx")
    book = openpyxl.load_workbook(path)
    for row, _, column, value, *_ in book.active.iter_rows(min_row=2):
        assert row.data_type == "s"
        value.value = "Decline" if row.value == "7" else TRUTH.loc[row.value, column.value]
    book.save(path)
    ba.read_worklist(run, path)
    assert (run.spent, run.pending) == (4, [])
    assert run.table.frame.loc["=A1", "a1"] == TRUTH.loc["=A1", "a1"]


def test_one_bad_value_records_none(tmp_path):
    run = asked(path := tmp_path / "work.csv")
    sheet = filled(pd.read_csv(path, dtype=str))
    sheet.loc[sheet.index[sheet["column"] == "a2"][-1], "value"] = "haemolysed"
    sheet.to_csv(path, index=False)
    with pytest.raises(ValueError, match="haemolysed"):
        ba.read_worklist(run, path)
    assert run.spent == 0


@pytest.mark.slow
def test_rank_ask_and_tell_on_the_command_line(read, tmp_path, capsys, monkeypatch):
    read(CLEAN)
    monkeypatch.chdir(tmp_path)
    assert main(["rank", "table.csv", "--settings", "study.toml", "--top", "3"]) == 0
    assert "Buy next" in capsys.readouterr().out
    assert main(["rank", "table.csv", "--settings", "study.toml", "--csv"]) == 0
    ranking = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert len(ranking) == DF[["a1", "b1", "y"]].isna().sum().sum()

    assert (
        main(
            [
                "ask",
                "s.jsonl",
                "w.csv",
                "-n",
                "3",
                "--table",
                "table.csv",
                "--settings",
                "study.toml",
            ]
        )
        == 0
    )
    filled(pd.read_csv("w.csv", dtype=str)).to_csv("w.csv", index=False)
    assert main(["tell", "s.jsonl", "w.csv"]) == main(["ask", "s.jsonl", "w.csv", "-n", "1"]) == 0
    assert len(ba.Study.load("s.jsonl").history) == 3

    assert main(["rank", "absent.csv", "--settings", "study.toml"]) == 2
    assert "no file absent.csv" in capsys.readouterr().err


def test_a_worklist_does_not_guess_thousands_or_undo_a_correction(tmp_path):
    run = asked(path := tmp_path / "work.csv")
    sheet = pd.read_csv(path, dtype=str).query("column == 'a1'").head(2)
    sheet.assign(value=["1.025", "2,5"]).to_csv(path, index=False)
    with pytest.raises(ValueError, match="`decimal`"):
        ba.read_worklist(run, path)
    ba.read_worklist(run, path, decimal=",")
    row = sheet["row"].iloc[0].removeprefix("'")
    run.correct(row, {"a1": 1.025})
    ba.read_worklist(run, path, decimal=",")
    assert run.table.frame.loc[row, "a1"] == 1.025


def test_a_class_may_be_called_declined(tmp_path):
    df = DF.assign(y=DF["y"].map({"yes": "approved", "no": "declined"}))
    run = study(table(df), criterion=ba.Random(), kinds=["label"])
    [row] = run.ask().rows
    ba.write_worklist(run, path := tmp_path / "work.csv")
    pd.read_csv(path).assign(value="declined").to_csv(path, index=False)
    ba.read_worklist(run, path)
    assert run.table.frame.loc[row, "y"] == "declined"
