"""A Gaussian mixture over the features, blind to the label."""
