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
from bayesacq.models.formula.terms import INTERCEPT, Common, Term, Varying
from bayesacq.models.hyperparameters import Priors

# The scale of the default priors, in logits or in 0.45 of the labels' deviation. It is that of the
# intercept, of each varying term, and of all other terms together.
STRENGTH = 1.5
STANDARD, CENTRED = "standard_effects", "Intercept_centered"
standard_prior = Distribution("StudentT", nu=3, mu=0, sigma=1)  # one effect may dwarf the others
offset_prior = Distribution("Normal", mu=0, sigma=1)
COLLINEAR = 1e-6  # a column is collinear if earlier ones leave less than this of its deviation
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
    """The map from the sampled variables, `weights` and `scales`, to the design's coefficients.

        common coefficients = location + basis · their weights
        a varying coefficient = its weight · its scale

    The weights are in this order: the common columns with the default prior, those with a stated
    one, and the varying ones. With more than two classes, each but the first has its own.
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

        is_stated = np.array(
            [b.prior is not None for b in self.terms for _ in range(b.width)], bool
        )
        offset = sum(term.at_filled.mean() for term in design.terms.offsets)
        self.location, basis, spreads = _standardised(
            common, is_stated, self.centre - offset, self.unit
        )
        order = np.argsort(is_stated, kind="stable")
        self.basis = basis[:, order]
        labels = [f"{t.name}[{own}]" if own else t.name for t in common for own in t.labels]
        self.weights = self._weight_blocks([labels[at] for at in np.flatnonzero(~is_stated)])

        self.scales: Priors = {
            f"{block.name}_sigma": (
                priors.get(f"{term.name}_sigma", self._default_scale(term)),
                term.scale_dim and _usable(term.scale_dim),
            )
            for term, block in zip(varying, self.varying)
        }
        firsts = np.cumsum([0, *(term.n_scales for term in varying)])
        of_varying = (first + term.scale_of_column for first, term in zip(firsts, varying))
        # By weight: its position among the scales or else −1, and its rough size.
        self.scale_of = np.concatenate([np.full(len(order), -1), *of_varying])
        self.units = np.ones(len(self.scale_of))
        self.units[: len(order)] = np.where(is_stated, self.unit / spreads, 1)[order]

    @property
    def n_outputs(self) -> int:
        return len(self.coords[self.by_class[0]]) if self.by_class else 1

    def shape(self, block: Block) -> tuple[int, ...]:
        return tuple(len(self.coords[dim]) for dim in block.dims)

    def declare(self, data: Mapping[str, np.ndarray]) -> tuple[Any, Any]:
        """Declare all variables. Returns weights times scales (weight, output), and the scales."""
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
        scaled = np.moveaxis(weights, 0, -1) * scales[self.scale_of, None]
        common = scaled[: len(self.location)]
        common[:] = self.location[:, None, None] + np.tensordot(self.basis, common, 1)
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

    def _weight_blocks(self, standard_labels: list[str]) -> list[Block]:
        """The sampled variables. All columns with the default prior are one, with these labels."""
        blocks = []
        if standard_labels:
            self.coords["standard_effect"] = standard_labels
            dims = ("standard_effect", *self.by_class)
            blocks.append(Block(STANDARD, standard_prior, dims, len(standard_labels)))
        for block in self.terms:
            if block.prior is not None:
                blocks.append(block._replace(name=CENTRED) if block.name == INTERCEPT else block)
        return blocks + [
            b._replace(name=f"{b.name}_offset", prior=offset_prior) for b in self.varying
        ]

    def _default_scale(self, term: Varying) -> Prior:
        # A power of two, so that a graph which has to be compiled serves the tables that follow.
        sigma = 2 ** np.log2(STRENGTH * self.unit / term.spreads).round()
        return Distribution("HalfNormal", sigma=sigma if term.scale_dim else sigma.item())


def _usable(name: str) -> str:
    """A name that is not taken, and has no slash, which PyMC and netCDF read as a path."""
    return f"effect_{name}" if name in TAKEN else name.replace("/", "÷")


def _declared(name: str, prior: Any, dims: tuple[str, ...]) -> Any:
    """The prior's variable. If it is fixed or derived, a Deterministic gives it the name."""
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
    n_default = (~is_stated & ~is_intercept).sum() or 1
    prior_scale = STRENGTH * unit / np.sqrt(np.where(is_intercept, 1, n_default))
    for at in free:
        own = set(of_column[at].variables)
        before = [j for j in free[free < at] if own.intersection(of_column[j].variables)]
        axis = np.eye(len(gram))[at]
        axis[before] = -np.linalg.lstsq(gram[np.ix_(before, before)], gram[before, at])[0]
        left = np.sqrt(max(axis @ gram @ axis, 0))
        basis[:, at] = prior_scale[at] * (
            axis / left if left > COLLINEAR else np.eye(len(gram))[at]
        )
    location = np.zeros(len(gram))
    if not (is_stated & is_intercept).any():
        means = (x / spreads).mean(0)
        location[free] = centre * np.linalg.lstsq(gram[np.ix_(free, free)], means[free])[0]
    return centring @ (location / spreads), centring @ (basis / spreads[:, None]), spreads
