"""A sparse Gaussian process, with learned length scales and gaps integrated out."""
