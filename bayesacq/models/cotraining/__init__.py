"""Bayesian co-training: a classifier for each view, tied by unlabelled rows."""

from bayesacq.compat.names import former_names

__getattr__ = former_names(__name__)
