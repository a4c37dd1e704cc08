"""The check of how far views agree, which is what `CoTraining` relies on."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayesacq.analysis.diagnostics.bayes_factors import log_bayes_factor, times_as_likely
from bayesacq.data.labels import support_of
from bayesacq.features.bases.agreement import CLEAR_ERRORS, MIN_ROWS, Agreement
from bayesacq.inference.checks import Verdict
from bayesacq.models.cotraining.model import CoTraining
from bayesacq.models.default import may_cotrain
from bayesacq.study.study import Study

FEWEST_LABELS = 8  # of which half only train
STRONG_FACTOR = 20  # Kass and Raftery's "strong evidence"


def agreement(study: Study) -> Iterator[Verdict]:
    """Do the views agree as the classes would make them, and do the labels bear that out?"""
    table, rows = study.table, study.fit.rows
    if support_of(table.outcome) != "classes" or len(table.views) < 2 or table.auxiliary:
        return
    members = study.parts.as_classifier.members.values()
    own = next((m for m in members if isinstance(m, CoTraining) and m.learns_directions), None)
    model = own or CoTraining()
    if not (found := model.agreement_in(rows)).is_measured:
        yield Verdict("agreement", f"Under {MIN_ROWS} rows have two views to compare.", None)
        return
    text, log_factor = _correlations(found), 0.0
    is_judged = rows.labelled.sum() >= FEWEST_LABELS and (own or may_cotrain(table))
    if found.is_clear and is_judged:
        log_factor = log_bayes_factor(study, model, replace(model, agreement=None))
        text += f" With that agreement the labels are {times_as_likely(log_factor)} as without."
        text += " So it may be of something other than the class." * bool(log_factor < 0)
    yield Verdict(
        "agreement",
        text,
        own is None and log_factor > np.log(STRONG_FACTOR),
        "The model makes no use of it. Try CoTraining(), alone or in an Average.",
    )


def _correlations(found: Agreement) -> str:
    count = found.n_classes - 1
    leading = ", ".join(f"{value:.2f}" for value in np.sort(found.held_out)[::-1][:count])
    text = (
        f"On held-out rows the views correlate at {leading}, where chance can reach "
        f"{CLEAR_ERRORS * found.error:.2f}."
    )
    if not found.is_beyond_chance:
        return f"{text} They show no clear agreement."
    if found.may_be_of_classes:
        return f"{text} They share no more than the classes could explain."
    return (
        f"{text} They also share more than the classes explain, at "
        f"{np.sort(found.held_out)[::-1][count]:.2f}, so their agreement counts for little."
    )
