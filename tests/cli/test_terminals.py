"""The command line and progress bars, with other encodings, widths and streams."""

import codecs
import io
import re
import sys
import time

import pandas as pd
import pytest

import bayesacq as ba
from bayesacq import progress as bars
from bayesacq.cli import main
from tests.tables import hide, known, study, table


@pytest.fixture
def arguments(monkeypatch):
    """Of `rank`, on a table whose ids few encodings can hold."""
    on = table(hide(known(30)).rename(lambda row: f"Łé{row}"))
    monkeypatch.setattr("bayesacq.cli.rank.new_study", lambda _: study(on))
    return ["rank", "table.csv", "--settings", "study.toml"]


def printed(stream, make, call, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, stream, opened := make(raw := io.BytesIO()))
        call()
        assert getattr(sys, stream) is opened
        opened.flush()
        return raw.getvalue()


def encoded(encoding):
    return lambda raw: io.TextIOWrapper(raw, encoding)


@pytest.mark.parametrize(
    "make, row, sign",
    [
        (encoded("cp1252"), b"\\u0141\xe9r", b" \xb1 "),
        (encoded("ascii"), b"\\u0141\\xe9r", b" +/- "),
        (codecs.getwriter("ascii"), b"\\u0141\\xe9r", b" +/- "),
    ],
)
def test_what_an_encoding_lacks_is_spelt_out(arguments, make, row, sign, monkeypatch):
    output = printed("stdout", make, lambda: main(arguments), monkeypatch)
    assert row in output and sign in output and b"Buy next" in output


def test_csv_keeps_its_ids_in_any_encoding(arguments, monkeypatch):
    output = printed("stdout", encoded("ascii"), lambda: main([*arguments, "--csv"]), monkeypatch)
    assert set(pd.read_csv(io.BytesIO(output))["row"].str[:3]) == {"Łér"}


def test_refusals_reach_a_stream_that_lacks_their_characters(monkeypatch):
    def refused():
        assert main(["tell", "Ł.jsonl", "list.csv"]) == 2
        with pytest.raises(SystemExit):
            main(["Ł"])

    assert printed("stderr", encoded("ascii"), refused, monkeypatch).count(b"\\u0141") == 2


@pytest.mark.parametrize("is_absent", [True, False])
def test_closed_or_absent_streams_stop_nothing(arguments, is_absent, monkeypatch):
    (closed := io.StringIO()).close()
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setattr(bars, "DELAY", 0)
    with monkeypatch.context() as patch:
        for stream in ("stdout", "stderr"):
            patch.setattr(sys, stream, None if is_absent else closed)
        assert bars.tracked("Scoring", time.sleep, [0.05]) == [None]
        statuses = main(arguments), main([*arguments, "--csv"]), main(["tell", "no.jsonl", "x.csv"])
    assert statuses == (0, 0, 2)


def test_a_narrow_terminal_gets_the_same_figures_in_short_lines(arguments, capsys, monkeypatch):
    outputs = {}
    for width in (40, 200):
        monkeypatch.setenv("COLUMNS", str(width))
        main(arguments)
        outputs[width] = capsys.readouterr().out
        outputs[width] += "\n" + re.sub(r"\d", "", repr(ba.diagnose(study())))
    assert max(map(len, outputs[40].splitlines())) <= 40 < max(map(len, outputs[200].splitlines()))
    narrow, wide = (re.findall(r"\d+\.\d+", output) for output in outputs.values())
    assert narrow == wide != []


@pytest.mark.parametrize("width", [40, 10])
def test_a_bar_fits_a_narrow_ascii_terminal(width):
    stream = io.TextIOWrapper(raw := io.BytesIO(), "ascii", write_through=True)
    console = bars.Console(file=stream, width=width)
    shown = bars._Bars(*bars._columns(width), console=console)
    shown.add_task("Weighing models", total=4, completed=1)
    console.print(shown.make_tasks_table(shown.tasks))
    [line] = raw.getvalue().decode().splitlines()
    assert len(line) <= width
    assert width < 40 or re.fullmatch(r"Weighing models .* 25% 0:00:\d\d", line)


def test_a_notebook_is_shown_html_that_is_cleared_at_the_end(monkeypatch):
    ipython = pytest.importorskip("IPython.display")
    shown = []

    class Handle:
        def update(self, value, raw=False):
            shown.append(value if raw else value._repr_mimebundle_((), ()))

    monkeypatch.setattr(ipython, "display", lambda value, **_: Handle().update(value) or Handle())
    monkeypatch.setattr("rich.console._is_jupyter", lambda: True)
    monkeypatch.setattr(bars, "DELAY", 0.01)
    with bars.progress("Ranking"):
        for _ in range(1000):
            if any("Ranking" in bundle["text/html"] for bundle in shown):
                break
            time.sleep(0.01)
    assert "Ranking" in shown[-2]["text/html"] and not any(shown[-1].values())


def test_a_seed_that_a_journal_does_not_have_is_pointed_out(path, capsys):
    study(criterion=ba.Random(), path=path, random_seed=5)
    for seed, is_warned in {(): False, ("--seed", "5"): False, ("--seed", "0"): True}.items():
        assert main(["ask", str(path), str(path.with_suffix(".csv")), "-n", "1", *seed]) == 0
        assert ("--seed has no effect" in capsys.readouterr().err) == is_warned
