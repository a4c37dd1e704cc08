"""Predictions from draws of a Gaussian process."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesacq.beliefs.encoded_table import EncodedTable
from bayesacq.features.bases.kernel import KernelBasis
from bayesacq.models.gaussian_process.cells import predictor_moments
from bayesacq.models.gaussian_process.density import summed_variance
from bayesacq.models.linear_density import centred
from bayesacq.outcomes.outcome import LinearOutput

MANY_ROWS = 500  # from which on the kernel is in single precision, for speed; it then errs by 1e-6


@dataclass(frozen=True, eq=False)
class ProcessPredictor:
    """Predicts from draws. Draws with equal length scales, as under `Laplace`, share a basis."""

    bases: list[KernelBasis]
    basis_of: np.ndarray  # (draw,)
    weights: np.ndarray  # (term, output, draw)
    variances: np.ndarray  # (draw,): amplitude², summed over outputs
    posterior_draws: Mapping[str, np.ndarray]  # for the outcome's own parameters

    coupling = None

    @classmethod
    def from_draws(
        cls,
        rows: EncodedTable,
        inducing: np.ndarray,
        scales: np.ndarray,
        draws: Mapping[str, np.ndarray],
    ) -> "ProcessPredictor":
        """`scales` are the length scales (draw, feature)."""
        is_new = np.append(True, (scales[1:] != scales[:-1]).any(1))
        bases = [KernelBasis(rows.mixture, inducing, own) for own in scales[is_new]]
        values = centred(draws["values"].reshape(len(scales), -1, len(inducing)), 1)
        runs = np.split(values, np.flatnonzero(is_new)[1:])
        weights = [np.tensordot(b.whitening, run.T, 1) for b, run in zip(bases, runs)]
        variances = summed_variance(values.shape[1]) * draws["amplitude"] ** 2
        return cls(bases, is_new.cumsum() - 1, np.dstack(weights).astype("f4"), variances, draws)

    def __call__(
        self, rows: EncodedTable, x: np.ndarray, positions: np.ndarray, draws: Any
    ) -> np.ndarray:
        precision = "f4" if len(x) >= MANY_ROWS else "f8"
        moments = [moment.astype(precision) for moment in predictor_moments(x, rows)]
        weights, variances = self.weights[..., draws], self.variances[draws].astype("f4")
        used, basis_of = np.unique(self.basis_of[draws], return_inverse=True)

        def project(basis: int, chosen: Any) -> tuple[np.ndarray, np.ndarray]:
            terms, unexplained = self.bases[basis].expand_moments(*moments)
            mean = np.tensordot(terms.astype("f4", copy=False), weights[..., chosen], 1)
            return mean, np.outer(unexplained.astype("f4").clip(0), variances[chosen])

        if len(used) == 1:
            mean, variance = project(used[0], slice(None))
        else:
            mean = np.empty((len(x), *weights.shape[1:]), "f4")
            variance = np.empty((len(x), len(basis_of)), "f4")
            for at, basis in enumerate(used):
                chosen = basis_of == at
                mean[..., chosen], variance[:, chosen] = project(basis, chosen)
        own = {name: self.posterior_draws[name][draws] for name in rows.outcome.own_parameters}
        one = np.ones((len(x), 1), "f4")
        eta = LinearOutput(mean[:, None], variance[:, None], one, pattern=np.arange(len(x)))
        return rows.outcome.parameters(eta, own)

    def __setstate__(self, stored: dict[str, Any]) -> None:
        vars(self).update(stored)
        if len(self.variances) != len(self.basis_of):  # earlier releases had one for each basis
            vars(self)["variances"] = self.variances[self.basis_of]
