"""Reproduces the figures in docs/benchmarks.md: `python -m benchmarks --help`."""
