"""Bayesian co-training: a classifier for each view, tied by unlabelled rows."""
