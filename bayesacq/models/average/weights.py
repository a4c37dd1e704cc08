"""The posterior probability of each member: its prior's, times its evidence."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import log_softmax, logsumexp, softmax

from bayesacq.beliefs.encoded_table import EncodedTable
from bayesacq.models.evidence import Evidence, log_evidence_since
from bayesacq.models.model import Fitter, Model
from bayesacq.parallel import serial_blas
from bayesacq.progress import tracked

NEGLIGIBLE = 0.01  # a weight that is not worth a fit; its evidence is still followed
BOOTSTRAPS, EM_STEPS = 2000, 200
# A view's excess in its share of gaps counts from this size on, and from so many standard errors.
MORE_GAPS, CHANCE_ERRORS = 0.25, 3
COPIES, COPIED_ROWS = 4, 1500  # of the labelled rows, each with other cells hidden


def posterior_weights(log_weights: np.ndarray, negligible: float = NEGLIGIBLE) -> np.ndarray:
    weights = softmax(log_weights)
    weights[weights < negligible * weights.max()] = 0
    return weights / weights.sum()


class Weighing:
    """The members' evidence on their reference table, and for what was told since."""

    def __init__(
        self, models: Mapping[str, Model], fitters: Mapping[str, Fitter], trust: float
    ) -> None:
        self._members = [(models[name], fitter) for name, fitter in fitters.items()]
        # A label that is foretold for certain, and not at even odds, is a factor of two.
        self._log_prior = trust * np.log(2) * np.eye(len(models))[0]

    def at_reference(self, gaps: np.ndarray, filled: float = 0) -> np.ndarray:
        """Log weights, for rows whose gaps are like `gaps` (row, feature), or in part `filled`."""
        first = self._members[0][1]
        rows, rng = first.reference_rows, np.random.default_rng(first.random_seed)
        reading = np.flatnonzero([model.reads_features for model, _ in self._members])
        with serial_blas():
            log_weights, hidden = self._bagged(rows.x, rng), hidden_like(rows, gaps, rng)
            # Whether there is a signal is the posterior's to say: gaps only hide that.
            if len(reading) > 1 and (hidden is not None or rows.known.all()):
                blend = self._stacked(reading, rows.x, hidden, filled)
                log_weights[reading] = logsumexp(log_weights[reading]) + blend
        return log_weights

    def since(self, rows: EncodedTable) -> np.ndarray:
        """What these later rows add to the log weights."""
        with serial_blas():
            return np.array([log_evidence_since(each.fit, rows) for each in self._evidence])

    def _bagged(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The posterior, averaged over Bayesian bootstraps of labels (Huggins and Miller, 2023).

        Where no member is true, the plain one is sure of whichever is ahead by chance.
        """
        terms = np.column_stack([evidence.terms(x) for evidence in self._evidence])
        counts = len(terms) * rng.dirichlet(np.ones(len(terms)), BOOTSTRAPS)
        return logsumexp(log_softmax(self._log_prior + counts @ terms, 1), 0)

    def _stacked(
        self, among: np.ndarray, x: np.ndarray, hidden: np.ndarray | None, filled: float
    ) -> np.ndarray:
        """The blend that best foretells the labels from `x` and its `hidden` copies (Yao, 2018).

        It serves where a posterior cannot: the evidence says nothing of rows that know far less
        than the labelled ones, and with no label left to tell, only prediction is at stake.
        """
        copies, shares = [x], [1.0]
        if hidden is not None:
            copies += list(hidden)
            shares = [filled, *[(1 - filled) / len(hidden)] * len(hidden)]
        logs = [[self._evidence[at].terms(copy, 1) for at in among] for copy in copies]
        likelihood = softmax(logs, 1)  # (copy, member, label)
        prior = weights = softmax(self._log_prior[among])
        for _ in range(EM_STEPS):
            relative = (likelihood / (weights @ likelihood)[:, None]).sum(-1)
            weights = weights * (shares @ relative) + prior
            weights /= weights.sum()
        return np.log(weights)

    @cached_property
    def _evidence(self) -> list[Evidence]:
        with serial_blas():
            return tracked("Weighing models", lambda member: Evidence.of(*member), self._members)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_evidence"}


def hidden_like(
    rows: EncodedTable, gaps: np.ndarray, rng: np.random.Generator
) -> np.ndarray | None:
    """Features (copy, row, feature) in which labelled rows have about as many gaps as `gaps` has.

    Each takes the gaps of a random row there, thinned by those that labelled rows have anyway.
    None if they have about as many already.
    """
    at = np.flatnonzero(rows.labelled)
    theirs, own = gaps.mean(0), np.isnan(rows.x[at]).mean(0)
    least = np.maximum(MORE_GAPS, CHANCE_ERRORS * np.sqrt(theirs * (1 - theirs) / len(at)))
    if not (excess := (theirs - own) * (theirs - own > least)).any():
        return None
    x = np.tile(rows.x, (np.clip(COPIED_ROWS // len(at), 1, COPIES), 1, 1))
    chance = rng.random((len(x), len(at), rows.view_of.max() + 1))[..., rows.view_of]
    is_needed = chance * theirs * (1 - own) < excess
    hidden = gaps[rng.integers(len(gaps), size=chance.shape[:2])] & is_needed
    x[:, at] = np.where(hidden, np.nan, x[:, at])
    return x


def gaps_of_cases(rows: EncodedTable, for_sale: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Gaps (row, feature) that cases have on their way, mostly early, with few tests known."""
    known = rng.random((COPIED_ROWS, rows.view_of.max() + 1)) < rng.random((COPIED_ROWS, 1)) ** 2
    return ~known[:, rows.view_of] & for_sale
