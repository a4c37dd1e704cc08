"""What a decision loses, and so what knowing more would save."""
