"""The default priors. docs/methods.md says how they were chosen."""

from bayesacq.inference.distribution import ByOutcome, Distribution

# With the ridge turned off, separable classes would still need weights to be finite.
VAGUE_PRECISION = 1e-3

# MarginalLogistic
# Logits with a deviation under 0.3 one time in four, which is next to no signal, and over 8, which
# is nearly separable, one time in seventeen.
# A number's unit is set by its labels' own spread, which a signal can hardly pass. Under a log link
# the same tail would give a few draws with huge means.
ridge_prior = ByOutcome(
    Distribution("LogNormal", mu=0.5, sigma=3), Distribution("LogNormal", mu=0.6, sigma=1.6)
)
# Signal tends to follow the features' main axes, but need not.
alignment_prior = Distribution("Normal", mu=0.8, sigma=1)
# Half of real tables lie beyond ±1.9, most of them for a rare class.
intercept_prior = Distribution("StudentT", nu=3, mu=0, sigma=1.5)

# CoTraining, after Krishnapuram and others (2004)
# Mostly weak, since agreement shrinks logits too. One time in seven a view has next to no signal.
view_ridge_prior = Distribution("InverseGamma", alpha=0.3, beta=0.01)
# With 70 features a view, logits that differ by about a half.
agreement_prior = Distribution("Gamma", alpha=3, beta=3000)
# Near the size that the canonical correlations imply, unless the labels say otherwise.
shared_prior = Distribution("Gamma", alpha=1, beta=0.5)
graph_prior = Distribution("Gamma", alpha=1, beta=1000)  # slight, unless the labels ask for more

# JointMixture. Each is wide, so that a column that tells nothing apart can drop out.
class_strength_prior = Distribution("LogNormal", mu=2, sigma=2)
component_strength_prior = Distribution("LogNormal", mu=1.5, sigma=2)
shape_strength_prior = Distribution("LogNormal", mu=2.5, sigma=1)
residual_prior = Distribution("LogNormal", mu=-0.3, sigma=0.5)

# GaussianProcess
amplitude_prior = ByOutcome(  # real tables lie from 1 to 60, and most numbers from 2 to 5
    Distribution("LogNormal", mu=1.2, sigma=1.5), Distribution("LogNormal", mu=0.6, sigma=0.8)
)
length_scale_prior = Distribution("LogNormal", mu=0.3, sigma=0.4)  # real ones lie from 0.45 to 2.8
relevance_prior = Distribution("LogNormal", mu=0, sigma=1)
