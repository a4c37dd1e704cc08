"""Advice for one case at a time: which test next, or stop and decide. The posterior is fixed.

`policy` is the interface. `price_list` turns cases into `states`, `outlook` values a test's
outcomes, and `search` chooses among sequences of tests. `simplifying` fits `rules` to those
choices, which gives a `pathway` to print.
"""
