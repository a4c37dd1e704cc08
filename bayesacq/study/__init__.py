"""Ranking, stopping, batches and the journal, behind `Study`."""
