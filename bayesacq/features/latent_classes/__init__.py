"""Latent classes: a mixture of label and features together, with a family for each column."""
