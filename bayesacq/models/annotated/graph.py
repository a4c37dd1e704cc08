"""The annotators in PyMC. `crowds` has the same density in NumPy, and a test holds it to this."""

from itertools import product
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.traversal import get_var_by_name

from bayesacq.beliefs.encoded_table import EncodedTable
from bayesacq.crowds.answers import Said
from bayesacq.crowds.confusions import PATTERN
from bayesacq.crowds.hierarchy import MAX_CHANCE, CrowdHierarchy
from bayesacq.crowds.measurements import SLOPE, VAGUE
from bayesacq.crowds.shared_errors import POWER, REVEALED, split
from bayesacq.inference.isolation import outside_open_models
from bayesacq.models.annotated.errors import Errors
from bayesacq.outcomes.class_likelihood import FLOOR
from bayesacq.outcomes.classes import CHANCES

NAME = "annotators"


def declare(
    model: pm.Model, hierarchy: CrowdHierarchy, rows: EncodedTable, positions: np.ndarray
) -> pm.Model:
    """A copy of the label's model, whose evidence for these rows depends on the annotators."""
    assert rows.said is not None
    said, names = rows.said.of(positions), list(map(str, hierarchy.own))
    coords = {
        "annotator": names,
        "pooled_annotator": np.compress(~hierarchy.has_prior, names).tolist(),
        "annotator_or_all": [*names, "(all)"],
    }
    # PyMC copies no model that has starting values, so they are put back afterwards.
    starts = {rv.name: start for rv, start in model.rvs_to_initial_values.items()}
    model.rvs_to_initial_values = dict.fromkeys(model.rvs_to_initial_values)
    with outside_open_models():
        with model.copy() as copy, pm.Model(NAME, coords=coords):
            of_kind = _measurements if rows.outcome.numeric else _confusions
            evidence = of_kind(copy, hierarchy, said)
        whole = pm.do(copy, evidence, make_interventions_shared=False)
    for each, name in product((model, whole), starts):
        each.set_initval(each[name], starts[name])
    return whole


def variables(
    errors: Errors, draws: np.ndarray, derived: dict[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """These `draws` of the errors and the `derived` arrays, by PyMC name, with the draws first."""
    hierarchy = errors.hierarchy
    found = hierarchy.variables(np.concatenate(errors.chains.points)[draws])
    found |= derived
    return {f"{NAME}::{name}": np.moveaxis(values, -1, 0) for name, values in found.items()}


def _confusions(model: pm.Model, hierarchy: CrowdHierarchy, said: Said) -> dict[str, Any]:
    """Declare `Confusions`, and return the expressions that replace the label model's data."""
    kind, priors, size = hierarchy.kind, hierarchy.priors, said.stated.shape[1]
    pm.modelcontext(None).add_coord("answer", model.coords["class"])
    typical = pm.math.logit(kind.guessing * priors["error"]("error"))
    shared = kind.guessing * priors["shared"]("shared")
    pooled = pm.math.invlogit(_pooled_errors(hierarchy, typical))
    error = _amounts(hierarchy, pooled, _whole_errors(hierarchy), shared).clip(0, MAX_CHANCE)
    revealed = pm.math.invlogit(REVEALED[0] + REVEALED[1] * pm.Normal("revealed_score"))
    confused, ambiguous = split(error[-1], revealed)
    error = error[-1].set(confused)
    bias = priors["bias"]("bias") * pm.ZeroSumNormal(
        "bias_scores", dims=("annotator_or_all", "class")
    )
    pattern = PATTERN * pm.Normal("pattern_scores", dims=("answer", "class"))
    mistakes = pt.exp(pattern + bias[:, :, None] - bias[:, None]) * (1 - np.eye(size))
    mistakes *= (size * error / (1 - error) / mistakes.sum((1, 2)))[:, None, None]
    confusions = (mistakes + np.eye(size)) / (1 + mistakes.sum(1, keepdims=True))
    own, shared = confusions[:-1], confusions[-1]  # (answer, class)
    [p] = get_var_by_name(model.potentials, CHANCES)
    p = pt.stack([1 - p, p], 1) if p.ndim == 1 else p
    power = pm.math.invlogit(POWER[0] + POWER[1] * pm.Normal("power_score"))
    p = pt.concatenate([p.clip(FLOOR, 1), pt.full((1, size), 1 / size)])  # there may be no row yet
    plain, anew = (1 - ambiguous) * p, ambiguous * pt.special.softmax(power * pt.log(p), axis=1)
    looks = (pt.diag(plain.sum(0)) + p.T @ anew) / (plain + anew).sum(0)
    p, anew = p[:-1], anew[:-1]
    pm.Deterministic("confusion", (own @ shared @ looks).mT, dims=("annotator", "class", "answer"))

    votes = said.answers[..., None] == np.arange(size)
    votes = votes.reshape(len(votes), len(hierarchy.own) * size)
    logs = pt.dot(votes.astype(float), pt.log(own).reshape((-1, size)))
    highest = logs.max(1, keepdims=True)
    heard = pt.exp(logs - highest) @ shared
    heard = (1 - ambiguous) * heard + anew / p * (p * heard).sum(1, keepdims=True)
    # A true label is the label model's own to observe. Its row's answers only test the annotators.
    is_known = (said.stated > 0).sum(1) == 1
    tests = heard[is_known.nonzero()[0], said.stated[is_known].argmax(1)]
    pm.Potential("answers", highest.sum() + pt.log(tests).sum())
    given = model["evidence"].get_value()
    return {"evidence": pt.where(is_known[:, None], given, said.stated * heard)}


def _measurements(model: pm.Model, hierarchy: CrowdHierarchy, said: Said) -> dict[str, Any]:
    """Declare `Measurements`, and return the expressions that replace the label model's data."""
    kind: Any = hierarchy.kind
    priors, unit = hierarchy.priors, kind.guessing
    typical = pt.log(priors["error"]("error"))
    shared = priors["shared"]("shared") ** 2
    of_pooled = pt.exp(2 * _pooled_errors(hierarchy, typical))
    variances = _amounts(hierarchy, of_pooled, (_whole_errors(hierarchy) / unit) ** 2, shared)
    bias = priors["bias"]("bias")
    offset = bias * pm.Normal("bias_scores", dims="annotator_or_all")
    slope = SLOPE * bias * pm.Normal("slope_scores", dims="annotator_or_all")
    offset = offset[:-1] + offset[-1]
    own, shared = variances[:-1] + kind.least_variance, variances[-1]
    slope = pm.Deterministic("slope", 1 + slope[:-1] + slope[-1], dims="annotator")
    pm.Deterministic("offset", unit * offset, dims="annotator")
    pm.Deterministic("noise", unit * pt.sqrt(own + slope**2 * shared), dims="annotator")

    has_answered, answered = ~np.isnan(said.answers), said.is_answered
    centred = np.nan_to_num(kind.standardised(said.answers)) - offset
    variance = 1 / ((has_answered * slope**2 / own).sum(1) + 1 / VAGUE)
    mean = variance * (has_answered * centred * slope / own).sum(1)
    # The answers' likelihood is that of their mean, times that of their scatter about it.
    scatter = pm.logp(pm.Normal.dist(slope * mean[:, None], pt.sqrt(own)), centred)
    scatter = (has_answered * scatter).sum(1) + pt.log(variance) / 2
    measured, noise = (part[:, 0] for part in kind.stated(said))
    total = variance + shared + noise
    against_stated = pm.logp(pm.Normal.dist(measured, pt.sqrt(total)), mean)
    pm.Potential("answers", (scatter + against_stated)[answered].sum())
    pooled = measured + noise / total * (mean - measured)
    observed = kind.standardised(model["measured"].get_value())
    stated = model["measurement_variance"].get_value()
    return {
        "measurement_bias": pt.where(answered, unit * (observed - pooled), 0),
        "measurement_variance": pt.where(
            answered, unit**2 * noise * (variance + shared) / total, stated
        ),
    }


def _pooled_errors(hierarchy: CrowdHierarchy, typical: Any) -> Any:
    """The linked errors of the annotators without a prior of their own."""
    scores = pm.Normal("error_scores", dims="pooled_annotator")
    return typical + hierarchy.priors["spread"]("spread") * scores


def _whole_errors(hierarchy: CrowdHierarchy) -> Any:
    """The chances of a mistake, or the deviations, of those who have a prior of their own."""
    priors = ((name, prior) for name, prior in hierarchy.own.items() if prior is not None)
    return pt.as_tensor([prior(f"error of {name}") for name, prior in priors])


def _amounts(hierarchy: CrowdHierarchy, pooled: Any, whole: Any, shared: Any) -> Any:
    """Each annotator's own amount of error, and last the shared one. All arguments are amounts."""
    has_prior = hierarchy.has_prior
    amounts = pt.zeros(len(has_prior))[~has_prior].set(pooled)
    if has_prior.any():
        own, shared = hierarchy.split_shared(whole, shared, whole.min())
        amounts = amounts[has_prior].set(own)
    return pt.concatenate([amounts, shared[None]])
