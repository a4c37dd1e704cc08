"""The mixture over features, the classifiers, and their fit to a table."""
