"""The Bayes factor between two models of a study's labels, and how it is put into words."""

import warnings
from dataclasses import replace

import numpy as np

from bayesacq.data.numerals import numeral
from bayesacq.inference.laplace import BRIEF
from bayesacq.models.evidence import Evidence
from bayesacq.models.model import Model
from bayesacq.study.study import Study

SHOWN_FACTORS = 0.001, 1000


def log_bayes_factor(study: Study, model: Model, rival: Model) -> float:
    """log P(labels | model) − log P(labels | rival), on today's table less an audit's labels."""

    def log_evidence(each: Model) -> float:
        fitter = each.fitter(table, rows, BRIEF)
        fitter.set_seed(study.parts.random_seed)
        return float(Evidence.of(each, fitter).terms(fitter.reference_rows.x).sum())

    with warnings.catch_warnings(action="ignore"):  # the user has had them from the study
        rows = study.parts.encoded(table := study.state.table)
        if table.learned:  # both models are judged on the same evidence
            rows = replace(rows, label_likelihood=study.fit.rows.label_likelihood)
        return log_evidence(model) - log_evidence(rival)


def times_as_likely(log_factor: float) -> str:
    factor = numeral(np.exp(np.clip(log_factor, *np.log(SHOWN_FACTORS))), 2)
    beyond = "over " if log_factor > np.log(SHOWN_FACTORS[1]) else ""
    beyond = "under " if log_factor < np.log(SHOWN_FACTORS[0]) else beyond
    return "about as likely" if factor == "1" else f"{beyond}{factor} times as likely"
