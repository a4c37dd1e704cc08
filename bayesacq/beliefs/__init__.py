"""What is believed of every label and gap, and how imagined answers would change it."""
