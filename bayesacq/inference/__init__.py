"""From a PyMC model to a posterior. Nothing here knows about tables."""
