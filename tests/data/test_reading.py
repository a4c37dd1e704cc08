"""One value has one reading, by whichever door it comes, and a doubtful one is refused."""

import datetime as dt
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

import bayesacq as ba
from bayesacq.io.settings import read_cases

pytestmark = pytest.mark.filterwarnings("error", "ignore:.*is a new category")


@pytest.fixture
def read(tmp_path):
    def read(content, settings="", name="t.csv"):
        if isinstance(content, str):
            (tmp_path / name).write_text(content, "utf-8")
        else:
            content.save(tmp_path / (name := "t.xlsx"))
        (tmp_path / "s.toml").write_text(f'label = "y"\n{settings}', "utf-8")
        return ba.read_table(tmp_path / name, tmp_path / "s.toml")

    return read


def csv_with(values, last=""):
    lines = (f"{i};{v};{i % 2};{i}\n" for i, v in enumerate([*values, last]))
    return "id;v;y;w\n" + "".join(lines)


def by_worklist(study, text, folder):
    ba.write_worklist(study, path := folder / "w.csv")
    pd.read_csv(path, dtype=str).assign(value=text).to_csv(path, index=False)
    ba.read_worklist(study, path)


def by_cases(study, text, folder):
    (folder / "cases.csv").write_text(f"id;v\n9;{text}\n", "utf-8")
    return study.table.reader.read_features(read_cases(folder / "cases.csv", study.table))["v"]


def by_tell(study, text, folder):
    try:
        study.tell(study.pending[0], {"v": text})
    except ValueError as error:
        if "No value was given" not in str(error):
            raise


def new_row(text):
    return pd.DataFrame({"v": [text], "w": [1]}, [9])


DOORS = {
    "worklist": by_worklist,
    "cases": by_cases,
    "tell": by_tell,
    "record": lambda study, text, _: study.record(3, {"v": text}),
    "correct": lambda study, text, _: study.correct(3, {"v": text}),
    "add_rows": lambda study, text, _: study.add_rows(new_row(text)),
    "predict": lambda study, text, _: study.table.reader.read_features(new_row(text))["v"],
}
READINGS = [
    ("missing = [-999]", ["1", "2", "3"], "-999.0", None),
    ('missing = ["n.d."]', ["1", "2", "3"], "N.D.", None),
    ("missing = { v = [3] }", ["1", "2", "4"], "3", None),
    ("missing = { w = [3] }", ["1", "2", "4"], "3", 3),
    ('missing = ["unknown"]', ["a", "b", "a"], "Unknown", None),
    ('decimal = ","', ["1.100", "2", "3"], "1.250", 1250),
    ('decimal = ","\nmissing = [-999]', ["1,5", "2", "3"], "-999,0", None),
    ('decimal = { v = "." }', ["1,100", "2", "3"], "1,250", 1250),
    ("", ["1,5", "2", "3"], "1,250", 1.25),
    ('substitutes = { "<0.01" = 0.005 }', ["1", "2", "3"], "< 0.01", 0.005),
    ('substitutes.v.NA = "America"', ["EU", "NA", "EU"], "NA", "America"),
    ('categorical = ["v"]', ["250.1", "007", "12"], "250.10", "250.10"),
    ('categorical = ["v"]', ["", "", ""], "012", "012"),
    ('categorical = ["v"]\ndecimal = ","', ["1", "2", "3"], "1.250", "1.250"),
    ('categorical = ["v"]\nmissing = [9]', ["1", "2", "3"], "9", None),
]


@pytest.mark.filterwarnings("ignore:.*new category")
@pytest.mark.parametrize(("settings", "values", "text", "meant"), READINGS)
def test_every_door_reads_as_the_table_file_does(read, tmp_path, settings, values, text, meant):
    assert read(csv_with(values, text), settings).columns["v"].value(3) == meant
    table = read(csv_with(values), settings).with_prices({"v": pd.Series({3: 1})})
    for door, enter in DOORS.items():
        (folder := tmp_path / door).mkdir()
        ba.Study(table, criterion=ba.Random(), path=folder / "j.jsonl", random_seed=0)
        study = ba.Study.load(folder / "j.jsonl")
        if door in ("worklist", "tell"):
            study.ask()
        column = enter(study, text, folder) or ba.Study.load(folder / "j.jsonl").table.columns["v"]
        assert column.value(-1) == meant, door
        assert study.spent == (meant is not None and door in ("worklist", "tell"))


@pytest.mark.parametrize("door", DOORS)
@pytest.mark.parametrize(
    ("values", "text", "message"),
    [
        (["1,5", "2", "3"], "1.250", "decimals or for thousands"),
        (["1.5", "2", "3"], "1,250", "`decimal`"),
        (["1.5", "2", "3"], "<0.01", "`substitutes`"),
        (["1.5", "2", "3"], "#DIV/0!", "formula"),
        (["a", "b", "a"], "5", "holds words"),
    ],
)
def test_every_door_refuses_what_is_in_doubt(read, tmp_path, door, values, text, message):
    table = read(csv_with(values)).with_prices({"v": pd.Series({3: 1})})
    study = ba.Study(ba.Table.from_dict(table.to_dict()), criterion=ba.Random(), random_seed=0)
    study.ask()
    with pytest.raises(ValueError, match=message):
        DOORS[door](study, text, tmp_path)
    assert study.spent == 0


def test_a_frame_takes_the_same_settings():
    df = pd.DataFrame(
        {
            "a": np.array([1, -999.9, 3], "f4"),
            "b": pd.Categorical([9, 2, 1], [9, 2, 1]),
            "c": [1, 2, 2],
            "note": [9, 1, 1],
            "y": [9, 0, 1],
        }
    )
    views = {name: [name] for name in "abc"}
    table = ba.Table(df, label="y", views=views, missing=[9, -999.9], categorical=["c"])
    assert table.frame.isna().sum().tolist() == [1, 1, 0, 1, 1]
    assert (table.columns["b"].levels, table.columns["c"].levels) == ((2, 1), ("1", "2"))
    assert table.with_rows(df.set_axis([3, 4, 5])).frame.isna().sum().tolist() == [2, 2, 0, 2, 2]
    assert df["y"].tolist() == [9, 0, 1]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("missing = { x = [1] }", "column 'x'"),
        ("missing = { v = 1 }", "must list"),
        ('decimal = ";"', "`decimal`"),
        ("substitutes = { 0 = 0.5 }", "not numbers"),
        ("missing = [0]\nsubstitutes = { trace = 0 }", "itself a missing code"),
        ('categorical = ["v"]\ntransforms = { v = "log" }', "no transform"),
    ],
)
def test_reading_settings_that_cannot_work(read, settings, message):
    with pytest.raises(ValueError, match=message):
        read(csv_with("123"), settings)


def test_only_its_own_column_shows_that_a_mark_groups_thousands(read):
    with pytest.raises(ValueError, match="'dose'"):
        read("weight;dose;y\n71,5;1.125;0\n62;2;1\n")
    assert read("w;dose;y\n71,5;1.125;0\n62;2,5;1\n").frame["dose"].tolist() == [1125, 2.5]
    mixed = read("w;dose;y\n71,5;1.125;0\n62;2;1\n", 'decimal = { dose = "." }')
    assert mixed.frame.loc[0, ["w", "dose"]].tolist() == [71.5, 1.125]


@pytest.mark.parametrize(
    "rows",
    [
        '1,"Lean,1,0\n2,b,2,1\n3,The "safe" dose,3,1\n',
        '1,"Lean,1,0\n2,b,2,1\n3,5 inch",3,1\n',
        '1,",1,0\n2,",2,1\n',
        '1,"Lean,1,0\n2,"b, c",2,1\n',
        '1, "Lean, 1, 0\n2, 5 inch", 3, 1\n',
    ],
)
def test_a_stray_quote_is_refused(read, rows):
    with pytest.raises(ValueError, match=r"Line 2 .* quote"):
        read("id,title,v,y\n" + rows + "4,d,4,0\n5,e,5,1\n", '[views]\nv = ["v"]')


@pytest.mark.parametrize("note", ['a, b, c\nd, e\n\n""f"", g, h, i', "word " * 100_000], ids=len)
def test_long_cells_and_headings_on_several_lines(read, note):
    content = f'Title\nid,note,"crp\n(mg/L)",y\n1,"{note}",1.5,0\n2,,2.5,1\n'
    frame = read(content, '[views]\ncrp = ["crp (mg/L)"]').frame
    assert frame["crp (mg/L)"].tolist() == [1.5, 2.5]
    assert frame.loc[1, "note"] == note.replace('""', '"').strip()


def workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


@pytest.mark.parametrize("cell", ["=1/3", "#DIV/0!", "#REF!"])
@pytest.mark.parametrize("column", ["id", "v", "word", "y"])
def test_a_cell_without_a_result_is_refused_unless_unused(read, cell, column):
    header, views = ["id", "v", "word", "y", "note"], '[views]\nv = ["v", "word"]'
    rows = [header, [1, 1.5, "a", 0, cell], [2, "#N/A", "b", 1, ""], [3, 2.5, "a", 1, ""]]
    assert read(workbook(*rows), views).gaps(["v"]).sum() == 1
    rows[3][header.index(column)] = cell
    with pytest.raises(ValueError, match=f"'{column}'.*formula"):
        read(workbook(*rows), views)


def test_saved_results_of_formulas_are_read(read, tmp_path):
    read(workbook(["v", "y"], [1, 0], [2, 1], [3, 1]))
    with (
        zipfile.ZipFile(tmp_path / "t.xlsx") as old,
        zipfile.ZipFile(tmp_path / "f.xlsx", "w") as new,
    ):
        for name in old.namelist():
            text = old.read(name).replace(b'"A2" t="n"><v>1', b'"A2" t="str"><f>""</f><v>')
            new.writestr(name, text.replace(b"<v>2</v>", b"<f>1+1</f><v>2</v>"))
    table = ba.read_table(tmp_path / "f.xlsx", tmp_path / "s.toml")
    np.testing.assert_array_equal(table.frame["v"], [np.nan, 2, 3])


@pytest.mark.parametrize("pattern", ["{} days", "EUR {}", "120/{}", "2024-01-{:02}", "¥{}"])
def test_a_quantity_in_text_is_not_a_category_for_each_row(pattern):
    df = pd.DataFrame({"v": [pattern.format(n) for n in range(1, 21)], "y": [0, 1] * 10})
    with pytest.raises(ValueError, match=r"'v'.*quantity"):
        ba.Table(df, label="y")
    for other in (df.head(6), pd.concat([df] * 5, ignore_index=True)):
        with pytest.warns(UserWarning, match=r"'v'.*quantity"):
            ba.Table(other, label="y")
    assert ba.Table(df, label="y", categorical=["v"]).columns["v"].width == 20
    assert ba.Table(pd.concat([df.head(3)] * 5, ignore_index=True), label="y").features == ("v",)


def labelled(labels, **settings):
    return ba.Table(pd.DataFrame({"v": range(len(labels)), "y": labels}), label="y", **settings)


@pytest.mark.parametrize(
    "labels",
    [[1.2, 3.4, 2.2, 0.7, None], [n * 37 for n in range(20)], [n / 10 for n in range(20)] * 9],
)
def test_measurements_are_not_classes_unless_declared(labels):
    with pytest.raises(ValueError, match="`outcome`"):
        labelled(labels)
    assert labelled(labels, outcome="continuous").classes == ()
    assert len(labelled(pd.Categorical(labels)).classes) == pd.Series(labels).nunique()


def test_classes_that_are_numbers_stay_classes():
    assert len(labelled(range(10)).classes) == 10
    assert len(labelled([0.5, 1, 1.5, 2] * 5).classes) == 4
    with pytest.warns(UserWarning, match="measurements"):
        assert len(labelled(range(20, 50)).classes) == 30


@pytest.mark.parametrize("outcome", ["classes", "ordinal"])
def test_an_ordered_label_keeps_its_order(outcome):
    order = ("low", "mid", "high")
    table = labelled(pd.Categorical(["mid", "low", "high"], order, True), outcome=outcome)
    again = ba.Table(table.frame, label="y"), ba.Table.from_dict(table.to_dict())
    assert {table.classes, *(other.classes for other in again)} == {order}


def test_a_class_named_like_a_gap_is_a_class(read, tmp_path):
    table = read("id,v,y\n1,1,EU\n2,2,NA\n3,3,\n", 'classes = ["EU", "NA"]\nprices = { y = 1 }')
    assert list(table.targets) == [3]
    study = ba.Study(table, criterion=ba.Random(), random_seed=0)
    study.ask()
    by_worklist(study, "na", tmp_path)
    assert study.table.frame["y"].tolist() == ["EU", "NA", "NA"]


@pytest.mark.parametrize("dtype", ["category", object])
def test_intervals_are_categories_by_every_door(tmp_path, dtype):
    band = pd.cut(pd.Series([20, 70, 30, np.nan, np.nan]), [0, 50, 100]).astype(dtype)
    df = pd.DataFrame({"v": band, "y": [0, 1, 0, 1, 0]})
    table = ba.Table(df, label="y", prices={"v": 1})
    study = ba.Study(table, criterion=ba.Random(), path=tmp_path / "j.jsonl", random_seed=0)
    study.record(3, {"v": band[1]})
    study.ask()
    by_worklist(study, "(0, 50]", tmp_path)
    study.add_rows(df.head(1).set_axis([5]))
    told = ba.Study.load(tmp_path / "j.jsonl").table.frame["v"]
    assert told.tolist() == band[[0, 1, 0, 1, 0, 0]].tolist()


def test_a_printed_table_shows_how_each_column_was_read(read):
    content = "a;b;<i>;cost;note;y\n1,5;2;up;3;x;no\n2;1;down;4;;yes\n"
    table = read(content, 'prices = { v = "cost" }\n[views]\nv = ["a", "b", "<i>"]')
    assert str(table).splitlines()[1:] == [
        "  y: label, 2 classes (no, yes)",
        "  a, b: numbers; decimal comma",
        "  <i>: 2 categories (down, up)",
        "  cost: prices",
        "  note: unused",
    ]
    assert "&lt;i&gt;: 2 categories" in table._repr_html_()


@pytest.mark.parametrize("door", ["worklist", "tell", "record", "correct", "add_rows"])
@pytest.mark.parametrize("wrong", ["5400", "0.0054", "-999"])
def test_a_value_in_the_wrong_unit_gets_one_warning(tmp_path, door, wrong):
    values = [4.1, 5.0, 7.9, np.nan, 3.5, 6.2, 11.0, 5.5]
    df = pd.DataFrame({"v": values, "w": range(8), "y": [0, 1] * 4})
    study = ba.Study(ba.Table(df, label="y", prices={"v": 1}), criterion=ba.Random(), random_seed=0)
    study.ask()
    study.variant().record(3, {"v": 25})
    with pytest.warns(UserWarning, match=f"'v' is {wrong} in row .*3.5 to 11") as warned:
        DOORS[door](study, wrong, tmp_path)
    assert [warning.filename for warning in warned] == [__file__]
    assert float(wrong) in study.table.frame["v"].tolist()


def test_what_is_too_large_is_refused_before_it_is_read(read):
    with pytest.raises(ValueError, match="limit is 2,000"):
        read("y," + ",".join(f"x{i}" for i in range(3000)) + "\na line that would be refused\n")
    wide = pd.DataFrame(np.zeros((50, 300))).assign(y=[f"c{i}" for i in range(50)])
    with pytest.raises(ValueError, match="300 features and 50 classes"):
        ba.Table(wide, label="y")


def asking(ids, path, **settings):
    df = pd.DataFrame(
        {"v": np.nan, "y": np.arange(len(ids)) % 2}, pd.Index(ids, tupleize_cols=False)
    )
    table = ba.Table(df, label="y", prices={"v": 1}, **settings)
    study = ba.Study(table, criterion=ba.Random(), random_seed=0)
    study.ask_batch(len(ids))
    ba.write_worklist(study, path)
    return study


REWRITTEN = {
    "007": "7",
    "123456789012": "1,23457E+11",
    "1234567890123456789": "1234567890123450000",
    "1-2": "02-Jan",
    "SEPT2": "2-Sep",
    "1.50": "1,5",
    "=A1": "#NAME?",
}


def test_lines_match_after_a_spreadsheet_rewrote_their_ids(tmp_path):
    study = asking(list(REWRITTEN), path := tmp_path / "w.csv")
    sheet = pd.read_csv(path, dtype=str)
    ids = sheet["row"].str.lstrip("'")
    sheet["value"] = ids.map(list(REWRITTEN).index)
    sheet.assign(row=ids.replace({"1-2": "SEPT2"})).to_csv(path, index=False)
    with pytest.raises(ValueError, match="Keep each line whole"):
        ba.read_worklist(study, path)
    sheet.assign(row=ids.map(REWRITTEN)).to_csv(path, index=False)
    ba.read_worklist(study, path)
    assert study.table.frame["v"].tolist() == list(range(len(REWRITTEN)))


def test_a_code_that_a_spreadsheet_may_have_shortened_is_refused(read, tmp_path):
    table = read(csv_with(["007", "250.1", "250.10"]), 'categorical = ["v"]\nprices = { v = 1 }')
    study = ba.Study(table, criterion=ba.Random(), random_seed=0)
    study.ask()
    with pytest.raises(ValueError, match="Give it as text"):
        study.record(3, {"v": 250.1})
    with pytest.raises(ValueError, match="'007"):
        by_worklist(study, "7", tmp_path)
    (tmp_path / "w.csv").unlink()
    by_worklist(study, "'007", tmp_path)
    assert study.table.frame.loc[3, "v"] == "007"


@pytest.mark.parametrize("name", ["w.csv", "w.xlsx"])
def test_control_characters_survive_a_worklist(tmp_path, name):
    study = asking(["a\x00b", "\x1b=c\rd", "e\x0b"], path := tmp_path / name)
    is_csv = name.endswith("csv")
    sheet = (pd.read_csv if is_csv else pd.read_excel)(path).assign(value=1)
    (sheet.to_csv if is_csv else sheet.to_excel)(path, index=False)
    assert len(ba.read_worklist(study, path)) == 3


def test_a_worklist_in_a_windows_encoding_names_the_cause(tmp_path):
    study = asking(["Zoë", "Åsa"], path := tmp_path / "w.csv")
    pd.read_csv(path).assign(value=1).to_csv(path, index=False, encoding="cp1252")
    for call in (ba.read_worklist, ba.write_worklist):
        with pytest.raises(ValueError, match=r"`encoding`.*cp1252"):
            call(study, path)
    assert len(ba.read_worklist(study, path, encoding="cp1252")) == 2


@pytest.mark.parametrize(
    ("add", "named"),
    [
        (lambda book: book.create_sheet("raw"), "sheet 'raw'"),
        (lambda book: book.active.cell(1, 7, "initials"), "column 'initials'"),
        (lambda book: book.active.cell(2, 9, "haemolysed"), "unnamed column"),
        (lambda book: book.active.cell(7, 1, "Checked on Monday"), "line 7"),
        (lambda book: book.active.insert_rows(1) or book.active.cell(1, 1, "Week 3"), "above"),
        (
            lambda book: setattr(book.active["D2"], "comment", openpyxl.comments.Comment("?", "")),
            "D2",
        ),
    ],
)
def test_what_a_lab_added_to_a_worklist_is_never_erased(tmp_path, add, named):
    study = asking(["a", "b"], path := tmp_path / "w.xlsx")
    ba.write_worklist(study, path)
    add(book := openpyxl.load_workbook(path))
    book.save(path)
    saved = path.read_bytes()
    with pytest.raises(ValueError, match=named):
        ba.write_worklist(study, path)
    assert path.read_bytes() == saved


# Worklists that are out at a lab carry these keys, which version 0.1.0 wrote.
KEYS = [
    (7, "k68f32ae93107"),
    ("Zoë", "k5e8c1de08612"),
    (1.5, "k5877c3fc66ba"),
    (("site", 2), "k282b1b1b2dfc"),
    (pd.Timestamp("2024-01-02 03:04"), "k11f6ce4b9f33"),
    (pd.Timestamp("2024-01-02", tz="Europe/Paris"), "k53093e59296e"),
    (pd.Timestamp("2024-01-02T00:00+02:00"), "k6f47ff72d489"),
    (dt.date(2024, 1, 2), "k510eed11a951"),
    (pd.Timestamp("2024-01-02", tz="UTC"), "k30f7356706b7"),
]


@pytest.mark.parametrize(("row", "key"), KEYS)
def test_keys_never_change(tmp_path, row, key):
    asking([row], tmp_path / "w.csv", classes=[0, 1])
    assert pd.read_csv(tmp_path / "w.csv")["key"].tolist() == [key]


def test_codes_that_all_end_in_a_zero_decimal_are_kept_with_a_warning(tmp_path):
    (table := tmp_path / "t.csv").write_text("firmware,y\n1.0,a\n2.0,b\n,a\n")
    (settings := tmp_path / "s.toml").write_text('label = "y"\ncategorical = ["firmware"]')
    with pytest.warns(UserWarning, match="'firmware' ends in"):
        assert ba.read_table(table, settings).columns["firmware"].levels == ("1.0", "2.0")
