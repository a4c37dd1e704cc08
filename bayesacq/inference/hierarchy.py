"""Reads a model's hierarchy from its graph: which variables are effects, and which scale them.

`u ~ Normal(0, sd)` and `sd * z` with `z ~ Normal(0, 1)` are read alike.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import pymc as pm
from pytensor.graph import ancestors
from pytensor.graph.traversal import toposort
from pytensor.tensor.elemwise import Elemwise

from bayesacq.inference.non_centring import family_of

PRODUCTS = {"Mul", "Dot", "Einsum"}
# Linear in their first input.
SELECTIONS = {
    "DimShuffle", "Reshape", "Subtensor", "AdvancedSubtensor", "AdvancedSubtensor1", "Sum",
    "CumOp", "Neg", "Identity", "ViewOp", "Cast", "SpecifyShape", "Alloc", "TrueDiv", "JoinDims",
    "SplitDims",
}  # fmt: skip
# Linear in all their inputs, but for conditions and positions.
SUMS = {"Add", "Sub", "Join", "MakeVector", "Switch", "IncSubtensor", "AdvancedIncSubtensor"}
SHAPES = {"Shape", "Shape_i"}
UNBOUNDED = {"zerosum", "ordered"}  # transforms whose variables may have either sign


@dataclass(frozen=True)
class Hierarchy:
    """Sets of a model's free variables. All but `parents` are empty if it learns no scale."""

    effects: frozenset[Any] = frozenset()  # whose spread is learned
    scales: frozenset[Any] = frozenset()  # on which that spread depends
    parents: frozenset[Any] = frozenset()  # on which a prior depends, and that are no effects


def find_hierarchy(model: pm.Model) -> Hierarchy:
    free = set(model.free_RVs)
    pairs = [*_centred(model), *_non_centred(model)]
    effects = {effect for effect, _ in pairs}
    scales = free & set(ancestors([scale for _, scale in pairs]))
    parents = free & set(ancestors([part for rv in free for part in rv.owner.inputs]))
    return Hierarchy(frozenset(effects - scales), frozenset(scales), frozenset(parents - effects))


def _centred(model: pm.Model) -> Iterator[tuple[Any, Any]]:
    """Pairs (effect, scale) where the scale sets a parameter of the prior, not its location."""
    for rv in model.free_RVs:
        # A prior that brings coordinates of its own has seen to its funnel.
        if not hasattr(rv.tag, "sampling_transform"):
            location = family.location if (family := family_of(rv)) else None
            spread = [part for at, part in enumerate(rv.owner.inputs) if at != location]
            for scale in set(ancestors(spread, model.free_RVs)).intersection(model.free_RVs):
                yield rv, scale


@dataclass(frozen=True)
class _Term:
    """How an expression depends on the free variables."""

    variables: frozenset[Any] = frozenset()
    linear_in: frozenset[Any] = frozenset()  # of those that may be effects
    scaled_by: frozenset[Any] = frozenset()
    has_features: bool = False


def _non_centred(model: pm.Model) -> Iterator[tuple[Any, Any]]:
    """Pairs (effect, scale) where the scale multiplies something linear in the effect.

    A scale is bounded, or has passed through a function such as exp without meeting the features.
    So the layers of a network, and the factors of a low-rank matrix, do not scale each other.
    """
    terms = {v: _Term(has_features=v.dtype.startswith("float")) for v in model.data_vars}
    for rv in model.free_RVs:
        own = frozenset([rv])
        if hasattr(rv.tag, "is_hyperparameter"):  # the likelihood's own
            continue
        transform = model.rvs_to_transforms[rv]
        if transform is None or getattr(transform, "name", None) in UNBOUNDED:
            terms[rv] = _Term(own, linear_in=own if rv.ndim else frozenset())
        else:
            terms[rv] = _Term(own, scaled_by=own)
    outputs = [*model.deterministics, *model.observed_RVs]
    for node in toposort(outputs, blockers=model.free_RVs):
        if (name := _operation(node.op)) in SHAPES:
            continue
        parts = [terms.get(part, _Term()) for part in node.inputs]
        variables = _union(part.variables for part in parts)
        has_features = any(part.has_features for part in parts)
        linear_in: frozenset[Any] = frozenset()
        scaled_by: frozenset[Any] = frozenset()
        if name in PRODUCTS | SUMS | SELECTIONS:
            linear = parts[:1] if name in SELECTIONS else parts
            linear_in = _union(part.linear_in for part in linear)
            # A scale that has met its effect is spent.
            scaled_by = _union(part.scaled_by for part in parts if not part.linear_in)
            if name in PRODUCTS or name == "TrueDiv":
                yield from ((effect, scale) for effect in linear_in for scale in scaled_by)
            elif name in SUMS and has_features:
                scaled_by = frozenset()
        elif not has_features:
            scaled_by = variables
        for output in node.outputs:
            terms.setdefault(output, _Term(variables, linear_in, scaled_by, has_features))


def _operation(op: Any) -> str:
    """The name of what an op computes, whether or not it is applied to each entry of a batch."""
    inner = op.scalar_op if isinstance(op, Elemwise) else getattr(op, "core_op", op)
    return type(inner).__name__


def _union(sets: Iterable[frozenset[Any]]) -> frozenset[Any]:
    return frozenset().union(*sets)
