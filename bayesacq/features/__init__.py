"""What a gap may hold: models of the encoded features."""
