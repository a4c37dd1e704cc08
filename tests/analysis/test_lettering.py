"""Names and numbers in figures."""

import warnings
from io import BytesIO

import matplotlib.pyplot as plt
import pytest

import bayesacq as ba
from tests.tables import hide, known, study, table


@pytest.fixture(autouse=True)
def closed():
    yield
    plt.close("all")


def legend(figure):
    return [text.get_text() for text in figure.axes[0].get_legend().get_texts()]


@pytest.mark.slow
def test_names_that_start_with_an_underscore_are_in_legends():
    truth = known(classes=3).replace({"maybe": "_rest"})
    assert legend(ba.plot_roc(study(table(hide(truth, 30))), truth))[0].startswith("_rest (")
    ax = ba.plot_roc(study(), known(), name="_one").axes[0]
    both = legend(ba.plot_roc(study(), known(), name="two", ax=ax))
    assert [text.split()[0] for text in both] == ["_one", "two"]

    class _Mine(ba.Random): ...

    comparison = ba.compare(table(), known(), [_Mine(), ba.Random()], seeds=1, budget=0)
    assert legend(ba.plot_comparison(comparison)) == ["_Mine", "Random"]


@pytest.mark.parametrize("unit", [1e-9, 1e12])
def test_axes_have_no_exponent_and_no_offset(unit):
    on = table(hide(known(rows=40)), prices={"y": 20 * unit})
    run = study(on, criterion=ba.RiskReduction(1000 * unit))
    figures = [ba.plot_value_map(run), ba.plot_forecast(ba.forecast(run, 40 * unit, 2))]
    ba.simulate(run, known(rows=40), steps=2)
    for figure in [*figures, ba.plot_risk(run), ba.plot_promises(run)]:
        figure.draw_without_rendering()
        axis = figure.axes[-1].yaxis
        assert not axis.get_offset_text().get_text()
        shown = [t.get_text().replace(",", "").replace("−", "-") for t in axis.get_ticklabels()]
        assert "e" not in "".join(shown)
        assert [float(text) for text in shown] == pytest.approx(axis.get_ticklocs(), abs=unit / 1e6)


def test_long_names_and_letters_of_other_installed_fonts_are_drawn():
    names = {"a1": "long $name$ " * 30, "a2": "\N{CIRCLED LATIN CAPITAL LETTER A}"}  # STIX has it
    run = study(ba.Table(known().rename(columns=names), label="y"))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        ba.plot_effects(run).savefig(BytesIO())
