"""What is believed of labels and gaps, as posterior draws, and how answers change it."""
