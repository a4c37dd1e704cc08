"""What the model has learned, and where it may be wrong."""

from collections.abc import Iterator
from typing import Any

from bayesacq.analysis.column_effects import effects_in_full
from bayesacq.analysis.diagnostics import diagnose
from bayesacq.analysis.reporting.charts import interval
from bayesacq.analysis.reporting.markup import Html, bullets, element, note, paragraph, table
from bayesacq.analysis.reporting.wording import Wording, counted, listed
from bayesacq.data.labels import support_of
from bayesacq.data.numerals import estimate
from bayesacq.study.study import Study

MOST_DRIVERS = 8

# What a warning of `diagnose` means for the reader.
DOUBTS = {
    "members": (
        "The models behind this advice disagree on what to buy first. Buy a little at a time."
    ),
    "convergence": "The calculation did not settle. Ask the analyst to check it.",
    "approximation": "The calculation may be inexact. Ask the analyst to check it.",
    "calibration": (
        "Tried on rows whose answer is known, a model was surer, or less sure, than it should "
        "be. The savings may be off."
    ),
    "signal": (
        "So far the measurements foretell the known answers no better than chance. Any saving "
        "rests on the hope that they will."
    ),
    "bounds": (
        "The losses depend on answers beyond the farthest limit that was seen. There, the savings "
        "rest on the model's assumptions alone."
    ),
    "agreement": (
        "The sets of measurements could teach each other, which the model makes no use of. Ask "
        "the analyst whether fewer answers would do."
    ),
    "mixture": (
        "The guesses at what a measurement may show fit the data poorly. The value of "
        "measurements may be off."
    ),
    "reweighting": "Some savings rest on few simulations, and may run high.",
    "top pick": "The leading purchases are too close for their order to mean much.",
    "promises": "Past purchases saved clearly less than they promised.",
    "gaps": "Which results are missing seems tied to the answer, which can mislead the model.",
    "choice": (
        "The known answers had a say in who was measured, and the model does not allow for that. "
        "Its chances and savings are biased until the analyst changes it."
    ),
    "annotators": (
        "Where the true answer is known, the answers from {who} do not match the accuracy that "
        "is used, or are too few to show it. Until that is settled, their value and the "
        "decisions that rest on them may be off."
    ),
}
UNKNOWN_DOUBT = "A further check of the calculation gave a warning. Ask the analyst what it means."


def drivers(study: Study, words: Wording) -> Iterator[Html]:
    if (found := effects_in_full(study.fit).head(MOST_DRIVERS)).empty:
        return
    is_chance = bool(study.table.classes)
    reach = found[["shift_low", "shift_high", "typical_shift"]].abs().max(axis=None) or 1.0
    rows = [
        (
            _change(row, words),
            interval(row.shift_low, row.typical_shift, row.shift_high, reach),
            _effect(row, words),
        )
        for row in found.itertuples()
    ]
    yield element("h2", "What drives the answer")
    yield paragraph("How the model's view changes when one thing differs and all else is the same.")
    yield table(["A change in", "Down or up", f"Effect on {words.label}"], rows, ())
    yield note(
        "Points are percentage points: from a chance of 30% to one of 40% is 10 points."
        * is_chance,
        "The dot is the best estimate, and the line covers what is plausible. A line that crosses "
        "the middle is no clear effect. None of this proves a cause.",
    )


def _change(row: Any, words: Wording) -> str:
    is_category = words.table.columns[row.Index].levels
    change = " to ".join(map(words.category, row.values)) if is_category else row.typical_change
    return f"{words.name(row.Index)} from {change}"


def _effect(row: Any, words: Wording) -> str:
    if row.shift_low * row.shift_high <= 0:
        return "no clear effect"
    table, is_up = words.table, row.typical_shift > 0
    # The rows and the draws that an effect is averaged over leave it some 5% uncertain.
    size, error = abs(row.typical_shift), max(row.shift_mcse, abs(row.typical_shift) / 20)
    if not table.classes:
        return f"about {estimate(size, error)} {'higher' if is_up else 'lower'}"
    classes = [row.favours]
    if len(table.classes) == 2 or support_of(table.outcome) == "ordinal":
        classes = list(table.classes[len(table.classes) // 2 :])
    which = listed([words.quoted(name) for name in classes], "or")
    points = estimate(100 * size, max(100 * error, 0.5))
    unit = "point" if points == "1" else "points"
    return f"{which} is about {points} {unit} {'more' if is_up else 'less'} likely"


def doubts(study: Study, words: Wording) -> Iterator[Html]:
    checks = diagnose(study).frame
    warned = checks[checks["status"] == "warning"]
    sentences = [
        DOUBTS.get(check, UNKNOWN_DOUBT).format(who=_annotators_in(finding, words))
        for check, finding in zip(warned.index, warned["finding"])
    ]
    always = (
        "Every saving is an average under a model, and rests on the losses and prices below. If "
        "those are wrong, so is the advice."
    )
    passed = (checks["status"] == "ok").sum()
    unknown = len(checks) - passed - len(warned)
    tally = [f"{passed or 'none'} passed", f"{len(warned) or 'none'} gave a warning"]
    tally += [f"{unknown} had too little to judge by"] * bool(unknown)
    yield element("h2", "What to distrust")
    yield bullets([*dict.fromkeys(sentences), always])
    yield note(
        f"Of {counted(len(checks), 'automatic check')}, {listed(tally)}.",
        f"For the analyst: the study's diagnosis has the details, under {listed(names)}."
        if (names := [f"“{check}”" for check in dict.fromkeys(warned.index)])
        else "",
    )


def _annotators_in(finding: str, words: Wording) -> str:
    named = [name for name in words.table.annotators if repr(name) in finding]
    return words.listed(named) or "one of the sources"
