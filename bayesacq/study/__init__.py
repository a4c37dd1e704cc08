"""`Study` and what stands behind it: its state, the events that change that, and its journal."""
