"""`diagnose` holds annotators' stated errors to the true labels."""

import numpy as np
import pandas as pd
import pytest

import bayesacq as ba
from bayesacq.analysis.diagnostics.annotators import annotators
from tests.tables import known, measured, study, table


def answered(truth, answers, error, **settings):
    on = table(truth, annotators={"nurse": ba.Annotator(1, error)}, **settings)
    return study(on.with_cells({(row, "nurse"): said for row, said in answers.items()}))


def flipped(labels, chance, seed=0):
    wrong = np.random.default_rng(seed).random(len(labels)) < chance
    return labels.mask(wrong, labels.map({"no": "yes", "yes": "no"}))


def fails(run):
    [verdict] = annotators(run)
    return verdict.failed


def test_only_a_table_with_annotators_has_the_check():
    truth = known(100)
    assert "annotators" not in ba.diagnose(study()).frame.index
    report = ba.diagnose(answered(truth, flipped(truth["y"], 0.3), 0.05))
    assert "annotators" in report.warnings
    wrong = (flipped(truth["y"], 0.3) != truth["y"]).sum()
    assert f"'nurse' is wrong in {wrong} of 100" in report.frame.loc["annotators", "finding"]


@pytest.mark.parametrize(
    "rows, chance, stated, failed",
    [
        (0, 0, 0.1, None),
        (5, 0, 0.1, None),
        (5, 1, 0.01, True),
        (150, 0, 0.3, True),
        (30, 0, 0, False),
        (30, 0.1, 0, True),
    ],
)
def test_a_rate_is_judged_both_ways_if_the_rows_suffice(rows, chance, stated, failed):
    truth = known(150)
    assert fails(answered(truth, flipped(truth["y"][:rows], chance), stated)) == failed


@pytest.mark.slow
def test_an_honest_rate_is_seldom_doubted():
    truth = known(100)
    assert sum(fails(answered(truth, flipped(truth["y"], 0.2, s), 0.2)) for s in range(100)) <= 2


def test_a_confusion_matrix_the_wrong_way_round_is_found_though_its_total_fits():
    truth = known(300)
    answers = flipped(truth["y"], 0.3 * (truth["y"] == "yes") + 0.02)
    right = pd.DataFrame([[0.98, 0.02], [0.32, 0.68]], ["no", "yes"], ["no", "yes"])
    assert not fails(answered(truth, answers, right))
    [verdict] = annotators(answered(truth, answers, right.to_numpy()[::-1, ::-1]))
    assert verdict.failed and "takes 'yes' for 'no'" in verdict.text


@pytest.mark.parametrize("chance, failed", [(0.1, False), (0.45, True)])
def test_buying_the_labels_of_doubtful_answers_does_not_count_against_the_annotator(chance, failed):
    truth = known(500, strength=1)
    answers = flipped(truth["y"], chance)
    df = truth.assign(y=truth["y"][:10])
    run = answered(df, answers[10:], 0.1)
    yes = run.predict()["yes"]
    doubted = yes.where(answers == "no", 1 - yes)[10:].nlargest(80).index
    for row in doubted:
        run.tell(ba.Purchase("label", "y", (row,), ("y",), 0.2), truth.loc[row, "y"])
    assert (answers != truth["y"])[doubted].mean() > 0.25
    assert fails(run) == failed


@pytest.mark.parametrize("outcome", ["continuous", "positive", "count"])
def test_measurements_are_judged_by_their_spread_and_their_bias(outcome):
    truth, noise = measured(outcome, 150), np.random.default_rng(3).normal(size=150)
    y = truth["y"]

    def fails_with(errors, stated):
        said = {
            "continuous": y + errors,
            "positive": y * np.exp(errors),
            "count": ((y + 0.5) * np.exp(errors) - 0.5).round().clip(0),
        }
        return fails(answered(truth, said[outcome], stated, outcome=outcome))

    assert not any(fails_with(error * noise, error) for error in (0, 0.05, 0.5))
    assert fails_with(0.5 * noise, 0.1) and fails_with(0.5 * noise, 0)
    assert fails_with(0.7 * noise + 0.7, 1)
    assert fails_with(0.1 * noise, 0.5)
