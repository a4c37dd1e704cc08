"""The evidence from fits to fewer labels, against its mean likelihood under the prior."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, logsumexp

import bayesacq as ba
from bayesacq.beliefs.encoded_table import EncodedTable
from bayesacq.models.evidence import Evidence, log_evidence_since
from tests.tables import hide, known, table

PRIOR_DRAWS = 400_000


def by_prior_draws(rows, *subsets):
    """log p(labels) of each subset of rows, under the linear model without alignment."""
    rng, width = np.random.default_rng(0), rows.x.shape[1]
    precision = rng.lognormal(0.5, 3, PRIOR_DRAWS) * rows.mixture.principal_axes[0].sum()
    weights = rng.normal(size=(width, PRIOR_DRAWS)) / np.sqrt(precision)
    intercept = 1.5 * rng.standard_t(3, PRIOR_DRAWS)

    def log_evidence(at):
        logits = (2 * rows.labels[at, None] - 1) * (rows.x[at] @ weights + intercept)
        return logsumexp(np.log(expit(logits) + 1e-300).sum(0)) - np.log(PRIOR_DRAWS)

    return [log_evidence(at) for at in subsets]


def evidence_of(on):
    model, rows = ba.MarginalLogistic(alignment=None), EncodedTable.of(on, ba.Mixture())
    return Evidence.of(model, model.fitter(on, rows, ba.Laplace())), rows


@pytest.mark.parametrize(("labels", "strength"), [(16, 1.5), (40, 0), (40, 1.5)])
def test_the_evidence_is_the_priors_mean_likelihood(labels, strength):
    evidence, rows = evidence_of(table(hide(known(strength=strength), labels, 0)))
    of_all, of_first = by_prior_draws(rows, evidence.order, evidence.order[: min(evidence.fits)])
    assert evidence.terms(rows.x).sum() == pytest.approx(of_all - of_first, abs=0.6)


def test_later_labels_add_their_share():
    evidence, rows = evidence_of(table(hide(known(), 20, 0)))
    later = replace(rows, label_likelihood=rows.outcome.evidence(table(hide(known(), 25, 0))))
    before, after = by_prior_draws(later, np.arange(20), np.arange(25))
    assert log_evidence_since(evidence.fit, later) == pytest.approx(after - before, abs=0.25)
    assert log_evidence_since(evidence.fit, rows) == 0
