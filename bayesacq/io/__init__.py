"""Tables, settings and worklists as files."""
