"""The default priors. docs/methods.md says how they were chosen."""

from bayesacq.inference.distribution import Distribution

# With the ridge turned off, separable classes would still need weights to be finite.
VAGUE_PRECISION = 1e-3

# MarginalLogistic
ridge_prior = Distribution("Gamma", alpha=2, beta=4)  # logits with a deviation of about 1 to 3
slight_ridge_prior = Distribution("LogNormal", mu=-4, sigma=2)  # for large weights that cancel
# Signal tends to follow the features' main axes, but need not.
alignment_prior = Distribution("Normal", mu=0.8, sigma=1)
# A few labels hardly move it, yet a rare class can be believed.
intercept_prior = Distribution("StudentT", nu=3, mu=0, sigma=0.65)

# CoTraining
view_ridge_prior = Distribution("Gamma", alpha=1, beta=50)  # weak: agreement shrinks logits too
# With 70 features a view, logits that differ by about a half.
agreement_prior = Distribution("Gamma", alpha=3, beta=3000)
graph_prior = Distribution("Gamma", alpha=1, beta=1000)  # slight, unless the labels ask for more

# JointMixture. Each is wide, so that a column that tells nothing apart can drop out.
class_strength_prior = Distribution("LogNormal", mu=2, sigma=2)
component_strength_prior = Distribution("LogNormal", mu=1.5, sigma=2)
shape_strength_prior = Distribution("LogNormal", mu=2.5, sigma=1)
residual_prior = Distribution("LogNormal", mu=-0.3, sigma=0.5)

# GaussianProcess
amplitude_prior = Distribution("LogNormal", mu=1, sigma=0.7)
# Short, since in an average the linear model covers what is smooth.
length_scale_prior = Distribution("LogNormal", mu=-0.4, sigma=0.4)
relevance_prior = Distribution("LogNormal", mu=0, sigma=1)
