"""Several models as one posterior, in which each has the weight of its evidence."""
