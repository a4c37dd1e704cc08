"""A latent-class model of the label and the features together."""
