"""A formula on one reference table, as a PyMC model and as array code."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesacq.arguments import Prior
from bayesacq.beliefs.encoded_table import EncodedTable
from bayesacq.features.gaussian_mixture.components import Conditional
from bayesacq.inference.density import Density
from bayesacq.inference.scalar_priors import ScalarPrior, recognise
from bayesacq.models.declared import DeclaredModel, closed_form_likelihood, label_data
from bayesacq.models.fit import Fit
from bayesacq.models.formula.coefficients import Coefficients
from bayesacq.models.formula.density import FormulaDensity, centred_logits
from bayesacq.models.formula.design import Design, Expansion
from bayesacq.models.formula.predictor import FormulaPredictor
from bayesacq.models.hyperparameters import LogParameters
from bayesacq.models.joint.declaration import Choices
from bayesacq.models.linear import linear_output
from bayesacq.models.linear_likelihood import LinearLikelihood

NEGLIGIBLE = 1e-4  # an axis of a row's gaps is dropped if a unit weight moves the output less


class DeclaredFormula(DeclaredModel):
    def __init__(self, design: Design, priors: Mapping[str, Prior], rows: EncodedTable) -> None:
        self.design, self.coefficients = design, Coefficients(design, priors, rows)

    @property
    def name(self) -> str:
        return "Formula"

    def data(self, rows: EncodedTable, model: pm.Model | None = None) -> dict[str, np.ndarray]:
        own = label_data(rows, rows.training)
        return {**self._linear_features(rows).data, **self.coefficients.data, **own}

    @property
    def tunes_to_labels(self) -> bool:
        return bool(self.design.terms.spatial)

    def declare(self, rows: EncodedTable) -> pm.Model:
        data, outcome = self.data(rows), rows.outcome
        with pm.Model(coords={"class": rows.coords["class"], **self.coefficients.coords}) as model:
            weights, scales = self.coefficients.declare(data)
            outputs, spread = centred_logits(self.coefficients.n_outputs)
            fixed = (
                spread * pt.concatenate([scales, pt.ones(1)])[:, None] * np.ones(outputs.shape[1])
            )
            every = pt.concatenate([weights @ outputs, fixed])
            outcome.observe(linear_output(data, every if rows.per_class else every[:, 0], 0), data)
        return model

    def closed_form(self, rows: EncodedTable) -> Callable[[EncodedTable], Density] | None:
        own = self.coefficients
        hyper = LogParameters.recognised(own.scales, replace(rows, coords=own.coords))
        priors = [
            recognise(block.prior, block.name, own.coords, dims=block.dims or None)
            for block in own.weights
            if block.prior
        ]
        usable = [prior for prior in priors if prior is not None and not prior.positive]
        if hyper is None or len(usable) < len(priors):
            return None
        return partial(self._density, hyper, usable)

    def predictor(self, fit: Fit) -> FormulaPredictor:
        return FormulaPredictor.of(self.design, self.coefficients, fit.posterior.draws)

    def groups(self, fit: Fit) -> dict[Any, list[Any]]:
        by = (each for term in self.design.terms.grouped for each in term.by)
        return {each.name: each.group_names for each in by if not each.is_in_view}

    def derived_draws(self, fit: Fit) -> dict[str, np.ndarray]:
        draws = fit.posterior.draws
        held = {name: np.full(fit.n_draws, value) for name, value in self._kernel_values.items()}
        return self.coefficients.named(draws) | held | fit.rows.outcome.usual_parameters(draws)

    def declare_derived(self, fit: Fit) -> None:
        own = fit.rows.outcome.usual_parameters(pm.modelcontext(None).named_vars)
        for name, value in (self._kernel_values | own).items():
            pm.Deterministic(name, pt.as_tensor(value, dtype="float64"))

    def data_at(self, rows: EncodedTable, model: pm.Model, choices: Choices) -> dict[str, Any]:
        raise NotImplementedError(
            "A Formula's terms are computed outside PyMC, so it has no `joint_model` where "
            "labelled rows have gaps. `model` has those gaps integrated out."
        )

    @property
    def _kernel_values(self) -> dict[str, float]:
        """Each spatial term's `nu` and `range`, which are the same in all draws."""
        kernels = self.design.kernels.items()
        return {f"{name}_{n}": float(v) for name, own in kernels for n, v in zip(own._fields, own)}

    def _density(
        self, hyper: LogParameters, priors: Sequence[ScalarPrior], rows: EncodedTable
    ) -> Density:
        linear = self._linear_features(rows)
        labels = closed_form_likelihood(rows, linear.responsibilities)
        given = self.coefficients, hyper, priors, LinearLikelihood(linear.data, labels)
        return FormulaDensity(partial(self.declare, rows), *given)

    def _linear_features(self, rows: EncodedTable) -> Conditional:
        """The training rows as a linear model's features, laid out as `FormulaDensity` says."""
        x, covariates = rows.x[rows.training], rows.covariates.iloc[rows.training]
        has_gaps = np.isnan(x[:, self.design.integrated]).any(1)
        parts = [(~has_gaps, self.design.expand(x[~has_gaps], covariates[~has_gaps]))]
        shares = np.ones((len(x), 1))
        if has_gaps.any():
            gaps = rows.gaps(x[has_gaps])
            parts.append((has_gaps, self.design.expand(x[has_gaps], covariates[has_gaps], gaps)))
            shares = np.full((len(x), size := gaps.means.shape[1]), 1 / size)
            shares[has_gaps] = gaps.responsibilities
        moments = [(at, *self._moments(expansion)) for at, expansion in parts]
        width, most = moments[0][1].shape[-1], max(own.shape[2] for *_, own in moments)
        means, roots = np.zeros((*shares.shape, width)), np.zeros((*shares.shape, most or 1, width))
        for at, own_means, own_roots in moments:
            means[at], roots[at, :, : own_roots.shape[2]] = own_means, own_roots
        is_spread = roots.any((1, 2, 3))
        roots = np.concatenate([np.zeros((1, *roots.shape[1:])), roots[is_spread]])
        return Conditional(shares, means, roots, is_spread.cumsum() * is_spread, np.zeros(len(x)))

    def _moments(self, expansion: Expansion) -> tuple[np.ndarray, np.ndarray]:
        """The mean (row, component, column) and a root (…, axis, column) of the covariance.

        The columns are those of `FormulaDensity`'s likelihood, in the units of the model's output.
        """
        own, (means, deviations, varied, unexplained) = self.coefficients, expansion
        common, weights, scales = len(own.location), len(own.units), unexplained.shape[-1]
        features = np.eye(means.shape[-1], weights + scales + 1)
        features[weights:], features[weights:, -1] = 0, 1  # the offsets
        features[:common, :common], features[:common, -1] = own.basis, own.location
        features /= own.unit
        means = means @ features
        means[..., -1] -= own.centre / own.unit
        roots = np.zeros((*means.shape[:2], scales * bool(unexplained.any()), means.shape[-1]))
        for at in range(roots.shape[2]):
            roots[:, :, at, weights + at] = np.sqrt(unexplained[..., at]) / own.unit
        if len(varied):  # as few axes as the gaps need, which is far fewer than their points
            sizes = np.pad(own.units, (0, scales + 1), constant_values=1)
            spread = deviations @ features[varied] * sizes
            used = spread.any((0, 1, 2))
            left, values, _ = np.linalg.svd(spread[..., used], full_matrices=False)
            axes = (left * (values > NEGLIGIBLE)[..., None, :]).mT @ spread / sizes
            roots = np.concatenate([roots, axes[:, :, axes.any((0, 1, 3))]], 2)
        return means, roots
