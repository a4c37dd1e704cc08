"""Simulations, forecasts, estimates, diagnostics, plots and the report, on a public `Study`."""
