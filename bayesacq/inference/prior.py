"""Draws from a model's prior."""

import pymc as pm

from bayesacq.inference.compilation import INTERPRETED
from bayesacq.inference.density import Density
from bayesacq.inference.posterior import Posterior

DRAWS = 400


def sample_prior(model: pm.Model) -> Posterior:
    variables = Density(model).reported
    values = pm.draw(variables, DRAWS, random_seed=0, mode=INTERPRETED)
    return Posterior({variable.name: draws for variable, draws in zip(variables, values)})
