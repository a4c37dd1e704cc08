"""The joint likelihood as one PyMC model, which the fast path is held to.

A labelled row's gaps are variables, so the label's model sees complete rows and approximates
nothing. Flags and categories that labels chose to measure are summed over instead: each has log
odds that are linear in the other features.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.pytensorf import rvs_in_graph

from bayesacq.beliefs.encoded_table import EncodedTable
from bayesacq.features.gaussian_mixture.components import Components
from bayesacq.features.gaussian_mixture.model import (
    MixtureVariables,
    declare_variables,
    pattern_data,
)
from bayesacq.features.levels import Levels
from bayesacq.inference.compilation import INTERPRETED

RULED_OUT = -1e9  # a log chance; minus infinity would spoil the gradient
LEAST_SHARE = 1e-100  # so would a share of zero, in a likelihood that takes its logarithm
LEVEL_SCALE = 3.0  # of the levels' intercepts, which leaves room for one in a thousand


class Choices(NamedTuple):
    """Each training row, completed with every combination of the summed columns' levels."""

    x: Any  # (row, combination, feature)
    shares: Any  # (row, combination): its chance, given the rest of the row
    size: int  # the number of combinations


def declare_joint(
    model: pm.Model, rows: EncodedTable, data_at: Callable[[Choices], dict[str, Any]]
) -> pm.Model:
    """`model`, with the data that `data_at` names computed from the mixture's variables."""
    initial = {rv.name: value for rv, value in model.rvs_to_initial_values.items()}
    model.rvs_to_initial_values.update(dict.fromkeys(model.free_RVs))  # `pm.do` cannot copy them
    with model, pm.Model("mixture"):
        choices, starts = _declare_features(rows)
    data = {name: _as_data(value, model[name]) for name, value in data_at(choices).items()}
    joint = pm.do(model, data)
    for name, value in (initial | starts).items():
        joint.set_initval(joint[name], value)
    for name in data:  # stored with every draw, they would be many times as large as the rest
        if joint[name] in joint.deterministics:
            joint.deterministics.remove(joint[name])
    return joint


def _as_data(value: Any, replaced: Any) -> Any:
    """`value` as an expression if it depends on variables, or else as an array for `pm.Data`."""
    value = pt.as_tensor(value).astype(replaced.dtype)
    return value if rvs_in_graph([value]) else value.eval(mode=INTERPRETED)


def _declare_features(rows: EncodedTable) -> tuple[Choices, dict[str, np.ndarray]]:
    """Declare the features' likelihood. Returns the completed rows, and the initial values."""
    fit, columns, labelled = rows.mixture, rows.summed_levels, len(rows.training)
    x = rows.x[np.append(rows.training, np.setdiff1d(fit.sample, rows.training))]
    summed = np.array([feature for levels in columns for feature in levels.features], int)
    others = np.setdiff1d(np.arange(x.shape[1]), summed)
    is_completed = (np.arange(len(x)) < labelled) | ~np.isnan(x[:, summed]).all(1)
    gaps = np.isnan(x[:, others]) & is_completed[:, None]

    mixture = _declare_mixture(rows, others)
    cells, initial = pt.as_tensor(np.nan_to_num(x[:, others])), dict(mixture.initial)
    if gaps.any():
        values = pm.Flat("gaps", shape=int(gaps.sum()))
        cells = cells[gaps.nonzero()].set(values)
        initial[values.name] = fit.components.moments(x)[0][:, others][gaps]
    log_density = mixture.log_density(cells, **pattern_data(gaps | ~np.isnan(x[:, others])))

    combinations = np.array(list(np.ndindex(*map(len, columns))), int)
    points, log_joint = np.empty((len(combinations), 0)), pt.logsumexp(log_density, 1)[:, None]
    for at, (levels, level) in enumerate(zip(columns, combinations.T)):
        log_chances = _log_chances(f"level_slopes_{at}", rows, levels, cells, points)
        log_joint += log_chances[:, np.arange(len(level)), level]
        points = np.hstack([points, levels.points[level]])
    contradicts = (np.abs(x[:, None, summed] - points) > 1e-9).any(-1)
    log_joint += RULED_OUT * contradicts
    pm.Potential("rows", pt.logsumexp(log_joint, 1).sum())

    complete = pt.zeros((labelled, len(points), x.shape[1]))
    complete = complete[..., others].set(cells[:labelled, None])[..., summed].set(points)
    shares = pt.special.softmax(log_joint[:labelled], 1) + LEAST_SHARE
    return Choices(complete, shares, len(points)), initial


def _declare_mixture(rows: EncodedTable, features: np.ndarray) -> MixtureVariables:
    """Declare the mixture over these features, starting at the fitted one."""
    fit, block = rows.mixture, np.ix_(features, features)
    structure = replace(
        fit.structure,
        variances=fit.structure.variances[features],
        linked=fit.structure.linked[block],
        rank=fit.structure.rank and min(fit.structure.rank, len(features)),
    )
    at = fit.by_em if fit.settings.inference else fit.components  # pooled draws have more parts
    start = Components(at.weights, at.means[:, features], at.covariances[:, *block])
    return declare_variables(structure, fit.settings.priors, start, "mixture_feature")


def _log_chances(
    name: str, rows: EncodedTable, levels: Levels, cells: Any, earlier: np.ndarray
) -> Any:
    """log P(level | `cells`, the `earlier` summed columns), shaped (row, combination, level)."""
    width = cells.type.shape[1]
    # The slopes' prior is worth as many rows as the covariances' is.
    per_row = (1 - levels.shares @ levels.shares) / (len(levels) - 1)
    scale = (rows.mixture.structure.shrinkage * per_row) ** -0.5
    scales = np.append(LEVEL_SCALE, np.full(width + earlier.shape[1], scale))
    slopes = pm.ZeroSumNormal(name, scales[:, None], shape=(len(scales), len(levels)))
    by_row = slopes[0] + cells @ slopes[1 : 1 + width]
    return pt.special.log_softmax(by_row[:, None] + earlier @ slopes[1 + width :], -1)
