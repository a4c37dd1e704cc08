"""What several checks share: their significance level, and the members that they judge."""

from bayesacq.beliefs.belief import Belief
from bayesacq.study.study import Study

SIGNIFICANCE = 0.01
MIN_WEIGHT = 0.25  # of the heaviest member's: a lighter one's faults hardly move the average


def heavy_members(study: Study) -> dict[str, Belief]:
    """The fits of the members that read features, less any under `MIN_WEIGHT` of the heaviest."""
    models, fits = study.parts.as_classifier.members, study.fit.weighted_members
    names = [name for name in fits if name not in models or models[name].reads_features]
    weights = study.fit.model_weights[names or list(fits)]
    return {name: fits[name] for name in weights.index[weights >= MIN_WEIGHT * weights.max()]}
