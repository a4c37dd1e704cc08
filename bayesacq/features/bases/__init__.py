"""Functions of the features on which a model is linear."""
