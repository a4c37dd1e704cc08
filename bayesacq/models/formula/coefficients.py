"""A formula's variables and their priors: from what is sampled to coefficients in user units."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesacq.arguments import Prior
from bayesacq.beliefs.encoded_table import EncodedTable
from bayesacq.inference.distribution import Distribution
from bayesacq.models.formula.design import Design
from bayesacq.models.formula.terms import INTERCEPT, Common, Term
from bayesacq.models.hyperparameters import Priors

# The scale of the default priors, in logits or in 0.45 of the labels' deviation. It is that of the
# intercept, of each varying term, and of all other terms together.
STRENGTH = 1.5
STANDARD, CENTRED = "standard_effects", "Intercept_centered"
standard_prior = Distribution("StudentT", nu=3, mu=0, sigma=1)  # one effect may dwarf the others
offset_prior = Distribution("Normal", mu=0, sigma=1)
COLLINEAR = 1e-6  # of a column's deviation, if no more is its own
# Names that the outcomes, PyMC and ArviZ use. A term called so becomes "effect_<name>".
TAKEN = {
    "label", "noise", "tails", "dispersion", "steps", "sigma", "alpha", "measured", "evidence",
    "answers", "means", "roots", "pattern", "responsibilities", "bounds", "sides", "class", "row",
    "chain", "draw", "favours", "annotator", "answer", "label_centre", "output_scale",
    "known_class", "measurement_variance", "measurement_bias", "effect_basis", "effect_location",
    STANDARD, CENTRED,
}  # fmt: skip


class Block(NamedTuple):
    """A variable, and how many of the design's columns it has."""

    name: str
    prior: Prior | None
    dims: tuple[str, ...]
    width: int


class Coefficients:
    """The `weights` are sampled. Of the common columns, β = `location` + `basis` · weights.

    A varying coefficient is its weight times its scale. With more than two classes, each but the
    first has its own coefficients.
    """

    def __init__(self, design: Design, priors: Mapping[str, Prior], rows: EncodedTable) -> None:
        common, varying = design.terms.common, design.varying
        self.centre, self.unit = rows.outcome.units
        self.coords: dict[str, list[Any]] = {}
        self.by_class: tuple[str, ...] = ()
        if rows.per_class:
            self.by_class = (_usable(f"{design.table.label}_reduced_dim"),)
            self.coords[self.by_class[0]] = rows.coords["class"][1:]
        self.terms = [self._block(term, priors.get(term.name)) for term in common]
        self.varying = [self._block(term, None) for term in varying]

        is_stated = np.repeat([b.prior is not None for b in self.terms], [t.width for t in common])
        offset = sum(term.at_filled.mean() for term in design.terms.offsets)
        self.location, basis, spreads = _standardised(
            common, is_stated.astype(bool), self.centre - offset, self.unit
        )
        order = np.argsort(is_stated, kind="stable")
        self.basis, self.weights = basis[:, order], []
        if count := int((is_stated == 0).sum()):
            labels = [f"{t.name}[{own}]" if own else t.name for t in common for own in t.labels]
            self.coords["standard_effect"] = [labels[at] for at in order[:count]]
            dims = ("standard_effect", *self.by_class)
            self.weights.append(Block(STANDARD, standard_prior, dims, count))
        for block in (block for block in self.terms if block.prior):
            self.weights.append(block._replace(name=CENTRED) if block.name == INTERCEPT else block)
        self.weights += [
            b._replace(name=f"{b.name}_offset", prior=offset_prior) for b in self.varying
        ]

        scales, first = {}, 0
        scale_of = [np.full(len(order), -1)]
        for term, block in zip(varying, self.varying):
            # Rounded, so that a graph which has to be compiled serves the tables that follow.
            sigma = 2 ** np.log2(STRENGTH * self.unit / term.spreads).round()
            default = Distribution("HalfNormal", sigma=sigma if term.scale_dim else sigma.item())
            prior = priors.get(f"{term.name}_sigma", default)
            scales[f"{block.name}_sigma"] = prior, term.scale_dim and _usable(term.scale_dim)
            scale_of.append(first + term.scale_of_column)
            first += term.n_scales
        self.scales: Priors = scales
        self.scale_of = np.concatenate(scale_of)  # by weight: its place among the scales, or −1
        self.units = np.ones(len(self.scale_of))  # about what each weight's size may be
        self.units[: len(order)] = np.where(is_stated, self.unit / spreads, 1)[order]

    @property
    def n_outputs(self) -> int:
        return len(self.coords[self.by_class[0]]) if self.by_class else 1

    def shape(self, block: Block) -> tuple[int, ...]:
        return tuple(len(self.coords[dim]) for dim in block.dims)

    def declare(self, data: Mapping[str, np.ndarray]) -> tuple[Any, Any]:
        """In the current model: the weights times their scales (weight, output), and the scales."""
        parts = [
            _declared(name, prior, (dim,) if dim else ())
            for name, (prior, dim) in self.scales.items()
        ]
        scales = pt.concatenate([*map(pt.flatten, parts), pt.ones(1)])
        weights = [_declared(*b[:3]).reshape((b.width, self.n_outputs)) for b in self.weights]
        scaled = pt.concatenate(weights) * scales[self.scale_of, None]
        basis, location = (
            pm.Data(name, data[name]) for name in ("effect_basis", "effect_location")
        )
        common = location[:, None] + basis @ scaled[: len(self.location)]
        for block, values in self._by_term(pt.concatenate([common, scaled[len(self.location) :]])):
            if block.name not in pm.modelcontext(None).named_vars:
                pm.Deterministic(
                    block.name, values.reshape(self.shape(block)), dims=block.dims or None
                )
        return scaled, scales[:-1]

    @property
    def data(self) -> dict[str, np.ndarray]:
        return {"effect_basis": self.basis, "effect_location": self.location}

    def of(self, draws: Mapping[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """The design's coefficients (column, output, draw), and the scales (scale, draw)."""
        count = len(draws[self.weights[0].name])
        scales = np.hstack(
            [*(draws[n].reshape(count, -1) for n in self.scales), np.ones((count, 1))]
        ).T
        weights = np.hstack([draws[b.name].reshape(count, b.width, -1) for b in self.weights])
        scaled, common = (
            np.moveaxis(weights, 0, -1) * scales[self.scale_of, None],
            len(self.location),
        )
        scaled[:common] = self.location[:, None, None] + np.tensordot(
            self.basis, scaled[:common], 1
        )
        return scaled, scales[:-1]

    def named(self, draws: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Each term's coefficients, with the draws first."""
        return {
            block.name: np.moveaxis(values, -1, 0).reshape(-1, *self.shape(block))
            for block, values in self._by_term(self.of(draws)[0])
        }

    def _by_term(self, coefficients: Any) -> list[tuple[Block, Any]]:
        blocks = [*self.terms, *self.varying]
        ends = np.cumsum([block.width for block in blocks]).tolist()
        return [(block, coefficients[end - block.width : end]) for block, end in zip(blocks, ends)]

    def _block(self, term: Term, prior: Prior | None) -> Block:
        self.coords |= (coords := {_usable(dim): labels for dim, labels in term.coords.items()})
        return Block(_usable(term.name), prior, (*coords, *self.by_class), term.width)


def _usable(name: str) -> str:
    """PyMC and netCDF read a slash as a path."""
    return f"effect_{name}" if name in TAKEN else name.replace("/", "÷")


def _declared(name: str, prior: Any, dims: tuple[str, ...]) -> Any:
    """One that is fixed, or derived from others, is named all the same."""
    model, value = pm.modelcontext(None), prior(name, **{"dims": dims} if dims else {})
    if name in model.named_vars:
        return value
    shape = [len(model.coords[dim]) for dim in dims]
    return pm.Deterministic(name, pt.full(shape, value, dtype="float64"), dims=dims or None)


def _standardised(
    terms: list[Common], is_stated: np.ndarray, centre: float, unit: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The location and the basis of the common coefficients, and each column's deviation.

    Beside an intercept, all columns are centred. One with the default prior also loses what earlier
    columns of its own variables explain, so that x and x² have the same prior from any origin.
    """
    if not terms:
        return np.empty(0), np.empty((0, 0)), np.empty(0)
    x, of_column = np.hstack([t.at_filled for t in terms]), [t for t in terms for _ in t.labels]
    is_intercept = np.array([term.name == INTERCEPT for term in of_column])
    centring = np.eye(len(of_column)) - np.outer(is_intercept, x.mean(0) * ~is_intercept)
    x = x @ centring
    spreads = np.sqrt((x**2).mean(0))
    spreads = np.where(spreads > 1e-12 * np.abs(centring).max(0), spreads, 1)
    gram, basis = (x / spreads).T @ (x / spreads) / len(x), np.diag(spreads)
    free = np.flatnonzero(~is_stated)
    each = (
        STRENGTH
        * unit
        / np.sqrt(np.where(is_intercept, 1, (~is_stated & ~is_intercept).sum() or 1))
    )
    for at in free:
        own = set(of_column[at].variables)
        before = [j for j in free[free < at] if own.intersection(of_column[j].variables)]
        axis = np.eye(len(gram))[at]
        axis[before] = -np.linalg.lstsq(gram[np.ix_(before, before)], gram[before, at])[0]
        left = np.sqrt(max(axis @ gram @ axis, 0))
        basis[:, at] = each[at] * (axis / left if left > COLLINEAR else np.eye(len(gram))[at])
    location = np.zeros(len(gram))
    if not (is_stated & is_intercept).any():
        means = (x / spreads).mean(0)
        location[free] = centre * np.linalg.lstsq(gram[np.ix_(free, free)], means[free])[0]
    return centring @ (location / spreads), centring @ (basis / spreads[:, None]), spreads
