"""Tables, their encoding, what is for sale in them, and the files they come from."""
