"""Predictions from draws of a formula's coefficients."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bayesacq.beliefs.encoded_table import EncodedTable
from bayesacq.features.gaussian_mixture.components import BLOCK, Conditional
from bayesacq.models.formula.coefficients import Coefficients
from bayesacq.models.formula.density import centred_logits
from bayesacq.models.formula.design import Design
from bayesacq.outcomes.outcome import LinearOutput
from bayesacq.parallel import blocks


@dataclass(frozen=True, eq=False)
class FormulaPredictor:
    """Gives the outcome's parameters for any rows. Its arrays are in the model's output units."""

    design: Design
    coefficients: np.ndarray  # (column, output, draw)
    variances: np.ndarray  # (scale, draw), summed over outputs
    centre: float
    posterior_draws: Mapping[str, np.ndarray]  # for the outcome's own parameters

    coupling = None

    @classmethod
    def of(cls, design: Design, own: Coefficients, draws: Mapping[str, np.ndarray]) -> Self:
        (values, scales), (outputs, spread) = own.of(draws), centred_logits(own.n_outputs)
        of_offsets = np.ones((len(design.terms.offsets), outputs.shape[1], values.shape[-1]))
        every = np.concatenate([outputs.T @ values, of_offsets]) / own.unit
        variances = outputs.shape[1] * (spread * scales / own.unit) ** 2
        return cls(design, every, variances, own.centre / own.unit, draws)

    def __call__(
        self, rows: EncodedTable, x: np.ndarray, positions: np.ndarray, draws: Any
    ) -> np.ndarray:
        outcome, coefficients = rows.outcome, self.coefficients[..., draws]
        own = {name: self.posterior_draws[name][draws] for name in outcome.own_parameters}
        variances, flat = self.variances[:, draws], coefficients.reshape(len(coefficients), -1)
        result = np.empty((len(x), rows.n_classes or 2 + len(own), coefficients.shape[-1]), "f4")

        def fill(at: np.ndarray, gaps: Conditional | None = None) -> None:
            expansion = self.design.expand(x[at], rows.covariates.iloc[positions[at]], gaps)
            means, deviations, varied, unexplained = expansion
            shape, variance = (*means.shape[:2], *coefficients.shape[1:]), None
            mean = (means.reshape(-1, len(flat)) @ flat - self.centre).astype("f4").reshape(shape)
            if len(varied) or unexplained.any():
                variance = (unexplained @ variances).astype("f4")
            if len(varied):
                apart = deviations.reshape(-1, len(varied)).astype("f4") @ flat[varied].astype("f4")
                apart = apart.reshape(*shape[:2], -1, shape[-1])
                variance += np.einsum("nkqs,nkqs->nks", apart, apart)
            shares = np.ones((len(at), 1), "f4") if gaps is None else gaps.responsibilities
            eta = LinearOutput(mean, variance, shares, pattern=np.arange(len(at)))
            result[at] = outcome.parameters(eta, own)

        has_gaps = np.isnan(x[:, self.design.integrated]).any(1)
        whole, partial = np.flatnonzero(~has_gaps), np.flatnonzero(has_gaps)
        for block in blocks(len(whole), BLOCK // max(flat.shape)):
            fill(whole[block])
        if len(partial):
            width = self.design.n_points * (sum(flat.shape) + x.shape[1])
            rows.mixture.components.map(lambda at, gaps: fill(partial[at], gaps), x[partial], width)
        return result
