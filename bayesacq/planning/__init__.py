"""Gains meet prices: ranking, batches, bundles and stopping."""
