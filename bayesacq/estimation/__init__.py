"""Quantities of the full table, and their estimates from rows that were drawn at known chances."""
