"""What a label is: its likelihood in PyMC, and its predictive distribution in NumPy."""
