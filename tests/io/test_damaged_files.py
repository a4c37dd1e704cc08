"""Files that cannot be read, and settings that would have no effect, name their cause."""

import gzip
import io
import re
import zipfile

import pandas as pd
import pytest

import bayesacq as ba
from bayesacq.io.settings import Settings

pytestmark = pytest.mark.filterwarnings("error")

DF = pd.DataFrame({"v": [0.5, 1.5, 2.5, 4], "w": [1, 2, 1, 3], "y": [0, 1, 0, 1]})
CSV, PARQUET = DF.to_csv(index=False).encode(), DF.to_parquet()


def xlsx(df=DF, edit=lambda name, text: text):
    df.to_excel(plain := io.BytesIO(), index=False)
    with zipfile.ZipFile(plain) as old, zipfile.ZipFile(edited := io.BytesIO(), "w") as new:
        for name in old.namelist():
            new.writestr(name, edit(name, old.read(name).decode()))
    return edited.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(name, content, settings=""):
        (tmp_path / name).write_bytes(content)
        (tmp_path / "s.toml").write_text(f'label = "y"\n{settings}', "utf-8")
        return ba.read_table(tmp_path / name, tmp_path / "s.toml")

    return read


STRICT = (
    r"schemas.openxmlformats.org/(officeDocument|spreadsheetml)/2006",
    r"purl.oclc.org/ooxml/\1",
)
OLD_EXCEL = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600)
FILES = {
    "cut.xlsx": (xlsx()[:900], "cut short"),
    "sheet.xlsx": (xlsx(edit=lambda n, t: t[:-60] if "sheet1" in n else t), "damaged"),
    "styles.xlsx": (xlsx(edit=lambda n, t: "<" if "styles" in n else t), "damaged"),
    "strict.xlsx": (xlsx(edit=lambda n, t: re.sub(*STRICT, t)), "Strict"),
    "text.xlsx": (CSV, r"end its name in \.csv"),
    "text.xls": (b"<html><table></table></html>", "not what its name says"),
    "locked.xlsx": (OLD_EXCEL, "password"),
    "old.xls": (OLD_EXCEL, r"xlrd.*\.xlsx|damaged"),
    "cut.ods": (b"PK\x03\x04" + bytes(99), "cut short"),
    "cut.parquet": (PARQUET[:-20], "cut short"),
    "holed.parquet": (PARQUET[:4] + bytes(60) + PARQUET[64:], "damaged"),
    "book.parquet": (xlsx(), r"workbook.*\.xlsx"),
    "book.csv": (xlsx(), r"workbook.*\.xlsx"),
    "columns.csv": (PARQUET, r"\.parquet"),
    "packed.csv": (gzip.compress(CSV, mtime=0), "gzip"),
    "cut.csv": (CSV[:-5], "cut short"),
    **{f"empty.{kind}": (b"", "is empty") for kind in ("csv", "xlsx", "ods", "xls", "parquet")},
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_that_cannot_be_read_is_named_with_the_cause(read, name):
    content, cause = FILES[name]
    with pytest.raises(ValueError, match=f"{name}.*({cause})"):
        read(name, content)


def test_zeros_in_place_of_results_are_refused_and_true_zeros_are_not(read):
    def saved(calculation):
        def edit(_, text):
            text = re.sub("<calcPr.*?>", calculation, text)
            return re.sub("</f>.*?</c>", "</f><v>0</v></c>", text)

        return xlsx(DF.assign(w="=A2*0"), edit)

    with pytest.raises(ValueError, match="formula"):
        read("t.xlsx", saved('<calcPr fullCalcOnLoad="1"/>'))
    assert read("t.xlsx", saved('<calcPr calcId="1"/>')).frame["w"].tolist() == [0] * 4


def test_a_carriage_return_as_excel_stores_it_is_a_space(read):
    content = xlsx(DF.assign(w=["a b", "a_x000D_\nb", "c_x000D_", "c"]))
    assert read("t.xlsx", content).columns["w"].values.tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("name", "content", "settings", "message"),
    [
        ("t.csv", CSV, 'sheet = "a"', "`sheet` has no effect"),
        ("t.xlsx", xlsx(), 'separator = ";"', "`separator` has no effect"),
        ("t.csv", CSV, "[substitutes]\nlow = 0\nbudget = 5", r"`budget`.*\[substitutes\]"),
        ("t.csv", CSV, '[views]\nv = ["v"]\ncategorical = ["w"]', r"`categorical`.*\[views\]"),
    ],
    ids=range(4),
)
def test_a_setting_without_effect_gets_a_warning(read, name, content, settings, message):
    with pytest.warns(UserWarning, match=message):
        read(name, content, settings)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("[loss]\nabsolute = 5\nbudget = 9", "has `budget`"),
        ("[loss]\nlimit = 5\nmiss = 9", "lacks `false_alarm`"),
        ("[loss]\nlimt = 5\nmiss = 9\nfalse_alarm = 1", "has `limt`"),
        ("[loss]\na = { fixed = 1 }\nb = { fixed = 0, per_units = 2 }", "mean 'per_unit'"),
        ('[loss]\nabsolute = "5"', "`loss.absolute` must be a number"),
        ("[loss]", "empty section"),
        ("loss = 1\n[annotators.n]\nprice = 1\nerror = 0.1\nkinds = []", "has `kinds`"),
        ('loss = 1\nencoding = "utf-9"', "not known"),
        ("classes = [[0, 1]]", "one plain list"),
        ("outcome = “count”", 'straight "quotes"'),
    ],
)
def test_a_setting_that_cannot_be_meant_is_refused(read, tmp_path, settings, message):
    with pytest.raises(ValueError, match=message):
        table = read("t.csv", CSV, settings)
        Settings.read(tmp_path / "s.toml").criterion(table)


def test_settings_in_another_encoding_name_it(tmp_path):
    (tmp_path / "s.toml").write_text('label = "y"', "utf-16")
    with pytest.raises(ValueError, match="UTF-8"):
        Settings.read(tmp_path / "s.toml")


def test_a_failed_write_keeps_the_earlier_worklist(tmp_path, monkeypatch):
    table = ba.Table(DF.assign(v=None), label="y", prices={"v": 1})
    study = ba.Study(table, criterion=ba.Random(), random_seed=0)
    study.ask()
    ba.write_worklist(study, path := tmp_path / "w.csv")
    earlier = path.read_bytes()
    study.ask_batch(3)

    def fail(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", fail)
    with pytest.raises(OSError, match="No space"):
        ba.write_worklist(study, path)
    assert path.read_bytes() == earlier
