"""Simulation, comparison, diagnostics and plots, built on the public `Study`."""
