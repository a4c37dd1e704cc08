"""Several models, weighted by how well they predict held-out labels."""
