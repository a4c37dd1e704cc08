"""How annotators err: their priors, and the likelihood of their answers."""
