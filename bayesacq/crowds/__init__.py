"""How annotators err: their priors, the likelihood of their answers, and its draws."""
