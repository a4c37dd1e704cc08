"""The posterior probability of each member: its prior's, times its evidence."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import log_softmax, logsumexp, softmax
from scipy.stats import sem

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
FILLED = 0.25  # of the targets' gaps, taken to be bought: without them members may predict alike
LEAST_GAIN = 0.01  # in nats a label: a blend that surely adds less to its best member is noise
UNSEEN = 2  # nats that it may add on a kind of row too rare to be among the labels


def posterior_weights(log_weights: np.ndarray, negligible: float = NEGLIGIBLE) -> np.ndarray:
    """softmax(log_weights), with those under `negligible` times the largest set to zero."""
    weights = softmax(log_weights)
    weights[weights < negligible * weights.max()] = 0
    return weights / weights.sum()


class Weighing:
    """The members' evidence on their reference table, and for what was told since."""

    def __init__(
        self, models: Mapping[str, Model], fitters: Mapping[str, Fitter], trust: float
    ) -> None:
        self._members = [(models[name], fitter) for name, fitter in fitters.items()]
        self._reading = np.flatnonzero([model.reads_features for model, _ in self._members])
        self._trust = trust

    def for_targets(self, gaps: np.ndarray) -> np.ndarray:
        """Log weights, for rows whose gaps are like `gaps` (row, feature), and may be bought."""
        if (hidden := self._hidden_like(gaps)) is None:
            return self._for_rows_alike
        shares = np.append(FILLED, np.full(len(hidden), (1 - FILLED) / len(hidden)))
        return self._blended(self._stacked(self._likelihood([self._rows.x, *hidden]), shares))

    def for_cases(self, gaps: np.ndarray) -> np.ndarray:
        """Log weights, for rows whose gaps are like `gaps` while a policy plays them."""
        if (hidden := self._hidden_like(gaps)) is None:
            return self._for_rows_alike
        likelihood = self._likelihood([self._rows.x, *hidden])
        blend = self._stacked(likelihood[1:], np.full(len(hidden), 1 / len(hidden)))
        # A member that is harmless while little is known may be far off once the tests are in.
        if adds_nothing(blend, likelihood):
            blend = np.eye(len(blend))[blend.argmax()]
        return self._blended(blend)

    def since(self, rows: EncodedTable) -> np.ndarray:
        """Each member's log evidence for what `rows` add to the reference table."""
        with serial_blas():
            return np.array([log_evidence_since(each.fit, rows) for each in self._evidence])

    def _hidden_like(self, gaps: np.ndarray) -> np.ndarray | None:
        return hidden_like(self._rows, gaps, self._rng()) if len(self._reading) > 1 else None

    def _likelihood(self, copies: Iterable[np.ndarray]) -> np.ndarray:
        """p(label | each copy of the features), normalised over members: (copy, member, label)."""
        with serial_blas():
            logs = [[self._evidence[at].terms(x, 1) for at in self._reading] for x in copies]
        return softmax(logs, 1)

    def _stacked(self, likelihood: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Stacking weights (Yao and others, 2018) by EM, with these `shares` of the copies.

        It serves where a posterior cannot: the evidence says nothing of rows that know far less
        than the labelled ones, and with no label left to tell, only prediction is at stake.
        """
        prior = weights = softmax(self._log_prior[self._reading])
        for _ in range(EM_STEPS):
            relative = (likelihood / (weights @ likelihood)[:, None]).sum(-1)
            weights = weights * (shares @ relative) + prior
            weights /= weights.sum()
        return weights

    def _blended(self, blend: np.ndarray) -> np.ndarray:
        """Log weights that divide the total of the members that read features by `blend`.

        The other members keep their posterior: gaps hide a signal, and do not remove it.
        """
        log_weights = self._bagged.copy()
        with np.errstate(divide="ignore"):
            log_weights[self._reading] = logsumexp(log_weights[self._reading]) + np.log(blend)
        return log_weights

    def _rng(self) -> np.random.Generator:
        return np.random.default_rng(self._members[0][1].random_seed)

    @property
    def _rows(self) -> EncodedTable:
        return self._members[0][1].reference_rows

    @property
    def _for_rows_alike(self) -> np.ndarray:
        """Log weights for rows like the labelled ones: bagged, or stacked if no label is left."""
        if len(self._reading) < 2 or not self._rows.recorded.all():
            return self._bagged
        return self._blended(self._stacked(self._likelihood([self._rows.x]), np.ones(1)))

    @cached_property
    def _log_prior(self) -> np.ndarray:
        """Log prior odds: 2^trust for the first member, times each one's `prior_odds`.

        The latter move weight only among the members that read features, since the features alone
        cannot say whether there is a signal.
        """
        # A label that is foretold for certain, and not at even odds, is a factor of two.
        logs = self._trust * np.log(2) * np.eye(len(self._members))[0]
        odds = [model.prior_odds(fitter.reference_rows) for model, fitter in self._members]
        if len(at := self._reading):
            logs[at] = logsumexp(logs[at]) + log_softmax(logs[at] + np.log(odds)[at])
        return logs

    @cached_property
    def _bagged(self) -> np.ndarray:
        """The posterior, averaged over Bayesian bootstraps of labels (Huggins and Miller, 2023).

        Where no member is true, the plain one is sure of whichever is ahead by chance.
        """
        with serial_blas():
            terms = np.column_stack([evidence.terms(self._rows.x) for evidence in self._evidence])
        counts = len(terms) * self._rng().dirichlet(np.ones(len(terms)), BOOTSTRAPS)
        return logsumexp(log_softmax(self._log_prior + counts @ terms, 1), 0)

    @cached_property
    def _evidence(self) -> list[Evidence]:
        with serial_blas():
            return tracked("Weighing models", lambda member: Evidence.of(*member), self._members)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_evidence"}


def adds_nothing(blend: np.ndarray, likelihood: np.ndarray) -> bool:
    """Whether `blend` gains under `LEAST_GAIN` nats a label over its heaviest member.

    `likelihood` is (copy, member, label). On the first copy, which is whole, the mean gain counts.
    On the others, which have gaps, its upper confidence bound does.
    """
    gains = np.log(blend @ likelihood / likelihood[:, blend.argmax()])
    if (count := gains.shape[1]) < 2:
        return False
    whole, hidden = gains[0], gains[1:].mean(0)
    return bool(max(whole.mean(), hidden.mean() + 2 * sem(hidden) + UNSEEN / count) < LEAST_GAIN)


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
    """Random gaps (row, feature) of cases under a policy, most of which know few views."""
    known = rng.random((COPIED_ROWS, rows.view_of.max() + 1)) < rng.random((COPIED_ROWS, 1)) ** 2
    return ~known[:, rows.view_of] & for_sale
